"""Brings a study folder up to date with its study: plan, prepare, execute, and plan again."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.executors import local
from seedwise.executors.progress import Monitor
from seedwise.executors.worker_process import WorkerProcess, started_early
from seedwise.jobs.job import Job, torch_job_count
from seedwise.jobs.runner import WorkerContext
from seedwise.jobs.signals import Stop, stop_on_signals
from seedwise.operations.prune import Pruner
from seedwise.operations.repair import discard_damaged
from seedwise.operations.settle import Settler
from seedwise.planning import catalog, designs, make_jobs
from seedwise.planning.answerable import require_answerable
from seedwise.planning.backend import by_backend
from seedwise.planning.conditions import Need, PlannedCondition
from seedwise.planning.plan import Plan, Planner, every_condition, every_pairing
from seedwise.planning.resolver import Resolver
from seedwise.spec.load import StudyFile
from seedwise.spec.network_recipes import NetworkRecipe, WordRecipe
from seedwise.store import locks, outside
from seedwise.store.divergence import fp16_advice
from seedwise.store.folder import Folder

logger = logging.getLogger(__name__)

EXECUTORS = ("local", "slurm", "ray")


@dataclass
class Summary:
    """How `run_study` ended."""

    problems: list[str] = field(default_factory=list)  # runs that failed or diverged
    signal: int | None = None  # what stopped the study early
    submitted: bool = False  # jobs are in a cluster's queue, and nobody waits for them


def run_study(
    study: StudyFile, folder: Folder, executor: str = "local", wait: bool = True, shown: bool = True
) -> Summary:
    if executor not in EXECUTORS:
        raise SpecError(f'There is no executor "{executor}". Choose local, slurm or ray.')
    if not wait and executor != "slurm":
        raise SpecError(
            "--no-wait needs --executor slurm, since only Slurm keeps jobs running after this "
            "command ends."
        )
    if executor == "slurm":  # before any download, since tokenising can take minutes
        from seedwise.executors import sbatch

        sbatch.require(study.spec.slurm, folder.cache.resolve())
    resolver, settler, summary = Resolver(study, folder), Settler(study.spec, folder), Summary()
    conditions = list(every_condition(resolver, every_pairing(study.spec)))
    require_answerable(resolver, conditions)
    design = designs.plan_design(resolver, conditions)
    if resolver.callables and executor != "local":
        raise SpecError(
            'A callable cannot be sent to a cluster. Give `loss` or `fit` as "file.py:function".'
        )
    _remember_paths(study, conditions)
    if folder.exists():
        discard_damaged(folder)

    def replan() -> tuple[Plan, dict[str, Need]]:
        plan = Planner(resolver, settler.seeds).plan()
        return plan, make_jobs.find_needs(resolver, plan)

    plan, needs = replan()
    is_pooled = executor == "local" and not resolver.callables
    torch_jobs = torch_job_count(need.condition.recipe for need in needs.values())
    with ExitStack() as stack:
        early = stack.enter_context(started_early(torch_jobs if is_pooled else 0))
        pending = make_jobs.pending_conditions(resolver, plan, needs)
        make_jobs.check_conditions(resolver, pending)
        for text in make_jobs.notes_for(pending):
            logger.info(text)
        for text in make_jobs.warnings_for(resolver, pending):
            logger.warning(text)
        catalog.enter_sets(resolver, conditions)
        designs.enter_design(resolver, design)
        monitor = stack.enter_context(Monitor(folder, shown))
        while True:  # again for a search's winner, and for each interim analysis of [settle]
            catalog.enter_runs(resolver, plan)
            if settler.advance(monitor.say_once):
                plan, needs = replan()
                continue
            if not (untried := [n for run, n in needs.items() if run not in monitor.outcomes]):
                break
            jobs = _prepare_jobs(resolver, untried, monitor)
            if study.spec.keep_weights == "best":
                monitor.after_each = Pruner(folder, plan, monitor.say).prune_after
            with stop_on_signals(impatient=True) as stop:
                _execute(executor, resolver, jobs, monitor, stop, wait, early)
            catalog.enter_again(folder, plan)
            summary.signal, summary.submitted = stop.signal, not wait
            if study.spec.settle and not wait:
                monitor.say(
                    "[settle] makes its next interim analysis when you run the study again."
                )
            if stop.is_set() or not wait:
                return summary
            if not (plan.undecided or study.spec.settle):
                break
            plan, needs = replan()
        if not monitor.outcomes:
            monitor.say("Every run is up to date: nothing to train.")
    summary.problems = [*_problems(folder, plan, monitor), *settler.problems()]
    if study.spec.keep_weights == "best":
        Pruner(folder, plan, monitor.say).prune_all()
    discard_damaged(folder)
    return summary


def _remember_paths(study: StudyFile, conditions: Sequence[PlannedCondition]) -> None:
    """Let later commands read the files outside the folder that these runs' records will name."""
    for vectors in {c.recipe.vectors for c in conditions if isinstance(c.recipe, WordRecipe)} - {
        None
    }:
        outside.remember(study.base / Path(str(vectors)).expanduser())
    for checkpoint in (c.checkpoint for c in conditions if not isinstance(c.recipe, NetworkRecipe)):
        if checkpoint and checkpoint.is_local:
            outside.remember(checkpoint.folder)


def _prepare_jobs(resolver: Resolver, needs: Sequence[Need], monitor: Monitor) -> list[Job]:
    with locks.held(resolver.folder.cache / "lock", seconds=-1):
        jobs = make_jobs.make_jobs(resolver, needs)
    for job in jobs:
        resolver.folder.run(job.run).set_failure(None)
    monitor.expect(jobs)
    for backend, group in by_backend(needs, lambda need: need.condition.recipe).items():
        backend.before_jobs(resolver, group, monitor.say_once)
    return jobs


def _execute(
    executor: str,
    resolver: Resolver,
    jobs: list[Job],
    monitor: Monitor,
    stop: Stop,
    wait: bool,
    early: list[WorkerProcess],
) -> None:
    folder, spec = resolver.folder, resolver.spec
    if served := [job for job in jobs if job.recipe.is_remote]:
        from seedwise.executors import endpoints

        endpoints.execute(served, WorkerContext(folder, spec.compute, "cpu", stop), monitor)
    jobs = [job for job in jobs if not job.recipe.is_remote]
    if not jobs or stop.is_set():
        return
    if executor == "slurm":
        from seedwise.executors import slurm

        slurm.execute(folder, jobs, spec.compute, spec.slurm, monitor, stop, wait)
    elif executor == "ray":
        from seedwise.executors import ray

        ray.execute(folder, jobs, spec.compute, spec.ray, monitor, stop)
    else:
        local.execute(folder, jobs, spec.compute, monitor, stop, resolver.callables, early)


def _problems(folder: Folder, plan: Plan, monitor: Monitor) -> list[str]:
    """A sentence for each run that failed, diverged or was never started."""
    problems = {}
    for planned in plan.runs:
        run, outcome = planned.run.id, monitor.outcomes.get(planned.run.id)
        if outcome and outcome.state == "failed":
            problems[run] = f"{planned.name} failed. {outcome.message}"
        elif planned.run.condition.role != "trial":  # a diverged trial is a valid search result
            record = folder.run(run).record()
            if record is None or record.state == "diverged":
                fate = f"{planned.name} {'diverged' if record else 'did not finish'}."
                problems[run] = " ".join([fate, *fp16_advice([record])])
    waiting = [f"{m} on {t} was not trained: {why}." for (m, t), why in plan.undecided.items()]
    return [*problems.values(), *waiting]
