"""Each prompt of a prompted model: its wording, its score, and what an endpoint's replies cost."""

import numpy as np

from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section, retitled
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results import slices
from seedwise.results.fields import COUNT, PROMPT, SET_COLUMN, TEXT, Field
from seedwise.results.select import Query
from seedwise.results.table import Record, grouped, stacked
from seedwise.spec.prompts import Prompt
from seedwise.tables import scores

_MAX_PANELS = 12
_USAGE = (
    Field("unanswered", "No answer", COUNT),
    Field("from_text", "No probabilities", COUNT),
    Field("prompt_tokens", "Tokens sent", COUNT),
    Field("completion_tokens", "Tokens received", COUNT),
)


def section(study: Context) -> Section | None:
    rows = [row for row in study.scores if study.group(row).condition.origin == "prompted"]
    if not rows:
        return None
    blocks: list[Block] = [
        "For a prompted model, the wording and the choice of examples take the place of the seed: "
        "a run is one prompt with one draw of examples. The score of the best prompt is "
        "optimistic, since it was picked on these rows. Any language model may have seen these "
        "sets in its training."
    ]
    if any(row["train"] for row in rows):
        blocks.append("For a prompted model, “trained on” names the set that gave its examples.")
    finding, scored = scores_by_wording(study, rows, "prompt")
    blocks += scored
    blocks += [_prompts_table(study, rows), *_class_lines_table(study, rows)]
    if served := [usage for row in rows if (usage := _total_endpoint_usage(study, row))]:
        served_as = Field("served_as", "Served as", TEXT)
        columns: Columns = [*study.result_columns, served_as, *_USAGE]
        caption = "Endpoints' replies, summed over runs. A reply with no answer counts as wrong."
        blocks.append(ReportTable.from_rows("replies", caption, served, columns))
    return Section("prompts", "Prompts", blocks, [finding])


def scores_by_wording(study: Context, rows: list[Record], noun: str) -> tuple[Finding, list[Block]]:
    """Return a finding, a figure and a table on each wording. `noun` is "prompt" or "template"."""
    tables, records = [], []
    for on, results in grouped(rows, lambda row: str(row["on"])).items():
        models = list(dict.fromkeys(row["model"] for row in results))
        by = slices.prompt_column(study.view, study.sets[on])
        query = Query(study.view, [on], models, by=[by], metric=study.metric)
        tables.append(table := scores.scores(query).where("on", on))
        (number,) = table.names_with_kind(SET_COLUMN)
        records += [row | {"number": row[number]} for row in table.records_with("mean")]
    sets = list(dict.fromkeys(row["on"] for row in records))
    drawn, left_out = study.subjects.keep_best(records, max(1, _MAX_PANELS // len(sets)))
    by_result = grouped(drawn, lambda row: f"{study.row_name(row)} on {row['on']}")
    panels = []
    for title, results in by_result.items():
        marks = [study.mark(f"{noun} {row['number']}", row) for row in results]
        panels.append(charts.dots(title, marks, study.axis, scale=study.scale))
    caption = f"Each {noun}'s {study.measure}, with 95% intervals."
    note = study.star_note(records) + (" Each panel has its own scale." if panels[1:] else "")
    note += left_out
    table = stacked(tables)
    columns: Columns = [*study.result_columns, Field("number", noun.title(), COUNT)]
    columns += ["seeds"] if noun == "prompt" else []
    columns += [retitled(table, "mean", study.axis), "ci_low", "ci_high"]
    columns += ["answer_mass"] if noun == "prompt" else []
    return _finding(study, records, noun), [
        Figure(f"{noun}s", caption + note, panels),
        study.table(f"{noun}s", caption, table, columns, records, folded=True),
    ]


def _finding(study: Context, records: list[Record], noun: str) -> Finding:
    """Give the range of each main model's wordings, on the set where that range is widest."""
    question = f"How much does the {noun} matter?"
    if not (by_model := grouped(study.subjects.main(records), study.row_name)):
        step = f"Reword the {noun}s that score worst in the table, and run the study again."
        return Finding(question, study.subjects.why_none(records), next_step=step)
    widest = [
        max(
            grouped(rows, lambda row: row["on"]).values(),
            key=lambda on_set: np.ptp([row["mean"] for row in on_set]),
        )
        for rows in by_model.values()
    ]
    step = (
        f"Report the mean over all {noun}s. If you pick one, pick it on rows other than those that "
        "you report."
    )
    if len(widest[0]) == 1:
        step = f"Add other `{noun}s`, to see how much of the score is due to this one."
    sentences = [_describe_wordings(study, rows, noun) for rows in widest]
    return Finding(question, sentences, next_step=step)


def _describe_wordings(study: Context, rows: list[Record], noun: str) -> str:
    """Describe the scores of one model's wordings on one set."""
    name, on, score = study.row_name(rows[0]), study.set_in_words(rows[0]), study.scale.score
    if len(rows) == 1:
        return f"That is unknown for {name}, which has only one {noun}."
    low, high = (pick(rows, key=lambda row: row["mean"]) for pick in (min, max))
    wordings = f"the {len(rows)} {noun}s of {name}"
    if low["mean"] == high["mean"]:
        return f"On {on}, {wordings} all have {score(low['mean'])} {study.measure}."
    return (
        f"On {on}, the {study.measure} of {wordings} ranges from {score(low['mean'])} "
        f"({noun} {low['number']}) to {score(high['mean'])} ({noun} {high['number']})."
    )


def _prompts_table(study: Context, rows: list[Record]) -> ReportTable:
    """Return the table of prompts. Models that got the same prompt share a row."""
    models_by_prompt: dict[tuple[int | None, str, str], dict[str, None]] = {}
    for row in rows:
        for run in study.group(row).runs:
            if (record := study.view.record(run)) and record.prompting:
                form = record.prompting.form_for(study.sets[row["on"]].labels)
                line = run.prompt, form.text, _describe_answers(form)
                models_by_prompt.setdefault(line, {})[study.row_name(row)] = None
    lines = [
        {"models": ", ".join(names), "prompt": number, "text": text, "answers": answers}
        for (number, text, answers), names in models_by_prompt.items()
    ]
    columns: Columns = [
        Field("models", "Models", TEXT),
        PROMPT,
        Column("Text", lambda line: numbers.plain(line["text"].replace("\n", " ¶ ")), False),
        Field("answers", "Answers", TEXT),
    ]
    return ReportTable.from_rows("wording", "The prompts. ¶ is a line break.", lines, columns)


def _describe_answers(form: Prompt) -> str:
    if form.names_classes:
        return f"The names of the {len(form.classes):,} classes"
    return ", ".join(f"{form.answers[label]} ({label})" for label in form.classes)


def _class_lines_table(study: Context, rows: list[Record]) -> list[Block]:
    """Return the table of the lines that replaced {classes} in the prompts, if any did."""
    lines: dict[tuple[str, ...], None] = {}
    for row in rows:
        for record in study.records(study.group(row))[:1]:
            assert record.prompting is not None
            info = study.sets[row["on"]]
            form = record.prompting.form_for(info.labels)
            for label in form.classes if form.names_classes and not info.stress else ():
                lines[info.name, label, ": ".join(form.wordings(label))] = None
    records = [dict(zip(("set", "label", "line"), line, strict=True)) for line in lines]
    columns: Columns = [Field("set", "Set", TEXT), Field("label", "Class", TEXT)]
    columns.append(Field("line", "Listed as", TEXT))
    caption = "In the place of {classes}, a prompt has these lines, each after a hyphen."
    return [ReportTable.from_rows("classes", caption, records, columns, True)] if lines else []


def _total_endpoint_usage(study: Context, row: Record) -> Record | None:
    """Sum an endpoint's usage over a result's runs. Return None for a local model."""
    if not (by_run := study.result(row).endpoint_usage):
        return None
    usage = {name: row[name] for name in ("model", "train", "on", "scoring")}
    models = {name for replies in by_run for name in replies.served_as}
    usage["served_as"] = ", ".join(sorted(models))
    for field in _USAGE:
        counts = [getattr(replies, field.name) for replies in by_run]
        usage[field.name] = None if None in counts else sum(counts)
    return usage
