"""What this machine has, and which path each of its devices gets."""

import json
import os
import platform
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import pandas as pd

from seedwise import processes
from seedwise.api import install
from seedwise.api.commands import returns_frame
from seedwise.api.run import free_disk
from seedwise.data import cache
from seedwise.data.builtin import BUILT_IN
from seedwise.data.local_copies import local_copies
from seedwise.errors import SeedwiseError, gist
from seedwise.jobs import resources
from seedwise.keys import SetKey
from seedwise.models.encoders.families import SELF_CHECK_FAMILIES
from seedwise.models.hub import download
from seedwise.operations.housekeeping.result_files import size_in_bytes
from seedwise.report import figures
from seedwise.results.table import Table
from seedwise.spec.load import read_study
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.spec.recipe import every_kind
from seedwise.training.paths import is_transformer
from seedwise.version import __version__
from seedwise.wording import listing, size_text
from seedwise.worker import gpu_check

_PACKAGES = [
    *["torch", "transformers", "tokenizers", "sentencepiece", "huggingface-hub", "numpy"],
    *["pandas", "pyarrow", "scipy", "scikit-learn"],
]
_OPTIONAL_PACKAGES = ["sentence-transformers", "triton", "submitit", "ray"]
_SETTINGS = ["CUDA_VISIBLE_DEVICES", "SEEDWISE_OFFLINE", "HF_HUB_OFFLINE"]
_SECRET_SETTINGS = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "HF_ENDPOINT"]
_LEAST_DISK = 1e9
_TORCH_SECONDS = 300


class _Row(NamedTuple):
    device: str | None
    check: str
    ok: bool | None
    detail: str


@returns_frame
def doctor(*, network: bool = False) -> Table:
    """Check that this machine can train and analyse, and repeat the self-check that runs rely on.

    Each check is a row, with `device`, `check`, `ok` and `detail`. `ok` is missing where a check
    does not apply.

    >>> seedwise.doctor()["ok"].all()  # doctest: +SKIP
    """
    rows = [*_check_software(), *_check_devices(), *_check_storage(), _check_charts()]
    rows += _check_network() if network else []
    frame = pd.DataFrame(rows).astype({"ok": "boolean"})
    failed = int((~frame["ok"]).sum())
    verdict = (
        f"{failed} of {frame['ok'].count()} checks failed." if failed else "All checks passed."
    )
    contacted = "" if network else " Nothing was contacted; --network also tests the downloads."
    return Table(frame, [verdict + contacted])


def _check_software() -> Iterator[_Row]:
    system = f"{__version__}, on Python {platform.python_version()} and {platform.platform()}"
    yield _Row(None, "seedwise", True, system)
    versions, missing = [], []
    for package in [*_PACKAGES, *_OPTIONAL_PACKAGES]:
        try:
            versions.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            if package in _PACKAGES and not (install.lacking() and package in install.FOR_MODELS):
                missing.append(package)
    lacking = f"; not installed: {listing(missing)}" if missing else ""
    yield _Row(None, "packages", not missing, ", ".join(versions) + lacking)
    settings = [f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ]
    settings += [f"{name} (not shown)" for name in _SECRET_SETTINGS if name in os.environ]
    if settings:
        yield _Row(None, "variables", True, ", ".join(settings))


def _check_devices() -> Iterator[_Row]:
    if names := install.lacking():
        detail = f"without {listing(names)}, this install only analyses, and fits tfidf and other "
        detail += f"models that need no torch. {install.CURE}"
        yield _Row(None, "training", None, detail)
        return
    try:
        status, output, errors = processes.run("seedwise.training.inventory", b"", _TORCH_SECONDS)
    except subprocess.TimeoutExpired:
        yield _Row(None, "torch", False, f"torch did not list the devices in {_TORCH_SECONDS} s")
        return
    if status:
        failure = processes.describe_failure(status, errors)
        yield _Row(None, "torch", False, f"listing the devices ended with {failure}")
        return
    inventory = json.loads(output.splitlines()[-1])
    devices = inventory["devices"]
    yield _check_cuda(inventory["cuda"], inventory["driver"], "cuda:0" in devices)
    devices["cpu"]["about"] += (
        f", {resources.cores()} cores, {size_text(resources.free_memory())} of memory free"
    )
    with ThreadPoolExecutor(len(devices)) as threads:
        for rows in threads.map(_check_device, devices, devices.values()):
            yield from rows


def _check_cuda(built_for: str | None, driver: str | None, has_card: bool) -> _Row:
    torch = f"torch is built for CUDA {built_for}" if built_for else "torch is built without CUDA"
    if has_card:
        return _Row(None, "CUDA", True, f"driver {driver or 'unknown'}; {torch}")
    if driver is None:
        return _Row(None, "CUDA", None, f"no NVIDIA driver was found; {torch}")
    if "CUDA_VISIBLE_DEVICES" in os.environ and built_for:
        return _Row(None, "CUDA", None, f"driver {driver}, but CUDA_VISIBLE_DEVICES shows no card")
    advice = "Install a build of torch that fits the driver, as pytorch.org describes"
    return _Row(None, "CUDA", False, f"driver {driver}, but no card can be used: {torch}. {advice}")


def _architectures() -> list[str]:
    """List the network architectures, and the transformer families with a separate check."""
    return [
        *(name for kind, name in every_kind().items() if issubclass(kind, NetworkRecipe)),
        *SELF_CHECK_FAMILIES,
    ]


def _check_device(device: str, facts: dict[str, Any]) -> list[_Row]:
    wanted = gpu_check.checks_for(device, _architectures())
    results = gpu_check.run_checks(device, wanted, Event())
    if "identity" in facts:
        gpu_check.save_results(facts["identity"], results)
    rows = [_Row(device, "hardware", True, facts["about"])]
    if not (kernel := results[gpu_check.KERNEL]).ok:
        return [*rows, _Row(device, "kernel", False, f"{kernel.detail}. No run will use it")]
    rows.append(_Row(device, "kernel", True, kernel.detail))
    for check in wanted[1:]:
        name = f"{check.architecture} tuned" if device == "cpu" else check.name
        rows.append(_Row(device, name, results[check].ok, results[check].detail))
    return [*rows, _Row(device, "path", *_describe_paths(device, results))]


def _describe_paths(device: str, results: gpu_check.Results) -> tuple[bool, str]:
    """Whether the device can train, and which path each architecture gets on it."""
    others = "plain for other kinds of transformer"
    has_failed = any(result.ok is False for result in results.values())
    if device == "cpu" and has_failed:
        return False, 'a tuned path failed here. Set engine = "plain" under [compute]'
    if device == "cpu":
        packed = [name for name in _architectures() if is_transformer(name)]
        eager = [name for name in _architectures() if name not in packed]
        return True, f"packed-cpu for {listing(packed)}; eager for {listing(eager)}; {others}"
    if device == "mps":
        return not has_failed, "plain"
    if flaw := gpu_check.why_unusable(results):
        return False, f"no run will use it, since {flaw}"
    by_path: dict[str, list[str]] = {}
    for architecture in _architectures():
        path = gpu_check.path_limit(results, architecture).path
        by_path.setdefault(path, []).append(architecture)
    parts = [f"{path} for {listing(names)}" for path, names in by_path.items()]
    return True, "; ".join(parts if "transformer" in by_path.get("plain", ()) else [*parts, others])


def _check_storage() -> Iterator[_Row]:
    from huggingface_hub import constants

    yield _check_folder("working folder", Path.cwd(), is_cache=False)
    yield _check_folder("seedwise cache", cache.cache_dir(), is_cache=True)
    yield _check_folder("Hub cache", Path(constants.HF_HUB_CACHE), is_cache=True)
    try:
        if (local := local_copies()).sets or local.vectors:
            names = listing([*local.sets, *local.vectors], most=6)
            yield _Row(None, "local copies", True, f"{local.folder} has {names}")
    except SeedwiseError as error:
        yield _Row(None, "local copies", False, str(error))


def _check_folder(check: str, path: Path, is_cache: bool) -> _Row:
    path = path.absolute()
    try:
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        free, is_writable = free_disk(path), nearest.is_dir() and os.access(nearest, os.W_OK)
        used = size_in_bytes(path.resolve()) if is_cache else 0
    except OSError as error:
        return _Row(None, check, False, f"{path}: {gist(error)}")
    facts = [f"{size_text(used)} used"] if is_cache else []
    facts.append(f"{size_text(free)} free" if is_writable else "cannot be written")
    return _Row(None, check, is_writable and free >= _LEAST_DISK, f"{path}: {', '.join(facts)}")


def _check_charts() -> _Row:
    try:
        figures.draw([{"data": {"values": [{}]}, "mark": "point"}], figures.SUFFIXES)
    except figures.DrawingError as error:
        return _Row(None, "charts", False, f"{error} Reports are written without them.")
    return _Row(None, "charts", True, "charts can be drawn as SVG, PDF and PNG")


def _check_network() -> Iterator[_Row]:
    """Try the quickstart's model and every address of its sets, without downloading a file."""
    spec = read_study("quickstart").spec
    names = filter(None, (model.given.get("pretrained") for model in spec.models.values()))
    probes = [partial(_check_hub, str(name)) for name in names]
    for name in dict.fromkeys(SetKey.parse(ref).name for ref in [*spec.train, *spec.evaluated]):
        builtin = BUILT_IN[name]
        files = [builtin.splits["test"].download]
        files += builtin.second.files["test"] if builtin.second else ()
        probes += [partial(_check_address, name, url) for file in files for url in file.urls]
    with ThreadPoolExecutor(len(probes)) as threads:
        yield from threads.map(lambda probe: probe(), probes)


def _check_hub(name: str) -> _Row:
    try:
        download.fetch_model_info(name, None)
    except Exception as error:  # the Hub client's errors share no base with its HTTP client's
        return _Row(None, "Hub", False, gist(error))
    return _Row(None, "Hub", True, f"{name} is available")


def _check_address(name: str, url: str) -> _Row:
    problem = cache.probe(url)
    return _Row(None, f"source of {name}", problem is None, problem or f"{url} answers")
