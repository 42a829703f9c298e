"""Reads prediction files into checked runs that are ready to store. Nothing here writes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.data.advice import flag
from seedwise.data.formats.read import is_path
from seedwise.data.formats.text_table import TextTable, excerpt
from seedwise.data.label_column import in_order
from seedwise.data.pairs import OUT_OF_SCOPE, PairSet
from seedwise.errors import DataError
from seedwise.importer import blanks, sanity_checks
from seedwise.importer.align import Aligner, Alignment
from seedwise.importer.answers import AnswerColumns
from seedwise.importer.columns import split_into_blocks
from seedwise.importer.labels import LabelDecoder
from seedwise.importer.read import read_tables
from seedwise.importer.sanity_checks import DecodedRun
from seedwise.importer.seeds import PathSeed, seeds_of_paths
from seedwise.labels import ENTAILMENT, is_nli
from seedwise.metrics import ACCURACY
from seedwise.store.catalog import Factor
from seedwise.store.records import Blanks, EvaluationFacts
from seedwise.store.run_folder import NO_PREDICTION, Predictions
from seedwise.wording import count, listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckedRun:
    """An imported run that is aligned with the set, and ready to store."""

    source: str  # the file, and which of its runs this is
    seed: int | None
    train: str | None  # the training set, if the file names it
    joined_by: str
    predictions: Predictions
    accuracy: float | None
    factor: Factor | None = None
    column: str | None = None  # the run's column, if it was read from exactly one
    doubtful_folder: str | None = None  # the folder that gave the seed, if it may not mean one

    @property
    def name(self) -> str:
        """The run's factor level and seed, which distinguish it from the model's other runs."""
        level = [f"{self.factor.name} {self.factor.level}"] if self.factor else []
        return ", ".join([*level, *([] if self.seed is None else [f"seed {self.seed}"])])


def read_runs(
    sources: Sequence[Any],
    pairs: PairSet,
    decoder: LabelDecoder,
    *,
    model: str | None,
    train: str | None,
    columns: Sequence[str],
    blank: blanks.BlankRule = None,
) -> list[CheckedRun]:
    """Read, align, decode and check every run in these files, arrays or lists."""
    aligner = Aligner(pairs, decoder)
    readings: dict[str, dict[str, None]] = {}  # for each description, the files that it fits

    def decode_runs(table: TextTable) -> Iterator[DecodedRun]:
        try:
            blocks = split_into_blocks(table, decoder, pairs.on, model, train, columns)
            for alignment in map(aligner.align, blocks):
                parts = alignment.block.runs
                runs = [_decode_run(part, alignment, decoder, aligner, blank) for part in parts]
                as_kind = f", as {table.kind}" if table.kind else ""
                reading = f"{as_kind}: {alignment.block.describe_reading()}"
                if scales := dict.fromkeys(run.decoded.scale for run in runs if run.decoded.scored):
                    reading += f" The scores were read as {listing(scales)}."
                readings.setdefault(reading, {})[table.source] = None
                yield from runs
        except DataError as error:
            if table.kind:
                raise DataError(f"{error}\n  It was read as {table.kind}.") from None
            raise

    as_typed: dict[Path, Path] = {}
    for typed in map(Path, filter(is_path, sources)):
        as_typed.setdefault(typed.expanduser().resolve(), typed)
    path_seeds = dict(zip(as_typed, seeds_of_paths([*as_typed.values()]), strict=True))
    runs: list[DecodedRun] = []
    doubtful_folders: dict[int, str | None] = {}  # by position in `runs`
    for number, source in enumerate(sources, 1):
        path = Path(source).expanduser().resolve() if is_path(source) else None
        if path is not None and path not in path_seeds:
            log.warning("%s is given twice, and is read once.", source)
            continue
        path_seed = path_seeds.pop(path) if path else PathSeed(None)
        tables = read_tables(source, f"input {number}", pairs, decoder, columns)
        source_runs = [run for table in tables for run in decode_runs(table)]
        if len(source_runs) == 1 and source_runs[0].seed is None:
            source_runs = [replace(source_runs[0], seed=path_seed.seed)]
            doubtful_folders[len(runs)] = path_seed.doubtful_folder
        runs += source_runs
    for reading, (first, *more) in readings.items():
        log.info("Read %s%s%s", first, f" and {len(more):,} more" if more else "", reading)
    sanity_checks.refuse_unnamed_classes(runs, aligner)
    answered = [name for run in runs for name in run.names]
    declared = list(decoder.given.values())
    checked = [
        _to_checked_run(run, _model_classes(run, declared, answered, pairs), aligner)
        for run in runs
    ]
    sanity_checks.check_runs(runs, decoder, aligner)
    return [replace(run, doubtful_folder=doubtful_folders.get(n)) for n, run in enumerate(checked)]


def _decode_run(
    answers: AnswerColumns,
    alignment: Alignment,
    decoder: LabelDecoder,
    aligner: Aligner,
    blank: blanks.BlankRule,
) -> DecodedRun:
    """Decode one run's answers, and apply the rule for blank ones."""
    table = alignment.block.table
    decoded = decoder.decode(table, answers.column, answers.scores)
    column = f' in column "{answers.part}"' if len(alignment.block.runs) > 1 else ""
    is_needed = aligner.pairs.is_judged[alignment.rows] if aligner.pairs.judged else True
    _refuse_partial_scores(table, answers, is_needed, blank)
    is_missing, blank_count = (decoded.codes < 0) & is_needed, None
    if is_missing.any() and (blank is None or (decoded.codes < 0).all()):
        advice = (
            " No other row has a prediction either."
            if (decoded.codes < 0).all()
            else f" {blanks.ADVICE}"
        )
        row = int(is_missing.argmax())
        cell = table.cell(answers.column, row) if answers.column else ""
        if cell:
            advice += f" If {excerpt(cell)} is an answer, map it with --labels WORD=CLASS,..."
        quoted = f", only {excerpt(cell)}" if cell else ""
        raise DataError(f"{table.place(row)}: no prediction{column}{quoted}.{advice}")
    if is_missing.any() and isinstance(blank, str):
        if decoded.scored and blank not in decoded.scored:
            raise DataError(
                f"{table.source}: the scores{column} are for {listing(decoded.scored)}, so a blank "
                f"cannot count as {blank}. Give one of those classes as --blank."
            )
        decoded = blanks.fill(decoded, is_missing, blank)
        blank_count = Blanks(rows=int(is_missing.sum()), label=blank)
    source = table.source + (f" ({answers.part})" if answers.part else "")
    run = DecodedRun(source, answers.seed, answers, alignment, decoded, blank_count)
    sanity_checks.refuse_gold(run, aligner)
    return run


def _refuse_partial_scores(
    table: TextTable,
    answers: AnswerColumns,
    is_needed: NDArray[np.bool_] | bool,
    blank: blanks.BlankRule,
) -> None:
    """Refuse a row that has only some of its scores.

    If the file has no column of answers, such a row is a blank answer, and --blank may cover it.
    """
    if (scores := answers.scores) is None or (answers.column is None and blank is not None):
        return
    is_empty = np.isnan(scores.values)
    if not (is_partial := is_empty.any(axis=1) & ~is_empty.all(axis=1) & is_needed).any():
        return
    row = int(is_partial.argmax())
    column = scores.columns[int(is_empty[row].argmax()) if len(scores.columns) > 1 else 0]
    advice = "leave its row unscored with --blank drop"
    if answers.column is not None:
        advice = f"leave all scores out with {flag('--column', [answers.column])}"
    raise DataError(
        f'{table.place(row)}: a score in column "{column}" is empty, although the row has other '
        f"scores. Fill it in, or {advice}."
    )


def _model_classes(
    run: DecodedRun, declared: list[str], answered: list[str], pairs: PairSet
) -> tuple[str, ...]:
    """List the classes that the model could answer, including any that this run never gave.

    `declared` are the classes in --labels, and `answered` are those that any run gave.
    """
    names = [*declared, *run.decoded.scored, *run.names]
    if not pairs.labels:
        return in_order(sorted({*names, *answered}))
    if not is_nli(pairs.labels):
        return tuple(dict.fromkeys([*pairs.labels, *names]))
    for evidence in (names, answered):
        if set(evidence) - {ENTAILMENT}:
            return in_order(evidence)
    return pairs.labels


def _to_checked_run(run: DecodedRun, classes: tuple[str, ...], aligner: Aligner) -> CheckedRun:
    """Put a run's answers and probabilities into the set's row order, coded as `classes`."""
    decoded, rows, size = run.decoded, run.alignment.rows, len(aligner.gold)
    lookup = np.array([*map(classes.index, run.names), NO_PREDICTION])
    codes = np.full(size, NO_PREDICTION, dtype=np.int16)
    codes[rows] = lookup[decoded.codes]
    probabilities = None
    if decoded.probabilities is not None:
        to_classes = np.array(decoded.scored)[:, None] == np.array(classes)  # [scored, classes]
        probabilities = np.full((size, len(classes)), np.nan, dtype=np.float32)
        probabilities[rows] = decoded.probabilities @ to_classes
    facts = EvaluationFacts(labels=list(classes), source=Path(run.source).name, blanks=run.blanks)
    accuracy = run.accuracy(aligner) if aligner.pairs.labelled else None
    predictions = Predictions(codes, probabilities, facts)
    train, by = run.alignment.block.train, run.alignment.by
    column = run.answers.names[0] if len(run.answers.names) == 1 else None
    return CheckedRun(run.source, run.seed, train, by, predictions, accuracy, column=column)


def drop_blank_rows(pairs: PairSet, runs: Sequence[CheckedRun]) -> tuple[PairSet, list[CheckedRun]]:
    """Remove the label of each row that any run left blank, so all runs share the scored rows."""
    is_blank = np.any([run.predictions.codes == NO_PREDICTION for run in runs], axis=0)
    if not (dropped := int((is_blank & pairs.is_judged).sum())):
        return pairs, list(runs)
    if not (pairs.rows["label"].notna() & ~is_blank).any():
        raise DataError(
            "Every row is blank for some run, so --blank drop would leave no rows. Give --blank "
            "LABEL, or import the runs separately."
        )
    fact = f"leaves out {count(dropped, pairs.unit)} for which a prediction was blank."
    rows = pairs.rows.assign(label=pairs.rows["label"].mask(is_blank))
    if pairs.out_of_scope_rows:
        rows[OUT_OF_SCOPE] = pairs.is_out_of_scope & ~is_blank
    kept = replace(pairs, rows=rows).with_note(fact, "blank_rows")
    gold = pd.Index(kept.labels).get_indexer(rows["label"])

    def accuracy(predictions: Predictions) -> float:
        codes, classes = predictions.codes[gold >= 0], predictions.facts.labels
        return ACCURACY.score_outputs(codes, None, classes, gold[gold >= 0], kept.labels)

    return kept, [replace(run, accuracy=accuracy(run.predictions)) for run in runs]
