"""Builds a text or a chat from a prompt, its examples and one pair. Stored runs depend on this."""

from collections.abc import Sequence

from seedwise.spec.prompts import Prompt
from seedwise.store.prompt_records import Example, Prompting

Pair = tuple[str, str]  # premise, hypothesis
Messages = list[dict[str, str]]


def gap(form: Prompt) -> str:
    """Return the space, if any, before the answer. Two spaces would make every answer unlikely."""
    return "" if form.text[-1].isspace() else " "


def as_text(form: Prompt, examples: Sequence[Example], pair: Pair) -> str:
    """Return the answered examples and then the pair's question, as one text."""
    demonstrations = [
        form.filled(example.premise, example.hypothesis) + gap(form) + form.answer_to(example.label)
        for example in examples
    ]
    return "\n\n".join([*demonstrations, form.filled(*pair)])


def as_chat(form: Prompt, examples: Sequence[Example], pair: Pair) -> Messages:
    """Return the answered examples and then the pair's question, as chat turns."""
    turns = []
    for example in examples:
        turns.append({"role": "user", "content": form.filled(example.premise, example.hypothesis)})
        turns.append({"role": "assistant", "content": form.answer_to(example.label)})
    return [*turns, {"role": "user", "content": form.filled(*pair)}]


def as_request(prompting: Prompting, form: Prompt, pair: Pair) -> Messages:
    """Return the messages for an endpoint. Without `chat`, the whole text is one message."""
    if prompting.chat:
        return as_chat(form, prompting.examples, pair)
    return [{"role": "user", "content": as_text(form, prompting.examples, pair)}]
