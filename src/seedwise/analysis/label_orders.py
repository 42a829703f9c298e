"""How well a run would score if its labels were in another order.

Orders are judged by balanced accuracy. By plain accuracy, a model that is merely biased towards a
rare class would seem to have its labels the wrong way round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from seedwise.labels import NON_ENTAILMENT, merged
from seedwise.metrics.counts import Codes

_MAX_PERMUTED = 6  # with more classes, there are too many orders to try them all
CAUTION = (
    "On an adversarial set, a model can really score that low, so check the label order of both "
    "the model and the set."
)


@dataclass(frozen=True, order=True)
class OrderFit:
    """How well a run scores if its classes are in this order."""

    order: tuple[str, ...]
    accuracy: float
    balanced: float  # the mean of the gold classes' recalls
    examples: float  # the effective sample size of `balanced`

    def is_far_above(self, other: "OrderFit") -> bool:
        """Whether this order's balanced accuracy is far higher than the other order's."""
        return is_far_higher(self.balanced, other.balanced, self.examples)


def confusion(codes: Codes, answers: int, gold: Codes, labels: int) -> NDArray[np.intp]:
    """Count the confusion matrix [answers, labels], over rows with an answer and a gold label."""
    is_known = (codes >= 0) & (gold >= 0)
    cells = codes[is_known].astype(np.intp) * labels + gold[is_known]
    return np.bincount(cells, minlength=answers * labels).reshape(answers, labels)


def score_order(counts: NDArray[np.intp], order: Sequence[str], labels: Sequence[str]) -> OrderFit:
    """Score a confusion matrix on the assumption that its row i is the answer `order[i]`."""
    rename = merged if NON_ENTAILMENT in {*order, *labels} else str
    answers, gold = (np.array([*map(rename, names)], dtype=str) for names in (order, labels))
    classes = np.unique(gold, return_inverse=True)[1]
    right = (counts * (answers[: len(counts), None] == gold)).sum(axis=0)
    hits, sizes = np.bincount(classes, right), np.bincount(classes, counts.sum(axis=0))
    hits, sizes = hits[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return OrderFit(tuple(order), 0.0, 0.0, 0.0)
    # With one gold class, any order that names the commonest answer after it would seem right.
    examples = len(sizes) ** 2 / (1 / sizes).sum() if len(sizes) > 1 else 0.0
    return OrderFit(
        tuple(order), float(hits.sum() / sizes.sum()), float((hits / sizes).mean()), examples
    )


def rank_orders(
    counts: NDArray[np.intp], classes: Sequence[str], labels: Sequence[str]
) -> list[OrderFit]:
    """Score the orders of `classes`, best first. With many classes, return only the best."""
    if len(classes) <= _MAX_PERMUTED:
        orders = list(dict.fromkeys(permutations(classes)))
    else:
        from scipy.optimize import linear_sum_assignment

        gains = np.zeros((len(classes), len(classes)))
        recalls = counts / np.maximum(counts.sum(axis=0), 1)
        gains[: len(counts)] = recalls @ (np.array(labels)[:, None] == np.array(classes))
        orders = [tuple(classes[i] for i in linear_sum_assignment(gains, maximize=True)[1])]
    fits = [score_order(counts, order, labels) for order in orders]
    return sorted(fits, key=lambda fit: -fit.balanced)


def is_far_higher(score: float, baseline: float, examples: float) -> bool:
    """Whether `score` beats `baseline` by ten points, and by more than sampling noise."""
    return score - baseline > max(0.10, 1.5 / max(examples, 1) ** 0.5)


def likelier_order(
    counts: NDArray[np.intp], classes: Sequence[str], labels: Sequence[str]
) -> tuple[OrderFit, OrderFit] | None:
    """Return how the current and the best class order score, if the best is far better."""
    current, best = score_order(counts, classes, labels), rank_orders(counts, classes, labels)[0]
    is_better = best.is_far_above(current) and best.accuracy > current.accuracy
    return (current, best) if is_better else None


def depends_on_gold(counts: NDArray[np.intp]) -> bool:
    """Whether the answers depend on the gold labels at all, by a chi-squared test."""
    from scipy.special import chdtrc

    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    dof = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return not dof or bool(chdtrc(dof, ((counts - expected) ** 2 / expected).sum()) < 0.001)
