"""What other systems and cluster jobs do, injected here."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.small_studies import DAM, run, study

from seedwise.jobs import resources
from seedwise.store import files


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        (
            "0::/slurm/job_7/step_0\n",
            {"slurm/job_7/memory.max": "3000", "slurm/job_7/step_0/memory.max": "max"},
        ),
        ("4:memory:/slurm/job_7\n1:cpu:/\n", {"memory/slurm/memory.limit_in_bytes": "3000"}),
        ("0::/\n", {"memory.max": "3000"}),
    ],
    ids=["a job's step", "version 1", "a container"],
)
def test_a_memory_limit_anywhere_above_the_process_holds(own, limits, tmp_path, monkeypatch):
    for name, text in (limits | {"own": own, "other/memory.max": "5"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    assert resources.free_memory() == 3000


def test_refused_replacements_as_on_windows_fail_no_run(tmp_path, monkeypatch):
    replace, refused = Path.replace, []

    def refusing(scratch, path):
        if path.name == "progress.json" or path not in refused:
            refused.append(path)
            raise PermissionError(13, "Access is denied")
        return replace(scratch, path)

    def own(logits, labels, columns):  # a callable keeps the training in this process
        return logits.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    result = run(study({"dam": DAM | {"loss": own}}, seeds=1), tmp_path)
    assert list(result.status()["state"]) == ["done"]
    assert {"progress.json", "run.json", "study.json"} <= {path.name for path in refused}


@pytest.mark.long
def test_a_worker_on_windows_loads_scipy_before_a_thread_reads_its_input():
    code = (
        "import sys, threading\n"
        "threading.Thread.start = lambda self: sys.exit('scipy.linalg' not in sys.modules)\n"
        "import seedwise.worker.__main__ as worker\n"
        "worker._IS_WINDOWS = True\n"
        "worker.main()"
    )
    assert subprocess.run([sys.executable, "-c", code], stdin=subprocess.DEVNULL).returncode == 0
