"""Studies with `folds`, and with a training sample for each seed."""

import json
import logging
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.small_studies import DAM, bert, frames, run, study, written

import seedwise
from seedwise.api.commands import TABLE_COMMANDS
from seedwise.api.study import Study
from seedwise.errors import SpecError
from seedwise.store.folder import Folder
from seedwise.store.manifest import MANIFEST

MODELS = {"dam": DAM | {"dynamics": True}, "majority": {"architecture": "majority"}}
ARGUMENTS = {
    "changes": {"new": "dam", "old": "majority"},
    "threshold": {"coverage": 0.8},
    "compare": {"a": "dam", "b": "majority"},
}
WITHOUT_ROWS = {"hans", "published", "trials", "variance", "correlations"}


def with_folds(models=MODELS, **keys):
    return study(models, data={"pairs": {"file": frames()["train"], "folds": 3}}, **keys)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    return run(with_folds(stress=["negation"]), tmp_path_factory.mktemp("folded"))


def test_each_row_has_the_answer_of_the_fold_that_held_it_out(folded):
    folder = Folder(folded.path)
    runs = [r for r in folder.catalog().runs if r.condition.model == "dam" and r.seed == 1]
    stored = folded.predictions(model="dam", on="pairs:cv").query("seed == 1")
    joined = stored.filter(like="p_").to_numpy()
    assert len(stored) == 200 and sorted(r.fold for r in runs if r.fold is not None) == [0, 1, 2]
    trained = [folder.run(r.id).record().examples for r in runs]
    assert sorted(trained)[-1] == 200 and sum(trained) == 3 * 200
    found = np.zeros(200, int)
    for fold in (r for r in runs if r.fold is not None):
        part = folder.run(fold.id).predictions(fold.expected[0], probabilities=True).probabilities
        (rows,) = np.nonzero((joined[:, None] == part).all(2).any(1))
        np.testing.assert_array_equal(joined[rows], part)
        found[rows] += 1
    assert (found == 1).all()


@pytest.mark.parametrize("name", sorted(set(TABLE_COMMANDS) - WITHOUT_ROWS))
def test_a_table_works_on_folds(name, folded, caplog):
    with caplog.at_level(logging.WARNING):
        table = getattr(Study, name)(folded, **ARGUMENTS.get(name, {}))
    assert len(table) and "so scores may be too high" not in caplog.text
    if "on" in table and name != "curves":
        assert table["on"].str.endswith(":cv").any()


def test_the_interval_counts_the_examples_one_and_a_half_times(folded):
    predictions = folded.predictions(model=["dam", "majority"], on="pairs:cv")
    right = {
        model: (rows["prediction"] == rows["label"]).to_numpy(float).reshape(2, -1)
        for model, rows in predictions.groupby("model", observed=True)
    }
    gaps = right["dam"] - right["majority"]  # [seeds, rows]
    seeds, rows = gaps.shape
    noise = gaps - gaps.mean(0) - gaps.mean(1)[:, None] + gaps.mean()
    residual = (noise**2).sum() / ((seeds - 1) * (rows - 1)) / gaps.size
    by_seed = max(residual, gaps.mean(1).var(ddof=1) / seeds)
    by_row = 1.5 * max(0, gaps.mean(0).var(ddof=1) / rows - residual) + 1 / rows**2
    dof = (by_seed + by_row) ** 2 / (by_seed**2 / (seeds - 1) + by_row**2 / (rows - 1))
    half_width = stats.t.ppf(0.975, dof) * (by_seed + by_row) ** 0.5
    (row,) = folded.compare("dam", "majority", on="pairs").itertuples()
    assert (row.ci_low, row.ci_high) == pytest.approx(gaps.mean() + np.array([-1, 1]) * half_width)
    assert "paired" in row.note and "same folds" in row.note
    assert "paired" not in str(folded.compare("dam", "majority", on="challenge")["note"][0])


def test_the_model_of_all_rows_never_answers_the_cross_validated_rows(folded, tmp_path, caplog):
    copy = seedwise.open(shutil.copytree(folded.path, tmp_path / "copy"))
    with pytest.raises(SpecError, match="`stress` to the study file"):
        copy.evaluate("pairs", stress="typos", progress=False)
    with pytest.raises(SpecError, match=r"only by cross-validation.* Put long"):
        copy.evaluate("pairs", model="dam", long="windows", progress=False)
    before = copy.scores(on="pairs:cv")
    with caplog.at_level(logging.WARNING):
        copy.evaluate(frames()["train"], model="majority", progress=False)
    assert "included 200 of the 200" in caplog.text
    pd.testing.assert_frame_equal(copy.scores(on="pairs:cv"), before)


def test_a_new_stress_test_is_scored_by_the_stored_folds(folded, tmp_path):
    out = shutil.copytree(folded.path, tmp_path / "copy")
    before = written(out)
    again = run(with_folds(stress=["negation", "typos"]), out)
    assert written(out) == before and not again.problems
    assert set(again.stress()["stress"]) == {"negation", "typos"}


def test_predict_takes_its_threshold_from_the_folds(folded):
    answers = folded.predict(frames()["test"], model="dam", coverage=0.5)
    assert 0.2 < answers["answered"].mean() < 0.8


@pytest.mark.long
def test_the_report_and_a_pack_hold_the_folds(folded, tmp_path):
    page = folded.report(tmp_path / "report.html").read_text()
    assert "3-fold cross-validation" in page and "133 to 134 rows" in page
    assert "paired the seeds" in page
    seedwise.folder_pack(folded.path, tmp_path / "pack", text=False)
    columns = ["model", "on", "mean", "ci_low"]
    packed = seedwise.open(tmp_path / "pack")
    pd.testing.assert_frame_equal(packed.scores()[columns], folded.scores()[columns])
    assert set(packed.status()["state"]) == {"done"}


def test_two_tables_on_one_file_keep_their_own_results(tmp_path):
    table = {"file": frames()["train"].head(60), "folds": 2}
    data = {"a": table, "b": table, "c": table | {"folds": 3}}
    scores = run(study({"m": MODELS["majority"]}, train=[*data], data=data), tmp_path).scores()
    by_folds = scores[scores["on"].str.endswith(":cv")]
    results = set(zip(by_folds["train"], by_folds["on"], by_folds["seeds"], strict=True))
    same_runs = {(train, on, 2) for train in "ab" for on in ("a:cv", "b:cv")}
    assert results == same_runs | {("c", "c:cv", 2)}


def test_another_tools_out_of_fold_predictions_get_the_same_interval(folded, tmp_path):
    out = shutil.copytree(folded.path, tmp_path / "copy")
    stored = folded.predictions(model="dam", on="pairs:cv")
    by_seed = [list(rows["prediction"]) for _, rows in stored.groupby("seed")]
    for seed, answers in enumerate(by_seed):
        options = {"on": "pairs:cv", "model": "other", "train": "pairs", "seeds": [seed]}
        seedwise.import_predictions(out, pd.DataFrame({"prediction": answers}), **options)
    scores = seedwise.open(out).scores(model=["dam", "other"], on="pairs:cv")
    assert scores["ci_low"][0] == scores["ci_low"][1]
    assert any("other: the score on pairs:cv holds only" in n for n in scores.attrs["notes"])


@pytest.mark.long
def test_an_onnx_export_is_checked_on_training_rows_and_keeps_the_folds_threshold(
    tiny_bert, tmp_path
):
    spec = with_folds({"bert": bert(tiny_bert, steps=5)}, seeds=1, evaluate=[])
    result, rule = run(spec, tmp_path / "study"), {"coverage": 0.8, "calibrate": True}
    with pytest.raises(SpecError, match="--choose-on"):
        result.export(tmp_path / "small", as_="onnx-int8", **rule)
    manifests = []
    for kind in ("transformers", "onnx"):
        result.export(tmp_path / kind, as_=kind, **rule)
        manifests.append(json.loads((tmp_path / kind / MANIFEST).read_text()))
    assert manifests[0]["threshold"] == manifests[1]["threshold"]
    card = (tmp_path / "onnx" / "README.md").read_text()
    assert "No fold was held out" in card and "was trained on pairs:train" in card
    assert list(result.scores()["on"]) == ["pairs:cv"]


def test_a_fold_that_diverges_takes_its_seed_with_it(tmp_path):
    models = {"dam": DAM | {"learning_rate": 1e30, "max_grad_norm": 0.0}}
    result = run(with_folds(models, seeds=1, evaluate=[], evaluate_rows=50), tmp_path)
    assert result.scores()["diverged"].tolist() == [1]
    assert any("seed 0, fold 0 diverged" in problem for problem in result.problems)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """A study with one sample for all seeds, and then with a sample for each."""
    out, models = tmp_path_factory.mktemp("sampled"), {"dam": MODELS["dam"] | {"train_rows": 40}}
    one_sample = run(study(models, sample_seed=0), out).scores()
    warnings = seedwise.dry_run(study(models), out).attrs["warnings"]
    return models, one_sample, warnings, run(study(models), out)


def test_runs_with_one_sample_stay_and_sample_seed_makes_them_current(sampled, tmp_path):
    models, one_sample, warnings, result = sampled
    assert any("sample_seed = 0" in warning for warning in warnings)
    assert result.scores(old=True)["seeds"].tolist() == [2] * 4
    assert result.scores(old=True)["recipe"].nunique() == 2
    out = shutil.copytree(result.path, tmp_path / "copy")
    before = written(out)
    pd.testing.assert_frame_equal(run(study(models, sample_seed=0), out).scores(), one_sample)
    assert written(out) == before


def test_each_seed_reads_new_rows_with_its_own_vocabulary(sampled):
    result = sampled[-1]
    stored = result.predictions(on="pairs").filter(like="p_").to_numpy().reshape(2, 80, -1)
    again = result.predict(frames()["test"]).filter(regex="^p_(?!sd)").to_numpy()
    np.testing.assert_allclose(again, stored.mean(0), atol=1e-6)


def test_a_data_map_covers_the_rows_of_every_seeds_sample(sampled):
    rows = sampled[-1].datamap()
    assert 40 < len(rows) < 80 and rows["seeds"].sum() == 80 and rows["id"].is_unique
