"""The default prompts, for a model that names none.

A run's id hashes its prompt's text, so any change here makes users repeat their runs.

Each list has eight prompts that differ in wording and layout. All ask for the answer alone, and all
end with a cue, so that they suit both a chat model and a model that continues a text.
"""

from seedwise import labels
from seedwise.spec.prompts import Prompt


def nli_forms(text: str, three: str, two: str) -> tuple[Prompt, Prompt]:
    """Make a prompt's three-way and two-way forms.

    `three` and `two` are the answers in the classes' order. They replace CHOICES in `text`.
    """

    def form(classes: tuple[str, ...], words: list[str]) -> Prompt:
        choices = f"{', '.join(words[:-1])} or {words[-1]}"
        answers = dict(zip(classes, words, strict=True))
        return Prompt(text=text.replace("CHOICES", choices), answers=answers)

    return form(labels.THREE_WAY, three.split()), form(labels.TWO_WAY, two.split())


NLI_PROMPTS = (
    nli_forms(
        "Text: {premise}\nStatement: {hypothesis}\n"
        "Going by the text alone, is the statement true? Reply with one word: CHOICES.\nReply:",
        "Yes Maybe No",
        "Yes No",
    ),
    nli_forms(
        'Take this as fact: "{premise}"\n'
        'Judge the claim "{hypothesis}" in one word, as CHOICES.\nJudgement:',
        "True Uncertain False",
        "True False",
    ),
    nli_forms(
        "Does the second passage follow from the first? Answer in one word: CHOICES.\n"
        "First: {premise}\nSecond: {hypothesis}\nDoes it follow?",
        "Yes Possibly No",
        "Yes No",
    ),
    nli_forms(
        "{premise}\n\nA reader of these lines concludes: {hypothesis}\n"
        "Is the reader right? Answer with one word, CHOICES.\nAnswer:",
        "Yes Maybe No",
        "Yes No",
    ),
    nli_forms(
        "Claim: {hypothesis}\nEvidence: {premise}\n"
        "On this evidence, mark the claim with one word: CHOICES.\nMark:",
        "True Unknown False",
        "True False",
    ),
    nli_forms(
        "Someone reports: {premise}\nCan we infer from the report that the following holds? "
        "{hypothesis}\nSay one word only, CHOICES:",
        "Yes Perhaps No",
        "Yes No",
    ),
    nli_forms(
        "Check a sentence against its source.\n\nSOURCE\n{premise}\n\nSENTENCE\n{hypothesis}\n\n"
        "CHOICES? Give one word only.\nVerdict:",
        "True Unclear False",
        "True False",
    ),
    nli_forms(
        'Premise: "{premise}" Hypothesis: "{hypothesis}" '
        "Q: If the premise holds, does the hypothesis hold too (one word: CHOICES)? A:",
        "Yes Maybe No",
        "Yes No",
    ),
)

# For any other labels. ITEM is the text or the pair, and UNIT is what the prompt calls it.
# ITEM comes last: all rows then share the list as a prefix, and a small model does not lose the
# text behind a long list.
_ANY_LABELS = (
    "Classify the UNIT. Reply with the name of one of these classes and nothing else:\n"
    "{classes}\n\nITEM\nClass:",
    "Which of these labels fits the UNIT best? Answer with the label only.\n"
    "{classes}\n\nITEM\nLabel:",
    "Name the category that the UNIT belongs to. Give only its name. The categories are:\n"
    "{classes}\n\nITEM\nCategory:",
    "Choose one option for the UNIT below, and write only that option.\n\n"
    "Options:\n{classes}\n\nITEM\nAnswer:",
    "Every UNIT gets exactly one of these labels:\n{classes}\n"
    "Answer with the label alone.\n\nITEM\nLabel:",
    "How would you classify the following UNIT? Say only one of these answers:\n"
    "{classes}\n\nITEM\n\nYour answer:",
    "Possible classes:\n{classes}\n\nRead the UNIT, and name its class without explaining.\n\n"
    "ITEM\n\nThe class is:",
    "Sort this UNIT under one heading from the list. Reply with just the heading.\n\n"
    "Headings:\n{classes}\n\nITEM\nHeading:",
)


def class_name_prompts(is_single: bool) -> list[str]:
    """Return the texts of the prompts that list a set's classes."""
    unit, item = "text", "Text: {text}"
    if not is_single:
        unit, item = "pair of texts", "First text: {premise}\nSecond text: {hypothesis}"
    return [text.replace("UNIT", unit).replace("ITEM", item) for text in _ANY_LABELS]
