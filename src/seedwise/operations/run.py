"""Brings a study folder up to date with its study: plan, prepare, execute, and plan again."""

import logging
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.executors import local
from seedwise.executors.progress import Monitor
from seedwise.executors.worker_process import WorkerProcess, started_early
from seedwise.jobs.job import Job
from seedwise.jobs.signals import Stop, stop_on_signals
from seedwise.operations.prune import Pruner
from seedwise.operations.repair import discard_damaged
from seedwise.operations.settle import Settler
from seedwise.planning import catalog, data_warnings, ladder
from seedwise.planning.answerable import require_answerable
from seedwise.planning.conditions import Resolver
from seedwise.planning.make_jobs import JobMaker, needs_of
from seedwise.planning.paid_replies import PaidReplies
from seedwise.planning.plan import Plan, Planner, every_condition, wanted
from seedwise.planning.prompt_warnings import prompt_warnings
from seedwise.planning.prompted import PromptedRun, prompted_condition, prompted_pairs
from seedwise.planning.prompted_jobs import PromptedJobs, lacking, require_askable
from seedwise.planning.requests import cost_of, cost_text
from seedwise.spec.load import StudyFile
from seedwise.store import locks, outside
from seedwise.store.divergence import fp16_advice
from seedwise.store.folder import Folder

logger = logging.getLogger(__name__)

EXECUTORS = ("local", "slurm", "ray")


@dataclass
class Summary:
    problems: list[str] = field(default_factory=list)  # runs that failed or diverged
    signal: int | None = None  # what stopped the study early
    submitted: bool = False  # jobs are in a cluster's queue, and nobody waits for them


def run_study(
    study: StudyFile, folder: Folder, executor: str = "local", wait: bool = True, shown: bool = True
) -> Summary:
    if executor not in EXECUTORS:
        raise SpecError(f'There is no executor "{executor}". Choose local, slurm or ray.')
    if not wait and executor != "slurm":
        raise SpecError("Only Slurm keeps jobs going by itself: --no-wait needs --executor slurm.")
    if executor == "slurm":  # before any download, since tokenising can take minutes
        from seedwise.executors import sbatch

        sbatch.require(study.spec.slurm, folder.cache.resolve())
    resolver = Resolver(study, folder)
    conditions = list(every_condition(resolver, wanted(resolver)))
    prompted = [prompted_condition(resolver, *pair) for pair in prompted_pairs(resolver)]
    require_answerable(resolver, conditions, prompted)
    terms, settler = ladder.ladder_of(resolver, conditions), Settler(study.spec, folder)
    if resolver.callables and executor != "local":
        raise SpecError('A callable cannot be sent to a cluster. Give loss as "file.py:function".')
    for vectors in {condition.recipe.vectors for condition in conditions} - {None}:
        outside.remember(study.base / Path(str(vectors)).expanduser())
    for checkpoint in (condition.checkpoint for condition in prompted):
        if checkpoint and checkpoint.is_own:
            outside.remember(checkpoint.folder)
    maker = JobMaker(folder, resolver)

    def planned() -> Plan:
        return Planner(resolver, folder, settler.seeds, prompted).plan()

    if folder.exists():
        discard_damaged(folder)
    plan = planned()
    untrained = sum(folder.run(run.entry.id).record() is None for run in plan.runs)
    unasked = list(lacking(folder, plan.prompted))
    for_workers = untrained + any(run.condition.checkpoint for run in unasked)
    summary, is_pooled = Summary(), executor == "local" and not resolver.callables
    with ExitStack() as stack:
        early = stack.enter_context(started_early(for_workers if is_pooled else 0))
        if plan.undecided or untrained:
            for condition in conditions:
                maker.check(condition)
        require_askable(resolver, unasked)
        for text in [
            *data_warnings.class_warnings(conditions if untrained else ()),
            *data_warnings.token_warnings(run.condition for run in unasked),
            *prompt_warnings((run.condition for run in unasked), study.spec),
        ]:
            logger.warning(text)
        catalog.enter_sets(folder, resolver, conditions, prompted)
        ladder.enter(folder, resolver, terms)

        monitor = stack.enter_context(Monitor(folder, shown))
        while True:  # again for a search's winner, and for each look of [settle]
            needs = needs_of(folder, plan, study.spec.keep_weights != "none")
            catalog.enter_runs(folder, resolver, plan)
            if settler.advance(monitor.say_once):
                plan = planned()
                continue
            needs = {run: need for run, need in needs.items() if run not in monitor.outcomes}
            to_ask = lacking(
                folder, [r for r in plan.prompted if r.entry.id not in monitor.outcomes]
            )
            if not needs and not to_ask:
                break
            with locks.held(folder.cache / "lock", seconds=-1):
                jobs = maker.jobs(needs) + PromptedJobs(folder).of_planned(to_ask)
            for job in jobs:
                folder.run(job.run).set_failure(None)
            monitor.expect(jobs)
            _prepare_requests(folder, to_ask, monitor)
            if study.spec.keep_weights == "best":
                monitor.after_each = Pruner(folder, plan, monitor.say).after
            with stop_on_signals(impatient=True) as stop:
                _execute(executor, folder, jobs, resolver, monitor, stop, wait, early)
            catalog.enter_again(folder, plan)
            summary.signal, summary.submitted = stop.signal, not wait
            if study.spec.settle and not wait:
                monitor.say("[settle] takes its next look when you run the study again.")
            if stop.is_set() or not wait:
                return summary
            if not (plan.undecided or study.spec.settle):
                break
            plan = planned()
        if not monitor.outcomes:
            monitor.say("Every run is up to date: nothing to train.")
    summary.problems = [*_problems(folder, plan, monitor), *settler.problems()]
    if study.spec.keep_weights == "best":
        Pruner(folder, plan, monitor.say).everywhere()
    discard_damaged(folder)
    return summary


def _prepare_requests(
    folder: Folder, to_ask: dict[PromptedRun, list[PairSet]], monitor: Monitor
) -> None:
    """Gives each endpoint's run the replies that the folder has, and says what is left to send."""
    paid, costs, reused = PaidReplies(folder), defaultdict(list), Counter[str]()
    for run, sets in to_ask.items():
        if endpoint := run.condition.recipe.endpoint:
            reused[run.condition.model] += paid.copy_to(run)
            costs[endpoint].append(cost_of(paid, run, sets))
        if run.condition.has_earlier_prompts:
            monitor.say_once(
                f"{run.condition.model} keeps an earlier release's default prompts, since this "
                "folder has replies to them. For today's prompts, give another --out."
            )
    for model, number in (+reused).items():
        monitor.say(f"{model}: reusing {number:,} of the folder's stored replies.")
    for endpoint, of_runs in costs.items():
        if any(cost.requests for cost in of_runs):
            monitor.say(f"Sending {cost_text(of_runs)} to {endpoint}.")


def _execute(
    executor: str,
    folder: Folder,
    jobs: list[Job],
    resolver: Resolver,
    monitor: Monitor,
    stop: Stop,
    wait: bool,
    early: list[WorkerProcess],
) -> None:
    spec = resolver.study.spec
    if served := [job for job in jobs if job.recipe.endpoint]:
        from seedwise.executors import endpoints

        endpoints.execute(folder, served, monitor, stop)
    jobs = [job for job in jobs if not job.recipe.endpoint]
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
    problems = {}
    for planned in plan.every:
        run, outcome = planned.entry.id, monitor.outcomes.get(planned.entry.id)
        if outcome and outcome.state == "failed":
            problems[run] = f"{planned.name} failed. {outcome.message}"
        elif planned.entry.condition.role != "trial":  # for a trial, to diverge is an answer
            record = folder.run(run).record()
            if record is None or record.state == "diverged":
                fate = f"{planned.name} {'diverged' if record else 'did not finish'}."
                problems[run] = " ".join([fate, *fp16_advice([record])])
    waiting = [f"{m} on {t} was not trained: {why}." for (m, t), why in plan.undecided.items()]
    return [*problems.values(), *waiting]
