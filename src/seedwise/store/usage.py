"""Which of a folder's files its catalog leads to, and deleting others so that a kill harms none."""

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
from seedwise.store.run_folder import RunFolder
from seedwise.store.set_info import SetInfo

DYNAMICS = "dynamics.parquet"
JOURNAL = ".seedwise-journal.json"
_RESULT = rf"^(runs/{HASH}|(sets|training|training/text)/{HASH}\.parquet)$"


class Journal(BaseModel):
    """Written before a change of several files, whose one commit is that of the catalog.

    It lists what the change adds and what it drops. Deleting those of them that the catalog does
    not lead to finishes the change if it was committed, and takes it back if not.
    """

    command: list[str]
    paths: list[Annotated[str, Field(pattern=_RESULT)]]


def journal_in(root: Path) -> Journal | None:
    return files.read_record(root / JOURNAL, Journal, "Delete it. `folder clean` does the rest.")


def conclude(root: Path, catalog: Catalog) -> None:
    """Deals with the journal, if there is one. The caller has the folder's lock."""
    if journal := journal_in(root):
        for path in sorted(set(journal.paths) - paths_in_use(root, catalog)):
            files.discard(root / path)
        files.remove(root / JOURNAL)


def records_in_use(root: Path, entries: Iterable[Run]) -> dict[str, RunRecord | None]:
    """By run: those that are named, and their first stages, which may have lost their names."""
    found: dict[str, RunRecord | None] = {}
    waiting = [entry.id for entry in entries][::-1]
    while waiting:
        if (run := waiting.pop()) in found:
            continue
        found[run] = None
        with suppress(files.DamagedFileError):  # `run` will redo it
            found[run] = RunFolder(root / "runs" / run).record()
        if (record := found[run]) and _is_hash(parent := record.identity.get("parent")):
            waiting.append(str(parent))
    return found


def paths_in_use(root: Path, catalog: Catalog) -> set[str]:
    """Relative to `root`. Not all of them need exist."""
    paths = {f"sets/{info.snapshot}.parquet" for info in catalog.sets}
    paths |= {f"training/{info.fingerprint}.parquet" for info in catalog.training.values()}
    for run, record in records_in_use(root, catalog.runs).items():
        paths.add(f"runs/{run}")
        data = record.identity.get("data") if record else None
        if isinstance(data, dict) and _is_hash(rows := data.get("train")):
            paths.add(f"training/{rows}.parquet")
            if (root / "runs" / run / DYNAMICS).exists():
                paths.add(f"training/text/{rows}.parquet")
    return paths


def sets_in_use(root: Path, catalog: Catalog) -> list[SetInfo]:
    """Those that a run has or awaits predictions on, or that a table may turn to."""
    wanted: set[str | None] = {row.fingerprint for each in catalog.designs for row in each.rows}
    for entry in catalog.runs:
        wanted |= RunFolder(root / "runs" / entry.id).evaluated()
        wanted |= {entry.condition.held_out, entry.condition.validation, *entry.expected}
    wanted |= {i.stress.source for i in catalog.sets if i.stress and i.fingerprint in wanted}
    trains = {
        entry.condition.train for entry in catalog.runs
    }  # their splits decide what a name means
    return [i for i in catalog.sets if i.fingerprint in wanted or i.on.rpartition(":")[0] in trains]


def _is_hash(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(HASH, value))
