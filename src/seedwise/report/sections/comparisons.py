"""Which model is ahead, and whether that is beyond noise.

The verdicts are those of `seedwise rank`, so Holm's family is every pair on every set. With a
baseline, they are those of `seedwise table --baseline`. A comparison that `[settle]` plans
has the verdict of its sequential design.
"""

import math
from dataclasses import replace
from functools import partial

from seedwise.analysis.intervals import ALPHA, Difference
from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section, retitled
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.notation import ReportNotation
from seedwise.report.sections import baseline, contests, ranks
from seedwise.report.sections.contests import Contest
from seedwise.results import fields, interim, settle, verdicts
from seedwise.results.caveats import CAUTION, gravest_first
from seedwise.results.comparisons import Comparison
from seedwise.results.pairwise import CompareOptions
from seedwise.results.table import Record, grouped
from seedwise.results.view import Group
from seedwise.tables import compare
from seedwise.wording import capital, count, listing

_MAX_MODELS = 12
_MAX_IN_ONE_PANEL = 18
_MAX_PANELS = 12
_BY_TEMPLATE = fields.interval("", fields.DIFFERENCE, "template", "By template")


def section(study: Context) -> Section | None:
    has_baseline = bool(study.baseline_groups)
    every, left_out = (baseline.pairs(study), []) if has_baseline else _best_pairs(study)
    if not every:
        return None
    compared = [pair for pair in every if not math.isnan(pair.difference.value)]
    intro = (
        "A model is called better or worse only if the difference is statistically significant: "
        f"other seeds and other examples would be unlikely to undo it. {verdicts.NOT_EQUAL} "
        "Verdicts are adjusted for the number of pairs and sets that are compared (Holm's method); "
        "the intervals are not."
    )
    if has_baseline:
        intro += f" Each model is compared only with the baseline, {study.baseline}."
    method = baseline if has_baseline else contests
    figure = _figure(study, compared, method.find_contests(study, compared))
    blocks: list[Block] = [intro, figure, *ranks.blocks(study)]
    blocks.append(_comparisons_table(study, every))
    if left_out:
        blocks.append(
            f"Only the {_MAX_MODELS} best models are shown pair by pair. "
            f"The others are ranked too: {listing(left_out)}."
        )
    findings = [_answer(study, compared), *_design_findings(study)]
    return Section("comparisons", "Comparisons", blocks, findings)


def _answer(study: Context, compared: list[Comparison]) -> Finding:
    """Give the verdicts on the models that learned, and name those that did not."""
    method = baseline if study.baseline_groups else contests
    by_place = method.find_contests(study, method.pairs_for_finding(study, compared))
    sides = [side.group for pair in compared for side in (pair.a, pair.b)]
    failed = study.subjects.describe_failed(g for g in sides if g not in study.baseline_groups)
    if not by_place:
        none = "No two models that learned have scores on the same set."
        return Finding(method.question(study), [none, *failed])
    answer = _with_weak_rivals(study, method.finding(study, by_place), by_place)
    has_majority = not study.baseline_groups and any(map(study.subjects.is_trivial, sides))
    majority = contests.describe_majority(study, by_place) if has_majority else []
    return answer._replace(sentences=[*answer.sentences, *majority, *failed])


def _with_weak_rivals(study: Context, answer: Finding, by_place: list[Contest]) -> Finding:
    """Add which beaten models did not learn, unless a verdict in the finding says so already."""
    notation, said = ReportNotation(study), " ".join(answer.sentences)
    unsaid = (
        pair
        for contest in by_place
        for pair in contest.comparisons
        if any(caveat.statement not in said for caveat in verdicts.check_beaten([pair], notation))
    )
    added = [caveat.statement for caveat in verdicts.check_beaten(unsaid, notation)]
    return answer._replace(sentences=[*answer.sentences, *added])


def _best_pairs(study: Context) -> tuple[list[Comparison], list[str]]:
    """Return the comparisons among the best models, and the names of the other models.

    A is the model that is better overall, so no comparison depends on the order of the models.
    """
    shown, left_out = _best_groups(study)
    places = {group: place for place, group in enumerate(shown)}
    pools, compared = _competing_groups(study), []
    for pair in (pair for ranking in ranks.rankings(study) for pair in ranking.pairs):
        groups = {pair.a.group, pair.b.group}
        if groups <= places.keys() and any(groups <= pool for pool in pools):
            judged = settle.apply_design(pair)
            is_in_order = places[judged.a.group] < places[judged.b.group]
            compared.append(judged if is_in_order else judged.swapped())
    compared.sort(key=lambda pair: (places[pair.a.group], places[pair.b.group]))
    return compared, left_out


def _competing_groups(study: Context) -> list[set[Group]]:
    """Return the sets of groups that are shown pair by pair: those that share a training set.

    If no model has several training sets, all groups compete. A model that shares no training set
    with another, such as a checkpoint, is in every set.
    """
    by_train = [{g for g in study.groups if g.condition.train == train} for train in study.trains]
    matched = {group.condition.model for groups in by_train if len(groups) > 1 for group in groups}
    if study.has_one_train_each or not matched:
        return [set(study.groups)]
    others = {group for group in study.groups if group.condition.model not in matched}
    return [groups | others for groups in by_train if groups - others]


def _design_findings(study: Context) -> list[Finding]:
    """Say how far each `[settle]` design has come, and what its verdicts are."""
    findings, most = [], contests.MAX_SENTENCES
    for analysis in (item for item in interim.latest_analyses(study.view) if item.rows):
        planned = settle.planned_comparisons(study.view, analysis) if analysis.seeds else []
        sentences = [settle.describe_progress(study.view, analysis)]
        # A design has its own metric, which need not be on the report's scale.
        is_on_scale = all(p.a.query.metric.is_share == study.scale.is_share for p in planned)
        notation = ReportNotation(study) if is_on_scale else verdicts.FRACTIONS
        sentences += [verdicts.describe(pair, notation).claim for pair in planned[:most]]
        if rest := planned[most:]:
            sentences.append(f"The table has the other {count(len(rest), 'verdict')}.")
        findings.append(Finding("Were the seeds enough?", sentences))
    return findings


def _best_groups(study: Context) -> tuple[list[Group], list[str]]:
    """Return the groups of the best models with the best first, and the other models' names.

    If the study has one model, its training sets are ranked instead.
    """
    ranked = study.subjects.ranked(dict.fromkeys(map(study.group, study.scores)))
    by_name = grouped(ranked, lambda group: group.condition.model)
    if len(by_name) == 1:
        by_name = grouped(ranked, study.group_name)
    kept = {group for groups in list(by_name.values())[:_MAX_MODELS] for group in groups}
    return [group for group in ranked if group in kept], list(by_name)[_MAX_MODELS:]


def _are_at_95(compared: list[Comparison]) -> bool:
    """Return whether all intervals are at the usual level of 95%."""
    return all(comparison.level.alpha == ALPHA for comparison in compared)


def _mark(study: Context, label: str, comparison: Comparison, coloured_as: Group) -> Mark:
    """Return the chart mark for a difference. It is filled if one side is shown to be better."""
    value, low, high = comparison.difference.value, *_interval_ends(comparison.difference)
    tip = f"{study.scale.cell(value, signed=True)} "
    tip += f"({study.scale.span(low, high, signed=True)}): {comparison.verdict}"
    style = study.style(coloured_as.condition.model, coloured_as.condition.train)
    return Mark(label, style, tip, value, low, high, hollow=not comparison.is_decided)


def _interval_ends(difference: Difference | None) -> tuple[float | None, float | None]:
    if difference is None or math.isnan(difference.low):
        return None, None
    return difference.low, difference.high


def _figure(study: Context, compared: list[Comparison], by_place: list[Contest]) -> Figure:
    """Draw a panel for each pair of models if there are few, and otherwise for each contest."""
    intervals = "95% intervals" if _are_at_95(compared) else "intervals at the table's levels"
    has_equivalent = any(pair.verdict == "equivalent" for pair in compared)
    caption = (
        f"Differences in {study.measure}, with {intervals}. A filled mark is significant; a hollow "
        f"one {'is not' if has_equivalent else 'is inconclusive'}."
    )
    star_note = study.star_note(pair.a.row_fields() for pair in compared)
    dots = partial(charts.dots, rule=0, signed=True, scale=study.scale)
    name = partial(contests.name_of_a, study)
    by_names = grouped(compared, lambda pair: (name(pair), name(pair.swapped())))
    panels = []
    if len(by_names) <= 3 and all(len(pairs) <= _MAX_IN_ONE_PANEL for pairs in by_names.values()):
        axis = f"Difference in {study.measure}{' (points)' if study.scale.is_share else ''}"
        for (a, b), pairs in by_names.items():
            marks = []
            for pair in pairs:
                label = study.set_column.cell(pair.a.row_fields())
                if not study.has_one_train_each and len(contests.trains(pair)) == 1:
                    label = f"{pair.a.group.condition.train} → {label}"
                ahead = pair.a if pair.lead >= 0 else pair.b
                marks.append(_mark(study, label, pair, ahead.group))
            title = f"{charts.label(a, 22)} minus {charts.label(b, 22)}"
            panels.append(dots(title, marks, axis))
        caption += " The colour is that of the model ahead." + star_note
        models = (side.group.condition.model for pair in compared for side in (pair.a, pair.b))
        return Figure("comparisons", caption, panels, study.legend({"model": m} for m in models))
    drawn = contests.prefer_main_contests(by_place, _MAX_PANELS)[:_MAX_PANELS]
    for contest in drawn:
        rivals = [pair.swapped() for pair in contest.comparisons]
        marks = [_mark(study, name(p) + study.star(p.a.row_fields()), p, p.a.group) for p in rivals]
        title = f"{contest.train} → {contest.on}" if contest.train else contest.on
        unit = capital(study.scale.points.strip() or "difference")
        axis = f"{unit} from {charts.label(name(contest.closest))}"
        panels.append(dots(title, marks, axis))
    against = "the baseline" if study.baseline_groups else "the one with the best mean"
    caption += f" Each model is compared with {against}."
    if left_out := [contest.place for contest in by_place if contest not in drawn]:
        caption += f" Only the table has {listing(left_out, most=3)}."
    return Figure("comparisons", caption + star_note, panels)


def _format_seeds_needed(row: Record) -> str:
    if row["verdict"] != "inconclusive" or row["seeds_needed"] is None:
        return numbers.UNDEFINED
    return f"{row['seeds_needed']:,} ({verdicts.seeds_needed_range(row)})"


def _comparisons_table(study: Context, compared: list[Comparison]) -> ReportTable:
    options = CompareOptions()
    builder = compare.new_table(study.query, options)
    compare.add_records(builder, compared, options)
    table = replace(builder.build(), shown=None)
    caveats = [caveat for caveat in gravest_first(table.caveats) if caveat.severity <= CAUTION]
    table.caveats = [verdicts.NOT_EQUAL, *caveats]
    ends = zip(*(_interval_ends(comparison.by_template) for comparison in compared), strict=True)
    for end, values in zip(_BY_TEMPLATE, ends, strict=True):
        table.frame[end.name] = values
    rows = table.records_with("difference")
    interval: Columns = ["ci_low", "ci_high"]
    units, size = (", in points", "1 point") if study.scale.is_share else ("", "0.01")
    caption = f"Differences in {study.measure}{units}."
    caption += " B is the baseline." if study.baseline_groups else ""
    if not _are_at_95(compared):
        level = Column("Level", lambda row: f"{100 * row['confidence']:.5g}%")
        interval = [retitled(table, "ci_high", "Interval"), level]
        caption += " A level above 95% allows for the interim analyses of a sequential design."
    if any(row["template_ci_low"] is not None for row in rows):
        caption += " The interval by template also allows for other templates like those of HANS."
    columns: Columns = [
        Column("A", lambda row: study.condition_name(row["a"], row["train_a"]), numeric=False),
        Column("B", lambda row: study.condition_name(row["b"], row["train_b"]), numeric=False),
        study.set_column,
        "difference",
        *interval,
        *_BY_TEMPLATE,
        "p_adjusted",
        "verdict",
        Column("Runs won–tied–lost", lambda row: f"{row['wins']}–{row['ties']}–{row['losses']}"),
        Column("Seeds needed", _format_seeds_needed),
    ]
    meanings = {
        "Runs won–tied–lost": "Each run of A is compared with each run of B.",
        "Seeds needed": "Seeds needed is the number per model that gives an 80% chance of "
        f"detecting a true difference of {size}, with its likely range.",
    }
    return study.table("comparisons", caption, table, columns, rows).explained(meanings)
