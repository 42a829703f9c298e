"""How far a model's probabilities are from the shares of human votes. Both are [..., classes]."""

import numpy as np
from scipy import special

from seedwise.metrics.counts import Floats


def total_variation(model: Floats, people: Floats) -> Floats:
    """Compute the total variation distance: half the sum of the absolute differences."""
    distance: Floats = np.abs(model - people).sum(-1) / 2
    return distance


def jensen_shannon(model: Floats, people: Floats) -> Floats:
    """Compute the Jensen-Shannon distance (the divergence's root), in nats as in ChaosNLI."""
    middle = (model + people) / 2
    divergence = (special.rel_entr(model, middle) + special.rel_entr(people, middle)).sum(-1) / 2
    distance: Floats = np.sqrt(divergence.clip(min=0))
    return distance
