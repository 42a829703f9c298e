"""Turns pairs into the tokens whose likelihood a local language model is asked for."""

import bisect
import copy
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from seedwise.errors import ModelError, gist
from seedwise.models.prompted import layout
from seedwise.models.prompted.layout import Pair
from seedwise.models.tokenize.subwords import (
    config_and_tokenizer,
    quiet_transformers,
    unknown_share,
)
from seedwise.spec.prompts import Prompt
from seedwise.store.records import Prompting
from seedwise.wording import listing

# Some templates write today's date, which would make a run's scores depend on the day.
_TODAY, _FIXED_DAY = re.compile(r"""strftime_now\(\s*(['"].*?['"])\s*\)"""), datetime(2025, 1, 1)


@dataclass(frozen=True)
class EncodedQuestion:
    stem: list[int]
    endings: list[list[int]]  # one for each class
    is_cut: bool = False


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """How many tokens they all start with."""
    first, last = min(map(list, sequences)), max(map(list, sequences))
    differing = (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return next(differing, len(first))


class PromptTokenizer:
    def __init__(self, name: str, folder: Path, max_length: int) -> None:
        config, self._tokenizer = config_and_tokenizer(name, folder)
        _require_language_model(name, config)
        self._name, self._is_causal = name, not config.is_encoder_decoder
        # T5 lists `n_positions`, but its positions are relative and have no end.
        most = getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
        self._limit, self._can_be_raised = min(max_length, most), max_length < most
        added = self._tokenizer.added_tokens_decoder.values()
        special = {*self._tokenizer.all_special_tokens, *(t.content for t in added if t.special)}
        self._special = re.compile(f"(?={'|'.join(map(re.escape, special)) or '(?!)'})(.)")
        found = self._tokenizer("a", return_special_tokens_mask=True)
        self._opening = found["input_ids"][: found["special_tokens_mask"].index(0)]

    def questions(
        self, prompting: Prompting, form: Prompt, pairs: Sequence[Pair]
    ) -> list[EncodedQuestion]:
        """One that is too long loses the end of its premise."""
        prompting = copy.deepcopy(prompting)
        for shown in prompting.examples:
            shown.premise, shown.hypothesis = map(self._inert, (shown.premise, shown.hypothesis))
        pairs = [(self._inert(premise), self._inert(hypothesis)) for premise, hypothesis in pairs]
        with quiet_transformers():
            whole = self._encoded(prompting, form, pairs)
            return [
                question if self._fits(question) else self._cut(prompting, form, pair)
                for question, pair in zip(whole, pairs, strict=True)
            ]

    def unknown_share(self, pairs: Iterable[Pair]) -> float:
        """Of the texts' tokens, without the prompt's."""
        return unknown_share(self._tokenizer, itertools.chain.from_iterable(pairs))

    def _inert(self, text: str) -> str:
        """A space goes into any special token that a text spells, so that it stays text."""
        return self._special.sub(r"\1 ", text)

    def _encoded(
        self, prompting: Prompting, form: Prompt, pairs: Sequence[Pair]
    ) -> list[EncodedQuestion]:
        texts = [self._text(prompting, form, pair) for pair in pairs]
        gap = "" if prompting.chat else layout.gap(form)  # a template ends where the answer starts
        answers = [gap + answer for answer in form.choices]
        if not self._is_causal:
            endings = self._checked(form, self._ids(answers))
            return [EncodedQuestion(stem, endings) for stem in self._ids(texts, not prompting.chat)]
        opening, found = [] if prompting.chat else self._opening, []
        columns = [self._ids([text + end for text in texts]) for end in ("", *answers)]
        for alone, *answered in zip(*columns, strict=True):
            # An answer may join the prompt's last token, which then counts for every answer.
            length = shared_length([alone, *answered])
            endings = self._checked(form, [tokens[length:] for tokens in answered])
            found.append(EncodedQuestion(opening + alone[:length], endings))
        return found

    def _ids(self, texts: list[str], special: bool = False) -> list[list[int]]:
        found = self._tokenizer(texts, add_special_tokens=special, return_attention_mask=False)
        return list(found["input_ids"])

    @cached_property
    def _template(self) -> str:
        template = self._tokenizer.get_chat_template()
        return _TODAY.sub(lambda found: _FIXED_DAY.strftime(found[1]), template)

    def _text(self, prompting: Prompting, form: Prompt, pair: Pair) -> str:
        if not prompting.chat:
            return layout.as_text(form, prompting.examples, pair)
        turns = layout.as_chat(form, prompting.examples, pair)
        try:
            options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
            text = self._tokenizer.apply_chat_template(
                turns, chat_template=self._template, **options
            )
        except Exception as error:  # a template can raise anything
            raise ModelError(
                f"{self._name}'s chat template fails with {gist(error)}. Set chat = false."
            ) from error
        return str(text)

    def _checked(self, form: Prompt, endings: list[list[int]]) -> list[list[int]]:
        answers = zip(form.choices, endings, strict=True)
        for (one, short), (other, long) in itertools.permutations(answers, 2):
            if long[: len(short)] == short:
                raise ModelError(
                    f'to {self._name}, the answer "{other}" starts with all of "{one}", so it '
                    "could never be the likelier. Choose other answers."
                )
        return endings

    def _fits(self, question: EncodedQuestion) -> bool:
        answer = max(map(len, question.endings)) if self._is_causal else 0
        return len(question.stem) + answer <= self._limit

    def _cut(self, prompting: Prompting, form: Prompt, pair: Pair) -> EncodedQuestion:
        def keeping(characters: int) -> EncodedQuestion:
            return self._encoded(prompting, form, [(pair[0][:characters], pair[1])])[0]

        too_many = bisect.bisect(
            range(len(pair[0])), False, key=lambda n: not self._fits(keeping(n))
        )
        if too_many == 0:
            cures = ["Shorten it", *(["lower `shots`"] if prompting.examples else [])]
            cures += ["raise `max_length`"] if self._can_be_raised else []
            which = f"for the hypothesis {pair[1]!r:.60} " if pair[1] else ""
            raise ModelError(
                f"{which}the prompt {form.text!r:.50} has {len(keeping(0).stem):,} tokens without "
                f"any premise, and the limit is {self._limit:,}. {listing(cures, 'or')}."
            )
        return replace(keeping(too_many - 1), is_cut=True)


def _require_language_model(name: str, config: Any) -> None:
    """transformers would put a new or an unfitting output layer on anything."""
    from transformers.models.auto import modeling_auto as kinds

    if config.is_encoder_decoder:
        writes = config.model_type in kinds.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    else:
        is_masked = config.model_type in kinds.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        writes = config.model_type in kinds.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        writes &= not is_masked or bool(getattr(config, "is_decoder", False))
    if not writes or any(kind.endswith("Classification") for kind in config.architectures or []):
        raise ModelError(
            f"{name} is not a model that writes text, so it cannot be prompted. Fine-tune it "
            'without architecture = "prompted", or choose a causal or encoder-decoder model.'
        )
