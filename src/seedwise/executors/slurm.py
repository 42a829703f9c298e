"""The Slurm executor. It submits bundles as job arrays, which continue if the command ends."""

import os
import shlex
import signal
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel

from seedwise.errors import StoreError
from seedwise.executors import sbatch
from seedwise.executors.bundles import Bundle, Submission, Task, make_bundles, update_monitor
from seedwise.executors.progress import Monitor
from seedwise.executors.sbatch import QueueState, SlurmError
from seedwise.jobs.job import Job
from seedwise.jobs.signals import Stop, stop_on_signals
from seedwise.spec.study import ComputeSpec, SlurmSpec
from seedwise.store import files, locks
from seedwise.store.folder import Folder
from seedwise.wording import count

RECEIPT = "submitted.json"
_QUERY_SECONDS = 30.0  # the longest pause between queries of the queue; it is shorter at first
_ORDINARY_WAITS = {"None", "Priority", "Resources", "Dependency", "BeginTime", "JobArrayTaskLimit"}
_ADVICE_BY_STATE = {
    "OUT_OF_MEMORY": " Ask for more `mem` in slurm.options.",
    "TIMEOUT": (
        " The job could not save a checkpoint and requeue in time. Raise slurm.warning_seconds."
    ),
}


class Receipt(BaseModel):
    """The ids that Slurm gave to a submission's tasks."""

    batch: Path  # the submission's folder, so that a copied study does not take the original's jobs
    user: int
    ids: list[str]  # by bundle


@dataclass(eq=False)
class _SlurmTask(Task):
    id: str
    user: int

    @property
    def array(self) -> str:
        """The id of the job array that this task belongs to."""
        return self.id.partition("_")[0]

    @property
    def log(self) -> Path:
        return self.submission.path / f"{self.id}_0_log.out"


def execute(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    slurm: SlurmSpec,
    monitor: Monitor,
    stop: Stop,
    wait: bool,
) -> None:
    """Submit the jobs that Slurm does not have yet. With `wait`, follow them until they end."""
    home = (folder.cache / "slurm").resolve()
    sbatch.require(slurm, home)
    threads_for = partial(sbatch.threads_for, compute=compute, slurm=slurm)
    with locks.held(home / "lock", seconds=-1):
        tasks = _adopt_queued_tasks(home, jobs, slurm)
        taken = {job.run for task in tasks for job in task.jobs}
        if taken:
            monitor.say(
                f"Slurm already has {count(len(taken), 'run')}, which will not be submitted again."
            )
        new = [job for job in jobs if job.run not in taken]
        if bundles := make_bundles(folder, new, compute, slurm.runs_per_job, threads_for):
            _submit(home, bundles, slurm, tasks, monitor, stop)
    if wait:
        _wait_for_tasks(folder, tasks, slurm, monitor, stop)
    if arrays := dict.fromkeys(task.array for task in tasks if task.jobs):
        monitor.say(
            "The jobs keep running without this command.\n"
            f"  To check:  seedwise status {shlex.quote(str(folder.path))}\n"
            f"  To cancel: scancel {' '.join(arrays)}\n"
            "  To follow them, or to get the report when they are done, run the study again."
        )


def _adopt_queued_tasks(home: Path, jobs: Sequence[Job], slurm: SlurmSpec) -> list[_SlurmTask]:
    """Find the tasks that an earlier command queued, and that will do some of `jobs` in full."""
    receipts = []
    for path in sorted(home.glob(f"*/{RECEIPT}"), reverse=True):
        with suppress(StoreError):  # at worst a run is queued twice, and trained once
            receipt = files.read_record(path, Receipt, "")
            if receipt and receipt.batch == path.parent:
                receipts.append(receipt)
    if not receipts:
        return []
    statuses = sbatch.read_queue({receipt.user for receipt in receipts}, slurm)
    wanted, adopted = {job.run: job for job in jobs}, []
    for receipt in receipts:
        submission = Submission(receipt.batch)
        alive = [name for name in receipt.ids if name in statuses and not statuses[name].is_over]
        if not alive and receipt.user == os.getuid():
            files.remove(submission.path / RECEIPT)  # Slurm may give these ids to other jobs
        # A task that was cancelled a moment ago is COMPLETING.
        for name in (name for name in alive if statuses[name].state != "COMPLETING"):
            index = receipt.ids.index(name)
            with suppress(StoreError):
                unfinished = submission.unfinished_jobs(index)
                if covered := [job.run for job in unfinished if _covers(job, wanted.get(job.run))]:
                    taken = [wanted.pop(run) for run in covered]
                    adopted.append(_SlurmTask(submission, index, taken, name, receipt.user))
    return adopted


def _covers(earlier: Job, job: Job | None) -> bool:
    """Whether the earlier job trains and scores everything that `job` would."""
    if job is None or (job.trains and not earlier.trains):
        return False
    return {s.fingerprint for s in job.evaluate} <= {s.fingerprint for s in earlier.evaluate}


def _submit(
    home: Path,
    bundles: list[Bundle],
    slurm: SlurmSpec,
    tasks: list[_SlurmTask],
    monitor: Monitor,
    stop: Stop,
) -> None:
    """Submit an array for each stage and thread count, and add the new tasks to `tasks`.

    An array that is larger than the cluster allows is split.
    """
    max_size, name = sbatch.max_array_size(slurm), f"seedwise-{bundles[0].folder.name}"
    stages = Counter(bundle.stage for bundle in bundles)
    for (stage, threads), same_kind in groupby(bundles, lambda b: (b.stage, b.threads)):
        group = list(same_kind)
        for part in (group[start : start + max_size] for start in range(0, len(group), max_size)):
            if stop.is_set():
                return
            first_stages = set().union(*(bundle.after for bundle in part))
            after = {t.array for t in tasks if any(job.run in first_stages for job in t.jobs)}
            parallel = max(1, slurm.parallel * len(part) // stages[stage])
            settings = sbatch.submitit_parameters(slurm, name, threads, parallel, sorted(after))
            submission = Submission.write(home, part)
            function = partial(_in_job, requeues=slurm.requeues)
            try:
                ids = sbatch.submit(submission.path, settings, function, len(part))
            except SlurmError as error:
                files.remove(submission.path)
                kept = " Jobs that are already in the queue stay there, and are not queued twice."
                raise SlurmError(
                    f"{error}\nCheck slurm.options. If there are too many jobs, raise "
                    f"slurm.runs_per_job.{kept if tasks else ''}"
                ) from error
            receipt = Receipt(batch=submission.path, user=os.getuid(), ids=ids)
            files.write_record(submission.path / RECEIPT, receipt)
            for index, bundle in enumerate(part):
                tasks.append(_SlurmTask(submission, index, bundle.jobs, ids[index], receipt.user))
            monitor.say(
                f"Slurm job {tasks[-1].array}: {count(len(part), 'task')}, "
                f"{count(threads, 'thread')} per run. Logs: {submission.path}"
            )


def _wait_for_tasks(
    folder: Folder, tasks: list[_SlurmTask], slurm: SlurmSpec, monitor: Monitor, stop: Stop
) -> None:
    began = next_query = time.monotonic()
    while (tasks := [task for task in tasks if task.jobs]) and not stop.is_set():
        update_monitor(tasks, monitor)
        if (now := time.monotonic()) >= next_query:
            next_query = now + min(_QUERY_SECONDS, 2 + (now - began) / 20)
            for notice in _check_queue(folder, tasks, slurm, monitor):
                if not stop.is_set():
                    monitor.say_once(notice)
        stop.wait(1)


def _check_queue(
    folder: Folder, tasks: list[_SlurmTask], slurm: SlurmSpec, monitor: Monitor
) -> list[str]:
    """Finish the tasks that have ended, and return notices for the user about the others."""
    try:
        statuses = sbatch.read_queue({task.user for task in tasks}, slurm)
    except SlurmError as error:  # controllers restart, and jobs outlive that
        return [f"Slurm does not answer; still waiting. {error}"]
    notices = []
    for task in tasks:
        status = statuses.get(task.id)
        if status is None or status.is_over:
            if task.jobs:
                task.finish(folder, monitor, _describe_failure(task, status))
        elif status.state == "PENDING" and status.reason not in _ORDINARY_WAITS:
            notices.append(f"Slurm job {task.array} is pending: {status.reason}.")
    return notices


def _describe_failure(task: _SlurmTask, status: QueueState | None) -> str | None:
    """Say why a task ended without a result. None if it was cancelled or preempted."""
    if status is not None and status.state in ("CANCELLED", "PREEMPTED"):
        return None
    how = f"ended as {status.state}" if status else "left the queue"
    text = f"Slurm job {task.id} {how} without a result."
    text += _ADVICE_BY_STATE.get(status.state, "") if status else ""
    try:
        with task.log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            lines = log.read().decode(errors="replace").splitlines()[-5:]
    except OSError:
        if status is None:  # Slurm at once forgets an array's task that is cancelled in the queue
            return None
        return f"{text} The job wrote no log. Check that the nodes can write to {task.log.parent}."
    return "\n  ".join([f"{text} The end of {task.log}:", *lines])


def _in_job(directory: str, index: int, requeues: int) -> None:
    """Run one bundle inside a Slurm job, and requeue the job before its time limit.

    submitit's signal handlers are not used, since they requeue without waiting for a checkpoint.
    """
    import submitit

    submission = Submission(Path(directory))
    with stop_on_signals() as stop:
        submission.run_bundle(index, stop)
        if stop.signal in (signal.SIGUSR1, signal.SIGUSR2) and submission.unfinished_jobs(index):
            requeued = int(submission.read_message(f"requeued-{index}") or 0)
            try:
                if requeued >= requeues:
                    raise SlurmError(
                        f"The job was requeued {count(requeued, 'time')}, which is the limit in "
                        "slurm.requeues."
                    )
                submission.write_message(f"requeued-{index}", str(requeued + 1))
                print("Checkpointed on Slurm's warning signal; requeueing.")
                sbatch.run_command("scontrol", "requeue", submitit.JobEnvironment().job_id)
            except SlurmError as error:
                advice = "Run the study again to resume from the last checkpoint."
                message = f"The Slurm job reached the time limit. {advice} {error}"
                submission.fail_unfinished_jobs(index, message)
    outcomes = [submission.outcome(job.run) for job in submission.bundle(index).jobs]
    if any(outcome is None or outcome.state == "failed" for outcome in outcomes):
        raise SystemExit(1)  # for sacct, and for mail on failure
