"""Reads the answer in an endpoint's reply: from its first token's odds, or else from its text."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from seedwise.spec.prompts import Prompt, first_word
from seedwise.store.records import Reply
from seedwise.store.run_folder import NO_PREDICTION


@dataclass(frozen=True)
class Reading:
    code: int  # a position in the prompt's classes, or NO_PREDICTION
    probabilities: NDArray[np.float32] | None = None
    is_partial: bool = False  # an answer was not among the likeliest tokens, and so has 0


def read(reply: Reply, form: Prompt) -> Reading:
    scores = _first_token_scores(reply, [first_word(answer) for answer in form.choices])
    if scores is None:
        return Reading(_named(reply, form.choices))
    found = softmax(scores).astype(np.float32)
    return Reading(int(scores.argmax()), found, bool(np.isinf(scores).any()))


def _first_token_scores(reply: Reply, words: list[str]) -> NDArray[np.float64] | None:
    """Spellings of one answer are summed. None if the tokens cannot tell the answers apart."""
    tokens = [(token.strip().casefold(), logprob) for token, logprob in reply.first_tokens]
    text, listed = reply.text.strip().casefold(), {token for token, _ in tokens}
    scores = np.full(len(words), -np.inf)
    for token, logprob in tokens:
        begun = [word for word in words if token and word.startswith(token)]
        if token in words:
            meant = [token]
        elif text.startswith(token):  # the reply shows how this one went on
            meant = [word for word in begun if text.startswith(word)]
            if meant and len(begun) > 1:
                return None
        else:  # beside a whole "Incorrect", "In" is more likely to open a sentence
            meant = [word for word in begun if word not in listed and len(token) > 1]
        if len(meant) == 1:
            place = words.index(meant[0])
            scores[place] = np.logaddexp(scores[place], logprob)
    return scores if np.isfinite(scores).any() else None


def _named(reply: Reply, answers: list[str]) -> int:
    """Only an answer that stands by itself counts: "No doubt" and "True or False?" name none."""
    text = reply.text.rpartition("</think>")[2].strip()
    if "<think>" in text:
        return NO_PREDICTION
    any_answer = "|".join(map(re.escape, answers))
    opening = (
        rf"\W*(?:(?:the )?(?:\w+ )?answer is\W+|(?!(?:{any_answer})\b)\w+(?: answer)?\W*:\W*)?"
    )
    end = r"(?![\w'’-])[*_\"”'’`)\] ]*(?:[.,;:!(\n—–-]" + (")" if reply.is_cut else "|$)")
    no_rival = rf"(?!\W*(?:or\b|(?:{any_answer}) *(?:or\b|[.,?]|$)))"
    for code, answer in enumerate(answers):
        if re.match(opening + re.escape(answer) + end + no_rival, text, re.IGNORECASE):
            return code
    return NO_PREDICTION
