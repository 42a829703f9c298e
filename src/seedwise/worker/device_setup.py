"""Prepares a process for work on one device.

`self_checks` is the result of `jobs.job.self_checks_for`. If it is None, no job needs torch, and
torch is not loaded.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from threading import Event

from seedwise.errors import DeviceError
from seedwise.spec.study import ComputeSpec
from seedwise.training.paths import PathLimit
from seedwise.worker import gpu_check


def visible_devices(compute: ComputeSpec, self_checks: Sequence[str] | None) -> list[str]:
    if self_checks is None:
        return ["cpu"]
    from seedwise.training import engine

    return engine.visible_devices(compute)


@contextmanager
def set_up_device(
    device: str,
    compute: ComputeSpec,
    self_checks: Sequence[str] | None,
    stop: Event,
    say: Callable[[str], None],
    lowered: Mapping[str, PathLimit],
) -> Iterator[dict[str, PathLimit]]:
    """Set this process up on a device, and yield each architecture's path limit there.

    `lowered` holds the limits that earlier failures imposed. Raises DeviceError if the device
    cannot be used.
    """
    if self_checks is None:
        yield {}
        return
    import torch

    from seedwise.training import engine, gpus

    with ExitStack() as stack:
        path_limits, is_cuda = {}, device.startswith("cuda")
        try:
            # Check before this process uses the card, since some cards serve one process at a time.
            if is_cuda and compute.engine == "auto":
                card = gpus.environment_info(device)
                path_limits = gpu_check.path_limits(device, card, self_checks, stop, say)
            stack.enter_context(engine.use_device(device, compute))
            if is_cuda:  # the first run reuses this stream, and so its cuBLAS workspace
                stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
        except RuntimeError as error:
            raise DeviceError(gpus.why_unusable(device, error)) from error
        if is_cuda:
            gpus.require_working(device)
        for name, lower in lowered.items():
            if name in path_limits:
                path_limit = path_limits[name].at_most(lower.path, lower.reason)
                # A Triton kernel may have caused the failure.
                path_limits[name] = replace(path_limit, triton=False)
        yield path_limits
