"""BERT's encoder layer, which every family except ModernBERT uses."""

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
    """Hidden states, [tokens, width]. Only the Triton kernel gives two different tensors."""

    residual: Tensor  # for the next residual sum
    for_matmul: Tensor  # the same values, which the Triton kernel has already cast to bf16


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

    def forward(self, x: Tensor, attended: Tensor, firsts: Tensor | None, triton: bool) -> Hidden:
        """Finish the layer from the attention output. With `firsts`, keep only those tokens."""
        if firsts is not None:
            x, attended = F.embedding(firsts, x), attended[: len(firsts)]
        add_and_norm = _fused_add_and_norm if triton else _add_and_norm
        mixed = add_and_norm(x, self.mix, attended, self._mix_dropout, self.mix_norm)
        inner = self.up.with_activation(mixed.for_matmul, self._activation)
        return add_and_norm(mixed.residual, self.down, inner, self._feed_dropout, self.feed_norm)


def _add_and_norm(
    x: Tensor, dense: Dense, inputs: Tensor, rate: float, norm: nn.LayerNorm
) -> Hidden:
    x = norm(x + dropout(dense(inputs), rate, dense.training))
    return Hidden(x, x)


def _fused_add_and_norm(
    x: Tensor, dense: Dense, inputs: Tensor, rate: float, norm: nn.LayerNorm
) -> Hidden:
    """Compute `_add_and_norm` for training, with all but the matrix product in one kernel."""
    from seedwise.models.encoders.norm_kernel import add_and_norm

    assert dense.bias is not None and dense.training
    return Hidden(*add_and_norm(x, F.linear(inputs, dense.weight), dense.bias, norm, rate))
