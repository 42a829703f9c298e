"""Splits that depend on each row's own content, so that neither seeds nor new rows move a row."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data.formats.text_table import cell_text
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.errors import DataError


def positions(keys: Iterable[str], purpose: bytes) -> NDArray[np.float64]:
    """A fixed point in [0, 1) for each key. Stored runs rest on this: it must not change."""
    digests = (hashlib.blake2b(k.encode(), digest_size=4, person=purpose).digest() for k in keys)
    return np.frombuffer(b"".join(digests), dtype=">u4") / 2**32


def divide(pairs: PairSet, shares: Mapping[str, float], purpose: bytes) -> dict[str, PairSet]:
    """Rows of one group, or with no group the copies of one pair, stay together."""
    rows = pairs.rows
    if pairs.group is None:
        texts = zip(*(column.tolist() for _, column in as_pairs(rows).items()), strict=True)
        points = positions((f"{premise}\t{hypothesis}" for premise, hypothesis in texts), purpose)
    else:
        points = positions(map(cell_text, rows[pairs.group].tolist()), purpose)
    shares = {split: share for split, share in shares.items() if share > 0}
    edges = np.cumsum(list(shares.values()))[:-1]
    chosen = np.searchsorted(edges, points, side="right")
    if len(np.unique(chosen)) < len(shares):
        distinct, ranks = np.unique(points, return_inverse=True)
        if pairs.group is not None or len(distinct) < len(shares):
            empty = next(split for i, split in enumerate(shares) if i not in chosen)
            units = f"values of {pairs.group}" if pairs.group else f"different {pairs.unit}s"
            raise DataError(
                f"{pairs.name} has only {len(distinct):,} {units}, and none falls in its {empty} "
                "split. Add rows, change `shares` or `holdout`, or give each split its own file."
            )
        # So few rows that chance left a split empty: deal them out in the order of their hashes.
        sizes = np.maximum(1, np.floor(np.array(list(shares.values())) * len(distinct)))
        sizes[sizes.argmax()] += len(distinct) - sizes.sum()
        chosen = np.searchsorted(np.cumsum(sizes)[:-1], ranks, side="right")
    parts = {}
    for number, split in enumerate(shares):
        parts[split] = replace(pairs.with_rows(rows[chosen == number]), split=split)
    return parts
