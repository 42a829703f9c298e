"""Reads `[data.NAME]` tables that are not in the running study: local copies, and set options."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seedwise.errors import SpecError, suggestion
from seedwise.spec.data import DataSpec
from seedwise.spec.load import read_toml


@dataclass(frozen=True)
class DataTables:
    """The data tables of one TOML file. Its paths are relative to `folder`."""

    folder: Path
    sets: dict[str, DataSpec] = field(default_factory=dict)
    vectors: dict[str, str] = field(default_factory=dict)


def data_spec(options: DataSpec | Mapping[str, Any] | None, place: str) -> DataSpec:
    """Validate a set's options. `place` says where they come from, for error messages."""
    if isinstance(options, DataSpec):
        return options
    if not isinstance(options, Mapping | None):
        raise SpecError(f"{place} must be a table of keys and values.")
    given = {k: list(v) if isinstance(v, tuple) else v for k, v in (options or {}).items()}
    try:
        return DataSpec.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0]) if first["loc"] else ""
        if first["type"] == "extra_forbidden":
            raise SpecError(
                f'{place}: unknown key "{key}".{suggestion(key, DataSpec.model_fields)}'
            ) from None
        problem = first["msg"].removeprefix("Value error, ")
        raise SpecError(f"{place}{f', {key}' if key else ''}: {problem}.") from None


def read_tables(path: Path) -> DataTables:
    """Read the [data.NAME] and [vectors] tables of a TOML file."""
    content = read_toml(path)
    sets, vectors = content.get("data", {}), content.get("vectors", {})
    if not isinstance(sets, dict):
        raise SpecError(f"{path}: write each set as a table, such as [data.snli].")
    if not isinstance(vectors, dict) or not all(isinstance(v, str) for v in vectors.values()):
        raise SpecError(
            f'{path}: under [vectors], quote each name: "glove.6B.50d" = "glove.6B.50d.txt".'
        )
    specs = {name: data_spec(table, f"{path}, [data.{name}]") for name, table in sets.items()}
    return DataTables(path.parent, specs, vectors)


def local_copies() -> DataTables:
    """Read the data.toml that SEEDWISE_DATA names."""
    chosen = os.environ.get("SEEDWISE_DATA")
    if not chosen:
        return DataTables(Path())
    path = Path(chosen).expanduser()
    path = path if path.is_file() else path / "data.toml"
    if not path.is_file():
        raise SpecError(f"SEEDWISE_DATA is {chosen}, which has no data.toml. Correct or unset it.")
    return read_tables(path.absolute())
