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
from seedwise.results.view import Group, Result, StudyView, on_name, set_name
from seedwise.spec.data import CHOOSING_SPLITS
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

BY_FOLDS, FOLDS = "folds", 5


@dataclass(frozen=True)
class Judged:
    """A result's rows, each under a rule that other rows chose."""

    chosen_on: str
    rules: list[Rule]  # each run's, from all the rows that choose: the one to ship
    outputs: list[Outputs]  # each run's, after its temperature
    passes: Flags  # [seeds, examples]
    remarks: Sequence[str] = ()
    is_by_folds: bool = False


def outputs_of(result: Result) -> list[Outputs]:
    """Each run's, on the result's rows, with its own labels unmerged."""
    stored = result.view.probabilities(result.group, result.info.snapshot)
    found, two_way = [], result.scoring == "two-way"
    for each in (stored[entry.id] for entry in result.runs):
        if each.probabilities is None or np.isnan(each.probabilities[result.rows]).any():
            raise UnfitError(f"a run has no probabilities on {on_name(result.info)}")
        probabilities = each.probabilities[result.rows].astype(np.float64)
        found.append(Outputs(each.facts.labels, probabilities, each.codes[result.rows], two_way))
    return found


def gold_of(result: Result) -> Codes:
    """[examples], positions in the set's own labels."""
    return result.view.gold(result.info)[result.rows]


def _has_all(view: StudyView, group: Group, info: SetInfo) -> bool:
    return bool(info.labelled) and all(info.fingerprint in view.evaluated(e) for e in group.runs)


def _named(view: StudyView, group: Group, name: str) -> SetInfo:
    scored = [info for info in select.editions(view, name) if _has_all(view, group, info)]
    if not scored:
        raise UnfitError(
            f"its runs do not all have predictions on labelled rows of {name}. Evaluate it there, "
            "or import both sets with the same --seeds or with --fixed"
        )
    return max(scored, key=lambda info: info.current)


def _validation(view: StudyView, group: Group, name: str | None) -> SetInfo | None:
    """The validation split of the set of this name, or else of the group's training set."""
    scored = [info for info in view.catalog.sets if _has_all(view, group, info)]
    current = {(info.name, info.split): info for info in scored if info.current}
    own = [current.get((name or "", split)) for split in CHOOSING_SPLITS]
    trained = [info for info in scored if info.fingerprint == group.condition.validation]
    return next(filter(None, [*own, *trained]), None)


def judged(result: Result, tuning: Tuning, choose_on: str | None, cluster: str | None) -> Judged:
    """Without `choose_on`, by validation rows; a threshold by folds if there are none."""
    view, info, outputs = result.view, result.info, outputs_of(result)
    runs = Group(result.runs)
    if choose_on is None:
        source = _validation(view, runs, set_name(info))
        if source is None and tuning.goal is None:
            raise UnfitError(
                "its runs have no predictions on a validation split. Name other rows with "
                f"--choose-on SET, or give --choose-on {BY_FOLDS}"
            )
    else:
        source = None if choose_on == BY_FOLDS else _named(view, runs, choose_on)
    if source is None or source.fingerprint == info.fingerprint:
        return _by_folds(result, outputs, tuning, cluster)
    chooser, remarks = _apart(view.result(result.group, source).of_runs(result.run_ids), result)
    two_way = outputs[0].two_way

    def choose() -> list[Rule]:
        return _rules(chooser, [replace(e, two_way=two_way) for e in outputs_of(chooser)], tuning)

    rows = source.fingerprint, info.fingerprint if remarks else None
    rules = view.memoize(("rules", *rows, tuning, two_way, *(e.id for e in result.runs)), choose)
    scaled = [each.scaled(rule.temperature) for each, rule in zip(outputs, rules, strict=True)]
    passes = np.array(
        [_passes(each, tuning, rule) for each, rule in zip(scaled, rules, strict=True)]
    )
    return Judged(on_name(source), rules, scaled, passes, remarks)


def _passes(scaled: Outputs, tuning: Tuning, rule: Rule) -> Flags:
    if tuning.goal is None or rule.threshold is None:
        return np.full(len(scaled.answers), True)
    return scaled.scores(tuning.goal.positive) >= rule.threshold


def _rules(chooser: Result, outputs: Sequence[Outputs], tuning: Tuning) -> list[Rule]:
    gold, classes = gold_of(chooser), chooser.info.labels
    try:
        if not labels.is_same_task(outputs[0].labels, classes):
            raise UnfitError("the model cannot give the set's labels")
        return [tuning.rule(each, gold, classes) for each in outputs]
    except UnfitError as error:
        raise UnfitError(f"on {on_name(chooser.info)}, {error}") from None


def _apart(chooser: Result, judge: Result) -> tuple[Result, list[str]]:
    """Without the rows that are judged. A few strays stay, so that a rule is the same for all."""
    ours, theirs = chooser.hashes, judge.hashes
    if np.isin(theirs, ours).mean() <= STRAY_SHARE:
        return chooser, []
    is_shared = np.isin(ours, theirs)
    rows = f"{count(int(is_shared.sum()), chooser.info.unit)} of {on_name(chooser.info)}"
    remark = f"The choice leaves out {rows} that {on_name(judge.info)} has too."
    return chooser.of_examples(np.flatnonzero(~is_shared)), [remark]


def _by_folds(
    result: Result, outputs: list[Outputs], tuning: Tuning, cluster: str | None
) -> Judged:
    """A group stays whole, and so do the copies of one row."""
    info, rules, gold = result.info, _rules(result, outputs, tuning), gold_of(result)
    units = slices.clusters(result, info.group or cluster)
    if units is None:
        units = np.unique(result.hashes, return_inverse=True)[1]
    if units.max() + 1 < FOLDS:
        raise UnfitError(f"{on_name(info)} has too few groups for {FOLDS} folds")
    fold_of = operating_point.assign_folds(units, FOLDS)
    scaled = [each.take_rows(np.arange(len(gold))) for each in outputs]  # copies, to fill in
    passes = np.empty((len(outputs), len(gold)), dtype=bool)
    for held in (fold_of == fold for fold in range(FOLDS)):
        for run, each in enumerate(outputs):
            try:
                rest, fewest = each.take_rows(~held), operating_point.FEWEST_ROWS // 2
                rule = tuning.rule(rest, gold[~held], info.labels, fewest)
            except UnfitError as error:
                raise UnfitError(f"without one fold of {on_name(info)}, {error}") from None
            part = each.take_rows(held).scaled(rule.temperature)
            scaled[run].probabilities[held] = part.probabilities
            passes[run, held] = _passes(part, tuning, rule)
    return Judged(f"{FOLDS} folds of {on_name(info)}", rules, scaled, passes, is_by_folds=True)


def to_ship(
    view: StudyView, runs: Group, tuning: Tuning, choose_on: str | None
) -> tuple[Rule, SetInfo]:
    """The rule for one run, or for the mean of several runs' probabilities, and what chose it."""
    wanted = "threshold" if tuning.goal else "temperature"
    if choose_on == BY_FOLDS:
        raise SpecError(f"Folds only judge a {wanted}. Give --choose-on the set that chooses it.")
    try:
        source = _named(view, runs, choose_on) if choose_on else _usual_source(view, runs)
        chooser = view.result(runs, source)
        each = outputs_of(chooser)
        mean = np.mean([outputs.probabilities for outputs in each], axis=0)
        together = replace(each[0], probabilities=mean, answers=mean.argmax(1))
        return _rules(chooser, [together], tuning)[0], source
    except UnfitError as error:
        raise SpecError(f"{runs.condition.model} gets no {wanted}, since {error}.") from None


def described(tuning: Tuning, rule: Rule, chosen_on: str) -> str:
    parts = [f"a temperature of {rule.temperature:.3f}"] if tuning.calibrate else []
    parts += [f"a threshold of {rule.threshold:.4g} for {tuning.goal}"] if tuning.goal else []
    return f"Chosen on {chosen_on}: {', then '.join(parts)}."


def _usual_source(view: StudyView, runs: Group) -> SetInfo:
    scored = [info for info in view.catalog.sets if _has_all(view, runs, info)]
    splits = view.catalog.validation_splits(runs.condition, {info.fingerprint for info in scored})
    names = [runs.condition.train] if runs.condition.validation else [*map(set_name, splits)]
    found = {info.on: info for name in names if (info := _validation(view, runs, name))}
    if len(found) != 1:
        choices = listing(found or [on_name(info) for info in scored], "or")
        raise UnfitError(
            "it has predictions on no validation split, or on several. Evaluate it on one, or "
            f"name the rows that choose with --choose-on {choices}"
        )
    return found.popitem()[1]
