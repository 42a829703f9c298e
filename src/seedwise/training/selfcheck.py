"""Shows which paths a device supports, by training small random networks on each.

This is a program, run in a throwaway process, since a failed capture can break its process. It is
given a device and the checks to make, and appends each result to a file as a line of JSON. It ends
at the first check that raises. `worker/gpu_check.py` runs it and draws the conclusions.
"""

import json
import os
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch

from seedwise.errors import DeviceError, gist
from seedwise.spec.study import ComputeSpec
from seedwise.training import engine, gpus
from seedwise.training.device_errors import first_error, is_out_of_memory
from seedwise.training.engine import Engine
from seedwise.training.paths import Check, CheckResult, is_transformer
from seedwise.training.probe import Probe


def run_check(check: Check, device: str, triton: bool, scratch: Path) -> CheckResult:
    """Run one check. `triton` says whether graphs should include our Triton kernels."""
    torch_device = torch.device(device)
    if check.architecture is None:
        gpus.require_working(device)
        return CheckResult(True, "a matrix product is right")
    if obstacle := _why_not_applicable(check, torch_device):
        return CheckResult(None, obstacle)
    probe, is_cuda = _cached_probe(check.architecture, scratch), torch_device.type == "cuda"
    is_half = is_cuda and is_transformer(check.architecture)
    precision = "bf16" if is_half else "float32"
    eager = Engine(torch_device, "eager", precision, triton)
    reference = Engine(torch.device("cpu"), "plain", "float32")
    tested, against = {
        "plain": (Engine(torch_device, "plain", "float32"), reference),
        "eager": (Engine(torch_device, "eager", precision), reference),
        "triton": (Engine(torch_device, "eager", precision, triton=True), reference),
        "cuda-graphs": (Engine(torch_device, "cuda-graphs", precision, triton), eager),
    }[check.part]
    with torch.cuda.stream(torch.cuda.Stream()) if is_cuda else nullcontext():
        if tested.path != "plain" and (fault := probe.find_dropout_fault(tested)):
            return CheckResult(False, fault)
        return probe.compare(tested, against)


def _why_not_applicable(check: Check, device: torch.device) -> str | None:
    assert check.architecture is not None
    if check.part == "plain":
        return None
    if check.part == "triton" and find_spec("triton") is None:
        return "Triton is not installed, so torch's own kernels are used"
    return engine.tuning_obstacle(device, is_transformer(check.architecture))


@cache
def _cached_probe(architecture: str, scratch: Path) -> Probe:
    return Probe(architecture, scratch / architecture)


def main(request: str, out: Path) -> None:
    """Run the checks that the JSON `request` lists, and append each result to `out`."""
    device, names, with_triton = json.loads(request)

    def append_result(result: CheckResult) -> None:
        with out.open("a", encoding="utf-8") as file:
            print(json.dumps(asdict(result)), file=file)

    torch.set_num_threads(1)  # every card of a machine is checked at once
    scratch, failed = Path(tempfile.mkdtemp(dir=out.parent)), False
    try:
        with engine.use_device(device, ComputeSpec()):
            for check in map(Check.parse, names):
                result = run_check(check, device, check.architecture in with_triton, scratch)
                if check.part == "triton" and result.ok:
                    with_triton.append(check.architecture)
                append_result(result)
                if failed := result.ok is False:  # a failure changes what is left to check
                    break
    except Exception as error:
        detail = str(error) if isinstance(error, DeviceError) else gist(first_error(error))
        is_transient = is_out_of_memory(error) or isinstance(error, OSError)
        if not failed:
            append_result(CheckResult(False, detail, lasting=not is_transient))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
    os._exit(0)  # unloading a CUDA context that has failed can crash or hang
