"""Times and tests a GPU, from a bare checkout and with no network.

    python3 benchmarks/check_gpu.py

The parts run in this order, so that a short loan of a card gives what is least known first:
`timings`, `new-tests` (the GPU tests that passed_on_a_gpu.txt does not list), `self-check` and
`other-tests`. Each result is appended to the `--out` file as soon as it is known.

seedwise need not be installed. These packages must be: torch, transformers, accelerate, pandas,
pyarrow, scipy, pydantic, chardet, psutil, rich, typer and pytest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache, partial
from pathlib import Path
from typing import Any

import gpu_timings
import psutil
from process_trees import kill_tree

ROOT = Path(__file__).resolve().parents[1]
PARTS = ["timings", "new-tests", "self-check", "other-tests"]
PARSER = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
PARSER.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
PARSER.add_argument("--out", type=Path, default="check_gpu.jsonl", help="results are appended here")
PARSER.add_argument("--size", choices=["base", "tiny"], default="base", help="of the timed models")
PARSER.add_argument("--minutes", type=float, default=9, help="the time limit for all the parts")
OPTIONS = PARSER.parse_args()
DEADLINE = time.monotonic() + 60 * OPTIONS.minutes - 15
PYTEST = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
GPU_TESTS = [
    "tests/training/test_on_gpu.py",
    "tests/training/test_prompting.py",
    "tests/models/encoders/test_triton_kernels.py",
]
SELF_CHECK = """
import sys, seedwise
from seedwise.api.commands import table_of
from seedwise.cli.doctor import show
show(table := table_of(seedwise.doctor)())
checks = table.frame
of_devices = checks["device"].notna() | checks["check"].isin(["torch", "CUDA"])
sys.exit(int(not checks["ok"][of_devices].all()))
"""


def record(part: str, result: dict[str, Any]) -> None:
    with OPTIONS.out.open("a", encoding="utf-8") as file:
        print(json.dumps({"part": part} | result), file=file)


def python(*arguments: object, **variables: str) -> tuple[bool, str]:
    """Runs Python. Returns whether it succeeded before the deadline, and what it printed."""
    if time.monotonic() >= DEADLINE:
        return False, "No time was left."
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, *map(str, arguments)]
        streams = {"stdout": output, "stderr": output}
        process = psutil.Popen(command, cwd=ROOT, env=os.environ | variables, **streams)
        try:
            status = process.wait(max(0.0, DEADLINE - time.monotonic()))
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            kill_tree(process)
            return False, "The process was ended at the deadline."
        output.seek(0)
        return status == 0, output.read()


def first_card() -> dict[str, Any]:
    _, output = python("-m", "seedwise.training.inventory")
    if '"cuda:0"' not in output or '"identity"' not in output:
        sys.exit(f"torch finds no usable GPU. benchmarks/run.py times the CPU.\n{output}")
    return dict(json.loads(output.splitlines()[-1])["devices"]["cuda:0"])


def timings(scratch: Path, card_gb: float) -> bool:
    written, output = python("benchmarks/generated.py", scratch, OPTIONS.size)
    if not written:
        print(output)
        return False
    results = []
    for result in gpu_timings.measure_all(scratch, OPTIONS.size, card_gb, DEADLINE):
        record("timings", result)
        results.append(result)
    gpu_timings.print_table(results)
    return all("error" not in result for result in results)


def self_check() -> bool:
    passed, output = python("-c", SELF_CHECK)
    print(output)
    return passed


@cache
def gpu_test_names() -> list[str]:
    collected, listing = python(*PYTEST, "-m", "gpu", "--collect-only", *GPU_TESTS)
    if not collected:
        sys.exit(f"The GPU tests could not be listed:\n{listing}")
    return [line for line in listing.splitlines() if "::" in line]


def gpu_tests(part: str) -> bool:
    """Each test has a process of its own, since a CUDA error can fail every test after it."""
    passed_before = (ROOT / "benchmarks/passed_on_a_gpu.txt").read_text("utf-8").splitlines()
    names = [name for name in gpu_test_names() if (name in passed_before) != (part == "new-tests")]
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(min(14, psutil.cpu_count() or 1)) as threads:
        runs = {threads.submit(python, *PYTEST, name, OMP_NUM_THREADS="1"): name for name in names}
        for run in as_completed(runs):
            passed, output = run.result()
            state = "failed" if not passed else "skipped" if "1 skipped" in output else "passed"
            counts[state] += 1
            failure = {} if passed else {"error": output[-4000:]}
            record(part, {"test": runs[run], "state": state} | failure)
            print(state, runs[run], *failure.values(), flush=True)
    print(", ".join(f"{counts[state]} {state}" for state in ("passed", "failed", "skipped")))
    return not counts["failed"]


def main() -> None:
    summary = []
    with tempfile.TemporaryDirectory(prefix="seedwise-") as scratch:
        paths = [str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
        os.environ.update(PYTHONPATH=os.pathsep.join(paths), SEEDWISE_CACHE=scratch)
        os.environ.update(HF_HUB_OFFLINE="1", SEEDWISE_OFFLINE="1")
        os.environ.pop("SEEDWISE_DATA", None)
        card = first_card()
        print(card["about"])
        record("card", card)
        parts = {"timings": partial(timings, Path(scratch), card["gb"]), "self-check": self_check}
        for part in sorted(set(OPTIONS.parts), key=PARTS.index):
            print(f"\n## {part}\n", flush=True)
            began = time.monotonic()
            passed = parts.get(part, partial(gpu_tests, part))()
            seconds = round(time.monotonic() - began)
            record(part, {"passed": passed, "seconds": seconds})
            summary.append((part, passed, seconds))
    print()
    for part, passed, seconds in summary:
        print(f"{part}: {'passed' if passed else 'FAILED'}, {seconds} s")
    sys.exit(int(not all(passed for _, passed, _ in summary)))


if __name__ == "__main__":
    main()
