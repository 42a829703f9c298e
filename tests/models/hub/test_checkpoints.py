"""Checkpoints as people publish them."""

import io
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file
from support.models import as_pickled, generated, tiny_checkpoint
from support.networks import LABELS, Bench, pair_set
from support.small_studies import answers, bert, frames, run, study

import seedwise
from seedwise.errors import ModelError
from seedwise.models.encoders.families import find_encoder_family
from seedwise.models.hub import checkpoints

DEBERTA = "cross-encoder/nli-deberta-v3-xsmall"


def find(folder):
    return checkpoints.find(str(folder), None, Path())


@pytest.fixture
def whole(tmp_path, monkeypatch):
    monkeypatch.setenv("SEEDWISE_CACHE", str(tmp_path / "cache"))
    return tiny_checkpoint(tmp_path / "whole", labels=LABELS)


def test_pickled_weights_train_as_safetensors_do_and_leave_no_pickle(whole, tmp_path):
    pickled = as_pickled(shutil.copytree(whole, tmp_path / "pickled"))
    before = sorted(pickled.iterdir())
    result = run(study({"a": bert(whole), "b": bert(pickled)}, seeds=1), tmp_path / "out")
    assert list(answers(result.path, model="a").values()) == list(
        answers(result.path, model="b").values()
    )
    assert sorted(pickled.iterdir()) == before
    result.evaluate(frames()["test"], checkpoint=pickled, progress=False)
    shipped = result.export(tmp_path / "shipped", model="pickled")
    assert not [*result.path.rglob("*.bin"), *shipped.glob("*.bin")]
    torch.testing.assert_close(*(load_file(f / "model.safetensors") for f in (whole, shipped)))


@pytest.mark.parametrize("form", ["shards", "before zip", "tied and strided"])
def test_every_form_of_pickled_weights_converts_exactly(form, whole):
    expected = load_file(whole / "model.safetensors")
    (whole / "model.safetensors").unlink()
    if form == "tied and strided":
        expected["tied"] = expected["classifier.weight"]
        expected["strided"] = expected["classifier.weight"].T
    if form == "shards":
        for number in (1, 2):
            part = dict(list(expected.items())[number - 1 :: 2])
            torch.save(part, whole / f"pytorch_model-0000{number}-of-00002.bin")
    else:
        zipped = form != "before zip"
        torch.save(expected, whole / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    (converted,) = find(whole).weight_files
    torch.testing.assert_close(load_file(converted), expected, atol=0, rtol=0)


def test_the_conversion_is_made_once_by_the_umask_and_again_if_it_is_damaged(whole, caplog):
    caplog.set_level("INFO")
    earlier = os.umask(0o002)
    try:
        first = find(as_pickled(whole))
    finally:
        os.umask(earlier)
    (converted,) = first.weight_files
    assert converted.stat().st_mode & 0o777 == 0o664
    assert find(whole).weight_files == [converted] and caplog.text.count("Converting") == 1
    converted.write_bytes(converted.read_bytes()[:-9])
    assert (find(whole).shapes, find(whole).fingerprint) == (first.shapes, first.fingerprint)


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "save", [torch.save, lambda value, to: to.write_bytes(pickle.dumps(value))]
)
def test_what_the_safe_loader_rejects_is_refused_and_never_run(save, whole, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    save({"weight": Touching(tmp_path / "ran")}, as_pickled(whole) / "pytorch_model.bin")
    with pytest.raises(ModelError, match="refused by torch's weights-only loader"):
        find(whole)
    assert not (tmp_path / "ran").exists() and not list(tmp_path.glob("cache/**/*.safetensors"))


@pytest.mark.parametrize("content", ["cut short", "git-lfs", "a list"])
def test_a_damaged_pickle_is_named(content, whole):
    path = as_pickled(whole) / "pytorch_model.bin"
    if content == "a list":
        torch.save([torch.ones(2)], path)
    else:
        lfs = b"version https://git-lfs.github.com/spec/v1\n"
        path.write_bytes(lfs if content == "git-lfs" else path.read_bytes()[:5000])
    with pytest.raises(ModelError, match=r"pytorch_model\.bin .*damaged"):
        find(whole)


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (
            ["adapter_config.json", "adapter_model.safetensors"],
            "",
            "PEFT adapter.*merge_and_unload",
        ),
        (["model.onnx"], "model.onnx", "ONNX model.*seedwise import"),
        (["config.json", "model.onnx"], "", "ONNX model"),
        (["config.json", "model.safetensors"], "model.safetensors", "is a file.*folder"),
        (["config.json", "tf_model.h5"], "", "neither model.safetensors nor pytorch_model.bin"),
    ],
)
def test_other_things_than_checkpoints_are_called_what_they_are(files, given, message, tmp_path):
    for name in files:
        (tmp_path / name).write_text("{}")
    with pytest.raises(ModelError, match=message):
        find(tmp_path / given)


def test_heads_too_wide_for_flash_attention_are_left_to_transformers(whole):
    config = json.loads((whole / "config.json").read_text()) | {"num_attention_heads": 1}
    assert [bool(find_encoder_family(config | {"hidden_size": n})) for n in (256, 264)] == [
        True,
        False,
    ]


def with_only_spm(folder, texts):
    """A small DeBERTa laid out as microsoft/deberta-v3-base is."""
    model = io.BytesIO()
    pieces = {
        "pad_piece": "[PAD]",
        "bos_piece": "[CLS]",
        "eos_piece": "[SEP]",
        "unk_piece": "[UNK]",
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        vocab_size=1000,
        hard_vocab_limit=False,
        minloglevel=2,
        **{"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3} | pieces,
    )
    as_pickled(tiny_checkpoint(folder, "deberta-v2", vocab_size=1010))
    (folder / "tokenizer.json").unlink()
    (folder / "spm.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    return folder


def test_a_tokenizer_with_only_spm_model_gives_sentencepieces_ids(tmp_path):
    folder, pairs = with_only_spm(tmp_path / "spm", generated()["train"]["premise"]), pair_set(20)
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spm.model")).encode
    texts = zip(pairs.rows["premise"], pairs.rows["hypothesis"], strict=True)
    expected = [n for first, second in texts for n in [1, *pieces(first), 2, *pieces(second), 2]]
    assert Bench(tmp_path, pairs, {"pretrained": str(folder)}).data.ids.tolist() == expected


@pytest.mark.long
def test_a_checkpoint_with_only_spm_model_trains_on_sick(local_sets, tmp_path):
    folder = with_only_spm(tmp_path / "spm", seedwise.data_show("sick:train")["premise"])
    spec = {"seeds": 1, "train": ["sick"], "models": {"spm": bert(folder, batch_size=32)}}
    result = run(spec, tmp_path / "out")
    assert result.scores()["mean"][0] > 0.6  # always answering neutral gives 0.567
    stored = result.predictions(on="sick").head(5)
    pairs = seedwise.data_show("sick").head(5)[["premise", "hypothesis"]]
    np.testing.assert_allclose(result.predict(pairs)["p_neutral"], stored["p_neutral"], atol=1e-5)


@pytest.mark.long
def test_a_real_deberta_v3_trains_on_sick_from_a_bare_encoder_in_a_pickle(local_sets, tmp_path):
    encoder, folder = transformers.AutoModel.from_pretrained(DEBERTA), tmp_path / "bare"
    encoder.config.id2label, encoder.config.label2id = {0: "LABEL_0", 1: "LABEL_1"}, None
    encoder.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(DEBERTA).save_pretrained(folder)
    recipe = {"learning_rate": 1e-4, "steps": 40, "batch_size": 8}
    model = {"pretrained": str(as_pickled(folder)), **recipe}
    spec = {"seeds": 1, "train": ["sick"], "evaluate_rows": 400, "models": {"deberta": model}}
    assert run(spec, tmp_path / "out").scores()["mean"][0] > 0.8
