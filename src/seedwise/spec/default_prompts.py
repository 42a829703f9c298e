"""The prompts of a model that names none. Run ids hold their texts: a change would ask anew."""

from seedwise import labels
from seedwise.spec.prompts import Prompt


def _forms(text: str, three: str, two: str) -> tuple[Prompt, Prompt]:
    """`three` and `two` are the answers, in the classes' order. `text` offers them at CHOICES."""

    def form(classes: tuple[str, ...], words: list[str]) -> Prompt:
        choices = f"{', '.join(words[:-1])} or {words[-1]}"
        answers = dict(zip(classes, words, strict=True))
        return Prompt(text=text.replace("CHOICES", choices), answers=answers)

    return form(labels.THREE_WAY, three.split()), form(labels.TWO_WAY, two.split())


# Each in a three-way and a two-way form. They differ in wording, layout and answers.
DEFAULT_PROMPTS = (
    _forms(
        "Text: {premise}\nStatement: {hypothesis}\n"
        "Going by the text alone, is the statement true? Reply CHOICES.\nReply:",
        "Yes Maybe No",
        "Yes No",
    ),
    _forms(
        'Take this as fact: "{premise}"\nJudge the claim "{hypothesis}" as CHOICES.\nJudgement:',
        "true uncertain false",
        "true false",
    ),
    _forms(
        "Decide whether the second passage follows from the first. Answer CHOICES.\n"
        "First: {premise}\nSecond: {hypothesis}\nDecision:",
        "yes possibly no",
        "yes no",
    ),
    _forms(
        "{premise}\n\nA reader of these lines concludes: {hypothesis}\n"
        "Is the reader CHOICES?\nThe reader is",
        "right guessing wrong",
        "right wrong",
    ),
    _forms(
        "Claim: {hypothesis}\nEvidence: {premise}\n"
        "On this evidence, mark the claim CHOICES.\nMark:",
        "True Unknown False",
        "True False",
    ),
    _forms(
        "Someone reports: {premise}\nCan we infer from the report that the following holds? "
        "{hypothesis}\nSay CHOICES:",
        "Yes Perhaps No",
        "Yes No",
    ),
    _forms(
        "Check a sentence against its source.\n\nSOURCE\n{premise}\n\nSENTENCE\n{hypothesis}\n\n"
        "In one word (CHOICES), the sentence is",
        "correct unclear wrong",
        "correct wrong",
    ),
    _forms(
        'Premise: "{premise}" Hypothesis: "{hypothesis}" '
        "Q: If the premise holds, does the hypothesis hold too (CHOICES)? A:",
        "yes maybe no",
        "yes no",
    ),
)
