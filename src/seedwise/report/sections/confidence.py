"""Whether confidence can be trusted, and what a threshold on it would buy."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from seedwise.analysis import operating_point
from seedwise.analysis.operating_point import Goal
from seedwise.analysis.temperature import UnfitError
from seedwise.errors import SpecError
from seedwise.metrics import ECE
from seedwise.metrics.calibration_error import reliability as binned
from seedwise.metrics.counts import Floats
from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Columns, Section
from seedwise.report.charts import Line
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results import choosing
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, grouped
from seedwise.results.view import Result, on_name
from seedwise.store.folder import Folder
from seedwise.tables import calibration

_MAX_PANELS, _MAX_LINES = 9, 10
_MIN_IN_BIN = 10  # rows for each run. Fewer are mostly noise
_CURVE_GRID = np.arange(1, 51) / 50
Points = tuple[Floats, Floats]


def section(study: Context) -> Section | None:
    table = calibration.calibration(Query(study.view))
    rows = [
        row for row in table.records_with("ece") if not study.view.is_baseline(study.group(row))
    ]
    if not (rows := study.sorted_by_set(rows)):
        return None
    columns: Columns = [*study.result_columns, "ece", "ece_floor", "brier"]
    columns += ["log_loss", "temperature", "ece_scaled", "jsd", "tvd"]
    caption = (
        "Calibration error in points, beside what a calibrated run would show on as many rows, and "
        "after each run's temperature."
    )
    if any(row["tvd"] is not None for row in rows):
        caption += " JSD and TVD are distances to the human votes."
    positive = study.catalog.positive
    figures = [
        reliability(study, rows),
        precision_recall(study, rows, positive),
        risk_coverage(study, rows),
    ]
    blocks: list[Block] = [
        "A calibrated model is right on 80% of the rows where it is 80% sure. The curves use all "
        "of a set's rows, so a point picked from them looks better than it is. `seedwise "
        "threshold` chooses a point on some rows and judges it on others.",
        *filter(None, figures),
        study.table("calibration", caption, table, columns, rows),
    ]
    return Section("confidence", "Confidence", blocks)


def save_figure(folder: Folder, table: Table, goal: Goal | None, path: str) -> None:
    """Save the figure for a table of `calibration`, or of `threshold` if `goal` is given."""
    study = Context(folder)
    # A validation split is in the report only where the study lists it.
    study.sets = {on_name(info): info for info in study.catalog.sets}
    rows = study.sorted_by_set(table.records_with("threshold" if goal else "ece"))
    if goal is None:
        figure = reliability(study, rows)
    elif goal.positive:
        figure = precision_recall(study, rows, goal.positive)
    else:
        figure = risk_coverage(study, rows)
    if figure is None:
        raise SpecError("--figure has nothing to draw: it needs probabilities on labelled rows.")
    figure.save(path)


def reliability(study: Context, rows: Sequence[Record]) -> Figure | None:
    """Draw the reliability diagram: accuracy against confidence."""

    def points(result: Result) -> Points:
        confidence, accuracy, sizes = binned(result.answers(ECE))
        kept = sizes >= min(_MIN_IN_BIN * result.seeds, sizes.max())
        return confidence[kept], accuracy[kept]

    caption = (
        "Accuracy at each level of confidence, over all runs. Below the dashed line, a model is "
        f"overconfident. Bins with fewer than {_MIN_IN_BIN} rows a run are left out."
    )
    axes = "Confidence", "Accuracy"
    return _figure(study, rows, "reliability", caption, axes, points, diagonal=True)


def precision_recall(study: Context, rows: Sequence[Record], positive: str | None) -> Figure | None:
    """Draw precision against recall for `positive`, or else for each set's rarest label."""

    def positive_class(on: str) -> str:
        info = study.sets[on]
        gold = study.view.gold(info)
        present, sizes = np.unique(gold[gold >= 0], return_counts=True)
        return positive or info.labels[present[sizes.argmin()]]

    def points(result: Result) -> Points:
        label = positive_class(on_name(result.info))
        is_positive = operating_point.positive_mask(label, result.info.labels)
        has_label = is_positive[choosing.gold_codes(result)]
        if has_label.all() or not has_label.any():
            raise UnfitError
        precisions = []
        for run in choosing.run_outputs(result):
            _, passed, hits = operating_point.threshold_curve(run.scores(label), has_label)
            precisions.append((hits / passed)[np.searchsorted(hits / hits[-1], _CURVE_GRID)])
        return _CURVE_GRID, np.mean(precisions, axis=0)

    caption = "The precision at each required recall of one class, as the mean over runs."
    axes = "Recall", "Precision"
    return _figure(
        study,
        rows,
        "precision-recall",
        caption,
        axes,
        points,
        lambda on: f"{on}, {positive_class(on)}",
    )


def risk_coverage(study: Context, rows: Sequence[Record]) -> Figure | None:
    """Draw the error rate against the share of rows answered, the most confident rows first."""

    def points(result: Result) -> Points:
        risks = []
        for run, correct in zip(choosing.run_outputs(result), result.correct, strict=True):
            _, passed, errors = operating_point.threshold_curve(run.scores(None), ~correct)
            risks.append((errors / passed)[np.searchsorted(passed / passed[-1], _CURVE_GRID)])
        return _CURVE_GRID, np.mean(risks, axis=0)

    caption = "Errors among the rows that a model is surest of, as the mean over runs."
    return _figure(study, rows, "risk-coverage", caption, ("Rows answered", "Errors"), points)


def _figure(
    study: Context,
    rows: Sequence[Record],
    name: str,
    caption: str,
    axes: tuple[str, str],
    points: Callable[[Result], Points],
    title: Callable[[str], str] = str,
    diagonal: bool = False,
) -> Figure | None:
    """Draw a panel for each set, with a line for each model for which `points` gives a curve."""
    panels, drawn = [], []
    rows = list({(study.group(row), row["on"]): row for row in rows}.values())
    by_panel = grouped(
        rows, lambda row: (row["on"], None if study.has_one_train_each else row["train"])
    )
    for (on, train), results in list(by_panel.items())[:_MAX_PANELS]:
        series = []
        for row in results[:_MAX_LINES]:
            with suppress(UnfitError):
                x, y = points(study.result(row))
                style, tip = study.style(row["model"]), study.row_name(row)
                series.append(Line(style, tip, (100 * x).tolist(), (100 * y).tolist()))
                drawn.append(row)
        if series:
            heading = f"{train} → {title(on)}" if train else title(on)
            x_axis, y_axis = (axis + numbers.PERCENT.unit for axis in axes)
            panels.append(charts.lines(heading, series, x_axis, y_axis, diagonal=diagonal))
    if len(by_panel) > _MAX_PANELS or max(map(len, by_panel.values()), default=0) > _MAX_LINES:
        caption += f" At most {_MAX_PANELS} sets and {_MAX_LINES} models are drawn."
    return Figure(name, caption, panels, study.legend(drawn)) if panels else None
