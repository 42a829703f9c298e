"""The folds of a training set, so that a bias model scores only rows that it has not learnt."""

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis import overlap_bias
from seedwise.data import checks
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.errors import SpecError
from seedwise.training.targets import Targets
from seedwise.wording import count

FOLDS = 3  # run ids depend on this, and on `fold_numbers`


def fold_numbers(pairs: PairSet) -> NDArray[np.int64]:
    """Each row's fold. Rows with one premise share a fold, and so do repeated pairs."""
    premises = checks.hashes(as_pairs(pairs.rows).assign(hypothesis=""))
    distinct, premise_numbers = np.unique(premises, return_inverse=True)
    if len(distinct) < FOLDS:
        amount = count(len(distinct), "distinct text" if pairs.is_single else "distinct premise")
        raise SpecError(
            f"a bias model needs {FOLDS} folds, and {pairs.on} has only {amount}. Add rows, or "
            "remove `bias`."
        )
    return (premise_numbers % FOLDS).astype(np.int64)


def fit_overlap_bias(pairs: PairSet, targets: Targets) -> NDArray[np.float32]:
    """The out-of-fold probabilities of a model of word overlap, as [rows, classes]."""
    values = overlap_bias.features(pairs.rows["premise"], pairs.rows["hypothesis"])
    probabilities = overlap_bias.predict_out_of_fold(
        values, targets.correct_answers(pairs.labels), fold_numbers(pairs)
    )
    return probabilities.astype(np.float32)
