"""The temperature fit, against a plain version of the same search."""

import math

import numpy as np
import pytest
from scipy import optimize, special

from seedwise.analysis.temperature import UnfitError, fit_temperature


def plain_temperature(probabilities, is_gold):
    usable = ((probabilities * is_gold).sum(1) > 0) & (probabilities.max(1) < 1)
    with np.errstate(divide="ignore"):
        logits = np.log(probabilities[usable])

    def loss(log_temperature):
        logs = special.log_softmax(logits / math.exp(log_temperature), axis=1)
        return -np.logaddexp.reduce(np.where(is_gold[usable], logs, -np.inf), axis=1).mean()

    bounds = math.log(0.01), math.log(100)
    return math.exp(optimize.minimize_scalar(loss, bounds=bounds, method="bounded").x)


def drawn(rows, classes, sharpness):
    """Probabilities whose true temperature is `sharpness`, and which label is gold."""
    random = np.random.default_rng(classes)
    logits = random.normal(size=(rows, classes))
    gold = (logits + random.gumbel(size=logits.shape)).argmax(1)
    return special.softmax(sharpness * logits, axis=1), np.eye(classes, dtype=bool)[gold]


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("is_two_way", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "sharpness"), [(200, 2, 0.05), (20_000, 3, 2), (1000, 77, 5)]
)
def test_the_fit_equals_the_plain_fit(rows, classes, sharpness, is_two_way, has_zeros):
    probabilities, is_gold = drawn(rows, classes, sharpness)
    if is_two_way:  # every label but the first counts as one class
        is_gold[:, 1:] = ~is_gold[:, :1]
    if has_zeros:
        probabilities[::3, 1], probabilities[::7] = 0, np.eye(classes)[0]
        probabilities /= probabilities.sum(1, keepdims=True)
    expected = plain_temperature(probabilities, is_gold)
    assert fit_temperature(probabilities, is_gold) == pytest.approx(expected, rel=1e-7)


def test_equal_probabilities_keep_a_temperature_of_one():
    assert fit_temperature(*drawn(50_000, 3, 0)) == 1


@pytest.mark.parametrize(("sharpness", "said"), [(0.001, r"below 0\.01"), (-1, "above 100")])
def test_a_temperature_out_of_range_is_refused_with_its_direction(sharpness, said):
    with pytest.raises(UnfitError, match=said):
        fit_temperature(*drawn(500, 3, sharpness))
