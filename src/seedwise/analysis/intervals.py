"""Confidence intervals that allow for variation over both seeds and examples.

A statistic is first summarised as an `Estimate`. The other functions combine estimates.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.metrics.counts import Codes, Floats, ratio
from seedwise.metrics.metric import Answers, Metric

ALPHA = 0.05
MIN_CLUSTERS = 3  # with two, false positives are twice as common as alpha
# A gate (a required gain) counts the effect of one example twice. If it counted that once, it would
# pass too often when two models nearly agree.
GATE_STEPS = 2
# The folds' models share most of their training rows, so their errors are correlated. Simulations
# on real text chose this factor for the example term: see docs/contributing/simulations.md.
CROSS_VALIDATION_FACTOR = 1.5
_MAX_WIDENING = 2
_NEGLIGIBLE_VARIANCE = 1e-24  # a variance below this is only rounding error

VarianceTerm = tuple[float, float]  # a variance and its degrees of freedom


class SignificanceLevel(NamedTuple):
    """The significance level of a test and its interval, and a cap on the degrees of freedom."""

    alpha: float  # the chance of a false verdict
    max_dof: float = math.inf


DEFAULT_LEVEL = SignificanceLevel(ALPHA)


@dataclass(frozen=True)
class SeedTerm:
    """The variance from one source of differences between runs: the seed, or a factor."""

    values: Floats  # [levels], the statistic at each seed or level
    residual: float  # the level-by-example noise, which the example term would count again
    variance: float  # of the statistic; 0 for one level

    @classmethod
    def from_values(cls, values: Floats, residual: float) -> "SeedTerm":
        variance = float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0
        return cls(values, residual, max(residual, variance))

    @property
    def term(self) -> VarianceTerm:
        """The variance and its degrees of freedom."""
        return self.variance, len(self.values) - 1


@dataclass(frozen=True)
class Estimate:
    """A statistic over seeds and examples, with the components of its variance.

    A unit is an example, or a cluster of examples that were sampled together.
    """

    value: float
    runs: Floats  # [seeds], each run's score; empty for a statistic of all seeds together
    seed_terms: tuple[SeedTerm, ...]  # two where a factor is crossed with the seeds
    influence: Floats  # [units], how far each unit moves `value`; sums to 0
    shares: Floats | None  # [units], each cluster's share of the rows' weight
    examples: float  # the largest effective sample size
    step: float  # how far one example can move a run's value
    bounds: tuple[float, float] = (0.0, 1.0)
    form: str = "wilson"  # the kind of interval: see `Metric.interval`
    floor: float = 0.0  # the upward bias that sampling noise gives `value`
    best: float | None = None  # the best possible value, if the spread grows with distance from it
    has_too_little_data: bool = False  # a class is too rare, or crossed factors lack a run
    example_factor: float = 1.0  # multiplies the example term

    @property
    def residual(self) -> float:
        """The run-by-example noise that the seed terms already include."""
        return sum(term.residual for term in self.seed_terms)

    @property
    def has_interval(self) -> bool:
        fewest = 2 if self.shares is None else MIN_CLUSTERS
        has_enough_data = not self.has_too_little_data and len(self.influence) >= fewest
        return has_enough_data and not math.isnan(self.value)


@dataclass(frozen=True)
class Difference:
    """A difference with its confidence interval and p-value. NaN means undefined."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def unit_sums(values: NDArray[Any], clusters: Codes | None) -> Floats:
    """Sum per-example values within each cluster. Cluster codes run from 0 without gaps."""
    if clusters is None:
        return values.astype(np.float64)
    return np.bincount(clusters, weights=values).astype(np.float64)


def cluster_shares(clusters: Codes | None, row_weights: Floats | None = None) -> Floats | None:
    """Return each cluster's fraction of the rows or of their weight, or None without clusters."""
    if clusters is None:
        return None
    sizes = np.bincount(clusters, row_weights)
    return ratio(sizes, sizes.sum())


def estimate(
    metric: Metric,
    answers: Answers,
    clusters: Codes | None = None,
    factors: Sequence[Codes] = (),
    is_cross_validated: bool = False,
) -> Estimate:
    """Estimate a metric's mean over runs, and split its variance between seeds and examples.

    `factors` gives each run's level, as codes from 0. It holds one factor in which the runs are
    nested, or two that are crossed. Without a factor, the runs are independent.
    """
    clusters = answers.with_whole_groups(clusters)
    runs, influences = metric.run_scores(answers), metric.influence_values(answers)
    terms: list[SeedTerm] = []
    if factors:
        by_run = np.array(list(influences), dtype=np.float64)  # [seeds, examples]
        for levels in reversed(factors):  # ends with the first factor, whose influence is kept
            by_level = level_means(by_run, levels)
            residual, influence = _decompose_influence(by_level, len(by_level), clusters)
            terms.insert(0, SeedTerm.from_values(level_means(runs, levels), residual))
    else:
        if clusters is None and isinstance(influences, np.ndarray) and influences.dtype == bool:
            residual, influence = _decompose_binary(influences)
        else:
            residual, influence = _decompose_influence(influences, len(runs), clusters)
        terms.append(SeedTerm.from_values(runs, residual))
    has_rare_class = metric.smallest_class_size(answers) < 2
    return Estimate(
        float(terms[0].values.mean()),
        runs,
        tuple(terms),
        influence,
        cluster_shares(clusters, answers.row_weights),
        *metric.resolution(answers),
        metric.bounds,
        metric.interval,
        metric.noise_floor(answers),
        best=metric.bounds[metric.higher_is_better] if metric.is_skewed else None,
        has_too_little_data=has_rare_class or not is_fully_crossed(factors),
        example_factor=CROSS_VALIDATION_FACTOR if is_cross_validated else 1.0,
    )


def level_means(values: Floats, levels: Codes) -> Floats:
    """Average [seeds, ...] within each level of a factor, giving [levels, ...]."""
    return np.array([values[levels == level].mean(0) for level in range(levels.max() + 1)])


def is_fully_crossed(factors: Sequence[Codes]) -> bool:
    """Whether crossed factors have exactly one run at each pair of levels."""
    if len(factors) < 2:
        return True
    combinations = math.prod(int(levels.max()) + 1 for levels in factors)
    return len(set(zip(*factors, strict=True))) == len(factors[0]) == combinations


def _decompose_influence(
    influences: Iterable[NDArray[Any]], seeds: int, clusters: Codes | None
) -> tuple[float, Floats]:
    """Split the runs' influence values into a residual variance and each unit's mean influence."""
    squares, total = 0.0, np.zeros(1)
    for values in influences:
        sums = unit_sums(values - values.mean(), clusters) / len(values)
        squares, total = squares + float(sums @ sums), total + sums
    influence, units = total / seeds, len(total)
    residual_squares = squares - seeds * float(influence @ influence)
    dof = (seeds - 1) * (units - 1)
    if dof and residual_squares > 1e-12 * squares:
        return residual_squares * units / (seeds * dof), influence
    return 0.0, influence


def _decompose_binary(ones: NDArray[np.bool_]) -> tuple[float, Floats]:
    """Compute the residual variance and mean influences quickly, for values of 0 and 1.

    The residual sum of squares then follows from the row and column sums, in whole numbers.
    """
    seeds, examples = ones.shape
    by_seed, by_example = ones.sum(1), ones.sum(0)
    total, cells = int(by_seed.sum()), seeds * examples
    squares = cells * total + total**2
    squares -= seeds * int(by_seed @ by_seed) + examples * int(by_example @ by_example)
    dof = (seeds - 1) * (examples - 1)
    residual = squares / (cells**2 * dof) if dof else 0.0
    return residual, (by_example / seeds - total / cells) / examples


def _example_term(estimate: Estimate, step: float = 0.0) -> VarianceTerm:
    """Estimate the variance that comes from the sample of examples.

    A large cluster moves the mean towards itself, which hides part of its influence. Dividing by
    `1 - shares` corrects for that.
    """
    influence, shares = estimate.influence, estimate.shares
    if shares is None:
        dof = len(influence) - 1.0
        variance = float(influence @ influence) * len(influence) / dof
    else:
        dof = max(1.0, 1 / float(shares @ shares) - 1)
        variance = float(np.sum(influence**2 / (1 - shares)))
    return estimate.example_factor * max(0.0, variance - estimate.residual) + step**2, dof


def _mean_seed_terms(sets: Sequence[Estimate]) -> list[VarianceTerm]:
    """Compute the seed terms of a mean over sets, where the same runs were scored on every set."""
    if len(sets) == 1:
        return [source.term for source in sets[0].seed_terms]
    terms = []
    for per_set in zip(*(estimate.seed_terms for estimate in sets), strict=True):
        residual = sum(term.residual for term in per_set) / len(sets) ** 2
        values = np.mean([term.values for term in per_set], axis=0)
        terms.append(SeedTerm.from_values(values, residual).term)
    return terms


def difference_example_terms(
    a: Sequence[Estimate], b: Sequence[Estimate], steps: int = 1
) -> list[VarianceTerm]:
    """Compute each set's example term for the mean of A minus B. Both have the same examples."""
    terms = []
    for in_a, in_b in zip(a, b, strict=True):
        a_minus_b = replace(
            in_a,
            influence=in_a.influence - in_b.influence,
            seed_terms=(*in_a.seed_terms, *in_b.seed_terms),
            example_factor=max(in_a.example_factor, in_b.example_factor),
        )
        variance, dof = _example_term(a_minus_b, steps * max(in_a.step, in_b.step))
        terms.append((variance / len(a) ** 2, dof))
    return terms


def pool_terms(terms: Sequence[VarianceTerm]) -> VarianceTerm:
    """Add variances, and combine their degrees of freedom by Satterthwaite's formula."""
    terms = [(variance, dof) for variance, dof in terms if variance > _NEGLIGIBLE_VARIANCE]
    if not terms:
        return 0.0, math.inf
    total = sum(variance for variance, _ in terms)
    return total, 1 / sum((variance / total) ** 2 / dof for variance, dof in terms)


def t_quantile(dof: float, probability: float = 1 - ALPHA / 2) -> float:
    if math.isinf(dof):
        return float(special.ndtri(probability))
    return float(special.stdtrit(dof, probability))


def t_test(
    value: float,
    terms: Sequence[VarianceTerm],
    level: SignificanceLevel = DEFAULT_LEVEL,
    floors: tuple[float, float] = (0.0, 0.0),
) -> Difference:
    """Compute Student's interval and p-value for a value with these variance terms.

    `floors` has the value's possible upward and downward bias, by which the interval is widened.
    """
    variance, dof = pool_terms(terms)
    if variance == 0:
        return Difference(value)
    standard_error, dof = math.sqrt(variance), min(dof, level.max_dof)
    half_width = t_quantile(dof, 1 - level.alpha / 2) * standard_error
    excess = max(0.0, value - floors[0], -value - floors[1])
    p_value = 2 * float(special.stdtr(dof, -excess / standard_error))
    low, high = value - half_width - floors[0], value + half_width + floors[1]
    return Difference(value, low, high, p_value)


def clip_difference(result: Difference, bounds: tuple[float, float]) -> Difference:
    """Clip a difference's interval to the possible range, given the bounds of the two values."""
    if math.isnan(result.low):
        return result
    width = bounds[1] - bounds[0]
    return replace(result, low=max(result.low, -width), high=min(result.high, width))


def interval(estimate: Estimate) -> tuple[float, float]:
    """Compute the confidence interval of one score, in the form that its metric specifies."""
    if not estimate.has_interval:
        return math.nan, math.nan
    value, (lowest, highest) = estimate.value, estimate.bounds
    terms = [*_mean_seed_terms([estimate]), _example_term(estimate)]
    if estimate.form == "wilson" and math.isfinite(highest - lowest):
        return _wilson_interval(estimate, terms)
    result = t_test(value, terms, floors=(estimate.floor, 0.0))
    if math.isnan(result.low):
        return math.nan, math.nan
    if estimate.form == "log":
        factor = math.exp((result.high - value) / value)
        return value / factor, min(value * factor, highest)
    return max(result.low, lowest), min(result.high, highest)


def _wilson_interval(estimate: Estimate, terms: Sequence[VarianceTerm]) -> tuple[float, float]:
    """Compute Wilson's interval, at the effective sample size that the variance implies."""
    value, (lowest, highest) = estimate.value, estimate.bounds
    width, (variance, dof) = highest - lowest, pool_terms(terms)
    share, effective_size = (value - lowest) / width, estimate.examples
    if variance > 0 and 0 < share < 1:
        effective_size = min(effective_size, share * (1 - share) * width**2 / variance)
    spread = t_quantile(dof) ** 2 / effective_size
    centre = (share + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    low, high = (lowest + width * end for end in (centre - half_width, centre + half_width))
    return min(value, max(lowest, low)), max(value, min(highest, high))


def difference(a: Estimate, b: Estimate, level: SignificanceLevel = DEFAULT_LEVEL) -> Difference:
    """Test A minus B, for different runs on the same examples."""
    return mean_difference([a], [b], level)


def mean_difference(
    a: Sequence[Estimate],
    b: Sequence[Estimate],
    level: SignificanceLevel = DEFAULT_LEVEL,
    steps: int = 1,
) -> Difference:
    """Test the mean over sets of A minus B.

    The sets must share no rows, and every run must have been scored on every set.
    """
    value = sum(in_a.value - in_b.value for in_a, in_b in zip(a, b, strict=True)) / len(a)
    if not all(in_set.has_interval for in_set in (*a, *b)):
        return Difference(value)
    terms = [*difference_seed_terms(a, b), *difference_example_terms(a, b, steps)]
    floor_a, floor_b = (sum(in_set.floor for in_set in side) / len(side) for side in (a, b))
    result = t_test(value, terms, level, (floor_a, floor_b))
    return clip_difference(_widen_for_skew(result, a, b), a[0].bounds)


def _widen_for_skew(result: Difference, a: Sequence[Estimate], b: Sequence[Estimate]) -> Difference:
    """For a skewed metric, widen the interval at the end that is further from 0.

    The standard deviation of a loss is roughly proportional to the loss. A sample that understates
    one also understates the other, so Student's interval misses on that side. That end is therefore
    computed with the spread that the worse model would have there. The other end, the p-value and
    the verdict do not change.
    """
    if (best := a[0].best) is None or math.isnan(result.low) or result.value == 0:
        return result
    shortfall = max(abs(best - sum(in_set.value for in_set in side) / len(side)) for side in (a, b))
    half_width = result.high - result.value
    half_width /= max(1 - half_width / shortfall, 1 / _MAX_WIDENING)
    if result.value > 0:
        return replace(result, high=result.value + half_width)
    return replace(result, low=result.value - half_width)


def difference_seed_terms(a: Sequence[Estimate], b: Sequence[Estimate]) -> list[VarianceTerm]:
    """List the variances over seeds that enter the mean over sets of A minus B."""
    return [*_mean_seed_terms(a), *_mean_seed_terms(b)]


def difference_across_sets(a: Estimate, b: Estimate, paired: bool) -> Difference:
    """Test A minus B on different examples. If `paired`, both have the same runs in order."""
    if not (a.has_interval and b.has_interval):
        return Difference(a.value - b.value)
    terms = difference_seed_terms([a], [b])
    if paired:
        terms = [
            SeedTerm.from_values(in_a.values - in_b.values, in_a.residual + in_b.residual).term
            for in_a, in_b in zip(a.seed_terms, b.seed_terms, strict=True)
        ]
    terms += [_example_term(side, side.step) for side in (a, b)]
    result = t_test(a.value - b.value, terms, floors=(a.floor, b.floor))
    return clip_difference(_widen_for_skew(result, [a], [b]), a.bounds)


def resampling_p_value(draws: Floats) -> float:
    """Compute a two-sided p-value from the share of draws on the rarer side of 0."""
    rarer_side = min(int((draws <= 0).sum()), int((draws >= 0).sum()))
    return min(1.0, 2 * (rarer_side + 1) / (len(draws) + 1))


def mcnemar(gains: int, losses: int) -> float:
    """Compute McNemar's exact p-value from the rows that only A, or only B, gets right."""
    return min(1.0, 2 * float(special.bdtr(min(gains, losses), gains + losses, 0.5)))


def with_p_value(result: Difference, p_value: float, alpha: float = ALPHA) -> Difference:
    """Use another test's p-value, and extend the interval to 0 if it is not significant."""
    if p_value < alpha:
        return replace(result, p_value=p_value)
    return Difference(result.value, min(result.low, 0.0), max(result.high, 0.0), p_value)


def max_failure_rate(runs: int) -> float:
    """Return the upper confidence limit of the failure rate, if none of `runs` runs failed."""
    return float(1 - ALPHA ** (1 / runs))


def holm(p_values: Sequence[float] | Floats) -> Floats:
    """Adjust p-values by Holm's method. NaN stays NaN, and does not count as a test."""
    values = np.asarray(p_values, dtype=np.float64)
    tests = int(np.isfinite(values).sum())
    order = np.argsort(values)[:tests]  # NaN sorts last
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(tests, 0, -1)).clip(max=1)
    return adjusted


def count_wins_ties_losses(a: Floats, b: Floats) -> tuple[int, int, int]:
    """Count the pairs of a run of A and a run of B in which A is higher, equal and lower."""
    # Rounded, so that floating-point error does not turn a tie into a difference.
    gaps = (a[:, None] - b).round(12)
    return int((gaps > 0).sum()), int((gaps == 0).sum()), int((gaps < 0).sum())
