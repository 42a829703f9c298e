"""BERT's layer, which every family but ModernBERT has."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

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


class Hidden(NamedTuple):
    """Hidden states, [tokens, width]. Without the fused kernel, both fields are the same tensor."""

    residual: Tensor  # in float32
    for_matmul: Tensor  # the same values, in half precision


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

    def forward(self, x: Tensor, mixed: Tensor, firsts: Tensor | None, triton: bool) -> Hidden:
        """With `firsts`, only those tokens go on."""
        if firsts is not None:
            x, mixed = F.embedding(firsts, x), mixed[: len(firsts)]
        x, for_matmul = self._add_and_norm(
            x, self.mix, mixed, self._mix_rate, self.mix_norm, triton
        )
        inner = self._activation(self.up(for_matmul))
        return self._add_and_norm(x, self.down, inner, self._feed_rate, self.feed_norm, triton)

    def _add_and_norm(
        self, x: Tensor, dense: Dense, inputs: Tensor, rate: float, norm: nn.LayerNorm, triton: bool
    ) -> Hidden:
        if not triton:
            x = norm(x + dropout(dense(inputs), rate, self.training))
            return Hidden(x, x)
        from seedwise.models.encoders.norm_kernel import add_and_norm

        assert dense.bias is not None
        return Hidden(*add_and_norm(x, F.linear(inputs, dense.weight), dense.bias, norm, rate))
