"""A `[data.NAME]` table."""

import codecs
import math
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from seedwise.spec.base import TomlTable

# A path relative to the study file, a list of them, or a pattern such as "shards/*.parquet". From
# Python also a pandas frame or a Hugging Face data set.
Source = Any

SPLIT_KEYS = ("train", "validation", "test", "matched", "mismatched")
# Early stopping, search and export use the first of these splits that a set has.
CHOOSING_SPLITS = ("holdout", "validation", "matched")
NO_SUCH_LABEL = (
    "-"  # as `out_of_scope`: every label is a class, whatever the study's other sets say
)


class DataSpec(TomlTable):
    """A user's own set, a local copy of a built-in one, or settings for a built-in one."""

    file: Source = None
    """One file, which is split in the same way for every seed. Any file can also be a list of
    files, or a pattern such as `"shards/*.parquet"`. Paths are relative to the study file."""
    train: Source = None
    """The training split: a file, or a set such as `snli:train`."""
    validation: Source = None
    """The validation split, for early stopping, search and export."""
    test: Source = None
    """The test split."""
    matched: Source = None
    """MNLI's matched validation split."""
    mismatched: Source = None
    """MNLI's mismatched validation split."""
    premise: str | None = None
    """The column of the first text. Columns with common names are found automatically."""
    hypothesis: str | None = None
    """The column of the second text."""
    text: str | None = None
    """The text column, in a set of single texts."""
    label: str | None = None
    """The column of the gold label."""
    id: str | None = None
    """The column of the row ids."""
    votes: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    """Human votes: columns of annotators' labels, or `{ CLASS = "COLUMN" }` for counts."""
    tags: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    """Columns with several tags in a cell: `{ COLUMN = "SEPARATOR" }`, or a list of columns whose
    cells are lists."""
    labels: list[str] | None = None
    """The classes, in the order that 0, 1, 2 mean in the file."""
    label_map: dict[str, str] | None = None
    """New names for labels, such as `{ supports = "entailment" }`. `"-"` means no label."""
    out_of_scope: str | None = Field(default=None, coerce_numbers_to_str=True, strict=False)
    """The label of rows that no model should answer. They are never trained on."""
    out_of_scope_file: Source = None
    """A file of more out-of-scope rows, which are divided between the evaluated splits."""
    descriptions: dict[str, str] | None = None
    """What each class means, for prompts and zero-shot models: `{ CLASS = "DESCRIPTION" }`."""
    group: str | None = None
    """A column that groups related rows, such as a document's id. A group stays in one split, and
    intervals are clustered on it."""
    split: str | None = None
    """The column that names each row's split. Default: `split` or `subset`. `"none"` ignores such
    columns."""
    shares: list[float] = Field(default=[0.8, 0.1, 0.1], min_length=3, max_length=3)
    """The shares of `file` for train, validation and test."""
    holdout: float | None = Field(default=None, gt=0, lt=1)
    """Move this share of the training rows to a new split, `holdout`, which is then used for
    validation."""
    folds: int | None = Field(default=None, ge=2, le=1000)
    """Cross-validate with this many folds, instead of splitting. Results are on `NAME:cv`."""
    encoding: str | None = None
    """The text encoding, such as `cp1250`. Default: detected."""
    sheet: str | None = None
    """The sheet to read, if an Excel file has several."""
    records: str | None = None
    """The key of the list to read, if a JSON file has several."""
    header: bool | None = None
    """Whether the first row names the columns. Default: detected."""
    where: dict[str, str | list[str]] | None = None
    """Keep only the rows with these values, such as `{ answer = "accept" }`."""

    def sources(self) -> dict[str, Source]:
        """Return the source of each split that the table gives separately."""
        return {key: getattr(self, key) for key in SPLIT_KEYS if getattr(self, key) is not None}

    @property
    def out_of_scope_label(self) -> str | None:
        return None if self.out_of_scope == NO_SUCH_LABEL else self.out_of_scope

    @property
    def vote_columns(self) -> list[str]:
        return list(self.votes.values() if isinstance(self.votes, dict) else self.votes or ())

    @property
    def separators(self) -> dict[str, str]:
        """The separator of each column of tags. It is empty where the cells are lists."""
        return self.tags if isinstance(self.tags, dict) else dict.fromkeys(self.tags or (), "")

    @field_validator("shares")
    @classmethod
    def _require_sum_of_one(cls, shares: list[float]) -> list[float]:
        if min(shares) < 0 or not math.isclose(sum(shares), 1, abs_tol=1e-6):
            raise ValueError("give three shares that add up to 1, such as [0.8, 0.1, 0.1]")
        return shares

    @field_validator("labels")
    @classmethod
    def _require_two_labels(cls, labels: list[str] | None) -> list[str] | None:
        if labels is not None and (len(labels) < 2 or not all(map(str.strip, labels))):
            raise ValueError("name at least two classes, none of them empty")
        return labels

    @field_validator("out_of_scope")
    @classmethod
    def _require_label(cls, label: str | None) -> str | None:
        if label is not None and not label.strip():
            raise ValueError(f'give a label, such as "other", or "{NO_SUCH_LABEL}" for none')
        return label and label.strip()

    @field_validator("encoding")
    @classmethod
    def _require_known_encoding(cls, encoding: str | None) -> str | None:
        if encoding is not None:
            try:
                "".encode(codecs.lookup(encoding).name)
            except LookupError:
                raise ValueError(
                    f'there is no text encoding "{encoding}". Give one such as "utf-8" or "cp1250"'
                ) from None
        return encoding

    @model_validator(mode="before")
    @classmethod
    def _train_on_file(cls, given: Any) -> Any:
        """With `folds`, `file` is not split, and so can stand beside a validation or test file."""
        if not isinstance(given, dict) or not given.get("folds") or given.get("train") is not None:
            return given
        if given.get("file") is None or all(given.get(key) is None for key in SPLIT_KEYS):
            return given
        return {("train" if key == "file" else key): v for key, v in given.items() if v is not None}

    @model_validator(mode="after")
    def _require_folds_or_shares(self) -> Self:
        if self.folds and "shares" in self.model_fields_set:
            raise ValueError("`folds` cannot be combined with `shares`. Remove one of the two")
        return self

    @model_validator(mode="after")
    def _require_file_or_splits(self) -> Self:
        if self.file is not None and self.sources():
            raise ValueError("give either `file`, which is split, or a file for each split")
        return self

    @model_validator(mode="after")
    def _require_label_for_file(self) -> Self:
        if self.out_of_scope_file is not None and self.out_of_scope_label is None:
            raise ValueError(
                '`out_of_scope_file` needs a label for its rows, such as out_of_scope = "other"'
            )
        return self

    @model_validator(mode="after")
    def _require_text_or_pair(self) -> Self:
        if self.text and (self.premise or self.hypothesis):
            raise ValueError("name either one `text`, or a `premise` and a `hypothesis`")
        return self
