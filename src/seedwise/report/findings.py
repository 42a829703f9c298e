"""The findings that draw on slices: where the seed matters, weak slices, and HANS's shortcuts."""

from seedwise.metrics.accuracy import ACCURACY
from seedwise.render import numbers
from seedwise.render.numbers import PERCENT
from seedwise.report import links
from seedwise.report.blocks import Finding
from seedwise.report.context import Context
from seedwise.report.notation import ReportNotation
from seedwise.report.sections import hans, slices
from seedwise.results import seed_advice
from seedwise.results.find_caveats import ENOUGH_SEEDS
from seedwise.results.health import run_health
from seedwise.results.slices import is_hans
from seedwise.results.table import Record, grouped
from seedwise.wording import count, listing

_MIN_EXAMPLES = 30  # in a smaller slice, a few answers make a wide range
_LARGE_GAP = 0.05  # a slice this far below its whole set calls for a next step
_MAX_NAMED = 3
Sentences = dict[str, str | None]  # each with its link to examples


def _slice_records(study: Context) -> list[Record]:
    """Return the records of the section on slices, which have the fields `column` and `slice`."""
    return [row for sliced in slices.score_slices(study) for row in sliced.rows]


def _hans_sets(study: Context) -> list[str]:
    scored = dict.fromkeys(row["on"] for row in study.scores)
    return [on for on in scored if is_hans(study.view, study.sets[on])]


def _subcase_records(study: Context) -> list[Record]:
    """Return the records of HANS's subcases, with the added fields `column` and `slice`."""
    return [
        row | {"column": "subcase", "slice": row["subcase"]}
        for on in _hans_sets(study)
        for row in hans.scores_at(study, on, "subcases").records_with("mean")
    ]


def _slice_name(row: Record) -> str:
    if "failure" in row:  # HANS's names are codes
        return f"{row['slice']} ({row['name'][0].lower()}{row['name'][1:]})"
    return f"“{row['slice']}”"


def _slice_place(study: Context, row: Record) -> str:
    return f"{row['column']} {_slice_name(row)} of {study.set_in_words(row)}"


def _range(row: Record, scale: numbers.Scale = PERCENT) -> str:
    """Describe the lowest and highest score of a run, as "from 80.1% to 82.3%"."""
    return f"from {scale.score(row['min'])} to {scale.score(row['max'])}"


def seed_spread(study: Context) -> Finding:
    """Name the set and the slice on which the runs of the main models differ most."""
    sources = listing((f"the {noun}" for noun in ("seed", *study.prompt_nouns)), "or")
    question = f"Where does {sources} matter?"
    multi_run = [row for row in study.scores if row["seeds"] > 1]
    by_model = grouped(study.subjects.main(multi_run), study.row_name)
    if not by_model:
        return Finding(question, study.subjects.why_none(multi_run))
    widest = [max(rows, key=lambda row: row["sd"]) for rows in by_model.values()]
    sentences: Sentences = dict.fromkeys(study.subjects.why_not_best(multi_run, "has only one run"))
    for row in widest:
        name = study.row_name(row)
        address = links.examples(study, row["on"], {name: "split"})
        sentences[_describe_spread(study, row, len(by_model[name]))] = address
    if part := _widest_slice(study, widest[0]):
        text = (
            f"Among slices, the widest spread of {study.row_name(part)} is on "
            f"{_slice_place(study, part)}, where a run gets {_range(part)} right."
        )
        sentences[text] = slices.examples_link(study, part, "split")
    return Finding.linked(question, sentences, _seeds_to_add(study, widest[0]))


def _describe_spread(study: Context, row: Record, sets: int) -> str:
    """Give the range of a model's runs on the one of its `sets` where their SD is largest."""
    runs, on = f"{row['seeds']} runs of {study.row_name(row)}", study.set_in_words(row)
    if row["min"] == row["max"]:
        return f"On {'each set' if sets > 1 else on}, all {runs} have the same {study.measure}."
    spread = _range(row, study.scale)
    text = f"On {on}, the {runs} range {spread}."
    if sets > 1:
        text = f"The {runs} differ most on {on}, where they range {spread}."
    collapsed = row["collapsed"]
    return f"{text} Of these runs, {collapsed} collapsed." if collapsed else text


def _widest_slice(study: Context, whole: Record) -> Record | None:
    """Return the slice on which a model's runs differ most, unless they differ more on `whole`."""
    parts = [
        row
        for row in (*_slice_records(study), *_subcase_records(study))
        if study.group(row) is study.group(whole) and row["examples"] >= _MIN_EXAMPLES and row["sd"]
    ]
    part = max(parts, key=lambda row: row["sd"], default=None)
    return (
        part if part and (part["sd"] > whole["sd"] or part["metric"] != whole["metric"]) else None
    )


def _seeds_to_add(study: Context, row: Record) -> str:
    result, name = study.result(row), study.row_name(row)
    if row["min"] == row["max"] or result.factors or result.group.is_prompted:
        return ""
    if run_health(study.view, result.group).failed:
        return f"Some runs of {name} did not learn. Fix that first: see this section's warnings."
    seeds, margin = seed_advice.seeds_for_margin(result, row["sd"]) or (0, 0.0)
    if seeds >= ENOUGH_SEEDS:
        return (
            f"Use about {seeds} seeds to know the mean of {name} on the rows of "
            f"{study.set_in_words(row)} to within {ReportNotation(study).gap(margin)}."
        )
    if row["seeds"] < ENOUGH_SEEDS:
        return (
            f"Use at least {ENOUGH_SEEDS} seeds, since {row['seeds']} are too few to estimate the "
            "spread."
        )
    return ""


def weak_slices(study: Context) -> Finding:
    """Name the main models' slices that are below chance, or else their weakest slice."""
    question, rows = "Which kinds of example go wrong?", _slice_records(study)
    by_model = grouped(study.subjects.main(rows), study.row_name)
    if not by_model:
        return Finding(question, study.subjects.why_none(rows))
    sentences: Sentences = {}
    for model_rows in by_model.values():
        sentences |= _below_chance(study, model_rows) or _weakest(study, model_rows)
    name, best_rows = next(iter(by_model.items()))
    weakest = _lowest(_large_if_any(best_rows))
    is_weak = any(slices.is_below_chance(study, row) for row in best_rows) or (
        weakest["ci_high"] is not None
        and weakest["ci_high"] < _set_accuracy(study, weakest) - _LARGE_GAP
    )
    remedy = (
        "a trained model" if study.group(weakest).is_prompted else "more training rows like them"
    )
    step = (
        f"Read the examples that {name} gets wrong there. If their labels are right, try {remedy}."
    )
    return Finding.linked(question, sentences, step if is_weak else "")


def _large_if_any(rows: list[Record]) -> list[Record]:
    """Return the slices that are large enough to judge, or all if none or only one is."""
    large = [row for row in rows if row["examples"] >= _MIN_EXAMPLES]
    return large if len(large) > 1 else rows


def _lowest(rows: list[Record]) -> Record:
    """Return the slice with the lowest accuracy. Of several such slices, return the largest."""
    return min(rows, key=lambda row: (round(row["mean"], 12), -row["examples"]))


def _set_accuracy(study: Context, row: Record) -> float:
    return study.result(row).mean(ACCURACY)


def _weakest(study: Context, rows: list[Record]) -> Sentences:
    """Name the slice on which one model is least accurate."""
    judged, name = _large_if_any(rows), study.row_name(rows[0])
    worst = _lowest(judged)
    among = count(len(judged), "slice")
    among += f" with {_MIN_EXAMPLES} rows or more" if len(judged) < len(rows) else ""
    ties = sum(abs(row["mean"] - worst["mean"]) < 1e-12 for row in judged) - 1
    score = PERCENT.score(worst["mean"])
    if ties == len(judged) - 1:
        return {f"{name} has {score} accuracy on {'each of ' if ties else ''}the {among}.": None}
    text = (
        f"Of the {among}, {name} is least accurate on {_slice_place(study, worst)}: {score} of "
        f"{count(worst['examples'], 'row')}, against {PERCENT.score(_set_accuracy(study, worst))} "
        "on the whole set."
    )
    text += f" It is as low on {count(ties, 'other slice')}." if ties else ""
    return {text: slices.examples_link(study, worst, "most-wrong")}


def _below_chance(study: Context, rows: list[Record]) -> Sentences:
    """Name one model's slices whose whole interval is below the accuracy of guessing."""
    worst_and_text = []
    for set_rows in grouped(rows, lambda row: row["on"]).values():
        if not (failing := [row for row in set_rows if slices.is_below_chance(study, row)]):
            continue
        # Only a set's first failing column is reported, so its labels do not repeat its slices.
        column = failing[0]["column"]
        below = [row for row in failing if row["column"] == column]
        total = sum(row["column"] == column for row in set_rows)
        worst_and_text.append((_lowest(below), _describe_below_chance(study, below, total)))
    worst_and_text.sort(key=lambda item: item[0]["mean"])
    sentences: Sentences = {
        text: slices.examples_link(study, worst, "most-wrong")
        for worst, text in worst_and_text[:_MAX_NAMED]
    }
    if rest := [worst["on"] for worst, _ in worst_and_text[_MAX_NAMED:]]:
        sets = listing(rest, most=_MAX_NAMED)
        sentences[f"{study.row_name(rows[0])} is also below chance on slices of {sets}."] = None
    return sentences


def _describe_below_chance(study: Context, below: list[Record], total: int) -> str:
    """Describe one model's slices that are below chance, out of a column's `total` slices."""
    worst = _lowest(below)
    name, column, score = study.row_name(worst), worst["column"], PERCENT.score(worst["mean"])
    guess = f"guessing gets {slices.chance(study, worst):.0%}"
    if len(below) == 1:
        return f"On {_slice_place(study, worst)}, {name} gets {score}; {guess}."
    kind = column if column in ("label", "subcase") else f"{column} slice"
    return (
        f"On {study.set_in_words(worst)}, {name} is below chance on {len(below)} of "
        f"{count(total, kind)}. The worst is {_slice_name(worst)}, at {score}; {guess}."
    )


def shortcuts(study: Context) -> Finding:
    """Say which of HANS's shortcuts the main models take, and which subcases they fail."""
    question, on = "Does the model take shortcuts?", _hans_sets(study)[0]
    cells = hans.scores_at(study, on, "cells").records_with("mean")
    by_model = grouped(study.subjects.main(cells), study.group)
    if not by_model:
        return Finding(question, study.subjects.why_none(cells))
    sentences: Sentences = {}
    subcases = grouped((row for row in _subcase_records(study) if row["on"] == on), study.group)
    for group, rows in by_model.items():
        sentences[_describe_shortcuts(study, rows)] = None
        sentences |= _below_chance(study, subcases[group])
    best, rows = next(iter(by_model.items()))
    step = (
        "Add training rows on which these shortcuts give the wrong answer, with `extra_train`, and "
        "compare the two models. Do not take those rows from the set that you score on."
    )
    can_retrain = best.condition.origin == "trained" and _taken_shortcuts(study, rows)
    return Finding.linked(question, sentences, step if can_retrain else "")


def _taken_shortcuts(study: Context, cells: list[Record]) -> list[Record]:
    """Return the non-entailed halves that are below chance, where the entailed half is above."""
    above = {
        row["heuristic"]
        for row in cells
        if row["label"] == "entailment" and (row["ci_low"] or 0) > slices.chance(study, row)
    }
    return [
        row
        for row in cells
        if row["label"] != "entailment"
        and row["heuristic"] in above
        and slices.is_below_chance(study, row)
    ]


def _describe_shortcuts(study: Context, cells: list[Record]) -> str:
    def heuristic(row: Record) -> str:
        return str(row["heuristic"]).replace("_", " ")

    name, on = study.row_name(cells[0]), cells[0]["on"]
    if taken := _taken_shortcuts(study, cells):
        return (
            f"On {on}, {name} answers as if it took the {listing(map(heuristic, taken))} "
            f"shortcut{'s' if taken[1:] else ''}: it is above chance on the entailed half, and "
            f"gets {listing(PERCENT.score(row['mean']) for row in taken)} on the non-entailed "
            "half."
        )
    worst = _lowest(cells)
    return (
        f"On {on}, there is no clear evidence that {name} takes a shortcut. Its lowest accuracy on "
        f"a group is {PERCENT.score(worst['mean'])}, for {heuristic(worst)} with {worst['label']}."
    )
