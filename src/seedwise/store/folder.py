"""The study folder: its catalog, its snapshots of sets, and the way to each run's files."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from seedwise.data.pairs import PairSet
from seedwise.errors import StoreError
from seedwise.store import files, locks
from seedwise.store.records import Catalog, SetInfo
from seedwise.store.run_folder import RunFolder

FORMAT = 1
_CATALOG_CURE = (
    "Restore it, or delete it and repeat the `run` and `import` commands: runs are kept."
)
_SNAPSHOT_CURE = "Run the study or the import again, and it is written anew."


def short_hash(value: object, length: int = 16) -> str:
    """A hash of plain JSON data that is the same on every machine and in every release."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


class Folder:
    """Creating one touches nothing; `editing` makes the folder if there is none."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.cache = self.path / "cache"
        self._catalog = self.path / "study.json"

    def exists(self) -> bool:
        return self._catalog.is_file()

    def run(self, run: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run)

    def catalog(self) -> Catalog:
        if not self.exists():
            raise StoreError(
                f"{self.path} is not a study folder: it has no study.json. "
                "Give the folder that `seedwise run` or `seedwise import` wrote."
            )
        try:
            stored = json.loads(self._catalog.read_bytes())
            if stored["format"] > FORMAT:
                raise StoreError(
                    f"{self.path} has format {stored['format']}, and this seedwise reads up to "
                    f"{FORMAT}. Upgrade seedwise."
                )
            return Catalog.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise files.DamagedFileError(self._catalog, _CATALOG_CURE) from error

    def catalog_or_empty(self) -> Catalog:
        return self.catalog() if self.exists() else Catalog(format=FORMAT)

    @contextmanager
    def editing(self) -> Iterator[Catalog]:
        """Yield the catalog under a lock, and commit it if the block ends without an error."""
        with locks.held(self.path / "study.lock", seconds=600) as mine:
            if not mine:
                raise StoreError(f"Another command has held {self.path} for ten minutes. End it.")
            catalog = self.catalog_or_empty()
            yield catalog
            files.write_record(self._catalog, catalog)

    def add_set(self, catalog: Catalog, pairs: PairSet, listed: bool = True) -> SetInfo:
        """Store a snapshot of `pairs` and enter it in a catalog that is being edited."""
        same_name = [known for known in catalog.sets if known.on == pairs.on]
        earlier = next((s for s in same_name if s.fingerprint == pairs.fingerprint), None)
        info = SetInfo(
            on=pairs.on,
            fingerprint=pairs.fingerprint,
            snapshot=short_hash([pairs.on, pairs.fingerprint]),
            labels=list(pairs.labels),
            rows=len(pairs.rows),
            labelled=pairs.labelled,
            official_rows=pairs.official_rows,
            group=pairs.group,
            citation=pairs.citation,
            notes=list(pairs.notes),
            listed=listed or (earlier is not None and earlier.listed),
        )
        table = pa.Table.from_pandas(pairs.rows, preserve_index=False)
        files.write_parquet(self._snapshot(info), table, {"on": pairs.on})
        for known in same_name:
            known.current = False
        if earlier is None:
            catalog.sets.append(info)
        else:
            catalog.sets[catalog.sets.index(earlier)] = info
        return info

    def rows(self, info: SetInfo, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """A stored set's rows, as `PairSet.rows` held them."""
        return files.read_parquet(self._snapshot(info), _SNAPSHOT_CURE, columns)[0].to_pandas()

    def pairs(self, info: SetInfo) -> PairSet:
        name, _, split = info.on.rpartition(":")
        return PairSet(
            name,
            split,
            self.rows(info),
            tuple(info.labels),
            info.official_rows,
            info.group,
            info.citation,
            tuple(info.notes),
        )

    def _snapshot(self, info: SetInfo) -> Path:
        return self.path / "sets" / f"{info.snapshot}.parquet"
