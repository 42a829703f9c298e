"""Turns texts and labels that come as lists into plain cells, or refuses them."""

import logging
from typing import Any

import pyarrow.compute as pc

from seedwise.data import unsupported_targets
from seedwise.data.columns import Roles, describe
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable, cell_text, excerpt
from seedwise.errors import DataError

log = logging.getLogger(__name__)


def flatten_lists(table: TextTable, roles: Roles) -> TextTable:
    """Join each list of sentences into one text, and unwrap each list of one label."""
    for role, column in roles.texts.items():
        table = _join_sentences(table, column, f"--{role}-column")
    return _unwrap_labels(table, roles.label) if roles.label else table


def _unwrap_labels(table: TextTable, column: str) -> TextTable:
    """Replace a list of one label by that label, and an empty list by no label."""
    values, positions = table.distinct(column)
    if not any(value.startswith(("[", "{", "(")) for value in values):
        return table
    plain = []
    for value in values:
        items = unsupported_targets.listed_items(nested.only_item(value))
        if items is not None and len(items) > 1:
            raise unsupported_targets.several_labels_error(table, column, value)
        plain.append(cell_text(items[0]) if items else value)
    table = nested.with_values(table, column, [plain[position] for position in positions])
    return _unwrap_inner_lists(table, column)


def _unwrap_inner_lists(table: TextTable, column: str) -> TextTable:
    """Unwrap any further lists of one label, and refuse a list or object that remains."""
    values, positions = table.distinct(column)
    plain = [nested.only_item(value) for value in values]
    for value, item in zip(values, plain, strict=True):
        if isinstance(nested.parse_cell(item), list | dict):
            row = table.first_row(column, value)
            raise _nested_cell_error(table, column, row, "one label", "--label-column")
    return nested.with_values(table, column, [plain[position] for position in positions])


def _join_sentences(table: TextTable, column: str, flag: str) -> TextTable:
    """Join each list of sentences into one text. In CSV, every cell must look like such a list."""
    is_typed = column in table.nested
    if not is_typed and not pc.all(pc.starts_with(table.columns[column], "[")).as_py():
        return table
    cells = table.values(column)
    values = [nested.parse_cell(cell) for cell in cells]
    if not is_typed and not (all(map(_is_list_of_strings, values)) and any(values)):
        return table
    for row, value in enumerate(values):
        if isinstance(value, list | dict) and not _is_list_of_strings(value):
            raise _nested_cell_error(table, column, row, "a text or a list of sentences", flag)
    log.info('%s: the sentences in each list of "%s" were joined by spaces.', table.source, column)
    texts = [
        " ".join(filter(None, map(str.strip, value))) if isinstance(value, list) else cell
        for cell, value in zip(cells, values, strict=True)
    ]
    return nested.with_values(table, column, texts)


def _is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _nested_cell_error(
    table: TextTable, column: str, row: int, wanted: str, flag: str
) -> DataError:
    advice = f"Give {flag} another column."
    if list(nested.example_values(table, column)) != [column]:
        advice = f"Give {flag} another column, or a field's dotted name.{describe(table, [column])}"
    cell = excerpt(table.cell(column, row))
    return DataError(f'{table.place(row)}: "{column}" holds {cell}, not {wanted}. {advice}')
