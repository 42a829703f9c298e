"""Finds words that are correlated with a label (Gardner et al. 2021).

The z-score ranks the words, but an exact test decides which are significant. The z-score's normal
approximation overrates a rare word in a rare class, and it counts ten copies of one premise as ten
independent observations.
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
    """Word statistics for one text column of a set. A word counts at most once in a row."""

    words: list[str]
    counts: Floats  # [words], the number of rows that contain the word
    shares: Floats  # [words, classes], the share of those rows in each class
    p_values: Floats  # [words, classes], the probability of so high a share by chance

    def z(self, prior: Floats) -> Floats:
        """Compute the z-score of each share against the class prior, as [words, classes]."""
        return (self.shares - prior) / np.sqrt(prior * (1 - prior) / self.counts[:, None])


def count_words(texts: Sequence[str], gold: Codes, clusters: Codes | None = None) -> WordCounts:
    """Count each word by class, and test whether it is too common in a class.

    `gold` and `clusters` have codes from 0 without gaps. The p-value is the largest of three: with
    rows, distinct texts or clusters as the independent units.
    """
    presence, vocabulary, same_words = _bag_of_words(texts)
    labels = np.eye(gold.max() + 1)[gold]  # [rows, classes]
    p_values = np.zeros((len(vocabulary), labels.shape[1]))
    for units in (np.arange(len(gold)), same_words, clusters):
        if units is not None:
            p_values = np.maximum(p_values, _p_values(presence, labels, units))
    by_class = presence.T @ labels
    counts = by_class.sum(1)
    return WordCounts(vocabulary, counts, by_class / counts[:, None], p_values)


def _bag_of_words(texts: Sequence[str]) -> tuple[sparse.csr_array, list[str], Codes]:
    """Return the word-presence matrix [rows, words], its vocabulary, and a code for each row.

    Rows with the same set of words have the same code.
    """
    text_codes, distinct = pd.factorize(np.array(texts, dtype=object))
    word_ids: dict[str, int] = {}
    bags = [
        tuple(sorted({word_ids.setdefault(word, len(word_ids)) for word in words(text)}))
        for text in distinct
    ]
    columns = np.array([word_id for bag in bags for word_id in bag], dtype=np.intp)
    starts = np.cumsum([0, *map(len, bags)])
    shape = (len(bags), len(word_ids))
    presence = sparse.csr_array((np.ones(len(columns)), columns, starts), shape)
    return presence[text_codes], list(word_ids), pd.factorize(pd.Series(bags))[0][text_codes]


def _p_values(presence: sparse.csr_array, labels: Floats, units: Codes) -> Floats:
    """Compute exact upper-tail binomial p-values, as [words, classes].

    Each unit has one vote, which is shared among its rows that contain the word.
    """
    rows, sizes = np.arange(len(units)), np.bincount(units)
    membership = sparse.csr_array((np.ones(len(units)), (units, rows)))  # [units, rows]
    weights = membership @ presence  # [units, words]
    weights.data = 1 / weights.data
    trials = np.bincount(weights.indices, minlength=presence.shape[1])[:, None]
    votes = [(membership.multiply(label) @ presence).multiply(weights).sum(0) for label in labels.T]
    successes = np.stack(votes, axis=1)  # [words, classes]
    prior = (1 / sizes[units]) @ labels / len(sizes)
    tail = special.betainc(successes, trials - successes + 1, prior)
    return np.where(successes > 0, tail, 1.0)
