"""Shows which paths a device supports, by training small random networks on each.

This is a program, run in a throwaway process, since a failed capture can poison its process. It is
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
from seedwise.training.paths import Check, CheckResult, kind_checked
from seedwise.training.probe import Probe


def result_of(check: Check, device: str, triton: bool, scratch: Path) -> CheckResult:
    """`triton` says whether graphs are to hold the Triton kernel."""
    where = torch.device(device)
    if check.architecture is None:
        gpus.require_working(device)
        return CheckResult(True, "a matrix product is right")
    if obstacle := _obstacle(check, where):
        return CheckResult(None, obstacle)
    probe, is_cuda = _probe(check.architecture, scratch), where.type == "cuda"
    is_half = is_cuda and kind_checked(check.architecture).is_pretrained
    precision = "bf16" if is_half else "float32"
    eager = Engine(where, "eager", precision, triton)
    reference = Engine(torch.device("cpu"), "plain", "float32")
    tested, against = {
        "plain": (Engine(where, "plain", "float32"), reference),
        "eager": (Engine(where, "eager", precision), reference),
        "triton": (Engine(where, "eager", precision, triton=True), reference),
        "cuda-graphs": (Engine(where, "cuda-graphs", precision, triton), eager),
    }[check.part]
    with torch.cuda.stream(torch.cuda.Stream()) if is_cuda else nullcontext():
        if tested.path != "plain" and (flaw := probe.dropout_flaw(tested)):
            return CheckResult(False, flaw)
        return probe.compare(tested, against)


def _obstacle(check: Check, device: torch.device) -> str | None:
    assert check.architecture is not None
    if check.part == "plain":
        return None
    if check.part == "triton" and find_spec("triton") is None:
        return "Triton is not installed, so torch's own optimiser kernel is used"
    return engine.tuning_obstacle(device, kind_checked(check.architecture).name)


@cache
def _probe(architecture: str, scratch: Path) -> Probe:
    return Probe(architecture, scratch / architecture)


def main(request: str, out: Path) -> None:
    device, names, with_triton = json.loads(request)

    def report(result: CheckResult) -> None:
        with out.open("a", encoding="utf-8") as file:
            print(json.dumps(asdict(result)), file=file)

    torch.set_num_threads(1)  # every card of a machine is checked at once
    scratch, failed = Path(tempfile.mkdtemp(dir=out.parent)), False
    try:
        with engine.settled_on(device, ComputeSpec()):
            for check in map(Check.named, names):
                result = result_of(check, device, check.architecture in with_triton, scratch)
                if check.part == "triton" and result.ok:
                    with_triton.append(check.architecture)
                report(result)
                if failed := result.ok is False:  # which changes what is left to check
                    break
    except Exception as error:
        detail = str(error) if isinstance(error, DeviceError) else gist(first_error(error))
        may_pass = is_out_of_memory(error) or isinstance(error, OSError)
        if not failed:
            report(CheckResult(False, detail, lasting=not may_pass))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
    os._exit(0)  # unloading a CUDA context that has failed can crash or hang
