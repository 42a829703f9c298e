"""Self-attention for packed batches, in which all sequences lie end to end in one row."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from seedwise.models.kernels import Dense, Rearrangement, dropout
from seedwise.models.network import Batch

# Maps queries and keys, each [heads, rows, length, head size], to attention scores and their scale.
ScoreFunction = Callable[[Tensor, Tensor], tuple[Tensor, float]]
_MASKED = -1e30  # finite, so that a row with nothing to attend to is harmless
_GROUP_COST = 40_000  # one more group takes about as long as this many attention scores


class PaddedAttention:
    """Attention for any device, which pads the sequences for this one operation.

    On a CPU, sequences of similar length are padded as a group. A GPU gets one group, and needs no
    synchronisation if `longest` is given.
    """

    def __init__(self, batch: Batch, heads: int, longest: int | None = None) -> None:
        offsets, tokens = batch["offsets"][: len(batch["firsts"]) + 1], len(batch["ids"])
        self._heads = heads
        if offsets.is_cpu:
            bounds, starts = _group_boundaries(offsets.diff().tolist(), heads), offsets.tolist()
            ends = [*starts[:-1], tokens]  # the last group takes any filler tokens
            self._groups = [
                _PaddedGroup(offsets[a : b + 1] - starts[a], ends[b] - starts[a], heads)
                for a, b in pairwise(bounds)
            ]
        else:
            self._groups = [_PaddedGroup(offsets, tokens, heads, longest)]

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
        options = rate, first_only, window, score
        if len(self._groups) == 1:
            return self._groups[0](qkv, *options)
        parts = zip(self._groups, qkv.split([group.tokens for group in self._groups]), strict=True)
        return torch.cat([group(part, *options) for group, part in parts])

    def from_first_tokens(self, x: Tensor, firsts: Tensor, qkv: Dense, rate: float) -> Tensor:
        """Compute `self(qkv(x), rate, first_only=True)` without a key or a value for each token.

        The key weights are applied to the one query, and the value weights to the weighted sum of
        `x`. The key bias adds the same to each score, so the softmax ignores it.
        """
        assert qkv.bias is not None
        to_query, to_key, to_value = qkv.weight.view(3, self._heads, -1, x.shape[1])
        query_bias, _, value_bias = qkv.bias.view(3, self._heads, 1, -1)
        query = F.embedding(firsts, x) @ to_query.mT + query_bias  # [heads, sequences, head size]
        query = (query * query.shape[2] ** -0.5) @ to_key  # [heads, sequences, width]
        parts = zip(
            self._groups,
            query.split([group.rows for group in self._groups], dim=1),
            x.split([group.tokens for group in self._groups]),
            strict=True,
        )
        pooled = [group.weighted_sums(queries, tokens, rate) for group, queries, tokens in parts]
        sums, total_weights = (torch.cat(column, dim=1) for column in zip(*pooled, strict=True))
        attended = sums @ to_value.mT + total_weights * value_bias
        return attended.transpose(0, 1).flatten(1)


def _group_boundaries(lengths: list[int], heads: int) -> list[int]:
    """Split sequences, sorted longest first, into groups. Return the groups' boundaries."""
    boundaries = [0]
    for i, length in enumerate(lengths):
        longest = lengths[boundaries[-1]]
        scores_saved = (len(lengths) - i) * heads * (longest**2 - length**2)
        if length <= 0.75 * longest and scores_saved > _GROUP_COST:
            boundaries.append(i)
    return [*boundaries, len(lengths)]


class _PaddedGroup:
    """Pads consecutive sequences to [heads, rows, longest, head size] by repeating other tokens."""

    def __init__(
        self, offsets: Tensor, tokens: int, heads: int, longest: int | None = None
    ) -> None:
        rows, longest = len(offsets) - 1, longest or int(offsets.diff().max())
        self.rows, self.tokens, self._shape = rows, tokens, (heads, rows, longest)
        indices = torch.arange(max(tokens, longest, 3 * heads), device=offsets.device)
        self._positions = indices[:longest]
        source = offsets[:-1, None] + self._positions  # [rows, longest]
        self._is_padding = (source >= offsets[1:, None])[None, :, None]
        source = source.flatten().clamp(max=tokens - 1)
        row = torch.bucketize(indices[:tokens], offsets[1:-1], right=True)
        slot = (row * longest + indices[:tokens] - offsets[row]).clamp(max=len(source) - 1)

        def padding_index_and_inverse(slices: int) -> tuple[Tensor, Tensor]:
            slice_indices = indices[:slices]
            to_padded = source * slices + slice_indices[:, None]
            return to_padded.flatten(), (slot[:, None] + slice_indices * len(source)).flatten()

        self._pad_whole_tokens = Rearrangement(source, slot)
        self._pad = Rearrangement(*padding_index_and_inverse(3 * heads))
        self._unpad = Rearrangement(*reversed(padding_index_and_inverse(heads)))

    def __call__(
        self,
        qkv: Tensor,
        rate: float,
        first_only: bool,
        window: int | None,
        score: ScoreFunction | None,
    ) -> Tensor:
        head_size = qkv.shape[1] // (3 * self._shape[0])
        query, key, value = self._pad(qkv.view(-1, head_size)).view(3, *self._shape, head_size)
        if first_only:
            query = query[:, :, :1]
        is_masked = self._is_padding
        if window is not None and window < len(self._positions) - 1:
            distances = (self._positions[: query.shape[2], None] - self._positions).abs()
            is_masked = is_masked | (distances > window)
        mask = (is_masked * _MASKED).to(query.dtype)
        if rate == 0 and score is None:
            attended = F.scaled_dot_product_attention(query, key, value, mask)
        else:
            scores, scale = score(query, key) if score else (query @ key.mT, head_size**-0.5)
            weights = torch.add(mask, scores, alpha=scale).softmax(-1)
            attended = dropout(weights, rate, training=True) @ value
        if first_only:
            return attended[:, :, 0].transpose(0, 1).flatten(1)
        return self._unpad(attended.reshape(-1, head_size)).view(self.tokens, -1)

    def weighted_sums(self, query: Tensor, x: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        """Attend to `x` itself with one query for each head and sequence, [heads, rows, width].

        Return the weighted sums in that shape, and their weights' totals, which dropout changes.
        """
        x = self._pad_whole_tokens(x).view(self.rows, -1, x.shape[1])
        scores = query.transpose(0, 1) @ x.mT + self._is_padding[0] * _MASKED
        weights = dropout(scores.softmax(-1).transpose(0, 1), rate, training=True)
        return (weights.transpose(0, 1) @ x).transpose(0, 1), weights.sum(-1, keepdim=True)


class FlashAttention:
    """Attention for half precision on Ampere or later, with no padding or synchronisation."""

    def __init__(self, offsets: Tensor, longest: int, heads: int) -> None:
        self._offsets, self._longest, self._heads = offsets.int(), longest, heads

    def __call__(
        self, qkv: Tensor, rate: float, first_only: bool, window: int | None = None
    ) -> Tensor:
        query, key, value = (part.view(len(qkv), self._heads, -1) for part in qkv.chunk(3, -1))
        attended = flash(query, key, value, self._offsets, self._longest, rate, window).flatten(1)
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
