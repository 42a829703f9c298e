"""HANS at each of its levels, with what the subcases mean."""

import math
from dataclasses import replace
from typing import Literal

from seedwise.analysis import intervals
from seedwise.analysis.hans import SUBCASES
from seedwise.errors import SpecError
from seedwise.results import find_caveats, select, slices
from seedwise.results.builder import NAMES, TableBuilder
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Result, StudyView
from seedwise.tables import agreement, scores

Level = Literal["total", "cells", "subcases", "templates", "words"]
LEVELS: dict[Level, tuple[str, ...]] = {
    "total": (),
    "cells": ("heuristic", "label"),
    "subcases": ("heuristic", "label", "subcase"),
    "templates": ("heuristic", "label", "subcase", "template"),
    "words": ("heuristic", "label", "subcase", "deciding_word"),
}
_BY_TEMPLATE = "template_ci_low template_ci_high"
_SHOWN = {
    "total": f"seeds mean sd ci_low ci_high {_BY_TEMPLATE}",
    "cells": f"heuristic label mean sd ci_low ci_high {_BY_TEMPLATE}",
    "subcases": "subcase name mean sd min max",
    "templates": "subcase template mean sd min max",
    "words": "subcase deciding_word examples mean sd ci_low ci_high",
}
_ORDER = {subcase: place for place, subcase in enumerate(SUBCASES)}
_HEURISTICS = ("lexical_overlap", "subsequence", "constituent")


def hans(query: Query, level: Level = "cells") -> Table:
    view, by = query.view, LEVELS[level]
    detailed = "subcase" in by
    name, last = ("name", "example failure") if detailed else ("", _BY_TEMPLATE)
    table = TableBuilder(
        replace(query, by=by), f"{NAMES} {name} {scores.SUMMARY} {agreement.MEASURES} {last}"
    )
    scored = [(group, info) for group, info in select.scored(query) if slices.is_hans(view, info)]
    if not scored:
        raise SpecError(
            "No selected run has predictions on HANS. See `seedwise evaluate --on hans`."
        )
    for group, info in scored:
        whole = view.result(group, info)
        notes = table.caveats_of(whole)
        for keys, part in sorted(slices.parts(whole, by), key=lambda cut: _place(cut[0])):
            if level == "words" and keys["deciding_word"] is None:
                continue
            record, reasons = scores.summary(part, query)
            measures, undefined = agreement.summary(part)
            record |= measures
            record |= _described(view, part, keys) if detailed else _by_template(part)
            if detailed and undefined:  # common near the ceiling, and not shown to people
                table.note("Where agreement is undefined, `seedwise agreement --by` says why.")
            undefined = [] if detailed or part.seeds == 1 else undefined
            table.add(record, keys, [*find_caveats.undefined(part), *reasons, *undefined, *notes])
    scores.describe_intervals(table, templates=False)
    if not detailed:
        table.note("The template interval counts the rows of one template as one draw.")
    shown = _SHOWN[level]
    built = table.build(f"model on {shown}")
    hidden = {*by, "scoring"} - set(shown.split())
    return replace(built, shown=[name for name in built.shown or () if name not in hidden])


def _place(keys: Record) -> tuple[int, int]:
    """The order of the HANS paper's tables."""
    heuristic = keys.get("heuristic")
    return (*_HEURISTICS, heuristic).index(heuristic), _ORDER.get(keys.get("subcase", ""), 0)


def _described(view: StudyView, part: Result, keys: Record) -> Record:
    subcase = SUBCASES[keys["subcase"]]
    example = None
    if part.examples:
        row = view.rows(part.info).iloc[part.rows[0]]
        example = f"{row['premise']} / {row['hypothesis']}"
    return {"name": subcase.name, "example": example, "failure": subcase.failure}


def _by_template(part: Result) -> dict[str, float]:
    low = high = math.nan
    if not part.empty:
        low, high = intervals.interval(slices.estimate(part, Query(part.view, cluster="template")))
    return {"template_ci_low": low, "template_ci_high": high}
