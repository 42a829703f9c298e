"""How many threads a job gets, and how much of the machine there is to share."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

from seedwise.execution.job import Job
from seedwise.spec.study import ComputeSpec

_MOST_THREADS = 8


def cores() -> int:
    """Physical cores that this process may use."""
    count = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        count = min(count, len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # a container's quota; "max" where there is none
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text(encoding="ascii").split()
        count = min(count, math.ceil(int(quota) / int(period)))
    return int(count)


def free_memory() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="ascii")))
    return int(free)


def threads_for(job: Job, compute: ComputeSpec) -> int:
    """A thread count can change a run's bits, so it never depends on how many runs there are."""
    return compute.threads or (1 if job.is_small else min(cores(), _MOST_THREADS))


def side_by_side_on_gpu(job: Job, compute: ComputeSpec) -> int:
    return compute.side_by_side or (8 if job.is_small else 4)
