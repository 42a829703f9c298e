"""Intervals that allow for both another seed and another sample of examples.

A statistic is first summarised as an `Estimate`; the functions below combine estimates.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.analysis import metrics
from seedwise.analysis.metrics import Codes, Floats

ALPHA = 0.05
POWER = 0.8
_MOST_SEEDS = 10_000
_ROUNDING = 1e-24  # a variance below this is what floating point leaves of zero

Term = tuple[float, float]  # a variance and its degrees of freedom


@dataclass(frozen=True)
class Estimate:
    """A statistic over seeds and examples, with what its uncertainty is made of.

    A unit is an example, or a cluster of examples that were drawn together.
    """

    value: float
    runs: Floats  # [seeds], each run's own value; empty for a statistic of all seeds together
    seeds: int
    seed_variance: float  # of `value`; 0 for one run
    residual: float  # the seed-by-example noise, which both terms would otherwise count
    influence: Floats  # [units], each unit's pull on `value`; sums to 0
    examples: float  # the most independent examples that the rows can be worth
    step: float  # how far one example can move a run's value

    @property
    def seed_term(self) -> Term:
        return self.seed_variance, self.seeds - 1


@dataclass(frozen=True)
class Difference:
    """NaN marks what is undefined."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def unit_sums(values: NDArray[Any], clusters: Codes | None) -> Floats:
    """Per-example values summed over clusters, whose codes run from 0 without gaps."""
    if clusters is None:
        return values.astype(np.float64)
    return np.bincount(clusters, weights=values).astype(np.float64)


def accuracy(correct: NDArray[np.bool_], clusters: Codes | None = None) -> Estimate:
    seeds, examples = correct.shape
    by_seed = correct.sum(1)
    runs = by_seed / examples
    if clusters is not None:
        return _from_pulls(runs, correct, clusters, examples, 1 / examples)
    # For zeros and ones the residual sum of squares follows from the margins, in whole numbers.
    by_example = correct.sum(0)
    total, cells = int(by_seed.sum()), seeds * examples
    squares = cells * total + total**2
    squares -= seeds * int(by_seed @ by_seed) + examples * int(by_example @ by_example)
    freedom = (seeds - 1) * (examples - 1)
    residual = squares / (cells**2 * freedom) if freedom else 0.0
    influence = (by_example / seeds - total / cells) / examples
    return _estimate(runs, residual, influence, examples, 1 / examples)


def macro_f1(
    predicted: Codes, gold: Codes, classes: int, clusters: Codes | None = None
) -> Estimate:
    """Accuracy's arithmetic, with jackknife pseudo-values in place of right and wrong."""
    counts = metrics.confusion(predicted, gold, classes)  # [seeds, gold, predicted]
    each = metrics.f1(counts)
    support, answered = counts.sum(-1), counts.sum(-2)
    hits, size = np.diagonal(counts, axis1=1, axis2=2), support + answered

    def loss(hits_left: NDArray[Any], size_left: NDArray[Any]) -> Floats:
        """What a class's F1 loses with one example; nothing for a class that has no F1."""
        return np.nan_to_num(each - metrics.ratio(2 * hits_left, size_left))

    as_miss = loss(hits, size - 1)  # a miss leaves its gold class and its predicted class
    pulls = as_miss[:, :, None] + as_miss[:, None, :]
    pulls[:, np.arange(classes), np.arange(classes)] = loss(hits - 1, size - 2)
    sizes = support[0][support[0] > 0]
    pulls *= (len(gold) - 1) / len(sizes)
    # Classes weigh the same, so a rare one limits what the rows are worth.
    worth, step = len(sizes) ** 2 / float(np.sum(1 / sizes)), 1 / (len(sizes) * int(sizes.min()))
    rows = (pull[gold, run] for pull, run in zip(pulls, predicted, strict=True))
    return _from_pulls(metrics.macro_f1(counts), rows, clusters, worth, step)


def _from_pulls(
    runs: Floats, pulls: Iterable[NDArray[Any]], clusters: Codes | None, worth: float, step: float
) -> Estimate:
    """`pulls` gives, seed by seed, per-example values whose mean moves as the statistic does."""
    squares, total = 0.0, np.zeros(1)
    for pull in pulls:
        sums = unit_sums(pull - pull.mean(), clusters) / len(pull)
        squares, total = squares + float(sums @ sums), total + sums
    seeds, units = len(runs), len(total)
    influence = total / seeds
    left = squares - seeds * float(influence @ influence)
    freedom = (seeds - 1) * (units - 1)
    residual = left * units / (seeds * freedom) if freedom and left > 1e-12 * squares else 0.0
    return _estimate(runs, residual, influence, worth, step)


def _estimate(
    runs: Floats, residual: float, influence: Floats, worth: float, step: float
) -> Estimate:
    seed_variance = max(residual, _variance_of_mean(runs))
    value = float(runs.mean())
    return Estimate(value, runs, len(runs), seed_variance, residual, influence, worth, step)


def _variance_of_mean(values: Floats) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0


def _example_term(influence: Floats, residual: float, step: float = 0.0) -> Term:
    units = len(influence)
    variance = float(influence @ influence) * units / (units - 1)
    return max(0.0, variance - residual) + step**2, units - 1


def _shared_example_term(a: Estimate, b: Estimate) -> Term:
    return _example_term(a.influence - b.influence, a.residual + b.residual, max(a.step, b.step))


def pooled(terms: Sequence[Term]) -> Term:
    """The sum of variances, with Satterthwaite's degrees of freedom."""
    terms = [(variance, freedom) for variance, freedom in terms if variance > _ROUNDING]
    if not terms:
        return 0.0, math.inf
    total = sum(variance for variance, _ in terms)
    return total, 1 / sum((variance / total) ** 2 / freedom for variance, freedom in terms)


def _quantile(freedom: float, level: float = 1 - ALPHA / 2) -> float:
    return float(special.ndtri(level) if math.isinf(freedom) else special.stdtrit(freedom, level))


def student(value: float, terms: Sequence[Term]) -> Difference:
    variance, freedom = pooled(terms)
    if variance == 0:
        return Difference(value)
    error = math.sqrt(variance)
    reach = _quantile(freedom) * error
    p_value = 2 * float(special.stdtr(freedom, -abs(value) / error))
    return Difference(value, value - reach, value + reach, p_value)


def interval(estimate: Estimate) -> tuple[float, float]:
    """Wilson's interval at the number of examples that the variance amounts to."""
    if len(estimate.influence) < 2:
        return math.nan, math.nan
    share = estimate.value
    example_term = _example_term(estimate.influence, estimate.residual)
    variance, freedom = pooled([estimate.seed_term, example_term])
    size = estimate.examples
    if variance > 0 and 0 < share < 1:
        size = min(size, share * (1 - share) / variance)
    spread = _quantile(freedom) ** 2 / size
    centre = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return min(share, max(0.0, centre - reach)), max(share, min(1.0, centre + reach))


def difference(a: Estimate, b: Estimate) -> Difference:
    """A minus B, for different runs on the same examples."""
    if len(a.influence) < 2:
        return Difference(a.value - b.value)
    return student(a.value - b.value, [a.seed_term, b.seed_term, _shared_example_term(a, b)])


def difference_across_sets(a: Estimate, b: Estimate, paired: bool) -> Difference:
    """A minus B on different examples. `paired`: both hold the same runs in the same order."""
    if min(len(a.influence), len(b.influence)) < 2:
        return Difference(a.value - b.value)
    seed_terms = [a.seed_term, b.seed_term]
    if paired:
        variance = max(a.residual + b.residual, _variance_of_mean(a.runs - b.runs))
        seed_terms = [(variance, a.seeds - 1)]
    example_terms = [_example_term(side.influence, side.residual, side.step) for side in (a, b)]
    return student(a.value - b.value, [*seed_terms, *example_terms])


def seeds_needed(a: Estimate, b: Estimate, size: float) -> int | None:
    """Seeds a side for 80% power at a true difference of `size`; None if no number would do."""
    example_term = _shared_example_term(a, b)

    def enough(seeds: int) -> bool:
        terms = [(side.seed_variance * side.seeds / seeds, seeds - 1.0) for side in (a, b)]
        variance, freedom = pooled([*terms, example_term])
        return (_quantile(freedom) + _quantile(freedom, POWER)) * math.sqrt(variance) <= size

    if not enough(_MOST_SEEDS):
        return None
    too_few, plenty = 1, _MOST_SEEDS
    while plenty - too_few > 1:
        middle = (too_few + plenty) // 2
        too_few, plenty = (too_few, middle) if enough(middle) else (middle, plenty)
    return plenty


def holm(p_values: Sequence[float] | Floats) -> Floats:
    """Holm's adjustment. NaN stays NaN, and does not count as a test."""
    values = np.asarray(p_values, dtype=np.float64)
    tests = int(np.isfinite(values).sum())
    order = np.argsort(values)[:tests]  # NaN sorts last
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(tests, 0, -1)).clip(max=1)
    return adjusted


def win_probability(a: Floats, b: Floats) -> float:
    """The chance that a run of A scores above a run of B, with a tie as half a win."""
    return float(np.mean(np.sign(a[:, None] - b))) / 2 + 0.5
