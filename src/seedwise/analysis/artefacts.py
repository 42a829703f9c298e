"""Words that give a label away (Gardner et al. 2021).

z ranks the words, but does not decide which count. Its normal approximation is far too generous to
a rare word in a rare class, and it takes ten copies of one premise for ten pieces of evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from seedwise.analysis.text_properties import words
from seedwise.metrics.counts import Codes, Floats


@dataclass(frozen=True)
class WordCounts:
    """The words of one side of a set. A word counts once in a row."""

    words: list[str]
    counts: Floats  # [words], the rows that have it
    shares: Floats  # [words, classes], of those rows
    p_values: Floats  # [words, classes], that a share is so high by chance

    def z(self, prior: Floats) -> Floats:
        """[words, classes]"""
        return (self.shares - prior) / np.sqrt(prior * (1 - prior) / self.counts[:, None])


def count_words(texts: Sequence[str], gold: Codes, clusters: Codes | None = None) -> WordCounts:
    """`gold` has codes from 0 without gaps, and so has `clusters`.

    p is the largest of those with each row, each distinct text and each cluster as one draw.
    """
    has, vocabulary, copies = _presence(texts)
    labels = np.eye(gold.max() + 1)[gold]  # [rows, classes]
    p_values = np.zeros((len(vocabulary), labels.shape[1]))
    for draws in (np.arange(len(gold)), copies, clusters):
        if draws is not None:
            p_values = np.maximum(p_values, _p_values(has, labels, draws))
    together = has.T @ labels
    counts = together.sum(1)
    return WordCounts(vocabulary, counts, together / counts[:, None], p_values)


def _presence(texts: Sequence[str]) -> tuple[sparse.csr_array, list[str], Codes]:
    """[rows, words], those words, and a code that is equal for rows with the same words."""
    text_of, distinct = pd.factorize(np.array(texts, dtype=object))
    places: dict[str, int] = {}
    bags = [
        tuple(sorted({places.setdefault(word, len(places)) for word in words(text)}))
        for text in distinct
    ]
    columns = np.array([place for bag in bags for place in bag], dtype=np.intp)
    starts = np.cumsum([0, *map(len, bags)])
    has = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(bags), len(places)))
    return has[text_of], list(places), pd.factorize(pd.Series(bags))[0][text_of]


def _p_values(has: sparse.csr_array, labels: Floats, draws: Codes) -> Floats:
    """The binomial's exact upper tail. A draw's one vote is shared among its rows with the word."""
    rows, sizes = np.arange(len(draws)), np.bincount(draws)
    member = sparse.csr_array((np.ones(len(draws)), (draws, rows)))  # [draws, rows]
    weights = member @ has  # [draws, words]
    weights.data = 1 / weights.data
    trials = np.bincount(weights.indices, minlength=has.shape[1])[:, None]
    votes = [(member.multiply(label) @ has).multiply(weights).sum(0) for label in labels.T]
    successes = np.stack(votes, axis=1)  # [words, classes]
    prior = (1 / sizes[draws]) @ labels / len(sizes)
    tail = special.betainc(successes, trials - successes + 1, prior)
    return np.where(successes > 0, tail, 1.0)
