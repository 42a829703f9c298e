"""Matthews' correlation coefficient, for any number of classes.

A run that gives one answer to every row has 0. Rows of one gold class have no value.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, ratio
from seedwise.metrics.metric import Answers, CountMetric, equal_classes


def _correlation(rows: Any, hits: Any, both: Any, gold: Any, given: Any) -> Floats:
    """The last three are sums over classes: of gold size × given size, and of each one's square."""
    spread = np.sqrt(np.maximum((rows**2 - gold) * (rows**2 - given), 0))
    return np.nan_to_num(ratio(hits * rows - both, spread)).clip(-1, 1)


class Mcc(CountMetric):
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        gold, given = (counts.sum(axis, dtype=np.float64) for axis in (-1, -2))
        sums = ((gold * given).sum(-1), (gold**2).sum(-1), (given**2).sum(-1))
        values = _correlation(gold.sum(-1), np.trace(counts, axis1=-2, axis2=-1), *sums)
        return np.where(np.count_nonzero(gold, axis=-1) > 1, values, np.nan)

    def pulls(self, answers: Answers) -> Iterator[Floats]:
        """The jackknife, from how each sum changes without one example."""
        labels, rows, gold = answers.gold, float(len(answers.gold)), answers.sizes.astype(float)
        for run, right, whole in zip(
            answers.predicted, answers.correct, self.of_runs(answers), strict=True
        ):
            given = np.bincount(run, minlength=answers.classes).astype(float)
            without = _correlation(
                rows - 1,
                right.sum() - right,
                gold @ given - given[labels] - gold[run] + right,
                gold @ gold - 2 * gold[labels] + 1,
                given @ given - 2 * given[run] + 1,
            )
            yield (rows - 1) * (whole - without)

    def resolution(self, answers: Answers) -> tuple[float, float]:
        return equal_classes(answers)

    def rarest(self, answers: Answers) -> int:
        return int(answers.sizes[answers.gold].min())

    def lacks(self, answers: Answers) -> str | None:
        return "rows of two classes" if np.count_nonzero(answers.sizes) < 2 else None


MCC = Mcc(
    "mcc",
    "MCC",
    bounds=(-1.0, 1.0),
    method="MCC is Matthews' correlation; its variance over examples comes from a jackknife.",
)
