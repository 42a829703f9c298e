"""What one measurement is told, and the clock that every side is timed with."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

STARTED = time.perf_counter()
SCORED_LENGTH, WARMUP_ROWS = 128, 32
READY = "ready for the timed steps"
PEERS = {
    "run_glue": "Trainer as run_glue.py sets it: float32, padded to 128",
    "dynamic": "Trainer, float32, padded per batch",
    "bf16": "Trainer, bf16, padded per batch",
    "compiled": "Trainer, bf16, padded to 128, compiled",
    "compiled-cpu": "Trainer, float32, padded per batch, compiled",
}


@dataclass
class Task:
    work: str  # the function to call
    recipe: dict[str, Any]  # a study file's [models.NAME] table
    train: str = "mnli"
    evaluate: list[str] = field(default_factory=list)
    rows: int | None = None  # a sample of the evaluated sets
    warmup: int = 0  # steps that are not timed
    steps: int = 0  # steps that are
    seeds: int = 1
    sizes: list[int] = field(default_factory=list)  # of the training samples; empty for all rows
    threads: int | None = None  # None leaves the choice to each tool
    batch_size: int = 8  # of a scoring peer; for DeBERTa the fastest of 4, 8, 16 and 32
    variant: str = ""  # of the peer
    waits_for_turn: bool = False  # halfway through the warm-up, prints READY and waits for a line

    def as_argument(self) -> str:
        return json.dumps(asdict(self))


class StepClock:
    """Call `tick` after every step."""

    def __init__(self, task: Task) -> None:
        self._task, self._count, self._began = task, 0, 0.0
        self.results: dict[str, float] = {}

    def tick(self) -> bool:
        """True once the timed steps are over."""
        self._count += 1
        if self._task.waits_for_turn:
            if self._count == self._task.warmup // 2:
                now()  # so that the card has finished this process's work
                print(READY, flush=True)
                sys.stdin.readline()
        elif self._count == 1:
            self.results["start_up_s"] = now() - STARTED
        if self._count == self._task.warmup:
            self._began = now()
        if self._count == self._task.warmup + self._task.steps:
            self.results["ms"] = 1e3 * (now() - self._began) / self._task.steps
        return "ms" in self.results


def now() -> float:
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def serve(works: dict[str, Callable[[Task], dict[str, Any]]]) -> None:
    import torch

    task = Task(**json.loads(sys.argv[1]))
    results = works[task.work](task)
    if torch.cuda.is_available():
        results["gpu_mb"] = torch.cuda.max_memory_reserved() / 1e6
    print(json.dumps(results), flush=True)
