"""Minus the natural logarithm of the gold label's probability."""

import math

import numpy as np

from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Answers, MeanMetric
from seedwise.wording import count

_EPSILON = float(np.finfo(np.float64).eps)


class LogLoss(MeanMetric):
    def example_values(self, answers: Answers) -> Floats:
        return -np.log(answers.probability_of(answers.gold).clip(_EPSILON, 1))

    def remark(self, answers: Answers) -> str | None:
        if not (rows := int((answers.probability_of(answers.gold) < _EPSILON).any(0).sum())):
            return None
        return (
            f"On {count(rows, 'row')} a run gives the gold label a probability below "
            f"{_EPSILON:.0e}. That is clipped, and counts as a loss of {-math.log(_EPSILON):.0f}."
        )


LOG_LOSS = LogLoss(
    "log_loss",
    "log loss",
    bounds=(0.0, math.inf),
    higher_is_better=False,
    needs_probabilities=True,
    interval="log",
    is_skewed=True,
    method="Log loss uses natural logarithms.",
)
