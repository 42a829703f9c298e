"""Cutting results by columns, and grouping their rows into clusters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seedwise.analysis import hans, intervals, text_properties
from seedwise.data import tags
from seedwise.data.further_columns import RESERVED
from seedwise.data.pairs import text_columns
from seedwise.errors import SpecError
from seedwise.metrics.counts import Codes
from seedwise.results.select import Query
from seedwise.results.view import Group, Positions, Result, StudyView
from seedwise.store.catalog import Run
from seedwise.store.set_info import SetInfo

HARDWARE = "hardware"
PROMPT, WORDING = "prompt", "wording"  # the second is for a set with a `prompt` of its own
UNCLUSTERED = "row"
Keys = dict[str, Any]


def columns(view: StudyView, info: SetInfo) -> list[str]:
    """What a set can be cut by. Its own columns hide derived ones of the same name."""
    own = _own_columns(view, info)
    derived = [
        *_properties(info),
        *(["deciding_word"] if is_hans(view, info) else []),
        *_run_columns(view, info),
    ]
    return list(dict.fromkeys([*own, *derived]))


def _properties(info: SetInfo) -> text_properties.Properties:
    return (
        text_properties.SINGLE_TEXT_PROPERTIES if info.single else text_properties.PAIR_PROPERTIES
    )


def _run_columns(view: StudyView, info: SetInfo) -> list[str]:
    """Those that cut the runs, where every other column cuts the rows."""
    factors = view.memoize(
        "factors", lambda: {e.factor.name for e in view.catalog.runs if e.factor}
    )
    names = [HARDWARE, *sorted(factors), *([WORDING] if PROMPT in factors else [])]
    hiding = {*_own_columns(view, info), *_properties(info)}
    return [name for name in names if name not in hiding]


def prompt_column(view: StudyView, info: SetInfo) -> str:
    return WORDING if PROMPT in _own_columns(view, info) else PROMPT


def of_run(view: StudyView, entry: Run, name: str) -> str | int | None:
    """A run's value in a column that cuts runs."""
    if name == HARDWARE:
        return view.hardware(entry)
    factor = entry.factor
    if factor is None or name not in (factor.name, WORDING if factor.name == PROMPT else None):
        return None
    return factor.level if entry.prompt is None else entry.prompt


def _own_columns(view: StudyView, info: SetInfo) -> list[str]:
    """A column that was named like a field is stored as by_<name>, and answers to both names."""
    stored = list(view.rows(info).columns)
    return [*stored, *(name for name in sorted(RESERVED) if f"by_{name}" in stored)]


def is_hans(view: StudyView, info: SetInfo) -> bool:
    """By content, so that a copy or a part under another name counts."""
    rows = view.rows(info)
    return {"heuristic", "subcase", "template"} <= set(rows.columns) and bool(
        rows["subcase"].isin(list(hans.SUBCASES)).all()
    )


def _stored_name(view: StudyView, info: SetInfo, name: str) -> str:
    return f"by_{name}" if name in RESERVED and name not in view.rows(info).columns else name


def has_tags(view: StudyView, info: SetInfo, name: str) -> bool:
    """Whether the column's slices overlap."""
    return _stored_name(view, info, name) in info.tags


def values_of(view: StudyView, info: SetInfo, name: str) -> pd.Series:
    """As `column`, but with an item for each of a row's tags. The index is the row's position."""
    cells = column(view, info, name).reset_index(drop=True)
    if not has_tags(view, info, name):
        return cells
    separator = info.tags[_stored_name(view, info, name)]
    split = {cell: tags.in_cell(cell, separator) for cell in cells.dropna().unique()}
    return pd.Series([split.get(cell, []) for cell in cells], dtype=object).explode()


def column(view: StudyView, info: SetInfo, name: str) -> pd.Series:
    if not info.has_text and (
        name in text_columns(view.rows(info)) or name not in _own_columns(view, info)
    ):
        return view.derived(info, name)
    rows = view.rows(info)
    if (stored := _stored_name(view, info, name)) in rows.columns:
        return rows[stored]

    def derive() -> pd.Series:
        texts = [rows[column].fillna("").tolist() for column in text_columns(rows)]
        if name == "deciding_word":
            found = map(hans.deciding_word, rows["subcase"].tolist(), texts[0])
            return pd.Series(list(found), dtype=object)
        words = (map(text_properties.words, column) for column in texts)
        return pd.Series(list(map(_properties(info)[name], *words)))

    return view.memoize(("column", info.snapshot, name), derive)


def natural_order(value: Any) -> tuple[Any, ...]:
    """Sorts temp2 before temp10, and a missing value last."""
    if value is None or isinstance(value, int | float):
        return (2, 0) if value is None else (0, value)
    parts = re.split(r"([0-9]{1,18})", str(value))
    return 1, [int(part) if n % 2 else part.lower() for n, part in enumerate(parts)]


def _coded(view: StudyView, info: SetInfo, name: str, cells: pd.Series) -> tuple[Codes, list[Any]]:
    """The position of each of a column's cells among its sorted values, and those values."""
    if name == "label":
        return view.gold(info) % (len(info.labels) + 1), [*info.labels, None]
    try:
        codes, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise SpecError(
            f'"{name}" in {info.on} holds lists. Use a column of plain values.'
        ) from None
    values = [*found.tolist(), None]  # a missing value has the code -1
    order = sorted(range(len(values)), key=lambda n: natural_order(values[n]))
    return np.argsort(order)[codes], [values[n] for n in order]


def _row_slices(view: StudyView, info: SetInfo, by: Sequence[str]) -> list[tuple[Keys, Positions]]:
    """Each slice's values, and its positions among the labelled rows, which may be none."""
    members, named = pd.DataFrame(index=pd.RangeIndex(info.rows)), []
    for number, name in enumerate(by):
        cells = values_of(view, info, name)
        own, values = _coded(view, info, name, cells)
        members = members.join(pd.Series(own, cells.index, name=number))
        named.append(values)
    # A row is a member once for each of its tags, or for each combination of them.
    members = members.sort_index(kind="stable")
    codes, row_of = members.to_numpy().T, members.index.to_numpy()  # [columns, members], [members]
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero((np.diff(codes[:, order]) != 0).any(0)) + 1
    labelled = view.gold(info) >= 0
    position = np.cumsum(labelled) - 1
    found = []
    for part in np.split(order, starts) if len(order) else ():
        keys = {name: named[n][codes[n, part[0]]] for n, name in enumerate(by)}
        rows = row_of[part]
        if keys.get("label", "") is not None or not info.labelled:
            found.append((keys, position[rows[labelled[rows]]]))
    return found


def cuts_runs(view: StudyView, info: SetInfo, by: Sequence[str]) -> str | None:
    """The first of `by` that does."""
    return next((name for name in by if name in _run_columns(view, info)), None)


def require_all_runs(view: StudyView, info: SetInfo, by: Sequence[str], reason: str) -> None:
    if name := cuts_runs(view, info, by):
        raise SpecError(f"{reason} Leave out --by {name}, or use it with `seedwise scores`.")


def parts(result: Result, by: Sequence[str]) -> Iterator[tuple[Keys, Result]]:
    """The slices of a whole result; the result itself if `by` is empty."""
    view, info = result.view, result.info
    if cutting := cuts_runs(view, info, by):
        # A run's level is known before it has finished, and its hardware is not.
        runs: dict[str | int | None, list[Run]] = {}
        for entry in result.runs if cutting == HARDWARE else result.group.runs:
            runs.setdefault(of_run(view, entry, cutting), []).append(entry)
        others = [name for name in by if name != cutting]
        for value in sorted(runs, key=natural_order) or [None]:
            own = result.of_runs({entry.id for entry in runs.get(value, ())})
            if cutting != HARDWARE:
                own = replace(own, level=Group(tuple(runs[value])))
            for keys, part in parts(own, others):
                yield {cutting: value, **keys}, part
    elif by:
        cut = view.memoize(("slices", info.snapshot, *by), lambda: _row_slices(view, info, by))
        for keys, kept in cut:
            yield keys, result.of_examples(kept)
    else:
        yield {}, result


def has(view: StudyView, info: SetInfo, name: str, by: Sequence[str]) -> bool:
    return name in columns(view, info) and (name in by or name not in _run_columns(view, info))


def cluster_column(view: StudyView, info: SetInfo, asked: str | None) -> str | None:
    if asked == UNCLUSTERED:
        return None
    return asked if asked and has(view, info, asked, ()) else info.group


def clusters(result: Result, asked: str | None) -> Codes | None:
    """The cluster of each of a result's examples. A row with no value is a cluster of its own."""
    result = result.clustered_as or result
    view, info = result.view, result.info
    name = cluster_column(view, info, asked)
    if name is None:
        return None

    def load() -> Codes:
        codes, values = _coded(view, info, name, column(view, info, name))
        blank = np.array([value is None or value == "" for value in values])
        return np.where(blank[codes], len(values) + np.arange(len(codes)), codes)

    every = view.memoize(("clusters", info.snapshot, name), load)
    # Numbered by first row, so that folds and bootstrap draws do not depend on the values' names.
    return pd.factorize(every[result.rows])[0]


def estimate(result: Result, query: Query) -> intervals.Estimate:
    """By the query's metric and clusters."""
    units = clusters(result, query.cluster)
    return intervals.estimate(query.metric, result.answers(query.metric), units, result.factors)
