"""Finds a set's header row, and repairs rows that are narrower than the header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from seedwise.data.columns import (
    ID_NAMES,
    LABEL_NAMES,
    LIKELY_LABEL_NAMES,
    SINGLE_LABEL_NAMES,
    SINGLE_TEXT_NAMES,
    text_keys,
)
from seedwise.data.formats.text_table import FitRow, ReadOptions, TextTable, column_key
from seedwise.data.pairs import unit_of
from seedwise.labels import nli_name
from seedwise.spec.data import DataSpec

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_TEXT_COLUMN_NAME = re.compile(
    r"text|sent|string|premise|hypoth|claim|question|[#_]|\b[ab12]$", re.I
)
_SAMPLE_ROWS = 200
_LABEL_AND_ID_NAMES = {*LABEL_NAMES, *LIKELY_LABEL_NAMES, *SINGLE_LABEL_NAMES, *ID_NAMES}


def read_options(spec: DataSpec) -> ReadOptions:
    """Return the options for reading a set's files, including how to recognise the header."""
    named = _named_keys(spec)
    known = {"premise", "hypothesis", "sentence1", "sentence2", "label", "goldlabel", *named}

    def is_header(cells: Sequence[str]) -> bool:
        """Return whether a row has the text columns' names, or another known column name."""
        keys = {column_key(cell) for cell in cells if len(cell) < 200}
        if spec.header is False:
            return False
        if text_keys(keys, spec):
            return not _texts_given_by_number(spec)
        filled = sum(bool(cell.strip()) for cell in cells)
        if filled > 1 and keys & {*SINGLE_TEXT_NAMES} and keys & _LABEL_AND_ID_NAMES:
            return True
        return filled > 1 and any(key in known and not key.isdigit() for key in keys)

    return ReadOptions(
        is_header,
        spec.encoding,
        spec.sheet,
        fit=_make_row_padder(spec),
        is_set=True,
        text_names=frozenset([*SINGLE_TEXT_NAMES, *([column_key(spec.text)] if spec.text else [])]),
        records=spec.records,
        numbers_columns=(spec.label or "").isdigit(),
    )


def _named_keys(spec: DataSpec) -> set[str]:
    """Return the keys of the named columns. For `a.b`, the column may be `a.b` or `a`."""
    names = filter(None, (spec.premise, spec.hypothesis, spec.text, spec.label))
    return {column_key(part) for name in names for part in (name, name.partition(".")[0])}


def _texts_given_by_number(spec: DataSpec) -> bool:
    return (spec.premise or spec.hypothesis or spec.text or "").isdigit()


def _make_row_padder(spec: DataSpec) -> FitRow:
    others = filter(None, (spec.id, spec.group, spec.split, *(spec.where or ())))
    used = {*_named_keys(spec), *(column_key(name.partition(".")[0]) for name in others)}
    used |= {*([] if spec.label else [*LABEL_NAMES, *LIKELY_LABEL_NAMES]), *ID_NAMES}

    @lru_cache
    def least_width(header: tuple[str, ...]) -> int:
        keys = [column_key(name) for name in header]
        needed = {*used, *(text_keys(keys, spec) or ())}
        return max((n for n, key in enumerate(keys, 1) if key in needed), default=2)

    def fit(header: list[str], cells: list[str]) -> list[str] | None:
        """Pad a row that lacks only unused last columns, as Mechanical Turk's rows do."""
        if least_width(tuple(header)) <= len(cells) < len(header):
            return cells + [""] * (len(header) - len(cells))
        return fit_votes(header, cells)

    return fit


def fit_votes(header: list[str], cells: list[str]) -> list[str] | None:
    """Pad a row with one to five annotators' labels before the gold label, as in GLUE's SNLI."""
    keys = [name.lower() for name in header]
    if keys[-1] != "gold_label" or "label1" not in keys[: len(cells) - 1]:
        return None
    votes = cells[keys.index("label1") : -1]
    if len(votes) > 5 or not all(nli_name(vote) for vote in votes if vote.strip()):
        return None
    return [*(cells[:-1] + [""] * len(header))[: len(header) - 1], cells[-1]]


def with_header(table: TextTable, spec: DataSpec) -> TextTable:
    """Take the first row as a header if the user says so, or if it looks like one."""
    if table.has_header or len(table) < 2 or spec.header is False:
        return table
    is_named = column_key(table.cell("1", 0)) in SINGLE_TEXT_NAMES
    if not (spec.header or is_named or _first_row_looks_like_header(table)):
        return table
    rest = {name: column[1:] for name, column in table.columns.items()}
    unit = unit_of(bool(spec.text) or is_named)
    phrase = (
        f"{table.unit} {table.places[0]} as a header (if it holds a {unit} and not column names, "
        "give --no-header)"
    )
    below = replace(table, columns=rest, places=table.places[1:], dropped=(*table.dropped, phrase))
    names = [column[0].as_py() or f"unnamed_{n}" for n, column in table.columns.items()]
    if _texts_given_by_number(spec) or len(set(names)) < len(names):
        return below
    return replace(below, columns=dict(zip(names, rest.values(), strict=True)), has_header=True)


def _first_row_looks_like_header(table: TextTable) -> bool:
    columns = [column[:_SAMPLE_ROWS].to_pylist() for column in table.columns.values()]
    if not all(_could_be_name(first) for first, *_ in columns):
        return False
    above_text, above_classes = [], False
    for first, *rest in columns:
        if first and len(rest) > 1 and all(map(_NUMBER.fullmatch, rest)):
            return True
        # A pair of single words is no header where other pairs are as short.
        if sum(" " in cell or len(cell) > 12 for cell in rest) > 0.9 * len(rest):
            above_text.append(" " not in first or bool(_TEXT_COLUMN_NAME.search(first)))
        elif first not in rest and 2 * len(set(rest)) <= len(rest):
            above_classes = True
    return len(above_text) + above_classes > 1 and all(above_text)


def _could_be_name(cell: str) -> bool:
    is_short = len(cell) <= 40 and len(cell.split()) <= 3
    return is_short and not _NUMBER.fullmatch(cell) and not cell.endswith(tuple('.!?。！？"”'))  # noqa: RUF001
