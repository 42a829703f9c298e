"""`folder merge`. Every refusal comes before the first write, and the other folder is only read."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from seedwise.errors import SpecError
from seedwise.operations.housekeeping import clean, result_files
from seedwise.operations.housekeeping.change import committing, exclusive_access
from seedwise.operations.housekeeping.conflicts import MergeSide, find_conflicts
from seedwise.operations.housekeeping.merge_runs import MergedRuns, merge_runs
from seedwise.operations.housekeeping.merge_sets import merge_sets
from seedwise.results.caveats import Caveat, warning
from seedwise.results.table import Table
from seedwise.results.view import StudyView, on_name
from seedwise.store import files, shareable
from seedwise.store.catalog import Catalog, Condition
from seedwise.store.designs import SequentialDesign
from seedwise.store.folder import Folder
from seedwise.wording import count, listing

_MAX_CONFLICTS = 10


def merge(folder: Folder, other: Folder) -> Table:
    with files.without_touching():
        other.require_inside(is_trusted=False)
        their_catalog = clean.without_unused_sets(other, other.catalog())
        if folder.exists() and folder.path.samefile(other.path):
            raise SpecError(
                f"{folder.path} and {other.path} are the same folder. Give two different folders."
            )
        with exclusive_access(folder) as catalog:
            shareable.match_names(their_catalog, catalog)
            runs, merged = _merge_into(MergeSide(folder, catalog), MergeSide(other, their_catalog))
    before, after = _count_runs(catalog), _count_runs(merged)
    rows = [
        (*name, after[name] - before[name], after[name])
        for name in _count_runs(their_catalog)
        if name in after
    ]
    table = Table(pd.DataFrame(rows, columns=["model", "train", "added", "runs"]))
    table.caveats += [*_warn_of_left_out(folder, other, runs), *_warn_of_recipes(catalog, merged)]
    table.caveats += _warn_of_missing_predictions(StudyView(folder))
    return table


def _merge_into(ours: MergeSide, theirs: MergeSide) -> tuple[MergedRuns, Catalog]:
    folder, sets = ours.folder, merge_sets(ours, theirs)
    if conflicts := list(dict.fromkeys([*find_conflicts(ours, theirs), *sets.conflicts])):
        if len(conflicts) > _MAX_CONFLICTS:
            conflicts[_MAX_CONFLICTS:] = [f"There are {len(conflicts) - _MAX_CONFLICTS:,} more."]
        lead = "Nothing was merged, since a name would have two meanings."
        raise SpecError("\n  ".join([lead, *conflicts]))
    runs = merge_runs(ours, theirs)
    training = result_files.training_files(theirs.folder, theirs.catalog)
    training = [name for name in training if not (folder.path / name).exists()]
    for name in training:
        result_files.require_undamaged(theirs.folder.path / name)
    merged = ours.catalog.model_copy(deep=True)
    merged.runs, merged.sets, merged.training = runs.runs, sets.sets, sets.training
    merged.designs = _join_equal_designs([*merged.designs, *theirs.catalog.designs])
    merged.title = merged.title or theirs.catalog.title
    if not ours.catalog.runs:
        merged.metric, merged.positive = theirs.catalog.metric, theirs.catalog.positive
    added = [f"runs/{c.target.path.name}" for c in runs.copies if not c.target.path.exists()]
    added += [*training, *(f"sets/{info.snapshot}.parquet" for info, _ in sets.snapshots)]
    with committing(folder, merged, ["merge"], added):
        for name in training:
            files.copy(theirs.folder.path / name, folder.path / name)
        for copy in runs.copies:
            copy.perform()
        result_files.require_no_run_removed(theirs.folder, theirs.catalog)
        for info, (table, facts) in sets.snapshots:
            files.write_parquet(folder.snapshot(info), table, facts)
    return runs, merged


def _join_equal_designs(designs: list[SequentialDesign]) -> list[SequentialDesign]:
    """Keep each design once. A run that either author had seen could have influenced it."""
    joined: list[SequentialDesign] = []
    for design in designs:
        if same := next((known for known in joined if known.terms == design.terms), None):
            same.seen = list(dict.fromkeys([*same.seen, *design.seen]))
        else:
            joined.append(design)
    return joined


def _count_runs(catalog: Catalog) -> Counter[tuple[str, str | None]]:
    """Count the distinct runs of each model on each training set."""
    runs = dict.fromkeys((r.condition.model, r.condition.train, r.id) for r in catalog.runs)
    return Counter((model, train) for model, train, _ in runs)


def _warn_of_left_out(folder: Folder, other: Folder, runs: MergedRuns) -> Iterator[Caveat]:
    if runs.mismatched:
        yield warning(
            f"{count(len(runs.mismatched), 'run')} had different results in {other.path}, which "
            f"can happen on another machine. Each seed counts only once, so {folder.path} keeps "
            "its results. Predictions and windowed variants of the other folder's weights were "
            "left out."
        )
    if unusable := sum(copy.has_unusable_weights for copy in runs.copies):
        yield warning(
            f"The weights of {count(unusable, 'run')} were left out, since they are damaged or "
            f"lie outside {other.path}."
        )


def _planned_conditions(catalog: Catalog) -> list[Condition]:
    main = [c for c in catalog.conditions if c.current and c.role == "main"]
    return [condition for condition in main if condition.is_planned and condition.hash]


def _warn_of_recipes(ours: Catalog, merged: Catalog) -> Iterator[Caveat]:
    """Warn of one recipe under two names, or two recipes under one. Either may be intended."""
    before, after = _planned_conditions(ours), _planned_conditions(merged)
    known = {(c.model, c.train, c.hash) for c in before}
    for new in (c for c in after if (c.model, c.train, c.hash) not in known):
        namesakes = [c for c in before if c.model == new.model]
        if not namesakes and (same := next((c for c in before if c.hash == new.hash), None)):
            yield warning(
                f'"{new.model}" has the same recipe and data as "{same.model}". If you run a study '
                "file that names only one of them, the other's runs will count as old. To pool "
                f'their seeds, remove "{new.model}", and merge a copy in which it is renamed.'
            )
        recipes = {c.recipe for c in namesakes if c.train_rows == new.train_rows}
        if recipes and new.recipe not in recipes:
            yield warning(
                f'"{new.model}" has a different recipe on {new.train} than on its other training '
                "sets. Check that this is intended."
            )


def _warn_of_missing_predictions(view: StudyView) -> Iterator[Caveat]:
    """Explain why a model's number of seeds now differs from set to set."""
    for group in (group for group in view.groups() if group.condition.current):
        scored = [run for run in group.runs if run.seed is not None and view.evaluated(run)]
        incomplete = [
            on_name(info)
            for info in view.catalog.sets
            if info.listed
            and 0 < sum(info.fingerprint in view.evaluated(run) for run in scored) < len(scored)
        ]
        if incomplete:
            command = "import" if group.condition.is_imported else "evaluate"
            yield warning(
                f"Only some runs of {group.name} have predictions on {listing(incomplete)}. Use "
                f"`seedwise {command}` to add the missing predictions."
            )
