"""The commands of the main job, as a user types them."""

import os
import pty
import subprocess

import pytest
from support.cli import COMMAND, records, seedwise
from support.models import generated
from support.small_studies import DAM, study, write_study


def test_run_prints_scores_and_writes_the_report_and_a_log(tmp_path):
    write_study(tmp_path, study({"[red]dam": DAM | {"max_length": 6}}))
    dry = seedwise("run", "study.toml", "--dry-run", cwd=tmp_path)
    assert "2 runs to train" in dry.stdout and "MB of disk" in dry.stdout
    assert not (tmp_path / "results").exists()

    scores = records("run", "study.toml", cwd=tmp_path)
    out = tmp_path / "results/study"
    assert scores == records("scores", out)
    assert "[red]dam" in (out / "report.html").read_text()
    log = (out / "log.txt").read_text()
    assert log.splitlines()[0].endswith(" 2 runs to train.") and "(s)" not in log
    assert "Engine: " in log and "training pairs were cut to max_length 6" in log
    assert "[2/2] [red]dam on pairs, seed 1: trained in" in log
    assert "2 done." in seedwise("status", out).stdout
    assert [run["seed"] for run in records("status", out)] == [0, 1]


def test_a_terminal_gets_bars_with_the_time_left(tmp_path):
    file = write_study(tmp_path, study({"dam": DAM | {"epochs": 40}}, seeds=1))
    reader, writer = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run", file, "--out", tmp_path / "out", "--no-report"],
        stdout=subprocess.DEVNULL,
        stderr=writer,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
    )
    os.close(writer)
    screen = b""
    with pytest.raises(OSError):  # how a terminal says that its last writer has gone
        while True:
            screen += os.read(reader, 4096) or os.read(-1, 0)
    assert process.wait() == 0
    assert b"dam on pairs, seed 0: training" in screen and b" s left" in screen


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nothing.toml"], "neither a study file nor a preset"),
        (["run", "quickstart", "--seeds", "few"], "Give a count"),
        (["run", "quickstart", "--set", "epoch=1"], 'Did you mean "epochs"'),
        (["run", "quickstart"], "SEEDWISE_DATA"),
        (["run", "study.toml", "--out", "study.toml"], "study.toml"),
        (["run", "study.toml", "--no-wait"], "needs --executor slurm"),
        (["status", "."], "not a study folder"),
        (["init", "quick"], 'Did you mean "quickstart"'),
    ],
)
def test_bad_input_exits_with_two_and_a_cure(arguments, message, tmp_path):
    write_study(tmp_path, study())
    assert message in seedwise(*arguments, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "results").exists()


def test_the_demos_pairs_tempt_with_word_overlap():
    def overlaps(frame):
        words = frame[["premise", "hypothesis"]].map(
            lambda s: set(s.lower().replace(",", "")[:-1].split())
        )
        return frame[words["hypothesis"] <= words["premise"]]

    parts = generated()
    assert (overlaps(parts["train"])["label"] == "entailment").mean() > 0.9
    assert len(overlaps(parts["challenge"])) == len(parts["challenge"])
    shares = (
        parts["challenge"]
        .groupby("construction")["label"]
        .agg(lambda x: (x == "entailment").mean())
    )
    assert list(shares) == [0.5] * 5
    pairs = [
        pair for f in parts.values() for pair in zip(f["premise"], f["hypothesis"], strict=True)
    ]
    assert len(set(pairs)) == len(pairs)


@pytest.mark.long
def test_the_quickstart_learns_as_well_as_trainer(local_sets, tmp_path):
    both = records("run", "quickstart", "--out", tmp_path)
    scores = {s["on"]: s for s in both if s["model"] == "tiny"}
    (floor,) = (s["mean"] for s in both if (s["model"], s["on"]) == ("tfidf", "sick:test"))
    assert floor >= 0.82
    assert list(scores) == ["sick:test", "hans:test", "breaking-nli:test"]
    assert scores["sick:test"]["seeds"] == 5 and scores["sick:test"]["mean"] >= 0.81
