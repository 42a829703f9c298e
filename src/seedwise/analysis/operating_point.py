"""A run's temperature and threshold, and the scores that the threshold applies to.

A row passes if its score is at or above the threshold. For recall and precision, the score is the
positive class's probability, and a row that passes is flagged. For accuracy and coverage, the
score is the probability of the run's answer, and a row that passes is answered.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from seedwise import labels
from seedwise.analysis import temperature
from seedwise.analysis.temperature import UnfitError
from seedwise.analysis.thresholds import DECLINED, MIN_ROWS, Flags, Goal, choose_threshold
from seedwise.metrics.counts import Codes, Floats
from seedwise.wording import listing


@dataclass(frozen=True)
class Outputs:
    """The predictions of one run, or the mean of several runs, on some rows."""

    labels: Sequence[str]
    probabilities: Floats  # [rows, labels]
    answers: Codes  # [rows], positions in `labels`
    two_way: bool = False  # whether neutral and contradiction count as one answer
    out_of_scope: str | None = None  # an answer with this label is itself an abstention

    def take_rows(self, kept: NDArray[np.intp] | Flags) -> "Outputs":
        rows = np.flatnonzero(kept) if kept.dtype == bool else kept
        probabilities = self.probabilities.take(rows, axis=0)  # much faster than indexing
        return replace(self, probabilities=probabilities, answers=self.answers[rows])

    def scaled(self, by: float | None) -> "Outputs":
        """Return these outputs after temperature scaling. `by` is the temperature."""
        return replace(self, probabilities=temperature.scaled(self.probabilities, by))

    def scores(self, positive: str | None) -> Floats:
        """Return each row's probability of `positive`, or of its answer if `positive` is None."""
        if positive is None:
            names = np.array([labels.merged(n) if self.two_way else n for n in self.labels])
            is_answer = (names[:, None] == names).take(self.answers, axis=0)  # [rows, labels]
            confidence = np.einsum("rl,rl->r", self.probabilities, is_answer)
            return np.where((names == self.out_of_scope)[self.answers], DECLINED, confidence)
        if not (members := positive_mask(positive, self.labels)).any():
            raise UnfitError(f"the model answers {listing(self.labels)}, and not {positive}")
        scores: Floats = self.probabilities[:, members].sum(1)
        return scores


def positive_mask(positive: str, names: Sequence[str]) -> Flags:
    """Mark the names that are the positive class, or are merged into it in two-way scoring."""
    return np.array([labels.counts_as(name, positive) for name in names])


@dataclass(frozen=True)
class Rule:
    """How a run's probabilities are post-processed: a temperature first, then a threshold."""

    temperature: float | None = None
    threshold: float | None = None
    two_way: bool = False  # for an accuracy or a coverage, as in `Outputs`
    out_of_scope: str | None = None  # likewise, if the model can give that label


@dataclass(frozen=True)
class Truth:
    """What is known of the rows on which a rule is chosen."""

    classes: Sequence[str]
    gold: Codes  # [rows], positions in `classes`, or -1 for a row that is out of scope
    groups: Codes | None = None  # [rows]; rows of one group are not independent

    def take_rows(self, kept: NDArray[np.intp] | Flags) -> "Truth":
        groups = None if self.groups is None else self.groups[kept]
        return Truth(self.classes, self.gold[kept], groups)

    def is_positive(self, positive: str) -> Flags:
        """Mark the rows of the positive class. A row that is out of scope is not of that class."""
        return np.append(positive_mask(positive, self.classes), False)[self.gold]

    def is_right(self, outputs: Outputs) -> Flags:
        """Mark the right answers. No answer is right for a row that is out of scope."""
        answers, classes = (
            [labels.merged(name) if outputs.two_way else name for name in names]
            for names in (outputs.labels, self.classes)
        )
        is_match = np.array([[answer == name for name in [*classes, None]] for answer in answers])
        return is_match[outputs.answers, self.gold]


@dataclass(frozen=True)
class Tuning:
    """What to tune: a temperature, a threshold that reaches a goal, or both."""

    calibrate: bool = False
    goal: Goal | None = None

    def rule(self, outputs: Outputs, truth: Truth, fewest: int = MIN_ROWS) -> Rule:
        """Fit the temperature, and then choose the threshold."""
        fitted = None
        if self.calibrate:
            in_scope = truth.gold >= 0
            model_codes, set_codes, _ = labels.shared_codes(outputs.labels, truth.classes)
            is_gold = np.equal.outer(set_codes, model_codes).take(truth.gold[in_scope], axis=0)
            probabilities = outputs.probabilities.compress(in_scope, axis=0)
            fitted = temperature.fit_temperature(probabilities, is_gold)
        if (goal := self.goal) is None:
            return Rule(fitted)
        scores = outputs.scaled(fitted).scores(goal.positive)
        is_hit = np.full(len(scores), True)  # for a coverage, every row counts
        if goal.positive:
            is_hit = truth.is_positive(goal.positive)
        elif goal.measure == "accuracy":
            is_hit = truth.is_right(outputs)
        threshold = choose_threshold(scores, is_hit, truth.groups, goal, fewest)
        if goal.positive:
            return Rule(fitted, threshold)
        out_of_scope = outputs.out_of_scope if outputs.out_of_scope in outputs.labels else None
        return Rule(fitted, threshold, outputs.two_way, out_of_scope)


def assign_folds(units: Codes, fold_count: int) -> Codes:
    """Assign rows to folds by a fixed shuffle, keeping each unit (coded from 0) in one fold."""
    return np.random.RandomState(0).permutation(int(units.max()) + 1)[units] % fold_count
