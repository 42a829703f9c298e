"""Learning curves: every logged point of every run, or their means over runs at a few steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from seedwise.analysis import learning_curves
from seedwise.metrics.counts import Floats
from seedwise.results import convergence, fields, find_caveats, select
from seedwise.results import curves as stored
from seedwise.results.axes import condition_axes, fields_for_study, run_axes
from seedwise.results.caveats import WARNING, Caveat, Kind, legend, remark, warning
from seedwise.results.curves import LOSS, TRAINING, RunCurve
from seedwise.results.fields import COUNT, FLAG, FORMATTED, NUMBER, TEXT, Field
from seedwise.results.health_caveats import check_health
from seedwise.results.row_tables import row_table
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table, grouped, series
from seedwise.results.table import records as plain_records
from seedwise.results.view import Group, StudyView
from seedwise.wording import count

_STEP = Field("step", "Step", COUNT, "The number of optimiser steps taken")
_EPOCH = Field("epoch", "Epoch", NUMBER, "The number of passes over the training rows")
_ON = fields.ON.meaning_here("The validation split, a tracked set, or `train` for training loss")
FIELDS = [
    *fields.CONDITION,
    fields.RUN,
    fields.SEED,
    _STEP,
    _EPOCH,
    _ON,
    Field("measure", "Measure", TEXT, "`loss`, `accuracy`, `macro_f1`, or the study's metric"),
    Field(
        "value",
        "Value",
        NUMBER,
        "The measure's value. Training loss is the mean since the previous point",
    ),
    Field("kept", "Kept", FLAG, "Whether the run kept the weights of this step").hidden,
]
_MEAN_EPOCH = replace(_EPOCH, kind=FORMATTED).spare
_MAX_STEPS = 8  # of each curve, in the table of means


@dataclass(frozen=True)
class _Selection:
    """The selected points of each group that has any, and the caveats on them."""

    curves: dict[Group, list[RunCurve]]
    caveats: Notes


def curves(query: Query) -> Table:
    """Return a record for each run, step, set and measure."""
    view, selection, frames = query.view, _select_points(query), []
    for group, runs in selection.curves.items():
        for curve in runs:
            names = condition_axes(view, group.condition) | run_axes(curve.run)
            is_kept = curve.points["step"] == curve.kept_step
            frames.append(curve.points.assign(**names, kept=is_kept))
    has_old = not all(group.condition.current for group in selection.curves)
    declared = [f.shown_if(has_old) if f is fields.RECIPE else f for f in FIELDS]
    return row_table(frames, fields_for_study(view, declared), [], selection.caveats)


def mean_curves(points: Table) -> Table:
    """Summarise the table of `curves` over runs, at a few steps and with a column per measure."""
    frame, records = points.frame, []
    if frame.empty:
        return points
    names = [field.name for field in fields.CONDITION if field.name in frame]
    for _, of_group in frame.groupby(_group_numbers(frame, names), sort=False):
        condition = plain_records(of_group[names].head(1))[0]
        for on, of_set in of_group.groupby("on", sort=False):
            means = _training_means(of_set) if on == TRAINING else _set_means(of_set)
            records += [condition | {"on": on, **record} for record in means]
    logged = sorted(frame["measure"].unique(), key=lambda measure: measure != LOSS)
    measures = [Field(name, name, FORMATTED) for name in logged]
    declared = [*map(points.field, [*names, "on", "step"]), _MEAN_EPOCH, fields.SEEDS, *measures]
    columns = {f.name: series([record.get(f.name) for record in records]) for f in declared}
    text = f"Mean ± sd over runs, at up to {_MAX_STEPS} steps of each curve."
    if (frame["on"] == TRAINING).any():
        text += " A training loss is the mean over the steps since the row above."
    caveats = [legend(f"{text} --per-seed, JSON and CSV give every point."), *points.caveats]
    return Table.from_fields(pd.DataFrame(columns), declared, caveats)


def _group_numbers(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Number the groups, which stand one after the other, each with its seeds in rising order.

    Their names alone will not do: one recipe on two versions of a training set has one name.
    """
    conditions = frame.groupby(names, dropna=False, sort=False).ngroup()
    is_next_run = frame["run"] != frame["run"].shift()
    return ((conditions.diff() != 0) | (is_next_run & (frame["seed"].diff() <= 0))).cumsum()


def _mean_and_sd(values: Floats) -> str:
    spread = f" ± {values.std(ddof=1):.4f}" if len(values) > 1 else ""
    return f"{values.mean():z.4f}{spread}"


def _training_means(points: pd.DataFrame) -> Iterator[Record]:
    """Summarise the runs' training losses over each of a few equal stretches of steps."""
    runs = [(run["step"].to_numpy(), run["value"].to_numpy()) for _, run in points.groupby("run")]
    epochs_a_step = float((points["epoch"] / points["step"]).mean())
    edges = np.unique(np.linspace(0, points["step"].max(), _MAX_STEPS + 1).round().astype(int))
    for start, end in pairwise(edges.tolist()):
        losses = [
            learning_curves.mean_between(steps, values, np.array([start, end]))[0]
            for steps, values in runs
            if steps[-1] >= end
        ]
        place = {"step": end, "epoch": f"{end * epochs_a_step:.2f}"}
        yield place | {"seeds": len(losses), LOSS: _mean_and_sd(np.array(losses))}


def _set_means(points: pd.DataFrame) -> Iterator[Record]:
    """Summarise the runs' measures on a set at a few steps, from the first to the last."""
    # Seeds with samples of different sizes end their epochs at different steps.
    moment = "epoch" if points["epoch"].nunique() < points["step"].nunique() else "step"
    moments = np.unique(points[moment])
    shown = moments[np.linspace(0, len(moments) - 1, _MAX_STEPS).round().astype(int)]
    for _, at_moment in points[points[moment].isin(shown)].groupby(moment):
        by_measure = at_moment.dropna(subset="value").groupby("measure")["value"]
        yield {
            "step": int(at_moment["step"].max()),
            "epoch": f"{at_moment['epoch'].mean():.2f}",
            "seeds": at_moment["run"].nunique(),
            **{str(name): _mean_and_sd(values.to_numpy()) for name, values in by_measure},
        }


def _select_points(query: Query) -> _Selection:
    """Find the points that the flags name, and say why a selected model has none."""
    view, groups = query.view, select.groups(query)
    every_curve = [c for group in groups for c in stored.read_curves(view, group)[0]]
    known = stored.logged_values(every_curve, "on")
    wanted = list({on: None for name in query.on for on in stored.sets_named(view, name, known)})
    selected, sentences = {}, {}
    caveats: Notes = [*find_caveats.check_searches(query)]
    for group in groups:
        runs, damaged = stored.read_curves(view, group)
        caveats += [*damaged, *_check_runs(view, group, runs)]
        if not (wanted or query.metric_is_named):  # the losses that it rests on are shown
            caveats += _describe_convergence(view, group)
        runs, lacking = _filter_points(query, runs, wanted)
        if runs:
            selected[group] = runs
            for on in stored.logged_values(runs, "on"):
                caveats += stored.check_validation_sample(view, group, on)
        if not runs and not lacking:
            lacking = [stored.why_no_curve(view, group)]
        sentences[group] = lacking
    reasons = _about_models(sentences)
    if not groups:
        caveats.append(warning("No run matches the selection. `seedwise status` lists the runs."))
    if not selected:
        reasons = [replace(reason, severity=WARNING) for reason in reasons]
    return _Selection(selected, [*caveats, *reasons])


def _about_models(sentences: dict[Group, list[str]]) -> list[Caveat]:
    """Make remarks on groups. One that holds for all of a model's groups names only the model."""
    remarks = []
    for model, groups in grouped(sentences, lambda group: group.condition.model).items():
        for group in groups:
            for text in sentences[group]:
                is_of_all = all(text in sentences[other] for other in groups)
                remarks.append(remark(text, model if is_of_all and groups[1:] else group.name))
    return remarks


def _filter_points(
    query: Query, runs: list[RunCurve], wanted: list[str]
) -> tuple[list[RunCurve], list[str]]:
    """Keep the `wanted` sets and a named metric. Also return a sentence on what the curves lack."""
    lacking, logged = [], stored.logged_values(runs, "on")
    if runs and wanted:
        if untracked := [on for on in wanted if on not in logged]:
            lacking.append(stored.why_not_tracked(untracked, logged))
        runs = stored.keep_points(runs, "on", wanted)
    if runs and query.metric_is_named:
        measures = stored.logged_values(runs, "measure")
        if (measure := stored.measure_for(query.view, query.metric, measures)) is None:
            lacking.append(stored.why_no_measure(query.view, query.metric, measures))
        runs = stored.keep_points(runs, "measure", [measure] if measure else [])
    return runs, lacking


def _describe_convergence(view: StudyView, group: Group) -> list[Caveat]:
    if not (sentences := convergence.describe_endings(view, group, group.name)):
        return []
    advice = convergence.advise_longer_training(view, group, group.name)
    return [remark(" ".join([*sentences, advice]).rstrip())]


def _check_runs(view: StudyView, group: Group, runs: list[RunCurve]) -> Iterator[Caveat]:
    """Yield the caveats on the runs' faults, and on curves that are missing or end early."""
    if runs or group.condition.steps:
        yield from check_health(view, group)
    if not runs:
        return
    if any(curve.record.state == "diverged" for curve in runs):
        yield remark("The curve of a run that diverged ends at its last finite value.")
    if unfinished := sum(view.record(run) is None for run in group.runs):
        lacking = f"no curve for {unfinished} of {count(len(group.runs), 'run')}"
        yield remark(f"{lacking}, as training has not ended. See `seedwise status`.", group.name)
    if stopping := [curve for curve in runs if curve.keeps_best and curve.kept_step]:
        first, last = (pick(curve.kept_step or 0 for curve in stopping) for pick in (min, max))
        steps = f"step {first:,}" if first == last else f"a step from {first:,} to {last:,}"
        text = f"each run kept the weights that were best on validation, at {steps}."
        if len({curve.record.steps for curve in stopping}) > 1:
            text += " The runs stopped at different steps, so late steps have fewer runs."
        yield remark(text, group.name)
    if not group.condition.current:
        yield Kind.EARLIER_RECIPE.about(group.name, name=group.name)
