"""Scores keep their meaning, however they were scaled, rounded, headed or left empty."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from support.advice import advised_words
from support.data import made_up, names, refusal, stored, write
from support.importing import INPUTS, imported
from support.texts import labelled_texts

import seedwise

SMS = INPUTS / "sms.csv"
SPAM = np.array([0.9, 0.2, 0.9, 0.2, 0.9, 0.2, 0.9, 0.2, 0.9, 0.2, 0.3, 0.0])
BOTH = np.c_[1 - SPAM, SPAM]
SAID = ["spam" if score > 0.5 else "ham" for score in SPAM]


@pytest.fixture
def bring(tmp_path):
    def run(source, on=SMS, **keywords):
        if isinstance(source, str):
            source = write(tmp_path / "answers.txt", source)
        seedwise.import_predictions(tmp_path / "out", source, model="m", on=on, **keywords)
        ((_, predictions),) = stored(tmp_path / "out")
        return predictions

    return run


@pytest.mark.parametrize("file", ["A-over-one.csv", "O-few-over-one.csv"])
def test_probabilities_a_little_over_one_are_probabilities(bring, file, tmp_path):
    given = pd.read_csv(INPUTS / file).to_numpy()
    np.testing.assert_allclose(bring(INPUTS / file).probabilities, given / 1.00002, atol=1e-6)
    study = seedwise.open(tmp_path / "out")
    assert study.scores()["mean"].item() == pytest.approx(10 / 12)
    if file.startswith("A"):
        assert study.calibration()["confidence"].item() == pytest.approx(0.973, abs=5e-4)


def test_a_probability_a_little_below_zero_is_zero(bring):
    result = bring(pd.DataFrame({"ham": 1 - SPAM + 1e-5, "spam": SPAM - 1e-5})).probabilities
    np.testing.assert_allclose(result, BOTH, atol=1e-4)
    assert result.min() == 0


@pytest.mark.parametrize("classes", [3, 12, 77])
@pytest.mark.parametrize(("scale", "decimals"), [(1, 2), (1, 3), (100, 0), (100, 1)])
@pytest.mark.parametrize("headed", [True, False])
def test_rounded_probabilities_and_percentages_are_renormalised(
    bring, classes, scale, decimals, headed
):
    labels = [f"intent{number:02}" for number in range(classes)]
    pairs = made_up(154, labels).assign(label=np.resize(labels, 154))
    exact = np.random.default_rng(0).dirichlet(np.full(classes, 0.3), 154)
    exact[:20] = 0.0049  # all but one score of these rows are rounded down
    exact[:20, 0] = 1 - 0.0049 * (classes - 1)
    rounded = (exact * scale).round(decimals)
    text = pd.DataFrame(rounded, columns=labels).to_csv(
        index=False, header=headed, float_format="%g"
    )
    result = bring(text, on=pairs, labels=None if headed else labels)
    np.testing.assert_allclose(result.probabilities, rounded / rounded.sum(1)[:, None], atol=1e-6)
    assert result.codes.tolist() == rounded.argmax(1).tolist()


WHOLE = (BOTH * 100).round().astype(int)
FORMS = {
    "percent signs": ("ham,spam\n" + "".join(f"{a}%,{b} %\n" for a, b in WHOLE), {}),
    "percent signs and decimal commas": (
        "p_ham;p_spam\n" + "".join(f"{a},0%;{b},0%\n" for a, b in WHOLE),
        {},
    ),
    "named columns": (pd.DataFrame(WHOLE, columns=["a", "b"]), {"columns": "a,b"}),
    "a list in a column": (pd.DataFrame({"scores": WHOLE.tolist()}), {}),
    "one percentage": (pd.DataFrame({"score": WHOLE[:, 1]}), {"positive": "spam"}),
    "one percent sign": ("".join(f"{b}%\n" for b in WHOLE[:, 1]), {"positive": "spam"}),
    "one score over 1": (pd.DataFrame({"p": 1.00001 - SPAM}), {"positive": "ham"}),
    "the first class's column alone": (pd.DataFrame({"p_ham": 1 - SPAM}), {}),
    "the second class's column alone": (pd.DataFrame({"spam": SPAM}), {}),
    "a remark beside the classes": (
        pd.DataFrame({"ham": 1 - SPAM, "spam": SPAM, "kind": "sms"}).to_csv(index=False),
        {},
    ),
    "a title above the header": (
        "Scores of May\n" + pd.DataFrame({"p_ham": 1 - SPAM, "p_spam": SPAM}).to_csv(index=False),
        {},
    ),
    "headed 1 and 0": (pd.DataFrame({1: SPAM, 0: 1 - SPAM}), {}),
    "a reversed frame": (pd.DataFrame(BOTH).iloc[:, ::-1], {}),
    "headed 1 and 0 with an index": (pd.DataFrame({1: SPAM, 0: 1 - SPAM}).to_csv(), {}),
    "headed 1.0 and 0.0": (pd.DataFrame({1.0: SPAM, 0.0: 1 - SPAM}).to_csv(index=False), {}),
    "headed 2 and 1": (pd.DataFrame({2: SPAM, 1: 1 - SPAM}).to_csv(index=False), {}),
    "headed 1 and 0 beside answers": (pd.DataFrame({"pred": SAID, 1: SPAM, 0: 1 - SPAM}), {}),
    "headed 1 and 0 beside a remark": (pd.DataFrame({"kind": "sms", 1: SPAM, 0: 1 - SPAM}), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_probabilities_come_from_every_form(bring, form):
    source, keywords = FORMS[form]
    result = bring(source, labels=["ham", "spam"], **keywords)
    assert names(result) == SAID
    np.testing.assert_allclose(result.probabilities, BOTH, atol=1e-4)


def test_columns_headed_by_numbers_are_read_by_their_headers(bring, caplog):
    result = bring(INPUTS / "R-columns.csv", labels=["ham", "spam"])
    assert names(result) == SAID and caplog.text == ""


@pytest.mark.parametrize(
    "scores",
    [
        {"ham": BOTH[:, 0] * 0.7, "spam": SPAM * 0.7},
        {"ham": BOTH[:, 0] * 70, "spam": SPAM * 70},
        {"ham": BOTH[:, 0] * 1.00001, "spam": np.minimum(SPAM * 2, 1.00001)},
        {"p_ham": BOTH[:, 0] * 7, "p_spam": SPAM * 7},
    ],
)
def test_scores_that_do_not_add_up_are_not_taken_for_logits(bring, scores, caplog):
    result = bring(pd.DataFrame(scores))
    assert names(result) == SAID and result.probabilities is None
    assert "without probabilities" in caplog.text


def test_an_import_says_when_it_took_scores_for_logits(bring, caplog):
    caplog.set_level(logging.INFO)
    bring(BOTH * 4 - 1, labels=["ham", "spam"])
    assert "read as logits" in caplog.text and "none is negative" not in caplog.text
    bring(BOTH * 4, labels=["ham", "spam"], replace=True)
    assert "none is negative" in caplog.text


def test_a_row_that_rounding_cannot_explain_is_named(bring):
    damaged = pd.DataFrame(WHOLE, columns=["ham", "spam"])
    damaged.loc[4, "spam"] = 9
    message = refusal(bring, damaged.to_csv(index=False))
    assert "line 6" in message and "add up to 100" in message


PIPELINE = json.loads((INPUTS / "Q-pipeline.json").read_text())


@pytest.mark.parametrize("positive", [None, "spam", "ham"])
@pytest.mark.parametrize(
    "source",
    [
        INPUTS / "Q-pipeline.json",
        PIPELINE,
        pd.DataFrame(PIPELINE).to_csv(),
        pd.DataFrame(PIPELINE).assign(text=pd.read_csv(SMS)["text"]),
        pd.DataFrame(PIPELINE).set_axis(["prediction", "confidence"], axis=1),
    ],
    ids=range(5),
)
def test_a_pipelines_score_belongs_to_its_label(bring, source, positive, caplog):
    result = bring(source, positive=positive)
    assert names(result) == [item["label"] for item in PIPELINE]
    assert result.probabilities is None and caplog.text == ""


def test_one_empty_score_is_named_and_the_suggested_flag_leaves_the_scores_out(tmp_path):
    command = [tmp_path / "out", INPUTS / "T-one-blank.csv", "--model", "m"]
    command += ["--on", INPUTS / "T-set.csv"]
    message = refusal(imported, *command)
    assert "line 2" in message and '"p_entailment" is empty' in message
    (run,) = imported(*command, *advised_words(message, "--column", -1))
    assert run["accuracy"] == pytest.approx(4 / 6)


def test_answers_beside_no_scores_at_all_are_kept_and_named(bring, caplog):
    frame = pd.DataFrame({"prediction": SAID, "p_ham": 1 - SPAM, "p_spam": SPAM})
    frame.loc[3, ["p_ham", "p_spam"]] = np.nan
    result = bring(frame.to_csv(index=False))
    assert names(result) == SAID and np.isnan(result.probabilities).any(1).nonzero()[0] == [3]
    assert "line 5" in caplog.text and "contradict" not in caplog.text


def test_a_model_that_confuses_two_of_many_classes_is_not_taken_for_the_gold_labels(tmp_path):
    classes = list("abcdefghijkl")
    scores = pd.DataFrame(np.eye(12)[[1, *range(1, 12)] * 2] * 0.76 + 0.02, columns=classes)
    result = seedwise.import_predictions(
        tmp_path, scores, model="m", on=labelled_texts(classes * 2)
    )
    assert result["accuracy"].tolist() == [pytest.approx(11 / 12)]


def test_columns_that_are_headed_by_numbers_can_be_named(tmp_path):
    command = [tmp_path, INPUTS / "R-columns.csv", "--model", "m", "--on", INPUTS / "sms.csv"]
    (run,) = imported(*command, "--column", "1,0", "--labels", "ham,spam")
    assert run["accuracy"] == pytest.approx(11 / 12)
