"""Where the variance over seeds comes from: the head's weights, the data order or dropout."""

import math
from collections.abc import Sequence

import numpy as np

from seedwise.analysis import variance as shares
from seedwise.analysis.variance import Share
from seedwise.errors import SpecError
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.tables import find_caveats, select, slices
from seedwise.tables.builder import NAMES, TableBuilder, names
from seedwise.tables.caveats import Caveat, Kind
from seedwise.tables.select import Query
from seedwise.tables.table import Table
from seedwise.tables.view import Result, StudyView
from seedwise.wording import count

STREAMS = ("head", "order", "dropout")
_NORMAL = (
    "This interval takes the runs' scores to be normal. Where they are skewed, as near 0 or 1 or "
    "with a collapsed run, it is far too narrow."
)
_UNDEFINED = Share(math.nan, math.nan, math.nan, math.nan)


def variance(query: Query) -> Table:
    view, by, metric = query.view, query.by, query.metric
    table = TableBuilder(query, f"{NAMES} metric source levels runs sd share ci_low ci_high")
    crossed = [(group, info) for group, info in select.scored(query, "varied") if info.labelled]
    usable = table.usable([info for _, info in crossed])
    for group, info in (each for each in crossed if each[1].snapshot in usable):
        if slices.cuts_runs(view, info, by):
            raise SpecError("Variance shares take all crossed runs. Leave out --by hardware.")
        whole = view.result(group, info)
        notes = table.caveats_of(whole)
        for (keys, part), ordinary in zip(
            slices.parts(whole, by), _ordinary(view, whole, by, metric), strict=True
        ):
            grid = shares.complete_part(_grid(part, metric))
            reasons: list[Caveat | str] = [*find_caveats.undefined(part)]
            reasons += find_caveats.no_value(part, metric)
            if grid.size and grid.size < len(group.entries):
                reasons.append(f"From a full cross of {count(grid.size, 'run')} among them.")
            for source, levels, share in _shares(grid, ordinary, reasons):
                record = {**names(part), "metric": metric.name, "source": source, "levels": levels}
                record |= {"runs": grid.size, "sd": math.sqrt(share.variance), "share": share.share}
                record |= {"ci_low": share.low, "ci_high": share.high}
                table.add(record, keys, [*reasons, *notes])
    if crossed:
        table.note(
            "Shares of the variance of a run's score on these rows, with 95% intervals. "
            "Interactions are what the streams do only together."
        )
    else:
        table.note(
            "No runs vary one random stream at a time. The study file's [vary] table asks for them."
        )
    return table.build("model on source levels sd share ci_low ci_high")


def _grid(result: Result, metric: Metric) -> Floats:
    """Scores as [head, order, dropout]; NaN where a run has none."""
    crossed = [entry.streams for entry in result.group.entries]
    levels = [sorted({getattr(streams, name) for streams in crossed}) for name in STREAMS]
    grid = np.full([len(each) for each in levels], np.nan)
    for entry, score in zip(result.entries, result.run_scores(metric), strict=True):
        seeds = (getattr(entry.streams, name) for name in STREAMS)
        grid[tuple(each.index(seed) for each, seed in zip(levels, seeds, strict=True))] = score
    return grid


def _ordinary(view: StudyView, whole: Result, by: Sequence[str], metric: Metric) -> list[Floats]:
    """For each slice, the scores of the same recipe's ordinary seeds, where all streams vary."""
    entry = whole.group.first
    wanted = (entry.model, entry.train, entry.recipe, entry.current)
    result = whole.of_runs(set())
    for group in view.groups():
        first = group.first
        if (first.model, first.train, first.recipe, first.current) == wanted:
            result = view.result(group, whole.info)
    return [part.run_scores(metric) for _, part in slices.parts(result, by)]


def _shares(
    grid: Floats, ordinary: Floats, reasons: list[Caveat | str]
) -> list[tuple[str | None, int | None, Share]]:
    varied = [(name, size) for name, size in zip(STREAMS, grid.shape, strict=True) if size > 1]
    if not grid.size or not varied:
        reasons.append("Undefined: no stream has two finished runs.")
        return [(None, None, _UNDEFINED)]
    if len(varied) == 1:
        share = shares.share_of_whole(grid.ravel(), ordinary)
        if math.isnan(share.share):
            reasons.append("No share without two ordinary seeds that differ.")
        else:
            reasons.append("Relative to the ordinary seeds' variance, so it can pass 1 by chance.")
            reasons.append(Kind.OTHER_CAUTION.about(text=_NORMAL))
        return [(*varied[0], share)]
    found = shares.shares(grid.squeeze())
    if math.isnan(found[0].share):
        reasons.append("Undefined: every run has the same score.")
    sources: list[tuple[str, int | None]] = [*varied, ("interactions", None)]
    return [(*source, share) for source, share in zip(sources, found, strict=True)]
