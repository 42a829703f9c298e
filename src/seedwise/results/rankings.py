"""Ranks several groups by comparing every pair, with one Holm adjustment over all pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from seedwise.analysis.ranking import rank_ranges
from seedwise.errors import SpecError
from seedwise.results import comparisons, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.select import Scored
from seedwise.results.view import Group, Result, on_name
from seedwise.wording import listing


@dataclass(eq=False)
class Ranking:
    """The groups that are ranked on one set or slice, or by the mean over sets."""

    sides: list[Side]
    keys: slices.Keys = field(default_factory=dict)
    pairs: list[Comparison] = field(default_factory=list)  # of the sides that have a value

    @property
    def ranked(self) -> list[Side]:
        """The sides that have a score."""
        return [side for side in self.sides if not math.isnan(side.value)]

    def best_against(self, group: Group) -> Comparison | None:
        """Return the comparison of the side with the best score, as A, with another group."""
        pairs = (pair if pair.b.group is group else pair.swapped() for pair in self.pairs)
        with_group = [pair for pair in pairs if pair.b.group is group]
        return max(with_group, key=lambda pair: pair.lead, default=None)

    def ranges(self) -> dict[Group, tuple[int, int]]:
        """Return the best and the worst rank that each group may have."""
        groups = [side.group for side in self.ranked]
        places, beats = {g: n for n, g in enumerate(groups)}, np.zeros((len(groups),) * 2, bool)
        for pair in self.pairs:
            a, b = places[pair.a.group], places[pair.b.group]
            beats[a, b], beats[b, a] = pair.verdict == "better", pair.verdict == "worse"
        return dict(zip(groups, zip(*rank_ranges(beats), strict=True), strict=True))


def rank_groups(
    table: TableBuilder, scored: Sequence[Scored], overall: bool = False
) -> list[Ranking]:
    """Rank the groups on each set. One Holm adjustment covers all sets."""
    if overall:
        return _rank(table, scored, overall)
    # The report's summary, ranks and comparisons all need the same rankings, which are slow.
    rows = tuple((group, info.snapshot) for group, info in scored)
    key = "rankings", table.query.metric, table.query.cluster, tuple(table.by), rows
    return table.view.memoize(key, lambda: _rank(table, scored, overall))


def _rank(table: TableBuilder, scored: Sequence[Scored], overall: bool) -> list[Ranking]:
    results_by_set = _results_by_set(table, scored)
    rankings = [
        ranking for results in results_by_set for ranking in _rankings_by_slice(table, results)
    ]
    if overall and results_by_set:
        rankings.append(_overall_ranking(table, results_by_set))
    for ranking in rankings:
        for a, b in combinations(ranking.ranked, 2):
            ranking.pairs.append(comparisons.compare_sides(a, b, ranking.keys))
    comparisons.assign_verdicts([pair for ranking in rankings for pair in ranking.pairs])
    return rankings


def _results_by_set(table: TableBuilder, scored: Sequence[Scored]) -> list[list[Result]]:
    """Return the results on each set that several groups have, scored in the same way."""
    by_set = ([pair for pair in scored if pair[1] is info] for info in table.view.catalog.sets)
    return [table.view.comparable_results(*pairs) for pairs in by_set if len(pairs) > 1]


def _rankings_by_slice(table: TableBuilder, results: Sequence[Result]) -> Iterator[Ranking]:
    slices.require_all_runs(
        table.view, results[0].info, table.by, "A ranking needs all runs of a model together."
    )
    for parts in zip(*(slices.parts(result, table.by) for result in results), strict=True):
        yield Ranking([Side(table.query, [part]) for _, part in parts], parts[0][0])


def _overall_ranking(table: TableBuilder, results_by_set: Sequence[Sequence[Result]]) -> Ranking:
    """Rank by the mean over the sets that every model has."""
    groups = list(dict.fromkeys(result.group for results in results_by_set for result in results))
    shared = [results for results in results_by_set if len(results) == len(groups)]
    infos = [results[0].info for results in shared]
    named = [info for _, info in table.selected() if info.labelled]
    if lacking := dict.fromkeys(on_name(info) for info in named if info not in infos):
        if table.query.on or not shared:
            raise SpecError(
                f"--overall needs sets that every model has, and some lack {listing(lacking)}. "
                "Name other sets with --on, or fewer models with --model."
            )
        table.note(f"The mean over sets leaves out sets that some models lack: {listing(lacking)}.")
    comparisons.require_disjoint([results[0] for results in shared])
    return Ranking(
        [comparisons.mean_over_sets(table.query, results) for results in zip(*shared, strict=True)]
    )
