"""Which model is ahead, and whether that is beyond noise.

Each pair's records are those of `seedwise compare A B`, so Holm's family is the pair's sets.
"""

import itertools
from dataclasses import dataclass

import pandas as pd

from seedwise.errors import SpecError, listing
from seedwise.report import charts, content, formats, words
from seedwise.report.charts import Mark
from seedwise.report.content import Block, Column, Finding, Record, Section, Table
from seedwise.report.drawing import Figure
from seedwise.report.material import Material, grouped, merged_note
from seedwise.tables import compare
from seedwise.tables.sheet import count

_MOST_MODELS = 12
_MOST_IN_ONE_PANEL = 18
_MOST_PANELS = 12
_MOST_SENTENCES = 3
_OPPOSITE = {"better": "worse", "worse": "better", "inconclusive": "inconclusive"}

Side = tuple[str, str | None]  # model, train


@dataclass(frozen=True)
class Contest:
    """One set's leader against each rival, the closest first."""

    on: str
    train: str | None  # where the study has several, and these share one
    rows: list[Record]  # the leader is `a`

    @property
    def place(self) -> str:
        if self.train in (None, self.on.rpartition(":")[0]):
            return self.on
        return f"{self.on} after training on {self.train}"

    @property
    def clear(self) -> bool:
        return all(row["verdict"] == "better" for row in self.rows)


def section(study: Material) -> Section | None:
    sides, left_out = _sides(study)
    frames = []
    for a, b in itertools.combinations(sides, 2):
        try:
            frames.append(compare.compare(study.reader, a, b, compare.Question(study.metric)))
        except SpecError:  # they share no labelled set
            continue
    rows = [r for frame in frames for r in formats.records(frame) if r["difference"] is not None]
    if not rows:
        return None
    frame = pd.DataFrame(rows).astype({"seeds_needed": "Int64"})
    warnings = dict.fromkeys(warning for each in frames for warning in each.attrs["warnings"])
    frame.attrs = {"warnings": list(warnings), "notes": ["Inconclusive does not mean equal."]}
    contests = _contests(study, rows)
    intro = (
        "A difference is beyond noise if other seeds and other examples would be unlikely to undo "
        "it. Inconclusive does not mean equal. Verdicts allow for the number of sets on which a "
        "pair is compared (Holm's method); the intervals do not."
    )
    if len(sides) > 2:
        intro += " Nothing allows for the number of pairs, so among many, a few can be flukes."
    blocks: list[Block] = [intro, _figure(study, rows, contests), _table(study, frame, rows)]
    if left_out:
        blocks.append(
            f"Only the {_MOST_MODELS} with the highest mean scores are compared here. "
            f"`seedwise compare` takes the others: {listing(left_out)}."
        )
    sentences = _sentences(study, contests)
    findings = [Finding("Which model is ahead?", sentences)] if sentences else []
    return Section("comparisons", "Comparisons", blocks, findings)


def _sides(study: Material) -> tuple[list[str], list[str]]:
    """The models; or, where there is only one, that model after each of its training sets."""
    found = grouped(study.scores, lambda row: str(row["model"]))
    if len(found) == 1:
        found = grouped(study.scores, study.name)
    ranked = sorted(found, key=lambda n: -sum(row["mean"] for row in found[n]) / len(found[n]))
    return [name for name in found if name in ranked[:_MOST_MODELS]], ranked[_MOST_MODELS:]


def _side(row: Record, letter: str) -> Side:
    return row[letter], row[f"train_{letter}"]


def _name(study: Material, row: Record, letter: str) -> str:
    return row[letter] if row["train_a"] == row["train_b"] else study.named(*_side(row, letter))


def _turned(row: Record) -> Record:
    """The same comparison, said of B."""
    turned = dict(row)
    for a, b in [("a", "b"), *((f"{n}_a", f"{n}_b") for n in ("train", "value", "seeds"))]:
        turned[a], turned[b] = row[b], row[a]
    turned["difference"], turned["verdict"] = -row["difference"], _OPPOSITE[row["verdict"]]
    if row["ci_low"] is not None:
        turned["ci_low"], turned["ci_high"] = -row["ci_high"], -row["ci_low"]
    return turned


def _contests(study: Material, rows: list[Record]) -> list[Contest]:
    """Those on the training sets' own splits come first."""

    def key(row: Record) -> tuple[str, str | None]:
        shared = row["train_a"] == row["train_b"] and not study.one_each
        return row["on"], row["train_a"] if shared else None

    found = []
    for (on, train), pairs in grouped(study.by_set(rows), key).items():
        views = grouped([*pairs, *map(_turned, pairs)], lambda row: _side(row, "a"))
        best = max(views.values(), key=lambda own: min(row["difference"] for row in own))
        found.append(Contest(on, train, sorted(best, key=lambda row: row["difference"])))
    return sorted(found, key=lambda contest: contest.place != contest.on)


def _sentences(study: Material, contests: list[Contest]) -> list[str]:
    home = [contest for contest in contests if contest.place == contest.on]
    if len(contests) <= _MOST_SENTENCES:
        return [_sentence(study, contest) for contest in contests]
    chosen = home or contests
    if len(chosen) <= _MOST_SENTENCES:
        return [_sentence(study, contest) for contest in chosen]
    leads: dict[str, list[Contest]] = {}
    for contest in chosen:
        if contest.rows[0]["difference"] > 0:
            leads.setdefault(_name(study, contest.rows[0], "a"), []).append(contest)
    sentences = []
    for name, led in sorted(leads.items(), key=lambda lead: -len(lead[1]))[:_MOST_SENTENCES]:
        gaps = [words.points(gap) for gap in sorted(c.rows[0]["difference"] for c in led)]
        by = gaps[0] if gaps[0] == gaps[-1] else f"{gaps[0]} to {gaps[-1]}"
        clear = [contest.place for contest in led if contest.clear]
        sentences.append(
            f"{name} has the highest {study.measure} on {len(led)} of {len(chosen)} sets, by {by} "
            + (f"points: beyond noise on {listing(clear, most=4)}." if clear else "points, ")
            + ("" if clear else "which may be noise.")
        )
    if any(_single(study, row) for contest in chosen for row in contest.rows):
        sentences.append("Where a model has one run, this concerns that run, not its recipe.")
    return sentences or [f"On each of the {len(chosen)} sets, the best models tie."]


def _single(study: Material, row: Record) -> list[str]:
    """The sides that are one run of a recipe."""
    fixed = {(group.first.model, group.first.train) for group in study.groups if group.fixed}
    lone = [s for s in "ab" if row[f"seeds_{s}"] == 1 and _side(row, s) not in fixed]
    return [_name(study, row, letter) for letter in lone]


def _sentence(study: Material, contest: Contest) -> str:
    row = contest.rows[0]
    a, b = _name(study, row, "a"), _name(study, row, "b")
    start = f"On {contest.place}" + ", scored two-way" * study.merged(row)
    if abs(row["difference"]) < 1e-12:
        return f"{start}, {a} and {b} tie at {words.percent(row['value_a'])} {study.measure}."
    rival = f"the next best, {b}," if len(contest.rows) > 1 else b
    text = (
        f"{start}, {a} is ahead of {rival} by {words.points(row['difference'])} points "
        f"({words.percent(row['value_a'])} against {words.percent(row['value_b'])}"
        + f" {study.measure}"
        * (study.metric != "accuracy")
    )
    if row["ci_low"] is None:
        return f"{text}), on too few examples to judge."
    text += f"; 95% interval {words.points(row['ci_low'])} to {words.points(row['ci_high'])})"
    if row["verdict"] != "better":
        text += ", which may be noise"
        return text + (", given the number of sets compared." if row["ci_low"] > 0 else ".")
    if lone := _single(study, row):
        return f"{text}. With one run of {listing(lone)}, that may be the seed."
    if unclear := [_name(study, r, "b") for r in contest.rows if r["verdict"] != "better"]:
        return f"{text}, which is beyond noise; its lead over {listing(unclear, most=3)} is not."
    return f"{text}, which is beyond noise."


def _mark(study: Material, place: str, row: Record, model: str) -> Mark:
    tip = f"{words.hundredths(row['difference'], signed=True)} "
    tip += f"({words.span(row['ci_low'], row['ci_high'], signed=True)}): {row['verdict']}"
    ends, hollow = (row["ci_low"], row["ci_high"]), row["verdict"] == "inconclusive"
    return Mark(place, study.look(model), tip, row["difference"], *ends, hollow=hollow)


def _figure(study: Material, rows: list[Record], contests: list[Contest]) -> Figure:
    caption = (
        f"Differences in {study.measure}, with 95% intervals. A filled mark is beyond noise; a "
        "hollow one is inconclusive."
    )
    axis = f"Difference in {study.measure} (points)"
    pairs = grouped(rows, lambda row: (_name(study, row, "a"), _name(study, row, "b")))
    if len(pairs) <= 3 and all(len(pair) <= _MOST_IN_ONE_PANEL for pair in pairs.values()):
        panels, width = [], charts.WIDE if len(pairs) == 1 else charts.NARROW
        for (a, b), pair in pairs.items():
            marks = []
            for row in pair:
                place = study.where().cell(row)
                if not study.one_each and row["train_a"] == row["train_b"]:
                    place = f"{row['train_a']} → {place}"
                marks.append(_mark(study, place, row, row["a" if row["difference"] >= 0 else "b"]))
            title = f"{charts.label(a, 22)} minus {charts.label(b, 22)}"
            panels.append(charts.dots(title, marks, axis, width=width, rule=0, signed=True))
        caption += " The colour is that of the model ahead." + merged_note(study, rows)
        legend = study.legend({"model": row[side]} for row in rows for side in "ab")
        return Figure("comparisons", caption, panels, legend)
    panels = []
    for contest in contests[:_MOST_PANELS]:
        behind = [_turned(row) for row in contest.rows]
        marks = [_mark(study, _name(study, row, "a"), row, row["a"]) for row in behind]
        title = contest.on if contest.place == contest.on else f"{contest.train} → {contest.on}"
        leader = f"Points from {charts.label(_name(study, contest.rows[0], 'a'))}"
        panels.append(charts.dots(title, marks, leader, width=charts.NARROW, rule=0, signed=True))
    caption += " Each model is set against the one with the highest mean."
    if len(contests) > _MOST_PANELS:
        caption += (
            f" The first {_MOST_PANELS} of {count(len(contests), 'panel')}; the table has all."
        )
    return Figure("comparisons", caption, panels)


def _table(study: Material, frame: pd.DataFrame, rows: list[Record]) -> Table:
    columns = [
        Column("A", lambda row: study.named(*_side(row, "a")), numeric=False),
        Column("B", lambda row: study.named(*_side(row, "b")), numeric=False),
        study.where(),
        content.percent("A − B", "difference", signed=True),
        content.interval(signed=True),
        Column("Adjusted p", lambda row: words.p_value(row["p_adjusted"])),
        content.text("A is", "verdict"),
        content.percent("A run of A wins (%)", "win_probability"),
        content.whole("Seeds needed", "seeds_needed"),
    ]
    caption = (
        f"Differences in {study.measure}, in points. Seeds needed is the number on each side that "
        "would find a true difference of one point four times in five."
    )
    return Table("comparisons", caption + merged_note(study, rows), frame, columns, rows)
