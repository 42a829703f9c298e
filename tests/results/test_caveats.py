"""Each fact is said once, in one wording, and the gravest comes first."""

import re
import subprocess

import pytest
from support import cli
from support.report import GOLD, Page, built, own_set, troubled
from support.studies import Maker, answers, pair_set

from seedwise import Study
from seedwise.analysis.operating_point import Rule, Tuning
from seedwise.api.commands import table_of
from seedwise.data.notes import Note
from seedwise.render.terminal import as_terminal
from seedwise.report.model_card import Shipment, model_card
from seedwise.store.catalog import Condition, Run
from seedwise.store.manifest import ExportManifest
from seedwise.store.records import RunRecord
from seedwise.store.set_info import TrainingInfo

GRAVEST_FIRST = [
    "This study is in progress, with 3 of 8 runs to come",
    "a@own: 1 of 6 runs failed, and cannot be scored.",
    "a@own: 1 of 6 runs diverged, and cannot be scored: seed 4.",
    "a@own: the results include 1 of 6 runs that collapsed to predicting almost only one "
    "class: seed 2.",
    "Scored on 600 of 5,000 rows of own:test.",
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    troubled(path := tmp_path_factory.mktemp("troubled"))
    return Maker(path).study


def check(text):
    text = " ".join(text.split())
    assert [text.count(sentence) for sentence in GRAVEST_FIRST] == [1] * len(GRAVEST_FIRST)
    assert sorted(GRAVEST_FIRST, key=text.index) == GRAVEST_FIRST


def test_on_a_terminal(study):
    command = [*cli.COMMAND, "scores", study.path, "--all-notes"]
    check(subprocess.check_output(command, stderr=subprocess.STDOUT, text=True))


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_in_a_table_that_is_saved_without_standard_error(study, format):
    check(cli.seedwise("scores", study.path, "--format", format, "--all-notes").stdout)


@pytest.mark.usefixtures("without_charts")
def test_in_the_report_and_its_methods_text(study):
    path = study.report()
    sections_warnings = r'(?s)<details class="cautions warnings.*?</details>'  # they are repeats
    path.write_text(re.sub(sections_warnings, "", path.read_text("utf-8")), "utf-8")
    findings, _, methods = Page(path).text.partition("Copy the methods text")
    check(findings)
    stated = ["stopped with an error", "(seed 4) diverged", "(seed 2) predicted almost only one"]
    assert all(words in methods for words in [GRAVEST_FIRST[0], *stated])
    assert "600 of the 5,000 pairs" in methods and "seedwise status" not in methods
    assert "Why: out of memory" in findings


def test_a_row_of_the_report_points_to_its_caveats(study):
    report = built(study.path)
    rows = next(t for t in report.tables if t.name == "results").laid_out(report.marks)["rows"]
    marked = [report.caveats[int(m[1:]) - 1] for m in rows[0][-1].split(",") if m[0] == "C"]
    assert [caveat.kind.name for caveat in marked] == ["FAILED", "DIVERGED", "COLLAPSED"]


def test_in_a_model_card(study):
    entry = Run(id="0" * 8, seed=0, condition=Condition(model="a", train="own", recipe="0" * 8))
    scores = table_of(Study.scores)(study, model="a")
    record = RunRecord(settings={"pretrained": "x", "max_length": 9})
    manifest = ExportManifest(
        max_length=9, truncate="longest", long="truncate", hypothesis_only=False, single=False
    )
    card = model_card(
        Shipment(entry, record, "", scores, manifest, None, None, Tuning(), Rule(), None, [])
    )
    check(card)
    assert "out of memory" not in card  # such a message can name private paths


def test_programs_get_the_same_sentences(study):
    frame = study.scores(model="a")
    check(" ".join([frame.attrs["warnings"][0], frame["note"][0]]))
    assert all(warning in frame["note"][0] for warning in frame.attrs["warnings"][1:])


def test_a_fact_about_several_models_is_one_warning(tmp_path):
    maker = Maker(tmp_path)
    for model in "abc":
        maker.runs(model, {own_set(): answers(GOLD, 0.8, 2)}, fates=["diverged"])
    assert maker.study.scores().attrs["warnings"] == [
        "For each of a, b and c: 1 of 3 runs diverged, and cannot be scored: seed 2."
    ]


@pytest.mark.parametrize("kind", ["partial_copy", "sample"])
@pytest.mark.parametrize("official_rows", [None, 9_000])
def test_a_size_that_the_folder_holds_as_a_sentence_is_said_once(kind, official_rows, tmp_path):
    maker = Maker(tmp_path).runs("a", {own_set(): answers(GOLD, 0.8, 2)}, train="own")
    with maker.folder.editing() as catalog:
        sizes = {"rows": 900, "official_rows": official_rows}
        notes = [Note("own:train has 900 of its 9,000 rows.", kind, "own")]
        catalog.training["own"] = TrainingInfo(fingerprint="a" * 16, notes=notes, **sizes)
    frame = maker.study.scores()
    assert " ".join([frame["note"][0] or "", *frame.attrs["notes"]]).count("9,000 rows") == 1


def test_a_rows_own_caveat_is_not_given_to_the_model_that_it_is_set_against(tmp_path):
    home, away = own_set("a:test"), pair_set("b:test", GOLD)
    scored, maker = dict.fromkeys([home, away], answers(GOLD, 0.8, 1)), Maker(tmp_path)
    for train, pairs in [("a", home), ("b", away)]:
        maker.runs("m", scored, train=train, held_out=pairs.fingerprint)
    text = as_terminal(table_of(Study.transfer)(maker.study, train="a", on="b"))
    assert "\nWith only one run" in text and "\nm@b: with only one run" in text


def test_a_row_never_points_to_a_caveat_about_another_model(tmp_path):
    scored = {own_set(): answers(GOLD, 0.8, 1)}
    Maker(tmp_path).runs("m", scored).runs("base", scored, settings={"architecture": "majority"})
    report = built(tmp_path)
    rows = next(t for t in report.tables if t.name == "results").laid_out(report.marks)["rows"]
    assert [(row[1], row[-1]) for row in rows] == [("m", "C1"), ("base", "1")]


def test_a_collapse_names_its_runs_by_whatever_tells_them_apart(tmp_path):
    own, given = own_set(), answers(GOLD, 0.8, 5)
    given[[0, 1, 3]] = 0
    maker, facts = Maker(tmp_path), {"train": "own", "held_out": own.fingerprint}
    maker.runs("a", {own: given}, seeds=[7, 8, 9, 42, 43], **facts)
    maker.runs("b", {own: given[2:4]}, seeds=[None] * 2, origin="imported", **facts)
    by_seed, by_run = maker.study.scores().attrs["warnings"]
    assert by_seed.endswith(
        "3 of 5 runs that collapsed to predicting almost only one class: seeds 7–8, 42."
    )
    (run,) = maker.study.scores(model="b", per_seed=True).query("collapsed")["run"]
    assert by_run.endswith(f": run {run}.")


def test_pairs_seen_in_training_come_first_and_agree_with_the_rows_that_were_scored(tmp_path):
    own = pair_set("own:test", [*GOLD[:90], *[-1] * 10], official_rows=900)
    maker = Maker(tmp_path).runs("a", {own: [own.rows["row"] % 3]}, train="own", fates=["failed"])
    with maker.folder.editing() as catalog:
        catalog.training["own"] = TrainingInfo(
            fingerprint="a" * 16, rows=900, overlap={own.fingerprint: 7}
        )
    (note,) = maker.study.scores()["note"]
    assert note.startswith("Training on own included 7 of the 100 pairs (90 labelled) of own:test")
    assert "Scored on 90 of 900 rows" in note
