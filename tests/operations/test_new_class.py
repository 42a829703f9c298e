"""A shipped model against its retrained successor, after the data has gained a class."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support.data import refusal
from support.models import generated, tiny_checkpoint
from support.small_studies import bert, run
from support.studies import only

import seedwise

pytestmark = pytest.mark.long
OLD = ["Billing", "login"]  # a declared name keeps its capital, which a checkpoint's must match
GATE = {"on": "tickets:test", "require": "no-worse", "margin": 0.1}


def tickets(classes):
    """The first word gives the class away."""
    texts = generated()["train"]["premise"].drop_duplicates().head(200)
    words = dict(zip(classes, ["poet", "knows", "not"], strict=False))
    rows = [(f"{word} {word} {text}", name) for name, word in words.items() for text in texts]
    return pd.DataFrame(rows, columns=["text", "label"])


def study_of(models, classes):
    data = {"tickets": {"file": tickets(classes), "labels": classes, "shares": [0.6, 0.1, 0.3]}}
    compute = {"device": "cpu", "side_by_side": 1}
    return {"seeds": 2, "train": ["tickets"], "data": data, "models": models, "compute": compute}


@pytest.fixture(scope="module")
def home(tiny_bert, tmp_path_factory):
    home, model = tmp_path_factory.mktemp("shipping"), bert(tiny_bert, epochs=4)
    study = run(study_of({"old": model}, OLD), home / "out")
    study.export(home / "shipped", model="old")
    study.export(home / "onnx", model="old", as_="onnx")
    run(study_of({"new": model}, [*OLD, "fraud"]), home / "out")
    return home


@pytest.fixture
def study(home, tmp_path):
    return seedwise.open(shutil.copytree(home / "out", tmp_path / "out"))


@pytest.mark.parametrize(
    ("name", "model", "checkpoint"),
    [
        ("old", "old", None),
        ("old-onnx", "old-onnx", None),
        ("shipped", None, "shipped"),
        ("old-onnx", None, "onnx"),
    ],
)
def test_the_shipped_model_is_wrong_on_the_new_class_and_gates_its_successor(
    name, model, checkpoint, home, study
):
    checkpoint = checkpoint and home / checkpoint
    scores = study.evaluate("tickets:test", model=model, checkpoint=checkpoint, progress=False)
    assert only(scores).model == name and "has no output for fraud" in only(scores).note
    by_class = study.scores(on="tickets:test", model=name, by="label")
    assert list(by_class["mean"].round(1)) == [1, 1, 0]
    assert only(study.compare("new", name, **GATE)).met

    gold = study.predictions(on="tickets:test", model="new", seed=0)["label"]
    broken = [list(np.where(gold == "fraud", "login", gold))]
    study.import_predictions(broken, model="broken", on="tickets:test", fixed=True)
    found = only(study.compare("broken", name, **GATE))
    assert found.least_gain > -0.1 and not found.met


@pytest.mark.usefixtures("without_charts")
def test_the_report_and_the_operating_point_take_the_old_model(study, tmp_path):
    study.evaluate(["tickets:test", "tickets:validation"], model="old", progress=False)
    assert "has no output for fraud" in study.report().read_text(encoding="utf-8")
    answered = study.predict("tickets:test", model="old", coverage=0.5)["answered"]
    assert 0.3 < answered.mean() < 0.7


def test_unrelated_classes_are_refused_and_the_advice_works(home, study, tmp_path):
    other = tiny_checkpoint(tmp_path / "other", labels=["spam", "ham", "login"])
    assert "--labels" in refusal(study.evaluate, "tickets:test", checkpoint=other)
    named = study.evaluate("tickets", checkpoint=other, labels=["fraud", *OLD], progress=False)
    assert only(named).examples == only(study.scores(model="new")).examples

    renamed = tiny_checkpoint(tmp_path / "renamed", labels=["billing", "login", "scam"])
    warnings = study.evaluate("tickets", checkpoint=renamed, progress=False).attrs["warnings"]
    assert any("predicts scam" in text and "--labels" in text for text in warnings)
    named = study.evaluate("tickets", checkpoint=renamed, labels=[*OLD, "fraud"], progress=False)
    assert not any(
        "fraud" in text for text in named.attrs["warnings"] if "has no output for" in text
    )

    rows = tickets(["money", "login"])
    rows.to_csv(file := tmp_path / "renamed.csv", index=False)
    assert "--label-map" in refusal(study.evaluate, file, model="old")
    options = {"label_map": {"money": "Billing"}}
    assert only(study.evaluate(file, model="old", options=options, progress=False))["mean"] > 0.95

    onnx = {"checkpoint": home / "onnx"}
    assert "Leave out --max-length" in refusal(study.evaluate, "tickets", max_length=9, **onnx)
    assert "Leave out --model" in refusal(study.evaluate, "tickets", model="live", **onnx)
    assert only(study.evaluate("tickets", progress=False, **onnx)).model == "old-onnx"
