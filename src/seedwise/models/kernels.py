"""Layers that compute what torch's layers do, but faster on a CPU or with more precision."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# On AMD processors oneDNN uses AVX-512 where torch's default matrix product does not. With AVX2
# alone oneDNN is the slower of the two.
_ONEDNN_PAYS = hasattr(torch.ops.mkldnn, "_linear_pointwise") and (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# oneDNN compiles a kernel for each new shape, which takes milliseconds. A caller that pads its rows
# to a multiple of this number has few shapes, so oneDNN pays for small products too.
ROW_MULTIPLE = 32 if _ONEDNN_PAYS else 1


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout, with a faster mask on a CPU."""
    if not training or rate == 0:
        return x
    if not x.is_cpu:
        return F.dropout(x, rate)
    return x * cpu_dropout_mask(x.shape, rate).to(x.dtype)


def cpu_dropout_mask(shape: Sequence[int], rate: float) -> Tensor:
    """Draw factors of 0 or 1 / (1 − rate) from NumPy's raw bits, three times as fast as torch."""
    size = math.prod(shape)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((size + 1) // 2)
    kept = np.asarray(bits).view(np.uint32)[:size] >= np.uint32(rate * 2**32)
    return torch.from_numpy(kept.reshape(shape) * np.float32(1 / (1 - rate)))


class Dense(nn.Module):
    """A linear layer whose weights are not initialised, since a checkpoint will fill them."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, window: int = 0) -> None:
        """With a `window`, the weights have the shape of a convolution over that many tokens."""
        super().__init__()
        shape = (outputs, inputs, window) if window else (outputs, inputs)
        self.weight = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.flatten(1), self.bias)

    def with_activation(self, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
        """Compute `activation(self(x))`. In inference, oneDNN applies GELU in the same pass."""
        if activation is F.gelu and not torch.is_grad_enabled() and _uses_onednn(x, self.weight):
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "gelu", [], "none")
        return activation(self(x))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute `F.linear`, through oneDNN where that is faster."""
    if not _uses_onednn(x, weight):
        return F.linear(x, weight, bias)
    if torch.is_grad_enabled():
        return _OneDnnLinear.apply(x, weight, bias)
    return _onednn_linear(x, weight, bias)


def _uses_onednn(x: Tensor, weight: Tensor) -> bool:
    repays_set_up = len(x) * weight.numel() >= (2**26 if len(x) % ROW_MULTIPLE else 2**22)
    return repays_set_up and x.is_cpu and _ONEDNN_PAYS and not torch.is_autocast_enabled("cpu")


class QuickLinear(nn.Linear):
    """A replacement for `nn.Linear` that uses `linear`, for models that transformers built."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype != torch.float32:
            return super().forward(input)
        flat = linear(input.reshape(-1, input.shape[-1]), self.weight, self.bias)
        return flat.view(*input.shape[:-1], -1)


class Float32Linear(nn.Linear):
    """An output layer that ignores autocast. Half-precision logits are coarse, and would tie."""

    @classmethod
    def unset(cls, inputs: int, outputs: int) -> "Float32Linear":
        """Make the layer without advancing the random generator. The caller sets its weights."""
        with torch.random.fork_rng(devices=[]):  # torch's `skip_init` takes a second to import
            return cls(inputs, outputs)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Rearrangement:
    """Selects rows by `index`. `inverse` gives the output row of each input row.

    Any further copy of a row is padding, whose gradient is zero. So the backward pass only selects
    rows too. torch's would add them up, and on a GPU sort them to be deterministic.
    """

    def __init__(self, index: Tensor, inverse: Tensor) -> None:
        self.index, self.inverse = index, inverse

    @cached_property
    def is_selected(self) -> Tensor:
        """Whether each input row appears in the output, [rows, 1]."""
        rows = torch.arange(len(self.inverse), device=self.inverse.device)
        return (self.index[self.inverse] == rows)[:, None]

    def __call__(self, x: Tensor) -> Tensor:
        return _Rearrange.apply(x, self)


class _Rearrange(torch.autograd.Function):
    """The autograd function behind `Rearrangement`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rearrangement: Rearrangement) -> Tensor:
        ctx.rearrangement = rearrangement
        return x.index_select(0, rearrangement.index)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        inverse, is_selected = ctx.rearrangement.inverse, ctx.rearrangement.is_selected
        return grads[0].index_select(0, inverse).mul_(is_selected), None


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (x, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        # oneDNN needs a transposed copy of its first argument, so the narrower matrix goes first.
        if grad.shape[1] <= x.shape[1]:
            to_weight = _onednn_linear(_transposed(grad), x.T)
        else:
            to_weight = _transposed(_onednn_linear(_transposed(x), grad.T))
        to_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        return _onednn_linear(grad, weight.T), to_weight, to_bias


def _transposed(x: Tensor) -> Tensor:
    """Compute `x.T.contiguous()` several times as fast, as a shuffle of one pixel's channels."""
    size = x.numel()
    channels_last = x.contiguous().as_strided((1, size, 1, 1), (size, 1, size, size))
    return torch.channel_shuffle(channels_last, len(x)).view(-1, len(x))


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
