"""Probabilities for new pairs, computed in this process. The study folder is only read."""

import logging
import tempfile
from collections.abc import Sequence
from threading import Event

import numpy as np
from numpy.typing import NDArray

from seedwise.data.pairs import PairSet
from seedwise.errors import DeviceError, ModelError, gist
from seedwise.executors.devices import Devices
from seedwise.executors.in_process import first_working
from seedwise.jobs.job import Job, architectures_of
from seedwise.models import registry
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.windows import deciding
from seedwise.operations.scoring_jobs import ScoringJobs
from seedwise.spec.study import ComputeSpec
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.tables.predict import Predicted
from seedwise.training import inference
from seedwise.training.device_errors import is_cuda_error, is_out_of_memory
from seedwise.training.engine import Engine, visible_devices
from seedwise.worker.run_job import WorkerContext, kept_blueprint

logger = logging.getLogger(__name__)


def probabilities(
    folder: Folder, runs: Sequence[tuple[Run, RunRecord]], pairs: PairSet, compute: ComputeSpec
) -> Predicted:
    """For runs that all read text alike."""
    with tempfile.TemporaryDirectory(prefix="seedwise-") as scratch:
        maker = ScoringJobs(folder, Folder(scratch))
        jobs = [maker.job(entry, record, [pairs]) for entry, record in runs]
        if jobs[0].prompted:
            return Predicted(_of_prompted(folder, jobs, compute))
        data = Encoded.load(jobs[0].evaluate[0].encoded)
        found = _of_jobs(folder, jobs, data, compute)
    if not np.isfinite(found).all():
        raise ModelError("The model's outputs are not finite numbers. Train it again.")
    labels, windows = jobs[0].labels, None
    if len(data.windows):  # each seed has its own deciding one, and the seeds' mean is shown
        spans = data.windows[deciding(data, found.mean(0), labels), 1:]
        windows = np.column_stack([np.bincount(data.windows[:, 0]), spans])
    each = [run[deciding(data, run, labels)] for run in found]
    return Predicted(np.stack(each), data.unknown_words, windows)


def _warn_of_cuts(pairs: int, job: Job) -> None:
    if pairs:
        logger.warning(f"{pairs:,} row(s) were cut to length {job.recipe.max_length}.")


def _of_prompted(folder: Folder, jobs: list[Job], compute: ComputeSpec) -> NDArray[np.float32]:
    from seedwise.worker.prompt_job import answers  # it loads transformers

    devices = Devices(visible_devices(compute), logger.info)
    with first_working(devices, compute, [], Event(), logger.info) as (device, _):
        context = WorkerContext(folder, compute, device)
        found, cuts = zip(*(answers(job, context) for job in jobs), strict=True)
    _warn_of_cuts(max(cuts), jobs[0])
    return np.stack(found)


def _of_jobs(
    folder: Folder, jobs: list[Job], data: Encoded, compute: ComputeSpec
) -> NDArray[np.float32]:
    found = []
    _warn_of_cuts(data.truncated, jobs[0])
    devices, needed = Devices(visible_devices(compute), logger.info), architectures_of(jobs)
    with first_working(devices, compute, needed, Event(), logger.info) as (device, path_limits):
        for job in jobs:
            path_limit = path_limits.get(job.checked_as)
            engine = Engine.choose(
                job.recipe, job.tokenizer_folder, job.under(compute), job.device(device), path_limit
            )
            found.append(_scored(job, folder, data, engine))
    return np.stack(found)


def _scored(job: Job, folder: Folder, data: Encoded, engine: Engine) -> NDArray[np.float32]:
    """Scoring uses no graph, so the step down from either tuned path is to the plain one."""
    try:
        network = registry.build(kept_blueprint(job, folder.run(job.run)), engine.path == "plain")
        return inference.probabilities(network.to(engine.device), data, engine)
    except RuntimeError as error:
        if engine.device.type != "cuda" or not (is_cuda_error(error) or is_out_of_memory(error)):
            raise
        reason = gist(error)
    if engine.path == "plain":
        raise DeviceError(f"The GPU failed with {reason}. Try --engine plain, or --device cpu.")
    logger.warning(f"{job.name} steps down to plain, since {engine.path} failed with {reason}.")
    return _scored(job, folder, data, Engine(engine.device, "plain", engine.precision))
