"""Does jobs in the calling process, on one device.

This is for jobs that cannot be sent to a worker, or gain nothing from one. After a CUDA error a
slower path is tried here too. An error that leaves the process unable to use the GPU ends the
work, since this process cannot be replaced.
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
    """Set up the first usable device, and yield it with its path limits."""
    with ExitStack() as stack:
        while True:
            device = devices.in_use[0]
            lowered = devices.lowered[device]
            device_setup = set_up_device(device, compute, self_checks, stop, say, lowered)
            try:
                path_limits = stack.enter_context(device_setup)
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
    """Do the jobs, and wait for any run that another process holds.

    Yields often, with the outcomes that are new since the last yield. Once `stop` is set, the
    active runs are checkpointed, and all remaining jobs end as interrupted.
    """
    self_checks, remaining = self_checks_for(jobs), {job.run: job for job in jobs}
    devices = Devices(visible_devices(compute, self_checks), say)
    try:
        while remaining:  # more than once only after a fault
            with first_working(devices, compute, self_checks, stop, say) as (device, limits):
                context = WorkerContext(folder, compute, device, stop, callables or {}, limits)
                yield from _work_until_fault(context, remaining, devices)
    except StoppedError:
        return
    except DeviceError as error:
        if devices.last_fault is None:
            raise
        raise DeviceError(
            f"{devices.last_fault}. This process can no longer use the GPU. Restart Python; "
            'finished runs are kept. If you give the loss as "file.py:function", training uses '
            "worker processes, which switch to a slower engine after such a failure and resume."
        ) from error


def _work_until_fault(
    context: WorkerContext, remaining: dict[str, Job], devices: Devices
) -> Iterator[list[Outcome]]:
    """Do jobs and take them out of `remaining`, until none is left or the GPU has a fault."""
    paths: dict[str, str] = {}
    worker = Worker(context, lambda job, path: paths.update({job.run: path}))
    for job in remaining.values():
        worker.add(job)
    ended: list[Outcome] = []
    try:
        while not worker.idle:
            for outcome in worker.advance():
                job = remaining[outcome.run]
                paths.pop(job.run, None)
                if outcome.state == "busy":
                    time.sleep(0.5)
                    worker.add(job)
                    continue
                if outcome.state == "out-of-memory":
                    message = out_of_memory_message(job, outcome.message)
                    outcome = record_failure(context.folder, job, message)
                ended.append(outcome)
                del remaining[job.run]
            yield ended
            ended = []
    except DeviceFault as fault:
        worker.abandon()
        running = [(remaining[run], path) for run, path in paths.items()]
        if not devices.step_down(context.device, running, str(fault)):
            trace = "".join(traceback.format_exception(fault))
            for run in paths or list(remaining):
                ended.append(record_failure(context.folder, remaining.pop(run), f"{fault}.", trace))
        yield ended
