"""Models by sets, as a paper prints them."""

import math
from typing import Any, Literal

import pandas as pd

from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.tables import compare, scores, select, slices
from seedwise.tables.builder import TableBuilder
from seedwise.tables.caveats import Kind
from seedwise.tables.find_caveats import no_value, one_run
from seedwise.tables.select import Query, Scored
from seedwise.tables.table import Record, Table, series
from seedwise.tables.verdicts import note_ladders
from seedwise.tables.view import Group, on_name
from seedwise.wording import capital

Across = Literal["on", "train", "held-out"]
ACROSS: tuple[Across, ...] = ("on", "train", "held-out")
_MARKS = {"better": " ↑", "worse": " ↓"}


def paper_table(query: Query, baseline: str | None = None, across: Across = "on") -> Table:
    """Each column C holds text; "C mean", "C sd", "C seeds" and "C verdict" hold its parts.

    `across` is what the columns are: evaluated sets, training sets, or each training set's own
    held-out split.
    """
    view, by, table = query.view, query.by, TableBuilder(query, "on")
    selected = [cell for cell in table.selected() if cell[1].labelled]
    if across == "held-out":
        selected = [(group, info) for group, info in selected if view.held_out(group) is info]
    # Down one column, every number is on the same scale.
    bases = compare.side(view, baseline) if baseline else []
    infos = {info.snapshot: info for _, info in selected}.values()
    scored = [*selected, *((base, info) for base in bases for info in infos)]
    two_way = {i.snapshot for g, i in scored if view.result(g, i).scoring == "two-way"}
    options = compare.CompareOptions(two_way=frozenset(two_way))
    verdicts = _verdicts(table, selected, bases, options) if baseline else {}
    leading = {"on": ("model", "train"), "train": ("model", "on"), "held-out": ("model",)}[across]
    rows: dict[tuple[Any, ...], Record] = {}
    headings: dict[str, None] = {}
    for group, info in sorted(selected, key=lambda cell: view.catalog.sets.index(cell[1])):
        whole = view.result(group, info, info.snapshot in two_way)
        table.note(*table.caveats_of(whole, named=True), *one_run(whole, named=True))
        if baseline and not query.cluster and slices.is_hans(view, info) and not info.group:
            table.note(Kind.BY_ROW.about(on=on_name(info)))
        if whole.scoring == "two-way" and len(info.labels) > 2:
            scale = f"{on_name(info)} is scored two-way, as one of the models is two-way."
            table.note(Kind.LEGEND.about(legend=scale))
        for keys, part in slices.parts(whole, by):
            record, _ = scores.summary(part, query)
            table.note(*no_value(part, query.metric))
            start = (record["train"] or "no training set") if across == "train" else record["on"]
            heading = " ".join([start, *(f"{name}={value}" for name, value in keys.items())])
            if heading in (*leading, "recipe"):
                heading = f"by_{heading}"
            headings[heading] = None
            verdict = verdicts.get((group.name, record["on"], *(keys[name] for name in table.by)))
            names = {name: record[name] for name in leading}
            row = rows.setdefault(tuple(names.values()), names)
            if heading in row:
                raise SpecError(
                    f"{group.name} has two current recipes, which one row cannot show. "
                    "`seedwise scores` lists both."
                )
            row[heading] = _text(record, verdict, query.metric)
            row |= {f"{heading} {field}": record[field] for field in ("mean", "sd", "seeds")}
            row[f"{heading} verdict"] = verdict

    parts = ("mean", "sd", "seeds", *(["verdict"] if baseline else []))
    fields = [*leading, *headings, *(f"{heading} {part}" for heading in headings for part in parts)]
    models = list(dict.fromkeys(group.first.model for group, _ in selected))
    ordered = sorted(rows.values(), key=lambda row: models.index(row["model"]))
    frame = pd.DataFrame({name: series([row.get(name) for row in ordered]) for name in fields})
    keys_shown = [name for name in leading if frame[name].notna().any()]
    legend = [Kind.LEGEND.about(legend=t) for t in _legend(frame, [*headings], query, baseline)]
    return Table(frame, [*legend, *table.caveats], [*keys_shown, *headings], keys=keys_shown)


def _text(record: Record, verdict: str | None, metric: Metric) -> str | None:
    if math.isnan(record["mean"]):
        return None
    mean, sd = (
        f"{100 * v:.1f}" if metric.is_share else f"{v:z.3f}" for v in (record["mean"], record["sd"])
    )
    spread = "" if math.isnan(record["sd"]) else f" ± {sd}"
    marks = _MARKS.get(verdict or "", "")
    if record["used_for_choosing"]:
        marks += " *"
    if any(record[name] for name in ("collapsed", "diverged", "failed", "pending")):
        marks += " †"
    return f"{mean}{spread}{marks}"


def _legend(
    frame: pd.DataFrame, headings: list[str], query: Query, baseline: str | None
) -> list[str]:
    if frame.empty:
        return []
    metric = query.metric
    seeds = frame[[f"{heading} seeds" for heading in headings]].astype(float)
    fewest, most = int(seeds.min().min()), int(seeds.max().max())
    runs = f"{most}" if fewest == most else f"{fewest} to {most}"
    unit = " in percent" if metric.is_share else ""
    unit += "" if metric.higher_is_better else " (lower is better)"
    over = "runs" if any(group.is_prompted for group in select.groups(query)) else "seeds"
    legend = [f"{capital(metric.title)}{unit}: mean ± sd over {over} ({runs} a cell)."]
    if baseline:
        legend.append(f"↑ better, ↓ worse than {baseline}: p < 0.05 after Holm over all cells.")
    text = " ".join(cell for name in headings for cell in frame[name].dropna())
    if "*" in text:
        legend.append("* Early stopping or a search chose on this set.")
    if "†" in text:
        legend.append("† Some runs collapsed, diverged, failed or are still to come.")
    return legend


def _verdicts(
    table: TableBuilder, selected: list[Scored], bases: list[Group], options: compare.CompareOptions
) -> dict[tuple[Any, ...], str]:
    """By group's name, set and slice. Each group meets the baseline that was trained like it."""
    matches = []
    for group, info in (cell for cell in selected if cell[0] not in bases):
        rivals = [base for _, base in compare.matched([group], bases)]
        if len(rivals) == 1 and table.view.concerns(rivals[0], info):
            matches.append(((group, info), (rivals[0], info)))
        else:
            table.note(f"No mark for {group.name} on {info.on}: the baseline has no like result.")
    found = compare.judged(table, matches, options)
    note_ladders(table, found)
    return {
        (
            each.a.group.name,
            each.a.names()["on"],
            *(each.keys[name] for name in table.by),
        ): each.verdict
        for each in found
    }
