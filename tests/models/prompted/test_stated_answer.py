"""Which answer a reply's text states."""

import pytest

from seedwise.data.banking77 import INTENTS
from seedwise.models.prompted.stated_answer import stated_answer
from seedwise.spec.default_prompts import NLI_PROMPTS
from seedwise.spec.prompts import ClassNamePrompt, Prompt
from seedwise.store.migrate.prompted import EARLIER_NLI_PROMPTS


def stated(text, answers, is_cut=False):
    prompt = Prompt(text="{text}", answers={answer: answer for answer in answers.split("|")})
    match = stated_answer(text, prompt, is_cut)
    return match and prompt.classes[match.code]


def cases(by_answers):
    return [
        (answers, text, expected)
        for answers, replies in by_answers.items()
        for expected, texts in replies.items()
        for text in texts
    ]


ALONE_OR_IN_A_SENTENCE = {
    "Yes|Maybe|No": {
        "Yes": [
            *["Yes", "yes.", " YES!", "**Yes**", "_Yes_", "`Yes`", "# Yes", "- Yes", "(Yes)"],
            *["Yes\n\nBecause no other reading fits.", "Yes it does", "Yes — it follows."],
            *["Yes, and no other reading fits.", "Yes, there is no contradiction.", "I'd say yes."],
            *["There is no contradiction, so yes.", "No doubt: yes.", "Based on the text, yes."],
            *["I lean towards Yes", "Yes is the answer.", "Yes.<|im_end|>", "Yes, but why ask?"],
        ],
        "No": [
            *[" no.", '"No"', "'No'", "No, it is not.", "No - it rains", "No, no one says so."],
            *["No it does not follow", "Not Yes but No", "Yes or No? No.", "No, maybe not."],
            *["The text does not say so.\n\nNo", "I would have to say no.", "Sadly, no."],
            *["I'll go with No because it rains.", "No (the premise says otherwise)"],
        ],
        "Maybe": ["Maybe", "Maybe. One cannot say yes or no.", "**Maybe**, it depends."],
    },
    "right|guessing|wrong": {
        "wrong": ["The reader is wrong.", "wrong. The man turned right.", "He is clearly wrong"],
        "right": ["The reader is right in saying so.", "That's right."],
    },
    "true|false": {
        "false": [
            *["The claim is **false**.", "The statement is false because it rains.", "False."],
            *['The claim "He is not here" is false.', "The claim that he did not go is false."],
            *["It's true that he walks, but the claim is false.", "It is not true; it is false."],
            *["At first it looks true. But it is **false**.", '{"entailed": false}'],
            *["The first part is true. Therefore the claim is false.", "It appears to be false."],
            "Even if the premise is true, the hypothesis is false.",
        ],
        "true": ["True. The opposite would be false.", "The claim is true according to the text."],
    },
    "positive|negative|neutral": {
        "positive": ["This is a very positive review.", "Positive sentiment", "It sounds positive"],
        "neutral": ["It is neither positive nor negative, so it is neutral."],
    },
    "spam|not spam": {
        "not spam": ["It is not spam.", "Not_spam", "This isn't spam.", "Non-spam", "not\\_spam"],
        "spam": ["This is spam."],
    },
    "entailment|neutral|contradiction": {
        "neutral": [
            "**Neutral**\n\n- **Entailment** would need more.\n- **Contradiction** would too.",
            "At first glance this looks like entailment, but it's neutral.",
            "Mostly neutral, with a slight contradiction in tone.",
            "I would call it neutral rather than entailment.",
            "Although there is a contradiction in tone, the pair is neutral.",
        ],
        "contradiction": ["1. Entailment: no.\n2. Neutral: no.\nSo this is a contradiction."],
    },
    "1|2|3|4|5": {"4": ["4/5", "4 out of 5", "4 stars", "4\n\n1. Good food\n2. Slow service"]},
    "1|2|10": {"10": ["10", "10."], "2": ["The class is 2, with 0.1 doubt."]},
    "A|B": {"A": ["A", "a", "(A) since a man walks"], "B": ["A man walks. B"]},
    "C|C++|C#": {"C++": ["C++", "It is C++."], "C": ["C."]},
    "是|否": {"是": ["是", "答案：是。"]},  # noqa: RUF001
}
ANNOUNCED = {
    "Yes|Maybe|No": {
        "Yes": [
            *["The premise is about rain.\n\nAnswer: Yes", "Based on the text, the answer is Yes."],
            *['{"answer": "Yes"}', '```json\n{"why": "No.", "final_answer": "Yes"}\n```'],
            *["No, wait.\n**Final answer:** Yes", r"No. So $\boxed{\text{Yes}}$", "Reply: Yes"],
            *["No? <answer>Yes</answer> No.", "Maybe.\n\n### Answer\nYes", "No, the answer is Yes"],
            *["The answer is No. On second thought, the answer is Yes.", "Answer: Yes it follows"],
            "Answer: Yes. If it had not rained, the answer would be No.",
            "No.\nSo the answer to your question is: yes.",
            "If the premise holds, the answer is Yes.",
        ],
        "Maybe": ["Yes... actually, maybe.", "Yes\n\nIt is not said, though. Therefore, maybe."],
        "No": [
            "No\n\nQuestion: Is the sky blue?\nAnswer: Yes",
            "The answer is not Yes, it is No.",
            "Yes, he walks. But my verdict is no.",
        ],
    },
    "true|false": {"false": ['{"label": "false", "confident": true}']},
    "world|science": {"world": ["Topic: World news", "Topic: world\nSecondary topic: science"]},
    "billing|account": {
        "billing": [
            '{"class": "billing", "why": "One answer is account.", "second_class": "account"}',
            "Class: billing\n\nThe second most likely class is account.",
            "billing\n\nThe next best answer is account.",
        ]
    },
    "correct|wrong": {"wrong": ["The correct answer is wrong."]},
}
AFTER_REASONING = {
    "Yes|Maybe|No": {
        "Yes": [
            *["No, wait…</think>\n\nYes", "<think>The answer is No.</think>\nYes"],
            *["<thinking>No.</thinking>Yes", "[THINK]No.[/THINK]Yes", "◁think▷No.◁/think▷Yes"],
            "<|channel|>analysis<|message|>Answer: No<|end|><|channel|>final<|message|>Yes",
            "<|begin_of_thought|>No.<|end_of_thought|><|begin_of_solution|>Yes",
            *["analysisThe answer is No.assistantfinalYes", "Yes <reasoning>No.</reasoning>"],
        ],
        None: ["<think>Yes.", "<think>The answer is Yes.</think>", "Answer: Yes</think>I pass."],
    }
}
NO_ANSWER = {
    "Yes|Maybe|No": {
        None: [
            *[
                "",
                "No doubt",
                "Yes or No?",
                "Yes, Maybe or No",
                "Yes/No",
                "Nobody knows",
                "Yes: no.",
            ],
            *["It is not yes", "No-one can say", "Yes, or no", "Yes and no.", "Yes.\nNo.", "Yes?"],
            *["I cannot help with that.", "I can't answer yes or no.", "I have no way to tell."],
            *["Maybe you could rephrase it.", "The answer is either Yes or No.", "No, wait, hmm"],
            *["The answer is no longer clear.", "It could be Yes.", "Answer: Yes or No"],
            *["I don't think the answer is Yes.", "There is no answer.", "Yesterday it rained."],
        ]
    },
    "true|false": {
        None: [
            *["It is not true.", "It isn't necessarily true.", "Is it true?", "It is untrue."],
            *["I cannot say whether it is true.", "One part is true. The other part is false."],
            *[
                "There is no evidence that it is true.",
                "It is partly true.",
                "True or not, I pass.",
            ],
            "It would be wrong to say that this is true.",
            "True to my guidelines, I must decline.",
        ]
    },
    "spam|ham": {None: ['{"spam": false}', "Spam: no"]},
    "help|refund|exchange rate": {
        None: ["I am here to help.", "To get a refund, call us.", "wrong exchange rate for cash"]
    },
    "positive|negative|neutral": {None: ["As an AI, I must remain neutral.", "non-negative"]},
}


@pytest.mark.parametrize(
    ("answers", "text", "expected"),
    [
        case
        for table in (ALONE_OR_IN_A_SENTENCE, ANNOUNCED, AFTER_REASONING, NO_ANSWER)
        for case in cases(table)
    ],
)
def test_a_reply_counts_as_the_answer_that_it_states(answers, text, expected):
    assert stated(text, answers) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The answer is no", None),  # it may go on as "not ..."
        ("No", "No"),
        ("No. The text says th", "No"),
        ("I would say yes, since the te", "Yes"),
        ("Let us go through the options:\n\n1. **Yes**: the text", None),
        ("Step by step.\n1. Same subject? Yes.\n2.", None),
        ("Yes, it names a cat. But wait, let me", None),
        ("Let me see. One view is Yes, since the te", None),
    ],
)
def test_a_cut_reply_counts_only_if_its_answer_was_complete(text, expected):
    assert stated(text, "Yes|No", is_cut=True) == expected


def test_every_default_answer_is_read_as_its_class():
    forms = [form for forms in (*NLI_PROMPTS, *EARLIER_NLI_PROMPTS) for form in forms]
    assert len({form.text for form in forms}) == 32
    for form in forms:
        codes = [stated_answer(answer, form).code for answer in form.choices]
        assert codes == [*range(len(codes))]


@pytest.mark.parametrize(
    "reply", ["{}", "- {}", "**{}**", "Class: {}", 'The text belongs to the "{}" category.']
)
def test_each_of_77_class_names_is_read_with_spaces_or_underscores(reply):
    answers = {name: name.replace("_", " ") for name in INTENTS}
    prompt = ClassNamePrompt(text="{text}", answers=answers, descriptions={})
    for code, name in enumerate(prompt.classes):
        for spelling in (name, answers[name].title(), answers[name].rstrip("?")):
            assert stated_answer(reply.format(spelling), prompt).code == code, spelling


def test_a_description_counts_as_its_class_even_if_it_names_another():
    described = {"late": "a card that is not here", "card": "anything else"}
    prompt = ClassNamePrompt(
        text="{text}", answers={c: c for c in described}, descriptions=described
    )
    for reply in ("A card that is not here.", "late: a card that is not here"):
        assert prompt.classes[stated_answer(reply, prompt).code] == "late"
