"""Finds the files that a catalog uses, and deletes others in a way that is safe against a kill."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from seedwise.store import files
from seedwise.store.catalog import Catalog, Run
from seedwise.store.outside import HASH
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import DYNAMICS, RunFolder
from seedwise.store.set_info import SetInfo

JOURNAL = ".seedwise-journal.json"
_RESULT = rf"^(runs/{HASH}|(sets|training|training/text)/{HASH}\.parquet)$"


class Journal(BaseModel):
    """The paths that a change adds or drops. It is written first, and the catalog last.

    Deleting the paths that the catalog does not use finishes the change if the catalog was
    committed, and undoes the change if it was not.
    """

    command: list[str]
    paths: list[Annotated[str, Field(pattern=_RESULT)]]


def read_journal(root: Path) -> Journal | None:
    return files.read_record(
        root / JOURNAL, Journal, "Delete the file, and then run `seedwise folder clean`."
    )


def apply_journal(root: Path, catalog: Catalog) -> None:
    """Finish or undo the change in the journal, if any. The caller must hold the folder's lock."""
    if journal := read_journal(root):
        for path in sorted(set(journal.paths) - paths_in_use(root, catalog)):
            files.discard(root / path)
        files.remove(root / JOURNAL)


def records_in_use(root: Path, runs: Iterable[Run]) -> dict[str, RunRecord | None]:
    """Read the records of these runs by id, and of their first stages, which may be unlisted."""
    records: dict[str, RunRecord | None] = {}
    waiting = [run.id for run in runs][::-1]
    while waiting:
        if (run_id := waiting.pop()) in records:
            continue
        records[run_id] = None
        with suppress(files.DamagedFileError):  # `run` will redo it
            records[run_id] = RunFolder(root / "runs" / run_id).record()
        if (record := records[run_id]) and _is_hash(parent := record.identity.get("parent")):
            waiting.append(str(parent))
    return records


def paths_in_use(root: Path, catalog: Catalog) -> set[str]:
    """Return the paths that the catalog uses, relative to `root`. Some may not exist."""
    paths = {f"sets/{info.snapshot}.parquet" for info in catalog.sets}
    paths |= {f"training/{info.fingerprint}.parquet" for info in catalog.training.values()}
    for run_id, record in records_in_use(root, catalog.runs).items():
        paths.add(f"runs/{run_id}")
        data = record.identity.get("data") if record else None
        if isinstance(data, dict) and _is_hash(rows := data.get("train")):
            paths.add(f"training/{rows}.parquet")
            if (root / "runs" / run_id / DYNAMICS).exists():
                paths.add(f"training/text/{rows}.parquet")
    return paths


def sets_in_use(root: Path, catalog: Catalog) -> list[SetInfo]:
    """Return the sets that a run has or awaits predictions on, or that a table may need."""
    wanted: set[str | None] = {row.fingerprint for d in catalog.designs for row in d.rows}
    for run in catalog.runs:
        wanted |= RunFolder(root / "runs" / run.id).evaluated()
        wanted |= {run.condition.held_out, run.condition.validation, *run.expected}
    wanted |= {i.stress.source for i in catalog.sets if i.stress and i.fingerprint in wanted}
    # A training set's splits decide what its bare name means.
    trains = {condition.train for condition in catalog.conditions}
    return [info for info in catalog.sets if info.fingerprint in wanted or info.name in trains]


def _is_hash(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(HASH, value))
