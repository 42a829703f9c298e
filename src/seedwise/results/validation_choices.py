"""Counts the models among which validation rows chose a run, so that a threshold can allow for it.

A threshold's test fails with probability alpha for a model that does not depend on the rows. If the
rows picked the model from K candidates that do not depend on them, a test at alpha / K fails with
probability at most alpha (Bonferroni). K therefore counts every validation that training could have
reached, since the step at which `patience` stops a run depends on the rows too. In a search,
each of T trials gets alpha / T, and divides that among its validations. So K is T times the
winner's validations, whatever the other trials' settings are.
"""

import math
from dataclasses import dataclass, replace

from seedwise.results.curves import read_curves
from seedwise.results.view import Group, Result, StudyView
from seedwise.store.catalog import Condition, Run
from seedwise.store.records import RunRecord


@dataclass(frozen=True)
class Choices:
    """What some rows chose about a condition's runs. A count is 1 if there was no such choice."""

    validations: int = 1  # the steps whose weights a run could have kept
    trials: int = 1
    seeds: int = 1  # for an ONNX export: how many seeds the exported run was chosen from
    has_uncounted: bool = False  # whether the rows may also have chosen among an unknown number

    @property
    def candidates_per_seed(self) -> int:
        return self.validations * self.trials


def choices_made_on(result: Result) -> Choices:
    """Return what the result's rows chose. All runs of one condition get the same counts."""
    view, rows = result.view, result.view.unstressed(result.info).fingerprint
    group = _trained_group(view, result.group.condition)
    seeds = _seed_count(result, group, rows)
    if group is None:
        return Choices(seeds=seeds, has_uncounted=result.used_for_choosing)
    recorded = [(run, record) for run in group.runs if (record := view.record(run))]
    is_indirect = bool(recorded) and _chose_earlier_run(view, *recorded[0], rows)
    if not result.used_for_choosing:
        return Choices(seeds=seeds, has_uncounted=is_indirect)
    trials = _trial_count(view, group.condition)
    validations = [_validation_count(view, run, r) for run, r in recorded if r.state == "done"]
    return Choices(
        validations=max(filter(None, validations), default=1),
        trials=trials or 1,
        seeds=seeds,
        has_uncounted=is_indirect or None in (trials, *validations),
    )


def _trained_group(view: StudyView, condition: Condition) -> Group | None:
    """Return all runs of the condition, or of the one that it was made from without training."""
    if source := condition.derived_from:
        key = replace(condition.key, model=source.model)
        conditions = (group.condition for group in view.groups())
        made_from = next(
            (c for c in conditions if (c.key, c.hash) == (key, source.condition)), None
        )
        return _trained_group(view, made_from) if made_from else None
    groups = view.groups(condition.role)
    return next((group for group in groups if group.condition.identity == condition.identity), None)


def _seed_count(result: Result, source: Group | None, rows: str) -> int:
    """Count the seeds among which the rows chose an export. All seeds, if that was not stored."""
    record = result.view.record(result.group.runs[0])
    if not (record and record.export and result.group.condition.validation == rows):
        return 1
    return record.export.seeds_tried or (len(source.runs) if source else 1)


def _trial_count(view: StudyView, condition: Condition) -> int | None:
    """Count the trials of the search that the condition won. None if the folder lacks some."""
    if condition.trial is None:
        return 1
    # An earlier recipe's search cannot be told from later searches, so all their trials count.
    trials = [
        trial
        for trial in (group.condition for group in view.groups("trial"))
        if trial.key == condition.key and (trial.current or not condition.current)
    ]
    numbers = {trial.trial for trial in trials}
    is_whole = condition.trial in numbers and numbers == set(range(len(numbers)))
    return len(trials) if is_whole else None


def _validation_count(view: StudyView, run: Run, record: RunRecord) -> int | None:
    """Count the steps whose weights the run could have kept. None if the records do not tell."""
    settings, data = record.settings, record.identity.get("data", {})
    if not (settings.get("keep_best") or settings.get("patience")):
        was_given_rows = "validation" in data or "given_validation" in data
        return None if was_given_rows or run.condition.trial is None else 1
    if not (steps_per_epoch := _steps_per_epoch(view, run, record)):
        return None
    steps: int = settings.get("steps") or math.ceil(settings["epochs"] * steps_per_epoch)
    interval: int = settings.get("validate_every") or steps_per_epoch
    return math.ceil(steps / interval)  # the last step is always validated


def _steps_per_epoch(view: StudyView, run: Run, record: RunRecord) -> int | None:
    settings = record.settings
    if settings.get("batch_groups"):  # whole groups leave batches short, as only the curve shows
        curves, _ = read_curves(view, view.group_of([run]))
        last = curves[0].points.iloc[-1] if curves else None
        return None if last is None else round(float(last["step"] / last["epoch"]))
    if not record.examples:
        return None
    rows_per_step: int = settings["batch_size"] * settings.get("gradient_accumulation", 1)
    return math.ceil(record.examples / rows_per_step)


def _chose_earlier_run(view: StudyView, run: Run, record: RunRecord, rows: str) -> bool:
    """Return whether the rows chose something about the run's first stage or bias model."""
    after, bias = record.settings.get("after"), record.settings.get("bias")

    def is_earlier(other: Condition) -> bool:
        if other.role == "bias":
            return other.model == bias
        is_stage = other.role == "stage" or other.train == after
        return bool(after) and is_stage and other.model == run.condition.model

    return bool(after or bias) and any(
        other.chosen and other.validation == rows and is_earlier(other)
        for other in view.catalog.conditions
    )
