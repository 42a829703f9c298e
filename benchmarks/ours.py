"""seedwise's side: the planner's jobs, done by the worker that `seedwise run` uses."""

import random
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from common import SCORED_LENGTH, WARMUP_ROWS, StepClock, Task, now, serve

from seedwise.data.library import Library
from seedwise.data.samples import sampled
from seedwise.executors.in_process import work_through
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.operations.published_checkpoint import CheckpointOptions, checkpoint_runs
from seedwise.operations.stored_runs import scoring_jobs
from seedwise.planning.conditions import Scoring
from seedwise.planning.make_jobs import find_needs, make_jobs
from seedwise.planning.plan import Planner
from seedwise.planning.resolver import Resolver
from seedwise.spec.load import read_study
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder


def _worked(task: Task, folder: Folder, steps: int) -> Generator[Any, None, None]:
    study = read_study(
        {
            "seeds": task.seeds,
            "train": [task.train],
            "evaluate": [],
            "models": {"model": task.recipe | {"steps": steps, "validate_every": 10**9}},
            "compute": {"side_by_side": task.seeds},
        }
    )
    resolver = Resolver(study, folder)
    plan = Planner(resolver).plan()
    jobs = make_jobs(resolver, list(find_needs(resolver, plan).values()))
    for job in jobs:
        job.evaluate, job.inputs["training"]["validation"] = [], None
    return work_through(folder, jobs, study.spec.compute, Event(), print)


def step(task: Task) -> dict[str, Any]:
    clock = StepClock(task)
    with tempfile.TemporaryDirectory() as scratch:
        # Far more steps are planned than taken, so that the loss is read as rarely as in earnest.
        work = _worked(task, Folder(scratch), steps=36_816)
        for ended in work:  # one step of every run
            assert not ended, ended
            if clock.tick():
                break
        # Read, not assumed: a GPU may have stepped down, or have had room for fewer runs.
        runs = [Folder(scratch).run(path.name) for path in Path(scratch).glob("runs/*")]
        machines = [progress.machine for run in runs if (progress := run.progress())]
        work.close()
    assert machines[0]
    path = machines[0].path + (f", {len(machines)} at once" if task.seeds > 1 else "")
    return clock.results | {"ms": clock.results["ms"] / len(machines), "path": path}


def dynamics(task: Task) -> dict[str, Any]:
    """Two whole trainings take steps in turn, since the cost is less than a machine's drift."""
    seconds = {False: 0.0, True: 0.0}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        works = {}
        for kept in seconds:
            own = replace(task, recipe=task.recipe | {"dynamics": kept})
            work = _worked(own, Folder(f"{scratch}/{kept}"), task.steps)
            works[kept] = stack.enter_context(closing(work))
            next(work)  # start-up
        while works:
            for kept in random.sample(list(works), len(works)):
                began = now()
                if next(works[kept]):  # it has ended, and has written its files
                    del works[kept]
                seconds[kept] += now() - began
    return {"without_s": seconds[False], "with_s": seconds[True]}


def score(task: Task) -> dict[str, Any]:
    """Score as `evaluate --checkpoint` does. A few rows come first, untimed, as for the peers."""
    options = CheckpointOptions(
        "model", max_length=SCORED_LENGTH, names=[task.recipe["pretrained"]]
    )
    sets = [sampled(Library().load(name), task.rows) for name in task.evaluate]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Folder(scratch)
        ((entry, record),) = checkpoint_runs(folder, options)
        folder.run(entry.id).commit(record)
        scoring = Scoring(entry, record, [sampled(sets[0], WARMUP_ROWS), *sets])
        jobs = scoring_jobs(folder, folder.cache, [scoring])
        work = work_through(folder, jobs, ComputeSpec(threads=task.threads), Event(), print)
        (outcome,) = [outcome for ended in work for outcome in ended]
        assert outcome.state == "done", outcome
        scored = [folder.run(entry.id).predictions(pairs.fingerprint) for pairs in sets]
        # The stored times include tokenising, which ONNX Runtime's time does not.
        tokenising = sum(Encoded.load(prepared.path).seconds for prepared in jobs[0].evaluate[1:])
    seconds = sum(predictions.facts.timing.seconds for predictions in scored) - tokenising
    answers = [code for predictions in scored for code in predictions.codes.tolist()]
    return {"ms": 1e3 * seconds, "answers": answers}


if __name__ == "__main__":
    serve({"step": step, "dynamics": dynamics, "score": score})
