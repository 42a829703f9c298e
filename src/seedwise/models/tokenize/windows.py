"""Reads a premise that is too long in overlapping windows, each with the whole hypothesis.

There are two sizes. The widest windows suit models that were trained on passages. Each sentence is
a window too, since most NLI models were trained on sentences, and miss one among 256 tokens.

A window is a stretch of the premise's own characters, and is then tokenised as any premise is. So
the window that `predict` shows gives the same answer when it is scored by itself.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.labels import ENTAILMENT
from seedwise.models.tokenize.tokenizer import Encoded, Spans, Tokenizer
from seedwise.wording import listing

_CHUNK = 256  # pairs whose tokens are in memory at once
_SHORTEST_SENTENCE, _LONGEST_SENTENCE = 4, 96  # tokens. A longer one is read in halves of that
# Not after an initial or a title, such as J. or Mrs.
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?…]["'”’)\]]*(?=\s)|[。！？\n]"""  # noqa: RUF001
)


class SpanTokenizer(Tokenizer, Protocol):
    def spans(self, texts: Sequence[str]) -> list[Spans]:
        """Where each text's tokens start and end."""

    def room(self, premise: int, hypothesis: int) -> tuple[int, int]:
        """How many of so many tokens a window has room for."""


def require_support(labels: Sequence[str], is_single: bool) -> None:
    if is_single:
        raise SpecError("windows are of a premise, and single texts have none. Leave out `long`.")
    if ENTAILMENT not in labels:
        raise SpecError(
            f"the window with the most {ENTAILMENT} decides, but the labels are {listing(labels)}. "
            f"Call the supported class {ENTAILMENT}, with `label_map` or a checkpoint's --labels."
        )


def windows_of(text: str, tokens: Spans, room: int) -> list[tuple[int, int]]:
    """Character spans of at most `room` tokens: each sentence, and then the widest that fit."""
    if len(tokens) <= room:
        return [(0, len(text))]
    room -= min(4, room // 8)  # without its leading space, a word can take more tokens
    ends = [found.end() for found in _SENTENCE_END.finditer(text)]
    spans = []
    for sentence in np.split(tokens, np.searchsorted(tokens[:, 1], ends, side="right")):
        if len(sentence) >= _SHORTEST_SENTENCE:
            width = _LONGEST_SENTENCE // (1 if len(sentence) <= _LONGEST_SENTENCE else 2)
            spans += overlapping(text, sentence, min(room, width))
    return list(dict.fromkeys([*spans, *overlapping(text, tokens, room)]))


def overlapping(text: str, tokens: Spans, room: int) -> list[tuple[int, int]]:
    """Spans that cover the tokens, each starting within the first half of the one before.

    They start and end between words, unless no space is near.
    """
    reach = room // 8

    def at_word(place: int) -> int:
        """The nearest token at or before `place` that follows a space."""
        for token in range(place, max(0, place - reach), -1):
            start = int(tokens[token, 0])  # which some tokenizers put before the space
            if text[start - 1 : start].isspace() or text[start : start + 1].isspace():
                return token
        return place

    def span(first: int, after: int) -> tuple[int, int]:
        start, end = int(tokens[first, 0]), int(tokens[after - 1, 1])
        return end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())

    first, spans = 0, []
    while first + room < len(tokens):
        spans.append(span(first, at_word(first + room)))
        following = at_word(first + max(1, room // 2))
        last = len(tokens) - room + reach  # from here the last window is nearly full
        first = at_word(last) if following > last else following
    return [*spans, span(first, len(tokens))]


class WindowTokenizer:
    """Gives a row for each window, where `tokenizer` gives one for each pair."""

    def __init__(self, tokenizer: SpanTokenizer) -> None:
        self._tokenizer = tokenizer

    def save(self, folder: Path) -> None:
        self._tokenizer.save(folder)

    def encode(self, sets: Sequence[PairSet]) -> list[Encoded]:
        spread = [pd.DataFrame(self._windows(pairs)) for pairs in sets]
        as_sets = [replace(pairs, rows=rows) for pairs, rows in zip(sets, spread, strict=True)]
        return [
            replace(
                data,
                windows=rows[["pair", "start", "end"]].to_numpy(np.int64),
                truncated=max(data.truncated and 1, rows["pair"][rows["is_cut"]].nunique()),
            )
            for data, rows in zip(self._tokenizer.encode(as_sets), spread, strict=True)
        ]

    def _windows(self, pairs: PairSet) -> Iterator[dict[str, Any]]:
        for at in range(0, len(pairs.rows), _CHUNK):
            rows = pairs.rows.iloc[at : at + _CHUNK]
            texts = rows["premise"].tolist(), rows["hypothesis"].tolist()
            both = zip(*texts, *map(self._tokenizer.spans, texts), strict=True)
            for pair, (premise, hypothesis, first, second) in enumerate(both, at):
                room, kept = self._tokenizer.room(len(first), len(second))
                is_cut = kept < len(second)
                shared = {
                    "pair": pair,
                    "hypothesis": hypothesis[: second[kept - 1, 1]] if is_cut else hypothesis,
                    "is_cut": is_cut,
                }
                for start, end in windows_of(premise, first, room):
                    yield shared | {"premise": premise[start:end], "start": start, "end": end}


def deciding(data: Encoded, found: NDArray[Any], labels: Sequence[str]) -> NDArray[np.intp]:
    """For each pair, the first of its rows with the most entailment. `found` is [rows, labels]."""
    if not len(data.windows):
        return np.arange(len(data))
    pairs = data.windows[:, 0]
    # A window that is not a number decides, so that it shows.
    support = np.nan_to_num(found[:, list(labels).index(ENTAILMENT)], nan=np.inf)
    return np.lexsort((-support, pairs))[np.unique(pairs, return_index=True)[1]]
