"""How many seeds it takes to find a difference of a given size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from seedwise.analysis import intervals
from seedwise.analysis.intervals import ALPHA, Estimate

POWER = 0.8
_MOST_SEEDS = 10_000
_TAILS = (0.1, 0.9)


class SeedsNeeded(NamedTuple):
    """Seeds a side. None where no number would do."""

    likeliest: int | None
    # Its 80% range, since a few runs give only a rough idea of the spread over seeds.
    low: int | None
    high: int | None


def seeds_needed(
    a: Sequence[Estimate], b: Sequence[Estimate], size: float, alpha: float = ALPHA
) -> SeedsNeeded:
    """For 80% power at a true difference of `size`, with independent runs on these sets."""
    seed_terms, example_terms = intervals.seed_terms(a, b), intervals.example_terms(a, b)
    size -= max(sum(each.floor for each in side) / len(side) for side in (a, b))

    def enough(seeds: int, scale: float) -> bool:
        terms = [(scale * v * (freedom + 1) / seeds, seeds - 1.0) for v, freedom in seed_terms]
        variance, freedom = intervals.pooled([*terms, *example_terms])
        reach = intervals.quantile(freedom, 1 - alpha / 2) + intervals.quantile(freedom, POWER)
        return reach * math.sqrt(variance) <= size

    def fewest(scale: float) -> int | None:
        if not enough(_MOST_SEEDS, scale):
            return None
        too_few, plenty = 1, _MOST_SEEDS
        while plenty - too_few > 1:
            middle = (too_few + plenty) // 2
            too_few, plenty = (too_few, middle) if enough(middle, scale) else (middle, plenty)
        return plenty

    if (likeliest := fewest(1.0)) is None:
        return SeedsNeeded(None, None, None)
    freedom = intervals.pooled(seed_terms)[1]
    if math.isinf(freedom):
        return SeedsNeeded(likeliest, likeliest, likeliest)
    low, high = (fewest(freedom / float(special.chdtri(freedom, tail))) for tail in _TAILS)
    return SeedsNeeded(likeliest, low, high)
