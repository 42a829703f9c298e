"""Reads a set's `out_of_scope_file`, and shares its rows among the evaluated splits.

Every split gets the same proportion, so that a threshold from one split holds on another. Stored
predictions are found by the resulting rows, so their order must not change between releases.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seedwise.data import checks, columns, folds, header
from seedwise.data.build import parse_file
from seedwise.data.formats.text_table import TextTable
from seedwise.data.label_column import Labeller, missing_label_error
from seedwise.data.pairs import OUT_OF_SCOPE, PairSet, kind_of, other_columns, text_columns
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec
from seedwise.wording import count, listing

log = logging.getLogger(__name__)

_ROLES = ("premise", "hypothesis", "text", "label", "id", "group")


def read_rows(tables: Sequence[TextTable], spec: DataSpec, like: PairSet) -> PairSet:
    """Return the files' out-of-scope rows, with the columns of the split `like`."""
    rows = pd.concat([_read_table(table, spec, like) for table in tables], ignore_index=True)
    numbered = pd.Series([f"{like.out_of_scope}-{number}" for number in range(len(rows))])
    rows["id"] = rows["id"].fillna(numbered) if "id" in rows else numbered
    rows = rows.reindex(columns=like.rows.columns).assign(**{OUT_OF_SCOPE: True})
    # Sorted, so that neither the files' format nor their order affects the splits.
    return like.with_rows(rows.iloc[np.argsort(checks.hashes(rows), kind="stable")])


def _read_table(table: TextTable, spec: DataSpec, like: PairSet) -> pd.DataFrame:
    """Return a file's rows that have the label `out_of_scope`, or all if it has no labels."""
    try:
        file = parse_file(table, _options_for(table, spec), needs_label=False)
    except DataError as error:
        raise DataError(
            f"{error}\n"
            "  An `out_of_scope_file` takes no separate options. In its header, use the same "
            f"column names as the set's other files, or {listing(text_columns(like.rows))}."
        ) from None
    table, roles = file.table, file.roles
    if tuple(roles.texts) != text_columns(like.rows):
        raise DataError(
            f"{table.source} has {kind_of(not like.is_single)}, but {like.name} has "
            f"{kind_of(like.is_single)}. Give another `out_of_scope_file`."
        )
    if roles.label and any(labels := table.distinct(roles.label)[0]):
        is_marked = Labeller.without_rows(spec).out_of_scope_marks(table, roles.label)
        if not is_marked.any():
            raise missing_label_error(table.source, spec, list(filter(None, labels)))
        if not is_marked.all():
            table = table.without(~is_marked, "with another label")
    rows = count(len(table), f"out-of-scope {like.unit}")
    log.info(f"Read {rows} from {table.source}.{columns.describe_dropped_rows(table)}")
    sources = {**roles.texts, "id": roles.id}
    for name in other_columns(like.rows):
        sources[name] = columns.match_column(table, name.removeprefix("by_"))
    cells = pa.table({name: table.columns[old] for name, old in sources.items() if old}).to_pandas()
    for name in set(cells.columns) - set(roles.texts):
        values, is_number = cells[name].mask(cells[name] == ""), like.rows[name].dtype.kind in "if"
        cells[name] = pd.to_numeric(values, errors="coerce") if is_number else values
    return pd.DataFrame(cells)


def _options_for(table: TextTable, spec: DataSpec) -> DataSpec:
    """Drop the set's options that name a column which this file lacks."""
    named = {role: getattr(spec, role) for role in _ROLES}
    table = columns.with_named_fields(header.with_header(table, spec), named.values())
    kept = {role: name and columns.match_column(table, name) for role, name in named.items()}
    return spec.model_copy(update=kept | dict.fromkeys(["where", "votes", "tags", "split"]))


def share_rows(
    added: PairSet, evaluated: Mapping[str, PairSet], training: Collection[PairSet]
) -> dict[str, PairSet]:
    """Add each row to one evaluated split, in proportion to the splits' labelled rows."""
    splits = {name: pairs for name, pairs in evaluated.items() if pairs.labelled}
    if not splits:
        raise DataError(
            f"{added.name} has no labelled split besides train, so the rows of `out_of_scope_file` "
            "cannot be added to any split. Give the set a `validation` or `test` file, or `holdout "
            "= 0.1`."
        )
    added = _without_known_rows(added, [*evaluated.values(), *training])
    if not len(added.rows):
        return {}
    split_of_row = _split_numbers(added, list(splits.values()), training)
    if unused := int((split_of_row < 0).sum()):
        log.warning(
            f"{added.name} leaves out {count(unused, 'row')} of its `out_of_scope_file` whose "
            f"{added.group} is in the training split."
        )
    return {
        name: _with_added_rows(pairs, added.rows[split_of_row == number])
        for number, (name, pairs) in enumerate(splits.items())
    }


def _without_known_rows(added: PairSet, splits: Sequence[PairSet]) -> PairSet:
    known = np.concatenate([checks.hashes(pairs.rows) for pairs in splits])
    if (is_known := np.isin(checks.hashes(added.rows), known)).any():
        log.warning(
            f"{added.name} leaves out {count(int(is_known.sum()), added.unit)} of its "
            "`out_of_scope_file` that are also in the set's other files."
        )
    return added.with_rows(added.rows[~is_known])


def _split_numbers(
    added: PairSet, splits: Sequence[PairSet], training: Collection[PairSet]
) -> NDArray[np.intp]:
    """Return each row's position in `splits`, or -1 if its group is only in the training split."""
    units = folds.linked_rows(added)
    split_of_unit = np.zeros(units.max() + 1, np.intp)
    is_free = np.ones(len(split_of_unit), bool)
    for number, pairs in [*((-1, pairs) for pairs in training), *enumerate(splits)]:
        bound = units[folds.shares_group(added, pairs)]
        split_of_unit[bound], is_free[bound] = number, False
    sizes, labelled = np.bincount(units)[is_free], np.array([pairs.labelled for pairs in splits])
    edges = sizes.sum() * np.cumsum(labelled)[:-1] / labelled.sum()
    split_of_unit[is_free] = np.searchsorted(edges, np.cumsum(sizes) - sizes / 2)
    return split_of_unit[units]


def _with_added_rows(pairs: PairSet, added: pd.DataFrame) -> PairSet:
    earlier = pairs.rows.assign(**{OUT_OF_SCOPE: pairs.is_out_of_scope})
    text_types = {name: kind for name, kind in earlier.dtypes.items() if kind.kind == "O"}
    added = added.reindex(columns=earlier.columns).astype(text_types)
    joined = pairs.with_rows(pd.concat([earlier, added]) if len(added) else earlier)
    if (earlier["id"] == earlier["row"].astype(str)).all():  # the ids are only row numbers
        return replace(joined, rows=joined.rows.assign(id=joined.rows["row"].astype(str)))
    return joined
