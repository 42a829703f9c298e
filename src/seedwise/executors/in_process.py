"""Work in the caller's own process, on one device.

It serves what cannot leave that process, or gains nothing by it. A CUDA error steps down a path
here too, but one that poisons the process ends the work, since nothing can replace the process.
"""

import time
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import Any

from seedwise.errors import DeviceError
from seedwise.executors.devices import Devices
from seedwise.jobs.job import Job, Outcome, out_of_memory_message, record_failure, self_checks_for
from seedwise.jobs.runner import WorkerContext
from seedwise.jobs.signals import StoppedError
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder
from seedwise.training.paths import PathLimit
from seedwise.worker.device_setup import set_up_device, visible_devices
from seedwise.worker.scheduler import DeviceFault, Worker


@contextmanager
def first_working(
    devices: Devices,
    compute: ComputeSpec,
    self_checks: Sequence[str] | None,
    stop: Event,
    say: Callable[[str], None],
) -> Iterator[tuple[str, dict[str, PathLimit]]]:
    """Yields the first device that can be used, set up for work, and its path limits."""
    with ExitStack() as stack:
        while True:
            device = devices.in_use[0]
            lowered = devices.lowered[device]
            work = set_up_device(device, compute, self_checks, stop, say, lowered)
            try:
                path_limits = stack.enter_context(work)
                break
            except DeviceError as error:
                devices.retire(device, str(error))
        yield device, path_limits


def work_through(
    folder: Folder,
    jobs: Sequence[Job],
    compute: ComputeSpec,
    stop: Event,
    say: Callable[[str], None],
    callables: dict[str, Callable[..., Any]] | None = None,
) -> Generator[list[Outcome], None, None]:
    """Does `jobs`, waiting for runs that others hold.

    Yields often, with the outcomes of the jobs that have ended since. Once `stop` is set, the
    runs are checkpointed and the rest end as interrupted.
    """
    self_checks, left = self_checks_for(jobs), {job.run: job for job in jobs}
    devices = Devices(visible_devices(compute, self_checks), say)
    try:
        while left:  # more than once only after a fault
            with first_working(devices, compute, self_checks, stop, say) as (device, limits):
                context = WorkerContext(folder, compute, device, stop, callables or {}, limits)
                yield from _until_fault(context, left, devices)
    except StoppedError:
        return
    except DeviceError as error:
        if devices.last_fault is None:
            raise
        raise DeviceError(
            f"{devices.last_fault}. That has left this process unable to use the GPU. Restart it; "
            'finished runs are kept. A loss given as "file.py:function" trains in workers, which '
            "step down and go on by themselves."
        ) from error


def _until_fault(
    context: WorkerContext, left: dict[str, Job], devices: Devices
) -> Iterator[list[Outcome]]:
    paths: dict[str, str] = {}
    worker = Worker(context, lambda job, path: paths.update({job.run: path}))
    for job in left.values():
        worker.add(job)
    ended: list[Outcome] = []
    try:
        while not worker.idle:
            for outcome in worker.advance():
                job = left[outcome.run]
                paths.pop(job.run, None)
                if outcome.state == "busy":
                    time.sleep(0.5)
                    worker.add(job)
                    continue
                if outcome.state == "out-of-memory":
                    message = out_of_memory_message(job, outcome.message)
                    outcome = record_failure(context.folder, job, message)
                ended.append(outcome)
                del left[job.run]
            yield ended
            ended = []
    except DeviceFault as fault:
        worker.abandon()
        under_way = [(left[run], path) for run, path in paths.items()]
        if not devices.step_down(context.device, under_way, str(fault)):
            trace = "".join(traceback.format_exception(fault))
            for run in paths or list(left):
                ended.append(record_failure(context.folder, left.pop(run), f"{fault}.", trace))
        yield ended
