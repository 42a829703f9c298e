"""Adding other tools' predictions to a study."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seedwise.api.commands import returns_frame
from seedwise.api.sets import set_for, snapshot_of
from seedwise.data.formats.archives import plain_name
from seedwise.data.formats.read import is_path
from seedwise.data.label_column import label_key
from seedwise.data.library import Library
from seedwise.data.local_copies import data_spec
from seedwise.data.pairs import PairSet
from seedwise.data.sets import WHOLE
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.importer import blanks
from seedwise.importer.blank_rows import is_missing
from seedwise.importer.labels import LabelDecoder, Labels
from seedwise.importer.naming import Levels, assign_seeds_and_factors, group_by_column
from seedwise.importer.runs import CheckedRun, drop_blank_rows, read_runs
from seedwise.importer.save import Target, store_runs
from seedwise.importer.seeds import validate_seeds
from seedwise.labels import nli_name
from seedwise.results.find_caveats import check_blanks
from seedwise.results.table import Table
from seedwise.spec.validate import name_problem
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder

log = logging.getLogger(__name__)

_FIELDS = ["model", "train", "on", "seed", "source", "joined_by", "accuracy", "status"]
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")


@returns_frame
def import_predictions(
    directory: str | Path,
    files: Any,
    *,
    model: str | None = None,
    on: Any,
    train: str | None = None,
    labels: Labels = None,
    seeds: Iterable[int] | None = None,
    columns: Sequence[str] | None = None,
    replace: bool = False,
    options: Mapping[str, Any] | None = None,
    positive: str | None = None,
    fixed: bool = False,
    nested: Levels = None,
    crossed: Levels = None,
    blank: str | None = None,
) -> Table:
    """Add other tools' predictions to the study folder `directory`, which is created if needed.

    The other arguments are those of `Study.import_predictions`.

    >>> seedwise.import_predictions("theirs", "guesses.txt", model="t5", on="test.csv", seeds=[1])
    """
    folder = Folder(directory)
    if folder.path.exists() and not folder.path.is_dir():
        raise SpecError(
            f"{folder.path} is a file. Give the study folder first, and then the files."
        )
    if model is None and not columns:
        raise SpecError(
            "Name the model with --model. If each column is a model, give --column A,B instead."
        )
    if model is not None and (problem := name_problem(model)):
        raise SpecError(f'--model "{model}": {problem}')
    folder.require_inside()
    catalog, library = folder.catalog_or_empty(), Library()
    pairs = set_for(on, options, folder, library)
    sources = _as_source_list(files, pairs)
    train_file = None if train is None else _file_hash(str(train), library)
    train = None if train is None else _training_name(str(train), catalog, library)
    label_map = data_spec(options, "options").label_map or {}
    is_new_file = _is_text_file(on) and all(info.on != pairs.on for info in catalog.sets)
    decoder = LabelDecoder(pairs, labels, label_map, positive, is_new_file and not label_map)
    rule = blanks.parse_rule(blank, decoder)
    try:
        runs = read_runs(
            sources,
            pairs,
            decoder,
            model=model,
            train=train,
            columns=[columns] if isinstance(columns, str) else columns or (),
            blank=rule,
        )
    except DataError as error:
        if not pairs.notes:
            raise
        # A partial copy, or a study cut down with `evaluate_rows`, is the likely cause.
        raise DataError("\n  ".join([str(error), *(n.text for n in pairs.notes)])) from None
    if rule is blanks.DROP:
        whole, (pairs, runs) = pairs, drop_blank_rows(pairs, runs)
        if pairs is not whole and any(info.on == pairs.on for info in catalog.sets):
            log.warning(
                f"The study's other models keep the rows of {pairs.on} that are now left out. To "
                "compare them, import all columns together, or use `compare --common-rows`."
            )
    batches, numbers = {}, None if seeds is None else validate_seeds(seeds)
    for name, batch in ({model: runs} if model else group_by_column(runs)).items():
        source = train or _infer_training_set(name, batch, catalog)
        held_out = _held_out_fingerprint(source, pairs, catalog, library)
        target = Target(name, source, held_out, train_file, fixed)
        batches[target] = assign_seeds_and_factors(batch, numbers, fixed, nested, crossed)
    statuses = store_runs(folder, batches, pairs, replace)

    runs = [run for batch in batches.values() for run in batch]
    rows = []
    for target, batch in batches.items():
        where = target.model, target.train, pairs.on
        for run, status in zip(batch, statuses[target], strict=True):
            rows.append((*where, run.seed, run.source, run.joined_by, run.accuracy, status))
    frame = pd.DataFrame(rows, columns=_FIELDS).astype({"seed": "Int64", "accuracy": float})
    if factor := runs[0].factor:
        frame.insert(3, "factor", factor.name)
        frame.insert(4, "level", [run.factor and run.factor.level for run in runs])
    table = Table(frame, [note.text for note in pairs.notes])
    for target, batch in batches.items():
        facts = [run.predictions.facts for run in batch]
        table.caveats += check_blanks(target.model, pairs.on, facts)
    if model is None and not fixed:
        table.caveats.append(
            "If these models have no seed to vary, import the columns again with --fixed, either "
            "into a new folder, or after `seedwise folder remove`."
        )
    elif frame["seed"].isna().any() and not (fixed or factor):
        table.caveats.append(
            "A run without a seed is not linked to its results on other sets. To link it, import "
            "it again with --seeds."
        )
    return table


def _is_text_file(on: Any) -> bool:
    """Whether `on` is a CSV, TSV, text or JSON file.

    Other formats may number their classes themselves, which --set-labels would override.
    """
    return is_path(on) and plain_name(Path(on)).suffix in _TEXT_SUFFIXES


def _infer_training_set(model: str, runs: Sequence[CheckedRun], catalog: Catalog) -> str | None:
    """Return the training set that the files name, or else that of earlier imports."""
    earlier = {c.train for c in catalog.conditions if c.model == model and c.is_imported}
    trains = {run.train for run in runs} - {None} or earlier
    if len(trains) > 1 and None not in trains:
        raise SpecError(f"{model} has runs from several training sets. Say which with --train.")
    return trains.pop() if len(trains) == 1 else None


def _as_source_list(files: Any, pairs: PairSet) -> list[Any]:
    """Turn whatever was given as `files` into a list of paths, frames or arrays."""
    if isinstance(files, tuple) and hasattr(files, "predictions"):  # from Trainer.predict
        files = files.predictions[0] if isinstance(files.predictions, tuple) else files.predictions
    elif _is_model_output(files):
        files = files[0]
    if isinstance(files, Mapping):
        raise SpecError(
            "Predictions cannot be a dictionary. Give a list of runs with `seeds`, or a frame "
            "with the columns id and prediction."
        )
    is_one = is_path(files) or hasattr(files, "shape") or not isinstance(files, Iterable)
    sources = [files] if is_one else list(files)
    if not sources:
        raise SpecError("Give at least one file of predictions.")
    if is_one or not _is_one_run(sources, pairs):
        return sources
    return [[row.tolist() if hasattr(row, "tolist") else row for row in sources]]


def _is_model_output(files: Any) -> bool:
    """Whether `files` is a tuple of logits and then states for each token, as from BART or T5."""
    if not isinstance(files, tuple) or len(files) < 2 or getattr(files[0], "ndim", 0) != 2:
        return False
    return all(
        isinstance(part, tuple) or (getattr(part, "ndim", 0) > 2 and len(part) == len(files[0]))
        for part in files[1:]
    )


def _is_one_run(items: list[Any], pairs: PairSet) -> bool:
    """Whether a list has an answer for each pair, rather than a file or a run in each item."""
    sizes = (len(pairs.rows), pairs.judged)
    if any(map(is_missing, items)):  # no run is None or NaN, but an answer may be
        return True
    first = items[0]
    if isinstance(first, str):
        words = {label_key(label) for label in (*pairs.labels, pairs.out_of_scope) if label}
        is_label = bool(nli_name(first)) or label_key(first) in words
        with suppress(OSError):  # too long for a file's name
            if Path(first).expanduser().exists():
                return False
        return is_label or len(items) in sizes
    if isinstance(first, list | tuple | np.ndarray):  # its scores, or a whole run
        return len(first) not in sizes and len(items) > len(first)
    return isinstance(first, Number | Mapping | np.bool_)


def _file_hash(train: str, library: Library) -> str | None:
    """Hash `train` if it is a file, since many files are called train.csv."""
    with suppress(OSError):
        if train not in library.names() and (path := Path(train).expanduser()).is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return None


def _training_name(train: str, catalog: Catalog, library: Library) -> str:
    """Return the name to store for --train. An unknown one is kept: its data may be elsewhere."""
    if any(condition.train == train for condition in catalog.conditions):
        return train
    try:
        return library.name_of(train)
    except DataError:
        if hint := suggestion(train, library.names()):
            log.warning('--train "%s" is not a known set, and is kept as a name.%s', train, hint)
        return train


def _held_out_fingerprint(
    train: str | None, pairs: PairSet, catalog: Catalog, library: Library
) -> str | None:
    """Return the fingerprint of the training set's held-out split, if that is known."""
    if train is None:
        return None
    for c in catalog.conditions:
        if c.train == train and c.current and c.held_out and c.origin == "trained":
            return c.held_out
    split = library.find(train)[0].default_split() if train in library.names() else "test"
    if (pairs.name, pairs.split) == (train, split):
        return pairs.fingerprint
    info = snapshot_of(train, catalog, library)
    if info and info.split != WHOLE:
        return info.fingerprint
    with suppress(DataError):
        if train in library.names() and library.at_hand(train):
            return library.load(train).fingerprint
    return None
