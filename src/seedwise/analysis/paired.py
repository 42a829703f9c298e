"""The same runs on two versions of the same examples, such as before and after an edit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from seedwise.analysis import intervals
from seedwise.analysis.intervals import Estimate
from seedwise.metrics.counts import Codes, Floats
from seedwise.metrics.metric import Answers, MeanMetric, Metric


@dataclass(frozen=True)
class _Given(MeanMetric):
    """The mean of values that are known already."""

    values: Floats = field(kw_only=True)  # [seeds, examples]

    def of_examples(self, answers: Answers) -> Floats:
        return self.values


def _as_mean(metric: Metric, answers: Answers) -> Floats:
    """[seeds, examples]: the pulls, moved so that each run's mean is its score."""
    pulls = np.array(list(metric.pulls(answers)), dtype=np.float64)
    return pulls + (metric.of_runs(answers) - pulls.mean(1))[:, None]


def estimates(
    metric: Metric,
    a: Answers,
    b: Answers,
    clusters: Codes | None = None,
    factors: Sequence[Codes] = (),
) -> tuple[Estimate, Estimate]:
    """For `intervals.difference`, which pairs examples and takes runs to be independent.

    What a run does on both versions cancels, in its score and on each example. So A gets the seed
    terms of the difference, and B gets none. Neither can give an interval of its own.
    """
    one, other = (intervals.estimate(metric, side, clusters, factors) for side in (a, b))
    if not (one.has_interval and other.has_interval):
        return one, other
    change = _Given("change", "change", values=_as_mean(metric, a) - _as_mean(metric, b))
    terms = intervals.estimate(change, a, clusters, factors).seed_terms
    return replace(one, seed_terms=terms), replace(other, seed_terms=())
