"""The statistics against scikit-learn, statsmodels, scipy and plain restatements."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sklearn
from statsmodels.formula.api import ols
from statsmodels.stats import inter_rater, multitest, proportion
from statsmodels.stats.anova import anova_lm
from support import calibration

from seedwise.analysis import (
    agreement,
    best_of,
    bootstrap,
    correlation,
    hans,
    intervals,
    stability,
    text_properties,
    variance,
)
from seedwise.metrics import METRICS
from seedwise.metrics.counts import confusion
from seedwise.metrics.metric import Answers


@pytest.fixture(scope="module")
def pool():
    pool = calibration.simulated_pool((0.6, 0.3, 0.1), examples=240, seeds=6)
    pool.b = pool.b[:4]
    return pool


def plain_terms(values):
    seeds, units = values.shape
    residuals = values - values.mean(1, keepdims=True) - values.mean(0) + values.mean()
    residual = (residuals**2).sum() / ((seeds - 1) * (units - 1)) / values.size
    return residual, max(residual, values.mean(1).var(ddof=1) / seeds)


def plain_difference(a, b, examples):
    (residual_a, seed_a), (residual_b, seed_b) = plain_terms(a), plain_terms(b)
    by_unit = a.mean(0) - b.mean(0)
    units = len(by_unit)
    example = max(0, by_unit.var(ddof=1) / units - residual_a - residual_b) + 1 / examples**2
    total = seed_a + seed_b + example
    parts = seed_a**2 / (len(a) - 1) + seed_b**2 / (len(b) - 1) + example**2 / (units - 1)
    law = stats.t(total**2 / parts, by_unit.mean(), total**0.5)
    return *law.interval(0.95), 2 * min(law.cdf(0), law.sf(0))


def test_the_difference_follows_its_definition_with_unequal_seeds(pool):
    a, b = pool.a == pool.gold, pool.b == pool.gold
    actual = intervals.difference(calibration.accuracy(a), calibration.accuracy(b))
    assert (actual.low, actual.high, actual.p_value) == pytest.approx(
        plain_difference(a * 1, b * 1, 240)
    )


@pytest.mark.parametrize("size", [1, 8])
def test_equal_clusters_act_as_their_means(pool, size):
    a, b = pool.a == pool.gold, pool.b == pool.gold
    clusters = np.arange(240) // size
    actual = intervals.difference(
        calibration.accuracy(a, clusters), calibration.accuracy(b, clusters)
    )
    means = (side.reshape(len(side), -1, size).mean(2) for side in (a, b))
    assert (actual.low, actual.high, actual.p_value) == pytest.approx(plain_difference(*means, 240))


@pytest.mark.parametrize("right", [True, False])
def test_without_any_variance_the_interval_is_wilsons(right):
    expected = proportion.proportion_confint(50 * right, 50, method="wilson")
    for clusters in (None, np.arange(50) // 5):
        estimate = calibration.accuracy(np.full((3, 50), right), clusters)
        assert intervals.interval(estimate) == pytest.approx(expected, abs=1e-12)


def test_one_run_has_nearly_wilsons_interval():
    correct = (np.arange(5_000) < 4_000)[None]
    expected = proportion.proportion_confint(4_000, 5_000, method="wilson")
    assert intervals.interval(calibration.accuracy(correct)) == pytest.approx(expected, abs=1e-5)


def run_score(metric, run, gold):
    return METRICS[metric].run_scores(Answers(run[None], gold, 3))[0]


def test_scores_of_one_run_are_scikit_learns(pool):
    run, gold = pool.a[0], pool.gold
    assert run_score("accuracy", run, gold) == sklearn.accuracy_score(gold, run)
    expected = sklearn.f1_score(gold, run, average="macro")
    assert run_score("macro_f1", run, gold) == pytest.approx(expected)
    assert (confusion(run[None], gold, 3)[0] == sklearn.confusion_matrix(gold, run)).all()


def test_macro_f1_is_over_the_classes_that_the_gold_labels_have(pool):
    kept = pool.gold < 2
    run, gold = pool.a[0][kept], pool.gold[kept]
    expected = sklearn.f1_score(gold, run, labels=[0, 1], average="macro")
    assert run_score("macro_f1", run, gold) == pytest.approx(expected)


def _leaving_out_examples(statistic, predicted, gold):
    rest = [np.delete(np.arange(len(gold)), n) for n in range(len(gold))]
    values = np.array([statistic(predicted[:, rows], gold[rows]) for rows in rest])
    return (values.mean() - values) * (len(gold) - 1) / len(gold)


def test_macro_f1s_influence_is_the_jackknifes(pool):
    def statistic(predicted, gold):
        return np.mean([run_score("macro_f1", run, gold) for run in predicted])

    expected = _leaving_out_examples(statistic, pool.a, pool.gold)
    assert intervals.estimate(
        METRICS["macro_f1"], Answers(pool.a, pool.gold, 3)
    ).influence == pytest.approx(expected)


def plain_overlap(predicted, gold):
    pairs = itertools.combinations(predicted != gold, 2)
    return np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])


def plain_kappa(predicted, gold):
    return inter_rater.fleiss_kappa(inter_rater.aggregate_raters((predicted == gold).T * 1)[0])


@pytest.mark.parametrize(
    ("name", "statistic"), [("kappa_correct", plain_kappa), ("error_overlap", plain_overlap)]
)
def test_stability_estimates_are_the_jackknifes(pool, name, statistic):
    actual = stability.ESTIMATES[name](pool.a == pool.gold, None)
    without = np.array([statistic(np.delete(pool.a, n, 0), pool.gold) for n in range(6)])
    assert actual.value == pytest.approx(statistic(pool.a, pool.gold))
    assert actual.seed_terms[0].variance == pytest.approx(5 * without.var())
    expected = _leaving_out_examples(statistic, pool.a, pool.gold)
    assert actual.influence == pytest.approx(expected, rel=0.04, abs=2e-5)


def test_kappas_are_those_of_statsmodels_and_scikit_learn(pool):
    expected = inter_rater.fleiss_kappa(inter_rater.aggregate_raters(pool.a.T)[0])
    assert agreement.fleiss_kappa(agreement.votes(pool.a, 3)) == pytest.approx(expected)
    correct = pool.a == pool.gold
    cohens = [sklearn.cohen_kappa_score(a, b) for a, b in itertools.combinations(correct, 2)]
    actual = agreement.error_consistency(agreement.joint_counts(~correct), 240)
    assert agreement.pair_values(actual) == pytest.approx(cohens)


def test_pair_counts_are_exact_across_blocks():
    marks = np.random.default_rng(0).random((3, 20_001)) < 0.9
    assert (agreement.joint_counts(marks) == (marks * 1) @ (marks * 1).T).all()


def test_holm_is_statsmodels_and_skips_what_is_undefined():
    values = [0.01, 0.04, math.nan, 0.03, 0.6, 0.01]
    expected = multitest.multipletests(np.delete(values, 2), method="holm")[1]
    adjusted = intervals.holm(values)
    assert math.isnan(adjusted[2])
    assert np.delete(adjusted, 2) == pytest.approx(expected)


def test_win_probability_is_mann_whitneys_u():
    a, b = np.array([0.8, 0.7, 0.9]), np.array([0.7, 0.75, 0.85, 0.6])
    wins, ties, losses = intervals.count_wins_ties_losses(a, b)
    assert (wins + ties / 2, wins + ties + losses) == (stats.mannwhitneyu(a, b).statistic, 12)


def test_pearson_is_scipys():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    expected, actual = stats.pearsonr(x, x + y), correlation.pearson(x, x + y)
    assert (actual.value, actual.p_value) == pytest.approx(tuple(expected))
    assert (actual.low, actual.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_the_sd_interval_excludes_zero_exactly_when_p_is_small():
    random = np.random.default_rng(0)
    actual = [stability.sd_difference(*random.normal(0, [[3], [1]], (2, 10))) for _ in range(60)]
    assert {result.p_value < 0.05 for result in actual} == {True, False}
    assert all((result.p_value < 0.05) == (result.low > 0 or result.high < 0) for result in actual)


def test_expected_best_is_the_mean_over_all_subsets():
    scores, validation = np.array([0.5, 0.9, 0.7, 0.7, 0.2]), np.array([3.0, 1, 3, 2, 0])
    for ranking in (scores, validation):
        for n, actual in enumerate(best_of.expected_best(scores, ranking), 1):
            subsets = map(list, itertools.combinations(range(5), n))
            picks = [scores[s][ranking[s] == ranking[s].max()].mean() for s in subsets]
            assert actual == pytest.approx(np.mean(picks))


def test_a_tied_vote_goes_to_the_earliest_run_among_the_tied():
    predicted = np.array([[0, 2], [2, 1], [1, 1], [1, 0], [2, 1]])
    assert agreement.plurality(predicted, 3).tolist() == [2, 1]


def test_variance_components_follow_from_statsmodels_mean_squares():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4, 5)) + random.normal(0, 3, (4, 1)) + random.normal(0, 2, 5)
    cells = [{"a": a, "b": b, "y": value} for (a, b), value in np.ndenumerate(scores)]
    a, b, rest = anova_lm(ols("y ~ C(a) + C(b)", pd.DataFrame(cells)).fit())["mean_sq"]
    actual = [share.variance for share in variance.variance_shares(scores)]
    assert actual == pytest.approx([(a - rest) / 5, (b - rest) / 4, rest])


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_the_multi_bootstrap_matches_a_plain_one(pool, metric):
    random, drawn = np.random.default_rng(1), []
    for _ in range(1_500):
        rows = random.integers(240, size=240)
        sides = (side[random.integers(len(side), size=len(side))] for side in (pool.a, pool.b))
        a, b = (
            calibration.estimate(metric, side[:, rows], pool.gold[rows]).value for side in sides
        )
        drawn.append(a - b)
    actual = bootstrap.multi_bootstrap(
        METRICS[metric], *(Answers(runs, pool.gold, 3) for runs in (pool.a, pool.b))
    )
    expected = np.quantile(drawn, [0.025, 0.975])
    assert (actual.low, actual.high) == pytest.approx(expected, abs=0.35 * np.std(drawn))


@pytest.mark.parametrize(
    ("premise", "hypothesis", "expected"),
    [
        ("The cat saw the dog.", "the dog saw the cat", [True, False, "neither", "1-10 words"]),
        ("A bobcat ran, I think", "cat ran", [False, False, "neither", "1-10 words"]),
        ("He didn’t say she left.", "She left!", [True, True, "premise", "1-10 words"]),
        ("a knot " * 5, "never", [False, False, "hypothesis", "11-20 words"]),
        ("no " * 101, "", [False, False, "premise", "101+ words"]),
    ],
)
def test_properties_of_a_pair_go_by_whole_words(premise, hypothesis, expected):
    words = text_properties.words(premise), text_properties.words(hypothesis)
    names = ("word_overlap", "subsequence", "negation", "length")
    assert [text_properties.PAIR_PROPERTIES[name](*words) for name in names] == expected


@pytest.mark.parametrize(
    ("subcase", "premise", "word"),
    [
        ("cn_embedded_under_if", "In case the cook left , we ate .", "in case"),
        ("cn_after_if_clause", "Unless the cook left , we ate .", "unless"),
        ("ce_embedded_under_verb", "The cook knew that we ate .", "knew"),
        ("cn_disjunction", "The cook left , or we ate .", "or"),
        ("sn_NP/Z", "When the cook ate the guests left .", None),
    ],
)
def test_the_deciding_word_is_the_one_that_settles_entailment(subcase, premise, word):
    assert hans.deciding_word(subcase, premise) == word
