"""JSON Lines, a JSON array, and the shapes that pandas writes."""

import json
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pyarrow as pa

from seedwise.data.advice import flag
from seedwise.data.formats.layout import lines
from seedwise.data.formats.text_table import (
    CHUNK_ROWS,
    TEXT,
    ReadOptions,
    TextTable,
    cell_text,
    check_size,
    from_columns,
    from_rows,
    holds_nested,
    is_wanted,
    text_array,
    too_deep_error,
)
from seedwise.data.split_names import split_name
from seedwise.errors import DataError, suggestion
from seedwise.wording import listing

_DECODER = json.JSONDecoder(strict=False)  # allows a raw tab inside a string
_OPENING = re.compile(r"\s*(\[\s*)?")
_BETWEEN = re.compile(r"\s*(,\s*)?")
Numbered = Iterator[tuple[int, Any]]


def looks_like_json(data: bytes) -> bool:
    start = rb'\s*(\{\s*["}\']|\[\s*([\[\]{"]|([-+\d.eE]+|null|true|false|NaN|-?Infinity)\s*[,\]]))'
    return bool(re.match(start, data))


def read_json(data: bytes, source: str, options: ReadOptions) -> TextTable:
    try:
        values, unit = _read_values(data, source)
        start = list(islice(values, 2))
        is_object = len(start) == 1 and isinstance(start[0][1], dict)
        records = options.records
        if records is None and is_object:
            records = _key_of_split(start[0][1], options.split)
        if records is not None and not is_object:
            raise DataError(
                f"{source} is one list of rows. Leave out --records, or the key `records`."
            )
        if records is not None:
            chosen = _records_under_key(start[0][1], records, source, options)
            return from_values(f"{source} ({records})", chosen, "item", options)
        if is_object and (inner := _rows_in_object(start[0][1], source, options)) is not None:
            return from_values(source, enumerate(inner, 1), "item", options)
        return from_values(source, chain(start, values), unit, options)
    except RecursionError:
        raise too_deep_error(source) from None


def _invalid_json_error(source: str, line: int, error: ValueError) -> DataError:
    is_syntax = isinstance(error, json.JSONDecodeError)
    problem = str(error).partition(": line ")[0] if is_syntax else "a number is too long"
    return DataError(f"{source}, line {line}: this is not valid JSON ({problem}).")


def _read_values(data: bytes, source: str) -> tuple[Numbered, str]:
    """Return an iterator over the file's values, and whether they are lines or items.

    `json.loads` would need half as much memory again for a large array, and ijson refuses NaN.
    """
    filled = filter(str.strip, lines(data))
    first, second = next(filled, ""), next(filled, "")
    with suppress(ValueError):
        if second:
            _DECODER.decode(first)
            return _parse_json_lines(data, source), "line"
    del first  # in an array on one line, this is a whole copy of the file
    return _parse_json_stream(data.decode(), source), "item"


def _parse_json_lines(data: bytes, source: str) -> Numbered:
    for number, line in enumerate(lines(data), 1):
        try:
            yield number, _DECODER.decode(line)
        except RecursionError:
            raise too_deep_error(f"{source}, line {number}") from None
        except ValueError as error:
            if line.strip():
                raise _invalid_json_error(source, number, error) from None


def _parse_json_stream(text: str, source: str) -> Numbered:
    """Yield the items of one array, or values that follow each other."""
    opening = _OPENING.match(text)
    assert opening is not None
    at, in_array = opening.end(), bool(opening[1])
    end = len(text)
    if in_array:  # an array that is never closed has no end, and fails where the text stops
        end = text.rfind("]") if text[-1000:].rstrip().endswith("]") else -1
    try:
        for number in count(1):
            if at == end:
                return
            value, at = _DECODER.raw_decode(text, at)
            yield number, value
            between = _BETWEEN.match(text, at)
            assert between is not None
            at = between.end()
            if in_array and at != end and not between[1]:
                raise json.JSONDecodeError("Expecting ',' or a last ']'", text, at)
    except ValueError as error:
        line = text.count("\n", 0, getattr(error, "pos", at)) + 1
        raise _invalid_json_error(source, line, error) from None


def _lists_of_rows(document: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the lists of objects or of lists, also one level down, by their dotted keys."""
    inner = {
        f"{key}.{name}": value
        for key, part in document.items()
        if isinstance(part, dict)
        for name, value in part.items()
    }
    return {
        key: value
        for key, value in (inner | document).items()
        if isinstance(value, list) and value and isinstance(value[0], dict | list)
    }


def _key_of_split(document: dict[str, Any], split: str | None) -> str | None:
    """Return the key of this split's rows, in a file that has rows for several splits."""
    keys = {*_lists_of_rows(document), *(k for k, v in document.items() if isinstance(v, dict))}
    splits = {key: name for key in keys if (name := split_name(key.rpartition(".")[2]))}
    matching = [key for key, name in splits.items() if name == split]
    return matching[0] if len(splits) > len(matching) == 1 else None


def _records_under_key(
    document: dict[str, Any], key: str, source: str, options: ReadOptions
) -> Numbered:
    rows = document.get(key, _lists_of_rows(document).get(key))
    if isinstance(rows, dict):
        rows = _rows_in_object(rows, source, options)
    elif not isinstance(rows, list):
        rows = None
    if rows is None:
        keys = list(_lists_of_rows(document) or document)
        raise DataError(
            f'{source} has no list of rows called "{key}".{suggestion(key, keys)} '
            f"It has {listing(keys)}."
        )
    return enumerate(rows, 1)


def _several_lists_error(source: str, keys: list[str], options: ReadOptions) -> DataError:
    advice = "Save each list in a separate file."
    if options.is_set:
        example = flag("--records", "train" if "train" in keys else keys[0])
        advice = f"Choose one, as in {example}, or with `records` in the set's [data] table."
    return DataError(f"{source} holds several lists: {listing(keys)}. {advice}")


def _rows_in_object(
    document: dict[str, Any], source: str, options: ReadOptions
) -> Iterable[Any] | None:
    """Return the rows of a file that is one object, or None if that object is the only row."""
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    is_header = options.is_header(list(document))
    if options.is_set and len(rivals := _candidate_row_keys(document, is_header)) > 1:
        if options.joins_lists:
            parts = (_records_under_key(document, key, source, options) for key in rivals)
            return (row for _, row in chain.from_iterable(parts))
        raise _several_lists_error(source, rivals, options)
    if is_header:
        columns = {key: value for key, value in document.items() if isinstance(value, list | dict)}
        if not options.is_header(list(columns)) or "filtered_resps" in document:
            return None
        by_row = {name: cells for name, cells in columns.items() if isinstance(cells, dict)}
        if len(by_row) == len(columns):
            keys = dict.fromkeys(chain.from_iterable(by_row.values()))
            return ({name: cells.get(key) for name, cells in by_row.items()} for key in keys)
        if len({(type(value), len(value)) for value in columns.values()}) > 1:
            sizes = listing(f"{key} has {len(value):,}" for key, value in columns.items())
            raise DataError(
                f"{source}: the lists differ in length: {sizes}. Each list needs one value per row."
            )
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    lists = [key for key, value in document.items() if isinstance(value, list) and value]
    tables = [key for key in lists if isinstance(document[key][0], dict)]
    if options.is_set:
        tables = tables or [key for key in lists if isinstance(document[key][0], list)]
    tables = tables or lists
    if len(tables) > 1 and all(isinstance(document[key][0], dict) for key in tables):
        raise _several_lists_error(source, tables, options)
    if len(tables) == 1:
        return document[tables[0]]
    if values and all(isinstance(value, dict) for value in values):
        return ({"id": key, **value} for key, value in document.items())
    if values and options.is_header(["id", "prediction"]):  # a prediction for each id
        return ({"id": key, "prediction": value} for key, value in document.items())
    return None


def _candidate_row_keys(document: dict[str, Any], is_header: bool) -> list[str]:
    """Return the keys under which a set's rows could be. Keys of a header hold columns instead."""
    filled = [key for key, value in document.items() if value and isinstance(value, list | dict)]
    keys = () if is_header else _lists_of_rows(document)
    # A nested list that is not named like a split may be a row's field.
    lists = [key for key in keys if key in document or split_name(key.rpartition(".")[2])]
    splits = [key for key in filled if split_name(key)]
    return lists if len(lists) >= len(splits) else splits


def from_values(source: str, values: Numbered, unit: str, options: ReadOptions) -> TextTable:
    """Make a table from JSON values that are all objects, all lists or all scalars."""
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
                    f"{len(header):,}. Give every row the same number of values."
                )
            yield number, row

    if options.is_header(header):
        return from_rows(source, header, rows(values), unit)
    return from_rows(source, None, rows(chain([first], values)), unit)


def _from_objects(source: str, values: Numbered, unit: str) -> TextTable:
    places = array("q")
    columns: dict[str, list[pa.Array]] = {}
    nested: set[str] = set()

    def place(position: int) -> str:
        return f"{source}, {unit} {batch[position][0]}"

    while batch := list(islice(values, CHUNK_ROWS)):
        start = len(places)
        places.extend(number for number, _ in batch)
        records = [record for _, record in batch]
        for number, record in batch:
            if not isinstance(record, dict):
                raise DataError(
                    f"{source}, {unit} {number}: this is not a JSON object, unlike the other rows. "
                    "Correct or delete it."
                )
        new = [k for k in dict.fromkeys(chain.from_iterable(records)) if k not in columns]
        check_size(source, len(places), len(columns) + len(new))
        columns |= {key: [pa.nulls(start, TEXT)] for key in new if is_wanted(key)}
        for key, parts in columns.items():
            cells = [record.get(key) for record in records]
            parts.append(text_array(cells, place))
            if key not in nested and holds_nested(cells):
                nested.add(key)
    table = from_columns(source, list(columns.items()), np.array(places, dtype=np.int64), unit)
    return replace(table, nested=frozenset(nested))
