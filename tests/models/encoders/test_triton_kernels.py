"""The layers' Triton kernels against PyTorch: on a GPU, or else in Triton's interpreter.

The interpreter must be chosen before Triton is imported, so it gets a separate process.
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
needs_triton = (lambda test: test) if INTERPRETED else pytest.mark.gpu


@pytest.mark.long
@pytest.mark.skipif(INTERPRETED, reason="this process is the interpreter's")
def test_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", __file__]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "5 passed" in done.stdout, done.stdout


def random_input(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_()


def assert_same_outputs_and_gradients(actual, expected, inputs):
    """Up to half precision's rounding."""
    weights, results = [torch.randn_like(y, dtype=torch.float32) for y in actual], []
    for outputs in (actual, expected):
        total = sum((y * weight).sum() for y, weight in zip(outputs, weights, strict=True))
        results.append([*outputs, *torch.autograd.grad(total, inputs)])
    for ours, theirs in zip(*results, strict=True):
        assert (ours.double() - theirs.double()).norm() < 0.01 * theirs.double().norm()


def assert_is_dropout(is_kept, rate):
    """The right share is dropped, and neighbours in every direction are independent."""
    dropped = 1 - is_kept.float()
    assert float(dropped.mean()) == pytest.approx(rate, abs=0.02)
    for axis in range(dropped.ndim):
        for step in range(1, min(5, dropped.shape[axis])):
            both = (dropped * dropped.roll(step, axis)).mean()
            assert float(both) == pytest.approx(rate**2, abs=0.02)


@needs_triton
@pytest.mark.parametrize(("rate", "width"), [(0.0, 312), (0.25, 768), (0.25, 1024)])
def test_add_and_norm_equals_torchs_layers(rate, width):
    from seedwise.models.encoders.norm_kernel import add_and_norm

    torch.manual_seed(0)
    x, update = random_input(37, width), random_input(37, width, dtype=HALF)
    bias = random_input(width, dtype=HALF)
    norm, neutral_norm = (torch.nn.LayerNorm(width, device=DEVICE) for _ in range(2))
    norm.weight, norm.bias = (torch.nn.Parameter(random_input(width)) for _ in range(2))
    torch.manual_seed(1)  # with an update of ones, only dropped numbers come out below zero
    is_kept = add_and_norm(x * 0, update * 0 + 1, bias * 0, neutral_norm, rate)[0] > -0.1
    assert_is_dropout(is_kept, rate)
    torch.manual_seed(1)
    actual = add_and_norm(x, update, bias, norm, rate)
    expected = norm(x + (update.float() + bias) * is_kept / (1 - rate))
    assert [y.dtype for y in actual] == [torch.float32, HALF]
    inputs = [x, update, bias, norm.weight, norm.bias]
    assert_same_outputs_and_gradients(actual, [expected, expected], inputs)


@needs_triton
@pytest.mark.parametrize("rate", [0.0, 0.25])
def test_attention_equals_its_equations(rate):
    from seedwise.models.encoders.attention_kernel import attend

    torch.manual_seed(0)
    lengths, heads = [150, 64, 1, 0, 33], 2
    offsets = torch.tensor([0, *lengths], device=DEVICE).cumsum(0).int()
    qkv = random_input(sum(lengths), 3, heads, 64, dtype=HALF)
    positions = torch.cat([torch.arange(length, device=DEVICE) for length in lengths])

    def attend_with_fixed_seed(qkv):
        torch.manual_seed(1)
        return attend(qkv.flatten(1), offsets, 192, heads, rate).view(-1, heads, 64)

    # With equal scores and one-hot values, the output shows the mask of 64 keys at a time.
    revealing, masks = torch.zeros_like(qkv), []
    for one_hot in F.one_hot(positions, 192).split(64, 1):
        revealing[:, 2] = one_hot[:, None]
        masks.append(attend_with_fixed_seed(revealing) > 0)
    masks, expected = torch.cat(masks, 2).transpose(0, 1), []  # [heads, queries, keys]
    assert_is_dropout(masks[:, :150, :150], rate)
    for sequence, mask in zip(qkv.double().split(lengths), masks.split(lengths, 1), strict=True):
        query, key, value = sequence.permute(1, 2, 0, 3)
        weights = (query @ key.mT / 8).softmax(-1) * mask[..., : len(sequence)] / (1 - rate)
        expected.append((weights @ value).transpose(0, 1))
    assert_same_outputs_and_gradients([attend_with_fixed_seed(qkv)], [torch.cat(expected)], [qkv])
