"""Learning curves: each model's mean over its runs, and whether training had converged."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.analysis import learning_curves
from seedwise.analysis.learning_curves import CHANGE
from seedwise.keys import SetKey
from seedwise.metrics import ACCURACY
from seedwise.metrics.metric import Metric
from seedwise.render.numbers import Scale, decimal
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section
from seedwise.report.charts import Line
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results import convergence
from seedwise.results import curves as stored
from seedwise.results.convergence import STATES, steps_and_values
from seedwise.results.curves import LOSS, TRAINING, RunCurve
from seedwise.results.fields import COUNT, NUMBER, SEED, TEXT, Field
from seedwise.results.health import Fault, run_health
from seedwise.results.health_caveats import check_health
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, grouped
from seedwise.results.view import Group
from seedwise.tables import curves as curves_table
from seedwise.wording import capital, count, listing

_MAX_RUNS = 10  # drawn for each model and training set
_MAX_POINTS = 25  # of a line
_MAX_NAMED = 4
_OFF_SCALE = 10  # times a run's first loss: a loss that would flatten the other lines
_FIELDS = ["model", "train", "seed", "step", "epoch", "on", "measure", "value"]
_POINT_FIELDS = (
    SEED,
    Field("step", "Step", COUNT),
    Field("on", "On", TEXT),
    Field("measure", "Measure", TEXT),
    Field("value", "Value", NUMBER),
)
CurvesByGroup = dict[Group, list[RunCurve]]


def section(study: Context) -> Section | None:
    by_group = {group: stored.read_curves(study.view, group)[0] for group in study.groups}
    if not (by_group := {group: curves for group, curves in by_group.items() if curves}):
        return None
    caption = (
        "Learning curves: each run (faint), and the mean up to the last step that all of a model's "
        f"runs reached. Training loss is averaged over at most {_MAX_POINTS} stretches of steps."
    )
    if max(map(len, by_group.values())) > _MAX_RUNS:
        caption += f" The first {_MAX_RUNS} seeds of each model are drawn; the mean has all."
    off_scale = {group: _off_scale_runs(study, group, by_group[group]) for group in by_group}
    if any(off_scale.values()):
        caption += (
            f" The loss of {_count_runs(study, off_scale)} is left out, since it grew so large "
            "that the other lines would look flat. The table of logged points has these values."
        )
    metric = _drawn_metric(study, by_group)
    panels = _panels(study, by_group, set().union(*off_scale.values()), metric)
    legend = study.legend({"model": group.condition.model} for group in by_group)
    score_name = metric.title if metric.higher_is_better else "accuracy"
    rows = list(filter(None, (_convergence_record(study, group) for group in study.groups)))
    blocks: list[Block] = [
        "Falling training loss shows that a model learns its training data. Where validation loss "
        f"rises while {score_name} does not fall, the model is growing overconfident.",
        *([Figure("learning-curves", caption, panels, legend)] if panels else []),
        _points_table(study),
        *([_convergence_table(rows)] if rows else []),
    ]
    return Section("curves", "Learning curves", blocks, [_finding(study, list(by_group))])


def _off_scale_runs(study: Context, group: Group, curves: list[RunCurve]) -> set[str]:
    """Return the ids of the runs whose loss blew up, even if it later came down again."""
    health = run_health(study.view, group)
    runs = health.runs_with(Fault.EXPLODED)
    for curve in curves:
        losses = curve.points.loc[curve.points["measure"] == LOSS, "value"].abs()
        if len(losses := losses[np.isfinite(losses)]):
            guessing = math.log(max(len(curve.record.labels), 3))
            # The first loss of a run that diverged may already be far too large.
            first = guessing if curve.record.state == "diverged" else losses.iloc[0]
            if losses.max() > _OFF_SCALE * max(first, guessing):
                runs.add(curve.run.id)
    return runs


def _count_runs(study: Context, runs: dict[Group, set[str]]) -> str:
    """Count some runs of each model, as in "1 of 3 runs of a and 3 of 3 runs of b"."""
    counts = [
        f"{len(runs[group])} of {count(len(group.runs), 'run')} of {study.group_name(group)}"
        for group in study.subjects.ranked(runs)
        if runs[group]
    ]
    more = len(counts) - _MAX_NAMED
    return listing([*counts[:_MAX_NAMED], *[f"runs of {count(more, 'other model')}"] * (more > 0)])


def _drawn_metric(study: Context, by_group: CurvesByGroup) -> Metric:
    """Return the report's metric if training logged it, and else accuracy."""
    logged = stored.logged_values((c for curves in by_group.values() for c in curves), "measure")
    is_logged = stored.measure_for(study.view, study.metric, logged) == study.metric.name
    return study.metric if is_logged else ACCURACY


def _panels(
    study: Context, by_group: CurvesByGroup, off_scale: set[str], metric: Metric
) -> list[charts.Panel]:
    series: dict[tuple[str | None, str, str], list[Line]] = {}
    scale = Scale(metric.is_share)
    for group, curves in by_group.items():
        runs: dict[tuple[str, str], list[RunCurve]] = {}
        for curve in curves:
            measures = [metric.name] if curve.run.id in off_scale else [LOSS, metric.name]
            is_drawn = curve.points["measure"].isin(measures) & np.isfinite(curve.points["value"])
            for key, points in curve.points[is_drawn].groupby(["on", "measure"], sort=False):
                runs.setdefault(key, []).append(replace(curve, points=points))
        for (on, measure), logged in runs.items():
            lines = _lines(study, group, logged, 1 if measure == LOSS else scale.factor)
            series.setdefault((group.condition.train, on, measure), []).extend(lines)
    panels = []
    for train, on, measure in sorted(
        series, key=lambda k: ([*study.trains, None].index(k[0]), k[1] != TRAINING)
    ):
        axis = "Loss" if measure == LOSS else capital(metric.title) + scale.unit
        panels.append(
            charts.lines(_panel_title(study, train, on), series[train, on, measure], "Epoch", axis)
        )
    return panels


def _panel_title(study: Context, train: str | None, on: str) -> str:
    """Title a panel. A stored curve has the name that its set had during training."""
    if on == TRAINING:
        return f"Training on {train}"
    is_own = study.renaming.shown("set", SetKey.parse(on).name) == train
    on = study.renaming.shown("split", on)
    return on if is_own or len(study.trains) < 2 else f"{train} → {on}"


def _lines(study: Context, group: Group, curves: list[RunCurve], factor: int) -> list[Line]:
    """Return a faint line for each drawn run, and a line for the mean of the finished runs."""
    longest = max((curve.points for curve in curves), key=len)
    drawn = {curve: _smoothed(curve.points, longest) * factor for curve in curves}
    style, name = study.style(group.condition.model, group.condition.train), study.group_name(group)
    lines = [
        Line(style, f"{name}, seed {curve.run.seed}", line.index.tolist(), line.tolist(), True)
        for curve, line in list(drawn.items())[:_MAX_RUNS]
    ]
    done = [line for curve, line in drawn.items() if curve.record.state == "done"]
    if done and len(mean := pd.concat(done, axis=1, join="inner").mean(axis=1)):
        tip = f"{name}, mean of {count(len(done), 'run')}"
        lines.append(Line(style, tip, mean.index.tolist(), mean.tolist()))
    return lines


def _smoothed(points: pd.DataFrame, longest: pd.DataFrame) -> pd.Series:
    """Return a run's curve by epoch, with fewer points. `longest` sets the steps for all runs."""
    steps, values = steps_and_values(points)
    epochs_a_step = points["epoch"].iloc[-1] / steps[-1]
    if points["on"].iloc[0] == TRAINING:
        pieces = min(_MAX_POINTS, math.ceil(len(longest) / 2))
        edges = np.linspace(0, longest["step"].iloc[-1], pieces + 1)
        # A run that stopped early ends in a stretch of at least half the usual length.
        edges = np.array([0, *edges[1:][edges[1:] <= steps[-1] - edges[1] / 2], steps[-1]])
        steps, values = edges[1:], learning_curves.mean_between(steps, values, edges)
    elif len(longest) > 4 * _MAX_POINTS:
        stride = math.ceil(len(longest) / (4 * _MAX_POINTS))
        kept = sorted({*range(0, len(steps), stride), len(steps) - 1})
        steps, values = steps[kept], values[kept]
    return pd.Series(values, np.round(steps * epochs_a_step, 6))


def _points_table(study: Context) -> ReportTable:
    table = curves_table.curves(Query(study.view))
    names = table.frame["on"].map(lambda on: study.renaming.shown("split", on))
    points = Table(table.frame[_FIELDS].assign(on=names), table.caveats)
    columns: Columns = [*study.model_columns, *_POINT_FIELDS]
    return ReportTable("learning-curves", "Every logged point.", points, columns, paged=False)


def _convergence_record(study: Context, group: Group) -> Record | None:
    """Count how a group's runs ended, and average their losses."""
    if not (endings := convergence.run_endings(study.view, group)):
        return None
    training = [ending.training for ending in endings if ending.training]
    validation = [ending.validation for ending in endings if ending.validation]
    means = [
        mean
        for summaries in (training, validation)
        for mean in (np.mean(summaries, axis=0) if summaries else [None] * 3)
    ]
    states = Counter(ending.state for ending in endings)
    fields = "loss_first loss_before loss_last validation_before validation_last validation_least"
    return {
        "name": study.group_name(group),
        "runs": len(endings),
        **dict(zip(fields.split(), means, strict=True)),
        **{state: states[state] for state in STATES},
    }


def _convergence_table(rows: list[Record]) -> ReportTable:
    columns: Columns = [
        Field("name", "Model", TEXT),
        _loss_column("loss_before", "Training, before"),
        _loss_column("loss_last", "Training, end"),
        _loss_column("validation_before", "Validation, before"),
        _loss_column("validation_last", "Validation, end"),
        Column("Runs", _describe_states, numeric=False),
    ]
    caption = (
        "Mean losses before the last fifth of training, and at the end. A run is still improving "
        f"if its validation loss fell by over {CHANGE:.0%} between them (with too few checks, its "
        f"training loss), and overfitting if its validation loss was over {CHANGE:.0%} lower at "
        "some earlier point. A learning rate that decays to zero flattens any curve, so a longer "
        "schedule may still help."
    )
    return ReportTable("convergence", caption, Table(pd.DataFrame(rows)), columns)


def _loss_column(name: str, heading: str) -> Column:
    """Return a column in which a loss that blew up is written with an exponent."""

    def cell(row: Record) -> str:
        return f"{row[name]:.1e}" if (row[name] or 0) >= 1000 else decimal(row[name])

    return Column(heading, cell)


def _describe_states(row: Record) -> str:
    return ", ".join(f"{row[state]} {state}" for state in STATES if row[state])


def _finding(study: Context, groups: list[Group]) -> Finding:
    """Say how training ended for the best model and the baseline, and which runs diverged."""
    view, subjects, sentences, steps = study.view, study.subjects, [], []
    sentences += subjects.why_not_best(groups, "has no learning curve")
    for group in subjects.main(groups):
        name = study.group_name(group)
        sentences += convergence.describe_endings(view, group, name)
        if not convergence.run_endings(view, group):
            sentences.append(f"The runs of {name} logged too few losses to tell.")
        steps.append(convergence.advise_longer_training(view, group, name))
    in_steps = [g for g in study.groups if g in groups or convergence.run_endings(view, g)]
    diverged: set[Group] = set()
    for fault, wording in {
        Fault.EXPLODED: "Training diverged: the loss exploded in {runs}{failure}.",
        Fault.DIVERGED: "Training diverged and stopped in {runs}{failure}.",
    }.items():
        for has_failed in (False, True):
            alike = (group for group in in_steps if subjects.has_failed(group) == has_failed)
            runs = {g: ids for g in alike if (ids := run_health(view, g).runs_with(fault))}
            failure = ", which failed to learn" if has_failed else ""
            if runs:
                sentences.append(wording.format(runs=_count_runs(study, runs), failure=failure))
            diverged |= runs.keys()
    others = subjects.failed([group for group in in_steps if group not in diverged])
    for faults, failed in grouped(others, subjects.failure).items():
        names = listing(map(study.group_name, failed), most=_MAX_NAMED)
        sentences.append(f"{names} failed to learn ({faults}).")
    next_step = next(filter(None, steps), "") or _advise_on_faults(study, in_steps)
    return Finding("Had training converged?", sentences, next_step=next_step)


def _advise_on_faults(study: Context, groups: list[Group]) -> str:
    """Return the advice of a warning: on the best model, or on any model if none has learned."""
    for group in study.subjects.main(groups) or study.subjects.ranked(groups):
        if advice := [c.advice for c in check_health(study.view, group) if c.advice]:
            failure = ", which failed to learn" if study.subjects.has_failed(group) else ""
            return f"Change the recipe of {study.group_name(group)}{failure}. {advice[0]}"
    return ""
