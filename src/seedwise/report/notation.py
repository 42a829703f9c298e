"""How the report writes the names and numbers of a finding: short names, percent and points."""

from collections.abc import Callable
from dataclasses import dataclass

from seedwise.report.context import Context
from seedwise.results import verdicts
from seedwise.results.comparisons import Comparison
from seedwise.results.view import Group

Writer = Callable[[float], str]


@dataclass(frozen=True)
class ReportNotation(verdicts.Notation):
    study: Context

    def name(self, group: Group) -> str:
        return self.study.group_name(group)

    def score(self, value: float) -> str:
        return self.study.scale.score(value)

    def gap(self, value: float) -> str:
        return self.study.scale.number(value) + self.study.scale.points

    def signed(self, value: float) -> str:
        return _plus_sign(value) + self.gap(value)

    def evidence(self, comparison: Comparison, measure: str) -> str:
        """Give both scores too, since no table stands beside the sentence."""
        scale, difference = self.study.scale, comparison.difference
        scores = comparison.a.value, comparison.b.value
        fitting = [write for write in (scale.number, scale.cell) if _adds_up(write, comparison)]
        write = fitting[0] if fitting else scale.number
        a, b = (write(score) + ("%" if scale.is_share else "") for score in scores)
        gap, low, high = (
            _plus_sign(value) + write(value)
            for value in (difference.value, difference.low, difference.high)
        )
        two_way = " (scored two-way)" if self.study.is_merged(comparison.a.row_fields()) else ""
        return (
            f"{a} {measure} against {b}{two_way}, a difference of {gap}{scale.points} "
            f"({'' if fitting else 'from unrounded scores; '}{verdicts.confidence(comparison)} "
            f"interval {low} to {high})"
        )


def _plus_sign(value: float) -> str:
    return "+" if value > 0 else ""


def _adds_up(write: Writer, comparison: Comparison) -> bool:
    """Return whether the difference, as written, is the difference of the two written scores."""
    values = comparison.a.value, comparison.b.value, comparison.difference.value
    a, b, difference = (float(write(value).replace("−", "-")) for value in values)
    return abs(a - b - difference) < 1e-9
