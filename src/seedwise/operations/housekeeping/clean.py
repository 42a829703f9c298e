"""`folder clean`: deletes what no table and no run needs, but no file that may be the user's."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from seedwise.operations.housekeeping.change import exclusive_access
from seedwise.operations.housekeeping.result_files import size_in_bytes
from seedwise.results.fields import FORMATTED, Field
from seedwise.results.table import Table
from seedwise.results.view import on_name
from seedwise.store import files, usage
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.store.run_folder import FAILURE, RECORD
from seedwise.wording import size_text

_ID = "[0-9a-f]{16}"
_SCRATCH = re.compile(rf"\..+\.[0-9a-f]{{8}}{re.escape(files.PARTIAL)}")
_IN_CACHE = re.compile(
    rf"([a-z]+-)?{_ID}(-windows)?(-{_ID})?(\.npz|\.crc)?|texts|slurm|ray|lock|checked|checking-\d+"
    rf"|export-\w{{8}}|{_SCRATCH.pattern}"
)
_IN_A_RUN = (RECORD, FAILURE, "lock", "predictions", "checkpoint.safetensors")
_SUBFOLDERS = ("runs", "sets", "training", "training/text")


class Deletion(NamedTuple):
    name: str
    detail: str
    bytes: int


def clean(folder: Folder, yes: bool) -> Table:
    """List the unused and temporary files, and delete them if `yes`."""
    folder.catalog()
    folder.require_inside(working=True)
    with exclusive_access(folder) if yes else nullcontext(folder.catalog()) as catalog:
        cleaned = without_unused_sets(folder, catalog)
        used = usage.paths_in_use(folder.path, cleaned)
        unused = [path for path in _stored_paths(folder) if path not in used]
        deletions = [describe_unused(folder, catalog, path) for path in unused]
        to_delete = [folder.path / path for path in unused]
        for name, detail, paths in _temporary_files(folder, used):
            if paths:
                deletions.append(Deletion(name, detail, sum(map(size_in_bytes, paths))))
                to_delete += paths
        if yes:
            if cleaned != catalog:
                folder.commit(cleaned)
            for path in to_delete:
                files.discard(path)
    note = describe_outcome(deletions, yes) if deletions else "There is nothing to delete."
    return deletion_table(deletions, note)


def without_unused_sets(folder: Folder, catalog: Catalog) -> Catalog:
    trains = {condition.train for condition in catalog.conditions}
    training = {name: info for name, info in catalog.training.items() if name in trains}
    sets = usage.sets_in_use(folder.path, catalog)
    return catalog.model_copy(update={"sets": sets, "training": training})


def _stored_paths(folder: Folder) -> Iterator[str]:
    """Yield the stored runs, sets and training rows, relative to the folder."""
    for name in _SUBFOLDERS:
        subfolder = folder.path / name
        if subfolder.resolve() != folder.path.resolve() / name:
            continue  # a link, whose target may serve other study folders too
        for path in sorted(subfolder.glob("*")):
            is_run = re.fullmatch(_ID, path.name) and any((path / n).exists() for n in _IN_A_RUN)
            if is_run if name == "runs" else re.fullmatch(rf"{_ID}\.parquet", path.name):
                yield f"{name}/{path.name}"


def _temporary_files(folder: Folder, used: set[str]) -> list[tuple[str, str, list[Path]]]:
    """Return a name, a description and the paths for each kind of temporary file."""
    runs = [folder.run(Path(path).name) for path in sorted(used) if path.startswith("runs/")]
    places = [folder.path, *(folder.path / name for name in _SUBFOLDERS)]
    places += [place for run in runs for place in (run.path, run.path / "predictions")]
    scratch = [p for place in places for p in place.glob(".*") if _SCRATCH.fullmatch(p.name)]
    finished = [run for run in runs if run.checkpoint.exists() and (run.path / RECORD).exists()]
    cached = [path for path in folder.cache.glob("*") if _IN_CACHE.fullmatch(path.name)]
    return [
        ("cache", "tokenised data and cluster logs", cached),
        ("checkpoints", "of runs that have finished", [run.checkpoint for run in finished]),
        ("scratch files", "of commands that were killed", scratch),
    ]


def describe_unused(folder: Folder, catalog: Catalog, path: str) -> Deletion:
    sets = {f"sets/{info.snapshot}.parquet": on_name(info) for info in catalog.sets}
    detail = (
        "a run that belongs to no model" if path.startswith("runs/") else "rows that no model uses"
    )
    if path in sets:
        detail = f"{sets[path]}, which no model uses"
    return Deletion(path, detail, size_in_bytes(folder.path / path))


def describe_outcome(deletions: list[Deletion], yes: bool) -> str:
    size = size_text(sum(deletion.bytes for deletion in deletions))
    return f"Deleted {size}." if yes else f"Nothing was deleted. Add --yes to delete these {size}."


def deletion_table(deletions: list[Deletion], note: str) -> Table:
    frame = pd.DataFrame(deletions, columns=Deletion._fields)
    frame["size"] = [size_text(deletion.bytes) for deletion in deletions]
    return Table(
        frame, [note], shown=["name", "detail", "size"], fields=[Field("size", "size", FORMATTED)]
    )
