"""Where classes are named by numbers, a file's numbers are all classes or all positions."""

import numpy as np
import pandas as pd
import pytest
from support.data import names, refusal, stored
from support.importing import INPUTS

import seedwise

STARS = list("12345")
SAID = pd.read_csv(INPUTS / "B-answers.csv")["prediction"].to_numpy()
SCORES = np.eye(5)[SAID - 1] * 0.5 + 0.1


@pytest.fixture
def bring(tmp_path):
    def run(source, on=INPUTS / "B-stars.csv", classes=STARS, **keywords):
        options = {"labels": classes}
        seedwise.import_predictions(tmp_path, source, model="m", on=on, options=options, **keywords)
        return names(stored(tmp_path)[0][1])

    return run


SOURCES = {
    "the classes": (INPUTS / "B-answers.csv", False),
    "the classes as floats": (SAID.astype(float), False),
    "positions": (SAID - 1, True),
    "LABEL_0": ([f"LABEL_{star - 1}" for star in SAID], True),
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
        assert bring(given, labels=labels) == list(map(str, SAID))


def test_scores_beside_the_answers_tell_classes_from_positions(bring):
    said = SAID.clip(max=4)
    frame = pd.DataFrame({"prediction": said, "probs": (np.eye(5)[said - 1] * 0.5 + 0.1).tolist()})
    assert bring(frame, labels=STARS) == list(map(str, said))


def test_a_mixture_of_classes_and_positions_is_refused(bring):
    assert "neither all classes" in refusal(bring, np.r_[0, SAID[1:]], labels=STARS)


def test_signed_classes_are_not_positions(bring):
    on, classes = pd.DataFrame({"text": list("abcdef"), "label": [-1, 0, 1] * 2}), ["-1", "0", "1"]
    said = [-1, 0, 1, 1, 0, 1]
    assert bring(said, on, classes, labels=classes) == list(map(str, said))


def test_a_flag_that_names_a_class_means_that_class_and_no_position(bring):
    on, classes = pd.DataFrame({"text": list("abcd"), "label": [1, 2] * 2}), ["1", "2"]
    found = bring([0.9, 0.2, None, 0.3], on, classes, labels=classes, positive="1", blank="1")
    assert found == list("1212")
