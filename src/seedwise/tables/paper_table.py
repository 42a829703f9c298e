"""Models by sets, as a paper prints them."""

import math
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import pandas as pd

from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.results import fields, select, slices
from seedwise.results.axes import fields_for_study, result_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Kind, legend
from seedwise.results.comparisons import Side
from seedwise.results.fields import FORMATTED, Field
from seedwise.results.find_caveats import check_single_run, why_no_value
from seedwise.results.pairwise import (
    compare_with_baseline,
    two_way_snapshots,
)
from seedwise.results.rankings import rank_groups
from seedwise.results.score_summary import summarise_score
from seedwise.results.select import Query, Scored
from seedwise.results.table import Notes, Record, Table, grouped, series
from seedwise.results.verdicts import note_sequential_designs
from seedwise.results.view import on_name
from seedwise.wording import capital, count

Across = Literal["on", "train", "held-out"]
ACROSS: tuple[Across, ...] = ("on", "train", "held-out")
_CELL = Field("<column>", "Score", FORMATTED, "Mean ± sd as printed, with its marks")
_PARTS = {  # of a cell
    "mean": fields.MEAN,
    "sd": fields.SD,
    "seeds": fields.SEEDS,
    "verdict": fields.VERDICT.meaning_here("With `--baseline`: the verdict against the baseline"),
}
FIELDS = [
    fields.MODEL,
    fields.TRAIN_ROWS,
    fields.TRAIN.meaning_here("With `--across on`: the training set"),
    fields.ON.meaning_here("With `--across train`: the evaluated set"),
    _CELL,
    *(field.named(f"<column> {part}") for part, field in _PARTS.items()),
]
_MARKS = {"better": " ↑", "worse": " ↓"}


def paper_table(
    query: Query, baseline: str | None = None, across: Across = "on", against_best: bool = False
) -> Table:
    """Return a row for each model, and a column of formatted scores for each set.

    `across` is what the columns are: evaluated sets, training sets, or each training set's own
    held-out split. Without a baseline, `against_best` marks what is worse than a set's best.
    """
    view, by, table = query.view, query.by, TableBuilder(query, [fields.ON])
    selected = [(group, info) for group, info in table.selected() if info.labelled]
    ranked = selected
    if across == "held-out":
        scored = {(group, info.fingerprint) for group, info in selected}
        splits = ((group, view.held_out(group)) for group in dict(selected))
        selected = [(g, split) for g, split in splits if split and (g, split.fingerprint) in scored]
    # Down one column, every number is on the same scale.
    baselines = select.named_groups(view, baseline) if baseline else []
    two_way = two_way_snapshots(view, selected, baselines)
    verdicts, marks = {}, None
    if baseline:
        compared = compare_with_baseline(table, selected, baselines)
        note_sequential_designs(table, compared)
        verdicts = {_cell_key(table, pair.a, pair.keys): pair.verdict for pair in compared}
        marks = (
            f"↑ better, ↓ worse than {baseline} (p < 0.05, Holm-adjusted for all comparisons in "
            "the table)."
        )
    elif against_best and (verdicts := _verdicts_against_best(table, ranked, selected)):
        marks = (
            "↓ worse than the best of its column (p < 0.05, Holm-adjusted for all pairs of models)."
        )
    other_axis = {"on": [fields.TRAIN], "train": [fields.ON], "held-out": []}[across]
    key_fields = fields_for_study(view, [fields.MODEL, fields.TRAIN_ROWS, *other_axis])
    leading = fields.names_of(key_fields)
    rows: dict[tuple[Any, ...], Record] = {}
    headings: dict[str, None] = {}
    for group, info in sorted(selected, key=lambda scored: view.catalog.sets.index(scored[1])):
        whole = view.result(group, info, info.snapshot in two_way)
        table.note(*table.collect_caveats(whole, named=True), *check_single_run(whole, named=True))
        if baseline and not query.cluster and slices.is_hans(view, info) and not info.group:
            table.note(Kind.BY_ROW.about(on=on_name(info)))
        if whole.scoring == "two-way" and len(info.labels) > 2:
            scale = (
                f"{on_name(info)} is scored two-way (entailment or not), because one of the models "
                "is two-way."
            )
            table.note(legend(scale))
        for keys, part in slices.parts(whole, by):
            record = {**result_axes(part), "seeds": part.seeds, "mean": math.nan, "sd": math.nan}
            record |= summarise_score(part, query)[0]
            table.note(*why_no_value(part, query.metric))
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
                    f"{group.condition.key} has two recipes, which one row cannot show. "
                    "`seedwise scores` lists both. Give --model with one recipe's hash."
                )
            row[heading] = _format_cell(record, verdict, query.metric)
            record["verdict"] = verdict
            row |= {f"{heading} {name}": record[name] for name in _PARTS}

    parts = {name: field for name, field in _PARTS.items() if marks or name != "verdict"}
    declared = [
        *(replace(field.if_any, is_key=True) for field in key_fields),
        *(Field(heading, heading, FORMATTED) for heading in headings),
        *(parts[name].named(f"{heading} {name}").hidden for heading in headings for name in parts),
    ]
    models = list(dict.fromkeys(group.condition.model for group, _ in selected))
    ordered = sorted(rows.values(), key=lambda row: models.index(row["model"]))
    frame = pd.DataFrame({f.name: series([row.get(f.name) for row in ordered]) for f in declared})
    caveats: Notes = [*map(legend, _legend(frame, [*headings], query, marks)), *table.caveats]
    best = {heading: _best_rows(frame, heading, across, query.metric) for heading in headings}
    return replace(Table.from_fields(frame, declared, caveats), best=best)


def _best_rows(frame: pd.DataFrame, heading: str, across: Across, metric: Metric) -> list[int]:
    """Return the rows with the best printed mean on their set. A row with no rival is left out."""
    means = frame[f"{heading} mean"].dropna()
    printed = means.map(lambda mean: metric.sign * float(_format_score(mean, metric)))
    sets = frame["on"] if across == "train" else pd.Series(0, frame.index)
    rivals = (on_set for _, on_set in printed.groupby(sets) if len(on_set) > 1)
    return [row for on_set in rivals for row in on_set.index[on_set == on_set.max()]]


def _format_score(value: float, metric: Metric) -> str:
    return f"{100 * value:.1f}" if metric.is_share else f"{value:z.3f}"


def _format_cell(record: Record, verdict: str | None, metric: Metric) -> str | None:
    if math.isnan(record["mean"]):
        return None
    mean, sd = _format_score(record["mean"], metric), _format_score(record["sd"], metric)
    spread = "" if math.isnan(record["sd"]) else f" ± {sd}"
    marks = _MARKS.get(verdict or "", "")
    if record["used_for_choosing"]:
        marks += " *"
    if any(record.get(name) for name in ("collapsed", "diverged", "failed", "pending")):
        marks += " †"
    return f"{mean}{spread}{marks}"


def _legend(frame: pd.DataFrame, headings: list[str], query: Query, marks: str | None) -> list[str]:
    """Return the sentences that explain the table's numbers and marks."""
    if frame.empty:
        return []
    metric = query.metric
    seeds = frame[[f"{heading} seeds" for heading in headings]].astype(float)
    counts = [int(number) for number in seeds.to_numpy().ravel() if number > 0] or [0]
    fewest, most = min(counts), max(counts)
    noun = "run" if any(group.is_prompted for group in select.groups(query)) else "seed"
    runs = count(most, noun) if fewest == most else f"{fewest} to {count(most, noun)}"
    unit = " in percent" if metric.is_share else ""
    unit += "" if metric.higher_is_better else " (lower is better)"
    lines = [f"{capital(metric.title)}{unit}: mean ± standard deviation over {runs}."]
    if marks:
        lines.append(marks)
    text = " ".join(cell for name in headings for cell in frame[name].dropna())
    if "*" in text:
        lines.append(
            "* This set was used for early stopping or a search, so the score is optimistic."
        )
    if "†" in text:
        lines.append("† Some runs collapsed, diverged, failed or have not finished.")
    return lines


def _verdicts_against_best(
    table: TableBuilder, ranked: list[Scored], shown: list[Scored]
) -> dict[tuple[Any, ...], str]:
    """Compare each shown group with the best one of its column.

    The same scores pick the best, so the verdicts are those of `rank` on all of `ranked`.
    """
    verdicts, rankings = {}, rank_groups(table, ranked)
    columns = grouped(shown, lambda scored: (on_name(scored[1]), scored[1].fingerprint))
    for ranking, ((on, fingerprint), column) in product(rankings, columns.items()):
        sides = [side for side in ranking.ranked if side.group in dict(column)]
        if not sides or sides[0].first.info.fingerprint != fingerprint:
            continue
        best = max(sides, key=lambda side: table.query.metric.sign * side.value).group
        for pair in (pair for pair in ranking.pairs if best in (pair.a.group, pair.b.group)):
            other = pair.b if pair.a.group is best else pair.a
            if other.group in dict(column):
                key = other.group.name, on, *(ranking.keys[name] for name in table.by)
                verdicts[key] = "worse" if pair.is_decided else "inconclusive"
    note_sequential_designs(table, [pair for ranking in rankings for pair in ranking.pairs])
    return verdicts


def _cell_key(table: TableBuilder, side: Side, keys: slices.Keys) -> tuple[Any, ...]:
    return side.group.name, side.row_fields()["on"], *(keys[name] for name in table.by)
