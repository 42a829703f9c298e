"""Chooses how a recipe runs on a device."""

import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from seedwise.errors import SpecError
from seedwise.models.network import Arrays, Batch
from seedwise.models.registry import has_own_network
from seedwise.spec.recipe import Recipe
from seedwise.spec.study import ComputeSpec
from seedwise.store.records import Machine

_TYPES = {"float32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Engine:
    device: torch.device
    path: str  # packed-cpu, cuda-graphs, eager or plain
    precision: str

    @classmethod
    def choose(cls, recipe: Recipe, kit: Path, compute: ComputeSpec, device: str) -> "Engine":
        where = torch.device(device)
        kind = where.type
        if kind == "cuda" and torch.version.hip is None:
            kind = "ampere" if torch.cuda.get_device_capability(where) >= (8, 0) else "cuda"
        tuned = compute.engine == "auto" and has_own_network(recipe, kit)
        if kind == "ampere" and recipe.architecture == "transformer":
            tuned &= torch.backends.cuda.is_flash_attention_available()  # Windows builds lack it
        return cls(where, *path_and_precision(recipe, kind, tuned))

    def autocast(self) -> AbstractContextManager[object]:
        half = self.precision != "float32"
        # A cached cast would go stale inside a graph, where the weights change between replays.
        dtype = _TYPES[self.precision] if half else None
        return torch.autocast(self.device.type, dtype, enabled=half, cache_enabled=False)

    def batch(self, arrays: Arrays) -> Batch:
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    def seed_dropout(self, seed: int) -> None:
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)
        torch.default_generator.manual_seed(seed)

    def machine(self) -> Machine:
        is_cuda = self.device.type == "cuda"
        return Machine(
            hardware=torch.cuda.get_device_name(self.device) if is_cuda else _processor(),
            device=self.device.type,
            path=self.path,
            precision=self.precision,
            threads=torch.get_num_threads(),
        )


def path_and_precision(recipe: Recipe, kind: str, tuned: bool) -> tuple[str, str]:
    """`kind` is cpu, ampere (or later), cuda (any other GPU that torch calls so) or mps."""
    is_transformer = recipe.architecture == "transformer"
    precision: str = recipe.precision
    if precision == "auto":
        halves = {"ampere": "bf16", "cuda": "fp16"} if is_transformer else {}
        precision = halves.get(kind, "float32")
    if not tuned or precision == "fp16" or kind not in ("cpu", "ampere"):
        return "plain", precision
    if kind == "cpu":
        return "packed-cpu" if is_transformer else "eager", precision
    if is_transformer and precision == "float32":
        return "plain", precision  # flash attention has no float32
    # A user's loss may wait for the device or branch on values, which a graph cannot replay.
    return "cuda-graphs" if recipe.loss is None else "eager", precision


def devices(compute: ComputeSpec) -> list[str]:
    """Every visible GPU, or else the one other device."""
    if compute.device in ("auto", "cuda") and torch.cuda.is_available():
        return [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if compute.device in ("auto", "mps") and torch.backends.mps.is_available():
        return ["mps"]
    if compute.device in ("cuda", "mps"):
        raise SpecError(
            f'compute.device is "{compute.device}", but torch {torch.__version__} finds no such '
            'device here. Install a build of torch for it, or set device = "auto".'
        )
    return ["cpu"]


@contextmanager
def settled_on(device: str, compute: ComputeSpec) -> Iterator[None]:
    """Sets torch up for repeatable work, and leaves a caller's process as it was."""
    threads, strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    is_cuda = device.startswith("cuda")
    if is_cuda:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device)
        # Attention's backward pass does not repeat at length 512 without the first of these;
        # without the second it costs 13%. cuDNN's attention plans anew for every padded length.
        torch.use_deterministic_algorithms(compute.deterministic)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cuda.enable_cudnn_sdp(False)
        torch.backends.cudnn.allow_tf32 = False  # so that ESIM's float32 is what it says
    try:
        with torch.random.fork_rng(devices=[torch.device(device)] if is_cuda else []):
            yield
    finally:
        torch.set_num_threads(threads)
        if is_cuda:
            torch.use_deterministic_algorithms(strict)


def _processor() -> str:
    """Virtual machines give one name to processors whose kernels, and so whose bits, differ."""
    return f"{_processor_name()} ({torch.backends.cpu.get_cpu_capability()})"


def _processor_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
