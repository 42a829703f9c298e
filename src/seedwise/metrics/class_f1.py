"""The F1 of one class against all the others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, f1
from seedwise.metrics.metric import Answers, CountMetric


class ClassF1(CountMetric):
    def relabel(self, answers: Answers) -> Answers:
        """Code the positive class as 1, and all other classes as 0."""
        predicted, gold = (
            (codes == answers.positive).astype(np.int8)
            for codes in (answers.predicted, answers.gold)
        )
        return Answers(predicted, gold, 2)

    def of_counts(self, counts: NDArray[Any]) -> Floats:
        return f1(counts)[..., 1]

    def resolution(self, answers: Answers) -> tuple[float, float]:
        denominator = 2 * max(1, self.smallest_class_size(answers))
        return min(len(answers.gold), denominator), 1 / denominator

    def smallest_class_size(self, answers: Answers) -> int:
        return int(np.sum(answers.gold == answers.positive))

    def missing_input(self, answers: Answers) -> str | None:
        return (
            None
            if self.smallest_class_size(answers)
            else f"rows that are scored as {self.positive}"
        )


F1 = ClassF1(
    "f1",
    "F1",
    takes_positive="always",
    method="The variance of F1 over examples comes from a jackknife.",
)
