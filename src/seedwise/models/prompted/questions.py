"""Turns pairs into the tokens whose likelihood a local language model is asked for."""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seedwise.errors import ModelError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.prompted import layout
from seedwise.models.prompted.answer_tree import AnswerTree, Tokens, spelling_variants
from seedwise.models.prompted.chat_template import ChatTemplate
from seedwise.models.prompted.layout import Pair
from seedwise.models.tokenize.subwords import (
    config_and_tokenizer,
    quiet_transformers,
    unknown_share,
)
from seedwise.spec.prompts import BULLET, ClassNamePrompt, Prompt
from seedwise.store.prompt_records import Prompting
from seedwise.wording import listing

_CONTEXT = 48  # characters of a prompt's end that the answers are tokenised after


@dataclass(frozen=True)
class EncodedQuestion:
    """One row's prompt as tokens, with the tree of the answers that can follow it."""

    stem: list[int]  # the prompt's tokens, up to the answer
    answers: AnswerTree
    is_cut: bool = False


def common_prefix_size(sequences: Sequence[Sequence[int]]) -> int:
    first, last = min(map(list, sequences)), max(map(list, sequences))
    differing = (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return next(differing, len(first))


class PromptTokenizer:
    """Turns pairs into encoded questions that fit a local language model's length limit."""

    def __init__(self, name: str, folder: Path, max_length: int) -> None:
        config, self._tokenizer = config_and_tokenizer(name, folder)
        auto_class_name(name, config)  # raises unless the model writes text
        self._name, self._folder, self._is_causal = name, folder, not config.is_encoder_decoder
        # T5 lists `n_positions`, but its positions are relative and have no end.
        positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._limit = min(max_length, positions or max_length)
        self._limit_can_be_raised = not positions or max_length < positions
        sample = self._tokenizer("a", return_special_tokens_mask=True)
        self._start_tokens = sample["input_ids"][: sample["special_tokens_mask"].index(0)]

    def questions(
        self, prompting: Prompting, form: Prompt, pairs: Sequence[Pair]
    ) -> list[EncodedQuestion]:
        """Tokenise the pairs in the prompt. A question that is too long loses its premise's end."""
        template = self._template if prompting.chat else None
        encoder = _Encoder(self._name, self._tokenizer, template, prompting, form)
        pairs = [(encoder.escape(first), encoder.escape(second)) for first, second in pairs]
        with quiet_transformers():
            untruncated = self._encode(encoder, pairs)
            return [
                question if self._fits(question) else self._truncate(encoder, pair)
                for question, pair in zip(untruncated, pairs, strict=True)
            ]

    def unknown_share(self, pairs: Iterable[Pair]) -> float:
        """Return the share of unknown tokens in the texts, not counting the prompt."""
        return unknown_share(self._tokenizer, itertools.chain.from_iterable(pairs))

    @cached_property
    def _template(self) -> ChatTemplate:
        if self._tokenizer.chat_template:
            source = self._tokenizer.get_chat_template()
        else:  # a multimodal model may keep it with its processor
            source = Checkpoint(self._name, self._folder).chat_template
        return ChatTemplate(self._name, self._tokenizer, source)

    def _encode(self, encoder: "_Encoder", pairs: Sequence[Pair]) -> list[EncodedQuestion]:
        if self._is_causal:
            return encoder.for_causal_model(pairs, self._start_tokens)
        return encoder.for_encoder_decoder(pairs)

    def _fits(self, question: EncodedQuestion) -> bool:
        answer = question.answers.depth if self._is_causal else 0
        return len(question.stem) + answer <= self._limit

    def _truncate(self, encoder: "_Encoder", pair: Pair) -> EncodedQuestion:
        """Keep the longest start of the premise with which the question fits."""

        def with_premise_length(characters: int) -> EncodedQuestion:
            return self._encode(encoder, [(pair[0][:characters], pair[1])])[0]

        first_too_long = bisect.bisect(
            range(len(pair[0])), False, key=lambda n: not self._fits(with_premise_length(n))
        )
        if first_too_long == 0:
            advice = ["Shorten the prompt", *(["lower `shots`"] if encoder.examples else [])]
            advice += ["raise `max_length`"] if self._limit_can_be_raised else []
            which = f"for the hypothesis {pair[1]!r:.60} " if pair[1] else ""
            tokens = len(with_premise_length(0).stem)
            raise ModelError(
                f"{which}the prompt {encoder.form.text!r:.50} has {tokens:,} tokens "
                f"without any premise, and the limit is {self._limit:,}. {listing(advice, 'or')}."
            )
        return replace(with_premise_length(first_too_long - 1), is_cut=True)


class _Encoder:
    """Tokenises one prompt, its examples and its answers."""

    def __init__(
        self,
        name: str,
        tokenizer: Any,
        template: ChatTemplate | None,
        prompting: Prompting,
        form: Prompt,
    ) -> None:
        self._name, self._tokenizer, self._template = name, tokenizer, template
        # DeepSeek's role markers and Qwen3's <think> are added tokens that are not marked special.
        special = {
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special
            or (template and _is_tag(token.content) and token.content in template.source)
        } | set(tokenizer.all_special_tokens)
        self._special = re.compile(f"(?={'|'.join(map(re.escape, special)) or '(?!)'})(.)")
        self.examples = [
            example.model_copy(
                update={
                    key: self.escape(getattr(example, key)) for key in ("premise", "hypothesis")
                }
            )
            for example in prompting.examples
        ]
        self.form = form.model_copy(
            update={
                key: {label: self.escape(text) for label, text in texts.items()}
                for key in ("answers", "descriptions")
                if (texts := getattr(form, key, None))
            }
        )
        if isinstance(self.form, ClassNamePrompt):
            self._replace_unknown_names(self.form)
        self._trees: dict[tuple[str, str], tuple[list[int], int, AnswerTree]] = {}

    def _replace_unknown_names(self, form: ClassNamePrompt) -> None:
        """Where the tokenizer cannot write a class name, use the class's description instead."""
        for label, description in list(form.descriptions.items()):
            name_ids, description_ids = self._ids([form.answers[label], description])
            if not self._is_known(name_ids) and self._is_known(description_ids):
                form.answers[label] = form.descriptions.pop(label)

    def escape(self, text: str) -> str:
        """Put a space into any special token that the text spells, so that it stays plain text."""
        return self._special.sub(r"\1 ", text)

    def for_encoder_decoder(self, pairs: Sequence[Pair]) -> list[EncodedQuestion]:
        texts, gaps = zip(*map(self._text_and_gap, pairs), strict=True)
        _, _, answers = self._tokenize_answers_after("", gaps[0])
        stems = self._ids(list(texts), special=self._template is None)
        return [EncodedQuestion(stem, answers) for stem in stems]

    def for_causal_model(self, pairs: Sequence[Pair], opening: list[int]) -> list[EncodedQuestion]:
        """Encode the pairs. Answers are tokenised after the prompt's end, which most rows share."""
        texts, gaps = zip(*map(self._text_and_gap, pairs), strict=True)
        opening, questions = [] if self._template else opening, []
        for text, gap, ids in zip(texts, gaps, self._ids(list(texts)), strict=True):
            context, joined, answers = self._tokenize_answers_after(text[-_CONTEXT:], gap)
            if context[-joined - 2 :] != ids[-joined - 2 :]:  # the end alone has other tokens
                _, joined, answers = self._tokenize_answers_after(text, gap)
            questions.append(EncodedQuestion(opening + ids[: len(ids) - joined], answers))
        return questions

    def _text_and_gap(self, pair: Pair) -> tuple[str, str]:
        """Return the pair's full prompt, and the spaces that go between it and the answer."""
        if self._template:
            return self._template.before_answer(layout.as_chat(self.form, self.examples, pair))
        return layout.as_text(self.form, self.examples, pair), layout.gap(self.form)

    def _ids(self, texts: list[str], special: bool = False) -> list[list[int]]:
        encoded = self._tokenizer(texts, add_special_tokens=special, return_attention_mask=False)
        return list(encoded["input_ids"])

    def _tokenize_answers_after(self, text: str, gap: str) -> tuple[list[int], int, AnswerTree]:
        """Return the text's tokens, how many of its last tokens the answers take, and the tree.

        An answer may join the text's last token, which is then scored as part of every answer.
        """
        if (text, gap) not in self._trees:
            wordings = [self.form.wordings(label) for label in self.form.classes]
            given = [self._ids([text + gap + wording for wording in group]) for group in wordings]
            (alone,) = self._ids([text])
            stem = alone[: common_prefix_size([alone, *itertools.chain(*given)])]
            self._require_scorable([[ids[len(stem) :] for ids in group] for group in given])
            spelled = given
            if self._template or self.form.names_classes:
                gaps = [gap, "", " "] if self._template else [gap]
                if self._template and self.form.names_classes:  # the model may copy a bullet
                    gaps.append(gap + BULLET)
                spelled = [
                    self._ids([text + self.escape(s) for s in spelling_variants(group, gaps)])
                    for group in wordings
                ]
            self._trees[text, gap] = alone, len(alone) - len(stem), self._build_tree(stem, spelled)
        return self._trees[text, gap]

    def _build_tree(self, stem: list[int], spelled: list[list[list[int]]]) -> AnswerTree:
        """Build the tree, without spellings that cannot follow `stem` or that two classes share."""
        groups: list[set[Tokens]] = [
            {tuple(ids[len(stem) :]) for ids in group if ids[: len(stem)] == stem}
            for group in spelled
        ]
        uses = Counter(itertools.chain(*groups))
        kept = [
            tuple(sorted(ids for ids in group if uses[ids] == 1 and self._is_known(ids)))
            for group in groups
        ]
        for answer, spellings in zip(self.form.choices, kept, strict=True):
            if not spellings:
                raise ModelError(
                    f'{self._name} gives the answer "{answer}" the same tokens as another answer, '
                    f"so it cannot tell them apart. {self._advice_on_answers}"
                )
        return AnswerTree(tuple(kept), is_constrained=self.form.names_classes)

    def _is_known(self, tokens: Sequence[int]) -> bool:
        """Whether the tokens are non-empty and all known. Some tokenizers drop unknown text."""
        return bool(tokens) and self._tokenizer.unk_token_id not in tokens

    def _require_scorable(self, given: list[list[list[int]]]) -> None:
        """Raise if an answer cannot be written, or is the start of another answer.

        `given` has the tokens of each class's wordings, as the user wrote them.
        """
        answers = list(zip(self.form.choices, given, strict=True))
        unknown = [f'"{text}"' for text, group in answers if not any(map(self._is_known, group))]
        if unknown:
            raise ModelError(
                f"{self._name} cannot write {listing(unknown, most=3)}, since its tokenizer turns "
                f"some of the characters into the unknown token. {self._advice_on_answers}"
            )
        if self.form.names_classes:
            return
        for (one, [short]), (other, [long]) in itertools.permutations(answers, 2):
            if long[: len(short)] == short:
                raise ModelError(
                    f'in the tokens of {self._name}, the answer "{other}" starts with all of '
                    f'"{one}", so the longer answer could never be chosen. '
                    f"{self._advice_on_answers}"
                )

    @property
    def _advice_on_answers(self) -> str:
        if self.form.names_classes:
            return (
                "In the set's [data.NAME] table, give each such class other words in "
                "`descriptions`, or rename it with `label_map`."
            )
        return "Choose other `answers`."


def _is_tag(token: str) -> bool:
    """Whether an added token looks like markup. Others are ordinary words or white space."""
    return token.startswith(("<", "[")) and len(token) > 2


def auto_class_name(name: str, config: Any) -> str:
    """Return the name of the transformers class that loads this model with its output layer.

    Raises for a model that writes no text, since transformers would give it a new or unsuitable
    output layer.
    """
    from transformers.models.auto import modeling_auto as kinds

    model_type, auto_class = config.model_type, None
    if config.is_encoder_decoder:
        if model_type in kinds.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            auto_class = "AutoModelForSeq2SeqLM"
    elif model_type in kinds.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        is_masked = model_type in kinds.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        if not is_masked or getattr(config, "is_decoder", False):
            auto_class = "AutoModelForCausalLM"
    elif model_type in kinds.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES:
        auto_class = "AutoModelForMultimodalLM"
    if not auto_class or any(a.endswith("Classification") for a in config.architectures or []):
        raise ModelError(
            f"{name} is not a model that writes text, so it cannot be prompted. Fine-tune it "
            'without architecture = "prompted", or choose a causal or encoder-decoder model.'
        )
    return auto_class
