"""Which scores rise and fall together from seed to seed, and whether early scores predict."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seedwise import labels
from seedwise.analysis import correlation, intervals
from seedwise.analysis.intervals import ALPHA, Difference
from seedwise.errors import SpecError
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import curves, fields, find_caveats, select, slices
from seedwise.results.axes import condition_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat, caution, legend, merged, remark
from seedwise.results.early_scores import NotScoredError, ScoreCurves, scored_sets
from seedwise.results.fields import COUNT, NUMBER, TEXT, Field
from seedwise.results.health import run_health
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

HELD_OUT = "held-out"
_SLICE = Field("slice", "Slice", TEXT, "The slice's values in the `--by` columns").if_any
FIELDS = [
    *fields.CONDITION,
    *fields.a_and_b(fields.ON, _SLICE, fields.SCORING),
    Field(
        "step", "Step", COUNT, "With `--step`: the training step of A's scores. B's are final"
    ).if_any,
    fields.METRIC,
    fields.SEEDS.meaning_here("The number of runs that have both scores"),
    Field("r", "r", NUMBER, "Pearson's correlation of the two scores over runs"),
    *fields.interval("Fisher's 95% interval of `r`", NUMBER),
    fields.P_UNADJUSTED,
    fields.P_ADJUSTED.meaning_here("The p-value, Holm-adjusted within each model"),
]
_METHOD = (
    "Pearson's r over seeds, with Fisher's 95% interval. p is Holm-adjusted within each model."
)
_MAX_SLICES = 500
_MAX_REASONS = 4  # in an error
_OUTLIER_EFFECT = 0.3  # r is said to rest on one run if r changes by more than this without it


@dataclass(frozen=True)
class _Series:
    """The runs' scores on one set or slice."""

    on: str
    slice: str | None
    scoring: str | None  # unknown for a set that is only tracked
    scores: dict[str, float]  # by run
    undefined: tuple[Caveat, ...] = ()  # why the scores are undefined, if they are
    untested: tuple[Caveat, ...] = ()  # why a correlation with them gets no interval or p
    step: int | None = None  # None for final scores
    caveats: tuple[Caveat, ...] = ()


def correlations(query: Query, against: str | None = None) -> Table:
    """Correlate every pair of sets or slices, or each of them `against` one whole set."""
    view, metric = query.view, query.metric
    table = TableBuilder(Query(view, metric=metric), FIELDS)
    selection = TableBuilder(query, [fields.ON])  # only to select, as `by` adds no columns here
    by_group: dict[Group, list[_Series]] = {}
    for group, info in selection.selected():
        if of_set := _final_series(selection, group, info):
            by_group.setdefault(group, []).extend(of_set)
    for group, all_series in by_group.items():
        if against is None and len(all_series) > _MAX_SLICES:
            raise SpecError(
                f"{len(all_series):,} slices make too many pairs. Give --by a column with fewer "
                "values."
            )
        pairs = list(itertools.combinations(all_series, 2))
        if against is not None:
            fixed = _series_against(view, group, against, metric)
            pairs = [(fixed, series) for series in all_series if fixed and series != fixed]
        if not pairs:
            selection.note(f"{group.name} has fewer than two sets or slices to correlate.")
        _add_family(table, group, pairs)
    table.note(_METHOD, *selection.caveats)
    return table.build()


def correlations_with_step(query: Query, step: int, against: str | None = None) -> Table:
    """Correlate the runs' scores at a training step with their final scores.

    The early scores are on the same set as the final ones, or all on the set `against`.
    """
    view, groups = query.view, select.groups(query)
    table = TableBuilder(Query(view, metric=query.metric), FIELDS)
    selection = TableBuilder(query, [fields.ON])
    tracked = [on for group in groups for on in scored_sets(view, group)]
    wanted = [on for name in query.on for on in curves.sets_named(view, name, tracked)]
    reasons: list[Caveat] = []
    for group in groups:
        runs, damaged = curves.read_curves(view, group)
        selection.note(*damaged)
        if not runs:
            reasons.append(remark(curves.why_no_curve(view, group), group.name))
            continue
        source = against and _early_set(view, group, against, tracked)
        evaluated = [info.on for info in select.sets(Query(view), group)] if source else []
        targets = wanted or [*evaluated, *scored_sets(view, group)]
        if not targets:
            reasons.append(remark(curves.why_not_tracked([], []), group.name))
        pairs = []
        for on in dict.fromkeys(targets):
            try:
                pairs += _pairs_with_step(selection, group, source or on, step, on)
            except NotScoredError as error:
                reasons.append(remark(str(error), group.name))
        _add_family(table, group, pairs)
    if not table.records:
        why = merged(
            reasons or selection.caveats or ["No run has scores that match the selection."]
        )
        raise SpecError(" ".join(caveat.text for caveat in why[:_MAX_REASONS]))
    table.note(*_describe_step_table(table, step), *reasons, *selection.caveats)
    table.note(*find_caveats.check_searches(query))
    return table.build()


def _early_set(view: StudyView, group: Group, against: str, tracked: Sequence[str]) -> str:
    """Return the name of the set that `--against` means."""
    if against == HELD_OUT:
        return info.on if (info := view.held_out(group)) else "a held-out split"
    first, *others = curves.sets_named(view, against, tracked)
    if others:
        raise SpecError(f'--against "{against}": give {listing([first, *others], "or")}.')
    return first


def _pairs_with_step(
    selection: TableBuilder, group: Group, early_on: str, step: int, final_on: str
) -> list[tuple[_Series, _Series]]:
    """Pair the scores at a step on one set with the final scores on a set, or on its slices."""
    view, metric = selection.view, selection.query.metric
    early_curves = ScoreCurves.read(view, group, early_on, metric)
    early = _Series(
        early_on,
        None,
        _scoring(view, group, early_on),
        early_curves.at(step),
        untested=tuple(filter(None, [early_curves.why_no_test(step, final_on)])),
        step=step,
        caveats=tuple(early_curves.check_runs_at(step)),
    )
    selection.note(*curves.check_validation_sample(view, group, early_on))
    return [(early, final) for final in _final_series_by_name(selection, group, final_on)]


def _final_series_by_name(selection: TableBuilder, group: Group, on: str) -> list[_Series]:
    """Return the final scores on a set. Those on a set that is only tracked are in the curves."""
    view, metric = selection.view, selection.query.metric
    versions = [
        info for info in view.catalog.sets if info.on == on and view.scored_runs(group, info)
    ]
    if info := max(versions, key=lambda info: info.current, default=None):
        if lacking := [c for c in selection.by if c not in slices.columns(view, info)]:
            raise NotScoredError(f'there is no column "{lacking[0]}" in {on}.')
        return _final_series(selection, group, info)
    how = "Add the set to `evaluate` in the study file, and run the study again."
    if on not in scored_sets(view, group):
        raise NotScoredError(f"the runs have no predictions on {on}. {how}")
    if selection.by:
        raise NotScoredError(f"--by needs predictions on {on}, which is only tracked. {how}")
    selection.note(*curves.check_diverged(view, group))
    selection.note(*curves.check_validation_sample(view, group, on))
    scores = ScoreCurves.read(view, group, on, metric).final()
    return [_Series(on, None, _scoring(view, group, on), scores)]


def _scoring(view: StudyView, group: Group, on: str) -> str | None:
    """Return how training scored a set, if the folder has that set."""
    info = next((info for info in reversed(view.catalog.sets) if info.on == on), None)
    record = next(filter(None, map(view.record, group.runs)))
    return (labels.scoring(record.labels, info.labels) or "exact") if info else None


def _describe_step_table(table: TableBuilder, step: int) -> Notes:
    """Return the legend, and say how little a correlation that is not significant shows."""
    notes: Notes = [
        legend(
            f"A is the {table.query.metric.title} at step {step}, and B is the final one. An r "
            f"above 0 means that seeds which lead early tend to lead at the end. {_METHOD} p is "
            "not adjusted for other steps that you tried."
        )
    ]
    unclear = [record["seeds"] for record in table.records if record["p_adjusted"] >= ALPHA]
    if unclear:
        least = correlation.smallest_significant(max(unclear))
        notes.append(
            f"An adjusted p above {ALPHA} does not show that the scores are unrelated: with "
            f"{max(unclear)} runs, no r between -{least:.2f} and {least:.2f} is significant."
        )
    return notes


def _final_series(selection: TableBuilder, group: Group, info: SetInfo) -> list[_Series]:
    """Return the runs' scores on a set or on each of its slices, and note the set's caveats."""
    view, by, metric = selection.view, selection.query.by, selection.query.metric
    slices.require_all_runs(view, info, by, "A correlation needs all runs of a model together.")
    whole = view.result(group, info)
    selection.note(*selection.collect_caveats(whole, named=True))
    return [
        _score_series(part, ", ".join(map(str, keys.values())) if by else None, metric)
        for keys, part in slices.parts(whole, by)
        if not part.empty
    ]


def _add_family(
    table: TableBuilder, group: Group, pairs: Sequence[tuple[_Series, _Series]]
) -> None:
    """Add a group's correlations, the strongest first, with Holm's p over all of them."""
    first = len(table.records)
    for a, b in pairs:
        _add_correlation(table, group, a, b)
    records = table.records[first:]
    adjusted = intervals.holm([record["p_value"] for record in records])
    for record, p_adjusted in zip(records, adjusted.tolist(), strict=True):
        record["p_adjusted"] = p_adjusted
    table.records[first:] = sorted(records, key=_strongest_first)


def _strongest_first(record: Record) -> float:
    """Return a sort key that puts the strongest correlation first.

    The key is rounded, since processors differ in the last digits and would order ties differently.
    """
    return -round(float(np.nan_to_num(abs(record["r"]), nan=-1)), 12)


def _score_series(result: Result, name: str | None, metric: Metric) -> _Series:
    runs = (run.id for run in result.runs)
    scores = dict(zip(runs, result.run_scores(metric).tolist(), strict=True))
    undefined = tuple(find_caveats.why_no_value(result, metric))
    dependent = tuple(find_caveats.check_independence(result, "interval or p-value"))
    return _Series(on_name(result.info), name, result.scoring, scores, undefined, dependent)


def _series_against(view: StudyView, group: Group, against: str, metric: Metric) -> _Series | None:
    """Return the runs' scores on the set that `--against` names, or None if they have none."""
    if against == HELD_OUT:
        info = view.held_out(group)
    else:
        stored = select.sets(Query(view, on=[against]), group)
        info = max(stored, key=lambda info: info.current, default=None)
    result = view.result(group, info) if info else None
    return None if result is None or result.empty else _score_series(result, None, metric)


def _outlier_caveats(
    view: StudyView, group: Group, runs: list[str], x: Floats, y: Floats, r: Difference
) -> list[Caveat]:
    """Warn if r rests on outliers, since one run far from the rest can cause a correlation."""
    if not r.p_value < ALPHA:
        return []
    is_outlier = np.isin(runs, list(run_health(view, group).collapsed))
    outliers = count(int(is_outlier.sum()), "collapsed run")
    if not is_outlier.any():
        is_outlier[np.argmax((x - x.mean()) * (y - y.mean()) * r.value)] = True
        seed = next(run.seed for run in group.runs if run.id == runs[is_outlier.argmax()])
        outliers = "one run" if seed is None else f"seed {seed}"
    rest = correlation.pearson(x[~is_outlier], y[~is_outlier]).value
    if abs(r.value - rest) <= _OUTLIER_EFFECT:
        return []
    printed = "undefined" if np.isnan(rest) else f"{rest:.2f}"
    text = f"This correlation depends on {outliers}: among the other runs, r is {printed}."
    return [caution(text)]


def _add_correlation(table: TableBuilder, group: Group, a: _Series, b: _Series) -> None:
    runs = [run for run in a.scores if run in b.scores]
    x, y = (np.array([side.scores[run] for run in runs]) for side in (a, b))
    r = correlation.pearson(x, y)
    notes: Notes
    if a.undefined or b.undefined:
        notes = [*a.undefined, *b.undefined]
    elif not runs:
        notes = [
            "Undefined: no run has scores on both sets. For imports, --seeds links runs across "
            "sets."
        ]
    elif len(runs) < 4:
        notes = ["A correlation needs three runs, and its interval needs four."]
    elif np.isnan(r.value):
        notes = ["Undefined: one of the scores is the same for every seed."]
    elif np.isnan(r.low):
        notes = ["No interval for a perfect correlation."]
    else:
        notes = [*_outlier_caveats(table.view, group, runs, x, y, r)]
    if a.untested or b.untested:
        r, notes = Difference(r.value), [*notes, *a.untested, *b.untested]
    is_own_slice = (a.on, a.step) == (b.on, b.step) and (a.slice is None) != (b.slice is None)
    if is_own_slice and not np.isnan(r.value):
        text = (
            "A set's score correlates with its slices by construction, so this r has no interval "
            "or p-value."
        )
        r, notes = Difference(r.value), [caution(text)]
    record = {
        **condition_axes(table.view, group.condition),
        **{
            f"{name}_{letter}": getattr(side, name)
            for letter, side in (("a", a), ("b", b))
            for name in ("on", "slice", "scoring")
        },
        "step": a.step,
        "seeds": len(runs),
        "r": r.value,
        "ci_low": r.low,
        "ci_high": r.high,
        "p_value": r.p_value,
    }
    table.add(record, notes=[*notes, *a.caveats])
