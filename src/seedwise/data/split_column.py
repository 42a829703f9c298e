"""The splits that a file itself gives its rows, in a column or as the parts of a DatasetDict."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from seedwise.data import columns, split_flags
from seedwise.data.advice import flag, where_flag
from seedwise.data.formats.text_table import TextTable, column_key, excerpt
from seedwise.data.pairs import PairSet
from seedwise.data.split_candidates import Candidate, candidates, distinct_words, with_class_names
from seedwise.data.split_names import (
    HELD_OUT_NAMES,
    TEST,
    THREE_SPLITS,
    TRAIN,
    VALIDATION,
    split_name,
)
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

log = logging.getLogger(__name__)

NO_COLUMN = "none"  # as the value of `split`
UNMARKED = ""
TO_IGNORE = f'give --split-column {NO_COLUMN}, or split = "{NO_COLUMN}" in its [data] table'


@dataclass(frozen=True)
class FileMarks:
    """What one file says about the split of each of its rows."""

    splits: pd.Series  # UNMARKED where it says nothing that is understood
    column: str | None = None
    stray: str | None = None  # the refusal for a value that names no split
    blank: str | None = None  # the refusal for an empty cell
    ambiguity: str | None = None  # the refusal for an unused column that seems to hold rows out
    doubt: str | None = None  # the warning for an unused column, if the file is not refused


@dataclass(frozen=True)
class MarkedRows:
    """The rows of one or more files. A file that is only used whole is never refused for marks."""

    pairs: PairSet
    files: Sequence[FileMarks]

    def counts(self) -> dict[str, int]:
        found = self._splits.value_counts(sort=False).to_dict()
        return {name: found[name] for name in (*THREE_SPLITS, *found) if name and name in found}

    @property
    def counts_text(self) -> str:
        return listing(f"{rows:,} as {name}" for name, rows in self.counts().items())

    @property
    def has_held_out_rows(self) -> bool:
        return bool(self.counts().keys() - {TRAIN})

    def check(self, allow_blank: bool) -> None:
        """Before training: a row whose split is not understood may be a test row."""
        for file in self.files:
            if problem := file.stray or (None if allow_blank else file.blank):
                raise DataError(problem)
            # The training part of a DatasetDict is safe if other parts are held out.
            if file.ambiguity and not (self.has_held_out_rows and file.splits.iloc[0] == TRAIN):
                raise DataError(file.ambiguity)
            if file.doubt:
                log.warning(file.doubt)
        if not allow_blank and self.has_held_out_rows and (self._splits == UNMARKED).any():
            raise DataError(
                f"Only some files of {self.pairs.name} say which split their rows are in. Give "
                f"each split its own files. Or, to ignore what they say, {TO_IGNORE}."
            )

    def part(self, split: str, *marks: str) -> PairSet:
        """The rows with one of these marks, or by default with this split's."""
        chosen = self._splits.isin(marks or [split]).to_numpy()
        pairs = self.pairs if chosen.all() else self.pairs.with_rows(self.pairs.rows[chosen])
        return replace(pairs, split=split)

    @cached_property
    def _splits(self) -> pd.Series:
        return pd.Series(union_categoricals([file.splits for file in self.files]))


def marks_of(table: TextTable, spec: DataSpec, in_use: Sequence[str | None]) -> FileMarks:
    """`in_use` are the columns of the texts and the label, which are never taken for the split."""
    unmarked = FileMarks(_repeated(UNMARKED, len(table)))
    if spec.split == NO_COLUMN:
        return unmarked
    if spec.split:
        column = columns.named(table, spec.split)
        return _from_column(table, column, spec) if column else unmarked
    if table.split is not None:
        unmarked = FileMarks(_repeated(split_name(table.split) or table.split, len(table)))
        if split_name(table.split) != TRAIN:  # a `train` may hold all rows, with a column of splits
            return unmarked
    if not (ranked := candidates(table, in_use)):
        return unmarked
    kind, column = ranked[0]
    if kind is Candidate.USUAL:
        return _from_column(table, column, spec)
    values = listing(map(excerpt, distinct_words(table, column)), most=4)
    start = f'{table.source}: column "{column}" has {values}'
    cure = _how_to_use(table, spec, ranked)
    doubt = (
        f"{start}, but does not decide the splits, so any row may be trained on. "
        f"If it should, {cure}."
    )
    if kind is Candidate.UNLIKELY:
        return replace(unmarked, doubt=doubt)
    ambiguity = (
        f"{start}, so the file may have rows that must not be trained on.\n"
        f"  To keep those rows out of training, {cure}.\n"
        f"  To ignore the column, {TO_IGNORE}.\n"
        "  If a study lists the file by its path, add a table [data.NAME] with the path as `file`, "
        "and list NAME instead (under `extra_train`, NAME:all)."
    )
    return replace(unmarked, ambiguity=ambiguity, doubt=doubt)


def _how_to_use(table: TextTable, spec: DataSpec, ranked: Sequence[tuple[Candidate, str]]) -> str:
    """The advice that makes the first of the candidates decide the splits."""
    kind, column = ranked[0]
    flags = [f'"{name}"' for each, name in ranked if each is Candidate.FLAG]
    if kind is Candidate.FLAG and len(flags) > 1:
        return f"combine {listing(flags)} into a column called split, of train, validation or test"
    key = f"split = {json.dumps(column, ensure_ascii=False)}"
    naming = f"give {flag('--split-column', column)}, or {key} in its [data] table"
    marks = _from_column(table, column, spec)
    if marks.stray or marks.blank:
        return f"write train, validation or test in every row of that column. Then {naming}"
    return naming


def _repeated(split: str, rows: int) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(np.zeros(rows, np.int8), [split]))


def _from_column(table: TextTable, column: str, spec: DataSpec) -> FileMarks:
    values, positions = table.distinct(column)
    words = with_class_names(table, column, values)
    flagged = split_flags.splits_by_value(column, words)
    names = [split_name(word) for word in words]
    spare = next((split for split in (TEST, VALIDATION) if split not in names), None)
    names = [
        name or (spare if column_key(word) in HELD_OUT_NAMES else flagged.get(word))
        for name, word in zip(names, words, strict=True)
    ]
    known = [value for value, name in zip(values, names, strict=True) if name]
    cure = "Write train, validation or test there."
    if known:
        cure += f" To leave such rows out, use `where` or {where_flag(spec, column, known)}."
    cure += f" To ignore the column, {TO_IGNORE}."

    def refusal(value: str | None, problem: str) -> str | None:
        if value is None or value not in values or value in known:
            return None
        place = table.place(int((positions == values.index(value)).argmax()))
        return f'{place}: column "{column}" {problem}. {cure}'

    stray = next((v for v, name in zip(values, names, strict=True) if v and not name), None)
    return FileMarks(
        pd.Series(pd.Categorical([name or UNMARKED for name in names])[positions]),
        column,
        refusal(stray, f"holds {excerpt(stray or '')}, which is not the name of a split"),
        refusal("", "is empty, so this row is in no split"),
    )
