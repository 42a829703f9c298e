"""Saves and restores an unfinished run, as one safetensors file with a checksum."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from seedwise.errors import StoreError
from seedwise.store.files import DamagedFileError, replacing
from seedwise.training.loop import Position, Training


def save(path: Path, training: Training, extras: dict[str, Any]) -> None:
    """Write the run's state. The step number determines the schedule, data position and seeds."""
    stepper = training.stepper
    parts = {
        "weights": stepper.weights(),
        "optimizer": stepper.optimizer_state(),
        "best": training.best_weights,
        "mean": training.mean_weights,
        "dynamics": stepper.dynamics.state() if stepper.dynamics else {},
        "loop": {"loss_sum": stepper.loss_sum},
    }
    tensors = {
        f"{part}/{name}": tensor.to("cpu", copy=True).contiguous()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    state = json.dumps([type(stepper).__name__, asdict(training.position), extras])
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"state": state, "checksum": _checksum(state, tensors)})


def restore(path: Path, training: Training) -> dict[str, Any]:
    """Load the state into `training`, and return the extras. An error changes nothing."""
    damaged = DamagedFileError(path, "The run starts again from its first step.")
    try:
        with safe_open(path, "pt") as file:
            state, checksum = file.metadata()["state"], file.metadata()["checksum"]
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (SafetensorError, OSError, KeyError, TypeError) as error:
        raise damaged from error
    if checksum != _checksum(state, tensors):
        raise damaged
    stepper_name, position, extras = json.loads(state)
    if (stepper_name == "PlainStepper") != (type(training.stepper).__name__ == "PlainStepper"):
        raise StoreError(f"{path} was made on another training path, so the run starts again.")

    def tensors_under(prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

    training.stepper.restore(tensors_under("weights/"), tensors_under("optimizer/"))
    training.stepper.loss_sum.copy_(tensors["loop/loss_sum"])
    training.best_weights, training.position = tensors_under("best/"), Position(**position)
    device = training.stepper.engine.device
    training.mean_weights = {name: mean.to(device) for name, mean in tensors_under("mean/").items()}
    if training.stepper.dynamics:
        training.stepper.dynamics.restore(tensors_under("dynamics/"))
    return dict(extras)


def read_extras(path: Path) -> dict[str, Any]:
    """Return only a checkpoint's extras, without verifying the checksum. Empty if unreadable."""
    try:
        # "pt" would open the file twice, and another command may replace it in between.
        with safe_open(path, "np") as file:
            return dict(json.loads(file.metadata()["state"])[2])
    except (SafetensorError, OSError, LookupError, TypeError, ValueError):
        return {}


def _checksum(state: str, tensors: dict[str, Tensor]) -> str:
    crc = zlib.crc32(state.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"
