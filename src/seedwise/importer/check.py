"""From files to runs that are ready to store. Nothing here writes."""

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
from seedwise.data.pairs import PairSet
from seedwise.errors import DataError
from seedwise.importer import blanks, doubts
from seedwise.importer.align import Aligner, Alignment
from seedwise.importer.answers import AnswerColumns
from seedwise.importer.columns import blocks_of
from seedwise.importer.doubts import ReadRun
from seedwise.importer.labels import LabelDecoder
from seedwise.importer.read import read_tables
from seedwise.importer.seeds import seeds_of_paths
from seedwise.labels import ENTAILMENT, is_nli
from seedwise.metrics import ACCURACY
from seedwise.store.catalog import Factor
from seedwise.store.records import Blanks, EvaluationFacts
from seedwise.store.run_folder import NO_PREDICTION, Predictions
from seedwise.wording import count, listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Imported:
    source: str  # the file, and which of its runs this is
    seed: int | None
    train: str | None  # where the file itself says
    joined_by: str
    predictions: Predictions
    accuracy: float | None
    factor: Factor | None = None
    column: str | None = None  # if it has only one

    @property
    def name(self) -> str:
        """What tells it from the model's other runs, if anything does."""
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
) -> list[Imported]:
    aligner = Aligner(pairs, decoder)
    readings: dict[str, dict[str, None]] = {}  # the files that were read in each way

    def runs_in(table: TextTable) -> Iterator[ReadRun]:
        try:
            for block in blocks_of(table, decoder, pairs.on, model, train, columns):
                alignment = aligner.align(block)
                runs = [
                    _read(each, alignment, decoder, aligner, blank) for each in alignment.block.runs
                ]
                said = f"{f', as {table.kind}' if table.kind else ''}: {alignment.block.reading()}"
                if scales := dict.fromkeys(run.decoded.scale for run in runs if run.decoded.scored):
                    said += f" The scores were read as {listing(scales)}."
                readings.setdefault(said, {})[table.source] = None
                yield from runs
        except DataError as error:
            if table.kind:
                raise DataError(f"{error}\n  It was read as {table.kind}.") from None
            raise

    paths = list(dict.fromkeys(Path(s).expanduser().resolve() for s in sources if is_path(s)))
    path_seeds = dict(zip(paths, seeds_of_paths(paths), strict=True)) if paths else {}
    runs: list[ReadRun] = []
    for number, source in enumerate(sources, 1):
        path = Path(source).expanduser().resolve() if is_path(source) else None
        if path is not None and path not in path_seeds:
            log.warning("%s is given twice, and is read once.", source)
            continue
        path_seed = path_seeds.pop(path) if path else None
        tables = read_tables(source, f"input {number}", pairs, decoder, columns)
        found = [run for table in tables for run in runs_in(table)]
        if len(found) == 1 and found[0].seed is None:
            found = [replace(found[0], seed=path_seed)]
        runs += found
    for said, (first, *more) in readings.items():
        log.info("Read %s%s%s", first, f" and {len(more):,} more" if more else "", said)
    doubts.refuse_numbers(runs, aligner)
    spoken = [name for run in runs for name in run.names]
    declared = list(decoder.given.values())
    imported = [_finished(run, _classes(run, declared, spoken, pairs), aligner) for run in runs]
    doubts.check(runs, decoder, aligner)
    return imported


def _read(
    answers: AnswerColumns,
    alignment: Alignment,
    decoder: LabelDecoder,
    aligner: Aligner,
    blank: blanks.BlankRule,
) -> ReadRun:
    table = alignment.block.table
    decoded = decoder.decode(table, answers.column, answers.scores)
    column = f' in column "{answers.part}"' if len(alignment.block.runs) > 1 else ""
    needed = aligner.gold[alignment.rows] >= 0 if aligner.pairs.labelled else True
    _refuse_partial_scores(table, answers, needed, blank)
    missing, counted = (decoded.codes < 0) & needed, None
    if missing.any() and (blank is None or (decoded.codes < 0).all()):
        cure = " Nor has any other row." if (decoded.codes < 0).all() else f" {blanks.HOW}"
        row = int(missing.argmax())
        cell = table.columns[answers.column][row].as_py() if answers.column else ""
        if cell:
            cure += f" If {excerpt(cell)} is an answer, map it with --labels WORD=CLASS,..."
        found = f", only {excerpt(cell)}" if cell else ""
        raise DataError(f"{table.place(row)}: no prediction{column}{found}.{cure}")
    if missing.any() and isinstance(blank, str):
        if decoded.scored and blank not in decoded.scored:
            raise DataError(
                f"{table.source}: the scores{column} are for {listing(decoded.scored)}, so a blank "
                f"cannot count as {blank}. Give --blank one of those."
            )
        decoded = blanks.filled(decoded, missing, blank)
        counted = Blanks(rows=int(missing.sum()), label=blank)
    source = table.source + (f" ({answers.part})" if answers.part else "")
    run = ReadRun(source, answers.seed, answers, alignment, decoded, counted)
    doubts.refuse_gold(run, aligner)
    return run


def _refuse_partial_scores(
    table: TextTable,
    answers: AnswerColumns,
    needed: NDArray[np.bool_] | bool,
    blank: blanks.BlankRule,
) -> None:
    """A row that has some of its scores is damaged. Without an answer, --blank can cover it."""
    if (scores := answers.scores) is None or (answers.column is None and blank is not None):
        return
    is_empty = np.isnan(scores.values)
    if not (is_partial := is_empty.any(axis=1) & ~is_empty.all(axis=1) & needed).any():
        return
    row = int(is_partial.argmax())
    column = scores.columns[int(is_empty[row].argmax()) if len(scores.columns) > 1 else 0]
    cure = "leave its row unscored with --blank drop"
    if answers.column is not None:
        cure = f"leave all scores out with {flag('--column', [answers.column])}"
    raise DataError(
        f'{table.place(row)}: a score in column "{column}" is empty, although the row has other '
        f"scores. Fill it in, or {cure}."
    )


def _classes(
    run: ReadRun, declared: list[str], spoken: list[str], pairs: PairSet
) -> tuple[str, ...]:
    """What the model could have answered, which is more than it happened to."""
    names = [*declared, *run.decoded.scored, *run.names]
    if not pairs.labels:
        return in_order(sorted({*names, *spoken}))
    if not is_nli(pairs.labels):
        return tuple(dict.fromkeys([*pairs.labels, *names]))
    for evidence in (names, spoken):
        if set(evidence) - {ENTAILMENT}:
            return in_order(evidence)
    return pairs.labels


def _finished(run: ReadRun, classes: tuple[str, ...], aligner: Aligner) -> Imported:
    decoded, rows, size = run.decoded, run.alignment.rows, len(aligner.gold)
    lookup = np.array([*map(classes.index, run.names), NO_PREDICTION])
    codes = np.full(size, NO_PREDICTION, dtype=np.int16)
    codes[rows] = lookup[decoded.codes]
    probabilities = None
    if decoded.probabilities is not None:
        spread = np.array(decoded.scored)[:, None] == np.array(classes)  # [scored, classes]
        probabilities = np.full((size, len(classes)), np.nan, dtype=np.float32)
        probabilities[rows] = decoded.probabilities @ spread
    facts = EvaluationFacts(labels=list(classes), source=Path(run.source).name, blanks=run.blanks)
    right = run.accuracy(aligner) if aligner.pairs.labelled else None
    predictions = Predictions(codes, probabilities, facts)
    train = run.alignment.block.train
    column = run.answers.names[0] if len(run.answers.names) == 1 else None
    return Imported(run.source, run.seed, train, run.alignment.by, predictions, right, None, column)


def without_blanks(pairs: PairSet, runs: Sequence[Imported]) -> tuple[PairSet, list[Imported]]:
    """A row that any run left blank loses its label, so that all are scored on the same rows."""
    is_blank = np.any([run.predictions.codes == NO_PREDICTION for run in runs], axis=0)
    if not (dropped := int((is_blank & pairs.rows["label"].notna()).sum())):
        return pairs, list(runs)
    if dropped == pairs.labelled:
        raise DataError("Every row is blank for some run, so --blank drop would leave none.")
    note = f"{pairs.on} leaves out {count(dropped, pairs.unit)} for which a prediction was blank."
    rows = pairs.rows.assign(label=pairs.rows["label"].mask(is_blank))
    kept = replace(pairs, rows=rows, notes=(*pairs.notes, note))
    gold = pd.Index(kept.labels).get_indexer(rows["label"])

    def accuracy(found: Predictions) -> float:
        outputs = found.codes[gold >= 0], None, found.facts.labels, gold[gold >= 0], kept.labels
        return ACCURACY.of_outputs(*outputs)

    return kept, [replace(run, accuracy=accuracy(run.predictions)) for run in runs]
