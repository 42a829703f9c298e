"""How many seeds it takes to find a difference of a given size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from seedwise.analysis import intervals
from seedwise.analysis.intervals import ALPHA, Estimate, t_quantile

POWER = 0.8
_MAX_SEEDS = 10_000
_TAILS = (0.1, 0.9)


class SeedsNeeded(NamedTuple):
    """The number of seeds needed for each model; None where no number is enough."""

    likeliest: int | None
    # An 80% interval, since a few runs give only a rough idea of the spread over seeds.
    low: int | None
    high: int | None


def seeds_needed(
    a: Sequence[Estimate], b: Sequence[Estimate], size: float, alpha: float = ALPHA
) -> SeedsNeeded:
    """Find how many independent runs give 80% power at a true difference of `size`."""
    seed_terms = intervals.difference_seed_terms(a, b)
    example_terms = intervals.difference_example_terms(a, b)
    size -= max(sum(in_set.floor for in_set in side) / len(side) for side in (a, b))

    def has_power(seeds: int, scale: float) -> bool:
        """Whether `seeds` are enough, if the variance over seeds is `scale` times its estimate."""
        terms = [(scale * v * (dof + 1) / seeds, seeds - 1.0) for v, dof in seed_terms]
        variance, dof = intervals.pool_terms([*terms, *example_terms])
        standard_errors = t_quantile(dof, 1 - alpha / 2) + t_quantile(dof, POWER)
        return standard_errors * math.sqrt(variance) <= size

    def fewest_seeds(scale: float) -> int | None:
        if not has_power(_MAX_SEEDS, scale):
            return None
        too_few, enough = 1, _MAX_SEEDS
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if has_power(middle, scale) else (middle, enough)
        return enough

    if (likeliest := fewest_seeds(1.0)) is None:
        return SeedsNeeded(None, None, None)
    dof = intervals.pool_terms(seed_terms)[1]
    if math.isinf(dof):
        return SeedsNeeded(likeliest, likeliest, likeliest)
    low, high = (fewest_seeds(dof / float(special.chdtri(dof, tail))) for tail in _TAILS)
    return SeedsNeeded(likeliest, low, high)
