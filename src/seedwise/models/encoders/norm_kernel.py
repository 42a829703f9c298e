"""Bias, dropout, residual sum, layer norm and the bf16 copy as one kernel. Needs Triton."""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from seedwise.models.encoders import random_kernel

_TILE = 8192  # numbers that one program of the backward pass holds


def add_and_norm(
    x: Tensor, update: Tensor, bias: Tensor, norm: nn.LayerNorm, rate: float
) -> tuple[Tensor, Tensor]:
    """norm(x + dropout(update + bias)), in float32 and in `update`'s type."""
    return _AddAndNorm.apply(x, update, bias, norm.weight, norm.bias, norm.eps, float(rate))


class _AddAndNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        x, update, bias, gain, shift, epsilon, ctx.rate = arguments
        (rows, width), seed = x.shape, random_kernel.seed_on(x.device)
        exact, normed = (x.new_empty(x.shape, dtype=torch.float32) for _ in range(2))
        operand, scales = update.new_empty(x.shape), exact.new_empty(rows)
        _forward[(rows,)](
            *(x.contiguous(), update.contiguous(), bias, gain, shift, seed),
            *(exact, operand, normed, scales, epsilon),
            RATE=ctx.rate,
            WIDTH=width,
            BLOCK=triton.next_power_of_2(width),
        )
        ctx.save_for_backward(normed, scales, gain, seed)
        return exact, operand

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        normed, scales, gain, seed = ctx.saved_tensors
        (rows, width), (of_exact, of_operand) = normed.shape, (g.contiguous() for g in grads)
        block = triton.next_power_of_2(width)
        tiles = triton.cdiv(rows, at_once := max(1, _TILE // block))
        of_x, of_update = torch.empty_like(of_exact), torch.empty_like(of_operand)
        sums = normed.new_empty(tiles, 3, width)  # added up afterwards, in a fixed order
        _backward[(tiles,)](
            *(of_exact, of_operand, normed, scales, gain, seed, of_x, of_update, sums, rows),
            RATE=ctx.rate,
            WIDTH=width,
            BLOCK=block,
            ROWS=at_once,
            num_warps=8,
        )
        return of_x, of_update, *sums.sum(0), None, None


@triton.jit
def _forward(
    x,
    update,
    bias,
    gain,
    shift,
    seed,
    exact,
    operand,
    normed,
    scales,
    epsilon,
    RATE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row, columns = tl.program_id(0) + tl.arange(0, 1), tl.arange(0, BLOCK)[None, :]
    at, inside = row[:, None].to(tl.int64) * WIDTH + columns, columns < WIDTH
    total = tl.load(update + at, inside, 0.0).to(tl.float32)
    total += tl.load(bias + columns, inside, 0.0).to(tl.float32)
    total *= random_kernel.dropout_mask(seed, row, 0, 0, RATE, 1, BLOCK)
    total += tl.load(x + at, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, total - tl.sum(total) / WIDTH, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / WIDTH + epsilon)
    y = centred * scale * tl.load(gain + columns, inside) + tl.load(shift + columns, inside)
    tl.store(scales + tl.program_id(0), scale)
    tl.store(normed + at, centred * scale, inside)
    tl.store(exact + at, y, inside)
    tl.store(operand + at, y, inside)


@triton.jit
def _backward(
    of_exact,
    of_operand,
    normed,
    scales,
    gain,
    seed,
    of_x,
    of_update,
    sums,
    count,
    RATE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)
    at, in_row = rows[:, None].to(tl.int64) * WIDTH + columns[None, :], columns < WIDTH
    inside = (rows < count)[:, None] & in_row[None, :]
    grad = tl.load(of_exact + at, inside, 0.0) + tl.load(of_operand + at, inside, 0.0).to(
        tl.float32
    )
    unit = tl.load(normed + at, inside, 0.0)
    own = sums + tl.program_id(0) * 3 * WIDTH + columns
    tl.store(own + WIDTH, tl.sum(grad * unit, 0), in_row)
    tl.store(own + 2 * WIDTH, tl.sum(grad, 0), in_row)
    grad *= tl.load(gain + columns, in_row, 0.0)[None, :]
    grad -= (tl.sum(grad, 1)[:, None] + unit * tl.sum(grad * unit, 1)[:, None]) / WIDTH
    grad *= tl.load(scales + rows, rows < count, 0.0)[:, None]
    tl.store(of_x + at, grad, inside)
    grad *= random_kernel.dropout_mask(seed, rows, 0, 0, RATE, ROWS, BLOCK)
    tl.store(of_update + at, grad, inside)
    tl.store(own, tl.sum(grad, 0), in_row)
