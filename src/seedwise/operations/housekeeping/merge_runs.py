"""The runs of a merge: which entries and files come over, and which must not."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from seedwise.errors import StoreError
from seedwise.operations.housekeeping import results
from seedwise.operations.housekeeping.conflicts import Party, are_same
from seedwise.store import files, outside, replies, shareable, textless, usage
from seedwise.store.catalog import Run
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import REDO, RunFolder


@dataclass
class RunCopy:
    """What one run gets from the other folder."""

    source: RunFolder
    target: RunFolder
    paths: list[Path]
    weights: list[Path]
    is_anew: bool  # the target has no result yet, so whatever it has is not of this training

    def perform(self) -> None:
        """In a worker's order, so that a kill leaves a run that either of them can finish."""
        if self.is_anew:
            for name in (results.RECORD, results.FAILURE, "predictions", self.target.weights.name):
                files.discard(self.target.path / name)
        if self.weights:
            with files.replacing(self.target.weights) as scratch:
                scratch.mkdir()
                for path in self.weights:
                    shutil.copyfile(path, scratch / path.name)
        for path in self.paths:
            if path != self.source.replies:
                files.copy(path, self.target.path / path.relative_to(self.source.path))
        # Those that are here were paid for too.
        own = {reply.request: reply for reply in replies.stored(self.target.replies)}
        if new := [r for r in replies.stored(self.source.replies) if r.request not in own]:
            results.write_replies(self.target, [*own.values(), *new])


@dataclass
class MergedRuns:
    entries: list[Run] = field(default_factory=list)
    copies: list[RunCopy] = field(default_factory=list)
    apart: set[str] = field(default_factory=set)  # trained in both folders, with other results
    without_weights: set[str] = field(default_factory=set)  # damaged, or outside their folder


def merged_runs(ours: Party, theirs: Party) -> MergedRuns:
    merged, (repeated, superseded) = MergedRuns(), _imported_twice(ours, theirs)
    coming = [entry for entry in theirs.catalog.runs if entry.id not in repeated]
    records = usage.records_in_use(theirs.folder.path, coming)
    named = {entry.id for entry in ours.catalog.runs}
    twins = {
        entry.id: _source_of(entry, coming)
        for entry in coming
        if entry.condition.is_windowed_variant
    }
    for run in sorted(records, key=twins.__contains__):
        source, target = theirs.folder.run(run), ours.folder.run(run)
        record, own = source.record(), target.record()
        if record and record.origin == "imported" and run not in named:
            own = None  # the rest of an earlier import
        if twins.get(run) in merged.apart or (record and own and not _is_same(own, record)):
            merged.apart.add(run)
        elif record or not own:
            merged.copies.append(_copy(theirs, source, target, record, own, merged))
    entries = {_key(e): e.model_copy() for e in ours.catalog.runs if e.id not in superseded}
    left_out = merged.apart & (twins.keys() - named)
    for entry in coming:
        known = entries.get(_key(entry))
        if entry.id not in left_out and (
            not known or (entry.condition.current and not known.condition.current)
        ):
            entries[_key(entry)] = entry.model_copy()
    merged.entries, merged.apart = list(entries.values()), merged.apart - left_out
    main = [entry for entry in merged.entries if entry.condition.role == "main"]
    current = {
        (entry.condition.key, entry.condition.recipe, entry.condition.hash)
        for entry in main
        if entry.condition.current
    }
    for entry in main:  # or one recipe would be two groups
        entry.set_current(
            (entry.condition.key, entry.condition.recipe, entry.condition.hash) in current
        )
    return merged


def _key(entry: Run) -> object:
    """One checkpoint may have had several roles under one name."""
    return entry.slot, entry.condition.origin == "checkpoint" and (entry.condition.hash, entry.seed)


def _source_of(twin: Run, entries: list[Run]) -> str | None:
    assert twin.condition.derived_from
    wanted = twin.condition.derived_from.condition, twin.seed, twin.streams
    return next((e.id for e in entries if (e.condition.hash, e.seed, e.streams) == wanted), None)


def _is_same(own: RunRecord, other: RunRecord) -> bool:
    """Another machine trains a run to other weights, and their results must not be mixed."""
    own, other = shareable.record(own), shareable.record(other)  # either may be a pack's
    if own.origin != "trained":
        return own.identity == other.identity
    return own == other or (bool(own.weights) and own.weights == other.weights)


def _restores(record: RunRecord, own: RunRecord) -> bool:
    """Whether `own` came from a pack, and `record` has the examples or paths that it lacks."""
    if own.prompting != record.prompting:
        return textless.is_whole(record)
    return own != record and own == shareable.record(record)


def _copy(
    theirs: Party,
    source: RunFolder,
    target: RunFolder,
    record: RunRecord | None,
    own: RunRecord | None,
    merged: MergedRuns,
) -> RunCopy:
    paths = results.of_run(source)
    if record is None:  # it may have finished since
        paths = [path for path in paths if path.name == results.FAILURE]
    is_anew = record is not None and own is None
    if not is_anew:
        kept = {source.path / p.relative_to(target.path) for p in results.of_run(target)}
        if record and own and _restores(record, own):
            kept.remove(source.path / results.RECORD)
        paths = [path for path in paths if path not in kept]
    rows = {info.fingerprint: info.rows for info in theirs.catalog.sets}
    for path in paths:
        results.require_sound(path)
        if path.stem in rows and len(source.predictions(path.stem).codes) != rows[path.stem]:
            raise files.DamagedFileError(path, REDO)
    weights = []
    if record and source.weights.is_dir() and (is_anew or not target.weights.is_dir()):
        with suppress(StoreError, OSError):
            outside.require_inside(theirs.folder.path, [source.weights], is_ours=False)
            weights = [p for p in source.checked_weights().iterdir() if p.name in record.weights]
        if not weights:
            merged.without_weights.add(source.path.name)
    return RunCopy(source, target, paths, weights, is_anew)


def _imported_twice(ours: Party, theirs: Party) -> tuple[set[str], set[str]]:
    """A run without a seed is known by its answers. Returns theirs and ours to leave out."""
    one, other = (
        {e.id: e for e in party.catalog.runs if e.condition.origin == "imported"}
        for party in (ours, theirs)
    )
    free = [entry for run, entry in one.items() if run not in other]
    repeated, superseded = set(), set()
    for entry in (entry for run, entry in other.items() if run not in one):
        for own in free:
            if own.condition.key != entry.condition.key or not (
                _is_seedless(own) or _is_seedless(entry)
            ):
                continue
            runs = ours.folder.run(own.id), theirs.folder.run(entry.id)
            shared = runs[0].evaluated() & runs[1].evaluated()
            if any(are_same(*(run.predictions(on) for run in runs)) for on in shared):
                if _is_seedless(entry):
                    repeated.add(entry.id)
                else:
                    superseded.add(own.id)
                free.remove(own)
                break
    return repeated, superseded


def _is_seedless(entry: Run) -> bool:
    return entry.seed is None and entry.factor is None and not entry.condition.fixed
