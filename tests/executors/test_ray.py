"""A real Ray cluster, whose nodes have one CPU each."""

import os
import signal

import pandas as pd
import pytest
from support.cli import seedwise
from support.clusters import STEPS, TinyStudy, ray_cluster, until

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as started:
        yield started


def test_a_node_killed_mid_study_changes_no_prediction(cluster, new_study, bert, local):
    second = cluster.add_node()
    study = new_study(
        bert, later=True, compute={"checkpoint_minutes": 0.01}, ray={"address": cluster.address}
    )
    study.hold()
    command = study.start("ray")
    workers = study.training(2)
    assert len({process.pid for process in cluster.workers(second)} & set(workers)) == 1
    cluster.kill(second)
    study.release()
    output = command.finish()

    assert "for 2 nodes" in output and output.count("starting again") == 1
    assert output.count("resumed from a checkpoint") == 1
    assert 4 * STEPS <= study.steps().total() <= 4 * STEPS + 2  # at most the last steps, again
    assert study.states() == ["done"] * 4
    assert len(study.predictions()) == 4 and study.predictions().items() <= local.items()


def test_a_stopped_command_checkpoints_its_tasks_and_the_next_goes_on(cluster, new_study, local):
    study = new_study(seeds=2)
    study.hold()
    for number in (signal.SIGINT, signal.SIGTERM):
        before = study.steps().total()
        command = study.start("ray")
        until(lambda before=before: study.steps().total() >= before + 2)
        command.signal(number)
        assert "stopped. Repeat the command" in command.finish(128 + number)
        assert set(study.states()) <= {"interrupted", "waiting"}
    study.release()
    assert "resumed from a checkpoint" in seedwise(*study.arguments("ray")).stderr
    assert study.steps().total() == 2 * STEPS
    assert len(study.predictions()) == 2 and study.predictions().items() <= local.items()


def test_prompted_runs_give_the_local_predictions(cluster, new_study, prompts):
    study = new_study(prompts[0], kind=TinyStudy.of_prompts, ray={"runs_per_job": 2})
    assert "Ray: 1 task " in seedwise(*study.arguments("ray")).stderr
    assert study.predictions() == prompts[1]


def test_folds_of_every_kind_give_the_local_predictions(cluster, new_study, every_kind):
    study = new_study(*every_kind[0], kind=TinyStudy.of_every_kind, ray={"runs_per_job": 40})
    seedwise(*study.arguments("ray"))
    pd.testing.assert_frame_equal(study.probabilities(), every_kind[1], atol=1e-4)


def test_settle_makes_one_interim_analysis_after_another(cluster, new_study):
    study = new_study(kind=TinyStudy.of_twins, ray={"runs_per_job": 6})
    said = seedwise(*study.arguments("ray")).stderr
    assert "is not settled at 3" in said and "without being settled at 4" in said
    assert study.states() == ["done"] * 8 and study.steps().total() == 8 * STEPS


def test_a_task_that_dies_too_often_is_a_failure(cluster, new_study):
    study = new_study(ray={"retries": 0})
    study.hold()
    command = study.start("ray")
    os.kill(study.training(1)[0], signal.SIGKILL)
    output = command.finish(1)
    assert "Ray task died" in output and "ray.retries" in output
    assert command.printed.read_text() == ""
    assert study.states() == ["failed"]


def test_tasks_that_no_node_can_take_are_announced(cluster, new_study):
    study = new_study(compute={"device": "auto"}, ray={"gpus": 1})
    command = study.start("ray")
    command.says("(CPUs: 1, GPUs: 1)")
    command.signal(signal.SIGINT)
    command.finish(130)
    assert study.states() == ["waiting"]


def test_an_address_where_nothing_listens_is_an_error(cluster, new_study):
    study = new_study(ray={"address": "127.0.0.1:6378"})
    said = seedwise(*study.arguments("ray"), status=2, timeout=50).stderr
    assert 'Cannot reach a Ray cluster at "127.0.0.1:6378"' in said
