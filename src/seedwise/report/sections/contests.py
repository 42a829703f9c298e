"""Who leads on each set, and the sentences that say so. A row is a record of `compare`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from seedwise.analysis.intervals import ALPHA
from seedwise.render.numbers import Scale
from seedwise.report import links
from seedwise.report.blocks import Finding
from seedwise.report.context import Context, grouped
from seedwise.results import verdicts
from seedwise.results.caveats import Kind
from seedwise.results.table import Record
from seedwise.wording import listing

MOST_SENTENCES = 4
ONE_RUN = "Where a model has one run, this concerns that run, not its recipe."
OPPOSITE = {"better": "worse", "worse": "better"}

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


def side(row: Record, letter: str) -> Side:
    return row[letter], row[f"train_{letter}"]


def name(study: Context, row: Record, letter: str) -> str:
    return row[letter] if row["train_a"] == row["train_b"] else study.named(*side(row, letter))


def lead(study: Context, row: Record) -> float:
    """How far A is ahead."""
    return study.metric.sign * float(row["difference"])


def turned(row: Record) -> Record:
    """The same comparison, said of B."""
    turned = dict(row)
    for a, b in [("a", "b"), *((f"{n}_a", f"{n}_b") for n in ("train", "value", "seeds"))]:
        turned[a], turned[b] = row[b], row[a]
    turned["difference"] = -row["difference"]
    turned["verdict"] = OPPOSITE.get(row["verdict"], row["verdict"])
    for low, high in [("ci_low", "ci_high"), ("template_ci_low", "template_ci_high")]:
        if row[low] is not None:
            turned[low], turned[high] = -row[high], -row[low]
    return turned


def every(study: Context, rows: list[Record]) -> list[Contest]:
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
        views = grouped([*own, *map(turned, own)], lambda row: side(row, "a"))
        best = max(views.values(), key=lambda view: min(lead(study, row) for row in view))
        if train is None:  # where the set has other contests, this one lacks some of its models
            home = not any(other for where, other in pairs if where == on)
        else:
            home = any(
                study.at_home(r) for r in study.scores if (r["on"], r["train"]) == (on, train)
            )
        found.append(Contest(on, train, home, sorted(best, key=lambda row: lead(study, row))))
    return sorted(found, key=lambda contest: not contest.home)


def chosen(contests: list[Contest], most: int) -> list[Contest]:
    home = [contest for contest in contests if contest.home]
    return home if home and len(contests) > most else contests


def finding(study: Context, contests: list[Contest]) -> Finding:
    question, told = "Which model is ahead?", chosen(contests, MOST_SENTENCES)
    if len(told) > MOST_SENTENCES:
        return Finding(question, _tallies(study, told))
    sentences = {_of_leader(study, each): address(study, each.rows[0]) for each in told}
    return Finding.linked(question, sentences)


def address(study: Context, row: Record) -> str | None:
    """Of the examples that the side which is ahead gets right, and the other wrong."""
    ahead, behind = (study.named(*side(row, s)) for s in ("ab" if lead(study, row) >= 0 else "ba"))
    return links.examples(study, row["on"], {ahead: "most-right", behind: "most-wrong"})


def _tallies(study: Context, told: list[Contest]) -> list[str]:
    leads: dict[str, list[Contest]] = {}
    for contest in told:
        if lead(study, contest.rows[0]) > 0:
            leads.setdefault(name(study, contest.rows[0], "a"), []).append(contest)
    sentences = []
    for who, led in sorted(leads.items(), key=lambda each: -len(each[1]))[:MOST_SENTENCES]:
        gaps = [*map(study.scale.number, sorted(lead(study, c.rows[0]) for c in led))]
        by = gaps[0] if gaps[0] == gaps[-1] else f"{gaps[0]} to {gaps[-1]}"
        clear = [contest.on if contest.home else contest.place for contest in led if contest.clear]
        verdict = (
            f"That is beyond noise on {listing(clear, most=4)}." if clear else "That may be noise."
        )
        if len(clear) == len(led):
            verdict = "That is beyond noise."
        kind = "sets" if told[0].home else "pairs of training set and test set"
        own = " after training on each" if told[0].home and told[0].train else ""
        best = "highest" if study.metric.higher_is_better else "lowest"
        sentences.append(
            f"{who} has the {best} {study.measure} on {len(led)} of {len(told)} {kind}{own}, "
            f"by {by}{study.scale.points}. {verdict}"
        )
    if any(single(study, row) for contest in told for row in contest.rows):
        sentences.append(ONE_RUN)
    return sentences or [f"On each of the {len(told)} sets, the best models tie."]


def single(study: Context, row: Record) -> list[str]:
    """The sides that are one run of a recipe."""
    fixed = {
        (group.condition.model, group.condition.train) for group in study.groups if group.fixed
    }
    lone = [s for s in "ab" if row[f"seeds_{s}"] == 1 and side(row, s) not in fixed]
    return [name(study, row, letter) for letter in lone]


def _of_leader(study: Context, contest: Contest) -> str:
    row = contest.rows[0]
    b = name(study, row, "b")
    rival = f"the next best, {b}" if len(contest.rows) > 1 else b
    unclear = [name(study, r, "b") for r in contest.rows if r["verdict"] != "better"]
    return sentence(study, row, contest.place, rival, unclear)


def _wording(scale: Scale, row: Record) -> tuple[Callable[[float], str], bool]:
    """The fewest digits with which the gap is the difference of the two scores, if any will do."""
    for words in (scale.number, scale.cell):
        a, b, gap = (
            float(words(row[f]).replace("−", "-")) for f in ("value_a", "value_b", "difference")
        )
        if abs(a - b - gap) < 1e-9:
            return words, True
    return scale.number, False


def sentence(
    study: Context, row: Record, place: str, rival: str, unclear: Sequence[str] = ()
) -> str:
    """A against B, who is called `rival`. A's lead over those in `unclear` may be noise."""
    a, scale, is_ahead = name(study, row, "a"), study.scale, lead(study, row) >= 0
    start = f"On {place}" + (", scored two-way" if study.merged(row) else "")
    if abs(row["difference"]) < 1e-12:
        score = scale.score(row["value_a"])
        return f"{start}, {a} and {name(study, row, 'b')} tie at {score} {study.measure}."
    (words, adds_up), unit = _wording(scale, row), "%" if scale.is_share else ""
    text = (
        f"{start}, {a} is {'ahead of' if is_ahead else 'behind'} {rival}, with "
        f"{words(row['value_a'])}{unit} {study.measure} against {words(row['value_b'])}{unit}. "
        f"The gap of {words(abs(row['difference']))}{scale.points}"
    )
    asides = [] if adds_up else ["from unrounded scores"]
    row = row if is_ahead else turned(row)
    if row["ci_low"] is not None:
        asides.append(f"{confidence(row)} interval {_span(study, row, '', words)}")
    text += f" ({'; '.join(asides)})" if asides else ""
    return _judged(study, row, text, words, unclear)


def _judged(
    study: Context, row: Record, text: str, words: Callable[[float], str], unclear: Sequence[str]
) -> str:
    """`text` ends with the gap by which A is ahead."""
    if row["ci_low"] is None:
        return f"{text} rests on too few examples to judge."
    if row["verdict"] == "equivalent":
        return f"{text} is within the margin that the study set, so the two are equivalent."
    if row["verdict"] != "better":
        why = ", given the number of comparisons" if _ends(study, row, "")[0] > 0 else ""
        return f"{text} may be noise{why}."
    if lone := single(study, row):
        return f"{text} may be the seed, since there is only one run of {listing(lone)}."
    if any(note.kind is Kind.NONE_BEATS_MAJORITY for note in row["note"]):
        return f"{text} is beyond noise, but neither beats the majority baseline."
    for gap in (dict(note.values) for note in row["note"] if note.kind is Kind.UNANSWERED_GAP):
        cause = f"the rows that {gap['model']} left unanswered"
        part = "all" if gap["part"] == "all" else "part"
        return f"{text} is beyond noise, but {cause} could explain {part} of it."
    if unclear:
        return f"{text} is beyond noise, but the lead over {listing(unclear, most=3)} is not."
    if row["template_ci_low"] is not None and _ends(study, row, "template_")[0] <= 0:
        wider = _span(study, row, "template_", words)
        return f"{text} is beyond noise on these templates, but may not hold on others ({wider})."
    return f"{text} is beyond noise."


def confidence(row: Record) -> str:
    return verdicts.confidence(row.get("confidence", 1 - ALPHA))


def _ends(study: Context, row: Record, prefix: str) -> list[float]:
    """Of the interval for A's lead."""
    return sorted(study.metric.sign * row[prefix + end] for end in ("ci_low", "ci_high"))


def _span(study: Context, row: Record, prefix: str, words: Callable[[float], str]) -> str:
    return " to ".join(map(words, _ends(study, row, prefix)))
