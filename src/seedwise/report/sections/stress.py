"""The drop in score under edits that keep the meaning."""

from seedwise.report import charts
from seedwise.report.blocks import Block, Columns, Finding, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.table import Record, grouped
from seedwise.tables import stress
from seedwise.tables.stress import describe_edits, select_stress_tests

_MAX_PANELS = 12


def section(study: Context) -> Section | None:
    if not (tests := select_stress_tests(study.query)):
        return None
    table = stress.stress(study.query)
    if not (rows := study.sorted_by_set(table.records_with("drop"))):
        return None
    columns: Columns = [*study.result_columns, "stress", "base", "mean", "drop"]
    columns += ["drop_ci_low", "drop_ci_high", "flipped"]
    caption = f"{study.axis} before and after each edit, and how much worse the second is."
    blocks: list[Block] = [
        "A stress test edits each row in a way that keeps its label, so an answer should not "
        f"change. Here {describe_edits(tests)} Each run is set against itself on the same rows.",
        _drops_figure(study, rows),
        study.table("stress", caption, table, columns, rows),
    ]
    finding = Finding("Do harmless edits break it?", [_describe_largest_drop(study, rows)])
    return Section("stress", "Stress tests", blocks, [finding])


def _drops_figure(study: Context, rows: list[Record]) -> Figure:
    def mark(row: Record) -> Mark:
        ends = {"ci_low": row["drop_ci_low"], "ci_high": row["drop_ci_high"]}
        row_label = (
            row["stress"] if study.has_one_train_each else f"{row['stress']}, {study.row_name(row)}"
        )
        return study.mark(row_label + study.star(row), row | ends | {"mean": row["drop"]})

    sets, scale = grouped(rows, lambda row: str(row["on"])), study.scale
    axis = f"Drop in {study.measure}" + (" (points)" if scale.is_share else "")
    if not study.metric.higher_is_better:
        axis = f"Rise in {study.measure}"
    width = charts.WIDE if len(sets) == 1 else charts.NARROW
    panels = [
        charts.dots(on, [*map(mark, results)], axis, width=width, rule=0, signed=True, scale=scale)
        for on, results in list(sets.items())[:_MAX_PANELS]
    ]
    caption = "What each edit costs, with 95% intervals. The dashed line is no change."
    caption += " Each panel has its own scale." if len(panels) > 1 else ""
    caption += charts.note_if_cut(_MAX_PANELS, len(sets), "sets")
    return Figure("stress", caption + study.star_note(rows), panels, study.legend(rows), 2)


def _describe_largest_drop(study: Context, rows: list[Record]) -> str:
    row = max(rows, key=lambda row: row["drop"])
    if row["drop"] <= 0:
        return "No edit makes a score worse."
    before, after = (study.scale.score(row[name]) for name in ("base", "mean"))
    most = f", the largest of {len(rows):,} drops" if len(rows) > 1 else ""
    doubt = "" if (row["drop_ci_low"] or 0) > 0 else " That may be noise."
    return (
        f"The {row['stress']} test takes {study.row_name(row)} from {before} to {after} on "
        f"{row['on']}{most}.{doubt}"
    )
