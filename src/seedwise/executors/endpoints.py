"""Prompted runs that an endpoint answers. They stay in this process, and so does the key."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from importlib.metadata import version
from threading import Event

from seedwise.errors import ModelError, SeedwiseError
from seedwise.executors.progress import Monitor
from seedwise.jobs import prompted
from seedwise.jobs.job import REPORT_SECONDS, Job, Outcome, PreparedSet, record_failure
from seedwise.jobs.signals import StoppedError
from seedwise.models.prompted import layout
from seedwise.models.prompted.client import Client, EndpointError, RequestError
from seedwise.models.prompted.served_answers import ServedAnswers
from seedwise.store import replies
from seedwise.store.folder import Folder
from seedwise.store.records import Progress, Reply
from seedwise.store.run_folder import RunFolder
from seedwise.version import __version__

_UNREADABLE = 100  # replies in a row, from the first, after which no more are paid for


def execute(folder: Folder, jobs: Sequence[Job], monitor: Monitor, stop: Event) -> None:
    """One run at a time, so that `concurrency` bounds all that an endpoint gets."""
    down: dict[object, str] = {}
    for job in jobs:
        served = job.recipe.endpoint, job.recipe.served_model, job.recipe.api_key_env
        if stop.is_set():
            return
        if served in down:
            outcome = record_failure(folder, job, f"It was not asked, since {down[served]} failed.")
            monitor.ended(outcome)
            continue
        try:
            _bring_up_to_date(folder.run(job.run), job, monitor, stop)
            outcome = Outcome(run=job.run, state="done", notes=_usage(folder.run(job.run), job))
        except StoppedError:
            outcome = Outcome(run=job.run, state="interrupted")
        except SeedwiseError as error:
            if isinstance(error, EndpointError):
                down[served] = job.name
            kept = " Its replies so far are kept." if folder.run(job.run).replies.exists() else ""
            outcome = record_failure(folder, job, f"{error}{kept}")
        monitor.ended(outcome)


def _usage(run: RunFolder, job: Job) -> list[str]:
    asked = [run.predictions(prepared.fingerprint).facts.asked for prepared in job.evaluate]
    used = [n for each in asked if each for n in (each.prompt_tokens, each.completion_tokens)]
    return [] if None in used else [f"It used {sum(filter(None, used)):,} tokens."]


def _bring_up_to_date(run: RunFolder, job: Job, monitor: Monitor, stop: Event) -> None:
    while True:
        with run.claimed() as mine:
            if mine:
                run.set_failure(None)
                with closing(Client(job.recipe)) as client:
                    asker = _Asker(run, job, client, monitor, stop)
                    for prepared in prompted.missing(run, job):
                        asker.score(prepared)
                return
        monitor.say_once(f"{job.name}: another process has this run; waiting for it.")
        if stop.wait(1):
            raise StoppedError


class _Asker:
    def __init__(
        self, run: RunFolder, job: Job, client: Client, monitor: Monitor, stop: Event
    ) -> None:
        self._run, self._job, self._client = run, job, client
        self._monitor, self._stop = monitor, stop
        self._arrived: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._done, self._reported = 0, 0.0  # rows of the job's earlier sets; when last told

    def score(self, prepared: PreparedSet) -> None:
        began, (_, form) = time.monotonic(), prompted.asking(self._job, prepared)
        pairs = (pair for chunk in prompted.chunks_of(prepared) for pair in chunk)
        answers = ServedAnswers(form, (replies.request_id(form.filled(*pair)) for pair in pairs))
        for reply in replies.stored(self._run.replies):
            answers.add(reply)
        self._ask_for(answers, prepared)
        if not answers.answered:
            raise ModelError(
                f"No reply for {prepared.on} names an answer; one is {answers.unreadable!r:.80}. "
                "Reword the prompt, or raise `max_tokens` if the model reasons first."
            )
        found = answers.predictions(time.monotonic() - began)
        versions = {"seedwise": __version__, "openai": version("openai")}
        prompted.store(self._run, self._job, prepared, found, versions)
        self._done += answers.done

    def _ask_for(self, answers: ServedAnswers, prepared: PreparedSet) -> None:
        """After a failure or a stop, the requests under way are still waited for."""
        waiting, under_way, failure = self._unasked(answers, prepared), 0, None
        while True:
            is_hopeless = answers.done >= _UNREADABLE and not answers.answered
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
    ) -> Iterator[tuple[str, layout.Messages, str]]:
        (prompting, form), sent = prompted.asking(self._job, prepared), set()
        for pair in (pair for chunk in prompted.chunks_of(prepared) for pair in chunk):
            request = replies.request_id(form.filled(*pair))
            if answers.lacks(request) and request not in sent:
                sent.add(request)
                which = f"the pair of {prepared.on} with the hypothesis {pair[1]!r:.60}"
                which = f"the text {pair[0]!r:.60} of {prepared.on}" if form.is_single else which
                yield request, layout.as_request(prompting, form, pair), which

    def _ask(self, request: str, messages: layout.Messages, which: str) -> None:
        try:
            reply = self._client.ask(request, messages)
            with self._writing:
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
