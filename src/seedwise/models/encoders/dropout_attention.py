"""Attention with dropout on a CPU, where torch has no fused kernel for it.

The backward pass is written out, so that all groups of a batch share one padded copy of their
inputs and write into one output. A further group then costs little, and less padding is computed.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seedwise.models.encoders.length_groups import MASKED, group_boundaries
from seedwise.models.kernels import dropout

_GROUP_COST = 6000  # one more group takes about as long as this many attention scores


class DropoutAttention:
    """Maps a batch's queries, keys and values, [tokens, 3 × width], to [tokens, width].

    A slice is one head's part of one token, and a slot is a slice's place in the padded copy. Slots
    are ordered by group, sequence, head and position. `slices` gives each slot's slice, and `slots`
    each slice's slot. Filler tokens, which follow the last offset, get no gradient.
    """

    def __init__(self, offsets: NDArray[np.int64], tokens: int, heads: int) -> None:
        lengths = np.diff(offsets)
        self.heads, self.real_tokens = heads, int(offsets[-1])
        self.masks: list[Tensor] = []  # for each group, [sequences × heads, 1, longest]
        slices_by_group, is_real_by_group = [], []
        for a, b in pairwise(group_boundaries(lengths.tolist(), heads, _GROUP_COST)):
            positions = np.arange(lengths[a])
            is_real = np.repeat(positions < lengths[a:b, None], heads, axis=0)
            group_tokens = np.minimum(offsets[a:b, None, None] + positions, self.real_tokens - 1)
            slices_by_group.append((group_tokens * heads + np.arange(heads)[:, None]).ravel())
            is_real_by_group.append(is_real.ravel())
            self.masks.append(torch.from_numpy(~is_real[:, None] * np.float32(MASKED)))
        slices, is_real = np.concatenate(slices_by_group), np.concatenate(is_real_by_group)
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

    def by_group(self, padded: Tensor) -> list[Tensor]:
        """View [..., slots, head size] as [..., sequences × heads, longest, head size] by group."""
        parts = zip(self.masks, padded.split([m.numel() for m in self.masks], -2), strict=True)
        return [part.unflatten(-2, (len(mask), -1)) for mask, part in parts]


class _Attend(torch.autograd.Function):
    """The autograd function behind `DropoutAttention`."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, layout: DropoutAttention, rate: float) -> Tensor:
        head_size = qkv.shape[1] // (3 * layout.heads)
        padded = qkv.view(-1, head_size).index_select(0, layout.qkv_slices).view(3, -1, head_size)
        attended = torch.empty_like(padded[0])
        score_counts = [mask.numel() * mask.shape[2] for mask in layout.masks]
        all_factors = dropout(qkv.new_ones(sum(score_counts)), rate, training=True)
        saved: list[Tensor] = []
        for (query, key, value), mask, factors, out in zip(
            layout.by_group(padded),
            layout.masks,
            all_factors.split(score_counts),
            layout.by_group(attended),
            strict=True,
        ):
            scores = torch.baddbmm(mask.to(qkv.dtype), query, key.mT, alpha=head_size**-0.5)
            weights = scores.softmax(-1)
            kept_weights = weights * factors.view_as(weights)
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
            layout.by_group(padded),
            saved[::2],
            saved[1::2],
            layout.by_group(to_attended),
            layout.by_group(to_padded),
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
