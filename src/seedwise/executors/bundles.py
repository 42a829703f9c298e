"""Jobs for a cluster, in bundles of one task each. Orders and answers go through the study folder.

A submission's folder holds `N.json` for each bundle, and under `news/` whatever tasks have to tell.
"""

import os
import traceback
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Self

from pydantic import BaseModel

from seedwise.errors import SeedwiseError, StoreError
from seedwise.executors.pool import Pool
from seedwise.executors.progress import Monitor
from seedwise.jobs.job import Job, Outcome, record_failure, self_checks_for
from seedwise.spec.study import ComputeSpec
from seedwise.store import files
from seedwise.store.folder import Folder
from seedwise.version import __version__

# All is downloaded by now, and compute nodes are often offline.
ENVIRONMENT = {"HF_HUB_OFFLINE": "1"}
_CURE = "Run the study again."


class Bundle(BaseModel):
    """One task's work. Its thread count is fixed here, so the node that it gets changes nothing."""

    seedwise: str
    folder: Path
    compute: ComputeSpec
    jobs: list[Job]
    after: set[str]  # first stages and bias models that other bundles train

    @property
    def threads(self) -> int:
        assert self.compute.threads is not None
        return self.compute.threads


def bundled(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    size: int,
    threads_for: Callable[[Job], int],
) -> list[Bundle]:
    """Jobs share a bundle only if they take as many threads and can start at the same time."""
    runs = {job.run for job in jobs}

    def after(some: Iterable[Job]) -> set[str]:
        return {first.run for job in some for first in job.prerequisites} & runs

    groups: dict[tuple[bool, int], list[Job]] = defaultdict(list)
    for job in jobs:
        groups[bool(after([job])), threads_for(job)].append(job)
    path = folder.path.resolve()
    return [
        Bundle(
            seedwise=__version__,
            folder=path,
            compute=compute.model_copy(update={"threads": threads}),
            jobs=group[start : start + size],
            after=after(group[start : start + size]),
        )
        for (_, threads), group in sorted(groups.items())
        for start in range(0, len(group), size)
    ]


class Submission:
    def __init__(self, path: Path) -> None:
        self.path, self._news = path, path / "news"
        self.ended: dict[str, Outcome] = {}  # those that this process knows at first hand

    @classmethod
    def write(cls, home: Path, bundles: Sequence[Bundle]) -> Self:
        submission = cls(home.resolve() / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}")
        for index, bundle in enumerate(bundles):
            files.write_record(submission.path / f"{index}.json", bundle, durable=False)
        return submission

    def bundle(self, index: int) -> Bundle:
        bundle = files.read_record(self.path / f"{index}.json", Bundle, _CURE)
        if bundle is None:
            raise StoreError(
                f"{self.path} cannot be seen on {os.uname().nodename}. The study folder must be "
                "on a file system that every node mounts at the same path."
            )
        return bundle

    def tell(self, name: str, text: str = "") -> None:
        # On a full disk the news is lost, and whoever waits falls back on the runs' own files.
        with suppress(StoreError), files.replacing(self._news / name, durable=False) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def news(self) -> set[str]:
        try:
            return {path.name for path in self._news.iterdir()}
        except FileNotFoundError:
            return set()

    def told(self, name: str) -> str:
        try:
            return (self._news / name).read_text(encoding="utf-8")
        except (OSError, ValueError):
            return ""

    def outcome(self, run: str) -> Outcome | None:
        try:
            return self.ended.get(run) or Outcome.model_validate_json(self.told(run))
        except ValueError:
            return None

    def perform(self, index: int, stop: Event, watch: Callable[[], None] = lambda: None) -> None:
        """In the task: does the bundle's jobs that have no outcome yet, until `stop` is set."""
        bundle = self.bundle(index)
        self.tell(f"started-{index}")
        try:
            if bundle.seedwise != __version__:
                raise SeedwiseError(
                    f"It was planned by seedwise {bundle.seedwise}, but {os.uname().nodename} has "
                    f"{__version__}. Install one release everywhere and run it again."
                )
            for outcomes in _work_through(bundle, self.left(index), stop):
                for outcome in outcomes:
                    print(f"Run {outcome.run}: {outcome.state}.", outcome.message, *outcome.notes)
                    if outcome.state != "interrupted":
                        self._end(outcome)
                watch()
        except SeedwiseError as error:
            self.give_up(index, str(error), traceback.format_exc())

    def left(self, index: int) -> list[Job]:
        return [job for job in self.bundle(index).jobs if self.outcome(job.run) is None]

    def give_up(self, index: int, message: str, trace: str = "") -> None:
        print(message)
        folder = Folder(self.bundle(index).folder)
        for job in self.left(index):
            self._end(record_failure(folder, job, message, trace))

    def _end(self, outcome: Outcome) -> None:
        self.ended[outcome.run] = outcome
        self.tell(outcome.run, outcome.model_dump_json())


def _work_through(bundle: Bundle, jobs: list[Job], stop: Event) -> Iterator[list[Outcome]]:
    """A GPU is driven from a child process, which can be replaced after a CUDA error."""
    from seedwise.executors import in_process
    from seedwise.worker.device_setup import visible_devices

    folder, compute = Folder(bundle.folder), bundle.compute
    if (device := visible_devices(compute, self_checks_for(jobs))[0]).startswith("cuda"):
        return Pool(folder, compute, print, [device]).work_through(jobs, stop)
    return in_process.work_through(folder, jobs, compute, stop, print)


class Task:
    """A bundle that is with the scheduler, as the command that waits for it sees it."""

    def __init__(self, submission: Submission, index: int, jobs: Sequence[Job]) -> None:
        self.submission, self.index = submission, index
        self.jobs = list(jobs)  # those that the monitor has no outcome for yet

    def conclude(self, folder: Folder, monitor: Monitor, death: str | None) -> None:
        """The task is over. `death` says how it died; None if it was asked to stop."""
        for job in self.jobs:
            outcome = self.submission.outcome(job.run) or result_of(folder, job)
            if outcome is None and death is not None:
                outcome = record_failure(folder, job, death)
            monitor.ended(outcome or Outcome(run=job.run, state="interrupted"))
        self.jobs = []


def report(tasks: Sequence[Task], monitor: Monitor) -> None:
    """Passes on outcomes and progress, with one look at each submission and none at queued runs."""
    news = {submission: submission.news() for submission in {task.submission for task in tasks}}
    started = [task for task in tasks if f"started-{task.index}" in news[task.submission]]
    for task in started:
        for job in list(task.jobs):
            if job.run in news[task.submission] and (outcome := task.submission.outcome(job.run)):
                task.jobs.remove(job)
                monitor.ended(outcome)
    monitor.look_at(job for task in started for job in task.jobs)


def result_of(folder: Folder, job: Job) -> Outcome | None:
    """What the run's own files say, if they leave nothing for the job to do."""
    run = folder.run(job.run)
    with suppress(files.DamagedFileError):
        if (record := run.record()) is not None:
            wanted = {prepared.fingerprint for prepared in job.evaluate}
            if record.state == "diverged" or wanted <= run.evaluated():
                return Outcome(run=job.run, state=record.state)
    return None
