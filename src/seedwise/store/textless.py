"""A snapshot without its text, as `folder pack --no-text` writes it.

Equal values have become equal stand-ins, so slices and clusters are the same.
The columns that tables derive from the text were computed beforehand. Any other use of the text
raises an error.
"""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from seedwise.data.pairs import text_columns
from seedwise.errors import StoreError
from seedwise.store.records import RunRecord

STAND_IN = "(withheld {})"
FRACTION_STAND_IN = "(withheld number {})"  # the report makes no slices of such a column
_FIRST_STAND_IN = re.compile(r'(\[")?\(withheld ?(number )?\d')  # in a list of tags too
HASHES, TOKENS = "text hashes", "text tokens"  # the derived columns, besides the slices
LOST_TEXT_FIELD = "text_withheld"  # added to a run's record if its prompt has lost text
_DERIVED = "derived"  # among the file's facts: the names of those columns


class NoTextError(StoreError):
    def __init__(self, on: str) -> None:
        super().__init__(
            f"This needs the text of {on}, which `folder pack --no-text` left out. Ask for a pack "
            "with text, and merge it into this folder."
        )


class TextlessRows(pd.DataFrame):
    """Rows whose text columns raise when taken by name, so that no stand-in is measured as text."""

    _metadata = ["on"]
    on = "this set"

    @property
    def _constructor(self) -> type["TextlessRows"]:
        return TextlessRows

    def __getitem__(self, key: Any) -> Any:
        names = key if isinstance(key, list) else [key]
        if any(isinstance(name, str) and name in text_columns(self) for name in names):
            raise NoTextError(self.on)
        return super().__getitem__(key)


def has_whole_prompt(record: RunRecord) -> bool:
    """Whether the run still has its prompt and examples, on which its answers depend."""
    return LOST_TEXT_FIELD not in (record.model_extra or {})


def is_withheld(column: pd.Series) -> bool:
    """Whether the column holds stand-ins."""
    return bool(_FIRST_STAND_IN.match(_first_value(column)))


def is_fractional(column: pd.Series) -> bool:
    """Whether the column holds floating-point numbers, or stand-ins for them."""
    prefix = FRACTION_STAND_IN.partition("{")[0]
    return column.dtype.kind == "f" or _first_value(column).startswith(prefix)


def _first_value(column: pd.Series) -> str:
    if column.dtype.kind in "biuf":
        return ""
    return next((text for text in map(str, column.dropna()) if text.strip("[] ")), "")


def to_snapshot(
    rows: pd.DataFrame, facts: Mapping[str, Any], derived: Mapping[str, Any]
) -> tuple[pa.Table, dict[str, Any]]:
    """Join rows that have their stand-ins with the derived columns, as a table and its facts."""
    columns = {_stored_name(name): values for name, values in derived.items()}
    table = pa.Table.from_pandas(rows.assign(**columns), preserve_index=False)
    return table, {**facts, _DERIVED: list(derived)}


def has_text(facts: Mapping[str, Any]) -> bool:
    return _DERIVED not in facts


def derived_names(facts: Mapping[str, Any]) -> list[str]:
    return list(facts.get(_DERIVED, ()))


def to_rows(table: pa.Table, facts: Mapping[str, Any], on: str) -> pd.DataFrame:
    """Return a snapshot's rows without derived columns, as `TextlessRows` if it has no text."""
    if has_text(facts):
        return table.to_pandas()
    derived = set(map(_stored_name, derived_names(facts)))
    columns = [name for name in table.column_names if name not in derived]
    rows = TextlessRows(table.select(columns).to_pandas())
    rows.on = on
    return rows


def derived_column(table: pa.Table, facts: Mapping[str, Any], name: str, on: str) -> pd.Series:
    """Return a derived column, or the stand-ins of a text."""
    stored = _stored_name(name) if name in facts.get(_DERIVED, ()) else name
    if stored not in table.column_names:
        raise NoTextError(on)
    return table[stored].to_pandas().rename(name)


def _stored_name(name: str) -> str:
    return f"({name})"
