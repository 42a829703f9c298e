"""Models trained on one set and scored on another."""

import math
from dataclasses import replace
from typing import Any

from seedwise.analysis import intervals
from seedwise.analysis.intervals import Difference
from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.results import find_caveats, select, slices
from seedwise.results.builder import NAMES, TableBuilder
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Result, StudyView
from seedwise.store.set_info import SetInfo
from seedwise.tables import scores
from seedwise.wording import count

DROPS = ("drop_vs_source", "drop_vs_target")
_ENDS = ("", "_ci_low", "_ci_high")
_DROP_FIELDS = " ".join(drop + end for drop in DROPS for end in _ENDS)
_NONE = Difference(math.nan)
_PAIRED = ("paired_source", "paired_mean")  # what drop_vs_source is the difference of
_SOURCE = "source: the same runs on their own held-out split, scored as the row is."
_TARGET = "target: the same model trained on this set."


def transfer(query: Query) -> Table:
    table = _filled(query)
    scores.describe_intervals(table)
    records, legend = table.records, [_SOURCE]
    # Each drop stands after the very numbers that it is the difference of.
    from_source, from_target = ([drop + end for end in _ENDS] for drop in DROPS)
    shown = ["source", "mean", *from_source]
    if any(abs(r[name] - r[f"paired_{name}"]) > 1e-9 for r in records for name in shown[:2]):
        shown = ["mean", *_PAIRED, *from_source]
    if any(r["drop_vs_target"] for r in records if not math.isnan(r["target"])):
        shown += ["target", *from_target]
        legend.append(_TARGET)
    table.note(Kind.LEGEND.about(legend=" ".join(legend)))
    built = table.build("model train on")
    return replace(built, shown=[*(built.shown or ()), *shown])


def _filled(query: Query) -> TableBuilder:
    view, by, metric = query.view, query.by, query.metric
    own = "metric seeds examples mean sd ci_low ci_high cluster used_for_choosing source target"
    table = TableBuilder(query, f"{NAMES} {own} {_DROP_FIELDS} {' '.join(_PAIRED)}")
    for group, info in table.selected():
        slices.require_all_runs(view, info, by, "Drops take all of a model's runs.")
        if info.stress:
            raise SpecError(f"{info.on} is an edit of {info.source_on}. Use `seedwise stress`.")
        held_out, rival = view.held_out(group), _trained_on(view, group, info)
        wanted = [(group, info), (group, held_out or info), (rival or group, info)]
        whole, source, whole_target = view.alike(*wanted)
        notes = table.caveats_of(whole)
        if rival and rival is not group:
            notes += table.caveats_of(whole_target, named=True, data=False)
        if held_out and held_out is not info and source.used_for_choosing:
            notes.append(Kind.CHOSEN_ON.about(on=held_out.on))
        for (keys, part), (_, target) in zip(
            slices.parts(whole, by), slices.parts(whole_target, by), strict=True
        ):
            record, reasons = scores.summary(part, query)
            drops, sides = [_NONE, _NONE], None
            if not part.empty:
                sides = _sides(source if held_out else None, part, reasons)
                drops = [
                    _vs_source(*sides, query, reasons) if sides else _NONE,
                    _vs_target(target if rival else None, part, query, reasons),
                ]
            for name, drop in zip(DROPS, drops, strict=True):
                ends = (drop.value, drop.low, drop.high)
                if not metric.higher_is_better:
                    ends = (0.0 - drop.value, 0.0 - drop.high, 0.0 - drop.low)
                record |= {name + end: value for end, value in zip(_ENDS, ends, strict=True)}
            record["source"] = source.mean(metric) if held_out else math.nan
            record["target"] = target.mean(metric) if rival else math.nan
            means = [side.mean(metric) for side in sides] if sides else [math.nan] * 2
            record |= dict(zip(_PAIRED, means, strict=True))
            table.add(record, keys, [*find_caveats.undefined(part), *reasons, *notes])
    return table


def _itself(result: Result, metric: Metric) -> Difference:
    return _NONE if math.isnan(result.mean(metric)) else Difference(0.0, 0.0, 0.0)


def _trained_on(view: StudyView, group: Group, info: SetInfo) -> Group | None:
    """The group of the same model that was trained on the set that `info` is a split of."""
    if select.is_own_set(group, info):
        return group
    for other in view.groups() if group.condition.current else ():
        same_model = other.model == group.model and other.condition.current
        if same_model and select.is_own_set(other, info):
            return other
    return None


def _are_paired(source: Result, part: Result) -> bool:
    return len(source.run_ids & part.run_ids) >= min(2, source.seeds, part.seeds)


def _sides(
    source: Result | None, part: Result, reasons: list[Caveat | str]
) -> tuple[Result, Result] | None:
    """What the drop from the source is between: the runs that have both, where there are such."""
    if source is None or source.empty:
        reasons.append(
            "No drop from the source without predictions on the training set's held-out split."
        )
        return None
    if source.run_ids == part.run_ids or not _are_paired(source, part):
        return source, part
    common = source.run_ids & part.run_ids
    reasons.append(
        f"The drop from the source is over the {count(len(common), 'run')} with both sets."
    )
    return source.of_runs(common), part.of_runs(common)


def _vs_source(
    source: Result, part: Result, query: Query, reasons: list[Caveat | str]
) -> Difference:
    if source.info.fingerprint == part.info.fingerprint:
        if source.examples == part.examples:
            return _itself(part, query.metric)
        reasons.append("No interval for the drop from the source, as these rows are part of it.")
        return Difference(source.mean(query.metric) - part.mean(query.metric))
    paired = _are_paired(source, part)
    if not paired:
        reasons.append("The runs are not linked across sets, so their drop is unpaired.")
    a, b = slices.estimate(source, query), slices.estimate(part, query)
    if not a.has_interval:
        reasons.append(find_caveats.no_interval(source, query.metric, a))
    return intervals.difference_across_sets(a, b, paired)


def _vs_target(
    target: Result | None, part: Result, query: Query, reasons: list[Caveat | str]
) -> Difference:
    if target is None or target.empty:
        reasons.append(Kind.NO_TARGET.about())
        return _NONE
    if target.group is part.group:
        return _itself(part, query.metric)
    reasons += find_caveats.one_run(target, named=True)
    return intervals.difference(slices.estimate(target, query), slices.estimate(part, query))


def extremes(query: Query) -> Table:
    """For each training set, other set and kind of drop: the models that drop most and least."""
    full = _filled(query)
    ends = " ".join(f"{e}_model {e} {e}_ci_low {e}_ci_high" for e in ("largest", "smallest"))
    table = TableBuilder(query, f"train on scoring metric drop models {ends}")
    found: dict[tuple[Any, ...], list[Record]] = {}
    for record in full.records:
        keys = tuple(record[column] for column in full.renamed.values())
        for drop in DROPS:
            itself = record[drop] == record[f"{drop}_ci_low"] == 0
            if not itself and not math.isnan(record[drop]):
                size = record.get("train_rows")
                key = (record["train"], size, record["on"], record["scoring"], drop, keys)
                found.setdefault(key, []).append(record)
    for (train, size, on, scoring, drop, keys), records in found.items():
        row = {
            "train": train,
            "train_rows": size,
            "on": on,
            "scoring": scoring,
            "metric": query.metric.name,
            "drop": drop,
        }
        for name, pick in (("largest", max), ("smallest", min)):
            picked = pick(records, key=lambda record: record[drop])
            row[f"{name}_model"] = picked["model"]
            row |= {name + end: picked[drop + end] for end in _ENDS}
        table.add({**row, "models": len(records)}, dict(zip(table.by, keys, strict=True)))
    table.note(Kind.LEGEND.about(legend=f"{_SOURCE} {_TARGET}"))
    table.note("Extremes are picked after the fact, and their intervals do not allow for that.")
    table.note(*full.caveats)
    return table.build("train on drop largest_model largest smallest_model smallest")
