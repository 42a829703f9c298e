"""Tests whether one recipe varies less over seeds than another, mostly by the jackknife."""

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

MIN_SEEDS = 3  # leaving one seed out must leave a pair
_SHUFFLES = 3_999


def _jackknife_variance(left_out: Floats) -> float:
    """Estimate a statistic's variance from its value without each seed in turn."""
    return float((len(left_out) - 1) * left_out.var())


def _jackknife_estimate(
    value: float, left_out: Floats, influence: Floats, errors: float, clusters: Codes | None
) -> Estimate:
    """Build a statistic's `Estimate` from its values without each seed in turn."""
    # Kappa and error overlap depend on errors. If errors are few, one more moves them a long way.
    step = 1 / max(errors, 1.0)
    seeds = SeedTerm(left_out, 0.0, _jackknife_variance(left_out))
    shares = intervals.cluster_shares(clusters)
    return Estimate(value, np.empty(0), (seeds,), influence, shares, errors, step)


def kappa_correct(correct: NDArray[np.bool_], clusters: Codes | None = None) -> Estimate:
    """Estimate Fleiss' kappa on right or wrong, with a jackknife over seeds and over units."""
    seeds, examples = correct.shape

    def kappa(discordant: Floats, wrong: Floats, rows: Floats | int, raters: int) -> Floats:
        """Compute kappa. `discordant` counts pairs of one right and one wrong answer."""
        share = ratio(wrong, rows * raters)
        return 1 - ratio(ratio(discordant, rows * raters * (raters - 1)), share * (1 - share))

    shared = agreement.joint_counts(~correct)
    errors = shared.diagonal()
    discordant_by_seed = (errors[:, None] + errors - 2 * shared).sum(1)  # [seeds]
    discordant, wrong = discordant_by_seed.sum() / 2, errors.sum()
    without_seed = kappa(discordant - discordant_by_seed, wrong - errors, examples, seeds - 1)

    right = correct.sum(0)
    unit_discordant = intervals.unit_sums(right * (seeds - right), clusters)
    unit_wrong = intervals.unit_sums(seeds - right, clusters)
    sizes = intervals.unit_sums(np.ones(examples), clusters)
    without_unit = kappa(discordant - unit_discordant, wrong - unit_wrong, examples - sizes, seeds)
    influence = (without_unit.mean() - without_unit) * (1 - 1 / len(sizes))
    rarer = min(wrong, seeds * examples - wrong) / seeds
    value = agreement.kappa_correct(correct)
    estimate = _jackknife_estimate(value, without_seed, influence, rarer, clusters)
    return replace(estimate, bounds=(-1.0, 1.0))


def error_overlap(correct: NDArray[np.bool_], clusters: Codes | None = None) -> Estimate:
    """Estimate the mean error overlap of pairs of seeds, with a jackknife over seeds."""
    examples = correct.shape[1]
    shared = agreement.joint_counts(~correct)
    overlap = agreement.error_overlap(shared)
    np.fill_diagonal(overlap, np.nan)
    counted, overlap = np.isfinite(overlap), np.nan_to_num(overlap)
    value = float(ratio(overlap.sum(), counted.sum()))
    without_seed = ratio(overlap.sum() - 2 * overlap.sum(1), counted.sum() - 2 * counted.sum(1))

    # An example moves a pair's ratio by (both wrong − ratio × either wrong) / combined errors.
    error_counts = shared.diagonal()
    combined = error_counts[:, None] + error_counts - shared
    weight = np.nan_to_num(ratio(counted, combined)) / max(counted.sum(), 1)
    together, alone = weight * (1 + overlap), 2 * (weight * overlap).sum(1)
    influence = np.empty(examples)
    for block in agreement.example_blocks(examples):
        errors = (~correct[:, block]).astype(np.float64)
        influence[block] = ((together @ errors) * errors).sum(0) - alone @ errors
    influence = intervals.unit_sums(influence, clusters)
    return _jackknife_estimate(value, without_seed, influence, error_counts.mean(), clusters)


ESTIMATES: dict[str, Callable[[NDArray[np.bool_], Codes | None], Estimate]] = {
    "kappa_correct": kappa_correct,
    "error_overlap": error_overlap,
}


def difference(a: Estimate, b: Estimate) -> Difference:
    """Test A's jackknife estimate minus B's. An undefined leave-one-out value gives no interval."""
    terms = [*a.seed_terms, *b.seed_terms]
    parts = [*(term.variance for term in terms), a.influence.sum(), b.influence.sum()]
    if min(len(term.values) for term in terms) < MIN_SEEDS or not np.isfinite(parts).all():
        return Difference(a.value - b.value)
    return intervals.difference(a, b)


def sd(runs: Floats) -> float:
    """Compute the sample standard deviation: exactly 0 for equal scores, and NaN for one run."""
    if len(runs) < 2:
        return math.nan
    return float(runs.std(ddof=1)) if np.ptp(runs) else 0.0


def _sd_limits(spread: float, dof: float, alpha: float) -> tuple[float, float]:
    """Compute the chi-squared interval for the standard deviation of normal scores."""
    low, high = spread * np.sqrt(dof / special.chdtri(dof, [alpha / 2, 1 - alpha / 2]))
    return float(low), float(high)


def sd_difference(a: Floats, b: Floats) -> Difference:
    """Test A's standard deviation over seeds minus B's, by the most cautious of three methods.

    Chi-squared limits are right for normal scores, but one collapsed run makes them wrong. The
    jackknife allows for heavy tails, but its interval is too short with few seeds. Only a
    permutation test allows that two collapses on one side and none on the other can be chance.
    """
    value = sd(a) - sd(b)
    if min(len(a), len(b)) < MIN_SEEDS or sd(a) == sd(b) == 0:
        return Difference(value)
    terms = []
    for runs in (a, b):
        without_run = np.array([sd(np.delete(runs, n)) for n in range(len(runs))])
        terms.append((_jackknife_variance(without_run), len(runs) - 1.0))
    normal, jackknife = _normal_sd_difference(a, b), intervals.t_test(value, terms)
    p_value = float(np.nanmax([normal.p_value, jackknife.p_value, _permutation_p_value(a, b)]))
    ends = [normal.low, normal.high, jackknife.low, jackknife.high]
    if p_value >= ALPHA:
        ends.append(0.0)
    result = Difference(value, float(np.nanmin(ends)), float(np.nanmax(ends)), p_value)
    return intervals.clip_difference(result, (0.0, 1.0))


def _normal_sd_difference(a: Floats, b: Floats) -> Difference:
    """Combine the two chi-squared intervals by MOVER (method of variance estimates recovery)."""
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
def _fixed_permutations(size: int) -> NDArray[np.intp]:
    """Return fixed random permutations, as [shuffles, size]."""
    return np.random.default_rng(0).random((_SHUFFLES, size)).argsort(1)


def _permutation_p_value(a: Floats, b: Floats) -> float:
    """Run a permutation test on the standard deviations, after subtracting each side's median."""
    shuffled = np.concatenate([a - np.median(a), b - np.median(b)])[
        _fixed_permutations(len(a) + len(b))
    ]
    differences = shuffled[:, : len(a)].std(1, ddof=1) - shuffled[:, len(a) :].std(1, ddof=1)
    return intervals.resampling_p_value((differences - (sd(a) - sd(b))).round(12))
