"""`embeddings` through the product, against sentence-transformers and plain scikit-learn."""

import json
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from support.encoders import (
    probabilities,
    records,
    report_text,
    run_on,
    tiny_encoder,
    work_in_this_process,
)
from support.models import as_pickled
from support.small_studies import DAM, frames, run, study

import seedwise
from seedwise.errors import ModelError
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoders") / "tiny", max_length=8)


@pytest.fixture(autouse=True)
def embedded(monkeypatch):
    """Every text that an encoder is given."""
    from seedwise.models.sentence_encoder import SentenceEncoder

    work_in_this_process(monkeypatch)
    texts, embed = [], SentenceEncoder.embed
    monkeypatch.setattr(SentenceEncoder, "embed", lambda e, new: texts.extend(new) or embed(e, new))
    return texts


def embeddings(folder, **keys):
    return {"architecture": "embeddings", "pretrained": str(folder)} | keys


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def test_probabilities_equal_the_libraries_and_the_methods_text_is_true(encoder, tmp_path):
    from sentence_transformers import SentenceTransformer

    train, test, plain_encoder = (
        frames()["train"],
        frames()["test"],
        SentenceTransformer(str(encoder)),
    )
    alone = embeddings(encoder, hypothesis_only=True, prefix="", inverse_regularization=30)
    result = run_on(tmp_path / "out", train, test, pairs=embeddings(encoder), alone=alone)

    def pair_features(rows):
        texts = (list(rows[name]) for name in ("premise", "hypothesis"))
        u, v = (plain_encoder.encode(part, normalize_embeddings=True) for part in texts)
        return np.hstack([u, v, abs(u - v), u * v])

    def hypothesis_features(rows):
        return plain_encoder.encode(list(rows["hypothesis"]), prompt="", normalize_embeddings=True)

    for model, features in (("pairs", pair_features), ("alone", hypothesis_features)):
        c = result.status(model=model)["c"].item()
        plain = LogisticRegression(C=c, solver="newton-cholesky", tol=1e-12)
        expected = plain.fit(features(train).astype(float), train["label"]).predict_proba(
            features(test)
        )
        np.testing.assert_allclose(
            probabilities(result, model, plain.classes_), expected, atol=1e-4
        )

    def length(text):
        return len(plain_encoder.tokenizer(f"the {text}")["input_ids"])

    is_long = train[["premise", "hypothesis"]].map(length).max(axis=1) > 8
    assert 0 < records(result, "pairs")[0].truncated == is_long.sum()
    text = report_text(result, tmp_path)
    assert "on the frozen embeddings of" in text and "fine-tuned" not in text
    assert 'the prefix "the "' in text and "at most 8 tokens per text" in text and "Reimers" in text
    assert "The length limit truncated" in text and str(encoder) not in text


def test_each_text_is_embedded_once_and_the_cache_changes_no_result(encoder, embedded, tmp_path):
    rows = frames()["train"].head(90)
    sized, whole = embeddings(encoder, train_rows=[30, 60]), embeddings(encoder)
    spec = study({"sized": sized}, data={"pairs": {"file": rows, "folds": 2}})
    assert not run(spec, tmp_path / "out").problems
    models = {"sized": sized, "whole": whole, "dam": DAM | {"steps": 3, "bias": "whole"}}
    result = run(spec | {"models": models}, tmp_path / "out")
    texts = {t for part in (rows, frames()["challenge"]) for t in (*part.premise, *part.hypothesis)}
    assert not result.problems and sorted(embedded) == sorted(texts)
    assert all(record.embedding.seconds > 0 for record in records(result, "whole"))

    fresh = run(spec | {"models": {"whole": whole}}, tmp_path / "fresh")
    classes = sorted(set(rows["label"]))
    found, expected = (probabilities(r, "whole", classes, on="challenge") for r in (result, fresh))
    np.testing.assert_allclose(found, expected, atol=1e-4)

    seedwise.folder_pack(result.path, out=tmp_path / "pack")
    assert not list((tmp_path / "pack").rglob("*.safetensors"))
    assert list(Folder(result.path).cache.glob("embeddings-*"))
    seedwise.folder_clean(result.path, yes=True)
    assert not list(Folder(result.path).cache.glob("embeddings-*"))


@pytest.mark.parametrize(
    "file, change",
    [
        ("1_Pooling/config.json", lambda config: config.update(pooling_mode="mean")),
        ("config_sentence_transformers.json", lambda config: config["prompts"].update(usual="a ")),
    ],
)
def test_later_commands_find_the_encoder_and_refuse_a_changed_one(
    encoder, file, change, tmp_path, monkeypatch
):
    folder = shutil.copytree(encoder, tmp_path / "home" / "encoder")
    monkeypatch.chdir(folder.parent)
    spec = study({"vectors": embeddings("encoder")})
    result, classes = run(spec, tmp_path / "out"), sorted(set(frames()["train"]["label"]))
    monkeypatch.chdir(result.path)
    predicted = result.predict("challenge")[[f"p_{name}" for name in classes]]
    stored = probabilities(result, "vectors", classes, on="challenge")
    np.testing.assert_allclose(predicted, stored, atol=1e-4)
    assert len(result.evaluate(frames()["train"].head(9), progress=False)) and not result.problems

    edit_json(folder / file, change)
    with pytest.raises(ModelError, match="has changed since"):
        result.predict("challenge")
    monkeypatch.chdir(folder.parent)
    assert seedwise.dry_run(spec, result.path)["state"].tolist() == ["train"]


def test_pickled_weights_give_the_same_result(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "pickled")
    as_pickled(folder), as_pickled(folder / "2_Dense")
    train, test = frames()["train"].head(60), frames()["test"]
    result = run_on(tmp_path / "out", train, test, a=embeddings(encoder), b=embeddings(folder))
    found, expected = (probabilities(result, model, sorted(set(test["label"]))) for model in "ab")
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda modules: modules[1].update(type="custom.Pooling"), "runs no code"),
        (lambda modules: modules[1].update(path="../elsewhere"), "outside the model's folder"),
        (lambda modules: modules[1].update(path="absent"), "lacks the folder absent"),
    ],
)
def test_an_unusable_encoder_is_refused_before_any_work(encoder, change, message, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    edit_json(folder / "modules.json", change)
    with pytest.raises(ModelError, match=rf"models\.vectors.*{message}"):
        run(study({"vectors": embeddings(folder)}), tmp_path / "out")
    assert not list(tmp_path.glob("out/runs/*"))


def test_a_missing_extra_is_named_before_the_download(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ModelError, match=r"pip install .seedwise\[embeddings\]"):
        run(study({"vectors": embeddings(tmp_path / "absent")}), tmp_path / "out")


def test_e5_gets_its_prefix_and_a_plain_checkpoint_a_warning(tiny_bert, tmp_path, caplog):
    folder = shutil.copytree(tiny_bert, tmp_path / "e5-small-v2")
    train, test = frames()["train"].head(30), frames()["test"].head(9)
    result = run_on(
        tmp_path / "out", train, test, e5=embeddings(folder), bert=embeddings(tiny_bert)
    )
    assert [records(result, name)[0].settings["prefix"] for name in ("e5", "bert")] == [
        "query: ",
        "",
    ]
    assert "has no modules.json" in caplog.text


def test_two_workers_share_the_embeddings_without_the_network(encoder, tmp_path, monkeypatch):
    monkeypatch.undo()  # real workers
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    models = {"vectors": embeddings(encoder, train_rows=[40, 80])}
    result = run(study(models, compute={"side_by_side": 2}), tmp_path)
    assert not result.problems and len(records(result, "vectors")) == 4
    files = Folder(result.path).cache.glob("embeddings-*/*.safetensors")
    keys = [key.tobytes() for path in files for key in load_file(path)["keys"]]
    assert len(keys) == len(set(keys)) > 100


@pytest.mark.slow
def test_banking77_reaches_92_and_a_half_percent(local_sets, tmp_path):
    model = embeddings("sentence-transformers/all-MiniLM-L6-v2")
    result = run({"train": ["banking77"], "models": {"vectors": model}}, tmp_path)
    assert result.scores()["mean"].item() >= 0.925
