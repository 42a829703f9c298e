"""Smoothing a run's training loss, and judging whether its training had converged."""

from typing import Literal

import numpy as np

from seedwise.metrics.counts import Floats

State = Literal["stalled", "still improving", "overfitting", "level"]
STATES: tuple[State, ...] = ("still improving", "overfitting", "level", "stalled")
LAST_SHARE = 0.2  # of the steps: the end of training, which is set against the stretch before it
_FIRST_SHARE = 0.05
CHANGE = 0.05  # of a loss. Less counts as none
_FLOOR = 0.01  # of the first training loss. A change below this is none, however small the loss


def mean_between(steps: Floats, losses: Floats, edges: Floats) -> Floats:
    """The mean loss of the steps between each edge and the next.

    A logged loss is the mean since the point before, so it weighs as many steps as it covers.
    """
    steps = np.concatenate([[0], steps])
    total = np.concatenate([[0], np.cumsum(losses * np.diff(steps))])
    return np.asarray(np.diff(np.interp(edges, steps, total)) / np.diff(edges))


def stretches(steps: Floats, losses: Floats) -> tuple[float, float, float]:
    """The mean training loss at the start, over the last stretch but one, and over the last."""
    edges = steps[-1] * np.array([0, _FIRST_SHARE, 1 - 2 * LAST_SHARE, 1 - LAST_SHARE, 1])
    first, _, before, last = mean_between(steps, losses, edges)
    return float(first), float(before), float(last)


def checks(steps: Floats, losses: Floats) -> tuple[float, float, float] | None:
    """The validation loss as last checked before the last stretch, at the end, and its least."""
    earlier = losses[steps <= steps[-1] * (1 - LAST_SHARE)]
    return (float(earlier[-1]), float(losses[-1]), float(losses.min())) if len(earlier) else None


def state(
    training: tuple[float, float, float], validation: tuple[float, float, float] | None
) -> State:
    """From `stretches` and `checks`. Validation decides, where there was any."""
    first, before, last = training

    def falls(start: float, end: float) -> bool:
        return start - end > max(CHANGE * start, _FLOOR * first)

    if validation and falls(validation[1], validation[2]):
        return "overfitting" if falls(first, last) else "stalled"
    if falls(*(validation or (before, last))[:2]):
        return "still improving"
    return "level" if falls(first, last) else "stalled"
