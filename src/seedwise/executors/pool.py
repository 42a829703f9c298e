"""Worker processes on one machine: one for each GPU, or for each share of the CPU's cores."""

import json
import queue
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import asdict
from threading import Event
from typing import Any

from seedwise import processes
from seedwise.errors import SpecError
from seedwise.executors.devices import Devices
from seedwise.executors.worker_process import Message, WorkerProcess, kill_unused
from seedwise.jobs import resources
from seedwise.jobs.job import (
    Job,
    Outcome,
    out_of_memory_message,
    record_failure,
    self_checks_for,
    torch_job_count,
)
from seedwise.spec.recipe import Recipe
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

_ATTEMPTS = 3  # for a job whose worker dies, or runs out of memory
_BUSY_SECONDS = 1.0  # before trying again a run that another command has locked


class Pool:
    """Hands jobs to workers on `devices`, or else on all devices that a worker finds.

    `early` lists workers that have been started already.
    """

    def __init__(
        self,
        folder: Folder,
        compute: ComputeSpec,
        say: Callable[[str], None],
        devices: Sequence[str] = (),
        early: list[WorkerProcess] | None = None,
    ) -> None:
        self._folder, self._compute, self._say = folder, compute, say
        self._devices = Devices(list(devices), say)
        self._inbox: queue.Queue[Message] = queue.Queue()
        self._processes: list[WorkerProcess] = []
        self._early = early or []
        self._self_checks: list[str] | None = None
        self._waiting: dict[str, Job] = {}
        self._new_outcomes: list[Outcome] = []
        self._not_before: dict[str, float] = {}
        self._attempts: Counter[str] = Counter()
        self._cores, self._memory = resources.cores(), resources.free_memory()
        self._max_cpu_workers = compute.side_by_side or self._cores
        self._last_round_size = 0  # 0 unless the last round would use at most half of the cores

    def work_through(
        self, jobs: Sequence[Job], stop: Event
    ) -> Generator[list[Outcome], None, None]:
        """Do the jobs. Yields often, with the outcomes that are new since the last yield."""
        self._waiting, self._self_checks = {job.run: job for job in jobs}, self_checks_for(jobs)
        if self._compute.side_by_side is None and len(jobs) % self._cores <= self._cores // 2:
            self._last_round_size = len(jobs) % self._cores
        try:
            if not self._devices.in_use:
                users = torch_job_count(job.recipe for job in jobs) or len(jobs)
                self._find_devices(stop, with_spare=users > 1 and self._max_cpu_workers > 1)
            while self.active() or (self._waiting and not stop.is_set()):
                for process in self._processes:
                    if stop.is_set() or process.device not in (None, *self._devices.in_use):
                        process.ask_to_stop()
                if not stop.is_set():
                    self._assign_jobs()
                kill_unused(self._early, keep=self._last_round_size if self._is_cpu else 0)
                with suppress(queue.Empty):
                    self._handle_message(*self._inbox.get(timeout=0.2), stop.is_set())
                outcomes, self._new_outcomes = self._new_outcomes, []
                yield outcomes
        finally:
            for process in self._processes:  # idle by now, unless the user insists on ending
                process.kill()

    def active(self) -> list[Job]:
        """Return the jobs that workers have received and not yet finished."""
        return [job for process in self._processes for job in process.jobs.values()]

    @property
    def _is_cpu(self) -> bool:
        return self._devices.in_use == ["cpu"]

    def _spawn(self) -> WorkerProcess:
        self_checks = self._self_checks
        if self._is_cpu:  # there a worker can import torch later, if a job turns out to need it
            unshared = (job for job in self._waiting.values() if not job.recipe.shares_torch_work)
            self_checks = self_checks_for(unshared)
        process = self._early.pop() if self._early else WorkerProcess(self_checks is not None)
        process.start_listening(self._inbox)
        directory = str(self._folder.path.resolve())
        process.send(json.dumps([directory, self._compute.model_dump(), self_checks]))
        self._processes.append(process)
        return process

    def _find_devices(self, stop: Event, with_spare: bool) -> None:
        """Ask a worker which devices there are, since only workers load torch."""
        for _ in range(1 + with_spare):
            self._spawn()
        crashes = 0
        while not self._devices.in_use and not stop.is_set():
            process, message = self._inbox.get()
            if message is None:
                self._processes.remove(process)
                if (crashes := crashes + 1) >= _ATTEMPTS:
                    raise SpecError(
                        "Workers cannot start; the reason is above. Check the installation."
                    )
                self._spawn()
            elif "error" in message:
                raise SpecError(message["error"])
            else:
                self._devices.in_use = message["devices"]

    def _assign_jobs(self) -> None:
        now, active = time.monotonic(), {job.run for job in self.active()}
        for job in list(self._waiting.values()):
            is_blocked = any(
                prerequisite.run in self._waiting or prerequisite.run in active
                for prerequisite in job.prerequisites
            )
            if is_blocked or self._not_before.get(job.run, 0) > now:
                continue
            cards = self._devices.untried(job.run) or self._devices.in_use
            process = self._worker_on_cpu(job) if self._is_cpu else self._worker_on_gpu(job, cards)
            if process is not None:
                process.jobs[job.run] = self._waiting.pop(job.run)
                process.send(job.model_dump_json())
                active.add(job.run)
            elif cards == self._devices.in_use:  # there is no room anywhere
                return

    def _worker_on_cpu(self, job: Job) -> WorkerProcess | None:
        """Return a worker for the job, or None if too few cores or too little memory are free."""
        concurrent = [*self.active(), job]
        threads = sum(resources.threads_for(other, self._compute) for other in concurrent)
        fits = threads <= self._cores or self._compute.side_by_side is not None
        fits &= len(concurrent) <= self._max_cpu_workers
        # The last jobs share the cores, so that no core is idle. That changes no result.
        if len(self._waiting) <= self._last_round_size and threads == len(concurrent):
            fits |= len(concurrent) <= self._cores + self._last_round_size
        fits &= sum(other.memory for other in concurrent) <= self._memory
        if len(concurrent) > 1 and not fits:
            return None
        idle = (process for process in self._processes if not process.jobs)
        return self._assign_device(next(idle, None), "cpu")

    def _worker_on_gpu(self, job: Job, cards: list[str]) -> WorkerProcess | None:
        worker_by_card = {process.device: process for process in self._processes}
        loads = {
            card: len(worker_by_card[card].jobs) if card in worker_by_card else 0 for card in cards
        }
        device = min(loads, key=lambda name: loads[name])
        if loads[device] >= resources.side_by_side_on_gpu(job, self._compute):
            return None
        return self._assign_device(worker_by_card.get(device) or worker_by_card.get(None), device)

    def _assign_device(self, process: WorkerProcess | None, device: str) -> WorkerProcess:
        """Return the worker, or a new one, after giving it the device if it has none yet."""
        process = process or self._spawn()
        if process.device is None:
            process.device = device
            lowered = {name: asdict(limit) for name, limit in self._devices.lowered[device].items()}
            process.send(json.dumps([device, lowered]))
        return process

    def _handle_message(
        self, process: WorkerProcess, message: dict[str, Any] | None, stopping: bool
    ) -> None:
        if message is None:
            self._processes.remove(process)
            if process.device and not stopping:
                self._handle_exit(process, process.device)
        elif "say" in message:
            self._say(message["say"])
        elif "started" in message:
            process.paths[message["started"]] = message["path"]
        elif "fault" in message or "unusable" in message:
            process.exit_message = message
        elif "run" in message and process.device:
            self._handle_outcome(process, process.device, Outcome(**message), stopping)

    def _handle_outcome(
        self, process: WorkerProcess, device: str, outcome: Outcome, stopping: bool
    ) -> None:
        job = process.jobs.pop(outcome.run)
        process.paths.pop(job.run, None)
        if outcome.state == "busy":
            if job.run not in self._not_before:
                self._say(f"{job.name}: another process is working on this run. Waiting.")
            self._not_before[job.run] = time.monotonic() + _BUSY_SECONDS
            self._waiting[job.run] = job
        elif outcome.state == "out-of-memory":
            self._devices.add_failure(device, job.run, None)
            self._retry(job, out_of_memory_message(job, outcome.message), lacked_memory=True)
            if outcome.message and len(self._devices.in_use) > 1:
                self._devices.retire(device, outcome.message)
        elif outcome.state == "interrupted" and not stopping:
            self._requeue(job)
        else:
            if outcome.state == "done":
                self._devices.add_success(device, job.run)
            self._new_outcomes.append(outcome)

    def _handle_exit(self, process: WorkerProcess, device: str) -> None:
        """Requeue the jobs of a worker that exited. Any that may be the cause lose an attempt."""
        status, reason = process.process.returncode, dict(process.exit_message)
        ending = processes.describe_exit(status)
        if device.startswith("cuda") and not reason and processes.crashed(status):
            reason["fault"] = f"a crash ({ending})"
        blamed: list[Job] = []
        if "unusable" in reason:
            self._devices.retire(device, reason["unusable"])
        elif "fault" in reason:
            paths = [(process.jobs[run], path) for run, path in process.paths.items()]
            if not self._devices.step_down(device, paths, reason["fault"]):
                blamed = [process.jobs[run] for run in process.paths or process.jobs]
                self._say(f"{device} failed with {reason['fault']}. The worker starts again.")
            fault = reason["fault"]
            message = f"The GPU failed {_ATTEMPTS} times on this run, the last with {fault}."
        elif device in self._devices.in_use:
            blamed = list(process.jobs.values())
            message = f"The worker died {_ATTEMPTS} times, the last with {ending}."
            advice = blamed[0].recipe.memory_advice if blamed else Recipe.memory_advice
            message += f" If memory ran out, {advice}."
        for job in reversed(process.jobs.values()):
            if job in blamed:
                self._devices.add_failure(device, job.run, reason.get("fault"))
                # An unexplained SIGKILL most often means that the system ran out of memory.
                self._retry(job, message, ending == "SIGKILL", reason.get("trace", ""))
            else:
                self._requeue(job)

    def _retry(self, job: Job, message: str, lacked_memory: bool, trace: str = "") -> None:
        """Requeue the job, or fail it after its last attempt.

        The job resumes from its checkpoint. Its recipe is never changed to fit in memory.
        """
        other_jobs = len(self.active())
        if lacked_memory and other_jobs and self._is_cpu:
            self._max_cpu_workers, self._last_round_size = min(self._max_cpu_workers, other_jobs), 0
            limit = self._max_cpu_workers
            self._say(f"{job.name} may have run out of memory. Runs now go {limit} at a time.")
        else:
            self._attempts[job.run] += 1
        if self._attempts[job.run] >= _ATTEMPTS and not self._devices.untried(job.run):
            self._new_outcomes.append(record_failure(self._folder, job, message, trace))
        else:
            self._requeue(job)

    def _requeue(self, job: Job) -> None:
        self._waiting = {job.run: job} | self._waiting
