"""The results table, and the chart on the first screen."""

from dataclasses import replace

import pandas as pd

from seedwise.errors import SpecError
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.metric import Metric
from seedwise.render import numbers
from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Finding, ReportTable, Section, mean_and_sd
from seedwise.report.charts import Tile
from seedwise.report.context import Context, defined, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.report.sections import seeds
from seedwise.results import published_scores
from seedwise.results.caveats import Kind, gravest_first
from seedwise.results.select import Query
from seedwise.results.table import Record
from seedwise.tables import published, scores
from seedwise.tables.paper_table import Across, paper_table
from seedwise.wording import capital

_MOST_LANES = 24
_MOST_GROUPS = 12
_MOST_SENTENCES = 4


def section(study: Context) -> Section | None:
    if not study.scores:
        return None
    blocks: list[Block] = [
        "Training the same recipe again with another random seed gives another model, and another "
        "sample of examples gives another score. Each interval allows for both."
        + (" For a prompted model, it allows for other prompts too." if study.has_prompts else "")
    ]
    tables = [*_summary(study), _table(study, "results", study.metric)]
    blocks += sorted(tables, key=lambda table: not table.paged)
    if study.metric is not ACCURACY:
        blocks.append(_table(study, "results-accuracy", ACCURACY))
    table = published.published(Query(study.view))
    if defined(table, "mean"):
        columns = [
            Column.text("Published model", "published_model"),
            Column.text("Trained on", "train"),
            Column.text("Set", "on"),
            Column.percent("Published", "published"),
            Column.text("Source", "source"),
            Column.text("Our model", "model"),
            Column.percent("Our mean", "mean"),
            Column.interval(),
        ]
        caption = "Published accuracies (%) for the same training and test sets. " + _published()
        blocks.append(ReportTable("published", caption, table, columns, folded=True))
    return Section("results", "Results", blocks)


def _summary(study: Context) -> list[ReportTable]:
    """Models by sets, as a paper prints them. A small study's page does without it."""
    home = not study.one_each and len(grouped(study.scores, study.name)) > _MOST_GROUPS
    home = home and any(map(study.at_home, study.scores))
    try:
        across: Across = "held-out" if home else "on"
        table = paper_table(study.query, study.baseline, across, against_best=True)
    except SpecError:  # two recipes under one name
        return []
    legend = [caveat for caveat in gravest_first(table.caveats) if caveat.kind is Kind.LEGEND]
    table.caveats = [caveat for caveat in table.caveats if caveat not in legend]
    keys, (caption, *marks) = table.keys, (caveat.text for caveat in legend)
    headings = {"model": "Model", "train": "Trained on"}
    columns = [Column.text(headings[key], key) for key in keys if key in headings]
    columns += [Column.whole(name, name) for name in table.shown or () if name not in keys]
    caption = " ".join(
        [caption, *(["Each set's models were trained on it."] if home else []), *marks]
    )
    paged = len(study.scores) > _MOST_LANES or study.baseline is not None
    return [ReportTable("summary", caption, table, columns, paged=paged)]


def _published() -> str:
    return capital(published_scores.explanation())


def _table(study: Context, name: str, metric: Metric) -> ReportTable:
    table = study.score_table if metric == study.metric else scores.scores(Query(study.view))
    sizes = []
    for row in table.records():
        known = [record.parameters for record in study.records(study.group(row))]
        sizes.append(next(filter(None, known), None))
    table = replace(table, frame=table.frame.assign(parameters=pd.array(sizes, dtype="Int64")))
    rows, scale = study.by_set(table.records()), numbers.Scale(metric.is_share)
    columns = [
        study.where(),
        *study.who(),
        *mean_and_sd(scale),
        Column.interval(scale=scale),
        Column.range(scale),
        Column.whole("Runs", "seeds"),
        Column("Parameters", lambda row: numbers.size(row["parameters"])),
    ]
    caption = (
        f"{capital(metric.title)}{scale.unit} over {'runs' if study.has_prompts else 'seeds'}."
    )
    caption += "" if metric.higher_is_better else " Lower is better."
    if metric is ACCURACY:
        columns.append(Column.percent("Macro-F1", "macro_f1"))
    if metric.rewards_skill:
        columns.append(Column.score("Majority", "majority", scale))
        caption += f" Majority is the {metric.title} of {_baseline(metric)}."
    if "ece_floor" in table.frame:
        columns.append(Column.score("Floor", "ece_floor", scale))
        caption += " The floor is what a perfectly calibrated run would show on as many rows."
    if any(row["published"] for row in rows):
        columns.append(Column.percent("Published", "published"))
        caption += " " + _published()
    if clusters := dict.fromkeys(row["cluster"] for row in rows if row["cluster"]):
        caption += f" Rows that share a value of {' or '.join(clusters)} count as one draw."
    return ReportTable(name, caption + merged_note(study, rows), table, columns, rows, central=True)


def _baseline(metric: Metric) -> str:
    given = "class shares" if metric.needs_probabilities else "commonest label"
    return f"always giving the set's {given}"


def finding(study: Context) -> Finding:
    """For a study with no models to rank."""
    sentences: dict[str, str | None] = {}
    for row in study.scores[:_MOST_SENTENCES]:
        name, score = study.name(row), study.scale.score(row["mean"])
        text = f"{name} has {score} {study.measure} on {study.place(row)}{_qualified(study, row)}"
        sentences[text] = links.examples(study, row["on"], {name: "most-wrong"})
    if len(study.scores) > _MOST_SENTENCES:
        sentences[f"The table has {len(study.scores) - _MOST_SENTENCES} more."] = None
    return Finding.linked("How good is it?", sentences)


def _qualified(study: Context, row: Record) -> str:
    text, scale, metric = "", study.scale, study.metric
    if row["ci_low"] is not None:
        text = f" (95% interval {scale.number(row['ci_low'])} to {scale.number(row['ci_high'])})"
    can_be_beaten = metric.rewards_skill and row["majority"] != metric.bounds[metric.sign > 0]
    if can_be_beaten and metric.sign * (row["mean"] - row["majority"]) <= 1e-9:
        text += f"; {_baseline(metric)} scores {scale.score(row['majority'])}"
    return text + "."


def overview(study: Context) -> Figure | None:
    rows = study.scores
    if not rows:
        return None
    note = merged_note(study, rows)
    if study.one_each and len(rows) <= _MOST_LANES:
        dotted = len(rows) <= _MOST_LANES / 2 and any(row["seeds"] > 1 for row in rows)
        marks = [seeds.of_set(study, row) if dotted else study.mark("", row) for row in rows]
        marks = [replace(m, row=study.where().cell(r)) for m, r in zip(marks, rows, strict=True)]
        panel = charts.dots("", marks, study.axis, width=300, scale=study.scale)
        caption = f"Mean {study.measure} on each set, with 95% intervals."
        caption += (" Small dots are single runs." if dotted else "") + note
        return Figure("overview", caption, [panel], study.legend(rows))
    caption, cell = f"Mean {study.measure}{study.scale.unit} on each set.", study.name
    home = [row for row in rows if study.at_home(row)]
    if not study.one_each and len(grouped(rows, study.name)) > _MOST_GROUPS and home:
        rows, cell = home, lambda row: str(row["model"])
        caption = f"Mean {study.measure}{study.scale.unit} on each set, after training on that set."
    cells = [Tile(cell(row), row["on"], row["mean"], study.star(row)) for row in rows]
    return Figure(
        "overview", caption + note, [charts.heat("", cells, "Model", "Scored on", study.scale)]
    )
