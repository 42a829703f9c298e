"""A prompt: one wording of the task, and the answer that stands for each class."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import field_validator, model_validator

from seedwise import labels
from seedwise.spec.base import TomlTable
from seedwise.wording import listing

_PAIR, _TEXT = ("{premise}", "{hypothesis}"), "{text}"
CLASSES = "{classes}"
BULLET = "- "  # starts each line of the list of classes


class Prompt(TomlTable):
    text: str
    """With `{premise}` and `{hypothesis}`, or `{text}`. Without `answers`, also `{classes}`."""
    answers: dict[str, str] = {}
    """Each class's answer, as in `{ spam = "Yes", ham = "No" }`. Unset, the class names."""

    @field_validator("answers")
    @classmethod
    def _normalize_class_names(cls, given: dict[str, str]) -> dict[str, str]:
        answers = {labels.class_name(label): answer.strip() for label, answer in given.items()}
        if len(answers) < len(given):
            raise ValueError("a class is given twice, in two spellings. Remove one")
        return answers

    @model_validator(mode="after")
    def _check_text_and_answers(self) -> Self:
        subject = f"the prompt {self.text!r:.50}"
        lacking = [name for name in _PAIR if name not in self.text]
        if lacking and not self.is_single:
            raise ValueError(
                f"{subject} lacks {listing(lacking)}. Put in both placeholders, or for single "
                f"texts only {_TEXT}"
            )
        if not self.answers:  # planning makes a `ClassNamePrompt` of it for each task
            return self
        distinct = {answer.casefold() for answer in self.answers.values()} - {""}
        if len(distinct) < max(2, len(self.answers)):
            raise ValueError(f"{subject} needs two or more classes, each with a different answer")
        three_way_only = {labels.NEUTRAL, labels.CONTRADICTION}
        if labels.NON_ENTAILMENT in self.answers and three_way_only & set(self.answers):
            raise ValueError(
                f"{subject} mixes two-way and three-way classes. Answer entailment and "
                "non-entailment, or entailment, neutral and contradiction"
            )
        return self

    @property
    def is_single(self) -> bool:
        return _TEXT in self.text and not any(name in self.text for name in _PAIR)

    @property
    def classes(self) -> list[str]:
        """The classes in a fixed order, so that the order of `answers` cannot change a run's id."""
        usual = [
            name for name in (*labels.THREE_WAY, labels.NON_ENTAILMENT) if name in self.answers
        ]
        return usual if labels.is_nli(self.answers) else sorted(self.answers)

    @property
    def choices(self) -> list[str]:
        """The answers, in the order of `classes`."""
        return [self.answers[label] for label in self.classes]

    @property
    def names_classes(self) -> bool:
        """Whether the answers are the class names, which can differ widely in length."""
        return False

    def wordings(self, label: str) -> list[str]:
        """Return the texts that count as a class's answer. The prompt asks for the first."""
        return [self.answers[label]]

    def filled(self, premise: str, hypothesis: str) -> str:
        """Fill in the placeholders in one pass, so that one inside a row's text is left alone."""
        texts = self._replacements(premise, hypothesis)
        return re.sub("|".join(map(re.escape, texts)), lambda match: texts[match[0]], self.text)

    def _replacements(self, premise: str, hypothesis: str) -> dict[str, str]:
        if self.is_single:
            return {_TEXT: premise}
        return dict(zip(_PAIR, (premise, hypothesis), strict=True))

    def answer_to(self, label: str) -> str:
        """Return a label's answer. A two-way prompt merges a three-way label first."""
        return self.answers.get(label) or self.answers[labels.merged(label)]

    def unanswered(self, classes: Sequence[str]) -> list[str]:
        """Return the classes of a set for which the prompt has no answer."""
        if set(self.answers) == set(labels.TWO_WAY) and labels.is_nli(classes):
            return []
        return [label for label in classes if label not in self.answers]

    def can_score(self, classes: Sequence[str]) -> bool:
        """Whether the prompt suits these classes. Three answers are merged for a two-way set."""
        is_three_way = set(self.answers) == set(labels.THREE_WAY) and labels.is_nli(classes)
        return is_three_way or not self.unanswered(classes)


class ClassNamePrompt(Prompt):
    """A prompt whose answers are one task's class names, which it lists at `{classes}`."""

    descriptions: dict[str, str]  # by class; a description also counts as that class's answer

    @property
    def names_classes(self) -> bool:
        return True

    def wordings(self, label: str) -> list[str]:
        return [self.answers[label], *filter(None, [self.descriptions.get(label)])]

    def _replacements(self, premise: str, hypothesis: str) -> dict[str, str]:
        lines = (BULLET + ": ".join(self.wordings(label)) for label in self.classes)
        return super()._replacements(premise, hypothesis) | {CLASSES: "\n".join(lines)}


def require_alike(prompts: Sequence[Prompt]) -> None:
    """Raise unless the prompts are distinct wordings of one question."""
    for number, prompt in enumerate(prompts):
        if prompt in prompts[:number]:
            raise ValueError(
                f"prompt {number} repeats prompt {prompts.index(prompt)}, and would count twice. "
                "Remove one"
            )
        if prompt.is_single != prompts[0].is_single:
            raise ValueError(
                f"of prompts 0 and {number}, one is for pairs and one for single texts. Use the "
                "same placeholders in all prompts"
            )
        if bool(prompt.answers) != bool(prompts[0].answers):
            raise ValueError(
                f"only one of prompts 0 and {number} has `answers`. Give them to all or to none"
            )
        if prompt.classes != prompts[0].classes:
            raise ValueError(
                f"prompt {number} answers {listing(prompt.classes)}, but prompt 0 answers "
                f"{listing(prompts[0].classes)}. Give every prompt an answer for each class"
            )
