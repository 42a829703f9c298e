"""Which model is ahead, and whether that is beyond noise.

The verdicts are those of `seedwise rank`, so Holm's family is every pair on every set. A row that
`[settle]` names has the ladder's verdict.
"""

from dataclasses import dataclass, replace
from functools import partial

from seedwise.analysis.intervals import ALPHA
from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Finding, ReportTable, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context, defined, grouped, merged_note
from seedwise.report.figures import Figure
from seedwise.report.sections import ranks
from seedwise.tables import compare, comparisons, looks, settle, verdicts
from seedwise.tables.caveats import CAUTION, Kind, gravest_first
from seedwise.tables.comparisons import Comparison
from seedwise.tables.table import Record, Table
from seedwise.tables.view import Group
from seedwise.wording import capital, count, listing

_MOST_MODELS = 12
_MOST_IN_ONE_PANEL = 18
_MOST_PANELS = 12
_MOST_SENTENCES = 4
_OPPOSITE = {"better": "worse", "worse": "better"}

Side = tuple[str, str | None]  # model, train


@dataclass(frozen=True)
class Contest:
    """One set's leader against each rival, the closest first."""

    on: str
    train: str | None  # where the study has several, and these share one
    home: bool  # the set's main contest: of all its models, or of those trained on it
    rows: list[Record]  # the leader is `a`

    @property
    def place(self) -> str:
        return f"{self.on} after training on {self.train}" if self.train else self.on

    @property
    def clear(self) -> bool:
        return all(row["verdict"] == "better" for row in self.rows)


def section(study: Context) -> Section | None:
    rankings, (shown, left_out) = ranks.rankings(study), _shown(study)
    pairs = dict.fromkeys(pair for each in rankings for pair in each.pairs)
    found = [settle.by_ladder(p) for p in pairs if p.a.group in shown and p.b.group in shown]
    if not found:
        return None
    found.sort(key=lambda pair: [shown.index(side.group) for side in (pair.a, pair.b)])
    table = _records(study, found)
    rows = defined(table, "difference")
    contests = _contests(study, rows)
    intro = (
        "A difference is beyond noise if other seeds and other examples would be unlikely to undo "
        "it. Inconclusive does not mean equal. Verdicts allow for the number of pairs and sets "
        "that are compared (Holm's method); the intervals do not."
    )
    blocks: list[Block] = [intro, _figure(study, rows, contests), *ranks.table(study, rankings)]
    blocks.append(_table(study, table, rows))
    if left_out:
        blocks.append(
            f"Only the {_MOST_MODELS} with the best mean scores are shown pair by pair. "
            f"The others are ranked too: {listing(left_out)}."
        )
    findings = [Finding("Which model is ahead?", _sentences(study, contests)), *_settled(study)]
    return Section("comparisons", "Comparisons", blocks, findings)


def _settled(study: Context) -> list[Finding]:
    found = []
    for look in (look for look in looks.every(study.view) if look.rows):
        own = settle.judged(study.view, look) if look.seeds else []
        told = [_outcome(study, each, look.ladder.margin) for each in own[:_MOST_SENTENCES]]
        if len(own) > _MOST_SENTENCES:
            told.append(f"The table has the other {count(len(own) - len(told), 'verdict')}.")
        found.append(Finding("Were the seeds enough?", [settle.summary(study.view, look), *told]))
    return found


def _outcome(study: Context, each: Comparison, margin: float) -> str:
    a, b = (study.named(s.group.first.model, s.group.first.train) for s in (each.a, each.b))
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


def _side(row: Record, letter: str) -> Side:
    return row[letter], row[f"train_{letter}"]


def _name(study: Context, row: Record, letter: str) -> str:
    return row[letter] if row["train_a"] == row["train_b"] else study.named(*_side(row, letter))


def _lead(study: Context, row: Record) -> float:
    """How far A is ahead."""
    return study.metric.sign * float(row["difference"])


def _turned(row: Record) -> Record:
    """The same comparison, said of B."""
    turned = dict(row)
    for a, b in [("a", "b"), *((f"{n}_a", f"{n}_b") for n in ("train", "value", "seeds"))]:
        turned[a], turned[b] = row[b], row[a]
    turned["difference"] = -row["difference"]
    turned["verdict"] = _OPPOSITE.get(row["verdict"], row["verdict"])
    for low, high in [("ci_low", "ci_high"), ("template_ci_low", "template_ci_high")]:
        if row[low] is not None:
            turned[low], turned[high] = -row[high], -row[low]
    return turned


def _contests(study: Context, rows: list[Record]) -> list[Contest]:
    """One for each set, or for each set and training set where models have several.

    A model with no training set, such as a checkpoint, then takes part in each of a set's.
    """
    alike = {(r["on"], r["train_a"]) for r in rows if r["train_a"] == r["train_b"] is not None}
    pairs: dict[tuple[str, str | None], list[Record]] = {}
    for row in study.by_set(rows):
        trains = {row["train_a"], row["train_b"]} - {None}
        train = trains.pop() if len(trains) == 1 and not study.one_each else None
        pairs.setdefault((row["on"], train if (row["on"], train) in alike else None), []).append(
            row
        )
    found = []
    for (on, train), own in pairs.items():
        views = grouped([*own, *map(_turned, own)], lambda row: _side(row, "a"))
        best = max(views.values(), key=lambda view: min(_lead(study, row) for row in view))
        if train is None:  # where the set has other contests, this one lacks some of its models
            home = not any(other for where, other in pairs if where == on)
        else:
            home = any(
                study.at_home(r) for r in study.scores if (r["on"], r["train"]) == (on, train)
            )
        found.append(Contest(on, train, home, sorted(best, key=lambda row: _lead(study, row))))
    return sorted(found, key=lambda contest: not contest.home)


def _chosen(contests: list[Contest], most: int) -> list[Contest]:
    home = [contest for contest in contests if contest.home]
    return home if home and len(contests) > most else contests


def _sentences(study: Context, contests: list[Contest]) -> list[str]:
    chosen = _chosen(contests, _MOST_SENTENCES)
    if len(chosen) <= _MOST_SENTENCES:
        return [_sentence(study, contest) for contest in chosen]
    leads: dict[str, list[Contest]] = {}
    for contest in chosen:
        if _lead(study, contest.rows[0]) > 0:
            leads.setdefault(_name(study, contest.rows[0], "a"), []).append(contest)
    sentences = []
    for name, led in sorted(leads.items(), key=lambda lead: -len(lead[1]))[:_MOST_SENTENCES]:
        gaps = [*map(study.scale.number, sorted(_lead(study, c.rows[0]) for c in led))]
        by = gaps[0] if gaps[0] == gaps[-1] else f"{gaps[0]} to {gaps[-1]}"
        clear = [contest.on if contest.home else contest.place for contest in led if contest.clear]
        verdict = (
            f"That is beyond noise on {listing(clear, most=4)}." if clear else "That may be noise."
        )
        if len(clear) == len(led):
            verdict = "That is beyond noise."
        kind = "sets" if chosen[0].home else "pairs of training set and test set"
        own = " after training on each" if chosen[0].home and chosen[0].train else ""
        best = "highest" if study.metric.higher_is_better else "lowest"
        sentences.append(
            f"{name} has the {best} {study.measure} on {len(led)} of {len(chosen)} {kind}{own}, "
            f"by {by}{study.scale.points}. {verdict}"
        )
    if any(_single(study, row) for contest in chosen for row in contest.rows):
        sentences.append("Where a model has one run, this concerns that run, not its recipe.")
    return sentences or [f"On each of the {len(chosen)} sets, the best models tie."]


def _single(study: Context, row: Record) -> list[str]:
    """The sides that are one run of a recipe."""
    fixed = {(group.first.model, group.first.train) for group in study.groups if group.fixed}
    lone = [s for s in "ab" if row[f"seeds_{s}"] == 1 and _side(row, s) not in fixed]
    return [_name(study, row, letter) for letter in lone]


def _sentence(study: Context, contest: Contest) -> str:
    row, scale = contest.rows[0], study.scale
    a, b = _name(study, row, "a"), _name(study, row, "b")
    start = f"On {contest.place}" + (", scored two-way" if study.merged(row) else "")
    if abs(row["difference"]) < 1e-12:
        return f"{start}, {a} and {b} tie at {scale.score(row['value_a'])} {study.measure}."
    rival = f"the next best, {b}" if len(contest.rows) > 1 else b
    text = (
        f"{start}, {a} is ahead of {rival}, with {scale.score(row['value_a'])} {study.measure} "
        f"against {scale.score(row['value_b'])}. "
        f"The gap of {scale.number(_lead(study, row))}{scale.points}"
    )
    if row["ci_low"] is None:
        return f"{text} rests on too few examples to judge."
    text += f" ({_confidence(row)} interval {_span(study, row, '')})"
    if row["verdict"] == "equivalent":
        return f"{text} is within the margin that the study set, so the two are equivalent."
    if row["verdict"] != "better":
        why = ", given the number of comparisons" if _ends(study, row, "")[0] > 0 else ""
        return f"{text} may be noise{why}."
    if lone := _single(study, row):
        return f"{text} may be the seed, since there is only one run of {listing(lone)}."
    if any(note.kind is Kind.NONE_BEATS_MAJORITY for note in row["note"]):
        return f"{text} is beyond noise, but neither beats the majority baseline."
    if unclear := [_name(study, r, "b") for r in contest.rows if r["verdict"] != "better"]:
        return f"{text} is beyond noise, but the lead over {listing(unclear, most=3)} is not."
    if row["template_ci_low"] is not None and _ends(study, row, "template_")[0] <= 0:
        wider = _span(study, row, "template_")
        return f"{text} is beyond noise on these templates, but may not hold on others ({wider})."
    return f"{text} is beyond noise."


def _confidence(row: Record) -> str:
    return verdicts.confidence(row.get("confidence", 1 - ALPHA))


def _are_usual(rows: list[Record]) -> bool:
    """Whether every interval is at 95%."""
    return all(row.get("confidence", 1 - ALPHA) == 1 - ALPHA for row in rows)


def _ends(study: Context, row: Record, prefix: str) -> list[float]:
    """Of the interval for A's lead."""
    return sorted(study.metric.sign * row[prefix + end] for end in ("ci_low", "ci_high"))


def _span(study: Context, row: Record, prefix: str) -> str:
    return " to ".join(map(study.scale.number, _ends(study, row, prefix)))


def _mark(study: Context, place: str, row: Record, model: str) -> Mark:
    tip = f"{study.scale.cell(row['difference'], signed=True)} "
    tip += f"({study.scale.span(row['ci_low'], row['ci_high'], signed=True)}): {row['verdict']}"
    ends, hollow = (row["ci_low"], row["ci_high"]), row["verdict"] not in _OPPOSITE
    return Mark(place, study.style(model), tip, row["difference"], *ends, hollow=hollow)


def _figure(study: Context, rows: list[Record], contests: list[Contest]) -> Figure:
    intervals = "95% intervals" if _are_usual(rows) else "intervals at the table's levels"
    hollow = "is not" if any(row["verdict"] == "equivalent" for row in rows) else "is inconclusive"
    caption = (
        f"Differences in {study.measure}, with {intervals}. A filled mark is beyond noise; a "
        f"hollow one {hollow}."
    )
    axis = f"Difference in {study.measure}{' (points)' if study.scale.is_share else ''}"
    dots = partial(charts.dots, rule=0, signed=True, scale=study.scale)
    pairs = grouped(rows, lambda row: (_name(study, row, "a"), _name(study, row, "b")))
    if len(pairs) <= 3 and all(len(pair) <= _MOST_IN_ONE_PANEL for pair in pairs.values()):
        panels, width = [], charts.WIDE if len(pairs) == 1 else charts.NARROW
        for (a, b), pair in pairs.items():
            marks = []
            for row in pair:
                place = study.where().cell(row)
                if not study.one_each and row["train_a"] == row["train_b"]:
                    place = f"{row['train_a']} → {place}"
                marks.append(_mark(study, place, row, row["a" if _lead(study, row) >= 0 else "b"]))
            title = f"{charts.label(a, 22)} minus {charts.label(b, 22)}"
            panels.append(dots(title, marks, axis, width=width))
        caption += " The colour is that of the model ahead." + merged_note(study, rows)
        legend = study.legend({"model": row[side]} for row in rows for side in "ab")
        return Figure("comparisons", caption, panels, legend)
    panels, drawn = [], _chosen(contests, _MOST_PANELS)[:_MOST_PANELS]
    for contest in drawn:
        marks = [
            _mark(study, _name(study, row, "a") + study.star(row), row, row["a"])
            for row in map(_turned, contest.rows)
        ]
        title = f"{contest.train} → {contest.on}" if contest.train else contest.on
        unit = capital(study.scale.points.strip() or "difference")
        leader = f"{unit} from {charts.label(_name(study, contest.rows[0], 'a'))}"
        panels.append(dots(title, marks, leader, width=charts.NARROW))
    caption += " Each model is set against the one with the best mean."
    if len(drawn) < len(contests):
        caption += f" These are {len(drawn)} of {count(len(contests), 'panel')}; the table has all."
    return Figure("comparisons", caption + merged_note(study, rows), panels)


def _seeds_needed(row: Record) -> str:
    if row["verdict"] != "inconclusive" or row["seeds_needed"] is None:
        return numbers.UNDEFINED
    high = f"to {row['seeds_needed_high']:,}" if row["seeds_needed_high"] else "or more"
    return f"{row['seeds_needed']:,} ({row['seeds_needed_low']:,} {high})"


def _table(study: Context, table: Table, rows: list[Record]) -> ReportTable:
    usual = _are_usual(rows)
    columns = [
        Column("A", lambda row: study.named(*_side(row, "a")), numeric=False),
        Column("B", lambda row: study.named(*_side(row, "b")), numeric=False),
        study.where(),
        Column.score("A − B", "difference", study.scale, signed=True),
        Column.interval("95% interval" if usual else "Interval", signed=True, scale=study.scale),
        *([] if usual else [Column("Level", _confidence)]),
        Column.interval("By template", "template_", signed=True, scale=study.scale),
        Column("Adjusted p", lambda row: numbers.p_value(row["p_adjusted"])),
        Column.text("A is", "verdict"),
        Column("Runs won–tied–lost", lambda row: f"{row['wins']}–{row['ties']}–{row['losses']}"),
        Column("Seeds needed", _seeds_needed),
    ]
    units, size = (", in points", "1 point") if study.scale.is_share else ("", "0.01")
    caption = (
        f"Differences in {study.measure}{units}. Each run of A is set against each run of B. Seeds "
        "needed is the number on each side that gives an 80% chance of finding a true difference "
        f"of {size}, with its likely range."
    )
    if not usual:
        caption += " A level above 95% allows for the looks taken while seeds were being added."
    if any(row["template_ci_low"] is not None for row in rows):
        caption += " The interval by template is for other templates like those of HANS."
    return ReportTable("comparisons", caption + merged_note(study, rows), table, columns, rows)
