"""`--baseline`: every model against one, with the verdicts of `seedwise table --baseline`."""

import math

from seedwise.errors import SpecError
from seedwise.report.blocks import Finding
from seedwise.report.context import Context, grouped
from seedwise.report.sections import contests
from seedwise.report.sections.contests import MOST_SENTENCES, Contest
from seedwise.results import select
from seedwise.results.comparisons import Comparison
from seedwise.results.table import Record
from seedwise.tables import compare
from seedwise.wording import count, listing

_MOST_NAMED = 3  # sets or models in a list


def pairs(study: Context) -> list[Comparison]:
    """Each group as A, and the baseline that was trained like it as B."""
    view = study.view
    scored = [(group, info) for group, info in select.scored(study.query) if info.labelled]
    matches: list[compare.Match] = []
    for group, info in (each for each in scored if each[0] not in study.bases):
        rivals = [base for _, base in compare.matched([group], study.bases)]
        if len(rivals) == 1 and view.concerns(rivals[0], info):
            matches.append(((group, info), (rivals[0], info)))
    two_way = {i.snapshot for g, i in scored if view.result(g, i).scoring == "two-way"}
    options = compare.CompareOptions(two_way=frozenset(two_way))
    found = compare.judged(compare.builder(study.query, options), matches, options)
    if all(math.isnan(each.found.value) for each in found):
        cure = "Name another, or leave --baseline out."
        if len(study.bases) > 1:
            cure = f"Name one of {listing(group.name for group in study.bases)}."
        raise SpecError(
            f"--baseline {study.baseline}: no other model has a result to set against it. {cure}"
        )
    return found


def every(study: Context, rows: list[Record]) -> list[Contest]:
    """One for each set and each of the baseline's training sets. The baseline is `a`."""
    found = grouped(study.by_set(rows), lambda row: (row["on"], row["train_b"]))
    return [
        Contest(on, train if len(study.bases) > 1 else None, True, [*map(contests.turned, own)])
        for (on, train), own in found.items()
    ]


def finding(study: Context, every: list[Contest]) -> Finding:
    question = f"What beats {study.baseline}?"
    rows = [contests.turned(row) | {"place": each.place} for each in every for row in each.rows]
    if len(rows) <= MOST_SENTENCES:
        told = {
            contests.sentence(study, row, row["place"], contests.name(study, row, "b")): row
            for row in rows
        }
        return Finding.linked(question, {s: contests.address(study, r) for s, r in told.items()})
    models = grouped(rows, lambda row: contests.name(study, row, "a"))
    gains = {
        name: sum(contests.lead(study, r) for r in own) / len(own) for name, own in models.items()
    }
    best = sorted(models, key=lambda name: -gains[name])
    clear = [name for name in best if any(r["verdict"] != "inconclusive" for r in models[name])]
    sentences = [_tally(study, name, models[name]) for name in clear[:MOST_SENTENCES]]
    if rest := len(clear) - len(sentences):
        sentences.append(f"The table has verdicts for {count(rest, 'more model')}.")
    if unclear := [name for name in best if name not in clear]:
        names = listing(unclear, most=_MOST_NAMED)
        sentences.append(f"For {names}, every gap may be noise.")
    if all(row["verdict"] != "better" for row in rows):
        sentences.insert(0, "No model is shown to.")
    if any(contests.single(study, row) for row in rows):
        sentences.append(contests.ONE_RUN)
    return Finding(question, sentences)


def _tally(study: Context, name: str, rows: list[Record]) -> str:
    def where(row: Record) -> str:
        gap = study.scale.number(abs(row["difference"])) + study.scale.points
        return f"{row['place']} (by {gap}{', two-way' if study.merged(row) else ''})"

    verdicts = grouped(rows, lambda row: str(row["verdict"]))
    parts = [
        f"{verdict} on {listing(map(where, verdicts[verdict]), most=_MOST_NAMED)}"
        for verdict in ("better", "worse", "equivalent")
        if verdict in verdicts
    ]
    unclear = [row["place"] for row in verdicts.get("inconclusive", ())]
    rest = f" On {listing(unclear, most=_MOST_NAMED)}, the gap may be noise." if unclear else ""
    return f"{name} is {', and '.join(parts)}.{rest}"
