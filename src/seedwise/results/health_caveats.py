"""Puts the diagnosis of `health.py` into words: for a table, a verdict and the end of `run`."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from seedwise.metrics.accuracy import ACCURACY
from seedwise.results import select
from seedwise.results.caveats import REMARK, Caveat, Kind, gravest_first
from seedwise.results.health import Fault, RunHealth, run_health, runs_with_one_answer
from seedwise.results.select import Query
from seedwise.results.slices import is_hans
from seedwise.results.table import grouped
from seedwise.results.training_advice import Symptoms, advise
from seedwise.results.view import NO_ANSWER, Group, Result, StudyView, on_name
from seedwise.store.catalog import Run
from seedwise.wording import capital, count, listing, ranges

ENOUGH_ROWS = 20  # fewer can all get one answer by chance
_MAX_NAMED = 6  # in a list of models, or of runs that a seed alone does not identify
_MAX_GROUPS = 4  # further sizes or training sets that the end of `run` names
KINDS = {
    Fault.DIVERGED: Kind.DIVERGED,
    Fault.EXPLODED: Kind.EXPLODED,
    Fault.COLLAPSED: Kind.COLLAPSED,
    Fault.BELOW_MAJORITY: Kind.BELOW_MAJORITY,
    Fault.UNDERTRAINED: Kind.UNDERTRAINED,
}


def check_health(view: StudyView, group: Group, result: Result | None = None) -> Iterator[Caveat]:
    """Yield a caveat for each fault of a group's runs, or of those in `result`; the gravest first.

    A run's numbers are given once, with its gravest fault. The advice is given once for the group.
    """
    health, has_advice = run_health(view, group), False
    explained: set[str] = set()
    for fault, kind in KINDS.items():
        ids, total = health.runs_with(fault), count(len(group.runs), "run")
        if result and fault is not Fault.DIVERGED:
            ids &= result.run_ids
            if health.judged - result.run_ids:
                total = f"the {count(result.seeds, 'run')} scored on {on_name(result.info)}"
        # The warning of a collapse already names those runs, and a baseline need not beat itself.
        goes_without_saying = ids <= health.collapsed or view.is_baseline(group)
        if not ids or (fault is Fault.BELOW_MAJORITY and goes_without_saying):
            continue
        values = {"number": len(ids), "runs": total, "which": _name_runs(group.runs, ids)}
        if fault is Fault.BELOW_MAJORITY:
            values["by"] = "" if health.metric is ACCURACY else f", by {health.metric.title}"
        caveat = kind.about(group.name, **values)
        if health.is_baseline and fault in (Fault.COLLAPSED, Fault.BELOW_MAJORITY):
            caveat = replace(caveat, severity=REMARK)
        elif _needs_cure(health, fault, ids) and not ids <= explained:
            advice = "" if has_advice else _advice(view, group, fault, ids)
            caveat = replace(caveat, evidence=_evidence(health, fault, ids), advice=advice)
            explained, has_advice = explained | ids, True
        yield caveat


def _needs_cure(health: RunHealth, fault: Fault, ids: set[str]) -> bool:
    return fault in (Fault.DIVERGED, Fault.EXPLODED) or bool(ids & health.unlearned)


def _advice(view: StudyView, group: Group, fault: Fault, ids: set[str]) -> str:
    health = run_health(view, group)
    records = [record for run in group.runs if run.id in ids and (record := view.record(run))]
    if health.recipe is None or not records:
        return ""
    losses = [loss for run in ids if (loss := health.evidence[run].loss)]
    gold = health.held_out.gold if health.held_out else None
    return advise(health.recipe, Symptoms(fault, group.condition, records, losses, gold))


def _evidence(health: RunHealth, fault: Fault, ids: set[str]) -> str:
    """State the training loss and the held-out accuracy of some runs, as means over these runs."""
    evidence = [health.evidence[run] for run in sorted(ids)]
    losses = [each.loss for each in evidence if each.loss]
    accuracies = [each.accuracy for each in evidence if each.accuracy is not None]
    confidences = [each.low_confidence for each in evidence if each.low_confidence is not None]
    parts = []
    if len(losses) == len(ids):
        is_exploded = fault is Fault.EXPLODED
        first = _format_loss(fmean(loss.initial if is_exploded else loss.first for loss in losses))
        last, peak = fmean(loss.last for loss in losses), fmean(loss.peak for loss in losses)
        parts.append(f"the training loss went from {first} to {_format_loss(last)}")
        if is_exploded and peak > 2 * last:
            parts[0] += f" with a peak of {_format_loss(peak)}"
    # Without a recipe there is no advice to justify, and the table has the accuracy.
    if health.held_out and len(accuracies) == len(ids) and (parts or health.recipe):
        result = health.held_out
        majority = ACCURACY.majority_score(result.labels_only(ACCURACY))
        beside = f"majority baseline {majority:.1%}"
        if fault is Fault.UNDERTRAINED and len(confidences) == len(ids):
            beside += f", mean confidence {fmean(confidences):.1%}"
        parts.append(f"accuracy on {on_name(result.info)} is {fmean(accuracies):.1%} ({beside})")
    opening = "on average, " if len(ids) > 1 else ""
    return capital(f"{opening}{', and '.join(parts)}.") if parts else ""


def _format_loss(loss: float) -> str:
    if abs(loss) >= 1e9:
        return f"{loss:.1e}"
    return f"{float(f'{loss:.3g}'):,.0f}" if abs(loss) >= 100 else f"{loss:.2f}"


def _name_runs(runs: Sequence[Run], ids: Container[str]) -> str:
    """Return the end of a sentence that names the runs with these ids, unless that is all runs."""
    named = [run for run in runs if run.id in ids]
    if len(named) == len(runs):
        return ""
    seeds = [run.seed for run in named if run.seed is not None and run.factor is None]
    if len(seeds) == len(named):
        return f": seed{'s' if len(seeds) > 1 else ''} {ranges(seeds)}"
    return f": {listing(map(_run_name, named), most=_MAX_NAMED)}"


def _run_name(run: Run) -> str:
    level = f"{run.factor_noun} {run.factor.level}" if run.factor else ""
    if run.seed is None:
        return level if run.prompt is not None else f"run {run.id}"
    return f"seed {run.seed}" + (f" of {level}" if level else "")


def check_rivals(rivals: Iterable[tuple[str, Result]], verdict: str) -> list[Caveat]:
    """Warn that a verdict against a model says little, if the compared runs did not learn.

    `rivals` has each model's name and result. `verdict` is the phrase before such a name.
    """
    caveats, weak = [], dict[str, tuple[Caveat, set[Fault]]]()
    for name, result in rivals:
        health = run_health(result.view, result.group)
        if not (ids := health.unlearned & result.run_ids):
            continue
        faults = {health.faults[run][0] for run in ids}
        runs = f"{len(ids)} of its {result.seeds} runs" if result.seeds > 1 else "its only run"
        reason = problem = f"{runs} {_name_faults(faults)}"
        if 2 * len(ids) < result.seeds:
            caveats.append(
                Kind.PARTLY_WEAK_RIVAL.about(verdict=verdict, model=name, problem=problem)
            )
            continue
        # Only of a model that was trained here do we know that it was meant to learn the task.
        if faults != {Fault.UNDERTRAINED} and result.group.condition.origin == "trained":
            reason = f"that model did not learn the task: {problem}"
        weak[name] = Kind.WEAK_RIVAL.about(verdict=verdict, model=name, reason=reason), faults
    if len(weak) < 2:
        return gravest_first([*caveats, *(caveat for caveat, _ in weak.values())])
    faults = {fault for _, of_model in weak.values() for fault in of_model}
    values = {"models": listing(weak, "or", _MAX_NAMED), "faults": _name_faults(faults)}
    return gravest_first([*caveats, Kind.WEAK_RIVALS.about(verdict=verdict, **values)])


def describe_failure(view: StudyView, group: Group) -> str | None:
    """Say how a model failed to learn, as in "2 of 3 runs diverged". Return None if it did not.

    Without a held-out split, a run has failed if it gives nearly one answer on each of its sets.
    """
    health = run_health(view, group)
    failed, finished = health.failed, health.finished
    faults = _name_faults({health.faults[run][0] for run in failed})
    if not health.has_failed and health.held_out is None and not view.is_baseline(group):
        failed, faults = _find_one_answer_runs(view, group)
    if not 2 * len(failed) >= finished > 0:
        return None
    runs = "finished runs" if finished < len(group.runs) else "runs"
    return f"{len(failed)} of {finished} {runs} {faults}" if len(failed) < finished else faults


def _find_one_answer_runs(view: StudyView, group: Group) -> tuple[set[str], str]:
    """Return the runs that give nearly one answer on each of their sets, and words for that."""
    results = (view.result(group, info) for info in select.sets(Query(view), group))
    large = (r for r in results if r.seeds and r.examples >= ENOUGH_ROWS and np.ptp(r.gold))
    # HANS is made so that a model which has learned its task can answer "entailment" throughout.
    judged = [result for result in large if not is_hans(view, result.info)]
    scored = {run for result in judged for run in result.run_ids}
    varied = {run for result in judged for run in result.run_ids - runs_with_one_answer(result)}
    or_none = " or none" if any(NO_ANSWER in result.classes for result in judged) else ""
    return scored - varied, f"gave the same answer{or_none} to nearly every row"


def _name_faults(faults: Container[Fault]) -> str:
    return listing((fault.value for fault in Fault if fault in faults), "or")


@dataclass(frozen=True)
class Diagnosis:
    """What `run` says at its end."""

    messages: list[str]  # one for each model that needs other settings
    caveats: set[Caveat]  # the caveats of a table that these messages sum up


def diagnose_study(view: StudyView) -> Diagnosis:
    """Sum up the faults of each model. Its group with the gravest fault gives the numbers."""
    planned = (group for group in select.groups(Query(view)) if group.condition.is_planned)
    found = {group: [*check_health(view, group)] for group in planned if group.condition.current}
    advised = {group: c for group, caveats in found.items() for c in caveats if c.advice}
    messages, kinds = [], list(KINDS.values())
    for groups in grouped(advised, lambda group: group.condition.model).values():
        worst = min(groups, key=lambda group: kinds.index(advised[group].kind))
        gravest = advised[worst]
        parts = [gravest.statement, *_describe_other_runs(view, worst, gravest), gravest.advice]
        if others := [group.name for group in groups if group is not worst]:
            names = listing(others, most=_MAX_GROUPS)
            parts.append(f"Runs of {names} also went wrong: see `seedwise scores --all-notes`.")
        messages.append(" ".join(parts))
    return Diagnosis(messages, {caveat for group in advised for caveat in found[group]})


def _describe_other_runs(view: StudyView, group: Group, stated: Caveat) -> list[str]:
    """Count the runs that did not learn, but lack the fault that a caveat has stated."""
    health = run_health(view, group)
    fault = next(fault for fault, kind in KINDS.items() if kind is stated.kind)
    if not (others := health.unlearned - health.runs_with(fault)):
        return []
    faults = _name_faults({health.faults[run][0] for run in others})
    return [f"In addition, {count(len(others), 'other run')} {faults}."]
