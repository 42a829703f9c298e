"""`folder rename`. Only `study.json` changes, since no other file stores a model's name."""

import re

import pandas as pd

from seedwise.errors import SpecError
from seedwise.operations.housekeeping.change import conditions_of_model, exclusive_access
from seedwise.results.caveats import warning
from seedwise.results.table import Table
from seedwise.spec.validate import name_problem
from seedwise.store.catalog import Catalog, Condition
from seedwise.store.derived_models import with_derived
from seedwise.store.folder import Folder

_DERIVED_SUFFIXES = "(-windows|-truncate|-onnx|-int8)*"


def rename(folder: Folder, old: str, new: str) -> Table:
    if problem := name_problem(new):
        raise SpecError(f'"{new}": {problem.removesuffix(" Rename it.")}')
    with exclusive_access(folder) as catalog:
        family = _model_and_derived(catalog, old)
        names = _new_names(catalog, family, old, new)
        renamed = catalog.with_model_names(lambda name: names.get(name, name))
        _restore_namesakes(renamed, catalog, family, old, new)
        folder.commit(renamed)
    rows = [
        (before, after, len({run.id for run in renamed.runs if run.condition.model == after}))
        for before, after in names.items()
    ]
    table = Table(pd.DataFrame(rows, columns=["old", "new", "runs"]))
    if any(condition.is_planned for condition in family if condition.model in names):
        advice = f'Change "{old}" to "{new}" in the study file too'
        table.caveats.append(
            warning(f"{advice}, or the next `seedwise run` will bring the old name back.")
        )
    return table


def _model_and_derived(catalog: Catalog, model: str) -> list[Condition]:
    """Return the conditions of the model and of all models that are derived from it.

    If the name means both a derived and a separate model, the separate one is meant.
    """
    named = conditions_of_model(catalog, model)
    named = [condition for condition in named if not condition.derived_from] or named
    if named[0].is_windowed_variant:
        source = named[0].source_model
        raise SpecError(
            f'"{model}" has the weights of "{source}", and is named after that model. Rename '
            f'"{source}" instead.'
        )
    return with_derived(catalog, named, exports=True)


def _new_names(catalog: Catalog, family: list[Condition], old: str, new: str) -> dict[str, str]:
    """Map old names to new ones. An export that the user has renamed keeps its name."""
    names = {
        condition.model: new + condition.model.removeprefix(old)
        for condition in family
        if re.fullmatch(re.escape(old) + _DERIVED_SUFFIXES, condition.model)
    }
    taken = {condition.model for condition in catalog.conditions}
    if clash := next((name for name in names.values() if name in taken), None):
        raise SpecError(
            f'The study already has a model called "{clash}". Give another name, or remove that '
            "model."
        )
    return names


def _restore_namesakes(
    renamed: Catalog, original: Catalog, family: list[Condition], old: str, new: str
) -> None:
    """Undo the rename for a model that only shares its name with a member of the family.

    Earlier releases let a trained model be called NAME-windows, beside NAME's windowed variant.
    """
    members = {condition.identity for condition in family}
    for run, original_run in zip(renamed.runs, original.runs, strict=True):
        if original_run.condition.identity not in members:
            run.condition = original_run.condition
    # Designs and training sets never refer to a derived model.
    only_old = original.with_model_names(lambda name: new if name == old else name)
    renamed.designs, renamed.training = only_old.designs, only_old.training
