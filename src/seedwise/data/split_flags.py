"""Columns such as `is_test`, whose true and false values say whether a row is in one split."""

import re
from collections.abc import Sequence

from seedwise.data.formats.text_table import column_key
from seedwise.data.split_names import HELD_OUT_NAMES, TEST, TRAIN, split_name

# Spreadsheets may write a number as 1.00, 1,0 or 1E+00.
_TRUE = re.compile(r"1([.,]0+)?(e\+0+)?|true|t|yes|y|x", re.IGNORECASE)
_FALSE = re.compile(r"0([.,]0+)?(e\+0+)?|false|f|no|n", re.IGNORECASE)


def _flagged_split(column: str) -> str | None:
    """Return the split that a column's name asks about: `test` for `is_test` or `in_test_set`."""
    word = re.sub(r"^(is|in)|(set|split|data)$", "", column_key(column))
    return TEST if word in HELD_OUT_NAMES else split_name(word)


def splits_by_value(column: str, values: Sequence[str]) -> dict[str, str]:
    """Map true and false values to splits. If there are only true values, "" means false."""
    if (if_true := _flagged_split(column)) is None:
        return {}
    if_false = TEST if if_true == TRAIN else TRAIN
    true = list(filter(_TRUE.fullmatch, values))
    false = list(filter(_FALSE.fullmatch, values))
    if true and not false:
        false = [""]
    return dict.fromkeys(true, if_true) | dict.fromkeys(false, if_false)
