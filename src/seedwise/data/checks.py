"""Counts that say how far a score on a set can be trusted: balance, duplicates and overlap."""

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
    """Count the labelled rows in each class, in the order of the classes."""
    counts = pairs.rows["label"].value_counts()
    return {label: int(counts.get(label, 0)) for label in pairs.labels}


def duplicates(pairs: PairSet) -> int:
    """Count the rows whose texts repeat an earlier row's, ignoring letter case."""
    return len(pairs.rows) - pc.count_distinct(_joined_lowercase_texts(pairs.rows)).as_py()


def overlap(train: PairSet, other: PairSet) -> int:
    """Count the rows of `other` whose texts also occur in `train`, ignoring letter case."""
    keys, seen = _joined_lowercase_texts(other.rows), _joined_lowercase_texts(train.rows)
    if len(seen) > len(keys):  # hash the smaller side
        seen = seen.filter(pc.is_in(seen, keys))
    return int(np.sum(pc.is_in(keys, seen).to_numpy(zero_copy_only=False)))


def hashes(rows: pd.DataFrame) -> NDArray[np.uint64]:
    """Hash each row's texts, ignoring case. Study folders store these, so they must not change."""
    keys, digests = _joined_lowercase_texts(rows).cast(pa.large_binary()), bytearray()
    for start in range(0, len(keys), _CHUNK):
        for key in keys.slice(start, _CHUNK).to_pylist():
            digests += hashlib.blake2b(key, digest_size=8).digest()
    return np.frombuffer(digests, dtype="<u8")


def _joined_lowercase_texts(rows: pd.DataFrame) -> pa.Array:
    texts = [pa.array(column).cast(TEXT) for _, column in as_pairs(rows).items()]
    keys = pc.utf8_lower(pc.binary_join_element_wise(*texts, pa.scalar("\0", TEXT)))
    return keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
