"""Labels for new pairs, with how far the seeds disagree."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.data.pairs import PairSet, text_columns
from seedwise.store.records import Entry, RunRecord
from seedwise.tables import scoring_checks
from seedwise.tables.table import Table
from seedwise.tables.view import StudyView


def prediction_table(
    view: StudyView,
    run: tuple[Entry, RunRecord],
    pairs: PairSet,
    found: NDArray[np.float32],
    unknown: float | None,
) -> Table:
    """`found` has the probabilities as [seeds, pairs, classes], and `run` is one of those seeds."""
    entry, classes = run[0], run[1].labels
    mean = found.mean(0, dtype=np.float64)
    best = mean.argmax(1)
    chosen = found[:, np.arange(len(best)), best]  # [seeds, pairs]
    frame = pairs.rows[["row", "id", *text_columns(pairs.rows)]].assign(
        prediction=np.array(classes)[best],
        seeds=len(found),
        agreement=(found.argmax(2) == best).mean(0),
        p_sd=chosen.std(0, ddof=1, dtype=np.float64) if len(found) > 1 else np.nan,
        **{f"p_{name}": mean[:, i] for i, name in enumerate(classes)},
    )
    table = Table(frame, shown=[name for name in frame.columns if name not in ("id", "p_sd")])
    table.caveats += scoring_checks.unknown_tokens(view, entry, pairs.on, unknown)
    table.caveats += scoring_checks.overlap(view, entry, pairs.on, pairs.fingerprint, pairs.rows)
    if pairs.labelled:
        frame["label"] = pairs.rows["label"]
        shown = list(table.shown or ())
        table.shown = [*shown[:3], "label", *shown[3:]]
        gold = pd.Index(pairs.labels).get_indexer(pairs.rows["label"])
        table.caveats += scoring_checks.label_order(
            entry, pairs.on, [best], classes, gold, pairs.labels
        )
    return table
