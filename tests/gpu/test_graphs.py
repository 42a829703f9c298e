"""The tuned GPU path against the CPU's, and against itself."""

import numpy as np
import pytest
import torch
from support.models import tiny_checkpoint
from support.networks import LABELS, Bench, finish, logits, pair_set
from support.small_studies import DAM, answers, bert, run, study

from seedwise.spec.study import ComputeSpec
from seedwise.training import resuming
from seedwise.training.engine import Engine, settled_on
from seedwise.training.graphs import GraphStepper

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda:0")
SHORT = {"steps": 20, "batch_size": 8, "learning_rate": 1e-3, "epsilon": 1e-4}
KINDS = ["bert", "roberta", "albert", "dam", "esim"]


@pytest.fixture
def on_own_stream():
    with settled_on("cuda:0", ComputeSpec()), torch.cuda.stream(torch.cuda.Stream()):
        yield


def bench_and_engine(kind, tmp_path, **settings):
    if kind in ("dam", "esim"):
        model, precision = (
            {"architecture": kind, "embedding_size": 16, "hidden_size": 16},
            "float32",
        )
    else:
        model, precision = (
            {"pretrained": str(tiny_checkpoint(tmp_path / kind, kind, LABELS))},
            "bf16",
        )
    bench = Bench(tmp_path, pair_set(61), model | SHORT | settings)  # the last batch is short
    return bench, Engine(GPU, "cuda-graphs", precision)


@pytest.mark.parametrize("kind", KINDS)
def test_logits_equal_the_cpus(kind, tmp_path, on_own_stream):
    bench, engine = bench_and_engine(kind, tmp_path)
    expected = logits(bench.network().eval(), bench.data)
    for layout in ("exact", "bucketed"):
        found = logits(bench.network().eval().to(GPU), bench.data, layout=layout, engine=engine)
        torch.testing.assert_close(found.float().cpu(), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize("extra", [{}, {"gradient_accumulation": 3}, {"optimizer": "adagrad"}])
@pytest.mark.parametrize("kind", KINDS)
def test_graphs_train_as_the_cpu_does(kind, extra, tmp_path, on_own_stream):
    bench, engine = bench_and_engine(kind, tmp_path, dropout=0.0, **extra)
    found = finish(bench.training(kind=GraphStepper, engine=engine))
    np.testing.assert_allclose(found, finish(bench.training()), atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_dropout_follows_its_seed_and_survives_resuming(kind, tmp_path, on_own_stream):
    bench, engine = bench_and_engine(kind, tmp_path, dropout=0.2, gradient_accumulation=2)
    unbroken, first, second, other = (
        bench.training(kind=GraphStepper, engine=engine, streams=(0, 0, seed))
        for seed in (0, 0, 0, 1)
    )
    for _ in range(7):
        first.advance()
    resuming.save(tmp_path / "checkpoint", first, {})
    resuming.restore(tmp_path / "checkpoint", second)
    assert finish(unbroken) == finish(second) != finish(other)
    torch.testing.assert_close(unbroken.stepper.weights(), second.stepper.weights(), atol=0, rtol=0)


def test_a_seed_is_the_same_alone_and_side_by_side(tiny_bert, tmp_path):
    spec = study(
        {"bert": bert(tiny_bert, epochs=8), "dam": DAM, "esim": DAM | {"architecture": "esim"}},
        seeds=4,
        compute={},
    )
    status = run(spec, tmp_path / "together").status()
    assert set(status["path"]) == {"cuda-graphs"}
    assert list(status["precision"]) == ["bf16"] * 4 + ["float32"] * 8
    run(spec, tmp_path / "alone", settings={"side_by_side": 1})
    assert answers(tmp_path / "alone") == answers(tmp_path / "together")


def test_long_batches_repeat_with_and_without_triton(tmp_path, on_own_stream):
    """Above 3,072 tokens the embeddings' backward pass takes another kernel."""
    pairs = pair_set([("the tall poet " * (70 + i % 9), "nobody left") for i in range(32)])
    start = str(tiny_checkpoint(tmp_path / "bert"))
    settings = SHORT | {"pretrained": start, "max_length": 256, "batch_size": 16}
    bench, engine = Bench(tmp_path, pairs, settings), Engine(GPU, "cuda-graphs", "bf16")
    one, again, fused = (bench.training(kind=GraphStepper, engine=engine) for _ in range(3))
    fused.stepper.optimizer.use_triton = False
    assert finish(one) == finish(again)
    np.testing.assert_allclose(finish(fused), finish(one), atol=0.03)


def test_the_other_gpu_paths_learn(tiny_bert, tmp_path):
    def own(logits, labels, columns):
        return torch.nn.functional.cross_entropy(logits, labels)

    settings = {"fp16": {"precision": "fp16"}, "own": {"loss": own}, "usual": {}}
    result = run(study({k: bert(tiny_bert, epochs=8, **v) for k, v in settings.items()}), tmp_path)
    assert list(result.status()["path"][::2]) == ["plain", "eager", "cuda-graphs"]
    assert (result.scores(on="pairs")["mean"] > 0.5).all()
