"""What reaches a terminal or a file, and names with commas."""

import os
import subprocess
from pathlib import Path

import pytest
from support import surface
from support.cli import COMMAND
from support.data import answers, made_up, refusal
from support.small_studies import run, study

import seedwise

PAIRS = made_up(30).assign(**{"genre, broad": "fiction", "topic": "\x1b[2J"})


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("output")
    PAIRS.to_csv(path := home / "dev, hard.csv", index=False)
    spec = study({name: {"architecture": "majority"} for name in ("a", "b", "a, tuned")}, seeds=1)
    spec["data"]["more, older"] = spec["data"]["pairs"]
    spec |= {"train": ["pairs", "more, older"], "evaluate": ["challenge", str(path)]}
    results = run(spec, home / "out")
    results.import_predictions(answers(PAIRS["label"], 0), model="c", on=path, train="mnli")
    return results, spec


@pytest.mark.parametrize("command", ["scores", "status", "confusion"])
def test_commas_part_names_unless_the_whole_is_a_name(results, command):
    def printed(field, *flags):
        return set(surface.printed(command, results[0].path, *flags)[field])

    assert printed("model", "--model", "a,b") == {"a", "b"}
    assert printed("model", "--model", "a, tuned") == {"a, tuned"}
    assert printed("model", "--model", 'b,"a, tuned"') == {"b", "a, tuned"}
    assert printed("train", "--train", "more, older") == {"more, older"}
    assert printed("train", "--train", "mnli:train,pairs") == {"mnli", "pairs"}


def test_sets_and_columns_may_have_commas_too(results, tmp_path):
    study, spec = results
    assert set(study.scores(on="dev, hard")["on"]) == {"dev, hard:all"}
    assert set(study.scores(on="challenge,pairs")["on"]) == {"challenge:test", "pairs:test"}
    assert set(study.scores(by="genre, broad")["genre, broad"]) == {"fiction"}
    assert {"genre, broad", "label"} <= set(study.scores(by='"genre, broad",label'))
    cut = {"models": "a, tuned", "train": "more, older", "evaluate": spec["evaluate"][1]}
    runs = seedwise.dry_run(spec, tmp_path, **cut)
    assert runs[["model", "train"]].to_numpy().tolist() == [["a, tuned", "more, older"]]


@pytest.mark.parametrize("verb", [seedwise.run, seedwise.dry_run])
def test_an_unknown_keyword_is_named(verb, results, tmp_path):
    assert 'keyword "seed". Did you mean "seeds"?' in refusal(verb, results[1], tmp_path, seed=3)


def test_csv_cannot_steer_a_terminal(results):
    command = [*COMMAND, "scores", results[0].path, "--by", "topic", "--format", "csv"]
    screen, terminal = os.openpty()
    subprocess.run(
        [*command, "--model", "c"], stdout=terminal, stderr=subprocess.DEVNULL, check=True
    )
    shown = os.read(screen, 100_000)
    os.close(screen), os.close(terminal)
    assert b"\x1b" not in shown and b"\\x1b[2J" in shown


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_a_plain_error(results):
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, "predictions", results[0].path, "--format", "csv"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.endswith("No space left on device. Fix that, and run the command again.\n")
