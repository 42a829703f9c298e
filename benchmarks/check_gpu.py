"""The self-check, the GPU tests and a benchmark, from a bare checkout and with no network.

    python3 benchmarks/check_gpu.py

seedwise need not be installed. It takes torch, transformers, accelerate, pandas, pyarrow, scipy,
psutil, rich, typer and pytest from the machine. It ends within nine minutes, or `--minutes`, and
fails if any part has failed or is unfinished.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
PARSER = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
PARSER.add_argument("--size", choices=["base", "tiny"], default="base", help="of the model")
PARSER.add_argument("--minutes", type=float, default=9, help="the time that it may take")
OPTIONS = PARSER.parse_args()
DEADLINE = time.monotonic() + 60 * OPTIONS.minutes - 15
PYTEST = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
GPU_TESTS = ["tests/training/test_on_gpu.py", "tests/training/test_prompting.py"]
SELF_CHECK = """
import sys, seedwise
from seedwise.api.commands import table_of
from seedwise.cli.doctor import show
show(table := table_of(seedwise.doctor)())
checks = table.frame
of_devices = checks["device"].notna() | checks["check"].isin(["torch", "CUDA"])
sys.exit(int(not checks["ok"][of_devices].all()))
"""


def python(*arguments: object, quiet: bool = False, **variables: str) -> tuple[bool, str]:
    """Whether it succeeded before the deadline, and with `quiet` what it printed."""
    if time.monotonic() >= DEADLINE:
        return False, "No time was left."
    with tempfile.TemporaryFile("w+") as output:
        streams = {"stdout": output, "stderr": output} if quiet else {}
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, cwd=ROOT, env=os.environ | variables, **streams)
        try:
            status = process.wait(max(0.0, DEADLINE - time.monotonic()))
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            print("The time ran out.", flush=True)
            return False, "It was ended at the deadline."
        output.seek(0)
        return status == 0, output.read()


def gpu_tests() -> bool | None:
    """Each in a process of its own, since a CUDA error can fail every test that follows it.

    None if no test could run.
    """
    if "cuda:0" not in python("-m", "seedwise.training.inventory", quiet=True)[1]:
        print("torch finds no GPU, so the benchmark too is of the CPU.")
        return None
    collected, listing = python(*PYTEST, "-m", "gpu", "--collect-only", *GPU_TESTS, quiet=True)
    names = [line for line in listing.splitlines() if "::" in line]
    if not collected:
        print(listing)
        return False
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    with ThreadPoolExecutor(min(12, psutil.cpu_count() or 1)) as threads:
        runs = threads.map(partial(python, *PYTEST, quiet=True, OMP_NUM_THREADS="1"), names)
        for name, (passed, output) in zip(names, runs, strict=True):
            state = "failed" if not passed else "skipped" if "1 skipped" in output else "passed"
            counts[state] += 1
            print(state, name, *([] if passed else ["\n", output[-4000:]]), flush=True)
    print(", ".join(f"{count} {state}" for state, count in counts.items()))
    return None if counts["skipped"] == len(names) else not counts["failed"]


def benchmark(scratch: Path, size: str) -> bool:
    os.environ["SEEDWISE_DATA"] = str(scratch / "data")
    models = [scratch / f"{family}-{size}" for family in ("roberta", "deberta-v2")]
    flags = ["--generated", "--models", *models, "--rounds", 1, "--parts", "step", "words"]
    flags += ["--peers", "bf16"]
    written, _ = python("benchmarks/generated.py", scratch, size)
    return written and python("benchmarks/run.py", *flags)[0]


def stand_in_for_missing(folder: Path) -> Path:
    folder.mkdir()
    for module in sorted((ROOT / "benchmarks/stand_in").glob("*.py")):
        if find_spec(module.stem) is None:
            print(f"{module.stem} is not installed, so benchmarks/stand_in takes its place.")
            shutil.copy(module, folder)
    return folder


def main() -> None:
    results = {}
    with tempfile.TemporaryDirectory(prefix="seedwise-") as scratch:
        stand_ins = stand_in_for_missing(Path(scratch) / "stand_in")
        paths = [ROOT / "src", *filter(None, [os.environ.get("PYTHONPATH")]), stand_ins]
        os.environ.update(PYTHONPATH=os.pathsep.join(map(str, paths)), SEEDWISE_CACHE=scratch)
        os.environ.update(HF_HUB_OFFLINE="1", SEEDWISE_OFFLINE="1")
        os.environ.pop("SEEDWISE_DATA", None)
        parts = {
            "Self-check": lambda: python("-c", SELF_CHECK)[0],
            "GPU tests": gpu_tests,
            "Benchmark": lambda: benchmark(Path(scratch), OPTIONS.size),
        }
        for title, part in parts.items():
            print(f"\n## {title}\n", flush=True)
            began, passed = time.monotonic(), part()
            results[title] = passed, time.monotonic() - began
    print()
    for title, (passed, seconds) in results.items():
        verdict = {True: "passed", False: "FAILED", None: "NOT RUN"}[passed]
        print(f"{title}: {verdict}, {seconds:.0f} s")
    sys.exit(int(any(passed is False for passed, _ in results.values())))


if __name__ == "__main__":
    main()
