"""A real one-node Slurm, whose arrays hold at most two tasks."""

import os
import re
import signal
import subprocess

import pandas as pd
import pytest
from support.cli import seedwise
from support.clusters import STEPS, TinyStudy, engines_home, until

pytestmark = pytest.mark.cluster


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def in_queue(fields="%i", states="pending,running,completing"):
    return sorted(slurm("squeue", "-h", "-r", "-t", states, "-o", fields).split())


@pytest.fixture(autouse=True)
def _empty_queue():
    engines_home()
    yield
    slurm("scancel", f"--user={os.getuid()}")
    until(lambda: not in_queue())


def test_a_requeued_job_and_one_at_its_time_limit_give_the_local_predictions(
    new_study, bert, local
):
    options = {"time": 1, "partition": "p", "comment": "it's mine"}
    study = new_study(bert, slurm={"options": options, "warning_seconds": 10})
    study.hold()
    command = study.start("slurm")
    study.training(2)
    requeued, warned = in_queue()
    assert slurm("squeue", "-h", "-j", warned, "-o", "%k|%C").strip() == "it's mine|1"
    slurm("scontrol", "requeuehold", requeued)
    until(lambda: "Restarts=1" in slurm("scontrol", "show", "job", warned))
    study.release()
    command.says("is pending")
    slurm("scontrol", "release", requeued)
    output = command.finish()

    assert output.count("resumed from a checkpoint") == 2
    steps = study.steps()
    assert (len(steps), steps.total()) == (4, 2 * STEPS)  # no step was lost or taken twice
    (log,) = study.out.glob(f"cache/slurm/*/{warned}_0_log.out")
    assert "warning signal" in log.read_text()
    assert study.states() == ["done"] * 2
    assert len(study.predictions()) == 2 and study.predictions().items() <= local.items()


def test_jobs_outlive_their_command_and_are_never_queued_twice(new_study, local, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "7")  # as inside an interactive job
    settings = {"options": {"hold": True}, "runs_per_job": 2, "setup": ["echo set up $HOME"]}
    study = new_study(later=True, seeds=3, slurm=settings)
    said = seedwise(*study.arguments("slurm", "--no-wait")).stderr
    command = study.start("slurm")
    command.says("Slurm already has 9 runs")
    command.signal(signal.SIGINT)
    assert "To cancel: scancel" in command.finish(130)
    monkeypatch.delenv("SQUEUE_PARTITION")

    # Six runs that can start at once make three tasks, so two arrays; three second stages, a third.
    arrays = re.search(r"scancel (.*)", said)[1].split()
    assert (len(arrays), len(in_queue())) == (3, 5)
    assert "afterany" in slurm("squeue", "-h", "-j", arrays[-1], "-o", "%E")
    assert study.states() == ["waiting"] * 9
    slurm("scontrol", "release", ",".join(arrays))
    until(lambda: not in_queue())

    assert study.states() == ["done"] * 9
    assert study.steps().total() == 9 * STEPS
    assert len(study.predictions()) == 9 and study.predictions().items() <= local.items()
    logs = list(study.out.glob("cache/slurm/*/*_log.out"))
    assert len(logs) == 5 and all("set up /" in log.read_text() for log in logs)


def test_a_study_goes_on_after_a_cancel_and_after_its_requeues_are_spent(new_study, local):
    study = new_study(seeds=2, slurm={"parallel": 1, "requeues": 0})
    study.hold()
    command = study.start("slurm")
    study.training(1)
    slurm("scancel", in_queue("%F")[0])
    assert "failed" not in command.finish(1)
    assert study.states() == ["interrupted", "waiting"]

    study.edit(slurm={"parallel": 2, "runs_per_job": 2})
    command = study.start("slurm")
    study.training(2)
    slurm("scancel", "--signal=USR2", *in_queue())
    assert "slurm.requeues" in command.finish(1)
    assert study.states() == ["failed"] * 2

    study.release()
    assert "resumed from a checkpoint" in seedwise(*study.arguments("slurm")).stderr
    assert study.steps().total() == 2 * STEPS
    assert len(study.predictions()) == 2 and study.predictions().items() <= local.items()


def test_prompted_runs_give_the_local_predictions(new_study, prompts):
    study = new_study(prompts[0], kind=TinyStudy.of_prompts, slurm={"runs_per_job": 2})
    assert ": 1 task," in seedwise(*study.arguments("slurm")).stderr
    assert study.predictions() == prompts[1]


def test_a_debiased_run_waits_for_its_folds_and_gives_the_local_predictions(new_study):
    found = []
    for executor in ("slurm", "local"):
        study = new_study(slurm={"runs_per_job": 2})
        plain = {key: value for key, value in study.tables["models.dam"].items() if key != "loss"}
        study.edit(**{"models.dam": {"train": []}, "models.debiased": plain | {"bias": "dam"}})
        seedwise(*study.arguments(executor))
        assert study.states() == ["done"] * 4 and study.steps().total() == 3 * STEPS
        found.append(study.predictions())
    assert found[0] == found[1] and len(set(found[0].values())) == 4


def test_folds_of_every_kind_give_the_local_predictions(new_study, every_kind):
    study = new_study(*every_kind[0], kind=TinyStudy.of_every_kind, slurm={"runs_per_job": 40})
    seedwise(*study.arguments("slurm"))
    pd.testing.assert_frame_equal(study.probabilities(), every_kind[1], atol=1e-4)


def test_settle_makes_its_next_interim_analysis_when_the_study_is_run_again(new_study):
    study = new_study(kind=TinyStudy.of_twins, slurm={"runs_per_job": 6})
    assert "its next interim analysis" in seedwise(*study.arguments("slurm", "--no-wait")).stderr
    assert len(study.states()) == 6
    assert "without being settled at 4" in seedwise(*study.arguments("slurm")).stderr
    assert study.states() == ["done"] * 8 and study.steps().total() == 8 * STEPS


def test_a_job_that_dies_is_a_failure_that_quotes_its_log(new_study):
    study = new_study(slurm={"setup": ["echo no module named cuda", "exit 3"]})
    said = seedwise(*study.arguments("slurm"), status=1).stderr
    assert "ended as FAILED" in said and "no module named cuda" in said
    assert study.states() == ["failed"]


def test_a_refused_submission_gives_slurms_reason(new_study):
    study = new_study(slurm={"options": {"partition": "absent"}})
    said = seedwise(*study.arguments("slurm"), status=2).stderr
    assert said.count("invalid partition specified: absent") == 1
    assert not in_queue()
