"""Decoders, whose tokenizers put nothing between a pair's texts."""

import numpy as np
import pytest
import torch
import transformers
from support.small_studies import answers, bert, frames, run, study, written

import seedwise
from seedwise.models.tokenize import subwords

PAIR = "a man is eating", "food is eaten"


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder, letters = tmp_path_factory.mktemp("gpt2"), [*map(chr, range(33, 127)), "Ġ"]
    vocabulary = {piece: i for i, piece in enumerate(["<|endoftext|>", *letters])}
    transformers.GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    names = dict(enumerate(["entailment", "neutral", "contradiction"]))
    sizes = {"vocab_size": len(vocabulary), "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(id2label=names, bos_token_id=0, eos_token_id=0, **sizes)
    torch.manual_seed(0)
    transformers.GPT2ForSequenceClassification(config).save_pretrained(folder)
    return folder


def as_read(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.decode(tokenizer(*PAIR)["input_ids"])


def test_training_puts_a_separator_between_them_and_the_saved_tokenizer_keeps_it(
    gpt2, tmp_path, caplog
):
    result = run(study({"gpt2": bert(gpt2, steps=3)}, seeds=1), tmp_path / "out")
    shipped, pairs = result.export(tmp_path / "shipped"), frames()["test"].head(3)
    assert as_read(shipped) == "a man is eating<|endoftext|>food is eaten"
    classify = transformers.pipeline("text-classification", model=str(shipped), top_k=None)
    texts = [{"text": row.premise, "text_pair": row.hypothesis} for row in pairs.itertuples()]
    expected = [{a["label"]: a["score"] for a in scores}["neutral"] for scores in classify(texts)]
    served = seedwise.load(shipped).predict(pairs)
    for predictions in (result.predictions(on="pairs").head(3), result.predict(pairs), served):
        np.testing.assert_allclose(predictions["p_neutral"], expected, atol=1e-5)
    assert "nothing between them" not in caplog.text


@pytest.mark.long
def test_runs_begun_without_one_keep_their_ids_and_new_seeds_match_them(gpt2, tmp_path, caplog):
    spec = study({"gpt2": bert(gpt2, steps=3)}, seeds=1)
    with pytest.MonkeyPatch.context() as patch:  # as releases without the separator trained
        patch.setattr(subwords, "tokenizer_lacking_separator", lambda *_: None)
        run(spec, tmp_path / "out")
        run(spec, tmp_path / "whole", seeds=2)
    before = written(tmp_path / "out")
    assert list(seedwise.dry_run(spec, tmp_path / "out")["state"]) == ["done"]
    run(spec, tmp_path / "out", seeds=2)
    assert before.items() < written(tmp_path / "out").items()
    assert answers(tmp_path / "out") == answers(tmp_path / "whole")
    assert "nothing between them" in caplog.text and "new folder with --out" in caplog.text
    fresh = set(seedwise.dry_run(spec, tmp_path / "new")["run"])
    assert fresh.isdisjoint(path.parent.name for path in before)


def test_a_published_decoder_is_scored_as_it_is_with_a_warning(gpt2, tmp_path, caplog):
    result = seedwise.Study(tmp_path / "out")
    result.evaluate(frames()["test"], checkpoint=gpt2, model="theirs", progress=False)
    assert "theirs gets the two texts with nothing between them" in caplog.text
    assert as_read(result.export(tmp_path / "shipped")) == "a man is eatingfood is eaten"
