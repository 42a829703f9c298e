"""Asks an endpoint for one run's answers, several requests at a time, and stores every reply."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version

from seedwise.backends.prompted.runner import PromptedRunner, pairs_of
from seedwise.backends.prompted.served_names import ServedNames
from seedwise.errors import ModelError
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Steps, WorkerContext
from seedwise.jobs.signals import StoppedError
from seedwise.models.prompted import layout, reading
from seedwise.models.prompted.client import Client, RecipeError, RequestError
from seedwise.models.prompted.served_answers import ServedAnswers
from seedwise.spec.prompted_recipes import ServedRecipe
from seedwise.spec.prompts import Prompt
from seedwise.store import replies
from seedwise.store.prompt_records import Reply
from seedwise.store.records import Progress
from seedwise.store.run_folder import Predictions, RunFolder
from seedwise.version import __version__

_MAX_UNANSWERED = 100  # if this many rows get no answer at the start, no more are paid for
_DROPPED_FIELD_NOTES = {
    "logprobs": "The endpoint refused `logprobs`, so its answers have no probabilities.",
    "temperature": (
        "The endpoint refused `temperature` 0 and used its default, so asking again may give "
        "other answers."
    ),
}


class NoAnswerError(ModelError):
    """No reply of a run, nor any finished run of its model, has an answer."""


@dataclass
class ServedModel:
    """What the runs of one model share during a command. `context.loaded` has it, by run."""

    client: Client
    runs: list[RunFolder]  # all the model's current runs, also those that are finished
    served_names: ServedNames
    say: Callable[[str], None]
    failed_run: str | None = None  # the name of a run whose failure the others would repeat
    noted: set[str] = field(default_factory=set)  # the subjects of the notes printed so far

    @property
    def has_answered(self) -> bool:
        """Whether any run of the model has stored answers.

        If so, a prompt that gets no answer is scored too: leaving it out would raise the mean.
        """
        return any(run.record() for run in self.runs)


class ServedRunner(PromptedRunner):
    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        assert isinstance(job.recipe, ServedRecipe)
        self._recipe = job.recipe
        self._model: ServedModel = context.loaded[job.run]
        self._arrived: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._reply_count, self._last_reply = 0, 0.0  # for the current set, and when it came
        self._notes_by_subject: dict[str, str] = {}

    def set_up(self) -> None:
        self._model.served_names.add_stored(self.run)  # another process may have added replies

    def versions(self) -> dict[str, str]:
        return {"seedwise": __version__, "openai": version("openai")}

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        self._reply_count, form = 0, self.prompting.form_for(prepared.labels)
        requests = (replies.request_id(form.filled(*pair)) for pair in pairs_of(prepared))
        answers = ServedAnswers(form, requests)
        for reply in replies.stored(self.run.replies):
            answers.add(reply)
        yield from self._send_missing(answers, prepared)
        if not (answers.answered or self._model.has_answered):
            raise self._no_answer_error(answers, prepared)
        predictions = answers.predictions()
        self.rows_done += answers.done
        usage = predictions.facts.asked
        for name, note in _DROPPED_FIELD_NOTES.items():
            if usage and name in usage.dropped_fields:
                self._notes_by_subject[name] = note
        if unanswered := answers.unanswered_note():
            self._notes_by_subject.setdefault("unanswered", f"On {prepared.on}, {unanswered}")
        return predictions

    def closing_notes(self) -> list[str]:
        """The tokens that the run used, and the notes that no other run of the model has given."""
        usages = [self.run.predictions(p.fingerprint).facts.asked for p in self.job.evaluate]
        tokens = [
            n for usage in usages if usage for n in (usage.prompt_tokens, usage.completion_tokens)
        ]
        notes = [] if None in tokens else [f"The run used {sum(filter(None, tokens)):,} tokens."]
        notes += [
            text for key, text in self._notes_by_subject.items() if key not in self._model.noted
        ]
        self._model.noted.update(self._notes_by_subject)
        return notes

    def _no_answer_error(self, answers: ServedAnswers, prepared: PreparedSet) -> ModelError:
        """The error for a set with no answer. If every reply was cut, other prompts fail too."""
        is_all_cut = answers.unanswered["cut"] and not answers.unanswered["other"]
        return (RecipeError if is_all_cut else NoAnswerError)(
            f"No reply for {prepared.on} names an answer. {answers.unanswered_note()}"
        )

    def _send_missing(self, answers: ServedAnswers, prepared: PreparedSet) -> Iterator[None]:
        """Send the missing requests. After a failure or a stop, wait for those under way."""
        waiting, under_way, failure = self._unsent_requests(answers, prepared), 0, None
        may_give_up = not self._model.has_answered
        while True:
            is_hopeless = may_give_up and answers.done >= _MAX_UNANSWERED and not answers.answered
            must_stop = failure is not None or self.context.stop.is_set() or is_hopeless
            can_send_more = under_way < self._recipe.concurrency
            if can_send_more and not must_stop and (request := next(waiting, None)):
                # A daemon, so that a second Ctrl-C need not wait for its reply.
                threading.Thread(target=self._send_and_store, args=request, daemon=True).start()
                under_way += 1
                continue
            if not under_way:
                break
            if self.context.stop.is_set():
                self._model.say(
                    "Waiting for the replies to requests that were already sent. Press Ctrl-C to "
                    "stop at once."
                )
            with suppress(queue.Empty):
                arrived, under_way = self._arrived.get(timeout=0.2), under_way - 1
                if isinstance(arrived, Reply):
                    answers.add(arrived)
                else:
                    failure = failure or arrived
            doing, done = f"sending requests for {prepared.on}", self.rows_done + answers.done
            self.report(Progress(doing=doing, step=done, steps=self.job.steps))
            yield
        if answers.lacks_any and self.context.stop.is_set():
            raise StoppedError
        if failure is not None:
            raise failure
        if answers.lacks_any and answers.answered:  # an answer arrived after giving up
            yield from self._send_missing(answers, prepared)

    def _unsent_requests(
        self, answers: ServedAnswers, prepared: PreparedSet
    ) -> Iterator[tuple[str, layout.Messages, Prompt, str]]:
        form, sent = self.prompting.form_for(prepared.labels), set()
        for pair in pairs_of(prepared):
            request = replies.request_id(form.filled(*pair))
            if answers.lacks(request) and request not in sent:
                sent.add(request)
                subject = f"the pair of {prepared.on} with the hypothesis {pair[1]!r:.60}"
                subject = (
                    f"the text {pair[0]!r:.60} of {prepared.on}" if form.is_single else subject
                )
                yield request, layout.as_request(self.prompting, form, pair), form, subject

    def _send_and_store(
        self, request: str, messages: layout.Messages, form: Prompt, subject: str
    ) -> None:
        try:
            reply = reading.with_answer_tokens_only(self._model.client.ask(request, messages), form)
            with self._writing:
                self._model.served_names.require_same(reply.served_as)
                self._note_time(reply)
                replies.add(self.run.replies, reply)
            self._arrived.put(reply)
        except RequestError as error:
            advice = "If that row is too long, shorten it or give the server a longer context."
            self._arrived.put(ModelError(f"For {subject}, {error} {advice}"))
        except Exception as error:  # the main thread raises it
            self._arrived.put(error)

    def _note_time(self, reply: Reply) -> None:
        """Give the reply its share of the elapsed time, which stays with it if it is reused."""
        now, concurrency = time.perf_counter(), self._recipe.concurrency
        if self._reply_count >= concurrency:
            reply.seconds, reply.concurrency = now - self._last_reply, concurrency
        self._reply_count, self._last_reply = self._reply_count + 1, now
