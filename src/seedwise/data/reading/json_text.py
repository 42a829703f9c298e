"""JSON Lines, a JSON array, and the shapes that pandas writes."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from seedwise.data.reading.table import (
    TEXT,
    Reading,
    Table,
    cell_text,
    check_size,
    finished,
    from_rows,
    is_wanted,
    text_array,
    too_deep,
)
from seedwise.errors import DataError, listing

_DECODER = json.JSONDecoder(strict=False)  # allows a raw tab inside a string
_SPACE = re.compile(r"\s*")
_RECORDS_AT_A_TIME = 20_000
Numbered = Iterator[tuple[int, Any]]


def looks_like_json(data: bytes) -> bool:
    return bool(re.match(rb'\s*(\{\s*["}\']|\[\s*([\[\]{"]|[-\d.e]+\s*[,\]]|null))', data))


def read_json(data: bytes, source: str, reading: Reading) -> Table:
    try:
        values, unit = _values(data, source)
        start = list(islice(values, 2))
        if len(start) == 1 and isinstance(start[0][1], dict):
            inner = _unwrapped(start[0][1], source, reading)
            if inner is not None:
                return from_values(source, enumerate(inner, 1), "item", reading)
        return from_values(source, chain(start, values), unit, reading)
    except RecursionError:
        raise too_deep(source) from None


def _invalid(source: str, line: int, error: ValueError) -> DataError:
    problem = f"{error.msg}, column {error.colno}" if hasattr(error, "colno") else error  # type: ignore[attr-defined]
    return DataError(f"{source}, line {line}: this is not valid JSON ({problem}).")


def _values(data: bytes, source: str) -> tuple[Numbered, str]:
    """The file's values, one at a time, so that a large array never exists as Python objects."""
    lines = (line for line in _lines(data) if line.strip())
    first, second = next(lines, ""), next(lines, "")
    try:
        if second:
            _DECODER.decode(first)
            return _line_values(data, source), "line"
    except ValueError:
        pass
    del first
    text = data.decode()
    return _stream_values(text, source), "item"


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8")


def _line_values(data: bytes, source: str) -> Numbered:
    for number, line in enumerate(_lines(data), 1):
        try:
            yield number, _DECODER.decode(line)
        except RecursionError:
            raise too_deep(f"{source}, line {number}") from None
        except ValueError as error:
            if line.strip():
                raise _invalid(source, number, error) from None


def _stream_values(text: str, source: str) -> Numbered:
    """The items of one array, or values that follow each other."""

    def skip(position: int) -> int:
        space = _SPACE.match(text, position)
        return space.end() if space else position

    at, number = skip(0), 0
    in_array = text.startswith("[", at)
    at = skip(at + in_array)
    try:
        while not (text.startswith("]", at) if in_array else at == len(text)):
            value, at = _DECODER.raw_decode(text, at)
            number += 1
            yield number, value
            at = skip(at)
            if text.startswith(",", at):
                at = skip(at + 1)
            elif in_array and not text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
        if in_array and skip(at + 1) < len(text):
            raise json.JSONDecodeError("Extra data", text, skip(at + 1))
    except ValueError as error:
        line = text.count("\n", 0, getattr(error, "pos", at)) + 1
        raise _invalid(source, line, error) from None


def _unwrapped(whole: dict[str, Any], source: str, reading: Reading) -> Iterable[Any] | None:
    """The rows of a file that is one object; None if that object is itself the only row."""
    values = list(whole.values())
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        return [whole["columns"], *whole["data"]]
    if reading.is_header(list(whole)):
        columns = {key: value for key, value in whole.items() if isinstance(value, list | dict)}
        if not reading.is_header(list(columns)) or "filtered_resps" in whole:
            return None
        if all(isinstance(value, dict) for value in columns.values()):
            keys = dict.fromkeys(chain.from_iterable(columns.values()))
            return ({name: cells.get(key) for name, cells in columns.items()} for key in keys)  # type: ignore[union-attr]
        if len({(type(value), len(value)) for value in columns.values()}) > 1:
            sizes = listing(f"{key} has {len(value):,}" for key, value in columns.items())
            raise DataError(f"{source}: the lists differ in length: {sizes}.")
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    lists = [key for key, value in whole.items() if isinstance(value, list) and value]
    tables = [key for key in lists if isinstance(whole[key][0], dict)] or lists
    if len(tables) > 1 and all(isinstance(whole[key][0], dict) for key in tables):
        raise DataError(f"{source} holds several lists: {listing(tables)}. Give each its own file.")
    if len(tables) == 1:
        return whole[tables[0]]
    if values and all(isinstance(value, dict) for value in values):
        return ({"id": key, **value} for key, value in whole.items())
    if reading.is_header(["id", "prediction"]) and values:
        return ({"id": key, "prediction": value} for key, value in whole.items())
    return None


def from_values(source: str, values: Numbered, unit: str, reading: Reading) -> Table:
    """A table from values that are all objects, all lists or all plain."""
    first = next(values, None)
    if first is None:
        raise DataError(f"{source} has no rows.")
    if isinstance(first[1], dict):
        return _from_objects(source, chain([first], values), unit)
    cells = first[1] if isinstance(first[1], list) else [first[1]]
    header = [cell_text(cell) for cell in cells]

    def rows(numbered: Numbered) -> Iterator[tuple[int, list[Any]]]:
        for number, value in numbered:
            row = value if isinstance(value, list) else [value]
            if len(row) != len(header):
                raise DataError(
                    f"{source}, {unit} {number}: {len(row):,} values, where the first {unit} has "
                    f"{len(header):,}."
                )
            yield number, row

    if reading.is_header(header):
        return from_rows(source, header, rows(values), unit)
    return from_rows(source, None, rows(chain([first], values)), unit)


def _from_objects(source: str, values: Numbered, unit: str) -> Table:
    places: list[int] = []
    columns: dict[str, list[pa.Array]] = {}
    batch: list[tuple[int, Any]] = []

    def place(position: int) -> str:
        return f"{source}, {unit} {batch[position][0]}"

    while batch := list(islice(values, _RECORDS_AT_A_TIME)):
        start = len(places)
        places += [number for number, _ in batch]
        records = [record for _, record in batch]
        for number, record in batch:
            if not isinstance(record, dict):
                raise DataError(f"{source}, {unit} {number}: this is not an object like the rest.")
        new = [k for k in dict.fromkeys(chain.from_iterable(records)) if k not in columns]
        check_size(source, len(places), len(columns) + len(new))
        columns |= {key: [pa.nulls(start, TEXT)] for key in new if is_wanted(key)}
        for key, parts in columns.items():
            parts.append(text_array([record.get(key) for record in records], place))
    return finished(source, list(columns.items()), np.array(places, dtype=np.int64), unit)
