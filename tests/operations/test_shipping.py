"""Exports with a temperature, a threshold and as ONNX, opened without seedwise."""

import json
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from support.cli import seedwise as command
from support.exports import run_card
from support.models import SMALL_BERT, generated
from support.small_studies import bert, frames, run, study
from support.studies import only

import seedwise
from seedwise.data.library import load_source
from seedwise.labels import THREE_WAY
from seedwise.models.exported import to_onnx

COLUMNS = [f"p_{label}" for label in THREE_WAY]
GOAL = {"positive": "non-entailment", "recall": 0.8}
MODEL = bert(SMALL_BERT, learning_rate=3e-4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("shipping") / "study"
    assert run(study({"m": MODEL}, evaluate=[]), out).problems == []
    return out


@pytest.fixture
def results(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(to_onnx, "_SECONDS", 0)
    return seedwise.open(shutil.copytree(folder, tmp_path / "copy"))


def plain_onnx(folder, rows, size):
    """Padded batches of this size, with nothing but onnxruntime and the folder's tokenizer."""
    import onnxruntime
    from transformers import AutoConfig, AutoTokenizer

    tokenizer, found = AutoTokenizer.from_pretrained(folder), []
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for at in range(0, len(rows), size):
        texts = (rows[name][at : at + size].tolist() for name in ("premise", "hypothesis"))
        tokens = tokenizer(*texts, padding=True, truncation=True, return_tensors="np")
        found.append(session.run(None, dict(tokens))[0])
    order = [AutoConfig.from_pretrained(folder).label2id[label] for label in THREE_WAY]
    return special.softmax(np.concatenate(found), axis=1)[:, order]


def test_predict_and_export_carry_the_rule_that_threshold_judged(results, tmp_path):
    judged = results.threshold(calibrate=True, per_seed=True, **GOAL).iloc[1]
    found = results.predict(frames()["test"], seed=1, calibrate=True, **GOAL)
    assert found["flagged"].mean() == judged["flagged"]
    assert found["flagged"][found["label"] != "entailment"].mean() == judged["recall"]
    assert ((found["prediction"] != "entailment") == found["flagged"]).all()
    raw = results.predictions(seed=1)[COLUMNS].to_numpy(float)
    scaled = special.softmax(np.log(raw) / judged["temperature"], axis=1)
    assert abs(judged["temperature"] - 1) > 0.05
    np.testing.assert_allclose(found[COLUMNS], scaled, atol=1e-5)

    out = results.export(tmp_path / "out", seed=1, calibrate=True, **GOAL)
    rule, names = json.loads((out / "seedwise.json").read_text()), run_card(out)
    assert (rule["threshold"], rule["temperature_applied"]) == tuple(
        judged[["threshold", "temperature"]]
    )
    pair = ("The baker sold every loaf.", "Some bread was sold.")
    ours = only(results.predict(pair, seed=1, calibrate=True, **GOAL))
    assert [names["probabilities"][n] for n in THREE_WAY] == pytest.approx(
        list(ours[COLUMNS]), abs=1e-5
    )
    assert names["is_flagged"] == ours["flagged"]


def test_predict_abstains_by_the_mean_of_all_seeds(results):
    found = results.predict(frames()["validation"].head(60), coverage=0.5)
    assert found["answered"].sum() in (29, 30)  # the row at the threshold may round either way
    assert (found["prediction"].isna() == ~found["answered"]).all()
    sure = found[COLUMNS].max(axis=1)
    assert sure[found["answered"]].min() > sure[~found["answered"]].max()


def test_a_stored_export_keeps_the_threshold_that_allows_for_its_seed(results, tmp_path):
    results.export(tmp_path / "best", as_="onnx", **GOAL)
    shipped = json.loads((tmp_path / "best/seedwise.json").read_text())["threshold"]
    later = only(results.threshold(model="m-onnx", **GOAL))
    assert later["threshold"] == shipped and "the seed (best of 2)" in later["note"]

    seed = int(re.search(r"This is seed (\d)", (tmp_path / "best/README.md").read_text())[1])
    results.export(tmp_path / "named", model="m", as_="onnx", seed=seed)
    named = only(results.threshold(model="m-onnx", **GOAL))
    assert named["threshold"] > shipped and "best of" not in str(named["note"])


def test_a_file_that_new_rows_chose_again_allows_for_its_seed_on_those_rows(results, tmp_path):
    results.export(tmp_path / "first", as_="onnx")
    stored = set(results.path.glob("runs/*"))
    edited = study({"m": MODEL}, evaluate=[])
    edited["data"]["pairs"]["validation"] = frames()["validation"].iloc[1:]
    results = run(edited, results.path)
    results.export(tmp_path / "second", model="m", as_="onnx")
    assert set(results.path.glob("runs/*")) == stored
    assert "the seed (best of 2)" in only(results.threshold(model="m-onnx", **GOAL))["note"]


def test_the_float32_file_gives_our_probabilities_in_plain_onnxruntime(results, tmp_path):
    edition = frames()["test"].head(70)
    with results._folder.editing() as catalog:  # the rows that the run has are no longer current
        results._folder.add_set(catalog, replace(load_source(edition), name="pairs", split="test"))
    out = results.export(tmp_path / "out", seed=0, as_="onnx", on="pairs:test")
    assert re.search(r"\| pairs:test@\w+ \| 80 \| 0 \| 0.0000 ", (out / "README.md").read_text())
    ours = results.predictions(model="m", seed=0)[COLUMNS]
    np.testing.assert_allclose(plain_onnx(out, frames()["test"], 16), ours, atol=1e-4)
    np.testing.assert_allclose(results.predictions(model="m-onnx")[COLUMNS], ours, atol=1e-4)
    assert not list(out.glob("*.safetensors")) and not list(results.path.glob("cache/export-*"))
    assert sum(run_card(out)["probabilities"].values()) == pytest.approx(1)
    with pytest.raises(seedwise.SeedwiseError, match="is an export already"):
        results.export(tmp_path / "again", model="m-onnx")


@pytest.mark.long
def test_the_int8_file_is_itself_scored_compared_and_kept_for_later_rows(results, tmp_path):
    flags = ["--as", "onnx-int8", "--seed", 0, "--calibrate", "--coverage", 0.5, "--format", "json"]
    done = command("export", results.path, "--out", out := tmp_path / "out", *flags)
    assert all(
        line.startswith(("Writing", "Exported", "Chosen", "m-onnx", "One row", "Warning"))
        for line in done.stderr.splitlines()
    )
    row = next(row for row in json.loads(done.stdout) if row["on"] == "pairs:test")
    theirs, source = plain_onnx(out, frames()["test"], 1), results.predictions(model="m", seed=0)
    np.testing.assert_allclose(results.predictions(model="m-onnx-int8")[COLUMNS], theirs, atol=1e-6)
    assert row["changed"] == (np.array(THREE_WAY)[theirs.argmax(1)] != source["prediction"]).sum()
    assert row["source"] == source["correct"].mean() and 1e-4 < row["largest_gap"] < 0.2
    assert row["speedup"] == row["source_milliseconds"] / row["milliseconds"]
    assert row["verdict"] == "inconclusive"
    sure = np.sort(plain_onnx(out, frames()["validation"], 1).max(1))
    assert json.loads((out / "seedwise.json").read_text())["threshold"] == pytest.approx(
        sure[-30] - 1e-5,
        abs=1e-6,  # just below that score, so that rounding cannot flip its row
    )

    assert results.scores()["on"].tolist() == ["pairs:test"] * 2  # validation stays unlisted
    later = generated()["test"].tail(30)
    expected = plain_onnx(out, later.reset_index(), 1)
    shutil.rmtree(out)
    results.evaluate(later, progress=False)
    stored = results.predictions(model="m-onnx-int8", on="data")
    np.testing.assert_allclose(stored[COLUMNS], expected, atol=1e-6)
    assert results.compare("m", "m-onnx-int8", margin=0.9, require="no-worse")["met"].all()


@pytest.mark.long
def test_exports_of_other_sizes_and_training_sets_all_stay(
    tiny_bert, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(to_onnx, "_SECONDS", 0)
    few = {"train": frames()["train"].tail(90), "test": frames()["validation"]}
    model = bert(tiny_bert, train_rows=[40, 80], epochs=1)
    spec = study({"m": model}, train=["pairs", "few"], evaluate=[], data={"few": few})
    results, copy = run(spec, tmp_path / "study"), tmp_path / "copy"

    def export(study, size, train, seed=0):
        out = tmp_path / f"{study.path.name}-{size}-{train}-{seed}"
        study.export(out, model=f"m@{size}", train=train, seed=seed, as_="onnx")

    def exported(**selection):
        rows = results.scores(**selection).query("model == 'm-onnx'")
        return sorted(zip(rows["train"], rows["train_rows"], strict=True))

    export(seedwise.open(shutil.copytree(results.path, copy)), 80, "few")
    for size, train in [(40, "pairs"), (80, "pairs"), (40, "few")]:
        export(results, size, train)
    assert "replaces" not in caplog.text
    seedwise.folder_merge(results.path, copy)
    every = [("few", 40), ("few", 80), ("pairs", 40), ("pairs", 80)]
    assert exported(on="few:test") == every
    export(results, 40, "pairs", seed=1)
    earlier = re.search(r"the earlier export is called (\S+)\.", caplog.text)[1]
    assert len(results.compare("m-onnx@pairs@40", earlier, on="pairs")) == 1
    results.evaluate(generated()["test"].tail(12), progress=False)
    assert exported(on="data") == every and len(exported(on="pairs", old=True)) == 3
    assert results.report().is_file()


@pytest.mark.long
def test_an_export_and_a_checkpoint_never_share_a_name(results, tmp_path):
    shipped, rows = results.export(tmp_path / "plain", seed=0), frames()["test"]
    results.evaluate(rows, checkpoint=shipped, model="m-onnx", progress=False)
    with pytest.raises(seedwise.SeedwiseError, match=r"folder rename \S+ m-onnx NEW"):
        results.export(tmp_path / "out", model="m", as_="onnx")
    seedwise.folder_rename(results.path, "m-onnx", "plain")
    results.export(tmp_path / "out", model="m", as_="onnx")
    with pytest.raises(seedwise.SeedwiseError, match='"m-onnx" would mean two models'):
        results.evaluate(rows, checkpoint=shipped, model="m-onnx", progress=False)
    assert set(results.scores()["model"]) == {"m", "m-onnx", "plain"}


def test_a_file_that_does_not_match_its_source_is_not_shipped(results, tmp_path, monkeypatch):
    trace = to_onnx._trace
    monkeypatch.setattr(
        to_onnx, "_trace", lambda to, example: trace(to, {"input_ids": example["input_ids"]})
    )
    with pytest.raises(seedwise.SeedwiseError, match="probabilities differ from the model's"):
        results.export(tmp_path / "out", as_="onnx")
    assert not (tmp_path / "out").exists() and results.scores()["model"].tolist() == ["m"]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"as_": "tflite"}, "Give --as transformers, onnx or onnx-int8"),
        ({"on": "pairs"}, "Add --as onnx"),
        ({"choose_on": "pairs"}, "--choose-on has nothing to choose"),
        ({"as_": "onnx", "coverage": 0.5, "choose_on": "dev"}, 'no evaluated set "dev"'),
    ],
)
def test_an_export_that_cannot_be_had_writes_nothing(results, asked, said, tmp_path):
    with pytest.raises(seedwise.SeedwiseError, match=said):
        results.export(tmp_path / "out", **asked)
    assert not (tmp_path / "out").exists() and results.scores()["model"].tolist() == ["m"]


def test_onnx_without_its_extra_says_what_to_install(results, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(seedwise.SeedwiseError, match=r"seedwise\[onnx\]"):
        results.export(tmp_path / "out", as_="onnx")


@pytest.mark.long
def test_the_real_debertas_file_gives_our_probabilities(local_sets, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(to_onnx, "_SECONDS", 0)
    monkeypatch.setattr(to_onnx, "_ROUNDS", 1)
    rows = seedwise.data_show("rte:validation").head(12)[["premise", "hypothesis", "label"]]
    rows.loc[0, "premise"] = " ".join(rows["premise"])  # beyond DeBERTa's exact distances
    results = seedwise.Study(tmp_path / "study")
    results.evaluate(
        rows, checkpoint="cross-encoder/nli-deberta-v3-xsmall", model="d", progress=False
    )
    out = results.export(tmp_path / "out", as_="onnx")
    ours = results.predictions(model="d")[COLUMNS]
    np.testing.assert_allclose(plain_onnx(out, rows, 4), ours, atol=1e-4)
