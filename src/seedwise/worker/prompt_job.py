"""Does one prompted job with a local model, which stays loaded for the worker's next job."""

import gc
import time
from collections.abc import Generator, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from seedwise.errors import StoreError
from seedwise.jobs import prompted, resources
from seedwise.jobs.job import REPORT_SECONDS, Job, Outcome, PreparedSet
from seedwise.jobs.signals import StoppedError
from seedwise.models.prompted.questions import EncodedQuestion, PromptTokenizer
from seedwise.store import files
from seedwise.store.prompt_records import LOW_ANSWER_MASS, AnswerMass
from seedwise.store.records import EvaluationFacts, Progress
from seedwise.store.run_folder import Predictions
from seedwise.training.inference import assembled
from seedwise.training.prompting import Prompter
from seedwise.worker.run_job import WorkerContext, versions


def _loaded(job: Job, context: WorkerContext) -> tuple[PromptTokenizer, Prompter]:
    recipe, compute = job.recipe, job.under(context.compute)
    key = job.start, job.tokenizer_folder, recipe.precision, recipe.max_length, compute.engine
    if key not in context.language_models:
        assert job.start is not None
        context.language_models.clear()
        gc.collect()
        context.language_models[key] = (
            PromptTokenizer(str(recipe.pretrained), job.tokenizer_folder, recipe.max_length),
            Prompter(job.start, recipe, compute, context.device),
        )
    tokenizer, prompter = context.language_models[key]
    return tokenizer, prompter


def answers(job: Job, context: WorkerContext) -> tuple[NDArray[np.float32], int]:
    """[pairs, the job's labels] for its one set, and how many pairs were cut. Stores nothing."""
    (tokenizer, prompter), parts, cut = _loaded(job, context), [], 0
    prompting, _ = prompted.asking(job, job.evaluate[0])
    for pairs in prompted.chunks_of(job.evaluate[0]):
        questions = tokenizer.questions(prompting, prompting.forms[0], pairs)
        parts.append(assembled(list(prompter.probabilities_in_parts(questions)))[:, :-1])
        cut += sum(question.is_cut for question in questions)
    return np.concatenate(parts), cut


class PromptRunner:
    path = "plain"  # to the scheduler: it has the device to itself, and nothing to step down to

    def __init__(self, job: Job, context: WorkerContext) -> None:
        self._job, self._context, self._run = job, context, context.folder.run(job.run)
        self._done, self._reported = 0, 0.0  # rows of the job, and when that was last told

    def steps(self) -> Generator[None, None, Outcome]:
        with self._run.claimed() as mine:
            if not mine:
                return Outcome(run=self._job.run, state="busy")
            self._run.set_failure(None)
            torch.set_num_threads(resources.threads_for(self._job, self._context.compute))
            for prepared in prompted.missing(self._run, self._job):
                yield from self._score(prepared)
        return Outcome(run=self._job.run, state="done")

    def _score(self, prepared: PreparedSet) -> Iterator[None]:
        tokenizer, prompter = _loaded(self._job, self._context)
        prompting, form = prompted.asking(self._job, prepared)
        facts = EvaluationFacts(labels=form.classes, machine=prompter.engine.machine())
        parts, facts = self._resumed(prepared, facts)
        before, began = facts.seconds or 0.0, time.monotonic()
        saved = began
        for number, pairs in enumerate(prompted.chunks_of(prepared)):
            if number == len(parts):
                questions = tokenizer.questions(prompting, form, pairs)
                try:
                    parts.append((yield from self._reporting(prompter, questions, prepared)))
                except StoppedError:
                    self._keep(prepared, parts, facts)
                    raise
                facts.truncated = (facts.truncated or 0) + sum(each.is_cut for each in questions)
                now = time.monotonic()
                facts.seconds = before + now - began
                if now - saved >= 60 * self._context.compute.checkpoint_minutes:
                    self._keep(prepared, parts, facts)
                    saved = now
            self._done += len(pairs)
        every_pair = (pair for pairs in prompted.chunks_of(prepared) for pair in pairs)
        facts.unknown_words = tokenizer.unknown_share(every_pair)
        scored = np.concatenate(parts)
        probabilities, mass = scored[:, :-1], scored[:, -1]
        facts.answer_mass = AnswerMass(
            median=float(np.median(mass)), low_rows=int((mass < LOW_ANSWER_MASS).sum())
        )
        codes = probabilities.argmax(1).astype(np.int16)
        predictions = Predictions(codes, probabilities, facts, mass)
        prompted.store(self._run, self._job, prepared, predictions, versions())
        files.remove(self._run.scored)

    def _reporting(
        self, prompter: Prompter, questions: list[EncodedQuestion], prepared: PreparedSet
    ) -> Generator[None, None, NDArray[np.float32]]:
        parts, done = [], 0
        for part in prompter.probabilities_in_parts(questions):
            parts.append(part)
            done += len(part[0])
            if (now := time.monotonic()) - self._reported >= REPORT_SECONDS:
                progress = Progress(
                    doing=f"scoring {prepared.on}",
                    step=self._done + done,
                    steps=self._job.steps,
                    machine=prompter.engine.machine(),
                )
                self._run.report_progress(progress)
                self._reported = now
            if self._context.stop.is_set():
                raise StoppedError
            yield
        return assembled(parts)

    def _keep(
        self, prepared: PreparedSet, parts: list[NDArray[np.float32]], facts: EvaluationFacts
    ) -> None:
        """Whole chunks only, so that a run that goes on makes the same batches and bits."""
        if parts:
            table = pa.table(list(np.concatenate(parts).T), names=_columns(facts))
            kept = {"set": prepared.fingerprint, "facts": facts.model_dump(mode="json")}
            files.write_parquet(self._run.scored, table, kept)

    def _resumed(
        self, prepared: PreparedSet, fresh: EvaluationFacts
    ) -> tuple[list[NDArray[np.float32]], EvaluationFacts]:
        """The chunks that this kind of machine has scored before, if they are sound."""
        with suppress(StoreError, KeyError, ValueError):
            table, kept = files.read_parquet(self._run.scored, "")
            facts = EvaluationFacts.model_validate(kept["facts"])
            if kept["set"] == prepared.fingerprint and facts.machine == fresh.machine:
                rows = np.stack([table[name].to_numpy() for name in _columns(fresh)], axis=1)
                return np.split(rows, range(prompted.CHUNK, len(rows), prompted.CHUNK)), facts
        return [], fresh


def _columns(facts: EvaluationFacts) -> list[str]:
    """The names for the columns that `Prompter.probabilities_in_parts` gives."""
    return [*(f"p_{label}" for label in facts.labels), "answer_mass"]
