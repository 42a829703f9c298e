"""Bias, dropout, residual sum, layer norm and the bf16 copy as one kernel. Needs Triton."""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from seedwise.models.encoders import dropout_kernel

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
        (rows, width), seed = x.shape, dropout_kernel.new_seed(x.device)
        output, normed = (x.new_empty(x.shape, dtype=torch.float32) for _ in range(2))
        half_output, inverse_sds = update.new_empty(x.shape), output.new_empty(rows)
        _forward[(rows,)](
            *(x.contiguous(), update.contiguous(), bias, gain, shift, seed),
            *(output, half_output, normed, inverse_sds, epsilon),
            RATE=ctx.rate,
            WIDTH=width,
            BLOCK=triton.next_power_of_2(width),
        )
        ctx.save_for_backward(normed, inverse_sds, gain, seed)
        return output, half_output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        normed, inverse_sds, gain, seed = ctx.saved_tensors
        (rows, width), (grad_output, grad_half_output) = (
            normed.shape,
            (g.contiguous() for g in grads),
        )
        block = triton.next_power_of_2(width)
        tiles = triton.cdiv(rows, tile_rows := max(1, _TILE // block))
        grad_x, grad_update = torch.empty_like(grad_output), torch.empty_like(grad_half_output)
        sums = normed.new_empty(tiles, 3, width)  # added up afterwards, in a fixed order
        _backward[(tiles,)](
            *(
                grad_output,
                grad_half_output,
                normed,
                inverse_sds,
                gain,
                seed,
                grad_x,
                grad_update,
                sums,
                rows,
            ),
            RATE=ctx.rate,
            WIDTH=width,
            BLOCK=block,
            ROWS=tile_rows,
            num_warps=8,
        )
        return grad_x, grad_update, *sums.sum(0), None, None


@triton.jit
def _forward(
    x,
    update,
    bias,
    gain,
    shift,
    seed,
    output,
    half_output,
    normed,
    inverse_sds,
    epsilon,
    RATE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row, columns = tl.program_id(0) + tl.arange(0, 1), tl.arange(0, BLOCK)[None, :]
    at, inside = row[:, None].to(tl.int64) * WIDTH + columns, columns < WIDTH
    total = tl.load(update + at, inside, 0.0).to(tl.float32)
    total += tl.load(bias + columns, inside, 0.0).to(tl.float32)
    total *= dropout_kernel.dropout_mask(seed, row, 0, 0, RATE, 1, BLOCK)
    total += tl.load(x + at, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, total - tl.sum(total) / WIDTH, 0.0)
    inverse_sd = 1 / tl.sqrt(tl.sum(centred * centred) / WIDTH + epsilon)
    y = centred * inverse_sd * tl.load(gain + columns, inside) + tl.load(shift + columns, inside)
    tl.store(inverse_sds + tl.program_id(0), inverse_sd)
    tl.store(normed + at, centred * inverse_sd, inside)
    tl.store(output + at, y, inside)
    tl.store(half_output + at, y, inside)


@triton.jit
def _backward(
    grad_output,
    grad_half_output,
    normed,
    inverse_sds,
    gain,
    seed,
    grad_x,
    grad_update,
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
    grad = tl.load(grad_output + at, inside, 0.0) + tl.load(grad_half_output + at, inside, 0.0).to(
        tl.float32
    )
    normed_rows = tl.load(normed + at, inside, 0.0)
    tile_sums = sums + tl.program_id(0) * 3 * WIDTH + columns
    tl.store(tile_sums + WIDTH, tl.sum(grad * normed_rows, 0), in_row)
    tl.store(tile_sums + 2 * WIDTH, tl.sum(grad, 0), in_row)
    grad *= tl.load(gain + columns, in_row, 0.0)[None, :]
    grad -= (
        tl.sum(grad, 1)[:, None] + normed_rows * tl.sum(grad * normed_rows, 1)[:, None]
    ) / WIDTH
    grad *= tl.load(inverse_sds + rows, rows < count, 0.0)[:, None]
    tl.store(grad_x + at, grad, inside)
    grad *= dropout_kernel.dropout_mask(seed, rows, 0, 0, RATE, ROWS, BLOCK)
    tl.store(grad_update + at, grad, inside)
    tl.store(tile_sums, tl.sum(grad, 0), in_row)
