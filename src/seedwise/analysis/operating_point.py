"""A threshold that reaches a required recall, precision or coverage on the rows that choose it.

A row passes if its score is at or above the threshold. For recall and precision, the score is the
positive class's probability, and to pass is to be flagged. For coverage, the score is the
probability of the run's answer, and to pass is to be answered.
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
FEWEST = 10  # rows that a threshold must rest on


@dataclass(frozen=True)
class Outputs:
    """What one run, or the mean of several, says of some rows."""

    labels: Sequence[str]
    probabilities: Floats  # [rows, labels]
    answers: Codes  # [rows], positions in `labels`
    two_way: bool = False  # whether answers that merge are one answer

    def of_rows(self, kept: NDArray[np.intp] | Flags) -> "Outputs":
        return replace(self, probabilities=self.probabilities[kept], answers=self.answers[kept])

    def scaled(self, by: float | None) -> "Outputs":
        return replace(self, probabilities=temperature.scaled(self.probabilities, by))

    def scores(self, positive: str | None) -> Floats:
        """[rows]: the probability of `positive`, or else of the answer."""
        if positive is None:
            names = np.array([labels.merged(n) if self.two_way else n for n in self.labels])
            sure: Floats = (self.probabilities * (names == names[self.answers, None])).sum(1)
            return sure
        if not (members := count_as(positive, self.labels)).any():
            raise UnfitError(f"the model answers {listing(self.labels)}, and not {positive}")
        scores: Floats = self.probabilities[:, members].sum(1)
        return scores


def count_as(positive: str, names: Sequence[str]) -> Flags:
    """Which of `names` are the positive class, or merge into it."""
    return np.array([labels.counts_as(name, positive) for name in names])


@dataclass(frozen=True)
class Goal:
    measure: Literal["recall", "precision", "coverage"]
    least: float
    positive: str | None = None  # None for coverage

    def __str__(self) -> str:
        of = f" for {self.positive}" if self.positive else ""
        return f"a {self.measure} of {self.least:g}{of}"


@dataclass(frozen=True)
class Rule:
    """What is done with a run's probabilities: the temperature first, and then the threshold."""

    temperature: float | None = None
    threshold: float | None = None
    two_way: bool = False  # for a coverage, as in `Outputs`


@dataclass(frozen=True)
class Tuning:
    """What is to be chosen."""

    calibrate: bool = False
    goal: Goal | None = None

    def rule(
        self, outputs: Outputs, gold: Codes, classes: Sequence[str], fewest: int = FEWEST
    ) -> Rule:
        """`gold` has positions in `classes`, which are the set's labels."""
        by = None
        if self.calibrate:
            own, given, _ = labels.comparable(outputs.labels, classes)
            by = temperature.fitted(outputs.probabilities, np.array(given)[gold, None] == own)
        if (goal := self.goal) is None:
            return Rule(by)
        scores = outputs.scaled(by).scores(goal.positive)
        wanted = (
            count_as(goal.positive, classes)[gold] if goal.positive else np.full(len(gold), True)
        )
        return Rule(
            by, _threshold(scores, wanted, goal, fewest), outputs.two_way and not goal.positive
        )


def curve(scores: Floats, is_hit: Flags) -> tuple[Floats, Codes, Codes]:
    """Each distinct score from the highest down, with the rows that it passes and their hits."""
    order = np.argsort(-scores, kind="stable")
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return scores[order][last], last + 1, np.cumsum(is_hit[order].astype(int))[last]


def _threshold(scores: Floats, wanted: Flags, goal: Goal, fewest: int) -> float:
    """The highest that gives the recall or coverage, or the lowest that gives the precision."""
    if (positives := int(wanted.sum())) < fewest:
        rows = f"rows of {goal.positive}" if goal.positive else "labelled rows"
        raise UnfitError(f"it takes {fewest} {rows}, and there are {positives or 'none'}")
    if goal.positive and wanted.all():
        raise UnfitError(f"every row is of {goal.positive}")
    thresholds, passed, hits = curve(scores, wanted)
    if goal.measure != "precision":
        return float(thresholds[np.argmax(hits / positives >= goal.least)])
    precisions = np.where(passed >= fewest, hits / passed, 0)
    if not (reaches := np.flatnonzero(precisions >= goal.least)).size:
        raise UnfitError(f"a run's precision there is {precisions.max():.3f} at best")
    return float(thresholds[reaches[-1]])


def folds(units: Codes, most: int) -> Codes:
    """[rows]. Units, whose codes run from 0, are dealt out in an order that no label sways."""
    return np.random.RandomState(0).permutation(int(units.max()) + 1)[units] % most
