"""The layers' Triton kernels against plain twins: on a GPU, or else in Triton's interpreter.

The interpreter must be chosen before Triton is imported, so it gets a process of its own.
"""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

pytest.importorskip("triton")
INTERPRETED = "TRITON_INTERPRET" in os.environ
DEVICE, HALF = ("cpu", torch.float16) if INTERPRETED else ("cuda", torch.bfloat16)
on_kernels = (lambda test: test) if INTERPRETED else pytest.mark.gpu


@pytest.mark.long
@pytest.mark.skipif(INTERPRETED, reason="this is that process")
def test_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", __file__]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "4 passed" in done.stdout, done.stdout


def drawn(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_()


def assert_near(found, expected, inputs):
    """Outputs and their gradients, to half precision's rounding."""
    weights = [torch.randn_like(y, dtype=torch.float32) for y in found]
    results = [
        [
            *ys,
            *torch.autograd.grad(
                sum((y * w).sum() for y, w in zip(ys, weights, strict=True)), inputs
            ),
        ]
        for ys in (found, expected)
    ]
    for ours, theirs in zip(*results, strict=True):
        assert (ours.double() - theirs.double()).norm() < 0.01 * theirs.double().norm()


def assert_is_dropout(mask, rate):
    """At its rate, with no likeness between neighbours in any direction."""
    dropped = (mask == 0).float()
    assert float(dropped.mean()) == pytest.approx(rate, abs=0.02)
    for axis in range(mask.ndim):
        for step in range(1, min(5, mask.shape[axis])):
            both = (dropped * dropped.roll(step, axis)).mean()
            assert float(both) == pytest.approx(rate**2, abs=0.02)


@on_kernels
@pytest.mark.parametrize("rate", [0.0, 0.25])
def test_add_and_norm_equals_torchs_layers(rate):
    from seedwise.models.encoders.norm_kernel import add_and_norm

    torch.manual_seed(0)
    x, update, bias = drawn(37, 384), drawn(37, 384, dtype=HALF), drawn(384, dtype=HALF)
    norm, unit = (torch.nn.LayerNorm(384, device=DEVICE) for _ in range(2))
    norm.weight, norm.bias = (torch.nn.Parameter(drawn(384)) for _ in range(2))
    torch.manual_seed(1)  # with this update, what is dropped comes out below zero
    mask = add_and_norm(x * 0, update * 0 + 1, bias * 0, unit, rate)[0] >= 0 if rate else x == x
    assert_is_dropout(mask, rate)
    torch.manual_seed(1)
    found = add_and_norm(x, update, bias, norm, rate)
    expected = norm(x + (update.float() + bias) * mask / (1 - rate))
    assert [y.dtype for y in found] == [torch.float32, HALF]
    assert_near(found, [expected, expected], [x, update, bias, norm.weight, norm.bias])


@on_kernels
@pytest.mark.parametrize("rate", [0.0, 0.25])
def test_attention_equals_its_equations(rate):
    from seedwise.models.encoders.attention_kernel import attend

    torch.manual_seed(0)
    lengths, heads = [150, 64, 1, 0, 33], 2
    offsets = torch.tensor([0, *lengths], device=DEVICE).cumsum(0).int()
    qkv = drawn(sum(lengths), 3, heads, 64, dtype=HALF)
    places = torch.cat([torch.arange(n, device=DEVICE) for n in lengths])

    def attended(qkv):
        torch.manual_seed(1)
        return attend(qkv.flatten(1), offsets, 192, heads, rate).view(-1, heads, 64)

    # With even scores and a one in each value, the output shows the mask of 64 keys at a time.
    shown, masks = torch.zeros_like(qkv), []
    for ones in F.one_hot(places, 192).split(64, 1):
        shown[:, 2] = ones[:, None]
        masks.append(attended(shown) > 0)
    masks, expected = torch.cat(masks, 2).transpose(0, 1), []
    assert_is_dropout(masks[:, :150, :150], rate)
    for own, mask in zip(qkv.double().split(lengths), masks.split(lengths, 1), strict=True):
        query, key, value = own.permute(1, 2, 0, 3)
        weights = (query @ key.mT / 8).softmax(-1) * mask[..., : len(own)] / (1 - rate)
        expected.append((weights @ value).transpose(0, 1))
    assert_near([attended(qkv)], [torch.cat(expected)], [qkv])
