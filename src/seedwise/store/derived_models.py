"""Models that are made from another without training: windowed variants and ONNX exports.

A derived model is named after its source, as in NAME-windows. A user can give a separate model
such a name too, so a name alone never shows that a model is derived.
"""

import shlex
from collections.abc import Iterable
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.store.catalog import Catalog, Condition


def with_derived(catalog: Catalog, sources: list[Condition], exports: bool) -> list[Condition]:
    """Return `sources`, their windowed variants and, if `exports`, their exports, at any depth."""
    conditions, family = catalog.conditions, {condition.identity for condition in sources}

    def joins_family(condition: Condition) -> bool:
        source = condition.derived_from
        if not source or not (exports or condition.is_windowed_variant):
            return False
        named = [c for c in conditions if c.model == source.model]
        # In an old folder, the source's name may also mean a second model.
        exact = [c for c in named if c.hash == source.condition] or named
        return bool(exact) and all(c.identity in family for c in exact)

    while added := {c.identity for c in conditions if joins_family(c)} - family:
        family |= added
    return [condition for condition in conditions if condition.identity in family]


def sources_by_model(conditions: Iterable[Condition]) -> dict[str, set[str | None]]:
    """Map each model to those that it is derived from. None stands for a separate model."""
    sources: dict[str, set[str | None]] = {}
    for condition in conditions:
        sources.setdefault(condition.model, set()).add(condition.source_model)
    return sources


def shared_names(conditions: Iterable[Condition]) -> dict[str, str]:
    """Map each name that means both a derived and a separate model to the source model."""
    sources = sources_by_model(conditions)
    return {name: max(filter(None, models)) for name, models in sources.items() if len(models) > 1}


def rename_command(root: Path, model: str) -> str:
    """Spell the command that renames a model, for a message. The user adds the new name."""
    return shlex.join(["seedwise", "folder", "rename", str(root), model])


def name_taken(root: Path, name: str) -> SpecError:
    """Make the error for a new derived model whose name belongs to a separate model."""
    rename = rename_command(root, name)
    return SpecError(
        f'The study already has a separate model called "{name}". Give that model another name: '
        f"{rename} NEW"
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
