"""Reads an endpoint's reply. The text gives the answer; log-probabilities give its confidence."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seedwise.models.prompted.stated_answer import StatedAnswer, stated_answer
from seedwise.spec.prompts import Prompt
from seedwise.store.prompt_records import Reply, ReplyToken
from seedwise.store.run_folder import NO_PREDICTION

_MARKUP = " \n\t*_`\"'“”‘’([{.,;:!)]}"  # around an answer in a token  # noqa: RUF001


@dataclass(frozen=True)
class Reading:
    """The class that one reply states, and the classes' probabilities if they are known."""

    code: int  # a position in the prompt's classes, or NO_PREDICTION
    probabilities: NDArray[np.float32] | None = None
    is_partial: bool = False  # some answer was not among the likeliest tokens


def read(reply: Reply, form: Prompt) -> Reading:
    """Return the class that a reply states, with probabilities if its tokens provide them."""
    if (answer := _find_answer(reply, form)) is None:
        return Reading(NO_PREDICTION)
    tokens, following, _ = _answer_tokens(answer, reply.tokens, reply.tokens_start)
    wordings = [[*map(_normalize, form.wordings(label))] for label in form.classes]
    written = _normalize("".join(token.text for token in tokens))
    is_spelled = _normalize(reply.text[answer.start : answer.end]) in written
    if not tokens or not (is_spelled or _matching_classes(written, wordings) == [answer.code]):
        return Reading(answer.code)
    masses = _answer_masses(tokens, following, answer.code, wordings)
    if masses[answer.code] == 0:  # OpenAI gives -9999 for a token outside its likeliest
        return Reading(answer.code)
    is_unlisted = masses == 0
    if is_unlisted.sum() == len(masses) - 1:
        masses[is_unlisted] = max(0.0, 1 - masses[answer.code]) / is_unlisted.sum()
    return Reading(answer.code, (masses / masses.sum()).astype(np.float32), bool(is_unlisted.any()))


def with_answer_tokens_only(reply: Reply, form: Prompt) -> Reply:
    """Drop the tokens that are not needed to read the answer. They could take megabytes."""
    tokens: list[ReplyToken] = []
    start = 0
    answer = _find_answer(reply, form)
    if answer and (first := _first_token_position(reply, answer)) is not None:
        spelling, following, start = _answer_tokens(answer, reply.tokens, first)
        tokens = [*spelling, following] if following else spelling
    return reply.model_copy(update={"tokens": tokens, "tokens_start": start})


def _find_answer(reply: Reply, form: Prompt) -> StatedAnswer | None:
    return None if reply.is_filtered else stated_answer(reply.text, form, reply.is_cut)


def _first_token_position(reply: Reply, answer: StatedAnswer) -> int | None:
    """Return where in the text the first token starts, or None if tokens and text do not match.

    The position is negative where the tokens begin with reasoning that the text leaves out. Only
    one side of the answer has to match, since a token can hold half a character.
    """
    joined, text = "".join(token.text for token in reply.tokens), reply.text.rstrip()
    if len(joined) >= len(text) and (index := joined.rfind(text[answer.start :])) >= 0:
        return answer.start - index
    opening, joined_opening = text[: answer.end].lstrip(), joined.lstrip()
    if joined_opening.startswith(opening) or opening.startswith(joined_opening):
        return answer.end - len(opening) - (len(joined) - len(joined_opening))
    return None


def _answer_tokens(
    answer: StatedAnswer, tokens: Sequence[ReplyToken], position: int
) -> tuple[list[ReplyToken], ReplyToken | None, int]:
    """Return the tokens that spell the answer, the token after them, and where they start.

    `tokens` start at `position`.
    """
    spelling: list[ReplyToken] = []
    start = position
    for token in tokens if position <= answer.start else ():
        if position >= answer.end:
            return spelling, token, start
        position += len(token.text)
        if position <= answer.start:
            start = position
        else:
            spelling.append(token)
    return spelling, None, start


def _answer_masses(
    tokens: Sequence[ReplyToken],
    following: ReplyToken | None,
    stated: int,
    wordings: list[list[str]],
) -> NDArray[np.float64]:
    """Return each class's probability. The stated answer gets the product over its tokens.

    At each of those tokens, every other likely token goes to the answers that it would have begun.
    The `following` token could have made a longer answer, as "limit change" of "limit".
    """
    masses, written, probability = np.zeros(len(wordings)), "", 1.0
    for token in tokens:
        masses += probability * _alternative_masses(written, token, wordings)
        written, probability = written + token.text, probability * math.exp(token.logprob)
    longer = np.zeros(len(wordings))
    if following:
        longer = _alternative_masses(written, following, wordings)
    longer[stated] = 0
    longer[stated] = max(0.0, 1 - longer.sum())
    return masses + probability * longer


def _alternative_masses(
    written: str, token: ReplyToken, wordings: list[list[str]]
) -> NDArray[np.float64]:
    """Return each class's probability from the other tokens that could have followed `written`."""
    masses = np.zeros(len(wordings))
    listed = {_normalize(written + text) for text, _ in token.alternatives}
    complete = [code for code, answers in enumerate(wordings) if _normalize(written) in answers]
    for text, logprob in token.alternatives:
        classes = _matching_classes(written + text, wordings, listed)
        if not classes and not re.match(r"[\w-]", text):  # the reply would have ended an answer
            classes = complete
        if classes and text != token.text:
            masses[classes] += math.exp(logprob) / len(classes)
    return masses


def _matching_classes(
    text: str, wordings: list[list[str]], listed: set[str] | None = None
) -> list[int]:
    """Return the class whose answer is `text`, or else the classes whose answers start with it.

    An answer in `listed` is not matched by its start: if "Incorrect" is among the likeliest tokens,
    then the token "In" more probably opens a sentence.
    """
    text = _normalize(text)
    if exact := [code for code, answers in enumerate(wordings) if text in answers]:
        return exact
    return [
        code
        for code, answers in enumerate(wordings)
        if len(text) > 1 and any(w.startswith(text) and w not in (listed or ()) for w in answers)
    ]


def _normalize(text: str) -> str:
    """Normalise a text, so that "Card_arrival" and " card arrival" are equal."""
    return re.sub(r"(?<=\w)[\s_-]+", " ", text.strip(_MARKUP) or text.strip()).strip().casefold()
