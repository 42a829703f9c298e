"""Splits a premise that is too long into overlapping windows, each with the whole hypothesis.

There are two sizes. The widest windows suit models that were trained on passages. Each sentence is
a window too: most NLI models were trained on sentences, and miss a sentence among 256 tokens.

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
from seedwise.stopwatch import Stopwatch
from seedwise.wording import listing

_CHUNK = 256  # pairs whose tokens are in memory at once
_SHORTEST_SENTENCE, _LONGEST_SENTENCE = 4, 96  # in tokens
# A sentence does not end after an initial or a title, such as J. or Mrs.
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?…]["'”’)\]]*(?=\s)|[。！？\n]"""  # noqa: RUF001
)


class SpanTokenizer(Tokenizer, Protocol):
    """A tokenizer that can say where each token is in its text, as windows require."""

    def spans(self, texts: Sequence[str]) -> list[Spans]:
        """Return where each text's tokens start and end."""

    def token_budget(self, premise: int, hypothesis: int) -> tuple[int, int]:
        """Given both texts' lengths in tokens, return how many of each fit in a window."""


def require_windows_apply(labels: Sequence[str], is_single: bool) -> None:
    """Raise unless windows can be used: they need pairs of texts and an entailment label."""
    if is_single:
        raise SpecError("windows split a premise, and single texts have none. Leave out `long`.")
    if ENTAILMENT not in labels:
        raise SpecError(
            f"the window with the highest probability of {ENTAILMENT} decides the answer, but the "
            f"labels are {listing(labels)}. Call the supported class {ENTAILMENT}, with "
            "`label_map` or a checkpoint's --labels."
        )


def window_spans(text: str, tokens: Spans, limit: int) -> list[tuple[int, int]]:
    """Return character spans of at most `limit` tokens: each sentence, then the widest windows."""
    if len(tokens) <= limit:
        return [(0, len(text))]
    limit -= min(4, limit // 8)  # without its leading space, a word can take more tokens
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    spans = []
    for sentence in np.split(tokens, np.searchsorted(tokens[:, 1], ends, side="right")):
        if len(sentence) >= _SHORTEST_SENTENCE:
            # A sentence that is too long is read in windows of half the longest length.
            width = _LONGEST_SENTENCE // (1 if len(sentence) <= _LONGEST_SENTENCE else 2)
            spans += overlapping_spans(text, sentence, min(limit, width))
    return list(dict.fromkeys([*spans, *overlapping_spans(text, tokens, limit)]))


def overlapping_spans(text: str, tokens: Spans, limit: int) -> list[tuple[int, int]]:
    """Return spans that cover the tokens. Each starts in the first half of the one before.

    Spans start and end between words, unless no space is near.
    """
    search_range = limit // 8  # how many tokens back to look for a space

    def word_start(index: int) -> int:
        """Return the nearest token at or before `index` that follows a space."""
        for token in range(index, max(0, index - search_range), -1):
            start = int(tokens[token, 0])  # some tokenizers include the space in the token
            if text[start - 1 : start].isspace() or text[start : start + 1].isspace():
                return token
        return index

    def span(first: int, stop: int) -> tuple[int, int]:
        """Return the characters of tokens `first` to `stop`, without surrounding white space."""
        start, end = int(tokens[first, 0]), int(tokens[stop - 1, 1])
        return end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())

    first, spans = 0, []
    while first + limit < len(tokens):
        spans.append(span(first, word_start(first + limit)))
        next_start = word_start(first + max(1, limit // 2))
        last = len(tokens) - limit + search_range  # from here the last window is nearly full
        first = word_start(last) if next_start > last else next_start
    return [*spans, span(first, len(tokens))]


class WindowTokenizer:
    """Wraps a tokenizer, so that it gives one row for each window instead of each pair."""

    def __init__(self, tokenizer: SpanTokenizer) -> None:
        self._tokenizer = tokenizer

    def save(self, folder: Path) -> None:
        self._tokenizer.save(folder)

    def encode(self, sets: Sequence[PairSet]) -> list[Encoded]:
        window_rows, seconds = [], []
        for pairs in sets:
            with (stopwatch := Stopwatch()).running():
                window_rows.append(pd.DataFrame(self._windows(pairs)))
            seconds.append(stopwatch.seconds)
        as_sets = [replace(pairs, rows=rows) for pairs, rows in zip(sets, window_rows, strict=True)]
        return [
            replace(
                data,
                windows=rows[["pair", "start", "end"]].to_numpy(np.int64),
                truncated=max(data.truncated and 1, rows["pair"][rows["is_cut"]].nunique()),
                seconds=data.seconds + splitting,
            )
            for data, rows, splitting in zip(
                self._tokenizer.encode(as_sets), window_rows, seconds, strict=True
            )
        ]

    def _windows(self, pairs: PairSet) -> Iterator[dict[str, Any]]:
        """Yield one row for each window, with the index of its pair."""
        for offset in range(0, len(pairs.rows), _CHUNK):
            rows = pairs.rows.iloc[offset : offset + _CHUNK]
            premises, hypotheses = rows["premise"].tolist(), rows["hypothesis"].tolist()
            spans = zip(*map(self._tokenizer.spans, (premises, hypotheses)), strict=True)
            for i, (premise_spans, hypothesis_spans) in enumerate(spans):
                premise, hypothesis = premises[i], hypotheses[i]
                lengths = len(premise_spans), len(hypothesis_spans)
                premise_limit, hypothesis_limit = self._tokenizer.token_budget(*lengths)
                if is_cut := hypothesis_limit < len(hypothesis_spans):
                    hypothesis = hypothesis[: hypothesis_spans[hypothesis_limit - 1, 1]]
                shared = {"pair": offset + i, "hypothesis": hypothesis, "is_cut": is_cut}
                for start, end in window_spans(premise, premise_spans, premise_limit):
                    yield shared | {"premise": premise[start:end], "start": start, "end": end}


def deciding_windows(
    data: Encoded, probabilities: NDArray[Any], labels: Sequence[str]
) -> NDArray[np.intp]:
    """Return the row of each pair's window with the highest probability of entailment.

    The first wins a tie. Without windows, each pair has one row.
    """
    if not len(data.windows):
        return np.arange(len(data))
    pairs = data.windows[:, 0]
    # A window with NaN wins, so that the failure is not hidden.
    entailment = np.nan_to_num(probabilities[:, list(labels).index(ENTAILMENT)], nan=np.inf)
    return np.lexsort((-entailment, pairs))[np.unique(pairs, return_index=True)[1]]


def deciding_spans(
    data: Encoded, probabilities: NDArray[Any], labels: Sequence[str]
) -> NDArray[np.int64] | None:
    """Return each pair's number of windows, and the deciding one's start and end: [pairs, 3]."""
    if not len(data.windows):
        return None
    spans = data.windows[deciding_windows(data, probabilities, labels), 1:]
    return np.column_stack([np.bincount(data.windows[:, 0]), spans])
