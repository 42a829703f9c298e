"""A command's result, before it becomes a frame, text or part of a report."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from seedwise.results.caveats import WARNING, Caveat, merged
from seedwise.results.fields import Field

Record = dict[str, Any]


@dataclass
class Table:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)  # every field, unrounded
    caveats: list[Caveat | str] = field(default_factory=list)  # of the whole; a string is a remark
    shown: Sequence[str] | None = None  # the fields worth a reader's time, if not all
    noted: bool = False  # whether `frame["note"]` holds each record's own caveats, as a tuple
    fields: Sequence[Field] = ()  # in the frame's order. A column needs no declaration
    verbatim: Sequence[str] = ()  # numbers that are settings, not results, and so are not rounded
    numeric: Sequence[str] = ()  # text to align as numbers
    spare: Sequence[str] = ()  # shown fields that a narrow terminal does without
    keys: Sequence[str] = ()  # fields to repeat if a terminal needs the table in several parts
    best: Mapping[str, Collection[int]] = field(
        default_factory=dict
    )  # by field: rows for bold type

    @property
    def warnings(self) -> list[str]:
        return [caveat.text for caveat in merged(self.caveats) if caveat.severity is WARNING]

    @property
    def notes(self) -> list[str]:
        return [caveat.text for caveat in merged(self.caveats) if caveat.severity is not WARNING]

    def flat(self) -> pd.DataFrame:
        """As programs get it, with each record's caveats as one text."""
        if not self.noted:
            return self.frame
        notes = self.frame["note"].tolist()  # many records may share one tuple
        shared = {id(own): own for own in notes}
        texts = {key: " ".join(each.text for each in own) or None for key, own in shared.items()}
        return self.frame.assign(note=series([texts[id(own)] for own in notes]).array)

    def records(self) -> list[Record]:
        return records(self.frame)

    def where(self, name: str, value: object) -> "Table":
        return replace(self, frame=self.frame[self.frame[name] == value])


def stacked(tables: Sequence[Table]) -> Table:
    """One below the other, with every field that any of them shows."""
    tables = [table for table in tables if len(table.frame.columns)] or tables
    frame = pd.concat([table.frame for table in tables], ignore_index=True)
    wanted = {name for table in tables for name in table.shown or table.frame.columns}
    caveats = [caveat for table in tables for caveat in table.caveats]
    return replace(
        tables[0], frame=frame, caveats=caveats, shown=[*filter(wanted.__contains__, frame)]
    )


def series(values: list[Any]) -> pd.Series:
    """A missing value does not turn counts into floats."""
    kinds = {type(value) for value in values}
    if kinds == {int, type(None)}:
        return pd.Series(values, dtype="Int64")
    if kinds == {int, float}:
        return pd.Series(values, dtype=float)
    return pd.Series(values, dtype=object if kinds <= {type(None)} else None)


def records(frame: pd.DataFrame) -> list[Record]:
    """Flat records of plain Python values, with None for whatever is undefined."""
    names = [str(name) for name in frame.columns]
    columns = [plain_values(column) for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def plain_values(column: pd.Series) -> list[Any]:
    values: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype == object or (column.dtype.kind == "f" and np.isinf(column).any()):
        return [_plain(value) for value in values]
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
