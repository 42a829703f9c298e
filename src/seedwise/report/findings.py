"""The findings that draw on several sections: where the seed matters, and what is below chance."""

from seedwise.render import numbers
from seedwise.report import links
from seedwise.report.blocks import Finding
from seedwise.report.context import Context, defined, grouped
from seedwise.report.sections import hans, slices
from seedwise.results.table import Record
from seedwise.wording import count, listing

_FEWEST_EXAMPLES = 30  # in a smaller slice, a few answers make a wide range
_MOST_NAMED = 3


def _slices(study: Context) -> list[Record]:
    """Every slice that the report shows, with its `column` and `slice`."""
    rows = [row for each in slices.every(study) for row in each.rows]
    for on in dict.fromkeys(row["on"] for row in study.scores):
        if study.is_hans(study.sets[on]):
            subcases = defined(hans.subcases(study, on), "mean")
            rows += [row | {"column": "subcase", "slice": row["subcase"]} for row in subcases]
    return rows


def _named(row: Record) -> str:
    if "failure" in row:  # HANS's names are codes
        return f"{row['slice']} ({row['name'][0].lower()}{row['name'][1:]})"
    return f"“{row['slice']}”"


def _range(row: Record, scale: numbers.Scale = numbers.PERCENT) -> str:
    return f"from {scale.score(row['min'])} to {scale.score(row['max'])}"


def seed(study: Context) -> Finding | None:
    several = [row for row in study.scores if row["seeds"] > 1]
    if not several:
        return None
    lead = f"Where does the seed{' or the prompt' if study.has_prompts else ''} matter?"
    whole = max(several, key=lambda row: row["sd"])
    if whole["min"] == whole["max"]:
        return Finding(lead, [f"On each set, every seed has the same {study.measure}."])
    runs = f"the {whole['seeds']} runs of {study.name(whole)} range {_range(whole, study.scale)}"
    alone = len({row["on"] for row in several}) == 1
    on = study.place(whole)
    first = f"On {on}, {runs}." if alone else f"Most on {on}, where {runs}."
    sentences = {first: links.examples(study, whole["on"], {study.name(whole): "split"})}
    parts = [r for r in _slices(study) if r["seeds"] > 1 and r["examples"] >= _FEWEST_EXAMPLES]
    part = max(parts, key=lambda row: row["sd"], default=None)
    if part and (part["sd"] > whole["sd"] or part["metric"] != whole["metric"]):
        second = (
            f"Among slices, the widest spread is on {part['column']} {_named(part)} of "
            f"{study.place(part)}: {study.name(part)} gets {_range(part)} right."
        )
        sentences[second] = slices.address(study, part, "split")
    return Finding.linked(lead, sentences)


def below_chance(study: Context) -> Finding | None:
    rows = [row for row in _slices(study) if len(study.sets[row["on"]].labels) > 1]
    rows = [row for row in rows if not study.view.is_baseline(study.group(row))]
    if not rows:
        return None
    # A set that has slices of its own is told by them, not again by its labels.
    cuts = grouped(rows, lambda row: (row["on"], row["column"]))
    failing = {key: [r for r in cut if slices.below_chance(study, r)] for key, cut in cuts.items()}
    told: dict[str, tuple[str, list[Record]]] = {}
    for (on, column), below in failing.items():
        if below:
            told.setdefault(on, (column, below))
    sentences: dict[str, str | None] = {}
    for on, (column, below) in list(told.items())[:_MOST_NAMED]:
        worst = min(below, key=lambda row: row["mean"])
        address = slices.address(study, worst, "most-wrong")
        sentences[_below(study, cuts[on, column], below, worst)] = address
    if rest := list(told)[_MOST_NAMED:]:
        sentences[f"There are more in {listing(rest, most=_MOST_NAMED)}."] = None
    none = "No slice shown here has an interval wholly below the accuracy of guessing."
    return Finding.linked("What is below chance?", sentences or {none: None})


def _below(study: Context, cut: list[Record], below: list[Record], worst: Record) -> str:
    on, column, score = study.place(worst), worst["column"], numbers.percent(worst["mean"])
    guess = f"guessing gets {slices.chance(study, worst):.0%}"
    if len(below) == 1:
        return f"On {column} {_named(worst)} of {on}, {study.name(worst)} gets {score}; {guess}."
    kind = column if column in ("label", "subcase") else f"{column} slice"
    total = count(len({row["slice"] for row in cut}), kind)
    (first, own), *others = grouped(below, study.name).items()
    tally = [f"{first} is below chance on {len(own)} of {total}"]
    tally += [f"{name} on {len(rows)}" for name, rows in others]
    if len(tally) > _MOST_NAMED:
        kinds = len({row["slice"] for row in below})
        tally = [f"{len(tally)} models are below chance, on {kinds} of {total} between them"]
    who = f" for {study.name(worst)}" if others else ""
    return f"On {on}, {listing(tally)}. Worst is {_named(worst)}, at {score}{who}; {guess}."
