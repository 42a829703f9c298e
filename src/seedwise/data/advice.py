"""Flags for messages, spelled so that they work when pasted into a shell."""

import csv
import io
import shlex
from collections.abc import Iterable, Mapping

from seedwise.spec.data import DataSpec


def flag(name: str, value: str | Iterable[str]) -> str:
    """A list of values is joined by commas, and quoted as `wording.split_names` reads it."""
    if not isinstance(value, str):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        value = line.getvalue()
    return f"{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def label_map_flag(spec: DataSpec, added: Mapping[str, str]) -> str:
    """With the names that are mapped already, since a second --label-map replaces the first."""
    whole = {**(spec.label_map or {}), **added}
    return flag("--label-map", (f"{old}={new}" for old, new in whole.items()))


def where_flag(spec: DataSpec, column: str, values: Iterable[str]) -> str:
    """With the conditions on other columns that are given already."""
    whole = {**(spec.where or {}), column: list(values)}
    conditions = (
        f"{name}={value}"
        for name, wanted in whole.items()
        for value in ([wanted] if isinstance(wanted, str) else wanted)
    )
    return flag("--where", conditions)
