"""Runs measurements, each in a separate process, and prints them as Markdown tables."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from common import Task

from seedwise.executors.worker_process import allocator_environment

HERE = Path(__file__).parent
GPU = torch.cuda.is_available()
USUAL_PEER = "bf16" if GPU else "dynamic"
Way = Callable[[], dict[str, Any]]  # makes one measurement


def timed(command: list[str], **variables: str) -> dict[str, Any]:
    """The command's own results, its wall time, and the peak memory of all its processes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=errors, env=os.environ | variables)
        while process.poll() is None:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
                process.wait(0.1)
            except (psutil.TimeoutExpired, psutil.NoSuchProcess, subprocess.TimeoutExpired):
                continue
        wall = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        last = output.read().strip().rpartition("\n")[2]
    return (json.loads(last) if last.startswith('{"') else {}) | {"wall_s": wall, "mb": peak / 1e6}


def measure(side: str, task: Task) -> dict[str, Any]:
    """A process that stands in for seedwise's worker gets the worker's allocator settings."""
    variables = allocator_environment() if "ours" in (side, task.work) else {}
    return timed([sys.executable, str(HERE / f"{side}.py"), task.as_argument()], **variables)


def way(side: str, task: Task) -> Way:
    return partial(measure, side, task)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def compare(title: str, ways: dict[str, Way], rounds: int) -> None:
    """The ways take turns and each keeps its best round, since a shared machine's speed drifts."""
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in ways}
    for _, name in itertools.product(range(rounds), ways):
        results[name].append(ways[name]())
    memory = "Peak GPU MB" if GPU else "Peak MB"
    table(title, "Way", "ms", "Worst round", "÷ first row", "To first step, s", memory)
    first = None
    for name, found in results.items():
        name += f" ({found[0]['path']})" if "path" in found[0] else ""
        found.sort(key=lambda each: each["ms"])
        best, worst = found[0], found[-1]
        if first and "answers" in best and len(best["answers"]) == len(first["answers"]):
            differing = sum(a != b for a, b in zip(best["answers"], first["answers"], strict=True))
            name += f" ({differing} answers differ)"
        first = first or best
        start_up = f"{best['start_up_s']:.0f}" if "start_up_s" in best else ""
        times = f"{best['ms']:,.2f}", f"{worst['ms']:,.2f}", f"{best['ms'] / first['ms']:.2f}"
        row(name, *times, start_up, f"{best.get('gpu_mb', best['mb']):,.0f}")


def spread(values: list[float]) -> str:
    return f"{100 * statistics.mean(values):.1f} ± {100 * statistics.stdev(values):.1f}"
