"""No command replaces a file that seedwise did not write."""

import json

import pytest
from support.data import answers, contents, made_up, refusal, write
from support.small_studies import run, study

import seedwise
from seedwise.report import figures
from seedwise.store import files
from seedwise.store.folder import Folder
from seedwise.store.own_files import MANIFEST

BASELINE = study({"majority": {"architecture": "majority"}}, seeds=1)
PAIRS = made_up(30)


@pytest.fixture(autouse=True)
def _without_charts(monkeypatch):
    """Drawing takes seconds, and `test_export.py` does it."""

    def draw(specs, suffixes=(".svg",)):
        return [dict.fromkeys(suffixes, b"<svg></svg>") for _ in specs]

    monkeypatch.setattr(figures, "draw", draw)
    monkeypatch.setattr("seedwise.report.page.draw", draw)


def with_run(path, seed):
    seedwise.import_predictions(
        path, answers(PAIRS["label"], seed), model="m", on=PAIRS, seeds=[seed]
    )
    return seedwise.open(path)


@pytest.mark.parametrize("name", ["methods.tex", "tables/results.csv", "figures/overview.pdf"])
def test_an_export_stops_at_an_authors_own_file(name, tmp_path):
    write(tmp_path / "paper" / name, "a year's work")
    before = contents(tmp_path / "paper")
    message = refusal(with_run(tmp_path / "s", 0).report, export=tmp_path / "paper")
    assert name in message and "Nothing was written" in message
    assert contents(tmp_path / "paper") == before


def test_an_export_replaces_its_own_files_until_one_is_edited(tmp_path):
    paper, methods = tmp_path / "paper", tmp_path / "paper" / "methods.tex"
    main = write(paper / "main.tex", "mine")
    with_run(tmp_path / "s", 0).report(export=paper)
    with_run(tmp_path / "s", 1).report(export=paper)
    assert "2 runs" in methods.read_text() and main.read_text() == "mine"
    write(methods, edited := methods.read_text() + "We also tried more.")
    assert "methods.tex" in refusal(with_run(tmp_path / "s", 2).report, export=paper)
    assert methods.read_text() == edited


def test_an_export_without_its_manifest_is_left_as_it_is(tmp_path):
    paper = tmp_path / "paper"
    with_run(tmp_path / "s", 0).report(export=paper)
    (paper / MANIFEST).unlink()
    write(paper / "methods.tex", "edited")
    results = with_run(tmp_path / "s", 1)
    assert "Nothing was written" in refusal(results.report, export=paper)
    assert (paper / "methods.tex").read_text() == "edited"


@pytest.mark.parametrize(
    "start",
    ["6 to train, 0 only to score.", "1 run to train.", "8 runs to prompt.", "1,200 runs to score"],
)
def test_the_log_of_this_or_an_earlier_release_is_continued(tmp_path, start):
    log = write(tmp_path / "log.txt", f"2026-01-01 10:00:00 {start}")
    assert Folder(tmp_path).log() == log


def test_a_run_into_a_used_folder_leaves_its_page_and_its_log(tmp_path, caplog):
    theirs = [
        write(tmp_path / name, "2026-01-01 10:00:00 mine") for name in ("report.html", "log.txt")
    ]
    for _ in range(2):
        results = seedwise.run(BASELINE, tmp_path, progress=False)
    assert [path.read_text() for path in theirs] == ["2026-01-01 10:00:00 mine"] * 2
    assert (
        results.report() == tmp_path / "seedwise-report.html" and "seedwise-report" in caplog.text
    )
    assert "up to date" in (tmp_path / "seedwise-log.txt").read_text()
    assert "not a seedwise report" in refusal(results.report, theirs[0])


def test_a_report_is_not_written_through_a_link(tmp_path):
    results = with_run(tmp_path / "s", 0)
    shared = results.report(tmp_path / "shared.html")
    before = shared.read_bytes()
    (results.path / "report.html").symlink_to(shared)
    assert with_run(results.path, 1).report().name == "seedwise-report.html"
    assert shared.read_bytes() == before


def test_the_demo_stops_at_a_study_file_that_was_edited(tmp_path):
    own = write(tmp_path / "demo" / "demo.toml", "seeds = 30")
    assert "demo.toml" in refusal(seedwise.demo, tmp_path) and own.read_text() == "seeds = 30"


def test_init_does_not_write_through_a_link_to_nothing(tmp_path):
    (tmp_path / "study.toml").symlink_to(tmp_path / "elsewhere.toml")
    assert "exists already" in refusal(seedwise.init, out=tmp_path / "study.toml")


@pytest.mark.parametrize("text", ['{"name": "optuna"}', '{"format": 1}', "[1]", "name: yaml"])
def test_another_tools_study_json_is_not_called_damaged(text, tmp_path):
    path = write(tmp_path / "study.json", text)
    before = contents(tmp_path), path.stat().st_mtime_ns
    for message in (refusal(run, BASELINE, tmp_path), refusal(with_run, tmp_path, 0)):
        assert "another tool's file" in message and "delete" not in message.lower()
    assert (contents(tmp_path), path.stat().st_mtime_ns) == before


@pytest.mark.parametrize(
    ("name", "field"), [("study.json", "metric"), ("runs/*/run.json", "state")]
)
def test_a_later_releases_value_asks_for_an_upgrade(name, field, tmp_path):
    run(BASELINE, tmp_path)
    (path,) = tmp_path.glob(name)
    write(path, later := json.dumps(json.loads(path.read_text()) | {field: "newer"}))
    message = refusal(run, BASELINE, tmp_path)
    assert f'{field} "newer"' in message and "upgrade seedwise" in message
    assert "delete" not in message.lower() and path.read_text() == later


def test_a_file_that_cannot_be_opened_is_not_taken_for_damaged(tmp_path):
    error = files.read_error(tmp_path, PermissionError(13, "Permission denied"), "Delete it.")
    assert not isinstance(error, files.DamagedFileError) and "Permission denied" in str(error)
