"""The Multi-Bootstrap of Sellam et al. (2022), in its unpaired form."""

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis.intervals import ALPHA, Difference
from seedwise.metrics.counts import Codes
from seedwise.metrics.metric import Answers, Metric

DRAWS = 1_000
_AT_ONCE = 50


def multi_bootstrap(
    metric: Metric, a: Answers, b: Answers, clusters: Codes | None = None
) -> Difference:
    """Resample each side's seeds apart and the examples together, with a fixed random seed."""
    random = np.random.default_rng(0)
    unit_of = np.arange(len(a.gold)) if clusters is None else clusters
    units = int(unit_of.max()) + 1
    samples = []
    for _ in range(DRAWS // _AT_ONCE):
        weights = _resampled(random, units)[:, unit_of].astype(np.float32)  # [draws, examples]
        means = [
            (metric.of_resamples(side, weights) * _resampled(random, len(side.predicted))).mean(1)
            for side in (a, b)
        ]
        samples.append(means[0] - means[1])
    drawn = np.concatenate(samples).round(12)  # so that a tie is not tipped by rounding
    drawn = drawn[~np.isnan(drawn)]  # a resample may lack a class that the metric needs
    low, high = np.quantile(drawn, [ALPHA / 2, 1 - ALPHA / 2])
    rarer_side = min(int((drawn <= 0).sum()), int((drawn >= 0).sum()))
    p_value = min(1.0, 2 * (rarer_side + 1) / (len(drawn) + 1))
    return Difference(float(drawn.mean()), float(low), float(high), p_value)


def _resampled(random: np.random.Generator, size: int) -> NDArray[np.intp]:
    """[draws, size]: how often each item is drawn."""
    drawn = random.integers(size, size=(_AT_ONCE, size))
    return np.stack([np.bincount(row, minlength=size) for row in drawn])
