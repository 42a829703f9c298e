"""Gradient clipping, Adam or AdamW, and the bf16 copy, in one Triton pass over GPU memory."""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 2048


def adam(
    weights: Tensor,
    grads: Tensor,
    means: Tensor,
    squares: Tensor,
    copies: Tensor,
    scalars: Tensor,
    divisor: Tensor,
    decay: float,
    epsilon: float,
    optimizer: str,
) -> None:
    """Apply one Adam or AdamW update in place. `scalars` is from `FlatOptimizer.step_scalars`."""
    size = weights.numel()
    _kernel[(triton.cdiv(size, _BLOCK),)](
        *(weights, grads, means, squares, copies, scalars, divisor, float(decay), epsilon, size),
        DECOUPLED=optimizer == "adamw",
        COPY=copies is not weights,
        BLOCK=_BLOCK,
        num_warps=8,
    )


@triton.jit
def _kernel(
    weights,
    grads,
    means,
    squares,
    copies,
    scalars,
    divisor,
    decay,
    epsilon,
    size,
    DECOUPLED: tl.constexpr,
    COPY: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    in_range = i < size
    rate, correction1, correction2 = tl.load(scalars), tl.load(scalars + 2), tl.load(scalars + 3)
    grad = tl.load(grads + i, in_range).to(tl.float32) / tl.load(divisor)
    weight = tl.load(weights + i, in_range)
    if DECOUPLED:
        weight *= 1 - rate * decay
    else:
        grad += decay * weight
    mean = tl.load(means + i, in_range) * 0.9 + grad * 0.1
    square = tl.load(squares + i, in_range) * 0.999 + grad * grad * 0.001
    weight -= rate / correction1 * mean / (tl.sqrt(square / correction2) + epsilon)
    tl.store(weights + i, weight, in_range)
    tl.store(means + i, mean, in_range)
    tl.store(squares + i, square, in_range)
    if COPY:
        tl.store(copies + i, weight.to(tl.bfloat16), in_range)
