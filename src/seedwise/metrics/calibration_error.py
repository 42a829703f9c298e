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


def _bin_runs(answers: Answers) -> Iterator[tuple[Codes, Floats, Floats]]:
    """Yield, for each run, the examples' bins, confidences and gaps (correct minus confidence)."""
    confidences = answers.probability_of(answers.predicted).clip(0, 1)
    for confidence, right in zip(confidences, answers.correct, strict=True):
        # Rounded, since a stored 0.8 is a little more than 0.8, and belongs in (0.7, 0.8].
        bin_numbers = np.ceil((np.nan_to_num(confidence) * _BINS).round(6))
        yield bin_numbers.clip(1, _BINS).astype(np.intp) - 1, confidence, right - confidence


def reliability(answers: Answers) -> tuple[Floats, Floats, Codes]:
    """Return each bin's mean confidence, accuracy and number of answers, over all runs."""
    bins, confidence, gaps = map(np.concatenate, zip(*_bin_runs(answers), strict=True))
    sizes = np.bincount(bins)
    sums = np.bincount(bins, confidence), np.bincount(bins, confidence + gaps)
    return ratio(sums[0], sizes), ratio(sums[1], sizes), sizes


class CalibrationError(Metric):
    def run_scores(self, answers: Answers) -> Floats:
        sums = [np.abs(np.bincount(bins, gaps)).sum() for bins, _, gaps in _bin_runs(answers)]
        return ratio(np.array(sums), len(answers.gold))

    def influence_values(self, answers: Answers) -> Iterator[Floats]:
        for bins, _, gaps in _bin_runs(answers):
            yield np.sign(np.bincount(bins, gaps))[bins] * gaps

    def resampled_scores(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        sums = [
            np.abs(weights @ (np.eye(_BINS)[bins] * gaps[:, None])).sum(1)
            for bins, _, gaps in _bin_runs(answers)
        ]
        return ratio(np.stack(sums, axis=1), weights.sum(1, keepdims=True))

    def noise_floor(self, answers: Answers) -> float:
        noise = [np.sqrt(np.bincount(bins, p * (1 - p))).sum() for bins, p, _ in _bin_runs(answers)]
        return math.sqrt(2 / math.pi) * float(np.mean(noise)) / len(answers.gold)


ECE = CalibrationError(
    "ece",
    "calibration error",
    higher_is_better=False,
    needs_probabilities=True,
    interval="student",
    rewards_skill=False,
    method="Calibration error uses ten bins of equal width. It is biased upwards, so intervals and "
    "tests are widened by the error that a perfectly calibrated run would show on the same "
    "number of rows.",
)
