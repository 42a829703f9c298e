"""Does the jobs of `embeddings`. The encoder is loaded only if the cache lacks a text."""

import gc
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seedwise.backends.estimator import Weights
from seedwise.backends.linear.embedding_cache import EmbeddingCache, NewEmbeddings
from seedwise.backends.linear.embeddings_backend import EncoderInputs
from seedwise.backends.linear.fitted import embedding_features
from seedwise.backends.linear.regression import Features
from seedwise.backends.linear.runner import LinearRunner
from seedwise.backends.text_cache import read_rows
from seedwise.data.pairs import PAIR, SINGLE
from seedwise.errors import ModelError
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Steps, WorkerContext, versions
from seedwise.models.hub.file_sizes import checkpoint_bytes
from seedwise.spec.linear_recipes import EmbeddingsRecipe
from seedwise.store.records import EmbeddingFacts, Progress, RunRecord
from seedwise.store.run_folder import Predictions
from seedwise.store.timings import total_timing
from seedwise.wording import count, duration

if TYPE_CHECKING:
    from seedwise.models.exported.onnx_encoder import OnnxEncoder
    from seedwise.models.sentence_encoder import SentenceEncoder


def _texts(rows: pd.DataFrame) -> Iterator[str]:
    return chain.from_iterable(rows[name].tolist() for name in (*PAIR, *SINGLE) if name in rows)


class EmbeddingsRunner(LinearRunner):
    rows_times_classes_to_choose = 1_000_000

    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        assert isinstance(job.recipe, EmbeddingsRecipe)
        self._recipe, self._inputs = job.recipe, EncoderInputs.model_validate(job.inputs["encoder"])
        if self._inputs.cache not in context.loaded:
            context.loaded[self._inputs.cache] = EmbeddingCache(self._inputs.cache)
        self._cache: EmbeddingCache = context.loaded[self._inputs.cache]
        self._new_texts, self._new_seconds = 0, 0.0

    def fit(self, record: RunRecord) -> Iterator[None]:
        rows = read_rows(self.job.inputs["train"])
        yield from self._fill_cache(rows)
        yield from super().fit(record)
        texts = dict.fromkeys(_texts(rows))
        by_file = {entry.file: entry.machine for entry in self._cache.find(texts)}
        machines = {machine.model_dump_json(): machine for machine in by_file.values()}
        embedding = self._cache.timing(texts)
        record.embedding = EmbeddingFacts(seconds=embedding.seconds, machines=[*machines.values()])
        record.training_time = total_timing([embedding, record.training_time])
        record.truncated = self._truncated_rows(rows)
        record.versions |= versions("sentence-transformers", "torch", "transformers")

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        rows = read_rows(prepared.path)
        yield from self._fill_cache(rows)
        predictions = yield from super().predict(prepared)
        # A text counts each time that it occurs, since a new row would not be in the cache.
        facts, embedding = predictions.facts, self._cache.timing(_texts(rows))
        facts.timing = total_timing([embedding, facts.timing])
        facts.truncated = self._truncated_rows(rows)
        return predictions

    def model_bytes(self) -> int | None:
        stored = super().model_bytes()
        if stored is None or self.job.record.export:  # an export's files include the encoder
            return stored
        return stored + checkpoint_bytes(self._inputs.folder)

    def closing_notes(self) -> list[str]:
        if not self._new_texts:
            return []
        return [f"Embedded {count(self._new_texts, 'text')} in {duration(self._new_seconds)}."]

    def features(self, weights: Weights, texts: pd.DataFrame) -> Features:
        with self.stopwatch.paused():
            vectors = self._cache.vectors(self._cache.find(_texts(texts)))
        return embedding_features(vectors, texts.shape[1])

    def _fill_cache(self, rows: pd.DataFrame) -> Iterator[None]:
        further, self._inputs.further_rows = self._inputs.further_rows, []
        tables: Iterable[pd.DataFrame] = chain([rows], map(read_rows, further))
        texts = chain.from_iterable(map(_texts, tables))
        for done, total in self._cache.fill(texts, self._embed):
            self.raise_if_stopped()
            self.report(Progress(doing="embedding texts", step=done, steps=total))
            yield

    def _truncated_rows(self, rows: pd.DataFrame) -> int:
        entries = self._cache.find(_texts(rows))
        is_truncated = np.reshape([entry.is_truncated for entry in entries], (-1, len(rows)))
        return int(is_truncated.any(0).sum())

    def _embed(self, texts: list[str]) -> NewEmbeddings:
        from seedwise.training.timing import inference_stopwatch

        encoder, stopwatch = self._load_encoder(), inference_stopwatch(self.context.device)
        machine = encoder.use_threads(self.threads)
        with stopwatch.running():
            vectors, is_truncated = encoder.embed(texts)
        seconds = stopwatch.seconds
        if not np.isfinite(vectors).all():
            raise ModelError(
                f"{self._recipe.pretrained} gave embeddings that are not finite numbers. "
                "Download or copy it again, or choose another encoder."
            )
        self._new_texts += len(texts)
        self._new_seconds += seconds
        return NewEmbeddings(vectors, is_truncated, seconds, machine)

    def _load_encoder(self) -> "SentenceEncoder | OnnxEncoder":
        """Return the encoder. It takes the place of any other model that the worker has kept."""
        if export := self.job.record.export:
            from seedwise.models.exported.onnx_encoder import OnnxEncoder
        else:
            from seedwise.models.sentence_encoder import SentenceEncoder

        key, loaded = ("encoder", self._inputs.cache), self.context.loaded
        if key not in loaded:
            loaded.clear()
            loaded[self._inputs.cache] = self._cache
            if gc.get_freeze_count():  # a worker, whose collection after each run would walk
                gc.collect()  # all that has just been imported
                gc.freeze()
            prefix, max_length = self._recipe.prefix or "", self._recipe.max_length
            folder = self._inputs.folder
            loaded[key] = (
                OnnxEncoder(folder, prefix, max_length, self.threads, export.precision)
                if export
                else SentenceEncoder(folder, self.context.device, prefix, max_length)
            )
        encoder: SentenceEncoder | OnnxEncoder = loaded[key]
        return encoder
