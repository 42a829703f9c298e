"""The program that a local worker process runs: jobs in on standard input, outcomes out.

The worker reads its settings, replies with the devices that it sees, reads the device to use, and
then reads one job per line. It checkpoints and ends when its input closes, so it cannot outlive its
parent. It also ends after it has reported a `fault` of its GPU, or found the card `unusable`.
"""

import gc
import json
import os
import queue
import sys
import threading
import traceback
from contextlib import suppress

from seedwise.errors import DeviceError, SeedwiseError
from seedwise.jobs.signals import StoppedError, stop_on_signals
from seedwise.worker import WITHOUT_TORCH

_IS_WINDOWS = sys.platform == "win32"


def main() -> None:
    replies = os.dup(1)
    os.dup2(2, 1)  # whatever a user's loss prints must not be taken for a reply

    def reply(**message: object) -> None:
        with suppress(BrokenPipeError):
            os.write(replies, f"{json.dumps(message)}\n".encode())

    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with stop_on_signals() as stop:

        def read_input_lines() -> None:
            for line in sys.stdin.buffer:
                lines.put(line)
            stop.set()

        def next_line() -> bytes | None:
            while not stop.is_set():
                with suppress(queue.Empty):
                    return lines.get(timeout=0.1)
            return None

        # Import only after the signal handlers are set, or Ctrl-C would end in a traceback.
        gc.disable()  # the imports make no garbage, and looking for it takes a fifth of their time
        if _IS_WINDOWS:  # there SciPy cannot load later, while a thread reads standard input
            import scipy.linalg
            import scipy.special  # noqa: F401
        if WITHOUT_TORCH not in sys.argv:
            import seedwise.backends.network.runner  # noqa: F401

        from seedwise.jobs.job import Job
        from seedwise.jobs.runner import WorkerContext
        from seedwise.spec.study import ComputeSpec
        from seedwise.store.folder import Folder
        from seedwise.training.paths import PathLimit
        from seedwise.worker.device_setup import set_up_device, visible_devices
        from seedwise.worker.scheduler import DeviceFault, Worker

        gc.freeze()  # or the collection after each run would walk all of torch
        gc.enable()
        threading.Thread(target=read_input_lines, daemon=True).start()
        if (settings := next_line()) is None:
            return
        directory, compute_keys, self_checks = json.loads(settings)
        compute = ComputeSpec(**compute_keys)
        try:
            reply(devices=visible_devices(compute, self_checks))
        except SeedwiseError as error:
            reply(error=str(error))
        if (placement := next_line()) is None:
            return
        device, limits = json.loads(placement)
        lowered = {name: PathLimit(**path_limit) for name, path_limit in limits.items()}
        try:
            with set_up_device(
                device, compute, self_checks, stop, lambda text: reply(say=text), lowered
            ) as path_limits:
                context = WorkerContext(
                    Folder(directory), compute, device, stop, path_limits=path_limits
                )
                worker = Worker(context, lambda job, path: reply(started=job.run, path=path))
                try:
                    while not (worker.idle and stop.is_set()):
                        if (worker.idle or not lines.empty()) and (line := next_line()):
                            worker.add(Job.model_validate_json(line))
                        for outcome in worker.advance():
                            reply(**outcome.model_dump())
                except DeviceFault as fault:
                    reply(fault=str(fault), trace="".join(traceback.format_exception(fault)))
                    _exit_now()
        except DeviceError as error:
            reply(unusable=str(error))
        except StoppedError:
            return


def _exit_now() -> None:
    """Exit without cleanup: a thread may hold standard input, and unloading torch can hang."""
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
    _exit_now()
