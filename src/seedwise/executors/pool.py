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
from seedwise.executors.worker_process import Message, WorkerProcess, dismiss
from seedwise.jobs import resources
from seedwise.jobs.job import Job, Outcome, out_of_memory_message, record_failure, self_checks_for
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

_ATTEMPTS = 3  # for a job that keeps failing through no fault of its own
_BUSY_SECONDS = 1.0  # before asking again for a run that another command has


class Pool:
    """Hands jobs to workers on `devices`, or else on all that a worker finds.

    `early` are workers that have been started already.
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
        self._ended: list[Outcome] = []
        self._not_before: dict[str, float] = {}
        self._attempts: Counter[str] = Counter()
        self._cores, self._memory = resources.cores(), resources.free_memory()
        self._most = compute.side_by_side or self._cores  # processes on the CPU
        self._left_over = 0  # jobs that would make a last round on at most half of the cores

    def work_through(
        self, jobs: Sequence[Job], stop: Event
    ) -> Generator[list[Outcome], None, None]:
        """Yields often, with the outcomes of the jobs that have ended since."""
        self._waiting, self._self_checks = {job.run: job for job in jobs}, self_checks_for(jobs)
        if self._compute.side_by_side is None and len(jobs) % self._cores <= self._cores // 2:
            self._left_over = len(jobs) % self._cores
        try:
            if not self._devices.in_use:
                self._find_devices(stop, spare=len(jobs) > 1 and self._most > 1)
            while self.active() or (self._waiting and not stop.is_set()):
                for process in self._processes:
                    if stop.is_set() or process.device not in (None, *self._devices.in_use):
                        process.ask_to_stop()
                if not stop.is_set():
                    self._hand_out()
                dismiss(self._early, keep=self._left_over if self._is_cpu else 0)
                with suppress(queue.Empty):
                    self._receive(*self._inbox.get(timeout=0.2), stop.is_set())
                ended, self._ended = self._ended, []
                yield ended
        finally:
            for process in self._processes:  # idle by now, unless the user insists on ending
                process.kill()

    def active(self) -> list[Job]:
        return [job for process in self._processes for job in process.jobs.values()]

    @property
    def _is_cpu(self) -> bool:
        return self._devices.in_use == ["cpu"]

    def _spawn(self) -> WorkerProcess:
        process = self._early.pop() if self._early else WorkerProcess(self._self_checks is not None)
        process.report_to(self._inbox)
        directory = str(self._folder.path.resolve())
        process.send(json.dumps([directory, self._compute.model_dump(), self._self_checks]))
        self._processes.append(process)
        return process

    def _find_devices(self, stop: Event, spare: bool) -> None:
        """Ask a worker which devices there are, since only workers load torch."""
        for _ in range(1 + spare):
            self._spawn()
        deaths = 0
        while not self._devices.in_use and not stop.is_set():
            process, message = self._inbox.get()
            if message is None:
                self._processes.remove(process)
                if (deaths := deaths + 1) >= _ATTEMPTS:
                    raise SpecError(
                        "Workers cannot start; the reason is above. Check the installation."
                    )
                self._spawn()
            elif "error" in message:
                raise SpecError(message["error"])
            else:
                self._devices.in_use = message["devices"]

    def _hand_out(self) -> None:
        now, active = time.monotonic(), {job.run for job in self.active()}
        for job in list(self._waiting.values()):
            waits = any(
                first.run in self._waiting or first.run in active for first in job.prerequisites
            )
            if waits or self._not_before.get(job.run, 0) > now:
                continue
            cards = self._devices.untried(job.run) or self._devices.in_use
            process = self._on_cpu(job) if self._is_cpu else self._on_gpu(job, cards)
            if process is not None:
                process.jobs[job.run] = self._waiting.pop(job.run)
                process.send(job.model_dump_json())
                active.add(job.run)
            elif cards == self._devices.in_use:  # there is no room anywhere
                return

    def _on_cpu(self, job: Job) -> WorkerProcess | None:
        together = [*self.active(), job]
        threads = sum(resources.threads_for(other, self._compute) for other in together)
        fits = threads <= self._cores or self._compute.side_by_side is not None
        fits &= len(together) <= self._most
        # The last runs take turns on the cores, which changes no bits, and none stands idle.
        if len(self._waiting) <= self._left_over and threads == len(together):
            fits |= len(together) <= self._cores + self._left_over
        fits &= sum(other.memory for other in together) <= self._memory
        if len(together) > 1 and not fits:
            return None
        idle = (process for process in self._processes if not process.jobs)
        return self._placed(next(idle, None), "cpu")

    def _on_gpu(self, job: Job, cards: list[str]) -> WorkerProcess | None:
        owners = {process.device: process for process in self._processes}
        loads = {card: len(owners[card].jobs) if card in owners else 0 for card in cards}
        device = min(loads, key=lambda name: loads[name])
        if loads[device] >= resources.side_by_side_on_gpu(job, self._compute):
            return None
        return self._placed(owners.get(device) or owners.get(None), device)

    def _placed(self, process: WorkerProcess | None, device: str) -> WorkerProcess:
        process = process or self._spawn()
        if process.device is None:
            process.device = device
            lowered = {name: asdict(to) for name, to in self._devices.lowered[device].items()}
            process.send(json.dumps([device, lowered]))
        return process

    def _receive(
        self, process: WorkerProcess, message: dict[str, Any] | None, stopping: bool
    ) -> None:
        if message is None:
            self._processes.remove(process)
            if process.device and not stopping:
                self._after_death(process, process.device)
        elif "say" in message:
            self._say(message["say"])
        elif "started" in message:
            process.paths[message["started"]] = message["path"]
        elif "fault" in message or "unusable" in message:
            process.last_words = message
        elif "run" in message and process.device:
            self._after_outcome(process, process.device, Outcome(**message), stopping)

    def _after_outcome(
        self, process: WorkerProcess, device: str, outcome: Outcome, stopping: bool
    ) -> None:
        job = process.jobs.pop(outcome.run)
        process.paths.pop(job.run, None)
        if outcome.state == "busy":
            if job.run not in self._not_before:
                self._say(f"{job.name}: another process has this run; waiting for it.")
            self._not_before[job.run] = time.monotonic() + _BUSY_SECONDS
            self._waiting[job.run] = job
        elif outcome.state == "out-of-memory":
            self._devices.failed(device, job.run, None)
            self._retry(job, out_of_memory_message(job, outcome.message), fewer=True)
            if outcome.message and len(self._devices.in_use) > 1:
                self._devices.retire(device, outcome.message)
        elif outcome.state == "interrupted" and not stopping:
            self._put_back(job)
        else:
            if outcome.state == "done":
                self._devices.succeeded(device, job.run)
            self._ended.append(outcome)

    def _after_death(self, process: WorkerProcess, device: str) -> None:
        status, words = process.process.returncode, dict(process.last_words)
        ending = processes.describe_exit(status)
        if device.startswith("cuda") and not words and processes.crashed(status):
            words["fault"] = f"a crash ({ending})"
        blamed: list[Job] = []
        if "unusable" in words:
            self._devices.retire(device, words["unusable"])
        elif "fault" in words:
            paths = [(process.jobs[run], path) for run, path in process.paths.items()]
            if not self._devices.step_down(device, paths, words["fault"]):
                blamed = [process.jobs[run] for run in process.paths or process.jobs]
                self._say(f"{device} failed with {words['fault']}. Its worker starts again.")
            verdict = f"The GPU failed {_ATTEMPTS} times on it, the last with {words['fault']}."
        elif device in self._devices.in_use:
            blamed = list(process.jobs.values())
            verdict = f"Its worker died {_ATTEMPTS} times, the last with {ending}."
            advice = blamed[0].recipe.memory_advice if blamed else "a smaller model"
            verdict += f" If memory ran out, use {advice}."
        for job in reversed(process.jobs.values()):
            if job in blamed:
                self._devices.failed(device, job.run, words.get("fault"))
                # A kill out of the blue is most often the system's answer to a lack of memory.
                self._retry(job, verdict, ending == "SIGKILL", words.get("trace", ""))
            else:
                self._put_back(job)

    def _retry(self, job: Job, verdict: str, fewer: bool, trace: str = "") -> None:
        """Start the job again, from its checkpoint. The recipe is never changed to make it fit."""
        beside = len(self.active())
        if fewer and beside and self._is_cpu:
            self._most, self._left_over = min(self._most, beside), 0
            self._say(f"{job.name} may have lacked memory; now {self._most} at a time.")
        else:
            self._attempts[job.run] += 1
        if self._attempts[job.run] >= _ATTEMPTS and not self._devices.untried(job.run):
            self._ended.append(record_failure(self._folder, job, verdict, trace))
        else:
            self._put_back(job)

    def _put_back(self, job: Job) -> None:
        self._waiting = {job.run: job} | self._waiting
