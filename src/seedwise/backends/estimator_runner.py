"""Fits a model whose weights are plain arrays, such as an `Estimator`, and checks its output."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401  # `threadpool_limits` limits only libraries that are loaded
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_limits

from seedwise.backends.estimator import Estimator, Weights
from seedwise.backends.text_cache import read_rows
from seedwise.errors import ModelError
from seedwise.jobs import resources
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Runner, Steps, WorkerContext, versions
from seedwise.processor import processor_name
from seedwise.stopwatch import Stopwatch
from seedwise.store.records import EvaluationFacts, Machine, Progress, RunRecord
from seedwise.store.run_folder import Predictions
from seedwise.wording import listing

_WEIGHTS = "model.safetensors"
_CHUNK = 8192  # rows that are predicted at once


class FitInputs(BaseModel):
    train: Path
    validation: Path | None
    seed: int


class ArrayRunner(Runner):
    """Reads the rows and stores the arrays. A subclass supplies the model, and times its work."""

    engine = "estimator"  # recorded as the machine's path
    may_wait = True  # whether the model may work outside this process's cores

    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        self.threads = resources.threads_for(job, context.compute)
        self.stopwatch = Stopwatch(self.may_wait)  # replaced for each fit and each set

    @abstractmethod
    def fit_weights(
        self, train: pd.DataFrame, validation: pd.DataFrame | None, record: RunRecord, seed: int
    ) -> Steps[Weights]:
        """Fit the model, and set `record.parameters`."""

    @abstractmethod
    def probabilities(self, weights: Weights, rows: pd.DataFrame) -> Steps[NDArray[Any]]:
        """Return the probabilities of the record's labels, as [rows, classes]."""

    def fit(self, record: RunRecord) -> Iterator[None]:
        inputs, began = FitInputs.model_validate(self.job.inputs), time.monotonic()
        train, recipe = read_rows(inputs.train), self.job.recipe
        validation = read_rows(inputs.validation) if inputs.validation else None
        record.versions, record.embedding_parameters = versions("numpy"), 0
        self.stopwatch = Stopwatch(self.may_wait)
        fitted = yield from self.fit_weights(train, validation, record, inputs.seed)
        # safetensors would store a transposed array's memory as if it were not transposed.
        weights = {name: np.array(array, order="C") for name, array in fitted.items()}
        if others := [name for name, array in weights.items() if array.dtype.kind not in "biuf"]:
            raise ModelError(
                f"{type(recipe).__name__}.fit returned {listing(others)} with values that "
                "are not numbers. Store text as an array of its UTF-8 bytes."
            )
        record.seconds = time.monotonic() - began
        machine = self._machine_for(weights)
        record.training_time = machine.timing(self.stopwatch.seconds)
        record.machines = [] if recipe.is_baseline else [machine]
        if any(np.isnan(array).any() for array in weights.values()):
            record.state = "diverged"
        else:
            self.save_weights(record, lambda folder: save_file(weights, folder / _WEIGHTS))
        yield

    def _machine_for(self, weights: Weights) -> Machine:
        precision = str(np.result_type(np.float32, *weights.values()))
        facts = {"hardware": processor_name(), "device": "cpu", "path": self.engine}
        return Machine(**facts, precision=precision, threads=self.threads)

    @cached_property
    def _saved_weights(self) -> Weights:
        return load_file(self.run.checked_weights() / _WEIGHTS)

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        weights = self._saved_weights
        rows, parts = read_rows(prepared.path), []
        yield from self.probabilities(weights, rows.head(1).copy())  # an untimed warm-up
        self.stopwatch = Stopwatch(self.may_wait)
        for start in range(0, len(rows), _CHUNK):
            self.raise_if_stopped()
            self.report(Progress(doing=f"scoring {prepared.on}", step=start, steps=len(rows)))
            chunk = rows.iloc[start : start + _CHUNK].reset_index(drop=True)
            part = np.asarray((yield from self.probabilities(weights, chunk)), np.float32)
            self._require_probabilities(part, len(chunk), prepared)
            parts.append(part)
            yield
        probabilities = np.concatenate(parts)
        timing = self._machine_for(weights).timing(self.stopwatch.seconds, len(rows))
        facts = EvaluationFacts(labels=self.job.record.labels, timing=timing)
        return Predictions(probabilities.argmax(1).astype(np.int16), probabilities, facts)

    def _require_probabilities(
        self, output: NDArray[np.float32], rows: int, prepared: PreparedSet
    ) -> None:
        subject = f"On {prepared.on}, {type(self.job.recipe).__name__}.predict returned"
        if output.shape != (shape := (rows, len(self.job.record.labels))):
            raise ModelError(f"{subject} the shape {output.shape}, and not {shape}.")
        if not ((output >= 0).all() and np.allclose(output.sum(1), 1, atol=1e-3)):
            raise ModelError(f"{subject} rows that are not probabilities with a sum of 1.")


class EstimatorRunner(ArrayRunner):
    @property
    def _estimator(self) -> Estimator:
        assert isinstance(self.job.recipe, Estimator)
        return self.job.recipe

    def fit_weights(
        self, train: pd.DataFrame, validation: pd.DataFrame | None, record: RunRecord, seed: int
    ) -> Steps[Weights]:
        yield
        with threadpool_limits(self.threads), self.stopwatch.running():
            weights = self._estimator.fit(train, validation, record.labels, seed)
        sizes = () if self._estimator.is_baseline else map(np.size, weights.values())
        record.parameters = sum(sizes)
        return weights

    def probabilities(self, weights: Weights, rows: pd.DataFrame) -> Steps[NDArray[Any]]:
        yield
        with threadpool_limits(self.threads), self.stopwatch.running():
            return self._estimator.predict(weights, rows)
