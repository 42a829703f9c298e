"""One set's predictions, gathered from an endpoint's replies in whatever order they come."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

import numpy as np

from seedwise.models.prompted.reading import read
from seedwise.models.prompted.stated_answer import without_reasoning
from seedwise.spec.prompts import Prompt
from seedwise.store.prompt_records import EndpointUsage, Reply
from seedwise.store.records import EvaluationFacts
from seedwise.store.run_folder import NO_PREDICTION, Predictions
from seedwise.store.timings import ENDPOINT, TimeSpent, Timing

NoAnswerCause = Literal["cut", "filtered", "other"]
_TOKEN_FIELDS = ("prompt_tokens", "completion_tokens")
_MANY_UNANSWERED = 0.05  # from this share of unanswered rows on, the user gets a note
_SHOWN_REPLIES, _SHOWN_CHARACTERS = 3, 160
_ADVICE: dict[NoAnswerCause, str] = {
    "cut": (
        "reached `max_tokens` before an answer. Raise `max_tokens`; a model that reasons first "
        "needs 2000 or more, or a `request` that turns its reasoning off."
    ),
    "filtered": (
        "were blocked by the endpoint's content filter. To get answers for those rows, use another "
        "endpoint."
    ),
    "other": (
        "state none of the prompt's answers, or several. Write `prompts` that ask for the answer "
        "alone, use the model's own words as `answers`, or raise `shots`."
    ),
}


class ServedAnswers:
    """Collects the replies for one set, and turns them into its predictions."""

    def __init__(self, form: Prompt, requests: Iterable[str]) -> None:
        """`requests` has each row's request id. Rows that repeat a pair share one reply."""
        self._form = form
        self._waiting: dict[str, list[int]] = defaultdict(list)
        for row, request in enumerate(requests):
            self._waiting[request].append(row)
        rows = sum(map(len, self._waiting.values()))
        self._codes = np.full(rows, NO_PREDICTION, np.int16)
        self._probabilities = np.full((rows, len(form.classes)), np.nan, np.float32)
        self._tokens: dict[str, int | None] = dict.fromkeys(_TOKEN_FIELDS, 0)
        self._counts: Counter[str] = Counter()
        self._seconds: dict[int, list[float]] = defaultdict(list)  # of replies, by concurrency
        self._served_as: set[str] = set()
        self._dropped_fields: set[str] = set()
        self._samples: dict[NoAnswerCause, list[str]] = defaultdict(list)  # replies to show
        self.unanswered: Counter[NoAnswerCause] = Counter()  # rows
        self.done = self.answered = 0  # rows

    @property
    def lacks_any(self) -> bool:
        """Whether any row is still waiting for its reply."""
        return bool(self._waiting)

    def lacks(self, request: str) -> bool:
        """Whether some row is still waiting for the reply to this request."""
        return request in self._waiting

    def add(self, reply: Reply) -> None:
        if not (rows := self._waiting.pop(reply.request, None)):
            return
        reading, self.done = read(reply, self._form), self.done + len(rows)
        self._codes[rows] = reading.code
        if reading.code == NO_PREDICTION:
            self._add_unanswered(reply, len(rows))
        else:
            self.answered += len(rows)
            self._counts["from_text"] += len(rows) if reading.probabilities is None else 0
        if reading.probabilities is not None:
            self._probabilities[rows] = reading.probabilities
            self._counts["unlisted"] += len(rows) if reading.is_partial else 0
        for name, total in self._tokens.items():
            used = getattr(reply, name)
            used = 0 if used is None and reply.is_filtered else used  # an error has no usage
            self._tokens[name] = None if total is None or used is None else total + used
        self._counts["requests"] += 1
        if reply.seconds is not None and reply.concurrency:
            self._seconds[reply.concurrency].append(reply.seconds)
        self._served_as.update(filter(None, [reply.served_as]))
        self._dropped_fields.update(reply.dropped_fields)

    def _add_unanswered(self, reply: Reply, rows: int) -> None:
        cause: NoAnswerCause = "cut" if reply.is_cut else "other"
        cause = "filtered" if reply.is_filtered else cause
        self.unanswered[cause] += rows
        samples, text = self._samples[cause], _excerpt(reply.text)
        if len(samples) < _SHOWN_REPLIES and text not in samples:
            samples.append(text)

    def unanswered_note(self) -> str | None:
        """If many rows have no answer, describe the main cause, with sample replies and advice."""
        rows = self.unanswered.total()
        if not rows or rows < _MANY_UNANSWERED * self.done:
            return None
        causes = [cause for cause, _ in self.unanswered.most_common()]
        samples = [text for cause in causes for text in self._samples[cause]][:_SHOWN_REPLIES]
        main_count = self.unanswered[causes[0]]
        which = "These" if main_count == rows else f"{main_count:,} such"
        lines = [f"{rows:,} of {self.done:,} rows got no answer. Their replies include:"]
        lines += [f"  {text}" for text in samples]
        return "\n".join([*lines, f"{which} replies {_ADVICE[causes[0]]}"])

    def predictions(self) -> Predictions:
        usage = EndpointUsage(
            unanswered=self.unanswered.total(),
            cut=self.unanswered["cut"],
            filtered=self.unanswered["filtered"],
            from_text=self._counts["from_text"],
            unlisted=self._counts["unlisted"],
            requests=self._counts["requests"],
            served_as=sorted(self._served_as),
            dropped_fields=sorted(self._dropped_fields),
            **self._tokens,
        )
        parts = [
            TimeSpent(seconds=sum(times), hardware=ENDPOINT, device=ENDPOINT, threads=concurrency)
            for concurrency, times in self._seconds.items()
        ]
        timing = Timing(parts=parts, rows=sum(map(len, self._seconds.values())))
        facts = EvaluationFacts(labels=self._form.classes, timing=timing, asked=usage)
        has_any = not np.isnan(self._probabilities).all()
        return Predictions(self._codes, self._probabilities if has_any else None, facts)


def _excerpt(text: str) -> str:
    """Shorten a reply to its start and end on one line. Omit reasoning, unless that is all."""
    text = without_reasoning(text).strip() or text.strip()
    if len(text) > _SHOWN_CHARACTERS:
        text = f"{text[: _SHOWN_CHARACTERS // 2]} … {text[-_SHOWN_CHARACTERS // 2 :]}"
    return repr(text) if text else "(empty)"
