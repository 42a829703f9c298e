"""A snapshot without its text, as `folder pack --no-text` writes it.

Equal texts have become equal stand-ins, in the same order, so slices and clusters are the same.
What tables derive from the text was derived beforehand. Whatever else asks for the text raises.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from seedwise.data.pairs import text_columns
from seedwise.errors import StoreError
from seedwise.store.records import RunRecord

STAND_IN = "(withheld {})"
HASHES, TOKENS = "text hashes", "text tokens"  # derived, besides the slices
WITHHELD = "text_withheld"  # a further field of a run's record, if its prompting is not whole
_DERIVED = "derived"  # among the file's facts: the names of those columns


class NoTextError(StoreError):
    def __init__(self, on: str) -> None:
        super().__init__(
            f"This needs the text of {on}, which `folder pack --no-text` left out. Ask for a pack "
            "with text, and merge it into this folder."
        )


class TextlessRows(pd.DataFrame):
    """Its columns of text raise when they are taken by name, so that none is measured."""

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


def is_whole(record: RunRecord) -> bool:
    """Without its examples, a prompted run would answer as another run."""
    return WITHHELD not in (record.model_extra or {})


def is_withheld(column: pd.Series) -> bool:
    """Whether it holds stand-ins."""
    first = next((value for value in column.dropna().head(1000) if len(str(value))), "")
    return str(first).startswith(STAND_IN.partition("{")[0])


def snapshot_of(
    rows: pd.DataFrame, facts: Mapping[str, Any], derived: Mapping[str, Any]
) -> tuple[pa.Table, dict[str, Any]]:
    """`rows` have their stand-ins already."""
    columns = {_stored(name): values for name, values in derived.items()}
    table = pa.Table.from_pandas(rows.assign(**columns), preserve_index=False)
    return table, {**facts, _DERIVED: list(derived)}


def has_text(facts: Mapping[str, Any]) -> bool:
    return _DERIVED not in facts


def own_columns(table: pa.Table, facts: Mapping[str, Any]) -> list[str]:
    derived = set(map(_stored, facts.get(_DERIVED, ())))
    return [name for name in table.column_names if name not in derived]


def rows_of(table: pa.Table, facts: Mapping[str, Any], on: str) -> pd.DataFrame:
    if has_text(facts):
        return table.to_pandas()
    rows = TextlessRows(table.select(own_columns(table, facts)).to_pandas())
    rows.on = on
    return rows


def derived(table: pa.Table, facts: Mapping[str, Any], name: str, on: str) -> pd.Series:
    """A derived column, or the stand-ins of a text."""
    stored = _stored(name) if name in facts.get(_DERIVED, ()) else name
    if stored not in table.column_names:
        raise NoTextError(on)
    return table[stored].to_pandas().rename(name)


def _stored(name: str) -> str:
    return f"({name})"
