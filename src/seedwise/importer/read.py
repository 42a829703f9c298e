"""A prediction file, array or list as tables, with its header found wherever it has one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from seedwise.data.columns import TEXT_NAMES
from seedwise.data.formats.archives import plain_name, read_bytes
from seedwise.data.formats.binary import NUMPY, from_array, load_npy
from seedwise.data.formats.delimited import SEPARATORS
from seedwise.data.formats.read import is_path, read_content, read_object, shown
from seedwise.data.formats.text_table import ReadOptions, TextTable, column_key
from seedwise.data.header import fit_votes
from seedwise.data.label_column import label_key
from seedwise.data.pairs import PairSet
from seedwise.importer.answers import PREDICTION_NAMES
from seedwise.importer.columns import (
    GOLD_NAMES,
    ID_NAMES,
    INDEX_NAMES,
    ROW_NAMES,
)
from seedwise.importer.formats import ADAPTERS
from seedwise.importer.labels import LabelDecoder
from seedwise.importer.scores import LIST_NAMES
from seedwise.importer.seeds import SEED_COLUMN
from seedwise.labels import nli_name
from seedwise.wording import split_names

_HEADINGS = frozenset(
    [
        *PREDICTION_NAMES,
        *GOLD_NAMES,
        *ID_NAMES,
        *ROW_NAMES,
        *INDEX_NAMES,
        *LIST_NAMES,
        "premise",
        "text",
    ]
)
_ANSWER = re.compile(r'"?[\w.-]*( [\w.-]+){0,3}"?')
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def read_tables(
    source: Any, name: str, pairs: PairSet, decoder: LabelDecoder, columns: Sequence[str]
) -> list[TextTable]:
    """One table, or one for each run of an array of runs by pairs by classes."""
    headings = (_HEADINGS - set(map(column_key, pairs.labels))) | {
        column_key(part)
        for column in columns
        for name in (column, *split_names(column))
        for part in (name, name.partition(".")[0])
        if not name.isdecimal()
    }

    def is_header(cells: Sequence[str]) -> bool:
        if any(column_key(cell) in headings for cell in cells):
            return True
        return len(cells) > 1 and all(SEED_COLUMN.fullmatch(cell.strip()) for cell in cells[-2:])

    def fit(header: list[str], cells: list[str]) -> list[str] | None:
        """Rows may lack last columns of no known purpose. A missing answer is refused later."""
        lacking = header[len(cells) :]
        if len(cells) > 1 and lacking and headings.isdisjoint(map(column_key, lacking)):
            return cells + [""] * len(lacking)
        return fit_votes(header, cells)

    options = ReadOptions(is_header, salvage=_from_the_ends, fit=fit)
    if is_path(source):
        path = Path(source).expanduser()
        name, data = shown(path), read_bytes(path)
        if not data.startswith(NUMPY):
            table = read_content(data, name, plain_name(path).suffix, options)
            return [_tidied(table, pairs, decoder)]
        source = load_npy(data, name)
    if not hasattr(source, "__array__") or hasattr(source, "columns"):
        return [_tidied(read_object(source, name, options), pairs, decoder)]
    source = np.asarray(source)
    sizes = (len(pairs.rows), pairs.labelled)
    if source.ndim > 1 and source.shape[0] not in sizes and source.shape[1] in sizes:
        if source.ndim == 3:
            return [from_array(run, f"{name}[{i}]") for i, run in enumerate(source)]
        source = source.T
    return [from_array(source, name)]


def _tidied(table: TextTable, pairs: PairSet, decoder: LabelDecoder) -> TextTable:
    for adapter in ADAPTERS:
        if adapter.recognises(table):
            return replace(adapter.convert(table, decoder), kind=adapter.KIND)
    # Our own CSV files guard text that a spreadsheet would take for a formula.
    bare = partial(pc.replace_substring_regex, pattern=r"^'(\s*[=+@-])", replacement=r"\1")
    table = replace(table, columns={name: bare(column) for name, column in table.columns.items()})
    if table.has_header or len(table) < 2 or not _starts_with_header(table, pairs, decoder):
        return table
    # Not through the reader again: it would drop answers that equal a header such as 0,1,2.
    named = {column[0].as_py() or "unnamed_1": column[1:] for column in table.columns.values()}
    return replace(table, columns=named, places=table.places[1:], has_header=True)


def _starts_with_header(table: TextTable, pairs: PairSet, decoder: LabelDecoder) -> bool:
    """Headers that only the rows below give away: class names, seeds' numbers or a model's name."""
    first = [column[0].as_py() for column in table.columns.values()]
    second = [column[1].as_py() for column in table.columns.values()]
    known = {label_key(label) for label in pairs.labels}
    is_label = [bool(nli_name(cell)) or label_key(cell) in known for cell in first]
    if len(set(first)) < len(first) or any(cell.startswith(("[", "{")) for cell in first):
        return False
    is_plain = [_NUMBER.fullmatch(cell) or decoder.could_mean_class(cell) for cell in first]
    if not any(is_plain) and any(cell.startswith(("[", "{", "tensor(")) for cell in second):
        return True
    if all(_NUMBER.fullmatch(cell) for cell in second[1:] or second) and not any(
        map(_NUMBER.fullmatch, first)
    ):
        return True
    if len(table) - 1 not in (len(pairs.rows), pairs.labelled) or any(is_label):
        return False
    if len(table) in (len(pairs.rows), pairs.labelled) and first[0]:
        return False
    is_no_answer = bool((table.distinct(list(table.columns)[-1])[1][1:] > 0).all())
    named = [cell for cell in first if cell]  # pandas leaves its index nameless, and counts from 0
    from_pandas = named == [str(i) for i in range(len(named))] and (len(first) > 2 or not first[0])
    return from_pandas or (is_no_answer and not any("." in cell for cell in first))


def _from_the_ends(header: Sequence[str], separator: str, line: str) -> list[str] | None:
    """The cells of a line whose texts hold bare separators, or that was saved with another one.

    The two texts come back as one. That is safe, since they are then checked against the set.
    """
    keys = [column_key(name) for name in header]
    start = next((i for i in range(len(keys)) if tuple(keys[i : i + 2]) in TEXT_NAMES), None)
    if start is None:
        return None
    answers = (*PREDICTION_NAMES, *GOLD_NAMES)
    for candidate in dict.fromkeys(separator + SEPARATORS):
        parts = line.split(candidate)
        end = len(parts) - (len(keys) - start - 2)
        if end > start:
            cells = [*parts[:start], candidate.join(parts[start:end]), "", *parts[end:]]
            tokens = [cell for key, cell in zip(keys, cells, strict=True) if key in answers]
            if all(map(_ANSWER.fullmatch, tokens)):
                return [cell.strip('"') for cell in cells]
    return None
