"""Flash attention for short sequences, as Triton kernels that read the packed `qkv` directly.

torch's kernel works in tiles of 128 tokens, and its deterministic backward pass adds up many
copies of the gradient. Here the tiles are smaller, and one program writes each number.
"""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from seedwise.models.encoders.dropout_kernel import dropout_mask, new_seed

_TILE = 64  # tokens


def attend(qkv: Tensor, offsets: Tensor, longest: int, heads: int, rate: float) -> Tensor:
    """Map [tokens, 3 × width] to [tokens, width]. The size of a head must be a power of two."""
    return _TritonAttention.apply(qkv.contiguous(), offsets, longest, heads, float(rate))


class _TritonAttention(torch.autograd.Function):
    """Runs one program for each sequence, head and tile of tokens."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        qkv, offsets, longest, heads, rate = arguments
        attended, seed = qkv.new_empty(len(qkv), qkv.shape[1] // 3), new_seed(qkv.device)
        log_sum_exp = qkv.new_empty(len(qkv), heads, dtype=torch.float32)
        ctx.grid = len(offsets) - 1, heads, triton.cdiv(longest, _TILE)
        ctx.settings = {"HEADS": heads, "HEAD_SIZE": attended.shape[1] // heads, "TILE": _TILE}
        ctx.settings |= {"rate": rate, "DROPS": rate > 0, "num_warps": 4, "num_stages": 1}
        _attention_forward[ctx.grid](qkv, offsets, seed, attended, log_sum_exp, **ctx.settings)
        ctx.save_for_backward(qkv, offsets, seed, attended, log_sum_exp)
        return attended

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        grad_qkv = torch.empty_like(saved[0])
        _attention_backward[ctx.grid](*saved, grads[0].contiguous(), grad_qkv, **ctx.settings)
        return grad_qkv, None, None, None, None


@triton.jit
def _locate(tokens, part, PARTS: tl.constexpr, HEADS: tl.constexpr, HEAD_SIZE: tl.constexpr):
    """Locate this program's head of `tokens` in a tensor of [tokens, PARTS, HEADS, HEAD_SIZE]."""
    vectors = (tokens.to(tl.int64) * PARTS + part) * HEADS + tl.program_id(1)
    return vectors[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]


@triton.jit
def _attention_forward(
    qkv,
    offsets,
    seed,
    attended,
    log_sum_exp,
    rate,
    HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    DROPS: tl.constexpr,
    TILE: tl.constexpr,
):
    """Attend from one tile of queries, with a softmax that is updated for each tile of keys."""
    start, end = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    head, first_query = tl.program_id(1), start + tl.program_id(2) * TILE
    if first_query < end:
        i = first_query + tl.arange(0, TILE)
        query = tl.load(qkv + _locate(i, 0, 3, HEADS, HEAD_SIZE), (i < end)[:, None], 0.0)
        row_max, total = tl.full((TILE,), -1e30, tl.float32), tl.zeros((TILE,), tl.float32)
        out = tl.zeros((TILE, HEAD_SIZE), tl.float32)
        for first_key in range(start, end, TILE):
            j = first_key + tl.arange(0, TILE)
            key = tl.load(qkv + _locate(j, 1, 3, HEADS, HEAD_SIZE), (j < end)[:, None], 0.0)
            value = tl.load(qkv + _locate(j, 2, 3, HEADS, HEAD_SIZE), (j < end)[:, None], 0.0)
            scores = tl.dot(query, tl.trans(key)) * HEAD_SIZE**-0.5
            scores = tl.where((j < end)[None, :], scores, -1e30)
            new_max = tl.maximum(row_max, tl.max(scores, 1))
            weights, rescale = tl.exp(scores - new_max[:, None]), tl.exp(row_max - new_max)
            row_max, total = new_max, total * rescale + tl.sum(weights, 1)
            weights *= dropout_mask(seed, rate, i, first_key - start, head, DROPS, TILE, TILE)
            out = out * rescale[:, None] + tl.dot(weights.to(value.dtype), value)
        out = (out / total[:, None]).to(query.dtype)
        tl.store(attended + _locate(i, 0, 1, HEADS, HEAD_SIZE), out, (i < end)[:, None])
        tl.store(log_sum_exp + i * HEADS + head, row_max + tl.log(total), i < end)


@triton.jit
def _attention_backward(
    qkv,
    offsets,
    seed,
    attended,
    log_sum_exp,
    grad_attended,
    grad_qkv,
    rate,
    HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    DROPS: tl.constexpr,
    TILE: tl.constexpr,
):
    """Write the gradients of the queries, keys and values of one tile of tokens."""
    start, end = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    first = start + tl.program_id(2) * TILE
    if first < end:
        saved = qkv, seed, rate, attended, log_sum_exp, grad_attended, start, end
        grad_query, grad_key, grad_value = _gradients(
            saved, first, first, HEADS, HEAD_SIZE, DROPS, TILE
        )
        for other in range(start, end, TILE):
            if other != first:
                _, to_key, to_value = _gradients(saved, other, first, HEADS, HEAD_SIZE, DROPS, TILE)
                grad_key, grad_value = grad_key + to_key, grad_value + to_value
                to_query, _, _ = _gradients(saved, first, other, HEADS, HEAD_SIZE, DROPS, TILE)
                grad_query += to_query
        i = first + tl.arange(0, TILE)
        tl.store(grad_qkv + _locate(i, 0, 3, HEADS, HEAD_SIZE), grad_query, (i < end)[:, None])
        tl.store(grad_qkv + _locate(i, 1, 3, HEADS, HEAD_SIZE), grad_key, (i < end)[:, None])
        tl.store(grad_qkv + _locate(i, 2, 3, HEADS, HEAD_SIZE), grad_value, (i < end)[:, None])


@triton.jit
def _gradients(
    saved,
    first_query,
    first_key,
    HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    DROPS: tl.constexpr,
    TILE: tl.constexpr,
):
    """Return what one tile of scores adds to the gradients of its queries, keys and values."""
    qkv, seed, rate, attended, log_sum_exp, grad_attended, start, end = saved
    head = tl.program_id(1)
    i, j = first_query + tl.arange(0, TILE), first_key + tl.arange(0, TILE)
    query = tl.load(qkv + _locate(i, 0, 3, HEADS, HEAD_SIZE), (i < end)[:, None], 0.0)
    key = tl.load(qkv + _locate(j, 1, 3, HEADS, HEAD_SIZE), (j < end)[:, None], 0.0)
    value = tl.load(qkv + _locate(j, 2, 3, HEADS, HEAD_SIZE), (j < end)[:, None], 0.0)
    out = tl.load(attended + _locate(i, 0, 1, HEADS, HEAD_SIZE), (i < end)[:, None], 0.0)
    grad = tl.load(grad_attended + _locate(i, 0, 1, HEADS, HEAD_SIZE), (i < end)[:, None], 0.0)
    scores = tl.dot(query, tl.trans(key)) * HEAD_SIZE**-0.5
    weights = tl.exp(scores - tl.load(log_sum_exp + i * HEADS + head, i < end, 0.0)[:, None])
    weights = tl.where((j < end)[None, :], weights, 0.0)
    mask = dropout_mask(seed, rate, i, first_key - start, head, DROPS, TILE, TILE)
    grad_weights = tl.dot(grad, tl.trans(value)) * mask
    mean_grad_weight = tl.sum(out.to(tl.float32) * grad.to(tl.float32), 1)
    grad_scores = weights * (grad_weights - mean_grad_weight[:, None]) * HEAD_SIZE**-0.5
    grad_scores, kept_weights = grad_scores.to(key.dtype), (weights * mask).to(key.dtype)
    return (
        tl.dot(grad_scores, key),
        tl.dot(tl.trans(grad_scores), query),
        tl.dot(tl.trans(kept_weights), grad),
    )
