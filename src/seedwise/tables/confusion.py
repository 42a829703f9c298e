"""The confusion matrix, averaged over seeds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.metrics.counts import ratio
from seedwise.results import find_caveats
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result

_MOST_IN_FULL = 10  # classes


def confusion(query: Query, top: int | None = None) -> Table:
    """For each gold label and answer: the mean count over seeds, and its share of that label."""
    table = TableBuilder(query, f"{NAMES} label prediction seeds count count_sd share")
    matrices = []
    for keys, part, notes in table.parts():
        cells = _cells(part) if part.examples else pd.DataFrame(index=[0])
        if len(part.classes) > _MOST_IN_FULL:
            table.note("The commonest confusions come first, and cells of 0 are left out.")
        if part.examples and (
            len(part.classes) > _MOST_IN_FULL or len(cells) > (top or len(cells))
        ):
            is_right = cells["label"] == cells["prediction"]
            cells = cells.iloc[np.lexsort([-cells["count"], is_right])]
        if top is not None and len(cells) > top:
            table.note(f"Only {top:,} cells of a matrix are listed. --top sets how many.")
        matrices.append(cells.iloc[:top])
        own = find_caveats.one_run(part) if part.examples else []
        table.add({**names(part), "seeds": part.seeds}, keys, [*own, *notes])
    whole = table.build("model on label prediction count share")
    if not matrices:
        return whole
    # A matrix is one record until here, since it may have a million cells.
    frame = whole.frame.loc[whole.frame.index.repeat([*map(len, matrices)])].reset_index(drop=True)
    return replace(whole, frame=frame.assign(**pd.concat(matrices, ignore_index=True)))


def _cells(part: Result) -> pd.DataFrame:
    """Never [seeds, classes, classes], which at 1,000 classes is mostly zeros."""
    classes, seeds = len(part.classes), part.seeds
    first = part.gold.astype(np.int64) * classes  # each example's row of the matrix
    if classes > _MOST_IN_FULL and seeds:
        cells = np.unique(first + part.predicted)
    else:
        answers = np.arange(classes) if classes <= _MOST_IN_FULL else np.unique(part.gold)[:, None]
        cells = (np.unique(first)[:, None] + answers).ravel()
    total, squares = np.zeros((2, len(cells)), np.int64)
    for run in part.predicted:
        counts = np.bincount(np.searchsorted(cells, first + run), minlength=len(cells))
        total += counts
        squares += counts**2
    gold, answer = np.divmod(cells, classes)
    mean, called = ratio(total, seeds), pd.Index(part.classes)
    return pd.DataFrame(
        {
            "label": called[gold],
            "prediction": called[answer],
            "count": mean,
            "count_sd": np.sqrt(ratio(seeds * squares - total**2, seeds * (seeds - 1))),
            "share": mean / np.bincount(part.gold)[gold],
        }
    )
