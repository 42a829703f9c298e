"""Attention within each sequence of a packed row of tokens."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from seedwise.models.kernels import Rearrangement, dropout
from seedwise.models.network import Batch

# From queries and keys, each [heads, rows, places, depth], to scores and their scale.
Score = Callable[[Tensor, Tensor], tuple[Tensor, float]]
_MASKED = -1e30  # finite, so that a row with nothing to attend to is harmless
_FRAME_COSTS = 40_000  # one more frame's calls take about as long as so many scores


class PaddedAttention:
    """For any device. Tokens are laid out in padded rows for this one operation.

    On a CPU, pairs of like length get a frame of their own. Elsewhere there is one frame, and given
    its `longest`, nothing waits for the device.
    """

    def __init__(self, batch: Batch, heads: int, longest: int | None = None) -> None:
        offsets, tokens = batch["offsets"][: len(batch["firsts"]) + 1], len(batch["ids"])
        if offsets.is_cpu:
            cuts, starts = _cuts(offsets.diff().tolist(), heads), offsets.tolist()
            ends = [*starts[:-1], tokens]  # the last frame takes any filler
            self._frames = [
                _Frame(offsets[a : b + 1] - starts[a], ends[b] - starts[a], heads)
                for a, b in pairwise(cuts)
            ]
        else:
            self._frames = [_Frame(offsets, tokens, heads, longest)]

    def __call__(
        self,
        qkv: Tensor,
        rate: float,
        first_only: bool,
        window: int | None = None,
        score: Score | None = None,
    ) -> Tensor:
        """[tokens, 3 × width] to [tokens, width], or to [sequences, width] for first tokens.

        `window` is how far a token sees to each side.
        """
        if len(self._frames) == 1:
            return self._frames[0](qkv, rate, first_only, window, score)
        parts = zip(self._frames, qkv.split([frame.tokens for frame in self._frames]), strict=True)
        return torch.cat([frame(part, rate, first_only, window, score) for frame, part in parts])


def _cuts(lengths: list[int], heads: int) -> list[int]:
    """Where each frame starts among falling lengths, and where the last ends."""
    cuts = [0]
    for i, length in enumerate(lengths):
        longest = lengths[cuts[-1]]
        saved = (len(lengths) - i) * heads * (longest**2 - length**2)
        if length <= 0.75 * longest and saved > _FRAME_COSTS:
            cuts.append(i)
    return [*cuts, len(lengths)]


class _Frame:
    """Consecutive sequences as [heads, rows, longest, depth]. Padding repeats other tokens."""

    def __init__(
        self, offsets: Tensor, tokens: int, heads: int, longest: int | None = None
    ) -> None:
        rows, longest = len(offsets) - 1, longest or int(offsets.diff().max())
        self.tokens, self._shape = tokens, (heads, rows, longest)
        counting = torch.arange(max(tokens, longest, 3 * heads), device=offsets.device)
        self._places = counting[:longest]
        source = offsets[:-1, None] + self._places  # [rows, longest]
        self._beyond = (source >= offsets[1:, None])[None, :, None]
        source = source.flatten().clamp(max=tokens - 1)
        row = torch.bucketize(counting[:tokens], offsets[1:-1], right=True)
        slot = (row * longest + counting[:tokens] - offsets[row]).clamp(max=len(source) - 1)

        def by_head(slices: int) -> tuple[Tensor, Tensor]:
            each = counting[:slices]
            to_frame = source * slices + each[:, None]
            return to_frame.flatten(), (slot[:, None] + each * len(source)).flatten()

        self._laid_out = Rearrangement(*by_head(3 * heads))
        self._packed = Rearrangement(*reversed(by_head(heads)))

    def __call__(
        self, qkv: Tensor, rate: float, first_only: bool, window: int | None, score: Score | None
    ) -> Tensor:
        depth = qkv.shape[1] // (3 * self._shape[0])
        query, key, value = self._laid_out(qkv.view(-1, depth)).view(3, *self._shape, depth)
        if first_only:
            query = query[:, :, :1]
        hidden = self._beyond
        if window is not None and window < len(self._places) - 1:
            hidden = hidden | ((self._places[: query.shape[2], None] - self._places).abs() > window)
        mask = (hidden * _MASKED).to(query.dtype)
        if rate == 0 and score is None:
            mixed = F.scaled_dot_product_attention(query, key, value, mask)
        else:
            scores, scale = score(query, key) if score else (query @ key.mT, depth**-0.5)
            weights = torch.add(mask, scores, alpha=scale).softmax(-1)
            mixed = dropout(weights, rate, training=True) @ value
        if first_only:
            return mixed[:, :, 0].transpose(0, 1).flatten(1)
        return self._packed(mixed.reshape(-1, depth)).view(self.tokens, -1)


class FlashAttention:
    """For half precision on Ampere or later. Nothing is padded, and nothing waits for the GPU."""

    def __init__(self, offsets: Tensor, longest: int, heads: int) -> None:
        self._offsets, self._longest, self._heads = offsets.int(), longest, heads

    def __call__(
        self, qkv: Tensor, rate: float, first_only: bool, window: int | None = None
    ) -> Tensor:
        query, key, value = (part.view(len(qkv), self._heads, -1) for part in qkv.chunk(3, -1))
        mixed = flash(query, key, value, self._offsets, self._longest, rate, window).flatten(1)
        # An empty filler starts past the last token; its output is never used.
        return (
            F.embedding(self._offsets[:-1].clamp(max=len(qkv) - 1), mixed) if first_only else mixed
        )


Attention = PaddedAttention | FlashAttention


def flash(
    q: Tensor, k: Tensor, v: Tensor, offsets: Tensor, longest: int, rate: float, window: int | None
) -> Tensor:
    # The public `varlen_attn` fixes dropout at 0, which would change BERT's recipe.
    return torch.ops.aten._flash_attention_forward(
        *(q, k, v, offsets, offsets, longest, longest, rate, False, False),
        window_size_left=window,
        window_size_right=window,
    )[0]


def flash_applies(x: Tensor) -> bool:
    return x.is_cuda and torch.is_autocast_enabled("cuda")
