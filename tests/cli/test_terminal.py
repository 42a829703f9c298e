"""Every table fits 100 columns and has five lines of notes, on a study that makes that hard."""

import json
import os
import subprocess

import numpy as np
import pytest
from support import cli, surface, terminal
from support.report import GOLD, hans_like, own_set
from support.studies import Maker, answers
from typer.testing import CliRunner

from seedwise.api.commands import TABLE_COMMANDS
from seedwise.cli import app
from seedwise.errors import SeedwiseError
from seedwise.store.set_info import TrainingInfo

pytestmark = pytest.mark.long

MODELS = [f"deberta-v3-large-with-reinitialised-layers-{n}" for n in ("plain", "averaged", "lora")]
TRAINS = ["multinli-and-its-syntactic-augmentations", "counterfactual-hypothesis"]
NEEDS = {
    "compare": MODELS[:2],
    "changes": MODELS[:2],
    "threshold": ["--coverage", "0.8", "--choose-on", "folds"],
}
WITHOUT_DATA = {"stress"}  # it refuses a study that lacks what it is about


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    maker = Maker(tmp_path_factory.mktemp("crowded"))
    homes = [own_set(f"{train}:test", official_rows=9_000) for train in TRAINS]
    sets = [*homes, own_set("a-third-set-with-quite-a-long-name:mismatched"), hans_like()[0]]
    for number, (model, home) in enumerate((m, home) for m in MODELS for home in homes):
        given = answers(GOLD, 0.8, 3, seed=number)
        given[number % 3] = 0  # a collapse
        facts = {"train": home.name, "held_out": home.fingerprint, "hardware": ["T4", "H100"] * 3}
        chances = np.eye(3)[given] * 0.7 + 0.1
        fates = ["diverged", "failed", "pending"]
        maker.runs(model, dict.fromkeys(sets, given), fates=fates, probabilities=chances, **facts)
    maker.dynamics(MODELS[0], homes[0])
    with maker.folder.editing() as catalog:
        for home in homes:
            sizes = {"rows": 900, "official_rows": 9_000, "overlap": {home.fingerprint: 12}}
            catalog.training[home.name] = TrainingInfo(fingerprint="a" * 16, **sizes)
    return maker.path


def printed(*words, columns=100):
    done = CliRunner().invoke(app, [*map(str, words)], env={"COLUMNS": str(columns)})
    assert done.exit_code == 0, done.exception or done.output
    return done.stdout


def check(*words):
    text, unlimited = printed(*words), printed(*words, "--all-notes", columns=10_000)
    terminal.check(text, unlimited)
    assert "--all-notes" not in unlimited
    return text, unlimited


@pytest.mark.parametrize("name", TABLE_COMMANDS)
def test_a_table_command_fits_and_counts_the_notes_that_it_leaves_out(name, crowded):
    words = [name.replace("_", "-"), crowded, *NEEDS.get(name, ())]
    error = name in WITHOUT_DATA and CliRunner().invoke(app, [*map(str, words)]).exception
    if isinstance(error, SeedwiseError):
        pytest.skip("it prints no table of this study")
    text, unlimited = check(*words)
    flat = " ".join(text.split())
    sentences = [line.split(") ", line[0] == "(")[-1] for line in terminal.notes(unlimited)]
    lacking = [each for each in sentences if each.partition(". ")[0] not in flat]
    assert not lacking or f"{len(lacking)} more note" in terminal.notes(text)[-1]


@pytest.mark.parametrize(
    "command",
    [
        *["scores --by kind,label", "scores --per-seed", "transfer --extremes", "status --runs"],
        *["table --by kind", "table --across train", "hans --explain", "rank --overall"],
    ],
)
def test_a_table_fits_under_its_other_flags(command, crowded):
    check(command.split()[0], crowded, *command.split()[1:])


def test_the_other_commands_tables_fit(tmp_path):
    check("data", "list")
    check("data", "show", surface.FORMAT_1 / "pairs-test.csv")
    check("run", surface.FORMAT_1 / "study.toml", "--out", tmp_path, "--dry-run", "--model", "bert")


def test_every_command_that_prints_a_table_has_the_flag():
    for command, flags in surface.commands().items():
        is_offered = "--all-notes" in printed(*command.split()[1:], "--help", columns=200)
        assert is_offered == ("--format" in flags or command == "seedwise demo"), command


def test_warnings_on_the_same_terminal_are_within_the_five_lines(crowded):
    command = [*cli.COMMAND, "scores", crowded]
    wide = os.environ | {"COLUMNS": "100"}
    text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, env=wide)
    terminal.check(text)
    assert text.count("Warning") == " ".join(terminal.notes(text)).count("Warning") > 0
    assert "included 12 of the 600 pairs" in terminal.notes(text)[0] + terminal.notes(text)[1]


def test_the_other_formats_keep_every_note(crowded):
    notes = {row["note"] for row in json.loads(printed("scores", crowded, "--format", "json"))}
    for format in ("markdown", "latex"):
        text = printed("scores", crowded, "--format", format)
        assert "all-notes" not in text
        for phrase in ["one class: seed 2", "scored: seed 3", "Trained on 900 of 9,000 rows"]:
            assert phrase in text and any(phrase in note for note in notes)
