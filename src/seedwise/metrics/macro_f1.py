"""The mean F1 of the classes that occur among the gold labels.

Those are the same classes for every run, so one stray answer cannot change the divisor.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, f1, ratio
from seedwise.metrics.metric import Answers, CountMetric, equal_classes


class MacroF1(CountMetric):
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        each = f1(counts)
        return ratio(np.nansum(each, axis=-1), np.isfinite(each).sum(-1))

    def pulls(self, answers: Answers) -> Iterator[Floats]:
        """The jackknife with the divisor held fixed, even where a class has one example."""
        counts, gold, diagonal = answers.counts, answers.gold, np.arange(answers.classes)
        hits, size = counts[:, diagonal, diagonal], counts.sum(-1) + counts.sum(-2)

        def loss(hits_left: NDArray[Any], size_left: NDArray[Any]) -> Floats:
            """What a class's F1 loses with one example; nothing for a class that has no F1."""
            return np.nan_to_num(f1(counts) - ratio(2 * hits_left, size_left))

        as_miss = loss(hits, size - 1)  # a miss leaves its gold class and its predicted class
        pulls = as_miss[:, :, None] + as_miss[:, None, :]
        pulls[:, diagonal, diagonal] = loss(hits - 1, size - 2)
        pulls *= (len(gold) - 1) / len(np.unique(gold))
        return (pull[gold, run] for pull, run in zip(pulls, answers.predicted, strict=True))

    def resolution(self, answers: Answers) -> tuple[float, float]:
        return equal_classes(answers)

    def remark(self, answers: Answers) -> str | None:
        if (present := len(np.unique(answers.gold))) == answers.classes:
            return None
        return (
            f"Macro-F1 is over the {present} of {answers.classes} classes that these rows have. "
            "`seedwise classes` gives each class's F1 on the whole set."
        )


MACRO_F1 = MacroF1(
    "macro_f1", "macro-F1", method="The variance of macro-F1 over examples comes from a jackknife."
)
