"""The area under the ROC curve: of one class against the rest, or its mean over the classes.

It is the chance that a positive row gets a higher probability than a negative one, with a tie as
half. The mean is over the classes that occur among the gold labels.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, ratio
from seedwise.metrics.metric import Answers, Metric


def _placements(scores: Floats, is_positive: NDArray[np.bool_]) -> Floats:
    """[examples]: the share of the other class's rows that each row is on the right side of."""
    tie = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(tie, is_positive), np.bincount(tie, ~is_positive)
    below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    return np.where(is_positive, below[tie], above[tie])


class Auc(Metric):
    def _classes(self, answers: Answers) -> list[int]:
        """Those that have both positive and negative rows."""
        usable = np.flatnonzero((answers.sizes > 0) & (answers.sizes < len(answers.gold)))
        return [code for code in usable.tolist() if answers.positive in (None, code)]

    def _each(self, answers: Answers, run: Floats) -> Iterator[tuple[NDArray[np.bool_], Floats]]:
        for code in self._classes(answers):
            is_positive = answers.gold == code
            yield is_positive, _placements(run[:, code], is_positive)

    def of_runs(self, answers: Answers) -> Floats:
        values = np.full(len(answers.predicted), np.nan)
        for place, run in enumerate(answers.known_probabilities):
            if self._classes(answers) and not np.isnan(run).any():
                values[place] = np.mean([q[own].mean() for own, q in self._each(answers, run)])
        return values

    def pulls(self, answers: Answers) -> Iterator[Floats]:
        """The jackknife, from each row's placement."""
        rows, classes = len(answers.gold), len(self._classes(answers))
        for run in answers.known_probabilities:
            total = np.zeros(rows)
            for own, placed in self._each(answers, run):
                others = np.where(own, own.sum(), rows - own.sum()) - 1
                total += (placed - placed[own].mean()) * (rows - 1) / others.clip(min=1) / classes
            yield total

    def of_resamples(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        values = np.zeros((len(weights), len(answers.predicted)))
        classes = self._classes(answers)
        for place, run in enumerate(answers.known_probabilities):
            for code in classes:
                order = np.argsort(run[:, code])
                starts = np.unique(run[order, code], return_index=True)[1]
                own, counted = answers.gold[order] == code, weights[:, order].astype(np.float64)
                up, down = (np.add.reduceat(counted * side, starts, axis=1) for side in (own, ~own))
                wins = (up * (np.cumsum(down, axis=1) - down / 2)).sum(1)
                values[:, place] += ratio(wins, up.sum(1) * down.sum(1))
        return ratio(values, len(classes))

    def resolution(self, answers: Answers) -> tuple[float, float]:
        rows = max(1, self.rarest(answers))
        return 2 * rows, 1 / (4 * rows)

    def rarest(self, answers: Answers) -> int:
        sizes = answers.sizes[self._classes(answers)]
        return int(np.minimum(sizes, len(answers.gold) - sizes).min()) if len(sizes) else 0

    def lacks(self, answers: Answers) -> str | None:
        if self._classes(answers):
            return super().lacks(answers)
        if self.positive is None:
            return "rows of two classes"
        return f"rows that are scored as {self.positive}, and others"


AUC = Auc(
    "auc",
    "ROC AUC",
    needs_probabilities=True,
    is_skewed=True,
    takes_positive="optionally",
    method="ROC AUC sets one class against the rest, and is the mean over classes unless one is "
    "named; its variance over examples comes from a jackknife.",
)
