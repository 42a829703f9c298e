"""Which random stream the variance over seeds comes from: random-effects analysis of variance."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from seedwise.analysis.intervals import ALPHA
from seedwise.metrics.counts import Floats, ratio

_DRAWS = 20_000


@dataclass(frozen=True)
class VarianceShare:
    """One source's variance, its share of the total, and the interval of that share."""

    variance: float
    share: float
    low: float
    high: float


def drop_incomplete_levels(scores: Floats) -> Floats:
    """Drop levels, the emptiest first, until no NaN is left in a fully crossed design."""
    while scores.size and (missing := np.isnan(scores)).any():
        emptiness = [
            (float(np.take(missing, level, axis).mean()), size, axis, level)
            for axis, size in enumerate(scores.shape)
            for level in range(size)
        ]
        _, _, axis, level = max(emptiness)
        scores = np.delete(scores, level, axis)
    return scores


def variance_shares(scores: Floats) -> list[VarianceShare]:
    """Split the variance of a fully crossed design: a share per axis, then one for interactions.

    There must be two or more axes. Components come from the expected mean squares, clipped at 0.
    The intervals use generalised pivotal quantities: every mean square is redrawn from its
    chi-squared distribution, with a fixed random seed.
    """
    axes = range(scores.ndim)
    effects = [e for n in axes for e in itertools.combinations(axes, n + 1)]
    random = np.random.default_rng(0)
    mean_squares = {}  # each is [1 + draws]: the estimate, then its redrawn values
    for effect in effects:
        values = scores.mean(tuple(axis for axis in axes if axis not in effect), keepdims=True)
        for axis in effect:
            values = values - values.mean(axis, keepdims=True)
        squares = float(np.sum(values.round(14) ** 2)) * scores.size / values.size
        dof = math.prod(scores.shape[axis] - 1 for axis in effect)
        mean_squares[effect] = squares / np.append(dof, random.chisquare(dof, _DRAWS))

    def component(effect: tuple[int, ...]) -> Floats:
        containing = [other for other in effects if set(effect) <= set(other)]
        signed = [(-1) ** (len(other) - len(effect)) * mean_squares[other] for other in containing]
        levels = math.prod(scores.shape[axis] for axis in effect)
        return np.asarray(np.sum(signed, axis=0) * levels / scores.size)

    interactions = np.sum([component(effect) for effect in effects if len(effect) > 1], axis=0)
    parts = np.array([*(component((axis,)) for axis in axes), interactions]).clip(min=0)
    portions = ratio(parts, parts.sum(0))
    lows, highs = np.quantile(portions[:, 1:], [ALPHA / 2, 1 - ALPHA / 2], axis=1)
    shares = portions[:, 0]
    fields = parts[:, 0], shares, np.minimum(lows, shares), np.maximum(highs, shares)
    return [VarianceShare(*map(float, row)) for row in zip(*fields, strict=True)]


def one_stream_share(one_stream: Floats, all_streams: Floats) -> VarianceShare:
    """Divide the variance with one random stream varied by the variance with all of them varied."""
    variance = float(one_stream.var(ddof=1))
    if len(all_streams) < 2 or not np.ptp(all_streams):
        return VarianceShare(variance, math.nan, math.nan, math.nan)
    share = variance / float(all_streams.var(ddof=1))
    # The interval comes from the F distribution.
    limits = special.fdtri(len(one_stream) - 1, len(all_streams) - 1, [1 - ALPHA / 2, ALPHA / 2])
    return VarianceShare(variance, share, share / float(limits[0]), share / float(limits[1]))
