"""Recent families of language models, each a tiny random checkpoint, against plain transformers."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.language_models import (
    ANSWERS,
    FAMILIES,
    GPT_OSS_SHARDS,
    QWEN3_5_SHARDS,
    TEMPLATE,
    in_shards,
    plain_scores,
    prompting_of,
    tiny_language_model,
    tuned_scores,
)
from support.marks import long_except
from support.small_studies import bert, frames, run, study

from seedwise.errors import ModelError
from seedwise.models.hub import checkpoints
from seedwise.spec.recipe import complete
from seedwise.store.folder import Folder
from seedwise.training import engine

PAIRS = [("A man walks his dog.", "He is out."), ("No.", "Yes."), ("Two cats sleep.", "It naps.")]
TEXTS = [f"Given: {premise}\nThen: {hypothesis}\nSo:" for premise, hypothesis in PAIRS]
SPACED = [f" {answer}" for answer in ANSWERS.values()]
INDEX = "model.safetensors.index.json"


@pytest.mark.parametrize("family", long_except(["qwen3_5", "gpt_neo", "llava"], FAMILIES))
def test_each_family_scores_as_transformers_does_and_shares_its_prefix(family, tmp_path):
    folder = tiny_language_model(tmp_path, family)
    expected = plain_scores(folder, TEXTS, SPACED)
    scores, taken = tuned_scores(folder, prompting_of(), PAIRS)
    assert np.ptp(expected, axis=0).min() > 0.003  # or the pairs would not matter
    assert scores == pytest.approx(expected, abs=1e-4)
    assert taken.path == ("plain" if family == "jamba" else "shared-prefix"), taken.reason


def test_a_chat_template_that_is_stored_for_the_processor_is_used(tmp_path):
    usual = tiny_language_model(tmp_path / "a", "mistral3")
    folder = tiny_language_model(tmp_path / "b", "mistral3", template=None)
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    assert checkpoints.find(str(folder), None, Path()).chat_template == TEMPLATE
    scores = [tuned_scores(path, prompting_of(chat=True), PAIRS)[0] for path in (usual, folder)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize(
    ("family", "names"), [("qwen3_5", QWEN3_5_SHARDS), ("gpt_oss", GPT_OSS_SHARDS)]
)
def test_weight_files_are_those_that_the_index_lists(family, names, tmp_path):
    whole = checkpoints.find(str(tiny_language_model(tmp_path / "a", family)), None, Path())
    folder = in_shards(tiny_language_model(tmp_path / "b", family), names)
    (folder / "model-00009-of-00009.safetensors").write_text("left by an earlier save")
    sharded = checkpoints.find(str(folder), None, Path())
    assert (sharded.shapes, sharded.layers) == (whole.shapes, 2)
    scores, _ = tuned_scores(sharded.weights_folder, prompting_of(), PAIRS[:1])
    assert scores == pytest.approx(plain_scores(whole.folder, TEXTS[:1], SPACED), abs=1e-4)
    (folder / names.format(1)).unlink()
    with pytest.raises(ModelError, match=f"lacks the weight files {names.format(1)}"):
        checkpoints.find(str(folder), None, Path())


def test_an_index_cannot_lead_outside_its_folder_or_to_a_pickle(tmp_path):
    outside = tiny_language_model(tmp_path / "other") / "model.safetensors"
    folder = in_shards(tiny_language_model(tmp_path / "model"), QWEN3_5_SHARDS)
    for name in ("../other/model.safetensors", str(outside), "..\\a.safetensors", "a.bin", 3):
        (folder / INDEX).write_text(json.dumps({"weight_map": {"lm_head.weight": name}}))
        with pytest.raises(ModelError, match="not a safetensors file in the same folder"):
            checkpoints.find(str(folder), None, Path())
    (folder / INDEX).write_text("[]")
    with pytest.raises(ModelError, match=f"{INDEX} is damaged"):
        checkpoints.find(str(folder), None, Path())


def fine_tuned(folder, out, **settings):
    model = bert(folder, epochs=1, train_rows=32) | settings
    compute = {"side_by_side": 1, "device": "cpu"}
    return run(study({"model": model}, seeds=1, evaluate=[], compute=compute), out)


@pytest.mark.long
def test_qwen3_5_is_fine_tuned_and_its_padding_does_not_change_an_answer(tmp_path):
    text_config = FAMILIES["qwen3_5"]["text_config"] | {"pad_token_id": None}
    folder = tiny_language_model(tmp_path / "model", "qwen3_5", text_config=text_config)
    assert not fine_tuned(in_shards(folder, QWEN3_5_SHARDS), tmp_path / "out").problems
    (path,) = (tmp_path / "out" / "runs").iterdir()
    trained = Folder(tmp_path / "out").run(path.name)
    stored = [trained.predictions(on, True).probabilities for on in trained.evaluated()]
    (on_test,) = [table for table in stored if len(table) == len(frames()["test"])]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(trained.weights)
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained.weights)
    rows = frames()["test"].head(8)
    for row, pair in enumerate(zip(rows["premise"], rows["hypothesis"], strict=True)):
        logits = model(**tokenizer(*pair, return_tensors="pt")).logits[0].detach()
        assert on_test[row] == pytest.approx(logits.softmax(0).numpy(), abs=1e-4)


@pytest.mark.long
def test_a_run_that_overflows_fp16_names_float32_which_then_trains(tmp_path, caplog):
    caplog.set_level("INFO", "seedwise")
    file = tiny_language_model(tmp_path / "model", "llama") / "model.safetensors"
    weights = {k: v.clone() * (1e6 if "down_proj" in k else 1) for k, v in load_file(file).items()}
    save_file(weights, file, {"format": "pt"})
    overflowed = fine_tuned(file.parent, tmp_path / "out", precision="fp16")
    (problem,) = overflowed.problems
    assert "diverged" in problem and 'precision = "float32"' in problem
    assert 'precision = "float32"' in overflowed.scores()["note"][0]
    assert 'precision = "float32"' in caplog.text
    assert not fine_tuned(file.parent, tmp_path / "out", precision="float32").problems


@pytest.mark.parametrize(
    ("chip", "capability", "precision"),
    [
        ("gfx90a:sramecc+:xnack-", (9, 0), "bf16"),  # MI250
        ("gfx908", (9, 0), "bf16"),  # MI100
        ("gfx1100", (11, 0), "bf16"),  # RX 7900
        ("gfx1030", (10, 3), "fp16"),  # RX 6800
        ("gfx906", (9, 0), "fp16"),  # MI50
        (None, (7, 5), "fp16"),  # T4
        (None, (8, 0), "bf16"),  # A100
    ],
)
def test_automatic_precision_is_bf16_where_the_card_has_it(
    chip, capability, precision, monkeypatch
):
    """AMD's chips: github.com/unslothai/unsloth/pull/7682 and github.com/ROCm/Tensile/pull/669."""
    monkeypatch.setattr(torch.version, "hip", chip and "6.4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    card = SimpleNamespace(gcnArchName=chip)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    device, recipe = torch.device("cuda:0"), complete({"pretrained": "t5"})
    path, chosen = engine.path_and_precision(recipe, engine.device_kind(device), tuned=True)
    assert (chosen, engine.has_bf16(device)) == (precision, precision == "bf16")
    assert path == "plain" or not chip
