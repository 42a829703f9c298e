"""fastText's own output is imported as it is printed."""

import pytest
from support.data import names, stored, write
from support.texts import labelled_texts

import seedwise

GOLD = ["ham", "spam"] * 6
SAID = ["spam", *GOLD[1:]]
OTHER = {"ham": "spam", "spam": "ham"}


@pytest.mark.parametrize("prefix", ["", "__label__"])
@pytest.mark.parametrize(
    ("line", "has_scores"),
    [
        ("__label__{}", False),
        ("__label__{} __label__{}", False),
        ("__label__{} 0.93", False),
        ("__label__{} 1.00001 __label__{} 1.2e-05", True),
    ],
)
def test_the_first_label_of_a_line_is_the_answer(line, has_scores, prefix, tmp_path):
    path = write(tmp_path / "a.txt", "".join(line.format(a, OTHER[a]) + "\n" for a in SAID))
    on = labelled_texts([prefix + label for label in GOLD])
    seedwise.import_predictions(tmp_path / "out", path, model="m", on=on)
    predictions = stored(tmp_path / "out")[0][1]
    assert names(predictions) == [prefix + label for label in SAID]
    assert (predictions.probabilities is not None) == has_scores
