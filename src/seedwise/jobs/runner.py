"""The one loop that brings a run up to date, whatever its kind of model."""

import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from threading import Event
from typing import Any, TypeVar

from seedwise.errors import ModelError, StoreError
from seedwise.jobs.job import Job, JoinedSet, Outcome, PreparedSet
from seedwise.jobs.join_folds import join_folds
from seedwise.jobs.signals import StoppedError
from seedwise.spec.study import ComputeSpec
from seedwise.store import files
from seedwise.store.divergence import fp16_advice
from seedwise.store.folder import Folder
from seedwise.store.records import Machine, Progress, RunRecord
from seedwise.store.run_folder import Predictions, RunFolder
from seedwise.store.timings import Timing, total_timing
from seedwise.training.paths import PathLimit
from seedwise.version import __version__

REPORT_SECONDS = 0.5  # between two reports of a job's progress
T = TypeVar("T")
# Work that yields after each small piece, so that a worker can interleave jobs, and then returns.
Steps = Generator[None, None, T]


@dataclass(frozen=True)
class WorkerContext:
    """What all of one worker's jobs share."""

    folder: Folder
    compute: ComputeSpec
    device: str
    stop: Event = field(default_factory=Event)
    callables: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    path_limits: Mapping[str, PathLimit] = field(default_factory=dict)  # by `Job.self_check`
    loaded: dict[object, Any] = field(default_factory=dict)  # a model that the next job may reuse
    scratch: Folder | None = None  # takes progress and partial results, if `folder` is only read
    active_runs: set[str] = field(default_factory=set)  # more than one if they share a GPU


class Runner(ABC):
    """Does one job in a worker. A backend's subclass supplies `fit` and `predict`."""

    path = "plain"  # the training path on a GPU. A job on the plain path never shares the GPU

    def __init__(self, job: Job, context: WorkerContext) -> None:
        self.job, self.context, self.run = job, context, context.folder.run(job.run)
        self.scratch = (context.scratch or context.folder).run(job.run)
        self._reported = 0.0

    def fit(self, record: RunRecord) -> Iterator[None]:
        """Train, save the weights in `self.run`, and fill in the record."""
        raise NotImplementedError(f"{type(self).__name__} is for models that are not trained")

    @abstractmethod
    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        """Answer every row of one set. A trained model answers from its saved weights."""

    def set_up(self) -> None:  # noqa: B027
        """Prepare the process for this job. Called once the job has locked its run."""

    def machine(self) -> Machine | None:
        """Describe the hardware and engine that the job uses, for the monitor."""
        return None

    def closing_notes(self) -> list[str]:
        """Return the notes to show the user when the job has ended."""
        return []

    def model_bytes(self) -> int | None:
        """Return the size of all files that the model needs to predict, or None if unknown."""
        return files.total_bytes(self.run.weights) if self.run.weights.is_dir() else None

    def store(self, prepared: PreparedSet, predictions: Predictions) -> None:
        self._write_predictions(prepared.fingerprint, predictions)

    def _write_predictions(self, fingerprint: str, predictions: Predictions) -> None:
        predictions.facts.model_bytes = self.model_bytes() or predictions.facts.model_bytes
        self.run.write_predictions(fingerprint, predictions)

    def steps(self) -> Steps[Outcome]:
        """Train the run if need be, and then score it on the sets that it lacks."""
        job, run, busy = self.job, self.run, Outcome(run=self.job.run, state="busy")
        for prerequisite in job.prerequisites if run.record() is None else job.folds:
            if self._is_pending(prerequisite):
                outcome = yield from runner_for(prerequisite, self.context).steps()
                if outcome.state == "busy":
                    return busy
        with run.claimed() as is_claimed, self._as_active():
            if not is_claimed:
                return busy
            run.set_failure(None)
            self.set_up()
            record = run.record()
            if record is None and job.recipe.is_trained:
                record = yield from self._train()
            files.remove(run.checkpoint)
            state, scored = (record.state, run.evaluated()) if record else ("done", set[str]())
            for prepared in job.evaluate if state == "done" else ():
                if prepared.fingerprint not in scored:
                    self.store(prepared, (yield from self.predict(prepared)))
            for joined in job.joined if state == "done" else ():
                if joined.fingerprint not in scored:
                    self._write_predictions(joined.fingerprint, self._join(joined))
            if not job.keep_weights:
                files.remove(run.weights)
        return Outcome(
            run=job.run, state=state, notes=[*self.closing_notes(), *fp16_advice([record])]
        )

    @contextmanager
    def _as_active(self) -> Iterator[None]:
        self.context.active_runs.add(self.job.run)
        try:
            yield
        finally:
            self.context.active_runs.discard(self.job.run)

    def _is_pending(self, prerequisite: Job) -> bool:
        """Whether a prerequisite has yet to be done. Raises if it has failed."""
        job, run = self.job, self.context.folder.run(prerequisite.run)
        if prerequisite is job.same_model:  # without its weights, this run fits its own
            return False
        is_stage, wanted = (
            prerequisite is job.parent,
            {p.fingerprint for p in prerequisite.evaluate},
        )
        if run.record() and (is_stage or _has_diverged(run) or wanted <= run.evaluated()):
            return False
        if failure := run.failure():
            role = "The first stage" if is_stage else "The bias model"
            role = "One of the folds" if prerequisite in job.folds else role
            raise ModelError(f"{role} failed: {failure.message}")
        if run.record() is None:
            _require_training_inputs(prerequisite, run)
        return True

    def _join(self, joined: JoinedSet) -> Predictions:
        if any(_has_diverged(self.context.folder.run(fold.run)) for fold in self.job.folds):
            raise ModelError("One of the folds diverged, so some rows have no prediction.")
        return join_folds(self.context.folder, self.job, joined)

    def _train(self) -> Steps[RunRecord]:
        """Fit the model and commit the run. It counts as diverged if a prerequisite diverged."""
        _require_training_inputs(self.job, self.run)
        self.report(Progress(doing="training", step=0, steps=self.job.steps))
        record = self.job.record.model_copy(update={"steps": 0, "seconds": 0.0})
        needed = (job for job in self.job.prerequisites if job is not self.job.same_model)
        other_seed = self.job.same_model and self.context.folder.run(self.job.same_model.run)
        if any(_has_diverged(self.context.folder.run(job.run)) for job in needed):
            record.state = "diverged"
        elif other_seed and (fitted := other_seed.record()) and other_seed.weights.is_dir():
            files.link_or_copy(other_seed.checked_weights(), self.run.weights)
            record = fitted.model_copy(update={"identity": record.identity})
        else:
            yield from self.fit(record)
            record.training_time = total_timing([record.training_time, *self._earlier_timings()])
        record.finished = now()
        files.remove(self.run.path / "predictions")  # any that are there came from other weights
        self.run.commit(record)
        return record

    def _earlier_timings(self) -> Iterator[Timing | None]:
        """Yield the times of the first stage, and of the bias model's fits and predictions."""
        for job in filter(None, (self.job.parent, *self.job.bias)):
            run = self.context.folder.run(job.run)
            record = run.record()
            yield record.training_time if record else None
            for fingerprint in run.evaluated() if job is not self.job.parent else ():
                timing = run.predictions(fingerprint).facts.timing
                yield timing and Timing(parts=timing.parts)

    def save_weights(self, record: RunRecord, save: Callable[[Path], object]) -> None:
        """Let `save` fill the run's folder of weights, and note the checksums in the record."""
        with files.replacing(self.run.weights) as scratch:
            scratch.mkdir()
            save(scratch)
            record.weights = files.checksums(scratch)

    def report(self, progress: Progress) -> None:
        """Write the progress for the monitor, unless that was done a moment ago."""
        if time.monotonic() - self._reported >= REPORT_SECONDS:
            progress.machine = self.machine()
            self.scratch.report_progress(progress)
            self._reported = time.monotonic()

    def raise_if_stopped(self) -> None:
        if self.context.stop.is_set():
            raise StoppedError


def runner_for(job: Job, context: WorkerContext) -> Runner:
    runner: Runner = resolve_name(job.recipe.runner)(job, context)
    return runner


def finish(steps: Steps[T], after_each: Callable[[], None] = lambda: None) -> T:
    """Run a generator of steps to its end, and return its result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
        after_each()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions(*packages: str) -> dict[str, str]:
    """Return the versions of Python, seedwise and these packages, for a run's record."""
    known = {"python": platform.python_version(), "seedwise": __version__}
    return known | {name: version(name) for name in packages}


def _require_training_inputs(job: Job, run: RunFolder) -> None:
    """Raise if the job has no training inputs, since its run was deleted after planning."""
    if not job.trains:
        raise StoreError(
            f"{run.path} was deleted while this command was running. Run the study again."
        )


def _has_diverged(run: RunFolder) -> bool:
    record = run.record()
    return record is not None and record.state == "diverged"
