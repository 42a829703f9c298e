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

_MEANINGS = {
    "drop_vs_source": "The source is the same runs' score on their own held-out data.",
    "drop_vs_target": "The target is the score of the same model trained on the other set, where "
    "the study has that.",
}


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
        # An empty cell says that there is no target.
        row["note"] = [note for note in row["note"] if note.kind is not Kind.NO_TARGET]
    columns: Columns = ["model", "train", study.set_column, "mean"]
    columns += [Column(table.field("source").heading, lambda row: _source_cell(study, row))]
    columns += ["drop_vs_source", "drop_vs_source_ci_high", "drop_vs_target"]
    columns += ["drop_vs_target_ci_high"]
    caption = f"{study.axis} on other sets."
    if with_drop or any(row["drop_vs_target"] is not None for row in on_other_sets):
        caption += (
            " A drop is how much worse this score "
            f"is{', in points' if study.scale.is_share else ''}, computed before rounding."
        )
    if any(study.is_merged(row) or _is_source_merged(study, row) for row in on_other_sets):
        caption += (
            " * Scored two-way, like the rest of its row: neutral and contradiction count as one "
            "answer."
        )
    blocks: list[Block] = [
        "A model is often worse on other data than on the held-out part of its training set. Sets "
        "differ in difficulty, so a drop can also be negative.",
        _heat_maps(study),
        ReportTable("transfer", caption, table, columns, on_other_sets, study.scale).explained(
            _MEANINGS
        ),
    ]
    return Section("transfer", "Transfer", blocks, [_finding(study, with_drop)])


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
        f"Mean {study.measure}{study.scale.unit} by training set and test set; darker is higher. A "
        f"frame marks the data set that a model was trained on.{study.star_note(rows)}"
    )
    return Figure("transfer", caption, panels, columns=2)


def _finding(study: Context, rows: list[Record]) -> Finding:
    """State each main model's largest drop from its held-out data to another set."""
    question = "Does it hold on other data?"
    if not rows:
        unknown = "No drop can be computed, since no model has scores on its own held-out data."
        return Finding(
            question,
            [unknown],
            next_step="Score each model on a held-out split of its training set too.",
        )
    if not (by_model := grouped(study.subjects.main(rows), study.row_name)):
        return Finding(question, study.subjects.why_none(rows))
    sentences: dict[str, str | None] = {}
    largest = [max(drops, key=lambda row: row["drop_vs_source"]) for drops in by_model.values()]
    for (name, drops), row in zip(by_model.items(), largest, strict=True):
        address = links.examples(study, row["on"], {name: "most-wrong"})
        sentences[_describe_drop(study, row, len(drops))] = (
            address if row["drop_vs_source"] > 0 else None
        )
    return Finding.linked(question, sentences, _next_step(study, largest[0]))


def _is_beyond_noise(row: Record, drop: str) -> bool:
    return bool((row[f"{drop}_ci_low"] or 0) > 0)


def _describe_drop(study: Context, row: Record, sets: int) -> str:
    """Describe the largest of a model's drops to `sets` other sets."""
    model, score = f"{row['model']}, trained on {row['train']},", study.scale.score
    if row["drop_vs_source"] <= 0:
        other = "any other set" if sets > 1 else row["on"]
        return f"{model} scores no worse on {other} than on its held-out data."
    text = (
        f"{model} goes from {score(row['paired_source'])} on its held-out data to "
        f"{score(row['paired_mean'])} on {row['on']}"
    )
    text += f", its largest drop among {sets} other sets." if sets > 1 else "."
    text += "" if _is_beyond_noise(row, "drop_vs_source") else " That drop may be due to chance."
    if study.is_merged(row) or _is_source_merged(study, row):
        text += f" Both are scored two-way{_three_way_note(study, row)}."
    return text


def _next_step(study: Context, row: Record) -> str:
    if not _is_beyond_noise(row, "drop_vs_source"):
        return ""
    condition = f"If your data resembles {row['on']},"
    if _is_beyond_noise(row, "drop_vs_target"):
        target = study.scale.score(row["target"])
        return f"{condition} train on that set, after which {row['model']} scores {target} there."
    if row["target"] is not None:
        return (
            f"{condition} expect the worse score. There is no clear evidence that training on that "
            "set helps."
        )
    return f"{condition} expect the worse score, and try training on rows of that kind."


def _three_way_note(study: Context, row: Record) -> str:
    """Give the three-way score on the held-out split, if that differs from the two-way one."""
    group = study.group(row)
    source = study.view.held_out(group)
    if source is None:
        return ""
    usual = study.scale.score(study.view.result(group, source).mean(study.metric))
    return "" if usual == study.scale.score(row["source"]) else f"; three-way, the first is {usual}"
