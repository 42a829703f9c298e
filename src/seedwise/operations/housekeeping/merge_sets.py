"""The sets of a merge. Where both folders have the same rows, each adds what it knows of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa

from seedwise.data.pairs import core_columns, text_columns
from seedwise.operations.housekeeping import withhold
from seedwise.operations.housekeeping.conflicts import Party
from seedwise.store import files, shareable, textless
from seedwise.store.folder import short_hash
from seedwise.store.run_folder import REDO
from seedwise.store.set_info import SetInfo, TrainingInfo

Known = TypeVar("Known", SetInfo, TrainingInfo)
Snapshot = tuple[pa.Table, dict[str, Any]]


@dataclass
class MergedSets:
    sets: list[SetInfo]
    training: dict[str, TrainingInfo]
    snapshots: list[tuple[SetInfo, Snapshot]] = field(default_factory=list)  # to be written
    conflicts: list[str] = field(default_factory=list)


def merged_sets(ours: Party, theirs: Party) -> MergedSets:
    sets = {(info.on, info.fingerprint): info for info in ours.catalog.sets}
    merged = MergedSets([], dict(ours.catalog.training))
    for info in theirs.catalog.sets:
        snapshot, key = _checked(theirs, info), (info.on, info.fingerprint)
        if (own := sets.get(key)) is None:
            sets[key] = info.model_copy(update={"snapshot": short_hash(list(key))})
            merged.snapshots.append((sets[key], snapshot))
            continue
        stored = files.read_parquet(ours.folder.snapshot(own), REDO)
        merged.conflicts += _conflicts(own, info, stored, snapshot)
        sets[key] = _joined(own, info).model_copy(update={"tags": info.tags | own.tags})
        if not (whole := _joined_columns(stored, snapshot, info.on))[0].equals(stored[0]):
            merged.snapshots.append((sets[key], whole))
    merged.sets = list(sets.values())
    for name, trained in theirs.catalog.training.items():
        known = merged.training.get(name, trained)
        overlap = trained.overlap | known.overlap
        merged.training[name] = _joined(known, trained).model_copy(update={"overlap": overlap})
    return merged


def _checked(party: Party, info: SetInfo) -> Snapshot:
    """Predictions meet rows by the fingerprint, so it must be that of the rows."""
    path, pairs = party.folder.snapshot(info), party.folder.stored(info)
    has_text = not isinstance(pairs.rows, textless.TextlessRows)
    is_whole = len(pairs.rows) == info.rows and set(core_columns(pairs.rows)) <= set(pairs.rows)
    if not is_whole or (has_text and pairs.fingerprint != info.fingerprint):
        raise files.DamagedFileError(path, REDO)
    return files.read_parquet(path, REDO)


def _joined(own: Known, other: Known) -> Known:
    lacking = {name: value for name, value in other if not getattr(own, name, None)}
    every = list(dict.fromkeys([*own.notes, *other.notes]))
    notes = [
        note
        for note in every
        if not any(note != whole and _is_shared_form(note, whole) for whole in every)
    ]
    return own.model_copy(update=lacking | {"notes": notes})


def _is_shared_form(note: str, whole: str) -> bool:
    """Whether `note` is what a pack has in place of the note `whole`."""
    return withhold.is_withheld_form(note, shareable.note(whole))


def _conflicts(own: SetInfo, other: SetInfo, ours: Snapshot, theirs: Snapshot) -> Iterator[str]:
    if own.group != other.group:
        a, b = (f'"{info.group}"' if info.group else "none" for info in (own, other))
        yield (
            f"{own.on} has the group {a} in one folder and {b} in the other, and so other "
            "intervals. Run or import it again in one, with the other's `group`."
        )
    one, two = (textless.rows_of(*snapshot, own.on) for snapshot in (ours, theirs))
    for name in (name for name in one if name in two and name not in core_columns(one)):
        if own.tags.get(name) != other.tags.get(name) or not _are_alike(one[name], two[name]):
            yield (
                f'The column "{name}" of {own.on} has other values or tags in each folder. Run '
                "or import it again in one, as the other does."
            )


def _are_alike(one: pd.Series, other: pd.Series) -> bool:
    """Stand-ins say only which rows are equal."""
    cells = [pa.array(column, from_pandas=True).to_pylist() for column in (one, other)]
    if textless.is_withheld(one) or textless.is_withheld(other):
        cells = [pd.factorize(pd.Series(map(repr, each)))[0].tolist() for each in cells]
    return bool(cells[0] == cells[1])


def _joined_columns(ours: Snapshot, theirs: Snapshot, on: str) -> Snapshot:
    if textless.has_text(theirs[1]) and not textless.has_text(ours[1]):
        ours, theirs = theirs, ours
    table, facts = ours
    one, other = textless.rows_of(*ours, on), textless.rows_of(*theirs, on)
    for name, column in other.items():
        if name not in one:
            table = table.append_column(name, theirs[0][name])
        elif name not in ("row", "label") and _says_more(column, one, str(name)):
            table = table.set_column(table.column_names.index(name), name, theirs[0][name])
    return table, facts | {"whole": facts.get("whole") or theirs[1].get("whole")}


def _says_more(column: pd.Series, rows: pd.DataFrame, name: str) -> bool:
    if textless.is_withheld(column):
        return False
    if name == "id" and not withhold.has_own_ids(rows):
        return True
    return name not in text_columns(rows) and textless.is_withheld(rows[name])
