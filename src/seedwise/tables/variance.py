"""Where the variance over runs comes from: a seed's three streams, or the prompt and the draw."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seedwise.analysis import variance as shares
from seedwise.analysis.variance import VarianceShare
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import find_caveats, select, slices
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Group, Result, StudyView
from seedwise.store.catalog import Run
from seedwise.wording import count

STREAMS = ("head", "order", "dropout")
_OF_PROMPTS = ("prompt", "draw")
_NORMAL = (
    "This interval takes the runs' scores to be normal. Where they are skewed, as near 0 or 1 or "
    "with a collapsed run, it is far too narrow."
)
_UNDEFINED = VarianceShare(math.nan, math.nan, math.nan, math.nan)


def variance(query: Query) -> Table:
    view, by, metric = query.view, query.by, query.metric
    table = TableBuilder(query, f"{NAMES} metric source levels runs sd share ci_low ci_high")
    prompted = [(group, info) for group, info in select.scored(query) if group.is_prompted]
    crossed = [each for each in (*select.scored(query, "varied"), *prompted) if each[1].labelled]
    usable = table.usable([info for _, info in crossed])
    for group, info in (each for each in crossed if each[1].snapshot in usable):
        slices.require_all_runs(view, info, by, "Variance shares take all crossed runs.")
        whole = view.result(group, info)
        notes = table.caveats_of(whole)
        for (keys, part), ordinary in zip(
            slices.parts(whole, by), _ordinary(view, whole, by, metric), strict=True
        ):
            grid = shares.drop_incomplete_levels(_grid(part, metric))
            reasons: list[Caveat | str] = [*find_caveats.undefined(part)]
            reasons += find_caveats.no_value(part, metric)
            if grid.size and grid.size < len(group.runs):
                reasons.append(f"From a full cross of {count(grid.size, 'run')} among them.")
            for source, levels, share in _shares(grid, _sources(group), ordinary, reasons):
                record = {**names(part), "metric": metric.name, "source": source, "levels": levels}
                record |= {"runs": grid.size, "sd": math.sqrt(share.variance), "share": share.share}
                record |= {"ci_low": share.low, "ci_high": share.high}
                table.add(record, keys, [*reasons, *notes])
    if crossed:
        table.note(
            "Shares of the variance of a run's score on these rows, with 95% intervals. "
            "Interactions are what the sources do only together."
        )
    else:
        table.note(
            "No runs vary one random stream at a time. The study file's [vary] table asks for them."
        )
    return table.build("model on source levels sd share ci_low ci_high")


def _sources(group: Group) -> tuple[str, ...]:
    return _OF_PROMPTS if group.is_prompted else STREAMS


def _levels(entry: Run) -> list[int]:
    if entry.prompt is not None:
        return [entry.prompt, entry.seed or 0]
    return [getattr(entry.streams, name) for name in STREAMS]


def _grid(result: Result, metric: Metric) -> Floats:
    """Scores with an axis for each source; NaN where a run has none."""
    levels = [sorted(set(each)) for each in zip(*map(_levels, result.group.runs), strict=True)]
    grid = np.full([len(each) for each in levels], np.nan)
    for entry, score in zip(result.runs, result.run_scores(metric), strict=True):
        grid[tuple(each.index(own) for each, own in zip(levels, _levels(entry), strict=True))] = (
            score
        )
    return grid


def _ordinary(view: StudyView, whole: Result, by: Sequence[str], metric: Metric) -> list[Floats]:
    """For each slice, the scores of the same recipe's ordinary seeds, where all streams vary."""
    entry = whole.group.runs[0]
    wanted = (entry.condition.key, entry.condition.recipe, entry.condition.current)
    result = whole.of_runs(set())
    for group in view.groups():
        first = group.runs[0]
        if (first.condition.key, first.condition.recipe, first.condition.current) == wanted:
            result = view.result(group, whole.info)
    return [part.run_scores(metric) for _, part in slices.parts(result, by)]


def _shares(
    grid: Floats, sources: Sequence[str], ordinary: Floats, reasons: list[Caveat | str]
) -> list[tuple[str | None, int | None, VarianceShare]]:
    varied = [(name, size) for name, size in zip(sources, grid.shape, strict=True) if size > 1]
    if not grid.size or not varied:
        reasons.append("Undefined: no source has two finished runs.")
        return [(None, None, _UNDEFINED)]
    if len(varied) == 1 and sources is _OF_PROMPTS:
        reasons.append(f"No share, as only the {varied[0][0]} varies.")
        return [(*varied[0], replace(_UNDEFINED, variance=float(grid.var(ddof=1))))]
    if len(varied) == 1:
        share = shares.one_stream_share(grid.ravel(), ordinary)
        if math.isnan(share.share):
            reasons.append("No share without two ordinary seeds that differ.")
        else:
            reasons.append("Relative to the ordinary seeds' variance, so it can pass 1 by chance.")
            reasons.append(Kind.OTHER_CAUTION.about(text=_NORMAL))
        return [(*varied[0], share)]
    found = shares.variance_shares(grid.squeeze())
    if math.isnan(found[0].share):
        reasons.append("Undefined: every run has the same score.")
    named: list[tuple[str, int | None]] = [*varied, ("interactions", None)]
    return [(*source, share) for source, share in zip(named, found, strict=True)]
