from types import SimpleNamespace

import pytest

from seedwise.jobs import resources
from seedwise.spec.study import ComputeSpec


@pytest.mark.parametrize(
    ("variable", "key", "is_small", "threads"),
    [
        ("1", None, False, 1),
        ("3", None, True, 3),
        ("3,1", None, False, 3),
        ("100", None, False, 16),
        ("1", 4, False, 4),
        ("", None, False, 8),
        ("0", None, False, 8),
        ("many", None, True, 1),
    ],
)
def test_omp_num_threads_is_the_default_for_threads(monkeypatch, variable, key, is_small, threads):
    monkeypatch.setattr(resources, "cores", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    job = SimpleNamespace(is_small=is_small)
    assert resources.threads_for(job, ComputeSpec(threads=key)) == threads
