"""What will go wrong with a prompted model, as far as its settings show before any request."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from seedwise.backends.descriptions import NUMBERED_CLASS
from seedwise.backends.prompted.conditions import PromptedCondition
from seedwise.backends.prompted.requests import BYTES_PER_TOKEN
from seedwise.data.pairs import as_pairs
from seedwise.metrics.metric import Metric
from seedwise.spec.prompted_recipes import ServedRecipe
from seedwise.spec.prompts import CLASSES, ClassNamePrompt, Prompt
from seedwise.spec.study import StudySpec
from seedwise.wording import listing

_MIN_TO_REASON = 256  # tokens of a reply
_MAX_LISTED = 20  # the likeliest tokens that an endpoint lists
_OLLAMA_PORT, _OLLAMA_CONTEXT = 11434, 4096  # its defaults, the context on a card under 24 GB
_REASONING_MODEL = re.compile(
    r"\b(o[134]|r1|qwq|magistral|gpt-oss|reasoner|reasoning|thinking)\b|gpt-5(?![.\d]|-chat)"
    r"|gemini-(2\.5|3)(?!.*lite)|qwen3(?!.*(instruct|coder))",
    re.IGNORECASE,
)


def prompt_warnings(conditions: Iterable[PromptedCondition], study: StudySpec) -> list[str]:
    warnings: dict[str, None] = {}
    for condition in dict.fromkeys(conditions):
        texts = [*_wording_warnings(condition)]
        if isinstance(recipe := condition.recipe, ServedRecipe):
            texts += _reply_length_warnings(recipe, condition.prompts)
            texts += _probability_warnings(recipe, condition, study.chosen_metric)
            texts += _context_warnings(recipe, condition)
        warnings |= dict.fromkeys(f"{condition.model}: {text}" for text in texts)
    return list(warnings)


def _wording_warnings(condition: PromptedCondition) -> Iterator[str]:
    for number, (form, *_) in enumerate(condition.prompts):
        if CLASSES in form.text and not form.names_classes:
            yield (
                f"prompt {number} has `answers`, so {CLASSES} in its text is not filled in. Write "
                "the answers into the text, or leave `answers` out."
            )
        elif condition.chat and not condition.recipe.shots and not _shows_answers(form):
            cure = (
                f"Put {CLASSES} in the prompt"
                if form.names_classes
                else "Name the answers in the prompt"
            )
            yield (
                f"prompt {number} does not show its answers, so the model may reply in other "
                f"words. {cure}, or give examples with `shots`."
            )
    for form in condition.prompts[0] if not condition.recipe.shots else ():
        is_bare = isinstance(form, ClassNamePrompt) and not form.descriptions
        if is_bare and all(map(NUMBERED_CLASS.fullmatch, form.classes)):
            yield (
                f"the class names {listing(form.classes, most=4)} do not tell a language model "
                "what they mean. Add `descriptions` to the set's [data] table."
            )


def _shows_answers(form: Prompt) -> bool:
    """Whether the text names the answers. A question needs no hint that they are yes and no."""
    text = form.filled("", "").casefold()
    return all(answer.casefold() in f"{text} yes no" for answer in form.choices)


def _reply_length_warnings(recipe: ServedRecipe, prompts: list[list[Prompt]]) -> Iterator[str]:
    if recipe.max_tokens < _MIN_TO_REASON and _seems_to_reason(recipe):
        yield (
            f"{recipe.served_model} seems to reason before it answers, and max_tokens = "
            f"{recipe.max_tokens} would end its replies before any answer. Set max_tokens = 2000 "
            "or more, or turn the reasoning off with `request`."
        )
    answers = (answer for forms in prompts for form in forms for answer in form.choices)
    longest = max(answers, key=lambda answer: len(answer.encode()))
    if (tokens := len(longest.encode()) // BYTES_PER_TOKEN) > recipe.max_tokens:
        yield (
            f"the answer {longest!r:.60} may not fit in max_tokens = {recipe.max_tokens}, and "
            f"would then count as no answer. Set max_tokens = {2 * tokens} or more."
        )


def _seems_to_reason(recipe: ServedRecipe) -> bool:
    """Whether the model reasons before it answers, going by `request` or else by its name."""
    settings = dict(recipe.request)
    for key in ("chat_template_kwargs", "reasoning", "thinking"):
        if isinstance(nested := settings.get(key), dict):
            settings |= nested
    for key in ("reasoning_effort", "effort", "enable_thinking", "enabled", "type", "think"):
        if key in settings:
            return settings[key] not in (False, "none", "disabled")
    return bool(_REASONING_MODEL.search(str(recipe.served_model)))


def _probability_warnings(
    recipe: ServedRecipe, condition: PromptedCondition, metric: Metric
) -> Iterator[str]:
    if not metric.needs_probabilities:
        return
    classes = max(len(form.classes) for form in condition.prompts[0])
    if recipe.request.get("logprobs") is False:
        yield (
            f"`request` turns log-probabilities off, so the model will have no {metric.title}. "
            "Remove `logprobs` from `request`, or choose another `metric`."
        )
    elif classes > _MAX_LISTED:
        yield (
            f"an endpoint lists only its {_MAX_LISTED} likeliest tokens, so many of the {classes} "
            f"classes will get a probability of 0, which distorts {metric.title}. "
            "Choose another `metric`."
        )


def _context_warnings(recipe: ServedRecipe, condition: PromptedCondition) -> Iterator[str]:
    if urlsplit(str(recipe.endpoint)).port != _OLLAMA_PORT:
        return
    texts = (as_pairs(pairs.rows) for pairs in condition.evaluate)
    lengths = [(rows["premise"] + rows["hypothesis"]).str.len() for rows in texts]
    prompt = max(len(form.filled("", "")) for forms in condition.prompts for form in forms)
    examples = condition.recipe.shots * (prompt + lengths[0].mean())
    tokens = int(examples + prompt + max(length.max() for length in lengths)) // BYTES_PER_TOKEN
    if tokens > _OLLAMA_CONTEXT:
        yield (
            f"the longest request has about {tokens:,} tokens, and Ollama's context may be only "
            f"{_OLLAMA_CONTEXT:,}. Start Ollama with OLLAMA_CONTEXT_LENGTH={2 * tokens} or more."
        )
