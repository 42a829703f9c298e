"""Drops a file's rows for examples that the set lacks, by their ids or by the study's sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seedwise.data import samples
from seedwise.data.pairs import PairSet, SampleSource
from seedwise.errors import DataError
from seedwise.importer import ids
from seedwise.importer.columns import AnswerBlock


def drop_extra_rows(block: AnswerBlock, pairs: PairSet, set_ids: pd.Index) -> AnswerBlock:
    """Drop the rows for examples that the set lacks, if it is certain which rows those are."""
    full_set = samples.sample_source(pairs)
    if full_set is None or len(block.table) not in (
        full_set.rows,
        full_set.rows - len(full_set.unlabelled),
    ):
        return _select_by_id(block, pairs, set_ids) or block
    positions = samples.positions_in_source(full_set, len(pairs.rows))
    has_real_ids = not ids.equal_numbers(set_ids, positions)
    if has_real_ids and (selected := _select_by_id(block, pairs, set_ids, is_whole=True)):
        return selected
    return _select_by_position(block, full_set, positions)


def _select_by_id(
    block: AnswerBlock, pairs: PairSet, set_ids: pd.Index, is_whole: bool = False
) -> AnswerBlock | None:
    """Keep the rows whose ids the set has. Return None if no column can select them.

    `is_whole` means that the file is as long as the full set from which this set was sampled.
    """
    if not set_ids.is_unique:
        return None
    table, size, needed = block.table, len(pairs.rows), set_ids
    if pairs.judged:
        needed = needed[pairs.is_judged]
    for column in filter(None, (block.id, block.index, block.row)):
        file_ids = ids.read_ids(table, column, set_ids)
        is_known = file_ids.isin(set_ids)
        if is_known.all() or not is_known.any() or (is_whole and file_ids[is_known].has_duplicates):
            continue
        # Numbers from 0 or 1 up match any other such numbers, so they need confirmation.
        are_row_numbers = any(ids.equal_numbers(set_ids, np.arange(size) + n) for n in (0, 1))
        are_row_numbers |= column != block.id and ids.holds_numbers(table, column)
        if are_row_numbers and (is_whole or len(table) <= size or not (block.texts or block.gold)):
            continue
        if len(missing := needed[~needed.isin(file_ids)]) == 0:
            kept = block.take(np.flatnonzero(is_known), f"for {pairs.unit}s that {pairs.on} lacks")
            return replace(kept, id=column, row=None, index=None)
        if len(table) > size and not ids.counts_rows(table, column):
            raise DataError(
                f"{table.source} answers only {len(needed) - len(missing):,} of the "
                f"{len(needed):,} {pairs.unit}s of {pairs.on}. The first one missing is "
                f'"{missing[0]}". The file must answer every labelled row.'
            )
    return None


def _select_by_position(
    block: AnswerBlock, full_set: SampleSource, positions: ids.Rows
) -> AnswerBlock:
    """Keep the rows at the sample's `positions` in the full set."""
    table = block.table
    if len(table) < full_set.rows:  # the file leaves out the unlabelled rows
        positions = positions[~np.isin(positions, full_set.unlabelled)]
        positions -= np.searchsorted(full_set.unlabelled, positions)
    by_role = {"row": block.row, "index": block.index, "id": block.id}
    counters = {role: n for role, n in by_role.items() if n and ids.counts_rows(table, n)}
    if first_counter := next(iter(counters.values()), None):
        positions = np.argsort(ids.numbers_in(table, first_counter))[positions]
    kept = block.take(positions, "outside the study's sample")
    cleared: dict[str, Any] = dict.fromkeys(counters)  # they number the full set's rows
    return replace(kept, **cleared)
