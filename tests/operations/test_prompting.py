"""A study that trains one model and prompts two, through the real worker and every table."""

import json
import shutil
import subprocess
import sys
from threading import Event

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support.awkward import COMMANDS
from support.cli import records
from support.language_models import (
    ANSWERS,
    PROMPTS,
    TEXTS,
    plain_scores,
    prompted,
    tiny_language_model,
)
from support.planning import planned_jobs
from support.report import built
from support.small_studies import DAM, frames, run, study, written
from typer.testing import CliRunner

import seedwise
from seedwise.backends.prompted import local_runner, runner
from seedwise.cli import app
from seedwise.executors.in_process import work_through
from seedwise.models.prompted import language_model
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

COLUMNS = [f"p_{label}" for label in ANSWERS]
THIRD = {"text": "<b>{premise}</b> & {hypothesis}\n=", "answers": ANSWERS}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    home = tmp_path_factory.mktemp("models")
    llama, t5 = (tiny_language_model(home / kind, kind, None) for kind in ("llama", "t5"))
    few = prompted(llama, shots=3, seeds=3, prompts=[*PROMPTS, THIRD])
    return {"few": few, "zero": prompted(t5, prompts=None), "dam": DAM}


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    out = tmp_path_factory.mktemp("prompting") / "study"
    assert run(study(models), out).problems == []
    return out


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def notes(frame):
    return " ".join([*frame.attrs["notes"], *frame["note"].dropna()])


def correctness(folder, model):
    """[prompts, draws, examples]."""
    found = seedwise.open(folder).predictions(model=model, on="pairs")
    found = found.sort_values(["prompt", "seed", "row"] if "prompt" in found else ["seed", "row"])
    prompts = found["prompt"].nunique() if "prompt" in found else 1
    return found["correct"].to_numpy(float).reshape(prompts, -1, 80)


def test_stored_probabilities_are_the_softmax_of_plain_log_likelihoods(folder, models):
    found = (
        seedwise.open(folder)
        .predictions(model="few", on="pairs")
        .query("prompt == 1 and seed == 2")
    )
    examples = Folder(folder).run(found["run"].iloc[0]).record().prompting.examples
    assert sorted(example.label for example in examples) == sorted(ANSWERS)
    shown = "".join(f"{TEXTS[1].format(**e.model_dump())} {ANSWERS[e.label]}\n\n" for e in examples)
    texts = [shown + TEXTS[1].format(**row) for row in frames()["test"].head(8).to_dict("records")]
    scores = plain_scores(models["few"]["pretrained"], texts, [f" {a}" for a in ANSWERS.values()])
    assert np.log(found[COLUMNS].head(8)).to_numpy() == pytest.approx(
        special.log_softmax(scores, axis=1), abs=1e-3
    )
    assert list(found["prediction"].head(8)) == list(np.array([*ANSWERS])[scores.argmax(1)])


def test_default_prompts_ask_a_two_way_set_a_two_way_question(folder):
    done = seedwise.open(folder)
    assert set(done.predictions(model="zero", on="pairs").filter(like="p_")) == set(COLUMNS)
    two_way = done.predictions(model="zero", on="challenge").filter(like="p_")
    assert list(two_way) == ["p_entailment", "p_non-entailment"]
    assert list(done.scores(on="challenge")["scoring"]) == ["two-way"] * 3


def test_a_comparison_takes_prompts_and_draws_as_crossed(folder):
    few, (dam,) = correctness(folder, "few"), correctness(folder, "dam")
    terms, residuals = [], 0
    for c in (few.mean(1), few.mean(0), dam):
        squares = ((c - c.mean(1, keepdims=True) - c.mean(0) + c.mean()) ** 2).sum()
        residuals += (residual := squares / ((len(c) - 1) * 79) / c.size)
        terms.append((max(residual, c.mean(1).var(ddof=1) / len(c)), len(c) - 1))
    gaps = few.mean((0, 1)) - dam.mean(0)
    terms.append((max(0, gaps.var(ddof=1) / 80 - residuals) + 80**-2, 79))
    total = sum(variance for variance, _ in terms)
    freedom = total**2 / sum(variance**2 / each for variance, each in terms)
    found = seedwise.open(folder).compare("few", "dam", on="pairs")
    expected = stats.t(freedom, gaps.mean(), total**0.5).interval(0.95)
    assert tuple(found[["ci_low", "ci_high"]].iloc[0]) == pytest.approx(expected)
    assert "combine 3 prompts with 3 draws" in notes(found) and "only 3 prompts" in notes(found)


def test_by_prompt_gives_each_prompts_score_and_sets_each_against_all_seeds(folder):
    expected = correctness(folder, "few").mean((1, 2))
    found = records("scores", folder, "--by", "prompt", "--on", "pairs", "--model", "few,dam")
    assert [row["prompt"] for row in found] == [0, 1, 2, None]
    assert [row["mean"] for row in found[:3]] == pytest.approx(expected)
    compared = seedwise.open(folder).compare("dam", "few", on="pairs", by="prompt")
    assert list(compared["prompt"]) == [0, 1, 2] and list(compared["seeds_a"]) == [2] * 3
    assert list(compared["difference"]) == pytest.approx(found[3]["mean"] - expected)


def test_variance_gives_the_shares_of_wording_and_draw(folder):
    runs = correctness(folder, "few").mean(2)
    rest = ((runs - runs.mean(0) - runs.mean(1, keepdims=True) + runs.mean()) ** 2).sum() / 4
    parts = np.array([*(runs.mean(axis).var(ddof=1) - rest / 3 for axis in (1, 0)), rest]).clip(0)
    found = seedwise.open(folder).variance(on="pairs")
    few, (zero,) = found.query("model == 'few'"), found.query("model == 'zero'").to_dict("records")
    assert list(few["source"]) == ["prompt", "draw", "interactions"] and parts.sum() > 0
    assert list(few["share"]) == pytest.approx(parts / parts.sum())
    assert zero["sd"] == pytest.approx(correctness(folder, "zero").mean((1, 2)).std(ddof=1))


@pytest.mark.long
def test_every_table_takes_prompted_runs(folder):
    commands = [
        c for c in COMMANDS if not any(w in c for w in ("note", "lost", "fixed", "hans", "trials"))
    ]
    for command in [*commands, "rank", "status --runs", "agreement --by prompt,label"]:
        names = {"a": "few", "b": "zero"}
        verb, *rest = (names.get(word, word) for word in command.split())
        done = CliRunner().invoke(app, [verb, str(folder), *rest])
        assert done.exit_code == 0, (command, done.exception, done.output)


@pytest.mark.long
def test_the_report_gives_the_prompts_and_the_methods(folder):
    report = built(folder)
    tables = {table.name: table.table.frame for table in report.tables}
    assert len(tables["prompts"]) == 2 * (3 + 8) and len(tables["wording"]) == 3 + 2 * 8
    assert {"prompt", "draw"} <= set(tables["variance"]["source"])
    (methods,) = [section for section in report.sections if section.name == "methods"]
    text = " ".join(methods.blocks[1].values["paragraphs"])
    assert "as plain text, with 3 prompts and 3 draws of 3 examples from pairs" in text
    assert "8 prompts and no examples" in text and "may have seen the evaluated sets" in text
    page = seedwise.open(folder).report(out=folder.parent / "page.html").read_text()
    assert "&lt;b&gt;{premise}&lt;/b&gt;" in page and "<b>{premise}" not in page
    assert json.loads((folder / "study.json").read_text())["format"] == 3


@pytest.mark.long
def test_a_further_prompt_or_seed_scores_only_what_is_new(copy, models):
    before = written(copy, "runs/*/predictions/*")
    fourth = {"text": "{premise} {hypothesis} ?", "answers": ANSWERS}
    few = models["few"] | {"seeds": 4, "prompts": [fourth, *models["few"]["prompts"]]}
    done = run(study(models | {"few": few}), copy)
    after = written(copy, "runs/*/predictions/*")
    assert before.items() < after.items() and len(after) - len(before) == 2 * (16 - 9)
    assert list(done.scores(model="few")["seeds"]) == [16, 16]


@pytest.mark.long
def test_evaluate_and_predict_need_only_the_folder(copy):
    done, rows = seedwise.open(copy), frames()["validation"].head(20)
    assert list(done.evaluate(rows, model="few", progress=False)["seeds"]) == [9]
    stored = done.predictions(model="few").query("on not in ['pairs:test', 'challenge:test']")
    expected = stored.groupby("row")[COLUMNS].mean().to_numpy()
    assert done.predict(rows, model="few")[COLUMNS].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_a_set_that_holds_an_example_and_an_export_are_refused(copy):
    done = seedwise.open(copy)
    with pytest.raises(seedwise.SeedwiseError, match="among the examples of few on pairs"):
        done.evaluate(frames()["train"], model="few")
    with pytest.raises(seedwise.SeedwiseError, match="no weights of its own"):
        done.export(copy / "out", model="few")


def jobs_of(spec, folder):
    return planned_jobs(spec, folder.path)


def test_a_model_is_loaded_once_and_a_stopped_run_goes_on_to_the_same_bits(
    models, tmp_path, monkeypatch
):
    for module in (runner, local_runner):
        monkeypatch.setattr(module, "CHUNK", 16)
    loads, rows = [], []
    load, batched = language_model._load_model, language_model.LanguageModel.score_batch
    monkeypatch.setattr(
        language_model, "_load_model", lambda *given: loads.append(1) or load(*given)
    )

    def counted(self, stems, answers, prefix):
        if stems is not language_model._PROBE_STEMS:
            rows.append(len(stems))
        return batched(self, stems, answers, prefix)

    def worked(folder, most=None):
        stop, spec = (
            Event(),
            study({"lm": prompted(models["few"]["pretrained"], max_length=36)}, train=[]),
        )
        rows.clear()
        for _ in work_through(
            folder, jobs := jobs_of(spec, folder), ComputeSpec(device="cpu"), stop, print
        ):
            if most and sum(rows) > most:
                stop.set()
        runs = [folder.run(job.run) for job in jobs]
        return [run.predictions(on, True) for run in runs for on in run.evaluated()]

    monkeypatch.setattr(language_model.LanguageModel, "score_batch", counted)
    whole = worked(Folder(tmp_path / "a"))
    assert (len(whole), len(loads), sum(rows)) == (2, 1, 100)
    assert worked(Folder(tmp_path / "b"), most=31) == []
    resumed = worked(Folder(tmp_path / "b"))
    assert sum(rows) == 100 - 32 and not list(tmp_path.glob("b/runs/*/scored.parquet"))
    for one, other in zip(whole, resumed, strict=True):
        assert one.probabilities.tobytes() == other.probabilities.tobytes()
        assert one.facts.truncated == other.facts.truncated
        assert one.answer_mass.tobytes() == other.answer_mass.tobytes()
        assert one.facts.answer_mass == other.facts.answer_mass is not None
    assert 0 < sum(each.facts.truncated for each in whole) < 100


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"chat": True}, "has no chat template"),
        ({"shots": 9, "max_length": 99}, "without any premise.*lower `shots`"),
        ({"prompts": [THIRD | {"answers": ANSWERS | {"neutral": "Fails not"}}]}, "never be"),
    ],
)
def test_what_the_tokenizer_shows_is_refused_before_any_training(models, settings, said, tmp_path):
    with pytest.raises(seedwise.SeedwiseError, match=f"models.few: .*{said}"):
        run(study({"dam": DAM, "few": models["few"] | settings}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


_PEAK = """
import re, sys, threading
from pathlib import Path
from seedwise.executors.in_process import work_through
from seedwise.jobs.job import Job
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
job = Job.model_validate_json(sys.stdin.read())
work = work_through(Folder(sys.argv[1]), [job], ComputeSpec(device="cpu"), threading.Event(), print)
assert [outcome.state for ended in work for outcome in ended] == ["done"]
status = Path("/proc/self/status").read_text()  # getrusage would give the parent's peak
print(int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) / 1e3)
"""


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_rows(models, tmp_path):
    def peak(copies):
        rows = pd.concat([frames()["train"]] * copies)
        spec = study(
            {"lm": prompted(models["few"]["pretrained"])},
            train=[],
            data={"challenge": {"test": rows}},
        )
        job = jobs_of(spec, Folder(out := tmp_path / str(copies)))[0].model_dump_json()
        return float(
            subprocess.check_output([sys.executable, "-c", _PEAK, out], input=job, text=True)
        )

    few, many = peak(10), peak(200)
    print(f"Peak MB: {few:.0f} for 2,000 rows, {many:.0f} for 40,000")
    assert many < few + 30
