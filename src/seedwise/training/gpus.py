"""Reads a GPU's identity and free memory, and tests that the GPU works."""

import re
import shutil
import subprocess
from contextlib import suppress
from importlib import metadata

import torch

from seedwise.errors import DeviceError, gist
from seedwise.training.device_errors import is_out_of_memory

_OLDEST_IN_CU126 = (5, 0)


def environment_info(device: str) -> dict[str, str]:
    """Return the card's name and id, and the driver's and libraries' versions.

    A self-check's result depends only on these and on our code. No CUDA context is created.
    """
    card = torch.cuda.get_device_properties(device)
    facts = {"name": card.name, "uuid": str(card.uuid), "driver": driver_version() or "unknown"}
    facts["torch"] = str(torch.__version__)
    for package in ("triton", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts


def driver_version() -> str | None:
    """Return the version of NVIDIA's driver, which torch does not report."""
    if program := shutil.which("nvidia-smi"):
        command = [program, "--query-gpu=driver_version", "--format=csv,noheader"]
        with suppress(OSError, subprocess.SubprocessError, IndexError):
            return subprocess.check_output(command, text=True, timeout=20).split()[0]
    return None


def require_working(device: str) -> None:
    """Raise unless the card computes correctly. torch only warns if it has no kernels for it.

    The test includes an addition, which runs one of torch's kernels. A matrix product alone would
    pass on a card that is too old for torch, since it runs in cuBLAS.
    """
    x = torch.arange(64.0 * 64).reshape(64, 64) % 7  # whole numbers, so the product is exact
    try:
        is_right = torch.equal(((x.to(device) + 1) @ x.to(device)).cpu(), (x + 1) @ x)
    except RuntimeError as error:
        raise DeviceError(why_unusable(device, error)) from error
    if not is_right:
        raise DeviceError("it computes a wrong matrix product")


def why_unusable(device: str, error: BaseException) -> str:
    if is_out_of_memory(error):
        return "its memory is full"
    with suppress(RuntimeError, ValueError):
        capability = torch.cuda.get_device_capability(device)
        built = [re.match(r"sm_(\d+)(\d)", name) for name in torch.cuda.get_arch_list()]
        if _OLDEST_IN_CU126 <= capability < min((int(sm[1]), int(sm[2])) for sm in built if sm):
            return (
                f"torch {torch.__version__} has no kernels for a card this old (sm_{capability[0]}"
                f"{capability[1]}). Install torch's cu126 build, as pytorch.org describes"
            )
    return gist(error)


def available_memory(device: str) -> tuple[int, int]:
    """Return the bytes that this process holds or can still allocate, and the card's total."""
    free, total = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device), total
