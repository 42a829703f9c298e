"""Flags for messages, spelled so that they work when pasted into a shell."""

import csv
import io
import shlex
from collections.abc import Iterable, Mapping

from seedwise.spec.data import DataSpec


def flag(name: str, value: str | Iterable[str]) -> str:
    """Write a flag and its value. A list is joined by commas, as `wording.split_names` reads it."""
    if not isinstance(value, str):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        value = line.getvalue()
    return f"{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def label_map_flag(spec: DataSpec, added: Mapping[str, str]) -> str:
    """Write --label-map with the old and the added entries, as a new flag replaces the old."""
    mapping = {**(spec.label_map or {}), **added}
    return flag("--label-map", (f"{old}={new}" for old, new in mapping.items()))


def where_flag(spec: DataSpec, column: str, values: Iterable[str]) -> str:
    """Write --where for this column, with the existing conditions on other columns."""
    filters = {**(spec.where or {}), column: list(values)}
    conditions = (
        f"{name}={value}"
        for name, wanted in filters.items()
        for value in ([wanted] if isinstance(wanted, str) else wanted)
    )
    return flag("--where", conditions)
