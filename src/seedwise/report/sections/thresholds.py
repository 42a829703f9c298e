"""What a threshold on confidence gives the best model: rows answered, or a precision."""

import math
from dataclasses import dataclass

from seedwise.analysis.operating_point import Tuning, positive_mask
from seedwise.analysis.temperature import UnfitError
from seedwise.analysis.thresholds import DEFAULT_CONFIDENCE, Goal, UnsupportedGoalError
from seedwise.render.numbers import PERCENT
from seedwise.report import next_steps
from seedwise.report.blocks import Block, Column, Columns, Finding, Section
from seedwise.report.context import Context
from seedwise.report.main_set import main_rows
from seedwise.report.sections.confidence import calibration_table
from seedwise.results import choosing
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, stacked
from seedwise.results.view import on_name
from seedwise.tables import threshold

_ACCURACIES, _RECALLS = (0.9, 0.95, 0.99), (0.9, 0.95)
_USUAL_ACCURACY = 0.95  # the next step is for a recall, or else this if it is supported


@dataclass(frozen=True)
class _GoalResult:
    """The table of `seedwise threshold` for one model, set and goal."""

    goal: Goal
    table: Table
    row: Record  # the table's only record
    error: UnfitError | None  # why there is no threshold


def section(study: Context) -> Section | None:
    # Only a model that learned, and whose probabilities are not all 0 or 1, has a verdict.
    subjects = main_rows(study, calibration_table(study).records_with("verdict"))
    by_model = [outcomes for (row,) in subjects.values() if (outcomes := _try_goals(study, row))]
    if not by_model:
        return None
    outcomes = [outcome for of_model in by_model for outcome in of_model]
    blocks: list[Block] = [
        "A threshold is chosen for each run on some rows, so that new rows like them meet a goal "
        f"with {DEFAULT_CONFIDENCE:.0%} confidence. It is then judged on other rows. For an "
        "accuracy goal, the model answers only the rows on which it is most confident. For a "
        "recall goal, it flags the rows that are likeliest to have the class. `seedwise threshold` "
        "takes any other goal.",
    ]
    for measure in ("recall", "accuracy"):
        if tables := [o.table for o in outcomes if o.goal.measure == measure]:
            blocks.append(_goals_table(study, measure, stacked(tables)))
    sentences = [sentence for of_model in by_model for sentence in _describe(study, of_model)]
    next_step = _advise(study, by_model[0])
    finding = Finding(
        "What does a threshold on confidence achieve?", sentences, next_step=next_step
    )
    return Section("thresholds", "Thresholds", blocks, [finding])


def _try_goals(study: Context, row: Record) -> list[_GoalResult]:
    """Try each recall of the positive class, and each accuracy above the model's own."""
    result, positive = study.result(row).with_out_of_scope(), study.positive
    has_class = positive is not None and positive_mask(positive, result.info.labels).any()
    goals = [Goal("recall", least, positive) for least in _RECALLS if has_class]
    goals += [Goal("accuracy", least) for least in _ACCURACIES if least > result.correct.mean()]
    query, outcomes = Query(study.view, on=[row["on"]], model=[result.group.name]), []
    for goal in goals:
        tuning, error = Tuning(goal=goal), None
        table = threshold.threshold(query, tuning, may_find_none=True)
        (record,) = table.records()
        try:
            if record["threshold"] is None:
                choosing.tune(result, tuning, None, None)
        except UnfitError as reason:
            error = reason
        outcomes.append(_GoalResult(goal, table, record, error))
    return outcomes


def _goals_table(study: Context, measure: str, table: Table) -> Block:
    goal = Column(f"Required {measure}", lambda row: f"{100 * row['required']:g}")
    gain = "precision" if measure == "recall" else "coverage"  # what the goal leaves open
    columns: Columns = [*study.result_columns, goal, "threshold", measure, gain]
    columns += [f"{gain}_ci_low", f"{gain}_ci_high"]
    caption = "The share of rows answered (coverage), and the accuracy on those rows, in percent."
    if measure == "recall":
        columns.append("base_rate")
        caption = (
            f"Flagging {study.positive}, in percent. The base rate is the precision of flagging "
            "every row."
        )
    columns.append("out_of_scope_answered")
    return study.table(
        f"thresholds-{measure}", f"{caption} Each is a mean over runs.", table, columns
    )


def _describe(study: Context, outcomes: list[_GoalResult]) -> list[str]:
    """Describe one model's thresholds. Of each measure's unsupported goals, name the lowest."""
    first = outcomes[0].row
    name, on, sentences = study.row_name(first), study.set_in_words(first), []
    unsupported = set()
    for outcome in outcomes:
        goal, row = outcome.goal, outcome.row
        aim = (
            f"For {goal.least:.0%} {goal.measure}{f' of {goal.positive}' if goal.positive else ''}"
        )
        if row["threshold"] is not None:
            sentences.append(f"{aim}, {name} {_describe_shares(outcome, on)}.")
        elif goal.measure not in unsupported:
            sentences.append(f"{aim}, {name} has no threshold, since {outcome.error}.")
            unsupported.add(goal.measure)
    if rows := [outcome.row for outcome in outcomes if outcome.row["threshold"] is not None]:
        source = on_name(next_steps.tuning_set(study, rows[0]))
        sentences.append(
            f"With {DEFAULT_CONFIDENCE:.0%} confidence, a threshold meets its goal on new rows "
            f"like those of {source}."
        )
        if rows[0]["chosen_on"] != source:
            sentences.append(
                "The shares come from cross-validation. The final threshold is chosen on more "
                "rows, and so may do better."
            )
    return sentences


def _describe_shares(outcome: _GoalResult, on: str) -> str:
    goal, row, percent = outcome.goal, outcome.row, PERCENT.score
    if goal.positive and row["precision"] is not None:
        text = (
            f"has {percent(row['precision'])} precision on {on}, where flagging every row has "
            f"{percent(row['base_rate'])}"
        )
    else:
        verb, share = ("flags", row["flagged"]) if goal.positive else ("answers", row["coverage"])
        text = f"{verb} {percent(share)} of the rows of {on}"
    if goal.positive and row["precision"] is not None and not _beats_base_rate(row):
        text += " (the difference may be due to chance)"
    if row["out_of_scope_answered"] is not None:
        text += f", and lets through {percent(row['out_of_scope_answered'])} of those out of scope"
    if _misses_goal(outcome):
        text += f", but its {goal.measure} there is only {percent(row[goal.measure])}"
    return text


def _beats_base_rate(row: Record) -> bool:
    """Return whether the precision is clearly above that of flagging every row."""
    return bool((row["precision_ci_low"] or 0) > row["base_rate"])


def _misses_goal(outcome: _GoalResult) -> bool:
    """Return whether the judged rows are clearly below the goal, as in another domain."""
    high = outcome.row[f"{outcome.goal.measure}_ci_high"]
    return high is not None and high < outcome.goal.least


def _advise(study: Context, outcomes: list[_GoalResult]) -> str:
    """Give the command for one supported goal, or else say how many rows a goal takes."""
    name = study.row_name(outcomes[0].row)
    usable = [
        outcome
        for outcome in outcomes
        if outcome.row["threshold"] is not None
        and (not outcome.goal.positive or _beats_base_rate(outcome.row))
        and not _misses_goal(outcome)
    ]
    if not usable:
        return _advise_more_rows(name, outcomes)
    usual = (o for o in usable if o.goal.positive or o.goal.least == _USUAL_ACCURACY)
    chosen = next(usual, usable[0])
    goal = chosen.goal
    flags = [*(["--positive", goal.positive] if goal.positive else [])]
    flags += [f"--{goal.measure}", f"{goal.least:g}"]
    aim = f"{goal.least:.0%} {goal.measure}"
    if command := next_steps.command_to_apply(study, chosen.row, *flags, goal=goal):
        return f"Use {name} with the threshold for {aim}: {command}."
    flags += [*next_steps.flags_to_repeat(study, chosen.row), "--per-seed"]
    command = next_steps.command(study, "threshold", study.group(chosen.row), *flags)
    return f"Apply a run's threshold for {aim} where you serve {name}. {command} lists them."


def _advise_more_rows(name: str, outcomes: list[_GoalResult]) -> str:
    """Say how many rows the easiest goal takes. An accuracy above the usual gets no advice."""
    rows_needed = {
        outcome.goal: outcome.error.rows_needed
        for outcome in outcomes
        if isinstance(outcome.error, UnsupportedGoalError)
        and math.isfinite(outcome.error.rows_needed)
        and (outcome.goal.positive or outcome.goal.least <= _USUAL_ACCURACY)
    }
    if not rows_needed:
        return ""
    goal, rows = min(rows_needed.items(), key=lambda item: item[1])
    return (
        f"Label more rows if you need {goal.least:.0%} {goal.measure}: choosing that threshold for "
        f"{name} takes about {rows:,} rows in all."
    )
