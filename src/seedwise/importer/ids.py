"""Reads a prediction file's columns of ids and row numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.formats.text_table import TEXT, TextTable

Rows = NDArray[np.intp]


def read_ids(table: TextTable, column: str, set_ids: pd.Index) -> pd.Index:
    """Read a column of ids, spelled as in the set.

    pandas and spreadsheets turn the id 415 into 415.0, and 007 into 7.
    """
    ids = pd.Index(table.values(column), dtype=object)
    if ids.isin(set_ids).all() or not (as_numbers := _strip_zero_padding(set_ids)).is_unique:
        return ids
    matches = as_numbers.get_indexer(_strip_zero_padding(ids))
    return ids.where(matches < 0, set_ids[matches])


def _strip_zero_padding(ids: pd.Index) -> pd.Index:
    texts = pc.replace_substring_regex(pa.array(ids, TEXT), r"^0*(\d+)(?:[.,]0+)?$", r"\1")
    return pd.Index(texts.to_pylist(), dtype=object)


def equal_numbers(ids: pd.Index, numbers: Rows) -> bool:
    """Return whether the ids are exactly these numbers, in this order."""
    return ids.equals(pd.Index(map(str, numbers), dtype=object))


def numbers_in(table: TextTable, column: str) -> Rows:
    """Read a column as whole numbers, with -1 for any other cell."""
    texts = pc.replace_substring_regex(table.columns[column], r"\.0+$", "")
    whole = pc.if_else(pc.match_substring_regex(texts, r"^\d{1,15}$"), texts, pa.scalar("-1", TEXT))
    return whole.cast(pa.int64()).to_numpy().astype(np.intp)


def holds_numbers(table: TextTable, column: str) -> bool:
    """Return whether most cells of a column are whole numbers."""
    return bool((numbers_in(table, column) >= 0).mean() > 0.5)


def counts_rows(table: TextTable, column: str) -> bool:
    """Return whether a column counts the file's rows, from 0 or 1 and in any order."""
    ordered = np.sort(numbers_in(table, column))
    return ordered[0] in (0, 1) and np.array_equal(ordered - ordered[0], np.arange(len(ordered)))
