"""Chooses the training path and precision for a device, and sets torch up for it."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from seedwise.errors import SpecError
from seedwise.models.network import Arrays, Batch
from seedwise.models.registry import has_own_network
from seedwise.processor import processor_name
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe
from seedwise.spec.study import ComputeSpec
from seedwise.store.records import Machine
from seedwise.training.paths import PathLimit, is_slower

DTYPES = {"float32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Polaris, Vega (up to the MI60), RDNA 1 and RDNA 2. CDNA (gfx908 on) and RDNA 3 on have bf16.
_AMD_WITHOUT_BF16 = ("gfx8", "gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c", "gfx10")


@dataclass(frozen=True)
class Engine:
    """How one run computes: its device, training path and precision."""

    device: torch.device
    path: str  # packed-cpu, cuda-graphs, eager, shared-prefix or plain
    precision: str
    triton: bool = False  # whether training uses our Triton kernels
    reason: str | None = None  # on a GPU, why this path was chosen

    @classmethod
    def choose(
        cls,
        recipe: NetworkRecipe,
        tokenizer_folder: Path,
        compute: ComputeSpec,
        device: str,
        path_limit: PathLimit | None,
    ) -> "Engine":
        """Choose the fastest allowed path. A GPU without a `path_limit` gets the plain path."""
        torch_device = torch.device(device)
        obstacle = tuning_obstacle(torch_device, isinstance(recipe, TransformerRecipe))
        if compute.engine == "plain":
            obstacle = 'the engine is set to "plain"'
        elif isinstance(recipe, TransformerRecipe) and recipe.lora_rank:
            obstacle = "peft's adapters need transformers' own modules"
        elif not has_own_network(recipe, tokenizer_folder):
            obstacle = "only transformers implements this model"
        path, precision = path_and_precision(recipe, device_kind(torch_device), obstacle is None)
        if torch_device.type != "cuda":
            return cls(torch_device, path, precision)
        if path == "plain" or path_limit is None:
            reason = obstacle or f"no other engine supports this model in {precision}"
            return cls(torch_device, "plain", precision, reason=reason)
        reason = "CUDA graphs cannot run your own loss"
        if not is_slower(path, path_limit.path):
            path, reason = path_limit.path, path_limit.reason
        triton = path_limit.triton and path != "plain" and recipe.optimizer != "adagrad"
        return cls(torch_device, path, precision, triton, reason)

    def autocast(self) -> AbstractContextManager[object]:
        is_half = self.precision != "float32"
        # A cached cast would go stale inside a graph, where the weights change between replays.
        dtype = DTYPES[self.precision] if is_half else None
        return torch.autocast(self.device.type, dtype, enabled=is_half, cache_enabled=False)

    def batch(self, arrays: Arrays) -> Batch:
        """Convert the arrays to tensors on the device."""
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    def seed_dropout(self, seed: int) -> None:
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)
        torch.default_generator.manual_seed(seed)

    def machine(self) -> Machine:
        """Describe the hardware and this engine, for a run's record."""
        is_cuda = self.device.type == "cuda"
        return Machine(
            hardware=hardware(self.device),
            device=self.device.type,
            path=self.path,
            precision=self.precision,
            threads=torch.get_num_threads(),
            triton=self.triton if is_cuda else None,
            reason=self.reason,
        )


def device_kind(device: torch.device) -> str:
    """Return cpu, mps, ampere (or later), rocm (an AMD card with bf16) or cuda (any other card)."""
    if device.type != "cuda":
        return device.type
    if torch.version.hip is None:
        return "ampere" if torch.cuda.get_device_capability(device) >= (8, 0) else "cuda"
    # torch reports bf16 for every AMD card, also where it is emulated and slow.
    chip = torch.cuda.get_device_properties(device).gcnArchName
    return "cuda" if chip.startswith(_AMD_WITHOUT_BF16) else "rocm"


def has_bf16(device: torch.device) -> bool:
    return device_kind(device) in ("ampere", "rocm")


def tuning_obstacle(device: torch.device, is_transformer: bool) -> str | None:
    """Return why the device has only the plain path for this architecture, or None."""
    kind = device_kind(device)
    if kind not in ("cpu", "ampere"):
        return "the tuned paths need an NVIDIA card, Ampere or later"
    needs_flash = kind == "ampere" and is_transformer
    if needs_flash and not torch.backends.cuda.is_flash_attention_available():
        return "this build of torch has no flash attention"  # as on Windows
    return None


def path_and_precision(recipe: NetworkRecipe, kind: str, tuned: bool) -> tuple[str, str]:
    """Return the fastest path that the recipe allows on this `device_kind`, and its precision."""
    is_transformer = isinstance(recipe, TransformerRecipe)
    precision: str = recipe.precision
    if precision == "auto":
        half_precisions = {"ampere": "bf16", "rocm": "bf16", "cuda": "fp16"}
        precision = half_precisions.get(kind, "float32") if is_transformer else "float32"
    if not tuned or precision == "fp16" or kind not in ("cpu", "ampere"):
        return "plain", precision
    if kind == "cpu":
        return "packed-cpu" if is_transformer else "eager", precision
    if is_transformer and precision == "float32":
        return "plain", precision  # flash attention has no float32
    # A user's loss may wait for the device or branch on values, which a graph cannot replay.
    return "cuda-graphs" if recipe.loss is None else "eager", precision


def visible_devices(compute: ComputeSpec) -> list[str]:
    """Return every visible GPU that `compute` allows, or else the CPU."""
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
def use_device(device: str, compute: ComputeSpec) -> Iterator[None]:
    """Set torch up for deterministic work on the device. Restore its settings on exit."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        cards = [torch.device(device)] if device.startswith("cuda") else []
        if cards:
            _configure_cuda(undo, compute)
            undo.enter_context(torch.cuda.device(device))
        undo.enter_context(torch.random.fork_rng(devices=cards))
        yield


def _configure_cuda(undo: ExitStack, compute: ComputeSpec) -> None:
    def restore_on_exit(owner: object, name: str) -> None:
        undo.callback(setattr, owner, name, getattr(owner, name))

    if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG", None)
    # Attention's backward pass at length 512 repeats only with deterministic algorithms. These cost
    # 13% if they also fill new memory. cuDNN's attention would plan anew for every padded length.
    undo.callback(
        torch.use_deterministic_algorithms,
        torch.are_deterministic_algorithms_enabled(),
        warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    torch.use_deterministic_algorithms(compute.deterministic)
    restore_on_exit(torch.utils.deterministic, "fill_uninitialized_memory")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    undo.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Turn TF32 off, so that ESIM really runs in float32. The old flag, `allow_tf32`, sets both
    # `fp32_precision` flags, and cannot be read once they disagree with it.
    cudnn: Any = torch.backends.cudnn
    for part in (cudnn.conv, cudnn.rnn):
        restore_on_exit(part, "fp32_precision")
    try:
        restore_on_exit(cudnn, "allow_tf32")
    except RuntimeError:
        undo.callback(setattr, cudnn, "allow_tf32", True)
    cudnn.allow_tf32 = False


def hardware(device: torch.device) -> str:
    """Return the name of the CUDA card, or else of the processor."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    # Virtual machines give one name to processors whose kernels, and so results, differ.
    return f"{processor_name()} ({torch.backends.cpu.get_cpu_capability()})"
