"""The data map: how each training row was learnt, and the most suspect rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.analysis.data_map import REGIONS
from seedwise.errors import StoreError
from seedwise.metrics import ACCURACY
from seedwise.render import numbers
from seedwise.report import charts, next_steps
from seedwise.report.blocks import Block, Columns, Finding, ReportTable, Section
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.style import REGION_STYLES
from seedwise.results.caveats import CAUTION, merged
from seedwise.results.fields import COUNT, TEXT, TEXTS, Field
from seedwise.results.health import run_health
from seedwise.results.table import Notes, Record, Table, stacked
from seedwise.results.view import Group, on_name
from seedwise.tables import datamap
from seedwise.wording import capital, count, listing

_MAX_MAPS, _MAX_DOTS, _MAX_LISTED = 6, 1000, 10
Maps = dict[Group, Table]  # with only the rows that training reached


def section(study: Context) -> Section | None:
    view = study.view
    if not (groups := [group for group in study.groups if datamap.runs_with_dynamics(view, group)]):
        return None
    # A model that hides the premise doubts the rows that need it, whatever their labels.
    sound = [g for g in study.subjects.eligible(groups) if datamap.sound_runs(view, g)]
    judges = [group for group in sound if not run_health(view, group).is_baseline]
    drawn, left_out = study.subjects.keep_best(judges or sound, _MAX_MAPS)
    maps, problems = {}, []
    for group in drawn:
        try:
            table = datamap.datamap_for_groups(view, [group])
            maps[group] = replace(table, frame=table.frame.dropna(subset="confidence"))
        except StoreError:  # its message is not shown, since it has the folder's path
            problems.append(
                f"The data map of {study.group_name(group)} is not shown, since this folder lacks "
                "the text of the training rows or a run's probabilities. `seedwise datamap` says "
                "which."
            )
    caveats: Notes = [c for group in groups for c in datamap.check_map_runs(view, group)]
    caveats += [caveat for table in maps.values() for caveat in table.caveats]
    subjects = {group: maps[group] for group in study.subjects.main(judges) if group in maps}
    blocks: list[Block] = [
        "A training row is easy if at least three quarters of the answers to it were right, and "
        f"suspect if at most a quarter were. {datamap.SUSPECT}",
        *([_maps_figure(study, maps, left_out)] if maps else []),
        _regions_table(study, groups, maps, caveats),
        *(caveat.text for caveat in merged(caveats) if caveat.severity is CAUTION),
        *([_suspect_rows_table(study, subjects)] if study.has_examples and subjects else []),
        *problems,
    ]
    return Section("datamap", "Data maps", blocks, [_finding(study, groups, subjects)])


def _maps_figure(study: Context, maps: Maps, left_out: str) -> Figure:
    caption = (
        "Training rows by the probability of their label, over epochs and seeds. At most "
        f"{_MAX_DOTS:,} are drawn, evenly spaced in order of confidence.{left_out}"
    )
    panels = [_scatter_panel(study.group_name(group), table.frame) for group, table in maps.items()]
    return Figure("datamap", caption, panels, REGION_STYLES)


def _scatter_panel(name: str, frame: pd.DataFrame) -> charts.Panel:
    drawn = frame.iloc[np.unique(np.linspace(0, len(frame) - 1, _MAX_DOTS).astype(int))]
    styles = drawn["region"].map(REGION_STYLES)
    points = list(zip(drawn["variability"], drawn["confidence"], styles, strict=True))
    return charts.scatter(name, points, ("Variability", 0.5), ("Confidence", 1))


def _regions_table(study: Context, groups: list[Group], maps: Maps, caveats: Notes) -> ReportTable:
    """Count the rows in each region. A model without a map has a row too, and no counts."""
    records: list[Record] = []
    for group in study.subjects.ranked(groups):
        runs = len(datamap.sound_runs(study.view, group))
        record = {"name": study.group_name(group), "runs": runs}
        counts: Record = dict.fromkeys(["rows", *REGIONS])
        if group in maps:
            regions = maps[group].frame["region"]
            counts = {"rows": len(regions)} | {r: int((regions == r).sum()) for r in REGIONS}
        records.append(record | counts)
    columns: Columns = [Field("name", "Model", TEXT), Field("runs", "Runs that learned", COUNT)]
    columns += [Field(region, capital(region), COUNT) for region in REGIONS]
    table = Table(pd.DataFrame(records, dtype=object), caveats)
    return ReportTable("regions", "Training rows in each region of the drawn maps.", table, columns)


def _suspect_rows_table(study: Context, maps: Maps) -> ReportTable:
    suspects = (table.where("region", "suspect") for table in maps.values())
    table = stacked([replace(each, frame=each.frame[:_MAX_LISTED]) for each in suspects])
    texts = [text for text in TEXTS if text.name in table.frame]
    columns: Columns = [*study.model_columns, "id", *texts, "label", "suggested", "confidence"]
    caption = (
        f"The most suspect rows of {listing(map(study.group_name, maps))}. `seedwise datamap` "
        "lists all."
    )
    return ReportTable("suspect-rows", caption, table, columns, paged=not table.frame.empty)


def _finding(study: Context, groups: list[Group], maps: Maps) -> Finding:
    """Count the suspect rows in the maps of the best model and the baseline."""
    sentences, next_step = [], ""
    for group, table in maps.items():
        name, total = study.group_name(group), len(table.frame)
        rows = count(total, "training row")
        if not (suspects := len(table.where("region", "suspect").frame)):
            sentences.append(f"The map of {name} finds no suspect label among {rows}.")
            continue
        sentences.append(
            f"In the map of {name}, {suspects:,} of {rows} "
            f"({numbers.PERCENT.score(suspects / total)}) {'is' if suspects == 1 else 'are'} "
            "suspect: the model seldom agreed with the label, so the label may be wrong or the row "
            "may be hard."
        )
        if held_out := run_health(study.view, group).held_out:
            errors = numbers.PERCENT.score(1 - held_out.mean(ACCURACY))
            sentences[-1] += (
                f" For comparison, the model is wrong on {errors} of {on_name(held_out.info)}."
            )
        command = next_steps.command(study, "datamap", group, "--region", "suspect")
        next_step = next_step or f"Read the suspect rows before you relabel any: {command}."
    sentences = sentences or ["No data map in this study can answer this."]
    sentences[:0] = study.subjects.why_not_best(groups, "has no data map")
    sentences += study.subjects.describe_failed(groups)
    return Finding("Can the training labels be trusted?", sentences, next_step=next_step)
