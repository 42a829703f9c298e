"""What follows from a metric's record, tried with metrics of every kind."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.studies import Maker, answers, pair_set

from seedwise import SeedwiseError
from seedwise.analysis import intervals
from seedwise.metrics import ACCURACY, LOG_LOSS, MACRO_F1
from seedwise.metrics.metric import Answers, CountMetric, MeanMetric
from seedwise.spec.load import read_study

GOLD = np.arange(300) % 3
GIVEN = Answers(answers(GOLD, 0.7, 4), GOLD, 3)


class PlainF1(CountMetric):
    of_counts = staticmethod(MACRO_F1.of_counts)


class FloatAccuracy(MeanMetric):
    def example_values(self, given):
        return given.correct.astype(float)


@pytest.mark.parametrize(("fast", "plain"), [(ACCURACY, FloatAccuracy), (MACRO_F1, PlainF1)])
def test_a_shortcut_gives_what_the_general_way_does(fast, plain):
    actual, expected = (intervals.estimate(metric, GIVEN) for metric in (fast, plain("x", "x")))
    assert actual.influence == pytest.approx(expected.influence)
    assert (actual.value, actual.residual) == pytest.approx((expected.value, expected.residual))


def test_an_interval_moves_with_its_metrics_bounds():
    class Stretched(MeanMetric):
        def example_values(self, given):
            return 2.0 * given.correct - 1

    actual = intervals.interval(intervals.estimate(Stretched("x", "x", (-1.0, 1.0)), GIVEN))
    usual = intervals.interval(intervals.estimate(ACCURACY, GIVEN))
    assert actual == pytest.approx([2 * end - 1 for end in usual])


def test_a_losses_interval_is_students_on_a_logarithmic_scale():
    values = np.random.default_rng(0).uniform(0.1, 0.9, (1, 300, 1)).repeat(3, 2)
    given, losses = Answers(GIVEN.predicted[:1], GOLD, 3, values), -np.log(values[0, :, 0])
    plain = stats.ttest_1samp(losses, 0).confidence_interval()
    actual = intervals.interval(intervals.estimate(LOG_LOSS, given))
    assert actual == pytest.approx(losses.mean() * np.exp(np.array(plain) / losses.mean() - 1))
    unbounded = replace(LOG_LOSS, interval="wilson")  # which needs two bounds
    assert intervals.interval(intervals.estimate(unbounded, given)) == pytest.approx(plain)


def test_a_difference_of_losses_is_students_but_reaches_further_away_from_0():
    values = np.random.default_rng(0).uniform([[[[0.1]]], [[[0.2]]]], 0.9, (2, 1, 300, 1))
    a, b = (
        intervals.estimate(LOG_LOSS, Answers(GIVEN.predicted[:1], GOLD, 3, v.repeat(3, 2)))
        for v in values
    )
    gaps = np.log(values[1] / values[0]).ravel()
    law = stats.t(299, gaps.mean(), np.hypot(stats.sem(gaps), 1 / 300))
    far = gaps.mean() + 1 / (1 / (law.ppf(0.975) - gaps.mean()) - 1 / a.value)
    actual, mirrored = intervals.difference(a, b), intervals.difference(b, a)
    assert (actual.low, actual.high, actual.p_value) == pytest.approx(
        (law.ppf(0.025), far, 2 * law.cdf(0))
    )
    assert (mirrored.low, mirrored.high) == pytest.approx((-actual.high, -actual.low))


def test_an_unknown_name_is_an_error_and_never_a_default(tmp_path):
    study = Maker(tmp_path).runs("a", {pair_set("own:test", GOLD): GIVEN.predicted}).study
    with pytest.raises(SeedwiseError, match='Unknown metric "recall"'):
        study.scores(metric="recall")
    sound = {"train": ["sick"], "models": {"a": {"architecture": "dam"}}}
    with pytest.raises(SeedwiseError, match="metric: 'recall' is not valid"):
        read_study(sound | {"metric": "recall"})
    with pytest.raises(SeedwiseError, match="architecture: 'lstm' is not valid"):
        read_study(sound | {"models": {"a": {"architecture": "lstm"}}})
    with pytest.raises(SeedwiseError, match="f1 needs a positive class"):
        read_study(sound | {"metric": "f1"})
    with pytest.raises(SeedwiseError, match="mcc has no positive class"):
        read_study(sound | {"metric": "mcc", "positive": "neutral"})
