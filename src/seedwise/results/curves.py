"""Reads the learning curves of a group's runs, and says why a curve is missing.

The sentences here start in lower case, since each follows a group's name.
"""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from seedwise.data.stress import STRESSES
from seedwise.errors import unknown
from seedwise.keys import SetKey, normalized_name
from seedwise.metrics.log_loss import LOG_LOSS
from seedwise.metrics.metric import Metric
from seedwise.results import select
from seedwise.results.caveats import Caveat, Kind, remark, warning
from seedwise.results.view import Group, StudyView
from seedwise.store.catalog import Run
from seedwise.store.files import DamagedFileError
from seedwise.store.records import RunRecord
from seedwise.wording import count, listing, ranges

TRAINING, LOSS = "train", "loss"  # the `on` of the training loss, and the `measure` of any loss
# `track` is no part of a run's id, and `validate_every` is only with early stopping.
TRAIN_AGAIN = (
    "then run the study into a new folder with --out, because finished runs are not trained again"
)


@dataclass(frozen=True, eq=False)
class RunCurve:
    """The points that one run logged while it trained."""

    run: Run
    record: RunRecord
    points: pd.DataFrame  # step, epoch, on, measure and value

    @property
    def kept_step(self) -> int | None:
        """The step whose weights the run kept. None if it diverged."""
        return self.record.kept_step if self.record.state == "done" else None

    @property
    def keeps_best(self) -> bool:
        """Whether the run kept the weights that were best on validation, and not the last."""
        return bool(self.record.settings.get("keep_best") or self.record.settings.get("patience"))


def read_curves(view: StudyView, group: Group) -> tuple[list[RunCurve], list[Caveat]]:
    """Return the curves of the runs that have one, and a warning for each damaged file."""

    def read() -> tuple[list[RunCurve], list[Caveat]]:
        curves, warnings = [], []
        for run in group.runs:
            record = view.record(run)
            try:
                if record and len(points := view.folder.run(run.id).curve()):
                    points = points.drop_duplicates(["step", "on", "measure"])  # logged twice
                    curves.append(RunCurve(run, record, points))
            except DamagedFileError as error:
                # A report shows this warning, and must not hold the folder's path.
                warnings.append(warning(str(error).removeprefix(f"{view.folder.path}{os.sep}")))
        return curves, warnings

    return view.memoize(("curves", group), read)


def logged_values(curves: Iterable[RunCurve], column: str) -> list[str]:
    """List the sets (`on`) or the measures (`measure`) of these curves, in order of appearance."""
    return list(dict.fromkeys(value for curve in curves for value in curve.points[column].unique()))


def keep_points(curves: Iterable[RunCurve], column: str, values: Collection[str]) -> list[RunCurve]:
    """Keep the points with these values in a column, and the curves that have such points."""
    kept = (replace(c, points=c.points[c.points[column].isin(values)]) for c in curves)
    return [curve for curve in kept if len(curve.points)]


def why_no_curve(view: StudyView, group: Group) -> str:
    """Say why no run of a group has a curve."""
    condition = group.condition
    if condition.source_model:
        return f"no learning curve, as this model was made from {condition.source_model}."
    if condition.origin in ("imported", "checkpoint"):
        return "no learning curve, as this model was trained outside seedwise."
    if group.is_prompted:
        return "no learning curve, as this kind of model is not trained."
    if not condition.steps:
        return "no learning curve, as this kind of model is not trained in steps."
    states = {record.state for record in map(view.record, group.runs) if record}
    if not states:
        return "no learning curve yet: a run stores its curve when its training ends."
    if states == {"diverged"}:
        return "no learning curve, as training diverged before the first loss was logged."
    return "no learning curve, as the runs' folders have no readable curve.parquet."


def sets_named(view: StudyView, name: str, logged: Collection[str]) -> list[str]:
    """Return the sets that a name means. A set that is only tracked is known only from `logged`."""
    if name in logged or name == TRAINING:
        return [name]
    if stored := select.find_set_versions(view, name):
        return [stored[0].on]
    wanted = SetKey.parse(name, stresses=STRESSES)
    spellings = {normalized_name(text) for text in (wanted.name, Path(wanted.name).stem)}
    keys = {on: SetKey.parse(on, stresses=STRESSES) for on in logged}
    if matches := [
        on
        for on, key in keys.items()
        if normalized_name(key.name) in spellings
        and key.stress == wanted.stress
        and wanted.split in (None, key.split)
    ]:
        return matches
    raise unknown("evaluated set", name, [*logged, *(info.on for info in view.catalog.sets)])


def why_not_tracked(on: Collection[str], logged: Collection[str]) -> str:
    """Say that these sets have no curve, which sets have one, and how to get one."""
    scored = [name for name in logged if name != TRAINING]
    lack = f"there is no curve on {listing(on, 'or')}, as training" if on else "training"
    others = f"only {listing(scored)}" if scored else "no set"
    return f"{lack} scored {others}. Add a set to `track` in the study file, {TRAIN_AGAIN}."


def measure_for(view: StudyView, metric: Metric, logged: Collection[str]) -> str | None:
    """Return the measure among `logged` that is this metric, or None."""
    if metric.name in logged:
        # A curve does not name the positive class. That is the one of the study's metric.
        is_same = metric.takes_positive == "never" or metric.key == view.metric.key
        return metric.name if is_same else None
    return LOSS if metric.name == LOG_LOSS.name and LOSS in logged else None


def why_no_measure(view: StudyView, metric: Metric, logged: Collection[str]) -> str:
    """Say that the curves lack a metric, and which metrics they have."""
    usable = [name for name in logged if name not in ("f1", "auc") or name == view.metric.name]
    names = dict.fromkeys(LOG_LOSS.name if name == LOSS else name for name in usable)
    choices = listing((name.replace("_", "-") for name in names), "or")
    without_class = ", without --positive" if metric.name in usable else ""
    return f"the curves do not record {metric.title}. Give --metric {choices}{without_class}."


def check_diverged(view: StudyView, group: Group) -> list[Caveat]:
    """Warn of a group's diverged runs. Their curves are stored, but they have no final scores."""
    diverged = [run for run in group.runs if (r := view.record(run)) and r.state == "diverged"]
    if not diverged:
        return []
    seeds = f": seed{'s' * (len(diverged) > 1)} {ranges(run.seed or 0 for run in diverged)}"
    which, runs = seeds if len(diverged) < len(group.runs) else "", count(len(group.runs), "run")
    return [Kind.DIVERGED.about(group.name, number=len(diverged), runs=runs, which=which)]


def check_validation_sample(view: StudyView, group: Group, on: str) -> list[Caveat]:
    """Say that a curve is on a sample of its set, if `validation_rows` may have cut the set."""
    sizes = {curve.record.settings.get("validation_rows") for curve in read_curves(view, group)[0]}
    rows = max((info.labelled for info in view.catalog.sets if info.on == on), default=None)
    samples = sorted(size for size in sizes if size and (rows is None or size < rows))
    if on == TRAINING or not samples:
        return []
    sample = listing((f"{size:,}" for size in samples), "or")
    sample = f"at most {sample} rows" if rows is None else f"{sample} of the {rows:,} rows"
    return [remark(f"during training, {on} was scored on {sample} (validation_rows).", group.name)]
