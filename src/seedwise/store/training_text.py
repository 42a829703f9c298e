"""The text of training rows, which a folder holds only for the data maps of its runs."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from seedwise.data.pairs import PairSet, core_columns
from seedwise.errors import StoreError
from seedwise.store import files, outside
from seedwise.store.folder import Folder

_CURE = "Run the study again to rewrite the file."


def add(folder: Folder, pairs: PairSet) -> bool:
    """Store the rows' text, and return whether the folder lacked it."""
    with suppress(StoreError):
        if rows(folder, pairs.fingerprint) is not None:
            return False
    table = pa.Table.from_pandas(pairs.rows[core_columns(pairs.rows)], preserve_index=False)
    files.write_parquet(_path(folder, pairs.fingerprint), table)
    return True


def rows(folder: Folder, fingerprint: str) -> pd.DataFrame | None:
    """Read the training rows, or return None if the folder lacks them."""
    path = _path(folder, fingerprint)
    if not re.fullmatch(outside.HASH, fingerprint) or not path.exists():
        return None
    return files.read_parquet(path, _CURE)[0].to_pandas()


def _path(folder: Folder, fingerprint: str) -> Path:
    return folder.path / "training" / "text" / f"{fingerprint}.parquet"
