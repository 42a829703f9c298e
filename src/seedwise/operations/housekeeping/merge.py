"""`folder merge`. Every refusal comes before the first write, and the other folder is only read."""

from collections.abc import Iterator

import pandas as pd

from seedwise.errors import SpecError
from seedwise.operations.housekeeping import clean, conflicts, results
from seedwise.operations.housekeeping.change import alone_in, committing
from seedwise.operations.housekeeping.conflicts import Party
from seedwise.operations.housekeeping.merge_runs import MergedRuns, merged_runs
from seedwise.operations.housekeeping.merge_sets import merged_sets
from seedwise.results.caveats import Caveat, warning
from seedwise.results.table import Table
from seedwise.results.view import StudyView, on_name
from seedwise.store import files, shareable
from seedwise.store.catalog import Catalog, Run
from seedwise.store.designs import SequentialDesign
from seedwise.store.folder import Folder
from seedwise.wording import count, listing

_MOST_CONFLICTS = 10


def merge(folder: Folder, other: Folder) -> Table:
    with files.touching_nothing():
        other.require_inside(is_ours=False)
        theirs = Party(other, clean.without_unused(other, other.catalog()))
        if folder.exists() and folder.path.samefile(other.path):
            raise SpecError(f"{folder.path} and {other.path} are one folder. Give two.")
        with alone_in(folder) as catalog:
            shareable.match_names(theirs.catalog, catalog)
            runs, merged = _merged(Party(folder, catalog), theirs)
    table = _described(catalog, theirs.catalog, merged)
    table.caveats += [*_left_out(folder, other, runs), *_doubts(catalog, merged)]
    table.caveats += _gaps(StudyView(folder))
    return table


def _merged(ours: Party, theirs: Party) -> tuple[MergedRuns, Catalog]:
    folder, sets = ours.folder, merged_sets(ours, theirs)
    if found := list(dict.fromkeys([*conflicts.between(ours, theirs), *sets.conflicts])):
        more = (
            [f"There are {len(found) - _MOST_CONFLICTS:,} more."] if found[_MOST_CONFLICTS:] else []
        )
        lead = "Nothing was merged, since a name would have two meanings."
        raise SpecError("\n  ".join([lead, *found[:_MOST_CONFLICTS], *more]))
    runs = merged_runs(ours, theirs)
    training = results.of_training(theirs.folder, theirs.catalog)
    training = [name for name in training if not (folder.path / name).exists()]
    for name in training:
        results.require_sound(theirs.folder.path / name)
    merged = ours.catalog.model_copy(deep=True)
    merged.runs, merged.sets, merged.training = runs.entries, sets.sets, sets.training
    merged.designs = _ladders([*merged.designs, *theirs.catalog.designs])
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
        results.require_still_there(theirs.folder, theirs.catalog)
        for info, (table, facts) in sets.snapshots:
            files.write_parquet(folder.snapshot(info), table, facts)
    return runs, merged


def _ladders(ladders: list[SequentialDesign]) -> list[SequentialDesign]:
    """A run that either author had seen could have swayed the terms."""
    found: list[SequentialDesign] = []
    for ladder in ladders:
        if same := next((each for each in found if each.terms == ladder.terms), None):
            same.seen = list(dict.fromkeys([*same.seen, *ladder.seen]))
        else:
            found.append(ladder)
    return found


def _runs_by_name(catalog: Catalog) -> dict[tuple[str, str | None], set[str]]:
    found: dict[tuple[str, str | None], set[str]] = {}
    for entry in catalog.runs:
        found.setdefault((entry.condition.model, entry.condition.train), set()).add(entry.id)
    return found


def _described(ours: Catalog, theirs: Catalog, merged: Catalog) -> Table:
    before, after = _runs_by_name(ours), _runs_by_name(merged)
    rows = [
        (*name, len(after[name]) - len(before.get(name, ())), len(after[name]))
        for name in _runs_by_name(theirs)
        if name in after
    ]
    return Table(pd.DataFrame(rows, columns=["model", "train", "added", "runs"]))


def _left_out(folder: Folder, other: Folder, runs: MergedRuns) -> Iterator[Caveat]:
    if runs.apart:
        yield warning(
            f"{count(len(runs.apart), 'run')} came out otherwise in {other.path}, as on another "
            f"machine. A seed counts once, so {folder.path} keeps its own, and takes no "
            "predictions or twins of the other weights."
        )
    if runs.without_weights:
        yield warning(
            f"The weights of {count(len(runs.without_weights), 'run')} were left out, since they "
            f"are damaged or lie outside {other.path}."
        )


def _doubts(ours: Catalog, merged: Catalog) -> Iterator[Caveat]:
    """What may be meant, and so is not refused."""

    def conditions(catalog: Catalog) -> dict[tuple[str, str | None, str], Run]:
        planned = (
            e
            for e in catalog.runs
            if e.condition.origin in ("trained", "prompted") and e.condition.hash
        )
        return {
            (e.condition.model, e.condition.train, e.condition.hash): e
            for e in planned
            if e.condition.current and e.condition.role == "main"
        }

    own = conditions(ours)
    for new in (entry for key, entry in conditions(merged).items() if key not in own):
        alike = [
            e.condition.model
            for e in own.values()
            if e.condition.hash == new.condition.hash and e.condition.model != new.condition.model
        ]
        if alike and all(e.condition.model != new.condition.model for e in own.values()):
            yield warning(
                f'"{new.condition.model}" has the recipe and data of "{alike[0]}", and a study file that '
                "names only one of them will set the other aside. To pool their seeds, remove "
                f'"{new.condition.model}", and merge a copy in which it is renamed.'
            )
        namesakes = (e for e in own.values() if e.condition.model == new.condition.model)
        recipes = {
            e.condition.recipe
            for e in namesakes
            if e.condition.train_rows == new.condition.train_rows
        }
        if recipes and new.condition.recipe not in recipes:
            yield warning(
                f'"{new.condition.model}" has another recipe on {new.condition.train} than elsewhere.'
            )


def _gaps(view: StudyView) -> Iterator[Caveat]:
    """Tables give the number of seeds, but would not say why it differs from set to set."""
    for group in (group for group in view.groups() if group.condition.current):
        linked = [e for e in group.runs if e.seed is not None and view.evaluated(e)]
        lacking = [
            on_name(info)
            for info in view.catalog.sets
            if info.listed
            and 0 < sum(info.fingerprint in view.evaluated(e) for e in linked) < len(linked)
        ]
        if lacking:
            cure = "import" if group.condition.origin == "imported" else "evaluate"
            yield warning(
                f"Only some runs of {group.name} have predictions on {listing(lacking)}. "
                f"`seedwise {cure}` adds the others."
            )
