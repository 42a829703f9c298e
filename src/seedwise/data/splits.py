"""Divides a set into splits by hashing its rows, so that no seed affects a row's split.

New rows do not move old ones, except in a set so small that hashing leaves a split empty.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data.formats.text_table import cell_text
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.errors import DataError


def _hash_to_points(keys: Iterable[str], salt: bytes) -> NDArray[np.float64]:
    """Hash each key to a point in [0, 1). Stored runs depend on this, so it must not change."""
    digests = (hashlib.blake2b(k.encode(), digest_size=4, person=salt).digest() for k in keys)
    return np.frombuffer(b"".join(digests), dtype=">u4") / 2**32


def divide(pairs: PairSet, shares: Mapping[str, float], purpose: bytes) -> dict[str, PairSet]:
    """Divide rows into splits, keeping each group, or else each pair's copies, in one split.

    `purpose` is the hash's salt, so that divisions for different purposes are independent.
    """
    rows = pairs.rows
    if pairs.group is None:
        texts = zip(*(column.tolist() for _, column in as_pairs(rows).items()), strict=True)
        keys = (f"{premise}\t{hypothesis}" for premise, hypothesis in texts)
    else:
        keys = (cell_text(group) for group in rows[pairs.group].tolist())
    points = _hash_to_points(keys, purpose)
    shares = {split: share for split, share in shares.items() if share > 0}
    edges = np.cumsum(list(shares.values()))[:-1]
    chosen = np.searchsorted(edges, points, side="right")
    if len(np.unique(chosen)) < len(shares):
        distinct, ranks = np.unique(points, return_inverse=True)
        if pairs.group is not None or len(distinct) < len(shares):
            empty = next(split for i, split in enumerate(shares) if i not in chosen)
            units = f"values of {pairs.group}" if pairs.group else f"different {pairs.unit}s"
            raise DataError(
                f"{pairs.name} has only {len(distinct):,} {units}, so its {empty} split would be "
                "empty. Add rows, change `shares` or `holdout`, or give each split a separate file."
            )
        # With few rows, chance left a split empty. Fill the splits in the order of the hashes.
        sizes = np.maximum(1, np.floor(np.array(list(shares.values())) * len(distinct)))
        sizes[sizes.argmax()] += len(distinct) - sizes.sum()
        chosen = np.searchsorted(np.cumsum(sizes)[:-1], ranks, side="right")
    return {
        split: replace(pairs.with_rows(rows[chosen == number]), split=split)
        for number, split in enumerate(shares)
    }
