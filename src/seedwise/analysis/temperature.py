"""Temperature scaling (Guo et al. 2017): one number that divides a run's logits."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.metrics.counts import Floats

MIN_ROWS = 20
_LOG_LIMIT = math.log(100)  # temperatures from 0.01 to 100 are tried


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


def fit_temperature(probabilities: Floats, is_gold: NDArray[np.bool_]) -> float:
    """Find the temperature with the lowest log loss.

    Both arguments are [rows, labels]. In two-way scoring, two labels of a row can be gold.
    """
    from scipy import optimize

    if len(probabilities) and np.isin(probabilities, (0, 1)).all():
        raise UnfitError("a run's probabilities are all 0 or 1")
    # No temperature changes a probability of 0, such as a blank answer's, so leave those rows out.
    movable = ((probabilities > 0) & is_gold).any(1) & ((probabilities > 0).sum(1) > 1)
    probabilities, is_gold = probabilities[movable], is_gold[movable]
    if len(probabilities) < MIN_ROWS:
        raise UnfitError(f"it takes {MIN_ROWS} labelled rows, and there are {len(is_gold)}")
    if (is_gold == is_gold[0]).all():
        raise UnfitError("every row has the same label")
    if np.take_along_axis(is_gold, probabilities.argmax(1)[:, None], axis=1).all():
        raise UnfitError("a run makes no error, so no confidence would be too high")
    logits = _logits(probabilities)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / math.exp(log_temperature), axis=1)
        return -float(np.logaddexp.reduce(np.where(is_gold, logs, -np.inf), axis=1).mean())

    best = optimize.minimize_scalar(loss, bounds=(-_LOG_LIMIT, _LOG_LIMIT), method="bounded")
    if loss(0) - best.fun < 1e-12:  # for example, if all labels are equally likely
        return 1.0
    if abs(best.x) > _LOG_LIMIT - 0.01:
        raise UnfitError("a run's confidence says nothing about whether it is right")
    return math.exp(best.x)
