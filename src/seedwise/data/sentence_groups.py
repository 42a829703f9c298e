"""Finds groups in sets whose pairs were made by editing a sentence, but do not say which one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.data.pairs import PairSet, as_pairs

COLUMN = "sentence_group"


def group_by_sentence(pairs: PairSet) -> PairSet:
    """Group rows that are linked by shared texts. A group's id is its first row's number."""
    from scipy import sparse  # slow, and only a few sets need it

    texts = as_pairs(pairs.rows)
    codes, distinct = pd.factorize(pd.concat([texts["premise"], texts["hypothesis"]]).str.lower())
    ends = codes.reshape(2, -1)  # [sides, rows]
    links = sparse.coo_array((np.ones(len(texts)), tuple(ends)), shape=(len(distinct),) * 2)
    group_of = sparse.csgraph.connected_components(links, directed=False)[1][ends[0]]
    first = pairs.rows["row"].groupby(group_of).transform("min")
    return replace(pairs, rows=pairs.rows.assign(**{COLUMN: first}), group=COLUMN)
