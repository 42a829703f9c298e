"""Bias models, data maps and sizes, from a study file to its tables."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support.cli import records
from support.models import SMALL_BERT
from support.networks import LABELS, pair_set
from support.planning import planned_condition
from support.small_studies import DAM, answers, bert, frames, run, study, write_study, written

import seedwise
from seedwise.analysis import overlap_bias
from seedwise.backends.network.targets import make_targets
from seedwise.data import checks
from seedwise.errors import SpecError
from seedwise.planning import bias_folds
from seedwise.report.build import build
from seedwise.spec.recipe import complete
from seedwise.store.folder import Folder

MODELS = {
    "plain": DAM,
    "mapped": DAM | {"dynamics": True},
    "shallow": DAM | {"hypothesis_only": True, "train": []},
    "product": DAM | {"bias": "shallow"},
    "reweight": DAM | {"bias": "shallow", "debias": "reweight"},
    "overlap-product": DAM | {"bias": "overlap"},
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("remedies")
    assert not run(study(MODELS), out).problems
    return out


def entries(out, **wanted):
    every = Folder(out).catalog().runs
    return [e for e in every if wanted.items() <= (dict(e.condition) | dict(e)).items()]


def test_a_debiased_model_keeps_its_training_set_and_learns_something_else(out):
    scores = seedwise.open(out).scores(on="pairs")
    assert list(scores["model"]) == [name for name in MODELS if name != "shallow"]
    assert set(scores["train"]) == {"pairs"} and set(scores["seeds"]) == {2}
    found = answers(out, on="pairs")
    assert len({found[model, 0, "pairs:test"] for model in scores["model"]}) == 4
    assert found["mapped", 0, "pairs:test"] == found["plain", 0, "pairs:test"]


def test_each_seed_has_its_own_folds_which_two_models_share(out):
    folds = {m: entries(out, role="bias", model=m) for m in ("product", "reweight")}
    assert [entry.seed for entry in folds["product"]] == [0, 0, 0, 1, 1, 1]
    assert len({entry.id for own in folds.values() for entry in own}) == 6
    assert not any(Folder(out).run(entry.id).weights.exists() for entry in folds["product"])


def test_a_bias_model_scores_every_row_once_and_none_that_it_trained_on(out):
    spec = study(MODELS)
    train = spec["data"]["pairs"]["train"]
    spec["data"]["pairs"]["train"] = pd.concat([train, train.head(50).map(str.upper)])
    condition = planned_condition(spec, "product", "pairs")
    scored = [checks.hashes(fold.evaluate[0].rows) for fold in condition.bias]
    assert sorted(np.concatenate(scored)) == sorted(checks.hashes(condition.rows.rows))
    for fold, own in zip(condition.bias, scored, strict=True):
        assert len(fold.rows.rows) + len(own) == 250
        assert not np.isin(own, checks.hashes(fold.rows.rows)).any()

    stored = planned_condition(study(MODELS), "product", "pairs").bias
    for fold, entry in zip(stored, entries(out, role="bias", model="product"), strict=False):
        record = Folder(out).run(entry.id).record()
        assert record.identity["data"]["train"] == fold.rows.fingerprint
        assert record.examples == len(fold.rows.rows) and record.settings["hypothesis_only"]


def test_the_product_equals_a_users_own_loss_over_the_stored_folds(out, tmp_path):
    def product(logits, labels, columns):
        import torch

        b = torch.stack([columns[f"b{i}"] for i in range(3)], 1)
        return torch.nn.functional.cross_entropy(logits + b.log(), labels)

    spec = study({"own": DAM | {"loss": product}}, seeds=[1])
    train = spec["data"]["pairs"]["train"]
    folds = planned_condition(study(MODELS), "product", "pairs").bias
    for fold, entry in zip(folds, entries(out, role="bias", model="product", seed=1), strict=True):
        scored = fold.evaluate[0]
        b = Folder(out).run(entry.id).predictions(scored.fingerprint, True).probabilities
        train.loc[scored.rows["id"].astype(int), ["b0", "b1", "b2"]] = b
    own = run(spec, tmp_path).predictions(on="pairs")["p_entailment"]
    ours = seedwise.open(out).predictions(on="pairs", model="product", seed=1)["p_entailment"]
    np.testing.assert_allclose(own, ours, atol=1e-4)


def test_only_what_is_missing_is_redone_and_flags_keep_the_bias_model(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    lost = [entries(copy, model="product", role=role, seed=1)[0].id for role in ("bias", "main")]
    for each in lost:
        shutil.rmtree(copy / "runs" / each)
    before = written(copy)
    run(study(MODELS), copy, models=["product"], train=["pairs"])
    after = written(copy)
    assert {path.parent.name for path in after if before.get(path) != after[path]} == set(lost)
    assert answers(copy) == answers(out)

    edited = MODELS | {"shallow": MODELS["shallow"] | {"epochs": 1}}
    planned = seedwise.dry_run(study(edited), copy).query("state == 'train'")
    assert planned.groupby(["model", "role"]).size().to_dict() == {
        (model, role): runs
        for model in ("product", "reweight")
        for role, runs in (("bias", 6), ("main", 2))
    }


def test_the_methods_text_tells_of_the_bias_model(out):
    (section,) = (each for each in build(Folder(out)).sections if each.name == "methods")
    text = " ".join(section.blocks[1].values["paragraphs"])
    assert "a product of experts with a bias model (Clark, Yatskar and" in text
    assert text.count("The bias model was") == 2
    assert "rows reweighted by a bias model" in text and "regression on word overlap" in text
    assert re.search(
        "bias model was a decomposable.*bias model used [^.]*(\\.\\d[^.]*)*alone", text
    )


def test_the_overlap_model_is_scikit_learns_on_the_other_folds():
    pairs = pair_set(300)
    pairs = pairs.with_rows(pairs.rows.drop(pairs.rows.query("label == 'neutral'").index[:60]))
    found = bias_folds.fit_overlap_bias(
        pairs, make_targets(pairs, complete({"architecture": "dam"}))
    )
    values = overlap_bias.features(pairs.rows["premise"], pairs.rows["hypothesis"])
    gold, folds = pairs.rows["label"].map(LABELS.index).to_numpy(), bias_folds.fold_numbers(pairs)
    for fold in range(3):
        model = LogisticRegression(class_weight="balanced", tol=1e-10, max_iter=10_000)
        model.fit(values[folds != fold], gold[folds != fold])
        expected = model.predict_proba(values[folds == fold])
        np.testing.assert_allclose(found[folds == fold], expected, atol=1e-4)
    example = overlap_bias.features(["The tall poet left."] * 2, ["poet left", "The cook left"])
    np.testing.assert_allclose(example, [[1, 1, 1, 2 / 6], [0, 0, 2 / 3, 1 / 7]])


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"a": DAM | {"bias": "shalow"}, "shallow": DAM}, 'Did you mean "shallow"'),
        ({"a": DAM | {"bias": "a"}}, "a has `bias`, so it cannot"),
        ({"a": DAM | {"bias": "b"}, "b": DAM | {"train_rows": [5, 9]}}, "several `train_rows`"),
        ({"a": DAM | {"bias": "b"}, "b": DAM | {"train": [], "epoch": 1}}, "models.b.epoch"),
        ({"a": DAM | {"bias": "overlap"}, "overlap": DAM}, "both built in and a model"),
        ({"a": DAM | {"debias": "reweight"}}, "`debias` needs a `bias`"),
        ({"a": DAM | {"debias": "product"}}, "`debias` needs a `bias`"),
        (
            {"a": DAM | {"bias": "overlap", "loss": "a.py:b"}},
            "`loss` cannot be combined with `bias`",
        ),
        ({"a": DAM | {"average_weights": 0.5, "patience": 2}}, "both decide which weights"),
        ({"a": DAM | {"lora_rank": 4}}, "`lora_rank` does not apply"),
        ({"a": DAM | {"train_rows": [0.5]}}, "give a number of rows"),
        ({"a": DAM | {"train": []}}, "nothing to train on"),
    ],
)
def test_a_recipe_that_could_mislead_is_refused(models, message, tmp_path):
    with pytest.raises(SpecError, match=message):
        run(study(models), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_data_map_equals_plain_pandas_on_the_stored_files(out):
    found = seedwise.open(out).datamap()
    assert found["confidence"].is_monotonic_increasing and set(found["model"]) == {"mapped"}
    train = frames()["train"]
    found = found.sort_values("row")
    assert (
        found[["premise", "label"]].to_numpy().tolist()
        == train[["premise", "label"]].to_numpy().tolist()
    )
    seen = pd.concat(map(pd.read_parquet, out.glob("runs/*/dynamics.parquet")), ignore_index=True)
    assert len(seen) == 2 * 2 * 200
    chances = seen[[f"p_{label}" for label in LABELS]].set_axis(LABELS, axis=1).astype(float)
    gold = train["label"][seen["row"]].to_numpy()
    own = pd.Series([chances.at[n, label] for n, label in enumerate(gold)]).groupby(seen["row"])
    np.testing.assert_allclose(found["confidence"], own.mean())
    np.testing.assert_allclose(found["variability"], own.std(ddof=0), atol=1e-7)
    right = (chances.idxmax(axis=1) == gold).groupby(seen["row"]).mean()
    assert list(found["correctness"]) == list(right)
    assert list(found["suggested"]) == list(chances.groupby(seen["row"]).mean().idxmax(axis=1))
    regions = np.select([right <= 0.25, right >= 0.75], ["suspect", "easy"], "ambiguous")
    assert list(found["region"]) == list(regions) and len(set(regions)) == 3


def test_a_data_map_lists_a_region_and_says_what_it_needs(out):
    found = records("datamap", out, "--region", "ambiguous", "--top", 3)
    every = seedwise.open(out).datamap().query("region == 'ambiguous'")
    assert [row["variability"] for row in found] == list(every["variability"].nlargest(3))
    with pytest.raises(SpecError, match="dynamics = true"):
        seedwise.open(out).datamap(model="plain")


def test_training_text_is_kept_only_for_a_data_map_and_that_is_said(tmp_path, caplog):
    run(study({"dam": DAM | {"steps": 1}}, seeds=1), tmp_path)
    assert not (tmp_path / "training/text").exists()
    rows = frames()["challenge"].head(20)
    spec = study({"dam": DAM | {"steps": 3, "dynamics": True, "extra_train": ["more"]}}, seeds=1)
    spec["data"]["more"] = {"train": rows}
    with caplog.at_level("INFO", "seedwise"):
        found = run(spec, tmp_path).datamap()
    assert "holds the text of pairs:train" in caplog.text
    assert len(found) == 220 and found["confidence"].notna().sum() == 48
    assert found["suggested"].isna().sum() == 172 and found["confidence"][:48].notna().all()
    assert "Training ended before it reached 172 rows." in " ".join(found.attrs["notes"])
    either = found.query("label == 'non-entailment'").dropna()
    assert len(either) and (either["confidence"] > 0.5).all()  # two classes of three, untrained


@pytest.mark.long
def test_every_remedy_together_survives_a_kill_and_exports(tiny_bert, tmp_path):
    from transformers import pipeline

    steady = {"reinit_layers": 1, "layer_decay": 0.9, "freeze_layers": 0, "average_weights": 0.9}
    steady |= {"lora_rank": 4, "bias": "shallow", "dynamics": True, "epochs": 6}
    models = {"steady": bert(tiny_bert, **steady), "shallow": MODELS["shallow"]}
    spec = study(models, seeds=1, compute={"side_by_side": 1, "checkpoint_minutes": 0})
    file, out = write_study(tmp_path, spec), tmp_path / "killed"
    command = [sys.executable, "-m", "seedwise", "run", file, "--out", out, "--no-report"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0) as process:
        while len(written(out)) < 3 or not _is_past(out, step=20):
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    resumed, unbroken = run(file, out), run(file, tmp_path / "unbroken")
    assert "resumed from a checkpoint" in (out / "log.txt").read_text()
    assert answers(out) == answers(unbroken.path)
    pd.testing.assert_frame_equal(resumed.datamap(), unbroken.datamap())

    classify = pipeline("text-classification", str(resumed.export(tmp_path / "shipped")))
    ours = resumed.predictions(on="pairs", by="premise,hypothesis")
    theirs = classify([{"text": r.premise, "text_pair": r.hypothesis} for r in ours.itertuples()])
    assert [each["label"] for each in theirs] == list(ours["prediction"])
    best = ours.filter(like="p_").max(axis=1)
    np.testing.assert_allclose([each["score"] for each in theirs], best, atol=1e-5)


def _is_past(out, step):
    from safetensors import safe_open

    (main,) = entries(out, role="main")
    if not (path := Folder(out).run(main.id).checkpoint).exists():
        return False
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["state"])[1]["step"] >= step


@pytest.mark.long
def test_two_seeds_of_the_small_bert_find_labels_changed_at_random(local_sets, tmp_path):
    rows = seedwise.data_show("sick:train")[["premise", "hypothesis", "label"]]
    random = np.random.default_rng(0)
    planted = np.isin(range(len(rows)), random.choice(len(rows), len(rows) // 20, replace=False))
    true = rows["label"].map(LABELS.index).to_numpy()
    changed = (true + planted * random.integers(1, 3, len(rows))) % 3
    model = {"pretrained": SMALL_BERT, "learning_rate": 3e-4, "epochs": 4, "dynamics": True}
    spec = {"seeds": 2, "train": ["noisy"], "models": {"tiny": model}}
    noisy = {"train": rows.assign(label=np.take(LABELS, changed))}
    spec["data"] = {"noisy": noisy | {"test": seedwise.data_show("sick:validation")}}
    found = run(spec, tmp_path).datamap()
    first = found.head(planted.sum())
    hits = first[planted[first["row"]]]
    auc = roc_auc_score(planted[found["row"]], -found["confidence"])
    mended = (hits["suggested"] == rows["label"].to_numpy()[hits["row"]]).mean()
    print(f"AUC {auc:.3f}; {len(hits)} of the first {len(first)} planted; {mended:.0%} mended")
    assert auc >= 0.93 and mended > 0.8
