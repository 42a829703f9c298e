"""Which of the seed's three random streams the variance comes from."""

from seedwise.report import charts, content, words
from seedwise.report.charts import Mark
from seedwise.report.content import Block, Column, Record, Section, Table
from seedwise.report.drawing import Figure
from seedwise.report.material import Material, defined, grouped
from seedwise.tables import variance

_SOURCES = {
    "head": "New weights",
    "order": "Data order",
    "dropout": "Dropout",
    "interactions": "Interactions",
}
_MOST_PANELS = 18


def _source(row: Record) -> str:
    return _SOURCES.get(row["source"], words.UNDEFINED)


def section(study: Material) -> Section | None:
    if not any(entry.role == "varied" for entry in study.entries):
        return None
    frame = variance.variance(study.reader, metric=study.metric)
    if not defined(frame, "sd"):
        return None
    blocks: list[Block] = [
        "These runs cross separate seeds for the new weights, the data order and dropout, to show "
        "which of them moves the score. Interactions are what they do only together. With few "
        "seeds of each kind, the shares are rough."
    ]
    results = grouped(defined(frame, "share"), lambda row: f"{study.name(row)} on {row['on']}")
    panels = []
    for title, rows in list(results.items())[:_MOST_PANELS]:
        marks = [_mark(study, row) for row in rows]
        axis = "Share of variance (%)"
        panels.append(charts.dots(title, marks, axis, width=charts.NARROW, whole=True))
    caption = f"Shares of the variance of a run's {study.measure}, with 95% intervals."
    if panels:
        cut = f" The first {_MOST_PANELS} of {len(results)}." * (len(results) > _MOST_PANELS)
        blocks.append(Figure("variance", caption + cut, panels))
    columns = [
        study.where(),
        *study.who(),
        Column("Source", _source, numeric=False),
        content.whole("Seeds", "levels"),
        content.percent("SD (points)", "sd"),
        content.percent("Share (%)", "share"),
        content.interval(),
    ]
    blocks.append(Table("variance", caption, frame, columns, folded=bool(panels)))
    return Section("variance", "Sources of variance", blocks)


def _mark(study: Material, row: Record) -> Mark:
    tip = f"{words.hundredths(row['share'])} ({words.span(row['ci_low'], row['ci_high'])})"
    look = study.look(row["model"])
    return Mark(_source(row), look, tip, row["share"], row["ci_low"], row["ci_high"])
