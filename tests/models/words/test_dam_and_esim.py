import numpy as np
import pytest
import torch
from support.networks import Bench, finish, logits, pair_set
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seedwise.models.tokenize.words import SPECIAL, UNKNOWN, Vocabulary
from seedwise.models.words.lstm import BiLstm

MODELS = {
    "dam": {"architecture": "dam"},
    "dam-intra": {"architecture": "dam", "intra_attention": True},
    "esim": {"architecture": "esim"},
}
SMALL = {"embedding_size": 12, "hidden_size": 16}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.mark.parametrize(
    ("name", "published"), [("dam", 382_000), ("dam-intra", 582_000), ("esim", 4_300_000)]
)
def test_sizes_are_those_of_the_papers(name, published, tmp_path):
    total, embeddings = Bench(tmp_path, pair_set(5), MODELS[name]).network().size()
    assert total - embeddings == pytest.approx(published, rel=0.01)


@each_model
@pytest.mark.parametrize("layout", ["exact", "bucketed"])
def test_a_pair_scores_the_same_alone_and_beside_a_far_longer_one(model, layout, tmp_path):
    pairs = [("the poet left", "a cook"), ("the tall baker " * 30, "nobody left " * 20)]
    bench = Bench(tmp_path, pair_set(pairs), model | SMALL)
    network = bench.network().eval()
    for weight in network.parameters():  # zero biases would hide padding that leaks in
        weight.data += 0.1 * torch.randn_like(weight)
    beside = logits(network, bench.data, layout=layout)[0]
    torch.testing.assert_close(logits(network, bench.data, [0])[0], beside)


@each_model
def test_empty_and_unknown_sentences_give_finite_scores_and_gradients(model, tmp_path):
    bench = Bench(tmp_path, pair_set(9), model | SMALL)
    (odd,) = bench.tokenizer.encode(
        [pair_set([("", ""), ("xyzzy plugh", "frob"), ("", "the the")])]
    )
    network = bench.network()
    actual = logits(network, odd)
    actual.sum().backward()
    assert actual.isfinite().all()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert odd.unknown_words == 3 / 5


def test_the_mirrored_lstm_equals_torchs_bidirectional_one():
    ours, theirs = BiLstm(5, 7), nn.LSTM(5, 7, batch_first=True, bidirectional=True)
    back = {f"{name}_reverse": weight for name, weight in ours.back.state_dict().items()}
    theirs.load_state_dict(ours.ahead.state_dict() | back)
    x, lengths = torch.randn(3, 6, 5), torch.tensor([6, 1, 4])
    mask = torch.arange(6) < lengths[:, None]
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    expected = pad_packed_sequence(theirs(packed)[0], batch_first=True)[0]
    torch.testing.assert_close(ours(x, mask) * mask[..., None], expected)


@pytest.mark.parametrize("on_cpu", [True, False], ids=["packed", "as-on-a-gpu"])
def test_the_tuned_esim_has_the_plain_ones_logits_and_gradients(on_cpu, tmp_path, monkeypatch):
    pairs = [("the poet", "a cook left the poet"), ("", "the"), ("the tall baker " * 4, "nobody")]
    bench, results = Bench(tmp_path, pair_set(pairs), MODELS["esim"] | SMALL), []
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu, raising=False)
    for plain in (False, True):
        network = bench.network(plain).eval()
        torch.manual_seed(0)
        for weight in network.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        actual = logits(network, bench.data)
        results.append(
            [actual, *torch.autograd.grad(actual.sin().sum(), list(network.parameters()))]
        )
        assert (type(network.encode) is BiLstm) == plain
    torch.testing.assert_close(*results)


@each_model
def test_a_bucketed_batch_has_the_plain_networks_logits_and_gradients(model, tmp_path):
    """With many lengths, ESIM's lanes hold from one to several sentences, and some are full."""
    words = ("the tall baker left a poet and nobody saw the cook " * 3).split()
    lengths = [[31, 15], [15, 0], *np.random.default_rng(0).integers(20, size=(18, 2))]
    pairs = [(" ".join(words[:a]), " ".join(words[b : 2 * b])) for a, b in lengths]
    bench, results = Bench(tmp_path, pair_set(pairs), model | SMALL), []
    for plain, layout in ((False, "bucketed"), (True, "exact")):
        network = bench.network(plain).eval()
        torch.manual_seed(0)
        for weight in network.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        actual = logits(network, bench.data, layout=layout)
        weights = list(network.parameters())
        results.append([actual, *torch.autograd.grad(actual.sin().sum(), weights)])
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() < 1e-4 * expected.norm()


def test_dam_equals_the_papers_equations_written_out(tmp_path):
    bench = Bench(tmp_path, pair_set([("the poet left early", "a cook")]), MODELS["dam"] | SMALL)
    dam = bench.network().eval()

    def feed(layers, x):
        return layers[1](layers[0](x).relu()).relu()

    a, b = (
        [dam.project(dam.words[i] / dam.words[i].norm()) for i in bench.data.ids[side]]
        for side in (bench.data.segments == 0, bench.data.segments == 1)
    )
    sums = []
    for this, other in ((a, b), (b, a)):
        total = 0
        for word in this:
            weights = [(feed(dam.align, word) @ feed(dam.align, x)).exp() for x in other]
            aligned = sum(w * x for w, x in zip(weights, other, strict=True)) / sum(weights)
            total = total + feed(dam.compare, torch.cat([word, aligned]))
        sums.append(total)
    expected = dam.head(feed(dam.aggregate, torch.cat(sums)))
    torch.testing.assert_close(logits(dam, bench.data)[0], expected)


@pytest.fixture
def glove(tmp_path):
    words = ["the", "poet", "left", "cook", "bard", "stone"]
    table = np.random.default_rng(0).normal(size=(len(words), 4)).round(3)
    table[4] = table[1]  # "bard" means "poet"
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, table, strict=True)]
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    return str(tmp_path / "vectors.txt")


@each_model
def test_a_word_first_met_in_evaluation_gets_its_vector(model, glove, tmp_path):
    settings = model | {"vectors": glove, "hidden_size": 16}
    bench = Bench(tmp_path, pair_set([("the poet left", "the cook")]), settings)
    words = ["poet", "bard", "stone", "xyzzy"]
    (data,) = bench.tokenizer.encode(
        [pair_set([(f"The {word} left", "the cook") for word in words])]
    )
    poet, bard, stone, unknown = logits(bench.network().eval(), data)
    torch.testing.assert_close(poet, bard)
    assert not torch.allclose(poet, stone) and not torch.allclose(stone, unknown)
    assert (data.ids == UNKNOWN).sum() == 1


@pytest.mark.parametrize("trained", [False, True])
def test_vectors_are_frozen_or_trained_as_asked(trained, glove, tmp_path):
    settings = {"architecture": "dam", "vectors": glove, "train_embeddings": trained, "steps": 3}
    bench = Bench(tmp_path, pair_set(20), settings)
    network = bench.network()
    before = network.words.detach().clone()
    finish(bench.training(network))
    assert torch.equal(network.words, before) != trained
    the = SPECIAL + Vocabulary.read(bench.tokenizer_folder).words.index("the")
    assert before[the].tolist() == pytest.approx([0.126, -0.132, 0.64, 0.105])


def test_words_are_split_as_glove_has_them(tmp_path):
    pairs = pair_set([("He didn’t pay Zoë's 3,500.50!", "I CAN'T")])
    words = Vocabulary.read(Bench(tmp_path, pairs, MODELS["dam"]).tokenizer_folder).words
    assert words == ["he", "did", "n't", "pay", "zoë", "'s", "3,500.50", "!", "i", "ca"]
