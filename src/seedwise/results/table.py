"""A command's result, before it becomes a frame, text or part of a report."""

import dataclasses
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from seedwise.results.caveats import WARNING, Caveat, merged
from seedwise.results.fields import NUMBER, TEXT, Field, FieldKind, Visibility

Key = TypeVar("Key", bound=Hashable)
Row = TypeVar("Row")
Record = dict[str, Any]
Notes = list[Caveat | str]  # a string is a remark


@dataclass
class Table:
    frame: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)  # every field, unrounded
    caveats: Notes = dataclasses.field(default_factory=list)  # about the whole table
    shown: Sequence[str] | None = None  # the names of the fields that people see; None for all
    noted: bool = False  # whether `frame["note"]` holds a tuple of caveats for each record
    fields: Sequence[Field] = ()  # a column of plain text or plain numbers needs no declaration
    # For each field, the rows to set in bold type.
    best: Mapping[str, Collection[int]] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_fields(
        cls, frame: pd.DataFrame, fields: Sequence[Field], caveats: Notes, noted: bool = False
    ) -> "Table":
        """Make a table that shows each column as its field's visibility says."""
        declared = {field.name: field for field in fields}
        fields = [declared.get(name) or _inferred_field(frame[name]) for name in frame.columns]
        shown = [field.name for field in fields if _is_shown(field, frame[field.name])]
        return cls(frame, caveats, shown, noted, fields)

    def field(self, name: str) -> Field:
        declared = (field for field in self.fields if field.name == name)
        return next(declared, None) or _inferred_field(self.frame[name])

    def names_with_kind(self, kind: FieldKind) -> list[str]:
        return [field.name for field in self.fields if field.kind is kind]

    @property
    def warnings(self) -> list[str]:
        return [caveat.text for caveat in merged(self.caveats) if caveat.severity is WARNING]

    @property
    def notes(self) -> list[str]:
        """The texts of the table's caveats that are not warnings."""
        return [caveat.text for caveat in merged(self.caveats) if caveat.severity is not WARNING]

    def flat(self) -> pd.DataFrame:
        """Return the frame that programs get, in which each record's caveats are one text."""
        if not self.noted:
            return self.frame
        notes = self.frame["note"].tolist()  # many records may share one tuple
        texts = {
            key: " ".join(caveat.text for caveat in caveats) or None
            for key, caveats in {id(caveats): caveats for caveats in notes}.items()
        }
        return self.frame.assign(note=series([texts[id(caveats)] for caveats in notes]).array)

    def records(self) -> list[Record]:
        return records(self.frame)

    def records_with(self, name: str) -> list[Record]:
        """Return the records in which the field `name` is defined."""
        return [row for row in self.records() if row[name] is not None]

    def where(self, name: str, value: object) -> "Table":
        return replace(self, frame=self.frame[self.frame[name] == value])


def _inferred_field(column: pd.Series) -> Field:
    name = str(column.name)
    return Field(name, name, NUMBER if column.dtype.kind in "fiu" else TEXT)


def _is_shown(field: Field, column: pd.Series) -> bool:
    if field.visibility is Visibility.IF_ANY:
        return bool(column.dropna().astype(bool).any())
    return field.visibility is Visibility.ALWAYS


def stacked(tables: Sequence[Table]) -> Table:
    """Put tables one below the other, and show every field that any of them shows."""
    tables = [table for table in tables if len(table.frame.columns)] or tables
    frame = pd.concat([table.frame for table in tables], ignore_index=True)
    shown = {name for table in tables for name in table.shown or table.frame.columns}
    fields = {field.name: field for table in tables for field in table.fields}
    return replace(
        tables[0],
        frame=frame,
        caveats=[caveat for table in tables for caveat in table.caveats],
        shown=[name for name in frame.columns if name in shown],
        fields=[*fields.values()],
    )


def series(values: list[Any]) -> pd.Series:
    """Make a column in which a missing value does not turn counts into floats."""
    kinds = {type(value) for value in values}
    if kinds == {int, type(None)}:
        return pd.Series(values, dtype="Int64")
    if kinds == {int, float}:
        return pd.Series(values, dtype=float)
    return pd.Series(values, dtype=object if kinds <= {type(None)} else None)


def records(frame: pd.DataFrame) -> list[Record]:
    """Return records of plain Python values, with None for whatever is undefined."""
    names = [str(name) for name in frame.columns]
    columns = [plain_values(column) for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def plain_values(column: pd.Series) -> list[Any]:
    """Return a column as plain Python values, with None for whatever is undefined."""
    objects = np.array(column.array.astype(object))
    objects[pd.isna(objects)] = None
    values: list[Any] = objects.tolist()
    if column.dtype == object or (column.dtype.kind == "f" and np.isinf(column.array).any()):
        return [_as_python_value(value) for value in values]
    return values


def _as_python_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_as_python_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _as_python_value(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def regrouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> list[Row]:
    """Return the rows with those of equal key together, in the order of each key's first row."""
    return [row for group in grouped(rows, key).values() for row in group]
