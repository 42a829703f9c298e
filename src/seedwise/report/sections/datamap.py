"""The data map: how each training row was learnt, and the most suspect rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.analysis.data_map import REGIONS
from seedwise.errors import StoreError
from seedwise.report import charts
from seedwise.report.blocks import Block, Columns, Finding, ReportTable, Section
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.style import REGION_STYLES
from seedwise.results.fields import COUNT, TEXT, TEXTS, Field
from seedwise.results.table import Record, Table, stacked
from seedwise.tables import datamap
from seedwise.wording import capital, count

_MAX_MAPS, _MAX_DOTS, _MAX_LISTED = 6, 1000, 10


def section(study: Context) -> Section | None:
    groups = [group for group in study.groups if datamap.runs_with_dynamics(study.view, group)]
    panels, counts, suspects, problems = [], [], [], []
    for group in groups[:_MAX_MAPS]:
        try:
            table = datamap.datamap_for_groups(study.view, [group])
        except StoreError:  # its message is not shown, since it has the folder's path
            problems.append(
                f"The data map of {study.group_name(group)} is not shown, since this folder lacks "
                "the text of the training rows or a run's probabilities. `seedwise datamap` says "
                "which."
            )
            continue
        frame, name = table.frame.dropna(subset="confidence"), study.group_name(group)
        panels.append(_scatter_panel(name, frame))
        sizes = frame["region"].value_counts()
        counts.append({"name": name, "rows": len(frame)} | {r: sizes.get(r, 0) for r in REGIONS})
        suspects.append(replace(table, frame=frame[frame["region"] == "suspect"][:_MAX_LISTED]))
    if not panels:
        return Section("datamap", "Data maps", [*problems]) if problems else None
    caption = (
        "Training rows by the probability of their label, over epochs and seeds. At most "
        f"{_MAX_DOTS:,} are drawn, at even steps through their order by confidence."
    )
    caption += charts.note_if_cut(_MAX_MAPS, len(groups), "maps")
    most_suspect = stacked(suspects)
    regions = Table(pd.DataFrame(counts), [*most_suspect.caveats])
    columns = [Field("name", "Model", TEXT), *(Field(r, capital(r), COUNT) for r in REGIONS)]
    blocks: list[Block] = [
        "A training row is easy if at least three quarters of the answers to it were right, and "
        f"suspect if at most a quarter were. {datamap.SUSPECT}",
        Figure("datamap", caption, panels, REGION_STYLES),
        ReportTable("regions", "Training rows in each region.", regions, columns),
        *([_suspect_rows_table(study, most_suspect)] if study.has_examples else []),
        *problems,
    ]
    finding = Finding("Can the training labels be trusted?", [*map(_count_suspects, counts[:1])])
    return Section("datamap", "Data maps", blocks, [finding])


def _scatter_panel(name: str, frame: pd.DataFrame) -> charts.Spec:
    drawn = frame.iloc[np.unique(np.linspace(0, len(frame) - 1, _MAX_DOTS).astype(int))]
    styles = drawn["region"].map(REGION_STYLES)
    points = list(zip(drawn["variability"], drawn["confidence"], styles, strict=True))
    return charts.scatter(name, points, ("Variability", 0.5), ("Confidence", 1))


def _suspect_rows_table(study: Context, table: Table) -> ReportTable:
    texts = [text for text in TEXTS if text.name in table.frame]
    columns: Columns = [*study.model_columns, "id", *texts, "label", "suggested", "confidence"]
    caption = "The most suspect rows. `seedwise datamap` lists all."
    return ReportTable("suspect-rows", caption, table, columns)


def _count_suspects(row: Record) -> str:
    """Say how many of a model's training rows are suspect."""
    return (
        f"{row['name']} seldom got {row['suspect']:,} of its {count(row['rows'], 'training row')} "
        "right. Those are mislabelled or merely hard."
    )
