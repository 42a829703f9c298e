"""Every run's answer for every row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.data.pairs import shown_labels
from seedwise.errors import SpecError
from seedwise.results import fields, slices
from seedwise.results.axes import fields_for_study, result_axes, run_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import FLAG, NUMBER, Field
from seedwise.results.row_tables import by_field, label_fields, row_table
from seedwise.results.select import Query
from seedwise.results.table import Record, Table

_LEADING = [
    fields.MODEL,
    fields.RECIPE,
    fields.RUN,
    *fields.shown(fields.TRAIN, fields.TRAIN_ROWS),
    fields.ON,
    fields.SCORING,
    fields.SEED,
    fields.ROW,
    fields.ID,
    fields.LABEL,
    fields.PREDICTION.meaning_here("The predicted class, before any two-way merging"),
    Field(
        "correct",
        "Correct",
        FLAG,
        "Whether the prediction is right. Null for an unlabelled or out-of-scope row",
    ),
]
_FACTORS = fields.shown(*fields.FACTORS)
_PROBABILITY = Field("p_<label>", "Probability", NUMBER, "The label's probability, where known")
FIELDS = [*_LEADING, *_FACTORS, _PROBABILITY]


def predictions(query: Query, seeds: Sequence[int] = ()) -> Table:
    """List every row, labelled or not, with labels and answers as stored. `by` adds columns."""
    view, by = query.view, [name for name in query.by if name not in ("row", "id", "label")]
    table = TableBuilder(replace(query, by=by), _LEADING)
    frames, seen_seeds, others = [], set(), fields_for_study(view, _FACTORS)
    for group, info in table.selected():
        result = view.result(group, info)
        table.note(*table.collect_caveats(result, named=True))
        rows, is_unlabelled = view.rows(info), view.gold(info) < 0
        for run, correct in zip(result.runs, result.correct, strict=True):
            seen_seeds.add(run.seed)
            if seeds and run.seed not in seeds:
                continue
            stored = view.predictions(run, info, probabilities=True)
            is_right = np.zeros(info.rows, dtype=bool)
            is_right[result.rows] = correct
            columns: Record = {
                **result_axes(result),
                **run_axes(run),
                "seed": pd.array([run.seed], dtype="Int64").repeat(info.rows),
                **{name: rows[name] for name in ("row", "id")},
                "label": shown_labels(rows, info.out_of_scope),
                "prediction": pd.Series([*stored.facts.labels, None]).array.take(stored.codes),
                "correct": pd.arrays.BooleanArray(is_right, is_unlabelled),
            }
            per_label = label_fields(_PROBABILITY, stored.facts.labels)
            if stored.probabilities is not None:
                columns |= zip(fields.names_of(per_label), stored.probabilities.T, strict=True)
            for column in table.by:
                others.append(field := by_field(table, column, per_label))
                if slices.first_run_column(view, info, [column]):
                    columns[field.name] = slices.run_value(view, run, column)
                else:
                    columns[field.name] = slices.column(view, info, column)
            others += per_label
            frames.append(pd.DataFrame(columns))
    if absent := [seed for seed in seeds if seed not in seen_seeds]:
        raise SpecError(
            f"No selected run has seed {absent[0]}. `scores --per-seed` lists the seeds."
        )
    return row_table(frames, fields_for_study(view, _LEADING), others, table.caveats)
