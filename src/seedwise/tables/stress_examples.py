"""The rows whose answer flips under a stress test, with both texts."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.data.pairs import PAIR, SINGLE, core_columns, text_columns
from seedwise.results import fields, slices
from seedwise.results.axes import fields_for_study, result_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import SHARE, TEXT, Field
from seedwise.results.row_tables import by_field, row_table
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result
from seedwise.tables import stress
from seedwise.wording import count

_ANSWERS = "The answers before and after the edit (the most common flip, if runs differ)"
_EDITED = [
    Field(f"edited_{f.name}", f"Edited {f.name}", TEXT, "The text after the edit")
    for f in fields.TEXTS
]
FIELDS = [
    *fields.RESULT,
    stress.STRESS,
    fields.ROW,
    fields.ID.hidden,
    *fields.TEXTS,
    *_EDITED,
    fields.LABEL,
    Field("before", "Before", TEXT, _ANSWERS),
    Field("after", "After", TEXT, _ANSWERS),
    fields.SEEDS.hidden,
    Field("flipped", "Runs that flip (%)", SHARE, "The share of runs whose answer changes"),
]


def stress_examples(query: Query, top: int | None = None) -> Table:
    """List the flipped rows, those of the most runs first. `top` counts within each test."""
    tests = stress.require_stress_tests(query)
    texts = {name for test in tests for name in (SINGLE if test.source.single else PAIR)}
    texts |= {f"edited_{name}" for name in texts}
    unused = [field for field in (*fields.TEXTS, *_EDITED) if field.name not in texts]
    leading = fields_for_study(query.view, [field for field in FIELDS if field not in unused])
    by = [name for name in query.by if name not in ("row", "id", *texts, "label")]
    table, frames = TableBuilder(replace(query, by=by), leading), []
    usable = table.usable_snapshots([test.source for test in tests])
    by_fields = {column: by_field(table, column, []) for column in table.by}
    for test in (test for test in tests if test.source.snapshot in usable):
        slices.require_all_runs(
            query.view, test.source, by, "A row's flips need all runs of a model together."
        )
        plain, edited = test.results(query.view)
        table.note(*table.collect_caveats_of_whole(plain))
        table.note(*stress.collect_edit_caveats(table, test, edited))
        plain, edited = stress.with_same_runs_and_rows(plain, edited)
        flips = np.not_equal(plain.answer_names, edited.answer_names).sum(0)
        order = np.argsort(-flips, kind="stable")[: np.count_nonzero(flips)]
        if top is not None and top < len(order):
            rows = count(len(order), "flipped row")
            table.note(f"{test.group.name} on {test.edited.on}: the first {top:,} of {rows}.")
        sides = (result.take_examples(order[:top]) for result in (plain, edited))
        frames += [_frame(test.name, by_fields, *sides)] if len(order) else []
    table.note(stress.describe_edits(tests) if frames else "No answer flips.")
    listed = row_table(frames, leading, [*by_fields.values()], table.caveats)
    frame = listed.frame  # a terminal has no room for a text that no edit changes
    names = (name for name in (*PAIR, *SINGLE) if name in texts)
    same = [f"edited_{name}" for name in names if frame[name].equals(frame[f"edited_{name}"])]
    return replace(listed, shown=[name for name in listed.shown or () if name not in same])


def _frame(name: str, by_fields: dict[str, Field], plain: Result, edited: Result) -> pd.DataFrame:
    def cells(result: Result, column: str) -> object:
        return slices.column(result.view, result.info, column).iloc[result.rows].array

    rows, flips = plain.view.rows(plain.info), []
    for before, after in zip(plain.answer_names.T, edited.answer_names.T, strict=True):
        flips.append(
            Counter(pair for pair in zip(before, after, strict=True) if pair[0] != pair[1])
        )
    commonest = [counted.most_common(1)[0][0] for counted in flips]
    return pd.DataFrame(
        {
            **result_axes(plain),
            "stress": name,
            **{column: cells(plain, column) for column in core_columns(rows)},
            **{f"edited_{column}": cells(edited, column) for column in text_columns(rows)},
            "before": [before for before, _ in commonest],
            "after": [after for _, after in commonest],
            "seeds": plain.seeds,
            "flipped": [counted.total() / plain.seeds for counted in flips],
            **{field.name: cells(plain, column) for column, field in by_fields.items()},
        }
    )
