"""Starts a worker process and talks to it. `worker/__main__.py` is the other end."""

import json
import os
import queue
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from seedwise import processes
from seedwise.jobs import resources
from seedwise.jobs.job import Job
from seedwise.worker import WITHOUT_TORCH

Message = tuple["WorkerProcess", dict[str, Any] | None]  # None: the process has ended
_MAX_EARLY = 3  # enough for two cores, and a last job that shares them
# By default, glibc returns freed memory to the system, so every training step causes page faults.
_GLIBC_TUNABLES = (
    "glibc.malloc.hugetlb=1",  # ask for transparent huge pages
    f"glibc.malloc.mmap_threshold={32 * 2**20}",  # the largest value that every version accepts
    f"glibc.malloc.trim_threshold={256 * 2**20}",
)


def allocator_environment() -> dict[str, str]:
    """Return `GLIBC_TUNABLES` for a worker: the user's value if it is set, or else ours."""
    return {"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", ":".join(_GLIBC_TUNABLES))}


class WorkerProcess:
    """The parent's handle on one worker process, with the jobs that were sent to it."""

    def __init__(self, with_torch: bool = True) -> None:
        self.device: str | None = None
        self.jobs: dict[str, Job] = {}  # handed to it, with no outcome yet
        self.paths: dict[str, str] = {}  # the engine path of each job that it has started
        self.exit_message: dict[str, str] = {}  # says why the process is about to end
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        flags = [] if with_torch else [WITHOUT_TORCH]
        self.process = processes.start(
            "seedwise.worker", *flags, env=allocator_environment(), **pipes
        )

    def start_listening(self, inbox: queue.Queue[Message]) -> None:
        threading.Thread(target=self._forward_replies, args=(inbox,), daemon=True).start()

    def send(self, line: str) -> None:
        assert self.process.stdin
        with suppress(OSError):  # `_forward_replies` reports that the process has ended
            self.process.stdin.write(f"{line}\n".encode())
            self.process.stdin.flush()

    def ask_to_stop(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def kill(self) -> None:
        self.ask_to_stop()
        self.process.kill()
        self.process.wait()

    def _forward_replies(self, inbox: queue.Queue[Message]) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with suppress(ValueError):  # a start-up script printed it, or it was cut short
                    inbox.put((self, dict(json.loads(line))))
        self.process.wait()
        inbox.put((self, None))


@contextmanager
def started_early(jobs: int) -> Iterator[list[WorkerProcess]]:
    """Start workers, which import torch while the caller tokenises. A pool takes them over."""
    cores = resources.cores()  # only the jobs of an incomplete last round share cores
    waiting = [WorkerProcess() for _ in range(min(jobs, cores + jobs % cores, _MAX_EARLY))]
    try:
        yield waiting
    finally:
        kill_unused(waiting)


def kill_unused(waiting: list[WorkerProcess], keep: int = 0) -> None:
    """End the workers that were started early, except for `keep` of them."""
    while len(waiting) > keep:
        worker = waiting.pop()
        with worker.process:  # which closes its pipes
            worker.kill()
