"""How well a run would score if its labels were in another order.

Orders are judged by balanced accuracy. By plain accuracy, a model that is merely biased towards a
rare class would seem to have its labels the wrong way round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.labels import NON_ENTAILMENT, merged

Codes = NDArray[np.integer[Any]]
_MOST_PERMUTED = 6
CAUTION = (
    "On an adversarial set a model can truly be that wrong, so look up its own order of labels, "
    "and the set's."
)


@dataclass(frozen=True, order=True)
class Fit:
    order: tuple[str, ...]
    accuracy: float
    balanced: float  # the mean of the gold classes' recalls
    examples: float  # how many in classes of equal size would make `balanced` as precise

    def is_far_above(self, other: "Fit") -> bool:
        return is_far_higher(self.balanced, other.balanced, self.examples)


def confusion(codes: Codes, answers: int, gold: Codes, labels: int) -> NDArray[np.intp]:
    """Counts [answers, labels] over the rows that have both."""
    both = (codes >= 0) & (gold >= 0)
    cells = codes[both].astype(np.intp) * labels + gold[both]
    return np.bincount(cells, minlength=answers * labels).reshape(answers, labels)


def fit(counts: NDArray[np.intp], order: Sequence[str], labels: Sequence[str]) -> Fit:
    """Row i of `counts` is taken to mean `order[i]`."""
    rename = merged if NON_ENTAILMENT in {*order, *labels} else str
    answers, gold = (np.array([*map(rename, names)], dtype=str) for names in (order, labels))
    classes = np.unique(gold, return_inverse=True)[1]
    right = (counts * (answers[: len(counts), None] == gold)).sum(axis=0)
    hits, sizes = np.bincount(classes, right), np.bincount(classes, counts.sum(axis=0))
    hits, sizes = hits[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return Fit(tuple(order), 0.0, 0.0, 0.0)
    # With one gold class, any order that names the commonest answer after it would seem right.
    examples = len(sizes) ** 2 / (1 / sizes).sum() if len(sizes) > 1 else 0.0
    return Fit(
        tuple(order), float(hits.sum() / sizes.sum()), float((hits / sizes).mean()), examples
    )


def fits(counts: NDArray[np.intp], classes: Sequence[str], labels: Sequence[str]) -> list[Fit]:
    """Orders of `classes`, the best first. Of many classes, only the best."""
    if len(classes) <= _MOST_PERMUTED:
        orders = list(dict.fromkeys(permutations(classes)))
    else:
        from scipy.optimize import linear_sum_assignment

        gains = np.zeros((len(classes), len(classes)))
        recalls = counts / np.maximum(counts.sum(axis=0), 1)
        gains[: len(counts)] = recalls @ (np.array(labels)[:, None] == np.array(classes))
        orders = [tuple(classes[i] for i in linear_sum_assignment(gains, maximize=True)[1])]
    return sorted((fit(counts, order, labels) for order in orders), key=lambda f: -f.balanced)


def is_far_higher(other: float, own: float, examples: float) -> bool:
    """By ten points, and by more than a small set's luck."""
    return other - own > max(0.10, 1.5 / max(examples, 1) ** 0.5)


def likelier_order(
    counts: NDArray[np.intp], classes: Sequence[str], labels: Sequence[str]
) -> tuple[Fit, Fit] | None:
    """The present order's fit and another's, if the answers follow that one far more closely."""
    own, best = fit(counts, classes, labels), fits(counts, classes, labels)[0]
    return (own, best) if best.is_far_above(own) and best.accuracy > own.accuracy else None


def beyond_chance(counts: NDArray[np.intp]) -> bool:
    """Whether the answers depend on the gold labels at all, by a chi-squared test."""
    from scipy.special import chdtrc

    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return not freedom or bool(chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()) < 0.001)
