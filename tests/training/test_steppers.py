"""Each tuned way to take a step against the plain one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.models import tiny_checkpoint
from support.networks import CPU, LABELS, Bench, finish, logits, pair_set

from seedwise.spec.recipe import complete
from seedwise.training import checkpoint
from seedwise.training.engine import Engine, path_and_precision
from seedwise.training.steppers import FlatStepper, PlainStepper

SHORT = {"steps": 8, "batch_size": 8, "learning_rate": 2e-3}
WORDS = {"embedding_size": 12, "hidden_size": 16}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    bert = tiny_checkpoint(tmp_path_factory.mktemp("bert"), labels=LABELS)
    return {
        "bert": {"pretrained": str(bert)},
        "dam": {"architecture": "dam", "intra_attention": True} | WORDS,
        "esim": {"architecture": "esim"} | WORDS,
    }


def assert_same_training(one, other, atol=2e-5):
    np.testing.assert_allclose(finish(one), finish(other), atol=atol)
    torch.testing.assert_close(one.stepper.weights(), other.stepper.weights(), atol=atol, rtol=0)


@pytest.mark.parametrize("optimizer", ["adamw", "adam", "adagrad"])
@pytest.mark.parametrize("model", ["bert", "dam", "esim"])
def test_flat_optimisers_equal_torchs(model, optimizer, models, tmp_path):
    settings = {"optimizer": optimizer, "weight_decay": 0.1, "max_grad_norm": 0.3, "epsilon": 1e-4}
    bench = Bench(tmp_path, pair_set(30), models[model] | SHORT | settings)
    assert_same_training(bench.training(kind=FlatStepper), bench.training(kind=PlainStepper))


def test_the_plain_path_learns_what_the_packed_one_does(models, tmp_path):
    bench = Bench(tmp_path, pair_set(30), models["bert"] | SHORT | {"dropout": 0.0})
    plain = bench.training(engine=Engine(CPU.device, "plain", "float32"))
    np.testing.assert_allclose(finish(plain), finish(bench.training()), atol=1e-4)


@pytest.mark.parametrize("kind", [FlatStepper, PlainStepper])
def test_accumulated_batches_equal_one_large_batch(kind, models, tmp_path):
    settings = models["bert"] | SHORT | {"dropout": 0.0, "epsilon": 1e-4}
    whole = Bench(tmp_path, pair_set(31), settings | {"batch_size": 12})
    parts = Bench(tmp_path, pair_set(31), settings | {"batch_size": 4, "gradient_accumulation": 3})
    assert_same_training(whole.training(kind=kind), parts.training(kind=kind))


@pytest.mark.parametrize(("path", "precision"), [("packed-cpu", "bf16"), ("plain", "fp16")])
def test_half_precision_follows_float32_and_keeps_float32_weights(
    path, precision, models, tmp_path
):
    bench = Bench(tmp_path, pair_set(30), models["bert"] | SHORT | {"dropout": 0.0})
    half = bench.training(engine=Engine(CPU.device, path, precision))
    losses, exact = finish(half), finish(bench.training())
    np.testing.assert_allclose(losses, exact, atol=0.03)
    assert losses != exact
    assert ("scaler/scale" in half.stepper.optimizer_state()) == (precision == "fp16")
    half.conclude()
    assert {weight.dtype for weight in half.stepper.network.parameters()} == {torch.float32}


@pytest.mark.parametrize("stop", [4, 6], ids=["at an epoch's end", "mid-epoch"])
@pytest.mark.parametrize(
    ("model", "path", "precision"),
    [
        ("bert", "packed-cpu", "float32"),
        ("bert", "packed-cpu", "bf16"),
        ("bert", "plain", "fp16"),
        ("dam", "eager", "float32"),
        ("esim", "plain", "float32"),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(model, path, precision, stop, models, tmp_path):
    bench = Bench(tmp_path, pair_set(30), models[model] | SHORT | {"steps": 11})
    unbroken, first, second = (
        bench.training(engine=Engine(CPU.device, path, precision)) for _ in range(3)
    )
    for _ in range(stop):
        first.advance()
    checkpoint.save(tmp_path / "checkpoint", first, {"seconds": 3})
    assert checkpoint.restore(tmp_path / "checkpoint", second) == {"seconds": 3}
    assert_same_training(unbroken, second, atol=0)


def test_a_plain_run_goes_on_where_its_loss_must_be_scaled(models, tmp_path):
    bench = Bench(tmp_path, pair_set(30), models["bert"] | SHORT)
    first, second = (
        bench.training(engine=Engine(CPU.device, "plain", p)) for p in ("bf16", "fp16")
    )
    first.advance()
    checkpoint.save(tmp_path / "checkpoint", first, {})
    checkpoint.restore(tmp_path / "checkpoint", second)
    assert second.position.step == 1 and len(finish(second)) == 8


@pytest.mark.parametrize("path", ["packed-cpu", "plain"])
@pytest.mark.parametrize("model", ["bert", "dam", "esim"])
def test_half_precision_leaves_the_last_layer_in_float32(model, path, models, tmp_path):
    bench, engine = Bench(tmp_path, pair_set(30), models[model]), Engine(CPU.device, path, "bf16")
    actual = logits(bench.training(engine=engine).stepper.network.eval(), bench.data, engine=engine)
    assert actual.dtype == torch.float32 and (actual != actual.bfloat16()).float().mean() > 0.9


def test_each_stream_changes_only_its_own_part(models, tmp_path):
    def losses(streams, **settings):
        bench = Bench(tmp_path, pair_set(16), models["dam"] | SHORT | settings)
        return finish(bench.training(bench.network(seed=streams[0]), streams=streams))

    usual = losses((0, 0, 0))
    assert losses((0, 0, 0)) == usual
    assert all(losses(streams) != usual for streams in [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
    assert losses((0, 0, 1), dropout=0.0) == losses((0, 0, 0), dropout=0.0)
    whole = {"dropout": 0.0, "batch_size": 16}
    assert losses((0, 1, 0), **whole) == pytest.approx(losses((0, 0, 0), **whole), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "device", "expected"),
    [
        ({}, "cpu", ("packed-cpu", "float32")),
        ({}, "ampere", ("cuda-graphs", "bf16")),
        ({}, "cuda", ("plain", "fp16")),
        ({}, "mps", ("plain", "float32")),
        ({"precision": "float32"}, "ampere", ("plain", "float32")),
        ({"precision": "float32"}, "cuda", ("plain", "float32")),
        ({"loss": "own.py:loss"}, "ampere", ("eager", "bf16")),
        ({"architecture": "dam"}, "ampere", ("cuda-graphs", "float32")),
    ],
)
def test_the_path_follows_the_device(settings, device, expected):
    recipe = complete(settings if "architecture" in settings else {"pretrained": "any"} | settings)
    assert path_and_precision(recipe, device, tuned=True) == expected
    assert path_and_precision(recipe, device, tuned=False)[0] == "plain"


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is published for Linux only")
@pytest.mark.long
def test_the_triton_kernels_equal_torchs_in_tritons_interpreter(models, tmp_path):
    if os.environ.get("TRITON_INTERPRET") != "1":  # read when Triton is first imported
        test = f"{__file__}::test_the_triton_kernels_equal_torchs_in_tritons_interpreter"
        command = [sys.executable, "-m", "pytest", "-q", test]
        subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)
        return
    for optimizer in ("adamw", "adam"):
        settings = {"optimizer": optimizer, "weight_decay": 0.1, "epsilon": 1e-4}
        settings |= {"dropout": 0.0}  # the layer norm kernel draws other masks than torch
        bench = Bench(tmp_path, pair_set(30), models["bert"] | SHORT | settings)
        plain = bench.training(kind=PlainStepper)
        finish(plain)
        with pytest.MonkeyPatch.context() as patch:  # so that only Triton can move a weight
            patch.setattr(torch, f"_fused_{optimizer}_", None)
            assert_same_training(bench.training(engine=replace(CPU, triton=True)), plain)
    half = bench.training(engine=Engine(CPU.device, "packed-cpu", "bf16", triton=True))
    finish(half)
    copy = half.stepper.network.pool.weight
    assert copy.dtype == torch.bfloat16
    torch.testing.assert_close(copy, half.stepper.weights()["pool.weight"].bfloat16())


@pytest.mark.parametrize(("overflows", "diverged"), [(1, False), (99, True)])
def test_fp16_outlives_an_overflow_but_not_endless_ones(overflows, diverged, models, tmp_path):
    bench = Bench(tmp_path, pair_set(30), models["bert"] | SHORT | {"steps": 30})
    training, calls = bench.training(engine=Engine(CPU.device, "plain", "fp16")), []

    def overflowing(_module, _inputs, logits):
        calls.append(1)
        return logits * torch.inf if len(calls) <= overflows else logits

    training.stepper.network.register_forward_hook(overflowing)
    finish(training)
    training.conclude()
    assert training.position.diverged == diverged


def test_processors_of_one_name_with_different_instructions_are_different_hardware(monkeypatch):
    names = set()
    for instructions in ("AVX2", "AVX512"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", instructions.upper)
        names.add(CPU.machine().hardware)
    assert len(names) == 2
