"""Which model is ahead, and whether that is beyond noise.

The verdicts are those of `seedwise rank`, so Holm's family is every pair on every set. With a
baseline, they are those of `seedwise table --baseline`. A row that `[settle]` names has the
ladder's verdict.
"""

from dataclasses import replace
from functools import partial

from seedwise.analysis.intervals import ALPHA
from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Finding, ReportTable, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context, defined, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.report.sections import baseline, contests, ranks
from seedwise.report.sections.contests import Contest
from seedwise.results import comparisons, looks, settle
from seedwise.results.caveats import CAUTION, gravest_first
from seedwise.results.comparisons import Comparison
from seedwise.results.table import Record, Table
from seedwise.results.view import Group
from seedwise.tables import compare
from seedwise.tables.rank import Ranking
from seedwise.wording import capital, count, listing

_MOST_MODELS = 12
_MOST_IN_ONE_PANEL = 18
_MOST_PANELS = 12


def section(study: Context) -> Section | None:
    rankings = ranks.rankings(study)
    found, left_out = (baseline.pairs(study), []) if study.bases else _pairs(study, rankings)
    if not found:
        return None
    table = _records(study, found)
    rows = defined(table, "difference")
    told = baseline if study.bases else contests
    every = told.every(study, rows)
    intro = (
        "A difference is beyond noise if other seeds and other examples would be unlikely to undo "
        "it. Inconclusive does not mean equal. Verdicts allow for the number of pairs and sets "
        "that are compared (Holm's method); the intervals do not."
    )
    if study.bases:
        intro += f" Each model is compared only with the baseline, {study.baseline}."
    blocks: list[Block] = [intro, _figure(study, rows, every), *ranks.table(study, rankings)]
    blocks.append(_table(study, table, rows))
    if left_out:
        blocks.append(
            f"Only the {_MOST_MODELS} with the best mean scores are shown pair by pair. "
            f"The others are ranked too: {listing(left_out)}."
        )
    findings = [told.finding(study, every), *_settled(study)]
    return Section("comparisons", "Comparisons", blocks, findings)


def _pairs(study: Context, rankings: list[Ranking]) -> tuple[list[Comparison], list[str]]:
    """Those of the best models, and the other models' names."""
    shown, left_out = _shown(study)
    pairs = dict.fromkeys(pair for each in rankings for pair in each.pairs)
    found = [settle.by_ladder(p) for p in pairs if p.a.group in shown and p.b.group in shown]
    found.sort(key=lambda pair: [shown.index(side.group) for side in (pair.a, pair.b)])
    return found, left_out


def _settled(study: Context) -> list[Finding]:
    found = []
    for look in (look for look in looks.every(study.view) if look.rows):
        own = settle.judged(study.view, look) if look.seeds else []
        told = [
            _outcome(study, each, look.ladder.margin) for each in own[: contests.MOST_SENTENCES]
        ]
        if len(own) > contests.MOST_SENTENCES:
            told.append(f"The table has the other {count(len(own) - len(told), 'verdict')}.")
        found.append(Finding("Were the seeds enough?", [settle.summary(study.view, look), *told]))
    return found


def _outcome(study: Context, each: Comparison, margin: float) -> str:
    a, b = study.name_of(each.a.group), study.name_of(each.b.group)
    words = {
        "inconclusive": "neither is shown to be better",
        "equivalent": f"they differ by less than {study.scale.number(margin)}{study.scale.points}",
    }.get(each.verdict, f"{a} is {each.verdict} than {b}")
    return f"On {comparisons.place(each)}, {words}."


def _records(study: Context, found: list[Comparison]) -> Table:
    options = compare.CompareOptions()
    builder = compare.builder(study.query, options)
    compare.fill(builder, found, options)
    table = builder.build("")
    caveats = [caveat for caveat in gravest_first(table.caveats) if caveat.severity <= CAUTION]
    table.caveats = ["Inconclusive does not mean equal.", *caveats]
    wider = [_by_template(study, pair) for pair in found]
    table.frame["template_ci_low"], table.frame["template_ci_high"] = zip(*wider, strict=True)
    return replace(table, shown=None)


def _by_template(study: Context, pair: Comparison) -> tuple[float | None, float | None]:
    """HANS's rows are made from few templates, so its differences get an interval for those too."""
    if not study.is_hans(pair.a.first.info):
        return None, None
    query = replace(study.query, cluster="template")
    sides = replace(pair.a, query=query), replace(pair.b, query=query)
    found = comparisons.difference(*sides, pair.level)
    return found.low, found.high


def _shown(study: Context) -> tuple[list[Group], list[str]]:
    """The best models' groups, and the others' names. One model counts as its training sets."""
    found = grouped(study.scores, lambda row: str(row["model"]))
    if len(found) == 1:
        found = grouped(study.scores, study.name)
    means = {name: sum(row["mean"] for row in rows) / len(rows) for name, rows in found.items()}
    ranked = sorted(found, key=lambda name: -study.metric.sign * means[name])
    kept = {study.group(row) for name in ranked[:_MOST_MODELS] for row in found[name]}
    return [group for group in study.groups if group in kept], ranked[_MOST_MODELS:]


def _are_usual(rows: list[Record]) -> bool:
    """Whether every interval is at 95%."""
    return all(row.get("confidence", 1 - ALPHA) == 1 - ALPHA for row in rows)


def _mark(study: Context, place: str, row: Record, model: str) -> Mark:
    tip = f"{study.scale.cell(row['difference'], signed=True)} "
    tip += f"({study.scale.span(row['ci_low'], row['ci_high'], signed=True)}): {row['verdict']}"
    ends, hollow = (row["ci_low"], row["ci_high"]), row["verdict"] not in contests.OPPOSITE
    return Mark(place, study.style(model), tip, row["difference"], *ends, hollow=hollow)


def _figure(study: Context, rows: list[Record], every: list[Contest]) -> Figure:
    intervals = "95% intervals" if _are_usual(rows) else "intervals at the table's levels"
    hollow = "is not" if any(row["verdict"] == "equivalent" for row in rows) else "is inconclusive"
    caption = (
        f"Differences in {study.measure}, with {intervals}. A filled mark is beyond noise; a "
        f"hollow one {hollow}."
    )
    axis = f"Difference in {study.measure}{' (points)' if study.scale.is_share else ''}"
    dots = partial(charts.dots, rule=0, signed=True, scale=study.scale)
    pairs = grouped(
        rows, lambda row: (contests.name(study, row, "a"), contests.name(study, row, "b"))
    )
    if len(pairs) <= 3 and all(len(pair) <= _MOST_IN_ONE_PANEL for pair in pairs.values()):
        panels, width = [], charts.WIDE if len(pairs) == 1 else charts.NARROW
        for (a, b), pair in pairs.items():
            marks = []
            for row in pair:
                place = study.where().cell(row)
                if not study.one_each and row["train_a"] == row["train_b"]:
                    place = f"{row['train_a']} → {place}"
                marks.append(
                    _mark(study, place, row, row["a" if contests.lead(study, row) >= 0 else "b"])
                )
            title = f"{charts.label(a, 22)} minus {charts.label(b, 22)}"
            panels.append(dots(title, marks, axis, width=width))
        caption += " The colour is that of the model ahead." + merged_note(study, rows)
        legend = study.legend({"model": row[side]} for row in rows for side in "ab")
        return Figure("comparisons", caption, panels, legend)
    panels, drawn = [], contests.chosen(every, _MOST_PANELS)[:_MOST_PANELS]
    for contest in drawn:
        marks = [
            _mark(study, contests.name(study, row, "a") + study.star(row), row, row["a"])
            for row in map(contests.turned, contest.rows)
        ]
        title = f"{contest.train} → {contest.on}" if contest.train else contest.on
        unit = capital(study.scale.points.strip() or "difference")
        leader = f"{unit} from {charts.label(contests.name(study, contest.rows[0], 'a'))}"
        panels.append(dots(title, marks, leader, width=charts.NARROW))
    against = "the baseline" if study.bases else "the one with the best mean"
    caption += f" Each model is set against {against}."
    if len(drawn) < len(every):
        caption += f" These are {len(drawn)} of {count(len(every), 'panel')}; the table has all."
    return Figure("comparisons", caption + merged_note(study, rows), panels)


def _seeds_needed(row: Record) -> str:
    if row["verdict"] != "inconclusive" or row["seeds_needed"] is None:
        return numbers.UNDEFINED
    high = f"to {row['seeds_needed_high']:,}" if row["seeds_needed_high"] else "or more"
    return f"{row['seeds_needed']:,} ({row['seeds_needed_low']:,} {high})"


def _table(study: Context, table: Table, rows: list[Record]) -> ReportTable:
    usual = _are_usual(rows)
    columns = [
        Column("A", lambda row: study.named(*contests.side(row, "a")), numeric=False),
        Column("B", lambda row: study.named(*contests.side(row, "b")), numeric=False),
        study.where(),
        Column.score("A − B", "difference", study.scale, signed=True),
        Column.interval("95% interval" if usual else "Interval", signed=True, scale=study.scale),
        *([] if usual else [Column("Level", contests.confidence)]),
        Column.interval("By template", "template_", signed=True, scale=study.scale),
        Column("Adjusted p", lambda row: numbers.p_value(row["p_adjusted"])),
        Column.text("A is", "verdict"),
        Column("Runs won–tied–lost", lambda row: f"{row['wins']}–{row['ties']}–{row['losses']}"),
        Column("Seeds needed", _seeds_needed),
    ]
    units, size = (", in points", "1 point") if study.scale.is_share else ("", "0.01")
    caption = (
        f"Differences in {study.measure}{units}. {'B is the baseline. ' if study.bases else ''}"
        "Each run of A is set against each run of B. Seeds "
        "needed is the number on each side that gives an 80% chance of finding a true difference "
        f"of {size}, with its likely range."
    )
    if not usual:
        caption += " A level above 95% allows for the looks taken while seeds were being added."
    if any(row["template_ci_low"] is not None for row in rows):
        caption += " The interval by template is for other templates like those of HANS."
    return ReportTable("comparisons", caption + merged_note(study, rows), table, columns, rows)
