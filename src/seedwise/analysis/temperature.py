"""Temperature scaling (Guo et al. 2017): one number that divides a run's logits."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.metrics.counts import Floats

MIN_ROWS = 20
_LOG_LIMIT = math.log(100)  # temperatures from 0.01 to 100 are tried
_BLOCK_VALUES = 2**15  # a block of this many values stays in the processor's cache


class UnfitError(Exception):
    """No temperature or threshold fits these rows. The message is a clause to put after "since"."""


def _logits(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def scaled(probabilities: Floats, temperature: float | None) -> Floats:
    """Apply a temperature to [..., labels]. The top label stays the same, and a 0 stays 0."""
    if temperature is None:
        return probabilities
    result: Floats = special.softmax(_logits(probabilities) / temperature, axis=-1)
    return result


class _LogSumExp:
    """The sum over rows of log(sum(exp(logits / temperature))), for many temperatures.

    A row's term is its largest logit, plus log(1 + the sum of exp(gap)) over its other logits.
    The gaps to the largest logit do not depend on the temperature, so they are computed once.
    """

    def __init__(self, logits: Floats) -> None:
        """`logits` is [labels, rows]. Each row needs a finite logit."""
        largest, gaps = logits[0].copy(), np.empty_like(logits[1:])
        for label_logits, smaller in zip(logits[1:], gaps, strict=True):
            np.minimum(largest, label_logits, out=smaller)
            np.maximum(largest, label_logits, out=largest)
        gaps -= largest
        self._sum_of_largest = float(largest.sum())
        has_gaps = gaps.max(0) > -np.inf  # the other rows add log(1)
        self._gaps = _take_columns(gaps, has_gaps)

    def __call__(self, temperature: float) -> float:
        total = self._sum_of_largest / temperature
        step = math.ceil(_BLOCK_VALUES / len(self._gaps))
        for start in range(0, self._gaps.shape[1], step):
            block = self._gaps[:, start : start + step] * (1 / temperature)
            total += float(np.log(1 + np.exp(block, out=block).sum(0)).sum())
        return total


def _take_columns(values: NDArray[Any], is_kept: NDArray[np.bool_]) -> NDArray[Any]:
    return values if is_kept.all() else values.compress(is_kept, axis=1)


def fit_temperature(probabilities: Floats, is_gold: NDArray[np.bool_]) -> float:
    """Find the temperature with the lowest log loss.

    Both arguments are [rows, labels]. In two-way scoring, two labels of a row can be gold.
    """
    from scipy import optimize

    # [labels, rows] from here on, since numpy is slow to reduce over a short last axis.
    probabilities, is_gold = np.ascontiguousarray(probabilities.T), np.ascontiguousarray(is_gold.T)
    is_possible = probabilities > 0
    if probabilities.size and (is_possible == (probabilities == 1)).all():
        raise UnfitError("a run's probabilities are all 0 or 1")
    # No temperature changes a probability of 0, such as a blank answer's, so leave those rows out.
    movable = (is_possible & is_gold).any(0) & (is_possible.sum(0, dtype=np.int32) > 1)
    probabilities, is_gold = _take_columns(probabilities, movable), _take_columns(is_gold, movable)
    if (rows := is_gold.shape[1]) < MIN_ROWS:
        raise UnfitError(f"the fit needs {MIN_ROWS} labelled rows, and only {rows} are usable")
    if (is_gold == is_gold[:, :1]).all():
        raise UnfitError("every row has the same label")
    if is_gold[probabilities.argmax(0), np.arange(rows)].all():
        raise UnfitError("a run makes no error, so its best temperature would be 0")
    logits = _logits(probabilities)
    all_labels, gold_labels = _LogSumExp(logits), _LogSumExp(np.where(is_gold, logits, -np.inf))

    def loss(log_temperature: float) -> float:
        temperature = math.exp(log_temperature)
        return (all_labels(temperature) - gold_labels(temperature)) / rows

    best = optimize.minimize_scalar(loss, bounds=(-_LOG_LIMIT, _LOG_LIMIT), method="bounded")
    if loss(0) - best.fun < 1e-12:  # for example, if all labels are equally likely
        return 1.0
    if best.x > _LOG_LIMIT - 0.01:
        raise UnfitError(
            "a run's confidence says almost nothing about whether it is right (its best "
            "temperature is above 100)"
        )
    if best.x < 0.01 - _LOG_LIMIT:
        raise UnfitError("a run's best temperature is below 0.01, the lowest that is tried")
    return math.exp(best.x)
