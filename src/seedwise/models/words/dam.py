"""Decomposable attention (Parikh, Täckström, Das and Uszkoreit, 2016)."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seedwise.models.kernels import Float32Linear
from seedwise.models.network import Batch, Blueprint
from seedwise.models.tokenize.words import PADDING
from seedwise.models.words.word_network import (
    WordNetwork,
    apply_to_words,
    attend,
    attend_to_other_text,
)
from seedwise.spec.network_recipes import DamRecipe, WordRecipe

MAX_DISTANCE = 10  # words that are further apart than this share one distance bias


class DecomposableAttention(WordNetwork):
    def build(self, width: int, blueprint: Blueprint[WordRecipe]) -> None:
        assert isinstance(blueprint.recipe, DamRecipe)
        hidden, self._intra = blueprint.recipe.hidden_size, blueprint.recipe.intra_attention
        word_width = 2 * hidden if self._intra else hidden
        self.project = nn.Linear(width, hidden, bias=False)
        if self._intra:
            self.within = _two_linear_layers(hidden, hidden)
            self.distance_bias = nn.Parameter(torch.zeros(MAX_DISTANCE + 2, 1))
        self.align = _two_linear_layers(word_width, hidden)  # the paper's F
        self.compare = _two_linear_layers(2 * word_width, hidden)  # G
        self.aggregate = _two_linear_layers(2 * hidden, hidden)  # H
        self.head = Float32Linear(hidden, len(blueprint.labels))
        # The paper draws every weight with sd 0.01. Through seven layers so little signal is left
        # that small sets stay at the majority class, so we use Xavier initialisation instead.
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        nn.init.normal_(self.project.weight, std=0.5)  # its inputs have length 1
        nn.init.normal_(self.head.weight, std=0.01)

    def classify(self, a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor) -> Tensor:
        a, b = self._encode_words(a, a_mask), self._encode_words(b, b_mask)
        align = partial(self._feed_forward, self.align)
        compare = partial(self._feed_forward, self.compare)
        a_keys, b_keys = apply_to_words(align, a, a_mask), apply_to_words(align, b, b_mask)
        scores = a_keys @ b_keys.mT  # [pairs, a, b]
        sums = [
            apply_to_words(compare, torch.cat([text, aligned], -1), mask).sum(1)
            for text, aligned, mask in (
                (a, attend(scores, b, b_mask), a_mask),
                (b, attend(scores.mT, a, a_mask), b_mask),
            )
        ]
        return self.head(self._feed_forward(self.aggregate, torch.cat(sums, -1)))

    def classify_stacked(self, batch: Batch) -> Tensor:
        mask = batch["sentences"] != PADDING  # [2 × pairs, words]
        x = self._encode_words(self.embed(batch["sentences"], batch), mask)
        aligned = attend_to_other_text(self._feed_forward(self.align, x), x, mask)
        compared = self._feed_forward(self.compare, torch.cat([x, aligned], -1))
        sums = (compared * mask[..., None]).sum(1).chunk(2)
        return self.head(self._feed_forward(self.aggregate, torch.cat(sums, -1)))

    def _encode_words(self, vectors: Tensor, mask: Tensor) -> Tensor:
        x = self.project(F.normalize(vectors, dim=-1, eps=1e-6))
        if not self._intra:
            return x
        positions = torch.arange(x.shape[1], device=x.device)
        distances = (positions[:, None] - positions).abs().clamp(max=MAX_DISTANCE + 1)
        keys = apply_to_words(partial(self._feed_forward, self.within), x, mask)
        scores = keys @ keys.mT + F.embedding(distances, self.distance_bias)[..., 0]
        return torch.cat([x, attend(scores, x, mask)], -1)

    def _feed_forward(self, layers: nn.ModuleList, x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(self.drop(x)).relu()
        return x


def _two_linear_layers(inputs: int, hidden: int) -> nn.ModuleList:
    return nn.ModuleList([nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)])
