"""The table commands, in every format, on a study with every kind of awkward run."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import cli, terminal
from support.awkward import COMMANDS, awkward
from support.costs import measured, ordinary
from support.studies import Maker, answers, pair_set
from typer.testing import CliRunner

import seedwise
from seedwise.cli import app
from seedwise.results.table import records

FIELDS = {
    "scores": "model recipe train on scoring metric seeds examples mean sd min max ci_low ci_high "
    "macro_f1 majority collapsed",
    "agreement": "model recipe train on scoring seeds examples raw_agreement kappa_labels "
    "kappa_correct error_overlap error_consistency",
    "compare": "a b train_a train_b on scoring metric seeds_a seeds_b examples difference ci_low "
    "ci_high p_value p_adjusted verdict seeds_needed",
    "transfer": "model recipe train on scoring mean drop_vs_source drop_vs_target "
    "drop_vs_source_ci_low drop_vs_source_ci_high drop_vs_target_ci_low drop_vs_target_ci_high",
    "predictions": "model recipe run train on seed row id label prediction correct",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return awkward(tmp_path_factory.mktemp("study"))


def output(study, command, format):
    name, *options = command.split()
    arguments = [name, str(study.path), *options, "--format", format]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "100"})
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("command", COMMANDS)
def test_every_table_gives_flat_records_and_a_table_for_people(study, command):
    found = json.loads(output(study, command, "json"), parse_constant=pytest.fail)
    assert found
    assert not any(isinstance(value, list | dict) for row in found for value in row.values())
    assert set(FIELDS.get(command.split()[0], "").split()) <= set(found[0]) or any(
        flag in command for flag in ("--per-", "--extremes")
    )
    text = output(study, command, "table")
    assert "----" in text
    terminal.check(text)


@pytest.mark.parametrize("name", FIELDS)
def test_every_format_holds_what_python_returns(study, name):
    sides = ["a", "b"] * (name == "compare")
    command, frame = " ".join([name, *sides]), getattr(study, name)(*sides)
    assert json.loads(output(study, command, "json")) == records(frame)
    assert pd.read_csv(io.StringIO(output(study, command, "csv"))).shape == frame.shape
    assert output(study, command, "markdown").count("|\n") == len(frame) + 2
    assert output(study, command, "latex").count("\\\\\n") > len(frame)  # text may wrap


def test_json_stays_alone_on_standard_output_while_warnings_go_to_standard_error(study):
    done = cli.seedwise("scores", study.path, "--model", "b", "--on", "own", "--format", "json")
    assert json.loads(done.stdout)[0]["pending"] == 1
    assert "in progress" in done.stderr


def test_an_unmet_requirement_exits_with_3_and_bad_input_with_2(study):
    assert (
        "not met"
        in cli.seedwise("compare", study.path, "a", "b", "--require", "better", status=3).stderr
    )
    assert 'no model "c"' in cli.seedwise("compare", study.path, "a", "c", status=2).stderr


def test_our_predictions_import_back(study, tmp_path):
    file, rows = tmp_path / "predictions.csv", tmp_path / "own.jsonl"
    file.write_text(output(study, "predictions --model a --on own", "csv"), encoding="utf-8")
    stored = study.predictions(model="a", on="own", seed=0, by="premise,hypothesis")
    stored[["id", "premise", "hypothesis", "label"]].to_json(rows, orient="records", lines=True)
    seedwise.import_predictions(tmp_path / "copy", [file], model="a", on=str(rows))
    fields = ["seed", "examples", "accuracy"]
    copied = seedwise.open(tmp_path / "copy").scores(per_seed=True)
    assert copied[fields].equals(study.scores(model="a", on="own", per_seed=True)[fields])


def costs(path, examples):
    """Each command's CPU seconds and peak megabytes as a whole process, at 100 seeds."""
    gold = np.arange(examples) % 3
    pairs, make, found = pair_set("own:test", gold), Maker(path), {}
    for seed, model in enumerate("ab"):
        runs = [answers(gold, 0.8, 1, seed=100 * seed + n)[0].astype(np.int16) for n in range(100)]
        make.runs(model, {pairs: runs}, train="own", held_out=pairs.fingerprint)
    for name, *sides in (["scores"], ["agreement"], ["compare", "a", "b"]):
        found[name] = measured(name, path, *sides)
    print(f"\n{examples:,} examples: {found}")
    return found


@pytest.fixture(scope="module")
def ordinary_costs(tmp_path_factory):
    return costs(tmp_path_factory.mktemp("large"), 30_000)


@pytest.mark.long
def test_100_seeds_by_30_000_examples_take_under_3_seconds_and_1_gb(ordinary_costs):
    assert all(ordinary(seconds) < 3 and size < 1_000 for seconds, size in ordinary_costs.values())


@pytest.mark.slow
def test_ten_times_the_examples_cost_at_most_ten_times_as_much(ordinary_costs, tmp_path):
    for name, large in costs(tmp_path, 300_000).items():
        assert (np.array(large) < 10 * np.array(ordinary_costs[name])).all()


@pytest.mark.slow
def test_folds_calibrate_and_choose_thresholds_on_500_000_rows_and_six_runs(tmp_path):
    gold = np.arange(500_000) % 3
    logits = np.random.default_rng(0).normal(size=(6, len(gold), 3)) + 2 * np.eye(3)[gold]
    probabilities = special.softmax(3 * logits, axis=2)  # the true temperature is 1.5
    scored = {pair_set("own:test", gold): probabilities.argmax(2)}
    study = Maker(tmp_path).runs("a", scored, probabilities=probabilities).study
    for name, *goal in (["calibration"], ["threshold", "--accuracy", 0.95]):
        seconds, megabytes = measured(name, tmp_path, "--choose-on", "folds", *goal)
        print(f"\n{name}: {seconds:.1f} CPU seconds, {megabytes:.0f} MB")
        assert megabytes < 1_500
    temperature = study.calibration(choose_on="folds")["temperature"].item()
    assert temperature == pytest.approx(1.5, abs=0.01)
