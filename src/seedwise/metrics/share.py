"""The hits among the rows that count, where each run may count other rows, as precision does."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Floats, ratio
from seedwise.metrics.metric import Answers, Metric

_MISS, _HIT = 1, 2


def tallied(counts: NDArray[np.bool_], is_hit: NDArray[np.bool_]) -> Answers:
    """As `SHARE` takes them. Both are [seeds, examples]."""
    codes = np.where(counts, np.where(is_hit, _HIT, _MISS), 0)
    return Answers(codes, np.full(codes.shape[1], _HIT), classes=3)


class HitShare(Metric):
    def of_runs(self, answers: Answers) -> Floats:
        return ratio(answers.correct.sum(1), (answers.predicted > 0).sum(1))

    def pulls(self, answers: Answers) -> Iterator[Floats]:
        each = zip(answers.correct, answers.predicted > 0, self.of_runs(answers), strict=True)
        for hits, counts, value in each:
            yield (hits - np.nan_to_num(value) * counts) * len(counts) / max(1, counts.sum())

    def of_resamples(self, answers: Answers, weights: NDArray[np.float32]) -> Floats:
        return ratio(weights @ answers.correct.T, weights @ (answers.predicted > 0).T)

    def resolution(self, answers: Answers) -> tuple[float, float]:
        rows = max(1.0, float((answers.predicted > 0).sum(1).mean()))
        return rows, 1 / rows

    def rarest(self, answers: Answers) -> int:
        return int((answers.predicted > 0).sum(1).min())


SHARE = HitShare("share", "share")
