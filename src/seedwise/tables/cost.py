"""What does each model cost, and which is the cheapest that cannot be told from the best?"""

import math
from collections.abc import Sequence
from dataclasses import replace

from seedwise.analysis import intervals
from seedwise.results import cheapest, fields, find_caveats, seed_advice, slices, verdicts
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import caution, legend
from seedwise.results.cheapest import PRICE, CostContest, Option
from seedwise.results.comparisons import Side
from seedwise.results.costs import ModelCosts, costs_of
from seedwise.results.fields import AMOUNT, SCORE, TEXT, Field
from seedwise.results.rankings import Ranking, rank_groups
from seedwise.results.select import Query, Scored
from seedwise.results.table import Notes, Record, Table, grouped
from seedwise.results.view import Group
from seedwise.wording import capital, listing

_MAX_CONCLUSIONS = 2  # sets whose conclusions a terminal never leaves out
FIELDS = [
    *fields.RESULT,
    fields.METRIC,
    fields.SEEDS.hidden,
    fields.EXAMPLES,
    fields.MEAN,
    *fields.hidden(*fields.MEAN_INTERVAL),
    fields.CLUSTER,
    fields.MAY_BE_BEST,
    Field(
        "loss", "Behind the best", SCORE, "How much worse `mean` is than that of the best model"
    ).hidden,
    *fields.hidden(*fields.interval("The unadjusted 95% interval of `loss`", of="loss")),
    Field(
        "train_seconds",
        "Training (s)",
        AMOUNT,
        "The median training time per run, with any first stage and bias model",
    ),
    Field(
        "ms_per_row",
        "Time per row (ms)",
        AMOUNT,
        "The median prediction time per row, in batches",
    ),
    Field("size_mb", "Size (MB)", AMOUNT, "The size of one run's files, with any encoder"),
    Field(
        "price_per_1000",
        "Price of 1,000 rows",
        AMOUNT,
        "An endpoint's mean price per 1,000 rows, with one prompt",
    ).if_any,
    fields.HARDWARE.meaning_here("Where `ms_per_row` was measured"),
    Field(
        "train_hardware", "Hardware for training", TEXT, "Where `train_seconds` was measured"
    ).hidden,
    Field(
        "cheapest_by",
        "Cheapest by",
        TEXT,
        "Marks the cheapest model that may be the best, per kind of hardware: `ms_per_row` or "
        "`price_per_1000`",
    ).hidden,
]


def cost(query: Query) -> Table:
    return cost_with_contests(query)[0]


def cost_with_contests(query: Query) -> tuple[Table, list[CostContest]]:
    """Return each model's score and costs on each set, and the contests behind the conclusions."""
    table = TableBuilder(query, FIELDS)
    scored = [(group, info) for group, info in table.selected() if info.labelled]
    costs = costs_of([query.view.result(group, info) for group, info in scored])
    by_set: dict[str, dict[Group, ModelCosts]] = {}
    for (group, info), model_costs in zip(scored, costs, strict=True):
        by_set.setdefault(info.snapshot, {})[group] = model_costs
    contests = [
        CostContest(ranking, by_set[ranking.sides[0].first.info.snapshot])
        for ranking in _rankings(table, scored)
    ]
    for contest in contests:
        for option in contest.options:
            _add_record(table, contest, option)
    _add_notes(table, contests)
    built = table.build()
    # With a null for a model that is not ranked, only this type can still select rows.
    return replace(built, frame=built.frame.astype({"may_be_best": "boolean"})), contests


def _rankings(table: TableBuilder, scored: Sequence[Scored]) -> list[Ranking]:
    """Rank as `seedwise rank` does, and add the sets that only one model has."""
    rankings = rank_groups(table, scored)
    ranked = {ranking.sides[0].first.info.snapshot for ranking in rankings}
    for group, info in (pair for pair in scored if pair[1].snapshot not in ranked):
        parts = slices.parts(table.view.result(group, info), table.by)
        rankings += [Ranking([Side(table.query, [part])], keys) for keys, part in parts]
    return rankings


def _add_record(table: TableBuilder, contest: CostContest, option: Option) -> None:
    side, costs, result = option.side, option.costs, option.side.first
    values = {
        "train_seconds": costs.train_seconds,
        "ms_per_row": costs.row_time and costs.row_time.value,
        "size_mb": costs.size_mb,
        "price_per_1000": costs.price_per_1000,
        "hardware": costs.row_time and costs.row_time.description,
        "train_hardware": costs.train_hardware,
    }
    record: Record = {name: value for name, value in values.items() if value is not None}
    record |= {"mean": side.value, "may_be_best": option.may_be_best}
    if not side.empty:
        record["ci_low"], record["ci_high"] = intervals.interval(side.estimates[0])
    if option.loss:
        record["loss"] = option.loss.lead
        record["loss_ci_low"], record["loss_ci_high"] = option.loss.lead_interval
    elif option is contest.best:
        record["loss"] = 0.0
    if option in contest.choices:
        record["cheapest_by"] = "price_per_1000" if option.basis == PRICE else "ms_per_row"
    notes: Notes = [
        *costs.notes,
        *find_caveats.why_empty(result),
        *find_caveats.check_single_run(result),
        *table.collect_caveats_of_whole(result, named=False),
    ]
    loss = option.loss
    has_interval = loss and not math.isnan(loss.difference.low)
    if option in contest.choices and option.may_lose_much:
        notes.append(caution("The evidence is too weak to rule out a large loss."))
    elif option.may_be_best and option.may_lose_much and loss and loss.lead > 0 and has_interval:
        notes.append(caution(seed_advice.explain(loss).reason))
    if not side.empty and not side.estimates[0].has_interval:
        notes += verdicts.why_no_difference_interval([side])
    table.add_result(result, record, contest.ranking.keys, notes)


def _add_notes(table: TableBuilder, contests: Sequence[CostContest]) -> None:
    if not table.records:
        return
    conclusions = [text for contest in contests if (text := " ".join(cheapest.describe(contest)))]
    table.note(*(map(legend, conclusions) if len(conclusions) <= _MAX_CONCLUSIONS else conclusions))
    table.note(
        legend(
            f"{capital(table.query.metric.title)}, and the costs of one run. ms_per_row is the "
            "prediction time in batches. Times leave out loading."
        ),
        *map(legend, _describe_hardware(table.records)),
    )
    if conclusions:
        table.note(
            "may_be_best: no model is significantly better. Such a model may still be worse than "
            "the best."
        )
    if table.by:
        table.note("Each slice has the costs of its whole set.")
    for contest in (contest for contest in contests if contest.ranking.pairs):
        table.note(*verdicts.check_majority(contest.ranking.ranked))
    compared = [pair for contest in contests for pair in contest.ranking.pairs]
    table.note(*verdicts.check_beaten(compared))
    verdicts.note_sequential_designs(table, compared)
    table.note_direction()
    table.note_clusters()


def _describe_hardware(records: Sequence[Record]) -> list[str]:
    """Say which models were timed on which hardware. Such names are too long for a column."""
    timed = [
        (record[field], record["model"], work)
        for record in records
        for field, work in [("hardware", "predicting"), ("train_hardware", "training")]
        if record[field]
    ]
    by_hardware = grouped(timed, lambda item: item[0])
    if len(by_hardware) == 1:
        return [f"Timed on {timed[0][0]}."]
    everywhere = grouped(dict.fromkeys(timed), lambda item: item[1])
    sentences = []
    for hardware, items in by_hardware.items():
        names = [
            model if {h for h, _, _ in everywhere[model]} == {hardware} else f"{model} ({work})"
            for _, model, work in items
        ]
        sentences.append(f"Timed on {hardware}: {listing(dict.fromkeys(names))}.")
    return sentences
