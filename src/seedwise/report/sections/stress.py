"""The drop in score, and the answers that flip, under edits that keep the meaning."""

from collections.abc import Callable

from seedwise.render.numbers import PERCENT
from seedwise.report import charts, links, next_steps
from seedwise.report.blocks import Block, Column, Columns, Finding, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.table import Record, grouped
from seedwise.results.view import Group, on_name
from seedwise.tables import stress
from seedwise.tables.stress import describe_edits, select_stress_tests
from seedwise.wording import capital

_MAX_PANELS, _MAX_MODELS = 12, 10


def section(study: Context) -> Section | None:
    if not (tests := select_stress_tests(study.query)):
        return None
    table = stress.stress(study.query)
    if not (rows := study.sorted_by_set(table.records_with("drop"))):
        return None
    edited = {(t.group, on_name(t.source), t.name): on_name(t.edited) for t in tests}

    def link(row: Record) -> str | None:
        on = edited[study.group(row), row["on"], row["stress"]]
        return (
            links.examples(study, on, {study.row_name(row): "flipped"}) if row["flipped"] else None
        )

    columns: Columns = [*study.result_columns, "stress", "base", "mean", "drop", "drop_ci_low"]
    columns += ["drop_ci_high", Column.from_field(table.field("flipped"))._replace(link=link)]
    caption = (
        f"{study.axis} before and after each edit, the drop between the two, and the share of "
        "answers that change, for better or worse."
    )
    # A model that failed or reads no text keeps its answers, and would look the most robust.
    eligible = [row for row in rows if study.subjects.is_eligible(row)]
    blocks: list[Block] = [
        "A stress test edits each row in a way that keeps its label, so an answer should not "
        f"change. Here {describe_edits(tests)} Each run is compared with itself on the same rows.",
        *([_drops_figure(study, eligible, len(eligible) < len(rows))] if eligible else []),
        study.table("stress", caption, table, columns, rows),
    ]
    return Section("stress", "Stress tests", blocks, [_finding(study, rows, link)])


def _drops_figure(study: Context, rows: list[Record], has_others: bool) -> Figure:
    def mark(row: Record) -> Mark:
        ends = {"ci_low": row["drop_ci_low"], "ci_high": row["drop_ci_high"]}
        row_label = (
            row["stress"] if study.has_one_train_each else f"{row['stress']}, {study.row_name(row)}"
        )
        return study.mark(row_label + study.star(row), row | ends | {"mean": row["drop"]})

    rows, left_out = study.subjects.keep_best(rows, _MAX_MODELS)
    sets, scale = grouped(rows, lambda row: str(row["on"])), study.scale
    axis = f"Drop in {study.measure}" + (" (points)" if scale.is_share else "")
    if not study.metric.higher_is_better:
        axis = f"Rise in {study.measure}"
    panels = [
        charts.dots(on, [*map(mark, results)], axis, rule=0, signed=True, scale=scale)
        for on, results in list(sets.items())[:_MAX_PANELS]
    ]
    caption = "What each edit costs, with 95% intervals. The dashed line is no change."
    caption += " Each panel has its own scale." if len(panels) > 1 else ""
    caption += charts.note_if_cut(_MAX_PANELS, len(sets), "sets") + left_out
    caption += " Models that failed to learn or read no text are only in the table." * has_others
    return Figure("stress", caption + study.star_note(rows), panels, study.legend(rows), 2)


def _finding(study: Context, rows: list[Record], link: Callable[[Record], str | None]) -> Finding:
    """State the largest drop and the most flips of the best model, and of the baseline."""
    sentences: dict[str, str | None] = {}
    next_step = ""
    for group, tests in grouped(study.subjects.main(rows), study.subjects.group).items():
        name = study.group_name(group)
        most_flips = max(tests, key=lambda row: (row["flipped"], row["drop"]))
        largest_drop = max(tests, key=lambda row: (_is_clear_drop(row), row["drop"]))
        if not most_flips["flipped"] and not _is_clear_drop(largest_drop):
            sentences[f"No edit changes an answer of {name}."] = None
            continue
        sentences[_describe_drop(study, largest_drop, len(tests))] = None
        if most_flips["flipped"]:
            sentences[_describe_flips(study, most_flips, len(tests))] = link(most_flips)
            next_step = next_step or _advise_reading(study, group, most_flips)
    failed = study.subjects.describe_failed(rows) if sentences else study.subjects.why_none(rows)
    sentences |= dict.fromkeys(failed)
    return Finding.linked("Do harmless edits change the answers?", sentences, next_step)


def _is_clear_drop(row: Record) -> bool:
    return bool((row["drop_ci_low"] or 0) > 0)


def _describe_drop(study: Context, row: Record, tests: int) -> str:
    """Describe a model's largest drop, among those whose interval is above 0 if there are any."""
    scale, name = study.scale, study.row_name(row)
    before, after = (scale.score(row[field]) for field in ("base", "mean"))
    effect = (
        f"the {row['stress']} test takes the {study.measure} of {name} on "
        f"{study.set_in_words(row)} from {before} to {after}"
    )
    if row["drop_ci_low"] is None:
        return f"{capital(effect)}, with no interval."
    low, high = (scale.number(row[end]) for end in ("drop_ci_low", "drop_ci_high"))
    effect += f" (95% interval of the drop: {low} to {high}{scale.points})"
    if not _is_clear_drop(row):
        return f"No drop is significant{'. At worst,' if tests > 1 else ':'} {effect}."
    among = f" That is the largest clear drop in {tests:,} tests." if tests > 1 else ""
    return f"{capital(effect)}.{among}"


def _describe_flips(study: Context, row: Record, tests: int) -> str:
    most = f", the most in {tests:,} tests" if tests > 1 else ""
    return (
        f"The {row['stress']} test changes {PERCENT.score(row['flipped'])} of the answers of "
        f"{study.row_name(row)} on {study.set_in_words(row)}{most}."
    )


def _advise_reading(study: Context, group: Group, row: Record) -> str:
    info = study.sets.get(row["on"])
    if info is None or not info.has_text:
        return ""
    flags = "--on", next_steps.stored_set(study, info), "--examples"
    command = next_steps.command(study, "stress", group, *flags)
    return f"Read the rows whose answer changed, with both texts: {command}."
