"""The sets of a merge. Where both folders have the same rows, each adds what it knows of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa

from seedwise.data.notes import Note
from seedwise.data.pairs import core_columns, text_columns
from seedwise.operations.housekeeping import withhold
from seedwise.operations.housekeeping.conflicts import MergeSide
from seedwise.store import files, textless
from seedwise.store.folder import short_hash
from seedwise.store.run_folder import REDO
from seedwise.store.set_info import SetInfo, TrainingInfo

Info = TypeVar("Info", SetInfo, TrainingInfo)
Snapshot = tuple[pa.Table, dict[str, Any]]


@dataclass
class MergedSets:
    sets: list[SetInfo]
    training: dict[str, TrainingInfo]
    snapshots: list[tuple[SetInfo, Snapshot]] = field(default_factory=list)  # to be written
    conflicts: list[str] = field(default_factory=list)


def merge_sets(ours: MergeSide, theirs: MergeSide) -> MergedSets:
    sets = {(info.on, info.fingerprint): info for info in ours.catalog.sets}
    merged = MergedSets([], dict(ours.catalog.training))
    for info in theirs.catalog.sets:
        snapshot, key = _read_checked(theirs, info), (info.on, info.fingerprint)
        if (known := sets.get(key)) is None:
            sets[key] = info.model_copy(update={"snapshot": short_hash(list(key))})
            merged.snapshots.append((sets[key], snapshot))
            continue
        stored = files.read_parquet(ours.folder.snapshot(known), REDO)
        merged.conflicts += _column_conflicts(known, info, stored, snapshot)
        sets[key] = _join_info(known, info).model_copy(update={"tags": info.tags | known.tags})
        if not (joined := _join_columns(stored, snapshot, info.on))[0].equals(stored[0]):
            merged.snapshots.append((sets[key], joined))
    merged.sets = list(sets.values())
    for name, trained in theirs.catalog.training.items():
        earlier = merged.training.get(name, trained)
        overlap = trained.overlap | earlier.overlap
        merged.training[name] = _join_info(earlier, trained).model_copy(update={"overlap": overlap})
    return merged


def _read_checked(side: MergeSide, info: SetInfo) -> Snapshot:
    """Read a snapshot and check its fingerprint, by which predictions are matched to its rows."""
    path, pairs = side.folder.snapshot(info), side.folder.stored(info)
    has_text = not isinstance(pairs.rows, textless.TextlessRows)
    is_complete = len(pairs.rows) == info.rows and set(core_columns(pairs.rows)) <= set(pairs.rows)
    if not is_complete or (has_text and pairs.fingerprint != info.fingerprint):
        raise files.DamagedFileError(path, REDO)
    return files.read_parquet(path, REDO)


def _join_info(known: Info, other: Info) -> Info:
    """Fill the empty fields of our record from the other one, and keep the notes of both."""
    lacking = {name: value for name, value in other if not getattr(known, name, None)}
    both = list(dict.fromkeys([*known.notes, *other.notes]))
    notes = [
        note
        for note in both
        if not any(note != original and _is_shared_form(note, original) for original in both)
    ]
    if isinstance(known, TrainingInfo):
        lacking["leaks"] = known.leaks + [leak for leak in other.leaks if leak not in known.leaks]
    return known.model_copy(update=lacking | {"notes": notes})


def _is_shared_form(note: Note, original: Note) -> bool:
    """Whether `note` is what a pack has in place of the note `original`."""
    return withhold.is_withheld_form(note.text, original.shared().text)


def _column_conflicts(
    known: SetInfo, other: SetInfo, ours: Snapshot, theirs: Snapshot
) -> Iterator[str]:
    if known.group != other.group:
        a, b = (f'"{info.group}"' if info.group else "none" for info in (known, other))
        yield (
            f"{known.on} has the group {a} in one folder and {b} in the other, so the intervals "
            "would differ. Run or import the set again in one folder, with the `group` of the "
            "other."
        )
    our_rows, their_rows = (textless.to_rows(*snapshot, known.on) for snapshot in (ours, theirs))
    further = [name for name in our_rows if name not in core_columns(our_rows)]
    for name in (name for name in further if name in their_rows):
        has_same_tags = known.tags.get(name) == other.tags.get(name)
        if not has_same_tags or not _are_alike(our_rows[name], their_rows[name]):
            yield (
                f'The column "{name}" of {known.on} has different values or tags in each folder. '
                "Run or import the set again in one folder, with the same file and options as in "
                "the other."
            )


def _are_alike(one: pd.Series, other: pd.Series) -> bool:
    """Whether two columns are equal or, if one has stand-ins, group the rows in the same way."""
    cells = [pa.array(column, from_pandas=True).to_pylist() for column in (one, other)]
    if textless.is_withheld(one) or textless.is_withheld(other):
        cells = [pd.factorize(pd.Series(map(repr, values)))[0].tolist() for values in cells]
    return bool(cells[0] == cells[1])


def _join_columns(ours: Snapshot, theirs: Snapshot, on: str) -> Snapshot:
    """Return a snapshot with the columns of both, with real values wherever one has them."""
    if textless.has_text(theirs[1]) and not textless.has_text(ours[1]):
        ours, theirs = theirs, ours
    table, facts = ours
    rows = textless.to_rows(*ours, on)
    for name, column in textless.to_rows(*theirs, on).items():
        if name not in rows:
            table = table.append_column(name, theirs[0][name])
        elif name not in ("row", "label") and _is_more_informative(column, rows, str(name)):
            table = table.set_column(table.column_names.index(name), name, theirs[0][name])
    return table, facts | {"whole": facts.get("whole") or theirs[1].get("whole")}


def _is_more_informative(column: pd.Series, rows: pd.DataFrame, name: str) -> bool:
    """Whether `column` has real values where `rows[name]` has stand-ins or row numbers."""
    if textless.is_withheld(column):
        return False
    if name == "id" and not withhold.has_id_column(rows):
        return True
    return name not in text_columns(rows) and textless.is_withheld(rows[name])
