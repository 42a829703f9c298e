"""Examples with the seeds' votes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.analysis import agreement
from seedwise.data.pairs import PAIR, SINGLE, core_columns
from seedwise.results import fields, find_caveats, select, slices
from seedwise.results.axes import fields_for_study, result_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import COUNT, SHARE, Field
from seedwise.results.row_tables import by_field, label_fields, row_table
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Positions, Result

_LEADING = [
    *fields.RESULT,
    fields.ROW,
    fields.ID.hidden,
    *fields.TEXTS,
    fields.LABEL,
    fields.SEEDS,
    Field("right", "Right", COUNT, "The number of runs that are right"),
    Field("share_right", "Right (%)", SHARE, "The share of runs that are right").hidden,
    Field(
        "disagreement", "Disagreement", SHARE, "The share of pairs of runs whose answers differ"
    ).hidden,
    fields.PREDICTION.meaning_here("The runs' most common answer"),
]
_VOTES = Field("votes_<label>", "Votes", COUNT, "The number of runs that give this answer").hidden
FIELDS = [*_LEADING, _VOTES]


def examples(query: Query, always_wrong: bool = False, top: int | None = None) -> Table:
    """List labelled examples with the seeds' votes, the most disputed first. `by` adds columns.

    `always_wrong` keeps those that no seed gets right, the most unanimous first. `top` counts
    within each model and set.
    """
    kinds = {info.single for _, info in select.scored(query)} or {False}
    texts = [name for single in kinds for name in (SINGLE if single else PAIR)]
    view, by = query.view, [name for name in query.by if name not in ("row", "id", *texts, "label")]
    leading = fields_for_study(view, fields.with_texts(_LEADING, texts))
    table = TableBuilder(replace(query, by=by), leading)
    frames, others = [], []
    for group, info in table.selected():
        slices.require_all_runs(
            view, info, by, "An example's votes need all runs of a model together."
        )
        result = view.result(group, info)
        table.note(*table.collect_caveats(result, named=True))
        if result.empty:
            table.note(f"{group.name} on {info.on}: {find_caveats.why_empty(result)[0].text}")
            continue
        if result.seeds == 1:
            table.note(f"{group.name} has one run, so disagreement is undefined.")
        kept = _positions_to_list(result, always_wrong)
        if top is not None and top < len(kept):
            table.note(f"{group.name} on {info.on}: the first {top:,} of {len(kept):,} examples.")
        part = result.take_examples(kept[:top])
        vote_fields = label_fields(_VOTES, part.classes)
        by_fields = {column: by_field(table, column, vote_fields) for column in table.by}
        frames.append(_frame(part, vote_fields, by_fields))
        others += [*vote_fields, *by_fields.values()]
    return row_table(frames, leading, others, table.caveats)


def _positions_to_list(result: Result, always_wrong: bool) -> Positions:
    """Return the positions of the examples to list, in their order."""
    right = result.correct.sum(0)
    votes = agreement.votes(result.predicted, len(result.classes))
    unanimity = np.nan_to_num(agreement.agreement_by_example(votes))
    order = np.lexsort((right, -unanimity if always_wrong else unanimity))
    return order[right[order] == 0] if always_wrong else order


def _frame(part: Result, vote_fields: list[Field], by_fields: dict[str, Field]) -> pd.DataFrame:
    """Return a row for each example, with its texts, label and votes."""
    votes = agreement.votes(part.predicted, len(part.classes))
    view, right = part.view, part.correct.sum(0)
    rows = view.rows(part.info).iloc[part.rows]
    columns = {
        **result_axes(part),
        **{n: slices.column(view, part.info, n).iloc[part.rows] for n in core_columns(rows)},
        "seeds": part.seeds,
        "right": right,
        "share_right": right / part.seeds,
        "disagreement": 1 - agreement.agreement_by_example(votes),
        "prediction": np.array(part.classes)[
            agreement.plurality(part.predicted, len(part.classes))
        ],
        **dict(zip(fields.names_of(vote_fields), votes.T, strict=True)),
    }
    for column, field in by_fields.items():
        columns[field.name] = slices.column(view, part.info, column).iloc[part.rows]
    return pd.DataFrame(columns)
