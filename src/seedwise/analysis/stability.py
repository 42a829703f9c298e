"""Is one recipe steadier over seeds than another? Jackknife intervals for that question."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.analysis import agreement, intervals
from seedwise.analysis.intervals import ALPHA, Difference, Estimate, SeedTerm
from seedwise.metrics.counts import Codes, Floats, ratio

FEWEST_SEEDS = 3  # leaving one seed out must leave a pair
_SHUFFLES = 3_999


def _jackknife(left_out: Floats) -> float:
    """A statistic's variance, from its value without each seed in turn."""
    return float((len(left_out) - 1) * left_out.var())


def _estimate(
    value: float, left_out: Floats, influence: Floats, errors: float, clusters: Codes | None
) -> Estimate:
    # Both statistics rest on the errors, so with few of those one error moves them far.
    step = 1 / max(errors, 1.0)
    seeds = SeedTerm(left_out, 0.0, _jackknife(left_out))
    shares = intervals.cluster_shares(clusters)
    return Estimate(value, np.empty(0), (seeds,), influence, shares, errors, step)


def kappa_correct(correct: NDArray[np.bool_], clusters: Codes | None = None) -> Estimate:
    seeds, examples = correct.shape

    def kappa(split: Floats, wrong: Floats, rows: Floats | int, raters: int) -> Floats:
        """`split` counts the pairs of answers of which one is right and one wrong."""
        share = ratio(wrong, rows * raters)
        return 1 - ratio(ratio(split, rows * raters * (raters - 1)), share * (1 - share))

    shared = agreement.both(~correct)
    own = shared.diagonal()
    split_with = (own[:, None] + own - 2 * shared).sum(1)  # [seeds]
    split, wrong = split_with.sum() / 2, own.sum()
    without_seed = kappa(split - split_with, wrong - own, examples, seeds - 1)

    right = correct.sum(0)
    unit_split = intervals.unit_sums(right * (seeds - right), clusters)
    unit_wrong = intervals.unit_sums(seeds - right, clusters)
    sizes = intervals.unit_sums(np.ones(examples), clusters)
    without_unit = kappa(split - unit_split, wrong - unit_wrong, examples - sizes, seeds)
    influence = (without_unit.mean() - without_unit) * (1 - 1 / len(sizes))
    rarer = min(wrong, seeds * examples - wrong) / seeds
    found = _estimate(agreement.kappa_correct(correct), without_seed, influence, rarer, clusters)
    return replace(found, bounds=(-1.0, 1.0))


def error_overlap(correct: NDArray[np.bool_], clusters: Codes | None = None) -> Estimate:
    examples = correct.shape[1]
    shared = agreement.both(~correct)
    overlap = agreement.error_overlap(shared)
    np.fill_diagonal(overlap, np.nan)
    counted, overlap = np.isfinite(overlap), np.nan_to_num(overlap)
    value = float(ratio(overlap.sum(), counted.sum()))
    without_seed = ratio(overlap.sum() - 2 * overlap.sum(1), counted.sum() - 2 * counted.sum(1))

    # An example pulls a pair's ratio by (both wrong − ratio × either wrong) / combined errors.
    own = shared.diagonal()
    weight = np.nan_to_num(ratio(counted, own[:, None] + own - shared)) / max(counted.sum(), 1)
    together, alone = weight * (1 + overlap), 2 * (weight * overlap).sum(1)
    pulls = np.empty(examples)
    for block in agreement.blocks(examples):
        errors = (~correct[:, block]).astype(np.float64)
        pulls[block] = ((together @ errors) * errors).sum(0) - alone @ errors
    return _estimate(
        value, without_seed, intervals.unit_sums(pulls, clusters), own.mean(), clusters
    )


ESTIMATES: dict[str, Callable[[NDArray[np.bool_], Codes | None], Estimate]] = {
    "kappa_correct": kappa_correct,
    "error_overlap": error_overlap,
}


def difference(a: Estimate, b: Estimate) -> Difference:
    """As `intervals.difference`, but undefined if leaving out a seed or a unit leaves no value."""
    terms = [*a.seed_terms, *b.seed_terms]
    parts = [*(term.variance for term in terms), a.influence.sum(), b.influence.sum()]
    if min(len(term.values) for term in terms) < FEWEST_SEEDS or not np.isfinite(parts).all():
        return Difference(a.value - b.value)
    return intervals.difference(a, b)


def sd(runs: Floats) -> float:
    if len(runs) < 2:
        return math.nan
    return float(runs.std(ddof=1)) if np.ptp(runs) else 0.0


def _sd_limits(spread: float, freedom: float, alpha: float) -> tuple[float, float]:
    """The chi-squared interval for the standard deviation of normal scores."""
    low, high = spread * np.sqrt(freedom / special.chdtri(freedom, [alpha / 2, 1 - alpha / 2]))
    return float(low), float(high)


def sd_difference(a: Floats, b: Floats) -> Difference:
    """A's standard deviation over seeds minus B's, by the most cautious of three methods.

    Chi-squared limits are right for normal scores, but one collapsed run fools them. The jackknife
    allows for heavy tails, but is too short at few seeds. Only a permutation test knows that two
    collapses on one side and none on the other can be luck.
    """
    value = sd(a) - sd(b)
    if min(len(a), len(b)) < FEWEST_SEEDS or sd(a) == sd(b) == 0:
        return Difference(value)
    terms = [
        (_jackknife(np.array([sd(np.delete(runs, n)) for n in range(len(runs))])), len(runs) - 1.0)
        for runs in (a, b)
    ]
    normal, jackknife = _normal_sd_difference(a, b), intervals.student(value, terms)
    p_value = float(np.nanmax([normal.p_value, jackknife.p_value, _permuted_p(a, b)]))
    ends = [normal.low, normal.high, jackknife.low, jackknife.high]
    if p_value >= ALPHA:
        ends.append(0.0)
    found = Difference(value, float(np.nanmin(ends)), float(np.nanmax(ends)), p_value)
    return intervals.within(found, (0.0, 1.0))


def _normal_sd_difference(a: Floats, b: Floats) -> Difference:
    """Each side's chi-squared limits, combined by recovering variances from them (MOVER)."""
    sd_a, sd_b = sd(a), sd(b)

    def limits(alpha: float) -> tuple[float, float]:
        low_a, high_a = _sd_limits(sd_a, len(a) - 1, alpha)
        low_b, high_b = _sd_limits(sd_b, len(b) - 1, alpha)
        down, up = math.hypot(sd_a - low_a, high_b - sd_b), math.hypot(high_a - sd_a, sd_b - low_b)
        return sd_a - sd_b - down, sd_a - sd_b + up

    holds_zero, excludes_zero = math.log(1e-6), 0.0  # logarithms of alpha
    for _ in range(24):
        middle = (holds_zero + excludes_zero) / 2
        low, high = limits(math.exp(middle))
        if low <= 0 <= high:
            holds_zero = middle
        else:
            excludes_zero = middle
    return Difference(sd_a - sd_b, *limits(ALPHA), math.exp(excludes_zero))


@functools.lru_cache(maxsize=4)
def _shuffles(size: int) -> NDArray[np.intp]:
    """[shuffles, size], the same each time."""
    return np.random.default_rng(0).random((_SHUFFLES, size)).argsort(1)


def _permuted_p(a: Floats, b: Floats) -> float:
    """Deal the runs out again, after taking away each side's median."""
    dealt = np.concatenate([a - np.median(a), b - np.median(b)])[_shuffles(len(a) + len(b))]
    drawn = dealt[:, : len(a)].std(1, ddof=1) - dealt[:, len(a) :].std(1, ddof=1)
    beyond = (drawn - (sd(a) - sd(b))).round(12)
    rarer_side = min(int((beyond <= 0).sum()), int((beyond >= 0).sum()))
    return min(1.0, 2 * (rarer_side + 1) / (_SHUFFLES + 1))
