"""Compares two groups on each of their matched sets and slices, and gives the verdicts."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from seedwise.analysis import intervals, stability
from seedwise.analysis.intervals import Difference
from seedwise.metrics.accuracy import ACCURACY
from seedwise.results import common_rows, comparisons, requirements, settle, slices, verdicts
from seedwise.results.builder import TableBuilder
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.select import Scored
from seedwise.results.set_matching import GroupPair, Match, match_groups
from seedwise.results.view import Group, Result, StudyView

Parts = dict[tuple[tuple[str, object], ...], Result]  # by their slices' keys


@dataclass(frozen=True)
class CompareOptions:
    stability: str | None = None  # a measure of stability, in place of the query's metric
    difference: float = 0.01  # the true difference that `seeds_needed` is for
    bootstrap: bool = False
    require: requirements.Requirement | None = None
    margin: float = 0.0
    overall: bool = False
    common_rows: bool = False

    @property
    def gate(self) -> requirements.Gate | None:
        """The requirement to check, or None without `--require`."""
        is_stability = self.stability is not None
        return requirements.Gate(self.require, self.margin, is_stability) if self.require else None


def compare_matches(
    table: TableBuilder,
    matches: Sequence[Match],
    options: CompareOptions,
    two_way: Container[str] = (),
) -> list[Comparison]:
    """Return a comparison for each match and slice, then any means over sets, with verdicts.

    `two_way` has the snapshots of sets to score two-way, even if A and B are not.
    """
    query, compared = table.query, []
    results_by_pair: dict[GroupPair, list[tuple[Result, Result]]] = {}
    for (group_a, set_a), (group_b, set_b) in matches:
        whole_a, whole_b = table.view.comparable_results(
            (group_a, set_a), (group_b, set_b), two_way=set_a.snapshot in two_way
        )
        paired_parts = _paired_parts if set_a is set_b else partial(common_rows.paired_parts, table)
        _, unsliced_a, unsliced_b = next(paired_parts(whole_a, whole_b, ()))
        for keys, a, b in paired_parts(whole_a, whole_b, table.by):
            sides = Side(query, [a]), Side(query, [b])
            if options.stability:
                compared.append(_compare_stability(*sides, keys, options.stability))
            else:
                compared.append(comparisons.compare_sides(*sides, keys))
            compared[-1].whole_results = [(unsliced_a, unsliced_b)]
            results_by_pair.setdefault((group_a, group_b), []).append((a, b))
    for results in results_by_pair.values() if options.overall else ():
        results_a, results_b = zip(*results, strict=True)
        comparisons.require_disjoint(results_a)
        sides = (
            comparisons.mean_over_sets(query, results_a),
            comparisons.mean_over_sets(query, results_b),
        )
        compared.append(comparisons.compare_sides(*sides))
        compared[-1].whole_results = results
    comparisons.assign_verdicts(compared)
    return compared if options.stability else [*map(settle.apply_design, compared)]


def compare_with_baseline(
    table: TableBuilder, selected: Sequence[Scored], baselines: Sequence[Group]
) -> list[Comparison]:
    """Compare each other group, as A, with the baseline that was trained on the same data."""
    matches = []
    for group, info in ((group, info) for group, info in selected if group not in baselines):
        rivals = [base for _, base in match_groups([group], baselines)]
        if len(rivals) == 1 and table.view.has_or_expects(rivals[0], info):
            matches.append(((group, info), (rivals[0], info)))
        else:
            table.note(
                f"{group.name} on {info.on} is not compared: the baseline has no matching result."
            )
    two_way = two_way_snapshots(table.view, selected, baselines)
    compared = compare_matches(table, matches, CompareOptions(), two_way)
    table.note(*verdicts.check_beaten(compared))
    return compared


def two_way_snapshots(
    view: StudyView, selected: Sequence[Scored], baselines: Sequence[Group]
) -> set[str]:
    """Return the snapshots of the sets on which some group or baseline is scored two-way."""
    infos = {info.snapshot: info for _, info in selected}.values()
    scored = [*selected, *product(baselines, infos)]
    return {
        info.snapshot for group, info in scored if view.result(group, info).scoring == "two-way"
    }


def _paired_parts(
    whole_a: Result, whole_b: Result, by: Sequence[str]
) -> Iterator[tuple[slices.Keys, Result, Result]]:
    """Yield each slice of one set, with A's part and B's part."""
    parts_a, parts_b = (
        {tuple(keys.items()): part for keys, part in slices.parts(whole, by)}
        for whole in (whole_a, whole_b)
    )
    parts_a, parts_b = (
        _repeat_for_levels(parts_a, parts_b, whole_a),
        _repeat_for_levels(parts_b, parts_a, whole_b),
    )
    for key in {**parts_a, **parts_b}:
        # Only a column that cuts runs can give one side a slice that the other lacks.
        a = parts_a.get(key) or replace(parts_b[key].take_runs(set()), group=whole_a.group)
        b = parts_b.get(key) or replace(parts_a[key].take_runs(set()), group=whole_b.group)
        yield dict(key), a, b


def _repeat_for_levels(parts: Parts, other: Parts, whole: Result) -> Parts:
    """Repeat the parts of a model without a factor, such as prompts, for each level in `other`."""
    names = [name for name, _ in next(iter(parts), ()) if name != slices.HARDWARE]
    factor = slices.first_run_column(whole.view, whole.info, names)
    if factor is None or any(dict(key)[factor] is not None for key in parts):
        return parts
    without_level = {key: tuple((dict(key) | {factor: None}).items()) for key in other}
    return {key: parts[without_level[key]] for key in other if without_level[key] in parts} or parts


def _compare_stability(a: Side, b: Side, keys: slices.Keys, measure: str) -> Comparison:
    if a.empty or b.empty:
        difference = Difference(math.nan)
    elif measure == "sd":
        difference = stability.sd_difference(
            a.first.run_scores(ACCURACY), b.first.run_scores(ACCURACY)
        )
    else:
        difference = stability.difference(
            stability_estimate(a, measure), stability_estimate(b, measure)
        )
    if a.first.factors or b.first.factors:
        difference = Difference(difference.value)
    return Comparison(a, b, difference, -1 if measure == "sd" else 1, keys)


def stability_estimate(side: Side, measure: str) -> intervals.Estimate:
    clusters = slices.clusters(side.first, side.query.cluster)
    return stability.ESTIMATES[measure](side.first.correct, clusters)
