"""Each way of computing attention on a CPU, against a plain loop over the sequences."""

from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from seedwise.models import kernels
from seedwise.models.encoders import attention, dropout_attention, length_groups

HEADS, HEAD_SIZE, FILLER = 3, 64, 5
WIDTH = HEADS * HEAD_SIZE
MIXED = [64, 61, 30, 28, 28, 27, 9, 8, 8, 5, 3, 3, 1]
FEW_LENGTHS = [*8 * [40], *7 * [39], 12]


def batch_of(lengths):
    offsets = torch.tensor([0, *np.cumsum([*lengths, FILLER])])
    return {"offsets": offsets, "firsts": offsets[:-2], "ids": torch.zeros(offsets[-1])}


def plain_attention(qkv, lengths, factors=None, window=None):
    """`factors` is the dropout mask, [tokens, heads, key's position]."""
    outputs = []
    for start, end in pairwise([0, *np.cumsum(lengths)]):
        query, key, value = qkv[start:end].view(-1, 3, HEADS, HEAD_SIZE).permute(1, 2, 0, 3)
        scores, positions = query @ key.mT / HEAD_SIZE**0.5, torch.arange(end - start)
        if window:
            scores = scores.masked_fill((positions[:, None] - positions).abs() > window, -torch.inf)
        weights = scores.softmax(-1)
        if factors is not None:
            weights = weights * factors[start:end, :, : end - start].transpose(0, 1)
        outputs.append((weights @ value).transpose(0, 1).flatten(1))
    return torch.cat(outputs)


def assert_same_with_gradients(actual, expected, inputs):
    results = [[y, *torch.autograd.grad(y.sin().sum(), inputs)] for y in (actual, expected)]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize(
    ("lengths", "kind"),
    [(MIXED, length_groups.PaddedGroup), (FEW_LENGTHS, length_groups.EqualLengthGroup)],
)
def test_attention_in_groups_equals_plain_attention(lengths, kind, window, first_only):
    torch.manual_seed(0)
    batch = batch_of(lengths)
    attend = attention.PaddedAttention(batch, HEADS)
    with torch.no_grad():  # as in scoring
        assert kind in {type(group) for group in attend._groups}
    qkv = torch.randn(len(batch["ids"]), 3 * WIDTH, requires_grad=True)
    actual = attend(qkv, 0, first_only, window)
    expected = plain_attention(qkv, lengths, window=window)
    if first_only:
        assert_same_with_gradients(actual, expected[batch["firsts"]], [qkv])
    else:
        assert_same_with_gradients(actual[:-FILLER], expected, [qkv])


def test_attention_with_dropout_equals_plain_attention_with_the_same_mask():
    batch = batch_of(MIXED)
    attend, tokens = attention.PaddedAttention(batch, HEADS), len(batch["ids"])
    assert len(attend._with_dropout.masks) > 2
    # With equal scores, and values that are one-hot positions, the output shows the mask.
    probe = torch.zeros(tokens, 3, HEADS, HEAD_SIZE)
    positions = torch.cat([torch.arange(length) for length in [*MIXED, FILLER]])
    probe[:, 2] = F.one_hot(positions, HEAD_SIZE)[:, None]
    torch.manual_seed(0)
    is_kept = attend(probe.flatten(1), 0.3, False)[:-FILLER].view(-1, HEADS, HEAD_SIZE) > 0
    assert is_kept.sum() / (HEADS * np.square(MIXED).sum()) == pytest.approx(0.7, abs=0.01)

    qkv = torch.randn(tokens, 3 * WIDTH, requires_grad=True)
    torch.manual_seed(0)
    actual = attend(qkv, 0.3, False)[:-FILLER]
    assert_same_with_gradients(actual, plain_attention(qkv, MIXED, is_kept / 0.7), [qkv])


@pytest.mark.parametrize("rate", [0, 0.3])
def test_attention_from_the_first_tokens_equals_whole_attention_with_the_same_mask(rate):
    torch.manual_seed(0)
    batch, qkv = batch_of(MIXED), kernels.Dense(WIDTH, 3 * WIDTH)
    x, firsts = torch.randn(len(batch["ids"]), WIDTH, requires_grad=True), batch["firsts"]
    for weight in qkv.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    torch.manual_seed(1)
    expected = attention.PaddedAttention(batch, HEADS)(qkv(x), rate, first_only=True)
    torch.manual_seed(1)
    actual = attention.attend_from_first_tokens(x[firsts], x, batch["offsets"], qkv, HEADS, rate)
    assert_same_with_gradients(actual, expected, [x, *qkv.parameters()])


def test_blocks_get_the_dropout_masks_of_their_groups():
    batch = batch_of(MIXED)
    attend, qkv = attention.PaddedAttention(batch, HEADS), torch.randn(len(batch["ids"]), 3 * WIDTH)
    assert 1 < len(attend._groups) < len(attend._with_dropout.masks)
    outputs = []
    for window in (None, max(MIXED)):  # this window hides nothing, but needs the groups
        torch.manual_seed(0)
        outputs.append(attend(qkv, 0.3, False, window)[:-FILLER])
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("block_cost", [0, 2000, 10**6])
def test_no_split_into_blocks_is_cheaper_than_the_chosen_one(block_cost, monkeypatch):
    monkeypatch.setattr(dropout_attention, "_BLOCK_COST", block_cost)

    def cost(boundaries):
        return sum(
            (end - start) * HEADS * MIXED[start] * (MIXED[start] + dropout_attention._COPY_COST)
            + block_cost
            for start, end in pairwise(boundaries)
        )

    rows = len(MIXED)
    splits = ([0, *cuts, rows] for n in range(rows) for cuts in combinations(range(1, rows), n))
    assert cost(dropout_attention.block_boundaries(MIXED, HEADS)) == min(map(cost, splits))
