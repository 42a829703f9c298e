"""Prompted runs that an endpoint answers. They stay in this process, and so does the key."""

import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from threading import Event

from seedwise.errors import ModelError, SeedwiseError
from seedwise.executors.progress import Monitor
from seedwise.executors.served_names import ServedNames
from seedwise.jobs import prompted
from seedwise.jobs.job import REPORT_SECONDS, Job, Outcome, PreparedSet, record_failure
from seedwise.jobs.signals import StoppedError
from seedwise.models.prompted import layout, reading
from seedwise.models.prompted.client import Client, EndpointError, RecipeError, RequestError
from seedwise.models.prompted.served_answers import ServedAnswers
from seedwise.spec.prompts import Prompt
from seedwise.store import replies
from seedwise.store.folder import Folder
from seedwise.store.prompt_records import Reply
from seedwise.store.records import Progress
from seedwise.store.run_folder import RunFolder
from seedwise.version import __version__

_MOST_UNANSWERED = 100  # rows from the first on; if none is answered, no more are paid for
_WITHOUT_FIELD = {
    "logprobs": "The endpoint refused `logprobs`, so its answers have no probabilities.",
    "temperature": (
        "The endpoint refused `temperature` 0 and used its default, so asking again may give "
        "other answers."
    ),
}


class _NoAnswerError(ModelError):
    """No reply of a run, nor any finished run of its model, has an answer."""


@dataclass
class _Model:
    """What the runs of one model share during a command."""

    client: Client
    runs: list[RunFolder]  # all its current runs, also those that are finished
    served_names: ServedNames
    failed_run: str | None = None  # the name of a run whose failure the others would repeat
    noted: set[str] = field(default_factory=set)  # the subjects of the notes printed so far

    @property
    def has_answered(self) -> bool:
        """If so, a prompt that gets no answer is scored too. Its absence would raise the mean."""
        return any(run.record() for run in self.runs)

    def not_yet_noted(self, notes: dict[str, str]) -> list[str]:
        new = [text for subject, text in notes.items() if subject not in self.noted]
        self.noted.update(notes)
        return new


def execute(folder: Folder, jobs: Sequence[Job], monitor: Monitor, stop: Event) -> None:
    """One run at a time, so that `concurrency` bounds all that an endpoint gets."""
    failed_runs: dict[object, str] = {}  # by endpoint
    with ExitStack() as stack:
        waiting = deque((*pair, True) for pair in _with_models(folder, jobs, stop, stack))
        while waiting and not stop.is_set():
            job, model, is_first_try = waiting.popleft()
            endpoint = job.recipe.endpoint, job.recipe.served_model, job.recipe.api_key_env
            if failed := failed_runs.get(endpoint) or model.failed_run:
                outcome = record_failure(folder, job, f"It was not asked, since {failed} failed.")
                monitor.ended(outcome)
                continue
            run = folder.run(job.run)
            try:
                notes = model.not_yet_noted(_bring_up_to_date(run, job, model, monitor, stop))
                outcome = Outcome(run=job.run, state="done", notes=[*_usage(run, job), *notes])
            except StoppedError:
                outcome = Outcome(run=job.run, state="interrupted")
            except SeedwiseError as error:
                if isinstance(error, _NoAnswerError) and is_first_try:
                    waiting.append((job, model, False))  # another prompt may get answers by then
                    continue
                if isinstance(error, EndpointError):
                    failed_runs[endpoint] = job.name
                elif isinstance(error, RecipeError):
                    model.failed_run = job.name
                kept = " Its replies so far are kept." if run.replies.exists() else ""
                outcome = record_failure(folder, job, f"{error}{kept}")
            monitor.ended(outcome)


def _with_models(
    folder: Folder, jobs: Sequence[Job], stop: Event, stack: ExitStack
) -> Iterator[tuple[Job, _Model]]:
    entries = [entry for entry in folder.catalog().runs if entry.condition.origin == "prompted"]
    models: dict[tuple[str, str], _Model] = {}
    for job in jobs:
        own_entries = [entry for entry in entries if entry.id == job.run]
        entry = next((entry for entry in own_entries if entry.name == job.name), None)
        # Another command may have taken the run out of the catalog meanwhile.
        key = (entry.condition.model, entry.condition.recipe) if entry else (job.name, job.run)
        if key not in models:
            runs = [
                folder.run(e.id)
                for e in entries
                if e.condition.current and (e.condition.model, e.condition.recipe) == key
            ]
            client = stack.enter_context(closing(Client(job.recipe, stop)))
            models[key] = _Model(client, runs, ServedNames(folder.path, key[0], runs))
        yield job, models[key]


def _usage(run: RunFolder, job: Job) -> list[str]:
    asked = [run.predictions(prepared.fingerprint).facts.asked for prepared in job.evaluate]
    used = [n for each in asked if each for n in (each.prompt_tokens, each.completion_tokens)]
    return [] if None in used else [f"It used {sum(filter(None, used)):,} tokens."]


def _bring_up_to_date(
    run: RunFolder, job: Job, model: _Model, monitor: Monitor, stop: Event
) -> dict[str, str]:
    """Returns notes for the user, by subject."""
    while True:
        with run.claimed() as mine:
            if mine:
                run.set_failure(None)
                model.served_names.add_stored(run)  # another process may have added replies
                asker = _Asker(run, job, model, monitor, stop)
                for prepared in prompted.missing(run, job):
                    asker.score(prepared)
                return asker.notes
        monitor.say_once(f"{job.name}: another process has this run; waiting for it.")
        if stop.wait(1):
            raise StoppedError


class _Asker:
    def __init__(
        self, run: RunFolder, job: Job, model: _Model, monitor: Monitor, stop: Event
    ) -> None:
        self._run, self._job, self._model = run, job, model
        self._monitor, self._stop = monitor, stop
        self._arrived: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._done, self._reported = 0, 0.0  # rows of the job's earlier sets; when last told
        self.notes: dict[str, str] = {}

    def score(self, prepared: PreparedSet) -> None:
        began, (_, form) = time.monotonic(), prompted.asking(self._job, prepared)
        pairs = (pair for chunk in prompted.chunks_of(prepared) for pair in chunk)
        answers = ServedAnswers(form, (replies.request_id(form.filled(*pair)) for pair in pairs))
        for reply in replies.stored(self._run.replies):
            answers.add(reply)
        self._ask_for(answers, prepared)
        if not (answers.answered or self._model.has_answered):
            raise self._no_answer_error(answers, prepared)
        predictions = answers.predictions(time.monotonic() - began)
        versions = {"seedwise": __version__, "openai": version("openai")}
        prompted.store(self._run, self._job, prepared, predictions, versions)
        self._done += answers.done
        asked = predictions.facts.asked
        for name, note in _WITHOUT_FIELD.items():
            if asked and name in asked.dropped_fields:
                self.notes[name] = note
        if unanswered := answers.unanswered_note():
            self.notes.setdefault("unanswered", f"On {prepared.on}, {unanswered}")

    def _no_answer_error(self, answers: ServedAnswers, prepared: PreparedSet) -> ModelError:
        """If every reply was cut, `max_tokens` is too low for the model's other prompts too."""
        is_all_cut = answers.unanswered["cut"] and not answers.unanswered["other"]
        return (RecipeError if is_all_cut else _NoAnswerError)(
            f"No reply for {prepared.on} names an answer. {answers.unanswered_note()}"
        )

    def _ask_for(self, answers: ServedAnswers, prepared: PreparedSet) -> None:
        """After a failure or a stop, the requests under way are still waited for."""
        waiting, under_way, failure = self._unasked(answers, prepared), 0, None
        may_give_up = not self._model.has_answered
        while True:
            is_hopeless = may_give_up and answers.done >= _MOST_UNANSWERED and not answers.answered
            is_over = failure is not None or self._stop.is_set() or is_hopeless
            has_room = under_way < self._job.recipe.concurrency
            if has_room and not is_over and (request := next(waiting, None)):
                # A daemon, so that a second Ctrl-C need not wait for its reply.
                threading.Thread(target=self._ask, args=request, daemon=True).start()
                under_way += 1
                continue
            if not under_way:
                break
            if self._stop.is_set():
                self._monitor.say_once("Waiting for the replies under way. Ctrl-C ends at once.")
            with suppress(queue.Empty):
                arrived, under_way = self._arrived.get(timeout=0.2), under_way - 1
                if isinstance(arrived, Reply):
                    answers.add(arrived)
                else:
                    failure = failure or arrived
            self._report(prepared, answers.done)
        if answers.lacks_any and self._stop.is_set():
            raise StoppedError
        if failure is not None:
            raise failure
        if answers.lacks_any and answers.answered:  # a late reply has shown that there is hope
            self._ask_for(answers, prepared)

    def _unasked(
        self, answers: ServedAnswers, prepared: PreparedSet
    ) -> Iterator[tuple[str, layout.Messages, Prompt, str]]:
        (prompting, form), sent = prompted.asking(self._job, prepared), set()
        for pair in (pair for chunk in prompted.chunks_of(prepared) for pair in chunk):
            request = replies.request_id(form.filled(*pair))
            if answers.lacks(request) and request not in sent:
                sent.add(request)
                which = f"the pair of {prepared.on} with the hypothesis {pair[1]!r:.60}"
                which = f"the text {pair[0]!r:.60} of {prepared.on}" if form.is_single else which
                yield request, layout.as_request(prompting, form, pair), form, which

    def _ask(self, request: str, messages: layout.Messages, form: Prompt, which: str) -> None:
        try:
            reply = reading.with_answer_tokens_only(self._model.client.ask(request, messages), form)
            with self._writing:
                self._model.served_names.require_same(reply.served_as)
                replies.add(self._run.replies, reply)
            self._arrived.put(reply)
        except RequestError as error:
            cure = "If that is too long, shorten it or give the server a longer context."
            self._arrived.put(ModelError(f"For {which}, {error} {cure}"))
        except Exception as error:  # the main thread raises it
            self._arrived.put(error)

    def _report(self, prepared: PreparedSet, done: int) -> None:
        if time.monotonic() - self._reported >= REPORT_SECONDS:
            doing, steps = f"asking for {prepared.on}", self._job.steps
            self._run.report_progress(Progress(doing=doing, step=self._done + done, steps=steps))
            self._monitor.look_at([self._job])
            self._reported = time.monotonic()
