"""Examples with the seeds' votes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.analysis import agreement
from seedwise.data.pairs import PAIR, SINGLE, core_columns
from seedwise.results import find_caveats, select, slices
from seedwise.results.builder import TableBuilder, names, with_sizes
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Positions, Result, StudyView
from seedwise.tables.predictions import apart, joined

_EXAMPLES = (
    "model recipe train on scoring row id {} label seeds right share_right disagreement prediction"
)


def examples(query: Query, always_wrong: bool = False, top: int | None = None) -> Table:
    """Labelled examples with `votes_<label>`, the most disputed first. `by` adds columns.

    `always_wrong` keeps those that no seed gets right, the most unanimous first. `top` counts
    within each model and set.
    """
    kinds = {info.single for _, info in select.scored(query)} or {False}
    texts = [name for single in sorted(kinds) for name in (SINGLE if single else PAIR)]
    fields = _EXAMPLES.format(" ".join(texts))
    view, by = query.view, [name for name in query.by if name not in ("row", "id", *texts, "label")]
    table = TableBuilder(replace(query, by=by), fields)
    pieces = []
    for group, info in table.selected():
        slices.require_all_runs(view, info, by, "An example's votes come from all runs.")
        result = view.result(group, info)
        table.note(*table.caveats_of(result, named=True))
        if result.empty:
            table.note(f"{group.name} on {info.on}: {find_caveats.undefined(result)[0].text}")
            continue
        if result.seeds == 1:
            table.note(f"{group.name} has one run, so disagreement is undefined.")
        kept = _ranked(result, always_wrong)
        if top is not None and top < len(kept):
            table.note(f"{group.name} on {info.on}: the first {top:,} of {len(kept):,} examples.")
        pieces.append(_votes(view, table, result.of_examples(kept[:top])))
    frame = joined(pieces, with_sizes(view, fields))
    counts = [name for name in frame.columns if name.startswith("votes_") and name not in by]
    frame = frame.astype(dict.fromkeys(counts, "Int64"))
    shown = {"model", "train_rows", "on", "row", *texts, "label", "seeds", "right", "prediction"}
    shown |= {*table.renamed.values(), *(["train"] if frame["train"].notna().any() else [])}
    visible = [name for name in frame.columns if name in shown]
    return Table(frame, table.caveats, visible, verbatim=[*table.renamed.values()])


def _ranked(result: Result, always_wrong: bool) -> Positions:
    right = result.correct.sum(0)
    votes = agreement.votes(result.predicted, len(result.classes))
    accord = np.nan_to_num(agreement.agreement_by_example(votes))
    order = np.lexsort((right, -accord if always_wrong else accord))
    return order[right[order] == 0] if always_wrong else order


def _votes(view: StudyView, table: TableBuilder, part: Result) -> pd.DataFrame:
    votes = agreement.votes(part.predicted, len(part.classes))
    right = part.correct.sum(0)
    rows = view.rows(part.info).iloc[part.rows]
    columns = {
        **names(part),
        **{n: slices.column(view, part.info, n).iloc[part.rows] for n in core_columns(rows)},
        "seeds": part.seeds,
        "right": right,
        "share_right": right / part.seeds,
        "disagreement": 1 - agreement.agreement_by_example(votes),
        "prediction": np.array(part.classes)[
            agreement.plurality(part.predicted, len(part.classes))
        ],
        **{f"votes_{label}": each for label, each in zip(part.classes, votes.T, strict=True)},
    }
    for name in table.by:
        values = slices.column(view, part.info, name).iloc[part.rows]
        columns[apart(table, name, "votes_", part.classes)] = values
    return pd.DataFrame(columns)
