"""Stores checked runs in the study folder. Every refusal comes before the first write."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Literal

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError, StoreError
from seedwise.importer.runs import CheckedRun
from seedwise.store.catalog import Catalog, Condition, Factor, Run
from seedwise.store.folder import Folder, short_hash, unused_hash
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import Predictions, RunFolder

log = logging.getLogger(__name__)

Status = Literal["added", "unchanged", "replaced"]


@dataclass(frozen=True)
class Target:
    """The model and training set that some runs are imported as."""

    model: str
    train: str | None
    held_out: str | None  # fingerprint of the training set's held-out split
    train_file: str | None = None  # a hash of the training set's file, if it was given as one
    fixed: bool = False


def store_runs(
    folder: Folder, batches: Mapping[Target, Sequence[CheckedRun]], pairs: PairSet, replace: bool
) -> dict[Target, list[Status]]:
    """Store each target's runs, and return what the import did to each run."""
    with folder.editing() as catalog:
        placements, superseded = {}, set()
        for target, batch in batches.items():
            earlier = _earlier_runs(catalog, target)
            _require_same_kind(earlier, batch[0].factor, target)
            condition = _condition(catalog, earlier, target)
            plan = _ImportPlan(folder, catalog, earlier, pairs, condition)
            placements[target] = [plan.place(imported, replace) for imported in batch]
            superseded |= plan.superseded
            if plan.has_identical_runs() and len(pairs.rows) >= 100:
                log.warning(
                    f"Some runs of {target.model} give exactly the same answers on {pairs.on}. "
                    "Check that no run was imported twice, since intervals would then be too "
                    "narrow."
                )
        _add_set(folder, catalog, pairs)
        for target, batch in batches.items():
            for imported, (run_id, status) in zip(batch, placements[target], strict=True):
                run = folder.run(run_id)
                if status != "unchanged":
                    run.write_predictions(pairs.fingerprint, imported.predictions)
                if status != "unchanged" or not _is_committed(run):
                    run.commit(_make_run_record(imported))
        catalog.runs = [run for run in catalog.runs if run.id not in superseded]
    return {target: [status for _, status in placed] for target, placed in placements.items()}


def _earlier_runs(catalog: Catalog, target: Target) -> list[Run]:
    """Return the runs that the new ones will join, or raise if they must not be pooled."""
    name = target.model, target.train
    runs = [run for run in catalog.runs if (run.condition.model, run.condition.train) == name]
    if not all(run.condition.is_imported for run in runs):
        raise SpecError(
            f'The study already has runs of "{target.model}" that were not imported, and the '
            "imported runs would be pooled with them. Choose another --model name."
        )
    if target.train_file and {r.condition.train_file for r in runs} - {None, target.train_file}:
        raise SpecError(
            f'{target.model} already has runs from another training file called "{target.train}", '
            "and these would be pooled with them. Give --train a new name in place of the path, or "
            f'--train "{target.train}" if it is the same data.'
        )
    return runs


def _condition(catalog: Catalog, earlier: Sequence[Run], target: Target) -> Condition:
    """Return the condition to store a target's runs under. An existing one keeps its hashes."""
    if earlier:  # the hashes stay the same even if the model was renamed
        known = earlier[0].condition
        return known.replace(
            held_out=target.held_out or known.held_out,
            train_file=target.train_file or known.train_file,
        )
    recipes = {c.model: c.recipe for c in catalog.conditions if c.is_imported}
    new_recipe = unused_hash(["imported", target.model], recipes.values(), length=8)
    return Condition(
        **asdict(target),
        recipe=recipes.get(target.model, new_recipe),
        hash=short_hash(["imported", target.model, target.train]),
        origin="imported",
    )


def _describe_import_flags(fixed: bool, factor: Factor | None) -> str:
    if factor:
        return f"with --{'crossed' if factor.crossed else 'nested'} {factor.name}=..."
    return "with --fixed" if fixed else "as independent runs"


def _require_same_kind(earlier: Sequence[Run], factor: Factor | None, target: Target) -> None:
    """Raise unless new and earlier runs agree in --fixed and factor, as they share an interval."""
    new = _describe_import_flags(target.fixed, factor)
    if (
        earlier
        and (old := _describe_import_flags(earlier[0].condition.fixed, earlier[0].factor)) != new
    ):
        raise SpecError(
            f"{target.model} was imported {old}, so further runs cannot be added "
            f"{new.removesuffix('=...')}. Import new runs in the same way. To group these runs "
            "differently, import them all under another --model."
        )


def _hash_answers(predictions: Predictions) -> str:
    """Hash the answers alone, whatever the file's layout and the order of classes."""
    return hashlib.sha256("\n".join(predictions.answers.tolist()).encode()).hexdigest()[:16]


def _is_committed(run: RunFolder) -> bool:
    with suppress(StoreError):
        return run.record() is not None
    return False


class _ImportPlan:
    """Matches one model's imported runs with its earlier ones, and adds new ones to the catalog."""

    def __init__(
        self,
        folder: Folder,
        catalog: Catalog,
        earlier: Sequence[Run],
        pairs: PairSet,
        condition: Condition,
    ) -> None:
        self._catalog, self._pairs, self._condition = catalog, pairs, condition
        self._stored: dict[str, Predictions] = {}  # by run id, as are the other collections
        for run in earlier:
            run.condition = condition
            with suppress(StoreError):  # missing predictions, or damaged ones that are rewritten
                self._stored[run.id] = folder.run(run.id).predictions(pairs.fingerprint)
        self._answers = {run_id: _hash_answers(stored) for run_id, stored in self._stored.items()}
        self._unmatched = set(self._stored)
        self._seedless = [run.id for run in earlier if run.is_seedless and run.id in self._stored]
        self._ids_by_seed = {(run.seed, run.level): run.id for run in earlier}
        self._taken_ids = {run.id for run in catalog.runs}
        self._other_ids = self._taken_ids - {run.id for run in earlier}
        self.superseded: set[str] = set()

    def place(self, imported: CheckedRun, replace: bool) -> tuple[str, Status]:
        """Return the id that the run is stored under, and what the import does to that run."""
        answers = _hash_answers(imported.predictions)
        if imported.seed is None and imported.factor is None and not self._condition.fixed:
            run_id, status = self._place_by_answers(imported, answers, replace)
        else:
            run_id, status = self._place_by_seed(imported, answers, replace)
        self._unmatched.discard(run_id)
        self._answers[run_id] = answers
        if run_id not in self._taken_ids:
            self._taken_ids.add(run_id)
            seed, factor = imported.seed, imported.factor
            new = Run(id=run_id, condition=self._condition, seed=seed, factor=factor)
            self._catalog.runs.append(new)
        # The same answers may come with other probabilities or classes.
        return run_id, "replaced" if replace and status == "unchanged" else status

    def has_identical_runs(self) -> bool:
        kept = [self._answers[run_id] for run_id in self._answers.keys() - self.superseded]
        return len(set(kept)) < len(kept)

    def _find_unmatched_with_answers(self, answers: str, among: Iterable[str]) -> str | None:
        unmatched = (run_id for run_id in among if run_id in self._unmatched)
        return next((run_id for run_id in unmatched if self._answers[run_id] == answers), None)

    def _supersede(self, run_id: str) -> None:
        """Mark an earlier run for removal from the catalog, since a new run replaces it."""
        self.superseded.add(run_id)
        self._unmatched.remove(run_id)

    def _place_by_seed(
        self, imported: CheckedRun, answers: str, replace: bool
    ) -> tuple[str, Status]:
        """Choose the id and status of a run that has a seed or a factor's level, or is fixed."""
        level = imported.factor.level if imported.factor else None
        key = [self._condition.hash, imported.seed, *([] if level is None else [level])]
        # After a rename, the plain hash of the key may be the id of another model's run.
        new_id = unused_hash(key, self._taken_ids)
        run_id = self._ids_by_seed.setdefault((imported.seed, level), new_id)
        if run_id in self._answers:
            if self._answers[run_id] != answers and not replace:
                whose = f"{imported.name} of " if imported.name else ""
                seeds = "" if self._condition.fixed else "other --seeds or "
                raise SpecError(
                    f"{imported.source} differs from what {whose}{self._condition.model} already "
                    f"has on {self._pairs.on}. Add --replace, or give {seeds}another --model."
                )
            return run_id, "unchanged" if self._answers[run_id] == answers else "replaced"
        if seedless := self._find_unmatched_with_answers(
            answers, self._seedless
        ):  # the same run, without seed
            self._supersede(seedless)
            return run_id, "replaced"
        return run_id, "added"

    def _place_by_answers(
        self, imported: CheckedRun, answers: str, replace: bool
    ) -> tuple[str, Status]:
        """Choose the id and status of a run without a seed, which only its answers identify."""
        if same := self._find_unmatched_with_answers(answers, self._stored):
            return same, "unchanged"
        key = [self._condition.hash, self._pairs.fingerprint, answers]
        # An earlier run of this model whose predictions are damaged gets its id again.
        taken = self._other_ids.union(self._answers)
        run_id = next(h for copy in count() if (h := short_hash([*key, copy])) not in taken)
        # Once --column has chosen it, a run's source is "FILE (COLUMN)" in place of "FILE".
        source = imported.predictions.facts.source or ""
        sources = source, source.removesuffix(f" ({imported.column})")
        for other in self._seedless:
            if other in self._unmatched and self._stored[other].facts.source in sources:
                if replace:
                    self._supersede(other)
                    return run_id, "replaced"
                log.warning(
                    f"{imported.source} was added beside an earlier run from a file of that name. "
                    "To overwrite a run instead, use --replace."
                )
                break
        return run_id, "added"


def _add_set(folder: Folder, catalog: Catalog, pairs: PairSet) -> None:
    current = (info for info in catalog.sets if info.on == pairs.on and info.current)
    if any(info.fingerprint != pairs.fingerprint for info in current):
        log.warning(
            f"The study held other rows under the name {pairs.on}. Results on the old rows are "
            "kept, but tables now show the new rows."
        )
    folder.add_set(catalog, pairs)


def _make_run_record(imported: CheckedRun) -> RunRecord:
    facts = imported.predictions.facts
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return RunRecord(origin="imported", labels=facts.labels, source=facts.source, finished=now)
