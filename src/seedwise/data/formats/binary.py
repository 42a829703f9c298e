"""Parquet, workbooks, NumPy arrays, and frames that are already in memory."""

import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seedwise.data.formats import limits
from seedwise.data.formats.archives import ZIP, check_unpacked
from seedwise.data.formats.text_table import (
    TEXT,
    ReadOptions,
    TextTable,
    cell_text,
    check_size,
    from_columns,
    from_rows,
    holds_nested,
    is_wanted,
    record_title_lines,
    text_array,
)
from seedwise.errors import DataError, suggestion
from seedwise.wording import listing

NUMPY = b"\x93NUMPY"


def read_parquet(data: bytes, source: str) -> TextTable:
    try:
        metadata = pq.read_metadata(pa.BufferReader(data))
        check_size(source, metadata.num_rows, metadata.num_columns)
        unpacked = sum(
            metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)
        )
        check_unpacked(source, len(data), unpacked)
        # The footer counts a repeated text once, so texts stay coded until their size is known.
        schema = metadata.schema.to_arrow_schema()
        wanted = [name for name in schema.names if is_wanted(name)]
        leaves = list(
            range(metadata.num_columns)
        )  # by number, as a list's items have no plain name
        file = pq.ParquetFile(
            pa.BufferReader(data), read_dictionary=leaves, page_checksum_verification=True
        )
        arrow = file.read(wanted, use_threads=False)
        arrow.validate(full=True)
        size = sum(expanded_size(chunk) for column in arrow.columns for chunk in column.chunks)
        check_unpacked(source, size, size)
        return from_arrow(arrow.replace_schema_metadata(metadata.metadata), source)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise DataError(f"{source} is a damaged Parquet file ({error}). Copy it again.") from error


def expanded_size(values: pa.Array) -> int:
    """Return the bytes that an array needs once its dictionary-coded texts are written out."""
    if pa.types.is_struct(values.type):
        return sum(map(expanded_size, values.flatten()))
    if pa.types.is_nested(values.type):
        return expanded_size(values.values)
    if not pa.types.is_dictionary(values.type) or pa.types.is_primitive(values.type.value_type):
        return values.nbytes
    words = values.dictionary
    if str(words.type) == "string_view":  # as Polars writes; few functions take it
        words = words.cast(TEXT)
    return pc.sum(pc.binary_length(words).take(values.indices)).as_py() or 0


def from_arrow(arrow: pa.Table, source: str) -> TextTable:
    named = [
        (name, [_cast_to_text(chunk, _make_row_locator(source)) for chunk in column.chunks])
        for name, column in zip(arrow.column_names, arrow.columns, strict=True)
        if is_wanted(name) and not name.startswith("__index_level_")
    ]
    table = from_columns(source, named, np.arange(1, len(arrow) + 1), "row")
    try:
        info = json.loads(arrow.schema.metadata[b"huggingface"])["info"]
        names = class_names_in(info["features"])
    except (KeyError, TypeError, ValueError):
        names = {}
    nested = frozenset(field.name for field in arrow.schema if pa.types.is_nested(field.type))
    return replace(table, class_names=names, nested=nested)


def class_names_in(features: Any) -> dict[str, list[str]]:
    """Return the names of each ClassLabel, or list of them, in Hugging Face's JSON features."""
    names = {}
    for column, feature in features.items() if isinstance(features, dict) else ():
        inner = feature.get("feature", feature) if isinstance(feature, dict) else None
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            names[column] = list(map(str, inner["names"]))
    return names


def _make_row_locator(source: str) -> Callable[[int], str]:
    return lambda position: f"{source}, row {position + 1}"


def _cast_to_text(values: pa.Array, place: Callable[[int], str]) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _cast_to_text(values.dictionary, place).take(values.indices)
    if pa.types.is_float32(kind) or pa.types.is_float64(kind):
        is_integer = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 1e15))
        integers = pc.if_else(is_integer, values, 0).cast(pa.int64()).cast(TEXT)
        texts = pc.if_else(is_integer, integers, values.cast(TEXT))
        return pc.if_else(pc.is_nan(values), pa.scalar("", TEXT), texts)
    if pa.types.is_integer(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return values.cast(TEXT)
    return text_array(values.to_pylist(), place)


def from_frame(frame: pd.DataFrame, source: str) -> TextTable:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    named, nested = [], set()
    for name, column in frame.items():
        if is_wanted(str(name)):
            named.append(
                (str(name), [text_array(values := column.tolist(), _make_row_locator(source))])
            )
            nested |= {str(name)} if holds_nested(values) else set()
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    table = from_columns(source, named, np.arange(1, len(frame) + 1), "row", has_header)
    return replace(table, nested=frozenset(nested))


def from_dataset(dataset: Any, source: str) -> TextTable:
    """Convert a Hugging Face data set, and keep the names of its label numbers."""
    table = from_frame(dataset.to_pandas(), source)
    features = {key: getattr(f, "feature", f) for key, f in dataset.features.items()}
    names = {key: list(f.names) for key, f in features.items() if getattr(f, "names", None)}
    return replace(table, class_names=names)


def from_array(array: np.ndarray[Any, Any], source: str) -> TextTable:
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUSO":
        raise DataError(
            f"{source} holds an array of {array.dtype} with shape {array.shape}. Give one row for "
            "each pair: a label, or a score for each class. Save each run in a separate file."
        )
    array = array[:, None] if array.ndim == 1 else array
    check_size(source, *array.shape)
    place = _make_row_locator(source)
    if array.dtype.kind in "iuf":
        native = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        columns = [_cast_to_text(pa.array(column), place) for column in native.T]
    else:
        columns = [text_array(column.tolist(), place) for column in array.T]
    named = [(str(number), [column]) for number, column in enumerate(columns, 1)]
    return from_columns(source, named, np.arange(1, len(array) + 1), "row", has_header=False)


def load_npy(data: bytes, source: str) -> np.ndarray[Any, Any]:
    file = io.BytesIO(data)
    try:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0
            if is_version_1
            else np.lib.format.read_array_header_2_0
        )
        shape, _, kind = read(file)
        if kind.hasobject:
            raise DataError(
                f"{source} holds pickled objects, which can run code when read. "
                "Save numbers or plain strings: numpy.save(path, array.astype(str))."
            )
        if math.prod(shape) * kind.itemsize > len(data):
            raise ValueError("it is cut short")
        return np.load(io.BytesIO(data), allow_pickle=False)
    except DataError:
        raise
    except Exception as error:  # NumPy's header parser raises many kinds
        raise DataError(f"{source} is a damaged NumPy file ({error}). Copy it again.") from error


def read_workbook(data: bytes, source: str, options: ReadOptions) -> TextTable:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(ZIP):
            _check_workbook_size(data, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names
        if options.sheet is not None:
            if options.sheet not in names:
                raise DataError(
                    f'{source} has no sheet "{options.sheet}"; it has {listing(names)}.'
                    + suggestion(options.sheet, names)
                )
            names = [options.sheet]
        sheets = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise DataError(
            f"{source} is a damaged or locked workbook ({error}). Save it again, with no password."
        ) from error
    headers = {name: _find_header_row(rows, options) for name, rows in sheets.items() if rows}
    usable = [name for name, row in headers.items() if row is not None] or list(headers)[:1]
    if not usable:
        raise DataError(f"{source} has no rows.")
    if len(usable) > 1:
        raise DataError(
            f"{source} has several sheets that could hold the data: {listing(usable)}. Choose one "
            "with --sheet or with `sheet` in the set's [data] table, or save that sheet as a "
            "separate file."
        )
    rows, header_row = sheets[usable[0]], headers[usable[0]]
    header = None if header_row is None else [cell_text(cell).strip() for cell in rows[header_row]]
    start = 0 if header_row is None else header_row + 1
    table = from_rows(source, header, enumerate(rows[start:], start + 1), "row")
    titles = sum(any(cell != "" for cell in row) for row in rows[: header_row or 0])
    return record_title_lines(table, titles)


def _find_header_row(rows: list[list[Any]], options: ReadOptions) -> int | None:
    filled = (number for number, row in enumerate(rows) if any(cell != "" for cell in row))
    for number in islice(filled, limits.HEADER_WITHIN + 1):
        if options.is_header([cell_text(cell) for cell in rows[number]]):
            return number
    return None


def _check_workbook_size(data: bytes, source: str) -> None:
    """Refuse a huge sheet before calamine reads it, since calamine first allocates every cell."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(source, len(data), sum(info.file_size for info in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                sheet = archive.read(name)
                filled = rb'<c r="([A-Z]{2,3})\d+"[^>]*[^/>]>|<c r="([A-Z]{2,3})\d+">'
                letters = {a or b for a, b in re.findall(filled, sheet)}
                width = max(map(_column_number, letters), default=26)
                last_value = max(sheet.rfind(b"<v>"), sheet.rfind(b"<is>"), 0)
                last_cell = sheet[sheet.rfind(b"<c r=", 0, last_value) :]
                last_row = re.match(rb'<c r="[A-Z]+(\d+)"', last_cell)
                if last_row and width * int(last_row[1]) > limits.SHEET_CELLS:
                    raise DataError(
                        f"{source} has a sheet that spans more than {limits.SHEET_CELLS:,} cells. "
                        "Delete stray cells far from the table, or save it as CSV."
                    )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
