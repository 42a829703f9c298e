"""`evaluate`, `predict` and `export`."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.cli import records
from support.cli import seedwise as command
from support.data import MISREAD
from support.models import tiny_checkpoint
from support.small_studies import DAM, answers, bert, frames, run, study, written
from transformers import pipeline
from typer.testing import CliRunner

import seedwise
from seedwise import SeedwiseError
from seedwise.cli import app
from seedwise.store.folder import Folder

COLUMNS = ["p_entailment", "p_neutral", "p_contradiction"]
CPU = {"device": "cpu", "side_by_side": 1}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("models")
    albert = bert(tiny_checkpoint(home / "albert", "albert"), max_length=17, truncate="premise")
    (home / "vectors.txt").write_text("the 0.1 0.2\npoet 0.3 -0.4\nknows -0.5 0.6\n")
    models = {"albert": albert, "dam": DAM | {"vectors": str(home / "vectors.txt")}}
    return run(study(models, seeds=3, compute=CPU), home / "out").path


@pytest.fixture
def results(finished, tmp_path):
    return seedwise.open(shutil.copytree(finished, tmp_path / "out"))


def piped(folder, pairs, **options):
    """transformers' own probabilities, by label name."""
    texts = [
        {"text": p, "text_pair": h}
        for p, h in zip(pairs["premise"], pairs["hypothesis"], strict=True)
    ]
    found = pipeline("text-classification", model=str(folder), device="cpu")(
        texts, top_k=None, **options
    )
    return [{item["label"]: item["score"] for item in items} for items in found]


def test_scoring_later_gives_what_scoring_at_once_gave(results, finished, tmp_path):
    frames()["challenge"].to_csv(tmp_path / "again.csv", index=False)
    for path in results.path.glob("runs/*/predictions/*"):
        path.unlink()
    shutil.rmtree(results.path / "cache")
    before = written(results.path)
    scores = records("evaluate", results.path, "--on", tmp_path / "again.csv")
    assert [(s["model"], s["on"], s["seeds"]) for s in scores] == [
        (model, "again:all", 3) for model in ("albert", "dam")
    ]
    assert list(answers(results.path, on="again").values()) == list(
        answers(finished, on="challenge").values()
    )
    assert written(results.path) == before


def test_predict_averages_the_seeds_and_shows_their_disagreement(results):
    pairs = frames()["challenge"].drop(columns="label")
    for model in ("albert", "dam"):
        stored = results.predictions(model=model, on="challenge")
        each = np.stack([rows[COLUMNS] for _, rows in stored.groupby("seed")])
        found, best = results.predict(pairs, model=model), each.mean(0).argmax(1)
        np.testing.assert_allclose(found[COLUMNS], each.mean(0), atol=1e-5)
        assert list("p_" + found["prediction"]) == [COLUMNS[i] for i in best]
        np.testing.assert_allclose(found["agreement"], (each.argmax(2) == best).mean(0))
        np.testing.assert_allclose(
            found["p_sd"], each[:, range(50), best].std(0, ddof=1), atol=1e-5
        )
    texts = ["--premise", pairs["premise"][0], "--hypothesis", pairs["hypothesis"][0]]
    (one,) = records("predict", results.path, "--model", "dam", "--seed", 1, *texts)
    assert [one[name] for name in COLUMNS] == pytest.approx(each[1, 0], abs=1e-5)
    assert (one["seeds"], one["p_sd"]) == (1, None)
    with pytest.raises(SeedwiseError, match="with --model: albert or dam"):
        results.predict(pairs)
    by_name = results.predict("challenge:test", model="dam")
    np.testing.assert_allclose(by_name[COLUMNS], each.mean(0), atol=1e-5)


def test_the_exported_seed_is_the_best_on_validation_and_a_pipeline_agrees(results, tmp_path):
    command("export", results.path, "--model", "albert", "--out", tmp_path / "shipped")
    validation = results.scores(model="albert", on="pairs:validation", per_seed=True)
    best = validation["seed"][validation["accuracy"].idxmax()]
    stored = results.predictions(model="albert", on="pairs", seed=[best])
    assert results.status(model="albert")["truncated"].min() > 0
    found = piped(tmp_path / "shipped", frames()["test"], truncation="only_first")
    np.testing.assert_allclose(
        [[p[c[2:]] for c in COLUMNS] for p in found], stored[COLUMNS], atol=1e-5
    )

    card = (tmp_path / "shipped/README.md").read_text()
    assert f"seed {best}, the best of 3" in card and 'truncation="only_first"' in card
    assert f"{results.scores(model='albert', on='pairs')['mean'][0]:.4f}" in card
    with pytest.raises(SeedwiseError, match="exists already"):
        results.export(tmp_path / "shipped", model="albert")
    assert (results.export(tmp_path / "again", model="albert") / "README.md").is_file()
    with pytest.raises(SeedwiseError, match=r"cannot be exported: .*`vectors`"):
        results.export(tmp_path / "other", model="dam")


@pytest.mark.parametrize("out", [".", "../link"])
def test_an_export_fills_a_folder_that_exists_and_follows_the_umask(
    out, results, tmp_path, monkeypatch
):
    (shipped := tmp_path / "shipped").mkdir()
    (tmp_path / "link").symlink_to(shipped)
    for path in results.path.glob("runs/*/weights/*"):
        path.chmod(0o600)  # as the first release left them
    monkeypatch.chdir(shipped)
    earlier = os.umask(0o027)
    try:
        results.export(out, model="albert")
    finally:
        os.umask(earlier)
    modes = {path.name: path.stat().st_mode & 0o777 for path in Path().iterdir()}
    assert {"model.safetensors", "README.md"} < modes.keys() and set(modes.values()) == {0o640}


def test_kept_weights_can_be_read_by_whoever_can_read_the_rest(finished):
    assert len({path.stat().st_mode for path in finished.glob("runs/**/*.*")}) == 1


def test_a_sets_name_stays_text_in_the_model_card(results, tmp_path):
    with Folder(results.path).editing() as catalog:
        for info in catalog.sets:
            info.on = info.on.replace("pairs", "<img src=x>[a](b)")
    card = (results.export(tmp_path / "shipped", model="albert") / "README.md").read_text()
    assert "img src" in card and "[a](b)" not in card and not re.search(r"(?<!\\)<img", card)


@pytest.mark.parametrize("format", ["markdown", "latex"])
def test_evaluating_two_sets_keeps_the_warnings_of_both(format, results):
    sets = ["--on", "challenge", "--on", MISREAD / "O1-thai.csv", "--format", format]
    done = CliRunner().invoke(app, ["evaluate", *map(str, [results.path, "--model", "dam", *sets])])
    assert "challenge:test" in done.stdout and "of the tokens in O1-thai:all" in done.stdout


@pytest.mark.parametrize(
    ("kind", "names", "meaning", "scoring"),
    [
        ("roberta", ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"], None, "exact"),
        ("deberta-v2", ["not_entailment", "entailment"], None, "two-way"),
        (
            "bert",
            ["LABEL_0", "LABEL_1", "LABEL_2"],
            ["neutral", "contradiction", "entailment"],
            "exact",
        ),
    ],
)
def test_a_checkpoints_outputs_are_matched_by_name(kind, names, meaning, scoring, tmp_path):
    folder, pairs = tiny_checkpoint(tmp_path / kind, kind, names), frames()["test"]
    results = seedwise.Study(tmp_path / "new")
    if meaning:
        with pytest.raises(SeedwiseError, match=r"does not name its outputs.*--labels"):
            results.evaluate(pairs, checkpoint=folder)
        assert not results.path.exists()
    scores = results.evaluate(pairs, checkpoint=folder, labels=meaning, progress=False)
    assert (scores["model"][0], scores["scoring"][0]) == (kind, scoring)
    ours = meaning or [name.lower().replace("not_", "non-") for name in names]
    expected = [[p[name] for name in names] for p in piped(folder, pairs)]
    stored = results.predictions()
    np.testing.assert_allclose(
        stored[[f"p_{name}" for name in ours]],
        expected,
        atol=0.02 if results.status()["path"][0] == "cuda-graphs" else 1e-4,
    )
    assert stored["seed"].isna().all()
    shipped = piped(results.export(tmp_path / "shipped"), pairs)
    assert [max(p, key=p.get) for p in shipped] == list(stored["prediction"])


def test_a_checkpoint_without_a_classifier_is_refused(tiny_bert, tmp_path):
    with pytest.raises(SeedwiseError, match="has no classifier"):
        seedwise.Study(tmp_path).evaluate(frames()["test"], checkpoint=tiny_bert, labels=["a", "b"])


@pytest.mark.long
@pytest.mark.parametrize(
    "checkpoint",
    [
        "cross-encoder/nli-MiniLM2-L6-H768",
        pytest.param("facebook/bart-large-mnli", marks=pytest.mark.slow),
    ],
)
def test_published_checkpoints_with_different_orders_both_score_well(
    checkpoint, local_sets, tmp_path
):
    pairs = (
        seedwise.data_show("mnli")
        .dropna(subset="label")
        .head(90)[["premise", "hypothesis", "label"]]
    )
    scores = seedwise.Study(tmp_path).evaluate(pairs, checkpoint=checkpoint, progress=False)
    assert scores["mean"][0] > 0.78  # any other order of the outputs gives under 0.4


@pytest.mark.long
def test_a_list_of_built_in_names_is_a_set_each(results, local_sets):
    scores = results.evaluate(["rte", "challenge"], model="dam", progress=False)
    assert list(scores["on"]) == ["rte:validation", "challenge:test"]
