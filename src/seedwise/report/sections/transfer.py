"""The scores of models on sets other than their training set."""

from seedwise.keys import ConditionKey
from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section
from seedwise.report.charts import Tile
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.caveats import Kind
from seedwise.results.table import Record, grouped
from seedwise.tables import transfer


def section(study: Context) -> Section | None:
    if not any(row["train"] and not study.is_own_set(row) for row in study.scores):
        return None
    table = transfer.transfer(study.query)
    rows = [row for row in table.records_with("mean") if row["train"]]
    on_other_sets = [row for row in rows if not study.is_own_set(row)]
    with_drop = [row for row in on_other_sets if row["drop_vs_source"] is not None]
    if not with_drop and len(study.trains) < 2:
        return None
    for row in on_other_sets:
        # The introduction says where there is no target.
        row["note"] = [note for note in row["note"] if note.kind is not Kind.NO_TARGET]
    columns: Columns = ["model", "train", study.set_column, "mean"]
    columns += [Column(table.field("source").heading, lambda row: _source_cell(study, row))]
    columns += ["drop_vs_source", "drop_vs_source_ci_high", "drop_vs_target"]
    columns += ["drop_vs_target_ci_high"]
    drop = "its drop" if study.metric.higher_is_better else "how much worse that is"
    caption = (
        f"{study.axis} on other sets, and {drop}{' in points' if study.scale.is_share else ''}. "
        "Drops are worked out before rounding."
    )
    if any(study.is_merged(row) or _is_source_merged(study, row) for row in on_other_sets):
        caption += (
            " * Scored two-way, like the rest of its row: neutral and contradiction count as one "
            "answer."
        )
    blocks: list[Block] = [
        "The drop from source compares a score with the same runs' score on their own held-out "
        "data. The drop from target compares it with the same model trained on the other set, "
        "where the study has that. Sets differ in difficulty, so the first can be negative.",
        _heat_maps(study),
        ReportTable("transfer", caption, table, columns, on_other_sets, study.scale),
    ]
    return Section(
        "transfer", "Transfer", blocks, [_finding(study, with_drop)] if with_drop else []
    )


def _is_source_merged(study: Context, row: Record) -> bool:
    """Return whether the model's held-out split is three-way and was scored two-way here."""
    source = study.view.held_out(study.group(row))
    return row["scoring"] == "two-way" and source is not None and len(source.labels) > 2


def _source_cell(study: Context, row: Record) -> str:
    is_starred = row["source"] is not None and _is_source_merged(study, row)
    return study.scale.cell(row["source"]) + ("*" if is_starred else "")


def _heat_maps(study: Context) -> Figure:
    """Draw the results of `scores`, which merge classes only if the model or set is two-way."""
    rows = [row for row in study.scores if row["train"]]

    def cell(name: str, row: Record) -> Tile:
        return Tile(name, row["on"], row["mean"], study.star(row), study.is_own_set(row))

    if study.has_one_train_each:
        cells = [cell(str(ConditionKey(row["model"], row["train"])), row) for row in rows]
        panels = [charts.heat("", cells, "Model", "Scored on", study.scale)]
    else:
        panels = []
        for model, results in grouped(rows, lambda row: row["model"]).items():
            cells = [cell(row["train"], row) for row in results]
            panels.append(charts.heat(model, cells, "Trained on", "Scored on", study.scale))
    caption = (
        f"Mean {study.measure}{study.scale.unit} by training set and test set; darker is higher. "
        f"A frame marks the training set's own split.{study.star_note(rows)}"
    )
    return Figure("transfer", caption, panels, columns=2)


def _finding(study: Context, rows: list[Record]) -> Finding:
    """State the largest drop from held-out data to another set."""
    question, row = "Does it hold on other data?", max(rows, key=lambda row: row["drop_vs_source"])
    if row["drop_vs_source"] <= 0:
        same = "No score on another set is worse than the same runs' on their own held-out data."
        return Finding(question, [same])
    score = study.scale.score
    text = (
        f"{row['model']}, trained on {row['train']}, goes from {score(row['source'])} "
        f"on its held-out data to {score(row['mean'])} on {row['on']}"
    )
    text = f"The largest drop: {text}" if len(rows) > 1 else text
    low = row["drop_vs_source_ci_low"]
    text += "." if low is not None and low > 0 else ", which may be noise."
    if study.is_merged(row) or _is_source_merged(study, row):
        text += f" Both are scored two-way{_three_way_note(study, row)}."
    address = links.examples(study, row["on"], {study.row_name(row): "most-wrong"})
    return Finding.linked(question, {text: address})


def _three_way_note(study: Context, row: Record) -> str:
    """Give the three-way score on the held-out split, if that differs from the two-way one."""
    group = study.group(row)
    source = study.view.held_out(group)
    if source is None:
        return ""
    usual = study.scale.score(study.view.result(group, source).mean(study.metric))
    return "" if usual == study.scale.score(row["source"]) else f"; three-way, the first is {usual}"
