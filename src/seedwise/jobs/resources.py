"""How many threads a job gets, and how much of the machine there is to share."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from seedwise.jobs.job import Job
from seedwise.spec.study import ComputeSpec

_MAX_THREADS = 8
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """Physical cores that this process may use."""
    count = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        count = min(count, len(os.sched_getaffinity(0)))
    for limit in _cgroup_values("", "cpu.max"):
        with suppress(ValueError):  # "max" where there is no quota
            quota, period = limit.split()
            count = min(count, math.ceil(int(quota) / int(period)))
    return int(count)


def free_memory() -> int:
    limits = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().available), *(int(n) for n in limits if n.isdecimal())])


def _cgroup_values(controller: str, name: str) -> list[str]:
    """A setting of this process's cgroup and of each above it, as a cluster's job has several.

    `controller` is empty for version 2 of cgroups.
    """
    own, values = PurePosixPath(), []
    with suppress(OSError, ValueError):
        for line in OWN_CGROUPS.read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            values.append((CGROUPS / controller / group / name).read_text("ascii").strip())
    return values


def threads_for(job: Job, compute: ComputeSpec) -> int:
    """A thread count can change a run's bits, so it never depends on how many runs there are."""
    usual = 1 if job.is_small else min(cores(), _MAX_THREADS)
    return compute.threads or _omp_num_threads() or usual


def _omp_num_threads() -> int:
    """The variable's value, up to the number of cores. 0 if it is unset or not a number."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(outermost), cores()) if outermost.isdecimal() else 0


def side_by_side_on_gpu(job: Job, compute: ComputeSpec) -> int:
    return compute.side_by_side or (8 if job.is_small else 4)
