"""`evaluate` and `predict` check what `run` and `import` do."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import surface
from support.data import MISREAD, C, E, N
from support.models import tiny_checkpoint
from support.small_studies import DAM, bert, frames, run, study, written

import seedwise
from seedwise.labels import THREE_WAY
from seedwise.results.scoring_checks import check_label_order
from seedwise.store.catalog import Condition, Run

PARTS = frames()
THAI = pd.read_csv(MISREAD / "O1-thai.csv")


def said(frame):
    notes = frame["note"].dropna() if "note" in frame else []
    return " ".join([*frame.attrs["warnings"], *frame.attrs["notes"], *notes])


def shared(pairs, *trained_on):
    def keys(frame):
        return (frame["premise"] + "|" + frame["hypothesis"]).str.lower()

    return keys(pairs).isin(keys(pd.concat(trained_on))).sum()


@pytest.fixture(scope="module")
def results(tmp_path_factory, tiny_bert):
    staged = {"after": "first", "extra_train": ["extra"], "epochs": 1}
    models = {"bert": bert(tiny_bert, epochs=1), "dam": DAM, "staged": DAM | staged}
    challenge = PARTS["challenge"]
    data = {"first": {"train": challenge[:20]}, "extra": {"train": challenge[20:30]}}
    return run(study(models, seeds=1, evaluate=[], data=data), tmp_path_factory.mktemp("checks"))


def test_pairs_from_any_stage_of_training_are_counted(results):
    shouted = PARTS["train"][:15].assign(premise=lambda frame: frame["premise"].str.upper())
    pairs = pd.concat([shouted, PARTS["challenge"]]).drop(columns="id", errors="ignore")
    own = shared(pairs, PARTS["train"])
    every = shared(pairs, PARTS["train"], PARTS["challenge"][:30])
    assert 15 <= own <= every - 25
    for model, seen in [("dam", own), ("staged", every)]:
        sentence = f" on pairs included {seen} of the 65 pairs"
        assert sentence in said(results.predict(pairs, model=model))
        assert sentence in said(results.evaluate(pairs, model=model, progress=False))
        assert sentence in said(results.scores(model=model, on="data"))


def test_the_folder_holds_no_training_text(results):
    kept = [pd.read_parquet(path) for path in results.path.glob("training/*")]
    assert kept and all(frame.dtypes.to_dict() == {"hash": "uint64"} for frame in kept)


def test_an_old_folder_says_that_it_cannot_check_until_the_study_is_run_again(tmp_path):
    home = shutil.copytree(surface.FORMAT_1, tmp_path / "old")
    old, pairs = seedwise.open(home / "results"), home / "pairs-train.csv"
    chosen = {"model": "dam", "train": "pairs"}
    assert "lacks the data to check pairs-train:all for overlap" in said(
        old.predict(pairs, **chosen)
    )
    assert "lacks the data to check pairs-train:all" in said(
        old.evaluate(pairs, progress=False, **chosen)
    )
    before = written(old.path)
    run(home / "study.toml", old.path)
    assert "included 48 of the 48 pairs" in said(old.scores(on="pairs-train"))
    assert written(old.path) == before


@pytest.mark.parametrize("model", ["bert", "dam"])
def test_text_that_the_model_cannot_read_draws_a_warning(results, model):
    for frame in (results.predict(THAI, model=model), results.evaluate(THAI, model=model)):
        assert f"{model}: the vocabulary lacks 100% of the tokens" in said(frame)
    assert "vocabulary" not in said(results.predict(PARTS["test"], model=model))


def test_the_share_counts_the_texts_own_tokens(results):
    frame = results.predict(("the poet แมว", "the"), model="bert")
    assert "lacks 25% of the tokens" in said(frame)


def test_a_study_of_thai_with_an_english_bert_says_so_before_and_after_training(tmp_path, caplog):
    scores = run(MISREAD / "O1-thai.toml", tmp_path).scores()
    assert "bert can learn little from pairs:train: 100% of the tokens" in caplog.text
    assert "lacks 100% of the tokens in pairs:test" in said(scores)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A checkpoint, and pairs labelled with its own answers."""
    home = tmp_path_factory.mktemp("published")
    checkpoint = tiny_checkpoint(home / "nli", labels=THREE_WAY, initializer_range=1.0)
    first = seedwise.Study(home / "first")
    first.evaluate(PARTS["train"], checkpoint=checkpoint, progress=False)
    pairs = PARTS["train"].assign(label=first.predictions()["prediction"].astype(str))
    assert set(pairs["label"]) == set(THREE_WAY)
    return checkpoint, pairs


def test_another_label_order_that_fits_far_better_draws_a_warning(published, tmp_path, caplog):
    (checkpoint, pairs), results = published, seedwise.Study(tmp_path)
    wrong = results.evaluate(pairs, checkpoint=checkpoint, labels=[N, C, E], progress=False)
    sentence = "scores 0.0% on data:all, but would score 100.0% if its outputs were in the order "
    for frame in (wrong, results.predict(pairs)):
        assert sentence + ",".join(THREE_WAY) in said(frame)
    assert "replaces it in the tables" not in caplog.text

    right = results.evaluate(pairs, checkpoint=checkpoint, progress=False)
    assert right["mean"][0] == 1 and "would score" not in said(right)
    assert f'"nli" was {checkpoint} with other weights, labels, max_length or long' in caplog.text
    assert sorted(results.scores(old=True)["mean"]) == [0, 1]


def test_predict_keeps_the_gold_label(results):
    assert list(results.predict(PARTS["test"], model="dam")["label"]) == list(
        PARTS["test"]["label"]
    )
    assert "label" not in results.predict(("A dog runs.", "It moves."), model="dam")


def test_the_warning_on_label_order_names_the_training_set():
    condition = Condition(model="a", train="own", recipe="0" * 8, origin="trained")
    run = Run(id="0" * 16, condition=condition, seed=0)
    gold = np.arange(300) % 3
    (caveat,) = check_label_order(run, "s:test", [(gold + 1) % 3], THREE_WAY, gold, THREE_WAY)
    assert caveat.text.startswith("a@own scores 0.0% on s:test")
