"""What a prompted job reads and stores, whether this machine or an endpoint answers it."""

from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq

from seedwise.backends.untrained_runner import UntrainedRunner
from seedwise.errors import ModelError
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import WorkerContext
from seedwise.models.prompted.layout import Pair
from seedwise.store.run_folder import Predictions

CHUNK = 256  # rows that are in memory at once


def chunks_of(prepared: PreparedSet) -> Iterator[list[Pair]]:
    """Yield the set's texts in chunks. A single text becomes a premise with an empty hypothesis."""
    with pq.ParquetFile(prepared.path) as file:
        for batch in file.iter_batches(CHUNK, use_threads=False):
            rows = batch.to_pydict()
            if "text" in rows:
                yield [(text, "") for text in rows["text"]]
            else:
                yield list(zip(rows["premise"], rows["hypothesis"], strict=True))


def pairs_of(prepared: PreparedSet) -> Iterator[Pair]:
    return (pair for chunk in chunks_of(prepared) for pair in chunk)


class PromptedRunner(UntrainedRunner):
    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        assert job.record.prompting is not None
        self.prompting = job.record.prompting
        self.rows_done = 0  # of the whole job

    def store(self, prepared: PreparedSet, predictions: Predictions) -> None:
        probabilities = predictions.probabilities
        if probabilities is not None and (np.ptp(probabilities, axis=1) == 0).all():
            raise ModelError(
                f"Every answer has the same score in every row of {prepared.on}, so the scores say "
                "nothing. The model or its server does not give true log-probabilities. Try "
                "another model or server."
            )
        super().store(prepared, predictions)
