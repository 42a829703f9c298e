"""Temperature scaling (Guo et al. 2017): one number that divides a run's logits."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seedwise.metrics.counts import Floats

FEWEST_ROWS = 20
_REACH = math.log(100)  # from a hundredth to a hundred


class UnfitError(Exception):
    """These rows cannot settle a temperature or a threshold. The text completes "since ..."."""


def _logits(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def scaled(probabilities: Floats, temperature: float | None) -> Floats:
    """[..., labels]. The likeliest label stays the same, and a probability of 0 stays 0."""
    if temperature is None:
        return probabilities
    found: Floats = special.softmax(_logits(probabilities) / temperature, axis=-1)
    return found


def fitted(probabilities: Floats, is_gold: NDArray[np.bool_]) -> float:
    """With the least log loss. Both are [rows, labels]; two labels are gold where they merge."""
    from scipy import optimize

    if len(probabilities) and np.isin(probabilities, (0, 1)).all():
        raise UnfitError("a run's probabilities are all 0 or 1")
    # No temperature moves a 0, such as a blank cell's, so its loss must not sway the choice.
    movable = ((probabilities > 0) & is_gold).any(1) & ((probabilities > 0).sum(1) > 1)
    probabilities, is_gold = probabilities[movable], is_gold[movable]
    if len(probabilities) < FEWEST_ROWS:
        raise UnfitError(f"it takes {FEWEST_ROWS} labelled rows, and there are {len(is_gold)}")
    if (is_gold == is_gold[0]).all():
        raise UnfitError("every row has the same label")
    if np.take_along_axis(is_gold, probabilities.argmax(1)[:, None], axis=1).all():
        raise UnfitError("a run makes no error, so no confidence would be too high")
    logits = _logits(probabilities)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / math.exp(log_temperature), axis=1)
        return -float(np.logaddexp.reduce(np.where(is_gold, logs, -np.inf), axis=1).mean())

    best = optimize.minimize_scalar(loss, bounds=(-_REACH, _REACH), method="bounded")
    if loss(0) - best.fun < 1e-12:  # as where every label is as likely as the next
        return 1.0
    if abs(best.x) > _REACH - 0.01:
        raise UnfitError("a run's confidence says nothing about whether it is right")
    return math.exp(best.x)
