"""Layers with the mathematics of torch's own, and more speed on the CPU or more precision."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# On AMD processors oneDNN uses AVX-512 where torch's default matrix product does not. With AVX2
# alone it is the slower of the two.
_ONEDNN_PAYS = hasattr(torch.ops.mkldnn, "_linear_pointwise") and (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """torch draws its CPU masks one number at a time; NumPy's raw bits come three times as fast."""
    if not training or rate == 0:
        return x
    if not x.is_cpu:
        return F.dropout(x, rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((x.numel() + 1) // 2)
    kept = np.asarray(bits).view(np.uint32)[: x.numel()] >= np.uint32(rate * 2**32)
    mask = torch.from_numpy(kept * np.float32(1 / (1 - rate)))
    return x * mask.view(x.shape).to(x.dtype)


class Dense(nn.Module):
    """A linear layer whose weights start unset, since a checkpoint will fill them."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, window: int = 0) -> None:
        """With a `window` it has a convolution's weights, and reads that many tokens at once."""
        super().__init__()
        shape = (outputs, inputs, window) if window else (outputs, inputs)
        self.weight = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.flatten(1), self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    large = len(x) * weight.numel() >= 2**26  # enough work to repay oneDNN's set-up
    if large and x.is_cpu and _ONEDNN_PAYS and not torch.is_autocast_enabled("cpu"):
        return _OneDnnLinear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


class QuickLinear(nn.Linear):
    """For the layers of a model that transformers has built."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype != torch.float32:
            return super().forward(input)
        flat = linear(input.reshape(-1, input.shape[-1]), self.weight, self.bias)
        return flat.view(*input.shape[:-1], -1)


class Float32Linear(nn.Linear):
    """A last layer. In half precision, logits would tie and probabilities would be coarse."""

    @classmethod
    def unset(cls, inputs: int, outputs: int) -> "Float32Linear":
        with torch.random.fork_rng(devices=[]):  # torch's `skip_init` imports for a second
            return cls(inputs, outputs)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Rearrangement:
    """Takes rows by `index`, where `inverse` says which result each row of the input became.

    Any further copy of a row is padding, whose gradient is zero. So the backward pass only takes
    rows too, where torch's would add them up, and on a GPU sort them to make that repeatable.
    """

    def __init__(self, index: Tensor, inverse: Tensor) -> None:
        self.index, self.inverse = index, inverse

    @cached_property
    def taken(self) -> Tensor:
        rows = torch.arange(len(self.inverse), device=self.inverse.device)
        return (self.index[self.inverse] == rows)[:, None]

    def __call__(self, x: Tensor) -> Tensor:
        return _Rearranged.apply(x, self)


class _Rearranged(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, how: Rearrangement) -> Tensor:
        ctx.how = how
        return x.index_select(0, how.index)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0].index_select(0, ctx.how.inverse).mul_(ctx.how.taken), None


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (x, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        to_input = torch.ops.mkldnn._linear_pointwise(grad, weight.T, None, "none", [], "")
        return to_input, grad.T @ x, grad.sum(0) if ctx.needs_input_grad[2] else None
