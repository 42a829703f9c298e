"""The splits that a file itself gives its rows, in a column or as the parts of a DatasetDict."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from seedwise.data import columns
from seedwise.data.advice import flag, where_flag
from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TextTable, column_key, excerpt
from seedwise.data.pairs import PairSet
from seedwise.data.split_names import TEST, THREE_SPLITS, TRAIN, VALIDATION, split_name
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

log = logging.getLogger(__name__)

NO_COLUMN = "none"  # as the value of `split`
UNMARKED = ""
TO_IGNORE = f'give --split-column {NO_COLUMN}, or split = "{NO_COLUMN}" in its [data] table'
_USUAL_NAMES = ("split", "subset")
_MAY_HOLD_OUT = re.compile(r"split|is(test|train|valid|val|dev)")  # by numbers, or true and false
_HELD_OUT = ("eval", "evaluation", "holdout", "heldout")  # test, or validation beside a test
_SOUNDS_HELD_OUT = re.compile("|".join(["test", "dev(?![a-z])", "val(id|(?![a-z]))", *_HELD_OUT]))


@dataclass(frozen=True)
class FileMarks:
    """What one file says about the split of each of its rows."""

    splits: pd.Series  # UNMARKED where it says nothing that is understood
    column: str | None = None
    stray: str | None = None  # the refusal for a value that names no split
    blank: str | None = None  # the refusal for an empty cell
    doubt: str | None = None  # about a column of split names that was not used


@dataclass(frozen=True)
class MarkedRows:
    """The rows of one or more files. A file that is only used whole is never refused for marks."""

    pairs: PairSet
    files: Sequence[FileMarks]

    def counts(self) -> dict[str, int]:
        found = self._splits.value_counts(sort=False).to_dict()
        return {name: found[name] for name in (*THREE_SPLITS, *found) if name and name in found}

    @property
    def has_held_out_rows(self) -> bool:
        return bool(self.counts().keys() - {TRAIN})

    def check(self, allow_blank: bool) -> None:
        """Before training: a row whose split is not understood may be a test row."""
        for file in self.files:
            if problem := file.stray or (None if allow_blank else file.blank):
                raise DataError(problem)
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


def said(counts: dict[str, int]) -> str:
    return listing(f"{rows:,} as {name}" for name, rows in counts.items())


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
    doubts = []
    for name in sorted(table.columns, key=lambda name: column_key(name) != _USUAL_NAMES[0]):
        key = column_key(name)
        is_usual, may_hold_out = key in _USUAL_NAMES, _MAY_HOLD_OUT.fullmatch(key)
        first = _words(table, name, [table.columns[name][0].as_py()])[0]
        if name in in_use or not (is_usual or may_hold_out or _is_split_word(first)):
            continue
        words = list(filter(None, _words(table, name, table.distinct(name)[0][: limits.CLASSES])))
        found = set(map(split_name, words))
        holds_out = bool(found - {TRAIN, None}) or (
            TRAIN in found and any(_SOUNDS_HELD_OUT.match(column_key(word)) for word in words)
        )
        # Among other words, "training" or "dev" may be a topic, as a `subset` often is.
        is_of_splits = all(map(_is_split_word, words)) or {TRAIN, TEST} <= found
        if holds_out and (key == "split" or (is_usual and is_of_splits)):
            return _from_column(table, name, spec)
        if len(words) < 2:
            continue
        start = (
            f'{table.source}: column "{name}" has {listing(map(excerpt, words), most=4)}, but does '
            "not decide the splits, so any row may be trained on. If it should,"
        )
        naming = f'give {flag("--split-column", name)}, or split = "{name}" in its [data] table'
        if holds_out and TRAIN in found and is_of_splits:
            doubts.append(f"{start} {naming}.")
        elif may_hold_out or (is_usual and TRAIN in found):
            doubts.append(f"{start} write train, validation or test in a column called split.")
    return replace(unmarked, doubt=doubts[0] if doubts else None)


def _is_split_word(word: str) -> bool:
    return bool(split_name(word) or _SOUNDS_HELD_OUT.match(column_key(word)))


def _words(table: TextTable, column: str, values: Sequence[str]) -> list[str]:
    """The values, with names for the numbers if the column is a Hugging Face ClassLabel."""
    names = {str(number): name for number, name in enumerate(table.class_names.get(column, []))}
    return [names.get(value, value) for value in values]


def _repeated(split: str, rows: int) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(np.zeros(rows, np.int8), [split]))


def _from_column(table: TextTable, column: str, spec: DataSpec) -> FileMarks:
    values, positions = table.distinct(column)
    words = _words(table, column, values)
    names = [split_name(word) for word in words]
    spare = next((split for split in (TEST, VALIDATION) if split not in names), None)
    names = [
        name or (spare if column_key(word) in _HELD_OUT else None)
        for name, word in zip(names, words, strict=True)
    ]
    known = [value for value, name in zip(values, names, strict=True) if name]
    cure = "Write train, validation or test there."
    if known:
        cure += f" To leave such rows out, use `where` or {where_flag(spec, column, known)}."
    cure += f" To ignore the column, {TO_IGNORE}."

    def refusal(value: str | None, problem: str) -> str | None:
        if value is None or value not in values:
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
