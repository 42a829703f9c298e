"""Models trained on one set and scored on another."""

import math
from dataclasses import replace
from typing import Any

from seedwise.analysis import intervals
from seedwise.analysis.intervals import Difference
from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.results import fields, find_caveats, select, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Kind, legend
from seedwise.results.fields import COUNT, SCORE, TEXT, Field
from seedwise.results.score_summary import drop_values, note_intervals, summarise_score
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import Group, Result, StudyView
from seedwise.store.set_info import SetInfo
from seedwise.wording import count

DROPS = ("drop_vs_source", "drop_vs_target")
_ENDS = ("", "_ci_low", "_ci_high")
_PAIRED = "The two means behind `drop_vs_source`, over the runs that have both sets"
FIELDS = [
    fields.MODEL,
    fields.RECIPE,
    fields.TRAIN.shown_if(True),
    fields.TRAIN_ROWS,
    fields.ON,
    fields.SCORING,
    *fields.hidden(
        fields.METRIC,
        fields.SEEDS,
        fields.EXAMPLES,
        fields.MEAN,
        fields.SD,
        *fields.MEAN_INTERVAL,
        fields.CLUSTER,
        fields.USED_FOR_CHOOSING,
        Field(
            "source",
            "On source",
            SCORE,
            "The same runs' score on their training set's held-out split",
        ),
        Field(
            "target",
            "Target",
            SCORE,
            "The score of the same model trained on the evaluated set, if the study has it",
        ),
        Field(
            "drop_vs_source", "Drop from source", SCORE, "How much worse `mean` is than `source`"
        ),
        *fields.interval("The 95% interval of that drop", of="drop_vs_source"),
        Field(
            "drop_vs_target", "Drop from target", SCORE, "How much worse `mean` is than `target`"
        ),
        *fields.interval(
            "The 95% interval of that drop", of="drop_vs_target", heading="Its 95% interval"
        ),
        Field("paired_source", "Paired source", SCORE, _PAIRED),
        Field("paired_mean", "Paired mean", SCORE, _PAIRED),
    ),
]
EXTREMES_FIELDS = [
    fields.TRAIN.shown_if(True),
    fields.TRAIN_ROWS,
    fields.ON,
    fields.SCORING,
    fields.METRIC,
    Field("drop", "Drop", TEXT, "`drop_vs_source` or `drop_vs_target`"),
    Field("models", "Models", COUNT, "The number of models that have this drop").hidden,
    *(
        field
        for extreme in ("largest", "smallest")
        for field in (
            Field(f"{extreme}_model", "Model", TEXT, f"The model with the {extreme} drop"),
            Field(extreme, extreme.title(), SCORE, f"The {extreme} drop"),
            *fields.hidden(*fields.interval("The 95% interval of that drop", of=extreme)),
        )
    ),
]
_UNDEFINED = Difference(math.nan)
_SOURCE = "source: the same runs on their training set's held-out split, with the row's scoring."
_TARGET = "target: the same model trained on this set."


def transfer(query: Query) -> Table:
    """Return each model's score on each set, with its drops from the source and the target."""
    table = _collect_records(query)
    note_intervals(table)
    records, terms = table.records, [_SOURCE]
    # Each drop stands after the numbers that it is the difference of.
    from_source, from_target = ([drop + end for end in _ENDS] for drop in DROPS)
    shown = ["source", "mean", *from_source]
    if any(abs(r[name] - r[f"paired_{name}"]) > 1e-9 for r in records for name in shown[:2]):
        shown = ["mean", "paired_source", "paired_mean", *from_source]
    if any(r["drop_vs_target"] for r in records if not math.isnan(r["target"])):
        shown += ["target", *from_target]
        terms.append(_TARGET)
    table.note(legend(" ".join(terms)))
    built = table.build()
    return replace(built, shown=[*(built.shown or ()), *shown])


def _collect_records(query: Query) -> TableBuilder:
    view, by, metric = query.view, query.by, query.metric
    table = TableBuilder(query, FIELDS)
    for group, info in table.selected():
        slices.require_all_runs(view, info, by, "A drop needs all runs of a model together.")
        if info.stress:
            raise SpecError(
                f"{info.on} is a stress test of {info.source_on}. Use `seedwise stress`."
            )
        held_out, rival = view.held_out(group), _group_trained_on(view, group, info)
        wanted = [(group, info), (group, held_out or info), (rival or group, info)]
        whole, source, whole_target = view.comparable_results(*wanted)
        notes = table.collect_caveats(whole)
        if rival and rival is not group:
            notes += table.collect_caveats(whole_target, named=True, data=False)
        if held_out and held_out.fingerprint != info.fingerprint and source.used_for_choosing:
            notes.append(Kind.CHOSEN_ON.about(on=held_out.on))
        for (keys, part), (_, target) in zip(
            slices.parts(whole, by), slices.parts(whole_target, by), strict=True
        ):
            record, reasons = summarise_score(part, query)
            if held_out:
                record["source"] = source.mean(metric)
            if rival:
                record["target"] = target.mean(metric)
            if not part.empty:
                record |= _drop_from_source(source if held_out else None, part, query, reasons)
                drop = _drop_from_target(target if rival else None, part, query, reasons)
                record |= drop_values("drop_vs_target", drop, metric)
            table.add_result(part, record, keys, [*find_caveats.why_empty(part), *reasons, *notes])
    return table


def _difference_from_itself(result: Result, metric: Metric) -> Difference:
    """Return a difference of exactly zero, or an undefined one if the result has no score."""
    return _UNDEFINED if math.isnan(result.mean(metric)) else Difference(0.0, 0.0, 0.0)


def _group_trained_on(view: StudyView, group: Group, info: SetInfo) -> Group | None:
    """Return the group of the same model that was trained on the set that `info` is a split of."""
    if select.is_own_set(group, info):
        return group
    for other in view.groups() if group.condition.current else ():
        same_model = other.model == group.model and other.condition.current
        if same_model and select.is_own_set(other, info):
            return other
    return None


def _drop_from_source(source: Result | None, part: Result, query: Query, reasons: Notes) -> Record:
    """Return the drop and its two means, over the runs that have both sets if there are enough."""
    if source is None or source.empty:
        reasons.append(
            "No drop from the source: there are no predictions on the training set's held-out "
            "split."
        )
        return {}
    common = source.run_ids & part.run_ids
    paired = len(common) >= min(2, source.seeds, part.seeds)
    if paired and source.run_ids != part.run_ids:
        reasons.append(
            f"The drop from the source uses only the {count(len(common), 'run')} with both sets."
        )
        source, part = source.take_runs(common), part.take_runs(common)
    drop = _difference_across_sets(source, part, paired, query, reasons)
    means = {"paired_source": source.mean(query.metric), "paired_mean": part.mean(query.metric)}
    return means | drop_values("drop_vs_source", drop, query.metric)


def _difference_across_sets(
    source: Result, part: Result, paired: bool, query: Query, reasons: Notes
) -> Difference:
    if source.info.fingerprint == part.info.fingerprint:
        if source.examples == part.examples:
            return _difference_from_itself(part, query.metric)
        reasons.append(
            "No interval for the drop from the source, because these rows are part of the source."
        )
        return Difference(source.mean(query.metric) - part.mean(query.metric))
    if not paired:
        reasons.append("The runs are not linked across sets, so their drop is unpaired.")
    a, b = slices.estimate(source, query), slices.estimate(part, query)
    if not a.has_interval:
        reasons.append(find_caveats.why_no_interval(source, query.metric, a))
    return intervals.difference_across_sets(a, b, paired)


def _drop_from_target(
    target: Result | None, part: Result, query: Query, reasons: Notes
) -> Difference:
    if target is None or target.empty:
        reasons.append(Kind.NO_TARGET.about())
        return _UNDEFINED
    if target.group is part.group:
        return _difference_from_itself(part, query.metric)
    reasons += find_caveats.check_single_run(target, named=True)
    return intervals.difference(slices.estimate(target, query), slices.estimate(part, query))


def extremes(query: Query) -> Table:
    """Name the models that drop most and least, for each pair of sets and kind of drop."""
    full = _collect_records(query)
    table = TableBuilder(query, EXTREMES_FIELDS)
    rivals: dict[tuple[Any, ...], list[Record]] = {}
    axes = ["train", "train_rows", "on", "scoring"]
    for record in full.records:
        for drop in DROPS:
            is_from_itself = record[drop] == record[f"{drop}_ci_low"] == 0
            if not is_from_itself and not math.isnan(record[drop]):
                rivals.setdefault(
                    (drop, *map(record.get, [*axes, *full.by_names.values()])), []
                ).append(record)
    for (drop, *_), records in rivals.items():
        values = {name: records[0].get(name) for name in axes}
        for name, pick in (("largest", max), ("smallest", min)):
            picked = pick(records, key=lambda record: record[drop])
            values[f"{name}_model"] = picked["model"]
            values |= {name + end: picked[drop + end] for end in _ENDS}
        keys = {column: records[0][name] for column, name in full.by_names.items()}
        table.add({**values, "drop": drop, "models": len(records)}, keys)
    table.note(legend(f"{_SOURCE} {_TARGET}"))
    table.note(
        "The extremes were picked by their values, and their intervals do not allow for that "
        "selection."
    )
    table.note(*full.caveats)
    return table.build()
