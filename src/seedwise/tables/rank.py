"""Which of many models is best? Every pair is compared, under one guarantee."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seedwise.analysis import stability
from seedwise.errors import SpecError
from seedwise.results import fields, find_caveats, seed_advice, verdicts
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat
from seedwise.results.fields import COUNT, Field
from seedwise.results.health import run_health
from seedwise.results.rankings import Ranking, rank_groups
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.verdicts import FRACTIONS, Notation
from seedwise.results.view import on_name
from seedwise.wording import capital, count, listing

_RANKS = "The range of the model's true rank, with 95% confidence for the whole table"
FIELDS = [
    *fields.RESULT,
    fields.METRIC,
    fields.SEEDS,
    fields.EXAMPLES,
    fields.MEAN,
    fields.SD,
    fields.CLUSTER,
    Field("rank_low", "Rank", COUNT, _RANKS),
    Field("rank_high", "Rank", COUNT, _RANKS, low_end="rank_low"),
    fields.MAY_BE_BEST,
]


def rank(query: Query, overall: bool = False) -> Table:
    """Rank the selected models on each set, and give each a range of possible ranks."""
    table = TableBuilder(query, FIELDS)
    scored = [(group, info) for group, info in table.selected() if info.labelled]
    rankings = rank_groups(table, scored, overall)
    if not rankings:
        raise SpecError(
            "A ranking needs two models with predictions on the same labelled set. `seedwise "
            "scores` lists the models and their sets."
        )
    for ranking in rankings:
        _add_records(table, ranking)
    ranked = {result.info.snapshot for ranking in rankings for result in ranking.sides[0].results}
    if alone := dict.fromkeys(on_name(info) for _, info in scored if info.snapshot not in ranked):
        table.note(f"Not ranked, because only one model has predictions there: {listing(alone)}.")
    _note_rankings(table, rankings)
    built = table.build()
    # With a null for a model that has no score, only this type can still select rows.
    return replace(built, frame=built.frame.astype({"may_be_best": "boolean"}))


def _add_records(table: TableBuilder, ranking: Ranking) -> None:
    """Add a record for each side, the best first."""
    metric, ranges = table.query.metric, ranking.ranges()
    weak = verdicts.check_majority(ranking.ranked) if ranking.ranked else []
    for side in sorted(
        ranking.sides, key=lambda s: np.nan_to_num(-metric.sign * s.value, nan=np.inf)
    ):
        low, high = ranges.get(side.group, (None, None))
        record = {
            **side.row_fields(),
            "mean": side.value,
            "sd": math.nan if low is None else stability.sd(side.runs),
            "rank_low": low,
            "rank_high": high,
            "may_be_best": None if low is None else low == 1,
        }
        notes: list[Caveat] = [*weak, *find_caveats.check_single_run(side.first)]
        for result in side.results:
            notes += find_caveats.why_empty(result)
            notes += table.collect_caveats_of_whole(result, named=False)
        if not side.empty and not all(estimate.has_interval for estimate in side.estimates):
            notes += verdicts.why_no_difference_interval([side])
        table.add_result(side.first, record, ranking.keys, notes)


def describe_best(ranking: Ranking, notation: Notation = FRACTIONS) -> str:
    """Say which models may be the best. Say why the worst of those is not shown to be worse."""
    ranges, metric = ranking.ranges(), ranking.sides[0].query.metric
    has_repeated_model = len({group.model for group in ranges}) < len(ranges)
    unbeaten = [
        side.group
        for side in sorted(ranking.ranked, key=lambda side: -metric.sign * side.value)
        if ranges[side.group][0] == 1
    ]
    best = [notation.name(group) if has_repeated_model else group.model for group in unbeaten]
    side = ranking.sides[0]
    where = verdicts.describe_rows(side, on_name(side.first.info), ranking.keys)
    if len(best) == 1:
        return f"{where}, {best[0]} is the only model that no other beats significantly."
    sentences = [f"{where}, any of {listing(best, most=8)} may be the best."]
    if len(best) == len(ranges):
        sentences = [f"{where}, no model is significantly better than another."]
    widest = ranking.best_against(unbeaten[-1])
    if widest and widest.lead > 0 and not math.isnan(widest.difference.low):
        reason, advice = seed_advice.explain(widest, notation)
        view, behind = side.query.view, widest.b.group
        is_worth_runs = not (view.is_baseline(behind) or run_health(view, behind).has_failed)
        sentences += [reason, advice] if is_worth_runs else [reason]
    return " ".join(sentences)


def _note_rankings(table: TableBuilder, rankings: Sequence[Ranking]) -> None:
    are_few = len(rankings) <= verdicts.MAX_SENTENCES
    for ranking in rankings:
        if ranking.pairs and (are_few or ranking.sides[0].overall):
            table.note(describe_best(ranking))
    pairs = sum(len(ranking.pairs) for ranking in rankings if not ranking.sides[0].overall)
    apart = " The mean over sets is ranked separately." if rankings[-1].sides[0].overall else ""
    table.note(
        f"{capital(table.query.metric.title)}. All rank ranges hold together with 95% confidence "
        f"(Holm's method, {count(pairs, 'comparison')}).{apart} may_be_best: no model is "
        "significantly better. Such a model may still be worse than the best."
    )
    compared = [pair for ranking in rankings for pair in ranking.pairs]
    table.note(*verdicts.check_beaten(compared))
    verdicts.note_sequential_designs(table, compared)
    table.note_direction()
    table.note_clusters()
