"""The bias model `overlap`: what shared words alone say of a label, after Clark et al. (2019)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from seedwise.analysis.text_properties import subsequence, word_overlap, words
from seedwise.metrics.counts import Codes, Floats


def features(premises: Iterable[str], hypotheses: Iterable[str]) -> Floats:
    """[pairs, 4]: is a subsequence, has only shared words, their share, and the gap in length."""
    found = []
    for premise, hypothesis in zip(map(words, premises), map(words, hypotheses), strict=True):
        known = set(premise)
        share = sum(word in known for word in hypothesis) / max(len(hypothesis), 1)
        gap = (len(premise) - len(hypothesis)) / max(len(premise) + len(hypothesis), 1)
        flags = subsequence(premise, hypothesis), word_overlap(premise, hypothesis)
        found.append((*flags, share, gap))
    return np.array(found, dtype=np.float64)


def out_of_fold(values: Floats, right: NDArray[np.bool_], folds: Codes) -> Floats:
    """[pairs, classes], each from a regression on the other folds. `right` has that shape too."""
    inputs, found = np.column_stack([values, np.ones(len(values))]), np.empty(right.shape)
    for fold in np.unique(folds):
        own = folds == fold
        found[own] = softmax(inputs[own] @ _fitted(inputs[~own], right[~own]), axis=1)
    return found


def _fitted(inputs: Floats, right: NDArray[np.bool_]) -> Floats:
    """Class-balanced, with the usual penalty of half the slopes' squares. [inputs, classes]."""
    _, kinds, counts = np.unique(right, axis=0, return_inverse=True, return_counts=True)
    weights = 1 / (len(counts) * counts[kinds.ravel()])
    penalty = np.append(np.ones(inputs.shape[1] - 1), 0)[:, None] / len(inputs)

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes = flat.reshape(inputs.shape[1], -1)
        logits = inputs @ slopes
        of_right = np.where(right, logits, -np.inf)
        value = weights @ (logsumexp(logits, axis=1) - logsumexp(of_right, axis=1))
        errors = weights[:, None] * (softmax(logits, axis=1) - softmax(of_right, axis=1))
        gradient = inputs.T @ errors + penalty * slopes
        return value + (penalty * slopes**2).sum() / 2, gradient.ravel()

    start = np.zeros(inputs.shape[1] * right.shape[1])
    found = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12)
    return np.reshape(found.x, (inputs.shape[1], -1))
