"""What the catalog says of evaluated sets and of training sets."""

from seedwise.data.notes import Note
from seedwise.data.pairs import Stress, unit_of
from seedwise.store.base import Hash, ModelName, StoredRecord


class SetInfo(StoredRecord):
    """An evaluated set. Its rows are in `sets/<snapshot>.parquet`."""

    on: str  # name:split
    fingerprint: Hash
    snapshot: Hash
    labels: list[str]
    rows: int
    labelled: int
    official_rows: int | None = None
    group: str | None = None
    citation: tuple[str, ...] | None = None  # keys in report/references.toml
    notes: list[Note] = []
    listed: bool = True  # False for a validation split that is stored only for choosing
    current: bool = True  # False once other rows have been stored under the same name
    has_text: bool = True  # False from `folder pack --no-text`: see `textless`
    single: bool = False  # it has `text` in place of `premise` and `hypothesis`
    has_votes: bool = False
    stress: Stress | None = None
    tags: dict[str, str] = {}  # the separator of each column of tags

    @property
    def name(self) -> str:
        return self.on.rpartition(":")[0]

    @property
    def split(self) -> str:
        return self.on.rpartition(":")[2]

    @property
    def unit(self) -> str:
        return unit_of(self.single)

    @property
    def source_on(self) -> str:
        """The name of the set that it is a stress test of, or else its own."""
        name, _, split = self.on.rpartition(":")
        return f"{name.rpartition('+')[0]}:{split}" if self.stress else self.on


class ExtraRowsLeak(StoredRecord):
    """Rows of an evaluated set that a model sees in training only through `extra_train`."""

    model: ModelName
    on: str
    rows: int
    unit: str  # pair or text

    @property
    def text(self) -> str:
        return f"{self.rows:,} {self.unit}s of {self.on} occur in {self.model}'s extra_train rows."


class TrainingInfo(StoredRecord):
    """What is known of a training set. Of its rows, only hashes are stored."""

    fingerprint: Hash
    rows: int  # labelled rows trained on
    official_rows: int | None = None
    balance: dict[str, int] = {}
    duplicates: int = 0  # rows that repeat an earlier pair
    overlap: dict[str, int] = {}  # by an evaluated set's fingerprint: its pairs seen in training
    citation: tuple[str, ...] | None = None  # keys in report/references.toml
    notes: list[Note] = []
    leaks: list[ExtraRowsLeak] = []
    single: bool = False
