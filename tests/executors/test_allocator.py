"""A worker reuses the memory that a step has freed, instead of faulting it in again."""

import platform

import pytest

from seedwise import processes
from seedwise.executors.worker_process import WorkerProcess

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not resource.getrusage(resource.RUSAGE_SELF).ru_minflt,
    reason="needs glibc, and a kernel that counts page faults",
)

STEPS = """
import resource

def page_faults_in_a_step():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    tensors = [bytearray(4 * 2**20) for _ in range(16)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

first, *later = [page_faults_in_a_step() for _ in range(5)]
print(min(later) / first)
"""


@pytest.mark.parametrize(
    ("users_tunables", "reuses"), [(None, True), ("glibc.malloc.trim_threshold=0", False)]
)
def test_a_worker_reuses_freed_memory_unless_the_user_tunes_the_allocator(
    users_tunables, reuses, tmp_path, monkeypatch
):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if users_tunables:
        monkeypatch.setenv("GLIBC_TUNABLES", users_tunables)
    (tmp_path / "steps.py").write_text(STEPS, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    start = processes.start
    monkeypatch.setattr(processes, "start", lambda _module, **options: start("steps", **options))
    share_of_first_step, _ = WorkerProcess().process.communicate()
    assert (float(share_of_first_step) < 0.1) == reuses
