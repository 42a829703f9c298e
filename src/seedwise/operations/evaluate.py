"""Scores finished runs on one more set, and stores their predictions."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seedwise import labels
from seedwise.data import checks
from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import SpecError
from seedwise.executors import local
from seedwise.executors.progress import Monitor
from seedwise.executors.worker_process import started_early
from seedwise.jobs.signals import raise_if_signalled, stop_on_signals
from seedwise.operations import checkpoint_seeds
from seedwise.operations.repair import discard_damaged
from seedwise.operations.scoring_jobs import ScoringJobs
from seedwise.spec.study import ComputeSpec
from seedwise.store import locks
from seedwise.store.catalog import Catalog, Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)
Runs = Sequence[tuple[Run, RunRecord]]


def able_to_answer(runs: Runs, pairs: PairSet) -> Runs:
    able = [(e, r) for e, r in runs if _can_answer(r, pairs)]
    if not able:
        require_kind(runs, pairs)
        entry, record = next(run for run in runs if run[1].reads(pairs.is_single))
        cure = "If these are the same classes, give the set's file with --label-map OLD=NEW"
        if record.prompting:
            cure = "Add the set to the study file's `evaluate`, and run the study again"
        elif entry.condition.origin == "checkpoint" and not record.export:
            cure += ", or give --checkpoint with the set's names as --labels"
        raise SpecError(
            f"{pairs.on} has the labels {listing(pairs.labels)}, but {entry.condition.model} answers "
            f"{listing(record.labels)}. {cure}."
        )
    for name in dict.fromkeys(e.condition.model for e, r in runs if (e, r) not in able):
        logger.warning(f"Some runs of {name} cannot answer {pairs.on}, and are skipped.")
    _require_unseen(able, pairs)
    return able


def require_kind(runs: Runs, pairs: PairSet) -> None:
    if not any(record.reads(pairs.is_single) for _, record in runs):
        raise SpecError(
            f"{runs[0][0].condition.model} reads {kind_of(not pairs.is_single)}, but these are "
            f"{kind_of(pairs.is_single)}. Name their columns, or choose another --model."
        )


def _can_answer(record: RunRecord, pairs: PairSet) -> bool:
    if not record.reads(pairs.is_single):
        return False
    if record.prompting:
        return record.prompting.form_for(pairs.labels).can_score(pairs.labels)
    return labels.is_same_task(record.labels, pairs.labels)


def _require_unseen(runs: Runs, pairs: PairSet) -> None:
    shown = [(e, example) for e, r in runs if r.prompting for example in r.prompting.examples]
    if not shown:
        return
    examples = pd.DataFrame([example.model_dump() for _, example in shown])
    if (is_seen := np.isin(checks.hashes(examples), checks.hashes(pairs.rows))).any():
        entry = shown[is_seen.argmax()][0]
        raise SpecError(
            f"{pairs.on} has a {pairs.unit} that is among the examples of {entry.name}. "
            "Add the set to the study file's `evaluate` and run that, which draws others."
        )


def evaluate(
    folder: Folder,
    runs: Runs,
    sets: Sequence[PairSet],
    compute: ComputeSpec,
    shown: bool,
    lists: bool = True,
) -> list[str]:
    """Score the runs that lack one of `sets`. Returns a sentence for each that failed.

    `lists` is false for sets that the study has already, and is to keep as they are.
    """
    maker = ScoringJobs(folder, folder)
    if folder.exists():
        discard_damaged(folder)
    # A twin needs its validation rows too, so that it chooses where its source does.
    choosing = {
        entry.condition.validation for entry, _ in runs if entry.condition.is_windowed_variant
    }
    stored = {i.fingerprint: i for i in folder.catalog_or_empty().sets if i.fingerprint in choosing}
    validation = {fingerprint: [folder.pairs(info)] for fingerprint, info in stored.items()}

    def wanted(entry: Run) -> list[PairSet]:
        own = (
            validation.get(entry.condition.validation or "", [])
            if entry.condition.is_windowed_variant
            else []
        )
        return list({pairs.fingerprint: pairs for pairs in (*sets, *own)}.values())

    lacking = [
        (entry, record)
        for entry, record in runs
        if {pairs.fingerprint for pairs in wanted(entry)} - folder.run(entry.id).evaluated()
    ]
    with started_early(len(lacking)) as early:
        with locks.held(folder.cache / "lock", seconds=-1):
            jobs = {entry.id: maker.job(entry, record, wanted(entry)) for entry, record in lacking}
        _enter(folder, runs, sets if lists else ())
        if not jobs:
            return []
        with Monitor(folder, shown) as monitor, stop_on_signals(impatient=True) as stop:
            monitor.expect(list(jobs.values()))
            local.execute(folder, list(jobs.values()), compute, monitor, stop, early=early)
    raise_if_signalled(stop.signal)
    failed = [outcome for outcome in monitor.outcomes.values() if outcome.state == "failed"]
    return [f"{jobs[o.run].name} failed. {o.message}" for o in failed]


def require_free(catalog: Catalog, model: str) -> None:
    """Only a fixed model may take another's place."""
    if any(
        entry.condition.model == model and entry.condition.origin != "checkpoint"
        for entry in catalog.runs
    ):
        raise SpecError(f'The study already has a "{model}". Give another --model.')


def _enter(folder: Folder, runs: Runs, sets: Sequence[PairSet]) -> None:
    published: dict[str, list[tuple[Run, RunRecord]]] = {}
    for entry, record in runs:
        # `export_onnx` enters an export itself, beside those of other sizes and training sets.
        if entry.condition.origin == "checkpoint" and entry.condition.current and not record.export:
            published.setdefault(entry.condition.model, []).append((entry, record))
    with folder.editing() as catalog:
        for own in published.values():
            _enter_model(folder, catalog, own)
        for pairs in sets:
            folder.add_set(catalog, pairs)


def _enter_model(folder: Folder, catalog: Catalog, runs: Runs) -> None:
    """One model's checkpoints join its other seeds, and replace anything else of that name."""
    entries, (new, record) = [entry for entry, _ in runs], runs[0]
    require_free(catalog, new.condition.model)
    checkpoint_seeds.require_fit(checkpoint_seeds.stored(catalog, new.condition.model), entries)
    namesakes = [entry for entry in catalog.runs if entry.condition.model == new.condition.model]
    given = {entry.seed: entry.id for entry in entries}
    replaced = []
    for earlier in namesakes:
        is_kept = (
            given[earlier.seed] == earlier.id
            if earlier.seed in given
            else earlier.condition.current
        )
        is_kept &= earlier.condition.hash == new.condition.hash
        replaced += [earlier] if earlier.condition.current and not is_kept else []
        earlier.set_current(is_kept)
    if replaced:
        logger.warning(_replacement(replaced[0], new, record, folder.run(replaced[0].id).record()))
    kept = [entry for entry in namesakes if entry.condition.current]
    added = [entry.model_copy() for entry in entries if entry.seed not in {e.seed for e in kept}]
    train = new.condition.train or next((entry.condition.train for entry in kept), None)
    for entry in (*kept, *added):
        entry.condition = entry.condition.replace(train=train)
    catalog.runs += added
    for entry, own in runs:
        folder.run(entry.id).commit(own)


def _replacement(entry: Run, new: Run, record: RunRecord, earlier: RunRecord | None) -> str:
    source = (earlier and earlier.source) or "another checkpoint"
    if new.seed is not None:
        was = f"the fixed model {source}" if entry.seed is None else "read or configured otherwise"
        return (
            f'"{entry.condition.model}" was {was}, and these seeds replace it in the tables. '
            "`seedwise scores --old` lists both."
        )
    if source == record.source:
        source = f"{source} with other weights, labels, max_length or long"
    return (
        f'"{entry.condition.model}" was {source}, and this checkpoint replaces it in the tables. '
        "`seedwise scores --old` lists both. To compare them, give each its own --model. If they "
        "are seeds of one model, give --checkpoint for each in one command."
    )
