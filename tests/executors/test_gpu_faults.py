"""Real commands on simulated cards with faults. Every seed must get done, and say where."""

import json
import re
import subprocess
import sys
import time

import pytest
from support.cli import COMMAND, records
from support.cli import seedwise as command
from support.models import tiny_checkpoint
from support.simulated.machine import python, with_cards
from support.small_studies import DAM, bert, study, write_study
from support.zero_shot import texts, tiny_nli, zero_shot

import seedwise
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
BRIEF = {"steps": 3, "batch_size": 50}
FAILS_ONCE = """
from pathlib import Path

import torch.nn.functional as F


def loss(logits, labels):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(".")
        assert calls.tell() != 3
    return F.cross_entropy(logits, labels)
"""


def trained(tmp_path, cards, model=None, seeds=30, status=0, **compute):
    """The command's messages and the runs' records."""
    models = {"model": model or DAM | BRIEF}
    write_study(tmp_path, study(models, seeds=seeds, compute=compute, evaluate=[]))
    machine = with_cards(*cards, cache=tmp_path / "cache")
    arguments = "run", "study.toml", "--out", "out", "--no-report"
    said = command(*arguments, cwd=tmp_path, env=machine, status=status).stderr
    runs = seedwise.open(tmp_path / "out").status()
    assert list(runs["state"] == "done") == [status == 0] * seeds
    return said, runs


def test_a_sound_card_is_checked_once_and_trains_with_graphs(tmp_path):
    said, runs = trained(tmp_path, ["sound"], seeds=2)
    assert said.count("Checking which") == said.count("since it passed the self-check") == 1
    assert set(zip(runs["path"], runs["triton"], strict=True)) == {("cuda-graphs", False)}
    said, runs = trained(tmp_path, ["sound"], seeds=3)
    assert "Checking which" not in said and set(runs["path"]) == {"cuda-graphs"}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("capture", r"cuda-graphs failed the self-check for dam \(.*operation not supported\)"),
        ("stale", r"cuda-graphs failed the self-check for dam \(weight updates differ from eager"),
        pytest.param(
            "late-capture",
            "cuda-graphs failed with AcceleratorError: .*operation not supported",
            marks=pytest.mark.slow,
        ),
        ("sticky", "cuda-graphs failed with AcceleratorError: CUDA error: an illegal memory"),
        pytest.param(
            "crash", r"cuda-graphs failed with a crash \(SIGABRT\)", marks=pytest.mark.slow
        ),
    ],
)
def test_failing_graphs_step_down_to_eager(fault, reason, tmp_path):
    said, runs = trained(tmp_path, [fault], side_by_side=2)
    lower = runs[runs["path"] == "eager"]
    assert len(lower) in ((26, 27) if fault in ("sticky", "crash") else (30,))  # four got by
    assert all(re.match(reason, why) for why in lower["reason"])
    assert len(re.findall(f"Engine: eager .* since {reason}", said)) == 1
    assert "memory ran out" not in said
    assert ("different code paths" in said) == (len(lower) < 30)
    assert re.search(f"on eager, since {reason}", " ".join(runs.attrs["notes"]))


@pytest.mark.slow
def test_graphs_that_do_not_fit_in_memory_give_way_to_eager(tmp_path):
    _, runs = trained(tmp_path, ["tight"], seeds=3)
    assert set(runs["path"] + ": " + runs["reason"]) == {
        "eager: the CUDA graphs did not fit in memory"
    }


@pytest.mark.slow
def test_one_architectures_error_in_the_check_leaves_the_card_to_the_others(tmp_path):
    models = {"dam": DAM | BRIEF, "esim": DAM | BRIEF | {"architecture": "esim"}}
    write_study(tmp_path, study(models, seeds=1))
    machine = with_cards("no-lstm", cache=tmp_path)
    command("run", "study.toml", "--out", "out", "--no-report", cwd=tmp_path, env=machine, status=1)
    dam, esim = records("status", tmp_path / "out")
    assert (dam["state"], dam["path"]) == ("done", "cuda-graphs") and "cuDNN" in esim["message"]
    (stored,) = tmp_path.glob("self-checks/*.json")
    assert "dam eager" in stored.read_text() and "esim" not in stored.read_text()


@pytest.mark.slow
def test_a_run_that_has_stepped_down_stays_there_when_the_study_is_run_again(tmp_path):
    write_study(tmp_path, study({"dam": DAM | {"epochs": 30}}, seeds=1))
    arguments = [*COMMAND, "run", "study.toml", "--out", "out", "--no-report"]
    machine = with_cards("sound", cache=tmp_path)
    first = [*arguments, "--set", "engine=plain", "--set", "checkpoint_minutes=0"]
    with subprocess.Popen(first, cwd=tmp_path, env=machine) as process:
        while process.poll() is None and not list(tmp_path.glob("out/runs/*/checkpoint*")):
            time.sleep(0.01)
        process.terminate()
    said = command(*arguments[len(COMMAND) :], cwd=tmp_path, env=machine).stderr
    assert "resumed from a checkpoint" in said and "its checkpoint was made on that path" in said


def test_wrong_numbers_from_flash_attention_step_down_to_plain(tiny_bert, tmp_path):
    _, runs = trained(tmp_path, ["flash"], bert(tiny_bert) | BRIEF)
    (reason,) = set(runs["reason"])
    assert reason.startswith("eager failed the self-check for transformer (weight updates differ")
    assert set(runs["path"]) == {"plain"}


def test_each_family_has_a_self_check_of_its_own(tmp_path):
    """DeBERTa does not use flash attention, so a fault there leaves it its graphs."""
    kinds = ["deberta-v2", "modernbert"]
    models = {kind: bert(tiny_checkpoint(tmp_path / kind, kind)) | BRIEF for kind in kinds}
    write_study(tmp_path, study(models, seeds=1, evaluate=[]))
    machine = with_cards("flash", cache=tmp_path / "cache")
    command("run", "study.toml", "--out", "out", "--no-report", cwd=tmp_path, env=machine)
    runs = seedwise.open(tmp_path / "out").status()
    assert list(runs["path"]) == ["cuda-graphs", "plain"] and set(runs["state"]) == {"done"}
    assert runs["reason"][1].startswith("eager failed the self-check for modernbert")


@pytest.mark.slow
def test_an_error_on_both_tuned_paths_steps_down_twice(tiny_bert, tmp_path):
    said, runs = trained(tmp_path, ["late-flash"], bert(tiny_bert) | BRIEF, seeds=2)
    assert re.findall(r"transformer switches to the slower (\S+) engine", said) == [
        "eager",
        "plain",
    ]
    assert set(runs["path"]) == {"plain"} and "FlashAttention only" in runs["reason"][0]


def test_from_graphs_to_eager_a_run_keeps_its_checkpoint(tmp_path):
    said, runs = trained(tmp_path, ["sticky"], DAM, seeds=1, checkpoint_minutes=0)
    assert "resumed from a checkpoint at step 14" in said
    machines = Folder(tmp_path / "out").run(runs["run"][0]).record().machines
    assert [machine.path for machine in machines] == ["cuda-graphs", "eager"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("dead", "AcceleratorError: CUDA error: an illegal memory access"),
        pytest.param("full", "other programs hold 79.2 of its 80.0 GB", marks=pytest.mark.slow),
        pytest.param(
            "failing",
            "3 runs failed only on this GPU, the last with AcceleratorError",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_one_bad_card_of_four_is_retired(fault, reason, tmp_path):
    # The sound cards wait, or they might finish before the bad one has shown what it is.
    cards = ["patient", fault, "patient", "patient"]
    said, runs = trained(tmp_path, cards, side_by_side=2)
    assert said.count(f"cuda:1 is no longer used, since {reason}") == 1
    assert f"cuda:1 is no longer used, since {reason}" in (tmp_path / "out/log.txt").read_text()
    assert set(runs["path"]) == {"cuda-graphs"}


def test_one_error_on_the_plain_path_costs_no_seed(tmp_path):
    said, runs = trained(tmp_path, ["hiccup"], seeds=3, engine="plain")
    assert "uncorrectable ECC error" in said and "Checking which" not in said
    assert set(runs["reason"]) == {'the engine is set to "plain"'}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("failing", "The GPU failed 3 times on this run, .* ECC error"),
        ("full", "other programs hold"),
    ],
)
def test_on_the_only_card_a_run_that_keeps_failing_names_the_real_cause(fault, message, tmp_path):
    _, runs = trained(tmp_path, [fault], seeds=1, status=1, engine="plain")
    assert re.search(message, runs["message"][0])


def test_with_no_usable_card_the_command_stops_once_and_says_what_to_do(tmp_path):
    said, runs = trained(tmp_path, ["old", "miscounts"], status=2)
    _, error = said.split("Error: ")
    assert re.search("cuda:0: .*sm_70.*cu126", error) and "device=cpu" in error
    assert "cuda:1: it computes a wrong matrix product" in error
    assert set(runs["state"]) == {"waiting"}


IN_PROCESS = """
import json, sys, torch, seedwise
from support.small_studies import bert, run, study

def own(logits, labels, columns):
    return torch.nn.functional.cross_entropy(logits, labels)

try:
    result = run(study({{"own": bert({model!r}, steps=3, loss=own)}}), "out")
    label = result.predict(("the poet left", "nobody left"))["prediction"][0]
    print(json.dumps([*result.status()["path"], label]))
except seedwise.SeedwiseError as error:
    print(json.dumps(str(error)))
"""


@pytest.mark.slow
def test_in_the_callers_process_training_and_predicting_step_down_too(tiny_bert, tmp_path):
    code = IN_PROCESS.format(model=tiny_bert)
    done = python(code, with_cards("dead", "late-flash", cache=tmp_path), cwd=tmp_path)
    assert json.loads(done.stdout)[:2] == ["plain", "plain"]
    assert "cuda:0 is no longer used" in (tmp_path / "out/log.txt").read_text()


@pytest.mark.slow
def test_a_poisoned_callers_process_is_told_how_to_go_on(tiny_bert, tmp_path):
    code = IN_PROCESS.format(model=tiny_bert)
    done = python(code, with_cards("sticky-flash", cache=tmp_path), cwd=tmp_path)
    assert "Restart Python" in done.stdout and "illegal memory access" in done.stdout


IN_TASK = """
import threading
from seedwise.executors import bundles
from seedwise.planning import catalog, make_jobs, plan
from seedwise.planning.resolver import Resolver
from seedwise.spec.load import read_study
from seedwise.store.folder import Folder

folder = Folder("out")
resolver = Resolver(read_study("study.toml"), folder)
planned = plan.Planner(resolver).plan()
catalog.enter_runs(resolver, planned)
jobs = make_jobs.make_jobs(resolver, [*make_jobs.find_needs(resolver, planned).values()])
bundled = bundles.make_bundles(folder, jobs, resolver.study.spec.compute, 9, lambda job: 1)
bundles.Submission.write(folder.cache, bundled).run_bundle(0, threading.Event())
"""


@pytest.mark.slow
def test_a_clusters_task_outlives_a_sticky_error(tmp_path):
    write_study(tmp_path, study(compute={}))
    done = python(IN_TASK, with_cards("sticky", cache=tmp_path), cwd=tmp_path)
    assert done.stdout.count(": done.") == 2 and "the slower eager engine" in done.stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Triton is published for Linux only")
@pytest.mark.parametrize(("card", "used"), [("sound", True), ("triton", False)])
def test_triton_is_used_only_if_it_passes_and_records_say_so(card, used, tmp_path):
    write_study(tmp_path, study({"dam": DAM | BRIEF}, seeds=1))
    machine = with_cards(card, cache=tmp_path, triton=True)
    command("run", "study.toml", "--out", "out", "--no-report", cwd=tmp_path, env=machine)
    (run,) = records("status", tmp_path / "out")
    assert (run["path"], run["triton"]) == ("cuda-graphs", used)
    assert ("Triton did not" in run["reason"]) != used


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Triton is published for Linux only")
def test_a_zero_shot_run_is_not_said_to_use_triton(tmp_path):
    models = {"names": zero_shot(tiny_nli(tmp_path / "nli"), templates=["the {label} ."])}
    data = {"notes": {"test": texts("test", 6)}}
    write_study(tmp_path, {"evaluate": ["notes"], "models": models, "data": data})
    machine = with_cards("sound", cache=tmp_path, triton=True)
    command("run", "study.toml", "--out", "out", "--no-report", cwd=tmp_path, env=machine)
    (run,) = records("status", tmp_path / "out")
    assert (run["path"], run["triton"]) == ("eager", False)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Triton is published for Linux only")
def test_a_run_that_began_without_triton_resumes_without_it(tmp_path):
    (tmp_path / "losses.py").write_text(FAILS_ONCE)
    model = DAM | BRIEF | {"loss": "losses.py:loss"}
    write_study(tmp_path, study({"dam": model}, seeds=1, compute={"checkpoint_minutes": 0}))
    arguments = "run", "study.toml", "--out", "out", "--no-report"
    for triton, status in ((False, 1), (True, 0)):
        machine = with_cards("sound", cache=tmp_path / f"cache-{triton}", triton=triton)
        said = command(*arguments, cwd=tmp_path, env=machine, status=status).stderr
    assert "resumed from a checkpoint at step 2" in said
    (run,) = records("status", tmp_path / "out")
    machines = Folder(tmp_path / "out").run(run["run"]).record().machines
    assert {machine.triton for machine in machines} == {False}
