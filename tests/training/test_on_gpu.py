"""The GPU's paths against the CPU's, and against each other on one card.

Each of these must fail if the optimiser moves no weight, which `test_simulated.py` makes sure of.
"""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support.models import generated, tiny_checkpoint
from support.networks import CPU, LABELS, Bench, finish, logits, pair_set, updates
from support.small_studies import DAM, answers, bert, run, study

from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder
from seedwise.training import checkpoint
from seedwise.training.engine import Engine, use_device
from seedwise.training.probe import UPDATE_TOLERANCE, update_error
from seedwise.training.steppers import PlainStepper

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda:0")
# With so large an epsilon an update follows its gradient's size, and not only its sign.
SHORT = {"steps": 8, "batch_size": 8, "learning_rate": 2e-4, "epsilon": 1e-2, "warmup": 0.25}
FAMILIES = ["distilbert", "electra", "deberta-v2:conv", "modernbert:mean"]
KINDS = ["bert", "roberta", "albert", *FAMILIES, "dam", "esim"]
TRITON = find_spec("triton") is not None
HEADS_OF_64 = {"hidden_size": 128, "num_attention_heads": 2}


@pytest.fixture
def on_own_stream():
    with use_device("cuda:0", ComputeSpec()), torch.cuda.stream(torch.cuda.Stream()):
        yield


def make_bench(kind, tmp_path, pairs=None, **settings):
    """With the precision that a card gives it."""
    model, precision = {"architecture": kind, "embedding_size": 16, "hidden_size": 16}, "float32"
    if kind not in ("dam", "esim"):
        start = tiny_checkpoint(tmp_path / kind, kind, LABELS, **HEADS_OF_64)
        model, precision = {"pretrained": str(start), "max_length": 256}, "bf16"
    pairs = pairs or pair_set(45)  # the last batch is short
    return Bench(tmp_path, pairs, model | SHORT | {"dropout": 0.0} | settings), precision


def updates_on(bench, engine, kind=None):
    return updates(bench.training(kind=kind, engine=engine))


@pytest.mark.parametrize("kind", KINDS)
def test_eager_updates_and_scores_as_torchs_optimiser_does_on_the_cpu(
    kind, tmp_path, on_own_stream
):
    bench, precision = make_bench(kind, tmp_path)
    engine = Engine(GPU, "eager", precision)
    training, reference = bench.training(engine=engine), bench.training(kind=PlainStepper)
    assert update_error(updates(training), updates(reference)) < UPDATE_TOLERANCE[precision]
    expected = logits(reference.stepper.network.eval(), bench.data)
    for layout in ("exact", "bucketed"):
        actual = logits(training.stepper.network.eval(), bench.data, layout=layout, engine=engine)
        assert actual.dtype == torch.float32
        torch.testing.assert_close(actual.cpu(), expected, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("kind", "extra"),
    [
        *((kind, {}) for kind in KINDS),
        *((kind, {"gradient_accumulation": 3}) for kind in ("bert", "esim")),
        *((kind, {"optimizer": "adagrad", "learning_rate": 0.01}) for kind in ("bert", "dam")),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value), "usual"),
)
def test_graphs_make_the_updates_that_eager_does(kind, extra, tmp_path, on_own_stream):
    bench, precision = make_bench(kind, tmp_path, **extra)
    actual = updates_on(bench, Engine(GPU, "cuda-graphs", precision))
    expected = updates_on(bench, Engine(GPU, "eager", precision))
    assert update_error(actual, expected) < UPDATE_TOLERANCE[precision]


@pytest.mark.parametrize("kind", ["bert", "deberta-v2", "modernbert", "dam", "esim"])
def test_dropout_follows_its_seed_and_survives_resuming(kind, tmp_path, on_own_stream):
    bench, precision = make_bench(kind, tmp_path, dropout=0.2, gradient_accumulation=2)
    unbroken, first, second, other = (
        bench.training(engine=Engine(GPU, "cuda-graphs", precision, TRITON), streams=(0, 0, seed))
        for seed in (0, 0, 0, 1)
    )
    for _ in range(4):
        first.advance()
    checkpoint.save(tmp_path / "checkpoint", first, {})
    checkpoint.restore(tmp_path / "checkpoint", second)
    assert update_error(updates(other), updates(unbroken)) > 0.1
    finish(second)
    torch.testing.assert_close(unbroken.stepper.weights(), second.stepper.weights(), atol=0, rtol=0)


def test_graphs_hold_the_remedies_and_no_step_waits_for_them(tmp_path, on_own_stream):
    settings = {"layer_decay": 0.5, "freeze_layers": 1, "average_weights": 1.0, "dynamics": True}
    settings |= {"bias": "overlap", "debias": "reweight", "steps": 900, "validate_every": 900}
    bench, precision = make_bench("bert", tmp_path, warmup=0.0, **settings)
    bias = np.random.default_rng(0).dirichlet([1] * 3, 45).astype(np.float32)
    bench.targets = replace(bench.targets, bias=bias)
    moved, seen = [], []
    for engine in (Engine(GPU, "cuda-graphs", precision, TRITON), CPU):
        training = bench.training(engine=engine)
        before = {name: w.to("cpu", copy=True) for name, w in training.stepper.weights().items()}
        training.advance()  # it captures the graphs
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(7):  # past an epoch's end, and short of the first reading of the loss
                training.advance()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        moved.append({name: w.cpu() - before[name] for name, w in training.mean_weights.items()})
        seen.append(training.stepper.dynamics.state()["logits"].cpu())
    assert update_error(*moved) < UPDATE_TOLERANCE[precision]
    torch.testing.assert_close(*seen, atol=0.05, rtol=0)


def long_pairs():
    """Above 3,072 tokens the embeddings' backward pass takes another kernel.

    The pairs differ: the gradients of like pairs with unlike labels cancel, and leave rounding.
    """
    texts = list(generated()["train"]["premise"])
    return pair_set([(" ".join(texts[30 * i : 30 * i + 25 + i % 5]), texts[i]) for i in range(40)])


@pytest.mark.parametrize(
    ("kind", "triton"),
    [("bert", False), ("bert", TRITON), ("deberta-v2", TRITON), ("modernbert", TRITON)],
)
def test_long_batches_repeat_and_follow_the_cpu(kind, triton, tmp_path, on_own_stream):
    bench, _ = make_bench(kind, tmp_path, long_pairs(), batch_size=20, steps=4)
    one, again = (updates_on(bench, Engine(GPU, "cuda-graphs", "bf16", triton)) for _ in range(2))
    torch.testing.assert_close(one, again, atol=0, rtol=0)
    assert update_error(one, updates_on(bench, CPU, PlainStepper)) < UPDATE_TOLERANCE["bf16"]


@pytest.mark.parametrize("kind", ["bert", "albert", "distilbert", "deberta-v2:conv", "dam"])
def test_triton_runs_inside_graphs_and_updates_as_torch_does(
    kind, tmp_path, on_own_stream, monkeypatch
):
    if not TRITON:
        pytest.skip("needs Triton")
    bench, precision = make_bench(kind, tmp_path, steps=4, weight_decay=0.1)
    expected = updates_on(bench, Engine(GPU, "cuda-graphs", precision))
    for fused in ("_fused_adamw_", "_fused_adam_"):  # so that only Triton can move a weight
        monkeypatch.setattr(torch, fused, None)
    for replaced in ("attention.flash", "layers._add_and_norm"):
        monkeypatch.setattr(f"seedwise.models.encoders.{replaced}", None)
    actual = updates_on(bench, Engine(GPU, "cuda-graphs", precision, triton=True))
    assert update_error(actual, expected) < UPDATE_TOLERANCE[precision]


def test_esim_in_bf16_keeps_its_lstms_out_of_unscaled_fp16(tmp_path, on_own_stream):
    bench, _ = make_bench("esim", tmp_path)
    training, types = bench.training(engine=Engine(GPU, "eager", "bf16")), set()
    lstm = training.stepper.network.compose
    lstm.register_forward_hook(lambda _module, _inputs, output: types.add(output.dtype))
    assert update_error(updates(training), updates_on(bench, CPU)) < 2 * UPDATE_TOLERANCE["bf16"]
    assert types == {torch.float32}


def losses(result, on):
    """Each run's curve of the loss."""
    for name in result.status()["run"]:
        curve = Folder(result.path).run(name).curve()
        yield list(curve["value"][(curve["on"] == on) & (curve["measure"] == "loss")])


def test_a_seed_is_the_same_alone_and_side_by_side(tiny_bert, tmp_path):
    brief = {"epochs": 6, "batch_size": 50, "validate_every": 12}
    words = DAM | brief
    models = {
        "bert": bert(tiny_bert, **brief),
        "deberta": bert(tiny_checkpoint(tmp_path / "deberta", "deberta-v2"), **brief),
        "dam": words,
        "esim": words | {"architecture": "esim"},
    }
    spec = study(models, compute={})
    result = run(spec, tmp_path / "together")
    status = result.status()
    assert set(status["path"]) == {"cuda-graphs"}, set(status["reason"])
    assert list(status["precision"]) == ["bf16"] * 4 + ["float32"] * 4
    assert all(first != last for first, last in losses(result, "pairs:validation"))
    run(spec, tmp_path / "alone", settings={"side_by_side": 1})
    assert answers(tmp_path / "alone") == answers(tmp_path / "together")


def test_the_other_gpu_paths_learn(tiny_bert, tmp_path):
    def user_loss(logits, labels, columns):
        return torch.nn.functional.cross_entropy(logits, labels)

    mpnet = tiny_checkpoint(tmp_path / "mpnet", "mpnet")
    models = {
        "fp16": bert(tiny_bert, epochs=8, precision="fp16"),
        "own": bert(tiny_bert, epochs=8, loss=user_loss),
        "mpnet": bert(mpnet, epochs=8),
    }
    result = run(study(models, seeds=1), tmp_path / "out")
    assert list(result.status()["path"]) == ["plain", "eager", "plain"]
    assert all(np.mean(curve[-8:]) < 0.9 * np.mean(curve[:8]) for curve in losses(result, "train"))
