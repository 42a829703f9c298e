"""A set that takes some splits from other sets, as in `validation = "snli:validation"`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from seedwise import labels
from seedwise.data.builtin import Split
from seedwise.data.pairs import PairSet
from seedwise.data.sets import NamedSet
from seedwise.errors import DataError
from seedwise.spec.data import CHOOSING_SPLITS, DataSpec
from seedwise.wording import listing


class BorrowingSet(NamedSet):
    """Each borrowed split is read with the options of the set that it comes from."""

    def __init__(
        self,
        name: str,
        spec: DataSpec,
        own: NamedSet | None,
        lenders: Mapping[str, tuple[NamedSet, str | None]],
    ) -> None:
        """`own` has the other splits. `lenders` has a set for each split, and any split named."""
        super().__init__(name, spec, Path(), own.builtin if own else None)
        self._own, self._lenders = own, lenders

    @property
    def is_downloaded(self) -> bool:
        return self._own is not None and self._own.is_downloaded

    @cached_property
    def splits(self) -> list[str]:
        names = list(dict.fromkeys([*(self._own.splits if self._own else ()), *self._lenders]))
        return [*names, "holdout"] if self.spec.holdout and "train" in names else names

    def default_split(self) -> str | None:
        if "test" in self._lenders:
            return "test"
        return (self._own and self._own.default_split()) or self.choosing_split()

    def published(self, split: str) -> Split | None:
        source, name = self._source(split)
        return source.published(name) if source else None

    def at_hand(self, split: str) -> bool:
        source, name = self._source("train" if split == "holdout" else split)
        if source is None:
            raise self._no_such_split(split)
        return source.at_hand(name)

    def paths(self, split: str) -> list[Path]:
        source, name = self._source("train" if split == "holdout" else split)
        return source.paths(name) if source else []

    def _source(self, split: str) -> tuple[NamedSet | None, str]:
        """A bare name lends the split that serves the same purpose."""
        if split not in self._lenders:
            return self._own, split
        lender, named = self._lenders[split]
        usual = {
            "test": lender.default_split,
            **dict.fromkeys(CHOOSING_SPLITS, lender.choosing_split),
        }
        return lender, named or (usual[split]() if split in usual else None) or split

    def _read(self, split: str) -> dict[str, PairSet]:
        source, name = self._source(split)
        assert source is not None
        pairs = source.split(name)
        if split != "train" and "train" in self.splits and self.at_hand("train"):
            _require_alike(self.split("train"), pairs)
        return {split: replace(pairs, name=self.name, split=split)}


def _require_alike(train: PairSet, other: PairSet) -> None:
    is_scorable = not other.labelled or labels.scoring(train.labels, other.labels)
    if train.is_single != other.is_single or not is_scorable:
        raise DataError(
            f"{other.on} has {other.unit}s with the labels {listing(other.labels)}, but {train.on} "
            f"has {train.unit}s with {listing(train.labels)}. Match the labels with `label_map`, "
            "or name another set."
        )
