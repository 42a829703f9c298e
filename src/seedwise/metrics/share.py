"""The share of hits among counted rows. As in precision, each run may count different rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, ratio
from seedwise.metrics.metric import Answers, Metric

_MISS, _HIT = 1, 2


def encode_hits(is_counted: NDArray[np.bool_], is_hit: NDArray[np.bool_]) -> Answers:
    """Encode two masks of shape [seeds, examples] as answers that `SHARE` can score."""
    codes = np.where(is_counted, np.where(is_hit, _HIT, _MISS), 0)
    return Answers(codes, np.full(codes.shape[1], _HIT), classes=3)


class HitShare(Metric):
    """The number of hits divided by the number of counted rows."""

    def run_scores(self, answers: Answers) -> Floats:
        return ratio(answers.correct.sum(1), (answers.predicted > 0).sum(1))

    def influence_values(self, answers: Answers) -> Iterator[Floats]:
        runs = zip(answers.correct, answers.predicted > 0, self.run_scores(answers), strict=True)
        for hits, counted, value in runs:
            yield (hits - np.nan_to_num(value) * counted) * len(counted) / max(1, counted.sum())

    def resampled_scores(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        return ratio(weights @ answers.correct.T, weights @ (answers.predicted > 0).T)

    def resolution(self, answers: Answers) -> tuple[float, float]:
        rows = max(1.0, float((answers.predicted > 0).sum(1).mean()))
        return rows, 1 / rows

    def smallest_class_size(self, answers: Answers) -> int:
        return int((answers.predicted > 0).sum(1).min())


SHARE = HitShare("share", "share")
