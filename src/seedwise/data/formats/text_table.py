"""A table of text that remembers where each row came from."""

import datetime
import json
import math
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.formats import limits
from seedwise.errors import DataError
from seedwise.wording import count, printable

TEXT = pa.large_string()
CHUNK_ROWS = 500  # rows held as Python objects at once; more would slow the garbage collector
TOO_LONG = (
    f"a field is longer than {limits.FIELD_CHARACTERS:,} characters. "
    "Look for a quotation mark that is never closed, or shorten the text."
)
# Given the header and a row of another width, it returns the repaired row or None.
FitRow = Callable[[list[str], list[str]], list[str] | None]
_PARSE_TREE = re.compile(r"sentence[12]_(binary_)?parse")


@dataclass(frozen=True)
class ReadOptions:
    """What the caller knows about a file."""

    is_header: Callable[[Sequence[str]], bool]
    encoding: str | None = None
    sheet: str | None = None
    is_benchmark: bool = False  # if so, quotation marks in texts are expected and not logged
    # (header, separator, line) -> cells or None: a last resort for lines that no reading fits.
    salvage: Callable[[Sequence[str], str, str], list[str] | None] | None = None
    fit: FitRow | None = None
    is_set: bool = False  # a set, and not predictions: only a set has `records` or fastText's form
    text_names: frozenset[str] = frozenset()  # `column_key`s that can head a one-column file
    records: str | None = None  # the key of the list of rows in a JSON file
    joins_lists: bool = False  # whether all of a JSON file's lists of rows are read as one
    split: str | None = None  # the split that is being read; a JSON file may have it as a key
    numbers_columns: bool = False  # whether the user gave the label's column by its number


@dataclass(frozen=True)
class TextTable:
    """A table in which every cell is text without outer white space. An empty cell is ""."""

    source: str
    columns: dict[str, pa.ChunkedArray]  # named "1", "2", ... where there is no header
    places: NDArray[np.int64]  # each row's number in the file, for messages
    unit: str  # what `places` counts: line, row or item
    has_header: bool = True
    class_names: dict[str, list[str]] = field(default_factory=dict)  # as Hugging Face stores them
    nested: frozenset[str] = frozenset()  # columns in which the file itself has lists or objects
    dropped: tuple[str, ...] = ()  # what reading left out, as phrases
    kind: str | None = None  # another tool's own format, where it was converted from one
    split: str | None = None  # the table's name, if it comes from a saved DatasetDict

    def __len__(self) -> int:
        return len(self.places)

    def place(self, row: int) -> str:
        """Say where a row is, as in "dev.csv, line 12"."""
        return f"{self.source}, {self.unit} {self.places[row]}"

    def values(self, column: str) -> list[str]:
        return self.columns[column].to_pylist()

    def cell(self, column: str, row: int) -> str:
        return str(self.columns[column][row].as_py())

    def row(self, row: int) -> list[str]:
        return [self.cell(column, row) for column in self.columns]

    def matches(self, column: str, pattern: str) -> NDArray[np.bool_]:
        """Mark the rows whose cell contains a match of this regular expression (RE2)."""
        return pc.match_substring_regex(self.columns[column], pattern).to_numpy()

    def distinct(self, column: str) -> tuple[list[str], NDArray[np.intp]]:
        """Return a column's values in order of appearance, and each row's position among them."""
        coded = self.columns[column].combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.intp)

    def value_counts(self, column: str) -> dict[str, int]:
        values, positions = self.distinct(column)
        return dict(zip(values, np.bincount(positions).tolist(), strict=True))

    def first_row(self, column: str, value: str) -> int:
        """Return the position of the first row that has `value` in this column."""
        return int(pc.index(self.columns[column], value).as_py())

    def without(self, rows: NDArray[np.bool_], reason: str) -> Self:
        """Drop these rows, and record in `dropped` how many they were and why."""
        if not rows.any():
            return self
        phrase = f"{count(int(rows.sum()), 'row')} {reason}"
        return replace(self.where(~rows), dropped=(*self.dropped, phrase))

    def where(self, keep: NDArray[np.bool_]) -> Self:
        """Keep the rows that `keep` marks, without recording the others in `dropped`."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: NDArray[np.intp]) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, places=self.places[rows])


def column_key(name: str) -> str:
    """Return a column's name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def excerpt(text: str, length: int = 60) -> str:
    """Quote a cell for a message, shortened and on one line."""
    return f'"{printable(text[:length])}{"..." if len(text) > length else ""}"'


def is_wanted(name: str) -> bool:
    """Return whether to read a column. Parse trees are unused, and fill most of a benchmark."""
    return not _PARSE_TREE.fullmatch(name)


def holds_nested(values: Iterable[Any]) -> bool:
    """Return whether any value is a list, tuple, dict or array."""
    return not {list, tuple, dict, np.ndarray}.isdisjoint(map(type, values))


def record_title_lines(table: TextTable, lines: int) -> TextTable:
    """Record in `dropped` how many lines with text stood above the table."""
    phrase = f"{count(lines, table.unit)} above the {'header' if table.has_header else 'first row'}"
    return replace(table, dropped=(phrase, *table.dropped)) if lines else table


def cell_text(value: Any) -> str:
    """Write a value as a CSV file would hold it, so that all formats give the same rows."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        return str(int(value)) if -1e15 < value < 1e15 and value == int(value) else str(value)
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(_to_plain_json(value, limits.NESTING), ensure_ascii=False, default=str)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return value.decode() if isinstance(value, bytes) else str(value)


def _to_plain_json(value: Any, levels: int) -> Any:
    """Convert arrays to lists. Raise RecursionError if values nest more than `levels` deep."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, list | tuple | dict):
        return value
    if not levels:
        raise RecursionError
    if isinstance(value, dict):
        return {str(key): _to_plain_json(inner, levels - 1) for key, inner in value.items()}
    return [_to_plain_json(inner, levels - 1) for inner in value]


def too_deep_error(place: str) -> DataError:
    return DataError(f"{place}: values are nested more than {limits.NESTING} levels deep.")


def text_array(values: Sequence[Any], place: Callable[[int], str]) -> pa.Array:
    """Convert values to an Arrow array of text. `place` locates a value for an error message."""
    try:
        return pa.array(values, TEXT)
    except (pa.ArrowException, UnicodeError, TypeError, OverflowError):
        pass
    texts = []
    for position, value in enumerate(values):
        try:
            texts.append(cell_text(value).encode())
        except RecursionError:
            raise too_deep_error(place(position)) from None
        except UnicodeError:
            raise DataError(
                f"{place(position)}: the text holds a broken character. Correct the text."
            ) from None
    return pa.array(texts, TEXT)


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that has too many columns or cells."""
    if columns > limits.COLUMNS:
        raise DataError(
            f"{source} has more than {limits.COLUMNS:,} columns. Put each example in a row."
        )
    if rows * columns > limits.CELLS:
        raise DataError(f"{source} has more than {limits.CELLS:,} cells. Drop unused columns.")


def from_rows(
    source: str, header: Sequence[str] | None, rows: Iterable[tuple[int, Sequence[Any]]], unit: str
) -> TextTable:
    """Make a table from numbered rows of equal width."""
    places = array("q")
    chunks: dict[int, list[pa.Array]] = {}

    def place(position: int) -> str:
        return f"{source}, {unit} {batch[position][0]}"

    rows = iter(rows)
    while batch := list(islice(rows, CHUNK_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        places.extend(numbers)
        check_size(source, len(places), len(cells[0]))
        for position, values in enumerate(zip(*cells, strict=True)):
            if header is None or is_wanted(header[position]):
                chunks.setdefault(position, []).append(text_array(values, place))
    named = [(header[i] if header else str(i + 1), parts) for i, parts in chunks.items()]
    return from_columns(source, named, np.array(places, dtype=np.int64), unit, header is not None)


def from_columns(
    source: str,
    named: Sequence[tuple[str, Sequence[pa.Array]]],
    places: NDArray[np.int64],
    unit: str,
    has_header: bool = True,
) -> TextTable:
    """Make a tidy table, without blank rows, repeated headers or nameless empty columns."""
    check_size(source, len(places), len(named))
    columns: dict[str, pa.ChunkedArray] = {}
    blank = np.ones(len(places), dtype=bool)
    repeats = np.full(len(places), has_header and len(named) > 1)
    for position, (name, parts) in enumerate(named):
        name = name.strip()
        column = pa.chunked_array([tidy(pa.concat_arrays(parts or [pa.nulls(0, TEXT)]))])
        lengths = pc.utf8_length(column).to_numpy()
        if lengths.max(initial=0) > limits.FIELD_CHARACTERS:
            raise DataError(f"{source}, {unit} {places[lengths.argmax()]}: {TOO_LONG}")
        if not lengths.any() and not (name and has_header):
            continue
        blank &= lengths == 0
        if repeats.any():
            repeats &= pc.equal(column, name).to_numpy()
        name = name or f"unnamed_{position + 1}"
        while name in columns:
            name += "_"  # keeps the `column_key`, so that `columns.find` notices the duplicate
        columns[name] = column
    if not has_header:
        columns = {str(number): column for number, column in enumerate(columns.values(), 1)}
    table = TextTable(source, columns, places, unit, has_header)
    table = table.without(repeats & ~blank, "equal to the header").where(~blank[~repeats | blank])
    if not len(table):
        raise DataError(f"{source} has no rows.")
    return table


def tidy(texts: pa.Array) -> pa.Array:
    """Trim white space, and normalise line ends and accents."""
    texts = pc.utf8_trim_whitespace(texts.fill_null(""))
    if pc.any(pc.match_substring_regex(texts, "\r")).as_py():  # faster than match_substring
        texts = pc.replace_substring_regex(texts, "\r\n?", "\n")
    # macOS stores an accent as a character of its own.
    non_ascii = texts.filter(pc.invert(pc.string_is_ascii(texts)))
    if pc.any(pc.match_substring_regex(non_ascii, r"[\pM\x{1100}-\x{11ff}]")).as_py():
        texts = pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()], TEXT)
    return texts
