"""Where the variance over runs comes from: a seed's four streams, or the prompt and the draw."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from seedwise.analysis import variance as shares
from seedwise.analysis.variance import VarianceShare
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import fields, find_caveats, select, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import caution
from seedwise.results.fields import COUNT, SHARE, TEXT, Field
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import Group, Result, StudyView
from seedwise.store.catalog import Run
from seedwise.wording import count

FIELDS = [
    *fields.RESULT,
    fields.METRIC,
    Field(
        "source",
        "Source",
        TEXT,
        "`head`, `order`, `dropout`, `sample`, `prompt`, `draw` (of examples), `template` or "
        "`interactions`",
    ),
    Field("levels", "Levels", COUNT, "The number of values that the source takes"),
    Field("runs", "Runs", COUNT, "The number of runs in the complete grid used").hidden,
    fields.SD.meaning_here("The score's standard deviation due to the source"),
    Field("share", "Share (%)", SHARE, "The source's share of the variance"),
    *fields.interval("The 95% interval of `share`", SHARE),
]
STREAMS = ("head", "order", "dropout", "sample")
_ASSUMES_NORMAL = (
    "This interval assumes normally distributed scores. If they are skewed, as near 0 or 1 or with "
    "a collapsed run, the interval is far too narrow."
)
_UNDEFINED = VarianceShare(math.nan, math.nan, math.nan, math.nan)


def variance(query: Query) -> Table:
    """Split the variance of the runs' scores among its sources."""
    view, by, metric = query.view, query.by, query.metric
    table = TableBuilder(query, FIELDS)
    prompted = [(group, info) for group, info in select.scored(query) if group.is_prompted]
    crossed = [
        (g, info) for g, info in (*select.scored(query, "varied"), *prompted) if info.labelled
    ]
    usable = table.usable_snapshots([info for _, info in crossed])
    for group, info in ((group, info) for group, info in crossed if info.snapshot in usable):
        slices.require_all_runs(view, info, by, "Variance shares need all crossed runs together.")
        whole = view.result(group, info)
        notes = table.collect_caveats(whole)
        for (keys, part), ordinary in zip(
            slices.parts(whole, by), _ordinary_scores(view, whole, by, metric), strict=True
        ):
            grid = shares.drop_incomplete_levels(_score_grid(part, metric))
            reasons: Notes = [*find_caveats.why_empty(part)]
            reasons += find_caveats.why_no_value(part, metric)
            if grid.size and grid.size < len(group.runs):
                reasons.append(
                    "Some runs are missing, so this uses a complete grid of "
                    f"{count(grid.size, 'run')}."
                )
            for source, levels, share in _shares_by_source(
                grid, _variance_sources(group), ordinary, reasons
            ):
                values: Record = {"source": source, "levels": levels, "runs": grid.size}
                values |= {"sd": math.sqrt(share.variance), "share": share.share}
                values |= {"ci_low": share.low, "ci_high": share.high}
                table.add_result(part, values, keys, [*reasons, *notes])
    if crossed:
        table.note(
            "Shares of the variance of a run's score on these rows, with 95% intervals. "
            "Interactions are effects that appear only in combinations of sources."
        )
    else:
        table.note(
            "No runs vary one source of randomness at a time. To add such runs, put a [vary] table "
            "in the study file."
        )
    return table.build()


def _variance_sources(group: Group) -> tuple[str, ...]:
    return (group.condition.prompt_noun, "draw") if group.is_prompted else STREAMS


def _levels(run: Run) -> list[int]:
    """Return the run's value of each source."""
    if run.prompt is not None:
        return [run.prompt, run.seed or 0]
    return [getattr(run.streams, name) or 0 for name in STREAMS]


def _score_grid(result: Result, metric: Metric) -> Floats:
    """Return the scores with an axis for each source, and NaN where a run has no score."""
    axes = [sorted(set(levels)) for levels in zip(*map(_levels, result.group.runs), strict=True)]
    grid = np.full([len(axis) for axis in axes], np.nan)
    for run, score in zip(result.runs, result.run_scores(metric), strict=True):
        grid[tuple(map(list.index, axes, _levels(run)))] = score
    return grid


def _ordinary_scores(
    view: StudyView, whole: Result, by: Sequence[str], metric: Metric
) -> list[Floats]:
    """Return for each slice the scores of the recipe's ordinary seeds, where all streams vary."""
    identify = attrgetter("key", "recipe", "current")
    result = whole.take_runs(set())
    for group in view.groups():
        if identify(group.condition) == identify(whole.group.condition):
            result = view.result(group, whole.info)
    return [part.run_scores(metric) for _, part in slices.parts(result, by)]


def _shares_by_source(
    grid: Floats, sources: Sequence[str], ordinary: Floats, reasons: Notes
) -> list[tuple[str | None, int | None, VarianceShare]]:
    """Return each source with its number of levels and its share, and add to `reasons`."""
    varied = [(name, size) for name, size in zip(sources, grid.shape, strict=True) if size > 1]
    if not grid.size or not varied:
        reasons.append("Undefined: no source has two finished runs.")
        return [(None, None, _UNDEFINED)]
    if len(varied) == 1 and "draw" in sources:
        reasons.append(f"No share, as only the {varied[0][0]} varies.")
        return [(*varied[0], replace(_UNDEFINED, variance=float(grid.var(ddof=1))))]
    if len(varied) == 1:
        share = shares.one_stream_share(grid.ravel(), ordinary)
        if math.isnan(share.share):
            reasons.append("No share: it needs two ordinary seeds with different scores.")
        else:
            reasons.append(
                "The share is relative to the ordinary seeds' variance, so it can exceed 1 by "
                "chance."
            )
            reasons.append(caution(_ASSUMES_NORMAL))
        return [(*varied[0], share)]
    by_source = shares.variance_shares(grid.squeeze())
    if math.isnan(by_source[0].share):
        reasons.append("Undefined: every run has the same score.")
    named: list[tuple[str, int | None]] = [*varied, ("interactions", None)]
    return [(*source, share) for source, share in zip(named, by_source, strict=True)]
