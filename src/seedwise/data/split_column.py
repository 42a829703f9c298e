"""The splits that a file itself gives its rows, in a column or as the parts of a DatasetDict."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from seedwise.data import columns
from seedwise.data.advice import flag, where_flag
from seedwise.data.formats.text_table import TextTable, column_key, excerpt
from seedwise.data.pairs import PairSet
from seedwise.data.split_candidates import (
    Candidate,
    distinct_words,
    find_split_candidates,
    splits_by_flag,
    with_class_names,
)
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
TO_IGNORE = f'give --split-column {NO_COLUMN}, or split = "{NO_COLUMN}" in the set\'s [data] table'


@dataclass(frozen=True)
class FileMarks:
    """What one file says about the split of each of its rows."""

    splits: pd.Series  # each row's split, or UNMARKED
    column: str | None = None
    stray: str | None = None  # the error message for a value that names no split
    blank: str | None = None  # the error message for an empty cell
    ambiguity: str | None = None  # the error message for an unused column that may mark test rows
    doubt: str | None = None  # the warning for an unused column, if there is no error


@dataclass(frozen=True)
class MarkedRows:
    """The rows of one or more files, each with its mark: the split that its file gives it.

    Unclear marks raise only in `check`, so a file that is only used whole is never refused.
    """

    pairs: PairSet
    files: Sequence[FileMarks]

    def counts(self) -> dict[str, int]:
        """Count the rows that are marked for each split."""
        rows = self._splits.value_counts(sort=False).to_dict()
        return {name: rows[name] for name in (*THREE_SPLITS, *rows) if name and name in rows}

    @property
    def counts_text(self) -> str:
        return listing(f"{rows:,} as {name}" for name, rows in self.counts().items())

    @property
    def has_held_out_rows(self) -> bool:
        return bool(self.counts().keys() - {TRAIN})

    def check(self, allow_blank: bool) -> None:
        """Before training, refuse rows whose split is unclear, since they may be test rows."""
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
                f"Only some files of {self.pairs.name} say which split their rows are in. Put each "
                "split in separate files. Or, to ignore the splits that the files name, "
                f"{TO_IGNORE}."
            )

    def part(self, split: str, *marks: str) -> PairSet:
        """Return the rows that have one of `marks` (by default, `split`) as the split `split`."""
        chosen = self._splits.isin(marks or [split]).to_numpy()
        pairs = self.pairs if chosen.all() else self.pairs.with_rows(self.pairs.rows[chosen])
        return replace(pairs, split=split)

    @cached_property
    def _splits(self) -> pd.Series:
        return pd.Series(union_categoricals([file.splits for file in self.files]))


def find_split_marks(table: TextTable, spec: DataSpec, in_use: Sequence[str | None]) -> FileMarks:
    """Find the split of each row. `in_use` are the columns of the texts and the label."""
    unmarked = FileMarks(_repeat_split(UNMARKED, len(table)))
    if spec.split == NO_COLUMN:
        return unmarked
    if spec.split:
        column = columns.match_column(table, spec.split)
        return _read_split_column(table, column, spec) if column else unmarked
    if table.split is not None:
        unmarked = FileMarks(_repeat_split(split_name(table.split) or table.split, len(table)))
        if split_name(table.split) != TRAIN:  # `train` may still have a column of splits
            return unmarked
    if not (ranked := find_split_candidates(table, in_use)):
        return unmarked
    kind, column = ranked[0]
    if kind is Candidate.USUAL:
        return _read_split_column(table, column, spec)
    values = listing(map(excerpt, distinct_words(table, column)), most=4)
    start = f'{table.source}: column "{column}" has {values}'
    advice = _advice_on_using(table, spec, ranked)
    doubt = (
        f"{start}, but was not used to split the file, so any row may be trained on. To split by "
        f"this column, {advice}."
    )
    if kind is Candidate.UNLIKELY:
        return replace(unmarked, doubt=doubt)
    ambiguity = (
        f"{start}, so the file may have rows that must not be trained on.\n"
        f"  To keep those rows out of training, {advice}.\n"
        f"  To ignore the column, {TO_IGNORE}.\n"
        "  If a study lists the file by its path, add a table [data.NAME] with the path as `file`, "
        "and list NAME instead (under `extra_train`, NAME:all)."
    )
    return replace(unmarked, ambiguity=ambiguity, doubt=doubt)


def _advice_on_using(
    table: TextTable, spec: DataSpec, ranked: Sequence[tuple[Candidate, str]]
) -> str:
    """Say how to make the first of the candidates decide the splits."""
    kind, column = ranked[0]
    flags = [f'"{name}"' for candidate, name in ranked if candidate is Candidate.FLAG]
    if kind is Candidate.FLAG and len(flags) > 1:
        return (
            f"combine {listing(flags)} into a column called split, with the values train, "
            "validation or test"
        )
    key = f"split = {json.dumps(column, ensure_ascii=False)}"
    naming = f"give {flag('--split-column', column)}, or {key} in the set's [data] table"
    marks = _read_split_column(table, column, spec)
    if marks.stray or marks.blank:
        return f"write train, validation or test in every row of that column. Then {naming}"
    return naming


def _repeat_split(split: str, rows: int) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(np.zeros(rows, np.int8), [split]))


def _read_split_column(table: TextTable, column: str, spec: DataSpec) -> FileMarks:
    values, positions = table.distinct(column)
    words = with_class_names(table, column, values)
    flagged = splits_by_flag(column, words)
    names = [split_name(word) for word in words]
    unused_split = next((split for split in (TEST, VALIDATION) if split not in names), None)
    names = [
        name or (unused_split if column_key(word) in HELD_OUT_NAMES else flagged.get(word))
        for name, word in zip(names, words, strict=True)
    ]
    known = [value for value, name in zip(values, names, strict=True) if name]
    advice = "Write train, validation or test there."
    if known:
        advice += f" To leave such rows out, use `where` or {where_flag(spec, column, known)}."
    advice += f" To ignore the column, {TO_IGNORE}."

    def refusal(value: str, problem: str) -> str:
        place = table.place(table.first_row(column, value))
        return f'{place}: column "{column}" {problem}. {advice}'

    unknown = [value for value, name in zip(values, names, strict=True) if not name]
    stray = next(filter(None, unknown), None)
    return FileMarks(
        pd.Series(pd.Categorical([name or UNMARKED for name in names])[positions]),
        column,
        stray and refusal(stray, f"holds {excerpt(stray)}, which is not the name of a split"),
        refusal("", "is empty, so this row is in no split") if "" in unknown else None,
    )
