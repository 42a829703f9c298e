"""`folder remove`: a model's names, and the files that nothing else needs."""

from contextlib import nullcontext

from seedwise.errors import SpecError
from seedwise.operations.housekeeping import clean, derived, results
from seedwise.operations.housekeeping.change import alone_in, committing, was_begun
from seedwise.results.caveats import warning
from seedwise.results.table import Table
from seedwise.store import usage
from seedwise.store.catalog import Catalog, Run
from seedwise.store.derived_models import rename_command, shared_names, source_model
from seedwise.store.folder import Folder
from seedwise.wording import count, listing


def remove(folder: Folder, model: str, yes: bool) -> Table:
    command = ["remove", model]
    is_repeated = was_begun(folder, command)
    with alone_in(folder) if yes else nullcontext(folder.catalog()) as catalog:
        if yes and is_repeated and all(entry.condition.model != model for entry in catalog.runs):
            return clean.listed([], f"Finished removing {model}.")
        derived.require_model(catalog, model)
        _require_one_meaning(folder, catalog, model)
        named = [entry for entry in catalog.runs if entry.condition.model == model]
        gone = derived.with_derived(folder, catalog, named, exports=False)
        rest = _without(folder, catalog, gone)
        removed = {entry.condition.model for entry in gone} - {
            entry.condition.model for entry in rest.runs
        }
        exports = [e.condition.model for e in rest.runs if source_model(e.condition) in removed]
        paths = usage.paths_in_use(folder.path, catalog) - usage.paths_in_use(folder.path, rest)
        table = _described(folder, catalog, gone, paths, yes)
        if yes:
            with committing(folder, rest, command, paths):
                pass
    table.caveats += [
        f"{ladder.title} goes too." for ladder in catalog.designs if ladder not in rest.designs
    ]
    if exports:
        table.caveats.append(f"Kept as a model of its own: {listing(dict.fromkeys(exports))}.")
    if yes and any(
        e.condition.origin in ("trained", "prompted") and not e.condition.is_windowed_variant
        for e in gone
    ):
        text = f'Take "{model}" out of the study file too, or its next run brings it back.'
        table.caveats.append(warning(text))
    return table


def _require_one_meaning(folder: Folder, catalog: Catalog, model: str) -> None:
    if source := shared_names(catalog.conditions).get(model):
        rename = rename_command(folder.path, model)
        raise SpecError(
            f'"{model}" means two models in {folder.path}: one that is derived from "{source}", '
            f"and a separate one. First give the separate model another name: {rename} NEW"
        )


def _without(folder: Folder, catalog: Catalog, gone: list[Run]) -> Catalog:
    rest, gone_ids = catalog.model_copy(deep=True), set(map(id, gone))
    rest.runs = [entry.model_copy() for entry in catalog.runs if id(entry) not in gone_ids]
    removed = {entry.condition.model for entry in gone} - {
        entry.condition.model for entry in rest.runs
    }
    rest.designs = [ladder for ladder in rest.designs if ladder.models.isdisjoint(removed)]
    return clean.without_unused(folder, rest)


def _described(
    folder: Folder, catalog: Catalog, gone: list[Run], paths: set[str], yes: bool
) -> Table:
    runs: dict[str, set[str]] = {}
    for entry in gone:
        name = "@".join(filter(None, [entry.condition.model, entry.condition.train]))
        runs.setdefault(name, set()).add(f"runs/{entry.id}")
    items, left = [], set(paths)
    for name, own in runs.items():
        kept = f"; the files of {len(own - paths):,} stay for other models" if own - paths else ""
        size = sum(results.size_of(folder.path / path) for path in own & left)
        items.append(clean.Item(name, count(len(own), "run") + kept, size))
        left -= own
    items += [clean.unused(folder, catalog, p) for p in sorted(left) if (folder.path / p).exists()]
    return clean.listed(items, clean.outcome(items, yes))
