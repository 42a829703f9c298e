"""Attention with dropout on a CPU, where torch has no fused kernel for it.

The backward pass is written out, so that all sequences share one padded copy of their inputs and
write into one output. Each length group can then be cut into blocks at little cost, and less
padding is computed. The dropout masks are still those of the whole groups.
"""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seedwise.models.encoders.length_groups import MASKED, group_boundaries, length_boundaries
from seedwise.models.kernels import cpu_dropout_mask

# Both costs are counted in attention scores.
_BLOCK_COST = 6000  # of one more block
_COPY_COST = 20  # of copying one head of a padded token


def block_boundaries(lengths: list[int], heads: int) -> list[int]:
    """Split sequences, sorted longest first, into the cheapest blocks. Return their boundaries."""
    *starts, rows = length_boundaries(lengths)
    cheapest = {rows: (0, [rows])}  # for each start, the cost and boundaries of the rows from there
    for start in reversed(starts):
        per_row = heads * lengths[start] * (lengths[start] + _COPY_COST)
        cost, later_boundaries = min(
            ((end - start) * per_row + later_cost, boundaries)
            for end, (later_cost, boundaries) in cheapest.items()
        )
        cheapest[start] = cost + _BLOCK_COST, [start, *later_boundaries]
    return cheapest[0][1]


class DropoutAttention:
    """Maps a batch's queries, keys and values, [tokens, 3 × width], to [tokens, width].

    A slice is one head's part of one token, and a slot is a slice's place in the padded copy. Slots
    are ordered by block, sequence, head and position. `slices` gives each slot's slice, and `slots`
    each slice's slot. Filler tokens, which follow the last offset, get no gradient.
    """

    def __init__(self, offsets: NDArray[np.int64], tokens: int, heads: int) -> None:
        lengths = np.diff(offsets)
        self.heads, self.real_tokens = heads, int(offsets[-1])
        self.masks: list[Tensor] = []  # for each block, [sequences × heads, 1, longest]
        slices_by_block, is_real_by_block = [], []
        self._lengths: list[int] = lengths.tolist()
        self._boundaries_by_group = [
            [start + row for row in block_boundaries(self._lengths[start:end], heads)]
            for start, end in pairwise(group_boundaries(self._lengths, heads))
        ]
        for a, b in chain.from_iterable(map(pairwise, self._boundaries_by_group)):
            positions = np.arange(lengths[a])
            is_real = np.repeat(positions < lengths[a:b, None], heads, axis=0)
            block_tokens = np.minimum(offsets[a:b, None, None] + positions, self.real_tokens - 1)
            slices_by_block.append((block_tokens * heads + np.arange(heads)[:, None]).ravel())
            is_real_by_block.append(is_real.ravel())
            self.masks.append(torch.from_numpy(~is_real[:, None] * np.float32(MASKED)))
        slices, is_real = np.concatenate(slices_by_block), np.concatenate(is_real_by_block)
        slots = np.zeros(tokens * heads, np.int64)
        slots[slices[is_real]] = np.flatnonzero(is_real)
        self.slices, self.slots = torch.from_numpy(slices), torch.from_numpy(slots)
        self.padding_slots = torch.from_numpy(np.flatnonzero(~is_real))
        parts = np.arange(3)[:, None]  # query, key and value
        qkv_slices = (slices // heads * 3 + parts) * heads + slices % heads
        qkv_slots = slots.reshape(tokens, 1, heads) + parts * len(slices)
        self.qkv_slices = torch.from_numpy(qkv_slices.ravel())
        self.qkv_slots = torch.from_numpy(qkv_slots.ravel())

    def __call__(self, qkv: Tensor, rate: float) -> Tensor:
        return _Attend.apply(qkv, self, rate)

    def dropout_factors(self, rate: float, dtype: torch.dtype) -> Iterator[Tensor]:
        """Draw each group's dropout mask. Yield it by block, [sequences, heads, query, key]."""
        for boundaries in self._boundaries_by_group:
            start, longest = boundaries[0], self._lengths[boundaries[0]]
            shape = self.heads, boundaries[-1] - start, longest, longest
            factors = cpu_dropout_mask(shape, rate).to(dtype).transpose(0, 1)
            for a, b in pairwise(boundaries):
                yield factors[a - start : b - start, :, : self._lengths[a], : self._lengths[a]]

    def by_block(self, padded: Tensor) -> list[Tensor]:
        """View [..., slots, head size] as [..., sequences × heads, longest, head size] by block."""
        parts = zip(self.masks, padded.split([m.numel() for m in self.masks], -2), strict=True)
        return [part.unflatten(-2, (len(mask), -1)) for mask, part in parts]


class _Attend(torch.autograd.Function):
    """The autograd function behind `DropoutAttention`."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, layout: DropoutAttention, rate: float) -> Tensor:
        head_size = qkv.shape[1] // (3 * layout.heads)
        padded = qkv.view(-1, head_size).index_select(0, layout.qkv_slices).view(3, -1, head_size)
        attended = torch.empty_like(padded[0])
        saved: list[Tensor] = []
        for (query, key, value), mask, factors, out in zip(
            layout.by_block(padded),
            layout.masks,
            layout.dropout_factors(rate, qkv.dtype),
            layout.by_block(attended),
            strict=True,
        ):
            scores = torch.baddbmm(mask.to(qkv.dtype), query, key.mT, alpha=head_size**-0.5)
            weights = scores.softmax(-1)
            kept_weights = (weights.view(factors.shape) * factors).view_as(weights)
            torch.bmm(kept_weights, value, out=out)
            saved += weights, kept_weights
        ctx.save_for_backward(padded, *saved)
        ctx.layout = layout
        return attended.index_select(0, layout.slots).view(len(qkv), -1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        layout, (padded, *saved) = ctx.layout, ctx.saved_tensors
        head_size, to_padded = padded.shape[2], torch.empty_like(padded)
        to_attended = grads[0].reshape(-1, head_size).index_select(0, layout.slices)
        to_attended.index_fill_(0, layout.padding_slots, 0)
        for (query, key, value), weights, kept_weights, grad, (to_query, to_key, to_value) in zip(
            layout.by_block(padded),
            saved[::2],
            saved[1::2],
            layout.by_block(to_attended),
            layout.by_block(to_padded),
            strict=True,
        ):
            torch.bmm(kept_weights.mT, grad, out=to_value)
            # Through dropout and softmax at once, since kept_weights = weights × factors.
            to_scores = torch.bmm(grad, value.mT).mul_(kept_weights)
            to_scores.addcmul_(weights, to_scores.sum(-1, keepdim=True), value=-1)
            to_scores *= head_size**-0.5
            torch.bmm(to_scores, key, out=to_query)
            torch.bmm(to_scores.mT, query, out=to_key)
        to_qkv = to_padded.view(-1, head_size).index_select(0, layout.qkv_slots)
        to_qkv = to_qkv.view(len(grads[0]), -1)
        to_qkv[layout.real_tokens :] = 0
        return to_qkv, None, None
