"""Checked runs into the study folder. Every refusal comes before the first write."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError, StoreError
from seedwise.store.folder import Folder, short_hash
from seedwise.store.importing.checking import Imported
from seedwise.store.records import Catalog, Entry, RunRecord
from seedwise.store.run_folder import Predictions

log = logging.getLogger(__name__)

Status = Literal["added", "unchanged", "replaced"]


@dataclass(frozen=True)
class Target:
    model: str
    train: str | None
    held_out: str | None  # fingerprint of the training set's held-out split

    @property
    def cell(self) -> str:
        return short_hash(["imported", self.model, self.train])


def store_runs(
    folder: Folder, runs: Sequence[Imported], pairs: PairSet, target: Target, replace: bool
) -> list[Status]:
    with folder.editing() as catalog:
        mine = _entries(catalog, target)
        stored = {entry.run: _stored(folder, entry.run, pairs) for entry in mine}
        plan, superseded = _plan(runs, mine, stored, pairs, target, replace)
        _add_set(folder, catalog, pairs)
        listed = {entry.run for entry in mine}
        for run, (name, status) in zip(runs, plan, strict=True):
            if status != "unchanged":
                folder.run(name).write_predictions(pairs.fingerprint, run.predictions)
            if status != "unchanged" or not _is_committed(folder, name):
                folder.run(name).commit(_record(run))
            if name not in listed:
                catalog.entries.append(_entry(name, run.seed, target))
        catalog.entries = [entry for entry in catalog.entries if entry.run not in superseded]
        for entry in mine:
            entry.held_out = target.held_out or entry.held_out
    return [status for _, status in plan]


def _entries(catalog: Catalog, target: Target) -> list[Entry]:
    named = [e for e in catalog.entries if (e.model, e.train) == (target.model, target.train)]
    if any(entry.origin != "imported" for entry in named):
        raise SpecError(
            f'The study already has its own runs of "{target.model}", and imported ones would be '
            "pooled with them. Choose another --model name."
        )
    return named


def _content(predictions: Predictions) -> str:
    """A hash of the answers themselves, whatever the file's layout and the order of classes."""
    names = np.array([*predictions.facts.labels, ""])[predictions.codes]
    return hashlib.sha256("\n".join(names.tolist()).encode()).hexdigest()[:16]


def _stored(folder: Folder, run: str, pairs: PairSet) -> Predictions | None:
    try:
        return folder.run(run).predictions(pairs.fingerprint)
    except StoreError:  # missing, or damaged and so written anew
        return None


def _is_committed(folder: Folder, run: str) -> bool:
    try:
        return folder.run(run).record() is not None
    except StoreError:
        return False


def _plan(
    runs: Sequence[Imported],
    entries: Sequence[Entry],
    stored: dict[str, Predictions | None],
    pairs: PairSet,
    target: Target,
    replace: bool,
) -> tuple[list[tuple[str, Status]], set[str]]:
    """Each run's id and fate, and the seedless runs whose place is taken."""
    contents = {run: _content(found) for run, found in stored.items() if found is not None}
    seedless = {entry.run for entry in entries if entry.seed is None and entry.run in contents}
    unclaimed = dict(contents)
    copies: Counter[str] = Counter()
    plan: list[tuple[str, Status]] = []
    superseded = set()
    for run in runs:
        content = _content(run.predictions)
        same = [name for name, other in unclaimed.items() if other == content]
        status: Status = "added"
        if run.seed is None:
            name = (
                same[0]
                if same
                else short_hash([target.cell, pairs.fingerprint, content, copies[content]])
            )
            status = "unchanged" if same else "added"
        else:
            name = short_hash([target.cell, run.seed])
            if name in contents:
                status = "unchanged" if contents[name] == content else "replaced"
            elif twin := next((other for other in same if other in seedless), None):
                superseded.add(twin)  # imported before without its seed: it must not count twice
                del unclaimed[twin]
                status = "replaced"
            if name in contents and status == "replaced" and not replace:
                raise SpecError(
                    f"{run.source} differs from what seed {run.seed} of {target.model} already has "
                    f"on {pairs.on}. Add --replace, or give other --seeds or another --model."
                )
        if replace and status == "unchanged":
            status = "replaced"  # its probabilities or its classes may differ
        unclaimed.pop(name, None)
        copies[content] += 1
        plan.append((name, status))
    if replace and any(run.seed is None for run in runs):
        superseded |= seedless & unclaimed.keys()
    kept = Counter(content for name, content in unclaimed.items() if name not in superseded)
    if len(pairs.rows) >= 100 and any(copies[c] + kept[c] > 1 for c in copies):
        log.warning(
            "Some runs of %s give the very same answers on %s. If one was imported twice, "
            "intervals will be too narrow.",
            target.model,
            pairs.on,
        )
    return plan, superseded


def _add_set(folder: Folder, catalog: Catalog, pairs: PairSet) -> None:
    if any(
        s.on == pairs.on and s.current and s.fingerprint != pairs.fingerprint for s in catalog.sets
    ):
        log.warning(
            "The study held other rows under the name %s. Results on those are kept, but tables "
            "now show the new rows.",
            pairs.on,
        )
    folder.add_set(catalog, pairs)


def _record(run: Imported) -> RunRecord:
    facts = run.predictions.facts
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return RunRecord(origin="imported", labels=facts.labels, source=facts.source, finished=now)


def _entry(run: str, seed: int | None, target: Target) -> Entry:
    return Entry(
        model=target.model,
        train=target.train,
        seed=seed,
        run=run,
        recipe=short_hash(["imported", target.model], 8),
        origin="imported",
        cell=target.cell,
        held_out=target.held_out,
    )
