"""Flags for messages, spelled so that they work when pasted into a shell."""

import shlex
from collections.abc import Iterable, Mapping

from seedwise.spec.data import DataSpec


def flag(name: str, *values: str) -> str:
    """Several values are parted by commas, and quoted as `wording.split_names` reads them."""
    if len(values) > 1:
        return _list_flag(name, values)
    return f"{name} {shlex.quote(values[0])}"


def label_map_flag(spec: DataSpec, added: Mapping[str, str], joiner: str = " ") -> str:
    """With the names that are mapped already, since a second --label-map replaces the first."""
    whole = {**(spec.label_map or {}), **added}
    return _list_flag("--label-map", (f"{old}={new}" for old, new in whole.items()), joiner)


def where_flag(spec: DataSpec, column: str, values: Iterable[str]) -> str:
    """With the conditions on other columns that are given already."""
    whole = {**(spec.where or {}), column: list(values)}
    conditions = (
        f"{name}={value}"
        for name, wanted in whole.items()
        for value in ([wanted] if isinstance(wanted, str) else wanted)
    )
    return _list_flag("--where", conditions)


def _list_flag(name: str, values: Iterable[str], joiner: str = " ") -> str:
    items = ('"' + v.replace('"', '""') + '"' if set(v) & set(',"') else v for v in values)
    text = ",".join(items)
    return f"{name}{'=' if text.startswith('-') else joiner}{shlex.quote(text)}"
