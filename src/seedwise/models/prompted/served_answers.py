"""One set's predictions, gathered from an endpoint's replies in whatever order they come."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from seedwise.models.prompted.reading import read
from seedwise.spec.prompts import Prompt
from seedwise.store.records import Asked, EvaluationFacts, Reply
from seedwise.store.run_folder import NO_PREDICTION, Predictions

_TOKENS = ("prompt_tokens", "completion_tokens")


class ServedAnswers:
    def __init__(self, form: Prompt, requests: Iterable[str]) -> None:
        """`requests` has each row's id. Rows that repeat a pair share one reply."""
        self._form = form
        self._waiting: dict[str, list[int]] = defaultdict(list)
        for row, request in enumerate(requests):
            self._waiting[request].append(row)
        rows = sum(map(len, self._waiting.values()))
        self._codes = np.full(rows, NO_PREDICTION, np.int16)
        self._probabilities = np.full((rows, len(form.classes)), np.nan, np.float32)
        self._tokens: dict[str, int | None] = dict.fromkeys(_TOKENS, 0)
        self._counts: Counter[str] = Counter()
        self._served_as: set[str] = set()
        self.done = self.answered = 0  # rows
        self.unreadable = ""  # the last such reply

    @property
    def lacks_any(self) -> bool:
        return bool(self._waiting)

    def lacks(self, request: str) -> bool:
        return request in self._waiting

    def add(self, reply: Reply) -> None:
        if not (rows := self._waiting.pop(reply.request, None)):
            return
        reading, self.done = read(reply, self._form), self.done + len(rows)
        self._codes[rows] = reading.code
        if reading.code == NO_PREDICTION:
            self.unreadable = reply.text
        else:
            self.answered += len(rows)
            self._counts["from_text"] += len(rows) if reading.probabilities is None else 0
        if reading.probabilities is not None:
            self._probabilities[rows] = reading.probabilities
            self._counts["unlisted"] += len(rows) if reading.is_partial else 0
            self._counts["indirect"] += len(rows) if reading.is_indirect else 0
        for name, total in self._tokens.items():
            used = getattr(reply, name)
            self._tokens[name] = None if total is None or used is None else total + used
        self._served_as.update(filter(None, [reply.served_as]))

    def predictions(self, seconds: float) -> Predictions:
        asked = Asked(
            unanswered=self.done - self.answered,
            from_text=self._counts["from_text"],
            unlisted=self._counts["unlisted"],
            indirect=self._counts["indirect"],
            served_as=sorted(self._served_as),
            **self._tokens,
        )
        facts = EvaluationFacts(labels=self._form.classes, seconds=seconds, asked=asked)
        has_any = not np.isnan(self._probabilities).all()
        return Predictions(self._codes, self._probabilities if has_any else None, facts)
