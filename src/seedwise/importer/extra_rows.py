"""Files that answer more pairs than the set has. Ids, or our own sample, say which are meant."""

from dataclasses import replace
from typing import Any

import numpy as np

from seedwise.data import samples
from seedwise.data.pairs import PairSet, SampleSource
from seedwise.errors import DataError
from seedwise.importer import ids
from seedwise.importer.columns import AnswerBlock
from seedwise.importer.ids import SetIds


def narrowed(block: AnswerBlock, pairs: PairSet, own: SetIds) -> AnswerBlock:
    """Without the rows for other pairs, if it is certain which those are."""
    whole = samples.whole_of(pairs)
    if whole is None or len(block.table) not in (whole.rows, whole.rows - len(whole.unlabelled)):
        return _by_id(block, pairs, own) or block
    positions = samples.positions(whole.rows, len(pairs.rows))
    found = None if own.are(positions) else _by_id(block, pairs, own, is_whole=True)
    return found or _by_position(block, whole, positions)


def _by_id(
    block: AnswerBlock, pairs: PairSet, own: SetIds, is_whole: bool = False
) -> AnswerBlock | None:
    table, size = block.table, len(pairs.rows)
    needed = own.index[pairs.rows["label"].notna().to_numpy()] if pairs.labelled else own.index
    for column in filter(None, (block.id, block.index, block.row) if own.index.is_unique else ()):
        theirs = own.spelled(table, column)
        known = theirs.isin(own.index)
        if known.all() or not known.any() or (is_whole and theirs[known].has_duplicates):
            continue
        # Numbers from 0 or 1 up match any other such numbers, so something must bear them out.
        is_counted = own.are(np.arange(size)) or own.are(np.arange(size) + 1)
        is_counted |= column != block.id and ids.is_numbers(table, column)
        if is_counted and (is_whole or len(table) <= size or not (block.texts or block.gold)):
            continue
        if len(missing := needed[~needed.isin(theirs)]) == 0:
            kept = block.take(np.flatnonzero(known), f"for {pairs.unit}s that {pairs.on} lacks")
            return replace(kept, id=column, row=None, index=None)
        if len(table) > size and not ids.counts_rows(table, column):
            raise DataError(
                f"{table.source} answers only {len(needed) - len(missing):,} of the "
                f"{len(needed):,} {pairs.unit}s of {pairs.on}. The first one missing is "
                f'"{missing[0]}".'
            )
    return None


def _by_position(block: AnswerBlock, whole: SampleSource, positions: ids.Rows) -> AnswerBlock:
    table = block.table
    if len(table) < whole.rows:  # it leaves out the unlabelled pairs
        positions = positions[~np.isin(positions, whole.unlabelled)]
        positions -= np.searchsorted(whole.unlabelled, positions)
    named = {role: getattr(block, role) for role in ("row", "index", "id")}
    counters = {role: name for role, name in named.items() if name and ids.is_numbers(table, name)}
    if ordered := next((name for name in counters.values() if ids.counts_rows(table, name)), None):
        positions = np.argsort(ids.numbers_in(table, ordered))[positions]
    kept = block.take(positions, "outside the study's sample")
    spent: dict[str, Any] = {
        role: None for role, name in counters.items() if ids.counts_rows(table, name)
    }
    return replace(kept, **spent)
