"""Whether a run's scores are probabilities, percentages, logits or independent of each other.

The whole run has one scale. Rows that add up to 1 or to 100, within their rounding, are divided by
their sum. Logits go through a softmax. Independent scores give an answer and no probabilities.
"""

import re
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from seedwise.data.formats.text_table import TextTable
from seedwise.errors import DataError

Values = NDArray[np.float64]  # [rows, classes]; NaN where a cell is empty
_SLACK = 0.021  # by which any row may miss 1, as half precision and truncation make it do
_BELOW_ZERO = 0.001  # as 1 - p can be
_MOST_ROWS = 0.8
_LARGEST_LOGIT = 50  # among scores that are never negative, a larger one is a percentage
_SAYS_PROBABILITY = re.compile(r"^p[\W_\d]|(?<!log)(?<!log[\W_])prob|percent|pct|%", re.IGNORECASE)


class ScoreScale(StrEnum):
    PROBABILITIES = "probabilities"
    PERCENTAGES = "percentages"
    LOGITS = "logits"
    INDEPENDENT = "independent scores"


_TOTALS = {ScoreScale.PROBABILITIES: 1, ScoreScale.PERCENTAGES: 100}


def filled_rows(values: Values) -> Values:
    return values[~np.isnan(values).any(axis=1)]


def adds_up(values: Values, total: int = 1) -> NDArray[np.bool_]:
    """For each row, whether it could be probabilities times `total`, rounded as the file is."""
    shares = values / total
    half_step = _rounding_step(shares[np.isfinite(shares)]) / 2 * (1 - 1e-4)
    # Any score may have been rounded down, but a zero was not rounded up.
    below = max(_SLACK, half_step * shares.shape[1])
    above = np.maximum(_SLACK, half_step * (shares > 0).sum(axis=1))
    sums = shares.sum(axis=1)
    return (shares >= -_BELOW_ZERO).all(axis=1) & (sums > max(0, 1 - below)) & (sums < 1 + above)


def _rounding_step(shares: NDArray[np.float64]) -> float:
    for decimals in range(1, 5):
        if np.allclose(shares, shares.round(decimals), rtol=0, atol=1e-6):
            return float(10.0**-decimals)
    return 0.0


def summing_scale(values: Values) -> ScoreScale | None:
    """Probabilities or percentages, if most rows add up as those do."""
    filled = filled_rows(values)
    for scale, total in _TOTALS.items():
        if adds_up(filled, total).sum() > _MOST_ROWS * len(filled):
            return scale
    return None


def range_of(values: Values) -> int | None:
    """1 or 100, if each score by itself could be a probability or a percentage."""
    known = values[~np.isnan(values)]
    if (known < -_BELOW_ZERO).any() or (known > 100 * (1 + _SLACK)).any():
        return None
    if (known <= 1 + _SLACK).all():
        return 1
    return 100 if (known > _LARGEST_LOGIT).any() else None


def scale_of(values: Values, columns: Sequence[str]) -> ScoreScale:
    if scale := summing_scale(values):
        return scale
    is_named = all(map(_SAYS_PROBABILITY.search, columns)) and not (values < -_BELOW_ZERO).any()
    return ScoreScale.INDEPENDENT if is_named or range_of(values) else ScoreScale.LOGITS


def as_probabilities(table: TextTable, values: Values, scale: ScoreScale) -> Values | None:
    """Rows that add up to 1, or are all NaN where a score is missing."""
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
                f"{table.place(row)}: these scores are not {scale} that add up to {total}, as the "
                f"other rows' are. Their sum is {values[row].sum():g}. Correct the row."
            )
    return weights / weights.sum(axis=1, keepdims=True)
