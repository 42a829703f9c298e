"""A named set: where its splits come from, and loading each of them once."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from seedwise.data.building import build, reading_for
from seedwise.data.builtin import BuiltIn, Split
from seedwise.data.cache import fetch
from seedwise.data.labelling import Known
from seedwise.data.pairs import PARTIAL_COPY, PairSet
from seedwise.data.reading.sources import is_path, read_file, read_object
from seedwise.data.reading.table import Table
from seedwise.data.splitting import divide
from seedwise.errors import DataError, listing, suggestion
from seedwise.spec.data import DataSpec, Source

log = logging.getLogger(__name__)

WHOLE = "all"  # the split of a file that is used as it is
_THREE = ("train", "validation", "test")
_ROUNDS = ("_r1", "_r2", "_r3")
_OTHER_NAMES = {
    "dev": "validation",
    "val": "validation",
    "validation": "matched",
    "validation_matched": "matched",
    "validation_mismatched": "mismatched",
    "dev_matched": "matched",
    "dev_mismatched": "mismatched",
}


class NamedSet:
    def __init__(
        self,
        name: str,
        spec: DataSpec,
        folder: Path,
        builtin: BuiltIn | None = None,
        labelled: bool = True,
    ) -> None:
        self.name = name
        self.spec = spec
        self.builtin = builtin
        self._folder = folder
        self._labelled = labelled
        self._reading = replace(reading_for(spec), is_benchmark=builtin is not None)
        self._loaded: dict[str, PairSet] = {}
        self._whole: PairSet | None = None
        self._sources = spec.sources()
        if builtin and "validation" not in builtin.splits and "validation" in self._sources:
            # The Hub calls HANS's evaluation set, and many call MNLI's matched one, validation.
            usual = "matched" if "matched" in builtin.splits else "test"
            self._sources.setdefault(usual, self._sources.pop("validation"))

    @property
    def is_downloaded(self) -> bool:
        return self.spec.file is None and not self._sources

    @property
    def splits(self) -> list[str]:
        if self.spec.file is not None:
            own = [split for split, share in zip(_THREE, self.spec.shares, strict=True) if share]
        else:
            own = list(self._sources or (self.builtin.splits if self.builtin else ()))
        return [*own, "holdout"] if self.spec.holdout and "train" in own else own

    def default_split(self) -> str | None:
        """What the bare name means: `test` where its labels are at hand, or else validation."""
        if "test" in self.splits:
            hidden = self.builtin and self.is_downloaded and not self.builtin.splits["test"].rows
            if not hidden and (self.is_downloaded or self.split("test").labelled):
                return "test"
        later = ("validation", "matched", "mismatched", "holdout", "test")
        return next((split for split in later if split in self.splits), None)

    def choosing_split(self) -> str | None:
        return next((s for s in ("holdout", "validation", "matched") if s in self.splits), None)

    def split(self, split: str) -> PairSet:
        if split == WHOLE and self.spec.file is not None:
            return self.whole()
        if (whole := self._whole_split(split)) != split:
            return _one_round(self.split(whole), split[-2:])
        asked, split = split, _spelled_out(split, self.splits)
        if split not in self.splits:
            raise self._no_such_split(asked)
        if split not in self._loaded:
            self._loaded |= self._with_holdout(self._read("train" if split == "holdout" else split))
        return self._loaded[split]

    def published(self, split: str) -> Split | None:
        splits = self.builtin.splits if self.builtin else {}
        return splits.get(_spelled_out(split, splits))

    def at_hand(self, split: str) -> bool:
        if split == WHOLE and self.spec.file is not None:
            return True
        split = self._whole_split(split)
        own = _spelled_out(split, self.splits)
        if own not in self.splits:
            if self.published(split) is None:
                raise self._no_such_split(split)
            return False
        published = self.published("train" if own == "holdout" else own)
        return not (self.is_downloaded and published) or published.download.path.is_file()

    def whole(self) -> PairSet:
        if self._whole is None:
            self._whole = self._build({WHOLE: self._table(self.spec.file, WHOLE)})[WHOLE]
        return self._whole

    def path(self, split: str) -> Path:
        """The file that a split is read from. A built-in one is downloaded if need be."""
        split = "train" if split == "holdout" else self._whole_split(split)
        if self.builtin is None or not self.is_downloaded:
            return self._folder / Path(self._sources.get(split) or self.spec.file).expanduser()
        example = f'    [data.{self.name}]\n    {split} = "path/to/the/file"'
        return fetch(self.builtin.splits[split].download, example)

    def _whole_split(self, split: str) -> str:
        """ANLI's `test_r1` is a part of `test`."""
        has_rounds = self.builtin is not None and "round" in self.builtin.slices
        return (
            _spelled_out(split[:-3], self.splits) if has_rounds and split[-3:] in _ROUNDS else split
        )

    def _no_such_split(self, split: str) -> DataError:
        cure = suggestion(split, self.splits)
        if split == "holdout":
            cure = f" Set `holdout` in [data.{self.name}] to make one from its training split."
        elif self.builtin and split in self.builtin.splits:
            cure = f' This is a local copy: add {split} = "FILE" to its [data.{self.name}] table.'
        return DataError(
            f'{self.name} has no split "{split}"; it has {listing(self.splits)}.{cure}'
        )

    def _read(self, split: str) -> dict[str, PairSet]:
        """This split, and any others that are read along with it."""
        if self.spec.file is not None:
            return divide(self.whole(), dict(zip(_THREE, self.spec.shares, strict=True)), b"split")
        if self.builtin is None:
            tables = {name: self._table(source, name) for name, source in self._sources.items()}
            return _noting_shared_groups(self._build(tables))
        if self.is_downloaded:
            pairs = self._downloaded(split, self.builtin.splits[split])
        else:
            pairs = self._build({split: self._table(self._sources[split], split)})[split]
        return {split: _as_published(pairs, self.builtin)}

    def _table(self, source: Source, split: str) -> Table:
        if is_path(source):
            return read_file(self._folder / Path(source).expanduser(), self._reading)
        name = self.name if split == WHOLE else f"{self.name}:{split}"
        return read_object(source, name, self._reading)

    def _build(self, tables: Mapping[str, Table]) -> dict[str, PairSet]:
        known = Known(self.builtin.labels, self.builtin.spellings) if self.builtin else None
        prefix = self.builtin.id_prefix if self.builtin else ""
        return build(
            self.name, tables, self.spec, labelled=self._labelled, known=known, id_prefix=prefix
        )

    def _downloaded(self, name: str, split: Split) -> PairSet:
        archive, parts = self.path(name), []
        for member in split.members or (None,):
            table = read_file(archive, self._reading, member)
            if split.marked:
                marks = list(table.columns.values())[-1]
                table = table.where(pc.equal(marks, split.marked).to_numpy())
            parts.append(self._build({name: table})[name])
        if len(parts) == 1:
            return parts[0]
        rounds = [part.rows.assign(round=f"r{i}") for i, part in enumerate(parts, 1)]
        rows = pd.concat(rounds, ignore_index=True)
        return replace(parts[0], rows=rows.assign(row=np.arange(len(rows))))

    def _with_holdout(self, splits: dict[str, PairSet]) -> dict[str, PairSet]:
        share = self.spec.holdout
        if share is None or "train" not in splits:
            return splits
        parts = divide(splits["train"], {"holdout": share, "train": 1 - share}, b"holdout")
        return splits | parts | {"holdout": replace(parts["holdout"], official_rows=None, notes=())}


def _spelled_out(split: str, splits: Collection[str]) -> str:
    while split not in splits and split in _OTHER_NAMES:
        split = _OTHER_NAMES[split]
    return split


def _one_round(pairs: PairSet, round: str) -> PairSet:
    if "round" not in pairs.rows or not (chosen := pairs.rows["round"] == round).any():
        raise DataError(f'This copy of {pairs.on} has no rows whose "round" is {round}.')
    rows = pairs.rows[chosen].reset_index(drop=True).assign(row=np.arange(chosen.sum()))
    return replace(pairs, split=f"{pairs.split}_{round}", rows=rows, official_rows=None)


def _as_published(pairs: PairSet, builtin: BuiltIn) -> PairSet:
    """With the set's credit and size, and without the columns that give the label away."""
    official = builtin.splits[pairs.split].rows if pairs.split in builtin.splits else 0
    notes = builtin.notes
    if pairs.labelled < official:
        notes += (f"{pairs.on} {PARTIAL_COPY}: {pairs.labelled:,} of {official:,} rows.",)
    unused = pairs.rows.filter(regex=r"^(label\d|annotator_labels|reason|SemEval_set)$").columns
    rows = pairs.rows.drop(columns=[name for name in unused if name != pairs.group])
    if "round" in builtin.slices and "round" not in rows and "tag" in rows:
        rows["round"] = rows["tag"].astype(str).str.extract(r"^(r\d)", expand=False)
    return replace(
        pairs, rows=rows, official_rows=official or None, citation=builtin.citation, notes=notes
    )


def _noting_shared_groups(splits: dict[str, PairSet]) -> dict[str, PairSet]:
    train = splits.get("train")
    if train is None or train.group is None:
        return splits
    for name, pairs in splits.items():
        if (
            pairs is not train
            and (shared := pairs.rows[pairs.group].isin(train.rows[train.group])).any()
        ):
            note = (
                f"{shared.sum():,} rows of {pairs.on} share their {pairs.group} with training rows."
            )
            log.warning(note)
            splits[name] = replace(pairs, notes=(*pairs.notes, note))
    return splits
