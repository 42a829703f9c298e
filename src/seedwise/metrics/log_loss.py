"""Minus the natural logarithm of the gold label's probability."""

import math

import numpy as np

from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Answers, MeanMetric
from seedwise.wording import count

LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


class LogLoss(MeanMetric):
    def of_examples(self, answers: Answers) -> Floats:
        return -np.log(answers.probability_of(answers.gold).clip(LEAST_PROBABILITY, 1))

    def remark(self, answers: Answers) -> str | None:
        least = LEAST_PROBABILITY
        if not (rows := int((answers.probability_of(answers.gold) < least).any(0).sum())):
            return None
        return (
            f"On {count(rows, 'row')} a run gives the gold label a probability below {least:.0e}. "
            f"That is clipped, and counts as a loss of {-math.log(least):.0f}."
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
