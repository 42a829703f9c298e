"""Which scores rise and fall together from seed to seed."""

import itertools
from dataclasses import dataclass

import numpy as np

from seedwise.analysis import correlation, intervals
from seedwise.analysis.intervals import ALPHA, Difference
from seedwise.errors import SpecError
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import find_caveats, select, slices
from seedwise.results.builder import TableBuilder, group_names
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.wording import count

HELD_OUT = "held-out"
_MOST_SLICES = 500
_SWAY = 0.3  # of r, for one run to be said to carry it


@dataclass(frozen=True)
class _Series:
    on: str
    slice: str | None
    scoring: str
    scores: dict[str, float]  # by run
    undefined: tuple[Caveat, ...]
    dependent: tuple[Caveat, ...]


def correlations(query: Query, against: str | None = None) -> Table:
    """Every pair of sets or slices, strongest first; or each of them `against` one whole set."""
    view, by, metric = query.view, query.by, query.metric
    table = TableBuilder(
        Query(view, metric=metric),
        "model recipe train on_a slice_a scoring_a on_b slice_b scoring_b metric seeds r ci_low "
        "ci_high p_value p_adjusted",
    )
    cutting = TableBuilder(query, "on")
    found: dict[Group, list[_Series]] = {}
    for group, info in cutting.selected():
        slices.require_all_runs(view, info, by, "A correlation is over all runs.")
        whole = view.result(group, info)
        cutting.note(*cutting.caveats_of(whole, named=True))
        for keys, part in slices.parts(whole, by):
            if not part.empty:
                name = ", ".join(map(str, keys.values())) if by else None
                found.setdefault(group, []).append(_series(part, name, metric))
    for group, items in found.items():
        if against is None and len(items) > _MOST_SLICES:
            raise SpecError(f"{len(items):,} slices make too many pairs. Use a coarser --by.")
        pairs = list(itertools.combinations(items, 2))
        if against is not None:
            anchor = _anchor(view, group, against, metric)
            pairs = [(anchor, item) for item in items if anchor and item != anchor]
        if not pairs:
            cutting.note(f"{group.name} has no two sets or slices to correlate.")
        first = len(table.records)
        for a, b in pairs:
            _add(table, group, a, b, metric)
        records = table.records[first:]
        adjusted = intervals.holm([record["p_value"] for record in records])
        for record, p_adjusted in zip(records, adjusted.tolist(), strict=True):
            record["p_adjusted"] = p_adjusted
        table.records[first:] = sorted(records, key=_weakness)
    table.note("Pearson's r over seeds, with Fisher's 95% interval and Holm's p within each model.")
    table.note(*cutting.caveats)
    return table.build("model on_a on_b seeds r ci_low ci_high p_adjusted", "train slice_a slice_b")


def _weakness(record: Record) -> float:
    """Rounded, since processors differ in the last digits, and would order equals differently."""
    return -round(float(np.nan_to_num(abs(record["r"]), nan=-1)), 12)


def _series(result: Result, name: str | None, metric: Metric) -> _Series:
    runs = (entry.id for entry in result.runs)
    scores = dict(zip(runs, result.run_scores(metric).tolist(), strict=True))
    undefined = tuple(find_caveats.no_value(result, metric))
    dependent = tuple(find_caveats.not_independent(result, "interval or p"))
    return _Series(on_name(result.info), name, result.scoring, scores, undefined, dependent)


def _anchor(view: StudyView, group: Group, against: str, metric: Metric) -> _Series | None:
    if against == HELD_OUT:
        info = view.held_out(group)
    else:
        stored = select.sets(Query(view, on=[against]), group)
        info = max(stored, key=lambda info: info.current, default=None)
    result = view.result(group, info) if info else None
    return None if result is None or result.empty else _series(result, None, metric)


def _carried(
    view: StudyView, group: Group, runs: list[str], x: Floats, y: Floats, found: Difference
) -> list[Caveat]:
    """A run that is far from the others on both sides makes unrelated scores correlate."""
    if not found.p_value < ALPHA:
        return []
    apart = np.isin(runs, list(find_caveats.health(view, group).collapsed))
    which = count(int(apart.sum()), "collapsed run")
    if not apart.any():
        apart[np.argmax((x - x.mean()) * (y - y.mean()) * found.value)] = True
        seed = next(entry.seed for entry in group.runs if entry.id == runs[apart.argmax()])
        which = "one run" if seed is None else f"seed {seed}"
    rest = correlation.pearson(x[~apart], y[~apart]).value
    if abs(found.value - rest) <= _SWAY:
        return []
    left = "undefined" if np.isnan(rest) else f"{rest:.2f}"
    return [Kind.OTHER_CAUTION.about(text=f"This rests on {which}: among the others, r is {left}.")]


def _add(table: TableBuilder, group: Group, a: _Series, b: _Series, metric: Metric) -> None:
    runs = [run for run in a.scores if run in b.scores]
    x, y = (np.array([side.scores[run] for run in runs]) for side in (a, b))
    found = correlation.pearson(x, y)
    reason: list[Caveat | str]
    if a.undefined or b.undefined:
        reason = [*a.undefined, *b.undefined]
    elif not runs:
        reason = ["Undefined: the runs are not linked across these sets."]
    elif len(runs) < 4:
        reason = ["A correlation needs three runs, and its interval four."]
    elif np.isnan(found.value):
        reason = ["Undefined: one of the scores is the same for every seed."]
    elif np.isnan(found.low):
        reason = ["No interval for a perfect correlation."]
    else:
        reason = [*_carried(table.view, group, runs, x, y, found)]
    if a.dependent or b.dependent:
        found, reason = Difference(found.value), [*reason, *a.dependent, *b.dependent]
    if a.on == b.on and (a.slice is None) != (b.slice is None) and not np.isnan(found.value):
        text = "A set moves with its own slices by construction, so this r has no interval or p."
        found, reason = Difference(found.value), [Kind.OTHER_CAUTION.about(text=text)]
    record = {
        **group_names(table.view, group),
        **{
            f"{name}_{letter}": getattr(side, name)
            for letter, side in (("a", a), ("b", b))
            for name in ("on", "slice", "scoring")
        },
        "metric": metric.name,
        "seeds": len(runs),
        "r": found.value,
        "ci_low": found.low,
        "ci_high": found.high,
        "p_value": found.p_value,
    }
    table.add(record, notes=reason)
