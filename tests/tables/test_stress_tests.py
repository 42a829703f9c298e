"""`seedwise stress`, its part of the report, and stressed sets in the other tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, log_loss
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from support.cli import records
from support.data import made_up, refusal
from support.studies import Maker, answers, only, pair_set

import seedwise
from seedwise.data.stress import stressed
from seedwise.labels import THREE_WAY, TWO_WAY
from seedwise.report import build
from seedwise.report.context import Context
from seedwise.report.sections import methods
from seedwise.report.sections import stress as in_report
from seedwise.store.set_info import TrainingInfo

ROWS = 90
GOLD = np.arange(ROWS) % 3
SET = pair_set("own:test", GOLD, doc=np.arange(ROWS) // 9)
EDITED = stressed(SET, "negation")
DROP = ["drop", "drop_ci_low", "drop_ci_high"]


def before_and_after(seed=0, seeds=4):
    """Runs that differ much, and that the edit turns to contradiction in different degrees."""
    random = np.random.default_rng(seed)
    before = answers(GOLD, np.linspace(0.6, 0.95, seeds)[:, None], seeds, seed=seed)
    odds = np.linspace(0.1, 0.7, seeds)[:, None] * (np.arange(ROWS) < 60)
    return before, np.where(random.random(before.shape) < odds, 2, before)


BEFORE, AFTER = before_and_after()


@pytest.fixture
def maker(tmp_path):
    return Maker(tmp_path / "study")


def two_models(maker, edits=True):
    for number, model in enumerate(("m", "n")):
        before, after = before_and_after(number)
        scored = {SET: before, pair_set("other:test", GOLD): answers(GOLD, 0.7, 4, seed=number + 5)}
        scored |= {EDITED: after} if edits else {}
        maker.runs(model, scored, train="own", held_out=SET.fingerprint)
    return maker.study


def test_the_drop_and_its_interval_are_those_of_an_analysis_of_variance_of_the_changes(maker):
    maker.runs("m", {SET: BEFORE, EDITED: AFTER})
    (row,) = records("stress", maker.path)
    change = (BEFORE == GOLD).astype(float) - (AFTER == GOLD)
    cells = pd.DataFrame(change).stack().rename_axis(["seed", "row"]).reset_index(name="change")
    of_seeds, of_rows, rest = anova_lm(ols("change ~ C(seed) + C(row)", cells).fit())["mean_sq"]
    assert min(of_seeds, of_rows) > rest
    terms = np.array([of_seeds, of_rows - rest]) / change.size + [0, 1 / ROWS**2]
    freedom = terms.sum() ** 2 / (terms**2 / [3, ROWS - 1]).sum()
    ends = stats.t.interval(0.95, freedom, change.mean(), np.sqrt(terms.sum()))
    assert [row[name] for name in DROP] == pytest.approx([change.mean(), *ends])
    assert [row["base"], row["mean"], row["flipped"]] == pytest.approx(
        [(BEFORE == GOLD).mean(), (AFTER == GOLD).mean(), (BEFORE != AFTER).mean()]
    )
    assert [row[name] for name in ("model", "on", "stress")] == ["m", "own:test", "negation"]


def test_the_examples_are_the_rows_that_flip_with_both_texts(maker):
    study = maker.runs("m", {SET: BEFORE, EDITED: AFTER}).study
    rows, flips = study.stress(examples=True, by="doc"), BEFORE != AFTER
    assert sorted(rows["row"]) == np.flatnonzero(flips.any(0)).tolist()
    assert rows["flipped"].is_monotonic_decreasing and (rows["after"] == "contradiction").all()
    assert rows["flipped"].sum() / ROWS == pytest.approx(only(study.stress())["flipped"])
    for row in rows.itertuples():
        assert row.hypothesis == SET.rows["hypothesis"][row.row] and row.doc == row.row // 9
        assert row.edited_hypothesis == EDITED.rows["hypothesis"][row.row]
        assert THREE_WAY.index(row.before) in BEFORE[flips[:, row.row], row.row]
    assert len(records("stress", maker.path, "--examples", "--top", 3)) == 3


def test_without_flips_there_are_no_examples(maker):
    rows = maker.runs("m", {SET: BEFORE, EDITED: BEFORE}).study.stress(examples=True)
    assert rows.empty and "No answer flips." in rows.attrs["notes"]


def test_seeds_that_differ_much_but_never_change_an_answer_have_a_narrow_drop_of_zero(maker):
    row = only(maker.runs("m", {SET: BEFORE, EDITED: BEFORE}).study.stress())
    assert row["drop"] == row["flipped"] == 0 < row["drop_ci_high"] < 2 / ROWS


def test_one_run_has_mcnemars_verdict_and_says_that_it_is_one_run(maker):
    after = np.where(np.arange(ROWS) < 5, (GOLD + 1) % 3, GOLD)  # five losses give p = 0.0625
    row = only(maker.runs("m", {SET: [GOLD], EDITED: [after]}).study.stress())
    assert row["drop"] == pytest.approx(5 / ROWS) and row["drop_ci_low"] <= 0
    assert "only one run" in row["note"]


def test_other_metrics_drop_by_how_much_worse_they_get(maker):
    for pairs, codes in ((SET, BEFORE), (EDITED, AFTER)):
        maker.runs("m", {pairs: codes}, probabilities=np.eye(3)[codes] * 0.7 + 0.1)
    f1 = [np.mean([f1_score(GOLD, run, average="macro") for run in c]) for c in (BEFORE, AFTER)]
    assert only(maker.study.stress(metric="macro-f1"))["drop"] == pytest.approx(f1[0] - f1[1])
    loss = [np.mean([log_loss(GOLD, np.eye(3)[r] * 0.7 + 0.1) for r in c]) for c in (BEFORE, AFTER)]
    row = only(maker.study.stress(metric="log-loss"))
    assert row["drop_ci_low"] < row["drop"] == pytest.approx(loss[1] - loss[0], abs=1e-6)


def test_on_a_two_way_set_a_change_within_non_entailment_is_no_flip(maker):
    pairs = pair_set("two:test", GOLD.clip(max=1), TWO_WAY)
    row = only(maker.runs("m", {pairs: BEFORE, stressed(pairs, "typos"): AFTER}).study.stress())
    assert row["flipped"] == pytest.approx(((BEFORE == 0) != (AFTER == 0)).mean())


def test_slices_and_clusters_are_those_of_the_plain_rows(maker):
    grouped = replace(SET, group="doc")
    study = maker.runs("m", {grouped: BEFORE, stressed(grouped, "negation"): AFTER}).study
    assert only(study.stress(by="negation"))["negation"] == "neither"
    by_label = study.stress(by="label").set_index("label")
    assert by_label.loc["neutral", "mean"] == pytest.approx((AFTER[:, GOLD == 1] == 1).mean())
    by_doc, by_row = only(study.stress()), only(study.stress(cluster="row"))
    assert by_doc["cluster"] == "doc" and by_doc["drop_ci_high"] != by_row["drop_ci_high"]


def test_only_runs_with_both_versions_count(maker):
    row = only(maker.runs("m", {SET: BEFORE}).runs("m", {EDITED: AFTER[:2]}).study.stress())
    assert (row["seeds"], row["base"]) == (2, pytest.approx((BEFORE[:2] == GOLD).mean()))
    assert "2 runs with both" in row["note"]


def test_runs_that_share_a_start_count_as_one_draw(tmp_path):
    names, plain = np.array(THREE_WAY), made_up(ROWS).assign(label=np.array(THREE_WAY)[GOLD])
    for on, codes in ((plain, BEFORE), ("data+typos", AFTER)):
        runs, levels = names[codes].tolist(), [0, 1, 2, 3]
        seedwise.import_predictions(tmp_path, runs, model="once", on=on, seeds=levels)
        nested = {"seeds": [0] * 4 + [1] * 4, "nested": {"start": levels * 2}}
        seedwise.import_predictions(tmp_path, runs * 2, model="twice", on=on, **nested)
    once, twice = seedwise.open(tmp_path).stress()[[*DROP, "flipped"]].to_numpy()
    assert twice == pytest.approx(once)


def test_a_model_that_does_not_read_the_edited_side_says_so(maker):
    scored = {SET: BEFORE, EDITED: AFTER, stressed(SET, "length"): BEFORE}
    study = maker.runs("m", scored, settings={"hypothesis_only": True}).study
    notes = study.stress().set_index("stress")["note"]
    assert "does not read the premise" in notes["length"] and pd.isna(notes["negation"])
    assert only(study.stress(on="own+length"))["stress"] == "length"


def test_a_stress_test_stays_with_the_edition_that_it_was_made_from(maker):
    newer = pair_set("own:test", np.roll(GOLD, 1))
    study = maker.runs("m", {SET: BEFORE, EDITED: AFTER}).runs("m", {newer: AFTER}).study
    row = only(frame := study.stress())
    assert (
        row["on"] == f"own:test@{SET.fingerprint[:8]}"
        and "have changed since" in frame.attrs["warnings"][0]
    )
    assert row["base"] == pytest.approx((BEFORE == GOLD).mean())
    assert f"own+negation:test@{EDITED.fingerprint[:8]}" in study.scores()["on"].tolist()
    row = only(maker.runs("m", {stressed(newer, "negation"): AFTER}).study.stress())
    assert (row["on"], row["flipped"]) == ("own:test", 0)


def test_adding_a_stress_test_changes_no_verdict_mean_or_transfer(maker, tmp_path):
    with_edits, without = two_models(maker), two_models(Maker(tmp_path / "plain"), edits=False)
    for ask in (
        lambda study: study.compare("m", "n", overall=True),
        lambda study: study.rank(overall=True),
        lambda study: study.transfer(),
        lambda study: study.table(baseline="m"),
    ):
        pd.testing.assert_frame_equal(ask(with_edits), ask(without))
    assert list(Context(maker.folder).sets) == ["own:test", "other:test"]
    assert "--stress" in refusal(without.stress)


def test_a_stressed_set_is_scored_and_compared_by_name_but_is_no_further_sample(maker):
    study = two_models(maker)
    assert EDITED.on in {*study.scores()["on"]} & {*study.predictions()["on"]}
    assert only(study.compare("m", "n", on="own+negation"))["on"] == EDITED.on
    both = ["own", "own+negation"]
    assert "share no rows" in refusal(study.compare, "m", "n", on=both, overall=True)
    assert "share no rows" in refusal(study.rank, on=both, overall=True)
    apart = ["own+negation", "other"]
    assert list(study.compare("m", "n", on=["own", "other"], overall=True)["on"])[-1] == "overall"
    assert list(study.rank(on=apart, overall=True)["on"])[-1] == "overall"
    assert "seedwise stress" in refusal(study.transfer, on="own+negation")
    assert set(study.stress(on="own+negation")["stress"]) == {"negation"}


def test_edited_rows_keep_the_warnings_of_overlap_and_of_choosing(maker):
    chosen = {"validation": SET.fingerprint, "chosen": True}
    maker.runs("m", {SET: BEFORE, EDITED: AFTER}, train="own", **chosen)
    with maker.folder.editing() as catalog:
        overlap = {SET.fingerprint: 7, EDITED.fingerprint: 0}
        catalog.training["own"] = TrainingInfo(fingerprint="0" * 16, rows=9, overlap=overlap)
    for frame in (maker.study.stress(), maker.study.scores(on="own+negation")):
        assert "included 7 of the 90 pairs" in only(frame)["note"]
        assert "early stopping" in only(frame)["note"]


def test_another_tools_answers_on_the_edited_rows_are_imported_beside_the_plain_ones(tmp_path):
    path, names = tmp_path / "mine.csv", np.array(THREE_WAY)
    made_up(ROWS).assign(label=names[GOLD]).to_csv(path, index=False)

    def add(model, on, codes, **keywords):
        runs = names[codes].tolist()
        return seedwise.import_predictions(tmp_path / "out", runs, model=model, on=on, **keywords)

    assert "the study lacks" in refusal(add, "m", f"{path}+typos", AFTER)
    for model, seeds in (("m", [0, 1, 2, 3]), ("unlinked", None)):
        add(model, path, BEFORE, seeds=seeds)
        add(model, "mine+typos", AFTER, seeds=seeds)
    linked, unlinked = seedwise.open(tmp_path / "out").stress().to_dict("records")
    assert linked["flipped"] == pytest.approx((BEFORE != AFTER).mean())
    assert np.isnan(unlinked["drop"]) and "--seeds" in unlinked["note"]
    add("unlinked", path, BEFORE, seeds=[0, 1, 2, 3])
    add("unlinked", "mine+typos", AFTER, seeds=[0, 1, 2, 3])
    assert list(seedwise.open(tmp_path / "out").stress()["drop"]) == [linked["drop"]] * 2


def test_the_report_has_the_tables_numbers_a_figure_and_a_sentence_for_the_methods(maker, tmp_path):
    frame, context = two_models(maker).stress(), Context(maker.folder)
    section = in_report.section(context)
    _, figure, table = section.blocks
    shown = table.shown().frame
    assert shown["Drop"].tolist() == [f"{100 * drop:.2f}" for drop in frame["drop"]]
    best = frame[frame["model"] == context.subjects.best().model].nlargest(1, "drop").iloc[0]
    assert f"to {100 * best['mean']:.1f}%" in section.findings[0].sentences[0]
    layers = figure.spec["vconcat"][1]["concat"][0]["layer"]
    assert [dot["x"] for dot in layers[-1]["data"]["values"]] == pytest.approx(100 * frame["drop"])
    assert '"and false is not true"' in str(methods.section(context, {"stress"}).blocks[1].values)
    assert build.build(maker.folder).scope.endswith("2 sets.")

    two_models(plain := Maker(tmp_path / "plain"), edits=False)
    context = Context(plain.folder)
    assert in_report.section(context) is None
