"""Renders a chat up to the place where the model's template puts a finished answer.

A template's generation prompt is often not that place: it may open a reasoning block, or leave
the model to choose a channel. So the chat is rendered with a marker as the assistant's answer, and
cut at the marker.
"""

import re
from datetime import datetime
from typing import Any

from seedwise.errors import ModelError, gist
from seedwise.models.prompted.layout import Messages

# Some templates write today's date, which would make a run's scores depend on the day.
_TODAY, _FIXED_DAY = re.compile(r"""strftime_now\(\s*(['"].*?['"])\s*\)"""), datetime(2025, 1, 1)
_QUESTION, _MARKER = "SeedwiseQuestionMarker", "SeedwiseAnswerMarker"
_TEST_CHAT = [{"role": "user", "content": _QUESTION}]
_AS_LAST_TURN = [{"role": "assistant", "content": _MARKER}]
_AS_EARLIER_TURN = [*_AS_LAST_TURN, {"role": "user", "content": "?"}]


class ChatTemplate:
    """A model's chat template, which can render a chat up to where the answer starts."""

    def __init__(self, name: str, tokenizer: Any, source: str) -> None:
        self._name, self._tokenizer = name, tokenizer
        self.source = _TODAY.sub(lambda call: _FIXED_DAY.strftime(call[1]), source)
        # Some multimodal models' templates read a turn's content only as a list of parts.
        self._needs_parts = False
        self._needs_parts = _QUESTION not in self._try_render([])
        if _QUESTION not in self._render(_TEST_CHAT, []):
            raise ModelError(
                f"{name}'s chat template leaves out the user's text. Set chat = false."
            )
        self._marked_turns = self._choose_marked_turns()

    def before_answer(self, turns: Messages) -> tuple[str, str]:
        """Return the chat's text up to the answer, and separately the spaces at its end."""
        text = self._render(turns, self._marked_turns)
        if self._marked_turns:
            text = text.rpartition(_MARKER)[0]
        stem = text.rstrip(" ")  # a tokenizer joins a space to the word after it
        return stem, text[len(stem) :]

    def _choose_marked_turns(self) -> Messages:
        """Return the turns that mark the answer's place, or none to use the generation prompt.

        The last turn is tried first, since Qwen3 writes its empty reasoning block only there.
        Nemotron takes a last turn for the start of its reasoning.
        """
        for turns in (_AS_LAST_TURN, _AS_EARLIER_TURN):
            finished = self._try_render(turns).rpartition(_MARKER)[0]
            if _QUESTION in finished and not _opens_reasoning(finished):
                return [] if self._skips_reasoning_after(finished) else turns
        if _opens_reasoning(self._try_render([])):
            raise ModelError(
                f"{self._name}'s chat template opens a reasoning block, and does not show where "
                "the answer goes after it. Set chat = false."
            )
        return []

    def _skips_reasoning_after(self, finished: str) -> bool:
        """Whether turning reasoning off adds an empty block that past turns lack, as in Gemma 4."""
        prompt = self._try_render([])
        extra = prompt[len(finished) :]
        is_longer = prompt.startswith(finished) and bool(extra.strip())
        return is_longer and not self._try_render([], thinking=True).endswith(extra)

    def _try_render(self, marked_turns: Messages, thinking: bool = False) -> str:
        """Render a test question. Return an empty string if the template fails."""
        try:
            return self._render(_TEST_CHAT, marked_turns, thinking)
        except ModelError:
            return ""

    def _render(self, turns: Messages, marked_turns: Messages, thinking: bool = False) -> str:
        chat: list[dict[str, Any]] = [*turns, *marked_turns]
        if self._needs_parts:
            chat = [t | {"content": [{"type": "text", "text": t["content"]}]} for t in chat]
        try:
            text = self._tokenizer.apply_chat_template(
                chat,
                chat_template=self.source,
                tokenize=False,
                add_generation_prompt=not marked_turns,
                enable_thinking=thinking,
            )
        except Exception as error:  # a template can raise anything
            raise ModelError(
                f"{self._name}'s chat template fails with {gist(error)}. Set chat = false."
            ) from error
        return str(text)


def _opens_reasoning(text: str) -> bool:
    return text.rstrip().endswith("<think>")
