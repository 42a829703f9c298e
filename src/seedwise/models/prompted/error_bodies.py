"""Finds the cause of an endpoint's error. Providers agree neither on statuses nor on formats.

So an error is matched by its words, wherever they are in the body. Some servers quote the request
in their errors, and a user's text may be about a "temperature" or a "credit balance". Whatever
repeats the request is therefore removed first.
"""

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Any

_QUOTED_WORDS = 4  # this many consecutive words of the prompt are a quotation
_ASSIGNED = r"""(?=["'\\]*\s*[:=]\s*\\*(["'\[{\d-]|true|false|null|none))"""
_ONLY_IN_A_QUOTED_REQUEST = re.compile(rf"\b(messages|max_(completion_)?tokens){_ASSIGNED}")

# Gemini's rate limit also says "check your plan and billing details", so that phrase is not here.
_BILLING = re.compile(
    r"insufficient (quota|balance|credit|funds)|credit balance|(out of|prepayment) credits"
    r"|billing (error|hard limit|not active)|enable billing|spend(ing)? limit|api usage limits"
    r"|key limit exceeded|blocked api access"
)
# An account can also be "flagged" or blocked under a "content policy", which is not about one row.
_FILTERED = re.compile(
    r"content filter\b(?! error| result)|content (filtering|management) policy"
    r"|content policy violation|responsibleaipolicyviolation|content violates|prohibited content"
    r"|requires moderation|flagged input|(input|prompt) was flagged"
    r"|content exists risk|data inspection failed"
)
_WRONG_KEY = re.compile(r"api key (is )?(not valid|invalid|expired)|(valid|incorrect) api key")
_TOO_LONG = re.compile(r"context length|max new tokens")
_REPLY_CUT = re.compile(r"could not finish the message because max tokens")


class Cause(Enum):
    """Why an endpoint answered a request with an error."""

    BILLING = auto()
    FILTERED = auto()  # a content filter blocked this request or its reply
    REPLY_CUT = auto()  # the model used up `max_tokens` before it wrote any text
    ACCESS_DENIED = auto()
    BAD_REQUEST = auto()
    TRANSIENT = auto()
    OTHER = auto()


class ErrorBody:
    """An endpoint's error response. The status is 200 for an error in a successful response."""

    def __init__(self, status: int, text: str, request: Mapping[str, Any]) -> None:
        self.status, self.text = status, text
        self._words = _words_not_quoted(text, request)

    @property
    def cause(self) -> Cause:
        status, phrase = self.status, " ".join(self._words).replace("_", " ")
        if "in flight budget" in phrase:  # OpenRouter's 402 for too many requests at once
            return Cause.TRANSIENT
        if status == 402 or _BILLING.search(phrase):
            return Cause.BILLING
        if status in (200, 400, 403, 422, 451) and _FILTERED.search(phrase):
            return Cause.FILTERED
        if _REPLY_CUT.search(phrase):
            return Cause.REPLY_CUT
        if status == 403 and _TOO_LONG.search(phrase):  # Together
            return Cause.BAD_REQUEST
        if status in (401, 403) or _WRONG_KEY.search(phrase):
            return Cause.ACCESS_DENIED
        if status in (400, 413, 422):
            return Cause.BAD_REQUEST
        if status in (200, 408, 409, 429, 498) or status >= 500:
            return Cause.TRANSIENT
        return Cause.OTHER

    @property
    def retry_delay(self) -> str | None:
        """The seconds to wait. Gemini gives them in the body, and sends no `Retry-After` header."""
        match = re.search(r'"retryDelay":\s*"([\d.]+)s"', self.text)
        return match[1] if match else None

    def first_named(self, fields: Iterable[str]) -> str | None:
        """Return the first of `fields` that the error names, if its status can concern a field."""
        if self.status not in (200, 400, 403, 422):
            return None
        by_word = {field.lower(): field for field in fields}
        return next((by_word[word] for word in self._words if word in by_word), None)


def _words_not_quoted(text: str, request: Mapping[str, Any]) -> list[str]:
    """Return the error's words, without those that quote the request."""
    text = _unescape(text)
    if _ONLY_IN_A_QUOTED_REQUEST.search(text):
        fields = "|".join(re.escape(field.lower()) for field in request)
        text = re.sub(rf"\b({fields}){_ASSIGNED}", " ", text)
    words, quotations = re.findall(r"\w+", text), set[tuple[str, ...]]()
    for message in request["messages"]:
        quotations.update(_word_ngrams(re.findall(r"\w+", _unescape(message["content"]))))
    quoted = {
        start + offset
        for start, ngram in enumerate(_word_ngrams(words))
        if ngram in quotations
        for offset in range(_QUOTED_WORDS)
    }
    return [word for position, word in enumerate(words) if position not in quoted]


def _unescape(text: str) -> str:
    """Undo JSON escapes, and lower the case. A gateway that nests JSON doubles the escapes."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    return re.sub(r"\\+[nrt]", " ", text).lower()


def _word_ngrams(words: list[str]) -> Iterable[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(_QUOTED_WORDS)), strict=False)
