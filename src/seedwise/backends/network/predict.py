"""A network's probabilities for new rows, with the window that decided each."""

import logging
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from seedwise.backends.network.runner import NetworkRunner
from seedwise.errors import DeviceError, ModelError, gist
from seedwise.jobs.job import Job
from seedwise.jobs.runner import WorkerContext
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.windows import deciding_spans, deciding_windows
from seedwise.store.run_folder import NewPredictions
from seedwise.training import inference
from seedwise.training.device_errors import is_cuda_error, is_out_of_memory
from seedwise.training.engine import Engine

logger = logging.getLogger(__name__)


def predict_in_process(jobs: Sequence[Job], context: WorkerContext) -> NewPredictions:
    """Predict one set with each job's network.

    Seeds with their own vocabularies give a text other ids, but the same length and windows.
    """
    load, labels = cache(Encoded.load), jobs[0].record.labels
    inputs = [load(job.evaluate[0].path) for job in jobs]
    outputs = np.stack(
        [
            _probabilities_with_fallback(NetworkRunner(job, context), data)
            for job, data in zip(jobs, inputs, strict=True)
        ]
    )
    if not np.isfinite(outputs).all():
        raise ModelError("The model's outputs are not finite numbers. Train it again.")
    data = max(inputs, key=lambda encoded: encoded.unknown_words or 0)
    # Each seed has its own deciding window, and the mean's is shown.
    windows = deciding_spans(data, outputs.mean(0), labels)
    by_row = np.stack([run[deciding_windows(data, run, labels)] for run in outputs])
    return NewPredictions(by_row, data.truncated, data.unknown_words, windows)


def _probabilities_with_fallback(runner: NetworkRunner, data: Encoded) -> NDArray[np.float32]:
    """One run's outputs. If a tuned path fails on the GPU, the plain path is tried next."""
    engine = runner.engine
    try:
        return inference.probabilities(runner.load_network(), data, engine)
    except RuntimeError as error:
        if engine.device.type != "cuda" or not (is_cuda_error(error) or is_out_of_memory(error)):
            raise
        reason = gist(error)
    if engine.path == "plain":
        raise DeviceError(f"The GPU failed with {reason}. Try --engine plain, or --device cpu.")
    name = runner.job.name
    logger.warning(
        f"{name} switches to the slower plain engine, since {engine.path} failed with {reason}."
    )
    runner.engine = Engine(engine.device, "plain", engine.precision)
    return _probabilities_with_fallback(runner, data)
