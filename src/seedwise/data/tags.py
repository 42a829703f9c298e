"""Columns whose cells hold several tags, so that a row is in several slices."""

from seedwise.data import columns
from seedwise.data.advice import flag
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable, excerpt
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec

LISTS = ""  # in place of a separator, where each cell is a list


def cell_tags(cell: object, separator: str) -> list[str]:
    """Return a cell's distinct tags. A missing cell has none."""
    if not isinstance(cell, str):
        return []
    items = nested.parse_cell(cell) if separator == LISTS else cell.split(separator)
    items = items if isinstance(items, list) else [cell]
    tags = (str(item).strip() for item in items if item is not None)
    return list(dict.fromkeys(filter(None, tags)))


def find_tag_columns(table: TextTable, spec: DataSpec) -> dict[str, str]:
    """Map each of the set's tag columns that this file has to its separator."""
    separators = {}
    for name, separator in spec.separators.items():
        if (column := columns.match_column(table, name)) is not None:
            _check_separator(table, column, separator)
            separators[column] = separator
    return separators


def _check_separator(table: TextTable, column: str, separator: str) -> None:
    """Refuse list cells with a separator, or plain cells without one: the tags would be wrong."""
    cells = table.distinct(column)[0]
    for cell in cells:
        value = nested.parse_cell(cell)
        if separator != LISTS and isinstance(value, list):
            problem = f"a list. Name the column without a separator: {flag('--tags', column)}"
        elif separator == LISTS and cell and not _is_flat_list(value):
            likely = max(";|,:/", key=lambda mark: sum(mark in text for text in cells))
            example = flag("--tags", f"{column}={likely}")
            problem = f"not a list of tags. Give the separator, as in {example}"
        else:
            continue
        place = table.place(table.first_row(column, cell))
        raise DataError(f'{place}: "{column}" holds {excerpt(cell)}, which is {problem}.')


def _is_flat_list(value: object) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)
