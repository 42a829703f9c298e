"""Smoothing a run's training loss, and judging whether its training had converged."""

from typing import Literal

import numpy as np

from seedwise.metrics.counts import Floats

State = Literal["stalled", "still improving", "overfitting", "level"]
STATES: tuple[State, ...] = ("still improving", "overfitting", "level", "stalled")
LAST_SHARE = 0.2  # the last fifth of the steps is compared with the fifth before it
_FIRST_SHARE = 0.05
CHANGE = 0.05  # a smaller relative change in a loss counts as no change
_SMALLEST_CHANGE = 0.01  # likewise, as a share of the first training loss


def mean_between(steps: Floats, losses: Floats, edges: Floats) -> Floats:
    """Average the loss over the steps between each edge and the next.

    A logged loss is the mean since the previous log, so it is weighted by the steps that it covers.
    """
    steps = np.concatenate([[0], steps])
    total = np.concatenate([[0], np.cumsum(losses * np.diff(steps))])
    return np.asarray(np.diff(np.interp(edges, steps, total)) / np.diff(edges))


def training_summary(steps: Floats, losses: Floats) -> tuple[float, float, float]:
    """Return the mean training loss over 0-5%, 60-80% and 80-100% of the steps."""
    edges = steps[-1] * np.array([0, _FIRST_SHARE, 1 - 2 * LAST_SHARE, 1 - LAST_SHARE, 1])
    first, _, before, last = mean_between(steps, losses, edges)
    return float(first), float(before), float(last)


def validation_summary(steps: Floats, losses: Floats) -> tuple[float, float, float] | None:
    """Return the validation loss by 80% of the steps, at the end, and at its minimum."""
    earlier = losses[steps <= steps[-1] * (1 - LAST_SHARE)]
    return (float(earlier[-1]), float(losses[-1]), float(losses.min())) if len(earlier) else None


def convergence_state(
    training: tuple[float, float, float], validation: tuple[float, float, float] | None
) -> State:
    """Judge convergence from the validation loss if there is one, or else the training loss."""
    first, before, last = training

    def has_fallen(start: float, end: float) -> bool:
        return start - end > max(CHANGE * start, _SMALLEST_CHANGE * first)

    if validation and has_fallen(validation[1], validation[2]):
        return "overfitting" if has_fallen(first, last) else "stalled"
    if has_fallen(*(validation or (before, last))[:2]):
        return "still improving"
    return "level" if has_fallen(first, last) else "stalled"
