"""Writes rows as they are into a cache, for the backends whose workers read text."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from seedwise.data.pairs import PairSet
from seedwise.jobs.job import PreparedSet
from seedwise.store import files
from seedwise.store.folder import short_hash


class TextCache:
    """Writes sets' texts for workers. It trusts no existing file, as a folder may be anyone's."""

    def __init__(self, cache: Path) -> None:
        self._folder, self._written = cache.resolve() / "texts", set[Path]()

    def prepare(self, pairs: PairSet, columns: Sequence[str]) -> PreparedSet:
        """Store these columns, which must be among those that the set's fingerprint covers."""
        path = self._folder / f"{short_hash([pairs.fingerprint, columns])}.parquet"
        if path not in self._written:
            rows = pairs.rows[["row", *columns]]
            files.write_parquet(path, pa.Table.from_pandas(rows, preserve_index=False))
            self._written.add(path)
        return PreparedSet(
            on=pairs.on, fingerprint=pairs.fingerprint, labels=list(pairs.labels), path=path
        )


def read_rows(path: Path) -> pd.DataFrame:
    rows: pd.DataFrame = files.read_parquet(path, "Repeat the command.")[0].to_pandas()
    return rows.drop(columns="row")
