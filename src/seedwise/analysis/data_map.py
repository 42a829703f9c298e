"""Data maps (Swayamdipta et al. 2020): how each training row was learnt, over epochs and seeds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Codes, Floats

REGIONS = ("suspect", "ambiguous", "easy")
_SELDOM = 0.25  # of the answers


@dataclass(frozen=True)
class DataMap:
    """Each is [rows], and NaN for a row that no step reached."""

    confidence: Floats  # the mean probability of the row's label
    variability: Floats  # its standard deviation
    correctness: Floats  # the share of right answers
    likeliest: Codes  # the class with the highest mean probability
    answers: Codes  # how many there were

    @property
    def regions(self) -> NDArray[np.object_]:
        found = np.full(len(self.answers), None, dtype=object)
        found[self.answers > 0] = "ambiguous"
        found[self.correctness <= _SELDOM] = "suspect"
        found[self.correctness >= 1 - _SELDOM] = "easy"
        return found

    def order(self, region: str | None) -> NDArray[np.intp]:
        """A region's rows, the most typical first; or all, the most suspect first."""
        keys = {"ambiguous": -self.variability, "easy": -self.confidence}
        order = np.argsort(keys.get(region or "", self.confidence), kind="stable")
        return order if region is None else order[self.regions[order] == region]


def data_map(runs: Iterable[NDArray[np.float32]], right: NDArray[np.bool_]) -> DataMap:
    """Each run is [epochs, rows, classes]. `right`, [rows, classes], has the answers that count."""
    sums, (squares, hits, answers) = np.zeros(right.shape), np.zeros((3, len(right)))
    for epoch in (epoch for run in runs for epoch in run):
        is_seen = np.isfinite(epoch).all(1)
        seen = np.where(is_seen[:, None], epoch.astype(np.float64), 0)
        sums += seen
        squares += (seen * right).sum(1) ** 2
        hits += is_seen & right[np.arange(len(right)), seen.argmax(1)]
        answers += is_seen
    with np.errstate(invalid="ignore"):
        confidence = (sums * right).sum(1) / answers
        variability = np.sqrt((squares / answers - confidence**2).clip(min=0))
        return DataMap(confidence, variability, hits / answers, sums.argmax(1), answers.astype(int))
