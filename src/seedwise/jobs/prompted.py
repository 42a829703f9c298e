"""What a prompted job reads and stores, whether a worker or an endpoint answers it."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow.parquet as pq

from seedwise.errors import ModelError
from seedwise.jobs.job import Job, PreparedSet
from seedwise.models.prompted.layout import Pair
from seedwise.spec.prompts import Prompt
from seedwise.store.prompt_records import Prompting
from seedwise.store.run_folder import Predictions, RunFolder

CHUNK = 256  # rows that are in memory at once


def asking(job: Job, prepared: PreparedSet) -> tuple[Prompting, Prompt]:
    assert job.prompted and job.prompted.prompting
    prompting = job.prompted.prompting
    return prompting, prompting.form_for(prepared.labels)


def chunks_of(prepared: PreparedSet) -> Iterator[list[Pair]]:
    with pq.ParquetFile(prepared.encoded) as file:
        for batch in file.iter_batches(CHUNK, use_threads=False):
            yield list(zip(*batch.to_pydict().values(), strict=True))


def store(
    run: RunFolder, job: Job, prepared: PreparedSet, found: Predictions, versions: dict[str, str]
) -> None:
    """Commits the run with its first set."""
    if found.probabilities is not None and (np.ptp(found.probabilities, axis=1) == 0).all():
        raise ModelError(
            f"Every answer has the same score in every row of {prepared.on}, so the scores say "
            "nothing. The model or its server does not give true log-probabilities."
        )
    record = run.record() or job.prompted
    assert record is not None
    machines = [*record.machines, *filter(None, [found.facts.machine])]
    own = {
        "versions": record.versions or versions,
        "machines": [m for i, m in enumerate(machines) if m not in machines[:i]],
        "finished": record.finished or datetime.now(UTC).isoformat(timespec="seconds"),
    }
    run.commit(record.model_copy(update=own))
    run.write_predictions(prepared.fingerprint, found)


def missing(run: RunFolder, job: Job) -> list[PreparedSet]:
    have = set() if run.record() is None else run.evaluated()
    return [prepared for prepared in job.evaluate if prepared.fingerprint not in have]
