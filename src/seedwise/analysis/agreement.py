"""How far seeds agree, example by example. Arrays are [seeds, examples]; NaN means undefined."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.metrics.counts import Codes, Floats, ratio

_BLOCK = 8_192  # examples multiplied at a time; float32 counts this many exactly


def example_blocks(examples: int) -> Iterator[slice]:
    """Yield slices that cover the examples, a block at a time."""
    return (slice(start, start + _BLOCK) for start in range(0, examples, _BLOCK))


def joint_counts(marked: NDArray[np.bool_]) -> Floats:
    """Count, for each pair of seeds, the examples that are True for both, as [seeds, seeds]."""
    counts = np.zeros((len(marked), len(marked)))
    for block in example_blocks(marked.shape[1]):
        chunk = marked[:, block].astype(np.float32)
        counts += chunk @ chunk.T
    return counts


def votes(predicted: Codes, classes: int) -> NDArray[np.int64]:
    """Count the seeds that gave each answer, as [examples, classes]."""
    return np.stack([(predicted == code).sum(0) for code in range(classes)], axis=1)


def agreement_by_example(counts: NDArray[Any]) -> Floats:
    """Compute, for each row of `votes`, the share of seed pairs that give the same answer."""
    seeds = counts.sum(1)
    return ratio((counts * (counts - 1)).sum(1), seeds * (seeds - 1))


def fleiss_kappa(counts: NDArray[Any]) -> float:
    """Compute Fleiss' kappa from `votes`; NaN for one seed, or if every answer is the same."""
    totals = counts.sum(0)
    if np.count_nonzero(totals) < 2:
        return math.nan
    by_chance = float(np.sum((totals / totals.sum()) ** 2))
    return (float(agreement_by_example(counts).mean()) - by_chance) / (1 - by_chance)


def kappa_correct(correct: NDArray[np.bool_]) -> float:
    """Compute Fleiss' kappa on whether each answer is right or wrong."""
    right = correct.sum(0)
    return fleiss_kappa(np.stack([right, len(correct) - right], axis=1))


def error_overlap(shared_errors: Floats) -> Floats:
    """Divide each pair's shared errors by its combined errors; NaN where neither seed errs.

    `shared_errors` is `joint_counts(~correct)`.
    """
    errors = shared_errors.diagonal()
    return ratio(shared_errors, errors[:, None] + errors - shared_errors)


def error_consistency(shared_errors: Floats, examples: int) -> Floats:
    """Compute each pair's Cohen's kappa on right or wrong (Geirhos et al. 2020)."""
    errors = shared_errors.diagonal()
    differ = errors[:, None] + errors - 2 * shared_errors
    differ_by_chance = errors[:, None] + errors - 2 * np.outer(errors, errors) / examples
    return 1 - ratio(differ, differ_by_chance)


def pair_values(matrix: Floats) -> Floats:
    """List the value of each pair of different seeds, in the order of `itertools.combinations`."""
    return matrix[np.triu_indices(len(matrix), k=1)]


def defined_mean(values: Floats) -> float:
    """Average the finite values; NaN if there are none."""
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else math.nan


def plurality(predicted: Codes, classes: int) -> Codes:
    """Return each example's commonest answer. In a tie, the earliest run's answer wins."""
    counts = votes(predicted, classes)
    leading = counts == counts.max(1, keepdims=True)
    examples = np.arange(predicted.shape[1])
    answers = predicted[-1]
    for run in predicted[::-1]:
        answers = np.where(leading[examples, run], run, answers)
    return answers
