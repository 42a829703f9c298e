"""A folder's results as files to copy: no weights, checkpoints, locks or cache."""

import os
from collections.abc import Iterable
from pathlib import Path

from seedwise.errors import StoreError
from seedwise.store import files, shareable, usage
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.store.prompt_records import Reply
from seedwise.store.run_folder import REDO, RunFolder

RECORD, FAILURE = "run.json", "failure.json"


def of_run(run: RunFolder) -> list[Path]:
    """In the order in which a worker writes them. It may be at work, so they are sought in the
    other order, and none is found without those before it."""
    found = [run.predictions_file(fingerprint) for fingerprint in sorted(run.evaluated())]
    if (run.path / RECORD).is_file():
        found[:0] = [run.path / name for name in ("curve.parquet", usage.DYNAMICS, RECORD)]
    return [path for path in (run.replies, *found, run.path / FAILURE) if path.is_file()]


def of_training(folder: Folder, catalog: Catalog) -> list[str]:
    """Relative to the folder."""
    paths = usage.paths_in_use(folder.path, catalog)
    return sorted(p for p in paths if p.startswith("training/") and (folder.path / p).is_file())


def write_replies(run: RunFolder, replies: Iterable[Reply]) -> None:
    with files.replacing(run.replies) as scratch:
        lines = (reply.model_dump_json() + "\n" for reply in replies)
        scratch.write_text("".join(lines), encoding="utf-8")


def require_sound(path: Path) -> None:
    """Damage must not spread to a folder where it cannot be mended."""
    if path.suffix == ".parquet":
        files.read_parquet(path, REDO)
    elif path.name == RECORD:
        RunFolder(path.parent).record()


def require_still_there(folder: Folder, catalog: Catalog) -> None:
    """After reading a folder without its lock. Files go only once their entries have gone."""
    now, before = folder.catalog(), catalog.model_copy(deep=True)
    for each in (now, before):  # the caller may have shortened or restored the names
        shareable.replace_names(each)
    if not {run.slot for run in now.runs} >= {run.slot for run in before.runs}:
        raise StoreError(
            f"Runs of {folder.path} were renamed or removed meanwhile. Repeat the command."
        )


def size_of(path: Path) -> int:
    """Of a file, or of all below a folder. Links are not followed."""
    below = [] if path.is_symlink() else os.walk(path)
    found = [path, *(Path(top, name) for top, _, names in below for name in names)]
    return sum(each.stat().st_size for each in found if each.is_file() and not each.is_symlink())
