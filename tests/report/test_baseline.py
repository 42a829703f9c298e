"""`report --baseline`."""

import re

import pytest
from support import report as studies
from support.cli import seedwise as command
from support.report import GOLD, Page, built, own_set, said
from support.studies import Maker, answers, only, pair_set

import seedwise
from seedwise.errors import SpecError


def table(report, name):
    return next(each for each in report.tables if each.name == name).table.frame


def test_a_model_behind_the_baseline_is_said_to_be_worse(two_models):
    report = built(two_models.path, baseline="good", examples=False)
    own = only(two_models.compare("poor", "good", on="own"))
    text = said(report, "comparisons")
    assert "On own:test, poor is worse than good: " in text
    assert f"95% interval −{-own['ci_low'] * 100:.1f} to −{-own['ci_high'] * 100:.1f}" in text
    fields = ["a", "b", "on", "difference", "ci_low", "ci_high", "p_adjusted", "verdict"]
    assert table(report, "comparisons")[fields].equals(two_models.compare("poor", "good")[fields])


def test_many_models_have_the_verdicts_of_the_table_command_in_findings_and_tables(tmp_path):
    sets, maker = [own_set(), pair_set("other:test", GOLD)], Maker(tmp_path)
    for seed, (model, *accuracies) in enumerate(
        [("up", 0.9, 0.7), ("plain", 0.7, 0.7), ("mixed", 0.85, 0.5), ("same", 0.7, 0.7)]
    ):
        scored = zip(sets, accuracies, strict=True)
        maker.runs(model, {pairs: answers(GOLD, a, 5, seed=seed) for pairs, a in scored})
    report, marked = built(tmp_path, baseline="plain"), maker.study.table(baseline="plain")
    rows = table(report, "comparisons")
    assert set(rows["b"]) == {"plain"} and len(rows) == 6
    for row in rows.itertuples():
        assert row.verdict == only(marked[marked["model"] == row.a])[f"{row.on} verdict"]
    assert table(report, "summary")["own:test"].equals(marked["own:test"])
    assert "adjusted p over the comparisons with plain" in str(report.sections[-2].blocks)
    gaps = rows.set_index(["a", "on"])["difference"].abs() * 100
    assert said(report, "comparisons") == (
        f"up is better on own:test (by {gaps['up', 'own:test']:.1f} points). On other:test, the "
        "difference is not significant. "
        f"mixed is better on own:test (by {gaps['mixed', 'own:test']:.1f} "
        f"points), and worse on other:test (by {gaps['mixed', 'other:test']:.1f} points). "
        "For same, no difference is significant."
    )


def test_each_model_meets_the_baseline_that_was_trained_like_it(tmp_path):
    studies.many(tmp_path, models=2, sets=2, crossed=True)
    rows = table(built(tmp_path, baseline="model-0"), "comparisons")
    assert len(rows) == 4 and rows["train_a"].equals(rows["train_b"])
    names = {"model-0": "Plain", "set1": "One"}
    rows = table(built(tmp_path, baseline="model-0@set1", names=names), "comparisons")
    assert len(rows) == 6 and set(zip(rows["b"], rows["train_b"], strict=True)) == {
        ("Plain", "One")
    }


def test_a_baseline_that_is_unknown_or_has_no_rival_is_refused(tmp_path):
    studies.one_model_two_trainings(tmp_path)
    study = seedwise.open(tmp_path)
    with pytest.raises(SpecError, match='no model "b"'):
        study.report(baseline="b")
    with pytest.raises(SpecError, match="Name one of a@plain and a@augmented"):
        study.report(baseline="a")
    assert not (tmp_path / "report.html").exists()


def test_the_command_takes_a_baseline_and_names_to_the_page_and_every_exported_file(tmp_path):
    own, paper = own_set("mine:test", official_rows=900), tmp_path / "paper"
    maker = Maker(tmp_path / "study")
    for seed, model in enumerate(["oldnet", "newnet"]):
        maker.runs(model, {own: answers(GOLD, 0.6 + 0.2 * seed, 3, seed=seed)}, train="mine")
    stored = (maker.path / "study.json").read_bytes()
    names = ["--name", "oldnet=Old & 50%", "--name", "newnet==New", "--name", "mine=Our set"]
    command("report", maker.path, "--baseline", "oldnet", "--export", paper, *names)
    page = Page(maker.path / "report.html")
    assert "On Our set, =New is better than Old & 50%" in page.text
    texts = {
        path.name: path.read_text("utf-8")
        for path in paper.rglob("*.*")
        if path.suffix in (".svg", ".tex", ".md", ".csv", ".txt") and path.stem != "names"
    }
    stored_name = re.compile("net|mine:(?!test premise)")  # the rows' own texts stay as they are
    assert [name for name, text in texts.items() if stored_name.search(text)] == []
    assert "Our set" in texts["overview.svg"] and "Old & 50%" in texts["methods.txt"]
    assert "Holm" not in texts["methods.txt"]  # there is only one comparison
    assert r"worse than Old \& 50\%" in texts["summary.tex"] and "uparrow" in texts["summary.tex"]
    assert texts["comparisons.csv"].splitlines()[1].startswith("'=New,Old & 50%,")
    assert page.sets[0]["premise"][0] == "mine:test premise 0"
    assert (maker.path / "study.json").read_bytes() == stored
