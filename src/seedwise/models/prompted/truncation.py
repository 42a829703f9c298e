"""Detects a server that drops the start of a long prompt and answers anyway, as Ollama does.

Ollama first drops whole earlier messages, which are the examples, and then the first tokens of the
last message. The only sign is a lower `usage.prompt_tokens`. Without the model's tokenizer, that
count cannot prove anything: scripts, repetitive text and prompt caches all change it.

So a suspicious prompt is sent again with a line added at its start. If the server drops the start,
the count stays exactly the same. If the server reads the whole prompt, the count changes.
"""

import threading
import uuid
from collections.abc import Callable

from seedwise.models.prompted.layout import Messages
from seedwise.models.prompted.request_body import TEST_QUESTION

# These limit the extra requests to a server that is not known to be Ollama, and may charge.
_SMALLEST_CONTEXT = 128  # tokens
_LONG_PROMPT = 1000  # tokens; Ollama's smallest default context is 2,048
_USUAL_BYTES_PER_TOKEN = 6.5  # English has about 4
_MARGIN = 1.01  # a prompt is tested only if it exceeds the tested ones by this factor


def size_in_bytes(messages: Messages) -> int:
    return sum(len(message["content"].encode()) for message in messages)


class TruncationCheck:
    """Tests whether one model's server cuts prompts. It remembers results, to save requests."""

    def __init__(self, count_tokens: Callable[[Messages], int | None]) -> None:
        """`count_tokens` sends a request, and returns its `prompt_tokens`."""
        self._count_tokens, self._lock = count_tokens, threading.Lock()
        self._count_is_constant = False
        # Of the prompts that were shown to be read whole:
        self._max_bytes, self._max_bytes_per_token, self._counts = 0, 0.0, set[int]()

    def is_truncated(self, messages: Messages, tokens: int | None, is_ollama: bool) -> bool:
        size = size_in_bytes(messages)
        with self._lock:
            if not tokens or not self._may_be_truncated(size, tokens, is_ollama):
                return False
            # The line is new each time, so that no prompt cache can hold it.
            start = f"(Request {uuid.uuid4().hex[:12]}. Ignore this line.)\n"
            longer = [messages[0] | {"content": start + messages[0]["content"]}, *messages[1:]]
            if self._count_tokens(longer) == tokens:
                self._count_is_constant = self._count_tokens(TEST_QUESTION) == tokens
                return not self._count_is_constant
            self._max_bytes = max(self._max_bytes, size)
            self._max_bytes_per_token = max(self._max_bytes_per_token, size / tokens)
            self._counts.add(tokens)
            return False

    def _may_be_truncated(self, size: int, tokens: int, is_ollama: bool) -> bool:
        if self._count_is_constant or (tokens < _SMALLEST_CONTEXT and not is_ollama):
            return False
        margin = 1.0 if is_ollama else _MARGIN
        has_few_tokens = size / tokens > self._max_bytes_per_token * margin
        if not is_ollama and tokens < _LONG_PROMPT:
            return has_few_tokens and size / tokens > _USUAL_BYTES_PER_TOKEN
        # One long message is cut to the context length, or to half of it plus two tokens.
        is_at_a_limit = any((tokens + offset).bit_count() == 1 for offset in (-2, -1, 0, 1))
        is_new_limit = is_at_a_limit and tokens not in self._counts
        return is_new_limit or has_few_tokens or size > self._max_bytes * margin
