"""Matthews' correlation coefficient, for any number of classes.

A run that gives every row the same answer scores 0. MCC is undefined if there is one gold class.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, ratio
from seedwise.metrics.metric import Answers, CountMetric, balanced_resolution


def _mcc_from_sums(
    rows: Any, hits: Any, products: Any, gold_squares: Any, predicted_squares: Any
) -> Floats:
    """Compute MCC from the numbers of rows and of right answers, and three sums over classes.

    The sums are of gold count × predicted count, and of the square of each count.
    """
    spread = np.sqrt(np.maximum((rows**2 - gold_squares) * (rows**2 - predicted_squares), 0))
    return np.nan_to_num(ratio(hits * rows - products, spread)).clip(-1, 1)


class Mcc(CountMetric):
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        gold, predicted = (counts.sum(axis, dtype=np.float64) for axis in (-1, -2))
        sums = ((gold * predicted).sum(-1), (gold**2).sum(-1), (predicted**2).sum(-1))
        values = _mcc_from_sums(gold.sum(-1), np.trace(counts, axis1=-2, axis2=-1), *sums)
        return np.where(np.count_nonzero(gold, axis=-1) > 1, values, np.nan)

    def influence_values(self, answers: Answers) -> Iterator[Floats]:
        """Compute the jackknife values from how each sum changes without one example."""
        labels, rows, gold = answers.gold, float(len(answers.gold)), answers.sizes.astype(float)
        for run, right, score in zip(
            answers.predicted, answers.correct, self.run_scores(answers), strict=True
        ):
            predicted = np.bincount(run, minlength=answers.classes).astype(float)
            without = _mcc_from_sums(
                rows - 1,
                right.sum() - right,
                gold @ predicted - predicted[labels] - gold[run] + right,
                gold @ gold - 2 * gold[labels] + 1,
                predicted @ predicted - 2 * predicted[run] + 1,
            )
            yield (rows - 1) * (score - without)

    def resolution(self, answers: Answers) -> tuple[float, float]:
        return balanced_resolution(answers)

    def smallest_class_size(self, answers: Answers) -> int:
        return int(answers.sizes[answers.gold].min())

    def missing_input(self, answers: Answers) -> str | None:
        return "rows of two classes" if np.count_nonzero(answers.sizes) < 2 else None


MCC = Mcc(
    "mcc",
    "MCC",
    bounds=(-1.0, 1.0),
    method="MCC is Matthews' correlation; its variance over examples comes from a jackknife.",
)
