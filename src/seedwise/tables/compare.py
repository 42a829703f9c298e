"""Is A better than B?"""

import math
from collections.abc import Sequence

import numpy as np

from seedwise.analysis import bootstrap, intervals, power, stability
from seedwise.errors import SpecError
from seedwise.metrics.accuracy import ACCURACY
from seedwise.results import fields, find_caveats, select, settle, slices, verdicts
from seedwise.results.axes import condition_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat
from seedwise.results.comparisons import Comparison, Side, estimates_for_test, shared_by_seeds
from seedwise.results.fields import COUNT, DIFFERENCE, FLAG, P_VALUE, SCORE, SHARE, TEXT, Field
from seedwise.results.pairwise import CompareOptions, compare_matches, stability_estimate
from seedwise.results.select import Query
from seedwise.results.set_matching import match_groups, match_sets
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import on_name
from seedwise.wording import count, listing

STABILITIES = ("sd", *stability.ESTIMATES)
_WINS = "How often A wins, ties and loses, over all pairs of runs"
_SEEDS_NEEDED = (
    "The seeds per model for 80% power to detect `--difference` (0.01), with an 80% range. Null if "
    "the set is too small"
)
_PAIRINGS = [Field(name, name.title(), COUNT, _WINS).hidden for name in ("wins", "ties", "losses")]
_NEEDED = [
    Field(f"seeds_needed{end}", "Seeds needed", COUNT, _SEEDS_NEEDED).hidden
    for end in ("", "_low", "_high")
]
_BOOTSTRAP = [
    *fields.interval(
        "With `--bootstrap`: the Multi-Bootstrap interval. The verdict does not use it",
        DIFFERENCE,
        of="bootstrap",
    ),
    Field(
        "bootstrap_p_value",
        "Bootstrap p",
        P_VALUE,
        "With `--bootstrap`: the Multi-Bootstrap p-value",
    ),
]
_REQUIREMENT = [
    Field("require", "Requirement", TEXT, "With `--require`: the requirement").hidden,
    Field("margin", "Margin", fields.SETTING, "With `--require`: the margin").hidden,
    Field(
        "least_gain",
        "Least gain",
        DIFFERENCE,
        "With `--require`: the lower confidence bound of A's advantage",
    ).hidden,
    Field(
        "met",
        "Met",
        FLAG,
        "With `--require`: whether the requirement is met",
        is_answer=True,
    ),
]
_SETTLE = [
    Field(
        "confidence",
        "Level",
        SHARE,
        "With `[settle]`: the interval's confidence level, in place of 95%",
    ).hidden,
    Field(
        "seeds_saved",
        "Seeds saved",
        COUNT,
        "With `[settle]`: the seeds per model that stopping early saved",
    ).hidden,
]
FIELDS = [
    *(Field(side, side.upper(), TEXT, "The two models") for side in "ab"),
    *fields.a_and_b(fields.RECIPE),
    *fields.a_and_b(fields.TRAIN.hidden, fields.TRAIN_ROWS),
    fields.ON,
    fields.SCORING,
    fields.METRIC,
    *fields.a_and_b(fields.SEEDS.hidden),
    fields.EXAMPLES,
    *fields.a_and_b(Field("value", "Value", SCORE, "The score")),
    fields.A_MINUS_B,
    *fields.DIFFERENCE_INTERVAL,
    fields.CLUSTER,
    fields.P_UNADJUSTED,
    fields.P_ADJUSTED,
    fields.VERDICT,
    Field(
        "win_probability",
        "Win probability",
        SHARE,
        "The share of pairs of runs that A wins, with ties as half",
    ).hidden,
    *_PAIRINGS,
    *_NEEDED,
    *_BOOTSTRAP,
    *_REQUIREMENT,
    *_SETTLE,
    fields.SUMMARY,
]


def compare(query: Query, a: str, b: str, options: CompareOptions) -> Table:
    """Compare two models on each set that both have. `a` and `b` are MODEL or MODEL@TRAIN."""
    table = new_table(query, options)
    pairs = match_groups(
        select.named_groups(query.view, a, query.train),
        select.named_groups(query.view, b, query.train),
    )
    if not pairs:
        raise SpecError(
            f'"{a}" and "{b}" are the same runs. Name two different models, or give each as '
            "MODEL@TRAIN."
        )
    matches = match_sets(table, pairs, options.common_rows, options.require is not None)
    compared = compare_matches(table, matches, options)
    add_records(table, compared, options)
    verdicts.note_verdicts(table, compared, options.difference)
    if gate := options.gate:
        gate.note_outcome(table, compared)
    show = ["examples"] if options.common_rows else []
    if len({record[name] for record in table.records for name in ("train_a", "train_b")}) > 1:
        show += ["train_a", "train_b"]
    if not all(group.condition.current for pair in pairs for group in pair):
        show += ["recipe_a", "recipe_b"]
    return table.build(show)


def new_table(query: Query, options: CompareOptions) -> TableBuilder:
    """Return an empty table with the fields that the options and the study call for."""
    unused = [
        *([] if options.bootstrap else _BOOTSTRAP),
        *([] if options.require else _REQUIREMENT),
        *([] if query.view.catalog.designs else _SETTLE),
    ]
    return TableBuilder(query, [field for field in FIELDS if field not in unused])


def add_records(
    table: TableBuilder, compared: Sequence[Comparison], options: CompareOptions
) -> None:
    """Add a record for each comparison, with its caveats and the outcome of any requirement."""
    sets = [a.info for comparison in compared for a, _ in comparison.whole_results]
    for comparison in compared:
        record, notes = _comparison_record(comparison, options)
        conclusion = verdicts.describe(comparison, stability=options.stability)
        record["summary"] = conclusion.sentence
        beaten = [] if options.stability else verdicts.check_beaten([comparison])
        notes += [*beaten, *conclusion.caveats]
        table.note_warnings(beaten)
        if not comparison.keys or len(compared) <= verdicts.MAX_SENTENCES:
            table.note_warnings(conclusion.caveats)
        if comparison.interim:
            record["seeds_saved"] = settle.seeds_saved(table.view, comparison.interim)
            table.note(*settle.check_design(table.view, comparison.interim))
        if gate := options.gate:
            values, reasons = gate.check(comparison, sets)
            record |= values
            notes += reasons
            table.note_warnings(reasons)
        for result in (*comparison.a.results, *comparison.b.results):
            notes += table.collect_caveats_of_whole(result)
        table.add(record, comparison.keys, notes)


def _comparison_record(comparison: Comparison, options: CompareOptions) -> tuple[Record, Notes]:
    a, b = comparison.a, comparison.b
    record: Record = {**comparison.values(), "metric": options.stability or a.query.metric.name}
    for letter, side in (("a", a), ("b", b)):
        values = condition_axes(a.query.view, side.group.condition) | {"seeds": side.first.seeds}
        record[letter] = values.pop("model")
        record |= {f"{name}_{letter}": value for name, value in values.items()}
    if notes := [n for result in (*a.results, *b.results) for n in find_caveats.why_empty(result)]:
        return record, [*notes]
    if options.stability:
        return record, _fill_stabilities(record, comparison, options.stability)
    return record, _fill_means(record, comparison, options)


def _fill_means(record: Record, comparison: Comparison, options: CompareOptions) -> Notes:
    """Fill in the fields for a comparison of mean scores, and return notes on them."""
    a, b, metric = comparison.a, comparison.b, comparison.a.query.metric
    record["value_a"], record["value_b"] = a.value, b.value
    if not math.isnan(comparison.difference.value):
        wins, ties, _ = counts = intervals.count_wins_ties_losses(
            comparison.sign * a.runs, comparison.sign * b.runs
        )
        record |= zip(fields.names_of(_PAIRINGS), counts, strict=True)
        record["win_probability"] = (wins + ties / 2) / sum(counts)
    if math.isnan(comparison.difference.low):
        return [*verdicts.why_no_difference_interval([a, b])]
    notes: Notes = []
    if a.overall:
        sets = listing(on_name(result.info) for result in a.results)
        notes.append(f"The mean over {sets}, with equal weights.")
    for side in (a, b):
        notes += [
            note for r in side.results for note in find_caveats.metric_remarks(r, metric, True)
        ]
        if a.overall and (left_out := len(side.group.runs) - side.first.seeds):
            notes.append(
                f"The mean leaves out {count(left_out, 'run')} of {side.group.name} without "
                "predictions on every set."
            )
    notes += _note_pairing(a, b)
    notes += _fill_seeds_needed(record, comparison, options.difference)
    if options.bootstrap and a.overall:
        notes.append("The bootstrap is not computed for a mean over sets.")
    elif options.bootstrap and (a.first.is_cross_validated or b.first.is_cross_validated):
        notes.append("The bootstrap is not computed for cross-validation.")
    elif options.bootstrap and (dependent := _dependence_caveats(comparison, "bootstrap")):
        notes += dependent
    elif options.bootstrap:
        clusters = slices.clusters(a.first, a.query.cluster)
        answers = a.first.answers(metric), b.first.answers(metric)
        test = bootstrap.multi_bootstrap(metric, *answers, clusters)
        record |= zip(fields.names_of(_BOOTSTRAP), (test.low, test.high, test.p_value), strict=True)
    return notes


def _note_pairing(a: Side, b: Side) -> list[str]:
    """Say that the seeds are paired, or that they would be if both sides had the same seeds."""
    if shared := shared_by_seeds(a, b):
        return [f"The seeds are paired, as a seed gives both models the same {shared}."]
    common = set.intersection(*({run.seed for run in side.first.runs} for side in (a, b)))
    narrowed = [
        Side(
            side.query, [side.first.take_runs({r.id for r in side.first.runs if r.seed in common})]
        )
        for side in (a, b)
    ]
    if not a.overall and shared_by_seeds(*narrowed):
        return [
            "The seeds are not paired, because the two models do not have exactly the same seeds."
        ]
    return []


def _fill_seeds_needed(record: Record, comparison: Comparison, size: float) -> list[str]:
    """Fill in the seeds needed. If they are unknown for an inconclusive verdict, return why."""
    sides = comparison.a, comparison.b
    with_seeds = [side for side in sides if not side.group.fixed]
    if not with_seeds:
        reason = "More seeds cannot help: both models are fixed, with no seed to vary."
    elif any(side.group.is_zero_shot for side in with_seeds):
        reason = "The number of seeds needed is not computed: a zero-shot model has no seeds."
    elif any(side.group.is_prompted for side in with_seeds):
        reason = (
            "The number of seeds needed is not computed for a prompted model. More prompts help "
            "too."
        )
    elif any(side.first.seeds == 1 for side in with_seeds):
        reason = "The number of seeds needed is unknown: one run shows no spread over seeds."
    elif any(side.first.factors for side in with_seeds):
        reason = "The number of seeds needed is computed only for independent runs."
    elif constant := [side.group.name for side in sides if _gives_one_answer(side)]:
        reason = (
            f"More seeds cannot help: each run of {listing(constant)} gives the same answer to "
            "every row."
        )
    else:
        # Holm's method tests the smallest p of a family at this level.
        alpha = comparison.level.alpha / comparison.tests
        needed = power.seeds_needed(*estimates_for_test(*sides), size, alpha)
        record |= zip(fields.names_of(_NEEDED), needed, strict=True)
        if needed.likeliest:
            return []
        reason = f"No number of seeds would detect a difference of {size:g}. Score more examples."
    return [reason] if comparison.verdict == "inconclusive" else []


def _gives_one_answer(side: Side) -> bool:
    """Return whether each run gives one answer to all rows, although their labels differ."""
    return all(np.ptp(r.gold) and not np.ptp(r.predicted, axis=1).any() for r in side.results)


def _fill_stabilities(record: Record, comparison: Comparison, measure: str) -> Notes:
    """Fill in the fields for a comparison of stability, and return notes on them."""
    sides = comparison.a, comparison.b
    if measure == "sd":
        values = [stability.sd(side.first.run_scores(ACCURACY)) for side in sides]
        record["cluster"] = None
        reason = "No interval: neither model's accuracy varies."
    else:
        values = [stability_estimate(side, measure).value for side in sides]
        reason = "No interval: there are too few errors, right answers or clusters."
    record["value_a"], record["value_b"] = values
    if min(side.first.seeds for side in sides) < stability.MIN_SEEDS:
        reason = f"No interval: comparing stability needs {stability.MIN_SEEDS} seeds per model."
    if not math.isnan(comparison.difference.low):
        reason = "The number of seeds needed is not computed for this metric."
    return [*_dependence_caveats(comparison, "interval for stability")] or [reason]


def _dependence_caveats(comparison: Comparison, what: str) -> list[Caveat]:
    results = comparison.a.first, comparison.b.first
    return [note for result in results for note in find_caveats.check_independence(result, what)]
