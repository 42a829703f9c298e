"""Chooses a temperature or a threshold on some rows, so that other rows can evaluate it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from seedwise import labels
from seedwise.analysis import operating_point
from seedwise.analysis.operating_point import Outputs, Rule, Truth, Tuning
from seedwise.analysis.temperature import UnfitError
from seedwise.analysis.thresholds import MIN_ROWS, Flags, Goal, UnsupportedGoalError
from seedwise.errors import SpecError
from seedwise.metrics.counts import Codes
from seedwise.results import select, slices
from seedwise.results.caveats import Caveat
from seedwise.results.comparisons import STRAY_SHARE
from seedwise.results.guarantee import describe_choices, limits_of_guarantee
from seedwise.results.validation_choices import choices_made_on
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.spec.data import CHOOSING_SPLITS
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

BY_FOLDS, FOLDS = "folds", 5


@dataclass(frozen=True)
class Tuned:
    """A result's outputs under a temperature and a threshold that were chosen on other rows."""

    chosen_on: str
    rules: list[Rule]  # for each run, fitted on all of the tuning rows: the rule to ship
    outputs: list[Outputs]  # for each run, after its temperature
    passes: Flags  # [seeds, examples], whether a row reaches the run's threshold
    remarks: Sequence[Caveat | str] = ()
    is_by_folds: bool = False


def run_outputs(result: Result) -> list[Outputs]:
    """Return each run's outputs on the result's rows, with the model's labels unmerged."""
    by_run = result.view.probabilities(result.group, result.info.snapshot)
    outputs, two_way, rows = [], result.scoring == "two-way", result.rows
    for stored in (by_run[run.id] for run in result.runs):
        if stored.probabilities is None or np.isnan(stored.probabilities[rows]).any():
            raise UnfitError(f"a run has no probabilities on {on_name(result.info)}")
        probabilities = stored.probabilities[rows].astype(np.float64)
        names, answers = stored.facts.labels, stored.codes[rows]
        outputs.append(Outputs(names, probabilities, answers, two_way, result.info.out_of_scope))
    return outputs


def gold_codes(result: Result) -> Codes:
    """Return each example's gold label, as a position in the set's unmerged labels, or -1."""
    return result.view.gold(result.info)[result.rows]


def truth_of(result: Result, cluster: str | None = None) -> Truth:
    """Return the examples' gold labels and clusters."""
    return Truth(result.info.labels, gold_codes(result), slices.clusters(result, cluster))


def rows_for(result: Result, tuning: Tuning) -> Result:
    """Add the out-of-scope rows if a threshold is wanted, since it must keep them out."""
    return result.with_out_of_scope() if tuning.goal else result


def _fully_scored_sets(view: StudyView, group: Group) -> list[SetInfo]:
    """Return the labelled sets on which all of the group's runs have predictions."""
    labelled = (info for info in view.catalog.sets if info.labelled)
    return [info for info in labelled if view.scored_runs(group, info) == group.runs]


def _named_set(view: StudyView, group: Group, name: str) -> SetInfo:
    scored = [i for i in select.set_versions(view, name) if i in _fully_scored_sets(view, group)]
    if not scored:
        raise UnfitError(
            f"not every run has predictions on labelled rows of {name}. Evaluate the model on that "
            "set, or import both sets with the same --seeds or with --fixed"
        )
    return max(scored, key=lambda info: info.current)


def _validation_split(view: StudyView, group: Group, name: str | None) -> SetInfo | None:
    """Return the validation split of the named set, or else of the group's training set."""
    scored = _fully_scored_sets(view, group)
    current = {(info.name, info.split): info for info in scored if info.current}
    named = [current.get((name or "", split)) for split in CHOOSING_SPLITS]
    trained = [info for info in scored if info.fingerprint == group.condition.validation]
    # Out-of-fold predictions stand in for the validation split that `folds` does without.
    by_folds = [
        i for i in scored if i.fingerprint == group.condition.held_out and i.is_cross_validated
    ]
    return next(filter(None, [*named, *trained, *by_folds]), None)


def tune(result: Result, tuning: Tuning, choose_on: str | None, cluster: str | None) -> Tuned:
    """Fit each run's temperature or threshold on other rows, and apply it to the result.

    The default rows are the validation split. Without one, a threshold is cross-validated.
    """
    view, info, outputs = result.view, result.info, run_outputs(result)
    runs = replace(result.group, runs=result.runs)
    if choose_on is None:
        source = _validation_split(view, runs, info.name)
        if source is None and tuning.goal is None:
            raise UnfitError(
                "the runs have no predictions on a validation split. Use `seedwise calibration DIR "
                f"--choose-on {BY_FOLDS}`, or name another set in place of {BY_FOLDS}"
            )
    else:
        source = None if choose_on == BY_FOLDS else _named_set(view, runs, choose_on)
    if source is None or source.fingerprint == info.fingerprint:
        return _tune_by_folds(result, outputs, _allow_for_choices(tuning, result), cluster)
    on_source = rows_for(view.result(result.group, source), tuning).take_runs(result.run_ids)
    tuning_set, remarks = _without_test_rows(on_source, result)
    tuning, two_way = _allow_for_choices(tuning, tuning_set), outputs[0].two_way
    is_for_accuracy = tuning.goal and tuning.goal.measure == "accuracy"
    if is_for_accuracy and tuning_set.scoring == "two-way" and not two_way:
        raise UnfitError(f"{on_name(source)} does not distinguish neutral from contradiction")

    def fit_rules() -> list[Rule]:
        choosing_outputs = [replace(output, two_way=two_way) for output in run_outputs(tuning_set)]
        return _fit_rules(tuning_set, choosing_outputs, tuning, cluster)

    rows = source.fingerprint, info.fingerprint if remarks else None
    key = "rules", *rows, tuning, two_way, cluster, *(run.id for run in result.runs)
    rules = view.memoize(key, fit_rules)
    scaled = [output.scaled(rule.temperature) for output, rule in zip(outputs, rules, strict=True)]
    passes = np.array(
        [_passes(output, tuning, rule) for output, rule in zip(scaled, rules, strict=True)]
    )
    limits = limits_for(tuning, view.result(result.group, source))
    return Tuned(on_name(source), rules, scaled, passes, [*remarks, *limits])


def _allow_for_choices(tuning: Tuning, tuning_set: Result) -> Tuning:
    """Make the goal's test stricter if these rows also chose the epoch, settings or seed."""
    if not (tuning.goal and tuning.goal.confidence):
        return tuning
    choices = choices_made_on(tuning_set)
    seeds = max(tuning.goal.seeds_tried, choices.seeds)  # during `export`, both count one choice
    goal = replace(tuning.goal, seeds_tried=seeds, candidates_per_seed=choices.candidates_per_seed)
    return replace(tuning, goal=goal)


def limits_for(tuning: Tuning, tuning_set: Result, is_mean: bool = False) -> list[Caveat]:
    """Return the notes on the goal's guarantee. Empty if `tuning` asks for no guarantee."""
    if not (tuning.goal and tuning.goal.confidence):
        return []
    choices = describe_choices(tuning_set, tuning.goal.seeds_tried, is_mean)
    return [*limits_of_guarantee(tuning_set), *choices]


def _passes(scaled: Outputs, tuning: Tuning, rule: Rule) -> Flags:
    """Return whether each row reaches the threshold. Without a threshold, all rows do."""
    if tuning.goal is None or rule.threshold is None:
        return np.full(len(scaled.answers), True)
    return scaled.scores(tuning.goal.positive) >= rule.threshold


def _fit_rules(
    tuning_set: Result, outputs: Sequence[Outputs], tuning: Tuning, cluster: str | None = None
) -> list[Rule]:
    """Fit each run's rule. If some runs have none, raise for the run that needs the most rows."""
    truth, where = truth_of(tuning_set, cluster), f"on {on_name(tuning_set.info)}"
    if not labels.is_same_task(outputs[0].labels, truth.classes):
        raise UnfitError(f"{where}, the labels are not the model's classes")
    rules, shortfalls = [], []
    for output in outputs:
        try:
            rules.append(tuning.rule(output, truth))
        except UnsupportedGoalError as error:
            shortfalls.append(error)
        except UnfitError as error:
            raise UnfitError(f"{where}, {error}") from None
    if not shortfalls:
        return rules
    worst = max(shortfalls, key=lambda error: (not error.is_met, error.rows_needed))
    reason = f"{where}, {worst}"
    if rules:
        reason += f". The rows are enough for {len(rules)} of the {len(outputs)} runs"
    if worst.is_met and (goal := tuning.goal) and goal.models_tried > 1:
        reason += (
            f". The test is stricter because these rows also chose among {goal.models_tried:,} "
            "models"
        )
    if worst.is_met and any(note.kind == "sample" for note in tuning_set.info.notes):
        reason += ". These rows are a sample, so raise `evaluate_rows` to get more"
    raise UnsupportedGoalError(reason, worst.rows_needed, worst.is_met)


def _without_test_rows(tuning_set: Result, test_set: Result) -> tuple[Result, list[str]]:
    """Remove from the tuning rows those that the test set has too, and return a remark on any.

    If only a few rows are shared they stay, so that a run has the same rule on every set.
    """
    tuning_hashes, test_hashes = tuning_set.hashes, test_set.hashes
    if np.isin(test_hashes, tuning_hashes).mean() <= STRAY_SHARE:
        return tuning_set, []
    is_shared = np.isin(tuning_hashes, test_hashes)
    rows = f"{count(int(is_shared.sum()), tuning_set.info.unit)} of {on_name(tuning_set.info)}"
    remark = f"The choice leaves out {rows} that {on_name(test_set.info)} also has."
    return tuning_set.take_examples(np.flatnonzero(~is_shared)), [remark]


def _tune_by_folds(
    result: Result, outputs: list[Outputs], tuning: Tuning, cluster: str | None
) -> Tuned:
    """Cross-validate: apply to each fold a rule that is fitted on the other folds.

    The rows of a group stay in one fold, and so do the copies of a row.
    """
    info, truth = result.info, truth_of(result, cluster)
    rules, unsupported = _fit_rules(result, outputs, tuning, cluster), 0
    units = slices.clusters(result, info.group or cluster)
    if units is None:
        units = np.unique(result.hashes, return_inverse=True)[1]
    if units.max() + 1 < FOLDS:
        raise UnfitError(f"{on_name(info)} has too few groups for {FOLDS} folds")
    fold_of = operating_point.assign_folds(units, FOLDS)
    scaled = [
        output.take_rows(np.arange(result.examples)) for output in outputs
    ]  # copies, to fill in
    passes = np.empty((len(outputs), result.examples), dtype=bool)
    for is_held_out in (fold_of == fold for fold in range(FOLDS)):
        others = truth.take_rows(~is_held_out)
        for run, output in enumerate(outputs):
            try:
                rule = tuning.rule(output.take_rows(~is_held_out), others, MIN_ROWS // 2)
            except UnsupportedGoalError:
                assert tuning.goal is not None
                rule = Rule(threshold=math.inf if tuning.goal.rises_with_threshold else 0)
                unsupported += 1
            except UnfitError as error:
                raise UnfitError(f"without one fold of {on_name(info)}, {error}") from None
            part = output.take_rows(is_held_out).scaled(rule.temperature)
            scaled[run].probabilities[is_held_out] = part.probabilities
            passes[run, is_held_out] = _passes(part, tuning, rule)
    remarks: list[Caveat | str] = []
    if tuning.goal and tuning.goal.confidence:
        remarks += describe_choices(result, tuning.goal.seeds_tried)
    if unsupported and (goal := tuning.goal):
        rows = "no row" if goal.rises_with_threshold else "every row"
        remarks.append(
            f"For {unsupported} of {FOLDS * len(outputs)} folds, the other folds gave no threshold "
            f"for the goal, so {rows} of the fold counts as {goal.outcome}. The reported threshold "
            "uses all rows, and should do better than the table shows."
        )
    return Tuned(f"{FOLDS} folds of {on_name(info)}", rules, scaled, passes, remarks, True)


@contextmanager
def _refusing(runs: Group, tuning: Tuning) -> Iterator[None]:
    """Turn the reason why there is no rule into an error for the user."""
    try:
        yield
    except UnfitError as error:
        wanted = "threshold" if tuning.goal else "temperature"
        reason = f"{runs.condition.model} gets no {wanted}, since {error}."
        raise SpecError(f"{reason} {advise_on(error, tuning)}".strip()) from None


def set_to_choose_on(
    view: StudyView, runs: Group, tuning: Tuning, choose_on: str | None
) -> SetInfo:
    """Return the set on which `predict` and `export` choose a rule."""
    if choose_on == BY_FOLDS:
        raise SpecError(
            f"--choose-on {BY_FOLDS} is only for `threshold` and `calibration`. Here, give "
            "--choose-on the name of a set."
        )
    with _refusing(runs, tuning):
        return _named_set(view, runs, choose_on) if choose_on else _default_set(view, runs)


def rule_to_ship(view: StudyView, runs: Group, tuning: Tuning, source: SetInfo) -> Rule:
    """Fit a rule to the runs' mean probabilities on `source`."""
    with _refusing(runs, tuning):
        tuning_set = rows_for(view.result(runs, source), tuning)
        per_run = run_outputs(tuning_set)
        mean = np.mean([outputs.probabilities for outputs in per_run], axis=0)
        together = replace(per_run[0], probabilities=mean, answers=mean.argmax(1))
        return _fit_rules(tuning_set, [together], _allow_for_choices(tuning, tuning_set))[0]


def supports_best_seed(view: StudyView, group: Group, goal: Goal, source: SetInfo) -> bool:
    """Return whether every run still has a threshold if `source` also chooses among the seeds."""
    tuning = Tuning(goal=replace(goal, seeds_tried=len(group.runs)))
    tuning_set = rows_for(view.result(group, source), tuning)
    try:
        _fit_rules(tuning_set, run_outputs(tuning_set), _allow_for_choices(tuning, tuning_set))
    except UnfitError:
        return False
    return True


def advise_on(error: UnfitError, tuning: Tuning) -> str:
    """Say what to do about a goal that the rows do not support. Empty for other errors."""
    if not (isinstance(error, UnsupportedGoalError) and (goal := tuning.goal)):
        return ""
    lower = f"ask for a lower --{goal.measure}"
    if not error.is_met:
        return f"Improve the model, or {lower}."
    advice = f"Label more rows to choose on, or {lower} or --confidence."
    if goal.seeds_tried > 1:
        advice += (
            f" With --seed, these rows do not choose the best of {goal.seeds_tried} seeds, so "
            "fewer rows are needed."
        )
    return advice


def describe_rule(tuning: Tuning, rule: Rule, chosen_on: str) -> str:
    parts = [f"a temperature of {rule.temperature:.3f}"] if tuning.calibrate else []
    parts += [f"a threshold of {rule.threshold:.6g} for {tuning.goal}"] if tuning.goal else []
    text = f"Chosen on {chosen_on}: {', then '.join(parts)}."
    return text + (" Neutral and contradiction count as one answer." if rule.two_way else "")


def _default_set(view: StudyView, runs: Group) -> SetInfo:
    """Return the validation split to tune on, or raise unless there is exactly one."""
    scored = _fully_scored_sets(view, runs)
    splits = view.catalog.validation_splits(runs.condition, {info.fingerprint for info in scored})
    has_own_rows = runs.condition.validation or runs.condition.folds
    names = [runs.condition.train] if has_own_rows else [info.name for info in splits]
    candidates = {info.on: info for name in names if (info := _validation_split(view, runs, name))}
    if len(candidates) == 1:
        return candidates.popitem()[1]
    if not scored:
        raise UnfitError(
            "the model has no predictions on labelled rows. Add some with `seedwise evaluate`"
        )
    usable = [on_name(info) for info in scored if info.current and not info.stress]
    choices = listing(candidates or usable or map(on_name, scored), "or")
    splits_text = "several validation splits" if candidates else "no validation split"
    raise UnfitError(
        f"the model has predictions on {splits_text}. Name the set to choose on with "
        f"--choose-on {choices}"
    )
