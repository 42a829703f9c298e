"""What several tables say of one result: its score over runs, its agreement, and its drops."""

import math

import numpy as np

from seedwise.analysis import agreement, intervals, stability
from seedwise.analysis.intervals import Difference
from seedwise.metrics.macro_f1 import MACRO_F1
from seedwise.metrics.metric import Metric
from seedwise.results import fields, find_caveats, select, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import COUNT, SCORE, Field
from seedwise.results.health import run_health
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record
from seedwise.results.view import Result
from seedwise.wording import capital, listing

SCORE_FIELDS = [
    fields.METRIC,
    fields.SEEDS,
    fields.EXAMPLES,
    fields.MEAN,
    fields.SD,
    fields.MIN,
    fields.MAX,
    *fields.MEAN_INTERVAL,
    fields.CLUSTER,
    fields.MACRO_F1.hidden.spare,
    Field(
        "majority",
        "Majority",
        SCORE,
        "The score for always predicting the most common label, with the class shares as "
        "probabilities",
    ).hidden.spare,
    Field(
        "collapsed",
        "Collapsed",
        COUNT,
        "Runs that predict almost only one class on their held-out split (null without one). "
        "`mean` includes them",
    ).if_any,
    Field(
        "below_majority",
        "Below majority",
        COUNT,
        "Runs that do not beat the majority baseline on their held-out split",
    ).hidden,
    Field(
        "not_learned",
        "Did not learn",
        COUNT,
        "Runs that did not learn, or are severely undertrained (null if unknown). `mean` includes "
        "them",
    ).hidden,
    Field(
        "mean_uncollapsed",
        "Mean, not collapsed",
        SCORE,
        "The mean without collapsed runs, if any collapsed",
    ).hidden,
    *fields.MISSING_RUNS,
    fields.USED_FOR_CHOOSING,
]


def summarise_score(result: Result, query: Query) -> tuple[Record, Notes]:
    """Return the values of `SCORE_FIELDS` that `add_result` lacks, and notes on them."""
    metric, missing = query.metric, result.missing
    health = run_health(query.view, result.group)
    record: Record = {
        "diverged": len(missing.diverged),
        "failed": len(missing.failures),
        "pending": missing.pending,
        "used_for_choosing": result.used_for_choosing,
    }
    if health.judged & result.run_ids:
        record["collapsed"] = len(health.collapsed & result.run_ids)
        record["below_majority"] = len(health.below_majority & result.run_ids)
    if health.evidence.keys() & result.run_ids:
        record["not_learned"] = len(health.unlearned & result.run_ids)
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
    if record.get("collapsed"):
        is_sound = [run.id not in health.collapsed for run in result.runs]
        record["mean_uncollapsed"] = agreement.defined_mean(estimate.runs[is_sound])
    notes: Notes = [
        *find_caveats.check_single_run(result),
        *find_caveats.metric_remarks(result, metric),
    ]
    if math.isnan(low):
        notes.append(find_caveats.why_no_interval(result, metric, estimate))
    return record, notes


def summarise_agreement(result: Result) -> tuple[Record, list[str]]:
    """Return the values of `fields.AGREEMENT`, and why any of them is undefined."""
    if result.empty or result.seeds < 2:
        return {}, [] if result.empty else ["Undefined: agreement needs two runs."]
    correct = result.correct
    votes = agreement.votes(result.predicted, len(result.classes))
    shared_errors = agreement.joint_counts(~correct)
    overlaps = agreement.pair_values(agreement.error_overlap(shared_errors))
    consistencies = agreement.pair_values(
        agreement.error_consistency(shared_errors, result.examples)
    )
    values = {
        "raw_agreement": float(agreement.agreement_by_example(votes).mean()),
        "kappa_labels": agreement.fleiss_kappa(votes),
        "kappa_correct": agreement.kappa_correct(correct),
        "error_overlap": agreement.defined_mean(overlaps),
        "error_consistency": agreement.defined_mean(consistencies),
    }
    notes = []
    if math.isnan(values["kappa_labels"]):
        notes.append("Every answer is the same class, so kappa on answers is undefined.")
    if correct.all():
        notes.append(
            "No run makes an error, so kappa on right or wrong, error overlap and error "
            "consistency are undefined."
        )
    elif not correct.any():
        notes.append(
            "Every answer is wrong, so kappa on right or wrong and error consistency are undefined."
        )
    elif np.isnan(consistencies).any():
        notes.append("The means leave out pairs of runs for which a measure is undefined.")
    return values, notes


def drop_values(name: str, difference: Difference, metric: Metric) -> Record:
    """Return a drop and its interval, from baseline minus score. A drop above 0 is a loss."""
    value, low, high = difference.value, difference.low, difference.high
    if not metric.higher_is_better:
        value, low, high = 0.0 - value, 0.0 - high, 0.0 - low  # so that 0.0 does not become -0.0
    return {name: value, f"{name}_ci_low": low, f"{name}_ci_high": high}


def interval_sources(query: Query) -> str:
    """Name the sources of variation that the query's intervals allow for."""
    groups = select.groups(query)
    has_seeds = not groups or any(not g.is_prompted or g.condition.train for g in groups)
    sources = ["seeds"] if has_seeds else []
    if not {slices.PROMPT, slices.WORDING} & set(query.by):
        sources += sorted({f"{g.condition.prompt_noun}s" for g in groups if g.is_prompted})
    return listing([*sources, "examples"])


def note_intervals(table: TableBuilder, templates: bool = True) -> None:
    """Note what a table's scores and intervals are. `templates` is for `note_clusters`."""
    if table.records:
        title = capital(table.query.metric.title)
        table.note(
            f"{title}, with 95% confidence intervals for the variation over "
            f"{interval_sources(table.query)}."
        )
    table.note_direction()
    table.note_clusters(templates)
