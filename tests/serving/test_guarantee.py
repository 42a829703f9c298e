"""`predict`, `export` and `threshold` say alike where a guarantee is weak, and abstain alike."""

import json

import pandas as pd
import pytest
from support.encoders import work_in_this_process
from support.small_studies import run

import seedwise

pytestmark = pytest.mark.long
GOAL = {"coverage": 0.5, "confidence": 0.9}
OTHERS = pd.DataFrame({"text": [f"zebra number {n}" for n in range(30)], "label": "other"})


@pytest.fixture(scope="module")
def study(rows, tmp_path_factory):
    """`open` has `other` as a class. `closed` has such rows out of scope, and only in its test."""
    texts = rows["texts"]
    train, validation = texts[:40], texts[40:60]
    test = pd.concat([texts[60:], OTHERS[20:]])
    data = {
        "open": {"train": pd.concat([train, OTHERS[:20]]), "test": test[1:]},
        "closed": {"train": train, "validation": validation, "test": test, "out_of_scope": "other"},
        "seen": {"test": train},
    }
    spec = {"train": ["closed", "open"], "evaluate": ["closed", "seen"], "data": data}
    models = {"words": {"architecture": "tfidf", "inverse_regularization": 10}}
    with pytest.MonkeyPatch.context() as monkeypatch:
        work_in_this_process(monkeypatch)
        return run(spec | {"models": models}, tmp_path_factory.mktemp("guarantee"))


@pytest.mark.parametrize(
    ("choose_on", "said"),
    [(None, "closed:validation has no out-of-scope rows"), ("seen", "trained on rows of seen")],
)
def test_every_command_names_the_limits_of_a_guarantee(study, choose_on, said, tmp_path):
    asked = {"train": "closed", "choose_on": choose_on}
    card = (study.export(tmp_path, **asked, **GOAL) / "README.md").read_text()
    assert said in card.replace("\\", "")
    assert said in str(study.predict(["A text."], **asked, **GOAL).attrs)
    assert said in study.threshold(on="closed", **asked, **GOAL)["note"].item()
    assert said not in str(study.predict(["A text."], **asked, coverage=0.5).attrs)


def test_an_answer_that_is_the_out_of_scope_label_is_an_abstention(study, tmp_path):
    asked = {"train": "open", "choose_on": "closed", "coverage": 0.5}
    out, texts = study.export(tmp_path, **asked), OTHERS["text"].tolist()
    for answers in (seedwise.load(out).predict(texts), study.predict(texts, **asked)):
        assert (answers["p_other"] > 0.8).all() and not answers["answered"].any()


def test_without_a_validation_split_the_advice_works(study):
    with pytest.raises(seedwise.SeedwiseError, match=r"no validation split.*--choose-on") as error:
        study.predict(["A text."], train="open", coverage=0.5)
    advised = str(error.value).split("--choose-on ")[1].split()[0].rstrip(",.")
    assert len(study.predict(["A text."], train="open", coverage=0.5, choose_on=advised)) == 1


def test_an_export_allows_for_having_chosen_its_seed(rows, tmp_path, monkeypatch):
    texts, goal = rows["texts"], {"coverage": 0.5, "confidence": 0.8}
    data = {"t": {"train": texts[:40], "validation": texts[40:70], "test": texts[70:]}}
    models = {"words": {"architecture": "tfidf", "inverse_regularization": 10, "train_rows": 30}}
    work_in_this_process(monkeypatch)
    study = run({"seeds": 4, "train": ["t"], "data": data, "models": models}, tmp_path / "study")
    best = study.scores(on="t:validation", per_seed=True).set_index("seed")["accuracy"].idxmax()

    def exported(name, **asked):
        manifest = study.export(tmp_path / name, **goal, **asked) / "seedwise.json"
        return json.loads(manifest.read_bytes())["threshold"]

    def judged(confidence):
        table = study.threshold(on="t:test", coverage=0.5, confidence=confidence, per_seed=True)
        return table.set_index("seed").loc[best, "threshold"]

    assert exported("best") == judged(0.95) < judged(0.8) == exported("named", seed=int(best))
