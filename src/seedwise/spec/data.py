"""A `[data.NAME]` table."""

from typing import Any

from pydantic import Field

from seedwise.spec.base import Table

# A path, relative to the study file. From Python also a pandas frame or a Hugging Face data set.
Source = Any


class DataSpec(Table):
    """A user's own set, a local copy of a built-in one, or settings for a built-in one."""

    file: Source = None
    """One file to split into train, validation and test, the same way for every seed."""
    train: Source = None
    """The training split's file."""
    validation: Source = None
    """The validation split's file. Early stopping, search and export choose on it."""
    test: Source = None
    """The test split's file."""
    matched: Source = None
    """MNLI's matched validation split."""
    mismatched: Source = None
    """MNLI's mismatched validation split."""
    premise: str | None = None
    """The column that holds the first text, if its name is not a usual one."""
    hypothesis: str | None = None
    """The column that holds the second text, if its name is not a usual one."""
    label: str | None = None
    """The column that holds the gold label, if its name is not a usual one."""
    id: str | None = None
    """The column that holds each pair's id, if its name is not a usual one."""
    labels: list[str] | None = None
    """The classes in order. Where the file holds numbers, what 0, 1, 2 mean."""
    label_map: dict[str, str] | None = None
    """The file's label names mapped to others, such as `{ supports = "entailment" }`."""
    group: str | None = None
    """A column whose rows stay in one split, such as a document's id. Intervals cluster on it."""
    shares: list[float] = Field(default=[0.8, 0.1, 0.1], min_length=3, max_length=3)
    """The shares of `file` for train, validation and test."""
    holdout: float | None = Field(default=None, gt=0, lt=1)
    """Move this share of the training split to a new split, `holdout`, and choose on that."""
