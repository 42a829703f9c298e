"""The verdicts of a `[settle]` design, and whether the design needs more seeds."""

import math
from collections.abc import Iterable
from dataclasses import replace

from seedwise.analysis import sequential_testing as rule
from seedwise.analysis.intervals import ALPHA
from seedwise.metrics import by_key
from seedwise.results import comparisons, find_caveats, interim
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.interim import InterimAnalysis
from seedwise.results.select import Query
from seedwise.results.view import Group, StudyView
from seedwise.store.catalog import Run
from seedwise.wording import count


def planned_comparisons(view: StudyView, analysis: InterimAnalysis) -> list[Comparison]:
    """Return the comparisons that the design names, with their verdicts at this analysis."""

    def compare() -> list[Comparison]:
        query = Query(view, metric=by_key(analysis.design.metric))
        pairs = (view.comparable_results((a, info), (b, info)) for a, b, info in analysis.rows)
        return [_compare_at(analysis, Side(query, [a]), Side(query, [b])) for a, b in pairs]

    return view.memoize(("planned comparisons", analysis), compare)


def _compare_at(analysis: InterimAnalysis, a: Side, b: Side) -> Comparison:
    """Compare A with B at an interim analysis, with its seeds and its significance level."""
    if analysis.seeds:
        a, b = (replace(side, results=[side.first.take_runs(analysis.runs)]) for side in (a, b))
    level = analysis.level._replace(alpha=analysis.level.alpha / len(analysis.design.rows))
    if analysis.seeds and comparisons.shared_by_seeds(a, b):  # paired seeds vary as one side does
        one_side = rule.significance_levels(analysis.design.max_seeds, seeded_sides=1)
        level = level._replace(max_dof=one_side[analysis.seeds].max_dof)
    difference, sign = comparisons.difference(a, b, level), a.query.metric.sign
    comparison = Comparison(a, b, difference, sign, level=level, interim=analysis)
    # Runs may have diverged. A side that adds seeds needs two, and a fixed side needs one.
    has_runs = all(side.first.seeds > analysis.adds_seeds(side.group) for side in (a, b))
    if analysis.seeds and has_runs:
        comparison.p_adjusted = min(difference.p_value * ALPHA / level.alpha, 1.0)
        comparison.verdict = rule.verdict(difference, sign, analysis.design.margin)
    return comparison


def apply_design(comparison: Comparison) -> Comparison:
    """Apply a sequential design's verdict, if the design plans A against B or B against A."""
    a, b, query = comparison.a, comparison.b, comparison.a.query
    analysis = interim.analysis_for_pair(query.view, a.group, b.group)
    if not analysis or comparison.keys or a.overall or query.metric.key != analysis.design.metric:
        return comparison
    for planned in planned_comparisons(query.view, analysis):
        is_same_pair = {planned.a.group, planned.b.group} == {a.group, b.group}
        if is_same_pair and planned.a.row_fields() == a.row_fields() == b.row_fields():
            return replace(_compare_at(analysis, a, b), whole_results=comparison.whole_results)
    return comparison


def has_stopped(view: StudyView, analysis: InterimAnalysis) -> bool:
    """Return whether the design has used all its seeds, or no comparison needs more."""
    if analysis.seeds == analysis.design.max_seeds:
        return True
    return analysis.seeds > 0 and not any(map(_needs_seeds, planned_comparisons(view, analysis)))


def _needs_seeds(comparison: Comparison) -> bool:
    # If a set has too few rows for an interval, more seeds would not give it one.
    lacks_rows = math.isnan(comparison.difference.low) and not comparison.empty
    return comparison.verdict == "inconclusive" and not lacks_rows


def seeds_wanted(view: StudyView, analysis: InterimAnalysis) -> int:
    """Return the seeds per arm at the next analysis, or at this one if the design has stopped."""
    if has_stopped(view, analysis):
        return analysis.seeds
    return min(seeds for seeds in analysis.levels if seeds > analysis.seeds)


def seeds_saved(view: StudyView, analysis: InterimAnalysis) -> int | None:
    """Return the seeds per arm that were not needed, or None until the design has stopped."""
    if not has_stopped(view, analysis):
        return None
    used = max(_seed_count(group.runs) for group in analysis.groups)
    return max(0, analysis.design.max_seeds - used)


def _seed_count(runs: Iterable[Run]) -> int:
    """Count the distinct seeds. A fixed set of runs has none, and prompts can share one."""
    return len({run.seed for run in runs} - {None})


def describe_progress(view: StudyView, analysis: InterimAnalysis) -> str:
    title, whose = analysis.design.title, analysis.design.whose_seeds
    seeds = f"at {analysis.seeds} of at most {analysis.design.max_seeds} seeds {whose}"
    if (saved := seeds_saved(view, analysis)) is None:
        return f"{title} is not settled {seeds if analysis.seeds else 'yet'}."
    verdicts = [comparison.verdict for comparison in planned_comparisons(view, analysis)]
    outcome = "stopped without being settled" if "inconclusive" in verdicts else "was settled"
    savings = f", which saved {count(saved, 'seed')} {whose}" if saved else ""
    return f"{title} {outcome} {seeds}{savings}."


def check_design(view: StudyView, analysis: InterimAnalysis) -> list[Caveat]:
    """Return caveats if the design was set late, is unsettled, or leaves out some seeds."""
    design, caveats = analysis.design, []
    if not analysis.rows:
        return []
    if seen := max(_seeds_seen(analysis, a, b) for a, b, _ in analysis.rows):
        seeds = f"{count(seen, 'seed')} {design.whose_seeds}"
        caveats.append(Kind.SET_LATE.about(title=design.title, seeds=seeds))
    if not has_stopped(view, analysis):
        return [Kind.UNSETTLED.about(title=design.title), *caveats]
    sides = (side for pair in planned_comparisons(view, analysis) for side in (pair.a, pair.b))
    for group, result in {side.group: side.first for side in sides}.items():
        if not analysis.adds_seeds(group):
            continue
        if later := _seed_count(group.runs) - analysis.seeds:
            caveats.append(Kind.LATER_SEEDS.about(group.name, seeds=count(later, "other seed")))
        if analysis.seeds < design.max_seeds:
            caveats.append(find_caveats.unseen_failures(result))
    return caveats


def _seeds_seen(analysis: InterimAnalysis, a: Group, b: Group) -> int:
    """Count the seeds at which A and B could have been compared before the design was set."""
    seen = {g: [run for run in g.runs if run.id in analysis.design.seen] for g in (a, b)}
    if not all(seen.values()):
        return 0
    return min(_seed_count(runs) for group, runs in seen.items() if analysis.adds_seeds(group))
