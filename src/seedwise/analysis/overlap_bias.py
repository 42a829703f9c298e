"""The bias model `overlap`, which predicts a label from shared words (Clark et al. 2019)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from seedwise.analysis.text_properties import subsequence, word_overlap, words
from seedwise.metrics.counts import Codes, Floats


def features(premises: Iterable[str], hypotheses: Iterable[str]) -> Floats:
    """Compute four features of word overlap and length for each pair, as [pairs, 4].

    They are: whether the hypothesis is a subsequence of the premise, whether all its words are in
    the premise, the share of its words that are, and the relative difference in length.
    """
    rows = []
    for premise, hypothesis in zip(map(words, premises), map(words, hypotheses), strict=True):
        premise_words = set(premise)
        share = sum(word in premise_words for word in hypothesis) / max(len(hypothesis), 1)
        gap = (len(premise) - len(hypothesis)) / max(len(premise) + len(hypothesis), 1)
        flags = subsequence(premise, hypothesis), word_overlap(premise, hypothesis)
        rows.append((*flags, share, gap))
    return np.array(rows, dtype=np.float64)


def predict_out_of_fold(values: Floats, is_right: NDArray[np.bool_], folds: Codes) -> Floats:
    """Predict each fold by a regression on the others. `is_right` is [pairs, classes]."""
    inputs = np.column_stack([values, np.ones(len(values))])
    probabilities = np.empty(is_right.shape)
    for fold in np.unique(folds):
        held_out = folds == fold
        slopes = _fit_regression(inputs[~held_out], is_right[~held_out])
        probabilities[held_out] = softmax(inputs[held_out] @ slopes, axis=1)
    return probabilities


def _fit_regression(inputs: Floats, is_right: NDArray[np.bool_]) -> Floats:
    """Fit a class-balanced logistic regression with an L2 penalty. Returns [inputs, classes]."""
    _, label_codes, counts = np.unique(is_right, axis=0, return_inverse=True, return_counts=True)
    weights = 1 / (len(counts) * counts[label_codes.ravel()])
    penalty = np.append(np.ones(inputs.shape[1] - 1), 0)[:, None] / len(inputs)

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes = flat.reshape(inputs.shape[1], -1)
        logits = inputs @ slopes
        right_logits = np.where(is_right, logits, -np.inf)
        value = weights @ (logsumexp(logits, axis=1) - logsumexp(right_logits, axis=1))
        errors = weights[:, None] * (softmax(logits, axis=1) - softmax(right_logits, axis=1))
        gradient = inputs.T @ errors + penalty * slopes
        return value + (penalty * slopes**2).sum() / 2, gradient.ravel()

    from scipy.optimize import minimize  # slow to import, and most studies have no bias model

    start = np.zeros(inputs.shape[1] * is_right.shape[1])
    solution = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12)
    return np.reshape(solution.x, (inputs.shape[1], -1))
