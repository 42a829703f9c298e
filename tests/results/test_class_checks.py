"""No requirement is met on rows that lack a class, or by a model that fails on one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.data import refusal
from support.studies import Maker, only, pair_set
from typer.testing import CliRunner

import seedwise
from seedwise.cli import app
from seedwise.data.samples import sampled

OLD, NEW = ("billing", "login"), ("billing", "login", "fraud")
GATE = {"require": "no-worse", "margin": 0.05}


def tickets(fraud=8):
    labels = [*OLD * 200, *["fraud"] * fraud]
    return pd.DataFrame({"text": [f"ticket {n}" for n in range(len(labels))], "label": labels})


def answers(rows, knows_fraud):
    return list(rows["label"] if knows_fraud else rows["label"].replace("fraud", "billing"))


@pytest.fixture
def bring(tmp_path):
    """Imports a fixed model's answers on the given rows of tickets.csv."""

    def bring(model, rows, knows_fraud=False, name="tickets", **keywords):
        rows.to_csv(path := tmp_path / f"{name}.csv", index=False)
        given = keywords.pop("given", answers(rows, knows_fraud))
        seedwise.import_predictions(
            tmp_path / "out", [given], model=model, on=path, fixed=True, **keywords
        )
        return seedwise.open(tmp_path / "out")

    return bring


def said(frame):
    return " ".join([*frame.attrs["warnings"], *frame.attrs["notes"]])


@pytest.mark.parametrize("knows_fraud", [False, True])
def test_the_advice_after_a_new_class_leads_to_the_right_verdict(knows_fraud, bring):
    bring("old", tickets(0))
    study = bring("new", tickets(), knows_fraud)
    advice = refusal(study.compare, "new", "old", **GATE)
    assert "fraud" in advice and "import --on tickets:all" in advice
    assert "--common-rows" not in advice

    for more in ({}, {"by": "label"}, {"overall": True}, {"metric": "macro_f1"}):
        common = study.compare("new", "old", common_rows=True, **GATE, **more)
        assert not common["met"].any() and "lack fraud" in said(common)
    flags = ["new", "old", "--common-rows", "--require", "no-worse", "--margin", "0.05"]
    assert CliRunner().invoke(app, ["compare", str(study.path), *flags]).exit_code == 3

    study.import_predictions([answers(tickets(), False)], model="old", on="tickets:all", fixed=True)
    found = study.compare("new", "old", **GATE)
    assert only(found).met == knows_fraud
    assert ("100.0% of its 8 rows" if knows_fraud else "every row of the class") in said(found)


def test_common_rows_meet_a_requirement_if_they_have_every_class(bring):
    bring("old", tickets(8), True)
    study = bring("new", tickets(12), True)
    assert "use --common-rows" in refusal(study.compare, "new", "old", **GATE)
    found = only(study.compare("new", "old", common_rows=True, **GATE))
    assert found.met and found.examples == 408


def test_an_earlier_version_that_both_have_meets_nothing_once_the_set_gains_a_class(bring):
    bring("old", tickets(0))
    assert only(bring("new", tickets(0)).compare("new", "old", **GATE)).met
    study = bring("new", tickets())
    earlier = only(study.compare("new", "old"))["on"]
    for on in (None, "tickets", earlier):
        found = study.compare("new", "old", on=on, **GATE)
        assert not only(found).met and "lack fraud, which tickets:all has" in said(found)


def test_the_earlier_rows_under_another_name_meet_nothing(bring):
    bring("old", tickets(0), name="march")
    bring("new", tickets(0), name="march")
    study = bring("new", tickets(), True, name="april")
    assert not only(study.compare("new", "old", **GATE)).met
    assert bring("old", tickets(), name="april").compare("new", "old", **GATE)["met"].all()


def test_a_changed_set_is_not_left_out_of_a_requirement(bring):
    other = tickets(0).assign(text=lambda rows: "other " + rows["text"])
    for model, rows in (("old", tickets(0)), ("new", tickets())):
        bring(model, other, name="other")
        study = bring(model, rows)
    assert only(study.compare("new", "old"))["on"] == "other:all"
    assert "earlier version" in refusal(study.compare, "new", "old", **GATE)


def test_rows_dropped_for_blank_answers_cannot_hide_a_class(bring, tmp_path):
    rows = tickets()
    given = pd.DataFrame({"old": answers(rows, False), "new": rows["label"].replace("fraud", "")})
    given.to_csv(tmp_path / "answers.csv", index=False)
    rows.to_csv(tmp_path / "tickets.csv", index=False)
    seedwise.import_predictions(
        tmp_path / "out", tmp_path / "answers.csv", on=tmp_path / "tickets.csv",
        columns=["old", "new"], fixed=True, blank="drop",
    )  # fmt: skip
    found = seedwise.open(tmp_path / "out").compare("new", "old", **GATE)
    assert not only(found).met and "lacks fraud" in said(found)


def two_models(path, pairs, new, old, old_labels=NEW):
    maker = Maker(path).runs("new", {pairs: new}, labels=NEW)
    return maker.runs("old", {pairs: old}, labels=old_labels).study


@pytest.mark.parametrize(
    ("is_sample", "old_labels", "is_met"),
    [(True, NEW, False), (False, OLD, False), (False, NEW, True)],
)
def test_a_class_without_rows_bars_a_sample_or_if_it_is_new(
    is_sample, old_labels, is_met, tmp_path
):
    pairs = pair_set("x:test", np.arange(400) % 2, NEW)
    pairs = sampled(pairs, 300) if is_sample else pairs
    runs = [pd.Index(NEW).get_indexer(pairs.rows["label"])] * 3
    found = two_models(tmp_path, pairs, runs, runs, old_labels).compare("new", "old", **GATE)
    assert only(found).met == is_met and "fraud" in said(found)


@pytest.mark.parametrize(
    ("rows", "old_labels", "old_is_right", "failing_runs", "is_met"),
    [
        (1, OLD, False, 3, False),
        (5, OLD, False, 2, False),
        (5, OLD, False, 1, True),
        (5, NEW, True, 3, False),
        (4, NEW, True, 3, True),
        (5, NEW, False, 3, True),
    ],
)
def test_missing_a_whole_class_bars_a_model_if_the_class_is_new_or_was_known(
    rows, old_labels, old_is_right, failing_runs, is_met, tmp_path
):
    gold = np.array([0, 1] * 200 + [2] * rows)
    new = [gold % 2] * failing_runs + [gold] * (3 - failing_runs)
    old = [gold if old_is_right else gold % 2] * 3
    study = two_models(tmp_path, pair_set("x:test", gold, NEW), new, old, old_labels)
    assert only(study.compare("new", "old", **GATE)).met == is_met


@pytest.mark.parametrize(("right", "is_met"), [(1, False), (4, False), (5, True)])
def test_a_few_lucky_rows_of_a_new_class_meet_nothing(right, is_met, tmp_path):
    gold = np.array([0, 1] * 200 + [2] * 50)
    new = np.where(np.arange(450) < 400 + right, gold, 0)
    study = two_models(tmp_path, pair_set("x:test", gold, NEW), [new] * 3, [gold % 2] * 3, OLD)
    found = study.compare("new", "old", **GATE)
    assert only(found).met == is_met
    assert is_met or f"wrong on {100 - 2 * right}.0% of the rows of the class fraud" in said(found)


@pytest.mark.parametrize(("errors", "is_warned"), [(0, False), (40, True)])
def test_a_loss_that_the_new_class_hides_is_warned_of(errors, is_warned, tmp_path):
    gold = np.arange(600) % 3
    new = np.where((np.arange(600) < 3 * errors) & (gold == 0), 1, gold)
    study = two_models(tmp_path, pair_set("x:test", gold, NEW), [new] * 3, [gold % 2] * 3, OLD)
    found = study.compare("new", "old", **GATE)
    assert only(found).met
    assert any("90.0%" in w and "--per-class" in w for w in found.attrs["warnings"]) == is_warned
    assert study.compare("new", "old", by="label", **GATE)["met"].all() != is_warned


def test_a_set_from_before_the_new_class_says_that_it_does_not_test_it(tmp_path):
    gold = np.arange(400) % 2
    study = two_models(tmp_path, pair_set("frozen:test", gold, OLD), [gold] * 3, [gold] * 3, OLD)
    assert "on frozen:test does not test fraud" in said(study.compare("new", "old", **GATE))


def test_a_class_that_an_imported_model_never_gives_counts_as_new(bring):
    bring("old", tickets())
    found = bring("new", tickets()).compare("new", "old", **GATE)
    assert not only(found).met and "every row of the class fraud" in said(found)


def test_a_model_is_wrong_on_the_class_that_it_cannot_give_in_every_table(tmp_path):
    gold = np.array([0, 1] * 45 + [2] * 10)
    given = np.where(np.arange(100) < 9, 1 - gold, gold % 2)
    chances = np.where(np.eye(2)[given] == 1, 0.8, 0.2)
    sets = {pair_set(f"x:{split}", gold, NEW): [given] for split in ("validation", "test")}
    study = Maker(tmp_path).runs("old", sets, labels=OLD, probabilities=[chances]).study
    on = {"on": "x:test"}

    scores = study.scores(**on)
    assert only(scores)["mean"] == 0.81
    assert "has no output for fraud, and so is wrong on the 10 rows of x:test" in said(scores)
    expected = {
        "log_loss": -(81 * np.log(0.8) + 9 * np.log(0.2) + 10 * np.log(np.finfo(float).eps)) / 100,
        "brier": (81 * 0.08 + 9 * 1.28 + 10 * 1.68) / 100,
        "ece": 0.01,
        "balanced_accuracy": (40 / 45 + 41 / 45) / 3,
    }
    for metric, value in expected.items():
        assert only(study.scores(metric=metric, **on))["mean"] == pytest.approx(value, abs=1e-6)
    assert only(study.scores(metric="auc", positive="fraud", **on))["mean"] == 0.5
    assert only(study.classes(**on).query("label == 'fraud'"))[["recall", "f1"]].tolist() == [0, 0]
    cells = study.confusion(**on).query("label == 'fraud'")
    assert dict(zip(cells["prediction"], cells["count"], strict=True)) == {
        "billing": 10, "login": 0, "fraud": 0,
    }  # fmt: skip
    # The temperature makes 0.8 into 0.9, the accuracy on the classes that the model has.
    temperature = only(study.calibration(**on)).temperature
    assert temperature == pytest.approx(np.log(4) / np.log(9), abs=1e-3)
    assert only(study.threshold(coverage=1, **on)).accuracy == 0.81
    flagged = only(study.threshold(positive="billing", recall=0.8, confidence=0, **on))
    assert flagged.precision == pytest.approx(40 / 54)
    assert "not fraud" in refusal(study.threshold, positive="fraud", recall=0.5, **on)
    assert only(study.ensemble(**on)).mean_probability == 0.81


@pytest.mark.parametrize(("errors", "is_met"), [(0, True), (60, False)])
def test_a_renamed_class_gives_the_new_model_no_advantage(errors, is_met, tmp_path):
    gold = np.arange(300) % 3
    new = np.where(np.arange(300) < errors, (gold + 1) % 3, gold)
    pairs = pair_set("x:test", gold, NEW)
    study = two_models(tmp_path, pairs, [new] * 3, [gold] * 3, (*OLD, "scam"))
    found = study.compare("new", "old", **GATE)
    assert only(found).verdict == "better" and only(found).met == is_met
    assert "predicts scam, which is not a label of x:test" in said(found)


def test_a_class_that_was_removed_from_the_data_bars_nothing(tmp_path):
    gold = np.arange(300) % 3
    before = pair_set("x:test", gold, NEW)
    after = replace(before.with_rows(before.rows[gold < 2]), labels=OLD)
    runs = [gold[gold < 2]] * 3
    maker = Maker(tmp_path).runs("old", {before: [gold] * 3, after: runs}, labels=NEW)
    assert only(
        maker.runs("new", {after: runs}, labels=OLD).study.compare("new", "old", **GATE)
    ).met
