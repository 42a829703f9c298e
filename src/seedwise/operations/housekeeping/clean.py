"""`folder clean`: what no table and no run needs. A file that may be someone else's stays."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from seedwise.operations.housekeeping import results
from seedwise.operations.housekeeping.change import alone_in
from seedwise.results.table import Table
from seedwise.results.view import on_name
from seedwise.store import files, usage
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.wording import size_text

_ID = "[0-9a-f]{16}"
_SCRATCH = re.compile(rf"\..+\.[0-9a-f]{{8}}{re.escape(files.PARTIAL)}")
_IN_CACHE = re.compile(
    rf"([a-z]+-)?{_ID}(-windows)?(-{_ID})?(\.npz|\.crc)?|texts|slurm|ray|lock|checked|checking-\d+"
    rf"|export-\w{{8}}|{_SCRATCH.pattern}"
)
_IN_A_RUN = (results.RECORD, results.FAILURE, "lock", "predictions", "checkpoint.safetensors")


class Item(NamedTuple):
    name: str
    detail: str
    bytes: int


def clean(folder: Folder, yes: bool) -> Table:
    folder.catalog()
    folder.require_inside(working=True)
    with alone_in(folder) if yes else nullcontext(folder.catalog()) as catalog:
        rest = without_unused(folder, catalog)
        used = usage.paths_in_use(folder.path, rest)
        stored = [path for path in _stored(folder) if path not in used]
        items = [unused(folder, catalog, path) for path in stored]
        doomed = [folder.path / path for path in stored]
        for name, detail, paths in _spare(folder, used):
            if paths:
                items.append(Item(name, detail, sum(map(results.size_of, paths))))
                doomed += paths
        if yes:
            if rest != catalog:
                folder.commit(rest)
            for path in doomed:
                files.discard(path)
    return listed(items, outcome(items, yes) if items else "There is nothing to delete.")


def without_unused(folder: Folder, catalog: Catalog) -> Catalog:
    trains = {entry.condition.train for entry in catalog.runs}
    training = {name: info for name, info in catalog.training.items() if name in trains}
    sets = usage.sets_in_use(folder.path, catalog)
    return catalog.model_copy(update={"sets": sets, "training": training})


def _stored(folder: Folder) -> Iterator[str]:
    """Runs, sets and training rows. A place that is a link may serve other folders too."""
    for place in ("runs", "sets", "training", "training/text"):
        home = folder.path / place
        if home.resolve() != folder.path.resolve() / place:
            continue
        for path in sorted(home.glob("*")):
            is_run = re.fullmatch(_ID, path.name) and any((path / n).exists() for n in _IN_A_RUN)
            if is_run if place == "runs" else re.fullmatch(rf"{_ID}\.parquet", path.name):
                yield f"{place}/{path.name}"


def _spare(folder: Folder, used: set[str]) -> list[tuple[str, str, list[Path]]]:
    runs = [folder.run(Path(path).name) for path in sorted(used) if path.startswith("runs/")]
    places = [folder.path / name for name in ("", "runs", "sets", "training", "training/text")]
    places += [place for run in runs for place in (run.path, run.path / "predictions")]
    scratch = [p for place in places for p in place.glob(".*") if _SCRATCH.fullmatch(p.name)]
    done = [run for run in runs if run.checkpoint.exists() and (run.path / results.RECORD).exists()]
    cached = [path for path in folder.cache.glob("*") if _IN_CACHE.fullmatch(path.name)]
    return [
        ("cache", "tokenised data and cluster logs", cached),
        ("checkpoints", "of runs that have finished", [run.checkpoint for run in done]),
        ("scratch files", "of commands that were killed", scratch),
    ]


def unused(folder: Folder, catalog: Catalog, path: str) -> Item:
    sets = {f"sets/{info.snapshot}.parquet": on_name(info) for info in catalog.sets}
    detail = "a run that no model has" if path.startswith("runs/") else "rows that no model uses"
    if path in sets:
        detail = f"{sets[path]}, which no model uses"
    return Item(path, detail, results.size_of(folder.path / path))


def outcome(items: list[Item], yes: bool) -> str:
    size = size_text(sum(item.bytes for item in items))
    return f"Deleted {size}." if yes else f"Nothing was deleted. Add --yes to delete these {size}."


def listed(items: list[Item], note: str) -> Table:
    frame = pd.DataFrame(items, columns=Item._fields)
    frame["size"] = [size_text(item.bytes) for item in items]
    return Table(frame, [note], shown=["name", "detail", "size"], numeric=["size"])
