"""Finds the columns of a prediction file that hold the answers."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seedwise.data import columns
from seedwise.data.advice import flag
from seedwise.data.formats.text_table import TextTable
from seedwise.data.further_columns import NO_NUMBER
from seedwise.data.label_column import NO_LABEL, label_key
from seedwise.data.rival_columns import disagreement
from seedwise.errors import DataError
from seedwise.importer import scores
from seedwise.importer.labels import LabelDecoder
from seedwise.importer.scores import SCORE_WORDS, Scores
from seedwise.importer.seeds import seed_of_column
from seedwise.wording import listing

log = logging.getLogger(__name__)

PREDICTION_NAMES = (
    "prediction", "predictions", "pred", "preds", "predicted", "predictedlabel", "predlabel",
    "predictedclass", "predclass", "predictionlabel", "labelpred", "ypred",
)  # fmt: skip
_ANNOTATOR_WORDS = re.compile(r"gold|human|annotat|truth|true|target", re.IGNORECASE)


@dataclass(frozen=True)
class AnswerColumns:
    """The columns that hold one run's answers: a column of labels, scores, or both."""

    column: str | None = None
    scores: Scores | None = None
    seed: int | None = None
    part: str | None = None  # the column or seed that distinguishes this run in its file
    may_be_gold: bool = False  # the columns were guessed, and could hold gold labels

    @property
    def names(self) -> list[str]:
        return [*filter(None, [self.column]), *(self.scores.columns if self.scores else ())]


def select_named(
    table: TextTable, names: Sequence[str], decoder: LabelDecoder
) -> list[AnswerColumns]:
    """Read the columns given with --column: one run each, unless they are one run's scores."""
    chosen = [columns.require_column(table, name) for name in names]
    if len(chosen) > 1 and not decoder.positive and scores.are_scores(table, chosen):
        by_class = scores.columns_by_class(chosen, decoder.is_class)
        classes = list(by_class) if len(by_class) == len(chosen) else None
        run_scores = scores.read_columns(table, chosen, classes)
        if table.has_header and all(map(str.isdecimal, chosen)):
            run_scores = scores.read_numbered_columns(table, chosen, decoder.is_class)
        if classes is None and scores.could_be_runs(run_scores):
            raise DataError(
                f"{table.source}: {listing(chosen)} do not add up to 1. If each column is a "
                "separate run, add --positive. If they are one run's scores, rename each column to "
                "the name of its class."
            )
        return [AnswerColumns(scores=run_scores)]
    return [replace(_read_column(table, name, decoder), part=name) for name in chosen]


def _read_column(table: TextTable, name: str, decoder: LabelDecoder) -> AnswerColumns:
    """Read one column as a run's labels, its lists of scores, or its score for one class."""
    seed = seed_of_column(name, table)
    if scores.has_lists(table, name):
        return AnswerColumns(scores=scores.read_lists(table, name), seed=seed)
    filled = (value for value in table.distinct(name)[0] if not re.match(NO_NUMBER, value))
    is_binary = decoder.positive and {*map(label_key, filled)} <= {"0", "1"}
    is_percentage = decoder.positive and scores.is_percentage(table, name)
    # A class's name can be a fraction, such as 3.5 stars.
    is_fraction = scores.has_fractions(table, name) and not _holds_labels(table, name, decoder)
    if is_binary or is_percentage or is_fraction:
        return AnswerColumns(scores=scores.read_columns(table, [name]), seed=seed)
    if name in table.nested and scores.first_filled(table, name).startswith("{"):
        raise DataError(
            f'{table.source}: "{name}" holds objects. Name the field of predictions with '
            f"--column.{columns.describe(table, [name])}"
        )
    return AnswerColumns(name, seed=seed)


def detect(
    table: TextTable, others: list[str], gold_names: list[str], decoder: LabelDecoder
) -> list[AnswerColumns]:
    """Work out which columns hold the answers, and refuse if that is ambiguous.

    `gold_names` are the columns that are named like gold labels. `others` have no known purpose.
    """
    candidates = list(scores.find_candidates(table, others, decoder.is_class))
    free_columns, last_gold = others + gold_names, gold_names[-1] if gold_names else None
    scored = [option for option in candidates if _are_model_scores(option, free_columns, decoder)]
    # 1. A column that is named like a prediction.
    predictions = [name for key in PREDICTION_NAMES if (name := columns.find(table, key))]
    if predictions:
        return [_read_predictions_and_scores(table, predictions, scored, others, decoder)]
    # 2. A column for each seed.
    in_scores = {name for option in candidates for name in option.columns}
    seeded = [name for name in others if seed_of_column(name, table) is not None]
    sentences = [name for name in seeded if _holds_sentences(table, name, decoder)]
    seeded = [name for name in seeded if name not in {*in_scores, *sentences}]
    if runs := _runs_side_by_side(table, others, seeded, decoder):
        return runs
    # 3. A score for each class, if all the candidates choose the same answers.
    top_classes = [option.top_classes() for option in scored]
    if scored and all(np.array_equal(top, top_classes[0]) for top in top_classes):
        chosen = scored[0]
        column = last_gold if last_gold and _matches_top_scores(table, last_gold, chosen) else None
        is_named = all(SCORE_WORDS.search(n) or n.lower().startswith("p") for n in chosen.columns)
        rivals = (n for n in others if n not in in_scores and _holds_labels(table, n, decoder))
        is_clear = is_named and all(_matches_top_scores(table, name, chosen) for name in rivals)
        return [AnswerColumns(column, chosen, may_be_gold=not is_clear)]
    # 4. The only column that could hold labels, or one class's score.
    single_scores = _single_score_columns(table, others, decoder, last_gold)
    label_columns = [name for name in others if _holds_labels(table, name, decoder)]
    is_alone = len(others) == 1 and not gold_names
    if decoder.positive and len(single_scores + label_columns) == 1 and single_scores:
        return [_read_column(table, single_scores[0], decoder)]
    if is_alone and (single_scores or label_columns):
        return [replace(_read_column(table, others[0], decoder), may_be_gold=bool(label_columns))]
    # 5. A column named like a gold label. HANS calls the prediction gold_label; pipelines, label.
    if gold_names and not (label_columns or scored or (decoder.positive and single_scores)):
        label = next((name for name in gold_names if name.lower() == "label"), gold_names[-1])
        fitting = [option for option in candidates if decoder.could_score(option.values.shape[1])]
        if all(_matches_top_scores(table, label, option) for option in fitting):
            return [AnswerColumns(label, may_be_gold=True)]
    hint = f" {listing(sentences)} hold sentences, and not predictions." if sentences else ""
    raise DataError(
        f"{table.source}: cannot tell which column holds a prediction for each "
        f"{decoder.unit}.{hint} Name one or more columns with --column.{columns.describe(table)}"
    )


def _single_score_columns(
    table: TextTable, others: list[str], decoder: LabelDecoder, label: str | None
) -> list[str]:
    """List the columns that may hold one class's probability.

    A column that holds the confidence in the answer in `label` is left out.
    """
    single = [
        name
        for name in others
        if scores.has_fractions(table, name)
        or (decoder.positive and SCORE_WORDS.search(name) and scores.is_percentage(table, name))
    ]
    if label is None or all(map(decoder.means_positive, table.distinct(label)[0])):
        return single
    return [name for name in single if not scores.is_confidence(table, name, decoder.class_count)]


def _are_model_scores(candidate: Scores, free: Sequence[str], decoder: LabelDecoder) -> bool:
    """Return whether these numbers are a model's scores, and not votes or features.

    Either their name must suggest scores, or they must fill all the `free` columns.
    """
    first = candidate.columns[0]
    has_class_columns = candidate.names and len(candidate.columns) > 1
    if has_class_columns or scores.is_score_name(first) or first.isdecimal():
        return True
    are_only_columns = len(candidate.columns) == len(free)
    is_named = bool(SCORE_WORDS.search(first)) and not _ANNOTATOR_WORDS.search(first)
    return are_only_columns or (is_named and decoder.could_score(candidate.values.shape[1]))


def _read_predictions_and_scores(
    table: TextTable,
    predictions: list[str],
    scored: list[Scores],
    others: list[str],
    decoder: LabelDecoder,
) -> AnswerColumns:
    """Read the first prediction column and any scores. Warn if another such column disagrees."""
    first, *rivals = predictions
    answers = replace(_read_column(table, first, decoder), seed=None)
    if answers.column is None:
        return answers
    for rival in rivals:
        if differing := disagreement(table, first, rival)[0]:
            log.warning(
                f'{table.source}: "{first}" and "{rival}" differ on {differing:,} of '
                f'{len(table):,} rows, and "{first}" was read. If "{rival}" is right, import '
                f"again with {flag('--column', [rival])} --replace."
            )
    single = _single_score_columns(table, others, decoder, first) if decoder.positive else []
    if not scored and len(single) == 1:
        scored = [scores.read_columns(table, single)]
    return replace(answers, scores=scored[0] if scored else None)


def _runs_side_by_side(
    table: TextTable, others: list[str], seeded: list[str], decoder: LabelDecoder
) -> list[AnswerColumns]:
    """Read a run from each column named after a seed. Without any, use the nameless columns."""
    unnamed = bool(others) and all(name.isdecimal() for name in others)
    if unnamed and scores.are_of_one_run(table, others):
        together = scores.read_numbered_columns(table, others, decoder.is_class)
        if not (decoder.positive and scores.could_be_runs(together)):
            return [AnswerColumns(scores=together)]
    names = seeded or (others if unnamed else [])
    # A script's text output often has the gold label beside the answer. An array has only runs.
    may_be_gold = not seeded and table.unit == "line"
    runs = [_read_column(table, name, decoder) for name in names]
    if len(runs) < 2:
        return runs
    parts = zip(runs, names, strict=True)
    return [replace(run, part=name, may_be_gold=may_be_gold) for run, name in parts]


def _matches_top_scores(table: TextTable, column: str, candidate: Scores) -> bool:
    """Return whether a column of labels always picks the top score, under some order of classes."""
    values, positions = table.distinct(column)
    top = candidate.top_classes()
    pairs = np.unique(np.stack([positions, top]), axis=1).shape[1]
    return pairs == len(values) == len(np.unique(top))


def _holds_labels(table: TextTable, column: str, decoder: LabelDecoder) -> bool:
    values = [value for value in table.distinct(column)[0][:30] if label_key(value) not in NO_LABEL]
    return bool(values) and all(map(decoder.could_mean_class, values))


def _holds_sentences(table: TextTable, column: str, decoder: LabelDecoder) -> bool:
    spaced = table.matches(column, r"^[^\[{(].*\s").mean()
    return bool(spaced > 0.5) and not decoder.could_mean_class(table.cell(column, 0))
