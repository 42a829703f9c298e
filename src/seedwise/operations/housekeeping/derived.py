"""Finds a model's entries, and the entries of the models that are derived from it."""

from seedwise.errors import SpecError, unknown
from seedwise.store.catalog import Catalog, Run
from seedwise.store.derived_models import source_model
from seedwise.store.folder import Folder


def require_model(catalog: Catalog, model: str) -> None:
    if all(entry.condition.model != model for entry in catalog.runs):
        if sized := next((e for e in catalog.runs if e.condition.sized_model == model), None):
            raise SpecError(
                f"This takes a whole model, with all its sizes. Give {sized.condition.model}."
            )
        raise unknown("model", model, (entry.condition.model for entry in catalog.runs))


def with_derived(folder: Folder, catalog: Catalog, entries: list[Run], exports: bool) -> list[Run]:
    """`entries`, their windowed variants and, if `exports`, their exports, at any depth."""
    found = {id(entry): entry for entry in entries}
    candidates = [
        (entry, source)
        for entry in catalog.runs
        if (exports or entry.condition.is_windowed_variant)
        and (source := source_model(entry.condition))
    ]

    def source_hash(entry: Run) -> str | None:
        return entry.condition.derived_from.condition if entry.condition.derived_from else None

    def is_derived(entry: Run, source: str) -> bool:
        named = [each for each in catalog.runs if each.condition.model == source]
        # In an old folder, the source's name may also mean a second model.
        exact = [each for each in named if each.condition.hash == source_hash(entry)] or named
        return bool(exact) and all(id(each) in found for each in exact)

    while more := [e for e, source in candidates if id(e) not in found and is_derived(e, source)]:
        found |= {id(entry): entry for entry in more}
    return [entry for entry in catalog.runs if id(entry) in found]
