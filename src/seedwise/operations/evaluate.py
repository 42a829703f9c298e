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
from seedwise.operations.repair import discard_damaged
from seedwise.operations.scoring_jobs import ScoringJobs
from seedwise.spec.study import ComputeSpec
from seedwise.store import locks
from seedwise.store.folder import Folder
from seedwise.store.records import Catalog, Entry, RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)
Runs = Sequence[tuple[Entry, RunRecord]]


def able_to_answer(runs: Runs, pairs: PairSet) -> Runs:
    able = [(e, r) for e, r in runs if _can_answer(r, pairs)]
    if not able:
        require_kind(runs, pairs)
        raise SpecError(
            f"{pairs.on} has the labels {listing(pairs.labels)}, but {runs[0][0].model} "
            f"answers {listing(runs[0][1].labels)}. Match them with --label-map."
        )
    for name in dict.fromkeys(e.model for e, r in runs if (e, r) not in able):
        logger.warning(f"Some runs of {name} cannot answer {pairs.on}, and are skipped.")
    _require_unseen(able, pairs)
    return able


def require_kind(runs: Runs, pairs: PairSet) -> None:
    if not any(record.reads(pairs.is_single) for _, record in runs):
        raise SpecError(
            f"{runs[0][0].model} reads {kind_of(not pairs.is_single)}, but these are "
            f"{kind_of(pairs.is_single)}. Name their columns, or choose another --model."
        )


def _can_answer(record: RunRecord, pairs: PairSet) -> bool:
    if not record.reads(pairs.is_single):
        return False
    if record.prompting:
        return record.prompting.form_for(pairs.labels).can_score(pairs.labels)
    return labels.scoring(record.labels, pairs.labels) is not None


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
    choosing = {entry.validation for entry, _ in runs if entry.twin_of}
    stored = {i.fingerprint: i for i in folder.catalog_or_empty().sets if i.fingerprint in choosing}
    validation = {fingerprint: [folder.pairs(info)] for fingerprint, info in stored.items()}

    def wanted(entry: Entry) -> list[PairSet]:
        own = validation.get(entry.validation or "", []) if entry.twin_of else []
        return list({pairs.fingerprint: pairs for pairs in (*sets, *own)}.values())

    lacking = [
        (entry, record)
        for entry, record in runs
        if {pairs.fingerprint for pairs in wanted(entry)} - folder.run(entry.run).evaluated()
    ]
    with started_early(len(lacking)) as early:
        with locks.held(folder.cache / "lock", seconds=-1):
            jobs = {entry.run: maker.job(entry, record, wanted(entry)) for entry, record in lacking}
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
    if any(entry.model == model and entry.origin != "checkpoint" for entry in catalog.entries):
        raise SpecError(f'The study already has a "{model}". Give another --model.')


def _enter(folder: Folder, runs: Runs, sets: Sequence[PairSet]) -> None:
    with folder.editing() as catalog:
        for entry, record in runs:
            if entry.origin != "checkpoint":
                continue
            namesakes = [e for e in catalog.entries if e.model == entry.model]
            require_free(catalog, entry.model)
            for replaced in (e for e in namesakes if e.current and e.run != entry.run):
                logger.warning(_replacement(replaced, record, folder.run(replaced.run).record()))
            for earlier in namesakes:
                earlier.current = earlier.run == entry.run
                if earlier.current:
                    earlier.train = entry.train or earlier.train
            if not any(earlier.current for earlier in namesakes):
                catalog.entries.append(entry)
            folder.run(entry.run).commit(record)
        for pairs in sets:
            folder.add_set(catalog, pairs)


def _replacement(entry: Entry, record: RunRecord, earlier: RunRecord | None) -> str:
    source = earlier.source if earlier else "another checkpoint"
    if record.export:
        return (
            f'"{entry.model}" was an earlier file, {source}, and this one replaces it in the '
            f"tables. `seedwise compare` takes the earlier one as {entry.model}@{entry.recipe}."
        )
    if source == record.source:
        source = f"{source} with other weights, labels, max_length or long"
    return (
        f'"{entry.model}" was {source}, and this checkpoint replaces it in the tables. '
        "`seedwise scores --old` lists both. To compare them, give each its own --model."
    )
