"""The Slurm executor: job arrays of bundles, which go on whether or not a command follows them."""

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
from seedwise.executors.bundles import Bundle, Submission, Task, bundled, report
from seedwise.executors.progress import Monitor
from seedwise.executors.sbatch import QueueState, SlurmError
from seedwise.jobs.job import Job
from seedwise.jobs.signals import Stop, stop_on_signals
from seedwise.spec.study import ComputeSpec, SlurmSpec
from seedwise.store import files, locks
from seedwise.store.folder import Folder

RECEIPT = "submitted.json"
_ASK_SECONDS = 30.0  # the longest pause between questions to Slurm; young jobs get shorter ones
_ORDINARY_WAITS = {"None", "Priority", "Resources", "Dependency", "BeginTime", "JobArrayTaskLimit"}
_CURES = {
    "OUT_OF_MEMORY": " Ask for more `mem` in slurm.options.",
    "TIMEOUT": " It could not checkpoint and requeue in time: raise slurm.warning_seconds.",
}


class Receipt(BaseModel):
    batch: Path  # its folder, so that a copy of a study does not take the original's jobs
    user: int
    ids: list[str]  # by bundle


@dataclass(eq=False)
class _Queued:
    task: Task
    id: str
    user: int

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    @property
    def log(self) -> Path:
        return self.task.submission.path / f"{self.id}_0_log.out"


def execute(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    slurm: SlurmSpec,
    monitor: Monitor,
    stop: Stop,
    wait: bool,
) -> None:
    home = (folder.cache / "slurm").resolve()
    sbatch.require(slurm, home)
    threads_for = partial(sbatch.threads_for, compute=compute, slurm=slurm)
    with locks.held(home / "lock", seconds=-1):
        queued = _adopt(home, jobs, slurm)
        taken = {job.run for each in queued for job in each.task.jobs}
        if taken:
            monitor.say(f"{len(taken):,} run(s) are with Slurm already, and stay as submitted.")
        new = [job for job in jobs if job.run not in taken]
        bundles = bundled(folder, new, compute, slurm.runs_per_job, threads_for)
        if bundles:
            _submit(home, bundles, slurm, queued, monitor, stop)
    if wait:
        _follow(folder, queued, slurm, monitor, stop)
    if queued := [each for each in queued if each.task.jobs]:
        monitor.say(
            "The jobs go on without this command.\n"
            f"  To look:   seedwise status {shlex.quote(str(folder.path))}\n"
            f"  To cancel: scancel {' '.join(dict.fromkeys(each.array for each in queued))}\n"
            "  To follow them, or to get the report when they are done, run the study again."
        )


def _adopt(home: Path, jobs: Sequence[Job], slurm: SlurmSpec) -> list[_Queued]:
    """Tasks that an earlier command queued, and that will do all that some of `jobs` ask."""
    receipts = []
    for path in sorted(home.glob(f"*/{RECEIPT}"), reverse=True):
        with suppress(StoreError):  # at worst a run is queued twice, and trained once
            receipt = files.read_record(path, Receipt, "")
            if receipt and receipt.batch == path.parent:
                receipts.append(receipt)
    if not receipts:
        return []
    standings = sbatch.queue({receipt.user for receipt in receipts}, slurm)
    wanted, adopted = {job.run: job for job in jobs}, []
    for receipt in receipts:
        submission = Submission(receipt.batch)
        alive = [name for name in receipt.ids if name in standings and not standings[name].is_over]
        if not alive and receipt.user == os.getuid():
            files.remove(submission.path / RECEIPT)  # Slurm may give these ids to other jobs
        # A task that was cancelled a moment ago is COMPLETING.
        for name in (name for name in alive if standings[name].state != "COMPLETING"):
            index = receipt.ids.index(name)
            with suppress(StoreError):
                same = [job for job in submission.left(index) if _covers(job, wanted.get(job.run))]
                if same:
                    task = Task(submission, index, [wanted.pop(job.run) for job in same])
                    adopted.append(_Queued(task, name, receipt.user))
    return adopted


def _covers(earlier: Job, job: Job | None) -> bool:
    if job is None or (job.trains and not earlier.trains):
        return False
    return {s.fingerprint for s in job.evaluate} <= {s.fingerprint for s in earlier.evaluate}


def _submit(
    home: Path,
    bundles: list[Bundle],
    slurm: SlurmSpec,
    queued: list[_Queued],
    monitor: Monitor,
    stop: Stop,
) -> None:
    """One array for each stage and thread count, cut to the largest that the cluster takes."""
    most, name = sbatch.largest_array(slurm), f"seedwise-{bundles[0].folder.name}"
    stages = Counter(bool(bundle.after) for bundle in bundles)
    for (stage, threads), alike in groupby(bundles, lambda b: (bool(b.after), b.threads)):
        group = list(alike)
        for part in (group[start : start + most] for start in range(0, len(group), most)):
            if stop.is_set():
                return
            first_stages = set().union(*(bundle.after for bundle in part))
            after = {q.array for q in queued if any(j.run in first_stages for j in q.task.jobs)}
            parallel = max(1, slurm.parallel * len(part) // stages[stage])
            settings = sbatch.parameters(slurm, name, threads, parallel, sorted(after))
            submission = Submission.write(home, part)
            task = partial(_in_job, requeues=slurm.requeues)
            try:
                ids = sbatch.submit(submission.path, settings, task, len(part))
            except SlurmError as error:
                files.remove(submission.path)
                kept = " Jobs that are queued already stay, and are not queued twice."
                raise SlurmError(
                    f"{error}\nCheck slurm.options. If there are too many jobs, raise "
                    f"slurm.runs_per_job.{kept if queued else ''}"
                ) from error
            receipt = Receipt(batch=submission.path, user=os.getuid(), ids=ids)
            files.write_record(submission.path / RECEIPT, receipt)
            for index, bundle in enumerate(part):
                queued.append(
                    _Queued(Task(submission, index, bundle.jobs), ids[index], receipt.user)
                )
            monitor.say(
                f"Slurm job {queued[-1].array}: {len(part):,} task(s), {threads} thread(s) a run. "
                f"Logs: {submission.path}"
            )


def _follow(
    folder: Folder, queued: list[_Queued], slurm: SlurmSpec, monitor: Monitor, stop: Stop
) -> None:
    began = ask_at = time.monotonic()
    said: set[str] = set()
    while (queued := [each for each in queued if each.task.jobs]) and not stop.is_set():
        report([each.task for each in queued], monitor)
        if (now := time.monotonic()) >= ask_at:
            ask_at = now + min(_ASK_SECONDS, 2 + (now - began) / 20)
            for text in _ask(folder, queued, slurm, monitor):
                if text not in said and not stop.is_set():
                    said.add(text)
                    monitor.say(text)
        stop.wait(1)


def _ask(folder: Folder, queued: list[_Queued], slurm: SlurmSpec, monitor: Monitor) -> list[str]:
    """Concludes the tasks that are over. Returns what the user should know about the others."""
    try:
        standings = sbatch.queue({each.user for each in queued}, slurm)
    except SlurmError as error:  # controllers restart, and jobs outlive that
        return [f"Slurm does not answer; still waiting. {error}"]
    remarks = []
    for each in queued:
        standing = standings.get(each.id)
        if standing is None or standing.is_over:
            if each.task.jobs:
                each.task.conclude(folder, monitor, _death(each, standing))
        elif standing.state == "PENDING" and standing.reason not in _ORDINARY_WAITS:
            remarks.append(f"Slurm job {each.array} is pending: {standing.reason}.")
    return remarks


def _death(each: _Queued, standing: QueueState | None) -> str | None:
    if standing is not None and standing.state in ("CANCELLED", "PREEMPTED"):
        return None
    how = f"ended as {standing.state}" if standing else "left the queue"
    text = f"Slurm job {each.id} {how} without a result."
    text += _CURES.get(standing.state, "") if standing else ""
    try:
        with each.log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            lines = log.read().decode(errors="replace").splitlines()[-5:]
    except OSError:
        if standing is None:  # Slurm forgets at once an array's tasks that are cancelled unstarted
            return None
        return f"{text} It wrote no log. Do the nodes see {each.log.parent}?"
    return "\n  ".join([f"{text} The end of {each.log}:", *lines])


def _in_job(directory: str, index: int, requeues: int) -> None:
    """What a task runs. submitit's own handlers would requeue without waiting for a checkpoint."""
    import submitit

    submission = Submission(Path(directory))
    with stop_on_signals() as stop:
        submission.perform(index, stop)
        if stop.signal in (signal.SIGUSR1, signal.SIGUSR2) and submission.left(index):
            times = int(submission.told(f"requeued-{index}") or 0)
            try:
                if times >= requeues:
                    raise SlurmError(f"It was requeued {times} time(s), as slurm.requeues allows.")
                submission.tell(f"requeued-{index}", str(times + 1))
                print("Checkpointed on Slurm's warning signal; requeueing.")
                sbatch.command("scontrol", "requeue", submitit.JobEnvironment().job_id)
            except SlurmError as error:
                cure = "Run the study again, and it goes on from its checkpoint."
                submission.give_up(index, f"Its job reached the time limit. {cure} {error}")
    outcomes = [submission.outcome(job.run) for job in submission.bundle(index).jobs]
    if any(outcome is None or outcome.state == "failed" for outcome in outcomes):
        raise SystemExit(1)  # for sacct, and for mail on failure
