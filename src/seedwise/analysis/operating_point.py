"""Chooses a threshold that reaches a required recall, precision or coverage on tuning rows.

A row passes if its score is at or above the threshold. For recall and precision, the score is the
positive class's probability, and a row that passes is flagged. For coverage, the score is the
probability of the run's answer, and a row that passes is answered.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from seedwise import labels
from seedwise.analysis import temperature
from seedwise.analysis.temperature import UnfitError
from seedwise.metrics.counts import Codes, Floats
from seedwise.wording import listing

Flags = NDArray[np.bool_]
MIN_ROWS = 10  # the fewest rows on which a threshold is chosen


@dataclass(frozen=True)
class Outputs:
    """The predictions of one run, or the mean of several runs, on some rows."""

    labels: Sequence[str]
    probabilities: Floats  # [rows, labels]
    answers: Codes  # [rows], positions in `labels`
    two_way: bool = False  # whether neutral and contradiction count as one answer

    def take_rows(self, kept: NDArray[np.intp] | Flags) -> "Outputs":
        return replace(self, probabilities=self.probabilities[kept], answers=self.answers[kept])

    def scaled(self, by: float | None) -> "Outputs":
        """Return these outputs after temperature scaling. `by` is the temperature."""
        return replace(self, probabilities=temperature.scaled(self.probabilities, by))

    def scores(self, positive: str | None) -> Floats:
        """Return each row's probability of `positive`, or of its answer if `positive` is None."""
        if positive is None:
            names = np.array([labels.merged(n) if self.two_way else n for n in self.labels])
            confidence: Floats = (self.probabilities * (names == names[self.answers, None])).sum(1)
            return confidence
        if not (members := positive_mask(positive, self.labels)).any():
            raise UnfitError(f"the model answers {listing(self.labels)}, and not {positive}")
        scores: Floats = self.probabilities[:, members].sum(1)
        return scores


def positive_mask(positive: str, names: Sequence[str]) -> Flags:
    """Mark the names that are the positive class, or are merged into it in two-way scoring."""
    return np.array([labels.counts_as(name, positive) for name in names])


@dataclass(frozen=True)
class Goal:
    """The recall, precision or coverage that a threshold must reach."""

    measure: Literal["recall", "precision", "coverage"]
    least: float
    positive: str | None = None  # None for coverage

    def __str__(self) -> str:
        for_class = f" for {self.positive}" if self.positive else ""
        return f"a {self.measure} of {self.least:g}{for_class}"


@dataclass(frozen=True)
class Rule:
    """How a run's probabilities are post-processed: a temperature first, then a threshold."""

    temperature: float | None = None
    threshold: float | None = None
    two_way: bool = False  # for a coverage, as in `Outputs`


@dataclass(frozen=True)
class Tuning:
    """What to tune: a temperature, a threshold that reaches a goal, or both."""

    calibrate: bool = False
    goal: Goal | None = None

    def rule(
        self, outputs: Outputs, gold: Codes, classes: Sequence[str], fewest: int = MIN_ROWS
    ) -> Rule:
        """Fit the temperature and choose the threshold. `gold` indexes the set's `classes`."""
        fitted = None
        if self.calibrate:
            model_codes, set_codes, _ = labels.shared_codes(outputs.labels, classes)
            is_gold = np.array(set_codes)[gold, None] == model_codes
            fitted = temperature.fit_temperature(outputs.probabilities, is_gold)
        if (goal := self.goal) is None:
            return Rule(fitted)
        scores = outputs.scaled(fitted).scores(goal.positive)
        is_positive = np.full(len(gold), True)  # for a coverage, every row counts
        if goal.positive:
            is_positive = positive_mask(goal.positive, classes)[gold]
        threshold = _choose_threshold(scores, is_positive, goal, fewest)
        return Rule(fitted, threshold, outputs.two_way and not goal.positive)


def threshold_curve(scores: Floats, is_hit: Flags) -> tuple[Floats, Codes, Codes]:
    """Return the distinct scores, highest first, with the rows and hits at or above each."""
    order = np.argsort(-scores, kind="stable")
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return scores[order][last], last + 1, np.cumsum(is_hit[order].astype(int))[last]


def _choose_threshold(scores: Floats, is_positive: Flags, goal: Goal, fewest: int) -> float:
    """Find the highest threshold for a recall or coverage, or the lowest for a precision."""
    if (positives := int(is_positive.sum())) < fewest:
        rows = f"rows of {goal.positive}" if goal.positive else "labelled rows"
        raise UnfitError(f"it takes {fewest} {rows}, and there are {positives or 'none'}")
    if goal.positive and is_positive.all():
        raise UnfitError(f"every row is of {goal.positive}")
    thresholds, passed, hits = threshold_curve(scores, is_positive)
    if goal.measure != "precision":
        return float(thresholds[np.argmax(hits / positives >= goal.least)])
    precisions = np.where(passed >= fewest, hits / passed, 0)
    if not (sufficient := np.flatnonzero(precisions >= goal.least)).size:
        raise UnfitError(f"a run's precision there is {precisions.max():.3f} at best")
    return float(thresholds[sufficient[-1]])


def assign_folds(units: Codes, fold_count: int) -> Codes:
    """Assign rows to folds by a fixed shuffle, keeping each unit (coded from 0) in one fold."""
    return np.random.RandomState(0).permutation(int(units.max()) + 1)[units] % fold_count
