"""Every metric in every table that takes one, and as the study's own."""

import numpy as np
import pytest
from sklearn import metrics as sklearn
from support.report import built, said
from support.studies import Maker, only, pair_set

from seedwise import SeedwiseError
from seedwise.labels import TWO_WAY
from seedwise.store.catalog import Streams

GOLD = np.array([0, 0, 0, 1, 1, 2] * 50)
OWN, BINARY = pair_set("own:test", GOLD), pair_set("binary:test", GOLD.clip(0, 1), TWO_WAY)
NEW = ["balanced-accuracy", "mcc", "f1", "auc", "brier", "log-loss", "ece"]


def drawn(lead, seeds=4):
    random = np.random.default_rng(lead)
    return np.array([random.dirichlet(1 + lead * np.eye(3)[g], seeds) for g in GOLD]).swapaxes(0, 1)


KNOWN = {"sure": drawn(4), "unsure": drawn(1)}


def made(path, metric="accuracy", positive=None):
    maker = Maker(path)
    trained = {"train": "own", "held_out": OWN.fingerprint, "validation": OWN.fingerprint}
    for model, found in KNOWN.items():
        scored = dict.fromkeys([OWN, BINARY], found.argmax(2))
        maker.runs(model, scored, probabilities=found, **trained)
    streams = [Streams(head=head, order=order, dropout=0) for head in (0, 1) for order in (0, 1)]
    crossed = {"seeds": [None] * 4, "role": "varied", "streams": streams, "probabilities": found}
    maker.runs("sure", scored, **crossed, **trained)
    with maker.folder.editing() as catalog:
        catalog.metric, catalog.positive = metric, positive
    return maker


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return made(tmp_path_factory.mktemp("metrics")).study


@pytest.mark.parametrize("metric", NEW)
def test_every_table_that_takes_a_metric_gives_the_same_value(study, metric):
    asked = {"metric": metric, "positive": "entailment" if metric == "f1" else None, "on": "own"}
    score = only(study.scores(model="sure", **asked))
    assert score["ci_low"] < score["mean"] < score["ci_high"]
    compared = only(study.compare("sure", "unsure", bootstrap=True, **asked))
    assert compared.bootstrap_ci_low < compared.difference < compared.bootstrap_ci_high
    values = [
        compared.value_a,
        study.scores(model="sure", per_seed=True, **asked)[metric.replace("-", "_")].mean(),
        study.rank(**asked).set_index("model")["mean"]["sure"],
        study.table(baseline="unsure", **asked)["own:test mean"][0],
        only(study.transfer(model="sure", **asked))["source"],
        only(study.ensemble(model="sure", **asked))["mean"],
        study.best_of(model="sure", **asked)["expected_best"][0],
    ]
    assert values == pytest.approx([score["mean"]] * 7)
    assert study.variance(**asked)["share"].sum() == pytest.approx(1)
    assert study.correlations(**asked | {"on": None})["r"].notna().all()


def test_probabilities_are_summed_where_scoring_is_two_way(study):
    found = study.scores(model="sure", on="binary", metric="log-loss", per_seed=True)["log_loss"]
    expected = [sklearn.log_loss(GOLD > 0, 1 - p[:, 0]) for p in KNOWN["sure"]]
    assert list(found) == pytest.approx(expected, rel=1e-5)


def test_a_set_that_is_scored_without_the_class_has_no_value_and_says_why(study):
    frame = study.scores(model="sure", metric="f1", positive="Contradiction").set_index("on")
    assert set(frame["positive"]) == {"contradiction"}
    assert list(frame["mean"].isna()) == [False, True]
    assert "needs rows that are scored as contradiction" in frame["note"]["binary:test"]


def test_where_lower_is_better_everything_turns_round(study):
    asked = {"on": "own", "metric": "log-loss"}
    row = only(study.compare("sure", "unsure", require="better", **asked))
    assert row["difference"] < 0 < row["least_gain"] and row["met"]
    assert (row["verdict"], row["win_probability"]) == ("better", 1)
    assert not only(study.compare("unsure", "sure", require="no-worse", margin=0.1, **asked)).met
    assert study.rank(**asked)[["model", "rank_high"]].to_numpy().tolist() == [
        ["sure", 1],
        ["unsure", 2],
    ]
    best = study.best_of(model="sure", **asked)["expected_best"].iloc[-1]
    assert best == pytest.approx(only(study.scores(model="sure", **asked))["min"])
    assert study.table(baseline="unsure", **asked)["own:test"][0].startswith(
        f"{row.value_a:.3f} ± "
    )
    together = only(study.ensemble(model="sure", **asked))
    assert together.mean_probability == pytest.approx(sklearn.log_loss(GOLD, KNOWN["sure"].mean(0)))
    assert np.isnan(together.vote)


def test_a_drop_is_positive_where_the_loss_rises(tmp_path):
    maker, other = Maker(tmp_path), pair_set("other:test", GOLD)
    for pairs, found in ((OWN, KNOWN["sure"]), (other, KNOWN["unsure"])):
        trained = {"train": "own", "held_out": OWN.fingerprint}
        maker.runs("a", {pairs: found.argmax(2)}, probabilities=found, **trained)
    row = only(maker.study.transfer(on="other", metric="brier"))
    assert row.drop_vs_source == pytest.approx(row["mean"] - row.source)
    assert 0 < row.drop_vs_source_ci_low < row.drop_vs_source < row.drop_vs_source_ci_high


def test_clipped_probabilities_are_counted(tmp_path):
    found = KNOWN["sure"].copy()
    found[0, :2] = [0, 1, 0]
    study = Maker(tmp_path).runs("a", {OWN: found.argmax(2)}, probabilities=found).study
    assert "On 2 rows a run gives the gold label" in only(study.scores(metric="log-loss")).note


def test_the_majority_is_the_baselines_value_by_the_same_metric(study):
    expected = {
        "accuracy": 0.5,
        "macro-f1": sklearn.f1_score(GOLD, 0 * GOLD, average="macro"),
        "balanced-accuracy": 1 / 3,
        "mcc": 0,
        "auc": 0.5,
        "log-loss": sklearn.log_loss(GOLD, np.tile([3 / 6, 2 / 6, 1 / 6], (300, 1))),
    }
    found = {m: only(study.scores(model="sure", on="own", metric=m))["majority"] for m in expected}
    assert found == pytest.approx(expected)


def test_the_warning_about_the_baseline_goes_by_the_studys_metric(tmp_path):
    gold = np.repeat([0, 1], [180, 20])
    pairs, eager = pair_set("rare:test", gold, TWO_WAY), np.repeat([0, 1], [140, 60])
    maker = Maker(tmp_path).runs(
        "a", {pairs: [eager] * 2}, labels=TWO_WAY, held_out=pairs.fingerprint
    )
    assert only(maker.study.scores()).below_majority == 2
    with maker.folder.editing() as catalog:
        catalog.metric = "balanced_accuracy"
    found = only(maker.study.scores())
    assert (found.metric, found.below_majority) == ("balanced_accuracy", 0)


def test_missing_probabilities_are_an_error_if_asked_for_and_else_a_warning(tmp_path):
    study = made(tmp_path, "log_loss").runs("bare", {OWN: KNOWN["sure"].argmax(2)}).study
    for ask in (
        study.scores,
        study.rank,
        study.table,
        lambda **m: study.compare("sure", "bare", **m),
    ):
        with pytest.raises(SeedwiseError, match="needs probabilities, and bare has none"):
            ask(metric="auc")
        assert any("came without probabilities" in text for text in ask().attrs["warnings"])
    assert not only(study.compare("bare", "sure", require="no-worse", margin=0.9)).met
    assert any("without probabilities" in caveat.text for caveat in built(tmp_path).caveats)


def test_the_report_gives_a_loss_as_it_is_and_the_lowest_leads(tmp_path):
    row = only(made(tmp_path, "log_loss").study.compare("sure", "unsure", on="own"))
    report = built(tmp_path)
    assert (
        f"sure is better than unsure: {row.value_a:.3f} log loss against {row.value_b:.3f}, "
        f"a difference of −{-row.difference:.3f} (from unrounded scores; 95% interval "
        f"−{-row.ci_low:.3f} to −{-row.ci_high:.3f})."
    ) in said(report, "comparisons")
    results = next(table for table in report.tables if table.name == "results")
    assert results.shown().frame["Mean"][0] == f"{row.value_a:.4f}"
    assert not [
        each.caption for each in (*report.tables, *report.figures) if "loss (%)" in each.caption
    ]
