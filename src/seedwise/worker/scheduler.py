"""The worker that every executor runs: it takes jobs and advances them, side by side on a GPU."""

import gc
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from seedwise.errors import SeedwiseError, gist
from seedwise.jobs import resources, user_loss
from seedwise.jobs.job import Job, Outcome, record_failure
from seedwise.jobs.runner import Steps, WorkerContext, runner_for
from seedwise.jobs.signals import StoppedError
from seedwise.training.device_errors import first_error, is_cuda_error, is_out_of_memory

if TYPE_CHECKING:
    import torch  # a worker without a GPU may have no torch

# torch hands out the same 32 streams again, and runs that shared one would share the cuBLAS
# workspace that goes when either run's graphs do.
_MOST_SIDE_BY_SIDE = 31
_PACKAGE = Path(__file__).parents[1]
_LOSS_FILES = (_PACKAGE / "training" / "loss.py", Path(user_loss.__file__))
_STANDARD_LIBRARY = Path(traceback.__file__).parent


class DeviceFault(Exception):
    """The GPU, or a tuned path on it, has failed. Nothing more in this process can be trusted."""


@dataclass(eq=False)
class _Active:
    job: Job
    steps: Steps[Outcome]
    stream: "torch.cuda.Stream | None"
    path: str
    had_company: bool = False

    def on_own_stream(self) -> AbstractContextManager[object]:
        if self.stream is None:
            return nullcontext()
        import torch

        return torch.cuda.stream(self.stream)


class Worker:
    """Advances jobs on one device. `on_start` is told of each before it can crash the process."""

    def __init__(self, context: WorkerContext, on_start: Callable[[Job, str], None]) -> None:
        self._context, self._on_start = context, on_start
        self._waiting: deque[Job] = deque()
        self._active: list[_Active] = []
        self._most = _MOST_SIDE_BY_SIDE  # lowered whenever memory runs out
        self._is_cuda = context.device.startswith("cuda")
        self._free_streams: list[torch.cuda.Stream] = []
        self._too_large: set[str] = set()  # runs whose graphs did not fit, even alone
        self._room = 0  # on the card, when a run last started

    @property
    def idle(self) -> bool:
        return not (self._active or self._waiting)

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def advance(self) -> Iterator[Outcome]:
        """One piece of work for each active job. Yields the outcomes of those that end."""
        while self._waiting and self._context.stop.is_set():
            yield Outcome(run=self._waiting.popleft().run, state="interrupted")
        while self._waiting and self._has_room(self._waiting[0]):
            job = self._waiting.popleft()
            try:
                self._start(job)
            except Exception as error:
                yield self._outcome_of(error, job, "plain")
        for active in list(self._active):
            active.had_company |= len(self._active) > 1
            if (outcome := self._step(active)) is None:
                continue
            self._retire(active)
            if outcome.state != "out-of-memory":
                yield outcome
            elif active.had_company:
                self._most = max(1, min(self._most - 1, len(self._active)))
                self._waiting.appendleft(active.job)
            elif (crowding := self._crowding()) or active.path != "cuda-graphs":
                yield outcome.model_copy(update={"message": crowding})
            else:
                self._too_large.add(active.job.run)
                self._waiting.appendleft(active.job)

    def abandon(self) -> None:
        """Release the runs after a fault. They keep their last checkpoints."""
        for active in self._active:
            with suppress(RuntimeError):
                active.steps.close()

    def _has_room(self, job: Job) -> bool:
        if not self._active:
            return True
        most = min(self._most, resources.side_by_side_on_gpu(job, self._context.compute))
        if len(self._active) >= most or any(a.path != "cuda-graphs" for a in self._active):
            return False
        return job.memory + sum(active.job.memory for active in self._active) < 0.9 * self._room

    def _crowding(self) -> str:
        """How much of the card other programs hold. Empty unless that is most of it."""
        if not self._is_cuda:
            return ""
        from seedwise.training import gpus

        room, total = gpus.available_memory(self._context.device)
        held = f"other programs hold {(total - room) / 1e9:.1f} of its {total / 1e9:.1f} GB"
        return held if room < total / 2 else ""

    def _start(self, job: Job) -> None:
        context = self._context
        if job.run in self._too_large:
            why = "its graphs did not fit in memory"
            lower = {
                name: limit.at_most("eager", why) for name, limit in context.path_limits.items()
            }
            context = replace(context, path_limits=lower)
        runner, stream = runner_for(job, context), None
        self._on_start(job, runner.path)
        if self._is_cuda:
            import torch

            from seedwise.training import gpus

            self._room = gpus.available_memory(self._context.device)[0]
            stream = self._free_streams.pop() if self._free_streams else torch.cuda.Stream()
        self._active.append(_Active(job, runner.steps(), stream, runner.path))

    def _step(self, active: _Active) -> Outcome | None:
        try:
            with active.on_own_stream():
                next(active.steps)
        except StopIteration as end:
            return Outcome.model_validate(end.value)
        except StoppedError:
            return Outcome(run=active.job.run, state="interrupted")
        except (Exception, SystemExit) as error:  # one run's fault must not end the others
            return self._outcome_of(error, active.job, active.path)
        return None

    def _outcome_of(self, error: BaseException, job: Job, path: str) -> Outcome:
        if is_out_of_memory(error):
            return Outcome(run=job.run, state="out-of-memory")
        # Whatever else breaks inside a tuned path is worth a try on the next one, too.
        is_explained = isinstance(error, SeedwiseError | OSError) or _is_from_the_loss(error)
        if self._is_cuda and (is_cuda_error(error) or (path != "plain" and not is_explained)):
            raise DeviceFault(gist(first_error(error))) from error
        trace = "".join(traceback.format_exception(error))
        return record_failure(self._context.folder, job, _explained(error), trace)

    def _retire(self, active: _Active) -> None:
        self._active.remove(active)
        gc.collect()
        if active.stream is not None:
            import torch

            try:
                active.stream.synchronize()
                torch.cuda.empty_cache()
            except RuntimeError as error:
                raise DeviceFault(gist(error)) from error
            self._free_streams.append(active.stream)


def _explained(error: BaseException) -> str:
    """A failure's message. An unexpected error also gets the last line of the user's code."""
    if isinstance(error, SeedwiseError):
        return str(error)
    return ": ".join(filter(None, [_users_line(error), f"{type(error).__name__}: {error}"]))


def _is_from_the_loss(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return any(Path(frame.filename) in _LOSS_FILES for frame in frames)


def _users_line(error: BaseException) -> str | None:
    """The last line of the traceback that is neither in seedwise nor in a library."""
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, (_PACKAGE, _STANDARD_LIBRARY)))
        and not frame.filename.startswith("<frozen")
        and "-packages" not in frame.filename
    ]
    if not theirs:
        return None
    return f"{theirs[-1].filename}, line {theirs[-1].lineno}, `{theirs[-1].line}`"
