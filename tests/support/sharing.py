"""Reads what is made for sharing as a recipient could, without seedwise."""

import base64
import gzip
import json
import re
from contextlib import suppress

import pyarrow.parquet as pq


def contents(path):
    """All that a file or the files of a folder hold, decoded, in lower case."""
    paths = [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]
    assert paths, path
    return "\n".join(part for each in paths for part in (each.name, *_decoded(each))).lower()


def _decoded(path):
    raw = path.read_bytes()
    yield raw.decode(errors="replace")
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        yield json.dumps(table.to_pydict(), default=str, ensure_ascii=False)
        yield str([table.schema.metadata, pq.read_metadata(path).metadata])
        for column in table.columns:  # a dictionary may have values that no row uses
            yield str([chunk.dictionary for chunk in column.chunks if hasattr(chunk, "dictionary")])
    if path.suffix == ".html":  # the examples, and the tables to download
        for packed in re.findall(rb"H4sI[A-Za-z0-9+/=]+", raw):
            with suppress(ValueError, OSError, EOFError):
                yield gzip.decompress(base64.b64decode(packed)).decode(errors="replace")


def found_in(path, marks):
    held = contents(path)
    return [mark for mark in marks if str(mark).lower() in held]


def records_in_any_order(table, but=()):
    """`table` maps fields to their values. Stand-ins sort otherwise than the values did."""
    columns = [values for name, values in table.items() if name not in but]
    return sorted(map(repr, zip(*columns, strict=True)))
