"""Runs the self-check in throwaway processes, remembers its results, and says what they allow."""

import hashlib
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event

from seedwise import processes
from seedwise.data.cache import cache_dir
from seedwise.errors import DeviceError, StoreError
from seedwise.jobs.signals import StoppedError
from seedwise.store import files
from seedwise.store.folder import short_hash
from seedwise.training.paths import Check, CheckResult, PathLimit, kind_checked

KERNEL = Check(None, "kernel")
_PARTS = ("plain", "eager", "triton", "cuda-graphs")
_NEEDS = {"eager": "plain", "triton": "eager", "cuda-graphs": "eager"}
_SILENT_SECONDS = 300.0  # for one check, with torch's import from a slow file system
Results = dict[Check, CheckResult]


def checks_for(device: str, architectures: Iterable[str]) -> list[Check]:
    parts = {"cpu": ["eager"], "mps": ["plain"]}.get(device, _PARTS)
    return [
        KERNEL,
        *(Check(a, part) for a in architectures if kind_checked(a).trains for part in parts),
    ]


def path_limits(
    device: str,
    card: Mapping[str, str],
    architectures: Iterable[str],
    stop: Event,
    say: Callable[[str], None],
) -> dict[str, PathLimit]:
    """Checks the card, unless the results are known. Raises DeviceError if it is unusable."""
    wanted, results = checks_for(device, architectures), _remembered(card)
    if not results.keys() >= set(wanted):
        say("Checking once which paths the GPU supports. `seedwise doctor` repeats the check.")
        results = run(device, wanted, stop, results)
        remember(card, results)
    if flaw := unusable(results):
        raise DeviceError(flaw)
    return {a: path_limit(results, a) for a, part in wanted if a and part == "plain"}


def unusable(results: Results) -> str | None:
    """Why not even the plain path can be trusted, if so."""
    for check, result in results.items():
        if check == KERNEL and not result.ok:
            return result.detail
        if check.part == "plain" and result.wrong:
            return _failure(check, result)
    return None


def path_limit(results: Results, architecture: str) -> PathLimit:
    kernel = results[Check(architecture, "triton")]
    triton = bool(kernel.ok)
    for path, below in (("plain", "plain"), ("eager", "plain"), ("cuda-graphs", "eager")):
        result = results[check := Check(architecture, path)]
        if not result.ok:
            reason = result.detail if result.ok is None else _failure(check, result)
            return PathLimit(below, reason, triton)
    exception = f", though Triton did not ({kernel.detail})" if kernel.ok is False else ""
    return PathLimit("cuda-graphs", f"it passed the self-check{exception}", triton)


def _failure(check: Check, result: CheckResult) -> str:
    return f"{check.part} failed the self-check for {check.architecture} ({result.detail})"


def run(device: str, wanted: list[Check], stop: Event, known: Results | None = None) -> Results:
    """Each failure ends its process, and a new one makes the checks that are left."""
    results = dict(known or {})
    while True:
        for check in wanted:
            if check not in results and (failed := _failed_before(check, results)):
                results[check] = CheckResult(None, f"not tried, since {failed.name} failed")
        if not (left := [check for check in wanted if check not in results]):
            return results
        with_triton = [a for (a, part), found in results.items() if part == "triton" and found.ok]
        request = json.dumps([device, [check.name for check in left], with_triton])
        results |= zip(left, _in_process(request, stop), strict=False)


def _failed_before(check: Check, results: Results) -> Check | None:
    while check != KERNEL:
        part = _NEEDS.get(check.part)
        check = Check(check.architecture, part) if part else KERNEL
        if check in results and results[check].ok is False:
            return check
    return None


def _in_process(request: str, stop: Event) -> list[CheckResult]:
    """At least one result. If the process dies or hangs, that is the last check's."""
    with tempfile.TemporaryDirectory(prefix="seedwise-", ignore_cleanup_errors=True) as scratch:
        out, log = Path(scratch) / "results", Path(scratch) / "log"
        out.touch()
        with log.open("wb") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": errors, "stderr": errors}
            process = processes.start("seedwise.training.selfcheck", request, str(out), **streams)
        try:
            size, heard = 0, time.monotonic()
            while process.poll() is None and time.monotonic() - heard < _SILENT_SECONDS:
                if stop.wait(0.05):
                    raise StoppedError
                if size != (size := out.stat().st_size):
                    heard = time.monotonic()
            status = process.poll()
        finally:
            process.kill()
            process.wait()
        found = [CheckResult(**json.loads(line)) for line in out.read_bytes().splitlines()]
        if status is None:
            return [
                *found,
                CheckResult(False, f"no answer in {_SILENT_SECONDS:.0f} s", lasting=False),
            ]
        if status or not found:
            detail = f"its process ended with {processes.described(status, log.read_bytes())}"
            found.append(CheckResult(False, detail, lasting=processes.crashed(status)))
        return found


def results_folder() -> Path:
    return cache_dir() / "self-checks"


def remember(card: Mapping[str, str], results: Results) -> None:
    """Leaves out failures that may pass or be mended, with the rest of their architecture's."""
    passing = {
        check.architecture
        for check, result in results.items()
        if result.ok is False and (not result.lasting or check.part in ("kernel", "plain"))
    }
    stored = {
        check.name: asdict(result)
        for check, result in results.items()
        if passing.isdisjoint([check.architecture, KERNEL.architecture])
    }
    with suppress(StoreError), files.replacing(_file(card)) as scratch:  # then it is only slower
        scratch.write_text(json.dumps({"card": card, "results": stored}, indent=1), "utf-8")


def _remembered(card: Mapping[str, str]) -> Results:
    try:
        stored = json.loads(_file(card).read_bytes())["results"]
        return {Check.named(name): CheckResult(**result) for name, result in stored.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _file(card: Mapping[str, str]) -> Path:
    """Named by our code too, since a checkout can change under one version number."""
    package, code = Path(__file__).parents[1], hashlib.sha256()
    for source in sorted([*package.glob("training/**/*.py"), *package.glob("models/**/*.py")]):
        code.update(source.read_bytes())
    return results_folder() / f"{short_hash([card, code.hexdigest()])}.json"
