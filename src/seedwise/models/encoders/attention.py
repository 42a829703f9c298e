"""Self-attention for packed batches, in which all sequences lie end to end in one row."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seedwise.models.encoders.dropout_attention import DropoutAttention
from seedwise.models.encoders.length_groups import (
    MASKED,
    EqualLengthGroup,
    LengthGroup,
    PaddedGroup,
    ScoreFunction,
    group_boundaries,
    length_boundaries,
)
from seedwise.models.kernels import Dense, cpu_dropout_mask
from seedwise.models.network import Batch

_TOKENS_PER_GROUP = 200  # padding this many tokens takes about as long as one more group
_TRITON_HEAD_SIZE = 64  # the usual size, and the only one that the self-check tries
_TRITON_MEAN_LENGTH = 64  # on an H100, torch's kernel is as fast at 70 tokens, and faster at 256


class PaddedAttention:
    """Attention for any device, which pads the sequences for this one operation.

    On a CPU, sequences of similar length are padded as a group. A GPU gets one group, and needs no
    synchronisation if `longest` is given.
    """

    def __init__(self, batch: Batch, heads: int, longest: int | None = None) -> None:
        self._offsets = batch["offsets"][: len(batch["firsts"]) + 1]
        self._tokens, self._heads, self._longest = len(batch["ids"]), heads, longest

    @cached_property
    def _groups(self) -> list[LengthGroup]:
        offsets, heads = self._offsets, self._heads
        if not offsets.is_cpu:
            return [PaddedGroup(offsets, self._tokens, heads, self._longest)]
        lengths, starts = offsets.diff().tolist(), offsets.tolist()
        ends = [*starts[:-1], self._tokens]  # the last group takes any filler tokens
        has_few_lengths = sum(lengths) >= _TOKENS_PER_GROUP * len(set(lengths))
        if has_few_lengths and not torch.is_grad_enabled():  # as in a sorted batch to score
            boundaries = length_boundaries(lengths)
        else:
            boundaries = group_boundaries(lengths, heads)
        return [
            EqualLengthGroup(heads, b - a, lengths[a], ends[b] - starts[a])
            if lengths[a] == lengths[b - 1]
            else PaddedGroup(offsets[a : b + 1] - starts[a], ends[b] - starts[a], heads)
            for a, b in pairwise(boundaries)
        ]

    @cached_property
    def _with_dropout(self) -> DropoutAttention:
        return DropoutAttention(self._offsets.numpy(), self._tokens, self._heads)

    def __call__(
        self,
        qkv: Tensor,
        rate: float,
        first_only: bool,
        window: int | None = None,
        score: ScoreFunction | None = None,
    ) -> Tensor:
        """Attend within each sequence: [tokens, 3 × width] to [tokens, width].

        With `first_only`, the result is [sequences, width], for each sequence's first token.
        `rate` is the dropout rate, and `window` is how far a token sees to each side.
        """
        if rate and qkv.is_cpu and not first_only and window is None and score is None:
            return self._with_dropout(qkv, rate)
        options = rate, first_only, window, score
        if len(self._groups) == 1:
            return self._groups[0](qkv, *options)
        parts = zip(self._groups, qkv.split([group.tokens for group in self._groups]), strict=True)
        return torch.cat([group(part, *options) for group, part in parts])


def attend_from_first_tokens(
    first_tokens: Tensor, x: Tensor, offsets: Tensor, qkv: Dense, heads: int, rate: float
) -> Tensor:
    """Attend from each sequence's first token on a CPU, without a key or a value for each token.

    The key weights are applied to the one query, and the value weights to the weighted sum of
    `x`. The key bias adds the same to each score, so the softmax ignores it.
    """
    assert qkv.bias is not None
    bounds = offsets.numpy()[: len(first_tokens) + 1, None]
    tokens = bounds[:-1] + np.arange((bounds[1:] - bounds[:-1]).max())  # [sequences, longest]
    mask = torch.from_numpy((tokens >= bounds[1:])[:, None] * np.float32(MASKED))
    padded = F.embedding(torch.from_numpy(np.minimum(tokens, bounds[1:] - 1)), x)
    to_query, to_key, to_value = qkv.weight.view(3, heads, -1, x.shape[1])
    query_bias, _, value_bias = qkv.bias.view(3, heads, 1, -1)
    query = torch.baddbmm(query_bias, first_tokens.expand(heads, -1, -1), to_query.mT)
    query = torch.bmm(query, to_key)  # [heads, sequences, width]
    # As a factor, `padded.mT` would get a transposed gradient, which is slow to add to the other.
    scores = torch.bmm(padded, query.permute(1, 2, 0)).mT  # [sequences, heads, longest]
    weights = torch.add(mask, scores, alpha=to_key.shape[1] ** -0.5).softmax(-1)
    if rate:  # with the masks that `PaddedAttention` would draw
        factors, lengths = torch.zeros(heads, *tokens.shape), np.diff(bounds[:, 0]).tolist()
        for a, b in pairwise(group_boundaries(lengths, heads)):
            factors[:, a:b, : lengths[a]] = cpu_dropout_mask((heads, b - a, lengths[a]), rate)
        weights = weights * factors.transpose(0, 1)
    biases = weights.sum(-1, keepdim=True).transpose(0, 1) * value_bias  # dropout changes the sums
    attended = torch.baddbmm(biases, torch.bmm(weights, padded).transpose(0, 1), to_value.mT)
    return attended.transpose(0, 1).flatten(1)


class FlashAttention:
    """Attention for half precision on Ampere or later, with no padding or synchronisation."""

    def __init__(self, offsets: Tensor, longest: int, heads: int, triton: bool) -> None:
        self._offsets, self._longest, self._heads = offsets.int(), longest, heads
        self._triton = triton

    def __call__(
        self, qkv: Tensor, rate: float, first_only: bool, window: int | None = None
    ) -> Tensor:
        has_usual_heads = qkv.shape[1] == 3 * self._heads * _TRITON_HEAD_SIZE
        is_short = len(qkv) <= _TRITON_MEAN_LENGTH * (len(self._offsets) - 1)
        if self._triton and has_usual_heads and is_short and window is None:
            from seedwise.models.encoders.attention_kernel import attend

            attended = attend(qkv, self._offsets, self._longest, self._heads, rate)
        else:
            q, k, v = (part.view(len(qkv), self._heads, -1) for part in qkv.chunk(3, -1))
            attended = flash(q, k, v, self._offsets, self._longest, rate, window).flatten(1)
        if not first_only:
            return attended
        # An empty filler sequence starts past the last token. Its output is never used.
        return F.embedding(self._offsets[:-1].clamp(max=len(qkv) - 1), attended)


Attention = PaddedAttention | FlashAttention


def flash(
    q: Tensor, k: Tensor, v: Tensor, offsets: Tensor, longest: int, rate: float, window: int | None
) -> Tensor:
    """Run torch's flash attention kernel on packed sequences, which `offsets` bound."""
    # The public `varlen_attn` fixes dropout at 0, which would change BERT's recipe.
    return torch.ops.aten._flash_attention_forward(
        *(q, k, v, offsets, offsets, longest, longest, rate, False, False),
        window_size_left=window,
        window_size_right=window,
    )[0]


def flash_applies(x: Tensor) -> bool:
    """Whether to use flash attention: `x` is on a CUDA device, and autocast is on."""
    return x.is_cuda and torch.is_autocast_enabled("cuda")
