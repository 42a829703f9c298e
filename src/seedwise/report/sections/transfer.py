"""Trained on one set and scored on another."""

from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Finding, ReportTable, Section
from seedwise.report.charts import Tile
from seedwise.report.context import Context, defined, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.results.caveats import Kind
from seedwise.results.table import Record
from seedwise.tables import transfer


def section(study: Context) -> Section | None:
    if not any(row["train"] and not study.at_home(row) for row in study.scores):
        return None
    table = transfer.transfer(study.query)
    rows = [row for row in defined(table, "mean") if row["train"]]
    away = [row for row in rows if not study.at_home(row)]
    dropping = [row for row in away if row["drop_vs_source"] is not None]
    if not dropping and len(study.trains) < 2:
        return None
    for row in away:
        # The introduction says where there is no target.
        row["note"] = [note for note in row["note"] if note.kind is not Kind.NO_TARGET]
    columns = [
        Column.text("Model", "model"),
        Column.text("Trained on", "train"),
        study.where(),
        Column.score("Mean", "mean", study.scale),
        Column("On source", lambda row: _source(study, row)),
        Column.score("Drop from source", "drop_vs_source", study.scale),
        Column.interval("95% interval", "drop_vs_source_", scale=study.scale),
        Column.score("Drop from target", "drop_vs_target", study.scale),
        Column.interval("Its 95% interval", "drop_vs_target_", scale=study.scale),
    ]
    drop = "its drop" if study.metric.higher_is_better else "how much worse that is"
    caption = (
        f"{study.axis} on other sets, and {drop}{' in points' if study.scale.is_share else ''}. "
        "Drops are worked out before rounding."
    )
    if any(study.merged(row) or _merged_source(study, row) for row in away):
        caption += (
            " * Scored two-way, like the rest of its row: neutral and contradiction count as one "
            "answer."
        )
    blocks: list[Block] = [
        "The drop from source compares a score with the same runs' score on their own held-out "
        "data. The drop from target compares it with the same model trained on the other set, "
        "where the study has that. Sets differ in difficulty, so the first can be negative.",
        _figure(study),
        ReportTable("transfer", caption, table, columns, away),
    ]
    return Section("transfer", "Transfer", blocks, [_finding(study, dropping)] if dropping else [])


def _merged_source(study: Context, row: Record) -> bool:
    """Whether the score on the held-out data is a three-way set's, taken two-way."""
    source = study.view.held_out(study.group(row))
    return row["scoring"] == "two-way" and source is not None and len(source.labels) > 2


def _source(study: Context, row: Record) -> str:
    is_starred = row["source"] is not None and _merged_source(study, row)
    return study.scale.cell(row["source"]) + ("*" if is_starred else "")


def _figure(study: Context) -> Figure:
    """From the scores, whose cells are merged only where the model or the set is two-way."""
    rows = [row for row in study.scores if row["train"]]

    def cell(name: str, row: Record) -> Tile:
        return Tile(name, row["on"], row["mean"], study.star(row), study.at_home(row))

    if study.one_each:
        cells = [cell(f"{row['model']}@{row['train']}", row) for row in rows]
        panels = [charts.heat("", cells, "Model", "Scored on", study.scale)]
    else:
        panels = [
            charts.heat(
                model,
                [cell(row["train"], row) for row in own],
                "Trained on",
                "Scored on",
                study.scale,
            )
            for model, own in grouped(rows, lambda row: row["model"]).items()
        ]
    caption = (
        f"Mean {study.measure}{study.scale.unit} by training set and test set; darker is higher. "
        f"A frame marks the training set's own split.{merged_note(study, rows)}"
    )
    return Figure("transfer", caption, panels, columns=2)


def _finding(study: Context, rows: list[Record]) -> Finding:
    lead, row = "Does it hold on other data?", max(rows, key=lambda row: row["drop_vs_source"])
    if row["drop_vs_source"] <= 0:
        same = "No score on another set is worse than the same runs' on their own held-out data."
        return Finding(lead, [same])
    score = study.scale.score
    text = (
        f"{row['model']}, trained on {row['train']}, goes from {score(row['source'])} "
        f"on its held-out data to {score(row['mean'])} on {row['on']}"
    )
    text = f"The largest drop: {text}" if len(rows) > 1 else text
    low = row["drop_vs_source_ci_low"]
    text += "." if low is not None and low > 0 else ", which may be noise."
    if study.merged(row) or _merged_source(study, row):
        text += f" Both are scored two-way{_three_way(study, row)}."
    address = links.examples(study, row["on"], {study.name(row): "most-wrong"})
    return Finding.linked(lead, {text: address})


def _three_way(study: Context, row: Record) -> str:
    """The score on the held-out data that the rest of the report gives, if it is another."""
    group = study.group(row)
    source = study.view.held_out(group)
    if source is None:
        return ""
    usual = study.scale.score(study.view.result(group, source).mean(study.metric))
    return "" if usual == study.scale.score(row["source"]) else f"; three-way, the first is {usual}"
