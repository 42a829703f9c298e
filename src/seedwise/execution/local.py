"""The local executor: one worker process for each GPU, or for each share of the CPU's cores."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from seedwise.errors import SpecError
from seedwise.execution import resources
from seedwise.execution.job import OUT_OF_MEMORY, Job, Outcome, record_failure
from seedwise.execution.monitor import Monitor
from seedwise.execution.signals import Stop
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

_ATTEMPTS = 3  # for a job whose worker keeps dying
_BUSY_SECONDS = 1.0  # before asking again for a run that another command has
_Message = tuple["_Process", dict[str, Any] | None]  # None: the process has ended


class _Process:
    def __init__(self, folder: Folder, compute: ComputeSpec, inbox: queue.Queue[_Message]) -> None:
        self.jobs: dict[str, Job] = {}
        self.device: str | None = None
        paths = os.pathsep.join(filter(None, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "seedwise.execution.serving"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": paths},
        )
        self.send(json.dumps([str(folder.path.resolve()), compute.model_dump()]))
        threading.Thread(target=self._listen, args=(inbox,), daemon=True).start()

    def send(self, line: str) -> None:
        assert self.process.stdin
        with suppress(OSError):  # its death is reported by `_listen`
            self.process.stdin.write(f"{line}\n".encode())
            self.process.stdin.flush()

    def ask_to_stop(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def _listen(self, inbox: queue.Queue[_Message]) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with suppress(ValueError):  # a start-up script printed it, or it was cut short
                    inbox.put((self, dict(json.loads(line))))
        self.process.wait()
        inbox.put((self, None))


def execute(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    monitor: Monitor,
    stop: Stop,
    callables: dict[str, Callable[..., Any]] | None = None,
) -> None:
    if sent := [job for job in jobs if not job.needs_caller]:
        _Pool(folder, compute, monitor).run(sent, stop)
    if kept := [job for job in jobs if job.needs_caller]:
        from seedwise.execution.worker import work_through

        for outcomes in work_through(folder.path, kept, compute, stop, callables):
            for outcome in outcomes:
                monitor.ended(outcome)
            monitor.look_at(kept)


class _Pool:
    def __init__(self, folder: Folder, compute: ComputeSpec, monitor: Monitor) -> None:
        self._folder, self._compute, self._monitor = folder, compute, monitor
        self._inbox: queue.Queue[_Message] = queue.Queue()
        self._processes: list[_Process] = []
        self._devices: list[str] = []
        self._waiting: dict[str, Job] = {}
        self._not_before: dict[str, float] = {}
        self._attempts: Counter[str] = Counter()
        self._cores, self._memory = resources.cores(), resources.free_memory()
        self._most = compute.side_by_side or self._cores  # processes on the CPU

    def run(self, jobs: Sequence[Job], stop: Stop) -> None:
        self._waiting = {job.run: job for job in jobs}
        try:
            self._find_devices(stop, spare=len(jobs) > 1 and self._most > 1)
            while self._active() or (self._waiting and not stop.is_set()):
                if stop.is_set():
                    for process in self._processes:
                        process.ask_to_stop()
                else:
                    self._hand_out()
                with suppress(queue.Empty):
                    self._receive(*self._inbox.get(timeout=0.2), stop.is_set())
                self._monitor.look_at(self._active())
        finally:
            for process in self._processes:  # idle by now, unless the user insists on ending
                process.ask_to_stop()
                process.process.kill()
                process.process.wait()

    def _active(self) -> list[Job]:
        return [job for process in self._processes for job in process.jobs.values()]

    def _spawn(self) -> _Process:
        self._processes.append(_Process(self._folder, self._compute, self._inbox))
        return self._processes[-1]

    def _find_devices(self, stop: Stop, spare: bool) -> None:
        """Only a worker can tell, since only workers load torch."""
        for _ in range(1 + spare):
            self._spawn()
        deaths = 0
        while not self._devices and not stop.is_set():
            process, message = self._inbox.get()
            if message is None:
                self._processes.remove(process)
                if (deaths := deaths + 1) >= _ATTEMPTS:
                    raise SpecError("Workers cannot start; the reason is above. Is torch whole?")
                self._spawn()
            elif "error" in message:
                raise SpecError(message["error"])
            else:
                self._devices = message["devices"]

    def _hand_out(self) -> None:
        now, active = time.monotonic(), {job.run for job in self._active()}
        for job in list(self._waiting.values()):
            first = job.parent.run if job.parent else None
            if first in self._waiting or first in active or self._not_before.get(job.run, 0) > now:
                continue
            process = self._on_cpu(job) if self._devices == ["cpu"] else self._on_gpu(job)
            if process is None:
                return
            process.jobs[job.run] = self._waiting.pop(job.run)
            process.send(job.model_dump_json())
            active.add(job.run)

    def _on_cpu(self, job: Job) -> _Process | None:
        together = [*self._active(), job]
        threads = sum(resources.threads_for(each, self._compute) for each in together)
        fits = threads <= self._cores or self._compute.side_by_side is not None
        fits &= len(together) <= self._most and sum(j.memory for j in together) <= self._memory
        if len(together) > 1 and not fits:
            return None
        idle = (process for process in self._processes if not process.jobs)
        return self._placed(next(idle, None), "cpu")

    def _on_gpu(self, job: Job) -> _Process | None:
        owners = {process.device: process for process in self._processes}
        loads = {d: len(owners[d].jobs) if d in owners else 0 for d in self._devices}
        device = min(loads, key=lambda name: loads[name])
        if loads[device] >= resources.side_by_side_on_gpu(job, self._compute):
            return None
        return self._placed(owners.get(device) or owners.get(None), device)

    def _placed(self, process: _Process | None, device: str) -> _Process:
        process = process or self._spawn()
        if process.device is None:
            process.device = device
            process.send(json.dumps(device))
        return process

    def _receive(self, process: _Process, message: dict[str, Any] | None, stopping: bool) -> None:
        if message is None:
            self._processes.remove(process)
            code = process.process.returncode
            for job in [] if stopping else process.jobs.values():
                # A kill out of the blue is most often the system's answer to a lack of memory.
                reason = f"Its worker died {_ATTEMPTS} times, the last with exit status {code}."
                self._retry(job, f"{reason} If memory ran out, lower batch_size.", code == -9)
        elif "run" in message:
            outcome = Outcome(**message)
            job = process.jobs.pop(outcome.run)
            if outcome.state == "busy":
                self._monitor.waiting_for(job)
                self._not_before[job.run] = time.monotonic() + _BUSY_SECONDS
                self._waiting[job.run] = job
            elif outcome.state == "out-of-memory":
                self._retry(job, OUT_OF_MEMORY, fewer=True)
            elif outcome.state == "interrupted" and not stopping:
                self._waiting = {job.run: job} | self._waiting
            else:
                self._monitor.ended(outcome)

    def _retry(self, job: Job, verdict: str, fewer: bool) -> None:
        """Start the job again, from its checkpoint. The recipe is never changed to make it fit."""
        beside = len(self._active())
        if fewer and beside and self._devices == ["cpu"]:
            self._most = min(self._most, beside)
            self._monitor.say(f"{job.name} may have lacked memory; now {self._most} at a time.")
        else:
            self._attempts[job.run] += 1
        if self._attempts[job.run] >= _ATTEMPTS:
            self._monitor.ended(record_failure(self._folder, job, verdict))
        else:
            self._waiting = {job.run: job} | self._waiting
