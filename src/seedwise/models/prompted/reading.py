"""Reads the answer in an endpoint's reply: from its first token's odds, or else from its text."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from seedwise.spec.prompts import Prompt, first_word
from seedwise.store.records import Reply
from seedwise.store.run_folder import NO_PREDICTION

# What may come before an answer in a text: reasoning, and "The answer is" or "Verdict:".
_OPENING = r"(?:.*</think>)?\W*(?:(?:the )?(?:\w+ )?answer is\W+|\w+(?: answer)?\W*:\W*)?"


@dataclass(frozen=True)
class Reading:
    code: int  # a position in the prompt's classes, or NO_PREDICTION
    probabilities: NDArray[np.float32] | None = None
    is_partial: bool = False  # an answer was not among the likeliest tokens, and so has 0


def read(reply: Reply, form: Prompt) -> Reading:
    answers = [form.answers[label] for label in form.classes]
    scores = _first_token_scores(reply, [first_word(answer) for answer in answers])
    if scores is None:
        return Reading(_named(reply, answers))
    found = softmax(scores).astype(np.float32)
    return Reading(int(scores.argmax()), found, bool(np.isinf(scores).any()))


def _first_token_scores(reply: Reply, words: list[str]) -> NDArray[np.float64] | None:
    """Spellings of one answer are summed. None if the tokens cannot tell the answers apart.

    The start of a word stands for it only where the word is not listed whole, since "In" more
    often opens a sentence than "Incorrect". The reply's own first token is judged by its text.
    """
    tokens = [(token.strip().casefold(), logprob) for token, logprob in reply.first_tokens]
    text, whole = reply.text.strip().casefold(), {token for token, _ in tokens}
    scores = np.full(len(words), -np.inf)
    for token, logprob in tokens:
        meant = [word for word in words if word == token]
        if token and text.startswith(token):
            meant = [
                word for word in words if word.startswith(token) and text.startswith(word)
            ] or meant
            if meant != [token] and meant and sum(word.startswith(token) for word in words) > 1:
                return None
        elif not meant and len(token) > 1:
            meant = [word for word in words if word.startswith(token) and word not in whole]
        if len(meant) == 1:
            place = words.index(meant[0])
            scores[place] = np.logaddexp(scores[place], logprob)
    return scores if np.isfinite(scores).any() else None


def _named(reply: Reply, answers: list[str]) -> int:
    """Only an answer that stands by itself counts: "No doubt" and "True or False?" name none."""
    spelt = [re.escape(answer) for answer in answers]
    end = r"(?![\w'’-])[*_\"”'’`)\] ]*(?:[.,;:!(\n—–-]" + (")" if reply.is_cut else "|$)")
    rival = rf"(?!\W*(?:or|{'|'.join(spelt)})\b[^\w\n]*(?:or\b|[.,?/]|$))"
    flags = re.IGNORECASE | re.DOTALL
    found = [
        code
        for code, answer in enumerate(spelt)
        if re.match(f"{_OPENING}{answer}{end}{rival}", reply.text.strip(), flags)
    ]
    is_thinking = "<think>" in reply.text and "</think>" not in reply.text
    return found[0] if len(found) == 1 and not is_thinking else NO_PREDICTION
