"""A program that prints what torch finds on this machine, as one line of JSON.

It runs in a separate process, so that a broken torch or driver is reported and crashes nothing.
"""

import json
from typing import Any

import torch

from seedwise.errors import gist
from seedwise.training import engine, gpus


def inventory() -> dict[str, Any]:
    """Describe the devices that torch finds, with the CUDA and driver versions."""
    devices: dict[str, dict[str, Any]] = {}
    for device in (f"cuda:{i}" for i in range(torch.cuda.device_count())):
        try:
            card = torch.cuda.get_device_properties(device)
            gb = card.total_memory / 1e9
            about = f"{card.name}, sm_{card.major}{card.minor}, {gb:.0f} GB"
            devices[device] = {"about": about, "gb": gb, "identity": gpus.environment_info(device)}
        except RuntimeError as error:
            devices[device] = {"about": gist(error)}
    if torch.backends.mps.is_available():
        devices["mps"] = {"about": "Apple's GPU"}
    devices["cpu"] = {"about": engine.hardware(torch.device("cpu"))}
    return {"devices": devices, "cuda": torch.version.cuda, "driver": gpus.driver_version()}


if __name__ == "__main__":
    print(json.dumps(inventory()))
