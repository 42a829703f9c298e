"""Says why a comparison has no verdict, and how many seeds would give one or pin a mean down."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seedwise.analysis import intervals, power
from seedwise.analysis.intervals import Estimate
from seedwise.results.comparisons import Comparison, Side, estimates_for_test
from seedwise.results.verdicts import FRACTIONS, Notation
from seedwise.results.view import Result
from seedwise.wording import count, listing

_MAX_SEEDS = 100  # nobody would follow advice to train more
_MARGINS = (0.01, 0.02, 0.05, 0.1)


class Explanation(NamedTuple):
    """Two sentences on a comparison that has no verdict."""

    reason: str
    advice: str


def explain(comparison: Comparison, notation: Notation = FRACTIONS, where: str = "") -> Explanation:
    """Explain an inconclusive comparison that has an interval, and in which A is not behind.

    `where` follows the two names in the advice, as in " on sick:test".
    """
    ahead, behind = (notation.name(side.group) for side in (comparison.a, comparison.b))
    reason = (
        f"{behind} is {notation.gap(comparison.lead)} behind {ahead}, but is not significantly "
        f"worse, because {' and because '.join(_causes(comparison, notation))}."
    )
    advice = f"To tell {ahead} from {behind}{where}, {_remedy(comparison, notation)}"
    return Explanation(reason, advice)


def _causes(comparison: Comparison, notation: Notation) -> list[str]:
    sides, causes = (comparison.a, comparison.b), []
    is_due_to_family = comparison.difference.p_value < comparison.level.alpha
    if _is_limited_by_runs(comparison):
        widest = max(sides, key=lambda side: float(np.ptp(side.runs)))
        low, high = (notation.score(float(end)) for end in (widest.runs.min(), widest.runs.max()))
        runs = f"the {count(len(widest.runs), 'run')} of {notation.name(widest.group)}"
        causes.append(f"{runs} range from {low} to {high}")
    elif not is_due_to_family:
        rows = sum(result.examples for result in comparison.a.results)
        clusters = sum(len(estimate.influence) for estimate in comparison.a.estimates)
        grouped = f" in {count(clusters, 'group')}" if clusters < rows else ""
        causes.append(f"{count(rows, 'row')}{grouped} are too few to detect a gap of this size")
    if is_due_to_family:
        causes.append(f"the test is adjusted for {count(comparison.tests, 'comparison')}")
    return causes


def _is_limited_by_runs(comparison: Comparison) -> bool:
    """Return whether runs add more variance to the difference than the sample of rows does."""
    estimates = estimates_for_test(comparison.a, comparison.b)
    by_runs, by_rows = (
        sum(variance for variance, _ in terms(*estimates))
        for terms in (intervals.difference_seed_terms, intervals.difference_example_terms)
    )
    return by_runs > by_rows and any(np.ptp(side.runs) for side in (comparison.a, comparison.b))


def _remedy(comparison: Comparison, notation: Notation) -> str:
    varying = [side for side in (comparison.a, comparison.b) if not side.group.fixed]
    if seeds := _seeds_to_decide(comparison):
        models = "each" if len(varying) > 1 else notation.name(varying[0].group)
        return f"use about {seeds} seeds of {models}. That should be enough if the gap is real."
    if not comparison.lead > 0:
        return "look at more than this score, which is the same for both."
    if not all(map(_has_independent_seeds, varying)) and _is_limited_by_runs(comparison):
        factors = (run.factor_noun for side in varying for run in side.first.runs if run.factor)
        return f"add runs with a new {listing(dict.fromkeys(factors) or ['seed'], 'or')} each."
    if varying and all(map(_has_independent_seeds, varying)):
        return (
            f"score them on more rows. On the current rows, even {_MAX_SEEDS} seeds are unlikely "
            "to be enough."
        )
    return "score them on more rows."


def _has_independent_seeds(side: Side) -> bool:
    return side.first.seeds > 1 and not (side.first.factors or side.group.is_prompted)


def _seeds_to_decide(comparison: Comparison) -> int | None:
    varying = [side for side in (comparison.a, comparison.b) if not side.group.fixed]
    if not (varying and all(map(_has_independent_seeds, varying)) and comparison.lead > 0):
        return None
    alpha = comparison.level.alpha / comparison.tests  # Holm's level for the smallest p
    return seeds_for_gap(*estimates_for_test(comparison.a, comparison.b), comparison.lead, alpha)


def seeds_for_gap(
    a: Sequence[Estimate], b: Sequence[Estimate], gap: float, alpha: float
) -> int | None:
    """Return the seeds that should show an observed gap, or None if no usable number would."""
    seeds = power.seeds_needed(a, b, gap, alpha).likeliest
    if seeds is None or seeds > _MAX_SEEDS:
        return None
    return max(seeds, len(a[0].runs) + 1, len(b[0].runs) + 1)


def seeds_for_margin(result: Result, sd: float) -> tuple[int, float] | None:
    """Return a number of seeds, and the margin to which these would give the mean on these rows.

    The margin is the half-width of a 95% interval over seeds whose spread is `sd`. Return None if
    the result has enough seeds for the smallest margin, or for the smallest that is within reach.
    """
    if result.factors or result.group.is_prompted or not sd > 0:
        return None
    for margin in _MARGINS:
        for seeds in range(2, _MAX_SEEDS // 2 + 1):
            if intervals.t_quantile(seeds - 1) * sd / math.sqrt(seeds) <= margin:
                return (seeds, margin) if seeds > result.seeds else None
    return None
