"""The mean recall of the classes that occur among the gold labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, macro_average, ratio
from seedwise.metrics.metric import Answers, CountMetric, balanced_resolution


class BalancedAccuracy(CountMetric):
    def of_counts(self, counts: NDArray[Any]) -> Floats:
        return macro_average(ratio(np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1)))

    def influence_values(self, answers: Answers) -> Iterator[Floats]:
        """Compute the jackknife values. An example affects only the recall of its gold class."""
        gold, sizes = answers.gold, answers.sizes
        weight = (len(gold) - 1) / (np.count_nonzero(sizes) * (sizes[gold] - 1).clip(min=1))
        for right in answers.correct:
            yield weight * (right - np.bincount(gold, right)[gold] / sizes[gold])

    def resolution(self, answers: Answers) -> tuple[float, float]:
        return balanced_resolution(answers)

    def smallest_class_size(self, answers: Answers) -> int:
        return int(answers.sizes[answers.gold].min())

    def remark(self, answers: Answers) -> str | None:
        if (present := np.count_nonzero(answers.sizes)) == answers.classes:
            return None
        return (
            f"The mean is over the {present} of {answers.classes} classes that occur in these rows."
        )


BALANCED_ACCURACY = BalancedAccuracy(
    "balanced_accuracy",
    "balanced accuracy",
    method="The variance of balanced accuracy over examples comes from a jackknife.",
)
