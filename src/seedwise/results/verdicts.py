"""A comparison in words. The terminal and the report both get their conclusions from `describe`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seedwise.analysis.intervals import ALPHA
from seedwise.results import find_caveats, interim, prompt_checks, settle
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.health_caveats import check_rivals
from seedwise.results.table import Record
from seedwise.results.view import Group
from seedwise.wording import count

MAX_SENTENCES = 8
NOT_EQUAL = "Inconclusive does not mean equal."
HOLM = (
    "Verdicts use p_adjusted (Holm's correction for multiple comparisons). Intervals are "
    "unadjusted."
)


class Notation:
    """Formats the names and numbers in a verdict for a terminal. The report has a subclass."""

    def name(self, group: Group) -> str:
        return group.name

    def score(self, value: float) -> str:
        return f"{value:.4f}"

    def gap(self, value: float) -> str:
        """Write the size of a difference, or a margin."""
        return f"{value:.4f}"

    def signed(self, value: float) -> str:
        return f"{value:+.4f}"

    def evidence(self, comparison: Comparison, measure: str) -> str:
        """Write the numbers that follow a verdict."""
        difference = comparison.difference
        return (
            f"{measure} {self.signed(difference.value)} ({confidence(comparison)} interval "
            f"{self.signed(difference.low)} to {self.signed(difference.high)})"
        )


FRACTIONS = Notation()


@dataclass(frozen=True)
class Conclusion:
    claim: str  # the verdict without its numbers, and whether the beaten model did not learn
    sentence: str  # the same, with its numbers
    caveats: list[Caveat]  # what limits the claim


def describe(
    comparison: Comparison,
    notation: Notation = FRACTIONS,
    stability: str | None = None,
    role_of_b: str | None = None,
    names: tuple[str, str] | None = None,
) -> Conclusion:
    """Put a comparison's verdict into words, and find the caveats that limit it.

    `stability` names the measure, if stability was compared. `role_of_b` follows B's name.
    `names` stand for A and B, where both sides come from the same runs.
    """
    where, a, b = _opening_and_names(comparison, notation)
    a, b = names or (a, b)
    b += f" ({role_of_b})" if role_of_b else ""
    caveats = [] if stability or comparison.empty else [*_verdict_caveats(comparison, notation)]
    if math.isnan(comparison.difference.low):
        claim = f"{where}, {a} cannot be compared with {b}."
        return Conclusion(claim, claim, caveats)
    better, worse = ("more stable", "less stable") if stability else ("better", "worse")
    evidence = notation.evidence(comparison, stability or comparison.a.query.metric.title)
    if comparison.is_decided:
        claim = f"{a} is {better if comparison.verdict == 'better' else worse} than {b}"
    elif comparison.interim and comparison.verdict == "equivalent":
        margin = notation.gap(comparison.interim.design.margin)
        claim = f"{a} and {b} are equivalent to within {margin}"
    else:
        claim = f"{a} is not significantly {better} or {worse} than {b}"
        if comparison.difference.p_value < comparison.level.alpha and not comparison.interim:
            evidence += (
                ", which is significant only without the correction for multiple comparisons"
            )
    limit = _as_sentences([] if stability else check_beaten([comparison], notation))
    return Conclusion(f"{where}, {claim}.{limit}", f"{where}, {claim}: {evidence}.{limit}", caveats)


def check_beaten(compared: Iterable[Comparison], notation: Notation = FRACTIONS) -> list[Caveat]:
    """Warn of verdicts against models that did not learn, since such verdicts say little."""
    beaten, equivalent = list[Side](), list[Side]()
    for comparison in compared:
        if comparison.is_decided:
            beaten.append(comparison.b if comparison.verdict == "better" else comparison.a)
        elif comparison.verdict == "equivalent":
            equivalent += [comparison.a, comparison.b]
    return [
        caveat
        for verdict, sides in [("Scoring higher than", beaten), ("Equivalence with", equivalent)]
        for caveat in check_rivals(((notation.name(s.group), s.first) for s in sides), verdict)
    ]


def _as_sentences(caveats: Iterable[Caveat]) -> str:
    """Return the text that caveats add to the end of a verdict."""
    return "".join(f" {caveat.statement}" for caveat in caveats)


def _opening_and_names(comparison: Comparison, notation: Notation) -> tuple[str, str, str]:
    """Return a sentence's opening and the names of A and B. A shared training set is said once."""
    a, b = comparison.a.group, comparison.b.group
    where = describe_rows(comparison.a, comparison.on, comparison.keys)
    if a.condition.train != b.condition.train or not (a.condition.current and b.condition.current):
        return where, notation.name(a), notation.name(b)
    if a.condition.train and notation.name(a) != a.model:
        how = "with data from" if a.is_prompted or b.is_prompted else "after training on"
        where += f" {how} {a.condition.train}"
    return where, a.model, b.model


def _verdict_caveats(comparison: Comparison, notation: Notation) -> Iterator[Caveat]:
    sides = comparison.a, comparison.b
    for side in sides:
        yield from find_caveats.check_single_run(side.first, named=True)
    if not math.isnan(comparison.difference.value):
        yield from check_majority(sides, notation)
    yield from _check_unanswered_rows(comparison, notation)
    # A verdict on HANS may fail once each template counts as one draw.
    wider = comparison.by_template if comparison.is_decided else None
    if wider and wider.low <= 0 <= wider.high:
        low, high = notation.signed(wider.low), notation.signed(wider.high)
        yield Kind.FEW_TEMPLATES.about(low=low, high=high)


def is_below_majority(side: Side) -> bool:
    """Return whether a side fails to beat the majority baseline, where that can be beaten."""
    metric = side.query.metric
    if not metric.rewards_skill or not all(np.ptp(result.gold) for result in side.results):
        return False
    return not metric.sign * (side.value - side.majority) > 1e-9


def check_majority(sides: Sequence[Side], notation: Notation = FRACTIONS) -> list[Caveat]:
    """Return a caution if none of the sides beats the majority baseline."""
    if not all(map(is_below_majority, sides)):
        return []
    return [Kind.NONE_BEATS_MAJORITY.about(score=notation.score(sides[0].majority))]


def _check_unanswered_rows(comparison: Comparison, notation: Notation) -> list[Caveat]:
    """Say how much of the gap the unanswered rows of the trailing side could explain."""
    behind = comparison.a if comparison.lead < 0 else comparison.b
    gain = prompt_checks.gain_if_answered(behind.results, behind.query.metric)
    difference = comparison.difference.value
    if not (abs(difference) > 0 and comparison.sign * gain > 0):
        return []
    explains_all = abs(gain) >= abs(difference) - 1e-12
    caveat = Kind.UNANSWERED_GAP.about(
        where=describe_rows(comparison.a, comparison.on, comparison.keys),
        model=notation.name(behind.group),
        part="all" if explains_all else f"up to {notation.gap(abs(gain))}",
        gap=notation.gap(abs(difference)),
        a=notation.name(comparison.a.group),
        b=notation.name(comparison.b.group),
        difference=notation.signed(difference + (gain if behind is comparison.a else -gain)),
    )
    return [caveat]


def why_no_difference_interval(sides: Sequence[Side]) -> list[Caveat]:
    pairs = [pair for side in sides for pair in zip(side.results, side.estimates, strict=True)]
    lacking = [(result, estimate) for result, estimate in pairs if not estimate.has_interval]
    metric = sides[0].query.metric
    return [find_caveats.why_no_interval(result, metric, e) for result, e in lacking or pairs]


def describe_rows(side: Side, on: str, keys: dict[str, object]) -> str:
    """Return the opening of a sentence about a set or a slice, as in "On sick:test"."""
    if side.overall:
        return f"In the mean over {count(len(side.results), 'set')}"
    values = ", ".join(f"{name} = {value}" for name, value in keys.items())
    return f"On {on}" + (f" ({values})" if keys else "")


def confidence(comparison: Comparison) -> str:
    """Format the confidence level of a comparison's interval, such as "95%"."""
    return f"{100 * (1 - comparison.level.alpha):.5g}%"


def seeds_needed_range(record: Record) -> str:
    low, high = record["seeds_needed_low"], record["seeds_needed_high"]
    return f"{low:,} to {high:,}" if high else f"{low:,} or more"


def _summary_with_details(record: Record, comparison: Comparison, difference: float) -> str:
    # A table has these sentences as warnings, which a terminal shows before any other note.
    parts = [record["summary"].removesuffix(_as_sentences(check_beaten([comparison])))]
    if record["wins"] is not None and (pairs := record["seeds_a"] * record["seeds_b"]) > 1:
        ties = f", ties {record['ties']:,} and loses {record['losses']:,}" if record["ties"] else ""
        wins = f"the first model wins {record['wins']:,}{ties}"
        parts.append(f"Of all {pairs:,} combinations of their runs, {wins}.")
    if record["verdict"] == "inconclusive" and record["seeds_needed"]:
        is_exact = record["seeds_needed_low"] == record["seeds_needed_high"]
        parts.append(
            f"Detecting a true difference of {difference:g} takes about {record['seeds_needed']:,} "
            "seeds per model" + ("." if is_exact else f" (likely {seeds_needed_range(record)}).")
        )
    return " ".join(parts)


def note_verdicts(table: TableBuilder, compared: Sequence[Comparison], difference: float) -> None:
    """Add the sentences under a table of comparisons, whose means over sets come last."""
    verdicts = [comparison.verdict for comparison in compared if not comparison.a.overall]
    in_words = list(zip(table.records, compared, strict=True))
    if len(verdicts) > MAX_SENTENCES:
        words = dict.fromkeys(["better", "worse", "inconclusive", *verdicts])
        tally = ", ".join(f"{word} in {verdicts.count(word)}" for word in words)
        table.note(f"Of {len(verdicts):,} rows, {table.records[0]['a']} is {tally}.")
        in_words = in_words[len(verdicts) :]
    table.note(*(_summary_with_details(*row, difference) for row in in_words))
    if any(comparison.verdict == "inconclusive" for comparison in compared):
        table.note(NOT_EQUAL)
    note_sequential_designs(table, compared)
    if len(verdicts) > 1 and not all(row.interim or row.a.overall for row in compared):
        has_means = len(verdicts) < len(compared)
        table.note(HOLM + (" The mean over sets is tested separately." if has_means else ""))
    table.note_direction()
    table.note_clusters()


def note_sequential_designs(table: TableBuilder, compared: Sequence[Comparison]) -> None:
    """Say why the comparisons that a `[settle]` design affects are stricter than usual."""
    strict = (row for row in compared if row.level.alpha < ALPHA or row.interim)
    analyses = (interim.analysis_for_pair(table.view, row.a.group, row.b.group) for row in strict)
    planned = {comparison.interim for comparison in compared}
    for analysis in dict.fromkeys(filter(None, analyses)):
        text = settle.describe_progress(table.view, analysis)
        if len(analysis.levels) > 1:
            text += (
                f" Verdicts on these two models allow for {len(analysis.levels)} planned analyses."
            )
        if analysis in planned and None in planned:
            text += " The rows that [settle] names are tested separately from the others."
        table.note(text)
