"""Splits a packed batch into groups of similar length, and computes attention within a group."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from seedwise.models.kernels import Rearrangement, dropout

# Maps queries and keys, each [heads, rows, length, head size], to attention scores and their scale.
ScoreFunction = Callable[[Tensor, Tensor], tuple[Tensor, float]]
_GROUP_COST = 40_000  # one more group takes about as long as this many attention scores
MASKED = -1e30  # finite, so that a row with nothing to attend to is harmless


def length_boundaries(lengths: list[int]) -> list[int]:
    """Return the boundaries between the runs of equal values in sorted `lengths`."""
    return [*map(lengths.index, dict.fromkeys(lengths)), len(lengths)]


def group_boundaries(lengths: list[int], heads: int) -> list[int]:
    """Split sequences, sorted longest first, into groups. Return the groups' boundaries.

    Each group draws one dropout mask, so another rule would change the result of every seed.
    """
    boundaries = [0]
    for i, length in enumerate(lengths):
        longest = lengths[boundaries[-1]]
        scores_saved = (len(lengths) - i) * heads * (longest**2 - length**2)
        if length <= 0.75 * longest and scores_saved > _GROUP_COST:
            boundaries.append(i)
    return [*boundaries, len(lengths)]


class LengthGroup(ABC):
    """Consecutive sequences that attend in one product, as [heads, rows, longest, head size]."""

    def __init__(self, heads: int, rows: int, longest: int, tokens: int) -> None:
        self.tokens, self._shape = tokens, (heads, rows, longest)
        self._padding_mask: Tensor | None = None  # added to the scores, [1, rows, 1, longest]

    @abstractmethod
    def _by_head(self, qkv: Tensor) -> Tensor:
        """[tokens, 3 × width] to [3, heads, rows, longest, head size]."""

    @abstractmethod
    def _by_token(self, attended: Tensor) -> Tensor:
        """[heads, rows, longest, head size] to [tokens, width]."""

    def __call__(
        self,
        qkv: Tensor,
        rate: float,
        first_only: bool,
        window: int | None,
        score: ScoreFunction | None,
    ) -> Tensor:
        query, key, value = self._by_head(qkv)
        if first_only:
            query = query[:, :, :1]
        mask = self._mask(query, window)
        if rate == 0 and score is None:
            attended = F.scaled_dot_product_attention(query, key, value, mask)
        else:
            scores, scale = score(query, key) if score else (query @ key.mT, key.shape[3] ** -0.5)
            scores = scores * scale if mask is None else torch.add(mask, scores, alpha=scale)
            attended = dropout(scores.softmax(-1), rate, training=True) @ value
        if first_only:
            return attended[:, :, 0].transpose(0, 1).flatten(1)
        return self._by_token(attended)

    def _mask(self, query: Tensor, window: int | None) -> Tensor | None:
        """Return what to add to the scores to hide padding, and tokens outside the window."""
        mask, longest = self._padding_mask, self._shape[2]
        if window is not None and window < longest - 1:
            positions = torch.arange(longest, device=query.device)
            too_far = ((positions[: query.shape[2], None] - positions).abs() > window) * MASKED
            mask = too_far if mask is None else mask.minimum(too_far)
        return None if mask is None else mask.to(query.dtype)


class EqualLengthGroup(LengthGroup):
    """Sequences of one length. They need no padding, so attention reads them in place."""

    def _by_head(self, qkv: Tensor) -> Tensor:
        heads, rows, length = self._shape
        return qkv[: rows * length].view(rows, length, 3, heads, -1).permute(2, 3, 0, 1, 4)

    def _by_token(self, attended: Tensor) -> Tensor:
        by_token = attended.permute(1, 2, 0, 3).flatten(2).flatten(0, 1)
        filler = self.tokens - len(by_token)
        return F.pad(by_token, (0, 0, 0, filler)) if filler else by_token


class PaddedGroup(LengthGroup):
    """Sequences that are padded to the longest one's length, by repeating other tokens."""

    def __init__(
        self, offsets: Tensor, tokens: int, heads: int, longest: int | None = None
    ) -> None:
        rows, longest = len(offsets) - 1, longest or int(offsets.diff().max())
        super().__init__(heads, rows, longest, tokens)
        indices = torch.arange(max(tokens, longest, 3 * heads), device=offsets.device)
        source = offsets[:-1, None] + indices[:longest]  # [rows, longest]
        self._padding_mask = (source >= offsets[1:, None])[None, :, None] * MASKED
        source = source.flatten().clamp(max=tokens - 1)
        row = torch.bucketize(indices[:tokens], offsets[1:-1], right=True)
        slot = (row * longest + indices[:tokens] - offsets[row]).clamp(max=len(source) - 1)

        def padding_index_and_inverse(slices: int) -> tuple[Tensor, Tensor]:
            slice_indices = indices[:slices]
            to_padded = source * slices + slice_indices[:, None]
            return to_padded.flatten(), (slot[:, None] + slice_indices * len(source)).flatten()

        self._pad = Rearrangement(*padding_index_and_inverse(3 * heads))
        self._unpad = Rearrangement(*reversed(padding_index_and_inverse(heads)))

    def _by_head(self, qkv: Tensor) -> Tensor:
        head_size = qkv.shape[1] // (3 * self._shape[0])
        return self._pad(qkv.view(-1, head_size)).view(3, *self._shape, head_size)

    def _by_token(self, attended: Tensor) -> Tensor:
        return self._unpad(attended.reshape(-1, attended.shape[3])).view(self.tokens, -1)
