"""HANS at each of its levels, with what the subcases mean."""

from dataclasses import replace
from typing import Literal

from seedwise.analysis import intervals
from seedwise.analysis.hans import SUBCASES
from seedwise.errors import SpecError
from seedwise.results import fields, find_caveats, select, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import TEXT, Field
from seedwise.results.score_summary import (
    SCORE_FIELDS,
    note_intervals,
    summarise_agreement,
    summarise_score,
)
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Result

Level = Literal["total", "cells", "subcases", "templates", "words"]
LEVELS: dict[Level, tuple[str, ...]] = {
    "total": (),
    "cells": ("heuristic", "label"),
    "subcases": ("heuristic", "label", "subcase"),
    "templates": ("heuristic", "label", "subcase", "template"),
    "words": ("heuristic", "label", "subcase", "deciding_word"),
}
_MEASURES = fields.hidden(*SCORE_FIELDS, *fields.AGREEMENT)
_BY_TEMPLATE = fields.interval(
    "The 95% interval of `mean`, clustered by template", of="template", heading="By template"
)
FIELDS = [*fields.RESULT, *_MEASURES, *_BY_TEMPLATE]
SUBCASE_FIELDS = [
    *fields.RESULT,
    Field("name", "Meaning", TEXT, "The subcase, in words").hidden,
    *_MEASURES,
    Field("example", "Example", TEXT, "One of the subcase's pairs").hidden,
    Field("failure", "Failure", TEXT, "What a failure on the subcase says about the model").hidden,
]
_SHOWN = {  # besides the model, the set, `mean` and `sd`
    "total": ["seeds", "ci_low", "ci_high"],
    "cells": ["heuristic", "label", "ci_low", "ci_high"],
    "subcases": ["subcase", "name", "min", "max"],
    "templates": ["subcase", "template", "min", "max"],
    "words": ["subcase", "deciding_word", "examples", "ci_low", "ci_high"],
}
_ORDER = {subcase: place for place, subcase in enumerate(SUBCASES)}
_HEURISTICS = ("lexical_overlap", "subsequence", "constituent")


def hans(query: Query, level: Level = "cells") -> Table:
    """Return the scores on HANS at one level of detail."""
    view, by = query.view, LEVELS[level]
    has_subcases = "subcase" in by
    table = TableBuilder(replace(query, by=by), SUBCASE_FIELDS if has_subcases else FIELDS)
    scored = [(group, info) for group, info in select.scored(query) if slices.is_hans(view, info)]
    if not scored:
        raise SpecError(
            "No selected run has predictions on HANS. Add them with `seedwise evaluate --on hans`."
        )
    for group, info in scored:
        whole = view.result(group, info)
        notes = table.collect_caveats(whole)
        for keys, part in sorted(slices.parts(whole, by), key=lambda item: _hans_sort_key(item[0])):
            if level == "words" and keys["deciding_word"] is None:
                continue
            record, reasons = summarise_score(part, query)
            measures, undefined = summarise_agreement(part)
            record |= measures
            record |= _describe_subcase(part, keys) if has_subcases else _template_interval(part)
            if has_subcases and undefined:  # common near the ceiling, and not shown to people
                table.note(
                    "JSON and CSV also have intervals and agreement. Where agreement is undefined, "
                    "`seedwise agreement --by` says why."
                )
            undefined = [] if has_subcases or part.seeds == 1 else undefined
            reasons = [*find_caveats.why_empty(part), *reasons, *undefined, *notes]
            table.add_result(part, record, keys, reasons)
    note_intervals(table, templates=False)
    if not has_subcases:
        table.note(
            "The template interval is clustered by template, so it also allows for other sentence "
            "templates."
        )
    shown = ["mean", "sd", *_SHOWN[level]]
    return table.build(shown, hide={*by, "scoring"} - set(shown))


def _hans_sort_key(keys: Record) -> tuple[int, int]:
    """Return a sort key that orders heuristics and subcases as the HANS paper does."""
    heuristic = keys.get("heuristic")
    return (*_HEURISTICS, heuristic).index(heuristic), _ORDER.get(keys.get("subcase", ""), 0)


def _describe_subcase(part: Result, keys: Record) -> Record:
    subcase = SUBCASES[keys["subcase"]]
    example = None
    if part.examples:
        row = part.view.rows(part.info).iloc[part.rows[0]]
        example = f"{row['premise']} / {row['hypothesis']}"
    return {"name": subcase.name, "example": example, "failure": subcase.failure}


def _template_interval(part: Result) -> dict[str, float]:
    if part.empty:
        return {}
    low, high = intervals.interval(slices.estimate(part, Query(part.view, cluster="template")))
    return {"template_ci_low": low, "template_ci_high": high}
