"""What a retrain breaks and mends: the rows whose answer changed, and their totals by class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.data.pairs import PAIR, SINGLE, core_columns
from seedwise.results import fields, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import legend
from seedwise.results.changes import KINDS, ChangeOptions, Changes, find_changes, named_pairs
from seedwise.results.fields import COUNT, NUMBER, SHARE, TEXT, Field
from seedwise.results.row_tables import by_field, row_table
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.wording import count

_SIDES = ("new", "old")
_SUBJECTS = [
    *(Field(f"{s}_model", f"{s.title()} model", TEXT, "The two models").hidden for s in _SIDES),
    *(
        Field(f"{s}_seed", f"{s.title()} seed", COUNT, "The seeds that are compared").hidden
        for s in _SIDES
    ),
    fields.ON,
]
_RUNS_RIGHT = "The share of the model's runs that are right on the row. Null for one run"
FIELDS = [
    *_SUBJECTS,
    fields.ROW,
    fields.ID.hidden,
    *fields.TEXTS,
    fields.LABEL,
    Field("old", "Old answer", TEXT, "The old model's answer"),
    Field("new", "New answer", TEXT, "The new model's answer"),
    Field(
        "change", "Change", TEXT, "`newly wrong`, `newly right` or `still wrong`", is_answer=True
    ),
    Field("old_right", "Old runs right (%)", SHARE, _RUNS_RIGHT).hidden.spare,
    Field("new_right", "New runs right (%)", SHARE, _RUNS_RIGHT).hidden.spare,
]
_TOTALS = [
    Field(kind.replace(" ", "_"), kind.capitalize(), COUNT, "The rows with that kind of change")
    for kind in KINDS
]
_RESEEDING = "The mean number of newly wrong rows between two runs of that model. Null for one run"
PER_CLASS_FIELDS = [
    *_SUBJECTS,
    fields.LABEL,
    fields.EXAMPLES.shown_if(True),
    *_TOTALS,
    Field("old_reseeding", "Between old runs", NUMBER, _RESEEDING).hidden,
    Field("new_reseeding", "Between new runs", NUMBER, _RESEEDING).hidden,
]


def changes(query: Query, new: str, old: str, options: ChangeOptions, top: int | None) -> Table:
    """List the rows whose answer changed. `top` counts within each set and kind of change."""
    table = new_table(query)
    every = list(find_changes(table, named_pairs(query, new, old, options), options))
    return rows_table(table, every, top)


def new_table(query: Query) -> TableBuilder:
    """Return an empty table of rows. The query's `by` names further columns for it."""
    by = [name for name in query.by if name not in ("row", "id", *PAIR, *SINGLE, "label")]
    return TableBuilder(replace(query, by=by), FIELDS)


def rows_table(table: TableBuilder, every: Sequence[Changes], top: int | None) -> Table:
    by_fields, frames = {column: by_field(table, column, []) for column in table.by}, []
    for found in every:
        result = found.new.result
        slices.require_all_runs(table.view, result.info, table.by, "`changes` compares two runs.")
        _note_totals(table, found)
        table.note(*map(legend, filter(None, [found.describe_classes()])))
        frames.append(_changed_rows(found, by_fields, top))
    if top is not None and any(found.total(kind) > top for found in every for kind in KINDS):
        table.note(
            f"The list has only the first {count(top, 'row')} of each kind. --top lists more."
        )
    if (varied := _varied_sides(every)) and any(map(len, frames)):
        table.note(
            f"{' and '.join(f'{side}_right' for side in varied)}: the share of the model's runs "
            "that are right on the row. The changes that most runs confirm come first."
        )
    texts = {name for frame in frames for name in frame.columns} or PAIR
    shown = {*_distinguishing(every), *(f"{side}_right" for side in varied)}
    leading = [f.shown_if(True) if f.name in shown else f for f in fields.with_texts(FIELDS, texts)]
    return row_table(frames, leading, [*by_fields.values()], table.caveats)


def changes_by_class(query: Query, new: str, old: str, options: ChangeOptions) -> Table:
    """Count the changes in each class. The classes that lose the most rows come first."""
    table = TableBuilder(query, PER_CLASS_FIELDS)
    pairs = named_pairs(query, new, old, options)
    return class_table(table, list(find_changes(table, pairs, options)))


def class_table(table: TableBuilder, every: Sequence[Changes]) -> Table:
    for found in every:
        _note_totals(table, found)
        records = [_class_record(found, label) for label in np.unique(found.gold)]
        for record in sorted(records, key=lambda r: r["newly_right"] - r["newly_wrong"]):
            table.add(record)
    varied = [f"{side}_reseeding" for side in _varied_sides(every)]
    if varied:
        table.note(
            f"{' and '.join(varied)}: the mean number of newly wrong rows between two runs of the "
            "same model."
        )
    return table.build([*_distinguishing(every), *varied])


def _note_totals(table: TableBuilder, found: Changes) -> None:
    table.note(legend(f"{found.describe_totals()} {found.describe_reseeding()}"))


def _varied_sides(every: Sequence[Changes]) -> list[str]:
    """Return "old" and "new", each if that model has several runs."""
    return [s for s in reversed(_SIDES) if any(getattr(c, s).result.seeds > 1 for c in every)]


def _distinguishing(every: Sequence[Changes]) -> list[str]:
    has_one_pair = len({(found.new.name, found.old.name) for found in every}) <= 1
    return [] if has_one_pair else [f"{side}_model" for side in _SIDES]


def _subjects(found: Changes) -> Record:
    new, old = found.new, found.old
    seeds = {"new_seed": new.run.seed, "old_seed": old.run.seed}
    return {"new_model": new.name, "old_model": old.name, **seeds, "on": found.on}


def _class_record(found: Changes, label: str) -> Record:
    is_in_class = found.gold == label
    totals = (int((found.kinds[is_in_class] == kind).sum()) for kind in KINDS)
    return {
        **_subjects(found),
        "label": label,
        "examples": int(is_in_class.sum()),
        **dict(zip(fields.names_of(_TOTALS), totals, strict=True)),
        "old_reseeding": float(found.old.chance_of_loss[is_in_class].sum()),
        "new_reseeding": float(found.new.chance_of_loss[is_in_class].sum()),
    }


def _changed_rows(found: Changes, by_fields: dict[str, Field], top: int | None) -> pd.DataFrame:
    new, old = found.new, found.old
    view, info = new.result.view, new.result.info
    new_right, old_right = new.result.correct.mean(0), old.result.correct.mean(0)
    loss = old_right - new_right
    orders = (np.argsort(key, kind="stable") for key in (-loss, loss, -loss))
    kept = np.concatenate(
        [order[found.kinds[order] == kind][:top] for kind, order in zip(KINDS, orders, strict=True)]
    )
    names = {name: name for name in core_columns(view.rows(info))}
    names |= {column: field.name for column, field in by_fields.items()}
    rows = new.result.rows[kept]
    columns = {name: slices.column(view, info, c).iloc[rows].array for c, name in names.items()}
    answers = {
        "label": found.gold[kept],
        "old": old.answers[kept],
        "new": new.answers[kept],
        "change": found.kinds[kept],
        "old_right": old_right[kept] if old.result.seeds > 1 else np.nan,
        "new_right": new_right[kept] if new.result.seeds > 1 else np.nan,
    }
    return pd.DataFrame(_subjects(found) | columns | answers)
