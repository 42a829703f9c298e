"""Lists and checks the files that hold results. Weights, checkpoints and caches are not results."""

import os
from collections.abc import Iterable
from pathlib import Path

from seedwise.errors import StoreError
from seedwise.store import files, usage
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.store.prompt_records import Reply
from seedwise.store.run_folder import DYNAMICS, FAILURE, RECORD, REDO, RunFolder


def run_files(run: RunFolder) -> list[Path]:
    """List a run's result files in the order in which a worker writes them.

    A worker may be writing now. The files are therefore looked for in the reverse order, so that
    no file is listed without those that were written before it.
    """
    paths = [run.predictions_file(fingerprint) for fingerprint in sorted(run.evaluated())]
    if (run.path / RECORD).is_file():
        paths[:0] = [run.path / name for name in ("curve.parquet", DYNAMICS, RECORD)]
    return [path for path in (run.replies, *paths, run.path / FAILURE) if path.is_file()]


def training_files(folder: Folder, catalog: Catalog) -> list[str]:
    """List the files in `training/` that the catalog uses, relative to the folder."""
    paths = usage.paths_in_use(folder.path, catalog)
    return sorted(p for p in paths if p.startswith("training/") and (folder.path / p).is_file())


def write_replies(run: RunFolder, replies: Iterable[Reply]) -> None:
    with files.replacing(run.replies) as scratch:
        lines = (reply.model_dump_json() + "\n" for reply in replies)
        scratch.write_text("".join(lines), encoding="utf-8")


def require_undamaged(path: Path) -> None:
    """Raise for a damaged file, which must not spread to a folder where it cannot be redone."""
    if path.suffix == ".parquet":
        files.read_parquet(path, REDO)
    elif path.name == RECORD:
        RunFolder(path.parent).record()


def require_no_run_removed(folder: Folder, earlier: Catalog) -> None:
    """Raise if the folder lost runs while it was read without its lock.

    The catalog shows this, since a run's files are deleted only after the catalog drops the run.
    """
    if {run.id for run in earlier.runs} - {run.id for run in folder.catalog().runs}:
        raise StoreError(
            f"Runs of {folder.path} were removed while this command was running. Repeat the "
            "command."
        )


def size_in_bytes(path: Path) -> int:
    """Return the size of a file, or of all files below a folder. Links are not followed."""
    below = [] if path.is_symlink() else os.walk(path)
    paths = [path, *(Path(top, name) for top, _, names in below for name in names)]
    return sum(file.stat().st_size for file in paths if file.is_file() and not file.is_symlink())
