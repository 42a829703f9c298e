"""Expected calibration error: how far confidence is from accuracy, in ten bins of equal width.

Confidence is the probability of the answer that a run gave. Chance alone leaves a gap in every bin,
however many seeds there are, so intervals are widened by what a calibrated run would show.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Codes, Floats, ratio
from seedwise.metrics.metric import Answers, Metric

_BINS = 10


def _binned(answers: Answers) -> Iterator[tuple[Codes, Floats, Floats]]:
    """For each run, as [examples]: the bin, the confidence, and right or wrong minus it."""
    confidences = answers.probability_of(answers.predicted).clip(0, 1)
    for confidence, right in zip(confidences, answers.correct, strict=True):
        # Rounded, since a stored 0.8 is a little more than 0.8, and belongs in (0.7, 0.8].
        tops = np.ceil((np.nan_to_num(confidence) * _BINS).round(6))
        yield tops.clip(1, _BINS).astype(np.intp) - 1, confidence, right - confidence


def reliability(answers: Answers) -> tuple[Floats, Floats, Codes]:
    """For each bin, over all runs: the mean confidence, the accuracy and the number of answers."""
    bins, confidence, gaps = map(np.concatenate, zip(*_binned(answers), strict=True))
    sizes = np.bincount(bins)
    sums = np.bincount(bins, confidence), np.bincount(bins, confidence + gaps)
    return ratio(sums[0], sizes), ratio(sums[1], sizes), sizes


class CalibrationError(Metric):
    def of_runs(self, answers: Answers) -> Floats:
        sums = [np.abs(np.bincount(bins, gaps)).sum() for bins, _, gaps in _binned(answers)]
        return ratio(np.array(sums), len(answers.gold))

    def pulls(self, answers: Answers) -> Iterator[Floats]:
        for bins, _, gaps in _binned(answers):
            yield np.sign(np.bincount(bins, gaps))[bins] * gaps

    def of_resamples(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        sums = [
            np.abs(weights @ (np.eye(_BINS)[bins] * gaps[:, None])).sum(1)
            for bins, _, gaps in _binned(answers)
        ]
        return ratio(np.stack(sums, axis=1), weights.sum(1, keepdims=True))

    def floor(self, answers: Answers) -> float:
        noise = [np.sqrt(np.bincount(bins, c * (1 - c))).sum() for bins, c, _ in _binned(answers)]
        return math.sqrt(2 / math.pi) * float(np.mean(noise)) / len(answers.gold)


ECE = CalibrationError(
    "ece",
    "calibration error",
    higher_is_better=False,
    needs_probabilities=True,
    interval="student",
    rewards_skill=False,
    method="Calibration error uses ten bins of equal width. It is biased upwards, so intervals and "
    "tests are widened by the error that a perfectly calibrated run would show on as many rows.",
)
