"""Groups jobs into bundles, and runs one bundle in each task of a cluster.

The command and its tasks communicate through a submission's folder, inside the study folder. It
holds `N.json` for each bundle, and a file under `news/` for each message, such as a run's outcome.
"""

import os
import traceback
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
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

# Everything is downloaded by now, and compute nodes are often offline.
ENVIRONMENT = {"HF_HUB_OFFLINE": "1"}


class Bundle(BaseModel):
    """One task's work. The thread count is fixed here, so results do not depend on the node."""

    seedwise: str
    folder: Path
    compute: ComputeSpec
    jobs: list[Job]
    after: set[str]  # first stages, bias models and folds that other bundles train
    stage: int = 0  # how many bundles must run in turn before this one

    @property
    def threads(self) -> int:
        assert self.compute.threads is not None
        return self.compute.threads


def make_bundles(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    size: int,
    threads_for: Callable[[Job], int],
) -> list[Bundle]:
    """Group jobs that take the same number of threads and can start at the same time."""
    runs = {job.run for job in jobs}

    def prerequisites(group: Iterable[Job]) -> set[str]:
        return {prerequisite.run for job in group for prerequisite in job.prerequisites} & runs

    def stage_of(job: Job) -> int:
        return max((1 + stage_of(p) for p in job.prerequisites if p.run in runs), default=0)

    groups: dict[tuple[int, int], list[Job]] = defaultdict(list)
    for job in jobs:
        groups[stage_of(job), threads_for(job)].append(job)
    return [
        Bundle(
            seedwise=__version__,
            folder=folder.path.resolve(),
            compute=compute.model_copy(update={"threads": threads}),
            jobs=group[start : start + size],
            after=prerequisites(group[start : start + size]),
            stage=stage,
        )
        for (stage, threads), group in sorted(groups.items())
        for start in range(0, len(group), size)
    ]


class Submission:
    """The folder of the bundles that were submitted together, and of their tasks' messages."""

    def __init__(self, path: Path) -> None:
        self.path, self._messages = path, path / "news"
        self.outcomes: dict[str, Outcome] = {}  # known to this process without reading a message

    @classmethod
    def write(cls, home: Path, bundles: Sequence[Bundle]) -> Self:
        """Create a new submission folder under `home`, with one file for each bundle."""
        submission = cls(home.resolve() / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}")
        for index, bundle in enumerate(bundles):
            files.write_record(submission.path / f"{index}.json", bundle, durable=False)
        return submission

    def bundle(self, index: int) -> Bundle:
        bundle = files.read_record(self.path / f"{index}.json", Bundle, "Run the study again.")
        if bundle is None:
            raise StoreError(
                f"{self.path} cannot be seen on {os.uname().nodename}. The study folder must be "
                "on a file system that every node mounts at the same path."
            )
        return bundle

    def write_message(self, name: str, text: str = "") -> None:
        # On a full disk the message is lost, and the waiting command reads the runs' files instead.
        with suppress(StoreError):
            files.write_bytes(self._messages / name, text.encode())

    def message_names(self) -> set[str]:
        try:
            return {path.name for path in self._messages.iterdir()}
        except FileNotFoundError:
            return set()

    def read_message(self, name: str) -> str:
        try:
            return (self._messages / name).read_text(encoding="utf-8")
        except (OSError, ValueError):
            return ""

    def outcome(self, run: str) -> Outcome | None:
        try:
            return self.outcomes.get(run) or Outcome.model_validate_json(self.read_message(run))
        except ValueError:
            return None

    def run_bundle(self, index: int, stop: Event, poll: Callable[[], None] = lambda: None) -> None:
        """Do a bundle's unfinished jobs until `stop` is set. A task calls this on its node."""
        bundle = self.bundle(index)
        self.write_message(f"started-{index}")
        try:
            if bundle.seedwise != __version__:
                raise SeedwiseError(
                    f"The run was planned by seedwise {bundle.seedwise}, but {os.uname().nodename} "
                    f"has {__version__}. Install one release on all nodes, and run the study again."
                )
            for outcomes in _work_through(bundle, self.unfinished_jobs(index), stop):
                for outcome in outcomes:
                    print(f"Run {outcome.run}: {outcome.state}.", outcome.message, *outcome.notes)
                    if outcome.state != "interrupted":
                        self._add_outcome(outcome)
                poll()
        except SeedwiseError as error:
            self.fail_unfinished_jobs(index, str(error), traceback.format_exc())

    def unfinished_jobs(self, index: int) -> list[Job]:
        return [job for job in self.bundle(index).jobs if self.outcome(job.run) is None]

    def fail_unfinished_jobs(self, index: int, message: str, trace: str = "") -> None:
        print(message)
        folder = Folder(self.bundle(index).folder)
        for job in self.unfinished_jobs(index):
            self._add_outcome(record_failure(folder, job, message, trace))

    def _add_outcome(self, outcome: Outcome) -> None:
        self.outcomes[outcome.run] = outcome
        self.write_message(outcome.run, outcome.model_dump_json())


def _work_through(bundle: Bundle, jobs: list[Job], stop: Event) -> Iterator[list[Outcome]]:
    """Do the jobs. A GPU gets a child process, which can be replaced after a CUDA error."""
    from seedwise.executors import in_process
    from seedwise.worker.device_setup import visible_devices

    folder, compute = Folder(bundle.folder), bundle.compute
    if (device := visible_devices(compute, self_checks_for(jobs))[0]).startswith("cuda"):
        return Pool(folder, compute, print, [device]).work_through(jobs, stop)
    return in_process.work_through(folder, jobs, compute, stop, print)


@dataclass(eq=False)
class Task:
    """A submitted bundle, as the waiting command sees it."""

    submission: Submission
    index: int
    jobs: list[Job]  # those that the monitor has no outcome for yet

    def finish(self, folder: Folder, monitor: Monitor, failure: str | None) -> None:
        """Give each job of an ended task an outcome. `failure` is None if the task was stopped."""
        for job in self.jobs:
            outcome = self.submission.outcome(job.run) or _stored_outcome(folder, job)
            if outcome is None and failure is not None:
                outcome = record_failure(folder, job, failure)
            monitor.add_outcome(outcome or Outcome(run=job.run, state="interrupted"))
        self.jobs = []


def update_monitor(tasks: Sequence[Task], monitor: Monitor) -> None:
    """Pass new outcomes and progress to the monitor, without reading any queued run's files."""
    submissions = {task.submission for task in tasks}
    messages = {submission: submission.message_names() for submission in submissions}
    started = [task for task in tasks if f"started-{task.index}" in messages[task.submission]]
    for task in started:
        for job in [job for job in task.jobs if job.run in messages[task.submission]]:
            if outcome := task.submission.outcome(job.run):
                task.jobs.remove(job)
                monitor.add_outcome(outcome)
    monitor.refresh(job for task in started for job in task.jobs)


def _stored_outcome(folder: Folder, job: Job) -> Outcome | None:
    """Read the outcome from the run's files. None if the job still has work to do."""
    run = folder.run(job.run)
    with suppress(files.DamagedFileError):
        if (record := run.record()) is not None:
            wanted = {prepared.fingerprint for prepared in job.evaluate}
            if record.state == "diverged" or wanted <= run.evaluated():
                return Outcome(run=job.run, state=record.state)
    return None
