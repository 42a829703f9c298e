"""What to know about a set before trusting a score on it."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.formats.text_table import TEXT
from seedwise.data.pairs import PairSet, as_pairs

_CHUNK = 65_536


def balance(pairs: PairSet) -> dict[str, int]:
    """Labelled rows in each class, in the order of the classes."""
    counts = pairs.rows["label"].value_counts()
    return {label: int(counts.get(label, 0)) for label in pairs.labels}


def duplicates(pairs: PairSet) -> int:
    """Rows whose two texts are those of an earlier row, letter case aside."""
    return len(pairs.rows) - pc.count_distinct(_keys(pairs.rows)).as_py()


def overlap(train: PairSet, other: PairSet) -> int:
    """Rows of `other` whose two texts also occur in `train`, letter case aside."""
    mine, seen = _keys(other.rows), _keys(train.rows)
    if len(seen) > len(mine):  # hash the smaller side
        seen = seen.filter(pc.is_in(seen, mine))
    return int(np.sum(pc.is_in(mine, seen).to_numpy(zero_copy_only=False)))


def hashes(rows: pd.DataFrame) -> NDArray[np.uint64]:
    """One for each pair, letter case aside. Study folders hold these: it must not change."""
    keys, digests = _keys(rows).cast(pa.large_binary()), bytearray()
    for start in range(0, len(keys), _CHUNK):
        for key in keys.slice(start, _CHUNK).to_pylist():
            digests += hashlib.blake2b(key, digest_size=8).digest()
    return np.frombuffer(digests, dtype="<u8")


def _keys(rows: pd.DataFrame) -> pa.Array:
    texts = [pa.array(column).cast(TEXT) for _, column in as_pairs(rows).items()]
    keys = pc.utf8_lower(pc.binary_join_element_wise(*texts, pa.scalar("\0", TEXT)))
    return keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
