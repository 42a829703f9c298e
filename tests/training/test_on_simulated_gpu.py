"""The GPU tests themselves, and the command that runs them, on a simulated card."""

import json
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support.simulated.machine import with_cards

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
NOT_ON_A_BARE_MACHINE = "platformdirs|hatch|.*seedwise|pooch|vl_conv|.*calamine"


def test_every_gpu_test_fails_when_no_weight_moves(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=line",
        "-m",
        "gpu",
        "tests/training/test_on_gpu.py",
    ]
    machine = with_cards("no-update", cache=tmp_path, triton=True)
    output = subprocess.run(command, cwd=ROOT, env=machine, capture_output=True, text=True).stdout
    assert re.fullmatch(r"\d\d failed in .*", output.splitlines()[-1]), output
    causes = set(re.findall(r"^E +(\w+)", output, re.M))
    assert causes and causes <= {"assert", "AssertionError", "seedwise"}, output


def test_one_command_checks_a_card_from_a_bare_checkout(tmp_path):
    venv.create(tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    for package in Path(site.getsitepackages()[0]).iterdir():
        if not re.match(NOT_ON_A_BARE_MACHINE, package.name):
            (packages / package.name).symlink_to(package)
    machine = with_cards("sound", cache=tmp_path) | {"HF_HOME": str(tmp_path / "empty")}
    command = [tmp_path / "venv/bin/python", ROOT / "benchmarks/check_gpu.py", "--size", "tiny"]
    command += ["--minutes", "30"]  # a simulated card is slow
    done = subprocess.run(command, cwd=tmp_path, env=machine, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cuda-graphs for transformer" in done.stdout
    results = list(map(json.loads, (tmp_path / "check_gpu.jsonl").read_text().splitlines()))
    parts = ["card", "timings", "new-tests", "self-check", "other-tests"]
    assert list(dict.fromkeys(result["part"] for result in results)) == parts
    assert sum(result.get("ms", 0) > 0 for result in results) == 12
    states = [result["state"] for result in results if "test" in result]
    assert (states.count("passed"), states.count("skipped")) == (36, 5)  # Triton's are skipped
