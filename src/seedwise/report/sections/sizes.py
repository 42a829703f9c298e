"""The score against the number of training rows, for models with several `train_rows`."""

from dataclasses import replace

from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Finding, ReportTable, Section, mean_and_sd
from seedwise.report.context import Context, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.results.display_names import ShownSize
from seedwise.results.table import Record

_MOST_PANELS, _MOST_NAMED = 12, 2


def section(study: Context) -> Section | None:
    def whose(row: Record) -> str:
        entry = study.group(row).runs[0]
        assert isinstance(entry, ShownSize)
        return study.named(entry.unsized, row["train"])

    rows = [row for row in study.scores if row.get("train_rows")]
    curves_in_order = list(grouped(rows, lambda row: (row["on"], whose(row))).values())
    rows = [row for own in curves_in_order for row in sorted(own, key=lambda r: r["train_rows"])]
    if len({row["train_rows"] for row in rows}) < 2:
        return None
    styles = {whose(row): study.style(row["model"]) for row in rows}  # that of its largest size
    sets, panels = grouped(rows, lambda row: row["on"] + study.star(row)), []
    for on, own in list(sets.items())[:_MOST_PANELS]:
        curves = [
            [(row["train_rows"], replace(study.mark("", row), style=styles[name])) for row in curve]
            for name, curve in grouped(own, whose).items()
        ]
        panels.append(charts.over_sizes(on, curves, "Training rows", study.axis, study.scale))
    caption = f"{study.axis} by the size of the training sample, with 95% intervals."
    caption += merged_note(study, rows)
    note = f" The first {_MOST_PANELS} of {len(sets)} sets." if len(sets) > len(panels) else ""
    columns = [
        study.where(),
        Column("Model", whose, numeric=False),
        Column.whole("Training rows", "train_rows"),
        *mean_and_sd(study.scale),
        Column.interval(scale=study.scale),
    ]
    frame = study.score_table.frame
    table = replace(study.score_table, frame=frame[frame["train_rows"].notna()])
    blocks: list[Block] = [
        "Each sample holds the smaller ones, and every seed gets the same. So the intervals do not "
        "allow for which rows were drawn, and that matters most at the smallest sizes.",
        Figure("sizes", caption + note, panels, styles),
        ReportTable("sizes", caption, table, columns, rows, folded=True),
    ]
    at_home = grouped((row for row in rows if study.at_home(row)), lambda r: (whose(r), r["on"]))
    sentences = [_sentence(study, name, c) for (name, _), c in at_home.items() if len(c) > 1]
    findings = [Finding("What does more data buy?", sentences[:_MOST_NAMED])] if sentences else []
    return Section("sizes", "Training size", blocks, findings)


def _sentence(study: Context, name: str, curve: list[Record]) -> str:
    least, most = (
        f"{study.scale.score(row['mean'])} with {row['train_rows']:,}"
        for row in (curve[0], curve[-1])
    )
    return f"On {study.place(curve[0])}, {name} scores {least} training rows and {most}."
