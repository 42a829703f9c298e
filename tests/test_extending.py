"""Follows docs/contributing/extending.md in a copy of the package, and uses what it adds."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score
from support import cli, small_studies

import seedwise
from seedwise.api.install import FOR_MODELS

pytestmark = pytest.mark.long
ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/contributing/extending.md").read_text(encoding="utf-8")
BLOCKS = {
    section.partition("\n")[0]: re.findall(r'```(\w+) title="(.+?)"\n(.*?)```', section, re.S)
    for section in PAGE.split("\n## ")[1:]
}
WORDS = {"architecture": "hashed-words"}
WORDS_ON_PAIRS = ["--on", "pairs", "--model", "words"]
MODELS = {
    "words": WORDS,
    "sized": WORDS | {"train_rows": [20, 200]},
    "searched": WORDS | {"search": {"space": {"step_size": [1e-9, 0.5], "passes": [3]}}},
}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The options that run a command with all of the page's changes, beside a trained study."""
    home = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "src", home / "src")
    for kind, name, body in (block for blocks in BLOCKS.values() for block in blocks):
        if kind == "diff":
            text = (home / name).read_text(encoding="utf-8")
            for hunk in body.split("@@\n"):
                lines = hunk.splitlines(keepends=True)
                before = "".join(line[1:] or "\n" for line in lines if line[0] != "+")
                assert text.count(before) == 1, hunk
                after = "".join(line[1:] or "\n" for line in lines if line[0] != "-")
                text = text.replace(before, after)
            body = text
        (home / name).write_text(body, encoding="utf-8")
    spec = small_studies.study(MODELS, metric="kappa", stress=["negation"])
    small_studies.write_study(home, spec)
    (absent := home / "absent").mkdir()
    for package in FOR_MODELS:  # the new kind of model must not need them
        (absent / f"{package}.py").write_text("raise ImportError\n")
    options = {
        "cwd": home,
        "env": os.environ | {"PYTHONPATH": f"{home / 'src'}{os.pathsep}{absent}"},
    }
    cli.seedwise("run", "study.toml", "--out", "out", **options)
    return options


def test_each_addition_touches_two_files():
    files = {title: [name for _, name, _ in blocks] for title, blocks in BLOCKS.items() if blocks}
    assert len(files) == 4 and {len(names) for names in files.values()} == {2}


def test_the_examples_pass_the_linter(extended):
    ruff = [sys.executable, "-m", "ruff", "check", "--config", ROOT / "pyproject.toml", "src"]
    done = subprocess.run(ruff, cwd=extended["cwd"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_model_learns_with_each_seed_and_reaches_the_methods_text(extended):
    (score,) = cli.records("scores", "out", "--on", "pairs", "--model", "words", **extended)
    assert score["seeds"] == 2 and score["mean"] > score["majority"] + 0.1
    report = (extended["cwd"] / "out/report.html").read_text()
    assert "we trained a logistic regression on hashed words" in report
    assert "step_size = 0.5" in report and "the data order and dropout" not in report
    assert "using none" not in report and "used none" not in report


def test_the_model_has_sizes_and_a_search(extended):
    sizes = cli.records("scores", "out", "--on", "pairs", "--model", "sized", **extended)
    assert [row["train_rows"] for row in sizes] == [20, 200] and sizes[0]["mean"] < sizes[1]["mean"]
    trials = cli.records("trials", "out", **extended)
    assert len(trials) == 2 and all(row["seeds"] == 1 for row in trials)


def test_the_model_evaluates_and_predicts_as_it_was_scored(extended):
    home, selected = extended["cwd"], ["--model", "words"]
    shutil.copytree(home / "out", home / "copy")
    rows = small_studies.frames()["test"][::-1]
    rows.to_csv(home / "reversed.csv", index=False)
    (stored,) = cli.records("scores", "copy", "--on", "pairs", *selected, **extended)
    (again,) = cli.records("evaluate", "copy", "--on", "reversed.csv", *selected, **extended)
    assert again["mean"] == pytest.approx(stored["mean"])
    answers = cli.records("predictions", "copy", "--on", "pairs", *selected, **extended)
    by_seed = np.reshape([row["p_neutral"] for row in answers], (2, -1))
    assert not np.array_equal(*by_seed)
    labelled = cli.records("predict", "copy", "reversed.csv", *selected, **extended)
    assert [row["p_neutral"] for row in labelled] == pytest.approx(by_seed.mean(0)[::-1], abs=1e-6)


def test_the_model_stops_once_settled(extended):
    models = {"words": WORDS, "guess": {"architecture": "majority"}}
    settle = {"compare": ["words", "guess"], "on": ["pairs"]}
    spec = small_studies.study(models, seeds=30, settle=settle)
    study = small_studies.write_study(extended["cwd"] / "settled", spec)
    cli.seedwise("run", study, "--out", "settled/out", "--no-report", **extended)
    (row,) = cli.records("compare", "settled/out", "words", "guess", "--on", "pairs", **extended)
    assert row["verdict"] == "better" and row["seeds_a"] < 30


def test_the_metric_is_scikit_learns_and_reaches_the_report(extended):
    answers = cli.records("predictions", "out", *WORDS_ON_PAIRS, **extended)
    expected = [
        cohen_kappa_score(*zip(*((r["label"], r["prediction"]) for r in rows), strict=True))
        for rows in ([row for row in answers if row["seed"] == seed] for seed in (0, 1))
    ]
    (score,) = cli.records("scores", "out", *WORDS_ON_PAIRS, "--metric", "kappa", **extended)
    assert score["mean"] == pytest.approx(np.mean(expected))
    assert score["ci_low"] < score["mean"] < score["ci_high"]
    assert "We report kappa" in (extended["cwd"] / "out/report.html").read_text()


def test_the_table_is_a_command_with_the_shared_flags_and_its_own(extended):
    flags = [*WORDS_ON_PAIRS, "--by", "label", "--level", "0.9"]
    rows = cli.records("unanimous", "out", *flags, **extended)
    assert [row["label"] for row in rows] == ["entailment", "neutral", "contradiction"]
    answers = cli.records("examples", "out", *WORDS_ON_PAIRS, **extended)
    expected = sum(row["disagreement"] == 0 for row in answers)
    assert sum(row["share"] * row["examples"] for row in rows) == pytest.approx(expected)
    assert "The share of seeds that" in cli.seedwise("unanimous", "--help", **extended).stdout


def test_the_format_imports(extended):
    home = extended["cwd"]
    gold = seedwise.data_show(home / "pairs-test.csv")["label"]
    lines = [f'{{"n": {n}, "verdict": {{"best": "{label}"}}}}' for n, label in enumerate(gold)]
    (home / "judged.jsonl").write_text("\n".join(reversed(lines)))
    flags = ["--model", "judge", "--on", "pairs-test.csv"]
    (run,) = cli.records("import", "imported", "judged.jsonl", *flags, **extended)
    assert (run["joined_by"], run["accuracy"]) == ("row", 1)
