"""Chooses the reader for a file or an object."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from seedwise.data.formats import arrow, binary, fasttext
from seedwise.data.formats.archives import ZIP, plain_name, read_bytes
from seedwise.data.formats.delimited import read_delimited
from seedwise.data.formats.json_text import from_values, looks_like_json, read_json
from seedwise.data.formats.text_table import ReadOptions, TextTable
from seedwise.encoding import as_utf8
from seedwise.errors import DataError

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_MARKUP = re.compile(rb"\s*<(\?xml|!doctype|html|[\w:-]+[^<>]*>\s*<)", re.IGNORECASE)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def paths_of(source: object, folder: Path) -> list[Path]:
    """Expand a path, a pattern or a list of them into files. Data in memory has no files."""
    names: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not all(map(is_path, names)):
        return []
    paths = []
    for name in names:
        path = folder / (relative := Path(name).expanduser())
        # In the order of their names, which is the same on every machine.
        matches = sorted(glob.glob(str(relative), root_dir=folder))  # noqa: PTH207
        paths += [path] if os.path.lexists(path) or not matches else [folder / m for m in matches]
    for name, times in Counter(map(os.path.normpath, paths)).items():
        if times > 1:
            raise DataError(f"{shown(Path(name))} is listed twice for one split. Name it once.")
    return paths


def shown(path: Path) -> str:
    """Return a path as the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_path(path: Path, options: ReadOptions) -> list[TextTable]:
    """Read a file's table, or the tables of a folder that `save_to_disk` made."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path's own raises on a name that is too long)
        return [read_file(path, options)]
    if not arrow.is_saved_dataset(path):
        raise folder_refusal(path)
    _refuse_records_option(shown(path), options)
    return arrow.read_saved(path, shown(path))


def folder_refusal(path: Path) -> DataError:
    """Return the error for a folder that was given in place of a file."""
    advice = "Name a file in it."
    if any(not inner.parent.name.startswith(".") for inner in islice(path.glob("*/*"), 100)):
        advice += (
            " A folder for each class is not supported: texts and labels must be in one file, "
            "such as a CSV file with the columns text and label."
        )
    return DataError(f"{shown(path)} is a folder that was not written by `save_to_disk`. {advice}")


def _refuse_records_option(source: str, options: ReadOptions) -> None:
    if options.records is not None:
        raise DataError(f"{source} is not a JSON file. Leave out --records, or the key `records`.")


def read_file(path: Path, options: ReadOptions, member: str | None = None) -> TextTable:
    source = shown(path) + (f" ({member})" if member else "")
    return read_content(read_bytes(path, member), source, plain_name(path).suffix, options)


def read_content(data: bytes, source: str, ending: str, options: ReadOptions) -> TextTable:
    """Detect the format of a file's bytes, and read them as a table."""
    if (table := _read_if_binary(data, source, options)) is not None:
        _refuse_records_option(source, options)
        return table
    if data.startswith(_PICKLES):
        raise DataError(f"{source} is a pickle, which can run code when read. Save it as CSV.")
    if data[257:262] == b"ustar" and b"\0" in data[:257]:
        raise DataError(f"{source} is an archive. Unpack it and name the files in it.")
    if data.startswith(b"version https://git-lfs"):
        raise DataError(f"{source} is only a pointer to the real file. Run `git lfs pull`.")
    data = _strip_code_fence(as_utf8(data, source, options.encoding))
    if (at := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, at) + 1
        raise DataError(
            f"{source}, line {line}: this is not text. The file is damaged, or is not CSV, "
            "TSV, JSON, JSON Lines, Parquet, Arrow or xlsx."
        )
    if _MARKUP.match(data) and data[-200:].rstrip().endswith(b">"):
        if re.search(rb"<(!doctype )?html", data[:1000], re.IGNORECASE):
            raise DataError(
                f"{source} is a web page. Download the raw file, not the page about it."
            )
        raise DataError(
            f"{source} is XML, which seedwise cannot read. Save it as CSV, with one example per "
            "row."
        )
    comments = re.match(rb"(\s*(//|#).*\n){0,30}", data)
    start = comments.end() if comments else 0
    if looks_like_json(data[start : start + 10_000]) and ending.lower() != ".tsv":
        if start:
            data = b"\n" * data.count(b"\n", 0, start) + data[start:]
        return read_json(data, source, options)
    _refuse_records_option(source, options)
    if fasttext.looks_like_fasttext(data, options):
        return fasttext.read_fasttext(data, source)
    return read_delimited(data, source, options, ending)


def _read_if_binary(data: bytes, source: str, options: ReadOptions) -> TextTable | None:
    if data.startswith(b"PAR1") and b"\0" in data:
        return binary.read_parquet(data, source)
    if data.startswith(arrow.SIGNATURES):
        return binary.from_arrow(arrow.parse_arrow(data, source), source)
    if data.startswith((ZIP, _OLD_EXCEL)):
        return binary.read_workbook(data, source, options)
    if data.startswith(binary.NUMPY):
        return binary.from_array(binary.load_npy(data, source), source)
    return None


def _strip_code_fence(data: bytes) -> bytes:
    """Remove the Markdown code fence around text that was copied from a chat or a README."""
    opening = re.match(rb"```\w*(?=[\r\n])", data)
    return data[opening.end() :].rstrip().removesuffix(b"```") if opening else data


def read_object(value: Any, source: str, options: ReadOptions) -> TextTable:
    """Read a frame, a Hugging Face data set, an array or a list."""
    _refuse_records_option(source, options)
    if isinstance(value, pd.DataFrame):
        return binary.from_frame(value, source)
    if isinstance(value, pa.Table):
        return binary.from_arrow(value, source)
    if hasattr(value, "features") and hasattr(value, "to_pandas"):
        return binary.from_dataset(value, source)
    if isinstance(value, np.ndarray | pd.Series):
        return binary.from_array(np.asarray(value), source)
    if isinstance(value, list | tuple):
        rows = (list(row) if isinstance(row, tuple) else row for row in value)
        return from_values(source, enumerate(rows, 1), "item", options)
    advice = " Give one of its splits." if isinstance(value, dict) else ""
    raise DataError(
        f"{source} is of type {type(value).__name__}, not a path, a pandas frame or a "
        f"Hugging Face data set.{advice}"
    )
