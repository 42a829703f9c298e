"""The worker that every executor runs: it takes jobs and advances them, side by side on a GPU."""

import gc
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import torch

from seedwise.errors import SeedwiseError
from seedwise.execution import resources
from seedwise.execution.job import OUT_OF_MEMORY, Job, Outcome, record_failure
from seedwise.execution.performing import Performance, StoppedError, Workplace
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder
from seedwise.training import engine

# The CPU's allocator, the CUDA driver, and cuBLAS or cuDNN each raise a plain RuntimeError.
_NO_MEMORY = ("can't allocate memory", "out of memory", "_ALLOC_FAILED")


@dataclass(eq=False)
class _Active:
    job: Job
    steps: Generator[None, None, Outcome]
    stream: torch.cuda.Stream | None
    shares_device: bool
    had_company: bool = False

    def on_own_stream(self) -> AbstractContextManager[object]:
        return nullcontext() if self.stream is None else torch.cuda.stream(self.stream)


class Worker:
    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._waiting: deque[Job] = deque()
        self._active: list[_Active] = []
        self._most = 64  # lowered whenever memory runs out
        self._is_cuda = place.device.startswith("cuda")
        self._free_streams: list[torch.cuda.Stream] = []

    @property
    def idle(self) -> bool:
        return not (self._active or self._waiting)

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def advance(self) -> list[Outcome]:
        """One piece of work for each active job. Returns the outcomes of those that ended."""
        ended = []
        while self._waiting and self._place.stop.is_set():
            ended.append(Outcome(run=self._waiting.popleft().run, state="interrupted"))
        while self._waiting and self._has_room(self._waiting[0]):
            job = self._waiting.popleft()
            try:
                self._start(job)
            except Exception as error:
                ended.append(self._failed(job, error))
        for active in list(self._active):
            active.had_company |= len(self._active) > 1
            if (outcome := self._step(active)) is None:
                continue
            self._retire(active)
            if outcome.state == "out-of-memory" and active.had_company:
                self._most = max(1, min(self._most - 1, len(self._active)))
                self._waiting.appendleft(active.job)
            else:
                ended.append(outcome)
        return ended

    def _has_room(self, job: Job) -> bool:
        if not self._active:
            return True
        most = min(self._most, resources.side_by_side_on_gpu(job, self._place.compute))
        if len(self._active) >= most or not all(active.shares_device for active in self._active):
            return False
        return job.memory + sum(active.job.memory for active in self._active) < self._memory()

    def _memory(self) -> float:
        return 0.9 * torch.cuda.get_device_properties(self._place.device).total_memory

    def _start(self, job: Job) -> None:
        performance, stream = Performance(job, self._place), None
        if self._is_cuda:
            stream = self._free_streams.pop() if self._free_streams else torch.cuda.Stream()
        shares = performance.engine.path == "cuda-graphs"
        self._active.append(_Active(job, performance.steps(), stream, shares))

    def _step(self, active: _Active) -> Outcome | None:
        try:
            with active.on_own_stream():
                next(active.steps)
        except StopIteration as end:
            return Outcome.model_validate(end.value)
        except StoppedError:
            return Outcome(run=active.job.run, state="interrupted")
        except (Exception, SystemExit) as error:  # one run's fault must not end the others
            if isinstance(error, MemoryError | torch.OutOfMemoryError) or (
                isinstance(error, RuntimeError) and any(sign in str(error) for sign in _NO_MEMORY)
            ):
                return Outcome(run=active.job.run, state="out-of-memory")
            return self._failed(active.job, error)
        return None

    def _retire(self, active: _Active) -> None:
        self._active.remove(active)
        gc.collect()
        if active.stream is not None:
            active.stream.synchronize()
            self._free_streams.append(active.stream)
            torch.cuda.empty_cache()

    def _failed(self, job: Job, error: BaseException) -> Outcome:
        trace = "".join(traceback.format_exception(error))
        return record_failure(self._place.folder, job, _explained(error), trace)


def work_through(
    directory: Path,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    stop: Event,
    callables: dict[str, Callable[..., Any]] | None = None,
) -> Iterator[list[Outcome]]:
    """Does `jobs` in this process, on the first device, waiting for runs that others hold.

    Yields often, with the outcomes of the jobs that have ended since. Once `stop` is set, the
    runs are checkpointed and the rest end as interrupted.
    """
    folder, by_run = Folder(directory), {job.run: job for job in jobs}
    place = Workplace(folder, compute, engine.devices(compute)[0], stop, callables or {})
    worker = Worker(place)
    for job in jobs:
        worker.add(job)
    with engine.settled_on(place.device, compute):
        while not worker.idle:
            ended = []
            for outcome in worker.advance():
                if outcome.state == "busy":
                    time.sleep(0.5)
                    worker.add(by_run[outcome.run])
                elif outcome.state == "out-of-memory":
                    ended.append(record_failure(folder, by_run[outcome.run], OUT_OF_MEMORY))
                else:
                    ended.append(outcome)
            yield ended


def _explained(error: BaseException) -> str:
    """Our own errors speak for themselves. Others get the last line that was the user's own."""
    if isinstance(error, SeedwiseError):
        return str(error)
    message = f"{type(error).__name__}: {error}"
    ours = Path(__file__).parents[1]
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(Path(frame.filename).is_relative_to(top) for top in (ours, *_LIBRARIES))
        and not frame.filename.startswith("<frozen")
    ]
    if not theirs:
        return message
    return f"{theirs[-1].filename}, line {theirs[-1].lineno}, `{theirs[-1].line}`: {message}"


_LIBRARIES = (Path(torch.__file__).parents[1], Path(traceback.__file__).parent)
