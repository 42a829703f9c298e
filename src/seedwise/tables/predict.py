"""Labels for new pairs, with how far the seeds disagree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seedwise.analysis import temperature
from seedwise.analysis.operating_point import Outputs, Rule, positive_mask
from seedwise.analysis.thresholds import Goal
from seedwise.data.pairs import PairSet, shown_labels, text_columns
from seedwise.results import fields, scoring_checks
from seedwise.results.fields import COUNT, FLAG, NUMBER, SHARE, TEXT, Field
from seedwise.results.table import Notes, Table
from seedwise.results.view import StudyView
from seedwise.store.catalog import Run
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import NewPredictions

_PASSES = (
    "Whether the row reaches the threshold: `flagged` for a recall or precision goal, or else "
    "`answered`"
)
_WINDOW = "The deciding window's position in the premise, in characters"
_PROBABILITY = Field("p_<label>", "Probability", NUMBER, "The label's mean probability over runs")
FIELDS = [
    fields.ROW,
    fields.ID.hidden,
    *fields.TEXTS,
    fields.PREDICTION,
    Field("flagged", "Flagged", FLAG, _PASSES),
    Field("answered", "Answered", FLAG, _PASSES),
    fields.SEEDS.meaning_here("The number of runs whose probabilities are averaged"),
    Field("agreement", "Agreement", SHARE, "The share of runs that predict `prediction`"),
    Field(
        "p_sd",
        "SD",
        NUMBER,
        "The standard deviation of the predicted class's probability over runs",
    ).hidden,
    _PROBABILITY,
    fields.LABEL.meaning_here("The gold label, if the input has labels"),
    Field("windows", "Windows", COUNT, "The number of windows, if the model uses them"),
    Field("window_start", "Start", COUNT, _WINDOW).hidden,
    Field("window_end", "End", COUNT, _WINDOW).hidden,
    Field("window", "Window", TEXT, "The deciding window's text"),
]


def answer_frame(
    classes: Sequence[str],
    pairs: PairSet,
    predicted: NewPredictions,
    positive: str | None,
    rule: Rule,
) -> pd.DataFrame:
    """Label each row by the seeds' mean probabilities, to which `rule` applies.

    A threshold flags the class `positive`. If that is None, rows below it get no answer.
    """
    probabilities = predicted.probabilities.astype(np.float64)  # [seeds, rows, classes]
    mean = temperature.scaled(probabilities.mean(0), rule.temperature)
    answers, decided = mean.argmax(1), dict[str, Any]()
    if rule.threshold is not None:
        outputs = Outputs(classes, mean, answers, rule.two_way, rule.out_of_scope)
        passes = outputs.scores(positive) >= rule.threshold
        decided = {"flagged" if positive else "answered": passes}
        if positive:  # the likeliest class on the row's side of the threshold
            is_on_side = positive_mask(positive, classes) == passes[:, None]
            answers = np.where(is_on_side, mean, -1).argmax(1)
    scaled = temperature.scaled(probabilities, rule.temperature)
    answer_probabilities = scaled[:, np.arange(len(answers)), answers]  # [seeds, rows]
    labels = np.array(classes, object)[answers]
    # The frame is made in one step: adding its columns one by one would slow down serving.
    columns = {
        **{name: pairs.rows[name].array for name in ("row", "id", *text_columns(pairs.rows))},
        "prediction": np.where(decided.get("answered", True), labels, None),
        **decided,
        "seeds": len(probabilities),
        "agreement": (probabilities.argmax(2) == answers).mean(0),
        "p_sd": answer_probabilities.std(0, ddof=1) if len(probabilities) > 1 else np.nan,
        **{f"p_{name}": mean[:, i] for i, name in enumerate(classes)},
    }
    if pairs.judged:
        columns["label"] = shown_labels(pairs.rows, pairs.out_of_scope).array
    if predicted.windows is not None:
        columns |= zip(("windows", "window_start", "window_end"), predicted.windows.T, strict=True)
        spans = zip(pairs.rows["premise"], predicted.windows[:, 1:].tolist(), strict=True)
        columns["window"] = [premise[start:end] for premise, (start, end) in spans]
    return pd.DataFrame(columns)


def prediction_table(
    view: StudyView,
    runs: Sequence[tuple[Run, RunRecord]],
    pairs: PairSet,
    predicted: NewPredictions,
    goal: Goal | None,
    rule: Rule,
) -> Table:
    """Return the answers of `answer_frame`, with what the study knows about these rows."""
    first_run, classes = runs[0][0], runs[0][1].labels
    frame = answer_frame(classes, pairs, predicted, goal.positive if goal else None, rule)
    placed_later = ("label", "windows", "window_start", "window_end", "window")
    shown = [name for name in frame.columns if name not in ("id", "p_sd", *placed_later)]
    caveats: Notes = []
    if pairs.judged:
        shown.insert(shown.index("prediction"), "label")
    if pairs.labelled:
        gold = pd.Index(pairs.labels).get_indexer(pairs.rows["label"])
        likeliest = predicted.probabilities.mean(0, dtype=np.float64).argmax(1)
        caveats += scoring_checks.check_label_order(
            first_run, pairs.on, [likeliest], classes, gold, pairs.labels
        )
    if predicted.windows is not None:
        shown[1:2] = ["windows", "window"]
        caveats.append("window is the part of the premise that most supports the hypothesis.")
    caveats += scoring_checks.check_unknown_tokens(
        view, first_run, pairs.on, predicted.unknown_words
    )
    caveats += scoring_checks.check_overlap(
        view, [run for run, _ in runs], pairs.on, pairs.fingerprint, pairs.rows
    )
    return replace(Table.from_fields(frame, FIELDS, caveats), shown=shown)
