"""Which of many models is best? Every pair is compared, under one guarantee."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from seedwise.analysis import ranking, stability
from seedwise.errors import SpecError
from seedwise.results import comparisons, find_caveats, slices, verdicts
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.caveats import Caveat
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.select import Query, Scored
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Result, on_name
from seedwise.wording import capital, count, listing

FIELDS = f"{NAMES} metric seeds examples mean sd cluster rank_low rank_high may_be_best"


@dataclass(eq=False)
class Ranking:
    """The groups that meet on one set or slice, or in the mean over sets."""

    sides: list[Side]
    keys: slices.Keys = field(default_factory=dict)
    pairs: list[Comparison] = field(default_factory=list)  # of the sides that have a value

    @property
    def ranked(self) -> list[Side]:
        return [side for side in self.sides if not math.isnan(side.value)]

    def ranges(self) -> dict[Group, tuple[int, int]]:
        groups = [side.group for side in self.ranked]
        places, beats = {g: n for n, g in enumerate(groups)}, np.zeros((len(groups),) * 2, bool)
        for pair in self.pairs:
            a, b = places[pair.a.group], places[pair.b.group]
            beats[a, b], beats[b, a] = pair.verdict == "better", pair.verdict == "worse"
        return dict(zip(groups, zip(*ranking.rank_ranges(beats), strict=True), strict=True))


def rank(query: Query, overall: bool = False) -> Table:
    table = TableBuilder(query, FIELDS)
    scored = [(group, info) for group, info in table.selected() if info.labelled]
    found = rankings(table, [scored], overall)
    if not found:
        raise SpecError(
            "A ranking needs two models with predictions on the same labelled set. "
            "`seedwise scores` lists what there is."
        )
    for each in found:
        fill(table, each)
    met = {result.info.snapshot for each in found for result in each.sides[0].results}
    if alone := dict.fromkeys(on_name(info) for _, info in scored if info.snapshot not in met):
        table.note(f"Not ranked, as only one model has them: {listing(alone)}.")
    _explain(table, found)
    built = table.build("model on seeds mean sd rank_low rank_high may_be_best")
    # With a null for a model that has no score, only this type can still select rows.
    return replace(built, frame=built.frame.astype({"may_be_best": "boolean"}))


def rankings(
    table: TableBuilder, fields: Sequence[Sequence[Scored]], overall: bool = False
) -> list[Ranking]:
    """Each of `fields` holds groups that compete, on their sets. One guarantee covers them all."""
    found: list[Ranking] = []
    for scored in fields:
        wholes = _on_one_scale(table, scored)
        found += [each for results in wholes for each in _by_slice(table, results)]
        if overall and wholes:
            found.append(_overall(table, wholes))
    known: dict[object, Comparison] = {}  # a pair that meets in two fields is one test
    for each in found:
        rows = (*each.sides[0].names().items(), *each.keys.items())
        for a, b in combinations(each.ranked, 2):
            if (key := (a.group, b.group, rows)) not in known:
                known[key] = comparisons.compared(a, b, each.keys)
            each.pairs.append(known[key])
    comparisons.decide(list(known.values()))
    return found


def _on_one_scale(table: TableBuilder, scored: Sequence[Scored]) -> list[list[Result]]:
    """For each set that several groups have, their results."""
    on_each = ([pair for pair in scored if pair[1] is info] for info in table.view.catalog.sets)
    return [table.view.alike(*pairs) for pairs in on_each if len(pairs) > 1]


def _by_slice(table: TableBuilder, wholes: Sequence[Result]) -> Iterator[Ranking]:
    slices.require_all_runs(
        table.view, wholes[0].info, table.by, "A ranking takes all of a model's runs."
    )
    for cut in zip(*(slices.parts(whole, table.by) for whole in wholes), strict=True):
        yield Ranking([Side(table.query, [part]) for _, part in cut], cut[0][0])


def _overall(table: TableBuilder, wholes: Sequence[Sequence[Result]]) -> Ranking:
    """Over the sets that every model has."""
    groups = list(dict.fromkeys(result.group for results in wholes for result in results))
    shared = [results for results in wholes if len(results) == len(groups)]
    infos = [results[0].info for results in shared]
    named = [info for _, info in table.selected() if info.labelled]
    if apart := dict.fromkeys(on_name(info) for info in named if info not in infos):
        if table.query.on or not shared:
            raise SpecError(
                f"--overall needs sets that every model has, and some lack {listing(apart)}. "
                "Name other sets with --on, or fewer models with --model."
            )
        table.note(f"Not in the mean over sets, as some models lack them: {listing(apart)}.")
    comparisons.require_apart([results[0] for results in shared])
    return Ranking([comparisons.over_sets(table.query, own) for own in zip(*shared, strict=True)])


def fill(table: TableBuilder, found: Ranking) -> list[Record]:
    """Adds a record for each side, the best first, and returns them."""
    metric, ranges, start = table.query.metric, found.ranges(), len(table.records)
    weak = verdicts.below_majority(found.ranked) if found.ranked else []
    for side in sorted(
        found.sides, key=lambda s: np.nan_to_num(-metric.sign * s.value, nan=np.inf)
    ):
        low, high = ranges.get(side.group, (None, None))
        record = {
            **names(side.first),
            **side.names(),
            "metric": metric.name,
            "seeds": side.first.seeds,
            "mean": side.value,
            "sd": math.nan if low is None else stability.sd(side.runs),
            "rank_low": low,
            "rank_high": high,
            "may_be_best": None if low is None else low == 1,
        }
        notes: list[Caveat] = [*weak, *find_caveats.one_run(side.first)]
        for result in side.results:
            notes += [*find_caveats.undefined(result), *table.caveats_of_whole(result, named=False)]
        if not side.empty and not all(estimate.has_interval for estimate in side.estimates):
            notes += verdicts.no_interval([side])
        table.add(record, found.keys, notes)
    return table.records[start:]


def _sentence(found: Ranking) -> str:
    ranges, metric = found.ranges(), found.sides[0].query.metric
    several = len({group.model for group in ranges}) < len(ranges)
    best = [
        side.group.name if several else side.group.model
        for side in sorted(found.ranked, key=lambda side: -metric.sign * side.value)
        if ranges[side.group][0] == 1
    ]
    where = verdicts.place(found.sides[0], str(found.sides[0].names()["on"]), found.keys)
    if len(best) == len(ranges):
        return f"{where}, no model is shown to beat another."
    if len(best) == 1:
        return f"{where}, every model but {best[0]} is beaten."
    return f"{where}, {listing(best, most=8)} cannot be told from the best."


def _explain(table: TableBuilder, found: Sequence[Ranking]) -> None:
    told = [
        each for each in found if len(found) <= verdicts.MOST_SENTENCES or each.sides[0].overall
    ]
    table.note(*(_sentence(each) for each in told if each.pairs))
    pairs = sum(len(each.pairs) for each in found if not each.sides[0].overall)
    apart = " The mean over sets is ranked by itself." if found[-1].sides[0].overall else ""
    table.note(
        f"{capital(table.query.metric.title)}. The ranges of ranks hold together with 95% "
        f"confidence, by Holm's method over {count(pairs, 'comparison')}.{apart} may_be_best means "
        "that no model is shown to be better, not that it is as good as the best."
    )
    verdicts.note_ladders(table, [pair for each in found for pair in each.pairs])
    table.note_direction()
    table.note_clusters()
