"""The share of examples that a run gets right."""

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.metric import Answers, MeanMetric


class Accuracy(MeanMetric):
    def example_values(self, answers: Answers) -> NDArray[np.bool_]:
        return answers.correct


ACCURACY = Accuracy("accuracy", "accuracy")
