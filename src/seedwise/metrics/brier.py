"""The Brier score: the squared errors of a row's probabilities, summed over all classes."""

import numpy as np

from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Answers, MeanMetric


class Brier(MeanMetric):
    def example_values(self, answers: Answers) -> Floats:
        is_gold = answers.gold[:, None] == np.arange(answers.classes)  # [examples, classes]
        squared_errors: Floats = np.square(answers.known_probabilities - is_gold).sum(2)
        return squared_errors


BRIER = Brier(
    "brier",
    "Brier score",
    bounds=(0.0, 2.0),
    higher_is_better=False,
    needs_probabilities=True,
    interval="log",
    is_skewed=True,
    method="The Brier score is summed over all classes, and so runs from 0 to 2.",
)
