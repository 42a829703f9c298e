"""Reads the rows that `predict` is given, in a study and in a loaded export.

Texts with no other column get one answer each, in their order, because callers match answers to
texts by position. Anything else is read as a set, whose blank rows are left out.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TEXT, TOO_LONG, text_array, tidy
from seedwise.data.pairs import PAIR, SINGLE, PairSet
from seedwise.errors import DataError, SpecError
from seedwise.wording import count

logger = logging.getLogger(__name__)
_NAME, _SPLIT = "data", "all"  # what `load_source` calls rows that have no file
Options = Mapping[str, Any] | None
TextColumns = dict[str, Sequence[Any]]


def _load_set(source: Any, options: Options) -> PairSet:
    from seedwise.data.library import load_source  # slow to import, and a server rarely needs it

    return load_source(source, options, labelled=False, name=_NAME)


def read_new_rows(
    rows: Any, options: Options = None, load_set: Callable[[Any, Options], PairSet] = _load_set
) -> PairSet:
    """Read a file, a set's name, a frame, a pair, or a list of texts or of pairs."""
    columns = _text_columns(rows)
    if columns and not options:
        return _set_of_texts(columns)
    source = pd.DataFrame(columns) if columns else rows
    pairs = load_set(source, options)
    is_table = isinstance(source, pd.DataFrame) or _is_list_of(source, dict)
    if is_table and "where" not in (options or {}) and len(pairs.rows) < len(source):
        logger.warning(
            f"{count(len(source) - len(pairs.rows), 'row')} without a text got no answer. Match "
            "the answers to your rows by `id`, or give only the texts."
        )
    return pairs


def _is_list_of(rows: Any, kind: Any) -> bool:
    return isinstance(rows, list) and bool(rows) and all(isinstance(row, kind) for row in rows)


def _text_columns(rows: Any) -> TextColumns | None:
    """Return the texts by their columns' names, or None unless the rows are nothing but texts."""
    if isinstance(rows, tuple) and all(isinstance(text, str) for text in rows):
        rows = [rows]
    if isinstance(rows, pd.Series | np.ndarray) and rows.ndim == 1:
        rows = rows.tolist()
    if _is_list_of(rows, tuple | list):
        if any(len(pair) != 2 for pair in rows):
            raise SpecError("Each pair must be two texts: (premise, hypothesis).")
        return dict(zip(PAIR, zip(*rows, strict=True), strict=True))
    columns: TextColumns = {}
    if _is_list_of(rows, dict):
        columns = {name: [row.get(name) for row in rows] for name in set().union(*rows)}
    elif isinstance(rows, list):
        columns = dict.fromkeys(SINGLE, rows)
    elif isinstance(rows, pd.DataFrame) and rows.shape[1] <= 2 and rows.index.names == [None]:
        columns = {name: column.tolist() for name, column in rows.items() if rows.columns.is_unique}
    for names in (PAIR, SINGLE):
        if columns.keys() == set(names) and all(map(_are_texts, columns.values())):
            return {name: columns[name] for name in names}
    return None


def _are_texts(values: Sequence[Any]) -> bool:
    """Whether there are values, and each is a text or is missing."""
    others = (value for value in values if not isinstance(value, str))
    return bool(values) and all(pd.isna(value) is True for value in others)


def _set_of_texts(columns: TextColumns) -> PairSet:
    """Tidy the texts as a file's reader does, and keep every row."""

    def place(position: int) -> str:
        return f"{_NAME}, row {position + 1}"

    texts = {name: tidy(text_array(values, place)) for name, values in columns.items()}
    lengths = np.array([pc.utf8_length(column).to_numpy() for column in texts.values()])
    if lengths.max() > limits.FIELD_CHARACTERS:
        raise DataError(f"{place(int(lengths.max(0).argmax()))}: {TOO_LONG}")
    if len(empty := np.flatnonzero(lengths.min(0) == 0)):
        more = f", and also in {count(len(empty) - 1, 'more row')}" if len(empty) > 1 else ""
        logger.warning(f"{place(int(empty[0]))}: a text is empty{more}.")
    numbers = pa.array(np.arange(lengths.shape[1]))
    table = {"row": numbers, "id": numbers.cast(TEXT), **texts}
    rows = pa.table(table | {"label": pa.nulls(len(numbers), TEXT)}).to_pandas(use_threads=False)
    return PairSet(_NAME, _SPLIT, rows, ())
