"""The same runs on two versions of the same examples, such as before and after an edit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from seedwise.analysis import intervals
from seedwise.analysis.intervals import Estimate
from seedwise.metrics.counts import Codes, Floats
from seedwise.metrics.metric import Answers, MeanMetric, Metric


@dataclass(frozen=True)
class _PrecomputedMean(MeanMetric):
    """A metric that averages the values it is given."""

    values: Floats = field(kw_only=True)  # [seeds, examples]

    def example_values(self, answers: Answers) -> Floats:
        return self.values


def _linearise(metric: Metric, answers: Answers) -> Floats:
    """Return the influence values, shifted so that each run's mean is its score."""
    influence = np.array(list(metric.influence_values(answers)), dtype=np.float64)
    return influence + (metric.run_scores(answers) - influence.mean(1))[:, None]


def estimates(
    metric: Metric,
    a: Answers,
    b: Answers,
    clusters: Codes | None = None,
    factors: Sequence[Codes] = (),
) -> tuple[Estimate, Estimate]:
    """Estimate a metric on two versions of the same examples, for a test with paired runs.

    `intervals.difference` pairs the examples, but assumes independent runs. Here a run's effect on
    both versions cancels, in its score and on each example. So A gets the seed terms of the
    difference, and B gets none. Do not compute an interval from either estimate alone.
    """
    estimate_a = intervals.estimate(metric, a, clusters, factors)
    estimate_b = intervals.estimate(metric, b, clusters, factors)
    if not (estimate_a.has_interval and estimate_b.has_interval):
        return estimate_a, estimate_b
    changes = _linearise(metric, a) - _linearise(metric, b)
    change = _PrecomputedMean("change", "change", values=changes)
    terms = intervals.estimate(change, a, clusters, factors).seed_terms
    return replace(estimate_a, seed_terms=terms), replace(estimate_b, seed_terms=())
