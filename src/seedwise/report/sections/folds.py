"""Cross-validation: what the score means, and each fold's score beside the whole."""

from dataclasses import replace
from statistics import fmean

import pandas as pd

from seedwise.report import charts
from seedwise.report.blocks import Block, Columns, Finding, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.fields import COUNT, SCORE, SEED, Field
from seedwise.results.fold_scores import fold_scores
from seedwise.results.table import Record, Table, grouped
from seedwise.wording import count

_MAX_MODELS = 8
_EXPLANATION = (
    "Each seed splits the rows into new folds, and trains one model for each fold on the other "
    "folds. The score is computed on all folds' predictions together, so it need not be the mean "
    "of the folds' scores. The spread of the folds is not the uncertainty of that score: a fold "
    "has few rows, and the folds' models share most of their training rows. Use the interval, "
    "which allows for both. Do not pick the best fold's model, since its rows may just be easy. "
    "`seedwise predict` and `seedwise export` use one more model, for which no fold is held out."
)


def section(study: Context) -> Section | None:
    rows = [row for row in study.scores if study.group(row).condition.folds]
    if not (rows := [row for row in rows if study.result(row).folds]):
        return None
    eligible = [row for row in rows if study.subjects.is_eligible(row)] or rows
    drawn, left_out = study.subjects.keep_best(eligible, _MAX_MODELS)
    if len(eligible) < len(rows):
        left_out += " Models that failed to learn or read no text are not drawn."
    by_fold = [fold for row in drawn for fold in fold_scores(study.result(row), study.metric)]
    table = Table(pd.DataFrame(by_fold), study.score_table.caveats)
    folds = grouped(table.records_with("score") if by_fold else [], _result_key)
    caption = (
        f"The cross-validated {study.measure} with its 95% interval, under a dot for each fold of "
        f"each seed.{left_out}"
    )
    if len(folds) < len(drawn) or sum(map(len, folds.values())) < len(by_fold):
        caption += (
            " A fold has no dot if its score is undefined, or if this folder does not show which "
            "rows were in the fold, as with `evaluate_rows`."
        )
    panels = [
        charts.dots(
            on,
            [_mark(study, row, folds.get(_result_key(row), [])) for row in results],
            study.axis,
            scale=study.scale,
        )
        for on, results in grouped(drawn, lambda row: str(row["on"])).items()
    ]
    columns: Columns = [*study.result_columns, SEED, Field("fold", "Fold", COUNT)]
    columns += [Field("examples", "Rows", COUNT), Field("score", study.axis, SCORE)]
    whole: Columns = [*study.result_columns, "seeds", "examples", "mean", "ci_low", "ci_high"]
    frame = study.score_table.frame
    is_whole = frame["on"].isin({row["on"] for row in rows})
    scores = replace(study.score_table, frame=frame[is_whole])
    blocks: list[Block] = [
        _EXPLANATION,
        Figure("folds", caption, panels, columns=2),
        study.table(
            "cross-validated", f"{study.axis} on all folds.", scores, whole, rows, None, True
        ),
    ]
    if by_fold:
        blocks.append(
            study.table("folds", f"{study.axis} of each fold.", table, columns, folded=True)
        )
    return Section("folds", "Cross-validation", blocks, [_finding(study, rows, folds)])


def _result_key(row: Record) -> tuple[str, str, str]:
    return row["model"], row["train"], row["on"]


def _mark(study: Context, row: Record, folds: list[Record]) -> Mark:
    dots = [
        (f["score"], f"seed {f['seed']}, fold {f['fold']}: {study.scale.cell(f['score'])}")
        for f in folds
    ]
    return replace(study.mark(study.row_name(row), row), dots=dots)


def _finding(
    study: Context, rows: list[Record], folds: dict[tuple[str, str, str], list[Record]]
) -> Finding:
    """Say what the score of the best model means, and how far its folds are spread."""
    scale, sentences = study.scale, []
    for row in study.subjects.main(rows):
        name, condition = study.row_name(row), study.group(row).condition
        number = condition.folds or 0
        interval = ""
        if row["ci_low"] is not None:
            interval = (
                f" (95% interval {scale.score(row['ci_low'])} to {scale.score(row['ci_high'])})"
            )
        training = f"the other {count(number - 1, 'fold')}" if number > 2 else "the other fold"
        sample = f"up to {condition.train_rows:,} rows of " if condition.train_rows else ""
        sentences.append(
            f"In {number}-fold cross-validation on {count(row['examples'], 'row')}, {name} has "
            f"{scale.score(row['mean'])} {study.measure}{interval}. That estimates the score on "
            f"new rows like these, after training on {sample}{training}."
        )
        if of_result := folds.get(_result_key(row)):
            low, high = (scale.score(pick(f["score"] for f in of_result)) for pick in (min, max))
            size = count(round(fmean(fold["examples"] for fold in of_result)), "row")
            scores = f"range from {low} to {high}" if low != high else f"all score {low}"
            sentences.append(
                f"The single folds of {name}, with about {size} each, {scores}; that range is not "
                "a confidence interval."
            )
    sentences = sentences or study.subjects.why_none(rows)
    return Finding("What does the cross-validated score mean?", sentences)
