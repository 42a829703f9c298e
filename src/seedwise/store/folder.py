"""The study folder: its catalog, its snapshots of sets, and the path of each run's files."""

import hashlib
import json
import re
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import chain, count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import RootModel

from seedwise.data import checks
from seedwise.data.pairs import PairSet, SampleSource
from seedwise.errors import StoreError
from seedwise.store import (
    derived_models,
    files,
    locks,
    migrate,
    outside,
    snapshots,
    textless,
    usage,
)
from seedwise.store.catalog import Catalog
from seedwise.store.run_folder import RunFolder
from seedwise.store.set_info import SetInfo

_CATALOG_CURE = (
    "Restore the file, or delete it and repeat your `run` and `import` commands. Finished runs are "
    "kept."
)
_SNAPSHOT_CURE = "Run the study or the import again to rewrite the file."
_LOGS = ("log.txt", "seedwise-log.txt")
# The first line of our log, such as "6 runs to train". Earlier releases wrote "6 to train".
_LOG_START = re.compile(
    rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ([\d,]+ (runs? )?to (train|prompt|score)|Every run is up)|$"
)
_RESULTS = ("study.json", "study.lock", usage.JOURNAL, "sets", "training", "runs")
_WORK_MARKER = ".seedwise-{}.lock"  # one for each command that is `working`


def short_hash(value: object, length: int = 16) -> str:
    """Hash plain JSON data, with the same result on every machine and in every release."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def unused_hash(value: object, taken: Container[str], length: int = 16) -> str:
    """Return `short_hash(value)`, or another hash of the value if that one is taken."""
    candidates = chain([value], ([value, attempt] for attempt in count(1)))
    return next(digest for c in candidates if (digest := short_hash(c, length)) not in taken)


class Folder:
    """A study folder. The constructor writes nothing; `editing` creates the folder if needed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.cache = self.path / "cache"
        self._catalog = self.path / "study.json"
        self._unmarked_work: ExitStack | None = None  # work that other commands cannot see yet

    def exists(self) -> bool:
        return self._catalog.is_file()

    def require_inside(self, working: bool = False, is_trusted: bool = True) -> None:
        """Raise if a link leaves the folder. Weights and the cache count only if `working`."""
        names = [*_RESULTS, self.cache.name, *_LOGS] if working else _RESULTS
        skipped = () if working else ("weights", "checkpoint.safetensors")
        paths = [self.path / name for name in names]
        outside.require_inside(self.path, paths, skipped, is_trusted)

    def log(self) -> Path:
        """Return the path of the log: log.txt, unless another program has written that file."""
        usual, other = (self.path / name for name in _LOGS)
        with suppress(FileNotFoundError), usual.open("rb") as file:
            return usual if _LOG_START.match(file.read(100)) else other
        return usual

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run_id)

    def catalog(self) -> Catalog:
        if not self.exists():
            raise StoreError(
                f"{self.path} is not a study folder: it has no study.json. "
                "Give the folder that `seedwise run` or `seedwise import` wrote."
            )
        outside.require_inside(self.path, [self._catalog])
        try:
            stored = json.loads(self._catalog.read_bytes())
            if stored["format"] > migrate.FORMAT:
                raise StoreError(
                    f"{self.path} has format {stored['format']}, and this release of seedwise "
                    f"reads formats up to {migrate.FORMAT}. Upgrade seedwise."
                )
            return Catalog.from_json(migrate.catalog(stored, self.path))
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            if isinstance(error, OSError) or self._has_results():
                raise files.read_error(self._catalog, error, _CATALOG_CURE) from error
            raise StoreError(
                f"{self._catalog} is another tool's file, so {self.path} cannot be a study folder. "
                "Give another folder."
            ) from error

    def _has_results(self) -> bool:
        paths = [*self.path.glob("sets/*.parquet"), *self.path.glob("runs/*")]
        return any(re.fullmatch(outside.HASH, path.stem) for path in paths)

    def catalog_or_empty(self) -> Catalog:
        return self.catalog() if self.exists() else Catalog()

    @contextmanager
    def editing(self) -> Iterator[Catalog]:
        """Yield the catalog under a lock, and commit it if the block ends without an error."""
        with self.locked() as catalog:
            earlier = derived_models.shared_names(catalog.conditions)
            yield catalog
            derived_models.require_no_new_shared_name(self.path, catalog.conditions, earlier)
            self.commit(catalog)

    @contextmanager
    def locked(self) -> Iterator[Catalog]:
        """Lock the folder and yield its catalog, which no other command can change meanwhile."""
        self.require_inside()
        self.catalog_or_empty()  # raises before a lock file is made in another tool's folder
        with locks.held(self.path / "study.lock", seconds=600) as is_acquired:
            if not is_acquired:
                raise StoreError(
                    f"Another command has locked {self.path} for ten minutes. Stop that command."
                )
            catalog = self.catalog_or_empty()
            if self.exists():
                usage.apply_journal(self.path, catalog)
            if (work := self._unmarked_work) is not None:
                self._unmarked_work, marker = (
                    None,
                    self.path / _WORK_MARKER.format(uuid.uuid4().hex),
                )
                work.callback(_unlink, marker)
                work.enter_context(locks.held(marker, seconds=0))
            yield catalog

    def commit(self, catalog: Catalog) -> None:
        """Write the catalog in the current format. The caller must hold the lock."""
        catalog.follow_sources()
        files.write_record(self._catalog, RootModel(catalog.to_json()))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Mark the folder as in use during the block, so that `has_work` is true for others."""
        with ExitStack() as self._unmarked_work:
            try:
                # A folder that does not exist yet gets the marker when it is first locked.
                if self.exists():
                    with suppress(files.WriteError), self.locked():  # it may be read-only
                        pass
                yield
            finally:
                self._unmarked_work = None

    def has_work(self) -> bool:
        """Whether a command is `working` here, or a worker has a run. Hold the lock to ask."""
        for marker in self.path.glob(_WORK_MARKER.format("*")):
            if not marker.is_symlink() and locks.is_held(marker):
                return True
            _unlink(marker)  # its command was killed
        claims = self.path.glob("runs/*/lock")
        return any(re.fullmatch(outside.HASH, c.parent.name) and locks.is_held(c) for c in claims)

    def add_set(self, catalog: Catalog, pairs: PairSet, listed: bool = True) -> SetInfo:
        """Store a snapshot of `pairs` and enter it in a catalog that is being edited."""
        same_name = [known for known in catalog.sets if known.on == pairs.on]
        earlier = next((s for s in same_name if s.fingerprint == pairs.fingerprint), None)
        if earlier is not None:
            with suppress(StoreError):  # a damaged snapshot is rewritten
                pairs = snapshots.keep_known_facts(pairs, self.stored(earlier))
        if latest := earlier or next((known for known in same_name if known.current), None):
            pairs = snapshots.keep_group(pairs, latest)
        info = SetInfo(
            on=pairs.on,
            fingerprint=pairs.fingerprint,
            snapshot=short_hash([pairs.on, pairs.fingerprint]),
            labels=list(pairs.labels),
            rows=len(pairs.rows),
            labelled=pairs.labelled,
            out_of_scope=pairs.out_of_scope,
            out_of_scope_rows=pairs.out_of_scope_rows,
            official_rows=pairs.official_rows,
            group=pairs.group,
            citation=pairs.citation,
            notes=list(pairs.notes),
            listed=listed or (earlier is not None and earlier.listed),
            single=pairs.is_single,
            has_votes=pairs.has_votes,
            stress=pairs.stress,
            tags=dict(pairs.tags),
            is_cross_validated=pairs.is_cross_validated,
        )
        table = pa.Table.from_pandas(pairs.rows, preserve_index=False)
        facts = {"on": pairs.on, "whole": pairs.whole and asdict(pairs.whole)}
        files.write_parquet(self.snapshot(info), table, facts)
        for known in same_name:
            known.current = False
        if earlier is None:
            catalog.sets.append(info)
        else:
            catalog.sets[catalog.sets.index(earlier)] = info
        return info

    def rows(self, info: SetInfo, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Read a stored set's rows. In a pack without text, taking a text column raises."""
        table, facts = files.read_parquet(self.snapshot(info), _SNAPSHOT_CURE, columns)
        return textless.to_rows(table, facts, info.on)

    def derived(self, info: SetInfo, name: str) -> pd.Series:
        """Read a column that a pack without text derived from the text. See `textless`."""
        table, facts = files.read_parquet(self.snapshot(info), _SNAPSHOT_CURE)
        return textless.derived_column(table, facts, name, info.on)

    def pairs(self, info: SetInfo) -> PairSet:
        """Read a stored set, and raise if its text was left out."""
        pairs = self.stored(info)
        if isinstance(pairs.rows, textless.TextlessRows):
            raise textless.NoTextError(info.on)
        return pairs

    def stored(self, info: SetInfo) -> PairSet:
        """Read a stored set, with or without its text."""
        table, facts = files.read_parquet(self.snapshot(info), _SNAPSHOT_CURE)
        return PairSet(
            info.name,
            info.split,
            textless.to_rows(table, facts, info.on),
            tuple(info.labels),
            info.official_rows,
            info.group,
            info.citation,
            tuple(info.notes),
            SampleSource(**facts["whole"]) if facts.get("whole") else None,
            info.has_votes,
            info.stress,
            info.tags,
            info.is_cross_validated,
            info.out_of_scope,
        )

    def add_training_rows(self, pairs: PairSet) -> None:
        """Store a hash of each training row, so that later sets can be checked for overlap."""
        if self.training_rows(pairs.fingerprint) is None:
            table = pa.table({"hash": np.unique(checks.hashes(pairs.rows))})
            files.write_parquet(self.path / "training" / f"{pairs.fingerprint}.parquet", table)

    def training_rows(self, fingerprint: str) -> NDArray[np.uint64] | None:
        """Read the hashes of a training set's rows. None if they are missing or damaged."""
        if re.fullmatch(outside.HASH, fingerprint):
            with suppress(StoreError, KeyError):
                path = self.path / "training" / f"{fingerprint}.parquet"
                return files.read_parquet(path, _SNAPSHOT_CURE)[0]["hash"].to_numpy()
        return None

    def snapshot(self, info: SetInfo) -> Path:
        """Return the path of the file that holds a stored set's rows."""
        return self.path / "sets" / f"{info.snapshot}.parquet"


def _unlink(path: Path) -> None:
    with suppress(OSError):  # a marker that is not locked is ignored anyway
        path.unlink()
