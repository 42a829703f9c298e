"""A worker process as its owner sees it. `worker/__main__.py` is the other end."""

import json
import queue
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from seedwise import processes
from seedwise.jobs.job import Job
from seedwise.worker import WITHOUT_TORCH

Message = tuple["WorkerProcess", dict[str, Any] | None]  # None: the process has ended
_MOST_EARLY = 3  # enough for two cores and a run that takes turns


class WorkerProcess:
    def __init__(self, with_torch: bool = True) -> None:
        self.device: str | None = None
        self.jobs: dict[str, Job] = {}  # handed to it, with no outcome yet
        self.paths: dict[str, str] = {}  # of those jobs that it has started
        self.last_words: dict[str, str] = {}  # the message that tells why it is about to end
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = processes.start(
            "seedwise.worker", *([] if with_torch else [WITHOUT_TORCH]), **pipes
        )

    def report_to(self, inbox: queue.Queue[Message]) -> None:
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

    def kill(self) -> None:
        self.ask_to_stop()
        self.process.kill()
        self.process.wait()

    def _listen(self, inbox: queue.Queue[Message]) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with suppress(ValueError):  # a start-up script printed it, or it was cut short
                    inbox.put((self, dict(json.loads(line))))
        self.process.wait()
        inbox.put((self, None))


@contextmanager
def started_early(jobs: int) -> Iterator[list[WorkerProcess]]:
    """Workers that import torch while their owner tokenises. A pool takes them from the list."""
    waiting = [WorkerProcess() for _ in range(min(jobs, _MOST_EARLY))]
    try:
        yield waiting
    finally:
        dismiss(waiting)


def dismiss(waiting: list[WorkerProcess], keep: int = 0) -> None:
    """Ends workers that were started early and are not needed."""
    while len(waiting) > keep:
        worker = waiting.pop()
        with worker.process:  # which closes its pipes
            worker.kill()
