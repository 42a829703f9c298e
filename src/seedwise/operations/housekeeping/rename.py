"""`folder rename`. Runs hold no names, but an imported one's id is made from its model's."""

import re
from collections import Counter

import pandas as pd

from seedwise.errors import SpecError
from seedwise.importer.save import Target
from seedwise.operations.housekeeping import derived, results
from seedwise.operations.housekeeping.change import alone_in, committing, was_begun
from seedwise.results.caveats import warning
from seedwise.results.table import Table
from seedwise.spec.validate import name_problem
from seedwise.store import files
from seedwise.store.catalog import Catalog, Run
from seedwise.store.derived_models import source_model
from seedwise.store.folder import Folder, short_hash

_FIELDS = ["old", "new", "runs"]
_SUFFIXES = re.compile("(-windows|-truncate|-onnx|-int8)*")  # of derived models


def rename(folder: Folder, old: str, new: str) -> Table:
    if problem := name_problem(new):
        raise SpecError(f'"{new}": {problem.removesuffix(" Rename it.")}')
    command = ["rename", old, new]
    is_repeated = was_begun(folder, command)
    with alone_in(folder) as catalog:
        if is_repeated and all(entry.condition.model != old for entry in catalog.runs):
            return Table(pd.DataFrame(columns=_FIELDS), [f"Finished renaming {old} to {new}."])
        family = _family(folder, catalog, old)
        names = _new_names(catalog, family, old, new)
        for entry in family:
            parent = source_model(entry.condition)
            entry.derived_from = parent and names.get(parent, parent)
        own = [entry for entry in family if entry.condition.model in names]
        runs = Counter(model for model, _ in {(entry.condition.model, entry.id) for entry in own})
        moved = {}
        for entry in own:
            entry.condition.model, before = names[entry.condition.model], entry.id
            if entry.condition.origin == "imported":
                _as_if_imported(entry)
                moved[before] = entry.id
        _require_distinct(catalog, moved, old)
        _rename_elsewhere(catalog, old, new, moved)
        with committing(folder, catalog, command, (f"runs/{r}" for r in (*moved, *moved.values()))):
            for source, target in (map(folder.run, pair) for pair in moved.items()):
                if source.path != target.path:
                    files.discard(target.path)  # an earlier import's, which has no name
                    for path in results.of_run(source):
                        files.copy(path, target.path / path.relative_to(source.path))
            for entry in family:
                _rename_in_export(folder, entry, names)
    table = Table(pd.DataFrame([(*pair, runs[pair[0]]) for pair in names.items()], columns=_FIELDS))
    if any(entry.condition.origin in ("trained", "prompted") for entry in own):
        table.caveats.append(
            warning(
                f'Write "{new}" for "{old}" in the study file too, or its next run brings the old '
                "name back."
            )
        )
    return table


def _family(folder: Folder, catalog: Catalog, old: str) -> list[Run]:
    """Where an old folder gives the name to two models, the separate model is the one meant."""
    derived.require_model(catalog, old)
    named = [entry for entry in catalog.runs if entry.condition.model == old]
    named = [entry for entry in named if source_model(entry.condition) is None] or named
    if named[0].condition.is_windowed_variant:
        source = source_model(named[0].condition)
        raise SpecError(
            f'"{old}" has the weights of "{source}", and follows its name. Rename that.'
        )
    return derived.with_derived(folder, catalog, named, exports=True)


def _new_names(catalog: Catalog, family: list[Run], old: str, new: str) -> dict[str, str]:
    """An export that the user has given another name keeps that name."""
    names = {
        entry.condition.model: new + entry.condition.model.removeprefix(old)
        for entry in family
        if entry.condition.model.startswith(old)
        and _SUFFIXES.fullmatch(entry.condition.model.removeprefix(old))
    }
    taken = {entry.condition.model for entry in catalog.runs}
    if clash := next((name for name in names.values() if name in taken), None):
        raise SpecError(f'The study already has a "{clash}". Give another name, or remove that.')
    return names


def _as_if_imported(entry: Run) -> None:
    """Later imports under the new name must join these runs, and those under the old must not."""
    entry.condition.hash = Target(entry.condition.model, entry.condition.train, None).cell
    entry.condition.recipe = short_hash(["imported", entry.condition.model], 8)
    if entry.seed is None and entry.factor is None and not entry.condition.fixed:
        entry.id = short_hash([entry.condition.hash, entry.id])  # an import finds it by its answers
    else:
        level = [entry.factor.level] if entry.factor else []
        entry.id = short_hash([entry.condition.hash, entry.seed, *level])


def _require_distinct(catalog: Catalog, moved: dict[str, str], old: str) -> None:
    """Only an edit of study.json by hand can lead to this."""
    named = Counter(entry.id for entry in catalog.runs)
    if any(named[run] > 1 for run in moved.values()):
        raise SpecError(
            f'Some imported runs of "{old}" cannot be told from others. Remove the model, and '
            "import it under its new name."
        )


def _rename_elsewhere(catalog: Catalog, old: str, new: str, moved: dict[str, str]) -> None:
    """Ladders and notes name only a study file's models, and never a derived one."""
    for ladder in catalog.designs:
        ladder.seen = [moved.get(run, run) for run in ladder.seen]
        for side in (side for row in ladder.rows for side in (row.a, row.b)):
            side.model = new if side.model == old else side.model
    for info in catalog.training.values():
        info.notes = [n.replace(f" in {old}'s extra", f" in {new}'s extra") for n in info.notes]


def _rename_in_export(folder: Folder, entry: Run, names: dict[str, str]) -> None:
    """Its record says which run it was made from."""
    run = folder.run(entry.id)
    record = run.record() if entry.condition.origin == "checkpoint" else None
    if record is None or record.export is None:
        return
    said = record.export.source
    for old, new in names.items():
        if is_run_of(said, old):
            record.export.source = new + said.removeprefix(old)
            record.source = str(record.source).removesuffix(said) + record.export.source
            run.commit(record)
