"""Which answer a reply gives."""

import math

import pytest

from seedwise.models.prompted.reading import read
from seedwise.spec.default_prompts import DEFAULT_PROMPTS
from seedwise.spec.prompts import Prompt
from seedwise.store.records import Reply


def reading(text, odds=(), answers="Yes Maybe No", is_cut=False):
    classes = dict(zip(["entailment", "neutral", "contradiction"], answers.split(), strict=True))
    tokens = [(token, math.log(chance)) for token, chance in dict(odds).items()]
    reply = Reply(request="", text=text, first_tokens=tokens, is_cut=is_cut)
    return read(reply, Prompt(text="{premise}{hypothesis}", answers=classes))


def test_spellings_of_one_answer_are_summed_and_other_tokens_left_out():
    found = reading(
        "No", {"No": 0.3, "Yes": 0.2, " yes": 0.1, "YES": 0.1, "The": 0.2, "maybe": 0.1}
    )
    assert (found.code, found.is_partial) == (0, False)
    assert found.probabilities == pytest.approx([0.5, 0.125, 0.375])


def test_an_answer_that_is_not_listed_has_no_probability_and_is_counted():
    found = reading("No", {"No": 0.6, "Yes": 0.2})
    assert (list(found.probabilities), found.is_partial) == ([0.25, 0, 0.75], True)


@pytest.mark.parametrize(
    ("text", "odds", "expected"),
    [
        ("Unclear", {"Un": 0.5, "Correct": 0.3, "Inc": 0.2}, [0.3, 0.5, 0.2]),
        ("Correct", {"Correct": 0.3, "In": 0.2, "Incorrect": 0.1}, [0.75, 0, 0.25]),
        ("In the text", {"In": 0.8, "Correct": 0.1, "Inc": 0.1}, [0.5, 0, 0.5]),
        ("Correct", {"Correct": 0.5, "I": 0.5}, [1, 0, 0]),
    ],
)
def test_the_start_of_a_word_counts_only_where_it_stands_for_the_answer(text, odds, expected):
    found = reading(text, odds, "correct unclear incorrect")
    assert found.probabilities == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "odds", "code"),
    [
        ("**No**", {"**": 0.9, "Yes": 0.1}, 2),
        ("The answer is No.", {"The": 0.9, "Yes": 0.06, "No": 0.04}, 2),
        ("\nNo", {"\n": 0.9, "Yes": 0.1}, 2),
        ("I cannot help with that.", {"I": 0.99, "No": 0.009}, -1),
        ("Όχι", {"\ufffd": 0.9, "Yes": 0.1}, 1),
    ],
)
def test_odds_never_overrule_what_a_reply_says(text, odds, code):
    found = reading(text, odds, "Yes Όχι No")
    assert (found.code, found.probabilities) == (code, None)


def test_odds_alone_are_marked_as_such():
    found = reading("It depends", {"It": 0.9, "Yes": 0.06, "No": 0.02})
    assert (found.code, found.is_indirect, found.probabilities[0]) == (0, True, 0.75)
    assert not reading("Yes it is", {"Yes": 0.6, "It": 0.4}).is_indirect


def test_a_first_token_that_two_answers_share_leaves_it_to_the_text():
    found = reading("Unsure.", {"Un": 0.9, "True": 0.1}, "True Unsure Untrue")
    assert (found.code, found.probabilities) == (1, None)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        *[("Yes", 0), (" no.", 2), ("**Maybe**", 1), ('"No"', 2), ("No, it is not.", 2)],
        *[("Yes\n\nBecause", 0), ("The answer is no.", 2), ("Reply: Yes", 0), ("No - it rains", 2)],
        *[("<think>Yes, or not?</think>\nNo", 2), ("No, no one says so.", 2)],
        *[("No doubt", -1), ("Yes or No?", -1), ("Yes, Maybe or No", -1), ("Yes/No", -1)],
        *[("Nobody knows", -1), ("It is not yes", -1), ("", -1), ("<think>Yes.", -1)],
        *[("No-one can say", -1), ("Yes: no.", -1), ("Yes, or no", -1)],
    ],
)
def test_a_text_counts_only_if_it_names_one_answer(text, code):
    assert (reading(text).code, reading(text, {"<b>": 0.9}).code) == (code, code)


def test_a_word_at_the_end_of_a_cut_reply_may_be_half_of_another():
    assert reading("The answer is no", is_cut=True).code == -1
    assert reading("No. The text says th", is_cut=True).code == 2
    assert reading("No", is_cut=True).code == 2  # as its first token would be read


def test_every_default_answer_is_read_as_its_class():
    forms = [form for forms in DEFAULT_PROMPTS for form in forms]
    assert len({form.text for form in forms}) == 16
    for form in forms:
        replies = [Reply(request="", text=form.answers[label]) for label in form.classes]
        assert [read(reply, form).code for reply in replies] == [*range(len(replies))]
