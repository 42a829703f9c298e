"""The findings that draw on several sections: where the seed matters, and what is below chance."""

from seedwise.errors import listing
from seedwise.report import words
from seedwise.report.content import Finding, Record
from seedwise.report.material import Material, defined, grouped
from seedwise.report.sections import hans, slices
from seedwise.tables.sheet import count

_FEWEST_EXAMPLES = 30  # in a smaller slice, a few answers make a wide range
_MOST_NAMED = 3


def _slices(study: Material) -> list[Record]:
    """Every slice that the report shows, with its `column` and `slice`."""
    rows = [r | {"column": each.column} for each in slices.every(study) for r in each.rows]
    for on in dict.fromkeys(row["on"] for row in study.scores):
        if study.is_hans(study.sets[on]):
            subcases = defined(hans.subcases(study, on), "mean")
            rows += [row | {"column": "subcase", "slice": row["subcase"]} for row in subcases]
    return rows


def _quoted(row: Record) -> str:
    meaning = f" ({row['name'][0].lower()}{row['name'][1:]})" if "failure" in row else ""
    return f"“{row['slice']}”{meaning}"


def _range(row: Record) -> str:
    return f"from {words.percent(row['min'])} to {words.percent(row['max'])}"


def seed(study: Material) -> Finding | None:
    several = [row for row in study.scores if row["seeds"] > 1]
    if not several:
        return None
    lead, whole = "Where does the seed matter?", max(several, key=lambda row: row["sd"])
    if whole["min"] == whole["max"]:
        return Finding(lead, [f"On each set, every seed has the same {study.measure}."])
    sentences = [
        f"{'Most on' if len({row['on'] for row in several}) > 1 else 'On'} {whole['on']}, "
        f"{'where ' * (len({row['on'] for row in several}) > 1)}the {whole['seeds']} runs of "
        f"{study.name(whole)} range {_range(whole)}."
    ]
    parts = [r for r in _slices(study) if r["seeds"] > 1 and r["examples"] >= _FEWEST_EXAMPLES]
    part = max(parts, key=lambda row: row["sd"], default=None)
    if part and part["sd"] > whole["sd"]:
        sentences.append(
            f"Among slices, the widest spread is on {part['column']} {_quoted(part)} of "
            f"{part['on']}: {study.name(part)} gets {_range(part)} right."
        )
    return Finding(lead, sentences)


def below_chance(study: Material) -> Finding | None:
    rows = [row for row in _slices(study) if len(study.sets[row["on"]].labels) > 1]
    if not rows:
        return None
    # A set that has slices of its own is told by them, not again by its labels.
    cuts = grouped(rows, lambda row: (row["on"], row["column"]))
    failing = {key: [r for r in cut if slices.below_chance(study, r)] for key, cut in cuts.items()}
    told: dict[str, tuple[str, list[Record]]] = {}
    for (on, column), below in failing.items():
        if below:
            told.setdefault(on, (column, below))
    sentences = []
    for on, (column, below) in list(told.items())[:_MOST_NAMED]:
        worst, total = (
            min(below, key=lambda row: row["mean"]),
            len({r["slice"] for r in cuts[on, column]}),
        )
        by_model = grouped(below, study.name)
        tally = listing(
            (f"{name} on {len(own)}" for name, own in by_model.items()), most=_MOST_NAMED
        )
        kind = column if column in ("label", "subcase") else f"{column} slice"
        who = f" for {study.name(worst)}" * (len(by_model) > 1)
        sentences.append(
            f"Of the {count(total, kind)} of {on}: {tally}. "
            f"{'Worst is' if len(below) > 1 else 'It is'} {_quoted(worst)}, at "
            f"{words.percent(worst['mean'])}{who}; guessing gets {slices.chance(study, worst):.0%}."
        )
    if rest := list(told)[_MOST_NAMED:]:
        sentences.append(f"There are more in {listing(rest, most=_MOST_NAMED)}.")
    none = ["No slice's interval lies wholly below the accuracy of guessing."]
    return Finding("What is below chance?", sentences or none)
