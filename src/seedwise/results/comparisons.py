"""Compares two groups of runs, and gives the verdicts of a family of such comparisons.

`compare`, `rank`, `table --baseline` and the report all get their verdicts here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from seedwise.analysis import intervals, paired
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
from seedwise.results import interim, slices
from seedwise.results.interim import InterimAnalysis
from seedwise.results.select import Query
from seedwise.results.view import Group, Result, on_name
from seedwise.wording import count

OVERALL = "overall"
STRAY_SHARE = 0.01  # two sets may share 1% of their rows; that hides about 1% of the variance
_OPPOSITE = {"better": "worse", "worse": "better"}


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a comparison: a group's runs on one set, or on several for a mean over sets."""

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
        """The score, averaged over runs and sets."""
        if self.empty:
            return math.nan
        return sum(estimate.value for estimate in self.estimates) / len(self.results)

    @property
    def runs(self) -> Floats:
        """Each run's score, averaged over the side's sets."""
        return np.array([estimate.runs for estimate in self.estimates]).mean(0)

    @property
    def majority(self) -> float:
        """The score of the majority baseline."""
        metric = self.query.metric
        return float(np.mean([metric.majority_score(r.labels_only(metric)) for r in self.results]))

    def row_fields(self) -> dict[str, object]:
        """Return the record fields that say which rows these are."""
        scorings = {result.scoring for result in self.results}
        infos = ((result.clustered_as or result).info for result in self.results)
        columns = {slices.cluster_column(self.query.view, i, self.query.cluster) for i in infos}
        return {
            "on": OVERALL if self.overall else on_name(self.first.info),
            "scoring": scorings.pop() if len(scorings) == 1 else "mixed",
            "examples": sum(result.examples for result in self.results),
            "cluster": columns.pop() if len(columns) == 1 else None,
        }


def mean_over_sets(query: Query, results: Sequence[Result]) -> Side:
    """Return the side for a mean over sets, with only the runs that have every set."""
    runs = set.intersection(*(result.run_ids for result in results))
    first = results[0]
    if not runs and all(result.seeds for result in results):
        raise SpecError(
            f"--overall needs runs that have every set, and {first.group.name} has no such run. "
            "Import its files with --seeds, or with --fixed, so that they are linked across sets."
        )
    return Side(query, [result.take_runs(runs) for result in results], overall=True)


def require_disjoint(results: Sequence[Result]) -> None:
    """Raise if two sets share rows, since a mean over sets treats them as independent samples."""
    for one, other in combinations(sorted(results, key=lambda result: result.examples), 2):
        shared = int(np.isin(one.hashes, other.hashes).sum())
        if shared > STRAY_SHARE * one.examples:
            raise SpecError(
                f"--overall needs sets that share no rows, but {on_name(other.info)} has "
                f"{count(shared, one.info.unit)} of {on_name(one.info)}. Name the sets with --on, "
                "and leave one of these two out."
            )


@dataclass(eq=False)
class Comparison:
    """A minus B. `assign_verdicts` fills in the last three fields."""

    a: Side
    b: Side
    difference: Difference
    sign: int  # 1 if a positive difference favours A, and -1 if it favours B
    keys: slices.Keys = field(default_factory=dict)
    # A's and B's results on all compared rows of each set. The sides may be slices of these.
    whole_results: Sequence[tuple[Result, Result]] = ()
    level: SignificanceLevel = DEFAULT_LEVEL  # stricter if a sequential design chose the seeds
    interim: InterimAnalysis | None = None  # set if a design plans and judges this comparison
    p_adjusted: float = math.nan
    verdict: str = "inconclusive"
    tests: int = 1  # the size of its family, for Holm's method

    @property
    def empty(self) -> bool:
        return self.a.empty or self.b.empty

    @property
    def on(self) -> str:
        """The name of the compared rows, for the field `on`."""
        if self.a.overall:
            return OVERALL
        one, other = self.a.first.info, self.b.first.info
        return on_name(one) if one is other else " & ".join(dict.fromkeys([one.on, other.on]))

    @property
    def is_decided(self) -> bool:
        """Whether A is shown to be better or worse."""
        return self.verdict in _OPPOSITE

    @property
    def lead(self) -> float:
        """How far A is ahead, whichever direction of the metric is better."""
        return self.sign * self.difference.value

    @property
    def lead_interval(self) -> tuple[float, float]:
        """The interval of `lead`."""
        low, high = self.difference.low, self.difference.high
        return (low, high) if self.sign > 0 else (-high, -low)

    @cached_property
    def by_template(self) -> Difference | None:
        """The difference with each template as one draw; None unless this is all of HANS."""
        query, result = self.a.query, self.a.first
        if self.keys or self.a.overall or not slices.is_hans(query.view, result.info):
            return None
        query = replace(query, cluster="template")
        return difference(replace(self.a, query=query), replace(self.b, query=query), self.level)

    def values(self) -> dict[str, object]:
        """Return the fields that a table of comparisons has for the rows and the verdict."""
        return {
            **self.a.row_fields(),
            "on": self.on,
            "difference": self.difference.value,
            "ci_low": self.difference.low,
            "ci_high": self.difference.high,
            "p_value": self.difference.p_value,
            "p_adjusted": self.p_adjusted,
            "verdict": self.verdict,
            "confidence": 1 - self.level.alpha,
        }

    def swapped(self) -> Self:
        """Return the same comparison as B minus A."""
        old = self.difference
        return replace(
            self,
            a=self.b,
            b=self.a,
            difference=Difference(-old.value, -old.high, -old.low, old.p_value),
            whole_results=[(b, a) for a, b in self.whole_results],
            verdict=_OPPOSITE.get(self.verdict, self.verdict),
        )


def compare_sides(a: Side, b: Side, keys: slices.Keys | None = None) -> Comparison:
    """Return A minus B, without a verdict yet."""
    level = interim.level_for_pair(a.query.view, a.group, b.group)
    return Comparison(a, b, difference(a, b, level), a.query.metric.sign, keys or {}, level=level)


def shared_by_seeds(a: Side, b: Side) -> str | None:
    """Name what each seed of A shares with the same seed of B. None if the runs are unpaired."""
    by_folds = all(result.folds for result in (*a.results, *b.results))

    def draws(result: Result) -> list[tuple[int | None, str | None]]:
        return [(run.seed, run.fold_assignment if by_folds else run.sample) for run in result.runs]

    for one, other in zip(a.results, b.results, strict=True):
        is_drawn = one.seeds > 1 and all(seed is not None and draw for seed, draw in draws(one))
        # A fold's sample is drawn from the other folds, and so is not the sample of `run.sample`.
        if not is_drawn or draws(one) != draws(other) or bool(one.folds) != bool(other.folds):
            return None
    return "folds" if by_folds else "training sample"


def estimates_for_test(
    a: Side, b: Side, are_same_runs: bool = False
) -> tuple[Sequence[Estimate], Sequence[Estimate]]:
    """Return both sides' estimates on each set, with the runs paired if they share anything."""
    if not (are_same_runs or shared_by_seeds(a, b)):
        return a.estimates, b.estimates
    metric, by_set = a.query.metric, []
    for one, other in zip(a.results, b.results, strict=True):
        answers = one.answers(metric), other.answers(metric)
        clusters, by_folds = (
            slices.clusters(one, a.query.cluster),
            (one.is_cross_validated, other.is_cross_validated),
        )
        by_set.append(paired.estimates(metric, *answers, clusters, one.factors, by_folds))
    return [in_a for in_a, _ in by_set], [in_b for _, in_b in by_set]


def difference(
    a: Side,
    b: Side,
    level: SignificanceLevel = DEFAULT_LEVEL,
    steps: int = 1,
    are_same_runs: bool = False,
) -> Difference:
    """Return A minus B with its interval. Two single runs get an exact p-value where possible.

    `are_same_runs` says that the sides are the same runs, on two versions of the same examples.
    """
    if a.empty or b.empty:
        return Difference(math.nan)
    estimates_a, estimates_b = estimates_for_test(a, b, are_same_runs)
    result = intervals.mean_difference(estimates_a, estimates_b, level, steps)
    by_row = all(estimate.shares is None for estimate in estimates_a)
    if a.first.seeds > 1 or b.first.seeds > 1 or not by_row or math.isnan(result.p_value):
        return result
    metric, pairs = a.query.metric, list(zip(a.results, b.results, strict=True))
    if (
        metric is ACCURACY
        and len(pairs) == 1
        and not (a.first.is_cross_validated or b.first.is_cross_validated)
    ):
        one, other = a.first.correct, b.first.correct
        exact = intervals.mcnemar(int((one > other).sum()), int((one < other).sum()))
        return intervals.with_p_value(result, exact, level.alpha)
    if metric.needs_probabilities:
        return result
    # No exact test could give less than if every row on which the two differ favoured one side.
    differing = sum(int((one.answer_names != other.answer_names).sum()) for one, other in pairs)
    return intervals.with_p_value(
        result, max(result.p_value, intervals.mcnemar(differing, 0)), level.alpha
    )


def assign_verdicts(comparisons: Sequence[Comparison]) -> None:
    """Set the verdicts by Holm's method. Means over sets are a separate family."""
    for overall in (False, True):
        family = [comparison for comparison in comparisons if comparison.a.overall == overall]
        scaled = [test.difference.p_value * (ALPHA / test.level.alpha) for test in family]
        adjusted = intervals.holm(scaled)
        tests = max(1, int(np.isfinite(adjusted).sum()))
        for comparison, p_adjusted in zip(family, adjusted.tolist(), strict=True):
            comparison.p_adjusted, comparison.tests = p_adjusted, tests
            if p_adjusted < ALPHA:
                comparison.verdict = "better" if comparison.lead > 0 else "worse"
