"""Classes that differ only in letter case stay apart in predictions too."""

import pandas as pd
import pytest
from support.data import names, refusal, stored
from support.texts import labelled_texts, with_class_label

import seedwise

CLASSES = ["IT", "it", "de"]
NUMBERS = [0, 1, 2, 0, 1, 2]
ANSWERS = [CLASSES[number] for number in NUMBERS]
SET = with_class_label(labelled_texts(NUMBERS), CLASSES)
SCORES = [[0.8 if column == number else 0.1 for column in range(3)] for number in NUMBERS]


@pytest.mark.parametrize(
    ("predictions", "labels"),
    [(ANSWERS, None), (NUMBERS, CLASSES), (pd.DataFrame(SCORES), CLASSES)],
)
def test_words_numbers_and_scores_keep_both_classes(tmp_path, predictions, labels):
    seedwise.import_predictions(tmp_path, predictions, model="m", on=SET, labels=labels)
    assert names(stored(tmp_path)[0][1]) == ANSWERS


def test_scores_that_are_headed_by_both_are_refused(tmp_path):
    scores = pd.DataFrame(SCORES, columns=CLASSES)
    message = refusal(seedwise.import_predictions, tmp_path, scores, model="m", on=SET)
    assert "differ only in letter case" in message
