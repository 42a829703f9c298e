"""The mean F1 of the classes that occur among the gold labels.

Those are the same classes for every run, so one stray answer cannot change the divisor.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, f1, macro_average, ratio
from seedwise.metrics.metric import Answers, CountMetric, balanced_resolution


class MacroF1(CountMetric):
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        return macro_average(f1(counts))

    def influence_values(self, answers: Answers) -> Iterator[Floats]:
        """Compute the jackknife values. The divisor is fixed, even for a class of one example."""
        counts, gold, diagonal = answers.counts, answers.gold, np.arange(answers.classes)
        hits, size = counts[:, diagonal, diagonal], counts.sum(-1) + counts.sum(-2)

        def f1_drop(hits_left: NDArray[Any], size_left: NDArray[Any]) -> Floats:
            """Return how far each class's F1 falls without one example; 0 where it has no F1."""
            return np.nan_to_num(f1(counts) - ratio(2 * hits_left, size_left))

        drop_by_miss = f1_drop(hits, size - 1)  # a miss counts in its gold and its predicted class
        influence = drop_by_miss[:, :, None] + drop_by_miss[:, None, :]
        influence[:, diagonal, diagonal] = f1_drop(hits - 1, size - 2)
        influence *= (len(gold) - 1) / len(np.unique(gold))
        return (matrix[gold, run] for matrix, run in zip(influence, answers.predicted, strict=True))

    def resolution(self, answers: Answers) -> tuple[float, float]:
        return balanced_resolution(answers)

    def remark(self, answers: Answers) -> str | None:
        if (present := len(np.unique(answers.gold))) == answers.classes:
            return None
        return (
            f"Macro-F1 is over the {present} of {answers.classes} classes that occur in these "
            "rows. `seedwise classes` gives each class's F1 on the whole set."
        )


MACRO_F1 = MacroF1(
    "macro_f1", "macro-F1", method="The variance of macro-F1 over examples comes from a jackknife."
)
