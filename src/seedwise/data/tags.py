"""Columns whose cells hold several tags, so that a row is in several slices."""

from collections.abc import Sequence

from seedwise.data import columns
from seedwise.data.advice import flag
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable, excerpt
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec

LISTS = ""  # in place of a separator, where each cell is a list


def in_cell(cell: object, separator: str) -> list[str]:
    """Each once. A missing cell has none."""
    if not isinstance(cell, str):
        return []
    items = nested.parsed(cell) if separator == LISTS else cell.split(separator)
    items = items if isinstance(items, list) else [cell]
    tags = (str(item).strip() for item in items if item is not None)
    return list(dict.fromkeys(filter(None, tags)))


def found(table: TextTable, spec: DataSpec) -> dict[str, str]:
    """The separator of each of the set's tag columns that this file has, under the file's name."""
    own = {}
    for name, separator in spec.separators.items():
        if (column := columns.named(table, name)) is not None:
            _require_form(table, column, separator)
            own[column] = separator
    return own


def require_somewhere(tables: Sequence[TextTable], spec: DataSpec) -> None:
    for name in spec.separators:
        if not any(columns.named(table, name) for table in tables):
            columns.required(tables[0], name, " for the tags")


def _require_form(table: TextTable, column: str, separator: str) -> None:
    """Cutting a list at a separator, or a text at none, would make tags that no one wrote."""
    cells, positions = table.distinct(column)
    for number, cell in enumerate(cells):
        value = nested.parsed(cell)
        if separator != LISTS and isinstance(value, list):
            problem = f"a list. Name the column without a separator: {flag('--tags', column)}"
        elif separator == LISTS and cell and not _is_flat_list(value):
            likely = max(";|,:/", key=lambda mark: sum(mark in each for each in cells))
            example = flag("--tags", f"{column}={likely}")
            problem = f"not a list of tags. Give the separator, as in {example}"
        else:
            continue
        place = table.place(int((positions == number).argmax()))
        raise DataError(f'{place}: "{column}" holds {excerpt(cell)}, which is {problem}.')


def _is_flat_list(value: object) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)
