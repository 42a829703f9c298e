"""`folder remove`: takes a model out of the catalog, and deletes the files that only it needs."""

from contextlib import nullcontext

from seedwise.errors import SpecError
from seedwise.keys import ConditionKey
from seedwise.operations.housekeeping import clean, result_files
from seedwise.operations.housekeeping.change import (
    committing,
    conditions_of_model,
    exclusive_access,
)
from seedwise.results.caveats import warning
from seedwise.results.table import Table
from seedwise.store import usage
from seedwise.store.catalog import Catalog, Run
from seedwise.store.derived_models import rename_command, shared_names, with_derived
from seedwise.store.folder import Folder
from seedwise.wording import count, listing


def remove(folder: Folder, model: str, yes: bool) -> Table:
    command = ["remove", model]
    is_repeated = _was_interrupted(folder, command)
    with exclusive_access(folder) if yes else nullcontext(folder.catalog()) as catalog:
        if yes and is_repeated and all(c.model != model for c in catalog.conditions):
            return clean.deletion_table([], f"Finished removing {model}.")
        _require_unambiguous_name(folder, catalog, model)
        removed = with_derived(catalog, conditions_of_model(catalog, model), exports=False)
        identities = {condition.identity for condition in removed}
        removed_runs = [run for run in catalog.runs if run.condition.identity in identities]
        remaining = catalog.model_copy()
        remaining.runs = [run for run in catalog.runs if run.condition.identity not in identities]
        removed_models = {c.model for c in removed} - {c.model for c in remaining.conditions}
        remaining.designs = [d for d in catalog.designs if d.models.isdisjoint(removed_models)]
        remaining = clean.without_unused_sets(folder, remaining)
        paths = usage.paths_in_use(folder.path, catalog) - usage.paths_in_use(
            folder.path, remaining
        )
        table = _describe_removal(folder, catalog, removed_runs, paths, yes)
        if yes:
            with committing(folder, remaining, command, paths):
                pass  # the journal deletes the files
    table.caveats += [
        f"{d.title} is removed together with the model."
        for d in catalog.designs
        if d not in remaining.designs
    ]
    if exports := [c.model for c in remaining.conditions if c.source_model in removed_models]:
        table.caveats.append(f"Kept as a separate model: {listing(dict.fromkeys(exports))}.")
    if yes and any(c.is_planned and not c.is_windowed_variant for c in removed):
        text = (
            f'Take "{model}" out of the study file too, or the next `seedwise run` will bring the '
            "model back."
        )
        table.caveats.append(warning(text))
    return table


def _was_interrupted(folder: Folder, command: list[str]) -> bool:
    """Whether the same command left its journal here. Locking the folder deletes the journal."""
    folder.catalog()
    folder.require_inside()
    journal = usage.read_journal(folder.path)
    return journal is not None and journal.command == command


def _require_unambiguous_name(folder: Folder, catalog: Catalog, model: str) -> None:
    if source := shared_names(catalog.conditions).get(model):
        rename = rename_command(folder.path, model)
        raise SpecError(
            f'"{model}" means two models in {folder.path}: one that is derived from "{source}", '
            f"and a separate one. First give the separate model another name: {rename} NEW"
        )


def _describe_removal(
    folder: Folder, catalog: Catalog, runs: list[Run], paths: set[str], yes: bool
) -> Table:
    """List the runs by model and training set, and then the other `paths` that are deleted."""
    paths_by_name: dict[str, set[str]] = {}
    for run in runs:
        name = str(ConditionKey(run.condition.model, run.condition.train))
        paths_by_name.setdefault(name, set()).add(f"runs/{run.id}")
    deletions, unlisted = [], set(paths)
    for name, run_paths in paths_by_name.items():
        detail = count(len(run_paths), "run")
        if shared := run_paths - paths:
            detail += f"; the files of {len(shared):,} stay for other models"
        size = sum(result_files.size_in_bytes(folder.path / path) for path in run_paths & unlisted)
        deletions.append(clean.Deletion(name, detail, size))
        unlisted -= run_paths
    existing = [path for path in sorted(unlisted) if (folder.path / path).exists()]
    deletions += [clean.describe_unused(folder, catalog, path) for path in existing]
    return clean.deletion_table(deletions, clean.describe_outcome(deletions, yes))
