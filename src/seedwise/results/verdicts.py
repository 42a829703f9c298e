"""A comparison in words, and whether it meets a requirement."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from seedwise.analysis import intervals
from seedwise.analysis.intervals import ALPHA, Difference
from seedwise.results import class_checks, comparisons, find_caveats, looks, prompt_checks, settle
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat, Kind, warning
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.table import Record
from seedwise.store.set_info import SetInfo
from seedwise.wording import count

Requirement = Literal["better", "no-worse"]
REQUIREMENTS: tuple[Requirement, ...] = ("better", "no-worse")
MOST_SENTENCES = 8


def gate_interval(each: Comparison) -> Difference:
    return comparisons.difference(each.a, each.b, each.level, intervals.GATE_STEPS)


def meets(record: Record, least: float | None = None) -> bool:
    least = record["least_gain"] if least is None else least
    if record["require"] == "better":
        return bool(record["verdict"] == "better" and least > record["margin"])
    return bool(least > -record["margin"])


def near_miss(each: Comparison, record: Record) -> list[Caveat]:
    """Where the printed interval clears the margin, and the gate's does not."""
    if record["met"] or not meets(record, each.found.low if each.sign > 0 else -each.found.high):
        return []
    text = (
        "Not met: a requirement leaves more room for the few rows on which models differ, and so "
        f"counts on a gain of only {record['least_gain']:+.4f}."
    )
    return [Kind.OTHER_CAUTION.about(text=text)]


def against_renamed(each: Comparison, record: Record, stability: str | None) -> list[Caveat]:
    """A requirement must also hold if B's answers are right under a class's earlier name."""
    renamed = [class_checks.with_renamed_classes(result) for result in each.b.results]
    if not any(renamed):
        return []
    if not (stability or each.b.query.metric.needs_probabilities):
        results = [new or old for new, old in zip(renamed, each.b.results, strict=True)]
        found = gate_interval(replace(each, b=replace(each.b, results=results)))
        if meets(record, found.low if each.sign > 0 else -found.high):
            return []
    name = each.b.group.name
    return [warning(f"Not met: {name} may be scored too low, because a class may be renamed.")]


def obstacles(each: Comparison, compared: Sequence[SetInfo]) -> list[Caveat]:
    """Why no requirement can be met, whatever the numbers say."""
    found = []
    for side in (each.a, each.b):
        name = side.group.name
        if side.first.seeds == 1 and not side.group.fixed:
            found.append(f"Not met: one run says nothing of the recipe {name}.")
        for missing in (result.view.missing(side.group, result.info) for result in side.results):
            if missing.pending or missing.failures:
                found.append(f"Not met while {name} has unfinished runs.")
            if missing.diverged and side is each.a:
                found.append(f"Not met: runs of {name} diverged, and the rest flatter it.")
    caveats = [Kind.OTHER_CAUTION.about(text=text) for text in found]
    for a, b in each.wholes:
        key = "class obstacles", a, b  # the same for every slice
        caveats += a.view.memoize(key, partial(class_checks.obstacles, a, b, compared))
    return caveats


def no_interval(sides: Sequence[Side]) -> list[Caveat]:
    """Why a difference between these has none."""
    every = [(r, e) for side in sides for r, e in zip(side.results, side.estimates, strict=True)]
    lacking = [pair for pair in every if not pair[1].has_interval] or every
    return [find_caveats.no_interval(r, sides[0].query.metric, e) for r, e in lacking]


def below_majority(sides: Sequence[Side]) -> list[Caveat]:
    """If not even the best of them beats it. On rows of one class, nothing can."""
    first, metric = sides[0], sides[0].query.metric
    if not metric.rewards_skill or not all(np.ptp(result.gold) for result in first.results):
        return []
    if any(metric.sign * (side.value - first.majority) > 1e-9 for side in sides):
        return []
    return [Kind.NONE_BEATS_MAJORITY.about(score=first.majority)]


def unanswered_gap(each: Comparison) -> list[Caveat]:
    if each.a.empty or each.b.empty:
        return []
    where = place(each.a, comparisons.place(each), each.keys)
    return prompt_checks.unanswered_gap(each.a.results, each.b.results, each.a.query.metric, where)


def place(side: Side, on: str, keys: dict[str, object]) -> str:
    """As a sentence starts."""
    if side.overall:
        return f"In the mean over {count(len(side.results), 'set')}"
    values = ", ".join(f"{name} = {value}" for name, value in keys.items())
    return f"On {on}" + (f" ({values})" if keys else "")


def confidence(level: float) -> str:
    return f"{100 * level:.5g}%"


def sentence(each: Comparison, stability: str | None = None) -> str:
    one, other, found = each.a.group, each.b.group, each.found
    a, b, where = one.name, other.name, place(each.a, comparisons.place(each), each.keys)
    if (
        one.condition.train == other.condition.train
        and one.condition.current
        and other.condition.current
    ):
        a, b = one.model, other.model
        how = "with data from" if one.is_prompted or other.is_prompted else "after training on"
        where += f" {how} {one.condition.train}" if one.condition.train else ""
    if math.isnan(found.low):
        return f"{where}, {a} cannot be compared with {b}."
    metric, more, less = each.a.query.metric.title, "better", "worse"
    if stability:
        metric, more, less = stability, "more stable", "less stable"
    numbers = (
        f"{metric} {found.value:+.4f} "
        f"({confidence(1 - each.level.alpha)} interval {found.low:+.4f} to {found.high:+.4f})"
    )
    if each.look and each.verdict == "equivalent":
        margin = each.look.ladder.margin
        return f"{where}, {a} and {b} are equivalent to within {margin:g}: {numbers}."
    if each.verdict != "inconclusive":
        return f"{where}, {a} is {more if each.verdict == 'better' else less} than {b}: {numbers}."
    is_near = found.p_value < each.level.alpha and not each.look
    chance = ", which among so many rows may be chance" if is_near else ""
    return f"{where}, it is not shown that {a} is {more} or {less} than {b}: {numbers}{chance}."


def _in_full(record: Record, difference: float) -> str:
    parts = [record["summary"]]
    if record["wins"] is not None and (pairs := record["seeds_a"] * record["seeds_b"]) > 1:
        ties = f", ties {record['ties']:,} and loses {record['losses']:,}" if record["ties"] else ""
        parts.append(
            f"Run against run, the first wins {record['wins']:,} of {pairs:,} pairings{ties}."
        )
    if record["verdict"] == "inconclusive" and record["seeds_needed"]:
        low, high = record["seeds_needed_low"], record["seeds_needed_high"]
        likely = f"{low:,} to {high:,}" if high else f"{low:,} or more"
        parts.append(
            f"Finding a true difference of {difference:g} takes about {record['seeds_needed']:,} "
            "seeds a side" + ("." if low == high else f" (likely {likely}).")
        )
    return " ".join(parts)


def explain(
    table: TableBuilder, found: Sequence[Comparison], require: Requirement | None, difference: float
) -> None:
    """The sentences under a comparison."""
    records = table.records
    rows = [record for each, record in zip(found, records, strict=True) if not each.a.overall]
    means = records[len(rows) :]
    verdicts = [record["verdict"] for record in rows]
    if len(rows) > MOST_SENTENCES:
        words = dict.fromkeys(["better", "worse", "inconclusive", *verdicts])
        tally = (f"{word} in {verdicts.count(word)}" for word in words)
        table.note(f"Of {len(rows):,} rows, {rows[0]['a']} is {', '.join(tally)}.")
    table.note(
        *(_in_full(r, difference) for r in (means if len(rows) > MOST_SENTENCES else records))
    )
    if any(record["verdict"] == "inconclusive" for record in records):
        table.note("Inconclusive does not mean equal.")
    note_ladders(table, found)
    if len(rows) > 1 and not all(each.look or each.a.overall for each in found):
        apart = " The mean over sets is judged by itself." if means else ""
        table.note(
            "Verdicts follow p after Holm's adjustment over the rows; intervals are unadjusted."
            + apart
        )
    table.note_direction()
    table.note_clusters()
    if require:
        _explain_requirement(table, found, require)


def note_ladders(table: TableBuilder, found: Sequence[Comparison]) -> None:
    """Why some comparisons are stricter than usual."""
    strict = (each for each in found if each.level.alpha < ALPHA or each.look)
    for look in dict.fromkeys(looks.of_pair(table.view, e.a.group, e.b.group) for e in strict):
        if look is None:
            continue
        text = settle.summary(table.view, look)
        if len(look.levels) > 1:
            text += f" Verdicts on these two allow for its {len(look.levels)} looks."
        if any(each.look is look for each in found) and not all(each.look for each in found):
            text += " The rows that [settle] names are judged by themselves."
        table.note(text)


def _explain_requirement(
    table: TableBuilder, found: Sequence[Comparison], require: Requirement
) -> None:
    records = table.records
    asked = f"--require {require}, with a margin of {records[0]['margin']:g},"
    if unmet := sum(not record["met"] for record in records):
        table.note(warning(f"{asked} is not met in {unmet} of {count(len(records), 'row')}."))
        return
    table.note(f"{asked} is met.")
    for a, b in dict.fromkeys(pair for each in found for pair in each.wholes):
        table.note(*class_checks.cautions(a, b, records[0]["margin"]))
    if recipes := [each.a for each in found if not each.a.group.fixed]:
        table.note(find_caveats.unseen_failures(min(recipes, key=lambda a: a.first.draws).first))
