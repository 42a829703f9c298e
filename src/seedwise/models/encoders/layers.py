"""BERT's encoder layer, which every family except ModernBERT uses."""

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
    """An encoder layer. Attention differs by family, so the caller runs it on `qkv`'s output."""

    def __init__(self, config: dict[str, Any], mix_dropout: float, feed_dropout: float) -> None:
        super().__init__()
        width, inner, epsilon = (
            config[key] for key in ("hidden_size", "intermediate_size", "layer_norm_eps")
        )
        self.qkv, self.mix = Dense(width, 3 * width), Dense(width, width)
        self.up, self.down = Dense(width, inner), Dense(inner, width)
        self.mix_norm, self.feed_norm = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self._activation = ACTIVATIONS[config["hidden_act"]]
        self._mix_dropout, self._feed_dropout = mix_dropout, feed_dropout

    def forward(self, x: Tensor, attended: Tensor, firsts: Tensor | None) -> Tensor:
        """Finish the layer from the attention output. With `firsts`, keep only those tokens."""
        if firsts is not None:
            x, attended = F.embedding(firsts, x), attended[: len(firsts)]
        x = self.mix_norm(x + dropout(self.mix(attended), self._mix_dropout, self.training))
        fed_forward = self.down(self.up.with_activation(x, self._activation))
        return self.feed_norm(x + dropout(fed_forward, self._feed_dropout, self.training))
