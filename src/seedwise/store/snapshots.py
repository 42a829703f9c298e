"""Keeps what is known of a stored set when a command that knows less stores the set again."""

import logging
from dataclasses import replace

from seedwise.data.pairs import PairSet
from seedwise.store.set_info import SetInfo

logger = logging.getLogger(__name__)


def keep_known_facts(pairs: PairSet, earlier: PairSet) -> PairSet:
    """Add the columns and facts of `earlier`, which has the same texts and labels, row by row."""
    rows = pairs.rows.assign(**{n: c for n, c in earlier.rows.items() if n not in pairs.rows})
    # Without its separator, a column of tags may have been read as numbers.
    rows = rows.assign(**{n: earlier.rows[n] for n in earlier.tags if rows[n].dtype.kind in "if"})
    if (rows["id"] == rows["row"].astype(str)).all():  # the ids are only row numbers
        rows["id"] = earlier.rows["id"]
    knows_less = (earlier.group and not pairs.group) or (earlier.citation and not pairs.citation)
    return replace(
        pairs,
        rows=rows,
        official_rows=pairs.official_rows or earlier.official_rows,
        citation=pairs.citation or earlier.citation,
        notes=tuple(dict.fromkeys([*pairs.notes, *(earlier.notes if knows_less else ())])),
        whole=pairs.whole or earlier.whole,
        has_votes=pairs.has_votes or earlier.has_votes,
        stress=pairs.stress or earlier.stress,
        tags={**earlier.tags, **pairs.tags},
        out_of_scope=pairs.out_of_scope or earlier.out_of_scope,
    )


def keep_group(pairs: PairSet, earlier: SetInfo) -> PairSet:
    """Keep the stored group column, or warn. Without it, intervals would be too narrow."""
    if earlier.group is None or pairs.group == earlier.group:
        return pairs
    if pairs.group is None and earlier.group in pairs.rows:
        logger.info(f'{pairs.on} keeps its stored group column, "{earlier.group}".')
        return replace(pairs, group=earlier.group)
    now = f'it is now "{pairs.group}"' if pairs.group else "these rows have no such column"
    logger.warning(
        f'{pairs.on} had the group "{earlier.group}", but {now}. Intervals and verdicts may change.'
    )
    return pairs
