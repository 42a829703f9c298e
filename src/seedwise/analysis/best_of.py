"""The score to expect from the best of several runs or trials."""

import numpy as np

from seedwise.metrics.counts import Floats


def expected_best(scores: Floats, chosen_by: Floats | None = None) -> Floats:
    """Compute the expected score of the best of n runs, for n from 1 to all of them.

    The mean is over all subsets of n runs. The best run is the highest in `chosen_by`, or else in
    `scores`. Tied runs are equally likely to be chosen.
    """
    ranking = scores if chosen_by is None else chosen_by
    _, rank, sizes = np.unique(ranking, return_inverse=True, return_counts=True)
    rank_scores = np.bincount(rank, weights=scores) / sizes
    at_or_below = np.append(0, np.cumsum(sizes))
    none_above = np.ones(len(at_or_below))  # the chance that no drawn run is above each rank
    expected = np.empty(len(scores))
    for drawn in range(len(scores)):
        none_above *= (at_or_below - drawn).clip(min=0) / (len(scores) - drawn)
        expected[drawn] = np.diff(none_above) @ rank_scores
    return expected
