"""Runs the self-check in child processes, caches the results, and derives the path limits."""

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
from seedwise.training.paths import Check, CheckResult, PathLimit

KERNEL = Check(None, "kernel")
_PARTS = ("plain", "eager", "triton", "cuda-graphs")
_PREREQUISITES = {"eager": "plain", "triton": "eager", "cuda-graphs": "eager"}
_TIMEOUT_SECONDS = 300.0  # for one check, including torch's import from a slow file system
Results = dict[Check, CheckResult]


def checks_for(device: str, architectures: Iterable[str]) -> list[Check]:
    parts = {"cpu": ["eager"], "mps": ["plain"]}.get(device, _PARTS)
    return [KERNEL, *(Check(name, part) for name in architectures for part in parts)]


def path_limits(
    device: str,
    card: Mapping[str, str],
    architectures: Iterable[str],
    stop: Event,
    say: Callable[[str], None],
) -> dict[str, PathLimit]:
    """Return each architecture's path limit, checking the card unless its results are cached.

    Raises DeviceError if the card is unusable.
    """
    wanted, results = checks_for(device, architectures), _load_results(card)
    if not results.keys() >= set(wanted):
        say(
            "Checking which training engines work on this GPU. The result is saved, and `seedwise "
            "doctor` repeats the check."
        )
        results = run_checks(device, wanted, stop, results)
        save_results(card, results)
    if reason := why_unusable(results):
        raise DeviceError(reason)
    return {name: path_limit(results, name) for name, part in wanted if name and part == "plain"}


def why_unusable(results: Results) -> str | None:
    """Return why the results rule the device out even for the plain path, or None."""
    for check, result in results.items():
        if check == KERNEL and not result.ok:
            return result.detail
        if check.part == "plain" and result.wrong:
            return _describe_failure(check, result)
    return None


def path_limit(results: Results, architecture: str) -> PathLimit:
    """Return the fastest path that passed its check, provided that the slower paths passed too."""
    triton_result = results[Check(architecture, "triton")]
    triton = bool(triton_result.ok)
    for path, fallback in (("plain", "plain"), ("eager", "plain"), ("cuda-graphs", "eager")):
        result = results[check := Check(architecture, path)]
        if not result.ok:
            reason = result.detail if result.ok is None else _describe_failure(check, result)
            return PathLimit(fallback, reason, triton)
    reason = "it passed the self-check"
    if triton_result.ok is False:
        reason += f", though Triton did not ({triton_result.detail})"
    return PathLimit("cuda-graphs", reason, triton)


def _describe_failure(check: Check, result: CheckResult) -> str:
    return f"{check.part} failed the self-check for {check.architecture} ({result.detail})"


def run_checks(
    device: str, wanted: list[Check], stop: Event, known: Results | None = None
) -> Results:
    """Run the checks that are not `known`. After a failure, a new child process runs the rest."""
    results = dict(known or {})
    while True:
        for check in wanted:
            if check not in results and (failed := _failed_prerequisite(check, results)):
                results[check] = CheckResult(None, f"not tried, since {failed.name} failed")
        if not (remaining := [check for check in wanted if check not in results]):
            return results
        with_triton = [a for (a, part), result in results.items() if part == "triton" and result.ok]
        request = json.dumps([device, [check.name for check in remaining], with_triton])
        results |= zip(remaining, _run_in_child(request, stop), strict=False)


def _failed_prerequisite(check: Check, results: Results) -> Check | None:
    """Return a failed check that this check depends on, if any."""
    while check != KERNEL:
        part = _PREREQUISITES.get(check.part)
        check = Check(check.architecture, part) if part else KERNEL
        if check in results and results[check].ok is False:
            return check
    return None


def _run_in_child(request: str, stop: Event) -> list[CheckResult]:
    """Run checks in one child process. A crash or a hang counts as the next check's failure."""
    with tempfile.TemporaryDirectory(prefix="seedwise-", ignore_cleanup_errors=True) as scratch:
        out, log = Path(scratch) / "results", Path(scratch) / "log"
        out.touch()
        with log.open("wb") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": errors, "stderr": errors}
            process = processes.start("seedwise.training.selfcheck", request, str(out), **streams)
        try:
            size, last_progress = 0, time.monotonic()
            while process.poll() is None and time.monotonic() - last_progress < _TIMEOUT_SECONDS:
                if stop.wait(0.05):
                    raise StoppedError
                if size != (size := out.stat().st_size):
                    last_progress = time.monotonic()
            status = process.poll()
        finally:
            process.kill()
            process.wait()
        results = [CheckResult(**json.loads(line)) for line in out.read_bytes().splitlines()]
        if status is None:
            detail = f"no answer in {_TIMEOUT_SECONDS:.0f} s"
            results.append(CheckResult(False, detail, lasting=False))
        elif status or not results:
            detail = (
                "the check's process ended with "
                f"{processes.describe_failure(status, log.read_bytes())}"
            )
            results.append(CheckResult(False, detail, lasting=processes.crashed(status)))
        return results


def save_results(card: Mapping[str, str], results: Results) -> None:
    """Cache the results, except for architectures with a transient or fixable failure."""
    to_repeat = {
        check.architecture
        for check, result in results.items()
        if result.ok is False and (not result.lasting or check.part in ("kernel", "plain"))
    }
    stored = {
        check.name: asdict(result)
        for check, result in results.items()
        if to_repeat.isdisjoint([check.architecture, KERNEL.architecture])
    }
    # If the cache cannot be written, the check only runs again next time.
    with suppress(StoreError), files.replacing(_results_file(card)) as scratch:
        scratch.write_text(json.dumps({"card": card, "results": stored}, indent=1), "utf-8")


def _load_results(card: Mapping[str, str]) -> Results:
    try:
        stored = json.loads(_results_file(card).read_bytes())["results"]
        return {Check.parse(name): CheckResult(**result) for name, result in stored.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _results_file(card: Mapping[str, str]) -> Path:
    """Return the cache file. Its name hashes our code too, which can change within a version."""
    package, code = Path(__file__).parents[1], hashlib.sha256()
    for source in sorted([*package.glob("training/**/*.py"), *package.glob("models/**/*.py")]):
        code.update(source.read_bytes())
    return cache_dir() / "self-checks" / f"{short_hash([card, code.hexdigest()])}.json"
