"""Which columns of a prediction file hold the answers: those named, or the one clear candidate."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from seedwise.data import columns
from seedwise.data.advice import flag
from seedwise.data.formats.text_table import TextTable
from seedwise.data.further_columns import NO_NUMBER
from seedwise.data.label_column import NO_LABEL, label_key
from seedwise.data.rival_columns import disagreement
from seedwise.errors import DataError
from seedwise.importer import scores
from seedwise.importer.labels import LabelDecoder
from seedwise.importer.scores import SAYS_SCORES, Scores
from seedwise.importer.seeds import seed_of_column
from seedwise.wording import listing

log = logging.getLogger(__name__)

PREDICTION_NAMES = (
    "prediction", "predictions", "pred", "preds", "predicted", "predictedlabel", "predlabel",
    "predictedclass", "predclass", "predictionlabel", "labelpred", "ypred",
)  # fmt: skip
_SAYS_ANNOTATORS = re.compile(r"gold|human|annotat|truth|true|target", re.IGNORECASE)


@dataclass(frozen=True)
class AnswerColumns:
    """One run's part of a table: a column of labels, scores, or both."""

    column: str | None = None
    scores: Scores | None = None
    seed: int | None = None
    part: str | None = None  # what tells it from the file's other runs
    may_be_gold: bool = False  # the user did not name it, and the file leaves room for doubt

    @property
    def names(self) -> list[str]:
        return [*filter(None, [self.column]), *(self.scores.columns if self.scores else ())]


def named(table: TextTable, names: Sequence[str], decoder: LabelDecoder) -> list[AnswerColumns]:
    """A run for each column, unless they are one run's scores."""
    chosen = [columns.required(table, name) for name in names]
    if len(chosen) > 1 and not decoder.positive and scores.are_scores(table, chosen):
        by_class = scores.by_class(chosen, decoder.is_class)
        classes = list(by_class) if len(by_class) == len(chosen) else None
        found = scores.of_columns(table, chosen, classes)
        if table.has_header and all(map(str.isdecimal, chosen)):
            found = scores.of_numbered(table, chosen, decoder.is_class)
        if classes is None and scores.could_be_runs(found):
            raise DataError(
                f"{table.source}: {listing(chosen)} do not add up to 1. If each is one run's "
                "score, add --positive. If they score one run's classes, name them after those."
            )
        return [AnswerColumns(scores=found)]
    return [replace(_of_column(table, name, decoder), part=name) for name in chosen]


def _of_column(table: TextTable, name: str, decoder: LabelDecoder) -> AnswerColumns:
    seed = seed_of_column(name, table)
    if scores.has_lists(table, name):
        return AnswerColumns(scores=scores.of_lists(table, name), seed=seed)
    filled = (value for value in table.distinct(name)[0] if not re.match(NO_NUMBER, value))
    is_binary = decoder.positive and {*map(label_key, filled)} <= {"0", "1"}
    is_percentage = decoder.positive and scores.is_percentage(table, name)
    # Classes may have fractions for names, as half stars do.
    is_fraction = scores.has_fractions(table, name) and not _holds_labels(table, name, decoder)
    if is_binary or is_percentage or is_fraction:
        return AnswerColumns(scores=scores.of_columns(table, [name]), seed=seed)
    if name in table.nested and scores.first_filled(table, name).startswith("{"):
        raise DataError(
            f'{table.source}: "{name}" holds objects. Name the field of predictions with '
            f"--column.{columns.describe(table, [name])}"
        )
    return AnswerColumns(name, seed=seed)


def found(
    table: TextTable, others: list[str], golds: list[str], decoder: LabelDecoder
) -> list[AnswerColumns]:
    """`golds` are named like gold labels, and `others` have no known purpose."""
    every = list(scores.candidates(table, others, decoder.is_class))
    scored = [each for each in every if _are_a_models(each, others + golds, decoder)]
    predictions = [name for key in PREDICTION_NAMES if (name := columns.find(table, key))]
    if predictions:
        return [_with_scores(table, predictions, scored, others, decoder)]
    in_scores = {name for each in every for name in each.columns}
    seeded = [name for name in others if seed_of_column(name, table) is not None]
    sentences = [name for name in seeded if _holds_sentences(table, name, decoder)]
    if runs := _side_by_side(
        table, others, [n for n in seeded if n not in {*in_scores, *sentences}], decoder
    ):
        return runs
    if scored and all(np.array_equal(each.best(), scored[0].best()) for each in scored):
        own = [name for name in golds[-1:] if _follows(table, name, scored[0])]
        is_named = all(
            SAYS_SCORES.search(name) or name.lower().startswith("p") for name in scored[0].columns
        )
        rivals = (n for n in others if n not in in_scores and _holds_labels(table, n, decoder))
        is_clear = is_named and all(_follows(table, name, scored[0]) for name in rivals)
        return [AnswerColumns(own[0] if own else None, scored[0], may_be_gold=not is_clear)]
    single = _single_scores(table, others, decoder, golds[-1] if golds else None)
    likely = [name for name in others if _holds_labels(table, name, decoder)]
    is_alone = len(others) == 1 and not golds
    if decoder.positive and len(single + likely) == 1 and single:
        return [_of_column(table, single[0], decoder)]
    if is_alone and (single or likely):
        return [replace(_of_column(table, others[0], decoder), may_be_gold=bool(likely))]
    # HANS's own format calls the prediction gold_label, and pipelines call it label.
    if golds and not (likely or scored or (decoder.positive and single)):
        label = next((name for name in golds if name.lower() == "label"), golds[-1])
        fitting = [each for each in every if decoder.could_score(each.values.shape[1])]
        if all(_follows(table, label, each) for each in fitting):
            return [AnswerColumns(label, may_be_gold=True)]
    why = f" {listing(sentences)} hold sentences, not seeds' answers." if sentences else ""
    raise DataError(
        f"{table.source}: cannot tell which column holds a prediction for each {decoder.unit}."
        f"{why} Name it, or several, with --column.{columns.describe(table)}"
    )


def _single_scores(
    table: TextTable, others: list[str], decoder: LabelDecoder, label: str | None
) -> list[str]:
    """Columns that may hold one class's probability, but not the confidence in `label`."""
    single = [
        name
        for name in others
        if scores.has_fractions(table, name)
        or (decoder.positive and SAYS_SCORES.search(name) and scores.is_percentage(table, name))
    ]
    if label is None or all(map(decoder.means_positive, table.distinct(label)[0])):
        return single
    return [name for name in single if not scores.is_confidence(table, name, decoder.class_count)]


def _are_a_models(found: Scores, free: Sequence[str], decoder: LabelDecoder) -> bool:
    """Votes and features come in lists too, so a name must say scores, or nothing else be there."""
    first = found.columns[0]
    if (found.names and len(found.columns) > 1) or scores.is_usual(first) or first.isdecimal():
        return True
    is_all = len(found.columns) == len(free)
    is_named = bool(SAYS_SCORES.search(first)) and not _SAYS_ANNOTATORS.search(first)
    return is_all or (is_named and decoder.could_score(found.values.shape[1]))


def _with_scores(
    table: TextTable,
    predictions: list[str],
    scored: list[Scores],
    others: list[str],
    decoder: LabelDecoder,
) -> AnswerColumns:
    first, *rivals = predictions
    answers = replace(_of_column(table, first, decoder), seed=None)
    if answers.column is None:
        return answers
    for rival in rivals:
        if differing := disagreement(table, first, rival)[0]:
            log.warning(
                f'{table.source}: "{first}" and "{rival}" differ on {differing:,} of '
                f'{len(table):,} rows, and "{first}" was read. If "{rival}" is right, import '
                f"again with {flag('--column', [rival])} --replace."
            )
    single = _single_scores(table, others, decoder, first) if decoder.positive else []
    if not scored and len(single) == 1:
        scored = [scores.of_columns(table, single)]
    return replace(answers, scores=scored[0] if scored else None)


def _side_by_side(
    table: TextTable, others: list[str], seeded: list[str], decoder: LabelDecoder
) -> list[AnswerColumns]:
    """Columns that are named after seeds, or have no names at all."""
    unnamed = bool(others) and all(name.isdecimal() for name in others)
    if unnamed and scores.are_of_one_run(table, others):
        together = scores.of_numbered(table, others, decoder.is_class)
        if not (decoder.positive and scores.could_be_runs(together)):
            return [AnswerColumns(scores=together)]
    names = seeded or (others if unnamed else [])
    # Scripts print the gold label beside the answer, where arrays hold runs alone.
    may_be_gold = len(names) > 1 and not seeded and table.unit == "line"
    return [
        replace(
            _of_column(table, name, decoder),
            part=name if len(names) > 1 else None,
            may_be_gold=may_be_gold,
        )
        for name in names
    ]


def _follows(table: TextTable, column: str, found: Scores) -> bool:
    """Whether a column of labels is just the highest of these scores, in some order of classes."""
    values, positions = table.distinct(column)
    best = found.best()
    pairs = np.unique(np.stack([positions, best]), axis=1).shape[1]
    return pairs == len(values) == len(np.unique(best))


def _holds_labels(table: TextTable, column: str, decoder: LabelDecoder) -> bool:
    values = [value for value in table.distinct(column)[0][:30] if label_key(value) not in NO_LABEL]
    return bool(values) and all(map(decoder.could_mean_class, values))


def _holds_sentences(table: TextTable, column: str, decoder: LabelDecoder) -> bool:
    spaced = pc.match_substring_regex(table.columns[column], r"^[^\[{(].*\s").to_numpy().mean()
    first = table.columns[column][0].as_py()
    return bool(spaced > 0.5) and not decoder.could_mean_class(first)
