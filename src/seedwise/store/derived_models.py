"""Keeps the name of a derived model, such as NAME-windows, from meaning a separate model too."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.store.catalog import Condition


def source_model(condition: Condition) -> str | None:
    return condition.derived_from.model if condition.derived_from else None


def shared_names(conditions: Iterable[Condition]) -> dict[str, str]:
    """The names that mean both a derived model and a separate one, each with the source."""
    sources: dict[str, set[str | None]] = {}
    for condition in conditions:
        sources.setdefault(condition.model, set()).add(source_model(condition))
    return {name: max(filter(None, models)) for name, models in sources.items() if len(models) > 1}


def rename_command(root: Path, model: str) -> str:
    """The command that renames a model, for a message. The user adds the new name."""
    return shlex.join(["seedwise", "folder", "rename", str(root), model])


def name_taken(root: Path, name: str) -> SpecError:
    """The error for a new derived model whose name belongs to a separate model."""
    rename = rename_command(root, name)
    return SpecError(
        f'The study already has a "{name}", which is a separate model. Give that model another '
        f"name: {rename} NEW"
    )


def require_no_new_shared_name(
    root: Path, conditions: Iterable[Condition], earlier: Iterable[str]
) -> None:
    """Raise for a shared name, unless the folder had it already and so must stay usable."""
    for name, source in shared_names(conditions).items():
        if name not in earlier:
            raise SpecError(
                f'"{name}" would mean two models in {root}: one that is derived from "{source}", '
                "and a separate one. Give the separate model another name."
            )
