"""Asks an OpenAI-compatible endpoint. The library retries, and waits as `Retry-After` says."""

import math
import os
import re
from importlib.util import find_spec
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from seedwise.errors import ModelError, SpecError, gist
from seedwise.models.prompted.layout import Messages
from seedwise.spec.recipe import Recipe
from seedwise.store.records import Reply

# The library adds others from OPENAI_* variables, which were not meant for this endpoint.
_HEADERS = {"host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"}
_FEWER_LOGPROBS = {20: 5, 5: 0}  # some endpoints give no more than five, and some none


class EndpointError(ModelError):
    """The endpoint would fail any other request too."""


class RequestError(ModelError):
    """The endpoint has turned down one request."""


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Content(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Content] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _ReplyChoice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_ReplyChoice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None


def require_ready(recipe: Recipe) -> None:
    if find_spec("openai") is None:
        raise SpecError('an `endpoint` needs its client: pip install "seedwise[openai]"')
    _key_of(recipe)


def _key_of(recipe: Recipe) -> str | None:
    if (name := recipe.api_key_env) is None:
        return None
    key = os.environ.get(name, "").strip()
    if not key:
        raise SpecError("the variable that `api_key_env` names is not set. Put the key in it.")
    if not (key.isascii() and key.isprintable()):
        raise SpecError(f"{name} holds a character that no key has. Copy the key again.")
    return key


class Client:
    """Several threads may ask at once."""

    def __init__(self, recipe: Recipe) -> None:
        import openai

        self._recipe, self._key = recipe, _key_of(recipe)
        self._top_logprobs, self._length_key = 20, "max_tokens"
        hooks = {"request": [self._set_headers]}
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
        """The library's own errors go no further, since a server may echo the key in them."""
        import openai

        for _ in range(1 + self._recipe.retries):
            try:
                return self._reply(request, _Completion.model_validate_json(self._sent(messages)))
            except ValidationError as error:
                # Half a reply, or an error in its place, may pass. Another shape would not.
                if (place := error.errors()[0]["loc"]) not in ((), ("choices",)):
                    field = ".".join(map(str, place))
                    raise self._down(f"sends an unusual `{field}`. Use another server") from None
            except openai.APIStatusError as error:
                if error.code == "content_filter":
                    return Reply(request=request, text="")
                raise self._refusal(error.status_code, error.response.text) from None
            except openai.APITimeoutError:
                reason = f"gave no reply within {self._recipe.timeout:g} s. Raise `timeout`"
                raise self._down(f"{reason}, or lower `concurrency`") from None
            except openai.APIConnectionError as error:
                cause = self._redacted(gist(error.__cause__ or error))
                raise self._down(f"cannot be reached ({cause}). Check that it is up") from None
        raise self._down("sends cut replies, or no chat completions. Check the address")

    def _sent(self, messages: Messages) -> bytes:
        """Sends again without an option that the endpoint has turned down by name."""
        import openai

        top, length_key = self._top_logprobs, self._length_key
        body = {"model": self._recipe.served_model, "messages": messages, "temperature": 0}
        body[length_key] = self._recipe.max_tokens
        body |= {"logprobs": True, "top_logprobs": top} if top else {}
        try:
            return self._client.post("/chat/completions", body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            said = error.response.text.lower() if error.status_code in (400, 403, 422) else ""
            if length_key == "max_tokens" and "max_completion_tokens" in said:
                self._length_key = "max_completion_tokens"
            elif top and "logprob" in said:
                self._top_logprobs = min(self._top_logprobs, _FEWER_LOGPROBS[top])
            else:
                raise
        return self._sent(messages)

    def _reply(self, request: str, completion: _Completion) -> Reply:
        choice, usage = completion.choices[0], completion.usage or _Usage()
        message, tokens = choice.message, choice.logprobs and choice.logprobs.content
        parts = message.content or []
        parts = [_Content(type="text", text=parts)] if isinstance(parts, str) else parts
        text = "".join(part.text for part in parts if part.type == "text")
        has_thoughts = "<think>" in text or any(part.type != "text" for part in parts)
        if has_thoughts or message.reasoning or message.reasoning_content:
            tokens = None  # the first one opens its reasoning, and says nothing of the answer
        likeliest = [
            (self._redacted(each.token), each.logprob)
            for each in (tokens[0].top_logprobs or [] if tokens else [])
            if each.logprob is not None and math.isfinite(each.logprob)
        ]
        return Reply(
            request=request,
            text=self._redacted(text),
            is_cut=choice.finish_reason == "length",
            first_tokens=likeliest,
            served_as=completion.model and self._redacted(completion.model),
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
        )

    def _refusal(self, status: int, body: str) -> ModelError:
        if status in (401, 403):  # the body often quotes part of the key
            cure = f"Check the key in {self._recipe.api_key_env}"
            cure = cure if self._key else "Name its key's variable in `api_key_env`"
            return self._down(f"denies access (HTTP {status}). {cure}")
        said = f"HTTP {status}: {' '.join(self._redacted(body).split()):.300}".removesuffix(": ")
        if status in (400, 413, 422):
            return RequestError(f"{self._recipe.endpoint} turned the request down ({said}).")
        if status == 429 or status >= 500:
            return self._down(f"keeps failing ({said}). Wait, or lower `concurrency`")
        return self._down(f"answers {said}. Check `served_model`, and the address with its /v1")

    def _down(self, problem: str) -> EndpointError:
        return EndpointError(f"{self._recipe.endpoint} {problem}, and run the study again.")

    def _redacted(self, text: str) -> str:
        """A stand-in such as "x" or "none", which local servers take, is no secret."""
        if not self._key or len(self._key) <= 5:
            return text
        escaped = (c if c.isalnum() else ".{1,6}?" for c in self._key)  # as in JSON, URLs or HTML
        return re.sub("".join(escaped), "[key]", text)
