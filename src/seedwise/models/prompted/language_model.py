"""Computes a local model's log-probability for each edge of the answers' prefix tree.

The tuned path computes the tokens that all questions start with once, batches the rest by length,
and applies the output layer only where an answer is read. A row's text is never computed again for
each answer:

- The whole tree follows the text in one sequence, under a mask that shows each token only the text
  and that token's ancestors.
- A model that cannot use such a mask, such as one with recurrent layers, continues from a copy
  of the text's cache for each branch.

When a model is loaded, its results on the tuned path are compared with those on the plain path.
"""

import copy
import inspect
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from seedwise.errors import ModelError, gist
from seedwise.models.kernels import QuickLinear
from seedwise.models.prompted.answer_tree import AnswerTree, Floats, Tokens, path_to
from seedwise.models.prompted.questions import EncodedQuestion, auto_class_name, common_prefix_size
from seedwise.models.tokenize.subwords import NO_REMOTE_CODE, quiet_transformers
from seedwise.wording import listing

Stems = Sequence[list[int]]
Place = tuple[int, int]  # a sequence of the batch, and a position in it

_NODES = 384  # the most tree nodes in one pass, which bounds the size of the logits and mask
_MAX_COPIED_TOKENS = 8192  # the most tokens in one pass over branches, over all copies of the text
_PROBE_PREFIX, _PROBE_STEMS = [5, 9, 6], [[5, 9, 6, 11, 7, 12], [5, 9, 6, 14]]
_PROBE_CHAIN = AnswerTree((((8,),), ((10, 13),)))
_PROBE_TREE = AnswerTree((((8, 15, 16, 17, 18),), ((10, 13, 19), (10, 20, 21))))


class LanguageModel:
    """A local causal or encoder-decoder model that scores the edges of an answer tree."""

    def __init__(self, weights: Path, device: torch.device, dtype: torch.dtype) -> None:
        self._model = _load_model(weights, dtype).to(device)
        self._device, self._dtype = device, dtype
        self._is_causal = not self._model.config.is_encoder_decoder
        self._output_places: tuple[Tensor, Tensor] | None = None  # where logits are wanted
        self._depths: Tensor | None = None  # of the decoder's tokens, while it reads a tree
        self._prefix: tuple[list[int], Any] = [], None  # its tokens, and the model's cache
        self._max_masked_length = 0  # the longest sequence for which a tree mask is valid
        self._arguments = inspect.signature(self._model.forward).parameters
        # The argument's name depends on the release of transformers.
        self._cache_key = "cache" if "cache" in self._arguments else "past_key_values"
        self._decoder = "" if self._is_causal else "decoder_"  # prefix of the decoder's arguments
        head = self._model.get_output_embeddings()
        for name, weight in list(head.named_parameters(recurse=False)):
            # In half precision, logits would tie. A new parameter leaves tied embeddings alone.
            setattr(head, name, nn.Parameter(weight.float()))
        head.register_forward_pre_hook(self._select_output_places)
        self._has_relative_bias = False
        for name, layer in self._model.named_modules():
            if type(layer) is nn.Linear:
                layer.__class__ = QuickLinear
            if name.startswith("decoder.") and name.endswith(".relative_attention_bias"):
                layer.register_forward_hook(self._bias_by_depth)
                self._has_relative_bias = True

    def _select_output_places(self, _head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        """Pass the output layer only the hidden states whose logits are wanted, in float32."""
        states, places = inputs[0], self._output_places
        return (states if places is None else states[places][None]).float()

    def _bias_by_depth(self, _table: nn.Module, _inputs: object, bias: Tensor) -> Tensor:
        """Reindex T5's bias, [queries, keys, heads], by tree depth. T5 takes no position ids."""
        return bias if self._depths is None else bias[self._depths][:, self._depths]

    def try_tuned_path(self, max_length: int) -> str | None:
        """Set up and test the tuned path. Return why it cannot be used, or None if it can."""
        rope = getattr(self._model.config.get_text_config(), "rope_parameters", None) or {}
        original_length = rope.get("original_max_position_embeddings", 0)
        if rope.get("rope_type") == "longrope" and max_length > original_length:
            return f"this model's positions change beyond {original_length:,} tokens"
        for answers in (_PROBE_CHAIN, _PROBE_TREE):
            if obstacle := self._compare_with_plain(answers):
                return obstacle
        self._max_masked_length = self._mask_limit()
        if self._max_masked_length and self._compare_with_plain(_PROBE_TREE):
            self._max_masked_length = 0
        return None

    def _compare_with_plain(self, answers: AnswerTree) -> str | None:
        """Score test inputs on both paths. Return the reason if the tuned path fails or differs."""
        expected = np.concatenate([self.score_plain(stem, answers) for stem in _PROBE_STEMS])
        try:
            tuned = self.score_batch(_PROBE_STEMS, answers, _PROBE_PREFIX * self._is_causal)
            ignores_state = self._is_causal and self._ignores_recurrent_state()
        except (AttributeError, TypeError, ValueError, LookupError, RuntimeError) as error:
            return f"this model's cache fails with {gist(error)}"
        tolerance = 1e-3 if self._dtype == torch.float32 else 0.5
        if ignores_state or not np.allclose(tuned, expected, rtol=0, atol=tolerance):
            return "this model's cache changes the results"
        return None

    @torch.inference_mode()
    def _ignores_recurrent_state(self) -> bool:
        """Whether the model drops its cached state when given several tokens, as Mamba does.

        Jamba does so too. The error can be within the comparison's tolerance, so the state is set
        to NaN: the logits stay finite only if the model does not read it.
        """
        inputs = self._cache_arguments(self._prefix_cache(_PROBE_PREFIX), 1)
        layers = getattr(inputs.get(self._cache_key), "layers", [])
        stored = [s for layer in layers for s in getattr(layer, "recurrent_states", {}).values()]
        states = [state.fill_(torch.nan) for state in stored if state is not None]
        inputs["input_ids"] = self._pad([_PROBE_PREFIX])
        return bool(states) and bool(self._call_model(inputs).logits.isfinite().all())

    def _mask_limit(self) -> int:
        """Return the longest sequence for which a tree mask is valid, or 0 if there is none.

        The tree mask replaces the model's mask, so it is wrong beyond a sliding window.
        """
        layers = DynamicCache(config=self._model.config).layers
        config = self._model.config.get_text_config(decoder=True)
        takes_positions = (
            f"{self._decoder}position_ids" in self._arguments or self._has_relative_bias
        )
        attention_layers = {DynamicLayer, DynamicSlidingWindowLayer}
        only_attends = {type(layer) for layer in layers} <= attention_layers
        if not (takes_positions and only_attends):
            return 0
        limits = [getattr(layer, "sliding_window", None) for layer in layers]
        limits += [getattr(config, key, None) for key in ("window_size", "max_position_embeddings")]
        return min(filter(None, limits), default=sys.maxsize)

    @torch.inference_mode()
    def score_plain(self, stem: list[int], answers: AnswerTree) -> Floats:
        """Return the log-probabilities, [1, edges], with one full pass for each branch."""
        scores = np.zeros((1, answers.edge_count))
        for branch in answers.branches:
            if self._is_causal:
                inputs = {"input_ids": [[*stem, *branch]]}
            else:
                inputs = {"input_ids": [stem], "decoder_input_ids": [[self._start_id, *branch]]}
            logits = self._call_model({key: self._pad(ids) for key, ids in inputs.items()}).logits
            _fill_edges(scores, answers, path_to(branch), logits[:, -len(branch) - 1 :])
        return scores

    def shared_prefix(self, questions: Sequence[EncodedQuestion]) -> list[int]:
        """Return the tokens that all questions start with. A bidirectional encoder shares none."""
        stems = [question.stem[:-1] for question in questions]
        return stems[0][: common_prefix_size(stems)] if self._is_causal else []

    @torch.inference_mode()
    def score_batch(self, stems: Stems, answers: AnswerTree, prefix: list[int]) -> Floats:
        """Return the log-probabilities, [stems, edges]. Each stem is `prefix` and more tokens."""
        subtrees = list(answers.subtrees(_NODES))
        longest = max(map(len, stems)) * self._is_causal + max(map(len, subtrees))
        if len(answers.branches) > 1 and longest >= self._max_masked_length:
            return np.concatenate([self._score_by_branch(stem, answers, prefix) for stem in stems])
        scores = np.zeros((len(stems), answers.edge_count))
        # What the decoder reads between the prefix and the tree. The last token is the root.
        trunks = [stem[len(prefix) :] if self._is_causal else [self._start_id] for stem in stems]
        encoded = {} if self._is_causal else self._run_encoder(stems)
        for nodes in subtrees:
            ids = self._pad([trunk + [node[-1] for node in nodes[1:]] for trunk in trunks])
            inputs = {f"{self._decoder}input_ids": ids} | encoded
            inputs |= self._cache_arguments(self._prefix_cache(prefix), len(stems))
            depths = None
            if len(answers.branches) > 1:  # else the causal mask will do, as padding comes last
                mask, depths = _tree_mask(nodes, list(map(len, trunks)), len(prefix), self._dtype)
                inputs[f"{self._decoder}attention_mask"] = mask.to(self._device)
                if not self._has_relative_bias:
                    inputs[f"{self._decoder}position_ids"] = depths.to(self._device)
            places = [
                (row, len(trunk) - 1 + offset)
                for row, trunk in enumerate(trunks)
                for offset in range(len(nodes))
            ]
            logits = self._call_model(inputs, places, depths).logits
            _fill_edges(scores, answers, nodes, logits.view(len(stems), len(nodes), -1))
        return scores

    def _score_by_branch(self, stem: list[int], answers: AnswerTree, prefix: list[int]) -> Floats:
        """Score one stem without a tree mask, by continuing a copy of its cache for each branch."""
        scores = np.zeros((1, answers.edge_count))
        if self._is_causal:
            root = stem[-1]
            cache = self._extend_cache(self._prefix_cache(prefix), stem[len(prefix) : -1])
        else:
            root, encoded = self._start_id, self._run_encoder([stem])
            states, mask = encoded["encoder_outputs"].last_hidden_state, encoded["attention_mask"]
        size = max(1, min(_MAX_COPIED_TOKENS // len(stem), _NODES // answers.depth))
        for start in range(0, len(answers.branches), size):
            branches = answers.branches[start : start + size]
            ids = self._pad([[root, *branch] for branch in branches])
            inputs = {f"{self._decoder}input_ids": ids}
            if self._is_causal:
                inputs |= self._cache_arguments(cache, len(branches))
            else:
                encoded["encoder_outputs"].last_hidden_state = states.expand(len(branches), -1, -1)
                inputs |= encoded | {"attention_mask": mask.expand(len(branches), -1)}
            places = {
                node: (row, len(node))
                for row, branch in enumerate(branches)
                for node in path_to(branch)
            }
            logits = self._call_model(inputs, list(places.values())).logits
            _fill_edges(scores, answers, list(places), logits)
        return scores

    def _prefix_cache(self, prefix: list[int]) -> Any:
        """Return the model's cache after reading `prefix`. The latest one is memoized."""
        if self._prefix[0] != prefix:
            self._prefix = prefix, self._extend_cache(None, prefix)
        return self._prefix[1]

    def _extend_cache(self, cache: Any, tokens: list[int]) -> Any:
        if not tokens:
            return cache
        inputs = {"input_ids": self._pad([tokens]), "use_cache": True}
        return self._call_model(inputs | self._cache_arguments(cache, 1), [(0, 0)])[self._cache_key]

    def _cache_arguments(self, cache: Any, sequences: int) -> dict[str, Any]:
        """Return the arguments that make each sequence of a batch continue from `cache`."""
        if cache is None:
            return {}
        copied = copy.deepcopy(cache)  # a pass adds to the cache that it is given
        # Recurrent layers lack `batch_repeat_interleave`, but all layers have `reorder_cache`.
        copied.reorder_cache(torch.zeros(sequences, dtype=torch.long, device=self._device))
        return {self._cache_key: copied, "use_cache": True}

    def _run_encoder(self, stems: Stems) -> dict[str, Any]:
        mask = self._pad([[1] * len(stem) for stem in stems])
        states = self._model.get_encoder()(input_ids=self._pad(stems), attention_mask=mask)
        return {"encoder_outputs": states, "attention_mask": mask}

    def _call_model(
        self, inputs: dict[str, Any], places: Sequence[Place] = (), depths: Tensor | None = None
    ) -> Any:
        """Run the model. With `places`, the logits are only for those: [1, places, vocabulary]."""
        if places:
            sequences, positions = torch.tensor(places).to(self._device).T
            self._output_places = sequences, positions
        self._depths = None if depths is None else depths[0].to(self._device)
        try:
            with quiet_transformers():
                return self._model(**({"use_cache": False} | inputs))
        finally:
            self._output_places = self._depths = None

    @property
    def _start_id(self) -> int:
        """The decoder's first token. T5Gemma names none, and uses the beginning-of-text token."""
        start = self._model.generation_config.decoder_start_token_id
        if start is None:
            start = self._model.config.get_text_config(decoder=True).bos_token_id
        return int(start)

    def _pad(self, sequences: Stems) -> Tensor:
        return pad_sequence([torch.tensor(ids) for ids in sequences], True).to(self._device)


def _fill_edges(scores: Floats, answers: AnswerTree, nodes: list[Tokens], logits: Tensor) -> None:
    """Fill in the edges that leave `nodes`, from logits of [rows, nodes, vocabulary]."""
    edges = [answers.edges[node] for node in nodes]
    sources = [number for number, leaving in enumerate(edges) for _ in leaving]
    tokens = list(itertools.chain(*edges))
    columns = [column for leaving in edges for column in leaving.values()]
    scores[:, columns] = logits.float().log_softmax(2)[:, sources, tokens].cpu().numpy()


def _tree_mask(
    nodes: list[Tokens], trunks: list[int], cached: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Return the additive attention mask, [rows, 1, queries, keys], and the position ids.

    Each row follows `cached` tokens, and holds its trunk (the text up to the tree's root), the
    nodes below the root, and padding. `trunks` has each trunk's length.
    """
    numbers = {node: number for number, node in enumerate(nodes)}
    is_ancestor = np.zeros((len(nodes), len(nodes)), bool)
    for number, node in enumerate(nodes):
        is_ancestor[number, [numbers[ancestor] for ancestor in path_to(node)]] = True
    width = max(trunks) + len(nodes) - 1
    is_seen = np.tile(np.tri(width, cached + width, cached, bool), (len(trunks), 1, 1))
    positions = np.zeros((len(trunks), width), np.int64)
    for row, trunk in enumerate(trunks):
        root, end = trunk - 1, trunk - 1 + len(nodes)
        is_seen[row, root:end, cached + root : cached + end] = is_ancestor
        positions[row, :end] = [*range(root), *(root + len(node) for node in nodes)]
    mask = torch.zeros(is_seen.shape, dtype=dtype)
    mask.masked_fill_(torch.from_numpy(~is_seen), torch.finfo(dtype).min)
    return mask[:, None], torch.from_numpy(positions + cached)


def _load_model(weights: Path, dtype: torch.dtype) -> Any:
    with quiet_transformers():
        config = transformers.AutoConfig.from_pretrained(weights, **NO_REMOTE_CODE)
        auto_class = getattr(transformers, auto_class_name(str(weights), config))
        model, loading = auto_class.from_pretrained(
            weights, dtype=dtype, use_safetensors=True, output_loading_info=True, **NO_REMOTE_CODE
        )
    if missing := loading["missing_keys"]:  # transformers would fill them in at random
        raise ModelError(
            f"{weights} lacks the weights {listing(sorted(missing), most=3)}. "
            "Give a whole language model."
        )
    return model.eval()
