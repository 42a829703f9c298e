"""A causal or encoder-decoder model's log-likelihood of each answer.

The tuned path computes the tokens that all questions start with once, batches the rest by length,
and applies the output layer only where an answer is read. It uses nothing of a model but its cache
and its output layer, and each model is tried against the plain path as it is loaded.
"""

import copy
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from seedwise.errors import ModelError, gist
from seedwise.models.kernels import QuickLinear
from seedwise.models.prompted.questions import EncodedQuestion, shared_length
from seedwise.models.tokenize.subwords import NO_REMOTE_CODE, quiet_transformers
from seedwise.wording import listing

Scores = NDArray[np.float64]  # [questions, answers]
_PROBE = [
    EncodedQuestion([5, 9, 6, 11, 7, 12], [[8], [10, 13]]),
    EncodedQuestion([5, 9, 6, 14], [[8], [10, 13]]),
]


class LanguageModel:
    def __init__(self, weights: Path, device: torch.device, dtype: torch.dtype) -> None:
        self._model, self._device, self._dtype = _loaded(weights, dtype).to(device), device, dtype
        self._is_causal = not self._model.config.is_encoder_decoder
        self._read: tuple[Tensor, Tensor] | None = None  # sequences and positions
        self._prefix: tuple[list[int], Any] = [], None  # its tokens, and the model's cache
        is_renamed = "cache" in inspect.signature(self._model.forward).parameters
        self._cache_key = "cache" if is_renamed else "past_key_values"  # by transformers' release
        head = self._model.get_output_embeddings()
        for name, weight in list(head.named_parameters(recurse=False)):
            # In half precision, logits would tie. A new parameter leaves tied embeddings alone.
            setattr(head, name, nn.Parameter(weight.float()))
        head.register_forward_pre_hook(self._where_read)
        for layer in self._model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = QuickLinear

    def _where_read(self, _head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return (inputs[0] if self._read is None else inputs[0][self._read][None]).float()

    def obstacle(self, max_length: int) -> str | None:
        """Why the tuned path would not give this model's plain results, if so."""
        rope = getattr(self._model.config.get_text_config(), "rope_parameters", None) or {}
        short = rope.get("original_max_position_embeddings", 0)
        if rope.get("rope_type") == "longrope" and max_length > short:
            return f"this model's positions change beyond {short:,} tokens"
        expected = np.concatenate([self.plain(question) for question in _PROBE])
        try:
            found = self.batched(_PROBE, self.shared(_PROBE))
        except (AttributeError, TypeError, ValueError, LookupError, RuntimeError) as error:
            return f"this model's cache fails with {gist(error)}"
        if np.abs(found - expected).max() > (1e-3 if self._dtype == torch.float32 else 0.5):
            return "this model's cache gives other results"
        return None

    @torch.inference_mode()
    def plain(self, question: EncodedQuestion) -> Scores:
        """Each answer from a whole pass of its own."""
        scores = []
        for ending in question.endings:
            if self._is_causal:
                inputs = {"input_ids": [question.stem + ending[:-1]]}
            else:
                inputs = {
                    "input_ids": [question.stem],
                    "decoder_input_ids": [self._start + ending[:-1]],
                }
            logits = self._called({key: self._padded(ids) for key, ids in inputs.items()}).logits
            found = logits[0, -len(ending) :].float().log_softmax(1)
            scores.append(found[range(len(ending)), ending].sum().item())
        return np.array([scores])

    def shared(self, questions: Sequence[EncodedQuestion]) -> list[int]:
        """The tokens to compute once. An encoder reads both ways, so it can share none."""
        stems = [question.stem[:-1] for question in questions]
        return stems[0][: shared_length(stems)] if self._is_causal else []

    @torch.inference_mode()
    def batched(self, questions: Sequence[EncodedQuestion], prefix: list[int]) -> Scores:
        """In one pass. Every stem starts with `prefix`, and is longer."""
        sequences: list[list[int]] = []  # what the decoder reads after the prefix
        owners: list[int] = []
        places: dict[tuple[int, int], int] = {}  # each sequence and position, numbered
        reads = []
        for row, question in enumerate(questions):
            stem = question.stem[len(prefix) :] if self._is_causal else self._start
            tails = tails_of(question)
            for answer, ending in enumerate(question.endings):
                own = len(sequences) + next(i for i, t in enumerate(tails) if _covers(t, ending))
                for position, token in enumerate(ending, len(stem) - 1):
                    place = places.setdefault((own, position), len(places))
                    reads.append((row, answer, place, token))
            sequences += [stem + tail for tail in tails]
            owners += [row] * len(tails)
        if self._is_causal:
            inputs = self._after(prefix, self._padded(sequences))
        else:
            inputs = self._encoded(questions, owners) | {
                "decoder_input_ids": self._padded(sequences)
            }
        logits = self._called(inputs, list(places)).logits[0]  # [places, vocabulary]
        rows, answers, at, tokens = map(list, zip(*reads, strict=True))
        scores = np.zeros((len(questions), len(questions[0].endings)))
        np.add.at(scores, (rows, answers), logits.float().log_softmax(1)[at, tokens].cpu().numpy())
        return scores

    def _after(self, prefix: list[int], ids: Tensor) -> dict[str, Any]:
        """Padding needs no mask, since it comes after all that is read."""
        if not prefix:
            return {"input_ids": ids}
        if self._prefix[0] != prefix:
            inputs = {"input_ids": self._padded([prefix]), "use_cache": True}
            self._prefix = prefix, self._called(inputs, [(0, 0)])[self._cache_key]
        cache = copy.deepcopy(self._prefix[1])  # a pass adds to the cache that it is given
        cache.batch_repeat_interleave(len(ids))
        return {"input_ids": ids, self._cache_key: cache, "use_cache": True}

    def _encoded(self, questions: Sequence[EncodedQuestion], owners: list[int]) -> dict[str, Any]:
        stems = [question.stem for question in questions]
        mask = self._padded([[1] * len(stem) for stem in stems])
        states = self._model.get_encoder()(input_ids=self._padded(stems), attention_mask=mask)
        states.last_hidden_state = states.last_hidden_state[owners]
        return {"encoder_outputs": states, "attention_mask": mask[owners]}

    def _called(self, inputs: dict[str, Any], read: Sequence[tuple[int, int]] = ()) -> Any:
        if read:
            sequences, positions = torch.tensor(read).to(self._device).T
            self._read = sequences, positions
        try:
            with quiet_transformers():
                return self._model(**({"use_cache": False} | inputs))
        finally:
            self._read = None

    @property
    def _start(self) -> list[int]:
        return [self._model.generation_config.decoder_start_token_id]

    def _padded(self, sequences: Sequence[list[int]]) -> Tensor:
        return pad_sequence([torch.tensor(ids) for ids in sequences], True).to(self._device)


def tails_of(question: EncodedQuestion) -> list[list[int]]:
    """The fewest continuations of the stem from which every answer can be read."""
    tails: list[list[int]] = []
    for ending in sorted(question.endings, key=len, reverse=True):
        if not any(_covers(tail, ending) for tail in tails):
            tails.append(ending[:-1])
    return tails


def _covers(tail: list[int], ending: list[int]) -> bool:
    return tail[: len(ending) - 1] == ending[:-1]


def _loaded(weights: Path, dtype: torch.dtype) -> Any:
    with quiet_transformers():
        config = AutoConfig.from_pretrained(weights, **NO_REMOTE_CODE)
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        model, loading = kind.from_pretrained(
            weights, dtype=dtype, use_safetensors=True, output_loading_info=True, **NO_REMOTE_CODE
        )
    if missing := loading["missing_keys"]:  # transformers would fill them in at random
        raise ModelError(
            f"{weights} lacks the weights {listing(sorted(missing), most=3)}. "
            "Give a whole language model."
        )
    return model.eval()
