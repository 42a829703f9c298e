"""The main job through the Python verbs, with real worker processes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from support.models import tiny_checkpoint
from support.small_studies import DAM, answers, bert, frames, run, study, written
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import seedwise
from seedwise import SeedwiseError
from seedwise.store.folder import Folder

LABELS = ["entailment", "neutral", "contradiction"]


@pytest.fixture(scope="module")
def spec(tiny_bert):
    return study({"bert": bert(tiny_bert), "dam": DAM}, seeds=3, track=["challenge"], compute={})


@pytest.fixture(scope="module")
def finished(spec, tmp_path_factory):
    return run(spec, tmp_path_factory.mktemp("finished")).path


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def through_transformers(weights, pairs):
    model = AutoModelForSequenceClassification.from_pretrained(weights).eval()
    inputs = AutoTokenizer.from_pretrained(weights)(
        list(pairs["premise"]), list(pairs["hypothesis"]), padding=True, return_tensors="pt"
    )
    assert list(model.config.id2label.values()) == LABELS
    with torch.no_grad():
        return model(**inputs).logits.softmax(1).numpy()


def test_every_run_is_scored_on_its_held_out_split_and_the_listed_sets(finished):
    scores = seedwise.open(finished).scores()
    assert scores[["model", "on", "scoring", "seeds", "examples"]].to_numpy().tolist() == [
        [model, *rest]
        for model in ("bert", "dam")
        for rest in (["pairs:test", "exact", 3, 80], ["challenge:test", "two-way", 3, 50])
    ]
    status = seedwise.open(finished).status()
    assert set(status["state"]) == {"done"}
    assert status[["path", "precision"]].notna().all(axis=None)


def test_a_seed_gives_the_same_predictions_alone_first_or_last(spec, finished, tmp_path):
    together = answers(finished)
    assert len(set(together.values())) == len(together) == 12
    run(spec | {"track": []}, tmp_path / "alone", seeds=[2], models=["bert"])
    run(spec, tmp_path / "reversed", seeds=[2, 1, 0], settings={"side_by_side": 1})
    assert answers(tmp_path / "reversed") == together
    assert answers(tmp_path / "alone") == {
        k: v for k, v in together.items() if k[:2] == ("bert", 2)
    }


def test_kept_weights_give_the_stored_predictions_in_plain_transformers(finished):
    rows = seedwise.open(finished).predictions(model="bert", on="pairs").query("seed == 1")
    expected = through_transformers(
        finished / "runs" / rows["run"].iloc[0] / "weights", frames()["test"]
    )
    found = rows[[f"p_{label}" for label in LABELS]].to_numpy()
    np.testing.assert_allclose(found, expected, atol=0.03 if torch.cuda.is_available() else 1e-5)


@pytest.mark.parametrize(
    ("kind", "variant"), [("mpnet", {}), ("deberta-v2", {"share_att_key": False})]
)
@pytest.mark.long
def test_other_architectures_and_rare_variants_train_through_transformers(kind, variant, tmp_path):
    start = tiny_checkpoint(tmp_path / "start", kind, **variant)
    settings = bert(start, epochs=6)
    result = run(study({kind: settings}, seeds=1), tmp_path / "out")
    (status,) = result.status().itertuples()
    assert (status.state, status.path) == ("done", "plain")
    stored = Folder(result.path).run(status.run)
    losses = stored.curve().query("on == 'train'")["value"]
    assert losses.tail(10).mean() < 0.8 * losses.head(10).mean()
    found = result.predictions(on="pairs")[[f"p_{label}" for label in LABELS]].to_numpy()
    np.testing.assert_allclose(
        found, through_transformers(stored.weights, frames()["test"]), atol=1e-4
    )


def test_a_second_run_trains_nothing_even_in_a_moved_folder(spec, folder):
    before = written(folder, "runs/**/*.*")
    run(spec, folder)
    assert written(folder, "runs/**/*.*") == before
    assert "nothing to train" in (folder / "log.txt").read_text().splitlines()[-1]


def test_more_seeds_and_one_more_set_retrain_nothing(spec, folder):
    before = written(folder)
    result = run(spec | {"seeds": 4, "evaluate": ["challenge", "pairs:validation"]}, folder)
    after = written(folder)
    assert before.items() < after.items() and len(after) == 8
    assert list(result.scores()["seeds"]) == [4] * 6
    # Dropping a seed from the file does not hide its result.
    assert set(run(spec | {"seeds": 1}, folder).scores()["seeds"]) == {4}


def test_an_edited_recipe_is_shown_and_the_old_one_can_be_listed_and_taken_up_again(spec, folder):
    old = seedwise.open(folder).scores(model="dam", on="pairs")
    edited = spec | {"seeds": 2, "models": spec["models"] | {"dam": DAM | {"epochs": 1}}}
    result = run(edited, folder)
    (new,) = result.scores(model="dam", on="pairs").itertuples()
    assert new.seeds == 2 and new.recipe != old["recipe"][0]
    assert sorted(result.scores(model="dam", on="pairs", old=True)["seeds"]) == [2, 3]
    before = written(folder)
    pd.testing.assert_frame_equal(run(spec, folder).scores(model="dam", on="pairs"), old)
    assert written(folder) == before


def test_renaming_a_model_retrains_nothing(spec, folder):
    before = written(folder)
    result = run(spec | {"models": {"bert": spec["models"]["bert"], "attention": DAM}}, folder)
    assert set(result.scores()["model"]) == {"bert", "attention"}
    assert written(folder) == before


def test_edited_test_labels_are_never_pooled_with_the_old_ones(spec, folder):
    parts = frames()
    parts["challenge"]["label"] = "entailment"
    parts["challenge"].loc[0, "label"] = "non-entailment"
    before = written(folder)
    data = spec["data"] | {"challenge": {"test": parts["challenge"]}}
    scores = run(spec | {"data": data}, folder).scores(on="challenge")
    assert list(scores["majority"]) == [0.98, 0.98] and list(scores["seeds"]) == [3, 3]
    assert written(folder) == before


def test_curves_end_at_the_score_that_the_stored_predictions_give(finished):
    results = seedwise.open(finished)
    for on in ("pairs:validation", "challenge:test"):
        for name, rows in results.predictions(on=on).groupby("run", observed=True):
            curve = Folder(finished).run(name).curve()
            points = curve[(curve["on"] == on) & (curve["measure"] == "accuracy")]
            assert list(points["epoch"]) == [1, 2]
            assert points["value"].iloc[-1] == pytest.approx(rows["correct"].mean())


def test_the_folder_holds_only_plain_files_and_is_analysed_without_torch(finished):
    kinds = {path.suffix for path in finished.glob("runs/**/*") if path.is_file()}
    assert kinds <= {".json", ".parquet", ".safetensors", ""}
    record = json.loads(next(finished.glob("runs/*/run.json")).read_text())
    assert record["versions"]["torch"] == torch.__version__ and record["seconds"] > 0
    script = f"import seedwise, sys; s = seedwise.open({str(finished)!r}); s.scores(); s.status()"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True
    )


def test_baselines_and_crossed_seeds(tmp_path):
    models = {"majority": {"architecture": "majority"}, "blind": DAM | {"hypothesis_only": True}}
    result = run(study(models, seeds=1, vary={"head": 2, "order": 2}), tmp_path)
    commonest = frames()["train"]["label"].mode()[0]
    assert set(result.predictions(model="majority")["prediction"]) == {commonest}
    pairs = [("The poet left.", "The cook helped."), ("Nobody left.", "The cook helped.")]
    assert result.predict(pairs, model="blind")["p_neutral"].nunique() == 1
    assert set(result.scores()["seeds"]) == {1}
    status = result.status(model="blind")
    assert (status["role"] == "varied").sum() == 4 and status["run"].nunique() == 4


def test_a_diverged_run_is_recorded_counted_and_not_trained_again(tmp_path):
    spec = study({"wild": DAM | {"learning_rate": 1e30}, "dam": DAM})
    result = run(spec, tmp_path)
    assert list(result.status()["state"]) == ["diverged"] * 2 + ["done"] * 2
    assert result.problems == [f"wild on pairs, seed {seed} diverged." for seed in (0, 1)]
    assert list(result.scores(on="pairs")["diverged"]) == [2, 0]
    before = written(tmp_path)
    run(spec, tmp_path)
    assert written(tmp_path) == before


@pytest.mark.long
def test_only_the_weights_asked_for_are_kept(tmp_path, caplog):
    result = run(study(seeds=3, keep_weights="best"), tmp_path / "best")
    accuracy = (
        result.predictions(on="pairs:validation").groupby("run", observed=True)["correct"].mean()
    )
    (kept,) = (tmp_path / "best").glob("runs/*/weights")
    assert accuracy[kept.parent.name] == accuracy.max()
    assert "the weights of 2 runs were deleted" in (tmp_path / "best" / "log.txt").read_text()

    run(study(keep_weights="none", evaluate=[]), tmp_path / "none")
    assert not list((tmp_path / "none").glob("runs/*/weights"))
    result = run(study(keep_weights="none"), tmp_path / "none")
    assert "weights were not kept" in caplog.text
    assert set(result.status()["state"]) == {"done"}


def test_a_dry_run_foretells_the_runs_and_their_disk_and_writes_nothing(spec, finished, tmp_path):
    planned = seedwise.dry_run(spec, tmp_path / "new", models=["bert"])
    assert not (tmp_path / "new").exists()
    assert list(planned["run"]) == list(seedwise.open(finished).status(model="bert")["run"])
    assert set(planned["state"]) == {"train"} and set(planned["steps"]) == {26}
    used = sum(p.stat().st_size for p in (finished / "runs" / planned["run"][0]).rglob("*.*"))
    assert planned["bytes"][0] == pytest.approx(used, rel=0.25)
    again = seedwise.dry_run(spec | {"seeds": 4}, finished, models=["dam"])
    assert list(again["state"]) == ["done"] * 3 + ["train"]


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        ({"pretrained": "nobody/no-such-model"}, {}, "models.bad.pretrained: .*Check the spelling"),
        ({"pretrained": "./no/such/folder"}, {}, "models.bad.pretrained: There is no folder"),
        ({"max_length": 9000}, {}, "models.bad: max_length is 9000, .* takes at most 260"),
        ({"max_length": 4}, {}, "models.bad: max_length is 4, which leaves no room"),
        ({"loss": "absent.py:loss"}, {}, "models.bad.loss: Cannot read .*absent.py"),
        ({"extra_train": ["absent.csv"]}, {}, "models.bad.extra_train: .*absent.csv does not"),
        ({"row_weights": "trust"}, {}, 'models.bad: row_weights: .* no column "trust"'),
        ({"train": ["challenge"]}, {}, "train: .*challenge.*train"),
        ({}, {"evaluate": ["hnas"]}, 'evaluate: .*Did you mean "hans"'),
        ({}, {"evaluate": ["hans"]}, "evaluate: .*SEEDWISE_DATA"),
    ],
)
def test_a_fault_is_reported_before_anything_is_written(model, keys, message, tiny_bert, tmp_path):
    spec = study({"good": DAM, "bad": bert(tiny_bert, **model)}, **keys)
    with pytest.raises(SeedwiseError, match=f"(?s)the study, {message}"):
        run(spec, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_set_with_other_labels_is_refused_and_choosing_needs_validation_data(tmp_path):
    other = frames()["test"].assign(label=["duplicate", "distinct"] * 40)
    with pytest.raises(SeedwiseError, match="label_map"):
        run(study(evaluate=["other"], data={"other": {"test": other}}), tmp_path)
    mapped = {"test": other, "label_map": {"duplicate": "entailment", "distinct": "neutral"}}
    assert len(seedwise.dry_run(study(evaluate=["other"], data={"other": mapped}), tmp_path)) == 2
    bare = {"pairs": {"train": frames()["train"], "test": frames()["test"]}}
    with pytest.raises(SeedwiseError, match=r"holdout = 0\.1"):
        run(study({"dam": DAM | {"patience": 2}}, data=bare), tmp_path)
    bare["pairs"]["holdout"] = 0.1
    assert len(seedwise.dry_run(study({"dam": DAM | {"patience": 2}}, data=bare), tmp_path)) == 2


@pytest.mark.parametrize(
    ("keys", "model"),
    [
        ({"train": ["snli"]}, {}),
        ({"evaluate": ["snli:train"]}, {}),
        ({}, {"extra_train": ["snli"]}),
    ],
)
def test_a_dry_run_refuses_a_local_copy_without_the_split_as_run_does(keys, model, tmp_path):
    copy = {"validation": frames()["validation"]}
    spec = study({"dam": DAM | model}, data={"snli": copy}, **keys)
    for verb in (seedwise.dry_run, run):
        with pytest.raises(SeedwiseError, match='add train = "FILE"'):
            verb(spec, tmp_path / "out")
    copy["train"] = frames()["train"]
    assert seedwise.dry_run(spec, tmp_path / "out")["run"].notna().all()


def test_a_dry_run_refuses_a_name_that_an_import_has_as_run_does(tmp_path):
    rows = frames()["test"]
    seedwise.import_predictions(
        tmp_path, [list(rows["label"])], model="dam", on=rows, train="pairs"
    )
    for verb in (seedwise.dry_run, run):
        with pytest.raises(SeedwiseError, match="another --out"):
            verb(study(), tmp_path)
    assert len(seedwise.dry_run(study(), tmp_path / "other")) == 2


@pytest.mark.long
def test_a_stress_tests_name_works_under_evaluate(tmp_path):
    spec = study({"guess": {"architecture": "majority"}}, evaluate=["challenge+typos"])
    assert len(seedwise.dry_run(spec, tmp_path)) == 2
    assert list(run(spec, tmp_path).stress()["on"]) == ["challenge:test"]
