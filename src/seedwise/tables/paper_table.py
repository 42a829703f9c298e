"""Models by sets, as a paper prints them."""

import math
from typing import Any, Literal

import pandas as pd

from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.results import select, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Kind
from seedwise.results.comparisons import Side
from seedwise.results.find_caveats import no_value, one_run
from seedwise.results.select import Query, Scored
from seedwise.results.table import Record, Table, series
from seedwise.results.verdicts import note_ladders
from seedwise.results.view import Group, on_name
from seedwise.tables import compare, rank, scores
from seedwise.wording import capital

Across = Literal["on", "train", "held-out"]
ACROSS: tuple[Across, ...] = ("on", "train", "held-out")
_MARKS = {"better": " ↑", "worse": " ↓"}


def paper_table(
    query: Query, baseline: str | None = None, across: Across = "on", against_best: bool = False
) -> Table:
    """Each column C holds text; "C mean", "C sd", "C seeds" and "C verdict" hold its parts.

    `across` is what the columns are: evaluated sets, training sets, or each training set's own
    held-out split. Without a baseline, `against_best` marks what is worse than a set's best.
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
    verdicts, marks = {}, None
    if baseline:
        verdicts = _verdicts(table, selected, bases, options)
        marks = f"↑ better, ↓ worse than {baseline}: p < 0.05 after Holm over all cells."
    elif against_best and (verdicts := _against_best(table, selected)):
        marks = "↓ worse than the best of its column: p < 0.05 after Holm over all pairs of models."
    who = ["model", "train_rows"] if view.has_sizes else ["model"]
    leading = [*who, *{"on": ["train"], "train": ["on"], "held-out": []}[across]]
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

    parts = ("mean", "sd", "seeds", *(["verdict"] if marks else []))
    fields = [*leading, *headings, *(f"{heading} {part}" for heading in headings for part in parts)]
    models = list(dict.fromkeys(group.condition.model for group, _ in selected))
    ordered = sorted(rows.values(), key=lambda row: models.index(row["model"]))
    frame = pd.DataFrame({name: series([row.get(name) for row in ordered]) for name in fields})
    keys_shown = [name for name in leading if frame[name].notna().any()]
    legend = [Kind.LEGEND.about(legend=t) for t in _legend(frame, [*headings], query, marks)]
    return Table(
        frame,
        [*legend, *table.caveats],
        [*keys_shown, *headings],
        numeric=[*headings],
        keys=keys_shown,
        best={heading: _best(frame, heading, across, query.metric) for heading in headings},
    )


def _best(frame: pd.DataFrame, heading: str, across: Across, metric: Metric) -> list[int]:
    """The rows whose mean, as printed, is the best of those on the same set. One alone is not."""
    means = frame[f"{heading} mean"].dropna()
    printed = means.map(lambda mean: metric.sign * float(_number(mean, metric)))
    sets = frame["on"] if across == "train" else pd.Series(0, frame.index)
    rivals = (own for _, own in printed.groupby(sets) if len(own) > 1)
    return [row for own in rivals for row in own.index[own == own.max()]]


def _number(value: float, metric: Metric) -> str:
    return f"{100 * value:.1f}" if metric.is_share else f"{value:z.3f}"


def _text(record: Record, verdict: str | None, metric: Metric) -> str | None:
    if math.isnan(record["mean"]):
        return None
    mean, sd = _number(record["mean"], metric), _number(record["sd"], metric)
    spread = "" if math.isnan(record["sd"]) else f" ± {sd}"
    marks = _MARKS.get(verdict or "", "")
    if record["used_for_choosing"]:
        marks += " *"
    if any(record[name] for name in ("collapsed", "diverged", "failed", "pending")):
        marks += " †"
    return f"{mean}{spread}{marks}"


def _legend(frame: pd.DataFrame, headings: list[str], query: Query, marks: str | None) -> list[str]:
    if frame.empty:
        return []
    metric = query.metric
    seeds = frame[[f"{heading} seeds" for heading in headings]].astype(float)
    counts = [int(each) for each in seeds.to_numpy().ravel() if each > 0] or [0]
    fewest, most = min(counts), max(counts)
    runs = f"{most}" if fewest == most else f"{fewest} to {most}"
    unit = " in percent" if metric.is_share else ""
    unit += "" if metric.higher_is_better else " (lower is better)"
    over = "runs" if any(group.is_prompted for group in select.groups(query)) else "seeds"
    legend = [f"{capital(metric.title)}{unit}: mean ± sd over {over} ({runs} a cell)."]
    if marks:
        legend.append(marks)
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
    return {_cell(table, each.a, each.keys): each.verdict for each in found}


def _against_best(table: TableBuilder, selected: list[Scored]) -> dict[tuple[Any, ...], str]:
    """The best is picked by these very scores, so every pair that might have met counts."""
    verdicts, rankings = {}, rank.rankings(table, [selected])
    for each in (each for each in rankings if each.pairs):
        best = max(each.ranked, key=lambda side: table.query.metric.sign * side.value).group
        for pair in (pair for pair in each.pairs if best in (pair.a.group, pair.b.group)):
            other = pair.b if pair.a.group is best else pair.a
            is_shown = pair.verdict in _MARKS
            verdicts[_cell(table, other, each.keys)] = "worse" if is_shown else "inconclusive"
    note_ladders(table, [pair for each in rankings for pair in each.pairs])
    return verdicts


def _cell(table: TableBuilder, side: Side, keys: slices.Keys) -> tuple[Any, ...]:
    return side.group.name, side.names()["on"], *(keys[name] for name in table.by)
