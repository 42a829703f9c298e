"""The backend of every `Estimator`: it hands rows to `fit` and `predict`, and checks the result."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_limits

from seedwise.backends.estimator import Estimator
from seedwise.backends.text_cache import TextCache, read_rows
from seedwise.data.pairs import PairSet, text_columns
from seedwise.errors import ModelError, SpecError
from seedwise.jobs import resources
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Runner, Steps, WorkerContext, versions
from seedwise.planning.conditions import Need, Scoring
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained import TrainedBackend, TrainedCondition
from seedwise.planning.training_rows import labelled
from seedwise.processor import processor_name
from seedwise.spec.recipe import Recipe, recipe_of
from seedwise.store.folder import Folder
from seedwise.store.records import EvaluationFacts, Machine, Progress, RunRecord
from seedwise.store.run_folder import Predictions

_WEIGHTS = "model.safetensors"
_CHUNK = 8192  # rows that are predicted at once


class FitInputs(BaseModel):
    train: Path
    validation: Path | None
    seed: int


def _columns(recipe: Recipe, pairs: PairSet) -> tuple[str, ...]:
    return () if recipe.is_baseline else text_columns(pairs.rows)


class EstimatorBackend(TrainedBackend):
    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> TrainedCondition:
        rows = condition.rows
        if not condition.recipe.is_baseline and not rows.rows["label"].isin(rows.labels).all():
            raise SpecError(
                f"Training on {rows.on} mixes non-entailment rows with three-way ones, and this "
                'model needs one class a row. Set non_entailment to "neutral", "contradiction" or '
                '"drop".'
            )
        return condition

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        cache, jobs = TextCache(resolver.folder.cache), []
        for need in needs:
            condition, streams = need.condition, need.planned.run.streams
            assert isinstance(condition, TrainedCondition) and streams is not None
            columns = _columns(condition.recipe, condition.rows)
            job = need.job(evaluate=[cache.prepare(pairs, columns) for pairs in need.sets.values()])
            if need.trains:
                validation = condition.validation if condition.recipe.uses_validation else None
                paths = [
                    pairs and cache.prepare(labelled(pairs), [*columns, "label"]).path
                    for pairs in (condition.rows, validation)
                ]
                job.inputs = {"train": paths[0], "validation": paths[1], "seed": streams.head}
            jobs.append(job)
        return jobs

    def prepare_scoring(
        self, folder: Folder, cache: Path, scorings: Sequence[Scoring]
    ) -> list[Job]:
        texts, jobs = TextCache(cache), []
        for scoring in scorings:
            recipe = recipe_of(scoring.record.settings)
            sets = [texts.prepare(pairs, _columns(recipe, pairs)) for pairs in scoring.sets]
            jobs.append(scoring.job(evaluate=sets))
        return jobs

    def runner(self, job: Job, context: WorkerContext) -> Runner:
        return EstimatorRunner(job, context)


class EstimatorRunner(Runner):
    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        assert isinstance(job.recipe, Estimator)
        self._estimator, self._threads = job.recipe, resources.threads_for(job, context.compute)

    def fit(self, record: RunRecord) -> Iterator[None]:
        inputs, began = FitInputs.model_validate(self.job.inputs), time.monotonic()
        train = read_rows(inputs.train)
        validation = read_rows(inputs.validation) if inputs.validation else None
        with threadpool_limits(self._threads):
            fitted = self._estimator.fit(train, validation, record.labels, inputs.seed)
        # safetensors would store a transposed array's memory as if it were not transposed.
        weights = {name: np.array(array, order="C") for name, array in fitted.items()}
        record.seconds, record.versions = time.monotonic() - began, versions("numpy")
        record.parameters, record.embedding_parameters = 0, 0
        if not self._estimator.is_baseline:
            record.parameters = sum(array.size for array in weights.values())
            precision = str(np.result_type(np.float32, *weights.values()))
            facts = {"hardware": processor_name(), "device": "cpu", "path": "estimator"}
            record.machines = [Machine(**facts, precision=precision, threads=self._threads)]
        self.save_weights(record, lambda folder: save_file(weights, folder / _WEIGHTS))
        yield

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        weights = load_file(self.run.checked_weights() / _WEIGHTS)
        rows, began, parts = read_rows(prepared.path), time.monotonic(), []
        for start in range(0, len(rows), _CHUNK):
            self.raise_if_stopped()
            self.report(Progress(doing=f"scoring {prepared.on}", step=start, steps=len(rows)))
            chunk = rows.iloc[start : start + _CHUNK].reset_index(drop=True)
            with threadpool_limits(self._threads):
                part = np.asarray(self._estimator.predict(weights, chunk), np.float32)
            self._require_probabilities(part, len(chunk), prepared)
            parts.append(part)
            yield
        probabilities = np.concatenate(parts)
        facts = EvaluationFacts(labels=self.job.record.labels, seconds=time.monotonic() - began)
        return Predictions(probabilities.argmax(1).astype(np.int16), probabilities, facts)

    def _require_probabilities(
        self, output: NDArray[np.float32], rows: int, prepared: PreparedSet
    ) -> None:
        subject = f"On {prepared.on}, {type(self._estimator).__name__}.predict returned"
        if output.shape != (shape := (rows, len(self.job.record.labels))):
            raise ModelError(f"{subject} the shape {output.shape}, and not {shape}.")
        if not ((output >= 0).all() and np.allclose(output.sum(1), 1, atol=1e-3)):
            raise ModelError(f"{subject} rows that are not probabilities with a sum of 1.")
