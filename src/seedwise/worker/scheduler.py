"""The worker, which advances jobs step by step. On a GPU, several jobs can run side by side."""

import gc
import inspect
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from seedwise.errors import SeedwiseError, UserCodeError, gist
from seedwise.jobs import resources, user_code
from seedwise.jobs.job import Job, Outcome, record_failure
from seedwise.jobs.runner import Steps, WorkerContext, runner_for
from seedwise.jobs.signals import StoppedError
from seedwise.training.device_errors import first_error, is_cuda_error, is_out_of_memory

if TYPE_CHECKING:
    import torch  # a worker without a GPU may have no torch

# torch reuses a pool of 32 streams. Two runs on one stream would share a cuBLAS workspace, which is
# freed as soon as either run's graphs are freed.
_MAX_ACTIVE = 31
_PACKAGE = Path(__file__).parents[1]
_LOSS_FILES = (_PACKAGE / "training" / "loss.py", Path(user_code.__file__))
_STANDARD_LIBRARY = Path(traceback.__file__).parent


class DeviceFault(Exception):
    """The GPU, or a tuned path on it, has failed. Nothing more in this process can be trusted."""


@dataclass(eq=False)
class _ActiveJob:
    job: Job
    steps: Steps[Outcome]
    stream: "torch.cuda.Stream | None"
    path: str
    shared_device: bool = False  # whether another job was ever active beside this one

    def switch_to_stream(self) -> None:
        """Make the job's stream the current one. `set_up_device` restores the caller's on exit."""
        if self.stream is not None:
            import torch

            torch.cuda.set_stream(self.stream)


class Worker:
    """Advances jobs on one device. `on_start` is called before a job can crash the process."""

    def __init__(self, context: WorkerContext, on_start: Callable[[Job, str], None]) -> None:
        self._context, self._on_start = context, on_start
        self._waiting: deque[Job] = deque()
        self._active: list[_ActiveJob] = []
        self._max_active = _MAX_ACTIVE  # lowered whenever memory runs out
        self._is_cuda = context.device.startswith("cuda")
        self._free_streams: list[torch.cuda.Stream] = []
        self._too_large: set[str] = set()  # runs whose graphs did not fit, even alone
        self._available_memory = 0  # bytes on the card, measured when a run last started

    @property
    def idle(self) -> bool:
        return not (self._active or self._waiting)

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def advance(self) -> Iterator[Outcome]:
        """Do one step of each active job, and yield the outcomes of the jobs that end."""
        while self._waiting and self._context.stop.is_set():
            yield Outcome(run=self._waiting.popleft().run, state="interrupted")
        while self._waiting and self._can_start(self._waiting[0]):
            job = self._waiting.popleft()
            try:
                self._start(job)
            except Exception as error:
                yield self._handle_error(error, job, "plain")
        for active in list(self._active):
            active.shared_device |= len(self._active) > 1
            if (outcome := self._advance_job(active)) is None:
                continue
            self._release(active)
            if outcome.state != "out-of-memory":
                yield outcome
            elif active.shared_device:
                self._max_active = max(1, min(self._max_active - 1, len(self._active)))
                self._waiting.appendleft(active.job)
            elif (crowding := self._describe_crowding()) or active.path != "cuda-graphs":
                yield outcome.model_copy(update={"message": crowding})
            else:
                self._too_large.add(active.job.run)
                self._waiting.appendleft(active.job)

    def abandon(self) -> None:
        """Close the active jobs after a GPU fault. Their runs keep their last checkpoints."""
        for active in self._active:
            with suppress(RuntimeError):
                active.steps.close()

    def _can_start(self, job: Job) -> bool:
        if not self._active:
            return True
        if job.wants_gpu:  # nothing is known of the memory that it takes
            return False
        limit = min(self._max_active, resources.side_by_side_on_gpu(job, self._context.compute))
        if len(self._active) >= limit or any(a.path != "cuda-graphs" for a in self._active):
            return False
        needed = job.memory + sum(active.job.memory for active in self._active)
        return needed < 0.9 * self._available_memory

    def _describe_crowding(self) -> str:
        """Say how much of the card's memory other programs hold, if that is more than half."""
        if not self._is_cuda:
            return ""
        from seedwise.training import gpus

        available, total = gpus.available_memory(self._context.device)
        held = f"other programs hold {(total - available) / 1e9:.1f} of its {total / 1e9:.1f} GB"
        return held if available < total / 2 else ""

    def _start(self, job: Job) -> None:
        context = self._context
        if job.run in self._too_large:
            reason = "the CUDA graphs did not fit in memory"
            lower = {
                name: limit.at_most("eager", reason) for name, limit in context.path_limits.items()
            }
            context = replace(context, path_limits=lower)
        runner, stream = runner_for(job, context), None
        self._on_start(job, runner.path)
        if self._is_cuda:
            import torch

            from seedwise.training import gpus

            self._available_memory = gpus.available_memory(self._context.device)[0]
            if self._free_streams:
                stream = self._free_streams.pop()
            else:  # the first job takes the stream that `set_up_device` made
                stream = torch.cuda.Stream() if self._active else torch.cuda.current_stream()
        self._active.append(_ActiveJob(job, runner.steps(), stream, runner.path))

    def _advance_job(self, active: _ActiveJob) -> Outcome | None:
        try:
            active.switch_to_stream()
            next(active.steps)
        except StopIteration as end:
            return Outcome.model_validate(end.value)
        except StoppedError:
            return Outcome(run=active.job.run, state="interrupted")
        except (Exception, SystemExit) as error:  # one run's fault must not end the others
            return self._handle_error(error, active.job, active.path)
        return None

    def _handle_error(self, error: BaseException, job: Job, path: str) -> Outcome:
        """Return the failed job's outcome, or raise DeviceFault if the GPU may be the cause."""
        if is_out_of_memory(error):
            return Outcome(run=job.run, state="out-of-memory")
        # Any unexplained error on a tuned path counts as a fault, so that a slower path is tried.
        is_explained = isinstance(error, SeedwiseError | OSError) or _is_from_the_loss(error)
        if self._is_cuda and (is_cuda_error(error) or (path != "plain" and not is_explained)):
            raise DeviceFault(gist(first_error(error))) from error
        is_users = isinstance(error, UserCodeError)
        trace = str(error) if is_users else "".join(traceback.format_exception(error))
        return record_failure(self._context.folder, job, _describe_error(error, job), trace)

    def _release(self, active: _ActiveJob) -> None:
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


def _describe_error(error: BaseException, job: Job) -> str:
    """Return a failure's message. For an unexpected error, quote the user's last line of code."""
    if isinstance(error, SeedwiseError):
        return str(error)
    return ": ".join(
        filter(None, [_last_user_line(error, job), f"{type(error).__name__}: {error}"])
    )


def _is_from_the_loss(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return any(Path(frame.filename) in _LOSS_FILES for frame in frames)


def _last_user_line(error: BaseException, job: Job) -> str | None:
    """Quote the traceback's last line that is in the user's code, or in an estimator's file."""

    def is_user_file(file: str) -> bool:
        is_installed = "-packages" in file or file.startswith("<frozen")
        is_ours = any(map(Path(file).is_relative_to, (_PACKAGE, _STANDARD_LIBRARY)))
        return file == inspect.getfile(type(job.recipe)) or not (is_installed or is_ours)

    frames = traceback.extract_tb(error.__traceback__)
    if not (user_frames := [frame for frame in frames if is_user_file(frame.filename)]):
        return None
    return f"{user_frames[-1].filename}, line {user_frames[-1].lineno}, `{user_frames[-1].line}`"
