"""Finds the columns that seem to give each row's split, when the user has named none."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow.compute as pc

from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TextTable, column_key
from seedwise.data.split_names import HELD_OUT_NAMES, TEST, TRAIN, sounds_held_out, split_name

# These match a `column_key`.
_SPLIT_HEADER = re.compile(r"(data|dataset|traintest)?split(set)?(name|label|type)?|traintest")
_PARTITION_HEADER = re.compile(r"(data|dataset)?(set|subset|partition|part|fold)(name|type)?|usage")
# A bare `valid`, `training` or `dev` is more often a check or a topic, and so is `is_trial`.
_BOOLEAN_SPLIT_HEADER = re.compile(
    r"(is|in)?(train|test|holdout|heldout)(set|split|data)?"
    r"|is(training|testing|validation|valid|val|dev|eval)(set|split|data)?"
    r"|(in)?(training|testing|validation|val|dev|eval)(set|split)"
)
# Spreadsheets may write a number as 1.00, 1,0 or 1E+00.
_TRUE = re.compile(r"1([.,]0+)?(e\+0+)?|true|t|yes|y|x", re.IGNORECASE)
_FALSE = re.compile(r"0([.,]0+)?(e\+0+)?|false|f|no|n", re.IGNORECASE)
_MAX_FOLDS = 10  # more numbers than these are a measurement, such as a split time


class Candidate(IntEnum):
    """How a column seems to give the splits, from the clearest kind to the least clear."""

    USUAL = 1  # split names under `split` or `subset`
    NAMES = 2  # split names under another header
    FLAG = 3  # true and false under a header such as `is_test`
    CODES = 4  # numbers or other codes, which do not say which split they mean
    UNLIKELY = 5  # probably an ordinary column


def find_split_candidates(
    table: TextTable, in_use: Sequence[str | None]
) -> list[tuple[Candidate, str]]:
    """List the possible split columns, clearest first. `in_use` are the texts and the label."""
    unused = (column for column in table.columns if column not in in_use)
    candidates = [(kind, column) for column in unused if (kind := _classify_column(table, column))]
    return sorted(candidates, key=lambda pair: (pair[0], column_key(pair[1]) != "split"))


def with_class_names(table: TextTable, column: str, values: Sequence[str]) -> list[str]:
    """Replace numbers by their names if the column is a Hugging Face ClassLabel."""
    names = {str(number): name for number, name in enumerate(table.class_names.get(column, []))}
    return [names.get(value, value) for value in values]


def distinct_words(table: TextTable, column: str) -> list[str]:
    """List a column's distinct non-empty values, with ClassLabel numbers replaced by names."""
    values = table.distinct(column)[0][: limits.CLASSES]
    return [word for word in with_class_names(table, column, values) if word]


def splits_by_flag(column: str, values: Sequence[str]) -> dict[str, str]:
    """Map the true and false values of a column such as `is_test` or `in_test_set` to splits."""
    word = re.sub(r"^(is|in)|(set|split|data)$", "", column_key(column))
    if_true = TEST if word in HELD_OUT_NAMES else split_name(word)
    if if_true is None:
        return {}
    if_false = TEST if if_true == TRAIN else TRAIN
    true = list(filter(_TRUE.fullmatch, values))
    false = list(filter(_FALSE.fullmatch, values))
    if true and not false:  # then an empty cell means false
        false = [""]
    return dict.fromkeys(true, if_true) | dict.fromkeys(false, if_false)


def _classify_column(table: TextTable, column: str) -> Candidate | None:
    key = column_key(column)
    is_split, is_flag = _SPLIT_HEADER.fullmatch(key), _BOOLEAN_SPLIT_HEADER.fullmatch(key)
    is_about_splits = bool(is_split or _PARTITION_HEADER.fullmatch(key))
    if not (is_about_splits or is_flag or _starts_with_split_word(table, column)):
        return None
    words = distinct_words(table, column)
    names = set(map(split_name, words))
    holds_out = bool(names - {TRAIN, None}) or (TRAIN in names and any(map(sounds_held_out, words)))
    # Among other words, "training" or "dev" may be a topic, as a `subset` often is.
    has_only_splits, has_both = all(map(_is_split_word, words)), {TRAIN, TEST} <= names
    if holds_out and (key == "split" or (key == "subset" and (has_only_splits or has_both))):
        return Candidate.USUAL
    if holds_out and (is_split or (has_only_splits and (is_about_splits or TRAIN in names))):
        return Candidate.NAMES
    if is_about_splits and (has_both or (TEST in names and len(words) == 2)):
        return Candidate.NAMES
    if is_flag:
        return _classify_boolean_column(table, column, words)
    if is_split and 2 <= len(words) <= _MAX_FOLDS and (TRAIN in names or _are_codes(words)):
        return Candidate.CODES
    may_hold_out = key == "split" or has_both or (key == "subset" and TRAIN in names)
    return Candidate.UNLIKELY if may_hold_out and len(words) > 1 else None


def _classify_boolean_column(
    table: TextTable, column: str, words: Sequence[str]
) -> Candidate | None:
    values, positions = table.distinct(column)
    values = with_class_names(table, column, values)
    splits = splits_by_flag(column, values)
    if not any(word in splits for word in words):  # true and false in another language, perhaps
        return Candidate.CODES if len(words) == 2 and column_key(column).startswith("is") else None
    is_held_out = np.array([splits.get(value, TRAIN) != TRAIN for value in values])[positions]
    if column_key(column) == "isvalid" and is_held_out.mean() > 0.5:
        return None  # most rows have passed a check; few are ever set aside for validation
    is_count = sum(word not in splits for word in words) > 1
    return Candidate.FLAG if is_held_out.any() and not is_count else None


def _are_codes(words: Sequence[str]) -> bool:
    return all(re.fullmatch(r"-?\d+([.,]0+)?|true|false", word, re.IGNORECASE) for word in words)


def _starts_with_split_word(table: TextTable, column: str) -> bool:
    """Return whether the first filled cell is like a split's name. One cell is quick to test."""
    cells = table.columns[column]
    first = max(pc.index(pc.not_equal(cells, ""), True).as_py(), 0)
    return _is_split_word(with_class_names(table, column, [cells[first].as_py()])[0])


def _is_split_word(word: str) -> bool:
    return bool(split_name(word)) or sounds_held_out(word)
