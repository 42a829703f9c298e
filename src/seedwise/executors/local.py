"""The local executor: a pool of workers, and this process for jobs that cannot leave it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from seedwise.executors.pool import Pool
from seedwise.executors.progress import Monitor
from seedwise.executors.worker_process import WorkerProcess
from seedwise.jobs.job import Job
from seedwise.jobs.signals import Stop
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder


def execute(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    monitor: Monitor,
    stop: Stop,
    callables: dict[str, Callable[..., Any]] | None = None,
    early: list[WorkerProcess] | None = None,
) -> None:
    """Run the jobs in worker processes, and then those that must run in this process."""
    if for_workers := [job for job in jobs if not job.needs_caller]:
        pool = Pool(folder, compute, monitor.say_once, early=early)
        with closing(pool.work_through(for_workers, stop)) as work:
            for outcomes in work:
                for outcome in outcomes:
                    monitor.add_outcome(outcome)
                monitor.refresh(pool.active())
    if for_caller := [job for job in jobs if job.needs_caller]:
        from seedwise.executors.in_process import work_through

        work = work_through(folder, for_caller, compute, stop, monitor.say_once, callables)
        for outcomes in work:
            for outcome in outcomes:
                monitor.add_outcome(outcome)
            monitor.refresh(for_caller)
