"""`seedwise folder` beside jobs in a real Slurm's queue."""

import re
import shutil
import subprocess

import pytest
from support.cli import seedwise as command
from support.clusters import engines_home, until

import seedwise

pytestmark = pytest.mark.cluster


def test_a_folder_is_not_changed_while_its_jobs_are_queued(new_study, tmp_path, monkeypatch):
    engines_home()
    study = new_study(slurm={"options": {"hold": True}})
    (job,) = re.findall(r"scancel (\d+)", command(*study.arguments("slurm", "--no-wait")).stderr)
    try:
        for verb in (["rename", study.out, "dam", "x"], ["clean", study.out, "--yes"]):
            assert f"cancel them: scancel {job}" in command("folder", *verb, status=2).stderr
        seedwise.folder_pack(study.out, tmp_path / "pack")
        seedwise.folder_rename(shutil.copytree(study.out, tmp_path / "copy"), "dam", "x")
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(tmp_path))
            with pytest.raises(seedwise.SeedwiseError, match="may have jobs in Slurm's queue"):
                seedwise.folder_remove(study.out, "dam", yes=True)
    finally:
        subprocess.run(["scancel", job], check=True)
    until(lambda: not subprocess.check_output(["squeue", "--noheader"]))
    seedwise.folder_rename(study.out, "dam", "x")
    assert list(seedwise.open(study.out).status()["model"]) == ["x"]
