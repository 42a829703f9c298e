"""The enhanced sequential inference model (Chen, Zhu, Ling, Wei, Jiang and Inkpen, 2017)."""

import torch
from torch import Tensor, nn

from seedwise.models.kernels import Float32Linear
from seedwise.models.network import Blueprint
from seedwise.models.words.lstm import BiLstm, FastBiLstm
from seedwise.models.words.word_network import WordNetwork, apply_to_words, attend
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
        pooled = torch.cat([*_mean_and_max(a, a_mask), *_mean_and_max(b, b_mask)], -1)
        return self.head(self.drop(self.mix(self.drop(pooled)).tanh()))

    def _enhance(self, text: Tensor, aligned: Tensor, mask: Tensor) -> Tensor:
        """Combine each word with its aligned vector, their difference and their product."""

        def combine_and_project(both: Tensor) -> Tensor:
            x, y = both.chunk(2, -1)
            return self.drop(self.project(torch.cat([x, y, x - y, x * y], -1)).relu())

        return apply_to_words(combine_and_project, torch.cat([text, aligned], -1), mask)


class TunedEsim(Esim):
    """ESIM with the faster LSTM. The weights and results are the same."""

    lstm = FastBiLstm


def _mean_and_max(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    mask = mask[..., None]
    return (x * mask).sum(1) / mask.sum(1), x.masked_fill(~mask, -torch.inf).amax(1)
