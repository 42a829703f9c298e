"""Which of a folder's runs can answer new rows, and the jobs that make them do so."""

import logging
from collections.abc import Sequence
from pathlib import Path

from seedwise.errors import SpecError, StoreError
from seedwise.jobs.job import Job
from seedwise.planning.backend import by_backend
from seedwise.planning.conditions import Scoring
from seedwise.spec.recipe import Feature, kind_of, recipe_of
from seedwise.store import outside
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.wording import count, listing

logger = logging.getLogger(__name__)
RecordedRun = tuple[Run, RunRecord]
_WITHOUT_OWN_WEIGHTS = ("checkpoint", "prompted", "zero-shot")


def needs_torch(record: RunRecord) -> bool:
    return kind_of(record.settings).needs_torch


def refusal(run: Run, record: RunRecord, feature: Feature) -> str | None:
    """The message that refuses a feature for this run's kind of model, if it is unsupported."""
    if record.architecture is None:
        return f"{run.condition.model} is a kind of model from a later release. Upgrade seedwise."
    return record.architecture.refusal(feature, run.condition.model)


def supporting(runs: Sequence[RecordedRun], feature: Feature) -> list[RecordedRun]:
    """The runs whose kinds support the feature. Warns of the others, or raises if none is left."""
    refusals = [refusal(*recorded, feature) for recorded in runs]
    if runs and all(refusals):
        raise SpecError(str(refusals[0]))
    for text in dict.fromkeys(filter(None, refusals)):
        logger.warning(f"Left out: {text}")
    return [recorded for recorded, text in zip(runs, refusals, strict=True) if not text]


def usable(
    folder: Folder, runs: Sequence[Run], feature: Feature = Feature.NEW_ROWS, warn: bool = True
) -> list[RecordedRun]:
    """The runs that support the feature and have a model to use for it. Raises if none has."""
    recorded = []
    for run in runs:
        stored = folder.run(run.id)
        outside.require_inside(folder.path, [stored.weights])
        record = stored.record()
        if record is None:
            continue
        # A kind that stores no weights stays in the list, so that `supporting` gives its reason.
        stores_none = record.architecture and not record.architecture.stores_weights
        if stores_none or record.origin in _WITHOUT_OWN_WEIGHTS or stored.weights.is_dir():
            recorded.append((run, record))
    if not recorded:
        models = listing(dict.fromkeys(run.condition.model for run in runs))
        raise StoreError(
            f"{folder.path} has no weights for {models}. Packs and imported runs have none, and "
            'trained runs need keep_weights = "all" or "best".'
        )
    lacking = sum(run.condition.origin == "trained" for run in runs)
    lacking -= sum(record.origin == "trained" for _, record in recorded)
    if lacking and warn:
        logger.warning(
            f"Left out: {count(lacking, 'run')} whose weights were not kept, or whose training has "
            "not finished."
        )
    return supporting(recorded, feature)


def scoring_jobs(folder: Folder, cache: Path, scorings: Sequence[Scoring]) -> list[Job]:
    """Have each backend make the jobs for its scorings, with the sets prepared in `cache`."""
    groups = by_backend(scorings, lambda scoring: recipe_of(scoring.record.settings)).items()
    return [
        job for backend, group in groups for job in backend.prepare_scoring(folder, cache, group)
    ]
