"""Cuts results into slices by columns, and groups their rows into clusters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seedwise.analysis import hans, intervals, text_properties
from seedwise.analysis.text_properties import PAIR_PROPERTIES, SINGLE_TEXT_PROPERTIES
from seedwise.data import tags
from seedwise.data.further_columns import RESERVED
from seedwise.data.pairs import OUT_OF_SCOPE, text_columns
from seedwise.errors import SpecError
from seedwise.metrics.counts import Codes
from seedwise.metrics.metric import Metric
from seedwise.results.select import Query
from seedwise.results.table import grouped
from seedwise.results.view import Positions, Result, StudyView
from seedwise.store.catalog import Run
from seedwise.store.set_info import SetInfo

HARDWARE = "hardware"
PROMPT, WORDING = "prompt", "wording"  # WORDING is for a set that has a column called prompt
UNCLUSTERED = "row"
Keys = dict[str, Any]


def columns(view: StudyView, info: SetInfo) -> list[str]:
    """Return the columns that a set can be sliced by. A stored column hides a derived one."""
    stored = _stored_columns(view, info)
    derived = [
        *_derived_properties(info),
        *(["deciding_word"] if is_hans(view, info) else []),
        *_run_columns(view, info),
    ]
    return list(dict.fromkeys([*stored, *derived]))


def _derived_properties(info: SetInfo) -> text_properties.Properties:
    return SINGLE_TEXT_PROPERTIES if info.single else PAIR_PROPERTIES


def _run_columns(view: StudyView, info: SetInfo) -> list[str]:
    """Return the columns that divide the runs. Every other column divides the rows."""
    factors = view.memoize(
        "factors", lambda: {run.factor.name for run in view.catalog.runs if run.factor}
    )
    names = [HARDWARE, *sorted(factors), *([WORDING] if PROMPT in factors else [])]
    hiding = {*_stored_columns(view, info), *_derived_properties(info)}
    return [name for name in names if name not in hiding]


def prompt_column(view: StudyView, info: SetInfo) -> str:
    """Return the name by which `--by` means the model's prompt on this set."""
    return WORDING if PROMPT in _stored_columns(view, info) else PROMPT


def run_value(view: StudyView, run: Run, name: str) -> str | int | None:
    """Return a run's value in a column that divides runs."""
    if name == HARDWARE:
        return view.hardware(run)
    factor = run.factor
    if factor is None or name not in (factor.name, WORDING if factor.name == PROMPT else None):
        return None
    return factor.level if run.prompt is None else run.prompt


def _stored_columns(view: StudyView, info: SetInfo) -> list[str]:
    """List the set's columns. A reserved name is stored as `by_<name>`, and both are listed."""
    stored = [name for name in view.rows(info).columns if name != OUT_OF_SCOPE]
    return [*stored, *(name for name in sorted(RESERVED) if f"by_{name}" in stored)]


def is_hans(view: StudyView, info: SetInfo) -> bool:
    """Return whether the rows are from HANS. A copy or a part under another name counts too."""
    rows = view.rows(info)
    if not {"heuristic", "subcase", "template"} <= set(rows.columns):
        return False
    subcases = list(hans.SUBCASES)
    return view.memoize(("hans", info.snapshot), lambda: bool(rows["subcase"].isin(subcases).all()))


def _stored_name(view: StudyView, info: SetInfo, name: str) -> str:
    return f"by_{name}" if name in RESERVED and name not in view.rows(info).columns else name


def has_tags(view: StudyView, info: SetInfo, name: str) -> bool:
    """Return whether the column holds tags, so that a row can be in several slices."""
    return _stored_name(view, info, name) in info.tags


def column_by_tag(view: StudyView, info: SetInfo, name: str) -> pd.Series:
    """Return a column with an item for each of a row's tags, indexed by the row's position."""
    cells = column(view, info, name).reset_index(drop=True)
    if not has_tags(view, info, name):
        return cells
    separator = info.tags[_stored_name(view, info, name)]
    tags_by_cell = {cell: tags.cell_tags(cell, separator) for cell in cells.dropna().unique()}
    return pd.Series([tags_by_cell.get(cell, []) for cell in cells], dtype=object).explode()


def column(view: StudyView, info: SetInfo, name: str) -> pd.Series:
    """Return each row's value in a stored or derived column."""
    if not info.has_text and (
        name in text_columns(view.rows(info)) or name not in _stored_columns(view, info)
    ):
        return view.derived(info, name)
    rows = view.rows(info)
    if (stored := _stored_name(view, info, name)) in rows.columns:
        return rows[stored]

    def derive() -> pd.Series:
        texts = [rows[column].fillna("").tolist() for column in text_columns(rows)]
        if name == "deciding_word":
            deciding_words = map(hans.deciding_word, rows["subcase"].tolist(), texts[0])
            return pd.Series(list(deciding_words), dtype=object)
        words = (map(text_properties.words, column) for column in texts)
        return pd.Series(list(map(_derived_properties(info)[name], *words)))

    return view.memoize(("column", info.snapshot, name), derive)


def natural_order(value: Any) -> tuple[Any, ...]:
    """Return a sort key that puts temp2 before temp10, and a missing value last."""
    if value is None or isinstance(value, int | float):
        return (2, 0) if value is None else (0, value)
    parts = re.split(r"([0-9]{1,18})", str(value))
    return 1, [int(part) if n % 2 else part.lower() for n, part in enumerate(parts)]


def _encode_column(
    view: StudyView, info: SetInfo, name: str, cells: pd.Series
) -> tuple[Codes, list[Any]]:
    """Return the position of each of a column's cells among its sorted values, and those values."""
    if name == "label":
        return view.gold(info) % (len(info.labels) + 1), [*info.labels, None]
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise SpecError(
            f'"{name}" in {info.on} holds lists. Use a column of plain values.'
        ) from None
    values = [*distinct.tolist(), None]  # a missing value has the code -1
    order = sorted(range(len(values)), key=lambda n: natural_order(values[n]))
    return np.argsort(order)[codes], [values[n] for n in order]


def _row_slices(view: StudyView, info: SetInfo, by: Sequence[str]) -> list[tuple[Keys, Positions]]:
    """Return each slice's values, and its rows as positions in the set."""
    members, column_values = pd.DataFrame(index=pd.RangeIndex(info.rows)), []
    for number, name in enumerate(by):
        cells = column_by_tag(view, info, name)
        cell_codes, values = _encode_column(view, info, name, cells)
        members = members.join(pd.Series(cell_codes, cells.index, name=number))
        column_values.append(values)
    # A row is a member once for each of its tags, or for each combination of them.
    members = members.sort_index(kind="stable")
    codes, row_of = members.to_numpy().T, members.index.to_numpy()  # [columns, members], [members]
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero((np.diff(codes[:, order]) != 0).any(0)) + 1
    slices = []
    for part in np.split(order, starts) if len(order) else ():
        keys = {name: column_values[n][codes[n, part[0]]] for n, name in enumerate(by)}
        if keys.get("label", "") is not None or not info.labelled:
            slices.append((keys, row_of[part]))
    return slices


def first_run_column(view: StudyView, info: SetInfo, by: Sequence[str]) -> str | None:
    """Return the first column of `by` that divides the runs, and not the rows."""
    return next((name for name in by if name in _run_columns(view, info)), None)


def require_all_runs(view: StudyView, info: SetInfo, by: Sequence[str], reason: str) -> None:
    """Refuse a column of `by` that divides the runs."""
    if name := first_run_column(view, info, by):
        raise SpecError(f"{reason} Leave out --by {name}, or use it with `seedwise scores`.")


def parts(result: Result, by: Sequence[str]) -> Iterator[tuple[Keys, Result]]:
    """Yield each slice's `by` values and result. If `by` is empty, yield the result itself."""
    view, info = result.view, result.info
    if run_column := first_run_column(view, info, by):
        # A run's level is known before it has finished, and its hardware is not.
        known = result.runs if run_column == HARDWARE else result.group.runs
        runs = grouped(known, lambda run: run_value(view, run, run_column))
        others = [name for name in by if name != run_column]
        for value in sorted(runs, key=natural_order) or [None]:
            subset = result.take_runs({run.id for run in runs.get(value, ())})
            if run_column != HARDWARE:
                subset = replace(subset, level=view.group_of(runs[value]))
            for keys, part in parts(subset, others):
                yield {run_column: value, **keys}, part
    elif by:
        row_slices = view.memoize(
            ("slices", info.snapshot, *by), lambda: _row_slices(view, info, by)
        )
        example_of_row = np.full(info.rows, -1)
        example_of_row[result.rows] = np.arange(result.examples)
        is_left_out = np.zeros(info.rows, dtype=bool)
        is_left_out[result.out_of_scope_rows] = True
        for keys, rows in row_slices:
            examples = example_of_row[rows]
            part = result.take_examples(examples[examples >= 0])
            yield keys, replace(part, out_of_scope_rows=rows[is_left_out[rows]])
    else:
        yield {}, result


def divides_groups(result: Result, by: Sequence[str], metric: Metric) -> bool:
    """Return whether a slice has only some rows of a group that the metric scores as a whole."""
    if not by or (groups := result.labels_only(metric).groups) is None:
        return False
    view, info, sizes = result.view, result.info, np.bincount(groups)
    by = [name for name in by if name not in _run_columns(view, info)]
    for _, part in parts(result, by):
        in_slice = groups[np.searchsorted(result.rows, part.rows)]
        codes, rows_in_slice = np.unique(in_slice, return_counts=True)
        if (rows_in_slice < sizes[codes]).any():
            return True
    return False


def has_column(view: StudyView, info: SetInfo, name: str, by: Sequence[str]) -> bool:
    """Return whether the set has the column. One that divides runs counts only if in `by`."""
    return name in columns(view, info) and (name in by or name not in _run_columns(view, info))


def cluster_column(view: StudyView, info: SetInfo, requested: str | None) -> str | None:
    """Return the column to cluster on: the requested one if the set has it, or else its group."""
    if requested == UNCLUSTERED:
        return None
    return requested if requested and has_column(view, info, requested, ()) else info.group


def clusters(result: Result, requested: str | None) -> Codes | None:
    """Return each example's cluster. A row with no value is a cluster by itself."""
    result = result.clustered_as or result
    view, info = result.view, result.info
    name = cluster_column(view, info, requested)
    if name is None:
        return None

    def load() -> Codes:
        codes, values = _encode_column(view, info, name, column(view, info, name))
        blank = np.array([value is None or value == "" for value in values])
        return np.where(blank[codes], len(values) + np.arange(len(codes)), codes)

    all_rows = view.memoize(("clusters", info.snapshot, name), load)
    # Numbered by first row, so that folds and bootstrap draws do not depend on the values' names.
    return pd.factorize(all_rows[result.rows])[0]


def estimate(result: Result, query: Query) -> intervals.Estimate:
    """Estimate the query's metric on a result, with what its interval needs."""
    units = clusters(result, query.cluster)
    answers = result.answers(query.metric)
    return intervals.estimate(
        query.metric, answers, units, result.factors, result.is_cross_validated
    )
