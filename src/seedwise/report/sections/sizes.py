"""The score against the number of training rows, and whether more labels would help."""

from dataclasses import dataclass, replace

from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Columns, Finding, Section
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.main_set import on_main_set
from seedwise.results.fields import COUNT, Field
from seedwise.results.pairwise import CompareOptions
from seedwise.results.table import Record, Table, grouped, stacked
from seedwise.results.view import Group
from seedwise.tables import compare
from seedwise.wording import count, listing

_MAX_PANELS, _MAX_NAMED = 12, 6
_SMALL_GAIN = CompareOptions().difference  # what `compare` works out the seeds needed for
_LARGE_STEP = 1.5  # a smaller ratio of two sizes can show no gain even on a rising curve
_NEARLY_ALL = 0.9  # of the labelled rows


@dataclass(frozen=True)
class _LastStep:
    """A model's two largest sizes, with the table of `seedwise compare LARGER SMALLER`."""

    name: str  # of the model, without a size
    larger: Group
    smaller: Group
    table: Table


def section(study: Context) -> Section | None:
    def model_name(row: Record) -> str:
        return _name_without_size(study, study.group(row))

    rows = [row for row in study.scores if row.get("train_rows")]
    by_curve = grouped(rows, lambda row: (row["on"], model_name(row))).values()
    rows = [row for curve in by_curve for row in sorted(curve, key=lambda r: r["train_rows"])]
    if len({row["train_rows"] for row in rows}) < 2:
        return None
    styles = {model_name(row): study.row_style(row) for row in rows}  # of the largest size
    sets, panels = grouped(rows, lambda row: row["on"] + study.star(row)), []
    for on, results in list(sets.items())[:_MAX_PANELS]:
        curves = [
            [(row["train_rows"], replace(study.mark("", row), style=styles[name])) for row in curve]
            for name, curve in grouped(results, model_name).items()
        ]
        panels.append(charts.over_sizes(on, curves, "Training rows", study.axis, study.scale))
    caption = f"{study.axis} by the size of the training sample, with 95% intervals."
    note = study.star_note(rows) + charts.note_if_cut(_MAX_PANELS, len(sets), "sets")
    model = Column("Model", model_name, numeric=False)
    columns: Columns = [study.set_column, model, "train_rows", "mean", "sd", "ci_low", "ci_high"]
    frame = study.score_table.frame
    table = replace(study.score_table, frame=frame[frame["train_rows"].notna()])
    blocks: list[Block] = [
        "Each seed draws its own samples, and its larger samples contain its smaller ones. The "
        "intervals allow for which rows were drawn."
        if any(study.group(row).condition.has_seed_samples for row in rows)
        else "Larger samples contain the smaller ones, and every seed gets the same sample. So the "
        "intervals do not allow for which rows were drawn, which matters most at small sizes.",
        Figure("sizes", caption + note, panels, styles),
        study.table("sizes", caption, table, columns, rows, folded=True),
    ]
    steps = _last_steps(study, rows)
    blocks += [_last_steps_table(study, steps)] if steps else []
    return Section("sizes", "Training size", blocks, [_finding(study, steps)])


def _name_without_size(study: Context, group: Group) -> str:
    return study.condition_name(group.condition.key.model_without_size, group.condition.train)


def _last_steps(study: Context, rows: list[Record]) -> list[_LastStep]:
    """Compare each model's two largest sizes. The best model comes first."""
    steps, groups = {}, dict.fromkeys(map(study.group, rows))
    for name, sizes in grouped(groups, lambda group: _name_without_size(study, group)).items():
        sizes.sort(key=lambda group: group.condition.train_rows or 0)
        if len(sizes) > 1 and not study.subjects.is_trivial(sizes[-1]):
            table = compare.compare(study.query, sizes[-1].name, sizes[-2].name, CompareOptions())
            steps[sizes[-1]] = _LastStep(name, sizes[-1], sizes[-2], table)
    return [steps[larger] for larger in study.subjects.ranked(steps)]


def _last_steps_table(study: Context, steps: list[_LastStep]) -> Block:
    table = stacked([replace(s.table, frame=s.table.frame.assign(name=s.name)) for s in steps])
    columns: Columns = [
        study.set_column,
        Column("Model", lambda row: row["name"], numeric=False),
        Field("train_rows_b", "From rows", COUNT),
        Field("train_rows_a", "To rows", COUNT),
        replace(table.field("difference"), heading="Change"),
        "ci_low",
        "ci_high",
        replace(table.field("verdict"), heading="The larger is"),
    ]
    caption = (
        "The last step of each curve, as `seedwise compare` judges those two sizes. The section "
        "Comparisons adjusts for all pairs of models, and so can be more cautious."
    )
    return study.table("sizes-last-step", caption, table, columns)


def _finding(study: Context, steps: list[_LastStep]) -> Finding:
    """Give the verdict on each model's last step, and the next step for the best of them."""
    sentences, next_steps = [], []
    eligible = [step for step in steps if study.subjects.is_eligible(step.larger)]
    for step in eligible[:_MAX_NAMED]:
        rows = on_main_set(study, step.larger, step.table.records_with("ci_low"))
        sentence, next_step = _judge_step(study, step, rows[0] if rows else None)
        sentences.append(sentence)
        next_steps.append(next_step)
    if rest := [step.name for step in eligible[_MAX_NAMED:]]:
        sentences.append(f"The table has the last step of {listing(rest, most=_MAX_NAMED)}.")
    if not steps:
        sentences.append(
            "No model that reads the text was trained at two sizes, so this is unknown."
        )
    sentences += study.subjects.describe_failed([step.larger for step in steps])
    return Finding("Would more labels help?", sentences, next_step=next(iter(next_steps), ""))


def _judge_step(study: Context, step: _LastStep, row: Record | None) -> tuple[str, str]:
    """Return a sentence on the last step, and the next step or "". `row` is from `compare`."""
    before, after = (group.condition.train_rows or 0 for group in (step.smaller, step.larger))
    if study.subjects.has_failed(step.smaller):
        return (
            f"{step.name} failed to learn from {count(before, 'row')}, so the step to {after:,} "
            "does not show whether still more labels would help."
        ), ""
    if row is None:
        return f"For {step.name}, the step from {before:,} to {after:,} rows has no interval.", ""
    scale, is_better = study.scale, row["verdict"] == "better"
    change, low, high = (
        ("+" if row[name] > 0 else "") + scale.number(row[name])
        for name in ("difference", "ci_low", "ci_high")
    )
    level = f"{100 * (row.get('confidence') or 0.95):.5g}%"
    facts = (
        f"For {step.name} on {study.set_in_words(row)}, the step from {before:,} to {after:,} "
        f"training rows changes {study.measure} by {change}{scale.points} ({level} interval {low} "
        f"to {high})"
    )
    largest_gain = max(study.metric.sign * row[end] for end in ("ci_low", "ci_high"))
    if row["verdict"] == "worse":
        return f"{facts}, which is worse: there is no evidence that more labels help.", ""
    if largest_gain < _SMALL_GAIN and after >= _LARGE_STEP * before:
        verdict = "a small gain" if is_better else "a small gain at most"
        return f"{facts}, which is {verdict}: more labels would probably add little.", ""
    if is_better:
        sentence = f"{facts}, which is a gain: more labels would probably help."
        return sentence, _advise_more_rows(study, step)
    sentence = f"{facts}, which is inconclusive: it is unclear whether more labels would help."
    return sentence, _advise_on_power(study, step, row)


def _advise_more_rows(study: Context, step: _LastStep) -> str:
    """Advise new labels only if the largest size has used the labels that exist."""
    condition = step.larger.condition
    if training := study.catalog.training.get(condition.train or ""):
        rows = max([training.rows, *(note.source_rows or 0 for note in training.notes)])
        usable = rows * (1 - 1 / condition.folds) if condition.folds else rows
        if (condition.train_rows or 0) < _NEARLY_ALL * usable:
            return (
                f"Use the labels that you have before you label more: {condition.train} has "
                f"{count(rows, 'row')}, so put {rows} into the list `train_rows` of {step.name}."
            )
    return (
        f"Label more rows for {condition.train}, and put the new size into the list "
        f"`train_rows` of {step.name}."
    )


def _advise_on_power(study: Context, step: _LastStep, row: Record) -> str:
    """Say what would decide an inconclusive step."""
    if row["train_rows_a"] < _LARGE_STEP * row["train_rows_b"]:
        half = row["train_rows_a"] // 2
        return (
            f"Judge a larger step: put {half} into the list `train_rows` of {step.name}, and "
            "compare that size with the largest, using `seedwise compare`."
        )
    gain = study.scale.number(_SMALL_GAIN) + study.scale.points
    if needed := row["seeds_needed"]:
        advice = f"Add seeds: detecting a gain of {gain} takes about {needed:,} seeds."
        return advice if needed > min(row["seeds_a"], row["seeds_b"]) else ""
    sides = (step.larger, row["seeds_a"]), (step.smaller, row["seeds_b"])
    if any(seeds == 1 and not group.fixed for group, seeds in sides):
        return "Add seeds, since one run cannot show how much the sample and the seed matter."
    return (
        f"Score on more rows: {row['on']} is too small to detect a gain of {gain} reliably, with "
        "any number of seeds."
    )
