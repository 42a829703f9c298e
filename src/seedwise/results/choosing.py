"""Which rows choose a temperature or a threshold, so that other rows can judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seedwise import labels
from seedwise.analysis import operating_point
from seedwise.analysis.operating_point import Flags, Outputs, Rule, Tuning
from seedwise.analysis.temperature import UnfitError
from seedwise.errors import SpecError
from seedwise.metrics.counts import Codes
from seedwise.results import select, slices
from seedwise.results.comparisons import STRAY_SHARE
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.spec.data import CHOOSING_SPLITS
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

BY_FOLDS, FOLDS = "folds", 5


@dataclass(frozen=True)
class Tuned:
    """A result's outputs under a temperature and a threshold that were chosen on other rows."""

    chosen_on: str
    rules: list[Rule]  # for each run, fitted on all of the choosing rows: the rule to ship
    outputs: list[Outputs]  # for each run, after its temperature
    passes: Flags  # [seeds, examples], whether a row reaches the run's threshold
    remarks: Sequence[str] = ()
    is_by_folds: bool = False


def run_outputs(result: Result) -> list[Outputs]:
    """Return each run's outputs on the result's rows, with the model's labels unmerged."""
    by_run = result.view.probabilities(result.group, result.info.snapshot)
    outputs, two_way, rows = [], result.scoring == "two-way", result.rows
    for stored in (by_run[run.id] for run in result.runs):
        if stored.probabilities is None or np.isnan(stored.probabilities[rows]).any():
            raise UnfitError(f"a run has no probabilities on {on_name(result.info)}")
        probabilities = stored.probabilities[rows].astype(np.float64)
        outputs.append(Outputs(stored.facts.labels, probabilities, stored.codes[rows], two_way))
    return outputs


def gold_codes(result: Result) -> Codes:
    """Return each example's gold label, as a position in the set's unmerged labels."""
    return result.view.gold(result.info)[result.rows]


def _complete_sets(view: StudyView, group: Group) -> list[SetInfo]:
    """Return the labelled sets on which all of the group's runs have predictions."""
    labelled = (info for info in view.catalog.sets if info.labelled)
    return [info for info in labelled if view.scored_runs(group, info) == group.runs]


def _named_source(view: StudyView, group: Group, name: str) -> SetInfo:
    scored = [i for i in select.set_versions(view, name) if i in _complete_sets(view, group)]
    if not scored:
        raise UnfitError(
            f"its runs do not all have predictions on labelled rows of {name}. Evaluate it there, "
            "or import both sets with the same --seeds or with --fixed"
        )
    return max(scored, key=lambda info: info.current)


def _validation_split(view: StudyView, group: Group, name: str | None) -> SetInfo | None:
    """Return the validation split of the named set, or else of the group's training set."""
    scored = _complete_sets(view, group)
    current = {(info.name, info.split): info for info in scored if info.current}
    named = [current.get((name or "", split)) for split in CHOOSING_SPLITS]
    trained = [info for info in scored if info.fingerprint == group.condition.validation]
    return next(filter(None, [*named, *trained]), None)


def tune(result: Result, tuning: Tuning, choose_on: str | None, cluster: str | None) -> Tuned:
    """Choose each run's rule on other rows, and apply it to the result.

    Without `choose_on`, the validation split chooses. If there is none, folds choose a threshold.
    """
    view, info, outputs = result.view, result.info, run_outputs(result)
    runs = Group(result.runs)
    if choose_on is None:
        source = _validation_split(view, runs, info.name)
        if source is None and tuning.goal is None:
            raise UnfitError(
                "its runs have no predictions on a validation split. Name other rows with "
                f"--choose-on SET, or give --choose-on {BY_FOLDS}"
            )
    else:
        source = None if choose_on == BY_FOLDS else _named_source(view, runs, choose_on)
    if source is None or source.fingerprint == info.fingerprint:
        return _tune_by_folds(result, outputs, tuning, cluster)
    on_source = view.result(result.group, source).take_runs(result.run_ids)
    chooser, remarks = _without_judged_rows(on_source, result)
    two_way = outputs[0].two_way

    def choose() -> list[Rule]:
        choosing_outputs = [replace(output, two_way=two_way) for output in run_outputs(chooser)]
        return _fit_rules(chooser, choosing_outputs, tuning)

    rows = source.fingerprint, info.fingerprint if remarks else None
    key = "rules", *rows, tuning, two_way, *(run.id for run in result.runs)
    rules = view.memoize(key, choose)
    scaled = [output.scaled(rule.temperature) for output, rule in zip(outputs, rules, strict=True)]
    passes = np.array(
        [_passes(output, tuning, rule) for output, rule in zip(scaled, rules, strict=True)]
    )
    return Tuned(on_name(source), rules, scaled, passes, remarks)


def _passes(scaled: Outputs, tuning: Tuning, rule: Rule) -> Flags:
    if tuning.goal is None or rule.threshold is None:
        return np.full(len(scaled.answers), True)
    return scaled.scores(tuning.goal.positive) >= rule.threshold


def _fit_rules(chooser: Result, outputs: Sequence[Outputs], tuning: Tuning) -> list[Rule]:
    gold, classes = gold_codes(chooser), chooser.info.labels
    try:
        if not labels.is_same_task(outputs[0].labels, classes):
            raise UnfitError("the model cannot give the set's labels")
        return [tuning.rule(output, gold, classes) for output in outputs]
    except UnfitError as error:
        raise UnfitError(f"on {on_name(chooser.info)}, {error}") from None


def _without_judged_rows(chooser: Result, judge: Result) -> tuple[Result, list[str]]:
    """Remove the judged rows from the choosing rows, and return a remark if it does.

    If only a few rows are shared they stay, so that a run has the same rule on every set.
    """
    chooser_hashes, judge_hashes = chooser.hashes, judge.hashes
    if np.isin(judge_hashes, chooser_hashes).mean() <= STRAY_SHARE:
        return chooser, []
    is_shared = np.isin(chooser_hashes, judge_hashes)
    rows = f"{count(int(is_shared.sum()), chooser.info.unit)} of {on_name(chooser.info)}"
    remark = f"The choice leaves out {rows} that {on_name(judge.info)} has too."
    return chooser.take_examples(np.flatnonzero(~is_shared)), [remark]


def _tune_by_folds(
    result: Result, outputs: list[Outputs], tuning: Tuning, cluster: str | None
) -> Tuned:
    """Judge each fold by a rule that the other folds choose.

    The rows of a group stay in one fold, and so do the copies of a row.
    """
    info, rules, gold = result.info, _fit_rules(result, outputs, tuning), gold_codes(result)
    units = slices.clusters(result, info.group or cluster)
    if units is None:
        units = np.unique(result.hashes, return_inverse=True)[1]
    if units.max() + 1 < FOLDS:
        raise UnfitError(f"{on_name(info)} has too few groups for {FOLDS} folds")
    fold_of = operating_point.assign_folds(units, FOLDS)
    scaled = [output.take_rows(np.arange(len(gold))) for output in outputs]  # copies, to fill in
    passes = np.empty((len(outputs), len(gold)), dtype=bool)
    for is_held_out in (fold_of == fold for fold in range(FOLDS)):
        for run, output in enumerate(outputs):
            try:
                rest, fewest = output.take_rows(~is_held_out), operating_point.MIN_ROWS // 2
                rule = tuning.rule(rest, gold[~is_held_out], info.labels, fewest)
            except UnfitError as error:
                raise UnfitError(f"without one fold of {on_name(info)}, {error}") from None
            part = output.take_rows(is_held_out).scaled(rule.temperature)
            scaled[run].probabilities[is_held_out] = part.probabilities
            passes[run, is_held_out] = _passes(part, tuning, rule)
    return Tuned(f"{FOLDS} folds of {on_name(info)}", rules, scaled, passes, is_by_folds=True)


def rule_to_ship(
    view: StudyView, runs: Group, tuning: Tuning, choose_on: str | None
) -> tuple[Rule, SetInfo]:
    """Return the rule for the runs' mean probabilities, and the set that chose it."""
    wanted = "threshold" if tuning.goal else "temperature"
    if choose_on == BY_FOLDS:
        raise SpecError(f"Folds only judge a {wanted}. Give --choose-on the set that chooses it.")
    try:
        source = _named_source(view, runs, choose_on) if choose_on else _default_source(view, runs)
        chooser = view.result(runs, source)
        per_run = run_outputs(chooser)
        mean = np.mean([outputs.probabilities for outputs in per_run], axis=0)
        together = replace(per_run[0], probabilities=mean, answers=mean.argmax(1))
        return _fit_rules(chooser, [together], tuning)[0], source
    except UnfitError as error:
        raise SpecError(f"{runs.condition.model} gets no {wanted}, since {error}.") from None


def describe_rule(tuning: Tuning, rule: Rule, chosen_on: str) -> str:
    parts = [f"a temperature of {rule.temperature:.3f}"] if tuning.calibrate else []
    parts += [f"a threshold of {rule.threshold:.4g} for {tuning.goal}"] if tuning.goal else []
    return f"Chosen on {chosen_on}: {', then '.join(parts)}."


def _default_source(view: StudyView, runs: Group) -> SetInfo:
    scored = _complete_sets(view, runs)
    splits = view.catalog.validation_splits(runs.condition, {info.fingerprint for info in scored})
    names = [runs.condition.train] if runs.condition.validation else [i.name for i in splits]
    candidates = {info.on: info for name in names if (info := _validation_split(view, runs, name))}
    if len(candidates) != 1:
        choices = listing(candidates or [on_name(info) for info in scored], "or")
        raise UnfitError(
            "it has predictions on no validation split, or on several. Evaluate it on one, or "
            f"name the rows that choose with --choose-on {choices}"
        )
    return candidates.popitem()[1]
