"""Parses a chat completion, allowing for the differences between compatible providers."""

import json
import math
import re
from typing import Any

from pydantic import BaseModel

from seedwise.store.prompt_records import Reply, ReplyToken

# Values of `finish_reason`, in lower case. Any other value is a normal end, such as "eos".
_FAILED = re.compile(r"error|abort|insufficient|cancel|time_?out|fail|overload|interrupt")
_FILTERED = re.compile(
    r"content_filter|refusal|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail"
)
_CUT = re.compile(r"length|max_tokens|context_window")


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list["_Token"] | None = None

    @property
    def finite_logprob(self) -> float | None:
        return self.logprob if self.logprob is not None and math.isfinite(self.logprob) else None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _ContentPart(BaseModel):
    type: str
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: Any = None
    tool_calls: Any = None

    @property
    def parts(self) -> list[_ContentPart]:
        if isinstance(self.content, str):
            return [_ContentPart(type="text", text=self.content)]
        return self.content or []

    @property
    def text(self) -> str:
        return "".join(part.text or "" for part in self.parts if part.type == "text")

    @property
    def is_refusal(self) -> bool:
        return bool(self.refusal) or any(part.type == "refusal" for part in self.parts)

    @property
    def has_other_output(self) -> bool:
        """Whether the message has anything besides text, such as reasoning or tool calls."""
        fields = self.reasoning, self.reasoning_content, self.reasoning_details, self.tool_calls
        return any(fields) or any(part.type != "text" for part in self.parts)


class _ReplyChoice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None
    error: Any = None

    def ended_by(self, reasons: re.Pattern[str]) -> bool:
        """Whether `finish_reason` matches the pattern."""
        return bool(reasons.search((self.finish_reason or "").lower()))


class _CompletionDetails(BaseModel):
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: _CompletionDetails | None = None


class Completion(BaseModel):
    choices: list[_ReplyChoice] | None = None
    model: str | None = None
    system_fingerprint: Any = None
    usage: _Usage | None = None
    error: Any = None

    @classmethod
    def ended(cls, finish_reason: str) -> "Completion":
        """Make a completion without text, for an outcome that was reported as an HTTP error."""
        return cls(choices=[_ReplyChoice(finish_reason=finish_reason)])

    @property
    def _choice(self) -> _ReplyChoice:
        return self.choices[0] if self.choices else _ReplyChoice()

    @property
    def _message(self) -> _Message:
        return self._choice.message or _Message()

    @property
    def _is_filtered(self) -> bool:
        return self._choice.ended_by(_FILTERED) or self._message.is_refusal

    @property
    def prompt_tokens(self) -> int | None:
        return self.usage.prompt_tokens if self.usage else None

    @property
    def failure(self) -> str | None:
        """The error that the body reports despite the status 200. Any text is then unfinished."""
        if self._is_filtered:
            return None
        if error := self.error or self._choice.error:
            return json.dumps(error, ensure_ascii=False)
        if self._choice.ended_by(_FAILED):
            return f'finish_reason is "{self._choice.finish_reason}"'
        return None

    @property
    def is_empty(self) -> bool:
        """Whether the completion has neither text nor a reason for having none."""
        details = self.usage and self.usage.completion_tokens_details
        has_reasoned = self._message.has_other_output or (details and details.reasoning_tokens)
        has_reason = has_reasoned or self._is_filtered or self._choice.ended_by(_CUT)
        return not (self._message.text.strip() or has_reason)

    def as_reply(self, request: str) -> Reply:
        usage = self.usage or _Usage()
        reply = Reply(
            request=request,
            text="",
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
        )
        # Gemini leaves out the message of a blocked reply, and does not always say why.
        if self._is_filtered or (self.is_empty and self._choice.message is None):
            reply.is_filtered = True
        else:
            reply.text, reply.tokens = self._message.text, self._tokens()
            reply.is_cut, reply.served_as = self._choice.ended_by(_CUT), self.model or None
        return reply

    def _tokens(self) -> list[ReplyToken]:
        tokens = []
        for token in (self._choice.logprobs or _Logprobs()).content or []:
            if (logprob := token.finite_logprob) is None:
                return []
            alternatives = [
                (other.token, other.finite_logprob)
                for other in token.top_logprobs or []
                if other.finite_logprob is not None
            ]
            tokens.append(ReplyToken(text=token.token, logprob=logprob, alternatives=alternatives))
        return tokens
