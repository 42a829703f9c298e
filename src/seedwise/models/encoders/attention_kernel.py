"""Flash attention in tiles that suit short pairs, straight on packed `qkv`. Needs Triton.

torch's kernel works in tiles of 128 tokens, and its deterministic backward pass adds up many
zeroed copies of the gradient. Here exactly one program writes each number, so results repeat.
"""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from seedwise.models.encoders import dropout_kernel

_BLOCK, _WARPS = 32, 4


def attend(qkv: Tensor, offsets: Tensor, longest: int, heads: int, rate: float) -> Tensor:
    """[tokens, 3 × width] to [tokens, width]. The size of a head must be a power of two."""
    return _Attend.apply(qkv.contiguous(), offsets, longest, heads, float(rate))


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        qkv, offsets, longest, heads, rate = arguments
        mixed, seed = (
            qkv.new_empty(len(qkv), qkv.shape[1] // 3),
            dropout_kernel.new_seed(qkv.device),
        )
        log_sum_exp = qkv.new_empty(len(qkv), heads, dtype=torch.float32)
        ctx.grid = len(offsets) - 1, heads, triton.cdiv(longest, _BLOCK)
        ctx.sizes = {"HEADS": heads, "DEPTH": mixed.shape[1] // heads, "RATE": rate}
        ctx.sizes |= {"BLOCK": _BLOCK, "num_warps": _WARPS, "num_stages": 1}
        _forward[ctx.grid](qkv, offsets, seed, mixed, log_sum_exp, **ctx.sizes)
        ctx.save_for_backward(qkv, offsets, seed, mixed, log_sum_exp)
        return mixed

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad_qkv = torch.empty_like(ctx.saved_tensors[0])
        _backward[ctx.grid](*ctx.saved_tensors, grads[0].contiguous(), grad_qkv, **ctx.sizes)
        return grad_qkv, None, None, None, None


@triton.jit
def _addresses(tokens, part, PARTS: tl.constexpr, HEADS: tl.constexpr, DEPTH: tl.constexpr):
    """The offsets of this program's head, for `tokens`, in [tokens, PARTS, HEADS, DEPTH]."""
    slices = (tokens.to(tl.int64) * PARTS + part) * HEADS + tl.program_id(1)
    return slices[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]


@triton.jit
def _forward(
    qkv,
    offsets,
    seed,
    mixed,
    log_sum_exp,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    RATE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    start, end = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    head, first = tl.program_id(1), start + tl.program_id(2) * BLOCK
    if first < end:
        i = first + tl.arange(0, BLOCK)
        query = tl.load(qkv + _addresses(i, 0, 3, HEADS, DEPTH), (i < end)[:, None], 0.0)
        row_max, total = tl.full((BLOCK,), -1e30, tl.float32), tl.zeros((BLOCK,), tl.float32)
        out = tl.zeros((BLOCK, DEPTH), tl.float32)
        for other in range(start, end, BLOCK):
            j = other + tl.arange(0, BLOCK)
            key = tl.load(qkv + _addresses(j, 1, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
            value = tl.load(qkv + _addresses(j, 2, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
            scores = tl.dot(query, tl.trans(key)) * DEPTH**-0.5
            scores = tl.where((j < end)[None, :], scores, -1e30)
            new_max = tl.maximum(row_max, tl.max(scores, 1))
            weights, rescale = tl.exp(scores - new_max[:, None]), tl.exp(row_max - new_max)
            row_max, total = new_max, total * rescale + tl.sum(weights, 1)
            weights *= dropout_kernel.dropout_mask(seed, i, other - start, head, RATE, BLOCK, BLOCK)
            out = out * rescale[:, None] + tl.dot(weights.to(value.dtype), value)
        out = (out / total[:, None]).to(query.dtype)
        tl.store(mixed + _addresses(i, 0, 1, HEADS, DEPTH), out, (i < end)[:, None])
        tl.store(log_sum_exp + i * HEADS + head, row_max + tl.log(total), i < end)


@triton.jit
def _backward(
    qkv,
    offsets,
    seed,
    mixed,
    log_sum_exp,
    grad_mixed,
    grad_qkv,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    RATE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Writes the query, key and value gradients of one block of tokens, for one head."""
    start, end = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    first = start + tl.program_id(2) * BLOCK
    if first < end:
        saved = qkv, seed, mixed, log_sum_exp, grad_mixed, start, end
        grad_query, grad_key, grad_value = _tile_gradients(
            saved, first, first, HEADS, DEPTH, RATE, BLOCK
        )
        for other in range(start, end, BLOCK):
            if other != first:
                _, tile_key, tile_value = _tile_gradients(
                    saved, other, first, HEADS, DEPTH, RATE, BLOCK
                )
                grad_key, grad_value = grad_key + tile_key, grad_value + tile_value
                tile_query, _, _ = _tile_gradients(saved, first, other, HEADS, DEPTH, RATE, BLOCK)
                grad_query += tile_query
        i = first + tl.arange(0, BLOCK)
        tl.store(grad_qkv + _addresses(i, 0, 3, HEADS, DEPTH), grad_query, (i < end)[:, None])
        tl.store(grad_qkv + _addresses(i, 1, 3, HEADS, DEPTH), grad_key, (i < end)[:, None])
        tl.store(grad_qkv + _addresses(i, 2, 3, HEADS, DEPTH), grad_value, (i < end)[:, None])


@triton.jit
def _tile_gradients(
    saved,
    first_query,
    first_key,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    RATE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """What one tile of scores adds to the gradients of its queries, keys and values."""
    qkv, seed, mixed, log_sum_exp, grad_mixed, start, end = saved
    head, i, j = (
        tl.program_id(1),
        first_query + tl.arange(0, BLOCK),
        first_key + tl.arange(0, BLOCK),
    )
    query = tl.load(qkv + _addresses(i, 0, 3, HEADS, DEPTH), (i < end)[:, None], 0.0)
    key = tl.load(qkv + _addresses(j, 1, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
    value = tl.load(qkv + _addresses(j, 2, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
    out = tl.load(mixed + _addresses(i, 0, 1, HEADS, DEPTH), (i < end)[:, None], 0.0)
    grad = tl.load(grad_mixed + _addresses(i, 0, 1, HEADS, DEPTH), (i < end)[:, None], 0.0)
    scores = tl.dot(query, tl.trans(key)) * DEPTH**-0.5
    weights = tl.exp(scores - tl.load(log_sum_exp + i * HEADS + head, i < end, 0.0)[:, None])
    weights = tl.where((j < end)[None, :], weights, 0.0)
    mask = dropout_kernel.dropout_mask(seed, i, first_key - start, head, RATE, BLOCK, BLOCK)
    delta = tl.sum(out.to(tl.float32) * grad.to(tl.float32), 1)
    grad_scores = weights * (tl.dot(grad, tl.trans(value)) * mask - delta[:, None]) * DEPTH**-0.5
    grad_scores, weights = grad_scores.to(key.dtype), (weights * mask).to(key.dtype)
    return (
        tl.dot(grad_scores, key),
        tl.dot(tl.trans(grad_scores), query),
        tl.dot(tl.trans(weights), grad),
    )
