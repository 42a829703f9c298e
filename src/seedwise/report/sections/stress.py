"""What edits that keep the meaning cost."""

from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Finding, ReportTable, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context, defined, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.results.table import Record
from seedwise.tables import stress

_MOST_PANELS = 12


def section(study: Context) -> Section | None:
    if not (tests := stress.selected(study.query)):
        return None
    table = stress.stress(study.query)
    if not (rows := study.by_set(defined(table, "drop"))):
        return None
    scale = study.scale
    columns = [
        study.where(),
        *study.who(),
        Column.text("Stress test", "stress"),
        Column.score("Plain", "base", scale),
        Column.score("Edited", "mean", scale),
        Column.score("Drop", "drop", scale),
        Column.interval(prefix="drop_", scale=scale),
        Column.percent("Answers changed (%)", "flipped"),
    ]
    caption = f"{study.axis} before and after each edit, and how much worse the second is."
    blocks: list[Block] = [
        "A stress test edits each row in a way that keeps its label, so an answer should not "
        f"change. Here {stress.edits(tests)} Each run is set against itself on the same rows.",
        _figure(study, rows),
        ReportTable("stress", caption + merged_note(study, rows), table, columns, rows),
    ]
    finding = Finding("Do harmless edits break it?", [_sentence(study, rows)])
    return Section("stress", "Stress tests", blocks, [finding])


def _figure(study: Context, rows: list[Record]) -> Figure:
    def mark(row: Record) -> Mark:
        ends = {"ci_low": row["drop_ci_low"], "ci_high": row["drop_ci_high"]}
        place = row["stress"] if study.one_each else f"{row['stress']}, {study.name(row)}"
        return study.mark(place + study.star(row), row | ends | {"mean": row["drop"]})

    sets, scale = grouped(rows, lambda row: str(row["on"])), study.scale
    axis = f"Drop in {study.measure}" + (" (points)" if scale.is_share else "")
    if not study.metric.higher_is_better:
        axis = f"Rise in {study.measure}"
    width = charts.WIDE if len(sets) == 1 else charts.NARROW
    panels = [
        charts.dots(on, [*map(mark, own)], axis, width=width, rule=0, signed=True, scale=scale)
        for on, own in list(sets.items())[:_MOST_PANELS]
    ]
    caption = "What each edit costs, with 95% intervals. The dashed line is no change."
    caption += " Each panel has its own scale." if len(panels) > 1 else ""
    caption += f" The first {_MOST_PANELS} of {len(sets)} sets." if len(sets) > len(panels) else ""
    return Figure("stress", caption + merged_note(study, rows), panels, study.legend(rows), 2)


def _sentence(study: Context, rows: list[Record]) -> str:
    row = max(rows, key=lambda row: row["drop"])
    if row["drop"] <= 0:
        return "No edit makes a score worse."
    before, after = (study.scale.score(row[name]) for name in ("base", "mean"))
    most = f", the largest of {len(rows):,} drops" if len(rows) > 1 else ""
    doubt = "" if (row["drop_ci_low"] or 0) > 0 else " That may be noise."
    return (
        f"The {row['stress']} test takes {study.name(row)} from {before} to {after} on "
        f"{row['on']}{most}.{doubt}"
    )
