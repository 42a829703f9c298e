"""The confusion matrix, averaged over seeds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.metrics.counts import ratio
from seedwise.results import fields, find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import NUMBER, SHARE, Field
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result

_COUNT = Field(
    "count", "Count", NUMBER, "The rows with this label and prediction, as the mean over runs"
)
FIELDS = [
    *fields.RESULT,
    fields.LABEL,
    fields.PREDICTION,
    fields.SEEDS.hidden,
    _COUNT,
    fields.sd_of(_COUNT),
    Field("share", "Share (%)", SHARE, "`count` as a share of the rows with this label"),
]
_MAX_IN_FULL = 10  # with more classes than this, a matrix leaves out its cells of 0


def confusion(query: Query, top: int | None = None) -> Table:
    """Return a record for each gold label and prediction. `top` limits each matrix."""
    table = TableBuilder(query, FIELDS)
    matrices = []
    for keys, part, notes in table.parts():
        cells = _count_cells(part) if part.examples else pd.DataFrame(index=[0])
        is_sparse = len(part.classes) > _MAX_IN_FULL
        is_cut = top is not None and len(cells) > top
        if is_sparse:
            table.note("The commonest confusions come first, and cells of 0 are left out.")
        if part.examples and (is_sparse or is_cut):
            is_right = cells["label"] == cells["prediction"]
            cells = cells.iloc[np.lexsort([-cells["count"], is_right])]
        if is_cut:
            table.note(f"Only {top:,} cells of a matrix are listed. --top sets how many.")
        matrices.append(cells.iloc[:top])
        one_run = find_caveats.check_single_run(part) if part.examples else []
        table.add_result(part, {}, keys, [*one_run, *notes])
    built = table.build()
    if not matrices:
        return built
    # A matrix is one record until here, since it may have a million cells.
    frame = built.frame.loc[built.frame.index.repeat([*map(len, matrices)])].reset_index(drop=True)
    return replace(built, frame=frame.assign(**pd.concat(matrices, ignore_index=True)))


def _count_cells(part: Result) -> pd.DataFrame:
    """Return the mean and sd over runs of the count in each cell of the confusion matrix.

    This makes no array of [seeds, classes, classes], which at 1,000 classes is mostly zeros.
    """
    classes, seeds = len(part.classes), part.seeds
    row_start = part.gold.astype(np.int64) * classes  # each example's row of the matrix
    if classes > _MAX_IN_FULL and seeds:
        cells = np.unique(row_start + part.predicted)
    else:
        answers = np.arange(classes) if classes <= _MAX_IN_FULL else np.unique(part.gold)[:, None]
        cells = (np.unique(row_start)[:, None] + answers).ravel()
    total, squares = np.zeros((2, len(cells)), np.int64)
    for run in part.predicted:
        counts = np.bincount(np.searchsorted(cells, row_start + run), minlength=len(cells))
        total += counts
        squares += counts**2
    gold, answer = np.divmod(cells, classes)
    mean, class_names = ratio(total, seeds), pd.Index(part.classes)
    return pd.DataFrame(
        {
            "label": class_names[gold],
            "prediction": class_names[answer],
            "count": mean,
            "count_sd": np.sqrt(ratio(seeds * squares - total**2, seeds * (seeds - 1))),
            "share": mean / np.bincount(part.gold)[gold],
        }
    )
