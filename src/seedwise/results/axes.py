"""The fields that say which runs a record is about, and which of them a study needs."""

from collections.abc import Iterable

from seedwise.results.fields import Axis, Field
from seedwise.results.table import Record
from seedwise.results.view import Result, StudyView, on_name
from seedwise.store.catalog import Condition, Run


def fields_for_study(view: StudyView, fields: Iterable[Field]) -> list[Field]:
    """Leave out the fields of the axes that the study does not have.

    A set's own column can then have such a field's name, as in `--by level`.
    """
    runs = view.catalog.runs
    has_prompts = any(run.prompt is not None for run in runs)
    has_other_factor = any(run.factor and run.prompt is None for run in runs)
    has_axis = {
        None: True,
        Axis.SIZE: view.has_sizes,
        Axis.FACTOR: has_prompts or has_other_factor,
        Axis.PROMPT: has_prompts,
    }
    # For a prompted run, `prompt` says all that `factor` and `level` say.
    return [
        field.hidden if field.axis is Axis.FACTOR and not has_other_factor else field
        for field in fields
        if has_axis[field.axis]
    ]


def condition_axes(view: StudyView, condition: Condition) -> Record:
    """Return the fields that name a condition: its model, recipe, training set and size."""
    key = condition.key
    size = {"train_rows": key.train_rows} if view.has_sizes else {}
    return {"model": key.model, "recipe": condition.recipe, "train": key.train, **size}


def result_axes(result: Result) -> Record:
    """Return the fields that name a result: its condition, its set and its scoring."""
    evaluated = {"on": on_name(result.info), "scoring": result.scoring}
    return condition_axes(result.view, result.group.condition) | evaluated


def run_axes(run: Run) -> Record:
    """Return the fields that name a run: its id and seed, and any factor or prompt."""
    values: Record = {"run": run.id, "seed": run.seed}
    if run.factor is not None:
        values |= {"factor": run.factor.name, "level": run.factor.level}
    return values if run.prompt is None else values | {"prompt": run.prompt}
