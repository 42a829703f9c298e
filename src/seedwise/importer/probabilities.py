"""Detects whether a run's scores are probabilities, percentages, logits or independent.

A run has one scale. Rows that add up to 1 or to 100, within their rounding, are divided by their
sum. Logits go through a softmax. Independent scores give an answer, but no probabilities.
"""

import re
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from seedwise.data.formats.text_table import TextTable
from seedwise.errors import DataError

Values = NDArray[np.float64]  # [rows, classes]; NaN where a cell is empty
_SUM_TOLERANCE = 0.021  # half precision and truncation make a row's sum miss 1
_NEGATIVE_TOLERANCE = 0.001  # a rounded 1 - p can be slightly negative
_MIN_SUMMING_SHARE = 0.8  # more than this share of the rows must add up
_LARGEST_LOGIT = 50  # among scores that are never negative, a larger one is a percentage
_PROBABILITY_WORDS = re.compile(r"^p[\W_\d]|(?<!log)(?<!log[\W_])prob|percent|pct|%", re.IGNORECASE)


class ScoreScale(StrEnum):
    """What kind of numbers a run's scores are."""

    PROBABILITIES = "probabilities"
    PERCENTAGES = "percentages"
    LOGITS = "logits"
    INDEPENDENT = "independent scores"


_TOTALS = {ScoreScale.PROBABILITIES: 1, ScoreScale.PERCENTAGES: 100}


def complete_rows(values: Values) -> Values:
    """Return the rows in which no score is missing."""
    return values[~np.isnan(values).any(axis=1)]


def adds_up(values: Values, total: int = 1) -> NDArray[np.bool_]:
    """Mark the rows that add up to `total`, allowing for the file's rounding."""
    shares = values / total
    half_step = _rounding_step(shares[np.isfinite(shares)]) / 2 * (1 - 1e-4)
    # Any score may have been rounded down, but a zero was not rounded up.
    below = max(_SUM_TOLERANCE, half_step * shares.shape[1])
    above = np.maximum(_SUM_TOLERANCE, half_step * (shares > 0).sum(axis=1))
    sums = shares.sum(axis=1)
    is_non_negative = (shares >= -_NEGATIVE_TOLERANCE).all(axis=1)
    return is_non_negative & (sums > max(0, 1 - below)) & (sums < 1 + above)


def _rounding_step(shares: NDArray[np.float64]) -> float:
    for decimals in range(1, 5):
        if np.allclose(shares, shares.round(decimals), rtol=0, atol=1e-6):
            return float(10.0**-decimals)
    return 0.0


def summing_scale(values: Values) -> ScoreScale | None:
    """Return the scale whose total (1 or 100) most rows add up to, or None."""
    filled = complete_rows(values)
    for scale, total in _TOTALS.items():
        if adds_up(filled, total).sum() > _MIN_SUMMING_SHARE * len(filled):
            return scale
    return None


def upper_limit(values: Values) -> int | None:
    """Return 1 if each score could be a probability, 100 if a percentage, or else None."""
    known = values[~np.isnan(values)]
    if (known < -_NEGATIVE_TOLERANCE).any() or (known > 100 * (1 + _SUM_TOLERANCE)).any():
        return None
    if (known <= 1 + _SUM_TOLERANCE).all():
        return 1
    return 100 if (known > _LARGEST_LOGIT).any() else None


def detect_scale(values: Values, columns: Sequence[str]) -> ScoreScale:
    if scale := summing_scale(values):
        return scale
    has_negatives = (values < -_NEGATIVE_TOLERANCE).any()
    is_named = all(map(_PROBABILITY_WORDS.search, columns)) and not has_negatives
    return ScoreScale.INDEPENDENT if is_named or upper_limit(values) else ScoreScale.LOGITS


def as_probabilities(table: TextTable, values: Values, scale: ScoreScale) -> Values | None:
    """Convert scores to rows that add up to 1. A row with a missing score is all NaN."""
    if (broken := np.isposinf(values).any(axis=1) | np.isneginf(values).all(axis=1)).any():
        raise DataError(f"{table.place(int(broken.argmax()))}: a score is infinite. Correct it.")
    if scale is ScoreScale.INDEPENDENT:
        return None
    if scale is ScoreScale.LOGITS:
        weights = np.exp(values - values.max(axis=1, keepdims=True))
    else:
        total, weights = _TOTALS[scale], values.clip(min=0)
        if (broken := ~np.isnan(values).any(axis=1) & ~adds_up(values, total)).any():
            row = int(broken.argmax())
            raise DataError(
                f"{table.place(row)}: most rows have {scale} that add up to {total}, but this row "
                f"does not. Its sum is {values[row].sum():g}. Correct the row."
            )
    return weights / weights.sum(axis=1, keepdims=True)
