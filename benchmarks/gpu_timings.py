"""Times training steps on a GPU, beside the usual tools.

Start-up (imports, compiling, capturing graphs) takes far longer than the timed steps. So the
measurements start together, each in a process. When one is ready, all the others are suspended
while it takes its timed steps, and so each has the card and the processor to itself.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
from common import PEERS, READY, Task
from process_trees import kill_tree, tree_of

_GB_FOR_EACH = 6  # of the card's memory, on average, for a measurement that is under way


@dataclass
class Measurement:
    model: str
    way: str
    program: str  # ours or peers
    task: Task


def _measurements(folder: Path, size: str) -> list[Measurement]:
    """The slowest to start comes first."""
    steps = Task("step", {}, warmup=40, steps=160, waits_for_turn=True)
    if size == "tiny":
        steps = replace(steps, warmup=4, steps=4)
    measurements = []
    for family, peers in {"roberta": ["compiled", "bf16"], "deberta-v2": ["bf16"]}.items():
        model = f"{family}-{size}"
        task = replace(steps, recipe={"pretrained": str(folder / model)})
        measurements += [
            *(
                Measurement(model, PEERS[peer], "peers", replace(task, variant=peer))
                for peer in peers
                if peer != "compiled" or size == "base"
            ),
            Measurement(model, "seedwise, side by side", "ours", replace(task, seeds=4)),
            Measurement(model, "seedwise, one run", "ours", task),
        ]
    for model in ("dam", "esim"):
        recipe = {"architecture": model, "train_embeddings": False}
        task = replace(steps, recipe=recipe, train="snli")
        measurements += [
            Measurement(model, "Eager loop", "peers", task),
            Measurement(model, "seedwise, side by side", "ours", replace(task, seeds=8)),
            Measurement(model, "seedwise, one run", "ours", task),
        ]
    return measurements


class _Started:
    """A measurement's process, which prints one line when it is ready and one with its result."""

    def __init__(self, measurement: Measurement, data: Path, cleanup: ExitStack) -> None:
        self.measurement = measurement
        self._errors = cleanup.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        program = Path(__file__).with_name(f"{measurement.program}.py")
        self.process = psutil.Popen(
            [sys.executable, str(program), measurement.task.as_argument()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,  # a buffer could hold a line that `select` would then not see
            env=os.environ | {"SEEDWISE_DATA": str(data), "OMP_NUM_THREADS": "2"},
        )
        cleanup.callback(kill_tree, self.process)

    def fileno(self) -> int:
        return int(self.process.stdout.fileno())

    def next_line(self) -> str | None:
        """None once the process has ended."""
        line = self.process.stdout.readline()
        return line.decode().strip() if line else None

    def take_timed_steps(self, deadline: float) -> dict[str, Any]:
        self.process.stdin.write(b"\n")
        while _printing([self], deadline) and (line := self.next_line()) is not None:
            if line.startswith('{"'):
                return dict(json.loads(line))
        return self.failure()

    def failure(self) -> dict[str, Any]:
        if self.process.poll() is None and not select.select([self], [], [], 0)[0]:
            return {"error": "The time ran out."}
        self._errors.seek(0)
        return {"error": self._errors.read()[-3000:]}


def _printing(started: list[_Started], deadline: float) -> list[_Started]:
    """Waits until some of the processes print or end. Empty at the deadline."""
    return select.select(started, [], [], max(0.0, deadline - time.monotonic()))[0]


@contextmanager
def _suspended(started: list[_Started]) -> Iterator[None]:
    with ExitStack() as stack:
        for member in (member for each in started for member in tree_of(each.process)):
            with suppress(psutil.NoSuchProcess):
                member.suspend()
                stack.enter_context(suppress(psutil.NoSuchProcess))
                stack.callback(member.resume)
        yield


def measure_all(
    folder: Path, size: str, card_gb: float, deadline: float
) -> Iterator[dict[str, Any]]:
    """Yields each result as soon as it is known. `folder` is one that generated.py has written."""
    waiting = _measurements(folder, size)
    at_once = max(1, min(int(card_gb // _GB_FOR_EACH), psutil.cpu_count() or 1))
    started: list[_Started] = []
    with ExitStack() as cleanup:
        while waiting or started:
            while waiting and len(started) < at_once:
                started.append(_Started(waiting.pop(0), folder / "data", cleanup))
            printing = _printing(started, deadline)
            current = (printing or started)[0]
            line = current.next_line() if printing else None
            if line not in (READY, None):
                continue
            started.remove(current)
            with _suspended(started):
                result = current.take_timed_steps(deadline) if line else current.failure()
            kill_tree(current.process)
            yield {"model": current.measurement.model, "way": current.measurement.way} | result


def print_table(results: list[dict[str, Any]]) -> None:
    print("| Model | Way | ms a step of one run | ÷ fastest | Peak GPU MB |")
    print("|---|---|---|---|---|")
    timed = sorted((r for r in results if "ms" in r), key=lambda r: (r["model"], r["ms"]))
    for result in timed:
        fastest = min(other["ms"] for other in timed if other["model"] == result["model"])
        way = result["way"] + (f" ({result['path']})" if "path" in result else "")
        memory = f"{result['gpu_mb']:,.0f}" if "gpu_mb" in result else ""
        figures = f"{result['ms']:.2f} | {result['ms'] / fastest:.2f} | {memory}"
        print(f"| {result['model']} | {way} | {figures} |")
    for result in results:
        if "error" in result:
            print(f"\n{result['model']}, {result['way']} failed:\n{result['error']}")
