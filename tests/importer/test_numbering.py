"""Where classes are named by numbers, a file's numbers are all classes or all positions."""

import numpy as np
import pandas as pd
import pytest
from support.advice import advised_words
from support.data import names, refusal, stored
from support.importing import INPUTS, imported
from support.texts import labelled_texts

import seedwise

STARS = list("12345")
PREDICTED = pd.read_csv(INPUTS / "B-answers.csv")["prediction"].to_numpy()
SCORES = np.eye(5)[PREDICTED - 1] * 0.5 + 0.1


@pytest.fixture
def bring(tmp_path):
    def run(source, on=INPUTS / "B-stars.csv", classes=STARS, **keywords):
        options = {"labels": classes}
        seedwise.import_predictions(tmp_path, source, model="m", on=on, options=options, **keywords)
        return names(stored(tmp_path)[0][1])

    return run


SOURCES = {
    "the classes": (INPUTS / "B-answers.csv", False),
    "the classes as floats": (PREDICTED.astype(float), False),
    "positions": (PREDICTED - 1, True),
    "LABEL_0": ([f"LABEL_{star - 1}" for star in PREDICTED], True),
    "scores under the classes": (pd.DataFrame(SCORES, columns=STARS).iloc[:, ::-1], False),
    "the same in CSV": (pd.DataFrame(SCORES, columns=STARS).add_prefix("p_"), False),
    "scores under positions": (pd.DataFrame(SCORES).add_prefix("prob_"), True),
    "a pipeline's scores": (
        [[{"label": s, "score": p} for s, p in zip(STARS, row, strict=True)] for row in SCORES],
        False,
    ),
}


@pytest.mark.parametrize("labels", [None, STARS, dict(enumerate(STARS))])
@pytest.mark.parametrize("source", SOURCES)
def test_star_ratings_are_the_same_with_labels_as_without(bring, source, labels):
    given, needs_labels = SOURCES[source]
    if needs_labels and labels is None:
        assert "--labels 0=1,1=2,2=3,3=4,4=5 (75.0%" in refusal(bring, given)
    else:
        assert bring(given, labels=labels) == list(map(str, PREDICTED))


def test_scores_beside_the_answers_tell_classes_from_positions(bring):
    predicted = PREDICTED.clip(max=4)
    frame = pd.DataFrame(
        {"prediction": predicted, "probs": (np.eye(5)[predicted - 1] * 0.5 + 0.1).tolist()}
    )
    assert bring(frame, labels=STARS) == list(map(str, predicted))


def test_a_mixture_of_classes_and_positions_is_refused(bring):
    assert "neither all classes" in refusal(bring, np.r_[0, PREDICTED[1:]], labels=STARS)


def test_signed_classes_are_not_positions(bring):
    on, classes = pd.DataFrame({"text": list("abcdef"), "label": [-1, 0, 1] * 2}), ["-1", "0", "1"]
    predicted = [-1, 0, 1, 1, 0, 1]
    assert bring(predicted, on, classes, labels=classes) == list(map(str, predicted))


def test_a_flag_that_names_a_class_means_that_class_and_no_position(bring):
    on, classes = pd.DataFrame({"text": list("abcd"), "label": [1, 2] * 2}), ["1", "2"]
    result = bring([0.9, 0.2, None, 0.3], on, classes, labels=classes, positive="1", blank="1")
    assert result == list("1212")


@pytest.mark.parametrize("classes", [["-1", "0", "1"], ["0.5", "1", "1.5"]], ids=str)
def test_classes_that_are_signed_or_fractions_are_answers_and_headers(classes, bring, tmp_path):
    on = labelled_texts(classes * 4)
    predicted = [classes[1], *(classes * 4)[1:]]
    assert bring(pd.DataFrame({"prediction": predicted}), on, classes) == predicted
    scores = pd.get_dummies(pd.Series(predicted))[classes[::-1]] * 0.7 + 0.1
    scores.to_csv(tmp_path / "seed_1.csv", index=False)
    (run,) = seedwise.import_predictions(
        tmp_path / "out", tmp_path / "seed_1.csv", model="m", on=on, options={"labels": classes}
    ).to_dict("records")
    assert run["accuracy"] == pytest.approx(11 / 12)


def test_a_gold_column_may_count_the_stars_from_zero(tmp_path):
    gold = pd.read_csv(INPUTS / "B-stars.csv")["label"]
    pd.DataFrame({"label": gold - 1, "pred": PREDICTED - 1}).to_csv(tmp_path / "a.csv", index=False)
    command = [tmp_path / "out", tmp_path / "a.csv", "--model", "m", "--on", INPUTS / "B-stars.csv"]
    command += ["--set-labels", "1,2,3,4,5"]
    message = refusal(imported, *command)
    assert "from 0" in message and "misaligned" not in message
    assert imported(*command, *advised_words(message, "--labels", -1))[0]["accuracy"] == 0.75


def test_positions_without_a_zero_draw_advice_that_moves_every_answer(bring, caplog):
    gold = np.arange(100) % 5 + 1
    bring(np.maximum(gold - 1, 1), labelled_texts(gold))
    assert "2=3,3=4,4=5" in caplog.text


def test_such_a_mixture_is_refused_with_pairs_for_the_positions_too(bring):
    assert "neither all classes" in refusal(
        bring, np.r_[0, PREDICTED[1:]], labels=dict(enumerate(STARS))
    )
