"""Intervals that allow for both another seed and another sample of examples.

A statistic is first summarised as an `Estimate`; the functions below combine estimates.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.metrics.counts import Codes, Floats
from seedwise.metrics.metric import Answers, Metric

ALPHA = 0.05
FEWEST_CLUSTERS = 3  # two give twice the false alarms that are due
# A gate counts one example's step twice. Once, it passes too often where two models nearly agree.
GATE_STEPS = 2
_MOST_STRETCH = 2
_ROUNDING = 1e-24  # a variance below this is what floating point leaves of zero

Term = tuple[float, float]  # a variance and its degrees of freedom


class Level(NamedTuple):
    """How strict a test and its interval are."""

    alpha: float  # the chance of a false verdict
    most_freedom: float = math.inf


USUAL = Level(ALPHA)


@dataclass(frozen=True)
class SeedTerm:
    """What one thing that differs between runs adds: the seed, or a factor such as the prompt."""

    values: Floats  # [levels], the statistic at each
    residual: float  # the level-by-example noise, which the example term would count again
    variance: float  # of the statistic; 0 for one level

    @classmethod
    def of(cls, values: Floats, residual: float) -> "SeedTerm":
        spread = float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0
        return cls(values, residual, max(residual, spread))

    @property
    def term(self) -> Term:
        return self.variance, len(self.values) - 1


@dataclass(frozen=True)
class Estimate:
    """A statistic over seeds and examples, with what its uncertainty is made of.

    A unit is an example, or a cluster of examples that were drawn together.
    """

    value: float
    runs: Floats  # [seeds], each run's own value; empty for a statistic of all seeds together
    seed_terms: tuple[SeedTerm, ...]  # two where a factor is crossed with the seeds
    influence: Floats  # [units], each unit's pull on `value`; sums to 0
    shares: Floats | None  # [units], each cluster's share of the rows
    examples: float  # the most independent examples that the rows can be worth
    step: float  # how far one example can move a run's value
    bounds: tuple[float, float] = (0.0, 1.0)
    form: str = "wilson"  # of its own interval: see `Metric.interval`
    floor: float = 0.0  # how far chance alone lifts `value`
    best: float | None = None  # the best possible value, if the spread grows away from that
    barred: bool = False  # a class is too rare, or a cross has gaps

    @property
    def residual(self) -> float:
        return sum(each.residual for each in self.seed_terms)

    @property
    def has_interval(self) -> bool:
        fewest = 2 if self.shares is None else FEWEST_CLUSTERS
        return not self.barred and not math.isnan(self.value) and len(self.influence) >= fewest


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


def cluster_shares(clusters: Codes | None) -> Floats | None:
    return None if clusters is None else np.bincount(clusters) / len(clusters)


def estimate(
    metric: Metric, answers: Answers, clusters: Codes | None = None, factors: Sequence[Codes] = ()
) -> Estimate:
    """`factors` has each run's level, with codes from 0: of one factor that the runs are nested in,
    or of two that are crossed. Without any, the runs are independent.
    """
    runs, pulls = metric.of_runs(answers), metric.pulls(answers)
    terms: list[SeedTerm] = []
    if factors:
        every = np.array(list(pulls), dtype=np.float64)  # [seeds, examples]
        for levels in reversed(factors):  # the first gives the influence, and so comes last
            residual, influence = _of_pulls(level_means(every, levels), levels.max() + 1, clusters)
            terms.insert(0, SeedTerm.of(level_means(runs, levels), residual))
    else:
        if clusters is None and isinstance(pulls, np.ndarray) and pulls.dtype == bool:
            residual, influence = _of_zeros_and_ones(pulls)
        else:
            residual, influence = _of_pulls(pulls, len(runs), clusters)
        terms.append(SeedTerm.of(runs, residual))
    return Estimate(
        float(terms[0].values.mean()),
        runs,
        tuple(terms),
        influence,
        cluster_shares(clusters),
        *metric.resolution(answers),
        metric.bounds,
        metric.interval,
        metric.floor(answers),
        best=metric.bounds[metric.higher_is_better] if metric.is_skewed else None,
        barred=metric.rarest(answers) < 2 or not is_full(factors),
    )


def level_means(values: Floats, levels: Codes) -> Floats:
    """[levels, ...] from [seeds, ...]."""
    return np.array([values[levels == level].mean(0) for level in range(levels.max() + 1)])


def is_full(factors: Sequence[Codes]) -> bool:
    """Whether crossed factors have one run at each pair of levels."""
    if len(factors) < 2:
        return True
    cells = math.prod(int(levels.max()) + 1 for levels in factors)
    return len(set(zip(*factors, strict=True))) == len(factors[0]) == cells


def _of_pulls(
    pulls: Iterable[NDArray[Any]], seeds: int, clusters: Codes | None
) -> tuple[float, Floats]:
    """An estimate's residual and influence."""
    squares, total = 0.0, np.zeros(1)
    for pull in pulls:
        sums = unit_sums(pull - pull.mean(), clusters) / len(pull)
        squares, total = squares + float(sums @ sums), total + sums
    influence, units = total / seeds, len(total)
    left = squares - seeds * float(influence @ influence)
    freedom = (seeds - 1) * (units - 1)
    residual = left * units / (seeds * freedom) if freedom and left > 1e-12 * squares else 0.0
    return residual, influence


def _of_zeros_and_ones(ones: NDArray[np.bool_]) -> tuple[float, Floats]:
    """The same, faster: the residual sum of squares follows from the margins, in whole numbers."""
    seeds, examples = ones.shape
    by_seed, by_example = ones.sum(1), ones.sum(0)
    total, cells = int(by_seed.sum()), seeds * examples
    squares = cells * total + total**2
    squares -= seeds * int(by_seed @ by_seed) + examples * int(by_example @ by_example)
    freedom = (seeds - 1) * (examples - 1)
    residual = squares / (cells**2 * freedom) if freedom else 0.0
    return residual, (by_example / seeds - total / cells) / examples


def _example_term(
    influence: Floats, shares: Floats | None, residual: float, step: float = 0.0
) -> Term:
    """A large cluster drags the mean along, which hides part of its own pull."""
    if shares is None:
        freedom = len(influence) - 1.0
        variance = float(influence @ influence) * len(influence) / freedom
    else:
        freedom = max(1.0, 1 / float(shares @ shares) - 1)
        variance = float(np.sum(influence**2 / (1 - shares)))
    return max(0.0, variance - residual) + step**2, freedom


def _of_mean(sets: Sequence[Estimate]) -> list[Term]:
    """The seed terms of the mean over several sets, on each of which the same runs were scored."""
    if len(sets) == 1:
        return [each.term for each in sets[0].seed_terms]
    terms = []
    for alike in zip(*(each.seed_terms for each in sets), strict=True):
        residual = sum(each.residual for each in alike) / len(sets) ** 2
        terms.append(SeedTerm.of(np.mean([each.values for each in alike], axis=0), residual).term)
    return terms


def example_terms(a: Sequence[Estimate], b: Sequence[Estimate], steps: int = 1) -> list[Term]:
    """Of the mean over sets of A minus B, where both sides have each set's examples."""
    terms = []
    for one, other in zip(a, b, strict=True):
        step, residual = steps * max(one.step, other.step), one.residual + other.residual
        variance, freedom = _example_term(
            one.influence - other.influence, one.shares, residual, step
        )
        terms.append((variance / len(a) ** 2, freedom))
    return terms


def pooled(terms: Sequence[Term]) -> Term:
    """The sum of variances, with Satterthwaite's degrees of freedom."""
    terms = [(variance, freedom) for variance, freedom in terms if variance > _ROUNDING]
    if not terms:
        return 0.0, math.inf
    total = sum(variance for variance, _ in terms)
    return total, 1 / sum((variance / total) ** 2 / freedom for variance, freedom in terms)


def quantile(freedom: float, level: float = 1 - ALPHA / 2) -> float:
    return float(special.ndtri(level) if math.isinf(freedom) else special.stdtrit(freedom, level))


def student(
    value: float,
    terms: Sequence[Term],
    level: Level = USUAL,
    floors: tuple[float, float] = (0.0, 0.0),
) -> Difference:
    """`floors` is how far chance may have lifted the value, and how far lowered it."""
    variance, freedom = pooled(terms)
    if variance == 0:
        return Difference(value)
    error, freedom = math.sqrt(variance), min(freedom, level.most_freedom)
    reach = quantile(freedom, 1 - level.alpha / 2) * error
    beyond = max(0.0, value - floors[0], -value - floors[1])
    p_value = 2 * float(special.stdtr(freedom, -beyond / error))
    return Difference(value, value - reach - floors[0], value + reach + floors[1], p_value)


def within(found: Difference, bounds: tuple[float, float]) -> Difference:
    """Without what a difference of two values in these bounds cannot be."""
    if math.isnan(found.low):
        return found
    width = bounds[1] - bounds[0]
    return replace(found, low=max(found.low, -width), high=min(found.high, width))


def interval(estimate: Estimate) -> tuple[float, float]:
    """A score's own interval, in the form that its metric names."""
    if not estimate.has_interval:
        return math.nan, math.nan
    value, (least, most) = estimate.value, estimate.bounds
    examples = _example_term(estimate.influence, estimate.shares, estimate.residual)
    terms = [*_of_mean([estimate]), examples]
    if estimate.form == "wilson" and math.isfinite(most - least):
        return _wilson(estimate, terms)
    found = student(value, terms, floors=(estimate.floor, 0.0))
    if math.isnan(found.low):
        return math.nan, math.nan
    if estimate.form == "log":
        factor = math.exp((found.high - value) / value)
        return value / factor, min(value * factor, most)
    return max(found.low, least), min(found.high, most)


def _wilson(estimate: Estimate, terms: Sequence[Term]) -> tuple[float, float]:
    """At the number of examples that the variance amounts to."""
    value, (least, most) = estimate.value, estimate.bounds
    width, (variance, freedom) = most - least, pooled(terms)
    share, size = (value - least) / width, estimate.examples
    if variance > 0 and 0 < share < 1:
        size = min(size, share * (1 - share) * width**2 / variance)
    spread = quantile(freedom) ** 2 / size
    centre = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    low, high = (least + width * end for end in (centre - reach, centre + reach))
    return min(value, max(least, low)), max(value, min(most, high))


def difference(a: Estimate, b: Estimate, level: Level = USUAL) -> Difference:
    """A minus B, for different runs on the same examples."""
    return mean_difference([a], [b], level)


def mean_difference(
    a: Sequence[Estimate], b: Sequence[Estimate], level: Level = USUAL, steps: int = 1
) -> Difference:
    """The mean over sets of A minus B. The sets share no rows, and a side's runs have them all."""
    value = sum(one.value - other.value for one, other in zip(a, b, strict=True)) / len(a)
    if not all(each.has_interval for each in (*a, *b)):
        return Difference(value)
    terms = [*seed_terms(a, b), *example_terms(a, b, steps)]
    floor_a, floor_b = (sum(each.floor for each in side) / len(side) for side in (a, b))
    found = student(value, terms, level, (floor_a, floor_b))
    return within(_stretched(found, a, b), a[0].bounds)


def _stretched(found: Difference, a: Sequence[Estimate], b: Sequence[Estimate]) -> Difference:
    """The end away from 0, with the spread that the worse side would have at that end.

    The spread of a loss is about in proportion to it. So a sample that understates one understates
    the other, and Student's interval misses on that side. The other end, and with it p and the
    verdict, stay as they are.
    """
    if (best := a[0].best) is None or math.isnan(found.low) or found.value == 0:
        return found
    shortfall = max(abs(best - sum(each.value for each in side) / len(side)) for side in (a, b))
    reach = found.high - found.value
    reach /= max(1 - reach / shortfall, 1 / _MOST_STRETCH)
    if found.value > 0:
        return replace(found, high=found.value + reach)
    return replace(found, low=found.value - reach)


def seed_terms(a: Sequence[Estimate], b: Sequence[Estimate]) -> list[Term]:
    return [*_of_mean(a), *_of_mean(b)]


def difference_across_sets(a: Estimate, b: Estimate, paired: bool) -> Difference:
    """A minus B on different examples. `paired`: both hold the same runs in the same order."""
    if not (a.has_interval and b.has_interval):
        return Difference(a.value - b.value)
    terms = seed_terms([a], [b])
    if paired:
        terms = [
            SeedTerm.of(one.values - other.values, one.residual + other.residual).term
            for one, other in zip(a.seed_terms, b.seed_terms, strict=True)
        ]
    terms += [_example_term(s.influence, s.shares, s.residual, s.step) for s in (a, b)]
    found = student(a.value - b.value, terms, floors=(a.floor, b.floor))
    return within(_stretched(found, [a], [b]), a.bounds)


def mcnemar(gains: int, losses: int) -> float:
    """The exact p for two runs, of which each is alone in getting so many rows right."""
    return min(1.0, 2 * float(special.bdtr(min(gains, losses), gains + losses, 0.5)))


def with_p(found: Difference, p_value: float, alpha: float = ALPHA) -> Difference:
    """With another test's p, and an interval that holds 0 if that test does not rule it out."""
    if p_value < alpha:
        return replace(found, p_value=p_value)
    return Difference(found.value, min(found.low, 0.0), max(found.high, 0.0), p_value)


def unseen_failures(runs: int) -> float:
    """The share of failing runs that so many runs without a failure still allow."""
    return float(1 - ALPHA ** (1 / runs))


def holm(p_values: Sequence[float] | Floats) -> Floats:
    """Holm's adjustment. NaN stays NaN, and does not count as a test."""
    values = np.asarray(p_values, dtype=np.float64)
    tests = int(np.isfinite(values).sum())
    order = np.argsort(values)[:tests]  # NaN sorts last
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(tests, 0, -1)).clip(max=1)
    return adjusted


def pairings(a: Floats, b: Floats) -> tuple[int, int, int]:
    """Of all pairs of a run of A and a run of B: in how many A's is higher, level and lower."""
    gaps = (a[:, None] - b).round(12)  # so that a tie is not tipped by rounding
    return int((gaps > 0).sum()), int((gaps == 0).sum()), int((gaps < 0).sum())
