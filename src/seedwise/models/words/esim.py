"""The enhanced sequential inference model (Chen, Zhu, Ling, Wei, Jiang and Inkpen, 2017)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seedwise.models.kernels import Float32Linear, Rearrangement
from seedwise.models.network import Arrays, Batch, Blueprint, Layout
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.words import PADDING
from seedwise.models.words import lanes
from seedwise.models.words.lstm import BiLstm, FastBiLstm
from seedwise.models.words.word_network import (
    WordNetwork,
    apply_to_words,
    attend,
    attend_to_other_text,
    sentence_width,
)
from seedwise.spec.network_recipes import WordRecipe


class Esim(WordNetwork):
    lstm = BiLstm

    def build(self, width: int, blueprint: Blueprint[WordRecipe]) -> None:
        hidden = blueprint.recipe.hidden_size
        self.encode = self.lstm(width, hidden)
        self.project = nn.Linear(8 * hidden, hidden)
        self.compose = self.lstm(hidden, hidden)
        self.mix = nn.Linear(8 * hidden, hidden)
        self.head = Float32Linear(hidden, len(blueprint.labels))
        for name, weight in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(weight)
            elif "weight_hh" in name:
                nn.init.orthogonal_(weight)
            elif name != "words":
                nn.init.xavier_uniform_(weight)

    def classify(self, a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor) -> Tensor:
        a, b = self.encode.encode_pair(self.drop(a), self.drop(b), a_mask, b_mask)
        scores = a @ b.mT  # [pairs, a, b]
        a, b = (
            self._enhance(a, attend(scores, b, b_mask), a_mask),
            self._enhance(b, attend(scores.mT, a, a_mask), b_mask),
        )
        a, b = self.compose.encode_pair(a, b, a_mask, b_mask)
        return self._logits(torch.cat([*_mean_and_max(a, a_mask), *_mean_and_max(b, b_mask)], -1))

    def _enhance(self, text: Tensor, aligned: Tensor, mask: Tensor) -> Tensor:
        both = torch.cat([text, aligned], -1)
        return apply_to_words(lambda words: self._combine(*words.chunk(2, -1)), both, mask)

    def _combine(self, x: Tensor, aligned: Tensor) -> Tensor:
        """Combine each word with its aligned vector, their difference and their product."""
        combined = torch.cat([x, aligned, x - aligned, x * aligned], -1)
        return self.drop(self.project(combined).relu())

    def _logits(self, pooled: Tensor) -> Tensor:
        return self.head(self.drop(self.mix(self.drop(pooled)).tanh()))


class TunedEsim(Esim):
    """ESIM with the faster LSTM. The weights and results are the same."""

    lstm = FastBiLstm
    encode: FastBiLstm
    compose: FastBiLstm

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        arrays = super().collate(data, rows, layout)
        if layout == "bucketed":
            lengths = data.segment_lengths[:, rows].flatten()
            arrays |= lanes.pack(lengths, sentence_width(lengths))
        return arrays

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        lengths = data.segment_lengths[:, rows].flatten()
        width = sentence_width(lengths)
        return lanes.lane_count(lengths, width) * width, width

    def classify_stacked(self, batch: Batch) -> Tensor:
        """Work on the lanes, and pad the sentences only for attention and pooling."""
        ids, is_empty = batch["sentences"], batch["slot_words"] < 0
        mask, word_slots = ids != PADDING, batch["word_slots"].flatten()
        slot_words = batch["slot_words"].clamp(min=0).flatten()
        to_lanes = Rearrangement(slot_words, word_slots)
        to_sentences = Rearrangement(word_slots, slot_words)
        vectors = self.embed(ids.flatten().index_select(0, slot_words), batch)
        encoded = self.encode.encode_lanes(self.drop(vectors), is_empty)  # [slots, 2 × hidden]
        padded = to_sentences(encoded).unflatten(0, ids.shape)
        aligned = to_lanes(attend_to_other_text(padded, padded, mask).flatten(0, 1))
        composed = self.compose.encode_lanes(self._combine(encoded, aligned), is_empty)
        pooled = _mean_and_max(to_sentences(composed).unflatten(0, ids.shape), mask)
        return self._logits(torch.cat(torch.cat(pooled, -1).chunk(2), -1))


def _mean_and_max(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    mask = mask[..., None]
    return (x * mask).sum(1) / mask.sum(1), x.masked_fill(~mask, -torch.inf).amax(1)
