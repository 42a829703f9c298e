"""`folder pack`: a copy of the results to hand on. It only reads, so a study may be running."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pandas as pd

from seedwise.data.pairs import text_columns
from seedwise.errors import SpecError
from seedwise.operations.housekeeping import results, withhold
from seedwise.store import files, locks, textless, usage
from seedwise.store.folder import Folder
from seedwise.store.records import Failure, SetInfo
from seedwise.store.run_folder import REDO, RunFolder
from seedwise.tables import find_caveats
from seedwise.tables.table import Table
from seedwise.tables.view import StudyView, on_name
from seedwise.wording import count, listing, size_text

logger = logging.getLogger(__name__)
_UNDER_WAY = ".seedwise-pack.lock"
_PARTS = ("runs", "sets", "training")
_FAILURE = Failure(message="The reason may quote the data, and so is not in this pack.")


def pack(folder: Folder, out: Folder, text: bool) -> Table:
    view = StudyView(folder)
    catalog, notes = view.catalog, dict[str, list[str]]()
    with _filling(folder, out):
        censor = None if text else withhold.Censor(_sentences(view))
        for info in catalog.sets:
            for note in _copy_set(view, info, out, text):
                notes.setdefault(note, []).append(on_name(info))
        for run in usage.records_in_use(folder.path, catalog.entries):
            _copy_run(folder.run(run), out.run(run), censor)
        for name in results.of_training(folder, catalog):
            if text or not name.startswith("training/text/"):
                results.require_sound(folder.path / name)
                files.copy(folder.path / name, out.path / name)
        if censor:
            catalog = censor.catalog(catalog)
        results.require_still_there(folder, catalog)
        out.commit(catalog)
    runs = Counter(model for model, _ in dict.fromkeys((e.model, e.run) for e in catalog.entries))
    size = size_text(results.size_of(out.path.resolve()))
    held = f"{count(len(catalog.sets), 'set')} with{'' if text else 'out'} their text"
    for note, sets in notes.items():  # not as caveats, of which a terminal shows only a few
        logger.warning(f"{'Each of ' if sets[1:] else ''}{listing(sets, most=len(sets))} {note}.")
    caveats = [f"Wrote {out.path}: {size}, with no weights, and {held}."]
    frame = pd.DataFrame(runs.items(), columns=["model", "runs"])
    return Table(frame, [*caveats, *find_caveats.in_progress(StudyView(out))])


@contextmanager
def _filling(folder: Folder, out: Folder) -> Iterator[None]:
    """It is no study folder until its catalog is written. Until then, a pack may start anew."""
    if out.path.resolve().is_relative_to(folder.path.resolve()):
        raise SpecError(f"{out.path} is within {folder.path}. Give another place with --out.")
    sign, is_new = out.path / _UNDER_WAY, not out.path.exists()
    taken = SpecError(f"{out.path} exists already. Give a new or empty folder with --out.")
    if not (is_new or sign.is_file() or (out.path.is_dir() and not any(out.path.iterdir()))):
        raise taken
    with locks.held(sign, seconds=0) as mine:
        if not mine:
            raise taken
        if is_free := not out.exists():
            try:
                _empty(out)
                yield
            except BaseException:
                _empty(out)
                with suppress(OSError):
                    sign.unlink()
                    if is_new:
                        out.path.rmdir()
                raise
    sign.unlink(missing_ok=True)
    if not is_free:
        raise taken


def _empty(out: Folder) -> None:
    for path in [out.path / name for name in ("study.json", *_PARTS)]:
        files.remove(path)
    for path in list(out.path.glob(f".*study.json.*{files.PARTIAL}")):
        files.remove(path)


def _sentences(view: StudyView) -> set[str]:
    """The sets' texts, and the training rows that prompts show."""
    found: set[str] = set()
    for rows in map(view.rows, view.catalog.sets):
        with suppress(textless.NoTextError):
            found.update(*(rows[name].dropna() for name in text_columns(rows)))
    for record in map(view.record, view.catalog.entries):
        for example in record.prompting.examples if record and record.prompting else ():
            found |= {example.premise, example.hypothesis}
    return found


def _copy_set(view: StudyView, info: SetInfo, out: Folder, text: bool) -> list[str]:
    table, facts = files.read_parquet(view.folder.snapshot(info), REDO)
    if not text and textless.has_text(facts):
        table, facts = withhold.snapshot(view, info, facts)
    files.write_parquet(out.snapshot(info), table, facts)
    if textless.has_text(facts):
        return []
    if text:
        return ["has no text in this folder either"]
    rows = textless.rows_of(table, facts, info.on)
    further = {str(n): c for n, c in rows.items() if n not in ("label", *text_columns(rows))}
    hidden = [name for name, column in further.items() if textless.is_withheld(column)]
    kept = [n for n, c in further.items() if n not in hidden and c.dtype.kind not in "biuf"]
    if not hidden and kept in ([], ["id"]):
        return []
    said = [f"keeps the values of {listing(kept, most=len(kept))}"] if kept else []
    said += [f"has stand-ins for {listing(hidden)}"] if hidden else []
    return [", and ".join(said)]


def _copy_run(source: RunFolder, target: RunFolder, censor: withhold.Censor | None) -> None:
    for path in results.of_run(source):
        results.require_sound(path)
        if censor and path.name == results.RECORD:
            record = source.record()
            assert record is not None
            target.commit(censor.record(record))
        elif path.name == results.FAILURE:  # which a worker may delete at any moment
            failure = source.failure()
            target.set_failure(_FAILURE if failure and censor else failure)
        elif not (censor and path == source.replies):
            files.copy(path, target.path / path.relative_to(source.path))
