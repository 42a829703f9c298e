"""`ensemble`'s intervals and verdicts. tests/analysis/test_ensembles.py has their error rates."""

import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from support import ensembles
from support.report import hans_like
from support.studies import Maker, only, pair_set

import seedwise
from seedwise.labels import TWO_WAY
from seedwise.metrics import ACCURACY, METRICS
from seedwise.store.catalog import Factor

GOLD, FAMILY = np.arange(900) % 3, np.arange(900) // 30
TEST = pair_set("x:test", GOLD, family=FAMILY, pair=np.arange(900) // 2, tenth=np.arange(900) // 90)


def chances(seeds, skill=1.0, gold=GOLD):
    """Runs with independent errors, so that together they are far better, or far worse."""
    noise = np.random.default_rng(0).normal(size=(seeds, len(gold), 3))
    return np.float32(special.softmax(noise + skill * np.eye(3)[gold], axis=2))


def add(make, model, probabilities, pairs=TEST, stored=True, **facts):
    known = probabilities if stored else None
    return make.runs(model, {pairs: probabilities.argmax(2)}, probabilities=known, **facts)


def with_factor(make, model, crossed, levels):
    with make.folder.editing() as catalog:
        for run in (run for run in catalog.runs if run.condition.model == model):
            level, seed = divmod(run.seed, 3)
            run.factor = Factor(name="prompt-set", level=str(level % levels), crossed=crossed)
            run.seed = seed if crossed else run.seed


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    make = Maker(tmp_path_factory.mktemp("ensembles"))
    add(make, "good", chances(6))
    add(make, "bad", chances(6, skill=-0.5))
    add(make, "alike", chances(1).repeat(5, axis=0))
    add(make, "pair", chances(2))
    add(make, "answers", chances(5), stored=False)
    make.runs("cut", {TEST: (chances(5) * [1, 1, 3]).argmax(2)}, probabilities=chances(5))
    for model, crossed, levels in [("nested", False, 4), ("crossed", True, 4), ("few", False, 2)]:
        with_factor(add(make, model, chances(12)), model, crossed, levels)
    return make.study


def assert_as_computed(record, *arguments, how="mean", **keywords):
    gain, (_, low, high) = ensembles.judged(ACCURACY, how, *arguments, **keywords)
    assert (record.ci_low, record.ci_high) == pytest.approx((gain.low, gain.high))
    assert (record.ensemble_ci_low, record.ensemble_ci_high) == pytest.approx((low, high))


def test_the_verdict_is_on_the_mean_probabilities_against_the_mean_single_run(study):
    frame = study.ensemble(model="good,bad,alike,pair")
    assert frame["verdict"].tolist() == ["better", "worse", "inconclusive", "inconclusive"]
    good, _, alike, pair = frame.itertuples()
    together = metrics.accuracy_score(GOLD, chances(6).mean(0).argmax(1))
    assert (good.ensemble, good.mean_probability) == pytest.approx((together, together))
    assert good.difference == pytest.approx(together - (chances(6).argmax(2) == GOLD).mean())
    assert_as_computed(good, chances(6), GOLD)
    assert "ensemble of 6 runs of good is better than the average single run" in good.summary
    assert good.summary in frame.attrs["notes"]
    assert good.p_adjusted == pytest.approx(3 * good.p_value)
    assert alike.ci_low < 0 < alike.ci_high and alike.difference == pytest.approx(0)
    assert np.isnan(pair.ci_low) and pair.difference > 0 and "fewer than 3 runs" in pair.note


@pytest.mark.parametrize("model", ["answers", "cut"])
def test_the_vote_is_judged_where_probabilities_are_missing_or_do_not_decide(study, model):
    found = only(study.ensemble(model=model))
    assert (found.combined_by, found.ensemble, found.verdict) == ("vote", found.vote, "better")
    assert "the vote of 5 runs" in found.summary


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_has_a_verdict_in_its_direction(study, metric):
    positive = "neutral" if METRICS[metric].takes_positive == "always" else None
    cluster = "pair" if METRICS[metric].needs_groups else "family"  # no run gets 30 rows right
    found = only(study.ensemble(model="good", metric=metric, positive=positive, cluster=cluster))
    assert found.ci_low < found.difference < found.ci_high
    assert found.ensemble_ci_low <= found.ensemble <= found.ensemble_ci_high
    assert found.difference == pytest.approx(found.mean_probability - found["mean"])
    # Averaging these runs makes them right more often and less sure, and so worse calibrated.
    assert found.verdict == ("worse" if metric == "ece" else "better")


def test_clusters_and_factors_count_as_draws(study):
    clustered = only(study.ensemble(model="good", cluster="family"))
    assert clustered.cluster == "family"
    assert_as_computed(clustered, chances(6), GOLD, FAMILY)
    levels, seeds = np.divmod(np.arange(12), 3)
    assert_as_computed(only(study.ensemble(model="nested")), chances(12), GOLD, factors=[levels])
    crossed = only(study.ensemble(model="crossed"))
    assert_as_computed(crossed, chances(12), GOLD, factors=[levels, seeds])
    few = only(study.ensemble(model="few"))
    assert np.isnan(few.ci_low) and "3 levels of prompt-set" in few.note


def test_cross_validation_widens_the_example_term_and_is_named(tmp_path):
    # Many runs that differ on only a few rows, so that the examples' noise dominates.
    given = chances(1) + chances(21)[1:] * (FAMILY < 3)[:, None]
    make = add(Maker(tmp_path), "a", given / given.sum(2, keepdims=True))
    plain = only(make.study.ensemble(metric="brier"))
    for run in map(make.folder.run, (run.id for run in make.folder.catalog().runs)):
        stored = run.predictions(TEST.fingerprint, probabilities=True)
        stored.facts.folds = 5
        run.write_predictions(TEST.fingerprint, stored)
    by_folds = only(make.study.ensemble(metric="brier"))
    widths = [np.log(row.ensemble_ci_high / row.ensemble_ci_low) for row in (by_folds, plain)]
    assert widths[0] / widths[1] == pytest.approx(1.5**0.5, rel=0.02)
    assert by_folds.ci_low < plain.ci_low and "more rows than a single run" in by_folds.note


def test_many_slices_get_a_count_of_verdicts(study):
    frame = study.ensemble(model="good", by="tenth")
    better = (frame["verdict"] == "better").sum()
    assert any(
        f"10 rows with an interval, the ensemble is better in {better}," in note
        for note in frame.attrs["notes"]
    )
    assert_as_computed(frame.iloc[1], chances(6)[:, 90:180], GOLD[90:180])


def test_two_way_scoring_merges_after_each_ensemble_has_answered(tmp_path):
    pairs, given = pair_set("x:test", GOLD.clip(max=1), TWO_WAY), chances(5)
    found = only(add(Maker(tmp_path), "a", given, pairs).study.ensemble())
    right = (given.mean(0).argmax(1) > 0) == (GOLD > 0)
    assert found.ensemble == pytest.approx(right.mean()) and found.verdict == "better"
    merged = np.stack([given[..., 0], given[..., 1:].sum(2)], axis=2)
    brier = only(seedwise.open(tmp_path).ensemble(metric="brier"))
    gain, _ = ensembles.judged(METRICS["brier"], "mean", merged, GOLD.clip(max=1))
    assert (brier.ci_low, brier.ci_high) == pytest.approx((gain.low, gain.high), rel=1e-5)


def test_a_gain_on_few_templates_of_hans_is_marked(tmp_path):
    hans, gold = hans_like(each=100)
    hans.rows["template"] = template = hans.rows["subcase"]
    given = chances(1, gold=gold).repeat(10, axis=0)
    varied = template.isin(template.unique()[:3]).to_numpy()
    given[:, varied] = chances(10, gold=gold)[:, varied]
    found = only(add(Maker(tmp_path), "a", given, hans).study.ensemble())
    assert found.verdict == "better" and "clustered by template" in found.note


@pytest.mark.slow
def test_ten_bert_seeds_gain_what_was_computed_independently(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("SEEDWISE_DATA", str(real_data))
    files = sorted(real_data.glob("predictions/zhou2020-logits/seed_*/mnli/*"))
    order = ["contradiction", "entailment", "neutral"]
    seedwise.import_predictions(tmp_path, files, model="bert", on="mnli", labels=order)
    found = only(seedwise.open(tmp_path).ensemble())
    assert (found.ensemble, found["mean"]) == pytest.approx((0.8555, 0.8472), abs=5e-5)
    assert found.verdict == "better" and 0.003 < found.ci_low < found.ci_high < 0.014
