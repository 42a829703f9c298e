"""Chooses a threshold on scores, so that new rows meet a goal with a given confidence."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis import share_bounds
from seedwise.analysis.share_bounds import Candidates
from seedwise.analysis.temperature import UnfitError
from seedwise.metrics.counts import Codes, Floats

Flags = NDArray[np.bool_]
Measure = Literal["recall", "precision", "accuracy", "coverage"]
MIN_ROWS = 10  # the fewest rows on which a threshold is chosen
DEFAULT_CONFIDENCE = 0.95
DECLINED = -1.0  # the score of a row that the model calls out of scope; below every threshold
_ROUNDING = 1e-5  # how far a probability may move when another library computes it again


@dataclass(frozen=True)
class Goal:
    """The recall, precision, accuracy or coverage that a threshold must reach."""

    measure: Measure
    least: float
    positive: str | None = None  # None for accuracy and coverage, which are of all classes
    # How sure it must be that new rows reach `least`. With None, only the tuning rows must.
    confidence: float | None = DEFAULT_CONFIDENCE
    seeds_tried: int = 1  # if the same rows chose the run: the number of seeds that it was best of
    # If the same rows chose the epoch or the settings: the number of candidates for each seed.
    candidates_per_seed: int = 1

    def __str__(self) -> str:
        article = "an" if self.measure == "accuracy" else "a"
        for_class = f" for {self.positive}" if self.positive else ""
        sure = f" with {100 * self.confidence:g}% confidence" if self.confidence else ""
        return f"{article} {self.measure} of {self.least:g}{for_class}{sure}"

    @property
    def models_tried(self) -> int:
        """The number of models among which the same rows chose the run."""
        return self.seeds_tried * self.candidates_per_seed

    @property
    def test_confidence(self) -> float | None:
        """The confidence of a run's own test. Bonferroni's rule allows for choosing the run."""
        return self.confidence and 1 - (1 - self.confidence) / self.models_tried

    @property
    def outcome(self) -> str:
        """What happens to a row that reaches the threshold."""
        return "flagged" if self.positive else "answered"

    @property
    def rises_with_threshold(self) -> bool:
        """Whether a higher threshold helps the goal. Recall and coverage need a lower one."""
        return self.measure in ("precision", "accuracy")


class UnsupportedGoalError(UnfitError):
    """The rows do not show that any threshold meets the goal."""

    def __init__(self, reason: str, rows_needed: float = math.inf, is_met: bool = True) -> None:
        """`is_met` is whether some threshold meets the goal on these rows, without confidence."""
        super().__init__(reason)
        self.rows_needed, self.is_met = rows_needed, is_met


def threshold_curve(scores: Floats, is_hit: Flags) -> tuple[Floats, Codes, Codes]:
    """Return the distinct scores, highest first, with the rows and hits at or above each."""
    order = np.argsort(-scores)  # equal scores pass together, so their order does not matter
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return scores[order][last], last + 1, np.cumsum(is_hit[order].astype(int))[last]


def choose_threshold(
    scores: Floats, is_hit: Flags, groups: Codes | None, goal: Goal, fewest: int = MIN_ROWS
) -> float:
    """Find a high threshold for a recall or coverage, or a low one for a precision or accuracy.

    A hit is a row of the positive class, a right answer for an accuracy, or any row for a coverage.
    """
    if (counted := int(is_hit.sum()) if goal.positive else len(is_hit)) < fewest:
        rows = f"rows of {goal.positive}" if goal.positive else "labelled rows"
        if goal.test_confidence:
            fewest = max(fewest, share_bounds.fewest_rows(goal.least, goal.test_confidence))
        raise UnfitError(
            f"the goal needs at least {fewest:,} {rows}, and there are {counted or 'none'}"
        )
    if goal.positive and is_hit.all():
        raise UnfitError(f"every row has the class {goal.positive}")
    answerable = float((scores > DECLINED).mean())
    if not answerable or (goal.measure == "coverage" and answerable < goal.least):
        reason = f"a run labels {1 - answerable:.1%} of the rows as out of scope"
        raise UnsupportedGoalError(reason, is_met=False)
    thresholds, passed, hits = threshold_curve(scores, is_hit)
    if thresholds[-1] == DECLINED:
        thresholds, passed, hits = thresholds[:-1], passed[:-1], hits[:-1]
    if goal.rises_with_threshold:
        shares = np.where(passed >= fewest, hits / passed, 0)
        rows_behind = _effective_passed(scores, is_hit, groups, goal)[passed - 1]
        chosen = _lowest_threshold(Candidates(shares, rows_behind), goal, len(scores))
    else:
        effective = _effective_hits(
            scores[is_hit], None if groups is None else groups[is_hit], goal
        )
        candidates = Candidates(hits / counted, np.full(len(hits), effective))
        chosen = _highest_threshold(candidates, goal, counted, len(scores))
    # A row with exactly this score must still pass when its probabilities are computed again.
    next_lower = thresholds[chosen + 1] if chosen + 1 < len(thresholds) else 0.0
    return float(thresholds[chosen] - min(_ROUNDING, (thresholds[chosen] - next_lower) / 2))


def _highest_threshold(candidates: Candidates, goal: Goal, counted: int, rows: int) -> int:
    """Return the position of the threshold for a recall or a coverage."""
    if goal.test_confidence is None:
        return int(np.argmax(candidates.shares >= goal.least))
    chosen = share_bounds.first_sufficient(candidates, goal.least, goal.test_confidence)
    if chosen is not None:
        return chosen
    if candidates.shares[-1] < 1:  # the run calls the other rows out of scope
        raise UnsupportedGoalError(f"a run reaches that {goal.measure} only narrowly")
    growth = share_bounds.fewest_rows(goal.least, goal.test_confidence) / candidates.rows[0]
    needed, reason = _rounded_up(growth * rows), _too_few(rows, growth, goal)
    if goal.positive:
        more = math.ceil(growth * counted - 1e-9)
        reason += f", with {more:,} of {goal.positive} where there are now {counted:,}"
    raise UnsupportedGoalError(reason, needed)


def _lowest_threshold(candidates: Candidates, goal: Goal, rows: int) -> int:
    """Return the position of the threshold for a precision or an accuracy."""
    if (best := candidates.shares.max()) < goal.least:
        shown = math.floor(1000 * best) / 1000  # rounding up could show the goal itself
        reason = f"a run's {goal.measure} there is {shown:.3f} at best"
        raise UnsupportedGoalError(reason, is_met=False)
    if goal.test_confidence is None:
        return int(np.flatnonzero(candidates.shares >= goal.least)[-1])
    chosen = share_bounds.last_sufficient(candidates, goal.least, goal.test_confidence)
    if chosen is not None:
        return chosen
    if growth := share_bounds.growth_needed(candidates, goal.least, goal.test_confidence):
        raise UnsupportedGoalError(_too_few(rows, growth, goal), _rounded_up(growth * rows))
    fewest = max(MIN_ROWS, share_bounds.fewest_rows(goal.least, goal.test_confidence))
    raise UnsupportedGoalError(
        f"a run reaches that {goal.measure} only narrowly, or on few rows. Even without an error, "
        f"{goal} takes {fewest:,} {goal.outcome} rows"
    )


def _too_few(rows: int, growth: float, goal: Goal) -> str:
    needed = _rounded_up(growth * rows)
    return f"{rows:,} rows are too few for {goal}. That takes about {needed:,} such rows"


def _rounded_up(number: float) -> int:
    """Round up to two significant digits."""
    step: int = 10 ** max(0, math.floor(math.log10(number)) - 1)
    return math.ceil(number / step - 1e-9) * step


def _effective_passed(scores: Floats, is_hit: Flags, groups: Codes | None, goal: Goal) -> Floats:
    """Return the effective number of rows among the 1, 2, ... rows with the highest scores."""
    rows = np.arange(1.0, len(scores) + 1)
    if groups is None or goal.test_confidence is None:
        return rows
    order = np.argsort(-scores, kind="stable")
    hits, groups = is_hit[order].astype(float), groups[order]
    # Confident errors may gather in groups more than errors in general do, so both are measured.
    confident = 1 + np.flatnonzero(np.cumsum(hits) >= goal.least * rows).max(initial=0)
    correlation = np.fmax(
        share_bounds.intraclass_correlation(hits, groups),
        share_bounds.intraclass_correlation(hits[:confident], groups[:confident]),
    )
    return share_bounds.effective_rows(
        groups, np.nan_to_num(correlation, nan=1), goal.test_confidence
    )


def _effective_hits(scores: Floats, groups: Codes | None, goal: Goal) -> float:
    """Return the effective number of the rows that a recall or a coverage is a share of."""
    if groups is None or goal.test_confidence is None:
        return len(scores)
    # Few rows lie below the threshold, so the ranks of all scores also count for the correlation.
    ranks = np.searchsorted(np.sort(scores), scores).astype(float)
    is_missed = ranks < (1 - goal.least) * len(scores)
    correlation = np.fmax(
        share_bounds.intraclass_correlation(ranks, groups),
        share_bounds.intraclass_correlation(is_missed.astype(float), groups),
    )
    rows = share_bounds.effective_rows(
        groups, np.nan_to_num(correlation, nan=1), goal.test_confidence
    )
    return float(rows[-1])
