"""Finds a model's entries, and the entries of the models that are derived from it."""

from seedwise.errors import SpecError, unknown
from seedwise.store.derived_models import source_of
from seedwise.store.folder import Folder
from seedwise.store.records import Catalog, Entry


def require_model(catalog: Catalog, model: str) -> None:
    if all(entry.model != model for entry in catalog.entries):
        if sized := next((e for e in catalog.entries if e.sized_model == model), None):
            raise SpecError(f"This takes a whole model, with all its sizes. Give {sized.model}.")
        raise unknown("model", model, (entry.model for entry in catalog.entries))


def with_derived(
    folder: Folder, catalog: Catalog, entries: list[Entry], exports: bool
) -> list[Entry]:
    """`entries`, their windowed variants and, if `exports`, their exports, at any depth."""
    found = {id(entry): entry for entry in entries}
    candidates = [
        (entry, source)
        for entry in catalog.entries
        if (exports or entry.twin_of) and (source := source_of(folder.path, entry))
    ]

    def is_derived(entry: Entry, source: str) -> bool:
        named = [each for each in catalog.entries if each.model == source]
        # In an old folder, the source's name may also mean a second model.
        exact = [each for each in named if each.cell == entry.twin_of] or named
        return bool(exact) and all(id(each) in found for each in exact)

    while more := [e for e, source in candidates if id(e) not in found and is_derived(e, source)]:
        found |= {id(entry): entry for entry in more}
    return [entry for entry in catalog.entries if id(entry) in found]
