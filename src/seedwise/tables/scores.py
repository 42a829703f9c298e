"""Scores over seeds: the summary, and each run's own."""

import math
from dataclasses import replace

from seedwise.analysis import agreement, intervals, stability
from seedwise.data.builtin import BUILT_IN
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.calibration_error import ECE
from seedwise.metrics.macro_f1 import MACRO_F1
from seedwise.results import find_caveats, prompt_checks, published_scores, select, slices
from seedwise.results.builder import (
    NAMES,
    TableBuilder,
    factor_fields,
    factor_names,
    names,
    shown_factors,
    shown_runs,
)
from seedwise.results.caveats import Caveat
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Result, set_name
from seedwise.wording import capital

SUMMARY = (
    "metric seeds examples mean sd min max ci_low ci_high cluster macro_f1 majority collapsed "
    "below_majority mean_uncollapsed diverged failed pending used_for_choosing"
)


def summary(result: Result, query: Query) -> tuple[Record, list[Caveat | str]]:
    """The fields in `NAMES` and `SUMMARY`, and notes on them."""
    view, metric = query.view, query.metric
    state = find_caveats.health(view, result.group)
    missing = result.missing
    judged = bool(state.judged & result.run_ids)
    record = {
        **names(result),
        **dict.fromkeys(["mean", "sd", "min", "max", "ci_low", "ci_high"], math.nan),
        **dict.fromkeys(["macro_f1", "majority", "mean_uncollapsed", "ece_floor"], math.nan),
        "metric": metric.name,
        "seeds": result.seeds,
        "examples": result.examples,
        "cluster": slices.cluster_column(view, result.info, query.cluster),
        "collapsed": len(state.collapsed & result.run_ids) if judged else None,
        "below_majority": len(state.below_majority & result.run_ids) if judged else None,
        "diverged": missing.diverged,
        "failed": len(missing.failures),
        "pending": missing.pending,
        "used_for_choosing": result.used_for_choosing,
    }
    if result.examples:
        record["majority"] = metric.majority_score(result.labels_only(metric))
    if result.empty:
        return record, []
    estimate = slices.estimate(result, query)
    low, high = intervals.interval(estimate)
    record |= {
        "mean": estimate.value,
        "sd": stability.sd(estimate.runs),
        "min": float(estimate.runs.min()),
        "max": float(estimate.runs.max()),
        "ci_low": low,
        "ci_high": high,
        "macro_f1": float(result.run_scores(MACRO_F1).mean()),
        "ece_floor": estimate.floor,
    }
    if record["collapsed"]:
        sound = [entry.id not in state.collapsed for entry in result.runs]
        record["mean_uncollapsed"] = agreement.defined_mean(estimate.runs[sound])
    notes: list[Caveat | str] = [*find_caveats.one_run(result)]
    notes += find_caveats.of_value(result, metric)
    if math.isnan(low):
        notes.append(find_caveats.no_interval(result, metric, estimate))
    return record, notes


def sources(query: Query) -> str:
    """What intervals are over."""
    has_prompts = any(group.is_prompted for group in select.groups(query))
    if has_prompts and not {slices.PROMPT, slices.WORDING} & set(query.by):
        return "seeds, prompts and examples"
    return "seeds and examples"


def describe_intervals(table: TableBuilder, templates: bool = True) -> None:
    if table.records:
        title = capital(table.query.metric.title)
        table.note(f"{title}, with 95% intervals over {sources(table.query)}.")
    table.note_direction()
    table.note_clusters(templates)


def scores(query: Query) -> Table:
    floor = "ece_floor" if query.metric is ECE else ""
    is_by_prompt = set(query.by) in ({slices.PROMPT}, {slices.WORDING})
    is_by_prompt &= any(group.is_prompted for group in select.groups(query))
    mass = "answer_mass" if is_by_prompt else ""
    table = TableBuilder(query, f"{NAMES} {SUMMARY} {floor} {mass} published published_source")
    for keys, part, notes in table.parts():
        record, own = summary(part, query)
        record["answer_mass"] = prompt_checks.answer_mass(part) if is_by_prompt else math.nan
        record["published"] = math.nan
        if not query.by and query.metric is ACCURACY and (known := published_scores.beside(part)):
            record |= {"published": known.accuracy, "published_source": known.source}
            table.note(published_scores.explanation())
            own += known.notes
        if not query.by and (builtin := BUILT_IN.get(set_name(part.info))) and builtin.hint:
            table.note(builtin.hint)
        table.add(record, keys, [*own, *notes])
    describe_intervals(table)
    if any(record["answer_mass"] > 0 for record in table.records):
        table.note(
            "answer_mass: a local model's total probability on the answers, in a median row."
        )
    spare = ["macro_f1", "majority"] if query.metric is ACCURACY and not query.by else ["majority"]
    if floor:
        spare = []
        table.note(
            "ece_floor is what a perfectly calibrated run would show on as many rows; the interval "
            "allows for it. For verdicts, the Brier score and log loss are sharper."
        )
    more = " ".join([*spare, "examples"] if query.by else spare)
    built = table.build(
        f"model on seeds mean sd min max ci_low ci_high {floor} {more}",
        if_any="train collapsed diverged failed answer_mass published",
    )
    return replace(built, spare=spare)


def run_scores(query: Query) -> Table:
    """One record for each run that has predictions."""
    metrics = {metric.name: metric for metric in (ACCURACY, MACRO_F1, query.metric)}
    measured = " ".join(metrics)
    table = TableBuilder(
        query, f"{NAMES} run seed {factor_names(query.view)} hardware examples {measured} collapsed"
    )
    for keys, part, notes in table.parts():
        state = find_caveats.health(query.view, part.group)
        notes = [*find_caveats.no_value(part, query.metric), *notes]
        values = {name: part.run_scores(metric) for name, metric in metrics.items()}
        for place, entry in enumerate(part.runs):
            record = {
                **names(part),
                "run": entry.id,
                "seed": entry.seed,
                **factor_fields(entry),
                "hardware": query.view.hardware(entry),
                "examples": part.examples,
                **{name: float(each[place]) for name, each in values.items()},
                "collapsed": entry.id in state.collapsed if entry.id in state.judged else None,
            }
            table.add(record, keys, notes)
    if query.metric.positive is not None:
        table.note(f"{query.metric.name} is {query.metric.title}.")
    return table.build(
        f"model on {shown_runs(table)} {measured}",
        if_any=f"train collapsed {shown_factors(query.view)}",
    )
