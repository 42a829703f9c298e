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
    """Return each row's placement value: the share of its pairs that are ranked correctly.

    A positive row is paired with every negative row, and a negative row with every positive one.
    """
    rank = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(rank, is_positive), np.bincount(rank, ~is_positive)
    below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    return np.where(is_positive, below[rank], above[rank])


class Auc(Metric):
    def _usable_classes(self, answers: Answers) -> list[int]:
        """Return the classes to average over: those with both positive and negative rows."""
        usable = np.flatnonzero((answers.sizes > 0) & (answers.sizes < len(answers.gold)))
        return [code for code in usable.tolist() if answers.positive in (None, code)]

    def _placements_by_class(
        self, answers: Answers, run: Floats
    ) -> Iterator[tuple[NDArray[np.bool_], Floats]]:
        for code in self._usable_classes(answers):
            is_positive = answers.gold == code
            yield is_positive, _placements(run[:, code], is_positive)

    def run_scores(self, answers: Answers) -> Floats:
        values = np.full(len(answers.predicted), np.nan)
        for seed, run in enumerate(answers.known_probabilities):
            if self._usable_classes(answers) and not np.isnan(run).any():
                by_class = self._placements_by_class(answers, run)
                values[seed] = np.mean([placements[mask].mean() for mask, placements in by_class])
        return values

    def influence_values(self, answers: Answers) -> Iterator[Floats]:
        """Compute the jackknife values from the rows' placements."""
        rows, classes = len(answers.gold), len(self._usable_classes(answers))
        for run in answers.known_probabilities:
            total = np.zeros(rows)
            for mask, placements in self._placements_by_class(answers, run):
                peers = np.where(mask, mask.sum(), rows - mask.sum()) - 1
                total += (
                    (placements - placements[mask].mean())
                    * (rows - 1)
                    / peers.clip(min=1)
                    / classes
                )
            yield total

    def resampled_scores(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        values = np.zeros((len(weights), len(answers.predicted)))
        classes = self._usable_classes(answers)
        for seed, run in enumerate(answers.known_probabilities):
            for code in classes:
                order = np.argsort(run[:, code])
                starts = np.unique(run[order, code], return_index=True)[1]
                mask, ordered = answers.gold[order] == code, weights[:, order].astype(np.float64)
                positives, negatives = (
                    np.add.reduceat(ordered * side, starts, axis=1) for side in (mask, ~mask)
                )
                wins = (positives * (np.cumsum(negatives, axis=1) - negatives / 2)).sum(1)
                values[:, seed] += ratio(wins, positives.sum(1) * negatives.sum(1))
        return ratio(values, len(classes))

    def resolution(self, answers: Answers) -> tuple[float, float]:
        rows = max(1, self.smallest_class_size(answers))
        return 2 * rows, 1 / (4 * rows)

    def smallest_class_size(self, answers: Answers) -> int:
        sizes = answers.sizes[self._usable_classes(answers)]
        return int(np.minimum(sizes, len(answers.gold) - sizes).min()) if len(sizes) else 0

    def missing_input(self, answers: Answers) -> str | None:
        if self._usable_classes(answers):
            return super().missing_input(answers)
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
