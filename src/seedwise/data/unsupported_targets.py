"""Refuses multi-label and continuous targets, so that they are never mistaken for classes."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

import numpy as np
import pyarrow.compute as pc

from seedwise.data.advice import flag
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable, excerpt
from seedwise.errors import DataError
from seedwise.wording import count, listing

log = logging.getLogger(__name__)

MULTI_LABEL = "multi-label sets are not supported"
CONTINUOUS = "continuous targets are not supported"
_SCORE = re.compile(r"[-+−]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)? ?%?")
_WHOLE_NUMBER = re.compile(r"[-+]?\d+")
_UNQUOTED_LIST = re.compile(r"\[([^][]+,[^][]+|[-\d.e]*\d\.?\s[-\d.e\s]+)\]")
_FEW_VALUES = 20
_YES_OR_NO = frozenset(["0", "1", "0.0", "1.0", "true", "false"])
_SURE_JOINERS = "#|;"  # rare inside a class's name
_LIKELY_JOINERS = ",+"
_NAME_JOINERS = "/& "  # usual inside a class's name, as in "C/C++", "home & garden" or "pop rock"


def refuse_continuous(table: TextTable, column: str, rows_by_value: Mapping[str, int]) -> None:
    """Raise if most labels are numbers with fractions. `rows_by_value` counts labelled rows."""
    scores = {value: rows for value, rows in rows_by_value.items() if _SCORE.fullmatch(value)}
    fractions = [value for value in scores if not _WHOLE_NUMBER.fullmatch(value)]
    if not fractions or 2 * sum(scores.values()) <= sum(rows_by_value.values()):
        return
    if len(fractions) == 1 and scores[fractions[0]] == 1 and len(table) > _FEW_VALUES:
        return  # one typo among class numbers; a later error gives its line
    start, example = f'{table.source}: column "{column}" holds', fractions[0]
    joined = f" If they are several labels joined by commas: {MULTI_LABEL}." * ("," in example)
    if not 1 < len(rows_by_value) <= min(_FEW_VALUES, len(table) / 2):
        raise DataError(
            f"{start} continuous scores, such as {example}, and {CONTINUOUS}. Turn them into "
            f"classes in the file, such as low and high.{joined}"
        )
    if all(value.endswith("%") for value in fractions):
        return  # a few repeated values, such as 0%, 50% and 100%, can only be the classes' names
    raise DataError(
        f"{start} {len(rows_by_value)} different values, such as {example}. If each value is a "
        f"class, list them with `labels`, or with {flag('--set-labels', sorted(rows_by_value))}. "
        f"If they are scores: {CONTINUOUS}.{joined}"
    )


def refuse_too_many(table: TextTable, column: str, first: Collection[str], values: int) -> NoReturn:
    """Raise for a label column with too many distinct values. `first` are the first of them."""
    reason = ""
    if all(map(_SCORE.fullmatch, first)):
        reason = f" If they are amounts or scores: {CONTINUOUS}."
    elif any(2 * sum(joiner in value for value in first) > len(first) for joiner in "#|;,"):
        reason = f" If they are several labels joined together: {MULTI_LABEL}."
    raise DataError(
        f'{table.source}: column "{column}" has {values:,} different values, too many for '
        f"classes.{reason} If another column holds the label, name it with `label` or "
        "--label-column."
    )


def refuse_joined(
    source: str, column: str, rows_by_name: Mapping[str, int], settled: Collection[str]
) -> None:
    """Raise for joined labels such as `prize#money`, unless `settled` lists them as classes."""
    for joiner in _SURE_JOINERS + _LIKELY_JOINERS + _NAME_JOINERS:
        parts = {name: _split_label(name, joiner) for name in rows_by_name if name not in settled}
        parts = {name: pieces for name, pieces in parts.items() if len(pieces) > 1}
        classes = {*rows_by_name, *(name.lower() for name in settled)}
        if joiner in f"{_SURE_JOINERS},":
            classes |= _parts_in_both_positions(parts.values())
        any_or_all = any if joiner in _SURE_JOINERS else all
        combined = {
            n: pieces for n, pieces in parts.items() if any_or_all(p in classes for p in pieces)
        }
        if not combined:
            continue
        listed = f"`labels`, or with {flag('--set-labels', sorted(rows_by_name))}"
        are_numbers = all(map(str.isdecimal, next(iter(combined.values()))))
        if joiner in _NAME_JOINERS and not (
            are_numbers or _parts_in_both_positions(combined.values())
        ):
            name, pieces = next(iter(combined.items()))
            log.warning(
                f"{source}: {excerpt(name)} was read as one class, although {listing(pieces)} are "
                f"classes too. If it is several labels: {MULTI_LABEL}. To confirm that it is one "
                f"class, list all classes with {listed}."
            )
            continue
        joined = [name for name, pieces in parts.items() if classes.intersection(pieces)]
        rows = sum(rows_by_name[name] for name in joined)
        verb = "holds" if rows == 1 else "hold"
        raise DataError(
            f'{source}: in column "{column}", {count(rows, "row")} {verb} '
            f"several labels joined by {'a space' if joiner == ' ' else excerpt(joiner)}, as in "
            f"{excerpt(next(iter(combined)))}, and {MULTI_LABEL}. Give each row one label. If each "
            f"such value is one class, list all classes with {listed}."
        )


def _parts_in_both_positions(values: Collection[list[str]]) -> set[str]:
    """Return the parts that come first in one joined label and later in another."""
    return {pieces[0] for pieces in values} & {part for pieces in values for part in pieces[1:]}


def _split_label(name: str, joiner: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, name.split(joiner)))))


def listed_items(cell: str) -> list[Any] | None:
    """Return the items of a list, tuple or set in a cell, with or without quotes and commas."""
    is_tuple = re.fullmatch(r"\(['\"\d].*,.*\)", cell)
    value = nested.parse_cell(f"[{cell[1:-1]}]" if is_tuple else cell)
    if isinstance(value, list | set):
        return list(value)
    if isinstance(value, str) and _UNQUOTED_LIST.fullmatch(cell):
        return cell[1:-1].split("," if "," in cell else None)
    return None


def several_labels_error(table: TextTable, column: str, value: str) -> DataError:
    """Return the error for a label column whose cell `value` is a list of several items."""
    start = f'{table.place(table.first_row(column, value))}: "{column}" holds {excerpt(value)}'
    item_lists = [
        [str(item).strip().removesuffix(".0").removesuffix(".") for item in items or ()]
        for items in map(listed_items, table.distinct(column)[0][:1000])
    ]
    if all(
        cell_items.count("1") == 1 and set(cell_items) == {"0", "1"} for cell_items in item_lists
    ):
        return DataError(
            f"{start}. One-hot labels are not supported. Write the name of each row's class there."
        )
    numbers = [item for cell_items in item_lists for item in cell_items]
    if all(map(_SCORE.fullmatch, numbers)) and not all(map(_WHOLE_NUMBER.fullmatch, numbers)):
        return DataError(f"{start}, which are scores, and {CONTINUOUS}. Give each row one label.")
    return DataError(
        f"{start}, which is several labels, and {MULTI_LABEL}. Give each row one label."
    )


def advice_on_indicator_columns(table: TextTable) -> str:
    """Return advice, after a space, if the file has a column of 0 and 1 for each class."""
    ones = {}
    for name, column in table.columns.items():
        if column[0].as_py().lower() in _YES_OR_NO:
            lower = pc.utf8_lower(column)
            if set(pc.unique(lower).to_pylist()) <= _YES_OR_NO:
                ones[name] = pc.match_substring_regex(lower, "^(1|true)").to_numpy()
    if len(ones) < 2:
        return ""
    kind = f"a multi-label target, and {MULTI_LABEL}"
    if (np.sum(list(ones.values()), axis=0) == 1).all():
        kind = "one-hot labels, which are not supported: write each row's class in one column"
    first = next(iter(ones))
    names = " --set-labels no,yes" if table.cell(first, 0)[0].isdigit() else ""
    return (
        f" The columns {listing(ones, most=6)} look like {kind}. To use one of these columns as a "
        f"yes-or-no label, give {flag('--label-column', first)}{names}."
    )
