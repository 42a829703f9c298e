"""Checked runs into the study folder. Every refusal comes before the first write."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Literal

import numpy as np

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError, StoreError
from seedwise.importer.runs import CheckedRun
from seedwise.store.catalog import Catalog, Condition, Factor, Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import Predictions

log = logging.getLogger(__name__)

Status = Literal["added", "unchanged", "replaced"]


@dataclass(frozen=True)
class Target:
    model: str
    train: str | None
    held_out: str | None  # fingerprint of the training set's held-out split
    train_file: str | None = None  # a hash of the training set's file, if it was given as one
    fixed: bool = False

    @property
    def cell(self) -> str:
        return short_hash(["imported", self.model, self.train])


def store_runs(
    folder: Folder, batches: Mapping[Target, Sequence[CheckedRun]], pairs: PairSet, replace: bool
) -> dict[Target, list[Status]]:
    with folder.editing() as catalog:
        places, superseded = {}, set()
        for target, runs in batches.items():
            _require_alike(mine := _entries(catalog, target), runs, target)
            plan = _ImportPlan(folder, mine, pairs, target)
            places[target] = [plan.place(run, replace) for run in runs]
            superseded |= plan.superseded
            if plan.has_copies() and len(pairs.rows) >= 100:
                log.warning(
                    f"Some runs of {target.model} give the very same answers on {pairs.on}. If one "
                    "was imported twice, intervals will be too narrow."
                )
        _add_set(folder, catalog, pairs)
        for target, runs in batches.items():
            mine = _entries(catalog, target)
            known = {entry.id for entry in mine}
            for run, (name, status) in zip(runs, places[target], strict=True):
                if status != "unchanged":
                    folder.run(name).write_predictions(pairs.fingerprint, run.predictions)
                if status != "unchanged" or not _is_committed(folder, name):
                    folder.run(name).commit(_record(run))
                if name not in known:
                    catalog.runs.append(_entry(name, run, target))
            for entry in mine:
                entry.condition = entry.condition.replace(
                    held_out=target.held_out or entry.condition.held_out
                )
        catalog.runs = [entry for entry in catalog.runs if entry.id not in superseded]
    return {target: [status for _, status in own] for target, own in places.items()}


def _entries(catalog: Catalog, target: Target) -> list[Run]:
    named = [
        e
        for e in catalog.runs
        if (e.condition.model, e.condition.train) == (target.model, target.train)
    ]
    if any(entry.condition.origin != "imported" for entry in named):
        raise SpecError(
            f'The study already has its own runs of "{target.model}", and imported ones would be '
            "pooled with them. Choose another --model name."
        )
    if target.train_file and {e.condition.train_file for e in named} - {None, target.train_file}:
        raise SpecError(
            f'{target.model} already has runs from another training file called "{target.train}", '
            "and these would be pooled with them. Give --train a name of its own in place of the "
            f'path, or --train "{target.train}" if it is the same data.'
        )
    return named


def _kind(fixed: bool, factor: Factor | None) -> str:
    if factor:
        return f"with --{'crossed' if factor.crossed else 'nested'} {factor.name}=..."
    return "with --fixed" if fixed else "as independent runs"


def _require_alike(earlier: Sequence[Run], runs: Sequence[CheckedRun], target: Target) -> None:
    """A model's runs get one interval, so they must all be of one kind."""
    new = _kind(target.fixed, runs[0].factor)
    if earlier and (old := _kind(earlier[0].condition.fixed, earlier[0].factor)) != new:
        raise SpecError(
            f"{target.model} was imported {old}, and cannot go on {new.removesuffix('=...')}. "
            "Import these in the same way, or under another --model."
        )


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


class _ImportPlan:
    """Each run's id and fate, given what the model already has on the set."""

    def __init__(
        self, folder: Folder, entries: Sequence[Run], pairs: PairSet, target: Target
    ) -> None:
        self._pairs, self._target = pairs, target
        found = {entry.id: _stored(folder, entry.id, pairs) for entry in entries}
        self._stored = {run: stored for run, stored in found.items() if stored is not None}
        self._contents = {run: _content(stored) for run, stored in self._stored.items()}
        self._unclaimed = set(self._stored)
        self._seedless = [
            e.id
            for e in entries
            if e.seed is None and not (e.factor or e.condition.fixed) and e.id in self._stored
        ]
        self.superseded: set[str] = set()

    def place(self, run: CheckedRun, replace: bool) -> tuple[str, Status]:
        content = _content(run.predictions)
        if run.seed is None and run.factor is None and not self._target.fixed:
            name, status = self._without_seed(run, content, replace)
        else:
            name, status = self._with_seed(run, content, replace)
        self._unclaimed.discard(name)
        self._contents[name] = content
        # The same answers may come with other probabilities or classes.
        return name, "replaced" if replace and status == "unchanged" else status

    def _same(self, content: str, among: Iterable[str]) -> str | None:
        return next(
            (r for r in among if r in self._unclaimed and self._contents[r] == content), None
        )

    def _supersede(self, run: str) -> None:
        self.superseded.add(run)
        self._unclaimed.remove(run)

    def _with_seed(self, run: CheckedRun, content: str, replace: bool) -> tuple[str, Status]:
        """Or with whatever else makes it one run across sets: a level, or being fixed."""
        name = short_hash(
            [self._target.cell, run.seed, *([run.factor.level] if run.factor else [])]
        )
        if name in self._contents:
            if self._contents[name] != content and not replace:
                whose = f"{run.name} of " if run.name else ""
                seeds = "" if self._target.fixed else "other --seeds or "
                raise SpecError(
                    f"{run.source} differs from what {whose}{self._target.model} already has on "
                    f"{self._pairs.on}. Add --replace, or give {seeds}another --model."
                )
            return name, "unchanged" if self._contents[name] == content else "replaced"
        if twin := self._same(content, self._seedless):  # imported before, without its seed
            self._supersede(twin)
            return name, "replaced"
        return name, "added"

    def _without_seed(self, run: CheckedRun, content: str, replace: bool) -> tuple[str, Status]:
        if same := self._same(content, self._stored):
            return same, "unchanged"
        key = [self._target.cell, self._pairs.fingerprint, content]
        name = next(n for copy in count() if (n := short_hash([*key, copy])) not in self._contents)
        # Once --column has chosen it, a run's source is "FILE (COLUMN)" in place of "FILE".
        source = run.predictions.facts.source or ""
        sources = source, source.removesuffix(f" ({run.column})")
        for other in self._seedless:
            if other in self._unclaimed and self._stored[other].facts.source in sources:
                if replace:
                    self._supersede(other)
                    return name, "replaced"
                log.warning(
                    "%s was added beside an earlier run from a file of that name. To overwrite a "
                    "run instead, use --replace.",
                    run.source,
                )
                break
        return name, "added"

    def has_copies(self) -> bool:
        kept = [content for run, content in self._contents.items() if run not in self.superseded]
        return len(set(kept)) < len(kept)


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


def _record(run: CheckedRun) -> RunRecord:
    facts = run.predictions.facts
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return RunRecord(origin="imported", labels=facts.labels, source=facts.source, finished=now)


def _entry(name: str, run: CheckedRun, target: Target) -> Run:
    condition = Condition(
        model=target.model,
        train=target.train,
        recipe=short_hash(["imported", target.model], 8),
        origin="imported",
        hash=target.cell,
        held_out=target.held_out,
        train_file=target.train_file,
        fixed=target.fixed,
    )
    return Run(id=name, condition=condition, seed=run.seed, factor=run.factor)
