"""Scores finished runs on more sets, and stores their predictions."""

import logging
from collections.abc import Callable, Sequence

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
from seedwise.operations.stored_runs import RecordedRun, needs_torch, scoring_jobs
from seedwise.planning.conditions import Scoring
from seedwise.spec.study import ComputeSpec
from seedwise.store import locks
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def able_to_answer(runs: Sequence[RecordedRun], pairs: PairSet) -> list[RecordedRun]:
    """The runs that can be scored on a set. Warns of the others, or raises if none can."""
    able = [(run, record) for run, record in runs if _can_answer(record, pairs)]
    if not able:
        require_same_kind(runs, pairs)
        run, record = next(recorded for recorded in runs if recorded[1].reads(pairs.is_single))
        advice = "If these are the same classes, give the set's file with --label-map OLD=NEW"
        if record.prompting:
            advice = "Add the set to the study file's `evaluate`, and run the study again"
        elif record.origin == "checkpoint" and not record.export:
            advice += ", or give --checkpoint with the set's names as --labels"
        raise SpecError(
            f"{pairs.on} has the labels {listing(pairs.labels)}, but {run.condition.model} answers "
            f"{listing(record.labels)}. {advice}."
        )
    unable = (run.condition.model for run, record in runs if not _can_answer(record, pairs))
    for model in dict.fromkeys(unable):
        logger.warning(
            f"Some runs of {model} cannot answer {pairs.on}, and are skipped. Their classes or "
            "their kind of input differ from the set's."
        )
    _require_unseen(able, pairs)
    return able


def _would_leak(run: Run, pairs: PairSet) -> bool:
    """Whether this is a cross-validated set whose rows the run's own weights were trained on."""
    return pairs.is_cross_validated and pairs.source_name == run.condition.train


def without_leaks(
    folder: Folder, runs: Sequence[RecordedRun], sets: Sequence[PairSet]
) -> list[RecordedRun]:
    """Leave out the runs that could answer a cross-validated set only from memory."""
    kept, models = [], dict[str, None]()
    for run, record in runs:
        scored = folder.run(run.id).evaluated()
        if any(_would_leak(run, pairs) and pairs.fingerprint not in scored for pairs in sets):
            models[run.condition.model] = None
        else:
            kept.append((run, record))
    text = (
        f"{listing(models)} trained on the rows of {sets[0].on}, so those rows can be scored only "
        "by cross-validation, during `seedwise run`. For a stress test, add `stress` to the study "
        "file, and run the study again."
    )
    if not kept:
        raise SpecError(text)
    if models:
        logger.warning(f"Left out: {text}")
    return kept


def require_same_kind(runs: Sequence[RecordedRun], pairs: PairSet) -> None:
    """Raise if the set has single texts and the runs read pairs, or the reverse."""
    if not any(record.reads(pairs.is_single) for _, record in runs):
        raise SpecError(
            f"{runs[0][0].condition.model} reads {kind_of(not pairs.is_single)}, but these are "
            f"{kind_of(pairs.is_single)}. Name the text columns, or choose another --model."
        )


def _can_answer(record: RunRecord, pairs: PairSet) -> bool:
    if not record.reads(pairs.is_single):
        return False
    if record.templating:  # it can be given any classes
        return True
    if record.prompting:
        return record.prompting.form_for(pairs.labels).can_score(pairs.labels)
    return labels.is_same_task(record.labels, pairs.labels)


def _require_unseen(runs: Sequence[RecordedRun], pairs: PairSet) -> None:
    """Raise if a prompted run has a row of the set among its examples."""
    shown = [
        (run, e) for run, record in runs if record.prompting for e in record.prompting.examples
    ]
    if not shown:
        return
    examples = pd.DataFrame([example.model_dump() for _, example in shown])
    if (is_seen := np.isin(checks.hashes(examples), checks.hashes(pairs.rows))).any():
        run = shown[is_seen.argmax()][0]
        raise SpecError(
            f"{pairs.on} has a {pairs.unit} that is among the examples of {run.name}. Add the set "
            "to the study file's `evaluate` and run the study again, which draws other examples."
        )


def score_runs(
    folder: Folder,
    runs: Sequence[RecordedRun],
    sets: Sequence[PairSet],
    compute: ComputeSpec,
    show_progress: bool = False,
    once_prepared: Callable[[], None] = lambda: None,
) -> list[str]:
    """Score the runs that lack one of `sets`. Returns a sentence for each run that failed.

    `once_prepared` is called when every job has been made, so that no refusal can follow it.
    """
    if folder.exists():
        discard_damaged(folder)
    # A windowed variant needs its validation rows too, so that it chooses where its source does.
    wanted = {run.condition.validation for run, _ in runs if run.condition.is_windowed_variant}
    stored = (info for info in folder.catalog_or_empty().sets if info.fingerprint in wanted)
    validation = {info.fingerprint: [folder.pairs(info)] for info in stored}
    scorings = {}
    for run, record in runs:
        extra = validation.get(str(run.condition.validation), [])
        extra = extra if run.condition.is_windowed_variant else []
        distinct = {
            pairs.fingerprint: pairs for pairs in (*sets, *extra) if not _would_leak(run, pairs)
        }
        if distinct.keys() - folder.run(run.id).evaluated():
            scorings[run.id] = Scoring(run, record, list(distinct.values()))
    with started_early(sum(needs_torch(s.record) for s in scorings.values())) as early:
        with locks.held(folder.cache / "lock", seconds=-1):
            jobs = scoring_jobs(folder, folder.cache, list(scorings.values()))
        once_prepared()
        if not jobs:
            return []
        with Monitor(folder, show_progress) as monitor, stop_on_signals(impatient=True) as stop:
            monitor.expect(jobs)
            local.execute(folder, jobs, compute, monitor, stop, early=early)
    raise_if_signalled(stop.signal)
    failed = [outcome for outcome in monitor.outcomes.values() if outcome.state == "failed"]
    return [f"{scorings[o.run].run.name} failed. {o.message}" for o in failed]
