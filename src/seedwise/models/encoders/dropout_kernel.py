"""Dropout inside a Triton kernel. The backward pass draws the mask again, so none is stored."""

# Triton reads a kernel's annotations as its own types, so its arguments cannot carry ours.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor


def new_seed(device: torch.device) -> Tensor:
    """Draw a seed from torch's generator, so that masks follow the run's dropout stream."""
    return torch.randint(2**62, (1,), device=device)


@triton.jit
def dropout_mask(
    seed,
    rate,
    rows,
    first_column,
    head,
    DROPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Return [ROWS, COLUMNS] factors of 0 or 1 / (1 − rate). A Philox draw gives four columns.

    Only `DROPS`, whether the rate is above 0, is a constant, so a new rate needs no compiling.
    """
    mask = tl.full((ROWS, COLUMNS), 1.0, tl.float32)
    if DROPS:
        zeros = tl.zeros((ROWS, COLUMNS // 4), tl.int32)
        draws = first_column // 4 + tl.arange(0, COLUMNS // 4)[None, :]
        a, b, c, d = tl.philox(
            tl.load(seed), zeros + rows[:, None], zeros + draws, zeros + head, zeros
        )
        bits = tl.interleave(tl.interleave(a, b), tl.interleave(c, d))
        mask = tl.where(tl.uint_to_uniform_float(bits) >= rate, 1 / (1 - rate), 0.0)
    return mask
