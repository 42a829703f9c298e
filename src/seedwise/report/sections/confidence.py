"""Whether confidence can be trusted, and whether a temperature helps."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from seedwise.analysis import operating_point
from seedwise.analysis.operating_point import Outputs
from seedwise.analysis.temperature import UnfitError
from seedwise.analysis.thresholds import Goal, threshold_curve
from seedwise.errors import SpecError
from seedwise.metrics import ECE
from seedwise.metrics.calibration_error import reliability as binned
from seedwise.metrics.counts import Floats
from seedwise.render import numbers
from seedwise.report import charts, next_steps
from seedwise.report.blocks import Block, Columns, Finding, Section
from seedwise.report.charts import Line
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.main_set import on_main_set
from seedwise.results import choosing
from seedwise.results.calibration_verdicts import MISCALIBRATED, describe_calibration
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, grouped
from seedwise.results.view import Group, Result, on_name
from seedwise.store.folder import Folder
from seedwise.tables import calibration
from seedwise.wording import listing

_MAX_PANELS, _MAX_LINES, _MAX_NAMED = 9, 10, 4
_MAX_LABELS = 6  # among more, the rarest label is of no special interest, and has few rows
_MIN_IN_BIN = 10  # rows for each run. Fewer are mostly noise
_CURVE_GRID = np.arange(1, 51) / 50
Points = tuple[Floats, Floats]


def calibration_table(study: Context) -> Table:
    return study.view.memoize("calibration", lambda: calibration.calibration(Query(study.view)))


def section(study: Context) -> Section | None:
    table = calibration_table(study)
    rows = [row for row in table.records_with("ece") if not study.subjects.is_trivial(row)]
    if not (rows := study.sorted_by_set(rows)):
        return None
    columns: Columns = [*study.result_columns, "ece", "ece_floor", "verdict", "brier"]
    columns += ["log_loss", "temperature", "ece_scaled", "jsd", "tvd"]
    caption = (
        "Calibration error in points, beside that of a perfectly calibrated run on this many rows "
        "(the floor)."
    )
    if any(row["temperature"] is not None for row in rows):
        caption += " The scaled error is after each run's temperature."
    if any(row["tvd"] is not None for row in rows):
        caption += " JSD and TVD are distances to the human votes."
    drawn = [row for row in rows if study.subjects.is_eligible(row)]
    with_class = [
        row for row in drawn if study.positive or len(study.sets[row["on"]].labels) <= _MAX_LABELS
    ]
    figures = [
        reliability(study, drawn),
        precision_recall(study, with_class, study.positive),
        risk_coverage(study, drawn),
    ]
    blocks: list[Block] = [
        "A calibrated model is right on 80% of the rows where it is 80% sure. The curves use all "
        "of a set's rows, so a point picked from them looks better than it is. `seedwise "
        "threshold` chooses a point on some rows and judges it on others."
        + " Models that failed to learn are only in the table."
        * (len(drawn) < len(rows)),
        *filter(None, figures),
        study.table("calibration", caption, table, columns, rows),
    ]
    return Section("confidence", "Confidence", blocks, [_finding(study, rows)])


def _finding(study: Context, rows: list[Record]) -> Finding:
    """Give the verdicts of `calibration` on the best model that states a confidence."""
    subjects, sentences, steps = study.subjects, [], []
    judged = [row for row in rows if row["verdict"]]
    sentences += subjects.why_not_best(rows, "has no probabilities") or subjects.why_not_best(
        judged, "gives only probabilities of 0 and 1"
    )
    for group, of_group in grouped(subjects.main(judged), subjects.group).items():
        name, (row,) = study.group_name(group), on_main_set(study, group, of_group)
        others = [r for r in of_group if r is not row and r["verdict"] in MISCALIBRATED]
        if row["temperature"] is None:  # with no validation rows, folds can still judge one
            query = Query(study.view, on=[row["on"]], model=[group.name])
            (row,) = calibration.calibration(query, choosing.BY_FOLDS).records()
        sentences += describe_calibration(row, name, numbers.PERCENT.score)
        if row["temperature"] is None:
            sentences.append(f"No temperature can be fitted for {name}, even by cross-validation.")
        for verdict, alike in grouped(others, lambda other: other["verdict"]).items():
            sets = listing((other["on"] for other in alike), most=_MAX_NAMED)
            sentences.append(f"On {sets}, {name} is {verdict}.")
        steps.append(_advise(study, group, row))
    sentences += subjects.describe_failed(rows)
    return Finding("Can the confidence be trusted?", sentences, next_step=next(iter(steps), ""))


def _advise(study: Context, group: Group, row: Record) -> str:
    name = study.group_name(group)
    if row["temperature_verdict"] == "better":
        if command := next_steps.command_to_apply(study, row, "--calibrate"):
            return f"Calibrate {name}: {command}."
        flags = [*next_steps.flags_to_repeat(study, row), "--per-seed"]
        command = next_steps.command(study, "calibration", group, *flags)
        return f"Calibrate {name}: divide each run's logits by its temperature from {command}."
    if row["verdict"] in MISCALIBRATED:
        return (
            f"Do not read a probability of {name} as the chance that its answer is right. To act "
            "on confidence, choose a threshold on labelled rows with `seedwise threshold`."
        )
    return ""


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
        "Accuracy at each level of confidence, over all runs. Below the diagonal, a model is "
        f"overconfident. Bins with fewer than {_MIN_IN_BIN} rows per run are left out."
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
        runs, precisions = choosing.run_outputs(result), []
        if _is_hard(runs):
            flagged = np.array([run.scores(label) == 1 for run in runs])
            if not flagged.any(1).all():
                raise UnfitError
            hits = (flagged & has_label).sum(1)
            return _one_point(hits / has_label.sum(), hits / flagged.sum(1))
        for run in runs:
            _, passed, hits = threshold_curve(run.scores(label), has_label)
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
        runs, risks = choosing.run_outputs(result), []
        if _is_hard(runs):
            return _one_point(np.ones(1), 1 - result.correct.mean(1))
        for run, correct in zip(runs, result.correct, strict=True):
            _, passed, errors = threshold_curve(run.scores(None), ~correct)
            risks.append((errors / passed)[np.searchsorted(passed / passed[-1], _CURVE_GRID)])
        return _CURVE_GRID, np.mean(risks, axis=0)

    caption = (
        "The error rate among the rows on which a model is most confident, as the mean over runs."
    )
    return _figure(study, rows, "risk-coverage", caption, ("Rows answered", "Errors"), points)


def _is_hard(runs: Sequence[Outputs]) -> bool:
    """Return whether all probabilities are 0 or 1, so that no threshold can be moved."""
    return all(np.isin(run.probabilities, (0, 1)).all() for run in runs)


def _one_point(x: Floats, y: Floats) -> Points:
    """Return the mean over runs as a series of one point."""
    return x.mean(keepdims=True), y.mean(keepdims=True)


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
    panels, drawn, left_out, has_points = [], [], [], False
    rows = list({(study.group(row), row["on"]): row for row in rows}.values())
    by_panel = grouped(
        rows, lambda row: (row["on"], None if study.has_one_train_each else row["train"])
    )
    # If not all panels fit, those of the best model stay.
    best = study.subjects.best(rows)
    kept = sorted(by_panel, key=lambda key: all(study.group(r) is not best for r in by_panel[key]))
    for on, train in (key for key in by_panel if key in kept[:_MAX_PANELS]):
        results, note = study.subjects.keep_best(by_panel[on, train], _MAX_LINES)
        series = []
        left_out.append(note)
        for row in results:
            with suppress(UnfitError):
                x, y = points(study.result(row))
                style, tip = study.row_style(row), study.row_name(row)
                series.append(Line(style, tip, (100 * x).tolist(), (100 * y).tolist()))
                drawn.append(row)
                has_points |= len(x) == 1 and not diagonal
        if series:
            heading = f"{train} → {title(on)}" if train else title(on)
            x_axis, y_axis = (axis + numbers.PERCENT.unit for axis in axes)
            panels.append(charts.lines(heading, series, x_axis, y_axis, diagonal=diagonal))
    caption += " A model whose probabilities are all 0 or 1 is a single point." * has_points
    caption += "".join(dict.fromkeys(left_out))
    if len(by_panel) > _MAX_PANELS:
        caption += f" Only {_MAX_PANELS} of {len(by_panel)} panels are drawn."
    return Figure(name, caption, panels, study.legend(drawn)) if panels else None
