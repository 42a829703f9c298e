"""`folder remove`: a model's names, and the files that nothing else needs."""

from contextlib import nullcontext

from seedwise.operations.housekeeping import clean, derived, results
from seedwise.operations.housekeeping.change import alone_in, committing, was_begun
from seedwise.store import usage
from seedwise.store.folder import Folder
from seedwise.store.records import Catalog, Entry
from seedwise.tables.caveats import warning
from seedwise.tables.table import Table
from seedwise.wording import count, listing


def remove(folder: Folder, model: str, yes: bool) -> Table:
    command = ["remove", model]
    is_repeated = was_begun(folder, command)
    with alone_in(folder) if yes else nullcontext(folder.catalog()) as catalog:
        if yes and is_repeated and all(entry.model != model for entry in catalog.entries):
            return clean.listed([], f"Finished removing {model}.")
        derived.require_model(catalog, model)
        models = derived.family(model, [entry for entry in catalog.entries if entry.twin_of])
        gone = [entry for entry in catalog.entries if entry.model in models]
        rest = _without(folder, catalog, models)
        paths = usage.paths_in_use(folder.path, catalog) - usage.paths_in_use(folder.path, rest)
        table = _described(folder, catalog, gone, paths, yes)
        if yes:
            with committing(folder, rest, command, paths):
                pass
    table.caveats += [
        f"{ladder.title} goes too." for ladder in catalog.ladders if ladder not in rest.ladders
    ]
    if exports := dict.fromkeys(e.model for e in rest.entries if derived.source_of(e) in models):
        table.caveats.append(f"Kept as a model of its own: {listing(exports)}.")
    if yes and any(e.origin in ("trained", "prompted") and not e.twin_of for e in gone):
        text = f'Take "{model}" out of the study file too, or its next run brings it back.'
        table.caveats.append(warning(text))
    return table


def _without(folder: Folder, catalog: Catalog, models: list[str]) -> Catalog:
    rest = catalog.model_copy(deep=True)
    rest.entries = [entry for entry in rest.entries if entry.model not in models]
    rest.ladders = [ladder for ladder in rest.ladders if ladder.models.isdisjoint(models)]
    return clean.without_unused(folder, rest)


def _described(
    folder: Folder, catalog: Catalog, gone: list[Entry], paths: set[str], yes: bool
) -> Table:
    runs: dict[str, set[str]] = {}
    for entry in gone:
        name = "@".join(filter(None, [entry.model, entry.train]))
        runs.setdefault(name, set()).add(f"runs/{entry.run}")
    items, left = [], set(paths)
    for name, own in runs.items():
        kept = f"; the files of {len(own - paths):,} stay for other models" if own - paths else ""
        size = sum(results.size_of(folder.path / path) for path in own & left)
        items.append(clean.Item(name, count(len(own), "run") + kept, size))
        left -= own
    items += [clean.unused(folder, catalog, p) for p in sorted(left) if (folder.path / p).exists()]
    return clean.listed(items, clean.outcome(items, yes))
