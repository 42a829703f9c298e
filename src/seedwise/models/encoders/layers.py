"""BERT's layer, which every family but ModernBERT has."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seedwise.models.kernels import Dense, dropout

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "tanh": torch.tanh,
}


class Layer(nn.Module):
    """Its owner attends to `qkv`'s output, since that is where families differ."""

    def __init__(self, config: dict[str, Any], mix_rate: float, feed_rate: float) -> None:
        super().__init__()
        width, inner, epsilon = (
            config[key] for key in ("hidden_size", "intermediate_size", "layer_norm_eps")
        )
        self.qkv, self.mix = Dense(width, 3 * width), Dense(width, width)
        self.up, self.down = Dense(width, inner), Dense(inner, width)
        self.mix_norm, self.feed_norm = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self._activation = ACTIVATIONS[config["hidden_act"]]
        self._mix_rate, self._feed_rate = mix_rate, feed_rate

    def forward(self, x: Tensor, mixed: Tensor, firsts: Tensor | None) -> Tensor:
        """With `firsts`, only those tokens go on."""
        if firsts is not None:
            x, mixed = F.embedding(firsts, x), mixed[: len(firsts)]
        x = self.mix_norm(x + dropout(self.mix(mixed), self._mix_rate, self.training))
        fed = self.down(self._activation(self.up(x)))
        return self.feed_norm(x + dropout(fed, self._feed_rate, self.training))
