"""Learning curves, a line for each run."""

import math

import pandas as pd

from seedwise.report import charts
from seedwise.report.blocks import Block, Column, ReportTable, Section
from seedwise.report.charts import Line
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.store.files import DamagedFileError
from seedwise.tables.table import Table

_MOST_RUNS = 10  # of each model and training set
_MOST_POINTS = 12_000  # in the figure, unless that leaves a line too few
_FEWEST_POINTS, _USUAL_POINTS = 15, 120
_FIELDS = ["model", "train", "seed", "step", "epoch", "on", "measure", "value"]


def section(study: Context) -> Section | None:
    pieces, notes = [], []
    for group in (group for group in study.groups if group.first.origin == "trained"):
        for place, entry in enumerate(group.entries):
            try:
                curve = study.view.folder.run(entry.run).curve()
            except DamagedFileError as error:
                notes.append(str(error))
                continue
            if len(curve):
                names = {"model": entry.model, "train": entry.train, "seed": entry.seed}
                pieces.append(curve.assign(**names, place=place))
    if not pieces:
        return None
    frame = pd.concat(pieces, ignore_index=True)
    wanted = frame["measure"].isin(["loss", study.metric.name]) & (frame["value"].abs() < math.inf)
    drawn = frame[wanted & (frame["place"] < _MOST_RUNS)]
    if drawn.empty:
        return None
    keys = ["train", "on", "measure", "model", "place"]
    most = _MOST_POINTS // drawn.groupby(keys).ngroups
    most = min(_USUAL_POINTS, max(_FEWEST_POINTS, most))
    panels, averaged = [], False
    for train, own in drawn.groupby("train", sort=False):
        parts = sorted(own.groupby(["on", "measure"], sort=False), key=lambda p: p[0][0] != "train")
        for (on, measure), points in parts:
            series = []
            for (model, seed), line in points.groupby(["model", "seed"], sort=False):
                x, y = (
                    line["epoch"],
                    line["value"] * (1 if measure == "loss" else study.scale.factor),
                )
                if len(line) > most:
                    bins, averaged = [n * most // len(line) for n in range(len(line))], True
                    x, y = (values.reset_index(drop=True).groupby(bins).mean() for values in (x, y))
                tip = f"{model}, seed {seed}"
                series.append(Line(study.style(model), tip, x.tolist(), y.tolist()))
            title = f"Training on {train}" if on == "train" else str(on)
            if on != "train" and on.rpartition(":")[0] != train and len(study.trains) > 1:
                title = f"{train} → {on}"
            axis = "Loss" if measure == "loss" else study.axis
            panels.append(charts.lines(title, series, "Epoch", axis))
    caption = (
        "Learning curves, a line for each run. Training loss is the mean since the last point."
    )
    caption += " Long curves are averaged over neighbouring points." if averaged else ""
    if frame["place"].max() >= _MOST_RUNS:
        caption += f" The first {_MOST_RUNS} seeds of each model are drawn."
    legend = study.legend({"model": model} for model in drawn["model"].unique())
    columns = [
        *study.who(),
        Column.whole("Seed", "seed"),
        Column.whole("Step", "step"),
        Column.text("On", "on"),
        Column.text("Measure", "measure"),
        Column.decimal("Value", "value"),
    ]
    level = study.measure if study.metric.higher_is_better else "accuracy"
    blocks: list[Block] = [
        "Falling training loss shows that a model learns its training data. Where validation loss "
        f"rises while {level} stays level, it is growing overconfident.",
        Figure("learning-curves", caption, panels, legend),
        ReportTable(
            "learning-curves", "Every logged point.", Table(frame[_FIELDS]), columns, paged=False
        ),
        *notes,
    ]
    return Section("curves", "Learning curves", blocks)
