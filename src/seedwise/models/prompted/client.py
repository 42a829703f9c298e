"""A client for OpenAI-compatible endpoints. It returns only replies that are safe to cache.

The openai library retries HTTP errors, and waits as `Retry-After` says. Failures that arrive with
the status 200 are retried here.
"""

import json
import os
import re
from importlib.util import find_spec
from threading import Event
from typing import Any

from pydantic import ValidationError

from seedwise.errors import ModelError, SpecError, gist
from seedwise.models.prompted.completion import Completion
from seedwise.models.prompted.error_bodies import Cause, ErrorBody
from seedwise.models.prompted.layout import Messages
from seedwise.models.prompted.request_body import (
    TEST_QUESTION,
    WITHOUT_REPLACEMENT,
    Refused,
    next_field_to_drop,
    refused_user_field,
    request_body,
)
from seedwise.models.prompted.truncation import TruncationCheck, size_in_bytes
from seedwise.spec.prompted_recipes import ServedRecipe
from seedwise.store.prompt_records import Reply

# Only these are sent. The library adds others from OPENAI_* variables, meant for OpenAI.
_HEADERS = {"host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8.0  # seconds; the wait doubles, as the library's does
_FINISH_REASONS = {Cause.FILTERED: "content_filter", Cause.REPLY_CUT: "length"}


class EndpointError(ModelError):
    """A failure of the endpoint itself. Any other request would fail too."""


class RecipeError(ModelError):
    """A failure of all of one model's runs. Another model on the same endpoint may work."""


class RequestError(ModelError):
    """The endpoint has turned down one request."""


class _TransientError(EndpointError):
    """A failure with the status 200, which the library does not retry."""


def require_ready(recipe: ServedRecipe) -> None:
    """Raise if the openai package or the key is missing, or if `request` contains the key."""
    if find_spec("openai") is None:
        raise SpecError('an `endpoint` needs the openai package: pip install "seedwise[openai]"')
    fields = json.dumps(recipe.request)
    if _redact_key(fields, _read_api_key(recipe)) != fields:
        raise SpecError(
            f"`request` holds the key that is in {recipe.api_key_env}, and `request` is stored "
            "with the results. Remove the key from `request`."
        )


def _read_api_key(recipe: ServedRecipe) -> str | None:
    if (name := recipe.api_key_env) is None:
        return None
    key = os.environ.get(name, "").strip()
    if not key:
        raise SpecError(
            "the variable that `api_key_env` names is not set. Set that variable to your API key."
        )
    if not (key.isascii() and key.isprintable()):
        raise SpecError(
            f"{name} holds a character that cannot be part of an API key. Copy the key again."
        )
    return key


def _redact_key(text: str, key: str | None) -> str:
    """Replace the key in `text`. A short dummy key, such as "none", is no secret and stays."""
    if not key or len(key) <= 5:
        return text
    escaped = (c if c.isalnum() else ".{1,6}?" for c in key)  # as in JSON, URLs or HTML
    return re.sub("".join(escaped), "[key]", text)


class Client:
    """The client for all runs of one model. Several threads may call `ask` at once."""

    def __init__(self, recipe: ServedRecipe, stop: Event) -> None:
        import openai

        self._recipe, self._key, self._stop = recipe, _read_api_key(recipe), stop
        self._refused: set[str] = set()
        self._writes_empty_replies = False
        self._truncation = TruncationCheck(self._count_tokens)
        hooks: dict[str, Any] = {"request": [self._set_headers], "response": [_advise_on_retry]}
        self._client = openai.OpenAI(
            base_url=str(recipe.endpoint),
            api_key="unused",
            timeout=recipe.timeout,
            max_retries=recipe.retries,
            http_client=openai.DefaultHttpxClient(follow_redirects=False, event_hooks=hooks),
        )

    def close(self) -> None:
        self._client.close()

    def _set_headers(self, request: Any) -> None:
        for name in set(request.headers) - _HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def ask(self, request: str, messages: Messages) -> Reply:
        """Send the messages, and return a reply that is safe to cache under the id `request`."""
        completion, refused = self._send_with_retries(messages)
        if completion.is_empty:
            completion, refused = self._rule_out_an_outage(messages)
        is_ollama = completion.system_fingerprint == "fp_ollama"
        if self._truncation.is_truncated(messages, completion.prompt_tokens, is_ollama):
            raise self._truncation_error(messages, completion.prompt_tokens or 0)
        reply = completion.as_reply(request)
        reply.dropped_fields = sorted(refused & WITHOUT_REPLACEMENT)
        return self._without_key(reply)

    def _send_with_retries(self, messages: Messages) -> tuple[Completion, Refused]:
        """Send, and retry after transient failures and empty replies. The result may be empty."""
        for attempt in range(self._recipe.retries):
            try:
                completion, refused = self._send(messages)
                if not completion.is_empty:
                    return completion, refused
                if self._writes_empty_replies:  # waiting would add half a minute to each such row
                    continue
            except _TransientError:
                pass
            if self._stop.wait(min(_FIRST_WAIT * 2 ** min(attempt, 16), _LONGEST_WAIT)):
                raise self._endpoint_error("was still failing when the run stopped. Wait")
        return self._send(messages)

    def _rule_out_an_outage(self, messages: Messages) -> tuple[Completion, Refused]:
        """Accept an empty reply only if a test question is answered just before and after it."""
        if not self._send(TEST_QUESTION)[0].is_empty:
            completion, refused = self._send(messages)
            if not completion.is_empty:
                return completion, refused
            if not self._send(TEST_QUESTION)[0].is_empty:
                self._writes_empty_replies = True
                return completion, refused
        raise self._endpoint_error(
            "keeps sending empty replies, even to a test question. Wait, or check the server"
        )

    def _count_tokens(self, messages: Messages) -> int | None:
        """Send the messages only to learn how many prompt tokens the server reports."""
        try:
            return self._send_with_retries(messages)[0].prompt_tokens
        except RequestError:  # this server refuses a prompt that is too long
            return None

    def _send(self, messages: Messages) -> tuple[Completion, Refused]:
        """Send the request, dropping each default field that the endpoint refuses by name."""
        refused = frozenset(self._refused)
        while True:
            result = self._post(request_body(self._recipe, messages, refused))
            if isinstance(result, ErrorBody) and result.cause in _FINISH_REASONS:
                result = Completion.ended(_FINISH_REASONS[result.cause])
            if isinstance(result, Completion):
                self._refused.update(refused)  # the success proves that they caused the errors
                return result, refused
            if not (field := next_field_to_drop(result, self._recipe, refused)):
                raise self._explain_error(result)
            refused |= {field}

    def _post(self, body: dict[str, Any]) -> Completion | ErrorBody:
        """Post the body. The library's errors are replaced, since a server may echo the key."""
        import openai

        try:
            content = self._client.post("/chat/completions", body=body, cast_to=bytes)
            completion = Completion.model_validate_json(content)
        except ValidationError as error:
            if location := error.errors()[0]["loc"]:  # a retry would get the same shape
                field = ".".join(map(str, location))
                problem = f"sends an unusual `{field}`. Use another server"
                raise self._endpoint_error(problem) from None
            problem = "sends incomplete replies, or no chat completions. Check the address"
            raise self._endpoint_error(problem, _TransientError) from None
        except openai.APIStatusError as error:
            return ErrorBody(error.status_code, error.response.text, body)
        except openai.APITimeoutError:
            problem = f"gave no reply within {self._recipe.timeout:g} s. Raise `timeout`"
            raise self._endpoint_error(f"{problem}, or lower `concurrency`") from None
        except openai.APIConnectionError as error:
            cause = _redact_key(gist(error.__cause__ or error), self._key)
            problem = f"cannot be reached ({cause}). Check that the server is running"
            raise self._endpoint_error(problem) from None
        if completion.failure:
            return ErrorBody(200, completion.failure, body)
        if completion.choices is None and completion.usage is None:  # an error of another shape
            return ErrorBody(200, content.decode(), body)
        return completion

    def _explain_error(self, error: ErrorBody) -> ModelError:
        cause, details = error.cause, f"HTTP {error.status}"
        if cause != Cause.ACCESS_DENIED and error.status != 401:  # these quote part of the key
            text = " ".join(_redact_key(error.text, self._key).split())
            details = f"{details}: {text:.300}".removesuffix(": ")
        if cause == Cause.BILLING:
            return self._endpoint_error(
                f"reports a billing problem ({details}). Add credit to the account or raise its "
                "spending limit"
            )
        if field := refused_user_field(error, self._recipe):
            return self._endpoint_error(
                f"rejected the request, and names `{field}` ({details}). Correct or remove that "
                "field in `request`",
                RecipeError,
            )
        if cause == Cause.ACCESS_DENIED:
            advice = f"Check the key in {self._recipe.api_key_env}"
            advice = (
                advice if self._key else "Name the variable that holds the API key in `api_key_env`"
            )
            return self._endpoint_error(f"denies access ({details}). {advice}")
        if cause == Cause.BAD_REQUEST:
            return RequestError(f"{self._recipe.endpoint} rejected the request ({details}).")
        if error.status == 200:
            problem = f"sends errors and no chat completions ({details}). Wait, or check the server"
            return self._endpoint_error(problem, _TransientError)
        if cause == Cause.TRANSIENT:
            return self._endpoint_error(f"keeps failing ({details}). Wait, or lower `concurrency`")
        advice = "Check `served_model` and the address, which usually ends in /v1"
        return self._endpoint_error(f"answers {details}. {advice}")

    def _truncation_error(self, messages: Messages, tokens: int) -> ModelError:
        # Ollama may keep only half a context, and few texts have under two bytes for each token.
        needed = max(2 * tokens, size_in_bytes(messages) // 2) + self._recipe.max_tokens
        fewer_shots = ", or lower `shots`" if self._recipe.shots else ""
        return self._endpoint_error(
            f"dropped the start of a prompt that is longer than its context, and read only "
            f"{tokens:,} tokens. Restart the server with a longer context (for Ollama, set "
            f"OLLAMA_CONTEXT_LENGTH={2 ** needed.bit_length()}){fewer_shots}",
            RecipeError,
        )

    def _endpoint_error(self, problem: str, kind: type[ModelError] = EndpointError) -> ModelError:
        return kind(f"{self._recipe.endpoint} {problem}, and run the study again.")

    def _without_key(self, reply: Reply) -> Reply:
        reply.text = _redact_key(reply.text, self._key)
        reply.served_as = reply.served_as and _redact_key(reply.served_as, self._key)
        token_texts = "".join(token.text for token in reply.tokens)
        token_texts += "".join(text for token in reply.tokens for text, _ in token.alternatives)
        if _redact_key(token_texts, self._key) != token_texts:
            reply.tokens = []
        return reply


def _advise_on_retry(response: Any) -> None:
    """Set headers that tell the library whether to retry. Otherwise it goes by the status."""
    if response.status_code < 400:
        return
    response.read()
    error = ErrorBody(response.status_code, response.text, json.loads(response.request.content))
    if error.cause == Cause.TRANSIENT:
        response.headers.setdefault("x-should-retry", "true")
    else:
        response.headers["x-should-retry"] = "false"
    if error.retry_delay:
        response.headers.setdefault("retry-after", error.retry_delay)
