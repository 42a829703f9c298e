"""The confidence that a reply's log-probabilities give its answer."""

import json
import math

import pytest

from seedwise.models.prompted.reading import read, with_answer_tokens_only
from seedwise.spec.prompts import Prompt
from seedwise.store.prompt_records import Reply, ReplyToken


def prompt(answers):
    return Prompt(text="{text}", answers={f"c{n}": a for n, a in enumerate(answers.split("|"))})


def token(listed):
    """A text that is certain, or the likeliest tokens with the written one first."""
    listed = {listed: 1.0} if isinstance(listed, str) else listed
    alternatives = [(text, math.log(probability)) for text, probability in listed.items()]
    return ReplyToken(
        text=alternatives[0][0], logprob=alternatives[0][1], alternatives=alternatives
    )


def reading(text, *tokens, answers="Yes|Maybe|No"):
    """As the reply is read after it has been stored."""
    reply = Reply(request="", text=text, tokens=[*map(token, tokens)])
    stored = with_answer_tokens_only(reply, prompt(answers)).model_dump_json()
    return read(Reply.model_validate_json(stored), prompt(answers))


def test_spellings_of_one_answer_are_summed_and_other_tokens_left_out():
    result = reading(
        "Yes", {"Yes": 0.3, "No": 0.2, " yes": 0.1, "NO": 0.1, "The": 0.2, "maybe": 0.1}
    )
    assert (result.code, result.is_partial) == (0, False)
    assert result.probabilities == pytest.approx([0.5, 0.125, 0.375])


def test_the_text_decides_even_where_another_answer_was_likelier():
    result = reading("No", {"No": 0.3, "Yes": 0.25, " yes": 0.25})
    assert (result.code, result.probabilities[2]) == (2, pytest.approx(0.375))


def test_an_answer_that_is_not_listed_has_no_probability_and_is_counted():
    result = reading("No", {"No": 0.6, "Yes": 0.2})
    assert (list(result.probabilities), result.is_partial) == ([0.25, 0, 0.75], True)


def test_with_no_other_answer_listed_the_rest_is_spread_evenly():
    assert reading("No", {"No": 0.6}).probabilities == pytest.approx([0.2, 0.2, 0.6])


@pytest.mark.parametrize("text", ["I cannot help with that.", "It depends"])
def test_probabilities_never_stand_in_for_a_missing_answer(text):
    result = reading(text, {text.split()[0]: 0.5, "No": 0.4, "Yes": 0.1})
    assert (result.code, result.probabilities) == (-1, None)


SURE_NO = {"No": 0.9, "Yes": 0.1}
YES = {" Yes": 0.6, " No": 0.2, " Maybe": 0.2}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The answer is Yes.", [{"The": 0.5, "No": 0.5}, " answer", " is", YES, "."]),
        ("No, wait</think> Yes", [SURE_NO, ", wait", "</think>", YES]),
        ("Yes", ["<think>", {"Yes": 0.9, "No": 0.1}, "</think>", YES, "<|end|>"]),  # kept apart
        ("Yes", [YES]),  # the server has stripped the space
        ("Yes \N{THUMBS UP SIGN}", [YES, " \\xf0\\x9f", "\\x91\\x8d"]),
        ("** Yes**, it is", ["**", YES]),  # a server that gives only the first tokens
    ],
)
def test_the_confidence_is_read_where_the_answer_stands(text, tokens):
    result = reading(text, *tokens)
    assert (result.code, result.probabilities) == (0, pytest.approx([0.6, 0.2, 0.2]))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Yes? Hmm.</think>Yes", [YES]),
        ("The answer is Yes", [SURE_NO]),
        ("Yes", [SURE_NO]),
        ("Yes", []),
    ],
)
def test_tokens_that_do_not_spell_the_answer_give_no_confidence(text, tokens):
    result = reading(text, *tokens)
    assert (result.code, result.probabilities) == (0, None)


def test_answers_that_share_a_first_token_are_told_apart_by_the_later_ones():
    tokens = {"card": 0.9, "top": 0.1}, {"_arr": 0.7, "_link": 0.3}, "ival"
    result = reading("card_arrival", *tokens, answers="card arrival|card linking|top up|top fee")
    assert (result.code, result.probabilities) == (0, pytest.approx([0.63, 0.27, 0.05, 0.05]))


def test_a_first_token_that_two_answers_share_says_nothing_by_itself():
    result = reading("Unsure.", {"Un": 0.9, "True": 0.1}, answers="True|Unsure|Untrue")
    assert (result.code, result.probabilities) == (1, None)


def test_an_answer_that_starts_another_answer_shares_with_it():
    answers, stop = "limit|limit change|other", {"": 0.75, " change": 0.25}
    short = reading("limit", {"limit": 0.8, "other": 0.2}, stop, answers=answers)
    assert short.probabilities == pytest.approx([0.6, 0.2, 0.2])
    for end in (".", "<|im_end|>", " because"):
        long = reading("limit change", "limit", {" change": 0.75, end: 0.25}, answers=answers)
        assert long.probabilities == pytest.approx([0.25, 0.75, 0])


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ({"Correct": 0.5, "Un": 0.3, "Inc": 0.2}, [0.5, 0.3, 0.2]),
        ({"Correct": 0.3, "In": 0.2, "Incorrect": 0.1}, [0.75, 0, 0.25]),
        ({"Correct": 0.6, "I": 0.2, "Unclear": 0.2}, [0.75, 0.25, 0]),
    ],
)
def test_the_start_of_a_word_counts_only_where_it_stands_for_an_answer(listed, expected):
    result = reading("Correct", listed, answers="correct|unclear|incorrect")
    assert result.probabilities == pytest.approx(expected)


def test_a_long_reply_is_stored_with_few_tokens():
    reply = Reply(request="", text="Hm. " * 500 + "Answer: Yes. Done")
    reply.tokens = [*map(token, [*["Hm. "] * 500, "Answer:", YES, ".", " Done"])]
    stored = with_answer_tokens_only(reply, prompt("Yes|No"))
    assert [kept.text for kept in stored.tokens] == [" Yes", "."]


@pytest.mark.parametrize(
    ("text", "code", "probabilities"), [("No.", 2, [0.1, 0, 0.9]), ("No, wait</think>Yes", 0, None)]
)
def test_the_first_tokens_of_an_earlier_release_are_read_too(text, code, probabilities):
    line = {"request": "", "text": text, "first_tokens": token(SURE_NO).alternatives}
    result = read(Reply.model_validate_json(json.dumps(line)), prompt("Yes|Maybe|No"))
    assert (result.code, result.probabilities) == (
        code,
        probabilities and pytest.approx(probabilities),
    )
