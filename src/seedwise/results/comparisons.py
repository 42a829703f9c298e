"""One group against another: the difference, and the verdict that a family of them allows.

`compare`, `rank`, `table --baseline` and the report all get their verdicts here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from seedwise.analysis import intervals
from seedwise.analysis.intervals import (
    ALPHA,
    DEFAULT_LEVEL,
    Difference,
    Estimate,
    SignificanceLevel,
)
from seedwise.errors import SpecError
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.counts import Floats
from seedwise.results import looks, slices
from seedwise.results.looks import Look
from seedwise.results.select import Query
from seedwise.results.view import Group, Result, on_name
from seedwise.wording import count

OVERALL = "overall"
STRAY_SHARE = 0.01  # of rows that two sets may share, which hides as much of the variance


@dataclass(frozen=True, eq=False)
class Side:
    """A group's runs on one set; or on several, for the mean over them."""

    query: Query
    results: Sequence[Result]
    overall: bool = False

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def group(self) -> Group:
        return self.first.group

    @property
    def empty(self) -> bool:
        return any(result.empty for result in self.results)

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [slices.estimate(result, self.query) for result in self.results]

    @property
    def value(self) -> float:
        if self.empty:
            return math.nan
        return sum(estimate.value for estimate in self.estimates) / len(self.results)

    @property
    def runs(self) -> Floats:
        return np.array([estimate.runs for estimate in self.estimates]).mean(0)

    @property
    def majority(self) -> float:
        """What the majority baseline scores."""
        metric = self.query.metric
        return float(np.mean([metric.majority_score(r.labels_only(metric)) for r in self.results]))

    def names(self) -> dict[str, object]:
        """The fields that say which rows these are."""
        scorings = {result.scoring for result in self.results}
        infos = ((result.clustered_as or result).info for result in self.results)
        columns = {slices.cluster_column(self.query.view, i, self.query.cluster) for i in infos}
        return {
            "on": OVERALL if self.overall else on_name(self.first.info),
            "scoring": scorings.pop() if len(scorings) == 1 else "mixed",
            "examples": sum(result.examples for result in self.results),
            "cluster": columns.pop() if len(columns) == 1 else None,
        }


def over_sets(query: Query, results: Sequence[Result]) -> Side:
    """With only the runs that have every set."""
    runs = set.intersection(*(result.run_ids for result in results))
    first = results[0]
    if not runs and all(result.seeds for result in results):
        raise SpecError(
            f"--overall needs runs that have every set, and no run of {first.group.name} does. "
            "Import its files with --seeds, or with --fixed, so that they are linked across sets."
        )
    return Side(query, [result.of_runs(runs) for result in results], overall=True)


def require_apart(results: Sequence[Result]) -> None:
    """A mean over sets takes each to be a sample of its own."""
    for one, other in combinations(sorted(results, key=lambda result: result.examples), 2):
        shared = int(np.isin(one.hashes, other.hashes).sum())
        if shared > STRAY_SHARE * one.examples:
            raise SpecError(
                f"--overall needs sets that share no rows, but {on_name(other.info)} has "
                f"{count(shared, one.info.unit)} of {on_name(one.info)}. Name the sets with --on, "
                "and leave one of these out."
            )


@dataclass(eq=False)
class Comparison:
    """A minus B. `decide` fills in the last three fields."""

    a: Side
    b: Side
    found: Difference
    sign: int  # times this, a positive difference is in A's favour
    keys: slices.Keys = field(default_factory=dict)
    # A's and B's results on all compared rows of each set, of which the sides may be slices.
    wholes: Sequence[tuple[Result, Result]] = ()
    level: SignificanceLevel = DEFAULT_LEVEL  # stricter where a ladder set the number of seeds
    look: Look | None = None  # if this is a row that a ladder names, and so judges by itself
    p_adjusted: float = math.nan
    verdict: str = "inconclusive"
    tests: int = 1  # in its family


def place(each: Comparison) -> str:
    """A record's `on`."""
    if each.a.overall:
        return OVERALL
    one, other = each.a.first.info, each.b.first.info
    return on_name(one) if one is other else " & ".join(dict.fromkeys([one.on, other.on]))


def compared(a: Side, b: Side, keys: slices.Keys | None = None) -> Comparison:
    level = looks.level(a.query.view, a.group, b.group)
    return Comparison(a, b, difference(a, b, level), a.query.metric.sign, keys or {}, level=level)


def difference(
    a: Side, b: Side, level: SignificanceLevel = DEFAULT_LEVEL, steps: int = 1
) -> Difference:
    if a.empty or b.empty:
        return Difference(math.nan)
    found = intervals.mean_difference(a.estimates, b.estimates, level, steps)
    by_row = all(estimate.shares is None for estimate in a.estimates)
    if a.first.seeds > 1 or b.first.seeds > 1 or not by_row or math.isnan(found.p_value):
        return found
    metric, pairs = a.query.metric, list(zip(a.results, b.results, strict=True))
    if metric is ACCURACY and len(pairs) == 1:
        one, other = a.first.correct, b.first.correct
        exact = intervals.mcnemar(int((one > other).sum()), int((one < other).sum()))
        return intervals.with_p_value(found, exact, level.alpha)
    if metric.needs_probabilities:
        return found
    # No exact test could give less than if every row on which the two differ favoured one side.
    differing = sum(int((one.answer_names != other.answer_names).sum()) for one, other in pairs)
    return intervals.with_p_value(
        found, max(found.p_value, intervals.mcnemar(differing, 0)), level.alpha
    )


def decide(comparisons: Sequence[Comparison]) -> None:
    """By Holm's method. Means over sets are a family of their own."""
    for overall in (False, True):
        family = [each for each in comparisons if each.a.overall == overall]
        adjusted = intervals.holm(
            [each.found.p_value * (ALPHA / each.level.alpha) for each in family]
        )
        tests = max(1, int(np.isfinite(adjusted).sum()))
        for each, p_adjusted in zip(family, adjusted.tolist(), strict=True):
            each.p_adjusted, each.tests = p_adjusted, tests
            if p_adjusted < ALPHA:
                each.verdict = "better" if each.sign * each.found.value > 0 else "worse"
