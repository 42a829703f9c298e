"""Each prompt of a prompted model: its wording, its score, and what an endpoint's replies cost."""

import pandas as pd

from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, ReportTable, Section
from seedwise.report.context import Context, defined, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.results import slices
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, stacked
from seedwise.spec.prompts import Prompt
from seedwise.tables import scores

_MOST_PANELS = 12
_COUNTS = {
    "unanswered": "No answer",
    "from_text": "No probabilities",
    "prompt_tokens": "Tokens sent",
    "completion_tokens": "Tokens received",
}


def section(study: Context) -> Section | None:
    rows = [row for row in study.scores if study.group(row).is_prompted]
    if not rows:
        return None
    blocks: list[Block] = [
        "For a prompted model, the wording and the choice of examples play the seed's part: a run "
        "is one prompt with one draw of examples. The best prompt here is flattered by having "
        "been picked on these rows. Any language model may have seen these sets in its training."
    ]
    if any(row["train"] for row in rows):
        blocks.append("Where it is said to be trained on a set, its examples come from that set.")
    blocks += _scores(study, rows)
    blocks += [_wording(study, rows), *_class_lists(study, rows)]
    if served := [usage for row in rows if (usage := _usage(study, row))]:
        columns = [study.where(), *study.who(), Column.text("Served as", "served_as")]
        columns += [Column.whole(heading, name) for name, heading in _COUNTS.items()]
        caption = "Endpoints' replies, summed over runs. One with no answer counts as wrong."
        blocks.append(ReportTable("replies", caption, _table(served), columns))
    return Section("prompts", "Prompts", blocks)


def _table(rows: list[Record]) -> Table:
    return Table(pd.DataFrame(rows, dtype=object))


def _scores(study: Context, rows: list[Record]) -> list[Block]:
    tables, records = [], []
    for on, own in grouped(rows, lambda row: str(row["on"])).items():
        models = list(dict.fromkeys(row["model"] for row in own))
        by = slices.prompt_column(study.view, study.sets[on])
        query = Query(study.view, [on], models, by=[by], metric=study.metric)
        tables.append(table := scores.scores(query).where("on", on))
        records += [row | {"number": row[table.verbatim[0]]} for row in defined(table, "mean")]
    results = grouped(records, lambda row: f"{study.name(row)} on {row['on']}")
    panels = []
    for title, own in list(results.items())[:_MOST_PANELS]:
        marks = [study.mark(f"prompt {row['number']}", row) for row in own]
        panels.append(charts.dots(title, marks, study.axis, width=charts.NARROW, scale=study.scale))
    caption = f"Each prompt's {study.measure}, with 95% intervals." + merged_note(study, records)
    note = " Each panel has its own scale." if len(panels) > 1 else ""
    note += f" The first {_MOST_PANELS} of {len(results)}." if len(results) > _MOST_PANELS else ""
    columns = [
        study.where(),
        *study.who(),
        Column.whole("Prompt", "number"),
        Column.whole("Runs", "seeds"),
        Column.score(study.axis, "mean", study.scale),
        Column.interval(scale=study.scale),
        Column.percent("Probability on the answers, %", "answer_mass"),
    ]
    return [
        Figure("prompts", caption + note, panels),
        ReportTable("prompts", caption, stacked(tables), columns, records, folded=True),
    ]


def _wording(study: Context, rows: list[Record]) -> ReportTable:
    """Models that were asked alike share a line."""
    askers: dict[tuple[int | None, str, str], dict[str, None]] = {}
    for row in rows:
        for entry in study.group(row).runs:
            if (record := study.view.record(entry)) and record.prompting:
                form = record.prompting.form_for(study.sets[row["on"]].labels)
                line = entry.prompt, form.text, _answers(form)
                askers.setdefault(line, {})[study.name(row)] = None
    lines = [
        {"models": ", ".join(names), "prompt": number, "text": text, "answers": answers}
        for (number, text, answers), names in askers.items()
    ]
    columns = [
        Column.text("Models", "models"),
        Column.whole("Prompt", "prompt"),
        Column("Text", lambda line: numbers.plain(line["text"].replace("\n", " ¶ ")), False),
        Column.text("Answers", "answers"),
    ]
    return ReportTable("wording", "The prompts. ¶ is a line break.", _table(lines), columns)


def _answers(form: Prompt) -> str:
    if form.names_classes:
        return f"The names of the {len(form.classes):,} classes"
    return ", ".join(f"{form.answers[label]} ({label})" for label in form.classes)


def _class_lists(study: Context, rows: list[Record]) -> list[Block]:
    """What stood in the place of {classes}."""
    lines: dict[tuple[str, ...], None] = {}
    for row in rows:
        for record in study.records(study.group(row))[:1]:
            assert record.prompting is not None
            info = study.sets[row["on"]]
            form = record.prompting.form_for(info.labels)
            for label in form.classes if form.names_classes and not info.stress else ():
                lines[info.name, label, ": ".join(form.wordings(label))] = None
    records = [dict(zip(("set", "label", "line"), line, strict=True)) for line in lines]
    columns = [Column.text("Set", "set"), Column.text("Class", "label")]
    columns.append(Column.text("Listed as", "line"))
    caption = "In the place of {classes}, a prompt has these lines, each after a hyphen."
    return [ReportTable("classes", caption, _table(records), columns, folded=True)] if lines else []


def _usage(study: Context, row: Record) -> Record | None:
    if not (asked := study.view.result(study.group(row), study.sets[row["on"]]).asked):
        return None
    usage = {name: row[name] for name in ("model", "train", "on", "scoring")}
    usage["served_as"] = ", ".join(sorted({name for each in asked for name in each.served_as}))
    for name in _COUNTS:
        counts = [getattr(each, name) for each in asked]
        usage[name] = None if None in counts else sum(counts)
    return usage
