"""HANS: its six groups, its subcases with what they mean, and their templates."""

from seedwise.render import numbers
from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Columns, ReportTable, Section, Special
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.sections import seeds, slices
from seedwise.results.fields import TEXT, Field
from seedwise.results.select import Query
from seedwise.results.slices import is_hans
from seedwise.results.table import Record, Table, grouped, regrouped, stacked
from seedwise.tables import agreement, hans, scores
from seedwise.wording import capital

_GROUP = ("heuristic", "label")
_SUBCASE, _TEMPLATE = Field("subcase", "Subcase", TEXT), Field("template", "Template", TEXT)
_MAX_COLUMNS = 8
_MAX_ROWS = 20
_INTRO = (
    "HANS (McCoy, Pavlick and Linzen 2019) tests three shortcuts: answering entailment because "
    "every word of the hypothesis is in the premise (lexical overlap), because the words are "
    "consecutive there (subsequence), or because they form a whole phrase of the premise "
    "(constituent). A model that takes a shortcut is right on the entailed half and wrong on the "
    "other. Guessing scores 50%."
)


def section(study: Context) -> Section | None:
    scored = {row["on"] for row in study.scores}
    names = [on for on, info in study.sets.items() if on in scored and is_hans(study.view, info)]
    blocks: list[Block] = []
    for number, on in enumerate(names, 1):
        prefix = "hans" if number == 1 else f"hans-{number}"
        blocks += [f"On {on}:"] if len(names) > 1 else []
        blocks += [*_group_blocks(study, prefix, on), *_subcase_blocks(study, prefix, on)]
    return Section("hans", "HANS", [_INTRO, *blocks]) if blocks else None


def scores_at(study: Context, on: str, level: hans.Level) -> Table:
    """Return the table of `seedwise hans` for one set, at one level of detail."""
    table = study.view.memoize(
        ("hans", on, level), lambda: hans.hans(Query(study.view, on=[on]), level=level)
    )
    return table.where("on", on)


def _group_title(row: Record) -> str:
    if "heuristic" not in row:
        return "All"
    return f"{capital(str(row['heuristic']).replace('_', ' '))}, {row['label']}"


def _result_key(row: Record) -> tuple[str, ...]:
    return row["model"], row["train"], row["recipe"], _group_title(row)


def _group_blocks(study: Context, prefix: str, on: str) -> list[Block]:
    """Return the figures and tables for the six groups: three heuristics by two labels."""
    table, query = scores_at(study, on, "cells"), Query(study.view, on=[on], by=_GROUP)
    rows = table.records_with("mean")
    drawn, note = study.subjects.keep_best(rows, _MAX_ROWS)
    cells = grouped(drawn, _group_title)
    # Entailed groups on the first line, as in the papers.
    cells = dict(sorted(cells.items(), key=lambda cell: cell[1][0]["label"]))
    runs = scores.run_scores(query)
    runs_by_key = grouped(runs.where("on", on).records_with("accuracy"), _result_key)
    pairs = agreement.seed_pairs(query)
    pairs_by_key = grouped(pairs.where("on", on).records_with("error_overlap"), _result_key)
    spreads, overlaps = [], []
    for title, cell in cells.items():
        marks = [
            seeds.mark_with_runs(study, r, runs_by_key[_result_key(r)], "accuracy") for r in cell
        ]
        spreads.append(charts.dots(title, marks, "Accuracy (%)", rule=0.5, whole=True))
        with_pairs = (pairs_by_key[key] for key in map(_result_key, cell) if key in pairs_by_key)
        if marks := [seeds.overlap_box(study, run_pairs) for run_pairs in with_pairs]:
            overlaps.append(charts.dots(title, marks, "Error overlap (%)", whole=True))

    part = Column("Group", _group_title, numeric=False)
    ordered = regrouped(rows, _group_title)
    total = scores_at(study, on, "total")
    both = stacked([table, total])
    columns: Columns = [part, *study.model_columns, "mean", "sd", "ci_low", "ci_high"]
    columns += ["template_ci_low", "template_ci_high"]
    caption = "Accuracy (%) on HANS."
    if both.records_with("template_ci_low"):
        caption += (
            " Its rows are made from few templates: the first interval is for more rows from "
            "these templates, the second for other templates like them."
        )
    blocks: list[Block] = [
        Figure(
            f"{prefix}-groups",
            "Accuracy on the groups of HANS: each run (small dots), and the mean with its 95% "
            f"interval. The dashed line is chance.{note}",
            spreads,
        ),
        ReportTable(
            f"{prefix}-groups", caption, both, columns, [*total.records_with("mean"), *ordered]
        ),
    ]
    if overlaps:
        caption = f"Error overlap in the groups of HANS, {seeds.BOXES}{note}"
        blocks.append(Figure(f"{prefix}-error-overlap", caption, overlaps))
    if agreeing := [row for row in ordered if row["raw_agreement"] is not None]:
        blocks.append(seeds.agreement_table(study, f"{prefix}-agreement", table, agreeing, [part]))
    return blocks


def _subcase_blocks(study: Context, prefix: str, on: str) -> list[Block]:
    table, templates = scores_at(study, on, "subcases"), scores_at(study, on, "templates")
    rows, left_out = study.subjects.keep_best(table.records_with("mean"), _MAX_COLUMNS)
    shown = list(grouped(rows, study.row_name))
    orders = _subcase_orders(study, rows)

    def table_row(results: list[Record]) -> Record:
        by_name = {study.row_name(row): row for row in results}
        return {**results[0], "scores": [_subcase_cell(study, by_name.get(name)) for name in shown]}

    template_records = [r for r in templates.records_with("mean") if study.row_name(r) in shown]
    by_subcase = grouped(template_records, lambda row: row["subcase"])

    def template_rows(subcase: str) -> list[Record]:
        return [*map(table_row, grouped(by_subcase[subcase], lambda row: row["template"]).values())]

    groups = {
        title: [
            table_row(results)
            | {"address": links.examples(study, on, within=("subcase", name))}
            | {"templates": template_rows(name)}
            | {"places": [order.index(name) for order in orders.values()]}
            for name, results in grouped(members, lambda row: row["subcase"]).items()
        ]
        for title, members in grouped(rows, _group_title).items()
    }
    spread = " ± SD over seeds" if any(row["sd"] is not None for row in rows) else ""
    has_mark = any(slices.is_below_chance(study, row) for row in [*rows, *template_records])
    caption = (
        f"Mean accuracy (%){spread} on each subcase, with an example (premise / hypothesis) and "
        "what a failure says about the model. Open a subcase for its templates."
        + (" ▼ marks an interval wholly below chance." if has_mark else "")
        + (f"{left_out} `seedwise hans` has all." if left_out else "")
    )
    values = {"caption": caption, "names": shown, "groups": groups, "orders": list(orders)}
    blocks: list[Block] = [Special("hans", values)]
    levels = [("subcases", table, table.field("name")), ("templates", templates, _TEMPLATE)]
    for level, level_table, name_field in levels:
        columns: Columns = [_SUBCASE, name_field, *study.model_columns, "mean", "sd", "min", "max"]
        columns += ["ci_low", "ci_high"]
        ordered = regrouped(level_table.records(), lambda row: row["subcase"])
        caption = f"Accuracy (%) on the {level} of HANS."
        blocks.append(
            ReportTable(f"{prefix}-{level}", caption, level_table, columns, ordered, paged=False)
        )
    return blocks


def _subcase_orders(study: Context, rows: list[Record]) -> dict[str, list[str]]:
    """Return the subcases in each order that a reader can choose. The models' orders come first."""
    by_subcase = grouped(rows, lambda row: str(row["subcase"]))
    keys = {
        f"{name}: lowest first": {row["subcase"]: row["mean"] for row in model_rows}
        for name, model_rows in grouped(rows, study.row_name).items()
    }
    if len(keys) > 1:
        means = {name: [row["mean"] for row in own] for name, own in by_subcase.items()}
        keys["widest gap between models"] = {name: min(m) - max(m) for name, m in means.items()}
    if any(row["sd"] for row in rows):
        keys["largest SD over seeds"] = {
            name: -max(row["sd"] or 0 for row in own) for name, own in by_subcase.items()
        }
    return {title: sorted(key, key=key.__getitem__) for title, key in keys.items()}


def _subcase_cell(study: Context, row: Record | None) -> Record | None:
    """Return one cell of the table of subcases, for the template `hans.html`."""
    if row is None:
        return None
    spread = "" if row["sd"] is None else f" ± {numbers.hundredths(row['sd'])}"
    return {
        "text": numbers.hundredths(row["mean"]) + spread,
        "share": round(row["mean"] * 100, 1),
        "colour": study.row_style(row).colour,
        "below": slices.is_below_chance(study, row),
    }
