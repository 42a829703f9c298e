"""`seedwise.load` answers as the study did, with every kind of export."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support.encoders import work_in_this_process
from support.exports import run_card
from support.small_studies import frames, run

import seedwise
from seedwise.store.manifest import MANIFEST

pytestmark = pytest.mark.long
EXPORTS = [
    ("pairs", "bert", "transformers"),
    ("pairs", "bert", "onnx-int8"),
    ("pairs", "windows", "transformers"),
    ("pairs", "windows", "onnx"),
    ("pairs", "lora", "transformers"),
    ("pairs", "tfidf", "transformers"),
    ("pairs", "blind", "transformers"),
    ("pairs", "vectors", "transformers"),
    ("pairs", "vectors", "onnx"),
    ("texts", "bert", "transformers"),
    ("texts", "bert", "onnx"),
    ("texts", "tfidf@texts@60", "transformers"),
    ("texts", "vectors", "transformers"),
    ("texts", "vectors", "onnx-int8"),
]
every_export = pytest.mark.parametrize(("study", "model", "kind"), EXPORTS)


def probabilities(frame, labels):
    return frame[[f"p_{label}" for label in labels]].to_numpy(float)


def texts_of(rows):
    if "text" in rows:
        return rows["text"].tolist()
    return list(zip(rows["premise"], rows["hypothesis"], strict=True))


def assert_same_answers(served, expected):
    pd.testing.assert_frame_equal(served, expected, check_exact=False, rtol=0, atol=1e-5)


@every_export
def test_an_export_gives_the_stored_probabilities_and_abstentions(
    study, model, kind, export, studies, rows
):
    loaded, results = seedwise.load(export(study, model, kind)), studies[study]
    served = loaded.predict(rows[study])
    name = model if kind == "transformers" else f"{model}-{kind}"
    for stored_as in {name} if kind == "onnx-int8" else {name, model}:
        stored = probabilities(results.predictions(model=stored_as, on=study), loaded.labels)
        np.testing.assert_allclose(probabilities(served, loaded.labels), stored, atol=1e-5)
    judged = results.threshold(model=name, on=study, coverage=0.5, per_seed=True).iloc[0]
    assert 0 < served["answered"].mean() == judged["coverage"] < 1
    assert (served["prediction"] == served["label"]).sum() / served["answered"].sum() == (
        pytest.approx(judged["accuracy"])
    )
    assert_same_answers(served, results.predict(rows[study], model=name, coverage=0.5))
    assert ("windows" in served and served["windows"].max() > 1) == (model == "windows")


@every_export
def test_the_card_shows_load_first_and_all_its_code_agrees(study, model, kind, export):
    out = export(study, model, kind)
    card, names = (out / "README.md").read_text(), run_card(out)
    assert card.split("```python\n")[1].startswith("import seedwise\n")
    assert "about half the time" in card and f"On {study}:test, the model answered" in card
    is_tfidf = json.loads((out / MANIFEST).read_text())["architecture"] == "tfidf"
    assert ("words of the training texts" in card) == is_tfidf == ("probabilities" not in names)
    if not is_tfidf:
        (answer,) = names["answers"].to_dict("records")
        for label, probability in names["probabilities"].items():
            assert probability == pytest.approx(answer[f"p_{label}"], abs=1e-5)
        assert names["is_answered"] == answer["answered"]


@pytest.mark.parametrize(("study", "model", "kind"), [EXPORTS[n] for n in (0, 1, 3, 5, 7, 13)])
def test_an_answer_depends_neither_on_other_rows_nor_on_other_threads(
    study, model, kind, export, rows
):
    texts = texts_of(rows[study])[:31]
    together = seedwise.load(export(study, model, kind)).predict(texts)
    loaded, interval = seedwise.load(export(study, model, kind)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # so that threads often interrupt each other
    try:
        with ThreadPoolExecutor(8) as threads:
            alone = list(threads.map(lambda text: loaded.predict([text]), texts * 2))
    finally:
        sys.setswitchinterval(interval)
    alone, twice = pd.concat(alone), pd.concat([together, together])
    assert alone["answered"].tolist() == twice["answered"].tolist()
    np.testing.assert_allclose(
        *(probabilities(f, loaded.labels) for f in (alone, twice)), atol=1e-6
    )


def test_a_temperature_and_a_recall_are_those_that_the_study_judged(export, studies, rows):
    goal = {"calibrate": True, "positive": "non-entailment", "recall": 0.7, "confidence": 0.8}
    out, results = export("pairs", "blind", **goal), studies["pairs"]
    loaded, manifest = seedwise.load(out), json.loads((out / MANIFEST).read_text())
    judged = results.threshold(model="blind", on="pairs", per_seed=True, **goal).iloc[0]
    assert (manifest["confidence"], manifest["threshold"]) == (0.8, judged["threshold"])
    assert abs(judged["temperature"] - 1) > 0.05
    served = loaded.predict(rows["pairs"])
    stored = probabilities(results.predictions(model="blind", on="pairs"), loaded.labels)
    scaled = special.softmax(np.log(stored) / judged["temperature"], axis=1)
    np.testing.assert_allclose(probabilities(served, loaded.labels), scaled, atol=1e-5)
    assert served["flagged"].mean() == judged["flagged"]
    assert_same_answers(served, results.predict(rows["pairs"], model="blind", **goal))
    card = (out / "README.md").read_text()
    assert f"had a recall of {judged['recall']:.1%}" in card and "with 80% confidence" in card
    assert "no seed was chosen" in card and "over all seeds" not in card


@pytest.mark.parametrize(("study", "model", "kind"), [EXPORTS[n] for n in (3, 5, 10, 11, 13)])
def test_blank_and_odd_rows_get_the_studys_answers(study, model, kind, export, studies):
    odd = ["", "  ", None, "total", "text", "cafe\u0301\r\n", "[SEP] </s>", "\0", "字" * 300]
    given = odd if study == "texts" else list(zip(odd, [*odd[1:], "a man"], strict=True))
    served = seedwise.load(export(study, model, kind)).predict(given)
    assert served["row"].tolist() == list(range(len(odd)))
    name = model if kind == "transformers" else f"{model}-{kind}"
    assert_same_answers(served, studies[study].predict(given, model=name, coverage=0.5))


def test_a_file_is_read_with_options_and_other_input_gets_advice(export, rows, tmp_path):
    loaded, texts = seedwise.load(export("texts", "tfidf@texts@60")), rows["texts"]["text"]
    pd.DataFrame({"body": texts, "other": texts}).to_csv(file := tmp_path / "new.csv", index=False)
    assert_same_answers(loaded.predict(file, options={"text": "body"}), loaded.predict(texts))
    with pytest.raises(seedwise.SeedwiseError, match="give it in a list"):
        loaded.predict("Where is my card?")
    with pytest.raises(seedwise.SeedwiseError, match="reads single texts, but these are pairs"):
        loaded.predict(("A dog runs.", "An animal moves."))


def test_tfidf_and_onnx_exports_import_neither_torch_nor_transformers(export, rows):
    outs = [export(*EXPORTS[n]) for n in (3, 8, 5)]
    script = """
import json, sys, seedwise
for folder in sys.argv[2:]:
    answers = seedwise.load(folder).predict(json.loads(sys.argv[1]))
    heavy = {"torch", "transformers", "sentence_transformers", "sklearn", "scipy.stats"}
    print(json.dumps([answers["p_neutral"].tolist(), sorted(heavy & {*sys.modules})]))
"""
    pairs = texts_of(rows["pairs"])[:3]
    printed = subprocess.check_output([sys.executable, "-c", script, json.dumps(pairs), *outs])
    answers, imported = zip(*map(json.loads, printed.splitlines()), strict=True)
    assert imported == ([], [], ["scipy.stats", "sklearn"])
    for out, found in zip(outs, answers, strict=True):
        assert found == pytest.approx(seedwise.load(out).predict(pairs)["p_neutral"].tolist())


@pytest.mark.parametrize(
    ("number", "package", "advice"),
    [(0, "torch", "--as onnx"), (1, "onnxruntime", "pip install onnxruntime")],
)
def test_a_missing_package_is_named(number, package, advice, export, monkeypatch):
    out = export(*EXPORTS[number])
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(seedwise.SeedwiseError, match=f"needs {package}.*{advice}"):
        seedwise.load(out)


def test_tokenizers_with_another_interface_is_refused(export, monkeypatch):
    out = export(*EXPORTS[1])
    monkeypatch.setattr("seedwise.serving.packages.version", lambda name: "1.0.1")
    with pytest.raises(seedwise.SeedwiseError, match="pip install 'tokenizers<1'"):
        seedwise.load(out)


@pytest.mark.parametrize("number", [1, 2])
def test_an_export_of_the_second_release_loads(number, export, rows, tmp_path):
    earlier = shutil.copytree(export(*EXPORTS[number]), tmp_path / "earlier")
    manifest = json.loads((earlier / MANIFEST).read_text())
    for key in ("architecture", "labels"):
        del manifest[key]
    (earlier / MANIFEST).write_text(json.dumps(manifest))
    now, then = (seedwise.load(out) for out in (export(*EXPORTS[number]), earlier))
    assert_same_answers(then.predict(rows["pairs"].head(12)), now.predict(rows["pairs"].head(12)))


def test_a_tokenizer_without_a_tokenizer_json_is_read_by_transformers(export, rows, tmp_path):
    out = shutil.copytree(export(*EXPORTS[1]), tmp_path / "out")
    expected = seedwise.load(out).predict(rows["pairs"])
    vocabulary = json.loads((out / "tokenizer.json").read_text())["model"]["vocab"]
    (out / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
    (out / "tokenizer.json").unlink()
    assert_same_answers(seedwise.load(out).predict(rows["pairs"]), expected)


def edited(name, change):
    def edit(folder):
        content = json.loads((folder / name).read_text())
        change(content)
        (folder / name).write_text(json.dumps(content))

    return edit


def setting(name, **values):
    return edited(name, lambda content: content.update(values))


def module(**values):
    return edited("encoder/modules.json", lambda modules: modules[1].update(values))


def linked(name):
    def link(folder):
        (folder / name).symlink_to((folder / name).rename(folder.with_name("elsewhere")))

    return link


def without_a_weight(folder):
    from safetensors.numpy import load_file, save

    weights = load_file(folder / "model.safetensors")
    del weights["classifier.bias"]
    (folder / "model.safetensors").write_bytes(save(weights))


BAD_FOLDERS = [
    (0, lambda folder: (folder / MANIFEST).unlink(), "has no seedwise.json"),
    (0, edited(MANIFEST, lambda manifest: manifest.pop("threshold")), "is damaged"),
    (0, setting(MANIFEST, architecture="later"), "Upgrade seedwise"),
    (0, linked("model.safetensors"), "cp -rL"),
    (0, lambda folder: (folder / "adapter_config.json").write_text("{}"), "not part of an export"),
    (0, lambda folder: (folder / "pytorch_model.bin").touch(), "not part of an export"),
    (0, setting("config.json", transformers_weights="other.bin"), "transformers_weights"),
    (0, setting("config.json", attn_implementation="some/kernel"), "attn_implementation"),
    (0, without_a_weight, "lacks the weights classifier.bias"),
    (1, lambda folder: (folder / "model.onnx").write_text("cut"), "Copy the whole folder"),
    (5, setting(MANIFEST, labels=["yes", "no"]), "one output for each label"),
    (7, module(type="mine.Pooling"), "only the plain layers"),
    (7, module(type="sentence_transformers.base.modules.module.torch"), "only the plain layers"),
    (7, module(path="../../elsewhere"), "outside the model's folder"),
    (7, linked("encoder/1_Pooling"), "cp -rL"),
    (7, setting("encoder/sentence_bert_config.json", tokenizer_name_or_path="x"), "name_or_path"),
    (7, lambda folder: shutil.rmtree(folder / "encoder"), "Copy the whole folder"),
]


@pytest.mark.parametrize(("number", "change", "said"), BAD_FOLDERS)
def test_a_damaged_folder_or_one_that_leads_elsewhere_is_refused(
    number, change, said, export, tmp_path
):
    change(out := shutil.copytree(export(*EXPORTS[number]), tmp_path / "out"))
    with pytest.raises(seedwise.SeedwiseError, match=said):
        seedwise.load(out)


def test_code_in_the_folder_is_not_run(export, tmp_path):
    out = shutil.copytree(export(*EXPORTS[0]), tmp_path / "out")
    (out / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = dict.fromkeys(["AutoConfig", "AutoModelForSequenceClassification"], "mine.Model")
    setting("config.json", auto_map=classes)(out)
    assert len(seedwise.load(out).predict(("A dog runs.", "It moves."))) == 1
    assert not (tmp_path / "ran").exists()


def test_a_study_folder_is_told_from_an_export(studies, export):
    with pytest.raises(seedwise.SeedwiseError, match=r"seedwise\.open"):
        seedwise.load(studies["pairs"].path)
    with pytest.raises(seedwise.SeedwiseError, match="in its study, with --model"):
        studies["pairs"].evaluate("pairs", checkpoint=export(*EXPORTS[5]))


@pytest.mark.parametrize("number", [5, 7, 8])
def test_a_linear_export_has_no_path_and_is_readable_like_any_file(number, export, studies):
    out, home = export(*EXPORTS[number]), studies["pairs"].path.parent
    files = [path for path in out.rglob("*") if path.is_file()]
    for private in (home, os.path.dirname(seedwise.__file__), sys.prefix):  # noqa: PTH120
        assert not [path for path in files if os.fsencode(private) in path.read_bytes()]
    assert len({path.stat().st_mode for path in files}) == 1


def test_an_onnx_encoder_is_a_model_of_the_study(export, studies, tmp_path, monkeypatch):
    work_in_this_process(monkeypatch)
    loaded = seedwise.load(export("pairs", "vectors", "onnx"))
    results = seedwise.open(shutil.copytree(studies["pairs"].path, tmp_path / "copy"))
    later = frames()["challenge"]
    results.evaluate(later, model="vectors-onnx", progress=False)
    stored = probabilities(results.predictions(model="vectors-onnx", on="data"), loaded.labels)
    np.testing.assert_allclose(
        probabilities(loaded.predict(later), loaded.labels), stored, atol=1e-6
    )
    with pytest.raises(seedwise.SeedwiseError, match="has no ONNX form"):
        results.export(tmp_path / "out", model="tfidf", as_="onnx")


@pytest.mark.parametrize("number", [1, 4, 8])
def test_a_models_size_in_cost_is_that_of_its_export(number, export, studies):
    out, (study, model, kind) = export(*EXPORTS[number]), EXPORTS[number]
    costs = studies[study].cost(on=study).set_index("model")
    row = costs.loc[model if kind == "transformers" else f"{model}-{kind}"]
    files = [path for path in out.rglob("*") if path.name not in ("README.md", MANIFEST)]
    assert row["size_mb"] == pytest.approx(sum(path.stat().st_size for path in files) / 1e6, 0.01)
    assert row["train_seconds"] == costs.loc[model, "train_seconds"] and row["ms_per_row"] > 0


def test_a_model_with_folds_is_exported_as_fitted_on_all_rows(rows, tmp_path, monkeypatch):
    work_in_this_process(monkeypatch)
    data = {"texts": {"file": rows["texts"], "folds": 2}}
    models = {"words": {"architecture": "tfidf", "inverse_regularization": 10}}
    results = run({"seeds": 2, "train": ["texts"], "data": data, "models": models}, tmp_path / "s")
    goal, new = {"coverage": 0.5, "confidence": 0.9}, frames()["challenge"]["premise"]
    out, expected = results.export(tmp_path / "out", **goal), results.predict(new, seed=0, **goal)
    assert_same_answers(seedwise.load(out).predict(new), expected)
    for said in ((out / "README.md").read_text(), " ".join(expected.attrs["notes"])):
        assert "the guarantee is only approximate" in said


def test_the_card_says_how_many_out_of_scope_rows_got_through(rows, tmp_path, monkeypatch):
    work_in_this_process(monkeypatch)
    texts = rows["texts"]
    others = pd.DataFrame({"text": [f"zebra number {n}" for n in range(20)], "label": "other"})
    validation, test = (pd.concat([texts[30 + n :: 2], others[n::2]]) for n in (0, 1))
    data = {"train": texts[:30], "validation": validation, "test": test, "out_of_scope": "other"}
    models = {"words": {"architecture": "tfidf", "inverse_regularization": 10}}
    results = run({"train": ["texts"], "data": {"texts": data}, "models": models}, tmp_path / "s")
    out = results.export(tmp_path / "out", coverage=0.8)
    share = seedwise.load(out).predict(others["text"][1::2])["answered"].mean()
    assert share == results.threshold(coverage=0.8)["out_of_scope_answered"].item()
    assert f"answered {share:.1%} of the out-of-scope rows" in (out / "README.md").read_text()
