"""Where the variance comes from: a seed's four random streams, or the prompt and the draw."""

from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Columns, Finding, Section, retitled
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.main_set import main_rows
from seedwise.results.table import Record, grouped
from seedwise.tables import variance
from seedwise.wording import listing

_SOURCES = {
    "head": "New weights",
    "order": "Data order",
    "dropout": "Dropout",
    "sample": "Training sample",
    "prompt": "Prompt",
    "template": "Template",
    "draw": "Draw of examples",
    "interactions": "Interactions",
}
_MAX_PANELS = 18


def _source_name(row: Record) -> str:
    return _SOURCES.get(row["source"], numbers.UNDEFINED)


def section(study: Context) -> Section | None:
    has_streams = any(run.condition.role == "varied" for run in study.runs)
    has_draws = any(group.is_prompted and group.condition.train for group in study.groups)
    if not (has_streams or has_draws):
        return None
    table = variance.variance(study.query)
    if not table.records_with("sd"):
        return None
    has_samples = any(row["source"] == "sample" for row in table.records_with("sd"))
    sources = [
        "the new weights",
        "the data order",
        "dropout",
        *["the sample or folds"] * has_samples,
    ]
    streams = f"separate seeds for {listing(sources)}"
    crossed = [streams] if has_streams else []
    crossed += ["prompts with draws of examples"] if has_draws else []
    blocks: list[Block] = [
        f"These runs cross {', or '.join(crossed)}, to show which source changes the score. "
        "Interactions are effects that appear only in combinations of sources. With few values of "
        "each source, the shares are rough."
    ]
    shares = study.subjects.ranked(table.records_with("share"))
    results = grouped(shares, lambda row: f"{study.row_name(row)} on {row['on']}")
    panels = []
    for title, rows in list(results.items())[:_MAX_PANELS]:
        marks = [_share_mark(study, row) for row in rows]
        axis = "Share of variance (%)"
        panels.append(charts.dots(title, marks, axis, whole=True))
    caption = f"Shares of the variance of a run's {study.measure}, with 95% intervals."
    if panels:
        note = charts.note_if_cut(_MAX_PANELS, len(results), "results, from the best model on")
        blocks.append(Figure("variance", caption + note, panels))
    columns: Columns = [
        *study.result_columns,
        Column("Source", _source_name, numeric=False),
        retitled(table, "levels", "Levels" if has_draws else "Seeds"),
        retitled(table, "sd", "SD (points)" if study.scale.is_share else "SD"),
        "share",
        "ci_low",
        "ci_high",
    ]
    blocks.append(study.table("variance", caption, table, columns, folded=bool(panels)))
    finding = _finding(study, table.records_with("sd"))
    return Section("variance", "Sources of variance", blocks, [finding])


def _finding(study: Context, rows: list[Record]) -> Finding:
    """Name the largest source of variance of the best model, and of the baseline."""
    sentences, next_step = [], ""
    for group, sources in main_rows(study, rows).items():
        where = f"For {study.group_name(group)} on {study.set_in_words(sources[0])}"
        shares = [row for row in sources if row["share"] is not None]
        if len(shares) < 2:
            sentences.append(f"{where}, {_describe_spread(study, sources)}.")
            continue
        largest = max(shares, key=lambda row: row["share"])
        share, low, high = (
            numbers.PERCENT.score(largest[n]) for n in ("share", "ci_low", "ci_high")
        )
        sentences.append(
            f"{where}, the largest share of the variance comes from {_source_in_words(largest)}: "
            f"{share} (95% interval {low} to {high})."
        )
        if any(row is not largest and row["ci_high"] >= largest["ci_low"] for row in shares):
            sentences[-1] += " The intervals overlap, so another source may matter more."
            more = "add `prompts` and seeds" if group.is_prompted else "raise the numbers in [vary]"
            next_step = next_step or f"To tell the sources apart, {more} and run the study again."
    sentences = sentences or study.subjects.why_none(rows)
    return Finding("Where does the variance come from?", sentences, next_step=next_step)


def _source_in_words(row: Record) -> str:
    if row["source"] == "interactions":
        return "interactions between the sources"
    return ("" if row["source"] == "dropout" else "the ") + _source_name(row).lower()


def _describe_spread(study: Context, rows: list[Record]) -> str:
    """Describe runs that have no shares to compare: one source varies, or the score does not."""
    if not any(row["sd"] for row in rows):
        return f"all crossed runs have the same {study.measure}"
    spread = study.scale.number(rows[0]["sd"]) + study.scale.points
    return f"varying only {_source_in_words(rows[0])} gives a standard deviation of {spread}"


def _share_mark(study: Context, row: Record) -> Mark:
    interval = numbers.PERCENT.span(row["ci_low"], row["ci_high"])
    tip = f"{numbers.hundredths(row['share'])} ({interval})"
    style = study.row_style(row)
    return Mark(_source_name(row), style, tip, row["share"], row["ci_low"], row["ci_high"])
