"""Reads a prediction file's columns of ids and row numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.formats.text_table import TEXT, TextTable
from seedwise.data.pairs import PairSet

Rows = NDArray[np.intp]


class SetIds:
    """A set's ids, for matching with those in a file."""

    def __init__(self, pairs: PairSet) -> None:
        ids = pa.array(pairs.rows["id"]).cast(TEXT)
        self.index = _index(ids)
        self._as_numbers = _index(_without_padding(ids))

    def read_ids(self, table: TextTable, column: str) -> pd.Index:
        """Read a column of ids, spelled as in the set.

        pandas and spreadsheets turn the id 415 into 415.0, and 007 into 7.
        """
        ids = _index(table.columns[column])
        if not self._as_numbers.is_unique or ids.isin(self.index).all():
            return ids
        matches = self._as_numbers.get_indexer(_index(_without_padding(table.columns[column])))
        return ids.where(matches < 0, self.index[matches])

    def equal_numbers(self, numbers: Rows) -> bool:
        return self.index.equals(pd.Index(map(str, numbers), dtype=object))


def _index(texts: pa.ChunkedArray) -> pd.Index:
    return pd.Index(texts.to_pylist(), dtype=object)


def _without_padding(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(ids, r"^0*(\d+)(?:[.,]0+)?$", r"\1")


def numbers_in(table: TextTable, column: str) -> Rows:
    """Read a column as whole numbers, with -1 for any other cell."""
    texts = pc.replace_substring_regex(table.columns[column], r"\.0+$", "")
    whole = pc.if_else(pc.match_substring_regex(texts, r"^\d{1,15}$"), texts, pa.scalar("-1", TEXT))
    return whole.cast(pa.int64()).to_numpy().astype(np.intp)


def holds_numbers(table: TextTable, column: str) -> bool:
    """Whether most cells of a column are whole numbers."""
    return bool((numbers_in(table, column) >= 0).mean() > 0.5)


def counts_rows(table: TextTable, column: str) -> bool:
    """Whether a column counts the file's rows, from 0 or 1 and in any order."""
    ordered = np.sort(numbers_in(table, column))
    return ordered[0] in (0, 1) and np.array_equal(ordered - ordered[0], np.arange(len(ordered)))
