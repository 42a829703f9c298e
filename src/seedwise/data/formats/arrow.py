"""Arrow and Feather files, and the folders that Hugging Face's `save_to_disk` makes of them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from seedwise.data.formats.archives import check_unpacked, read_bytes
from seedwise.data.formats.binary import class_names_in, expanded_size, from_arrow
from seedwise.data.formats.text_table import TextTable, check_size
from seedwise.errors import DataError

SIGNATURES = _STREAM, _FILE, _OLD_FEATHER = b"\xff\xff\xff\xff", b"ARROW1\0\0", b"FEA1\0\0\0\0"
_DATASET, _DATASET_DICT = "state.json", "dataset_dict.json"


def parse_arrow(data: bytes, source: str) -> pa.Table:
    batches: Iterable[pa.RecordBatch]
    try:
        if data.startswith(_OLD_FEATHER):
            raise DataError(
                f"{source} is in version 1 of Feather, which seedwise cannot read. Save it again "
                "with pandas' to_feather, or as Parquet."
            )
        if data.startswith(_FILE):
            reader = pa.ipc.open_file(data)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = batches = pa.ipc.open_stream(data)
        kept, rows, expanded = [], 0, 0
        for batch in batches:
            batch.validate(full=True)
            rows += len(batch)
            expanded += sum(map(expanded_size, batch.columns))
            check_size(source, rows, batch.num_columns)
            check_unpacked(source, expanded, expanded)
            kept.append(batch)
        return pa.Table.from_batches(kept, reader.schema)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise DataError(f"{source} is a damaged Arrow file ({error}). Copy it again.") from error


def is_saved_dataset(path: Path) -> bool:
    return (path / _DATASET).is_file() or (path / _DATASET_DICT).is_file()


def read_saved(folder: Path, source: str) -> list[TextTable]:
    """Return a Dataset's table, or a table for each split of a DatasetDict that has rows."""
    if not (folder / _DATASET_DICT).is_file():
        return [_to_text_table(_read_shards(folder, source), folder, source)]
    tables = []
    for split in _listed_names(folder / _DATASET_DICT, source, "splits"):
        part = f"{source}/{split}"
        if len(arrow := _read_shards(folder / split, part)):
            tables.append(replace(_to_text_table(arrow, folder / split, part), split=split))
    if not tables:
        raise DataError(f"{source} has no rows.")
    return tables


def _read_shards(folder: Path, source: str) -> pa.Table:
    names = _listed_names(folder / _DATASET, source, "_data_files")
    shards = [parse_arrow(read_bytes(folder / name), f"{source}/{name}") for name in names]
    try:
        return pa.concat_tables(shards) if shards else pa.table({})
    except pa.ArrowInvalid:
        raise DataError(
            f"The files in {source} differ in their columns. Save the set again."
        ) from None


def _to_text_table(arrow: pa.Table, folder: Path, source: str) -> TextTable:
    table = from_arrow(arrow, source)
    if not (info := folder / "dataset_info.json").is_file():
        return table
    names = class_names_in(_read_json_object(info, source).get("features"))
    return replace(table, class_names=table.class_names | names)


def _listed_names(path: Path, source: str, key: str) -> list[str]:
    """Return the file or folder names in a JSON file. Refuse any that leads to another folder."""
    items = _read_json_object(path, source).get(key)
    if not isinstance(items, list):
        raise _bad_metadata_error(path, source)
    names: list[Any] = [item.get("filename") if isinstance(item, dict) else item for item in items]
    if not all(isinstance(name, str) and Path(name).name == name != ".." for name in names):
        raise _bad_metadata_error(path, source)
    return names


def _read_json_object(path: Path, source: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(read_bytes(path)), dict):
            return content
    raise _bad_metadata_error(path, source)


def _bad_metadata_error(path: Path, source: str) -> DataError:
    return DataError(
        f"{source}/{path.name} is not in the format that `save_to_disk` writes. Save the set again."
    )
