"""Models that are made from another without training: windowed variants and ONNX exports.

A derived model is named after its source, as in NAME-windows. A user can give a model such a name
too, so a name alone never shows that a model is derived.
"""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.store.files import DamagedFileError
from seedwise.store.records import Entry
from seedwise.store.run_folder import RunFolder

_EXPORT_NAME = re.compile(r"(.+)-onnx(-int8)?", re.DOTALL)


def source_of(root: Path, entry: Entry) -> str | None:
    """The model that the entry was derived from, if any. `root` is the study folder."""
    if entry.derived_from:
        return entry.derived_from
    # Folders of earlier releases do not store the source.
    if entry.twin_of:
        return entry.model.rpartition("-")[0]
    if entry.origin == "checkpoint" and (named := _EXPORT_NAME.fullmatch(entry.model)):
        with suppress(DamagedFileError):
            record = RunFolder(root / "runs" / entry.run).record()
            if record and record.export and is_run_of(record.export.source, named[1]):
                return named[1]
    return None


def is_run_of(run_name: str, model: str) -> bool:
    """`run_name` is an `Entry.name`, such as "bert on sick, seed 3"."""
    return run_name == model or run_name.startswith((f"{model} on ", f"{model}, "))


def shared_names(root: Path, entries: Iterable[Entry]) -> dict[str, str]:
    """The names that mean both a derived model and a separate one, each with the source."""
    sources: dict[str, set[str | None]] = {}
    for entry in entries:
        sources.setdefault(entry.model, set()).add(source_of(root, entry))
    return {name: max(filter(None, found)) for name, found in sources.items() if len(found) > 1}


def rename_command(root: Path, model: str) -> str:
    """For a message. The user adds the new name."""
    return shlex.join(["seedwise", "folder", "rename", str(root), model])


def name_taken(root: Path, name: str) -> SpecError:
    """For a new derived model whose name belongs to a separate model."""
    rename = rename_command(root, name)
    return SpecError(
        f'The study already has a "{name}", which is a separate model. Give that model another '
        f"name: {rename} NEW"
    )


def require_no_new_shared_name(
    root: Path, entries: Iterable[Entry], earlier: Iterable[str]
) -> None:
    """An earlier release let a name mean two models, and such a folder must stay usable."""
    for name, source in shared_names(root, entries).items():
        if name not in earlier:
            raise SpecError(
                f'"{name}" would mean two models in {root}: one that is derived from "{source}", '
                "and a separate one. Give the separate model another name."
            )
