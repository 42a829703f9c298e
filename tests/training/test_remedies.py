"""Each remedy against a twin that is written with transformers, torch and peft alone."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from support.models import tiny_checkpoint
from support.networks import CPU, LABELS, Bench, finish, pair_set
from torch.optim.swa_utils import AveragedModel
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from seedwise.errors import ModelError
from seedwise.models.encoders.depths import require_layers
from seedwise.store.catalog import Streams
from seedwise.training import checkpoint, inference
from seedwise.training.engine import Engine
from seedwise.training.streams import data_order

PLAIN = Engine(CPU.device, "plain", "float32")
ROWS, BATCH, STEPS, RATE, LAYERS = 40, 8, 20, 2e-3, 3
SHORT = {"steps": STEPS, "batch_size": BATCH, "learning_rate": RATE, "epsilon": 1e-4}
SHORT |= {"weight_decay": 0.1, "dropout": 0.0}
BIAS = np.random.default_rng(0).dirichlet([0.5] * 3, ROWS).astype(np.float32)
SEEDS = Streams(head=0, order=0, dropout=0)
REMEDIES = {
    "reinit": {"reinit_layers": 1},
    "decay": {"layer_decay": 0.5},
    "freeze": {"freeze_layers": 2},
    "average": {"average_weights": 0.25},
    "product": {"bias": "overlap"},
    "reweight": {"bias": "overlap", "debias": "reweight"},
    "lora": {"lora_rank": 2},
}
TOGETHER = {"reinit_layers": 1, "layer_decay": 0.5, "freeze_layers": 1, "average_weights": 0.5}
TOGETHER |= {"bias": "overlap", "dynamics": True}
REMEDIES |= {"together": TOGETHER, "lora-together": TOGETHER | {"lora_rank": 2}}
CASES = [(name, PLAIN) for name in REMEDIES]
CASES += [(name, CPU) for name in REMEDIES if "lora" not in name]
each_case = pytest.mark.parametrize(
    ("remedy", "engine"),
    [
        pytest.param(name, engine, marks=[] if "together" in name else pytest.mark.long)
        for name, engine in CASES
    ],
    ids=[f"{name}-{engine.path}" for name, engine in CASES],
)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return tiny_checkpoint(folder, labels=LABELS, num_hidden_layers=LAYERS)


def make_bench(folder, start, settings):
    bench = Bench(folder, pair_set(ROWS), {"pretrained": str(start)} | SHORT | settings)
    bench.targets = replace(bench.targets, bias=BIAS if "bias" in settings else None)
    return bench


def loaded(folder):
    return AutoModelForSequenceClassification.from_pretrained(folder)


def model_inputs(folder, bench, rows):
    texts = (bench.pairs.rows[side].iloc[rows].tolist() for side in ("premise", "hypothesis"))
    return AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")


def level(name):
    match = re.search(r"layer\.(\d+)\.", name)
    return int(match[1]) + 1 if match else 0 if "embeddings" in name else LAYERS + 1


def twin(first, bench, settings, adapters):
    """Trains the weights in `first`. Returns the last ones, and each step's probabilities."""
    model, frozen = loaded(first).train(), settings.get("freeze_layers", 0)
    if "lora_rank" in settings:
        from peft import LoraConfig, get_peft_model

        top = LAYERS - settings.get("reinit_layers", 0)
        layers = "|".join(map(str, range(frozen, top)))
        maps = rf".*layer\.({layers})\..*(query|key|value|dense)"
        wrapped = get_peft_model(model, LoraConfig(r=2, lora_alpha=2, target_modules=maps))
        assert {name for name, _ in model.named_parameters() if "lora_" in name} == set(adapters)
        model.load_state_dict(adapters, strict=False)
    for name, weight in model.named_parameters():
        if "lora_rank" in settings:
            weight.requires_grad_("lora_" in name or level(name) > top)
        elif frozen and level(name) <= frozen:
            weight.requires_grad_(False)
    groups = [
        {
            "params": [weight],
            "lr": RATE * settings.get("layer_decay", 1) ** (LAYERS + 1 - level(name)),
            "weight_decay": 0.1 if weight.ndim > 1 else 0.0,
        }
        for name, weight in model.named_parameters()
        if weight.requires_grad
    ]
    optimizer, mean, seen = torch.optim.AdamW(groups, eps=1e-4), AveragedModel(model), []
    schedule = get_linear_schedule_with_warmup(optimizer, 2, STEPS)
    order = np.concatenate([data_order(SEEDS, epoch, ROWS) for epoch in range(4)])
    inputs = model_inputs(first, bench, order)
    for step, rows in enumerate(order.reshape(STEPS, BATCH)):
        batch = {name: value[step * BATCH :][:BATCH] for name, value in inputs.items()}
        log_p, b = model(**batch).logits.log_softmax(1), torch.tensor(BIAS[rows])
        gold = torch.tensor([LABELS.index(label) for label in bench.pairs.rows["label"][rows]])
        if settings.get("debias") == "reweight":
            weights = 1 - b[range(BATCH), gold]
            loss = (weights * F.nll_loss(log_p, gold, reduction="none")).sum() / weights.sum()
        else:
            loss = F.cross_entropy(log_p + b.log() if "bias" in settings else log_p, gold)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
        seen.append((step * BATCH // ROWS, rows, log_p.detach().exp().numpy()))
        if step >= STEPS * (1 - settings.get("average_weights", 0)):
            mean.update_parameters(model)
    if "average_weights" in settings:
        model.load_state_dict(mean.module.state_dict())
    if "lora_rank" in settings:
        model = wrapped.merge_and_unload()
    return model.state_dict(), seen


@each_case
def test_a_remedy_equals_its_twin_and_loads_in_transformers(remedy, engine, start, tmp_path):
    settings = REMEDIES[remedy]
    bench = make_bench(tmp_path, start, settings)
    first = bench.saved(bench.network(engine is PLAIN), "first")
    training = bench.training(engine=engine)
    network = training.stepper.network
    weights = training.stepper.weights().items()
    adapters = {n.removeprefix("model."): w.clone() for n, w in weights if "lora_" in n}
    expected, seen = twin(first, bench, settings, adapters)
    finish(training)
    training.conclude()
    ours = inference.probabilities(network, bench.data, engine)
    last = bench.saved(network, "last")

    actual, before = load_file(last / "model.safetensors"), load_file(first / "model.safetensors")
    torch.testing.assert_close(actual, expected, atol=3e-5, rtol=0)
    assert max((actual[name] - before[name]).abs().max() for name in actual) > 3e-3
    theirs = loaded(last)(**model_inputs(last, bench, np.arange(ROWS))).logits.softmax(1)
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)
    if settings.get("dynamics"):
        kept = training.stepper.dynamics.probabilities(SEEDS)
        for epoch, rows, probabilities in seen:
            np.testing.assert_allclose(kept[epoch, rows], probabilities, atol=1e-4)


@each_case
def test_a_remedy_resumes_to_the_same_bits(remedy, engine, start, tmp_path):
    bench = make_bench(tmp_path, start, REMEDIES[remedy] | {"dropout": 0.1})
    unbroken, first, second = (bench.training(engine=engine) for _ in range(3))
    for _ in range(17):
        first.advance()
    checkpoint.save(tmp_path / "checkpoint", first, {})
    checkpoint.restore(tmp_path / "checkpoint", second)
    assert finish(second) == finish(unbroken)
    torch.testing.assert_close(second.stepper.weights(), unbroken.stepper.weights(), atol=0, rtol=0)
    if second.stepper.dynamics:
        kept = (loop.stepper.dynamics.probabilities(SEEDS) for loop in (second, unbroken))
        np.testing.assert_array_equal(*kept)


@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "distilbert", "electra", "deberta-v2:conv", "modernbert", "mpnet"]
)
def test_every_family_redraws_its_top_and_freezes_its_bottom(kind, tmp_path):
    start = tiny_checkpoint(tmp_path / "start", kind, LABELS, num_hidden_layers=3)
    stored = load_file(start / "model.safetensors")
    bench = make_bench(tmp_path, start, {"reinit_layers": 1, "freeze_layers": 1, "steps": 3})
    require_layers(bench.checkpoint, bench.recipe)
    top = re.compile(r"layers?\.2\.|pool|classifier|^head\.|final_norm")
    middle, drawn = re.compile(r"layers?\.1\."), []
    for engine in [PLAIN] if kind == "mpnet" else [PLAIN, CPU]:
        training = bench.training(engine=engine)
        network = training.stepper.network
        first = load_file(bench.saved(network, f"first-{engine.path}") / "model.safetensors")
        finish(training)
        last = load_file(bench.saved(network, f"last-{engine.path}") / "model.safetensors")
        for name, weight in stored.items():
            assert torch.equal(first[name], weight) != bool(top.search(name)), name
            is_trained = bool(top.search(name) or middle.search(name))
            if weight.ndim > 1 or not is_trained:  # a key's bias has no gradient
                assert torch.equal(last[name], first[name]) != is_trained, name
        drawn.append(first)
    torch.testing.assert_close(drawn[0], drawn[-1], atol=0, rtol=0)
    other = load_file(bench.saved(bench.network(True, seed=1), "other") / "model.safetensors")
    for name, weight in ((name, w) for name, w in first.items() if re.search(r"\.2\.", name)):
        if weight.ndim > 1:
            assert weight.std() == pytest.approx(0.1, rel=0.15)
            assert not torch.equal(weight, other[name])
        else:
            assert (weight == (1 if "norm.weight" in name.lower() else 0)).all(), name


def test_layers_that_a_checkpoint_lacks_are_refused(start, tmp_path):
    too_many = make_bench(tmp_path, start, {"reinit_layers": 2, "freeze_layers": 2})
    with pytest.raises(ModelError, match="has 3 layers, fewer than"):
        require_layers(too_many.checkpoint, too_many.recipe)
    albert = make_bench(tmp_path, tiny_checkpoint(tmp_path / "a", "albert"), {"layer_decay": 0.9})
    with pytest.raises(ModelError, match=r"not one stack.*Remove `layer_decay`"):
        require_layers(albert.checkpoint, albert.recipe)


@pytest.mark.parametrize("engine", [CPU, PLAIN], ids=lambda engine: engine.path)
def test_reweighted_batches_accumulate_to_one_large_batch(engine, start, tmp_path):
    settings = REMEDIES["reweight"] | {"steps": 6, "dynamics": True}
    whole = make_bench(tmp_path, start, settings | {"batch_size": 12}).training(engine=engine)
    settings |= {"batch_size": 4, "gradient_accumulation": 3}
    parts = make_bench(tmp_path, start, settings).training(engine=engine)
    np.testing.assert_allclose(finish(parts), finish(whole), atol=2e-5)
    kept = [loop.stepper.dynamics.probabilities(SEEDS) for loop in (parts, whole)]
    np.testing.assert_allclose(*kept, atol=1e-4)
    assert np.isfinite(kept[0]).all(2).sum(1).tolist() == [ROWS, 24]  # the last epoch is partial


@pytest.mark.parametrize("model", ["bert", "dam", "esim"])
def test_keeping_dynamics_changes_no_weight(model, start, tmp_path):
    settings = {"architecture": model, "embedding_size": 12, "hidden_size": 16}
    settings = {"pretrained": str(start)} if model == "bert" else settings
    weights = []
    for dynamics in (False, True):
        recipe = settings | SHORT | {"dropout": 0.1, "steps": 7, "dynamics": dynamics}
        training = Bench(tmp_path, pair_set(ROWS), recipe).training()
        finish(training)
        weights.append(training.stepper.weights())
    torch.testing.assert_close(*weights, atol=0, rtol=0)
