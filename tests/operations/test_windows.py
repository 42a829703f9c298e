"""`long = "windows"` in `run`, `evaluate` and `predict`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support.models import MINILM, generated, tiny_checkpoint
from support.small_studies import DAM, bert, frames, run, study, written

import seedwise
from seedwise.labels import THREE_WAY

COLUMNS = [f"p_{label}" for label in THREE_WAY]


def documents():
    """Eight long pairs, and then eight short ones."""
    rows, filler = frames()["test"].head(16), generated()["train"]["premise"]
    rows.loc[:7, "premise"] = [" ".join(filler[9 * n : 9 * n + 9]) for n in range(8)]
    return rows


@pytest.fixture(scope="module")
def folder(tiny_bert, tmp_path_factory):
    plain = {"cut": bert(tiny_bert, max_length=32), "words": DAM | {"max_length": 16}}
    models = plain | {f"{name}+": model | {"long": "windows"} for name, model in plain.items()}
    spec = study(models, evaluate=["docs"], track=["docs"], data={"docs": {"test": documents()}})
    out = tmp_path_factory.mktemp("windows") / "study"
    assert run(spec, out).problems == []
    return out


def chances(results, model, on="docs"):
    return results.predictions(model=model, on=on, seed=1)[COLUMNS].to_numpy()


@pytest.mark.parametrize("model", ["cut", "words"])
def test_the_window_that_is_shown_decides_and_short_pairs_score_as_before(folder, model):
    results, rows = seedwise.open(folder), documents()
    cut, windows = chances(results, model), chances(results, f"{model}+")
    np.testing.assert_allclose(windows[8:], cut[8:], atol=1e-6)
    assert np.abs(windows[:8] - cut[:8]).max() > 1e-3

    found = results.predict(rows, model=model, seed=1, long="windows")
    np.testing.assert_allclose(found[COLUMNS], windows, atol=1e-6)
    assert (found["windows"] > 1).tolist() == [True] * 8 + [False] * 8
    alone = results.predict(rows.assign(premise=found["window"]), model=model, seed=1)
    np.testing.assert_allclose(alone[COLUMNS], windows, atol=1e-6)
    assert "window" not in alone
    assert "in 8 pairs of docs:test, the premise was read in windows." in " ".join(
        results.predictions(model=f"{model}+", on="docs").attrs["notes"]
    )


def test_the_window_with_the_most_entailment_is_the_one(folder):
    from seedwise.data.library import load_source
    from seedwise.models.tokenize.windows import WindowTokenizer
    from seedwise.models.tokenize.words import Vocabulary, WordTokenizer
    from seedwise.spec.recipe import complete

    results, pair = seedwise.open(folder), documents().head(1)
    words = WordTokenizer(Vocabulary([], True), complete(DAM | {"max_length": 16}))
    spans = WindowTokenizer(words).encode([load_source(pair)])[0].windows[:, 1:]
    each = [(pair["premise"][0][start:end], pair["hypothesis"][0]) for start, end in spans]
    support = results.predict(each, model="words", seed=1)["p_entailment"]
    assert support.nunique() > 3 and chances(results, "words+")[0, 0] == pytest.approx(
        support.max(), abs=1e-6
    )


def test_tracked_sets_are_read_in_windows_too(folder):
    results = seedwise.open(folder)
    for row in results.scores(on="docs", per_seed=True).itertuples():
        curve = pd.read_parquet(folder / "runs" / row.run / "curve.parquet")
        last = curve.query("on == 'docs:test' and measure == 'loss'")["value"].iloc[-1]
        scores = results.scores(on="docs", model=row.model, metric="log-loss", per_seed=True)
        assert last == pytest.approx(scores["log_loss"][row.seed], abs=1e-4)
    assert json.loads((folder / "study.json").read_text())["format"] == 3


def test_evaluate_keeps_the_same_weights_in_windows_as_a_model_of_its_own(folder, tmp_path):
    results = seedwise.open(shutil.copytree(folder, tmp_path / "copy"))
    before = chances(results, "cut")
    scores = results.evaluate("docs", model="cut", long="windows", progress=False)
    assert scores[["model", "seeds"]].to_numpy().tolist() == [["cut-windows", 2]]
    assert np.array_equal(chances(results, "cut-windows"), chances(results, "cut+"))
    assert np.array_equal(chances(results, "cut"), before)
    stored = written(results.path, "runs/*/predictions/*")
    results.evaluate("docs", model="cut", long="windows", progress=False)
    assert written(results.path, "runs/*/predictions/*") == stored
    assert len(results.compare("cut-windows", "cut")) == 1
    out = results.export(tmp_path / "out", model="cut-windows", seed=1, coverage=0.5)
    assert json.loads((out / "seedwise.json").read_text())["chosen_on"] == "pairs:validation"
    results.evaluate("docs", checkpoint=out, progress=False)
    shipped = results.predictions(model="out")[COLUMNS]
    np.testing.assert_allclose(shipped, chances(results, "cut+"), atol=1e-6)
    with pytest.raises(seedwise.SeedwiseError, match="then give --model cut-windows"):
        results.predict(documents(), model="cut", long="windows", coverage=0.5)

    run(study({"cut": DAM}, seeds=1), results.path)
    assert "cut-windows" not in set(results.scores()["model"])
    assert "cut-windows" in set(results.scores(old=True)["model"])


def test_windows_need_to_know_which_class_supports(tmp_path):
    checkpoint = tiny_checkpoint(tmp_path / "model", labels=["yes", "no"])
    rows = documents().assign(label=["yes", "no"] * 8)
    with pytest.raises(seedwise.SeedwiseError, match="Call the supported class entailment"):
        seedwise.Study(tmp_path / "out").evaluate(rows, checkpoint=checkpoint, long="windows")
    assert not (tmp_path / "out").exists()


@pytest.mark.long
def test_a_planted_sentence_lies_in_the_deciding_window(local_sets, tmp_path):
    planted = "The Norwegian violinist Ingrid Solberg bought a red sailing boat in Bergen in 1987."
    claim = "Ingrid Solberg bought a boat."
    filler = seedwise.data_show("rte:validation")["premise"].drop_duplicates()
    filler = filler[filler.str.split().str.len().cumsum() <= 5_100].tolist()
    places = (0, len(filler) // 2, len(filler))
    premises = [" ".join([*filler[:at], planted, *filler[at:]]) for at in places]
    assert len(premises[0].split()) >= 5_000
    rows = pd.DataFrame({"premise": [planted], "hypothesis": claim, "label": "entailment"})
    results = seedwise.Study(tmp_path)
    results.evaluate(rows, checkpoint=MINILM, long="windows", progress=False)
    found = results.predict([(premise, claim) for premise in premises])
    assert [planted in window for window in found["window"]] == [True] * 3
    assert (found["prediction"] == "entailment").all()
