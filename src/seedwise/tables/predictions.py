"""Every run's answer for every row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.errors import SpecError
from seedwise.results import slices
from seedwise.results.builder import (
    TableBuilder,
    factor_fields,
    factor_names,
    free_name,
    names,
    shown_factors,
    with_sizes,
)
from seedwise.results.select import Query
from seedwise.results.table import Record, Table

_PREDICTIONS = "model recipe run train on scoring seed row id label prediction correct"


def predictions(query: Query, seeds: Sequence[int] = ()) -> Table:
    """Every row, labelled or not, with labels and answers as stored. `by` adds columns."""
    view, by = query.view, [name for name in query.by if name not in ("row", "id", "label")]
    table = TableBuilder(replace(query, by=by), _PREDICTIONS)
    pieces, seen = [], set()
    for group, info in table.selected():
        result = view.result(group, info)
        table.note(*table.caveats_of(result, named=True))
        rows = view.rows(info)
        unlabelled = view.gold(info) < 0
        for entry, correct in zip(result.runs, result.correct, strict=True):
            seen.add(entry.seed)
            if seeds and entry.seed not in seeds:
                continue
            stored = view.predictions(entry, info, probabilities=True)
            right = np.zeros(info.rows, dtype=bool)
            right[result.rows] = correct
            columns: Record = {
                **names(result),
                "run": entry.id,
                "seed": pd.array([entry.seed], dtype="Int64").repeat(info.rows),
                **factor_fields(entry),
                **{name: rows[name] for name in ("row", "id", "label")},
                "prediction": pd.Series([*stored.facts.labels, None]).array.take(stored.codes),
                "correct": pd.arrays.BooleanArray(right, unlabelled),
            }
            if stored.probabilities is not None:
                for label, column in zip(stored.facts.labels, stored.probabilities.T, strict=True):
                    columns[f"p_{label}"] = column
            for name in table.by:
                on_runs = slices.cuts_runs(view, info, [name])
                value = (
                    slices.of_run(view, entry, name) if on_runs else slices.column(view, info, name)
                )
                columns[apart(table, name, "p_", stored.facts.labels)] = value
            pieces.append(pd.DataFrame(columns))
    if absent := [seed for seed in seeds if seed not in seen]:
        raise SpecError(f"No selected run has seed {absent[0]}. `scores --per-seed` lists them.")
    frame = joined(pieces, with_sizes(view, _PREDICTIONS))
    hidden = ["recipe", "run", "scoring"]
    if "prompt" in factor_names(view):
        frame = frame.astype({"prompt": "Int64"} if "prompt" in frame else {})
        hidden += [name for name in ("factor", "level") if name not in shown_factors(view)]
    shown = [name for name in frame.columns if name not in hidden]
    return Table(frame, table.caveats, shown, verbatim=[*table.renamed.values()])


def apart(table: TableBuilder, name: str, prefix: str, labels: Sequence[str]) -> str:
    """A user's column, kept apart from the fields that are named after labels."""
    taken = factor_names(table.view).split()
    return free_name(table.renamed[name], [*taken, *(prefix + label for label in labels)])


def joined(pieces: list[pd.DataFrame], fields: str) -> pd.DataFrame:
    frame = pd.concat(pieces, ignore_index=True) if pieces else pd.DataFrame(columns=fields.split())
    frame = frame.astype({"train_rows": "Int64"} if "train_rows" in fields.split() else {})
    return frame[list(dict.fromkeys([*fields.split(), *frame.columns]))]
