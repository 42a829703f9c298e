"""Flash attention in tiles that suit short pairs, straight on packed `qkv`. Needs Triton.

torch's kernel works in tiles of 128 tokens, and repeats its backward pass only by adding up many
zeroed copies. Here each number has one program that writes it.
"""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from seedwise.models.encoders import random_kernel

_BLOCK, _WARPS = 32, 4


def attend(qkv: Tensor, offsets: Tensor, longest: int, heads: int, rate: float) -> Tensor:
    """[tokens, 3 × width] to [tokens, width]. The size of a head must be a power of two."""
    return _Attend.apply(qkv.contiguous(), offsets, longest, heads, float(rate))


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        qkv, offsets, longest, heads, rate = arguments
        mixed, seed = qkv.new_empty(len(qkv), qkv.shape[1] // 3), random_kernel.seed_on(qkv.device)
        log_sums = qkv.new_empty(len(qkv), heads, dtype=torch.float32)
        ctx.grid = len(offsets) - 1, heads, triton.cdiv(longest, _BLOCK)
        ctx.sizes = {"HEADS": heads, "DEPTH": mixed.shape[1] // heads, "RATE": rate}
        ctx.sizes |= {"BLOCK": _BLOCK, "num_warps": _WARPS, "num_stages": 1}
        _forward[ctx.grid](qkv, offsets, seed, mixed, log_sums, **ctx.sizes)
        ctx.save_for_backward(qkv, offsets, seed, mixed, log_sums)
        return mixed

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        of_qkv = torch.empty_like(ctx.saved_tensors[0])
        _backward[ctx.grid](*ctx.saved_tensors, grads[0].contiguous(), of_qkv, **ctx.sizes)
        return of_qkv, None, None, None, None


@triton.jit
def _at(tokens, part, PARTS: tl.constexpr, HEADS: tl.constexpr, DEPTH: tl.constexpr):
    """Where this program's head is in [tokens, PARTS, HEADS, DEPTH]."""
    slices = (tokens.to(tl.int64) * PARTS + part) * HEADS + tl.program_id(1)
    return slices[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]


@triton.jit
def _forward(
    qkv,
    offsets,
    seed,
    mixed,
    log_sums,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    RATE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    start, end = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    head, first = tl.program_id(1), start + tl.program_id(2) * BLOCK
    if first < end:
        i = first + tl.arange(0, BLOCK)
        query = tl.load(qkv + _at(i, 0, 3, HEADS, DEPTH), (i < end)[:, None], 0.0)
        top, total = tl.full((BLOCK,), -1e30, tl.float32), tl.zeros((BLOCK,), tl.float32)
        out = tl.zeros((BLOCK, DEPTH), tl.float32)
        for other in range(start, end, BLOCK):
            j = other + tl.arange(0, BLOCK)
            key = tl.load(qkv + _at(j, 1, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
            value = tl.load(qkv + _at(j, 2, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
            scores = tl.dot(query, tl.trans(key)) * DEPTH**-0.5
            scores = tl.where((j < end)[None, :], scores, -1e30)
            higher = tl.maximum(top, tl.max(scores, 1))
            weights, faded = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
            top, total = higher, total * faded + tl.sum(weights, 1)
            weights *= random_kernel.dropout_mask(seed, i, other - start, head, RATE, BLOCK, BLOCK)
            out = out * faded[:, None] + tl.dot(weights.to(value.dtype), value)
        out = (out / total[:, None]).to(query.dtype)
        tl.store(mixed + _at(i, 0, 1, HEADS, DEPTH), out, (i < end)[:, None])
        tl.store(log_sums + i * HEADS + head, top + tl.log(total), i < end)


@triton.jit
def _backward(
    qkv,
    offsets,
    seed,
    mixed,
    log_sums,
    of_mixed,
    of_qkv,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    RATE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Its tokens' gradients as keys and values, and as queries. One tile serves for both."""
    start, end = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    own = start + tl.program_id(2) * BLOCK
    if own < end:
        saved = qkv, seed, mixed, log_sums, of_mixed, start, end
        of_query, of_key, of_value = _tile(saved, own, own, HEADS, DEPTH, RATE, BLOCK)
        for other in range(start, end, BLOCK):
            if other != own:
                _, as_key, as_value = _tile(saved, other, own, HEADS, DEPTH, RATE, BLOCK)
                of_key, of_value = of_key + as_key, of_value + as_value
                as_query, _, _ = _tile(saved, own, other, HEADS, DEPTH, RATE, BLOCK)
                of_query += as_query
        i = own + tl.arange(0, BLOCK)
        tl.store(of_qkv + _at(i, 0, 3, HEADS, DEPTH), of_query, (i < end)[:, None])
        tl.store(of_qkv + _at(i, 1, 3, HEADS, DEPTH), of_key, (i < end)[:, None])
        tl.store(of_qkv + _at(i, 2, 3, HEADS, DEPTH), of_value, (i < end)[:, None])


@triton.jit
def _tile(
    saved,
    first_query,
    first_key,
    HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    RATE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """What one tile of scores adds to the gradients of its queries, keys and values."""
    qkv, seed, mixed, log_sums, of_mixed, start, end = saved
    head, i, j = (
        tl.program_id(1),
        first_query + tl.arange(0, BLOCK),
        first_key + tl.arange(0, BLOCK),
    )
    query = tl.load(qkv + _at(i, 0, 3, HEADS, DEPTH), (i < end)[:, None], 0.0)
    key = tl.load(qkv + _at(j, 1, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
    value = tl.load(qkv + _at(j, 2, 3, HEADS, DEPTH), (j < end)[:, None], 0.0)
    out = tl.load(mixed + _at(i, 0, 1, HEADS, DEPTH), (i < end)[:, None], 0.0)
    grad = tl.load(of_mixed + _at(i, 0, 1, HEADS, DEPTH), (i < end)[:, None], 0.0)
    scores = tl.dot(query, tl.trans(key)) * DEPTH**-0.5
    weights = tl.exp(scores - tl.load(log_sums + i * HEADS + head, i < end, 0.0)[:, None])
    weights = tl.where((j < end)[None, :], weights, 0.0)
    mask = random_kernel.dropout_mask(seed, i, first_key - start, head, RATE, BLOCK, BLOCK)
    mean = tl.sum(out.to(tl.float32) * grad.to(tl.float32), 1)
    of_scores = weights * (tl.dot(grad, tl.trans(value)) * mask - mean[:, None]) * DEPTH**-0.5
    of_scores, weights = of_scores.to(key.dtype), (weights * mask).to(key.dtype)
    return (
        tl.dot(of_scores, key),
        tl.dot(tl.trans(of_scores), query),
        tl.dot(tl.trans(weights), grad),
    )
