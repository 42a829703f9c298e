"""Properties of a row's texts. The word lists are English."""

import re
from collections.abc import Callable

from seedwise.analysis.passives import has_passive

_WORD = re.compile(r"\w+(?:'\w+)*")
_NEGATIONS = frozenset(
    {"no", "not", "never", "none", "nobody", "nothing", "nowhere", "neither", "nor", "cannot"}
)
_LENGTHS = (10, 20, 30, 40, 60, 100)  # fixed, so that a slice means the same in every set
_BANDS = (
    *(f"{low + 1}-{high} words" for low, high in zip((0, *_LENGTHS), _LENGTHS, strict=False)),
    f"{_LENGTHS[-1] + 1}+ words",
)

Words = list[str]


def words(text: str) -> Words:
    """Split a text into lower-case words, without punctuation."""
    return _WORD.findall(text.lower().replace("’", "'"))


def word_overlap(premise: Words, hypothesis: Words) -> bool:
    """Whether every word of the hypothesis is in the premise."""
    return bool(hypothesis) and set(hypothesis) <= set(premise)


def subsequence(premise: Words, hypothesis: Words) -> bool:
    """Whether the hypothesis occurs in the premise as consecutive words."""
    return bool(hypothesis) and f" {' '.join(hypothesis)} " in f" {' '.join(premise)} "


def negation(premise: Words, hypothesis: Words) -> str:
    """Say which of the texts has a negation."""
    return _name_matching_texts(has_negation(premise), has_negation(hypothesis))


def passive(premise: Words, hypothesis: Words) -> str:
    """Say which of the texts has a passive."""
    return _name_matching_texts(has_passive(premise), has_passive(hypothesis))


def _name_matching_texts(premise: bool, hypothesis: bool) -> str:
    return ("neither", "premise", "hypothesis", "both")[premise + 2 * hypothesis]


def has_negation(text: Words) -> bool:
    return any(word in _NEGATIONS or word.endswith("n't") for word in text)


def length(*texts: Words) -> str:
    """Name the length band of the texts' total number of words, such as "11-20 words"."""
    total = sum(map(len, texts))
    return _BANDS[sum(total > limit for limit in _LENGTHS)]


Properties = dict[str, Callable[..., bool | str]]
PAIR_PROPERTIES: Properties = {
    test.__name__: test for test in (word_overlap, subsequence, negation, passive, length)
}
SINGLE_TEXT_PROPERTIES: Properties = {
    "negation": has_negation,
    "passive": has_passive,
    "length": length,
}
