"""Diagnoses a group's runs from their held-out predictions, training curves and records.

A training loss that falls little does not show a fault, since a hard task also keeps it high. So a
run counts as undertrained only if its held-out predictions agree: they are close to guessing, or
they are right far more often than their probabilities say. A trained model is not that unsure.
"""

import math
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from seedwise.analysis import learning_curves
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.balanced_accuracy import BALANCED_ACCURACY
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results.view import NO_ANSWER, Group, Result, StudyView
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.spec.recipe import Recipe, recipe_of
from seedwise.store.catalog import Run
from seedwise.store.files import DamagedFileError

_NEARLY_ALL = 0.95  # of a collapsed run's answers are one class
_LITTLE_SKILL = 0.1  # of the way from the majority baseline's score to a perfect score
_SMALL_FALL, _NO_FALL = 0.25, 0.05  # of the first training loss
# A loss blew up if it ends at, or once reached, so many times its first value.
_EXPLODED_END, _EXPLODED_PEAK, _EXPLODED_FAR = 3, 5, 10


class Fault(Enum):
    """What can go wrong with a run, the gravest first. A run can have several faults."""

    DIVERGED = "diverged"
    EXPLODED = "had an exploding loss"
    COLLAPSED = "collapsed to predicting almost only one class"
    BELOW_MAJORITY = "did not beat the majority baseline"
    UNDERTRAINED = "did not learn enough"


@dataclass(frozen=True)
class TrainingLoss:
    """A summary of one run's training loss."""

    initial: float  # the first logged value
    first: float  # the mean over the first 5% of the steps
    last: float  # the mean over the last fifth
    peak: float
    # The loss of equal probabilities for all classes, and the lowest possible loss. None and 0 if
    # the loss has a scale that we do not know: a user's function, row weights or a bias model.
    uniform: float | None
    floor: float
    smoothing: float

    @property
    def fall(self) -> float:
        """The share of the possible fall that training achieved."""
        return (self.first - self.last) / max(abs(self.first - self.floor), 1e-12)


@dataclass(frozen=True)
class RunEvidence:
    """The numbers behind a run's diagnosis. Each is None where the run has nothing to show it."""

    loss: TrainingLoss | None = None
    accuracy: float | None = None  # on the held-out split
    skill: float | None = None  # see `_skills`
    low_confidence: float | None = None  # the mean confidence, if it is far below `accuracy`

    @property
    def has_skill(self) -> bool:
        return self.skill is not None and self.skill >= _LITTLE_SKILL


@dataclass(frozen=True)
class RunHealth:
    """The diagnosis of a group's runs. Runs are given by their ids."""

    held_out: Result | None  # None if no run has predictions on labelled held-out rows
    recipe: Recipe | None  # None for an import
    is_baseline: bool  # whether the model is meant to be weak: it sees no text, or no premise
    metric: Metric = ACCURACY  # for BELOW_MAJORITY: the study's metric, where that can tell
    evidence: dict[str, RunEvidence] = field(default_factory=dict)
    faults: dict[str, list[Fault]] = field(default_factory=dict)  # each run's, the gravest first
    finished: int = 0  # the runs that have predictions or evidence

    def runs_with(self, fault: Fault) -> set[str]:
        return {run for run, faults in self.faults.items() if fault in faults}

    @property
    def judged(self) -> set[str]:
        """The runs that have predictions on the held-out split."""
        return self.held_out.run_ids if self.held_out else set()

    @property
    def collapsed(self) -> set[str]:
        return self.runs_with(Fault.COLLAPSED)

    @property
    def below_majority(self) -> set[str]:
        return self.runs_with(Fault.BELOW_MAJORITY)

    @property
    def unlearned(self) -> set[str]:
        """The runs that have predictions, but did not learn the task.

        A run with a fault may still have learned. With class weights, accuracy can be below the
        majority baseline's, and early stopping can keep weights from before the loss blew up.
        """
        weak = self.runs_with(Fault.EXPLODED)
        if not self.is_baseline:
            weak |= self.collapsed | self.below_majority
        unskilled = {run for run in weak if not self.evidence[run].has_skill}
        return unskilled | self.runs_with(Fault.UNDERTRAINED)

    @property
    def failed(self) -> set[str]:
        """The runs that diverged, or that did not learn and are little better than guessing."""
        unskilled = {run for run in self.unlearned if not self.evidence[run].has_skill}
        return unskilled | self.runs_with(Fault.DIVERGED)

    @property
    def has_failed(self) -> bool:
        """Whether at least half of the finished runs have failed."""
        return 2 * len(self.failed) >= self.finished > 0


def run_health(view: StudyView, group: Group) -> RunHealth:
    """Diagnose a group's runs."""
    return view.memoize(("health", group), lambda: _diagnose(view, group))


def _diagnose(view: StudyView, group: Group) -> RunHealth:
    info, recipe = view.held_out(group), _recipe(view, group)
    result = view.result(group, info) if info else None
    result = None if result is None or result.empty else result
    is_baseline = view.is_baseline(group) or (
        isinstance(recipe, NetworkRecipe) and recipe.hypothesis_only
    )
    metric = view.metric
    if result is None or not metric.rewards_skill or metric.missing_input(result.answers(metric)):
        metric = ACCURACY
    evidence, faults = _judge_predictions(result, metric) if result else ({}, {})
    if view.is_baseline(group):  # it gives one class by design
        faults = {
            run: [f for f in found if f is not Fault.COLLAPSED] for run, found in faults.items()
        }
    for run in group.runs:
        record = view.record(run)
        if record and record.state == "diverged":
            evidence[run.id], faults[run.id] = RunEvidence(), [Fault.DIVERGED]
        elif record and (loss := _training_loss(view, run, recipe, len(record.labels))):
            scored = evidence.get(run.id, RunEvidence())
            needs_confidence = loss.uniform is not None and loss.fall < _SMALL_FALL
            confidence = _low_confidence(result, run, loss) if result and needs_confidence else None
            evidence[run.id] = RunEvidence(loss, scored.accuracy, scored.skill, confidence)
            if _has_exploded(loss, evidence[run.id]):
                faults[run.id] = [Fault.EXPLODED, *faults.get(run.id, ())]
            elif not faults.get(run.id) and _is_undertrained(loss, evidence[run.id], is_baseline):
                faults[run.id] = [Fault.UNDERTRAINED]
    finished = sum(run.id in evidence or bool(view.evaluated(run)) for run in group.runs)
    return RunHealth(result, recipe, is_baseline, metric, evidence, faults, finished)


def _recipe(view: StudyView, group: Group) -> Recipe | None:
    """Return the recipe of a group that a study file asks for, if a run has recorded it."""
    record = next(filter(None, map(view.record, group.runs)), None)
    if not (group.condition.is_planned and record and record.architecture):
        return None
    try:
        return recipe_of(record.settings)
    except ValueError:  # a pack has withheld a value, or only a later release knows one
        return record.architecture.model_construct(**record.settings)


def _judge_predictions(
    result: Result, metric: Metric
) -> tuple[dict[str, RunEvidence], dict[str, list[Fault]]]:
    """Return each run's evidence and faults, as far as its held-out predictions show them."""
    commonest_answer = np.array([np.bincount(c).max() for c in result.predicted]) / result.examples
    majority = np.bincount(result.gold).max() / result.examples
    collapsed = _is_nearly_all(commonest_answer, majority)
    answers = result.answers(metric)
    lead = metric.sign * (metric.run_scores(answers) - metric.majority_score(answers))
    found = {Fault.COLLAPSED: collapsed, Fault.BELOW_MAJORITY: (lead <= 1e-9) & (majority < 1)}
    accuracies, skills = result.correct.mean(1), _skills(result, metric)
    evidence, faults = {}, {}
    for n, run in enumerate(result.runs):
        skill = None if math.isnan(skills[n]) else float(skills[n])
        evidence[run.id] = RunEvidence(accuracy=float(accuracies[n]), skill=skill)
        faults[run.id] = [fault for fault, has_fault in found.items() if has_fault[n]]
    return evidence, faults


def _is_nearly_all(share: Floats, majority: float) -> NDArray[np.bool_]:
    """Return whether each share of the answers is nearly all. `majority` is a label's share."""
    # Where nearly all gold labels are one class, a good run's answers are too.
    return (share >= _NEARLY_ALL) & (1 - share < (1 - majority) / 2)


def runs_with_one_answer(result: Result) -> set[str]:
    """Return the runs that give nearly every row one answer or none, and are close to guessing."""
    is_answer = np.array([name != NO_ANSWER for name in result.classes])
    counts = np.array([np.bincount(codes, minlength=len(is_answer)) for codes in result.predicted])
    alike = counts[:, is_answer].max(1) + counts[:, ~is_answer].sum(1)
    majority = np.bincount(result.gold).max() / result.examples
    has_one = _is_nearly_all(alike / result.examples, majority)
    has_one &= _skills(result, ACCURACY) < _LITTLE_SKILL
    return {run.id for run, found in zip(result.runs, has_one, strict=True) if found}


def _skills(result: Result, study_metric: Metric) -> Floats:
    """Return how far each run gets from the majority baseline (0) to a perfect score (1).

    The kindest of three metrics counts, since accuracy alone is unfair on a lopsided set. The
    values are NaN if the rows have only one class.
    """
    skills = np.full(result.seeds, np.nan)
    for metric in {ACCURACY, BALANCED_ACCURACY, study_metric} if np.ptp(result.gold) else ():
        answers = result.answers(metric)
        majority, perfect = metric.majority_score(answers), metric.bounds[metric.higher_is_better]
        if abs(perfect - majority) > 0:
            skills = np.fmax(skills, (metric.run_scores(answers) - majority) / (perfect - majority))
    return skills


def _training_loss(
    view: StudyView, run: Run, recipe: Recipe | None, classes: int
) -> TrainingLoss | None:
    """Summarise a run's training loss, or return None if the run has no curve."""
    if run.condition.origin != "trained":
        return None
    try:
        curve = view.folder.run(run.id).curve()
    except DamagedFileError:  # the report's section on curves says so
        return None
    points = curve[(curve["on"] == "train") & (curve["measure"] == "loss")]
    steps, losses = points["step"].to_numpy(float), points["value"].to_numpy(float)
    if len(steps) < 2 or classes < 2 or not np.isfinite(losses).all():
        return None
    first, _, last = learning_curves.training_summary(steps, losses)
    uniform: float | None = math.log(classes)
    smoothing = floor = 0.0
    if isinstance(recipe, NetworkRecipe) and (recipe.loss or recipe.bias or recipe.row_weights):
        uniform = None
    elif isinstance(recipe, NetworkRecipe) and (smoothing := recipe.label_smoothing):
        other = smoothing / classes  # the target's probability for each wrong class
        floor = float(entr(1 - smoothing + other) + (classes - 1) * entr(other))
    initial, peak = float(losses[0]), float(losses.max())
    return TrainingLoss(initial, first, last, peak, uniform, floor, smoothing)


def _low_confidence(result: Result, run: Run, loss: TrainingLoss) -> float | None:
    """Return a run's mean confidence, if its lead over guessing is under half of its accuracy's."""
    if run.id not in result.run_ids:
        return None
    stored = result.view.predictions(run, result.info, probabilities=True)
    if stored.probabilities is None:
        return None
    probabilities = result.merged(stored.probabilities[result.rows], stored.facts.labels)
    confidence = float(probabilities.max(1).mean())
    accuracy = float(result.take_runs({run.id}).correct.mean())
    guessing = 1 / len(set(result.class_codes(stored.facts.labels)))
    # Label smoothing moves every probability towards guessing, by design.
    unsmoothed = guessing + (confidence - guessing) / (1 - loss.smoothing)
    standard_error = math.sqrt(max(unsmoothed * (1 - unsmoothed), 0) / result.examples)
    gap = accuracy - unsmoothed
    return confidence if gap > max(unsmoothed - guessing, 3 * standard_error) else None


def _has_exploded(loss: TrainingLoss, evidence: RunEvidence) -> bool:
    if loss.uniform is None:  # such a loss may grow by design, so the predictions must agree
        return loss.last > _EXPLODED_FAR * loss.initial > 0 and not evidence.has_skill
    start = max(loss.initial, loss.uniform)
    return (
        loss.last > _EXPLODED_END * start
        or (loss.peak > _EXPLODED_PEAK * start and loss.last > start and not evidence.has_skill)
        or loss.last > _EXPLODED_FAR * loss.uniform  # it may have blown up before the first log
    )


def _is_undertrained(loss: TrainingLoss, evidence: RunEvidence, is_baseline: bool) -> bool:
    if evidence.low_confidence is not None:
        return True
    if is_baseline or evidence.has_skill:
        return False
    if loss.uniform is None:
        return evidence.skill is not None and abs(loss.fall) < _NO_FALL
    if evidence.skill is None:  # with only the curve, the loss must have stayed at guessing's
        return loss.fall < _NO_FALL and loss.last > 0.9 * loss.uniform
    return loss.fall < _SMALL_FALL
