"""A verdict against a model that did not learn says so, wherever that verdict is shown."""

import pytest
from support.health import add_model, held_out
from support.report import Page, built, said
from support.studies import Maker, answers, only

from seedwise import Study
from seedwise.api.commands import table_of
from seedwise.render.terminal import as_terminal
from seedwise.store.designs import Arm, PlannedComparison, SequentialDesign

SAYS_LITTLE = (
    "Scoring higher than slow@own says little, because 3 of its 3 runs did not learn enough."
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    maker = Maker(tmp_path_factory.mktemp("rivals"))
    add_model(maker, "best", 0.9, 0.9, (1.1, 0.2, 0.2))
    add_model(maker, "sound", 0.7, 0.7, (1.1, 0.7, 0.7))
    add_model(maker, "slow", 0.5, 0.35, (1.1, 1.08))
    add_model(maker, "hot", None, 1, (1.1, 230_000, 230_000))
    add_model(maker, "floor", None, settings={"architecture": "majority"})
    pairs, _ = held_out()
    a, b = (Arm(model=name, train="own", seeds=[0, 1, 2]) for name in ("sound", "hot"))
    row = PlannedComparison(a=a, b=b, on=pairs.on, fingerprint=pairs.fingerprint)
    with maker.folder.editing() as catalog:
        catalog.designs = [SequentialDesign(rows=[row], metric="accuracy", margin=0.0)]
    return maker.study


@pytest.mark.parametrize("models", [("best", "slow"), ("slow", "best")])
def test_compare_says_it_once_whichever_side_lost(study, models):
    row = only(study.compare(*models))
    assert row.summary.endswith(SAYS_LITTLE) and SAYS_LITTLE in row.note
    for all_notes in (False, True):
        text = as_terminal(table_of(Study.compare)(study, *models), 200, all_notes)
        assert text.count(SAYS_LITTLE) == 1


@pytest.mark.parametrize("beaten", ["sound", "floor"])
def test_a_win_over_a_sound_model_or_a_baseline_stands(study, beaten):
    frame = study.compare("best", beaten)
    assert only(frame).verdict == "better" and frame.attrs["warnings"] == []


def test_a_requirement_is_met_and_says_little(study):
    for require, margin, a in [("better", 0, "best"), ("no-worse", 0.1, "floor")]:
        frame = study.compare(a, "hot", require=require, margin=margin)
        assert only(frame).met
        assert sum("hot@own says little" in text for text in frame.attrs["warnings"]) == 1


def test_rank_and_table_name_all_such_models_in_one_warning(study):
    for frame in (study.rank(), study.table(baseline="best")):
        (warning,) = (text for text in frame.attrs["warnings"] if "says little" in text)
        assert "slow@own" in warning and "hot@own" in warning
        assert "sound" not in warning and "floor" not in warning
    assert study.scores()["not_learned"].tolist() == [0, 0, 3, 3, 0]


@pytest.mark.usefixtures("without_charts")
def test_the_report_says_it_with_its_verdicts_and_warnings(study):
    report = built(study.path, examples=False)
    ahead, _, settled = said(report, "comparisons").partition("was settled")
    assert (
        "Scoring higher than slow says little" in ahead
        and "is left out here: hot (had an exploding loss)" in ahead
    )
    assert "hot says little, because that model did not learn the task: 3 of its 3" in settled
    curves = said(report, "curves")
    assert "exploded in 3 of 3 runs of hot" in curves
    assert all("hot" not in part for part in curves.split(". ") if "levelled off" in part)
    text = Page(study.report(examples=False)).text
    assert "from 1.10 to 230,000" in text and "from 1.10 to 1.08" in text


def test_one_collapsed_run_of_many_only_weakens_a_win(tmp_path):
    pairs, gold = held_out()
    given = answers(gold, 0.6, 8)
    given[0] = 0
    maker = add_model(Maker(tmp_path), "best", 0.95)
    maker.runs("odd", {pairs: given}, labels=pairs.labels, train="own", held_out=pairs.fingerprint)
    summary = only(maker.study.compare("best", "odd")).summary
    assert "1 of its 8 runs collapsed" in summary and "says little" not in summary
