"""Ranges of ranks, from the verdicts on all pairs of models."""

import numpy as np
from numpy.typing import NDArray


def rank_ranges(beats: NDArray[np.bool_]) -> tuple[list[int], list[int]]:
    """Return each model's best and worst possible rank.

    `beats[i, j]` means that i is significantly better than j. If no verdict is false, every range
    holds the true rank, and the range of every best model starts at 1.
    """
    return (1 + beats.sum(0)).tolist(), (len(beats) - beats.sum(1)).tolist()
