"""The packed encoder against transformers, which also does its own tokenising here."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from support.marks import long_except
from support.models import SMALL_BERT, VARIANTS, tiny_checkpoint
from support.networks import CPU, LABELS, Bench, finish, logits, pair_set
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from seedwise.errors import ModelError
from seedwise.models import kernels
from seedwise.models.encoders import attention
from seedwise.models.encoders.families import FAMILIES
from seedwise.store.catalog import Streams
from seedwise.training.streams import data_order

RANDOM = [*FAMILIES, *VARIANTS]
DEBERTA, DISTILBERT = "cross-encoder/nli-deberta-v3-xsmall", "distilbert/distilbert-base-uncased"
MODERNBERT = "answerdotai/ModernBERT-base"
ALBERT, ROBERTA = "albert/albert-base-v2", "FacebookAI/roberta-base"
LARGER = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-large-uncased",
    "FacebookAI/roberta-large",
]
AWKWARD = [
    ("The tired baker helped the pilot at the market.", "Nobody helped the pilot."),
    ("The poet left.", ""),
    ("The <pad> cook [PAD] warned the guard.", "The cook warned."),
    ("Zoë paid 3,50 € at the café.", "Zoë paid."),
]
# Over 256 tokens, which are DeBERTa's buckets and twice ModernBERT's window.
LONG = ("The tired baker helped the pilot at the market. " * 27, "Nobody left.")


def bench_for(name, tmp_path, pairs, **settings):
    start = str(tiny_checkpoint(tmp_path / "start", name)) if name in RANDOM else name
    return Bench(tmp_path, pair_set(pairs), {"pretrained": start, **settings})


def reference(bench, network):
    """transformers' own load of the starting checkpoint, given only the new head from ours."""
    theirs, loading = AutoModelForSequenceClassification.from_pretrained(
        bench.checkpoint.folder, num_labels=3, dtype=torch.float32, output_loading_info=True
    )
    ours = network.with_transformers_names(network.state_dict())
    theirs.load_state_dict({name: ours[name] for name in loading["missing_keys"]}, strict=False)
    if outputs := bench.checkpoint.outputs_for(LABELS):
        for weight in theirs.classifier.parameters():
            weight.data = weight[outputs]
    tokenizer = AutoTokenizer.from_pretrained(bench.checkpoint.folder)

    def forward(rows):
        texts = bench.pairs.rows.iloc[rows]
        inputs = tokenizer(
            list(texts["premise"]),
            list(texts["hypothesis"]),
            padding=True,
            truncation=True,
            max_length=bench.recipe.max_length,
            return_token_type_ids=getattr(theirs.config, "type_vocab_size", 0) > 0,
            return_tensors="pt",
        )
        return theirs(**inputs).logits

    return theirs.eval(), forward


def marked(mark, *names):
    return [pytest.param(name, marks=getattr(pytest.mark, mark)) for name in names]


@pytest.mark.parametrize(
    "name",
    [
        *(*RANDOM, SMALL_BERT),
        *marked("long", ALBERT, ROBERTA, DEBERTA, DISTILBERT, MODERNBERT),
        *marked("slow", *LARGER),
    ],
)
def test_logits_and_gradients_equal_transformers(name, tmp_path, monkeypatch):
    pairs = (
        [*AWKWARD[:2], LONG, *AWKWARD[2:]] if name in (*RANDOM, DEBERTA, MODERNBERT) else AWKWARD
    )
    bench = bench_for(name, tmp_path, pairs, max_length=258 if name in RANDOM else 512)
    assert (bench.data.lengths.max() > 256) == (LONG in pairs)
    network = bench.network().eval()
    theirs, forward = reference(bench, network)
    gold = torch.from_numpy(bench.targets.classes)

    def their_logits():
        if name not in (DEBERTA, MODERNBERT):
            return forward(np.arange(len(pairs)))
        # Padding the short pairs to the long one's length would take most of the test's time.
        short, long = forward([0, 1, 3, 4]), forward([2])
        return torch.cat([short[:2], long, short[2:]])

    actual, expected = logits(network, bench.data), their_logits()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)

    if name == MODERNBERT:
        # In float32, rounding alone moves transformers' own gradients of this model by 1e-4.
        monkeypatch.setattr("seedwise.models.kernels._ONEDNN_PAYS", False)  # it has no float64
        del actual, expected  # and their graphs, which hold gigabytes
        theirs.double()
        network.double()
        for always_float32 in (network.pool_norm, network.head):
            always_float32.float()
        actual, expected = logits(network, bench.data), their_logits()
    F.cross_entropy(actual, gold).backward()
    F.cross_entropy(expected, gold).backward()
    grads = {name: weight.grad for name, weight in network.named_parameters()}
    trained = network.words.slots >= 0
    whole = torch.zeros_like(network.words.pretrained)
    whole[trained] = grads["words.weight"][:-1]
    grads = network.with_transformers_names(grads | {"words.weight": whole})
    assert set(grads) == set(dict(theirs.named_parameters()))
    for key, weight in theirs.named_parameters():
        torch.testing.assert_close(
            grads[key].to(weight), weight.grad, atol=1e-4, rtol=1e-4, msg=key
        )


@pytest.mark.parametrize(
    "name",
    [
        *long_except(["bert", "deberta-v2", "modernbert"], [*RANDOM, SMALL_BERT]),
        *marked("slow", ALBERT, ROBERTA, DEBERTA, DISTILBERT, MODERNBERT),
    ],
)
def test_twenty_steps_equal_transformers_with_torch_adamw(name, tmp_path):
    # At 2e-5 ModernBERT so magnifies rounding that transformers' own two attentions part by 0.017.
    rate = 1e-3 if name in (*RANDOM, SMALL_BERT) else 4e-6 if name == MODERNBERT else 2e-5
    settings = {"steps": 20, "batch_size": 4, "dropout": 0.0, "weight_decay": 0.5}
    bench = bench_for(name, tmp_path, 38, learning_rate=rate, **settings)
    network = bench.network()
    theirs, forward = reference(bench, network)
    named = dict(theirs.named_parameters())
    spared = {key for key in named if "bias" in key or "norm" in key.lower()}
    optimizer = torch.optim.AdamW(
        [
            {"params": [w for key, w in named.items() if key not in spared], "weight_decay": 0.5},
            {"params": [w for key, w in named.items() if key in spared], "weight_decay": 0.0},
        ],
        lr=rate,
        eps=1e-6,
    )
    schedule, expected = get_linear_schedule_with_warmup(optimizer, 2, 20), []
    for epoch in range(2):
        order = data_order(Streams(head=0, order=0, dropout=0), epoch, 38)
        for start in range(0, 38, 4):  # the last batch is short
            rows = order[start : start + 4]
            loss = F.cross_entropy(forward(rows), torch.from_numpy(bench.targets.classes[rows]))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            expected.append(loss.item())

    training = bench.training(network)
    np.testing.assert_allclose(finish(training), expected, atol=2e-4)

    # The saved weights, with the word rows that only decayed, are what transformers trained.
    training.conclude()
    loaded, loading = AutoModelForSequenceClassification.from_pretrained(
        bench.saved(network), output_loading_info=True
    )
    assert not any(loading.values())
    assert list(loaded.config.id2label.values()) == LABELS
    for key, weight in loaded.named_parameters():
        torch.testing.assert_close(weight, named[key], atol=2e-4, rtol=0, msg=key)
    unseen = network.words.slots < 0
    table = loaded.get_input_embeddings().weight[unseen]
    assert not torch.equal(table, network.words.pretrained[unseen])
    torch.testing.assert_close(table, theirs.get_input_embeddings().weight[unseen])


@pytest.mark.parametrize("name", RANDOM)
def test_dropout_falls_where_transformers_puts_it(name, tmp_path, monkeypatch):
    """With every mask replaced by one known factor, a missing or extra dropout changes logits."""
    bench = bench_for(name, tmp_path, AWKWARD, dropout=0.2)
    network = bench.network().train()
    theirs = AutoModelForSequenceClassification.from_pretrained(
        bench.saved(network), attn_implementation="eager"
    ).train()

    def scaled(x, p=0.5, training=True, inplace=False):
        return x * (1 - p) if training else x

    def constant_mask(shape, rate):
        return torch.full(shape, 1 - rate)

    for module in ("length_groups", "layers", "bert", "electra", "deberta", "modernbert"):
        monkeypatch.setattr(f"seedwise.models.encoders.{module}.dropout", scaled)
    for module in ("attention", "dropout_attention"):
        monkeypatch.setattr(f"seedwise.models.encoders.{module}.cpu_dropout_mask", constant_mask)
    monkeypatch.setattr(F, "dropout", scaled)
    plain = bench.network(plain=True)
    inputs = plain.collate(bench.data, np.arange(4), "exact")
    expected = theirs(**{key: torch.from_numpy(array) for key, array in inputs.items()}).logits
    torch.testing.assert_close(logits(network, bench.data), expected, atol=1e-5, rtol=0)
    assert not torch.allclose(logits(network.eval(), bench.data), expected, atol=1e-3)


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    ones = torch.ones(1001, 999)
    torch.manual_seed(0)
    first, second = kernels.dropout(ones, 0.1, True), kernels.dropout(ones, 0.1, True)
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(ones, 0.1, True), first)
    assert first.unique().tolist() == [0, pytest.approx(1 / 0.9)]
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)
    assert kernels.dropout(ones, 0.1, False) is ones


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs torch with oneDNN")
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(700, 512, 384), (96, 128, 512)])
def test_the_fast_linear_layer_equals_torchs(rows, inputs, outputs, monkeypatch):
    monkeypatch.setattr(kernels, "_ONEDNN_PAYS", True)
    torch.manual_seed(0)
    layer, x = kernels.Dense(inputs, outputs), torch.randn(rows, inputs, requires_grad=True)
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    results = []
    for y in (layer(x), F.linear(x, layer.weight, layer.bias)):
        results.append([y, *torch.autograd.grad(y.sin().sum(), [x, layer.weight, layer.bias])])
    assert "OneDnn" in results[0][0].grad_fn.name()
    torch.testing.assert_close(results[0], results[1], atol=1e-3, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), results[1][0], atol=1e-5, rtol=1e-5)
        fused = layer.with_activation(x, F.gelu)
    torch.testing.assert_close(fused, F.gelu(results[1][0]), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", ["bert", "deberta-v2:conv", "modernbert:mean"])
def test_rounding_up_the_number_of_tokens_changes_nothing(name, tmp_path, monkeypatch):
    bench = bench_for(name, tmp_path, AWKWARD, dropout=0.2)
    network, results, tokens = bench.network().train(), [], []
    for multiple in (1, 32):
        monkeypatch.setattr("seedwise.models.encoders.packed.ROW_MULTIPLE", multiple)
        tokens.append(len(network.collate(bench.data, np.arange(4), "exact")["ids"]))
        torch.manual_seed(0)
        y = logits(network, bench.data)
        results.append([y, *torch.autograd.grad(y.sum(), list(network.parameters()))])
    assert tokens[0] < tokens[1] and tokens[1] % 32 == 0
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_bf16_on_a_cpu_gives_nearly_the_gradients_of_float32_with_dropout(tmp_path):
    bench = bench_for("bert", tmp_path, AWKWARD, dropout=0.2)
    network, gradients = bench.network().train(), []
    for is_half in (False, True):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=is_half):
            y = network(CPU.batch(network.collate(bench.data, np.arange(4), "exact")))
        by_weight = torch.autograd.grad(y.sum(), list(network.parameters()))
        gradients.append(torch.cat([gradient.flatten() for gradient in by_weight]))
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.03 * gradients[0].norm()


def plain_flash(q, k, v, offsets, longest, rate, window):
    assert (
        offsets.dtype == torch.int32 and offsets[-1] == len(q) and offsets.diff().max() <= longest
    )
    parts = zip(
        *(t.transpose(0, 1).split(offsets.diff().tolist(), 1) for t in (q, k, v)), strict=True
    )
    places = torch.arange(longest)
    near = (places[:, None] - places).abs() <= (window or longest)
    mixed = [
        F.scaled_dot_product_attention(q, k, v, near[: q.shape[1], : q.shape[1]])
        for q, k, v in parts
    ]
    return torch.cat(mixed, 1).transpose(0, 1)


@pytest.mark.parametrize("flash", [False, True], ids=["padded", "flash-layout"])
@pytest.mark.parametrize("words", [5, 123], ids=["filler", "empty-filler"])
@pytest.mark.parametrize("name", ["bert", "deberta-v2:conv", "modernbert:mean"])
def test_the_filler_of_a_bucket_changes_nothing(name, flash, words, tmp_path, monkeypatch):
    pairs = [("the " * words, "poet left"), ("the " * 124, "cook")]
    bench = bench_for(name, tmp_path, pairs)
    network = bench.network().eval()
    expected = logits(network, bench.data)
    if flash:
        monkeypatch.setattr(attention, "flash", plain_flash)
        monkeypatch.setattr(attention, "flash_applies", lambda _: True)
    assert len(network.collate(bench.data, np.arange(2), "bucketed")["ids"]) == 256
    assert (len(bench.data.ids) == 256) == (words == 123)
    actual = logits(network, bench.data, layout="bucketed")
    torch.testing.assert_close(actual, expected)
    grads = [torch.autograd.grad(y.sum(), list(network.parameters())) for y in (actual, expected)]
    torch.testing.assert_close(*grads, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("kind", ["bert", "roberta", "deberta-v2"])
def test_an_nli_head_is_kept_and_reordered_by_name(kind, plain, tmp_path):
    start = tiny_checkpoint(tmp_path / "nli", kind, ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"])
    bench = Bench(tmp_path, pair_set(AWKWARD), {"pretrained": str(start)})
    inputs = AutoTokenizer.from_pretrained(start)(
        *map(list, zip(*AWKWARD, strict=True)), padding=True, return_tensors="pt"
    )
    expected = AutoModelForSequenceClassification.from_pretrained(start)(**inputs).logits
    actual = logits(bench.network(plain).eval(), bench.data)
    torch.testing.assert_close(actual, expected[:, [1, 2, 0]])


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("labels", [["LABEL_0", "LABEL_1", "LABEL_2"], ["a", "b"], None])
def test_any_other_head_is_drawn_from_the_head_seed(labels, plain, tmp_path):
    start = tiny_checkpoint(tmp_path / "other", "bert", labels)
    bench = Bench(tmp_path, pair_set(AWKWARD), {"pretrained": str(start)})
    one, again, other = (logits(bench.network(plain, s).eval(), bench.data) for s in (1, 1, 2))
    assert torch.equal(one, again)
    assert not torch.allclose(one, other)


@pytest.mark.parametrize("plain", [False, True])
def test_a_checkpoint_with_a_weight_missing_is_refused(plain, tmp_path):
    start = tiny_checkpoint(tmp_path / "start")
    weights = load_file(start / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(
        {k: v.clone() for k, v in weights.items()}, start / "model.safetensors", {"format": "pt"}
    )
    with pytest.raises(ModelError, match=r"layer\.1\.output\.dense\.weight"):
        Bench(tmp_path, pair_set(4), {"pretrained": str(start)}).network(plain)


def test_old_sharded_half_precision_checkpoints_load(tmp_path):
    start = tiny_checkpoint(tmp_path / "start")
    model = AutoModel.from_pretrained(start).half()
    model.save_pretrained(start)
    expected = Bench(tmp_path, pair_set(4), {"pretrained": str(start)})
    expected = logits(expected.network().eval(), expected.data)
    (start / "model.safetensors").unlink()
    model.save_pretrained(start, max_shard_size="20KB")
    shards = list(start.glob("model-*.safetensors"))
    for shard in shards:
        old = {
            key.replace("Norm.weight", "Norm.gamma").replace(
                "Norm.bias", "Norm.beta"
            ): value.clone()
            for key, value in load_file(shard).items()
        }
        save_file(old, shard)
    bench = Bench(tmp_path, pair_set(4), {"pretrained": str(start)})
    assert len(shards) > 1
    assert torch.equal(logits(bench.network().eval(), bench.data), expected)


def test_pairs_of_like_length_share_a_frame_on_a_cpu(tmp_path):
    pairs = [("the " * words, "poet") for words in (9, 200, 10, 60, 190, 11, 58, 12)]
    bench = bench_for("deberta-v2", tmp_path, pairs, max_length=256)
    network = bench.network().eval()
    batch = CPU.batch(network.collate(bench.data, np.arange(8), "exact"))
    groups = attention.PaddedAttention(batch, heads=12)._groups
    assert [group._shape[1:] for group in groups] == [(2, 204), (2, 64), (4, 16)]
    alone = torch.cat([logits(network, bench.data, [row]) for row in range(8)])
    torch.testing.assert_close(logits(network, bench.data), alone)


@pytest.mark.parametrize("name", ["distilbert", "electra", "deberta-v2", "modernbert:mean"])
def test_a_new_head_is_drawn_as_transformers_draws_it(name, tmp_path):
    start = tiny_checkpoint(tmp_path / "start", name, hidden_size=256, num_attention_heads=4)
    bench = Bench(tmp_path, pair_set(4), {"pretrained": str(start)})
    ours = load_file(bench.saved(bench.network()) / "model.safetensors")
    torch.manual_seed(0)
    theirs, loading = AutoModelForSequenceClassification.from_pretrained(
        start, num_labels=3, output_loading_info=True
    )
    assert len(loading["missing_keys"]) >= 4
    for key in loading["missing_keys"]:
        actual, expected = ours[key].numpy(), theirs.state_dict()[key].numpy()
        assert actual.std() == pytest.approx(expected.std(), rel=0.1), key
        assert actual.mean() == pytest.approx(expected.mean(), abs=0.02), key


def test_weights_of_another_shape_than_the_configurations_are_refused(tmp_path):
    start = tiny_checkpoint(tmp_path / "start")
    config = json.loads((start / "config.json").read_text())
    (start / "config.json").write_text(json.dumps(config | {"intermediate_size": 48}))
    with pytest.raises(ModelError, match=r"intermediate\.dense\.weight whose shape"):
        Bench(tmp_path, pair_set(4), {"pretrained": str(start)}).network()
