"""An operating point: chosen on some rows, and judged on others."""

import math
from dataclasses import replace

import numpy as np

from seedwise.analysis import intervals, stability
from seedwise.analysis.operating_point import Tuning, positive_mask
from seedwise.analysis.temperature import UnfitError
from seedwise.analysis.thresholds import Flags, Goal
from seedwise.errors import SpecError
from seedwise.metrics.share import SHARE as SHARE_METRIC
from seedwise.metrics.share import encode_hits
from seedwise.results import choosing, fields, find_caveats, slices
from seedwise.results.axes import run_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import caution, legend
from seedwise.results.choosing import Tuned
from seedwise.results.fields import NUMBER, SETTING, SHARE, TEXT, Field
from seedwise.results.score_summary import interval_sources
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.tuned_parts import tuned_parts, tuning_sources
from seedwise.results.view import Result, on_name

# The folds' thresholds are not quite the one that is reported. Without this factor on the variance,
# its recall is covered in only 91% of simulated trials with 30 positives.
_FOLDS_VARIANCE = 1.5
_SHARES = [
    Field(
        "precision",
        "Precision",
        SHARE,
        "With `--positive`: the share of flagged rows that have the class",
    ),
    Field(
        "recall",
        "Recall",
        SHARE,
        "With `--positive`: the share of the class's rows that are flagged",
    ),
    Field("flagged", "Flagged", SHARE, "With `--positive`: the share of rows that are flagged"),
    Field(
        "coverage",
        "Coverage",
        SHARE,
        "The share of all rows that are answered; 1 with `--positive`",
    ),
    fields.ACCURACY.meaning_here(
        "The accuracy on the answered rows, or with `--positive` the accuracy of flagging"
    ),
    Field(
        "out_of_scope_answered",
        "Out of scope, let through",
        SHARE,
        "The share of out-of-scope rows that are answered or flagged",
    ),
]
_THRESHOLD = Field("threshold", "Threshold", NUMBER, "The threshold, as the mean over runs")
_MEASURES = [
    fields.EXAMPLES.meaning_here("The number of labelled rows, including out-of-scope rows"),
    Field("goal", "Goal", TEXT, "`recall`, `precision`, `accuracy` or `coverage`").hidden,
    Field("required", "Required", SETTING, "The value that the goal asks for").hidden,
    Field(
        "confidence", "Confidence", SETTING, "The confidence level at which new rows meet the goal"
    ).hidden,
    fields.POSITIVE.hidden.meaning_here("The class to flag"),
    fields.CHOSEN_ON,
    _THRESHOLD,
    fields.sd_of(_THRESHOLD),
    fields.TEMPERATURE.hidden.meaning_here(
        "With `--calibrate`: the temperature that is applied first"
    ),
    Field(
        "base_rate", "Base rate", SHARE, "With `--positive`: the precision of flagging every row"
    ).hidden.spare,
    *(
        field.hidden
        for share in _SHARES
        for field in (
            share,
            fields.sd_of(share).spare,
            *fields.interval(f"The 95% interval of `{share.name}`", SHARE, of=share.name),
        )
    ),
    fields.CLUSTER,
]
FIELDS = [*fields.RESULT, fields.SEEDS, *_MEASURES]
PER_SEED_FIELDS = [*fields.RESULT, *fields.ONE_RUN, *_MEASURES]


def threshold(
    query: Query, tuning: Tuning, choose_on: str | None = None, per_seed: bool = False,
    may_find_none: bool = False,
) -> Table:  # fmt: skip
    """Choose a threshold for the goal on some rows, and report how it does on other rows.

    Raise if no record gets a threshold, unless `may_find_none` is set.
    """
    goal = tuning.goal
    assert goal is not None
    table, reasons = TableBuilder(query, PER_SEED_FIELDS if per_seed else FIELDS), []
    advice: dict[str, None] = {}
    for keys, part, tuned, notes in tuned_parts(table, tuning, choose_on, per_seed):
        record = run_axes(part.runs[0]) if per_seed else {}
        record |= {"goal": goal.measure, "required": goal.least, "positive": goal.positive}
        record["confidence"] = goal.confidence
        if isinstance(tuned, UnfitError):
            notes.append(f"No threshold, since {tuned}.")
            reasons.append(f"{part.group.name} gets no threshold, since {tuned}.")
            advice[choosing.advise_on(tuned, tuning)] = None
        elif goal.positive and not positive_mask(goal.positive, part.info.labels).any():
            notes.append(f"No threshold, since the set has no label {goal.positive}.")
            reasons.append(
                f"{on_name(part.info)} has no label {goal.positive} to test the threshold on."
            )
        elif not part.empty:
            record |= _measure_threshold(part, tuned, goal, query)
            notes += _notes_on_measures(record, goal)
            notes += [] if per_seed else find_caveats.check_single_run(part)
        table.add_result(part, record, keys, notes)
    if reasons and len(reasons) == len(table.records) and not may_find_none:
        raise SpecError("\n".join(filter(None, [*list(dict.fromkeys(reasons))[:5], *advice])))
    table.note(*filter(None, advice))
    _note_legend(table, goal, per_seed)
    if any(0 < min(r["threshold"], 1 - r["threshold"]) < 0.001 for r in table.records):
        # Four decimals would print such a threshold as 0 or 1.
        table.fields[table.fields.index(_THRESHOLD)] = replace(_THRESHOLD, kind=SETTING)
    return table.build(_fields_to_show(table, goal, tuning.calibrate))


def _fields_to_show(table: TableBuilder, goal: Goal, is_calibrated: bool) -> list[str]:
    shares = ["coverage", "accuracy"] if goal.positive is None else ["recall", "precision"]
    if any(not math.isnan(record["out_of_scope_answered"]) for record in table.records):
        shares.append("out_of_scope_answered")
    show = [share + end for share in shares for end in ("", "_ci_low", "_ci_high")]
    # The goal fixes one of the two shares, so the other one shows how the runs differ.
    spreads = ["threshold_sd", f"{shares[not goal.rises_with_threshold]}_sd"]
    show += [name for name in spreads if any(record[name] > 0 for record in table.records)]
    show += ["chosen_on"] if len(tuning_sources(table)) > 1 else []
    show += ["base_rate"] if goal.positive else []
    return [*show, "temperature"] if is_calibrated else show


def _measure_threshold(part: Result, tuned: Tuned, goal: Goal, query: Query) -> Record:
    passes, every = tuned.passes, np.full(tuned.passes.shape, True)
    thresholds = np.array([rule.threshold for rule in tuned.rules])
    temperatures = np.array([rule.temperature for rule in tuned.rules], float)
    record: Record = {
        "chosen_on": tuned.chosen_on,
        "threshold": part.mean_over_runs(thresholds),
        "threshold_sd": stability.sd(thresholds),
        "temperature": part.mean_over_runs(temperatures),
    }
    # For each share: the rows that count, and the rows that are hits.
    shares = {"coverage": (every, passes), "accuracy": (passes, part.correct)}
    if goal.positive:
        is_positive = every & choosing.truth_of(part).is_positive(goal.positive)
        record |= {"base_rate": float(is_positive.mean()), "coverage": 1.0}
        shares = {"recall": (is_positive, passes), "precision": (passes, is_positive)}
        shares |= {"flagged": (every, passes), "accuracy": (every, passes == is_positive)}
    shares["out_of_scope_answered"] = every & part.is_out_of_scope, passes
    for name, (is_counted, is_hit) in shares.items():
        record |= _share_values(name, part, is_counted, is_hit, query, tuned.is_by_folds)
    return record


def _share_values(
    name: str, part: Result, is_counted: Flags, is_hit: Flags, query: Query, is_by_folds: bool
) -> Record:
    """Return the share of hits among the rows that count, with its sd and interval.

    Only those rows, and only their clusters, are a sample of the share.
    """
    names = [name + end for end in ("", "_sd", "_ci_low", "_ci_high")]
    if not (rows := np.flatnonzero(is_counted.any(0))).size:
        return dict.fromkeys(names, math.nan)
    clusters = slices.clusters(part.take_examples(rows), query.cluster)
    answers = encode_hits(is_counted[:, rows], is_hit[:, rows])
    estimate = intervals.estimate(
        SHARE_METRIC, answers, clusters, part.factors, part.is_cross_validated
    )
    if is_by_folds:
        wider = estimate.influence * math.sqrt(_FOLDS_VARIANCE)
        estimate = replace(estimate, influence=wider, examples=estimate.examples / _FOLDS_VARIANCE)
    low, high = intervals.interval(estimate)
    return dict(zip(names, (estimate.value, stability.sd(estimate.runs), low, high), strict=True))


def _notes_on_measures(record: Record, goal: Goal) -> Notes:
    notes: Notes = []
    if record[f"{goal.measure}_ci_high"] < goal.least:
        text = (
            f"On these rows the {goal.measure} is clearly below {goal.least:g}. The guarantee does "
            "not cover a single slice, or rows from another domain."
        )
        notes.append(caution(text))
    if record.get("flagged") == 1:
        notes.append("The threshold flags every row.")
    needs = {"recall": f"a row of {goal.positive}", "precision": "a flagged row for each run"}
    for name, need in needs.items() if goal.positive else [("accuracy", "an answer from each run")]:
        if math.isnan(record[name]):
            notes.append(f"Undefined: {name} needs {need}.")
        elif math.isnan(record[f"{name}_ci_low"]):
            notes.append(f"No interval for {name}: there are too few rows or clusters.")
    return notes


def _note_legend(table: TableBuilder, goal: Goal, per_seed: bool) -> None:
    sources = tuning_sources(table)
    if not sources:
        return
    rule = "A row is answered if the top class's probability reaches the threshold."
    if goal.positive:
        rule = f"A row is flagged if its probability of {goal.positive} reaches the threshold."
        rule += " base_rate is the precision of flagging every row."
    if any(record["seeds"] > 1 for record in table.records):
        rule += " Each run has a separate threshold: see --per-seed."
    promise = (
        "The guarantee is for new rows like those that chose the threshold."
        if goal.confidence
        else "There is no guarantee: new rows may miss the goal about half the time."
    )
    varying = "examples" if per_seed else interval_sources(table.query)
    choice = (
        f"Chosen for {goal} on {' or '.join(sources)}, and tested on other rows, with 95% "
        f"intervals over {varying}. {promise}"
    )
    table.note(legend(choice), rule)
    if any(not math.isnan(record["out_of_scope_answered"]) for record in table.records):
        text = (
            f"An out-of-scope row that is {goal.outcome} counts as an error. "
            f"out_of_scope_answered is the share of out-of-scope rows that are {goal.outcome}."
        )
        table.note(legend(text))
    table.note_clusters(templates=False)
