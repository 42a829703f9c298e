"""An operating point: chosen on some rows, and judged on others."""

import math
from dataclasses import replace

import numpy as np

from seedwise.analysis import intervals, stability
from seedwise.analysis.operating_point import Flags, Goal, Tuning, positive_mask
from seedwise.analysis.temperature import UnfitError
from seedwise.errors import SpecError
from seedwise.metrics.share import SHARE, encode_hits
from seedwise.results import choosing, find_caveats, slices
from seedwise.results.builder import NAMES, TableBuilder, names, shown_factors, shown_runs
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.choosing import Judged
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.tuned_parts import run_fields, run_names, sources_of, tuned_parts
from seedwise.results.view import Result, on_name
from seedwise.tables import scores

# The folds' thresholds are not quite the one that is reported. Without this factor on the variance,
# its recall is covered in only 91% of simulated trials with 30 positives.
_FOLDS_VARIANCE = 1.5
_MEASURES = ("precision", "recall", "flagged", "coverage", "accuracy")
_NUMBERS = [
    *("threshold", "threshold_sd", "temperature", "base_rate"),
    *(f"{name}{end}" for name in _MEASURES for end in ("", "_sd", "_ci_low", "_ci_high")),
]


def threshold(
    query: Query, tuning: Tuning, choose_on: str | None = None, per_seed: bool = False
) -> Table:
    goal, runs = tuning.goal, run_fields(query, per_seed)
    assert goal is not None
    fields = (
        f"{NAMES} {runs} examples goal required positive chosen_on {' '.join(_NUMBERS)} cluster"
    )
    table, reasons = TableBuilder(query, fields), []
    for keys, part, found, notes in tuned_parts(table, tuning, choose_on, per_seed):
        record = names(part) | run_names(part, per_seed) | dict.fromkeys(_NUMBERS, math.nan)
        record |= {"examples": part.examples, "goal": goal.measure, "required": goal.least}
        record["positive"] = goal.positive
        record["cluster"] = slices.cluster_column(query.view, part.info, query.cluster)
        if isinstance(found, UnfitError):
            notes.append(f"No threshold, since {found}.")
            reasons.append(f"{part.group.name} gets no threshold, since {found}.")
        elif goal.positive and not positive_mask(goal.positive, part.info.labels).any():
            notes.append(f"No threshold, since the set has no label {goal.positive}.")
            reasons.append(f"{on_name(part.info)} has no label {goal.positive} to judge by.")
        elif not part.empty:
            record |= _judged(part, found, goal, query)
            notes += [*_remarks(record, goal), *([] if per_seed else find_caveats.one_run(part))]
        table.add(record, keys, notes)
    if reasons and len(reasons) == len(table.records):
        raise SpecError("\n".join(list(dict.fromkeys(reasons))[:5]))
    _explain(table, goal)
    shown = ["coverage", "accuracy"] if goal.positive is None else ["recall", "precision"]
    spans = [f"{name}{end}" for name in shown for end in ("_ci_low", "_ci_high")]
    spread = [] if per_seed else ["threshold_sd", f"{shown[goal.measure != 'precision']}_sd"]
    spans += ["chosen_on"] if len(sources_of(table)) > 1 else []
    built = table.build(
        f"model on {shown_runs(table)} threshold {' '.join([*shown, *spans])} "
        f"{'base_rate' if goal.positive else ''} {'temperature' if tuning.calibrate else ''}",
        if_any=f"train {' '.join(spread)} {shown_factors(query.view)}",
    )
    is_extreme = any(0 < min(r["threshold"], 1 - r["threshold"]) < 0.001 for r in table.records)
    verbatim = [*built.verbatim, *(["threshold"] if is_extreme else [])]  # or it rounds to 0 or 1
    return replace(built, spare=["base_rate", *spread[1:]], verbatim=verbatim)


def _judged(part: Result, found: Judged, goal: Goal, query: Query) -> Record:
    passes, every = found.passes, np.full(found.passes.shape, True)
    thresholds = np.array([rule.threshold for rule in found.rules])
    record: Record = {
        "chosen_on": found.chosen_on,
        "threshold": part.mean_of(thresholds),
        "threshold_sd": stability.sd(thresholds),
        "temperature": part.mean_of(np.array([rule.temperature for rule in found.rules], float)),
    }
    shares = {"coverage": (every, passes), "accuracy": (passes, part.correct)}
    if goal.positive:
        wanted = every & positive_mask(goal.positive, part.info.labels)[choosing.gold_of(part)]
        record |= {"base_rate": float(wanted.mean()), "coverage": 1.0}
        shares = {"recall": (wanted, passes), "precision": (passes, wanted)}
        shares |= {"flagged": (every, passes), "accuracy": (every, passes == wanted)}
    for name, (counts, is_hit) in shares.items():
        record |= _share(name, part, counts, is_hit, query, found.is_by_folds)
    return record


def _share(
    name: str, part: Result, counts: Flags, is_hit: Flags, query: Query, is_by_folds: bool
) -> Record:
    """Only the rows that count are a sample of it, and only their clusters."""
    if not (rows := np.flatnonzero(counts.any(0))).size:
        return {}
    clusters = slices.clusters(part.of_examples(rows), query.cluster)
    answers = encode_hits(counts[:, rows], is_hit[:, rows])
    estimate = intervals.estimate(SHARE, answers, clusters, part.factors)
    if is_by_folds:
        wider = estimate.influence * math.sqrt(_FOLDS_VARIANCE)
        estimate = replace(estimate, influence=wider, examples=estimate.examples / _FOLDS_VARIANCE)
    low, high = intervals.interval(estimate)
    ends = {
        "": estimate.value,
        "_sd": stability.sd(estimate.runs),
        "_ci_low": low,
        "_ci_high": high,
    }
    return {name + end: value for end, value in ends.items()}


def _remarks(record: Record, goal: Goal) -> list[Caveat | str]:
    found: list[Caveat | str] = []
    if record[f"{goal.measure}_ci_high"] < goal.least:
        text = f"On these rows the {goal.measure} is clearly below {goal.least:g}."
        found.append(Kind.OTHER_CAUTION.about(text=text))
    if record["flagged"] == 1:
        found.append("It flags every row.")
    needs = {"recall": f"a row of {goal.positive}", "precision": "a flagged row for each run"}
    for name, need in needs.items() if goal.positive else [("accuracy", "an answer from each run")]:
        if math.isnan(record[name]):
            found.append(f"Undefined: {name} needs {need}.")
        elif math.isnan(record[f"{name}_ci_low"]):
            found.append(f"No interval for {name} from so few rows or clusters.")
    return found


def _explain(table: TableBuilder, goal: Goal) -> None:
    sources = sources_of(table)
    if not sources:
        return
    rule = "A row is answered if its answer's probability reaches the threshold."
    if goal.positive:
        rule = f"A row is flagged if its probability of {goal.positive} reaches the threshold."
        rule += " base_rate is the precision of flagging every row."
    several = any(record.get("seeds", 1) > 1 for record in table.records)
    table.note(
        f"Chosen for {goal} on {' or '.join(sources)}, and judged on other rows, with 95% "
        f"intervals over {scores.sources(table.query)}. New rows may fall short of that goal, so "
        "ask for more than you need.",
        rule + (" Each run has a threshold of its own: see --per-seed." if several else ""),
    )
    table.note_clusters(templates=False)
