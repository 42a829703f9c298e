"""Scores one template of a zero-shot model. The model stays loaded for the worker's next job."""

import gc
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from seedwise.backends.network.runner import torch_versions
from seedwise.backends.text_cache import read_rows
from seedwise.backends.untrained_runner import UntrainedRunner
from seedwise.backends.zero_shot.methods import as_classifier
from seedwise.backends.zero_shot.scorers import ClassScorer, NliScorer, SimilarityScorer
from seedwise.errors import ModelError
from seedwise.jobs import resources
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Steps, WorkerContext, versions
from seedwise.jobs.signals import StoppedError
from seedwise.models.hub.file_sizes import checkpoint_bytes
from seedwise.spec.zero_shot_recipe import ZeroShotRecipe
from seedwise.store.records import EvaluationFacts, Machine, Progress
from seedwise.store.run_folder import Predictions
from seedwise.store.timings import Timing
from seedwise.training.engine import Engine

_SAVE_SECONDS = 30.0  # the scores so far are small, so they are saved more often than a checkpoint


class ZeroShotRunner(UntrainedRunner):
    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        assert isinstance(job.recipe, ZeroShotRecipe) and job.record.templating is not None
        self._recipe, self._templating = job.recipe, job.record.templating
        self._engine = self._choose_engine()
        self.path = self._engine.path
        self._rows_done = 0  # of the whole job

    def _choose_engine(self) -> Engine:
        job, context = self.job, self.context
        if self._recipe.method == "similarity":
            return Engine(torch.device(context.device), "plain", "float32")
        # Jobs without graphs never run side by side, so they can share one loaded model.
        limit = context.path_limits.get(str(job.self_check))
        limit = limit and limit.at_most("eager", "scoring uses no graphs")
        recipe, tokenizer = as_classifier(self._recipe), Path(job.inputs["tokenizer"])
        engine = Engine.choose(recipe, tokenizer, context.compute, context.device, limit)
        return replace(engine, triton=False)  # our Triton kernels are only for training

    @cached_property
    def _scorer(self) -> ClassScorer:
        """The job's model. Loading it unloads any earlier model."""
        loaded = self.context.loaded
        key = repr(self.job.record.identity["settings"]), self._engine
        if key not in loaded:
            loaded.clear()
            gc.collect()
            kind = NliScorer if self._recipe.method == "nli" else SimilarityScorer
            loaded[key] = kind(self.job, self._engine)
        scorer: ClassScorer = loaded[key]
        return scorer

    def set_up(self) -> None:
        torch.set_num_threads(resources.threads_for(self.job, self.context.compute))

    def machine(self) -> Machine:
        return self._engine.machine()

    def versions(self) -> dict[str, str]:
        is_encoder = self._recipe.method == "similarity"
        return torch_versions() | (versions("sentence-transformers") if is_encoder else {})

    def model_bytes(self) -> int:
        return checkpoint_bytes(Path(self.job.inputs["folder"]))

    def preparation_time(self) -> Timing:
        seconds = self._scorer.class_seconds
        return self.machine().timing(seconds) if seconds else Timing()

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        class_list, scorer = self._templating.class_list_for(prepared.labels), self._scorer
        sentences, texts = self._templating.sentences(class_list), read_rows(prepared.path)["text"]
        size, columns = scorer.chunk_rows(len(sentences)), [f"p_{c}" for c in class_list.classes]
        fresh = EvaluationFacts(labels=class_list.classes, machine=self.machine(), truncated=0)
        chunks, facts = self.saved_chunks(prepared, size, columns, fresh)
        began = time.monotonic()
        last_saved, first_row = began, len(chunks) * size
        save_seconds = min(_SAVE_SECONDS, 60 * self.context.compute.checkpoint_minutes)
        for start in range(first_row, len(texts), size):
            chunk = texts.iloc[start : start + size].tolist()
            logits = np.empty((len(chunk), len(sentences)), np.float32)
            try:
                for part in scorer.score(chunk, sentences, logits, prepared.path.parent):
                    done = start + part.rows
                    pace = (time.monotonic() - began) / (done - first_row) if part.rows else None
                    self._report_rows(prepared, done, pace)
                    self.raise_if_stopped()
                    yield
            except StoppedError:
                self.save_chunks(prepared, chunks, columns, facts)
                raise
            chunks.append(_probabilities(logits, prepared))
            facts.truncated = (facts.truncated or 0) + part.truncated
            timing = self.machine().timing(part.seconds, len(chunk))
            facts.timing = (facts.timing or Timing()) + timing
            if time.monotonic() - last_saved >= save_seconds:
                self.save_chunks(prepared, chunks, columns, facts)
                last_saved = time.monotonic()
        self._rows_done += len(texts)
        facts.unknown_words = scorer.unknown_share(texts.tolist())
        probabilities = np.concatenate(chunks)
        return Predictions(probabilities.argmax(1).astype(np.int16), probabilities, facts)

    def _report_rows(self, prepared: PreparedSet, rows: float, pace: float | None) -> None:
        step, doing = self._rows_done + int(rows), f"scoring {prepared.on}"
        self.report(Progress(doing=doing, step=step, steps=self.job.steps, seconds_per_step=pace))


def _probabilities(logits: NDArray[np.float32], prepared: PreparedSet) -> NDArray[np.float32]:
    if not np.isfinite(logits).all():
        raise ModelError(
            f"The model's outputs on {prepared.on} are not finite numbers. Set precision = "
            '"float32", or choose another checkpoint.'
        )
    return np.asarray(softmax(logits, axis=1), np.float32)
