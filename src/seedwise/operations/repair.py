"""Finds damaged results and removes them, so that they are redone and never trusted."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from seedwise.store import files
from seedwise.store.folder import Folder

logger = logging.getLogger(__name__)


def discard_damaged(folder: Folder) -> None:
    """Delete damaged records and predictions, reading only files that changed since the last check.

    Whoever meets a damaged file touches it, so damage that leaves the times alone is seen too.
    """
    runs = folder.catalog_or_empty().runs  # first, since another tool's folder is refused
    stamp, started = folder.cache / "checked", folder.cache / f"checking-{os.getpid()}"
    since = stamp.stat().st_mtime_ns if stamp.exists() else 0
    with files.replacing(started, durable=False) as scratch:
        scratch.touch()  # the file system's clock, which on a cluster is not this machine's
    for run in {run.id: run for run in runs}.values():
        if run.condition.origin == "imported":
            continue  # nothing here could redo it
        stored = folder.run(run.id)
        try:
            stored.record()
        except files.DamagedFileError:
            logger.warning(f"{stored.path / 'run.json'} is damaged, so that run will be repeated.")
            files.remove(stored.path / "run.json")
        for path in map(stored.predictions_file, sorted(stored.evaluated())):
            if not _has_changed(path, since):
                continue
            try:
                stored.predictions(path.stem, probabilities=True)
            except files.DamagedFileError:
                logger.warning(f"{path} is damaged, so those predictions will be made again.")
                files.remove(path)
                if not stored.weights.is_dir() and run.condition.origin == "trained":
                    files.remove(stored.path / "run.json")  # the only way back is to train again
    files.move(started, stamp)


def _has_changed(path: Path, since: int) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_ctime_ns >= since
    return False
