"""The mean recall of the classes that occur among the gold labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, ratio
from seedwise.metrics.metric import Answers, CountMetric, equal_classes


class BalancedAccuracy(CountMetric):
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        recalls = ratio(np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1))
        return ratio(np.nansum(recalls, axis=-1), np.isfinite(recalls).sum(-1))

    def pulls(self, answers: Answers) -> Iterator[Floats]:
        """The jackknife: an example moves only its own class's recall."""
        gold, sizes = answers.gold, answers.sizes
        weight = (len(gold) - 1) / (np.count_nonzero(sizes) * (sizes[gold] - 1).clip(min=1))
        for right in answers.correct:
            yield weight * (right - np.bincount(gold, right)[gold] / sizes[gold])

    def resolution(self, answers: Answers) -> tuple[float, float]:
        return equal_classes(answers)

    def rarest(self, answers: Answers) -> int:
        return int(answers.sizes[answers.gold].min())

    def remark(self, answers: Answers) -> str | None:
        if (present := np.count_nonzero(answers.sizes)) == answers.classes:
            return None
        return f"The mean is over the {present} of {answers.classes} classes that these rows have."


BALANCED_ACCURACY = BalancedAccuracy(
    "balanced_accuracy",
    "balanced accuracy",
    method="The variance of balanced accuracy over examples comes from a jackknife.",
)
