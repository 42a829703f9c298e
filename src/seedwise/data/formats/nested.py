"""Lists and objects inside cells, and their fields by dotted name, such as `example.premise`."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seedwise.data.formats.text_table import (
    TextTable,
    cell_text,
    column_key,
    holds_nested,
    text_array,
    tidy,
)

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# NumPy prints no commas between strings, and Python would read those as one.
_STRINGS = re.compile(rf"\[\s*(?:(?:{_STRING})\s*(?:,\s*)?)+\]")
_SAMPLE_ROWS, _LEVELS = 20, 8


def parse_cell(cell: str) -> Any:
    """Parse a cell that holds a list or object, as JSON or as pandas saves it. Others stay text."""
    if not cell.startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    failures = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
    with suppress(*failures), warnings.catch_warnings(action="ignore"):
        if _STRINGS.fullmatch(cell):
            return [ast.literal_eval(string) for string in re.findall(_STRING, cell)]
        return ast.literal_eval(cell)
    return cell


def only_item(cell: str) -> str:
    """Return the item of a list of one, "" for an empty list, and any other cell as it is."""
    value = parse_cell(cell)
    if isinstance(value, list) and len(value) < 2:
        return only_item(cell_text(value[0]).strip()) if value else ""
    return cell


def with_field(table: TextTable, name: str) -> TextTable:
    """Add a column for this dotted name, if the table's cells have such a field."""
    parents = [column for column in table.columns if name.lower().startswith(f"{column.lower()}.")]
    if name in table.columns or not parents:
        return table
    parent = max(parents, key=len)
    steps = name[len(parent) + 1 :].split(".")
    values = [_get_field(parse_cell(cell), steps) for cell in table.values(parent)]
    return table if all(value is None for value in values) else with_values(table, name, values)


def with_values(table: TextTable, name: str, values: list[Any]) -> TextTable:
    """Add or replace the column `name`, with these values written as text."""
    column = pa.chunked_array([tidy(text_array(values, table.place))])
    nested = (table.nested - {name}) | ({name} if holds_nested(values) else set())
    return replace(table, columns=table.columns | {name: column}, nested=nested)


def _get_field(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict):
            alike = (key for key in value if column_key(str(key)) == column_key(step))
            value = value.get(step if step in value else next(alike, step))
        else:
            return None
    return value


def example_values(table: TextTable, column: str) -> dict[str, str]:
    """Return an example value of the column, or of each field inside it by its dotted name."""
    examples: dict[str, str] = {}
    for cell in filter(None, table.columns[column][:_SAMPLE_ROWS].to_pylist()):
        for name, value in _leaf_fields(column, parse_cell(cell), _LEVELS):
            examples[name] = examples.get(name) or cell_text(value)
    return examples or {column: ""}


def _starts_with_object(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, dict)


def _leaf_fields(name: str, value: Any, levels: int) -> Iterator[tuple[str, Any]]:
    if not levels:
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaf_fields(f"{name}.{key}", inner, levels - 1)
    elif _starts_with_object(value):
        yield from _leaf_fields(f"{name}.0", value[0], levels - 1)
    else:
        yield name, value
