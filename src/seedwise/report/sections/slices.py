"""Accuracy by each set's own columns, such as Breaking NLI's categories, and by gold label."""

import re
from dataclasses import dataclass, replace

from seedwise.render.numbers import PERCENT
from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Columns, ReportTable, Section
from seedwise.report.charts import Panel, Tile
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.fields import EXAMPLES, SET_COLUMN, TEXT, Field
from seedwise.results.select import Query
from seedwise.results.slices import is_hans
from seedwise.results.table import Record, Table, grouped, regrouped, stacked
from seedwise.tables import scores
from seedwise.wording import listing

_MAX_COLUMNS = 4  # for each set
_MAX_MARKS_PER_SLICE = 4
_MAX_GROUPS = 16
_MAX_SLICES = 20  # in a panel


@dataclass(frozen=True)
class SlicedScores:
    """The scores on one set, for each value of one column."""

    on: str
    column: str
    table: Table
    rows: list[Record]  # those with a mean. Each gains "column", and "slice": its value as text


def chance(study: Context, row: Record) -> float:
    """Return the accuracy of guessing evenly among the labels."""
    return 0.5 if row["scoring"] == "two-way" else 1 / len(study.sets[row["on"]].labels)


def is_below_chance(study: Context, row: Record) -> bool:
    known = row["ci_high"] is not None and len(study.sets[row["on"]].labels) > 1
    return known and row["ci_high"] < chance(study, row)


def examples_link(study: Context, row: Record, outcome: links.Outcome | None = None) -> str | None:
    """Link to a slice's examples, or to those on which the row's model has this outcome."""
    models = {study.row_name(row): outcome} if outcome else {}
    return links.examples(study, row["on"], models, (row["column"], row["slice"]))


def score_slices(study: Context) -> list[SlicedScores]:
    """Score every set by its slice columns and by label. HANS has a separate section."""

    def score_column(on: str, column: str) -> SlicedScores:
        # A set's name also selects its earlier versions, which are other sets.
        table = scores.scores(Query(study.view, on=[on], by=[column])).where("on", on)
        rows = table.records_with("mean")
        (name,) = table.names_with_kind(SET_COLUMN)  # the user's name, which a field may have too
        for row in rows:
            row["slice"] = links.slice_name(row.pop(name))
            row["column"] = column
        return SlicedScores(on, column, table, rows)

    def score_all_columns() -> list[SlicedScores]:
        return [
            score_column(on, column)
            for on in dict.fromkeys(row["on"] for row in study.scores)
            if not is_hans(study.view, info := study.sets[on])
            for column in [*study.slice_columns(info)[:_MAX_COLUMNS], "label"]
        ]

    return study.view.memoize("report slices", score_all_columns)


def section(study: Context) -> Section | None:
    all_sliced = score_slices(study)
    if not all_sliced:
        return None
    blocks: list[Block] = [
        "A set's total can hide kinds of example on which a model fails. Small slices have wide "
        "intervals, and among many slices a few look extreme by luck."
        + (
            " In the tables, click a number of examples to list those examples."
            if study.has_examples
            else ""
        )
    ]
    taken: set[str] = set()
    for sliced in (part for part in all_sliced if part.column != "label"):
        name = _unique_file_name(f"slices-{sliced.on}-{sliced.column}", taken)
        what = f"on {sliced.on} by {sliced.column}"
        rows, left_out = _rows_to_draw(study, sliced.rows)
        panel, note, dotted = _panel(study, replace(sliced, rows=rows), "")
        legend = study.legend(rows) if dotted else None
        if _has_overlapping_slices(study, sliced):
            what += ", where an example counts under each of its tags"
        blocks.append(Figure(name, f"Mean accuracy {what}. {note}{left_out}", [panel], legend))
        blocks.append(_slice_table(study, name, f"Accuracy (%) {what}.", [sliced]))
    by_label = [part for part in all_sliced if part.column == "label"]
    rows, left_out = _rows_to_draw(study, [row for part in by_label for row in part.rows])
    by_set = grouped(rows, lambda row: row["on"])
    drawn = [replace(part, rows=by_set[part.on]) for part in by_label]
    panels, notes, dots = zip(*(_panel(study, s, s.on) for s in drawn), strict=True)
    caption = f"Mean accuracy on each gold label. {max(notes, key=len)}{left_out}"
    legend = study.legend(rows) if any(dots) else None
    blocks.append(Figure("labels", caption, panels, legend, 3 if all(dots) else 2))
    blocks.append(_slice_table(study, "labels", "Accuracy (%) on each gold label.", by_label))
    for on in dict.fromkeys(sliced.on for sliced in all_sliced):
        if others := study.slice_columns(study.sets[on])[_MAX_COLUMNS:]:
            blocks.append(
                f"Not shown for {on}: {listing(others)}. `seedwise scores --by` has them."
            )
    return Section("slices", "Slices", blocks)


def _has_overlapping_slices(study: Context, sliced: SlicedScores) -> bool:
    sizes = {row["slice"]: row["examples"] for row in sliced.rows}
    return bool(sum(sizes.values()) > study.sets[sliced.on].labelled)


def _unique_file_name(text: str, taken: set[str]) -> str:
    name = plain = re.sub(r"[^a-z0-9]+", "-", text.lower())[:80].strip("-")
    while name in taken:
        name = f"{plain}-{len(taken) + len(name)}"
    taken.add(name)
    return name


def _rows_to_draw(study: Context, rows: list[Record]) -> tuple[list[Record], str]:
    """Keep each set's best models and hardest slices. Also return a caption's note on the rest."""
    rows, note = study.subjects.keep_best_on_each_set(rows, _MAX_GROUPS)
    kept = []
    for on, on_set in grouped(rows, lambda row: str(row["on"])).items():
        best = next(iter(grouped(study.subjects.ranked(on_set), study.group).values()))
        if len(best) > _MAX_SLICES:
            hardest = {r["slice"] for r in sorted(best, key=lambda r: r["mean"])[:_MAX_SLICES]}
            on_set = [row for row in on_set if row["slice"] in hardest]
            note += (
                f" Of the {len(best)} slices on {on}, these are the {_MAX_SLICES} on which "
                f"{study.row_name(best[0])} is least accurate; the table has all."
            )
        kept += on_set
    return kept, note


def _panel(study: Context, sliced: SlicedScores, title: str) -> tuple[Panel, str, bool]:
    """Draw a dot plot or a heat map. Also return a caption's note, and whether it is a dot plot."""
    rows, note = sliced.rows, "Brackets hold the number of examples."
    names = list(grouped(rows, study.row_name))
    by_name = grouped(rows, lambda row: f"{charts.label(row['slice'], 60)} ({row['examples']:,})")
    if len(by_name) < len({row["slice"] for row in rows}):  # long values that shorten alike
        by_name = grouped(rows, lambda row: f"{row['slice']} ({row['examples']:,})")
    order = list(by_name)
    if sliced.column != "label":
        order.sort(key=lambda name: sum(row["mean"] for row in by_name[name]) / len(by_name[name]))
    placed = [(name, row) for name in order for row in by_name[name]]
    if (
        not study.has_one_train_each
        or len(names) > _MAX_MARKS_PER_SLICE
        or any(map(study.is_merged, rows))
    ):
        cells = [Tile(k, study.row_name(r), r["mean"], study.star(r)) for k, r in placed]
        panel = charts.heat(title, cells, charts.label(sliced.column), "Model")
        return panel, note + study.star_note(rows), False
    marks = [study.mark(name, row) for name, row in placed]
    rule = chance(study, rows[0]) if len(study.sets[sliced.on].labels) > 1 else None
    panel = charts.dots(title, marks, "Accuracy (%)", rule=rule, whole=True)
    return panel, f"{note} Lines are 95% intervals, and the dashed line is chance.", True


def _slice_table(study: Context, name: str, caption: str, parts: list[SlicedScores]) -> ReportTable:
    table = stacked([part.table for part in parts])
    rows = regrouped((r for part in parts for r in part.rows), lambda r: (r["on"], r["slice"]))
    examples = Column.from_field(EXAMPLES)._replace(link=lambda row: examples_link(study, row))
    columns: Columns = [study.set_column, Field("slice", "Slice", TEXT), *study.model_columns]
    columns += [examples, "mean", "sd", Column.range_of_runs(), "ci_low", "ci_high"]
    return study.table(name, caption, table, columns, rows, PERCENT, folded=True)
