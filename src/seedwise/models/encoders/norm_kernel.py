"""Bias, dropout, residual sum, layer norm and the bf16 copy, in one Triton kernel each way."""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from seedwise.models.encoders.dropout_kernel import dropout_mask, new_seed

_TILE = 8192  # the numbers that one program of the backward pass holds


def add_and_norm(
    x: Tensor, update: Tensor, bias: Tensor, norm: nn.LayerNorm, rate: float
) -> tuple[Tensor, Tensor]:
    """Return norm(x + dropout(update + bias)) twice: in float32, and in the type of `update`."""
    inputs = x.contiguous(), update.contiguous(), bias, norm.weight, norm.bias
    return _AddAndNorm.apply(*inputs, norm.eps, float(rate))


class _AddAndNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        x, update, bias, gain, shift, epsilon, rate = arguments
        (rows, width), seed = x.shape, new_seed(x.device)
        output, normed = (x.new_empty(x.shape, dtype=torch.float32) for _ in range(2))
        half_output, inverse_sds = torch.empty_like(update), output.new_empty(rows)
        ctx.settings = {"WIDTH": width, "COLUMNS": triton.next_power_of_2(width)}
        ctx.settings |= {"rate": rate, "DROPS": rate > 0}
        _norm_forward[(rows,)](
            *(x, update, bias, gain, shift, seed, epsilon),
            *(output, half_output, normed, inverse_sds),
            **ctx.settings,
        )
        ctx.save_for_backward(normed, inverse_sds, gain, seed)
        return output, half_output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad_output, grad_half_output = (grad.contiguous() for grad in grads)
        grad_x, grad_update = torch.empty_like(grad_output), torch.empty_like(grad_half_output)
        (rows, width), tile_rows = grad_x.shape, max(1, _TILE // ctx.settings["COLUMNS"])
        # Each tile's gradients for the bias, gain and shift. Atomic sums would not repeat exactly.
        tile_sums = grad_x.new_empty(triton.cdiv(rows, tile_rows), 3, width)
        _norm_backward[(len(tile_sums),)](
            *(grad_output, grad_half_output, *ctx.saved_tensors, rows),
            *(grad_x, grad_update, tile_sums),
            ROWS=tile_rows,
            num_warps=8,
            **ctx.settings,
        )
        return grad_x, grad_update, *tile_sums.sum(0), None, None


@triton.jit
def _norm_forward(
    x,
    update,
    bias,
    gain,
    shift,
    seed,
    epsilon,
    output,
    half_output,
    normed,
    inverse_sds,
    rate,
    DROPS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    row, columns = tl.program_id(0) + tl.arange(0, 1), tl.arange(0, COLUMNS)[None, :]
    offsets, inside = row[:, None].to(tl.int64) * WIDTH + columns, columns < WIDTH
    total = tl.load(update + offsets, inside, 0.0).to(tl.float32)
    total += tl.load(bias + columns, inside, 0.0).to(tl.float32)
    total *= dropout_mask(seed, rate, row, 0, 0, DROPS, 1, COLUMNS)
    total += tl.load(x + offsets, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, total - tl.sum(total) / WIDTH, 0.0)
    inverse_sd = 1 / tl.sqrt(tl.sum(centred * centred) / WIDTH + epsilon)
    y = centred * inverse_sd * tl.load(gain + columns, inside) + tl.load(shift + columns, inside)
    tl.store(inverse_sds + tl.program_id(0), inverse_sd)
    tl.store(normed + offsets, centred * inverse_sd, inside)
    tl.store(output + offsets, y, inside)
    tl.store(half_output + offsets, y, inside)


@triton.jit
def _norm_backward(
    grad_output,
    grad_half_output,
    normed,
    inverse_sds,
    gain,
    seed,
    row_count,
    grad_x,
    grad_update,
    tile_sums,
    rate,
    DROPS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    offsets, in_row = rows[:, None].to(tl.int64) * WIDTH + columns[None, :], columns < WIDTH
    inside = (rows < row_count)[:, None] & in_row[None, :]
    grad = tl.load(grad_output + offsets, inside, 0.0)
    grad += tl.load(grad_half_output + offsets, inside, 0.0).to(tl.float32)
    normed_rows = tl.load(normed + offsets, inside, 0.0)
    sums = tile_sums + tl.program_id(0) * 3 * WIDTH + columns
    tl.store(sums + WIDTH, tl.sum(grad * normed_rows, 0), in_row)
    tl.store(sums + 2 * WIDTH, tl.sum(grad, 0), in_row)
    grad *= tl.load(gain + columns, in_row, 0.0)[None, :]
    through_variance = normed_rows * tl.sum(grad * normed_rows, 1)[:, None]
    grad -= (tl.sum(grad, 1)[:, None] + through_variance) / WIDTH
    grad *= tl.load(inverse_sds + rows, rows < row_count, 0.0)[:, None]
    tl.store(grad_x + offsets, grad, inside)
    grad *= dropout_mask(seed, rate, rows, 0, 0, DROPS, ROWS, COLUMNS)
    tl.store(grad_update + offsets, grad, inside)
    tl.store(sums, tl.sum(grad, 0), in_row)
