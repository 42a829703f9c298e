"""`compare --require`: whether a comparison meets a requirement, and why not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from seedwise.analysis import intervals
from seedwise.results import class_checks, comparisons, find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat, caution, warning
from seedwise.results.comparisons import Comparison
from seedwise.results.health_caveats import check_rivals
from seedwise.results.table import Record
from seedwise.store.set_info import SetInfo
from seedwise.wording import count

Requirement = Literal["better", "no-worse"]
REQUIREMENTS: tuple[Requirement, ...] = ("better", "no-worse")


@dataclass(frozen=True)
class Gate:
    """Checks comparisons against `--require` and its margin."""

    require: Requirement
    margin: float
    is_stability: bool  # whether the comparisons are of stability, and not of a score

    def check(
        self, comparison: Comparison, compared: Sequence[SetInfo]
    ) -> tuple[Record, list[Caveat]]:
        """Return a record's fields for the requirement, and any reasons why it is not met.

        `compared` has all the sets of the command.
        """
        gain, reasons = self._least_gain(comparison), _obstacles(comparison, compared)
        if not reasons and self._accepts(comparison, gain):
            reasons = self._check_renamed_classes(comparison)
        elif not reasons and self._accepts(comparison, comparison.lead_interval[0]):
            reasons = [self._explain_near_miss(comparison, gain)]
        met = not reasons and self._accepts(comparison, gain)
        record = {"require": self.require, "margin": self.margin, "least_gain": gain, "met": met}
        return record, reasons

    def note_outcome(self, table: TableBuilder, compared: Sequence[Comparison]) -> None:
        """Say under the table whether all rows meet the requirement, and with what limits."""
        flags = f"--require {self.require}, with a margin of {self.margin:g},"
        if unmet := [record for record in table.records if not record["met"]]:
            rows = count(len(table.records), "row")
            text = f"{flags} is not met in {len(unmet)} of {rows}."
            needed = self.margin if self.require == "better" else -self.margin
            gains = [record.get("least_gain", math.nan) for record in unmet]
            if too_low := [gain for gain in gains if -math.inf < gain <= needed]:
                bound = _describe_bound(min(too_low))
                interval = "interval" if self.is_stability else "requirement's wider interval"
                text += f" By the {interval}, the first model could be {bound}."
            table.note(warning(text))
            return
        table.note(f"{flags} is met.")
        if not self.is_stability:  # the other verdicts have this warning already
            rivals = (row.b for row in compared if row.verdict == "inconclusive")
            named = ((side.group.name, side.first) for side in rivals)
            table.note(*check_rivals(named, "Meeting a requirement against"))
        for a, b in dict.fromkeys(pair for row in compared for pair in row.whole_results):
            table.note(*class_checks.cautions(a, b, self.margin))
        if seeded := [row.a.first for row in compared if not row.a.group.fixed]:
            table.note(find_caveats.unseen_failures(min(seeded, key=lambda result: result.draws)))

    def _accepts(self, comparison: Comparison, gain: float) -> bool:
        """Return whether `gain`, a lower bound on A's lead, meets the requirement."""
        if self.require == "better":
            return comparison.verdict == "better" and bool(gain > self.margin)
        return bool(gain > -self.margin)

    def _least_gain(self, comparison: Comparison) -> float:
        """Return the lower bound on A's lead. For a score, it comes from a wider interval."""
        if not self.is_stability:
            a, b, level = comparison.a, comparison.b, comparison.level
            wider = comparisons.difference(a, b, level, intervals.GATE_STEPS)
            comparison = replace(comparison, difference=wider)
        return comparison.lead_interval[0]

    def _explain_near_miss(self, comparison: Comparison, gain: float) -> Caveat:
        """Explain why the printed interval clears the margin, and yet the requirement fails."""
        bound = _describe_bound(gain)
        return caution(
            f"Not met: {comparison.a.group.name} could be {bound}, and the margin is "
            f"{self.margin:g}. A requirement uses a wider interval than the one shown. "
            "More test rows would narrow it."
        )

    def _check_renamed_classes(self, comparison: Comparison) -> list[Caveat]:
        """Check that A also passes if B's answers are right under a class's earlier name."""
        b = comparison.b
        renamed = [class_checks.with_renamed_classes(result) for result in b.results]
        if not any(renamed):
            return []
        if not (self.is_stability or b.query.metric.needs_probabilities):
            results = [new or old for new, old in zip(renamed, b.results, strict=True)]
            harder = replace(comparison, b=replace(b, results=results))
            if self._accepts(comparison, self._least_gain(harder)):
                return []
        text = (
            f"Not met: {b.group.name} may be scored too low, because a class may have been renamed."
        )
        return [warning(text)]


def _describe_bound(gain: float) -> str:
    return f"up to {-gain:.4f} worse" if gain < 0 else f"only {gain:.4f} better"


def _obstacles(comparison: Comparison, compared: Sequence[SetInfo]) -> list[Caveat]:
    """Return the reasons why no requirement can be met, whatever the numbers say."""
    reasons = []
    for side in (comparison.a, comparison.b):
        name = side.group.name
        if side.first.seeds == 1 and not side.group.fixed:
            reasons.append(
                f"Not met: {name} has only one run, so its variation over seeds is unknown. Add "
                "runs."
            )
        for missing in (result.view.missing(side.group, result.info) for result in side.results):
            if missing.pending or missing.failures:
                reasons.append(
                    f"Not met while {name} has unfinished runs. Finish them, and compare again."
                )
            if missing.diverged and side is comparison.a:
                reasons.append(f"Not met: runs of {name} diverged, so its score is optimistic.")
    caveats = list(map(caution, reasons))
    for a, b in comparison.whole_results:
        key = "class obstacles", a, b  # the same for every slice
        caveats += a.view.memoize(key, partial(class_checks.obstacles, a, b, compared))
    return caveats
