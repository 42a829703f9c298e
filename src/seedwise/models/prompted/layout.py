"""How a prompt, its examples and one pair make a text or a chat. Stored runs rest on this."""

from collections.abc import Sequence

from seedwise.spec.prompts import Prompt
from seedwise.store.prompt_records import Example, Prompting

Pair = tuple[str, str]  # premise, hypothesis
Messages = list[dict[str, str]]


def gap(form: Prompt) -> str:
    """What parts a plain prompt from its answer. Two spaces would make every answer unlikely."""
    return "" if form.text[-1].isspace() else " "


def as_text(form: Prompt, examples: Sequence[Example], pair: Pair) -> str:
    shown = [
        form.filled(example.premise, example.hypothesis) + gap(form) + form.answer_to(example.label)
        for example in examples
    ]
    return "\n\n".join([*shown, form.filled(*pair)])


def as_chat(form: Prompt, examples: Sequence[Example], pair: Pair) -> Messages:
    turns = []
    for example in examples:
        turns.append({"role": "user", "content": form.filled(example.premise, example.hypothesis)})
        turns.append({"role": "assistant", "content": form.answer_to(example.label)})
    return [*turns, {"role": "user", "content": form.filled(*pair)}]


def as_request(prompting: Prompting, form: Prompt, pair: Pair) -> Messages:
    """An endpoint takes nothing but turns, so without `chat` all goes into one."""
    if prompting.chat:
        return as_chat(form, prompting.examples, pair)
    return [{"role": "user", "content": as_text(form, prompting.examples, pair)}]
