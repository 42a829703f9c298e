"""Labels for new pairs, with how far the seeds disagree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.analysis import temperature
from seedwise.analysis.operating_point import Goal, Outputs, Rule, positive_mask
from seedwise.data.pairs import PairSet, text_columns
from seedwise.results import scoring_checks
from seedwise.results.table import Table
from seedwise.results.view import StudyView
from seedwise.store.catalog import Run
from seedwise.store.records import RunRecord


@dataclass(frozen=True)
class Predicted:
    probabilities: NDArray[np.float32]  # [seeds, pairs, classes]
    unknown_words: float | None = None
    # [pairs, 3]: how many windows each has, and the deciding one's start and end in the premise
    windows: NDArray[np.int64] | None = None


def prediction_table(
    view: StudyView,
    run: tuple[Run, RunRecord],
    pairs: PairSet,
    predicted: Predicted,
    goal: Goal | None,
    rule: Rule,
) -> Table:
    """`run` is one of the seeds. The rule is for the mean of their probabilities."""
    entry, classes, found = run[0], run[1].labels, predicted.probabilities
    mean = temperature.scaled(found.mean(0, dtype=np.float64), rule.temperature)
    likeliest = best = mean.argmax(1)
    decided: dict[str, NDArray[np.bool_]] = {}
    if goal and rule.threshold is not None:
        passes = Outputs(classes, mean, best, rule.two_way).scores(goal.positive) >= rule.threshold
        decided = {"flagged" if goal.positive else "answered": passes}
        if goal.positive:  # the likeliest class on its side of the threshold
            best = np.where(
                positive_mask(goal.positive, classes) == passes[:, None], mean, -1
            ).argmax(1)
    each = temperature.scaled(found.astype(np.float64), rule.temperature)
    chosen = each[:, np.arange(len(best)), best]  # [seeds, pairs]
    frame = pairs.rows[["row", "id", *text_columns(pairs.rows)]].assign(
        prediction=np.where(decided.get("answered", True), np.array(classes, object)[best], None),
        **decided,
        seeds=len(found),
        agreement=(found.argmax(2) == best).mean(0),
        p_sd=chosen.std(0, ddof=1) if len(found) > 1 else np.nan,
        **{f"p_{name}": mean[:, i] for i, name in enumerate(classes)},
    )
    shown = [name for name in frame.columns if name not in ("id", "p_sd")]
    table = Table(frame)
    if pairs.labelled:
        frame["label"] = pairs.rows["label"]
        shown.insert(shown.index("prediction"), "label")
        gold = pd.Index(pairs.labels).get_indexer(pairs.rows["label"])
        table.caveats += scoring_checks.label_order(
            entry, pairs.on, [likeliest], classes, gold, pairs.labels
        )
    if predicted.windows is not None:
        frame[["windows", "window_start", "window_end"]] = predicted.windows
        spans = zip(frame["premise"], predicted.windows[:, 1:].tolist(), strict=True)
        frame["window"] = [premise[start:end] for premise, (start, end) in spans]
        shown[1:2] = ["windows", "window"]
        table.caveats.append("window is the part of the premise that most supports the hypothesis.")
    table.shown = shown
    table.caveats += scoring_checks.unknown_tokens(view, entry, pairs.on, predicted.unknown_words)
    table.caveats += scoring_checks.overlap(view, entry, pairs.on, pairs.fingerprint, pairs.rows)
    return table
