"""Data maps (Swayamdipta et al. 2020): how each training row was learnt, over epochs and seeds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Codes, Floats

REGIONS = ("suspect", "ambiguous", "easy")
_REGION_CUTOFF = 0.25  # a suspect row is right, and an easy row wrong, at most this often


@dataclass(frozen=True)
class DataMap:
    """Training dynamics. Each field is [rows], and NaN for a row that training never reached."""

    confidence: Floats  # the mean probability of the row's label
    variability: Floats  # the standard deviation of that probability
    correctness: Floats  # the share of right answers
    likeliest: Codes  # the class with the highest mean probability
    answers: Codes  # how many predictions were recorded for the row

    @property
    def regions(self) -> NDArray[np.object_]:
        """Each row's region: suspect, ambiguous or easy. None if training never reached the row."""
        regions = np.full(len(self.answers), None, dtype=object)
        regions[self.answers > 0] = "ambiguous"
        regions[self.correctness <= _REGION_CUTOFF] = "suspect"
        regions[self.correctness >= 1 - _REGION_CUTOFF] = "easy"
        return regions

    def order(self, region: str | None) -> NDArray[np.intp]:
        """Sort a region's rows, most typical first; or sort all rows, most suspect first."""
        keys = {"ambiguous": -self.variability, "easy": -self.confidence}
        order = np.argsort(keys.get(region or "", self.confidence), kind="stable")
        return order if region is None else order[self.regions[order] == region]


def build_data_map(runs: Iterable[NDArray[np.float32]], is_right: NDArray[np.bool_]) -> DataMap:
    """Summarise the probabilities that were recorded during training.

    Each run is [epochs, rows, classes]. `is_right`, [rows, classes], marks the right answers.
    """
    sums, (squares, hits, answers) = np.zeros(is_right.shape), np.zeros((3, len(is_right)))
    for epoch in (epoch for run in runs for epoch in run):
        is_seen = np.isfinite(epoch).all(1)
        probabilities = np.where(is_seen[:, None], epoch.astype(np.float64), 0)
        sums += probabilities
        squares += (probabilities * is_right).sum(1) ** 2
        hits += is_seen & is_right[np.arange(len(is_right)), probabilities.argmax(1)]
        answers += is_seen
    with np.errstate(invalid="ignore"):
        confidence = (sums * is_right).sum(1) / answers
        variability = np.sqrt((squares / answers - confidence**2).clip(min=0))
        return DataMap(confidence, variability, hits / answers, sums.argmax(1), answers.astype(int))
