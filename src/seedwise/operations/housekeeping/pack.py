"""`folder pack`: a copy of the results to hand on. It only reads, so a study may be running."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from seedwise.data import checks
from seedwise.data.pairs import OUT_OF_SCOPE, text_columns
from seedwise.errors import SpecError, unknown
from seedwise.operations.housekeeping import result_files, withhold
from seedwise.operations.housekeeping.stand_ins import StandIns
from seedwise.results import find_caveats
from seedwise.results.table import Table
from seedwise.results.view import StudyView, on_name
from seedwise.store import files, locks, replies, shareable, textless, usage
from seedwise.store.folder import Folder
from seedwise.store.records import EvaluationFacts, Failure
from seedwise.store.run_folder import FAILURE, RECORD, REDO, RunFolder
from seedwise.wording import count, listing, size_text, split_names

logger = logging.getLogger(__name__)
_PACK_LOCK = ".seedwise-pack.lock"
_PARTS = ("runs", "sets", "training")
_FAILURE = Failure(message="The error message may quote the data, and so is not in this pack.")


def pack(source: Folder, out: Folder, text: bool, keep: Sequence[str]) -> Table:
    if keep and text:
        raise SpecError("--keep is for a pack without text. Add --no-text, or leave --keep out.")
    folder = shareable.ShareableFolder(source.path)
    view = StudyView(folder)
    catalog, notes = view.catalog, dict[str, list[str]]()
    kept, stand_ins = _columns_to_keep(view, keep), StandIns()
    with _claiming(folder, out):
        censor = None if text else withhold.Censor(_sentences(view), _public_names(view))
        for info in catalog.sets:
            table, facts = files.read_parquet(folder.snapshot(info), REDO)
            if not text:
                table, facts = withhold.snapshot(view, info, facts, kept, stand_ins)
            files.write_parquet(out.snapshot(info), table, facts)
            if not textless.has_text(facts):
                rows = textless.to_rows(table, facts, info.on)
                note = "has no text in this folder either" if text else _describe_columns(rows)
                notes.setdefault(note, []).append(on_name(info))
        for run_id in usage.records_in_use(folder.path, catalog.runs):
            _copy_run(folder.run(run_id), out.run(run_id), censor)
        for name in result_files.training_files(folder, catalog):
            if text or not name.startswith("training/text/"):
                result_files.require_undamaged(folder.path / name)
                files.copy(folder.path / name, out.path / name)
        if censor:
            catalog = censor.catalog(catalog)
        result_files.require_no_run_removed(folder, catalog)
        shareable.replace_names(catalog)
        out.commit(catalog)
    distinct = dict.fromkeys((run.condition.model, run.id) for run in catalog.runs)
    runs = Counter(model for model, _ in distinct)
    size = size_text(result_files.size_in_bytes(out.path.resolve()))
    contents = f"{count(len(catalog.sets), 'set')} with{'' if text else 'out'} their text"
    for note, sets in notes.items():  # not as caveats, of which a terminal shows only a few
        if note:
            subject = f"{'Each of ' if sets[1:] else ''}{listing(sets, most=len(sets))}"
            logger.warning(f"{subject} {note}.")
    caveats = [f"Wrote {out.path}: {size}, with no weights, and {contents}."]
    frame = pd.DataFrame(runs.items(), columns=["model", "runs"])
    return Table(frame, [*caveats, *find_caveats.check_progress(StudyView(out))])


@contextmanager
def _claiming(folder: Folder, out: Folder) -> Iterator[None]:
    """Claim `out` for the block, and empty it again after an error.

    `out` is no study folder until its catalog is written, so a killed pack can start again there.
    """
    if out.path.resolve().is_relative_to(folder.path.resolve()):
        raise SpecError(f"{out.path} is within {folder.path}. Give another place with --out.")
    marker, is_new = out.path / _PACK_LOCK, not out.path.exists()
    taken = SpecError(f"{out.path} exists already. Give a new or empty folder with --out.")
    if not (is_new or marker.is_file() or (out.path.is_dir() and not any(out.path.iterdir()))):
        raise taken
    with locks.held(marker, seconds=0) as is_acquired:
        if not is_acquired:
            raise taken
        if is_free := not out.exists():
            try:
                _delete_pack_files(out)
                yield
            except BaseException:
                _delete_pack_files(out)
                with suppress(OSError):
                    marker.unlink()
                    if is_new:
                        out.path.rmdir()
                raise
    marker.unlink(missing_ok=True)
    if not is_free:
        raise taken


def _delete_pack_files(out: Folder) -> None:
    for path in [out.path / name for name in ("study.json", *_PARTS)]:
        files.remove(path)
    for path in list(out.path.glob(f".*study.json.*{files.PARTIAL}")):
        files.remove(path)


def _sentences(view: StudyView) -> set[str]:
    """Return the sets' texts, and the training rows that prompts show or quote."""
    sentences: set[str] = set()
    for rows in map(view.rows, view.catalog.sets):
        with suppress(textless.NoTextError):
            sentences.update(*(rows[name].dropna() for name in text_columns(rows)))
    for record in map(view.record, view.catalog.runs):
        for example in record.prompting.examples if record and record.prompting else ():
            sentences |= {example.premise, example.hypothesis}
    return sentences | _quoted_training_texts(view)


def _quoted_training_texts(view: StudyView) -> set[str]:
    """Find single training texts in class descriptions. The folder has only those texts' hashes."""
    descriptions: set[str] = set()
    for record in filter(None, map(view.record, view.catalog.runs)):
        tasks = record.templating.class_lists if record.templating else []
        forms = record.prompting.forms if record.prompting else []
        for task in (*tasks, *forms):
            descriptions.update(getattr(task, "descriptions", {}).values())
    stored = (view.folder.training_rows(i.fingerprint) for i in view.catalog.training.values())
    known, quoted = [hashes for hashes in stored if hashes is not None], set[str]()
    for text in descriptions if known else ():
        edges = {edge for token in re.finditer(r"\w+|\S", text) for edge in token.span()}
        spans = pd.DataFrame({"text": [text[a:b] for a, b in combinations(sorted(edges), 2)]})
        if len(spans):
            quoted.update(spans["text"][np.isin(checks.hashes(spans), np.concatenate(known))])
    return quoted


def _public_names(view: StudyView) -> set[str]:
    """Return the column names and labels, which a pack without text may still show."""
    return {
        name
        for info in view.catalog.sets
        for column in view.rows(info).columns
        for name in (column, column.removeprefix("by_"), *info.labels)
    }


def _columns_to_keep(view: StudyView, asked: Sequence[str]) -> set[str]:
    """Return the stored names for `--keep`. A column named like a field is stored as by_<name>."""
    if not asked:
        return set()
    sets = [view.rows(info) for info in view.catalog.sets]
    texts = {name for rows in sets for name in text_columns(rows)}
    known = [name for rows in sets for name in rows.columns if name not in ("row", *texts)]
    kept = set()
    for name in (n for given in asked for n in ([given] if given in known else split_names(given))):
        if name in texts:
            raise SpecError(f'--keep: "{name}" is the text. To keep it, leave out --no-text.')
        if not (stored := {name, f"by_{name}"}.intersection(known)):
            raise unknown("column", name, known)
        kept.add(min(stored, key=len))
    return kept


def _describe_columns(rows: pd.DataFrame) -> str:
    """List every column besides the texts and the label, so that the sender can check them."""
    unlisted = {"row", "label", OUT_OF_SCOPE, *text_columns(rows)}
    unlisted |= set() if withhold.has_id_column(rows) else {"id"}
    further = [name for name in rows.columns if name not in unlisted]
    hidden = [name for name in further if textless.is_withheld(rows[name])]
    kept = [name for name in further if name not in hidden and rows[name].notna().any()]
    parts = [f"keeps the values of {listing(kept, most=len(kept))}"] if kept else []
    parts += [f"has placeholders for {listing(hidden, most=len(hidden))}"] if hidden else []
    return ", and ".join(parts)


def _copy_run(source: RunFolder, target: RunFolder, censor: withhold.Censor | None) -> None:
    """Copy a run's results. `source` must be a `ShareableRunFolder`."""
    for path in result_files.run_files(source):
        result_files.require_undamaged(path)
        if path.name == RECORD:
            record = source.record()
            assert record is not None
            target.commit(censor.record(record) if censor else record)
        elif path.name == FAILURE:  # which a worker may delete at any moment
            failure = source.failure()
            target.set_failure(_FAILURE if failure and censor else failure)
        elif path == source.replies:
            if not censor:
                shared = map(shareable.reply, replies.stored(path))
                result_files.write_replies(target, [reply for reply in shared if reply])
        elif path.parent.name == "predictions":
            _copy_predictions(path, target.predictions_file(path.stem))
        else:  # curves and dynamics, which hold only numbers and the names of sets
            files.copy(path, target.path / path.name)


def _copy_predictions(source: Path, target: Path) -> None:
    table, metadata = files.read_parquet(source, REDO)
    try:
        stored = EvaluationFacts.model_validate(metadata)
    except ValueError as error:
        raise files.DamagedFileError(source, REDO) from error
    if (shared := shareable.evaluation_facts(stored)) == stored:
        files.copy(source, target)
    else:
        files.write_parquet(target, table, shared.model_dump(mode="json"))
