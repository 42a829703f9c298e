"""A missing answer is a blank at its own row, in whatever holds the answers."""

import json

import numpy as np
import pandas as pd
import pytest
from support.data import names, refusal, stored, write
from support.importing import INPUTS
from support.marks import long_except

import seedwise

SMS = INPUTS / "sms.csv"
LABELS = ["ham", "spam"]
SAID = ["spam", "ham"] * 5 + ["ham", "ham"]
NUMBERS = [LABELS.index(word) for word in SAID]
SCORES = [[0.2, 0.8] if number else [0.9, 0.1] for number in NUMBERS]


def without(items, row, gap=None):
    return [gap if at == row else item for at, item in enumerate(items)]


def saved(path, save):
    save(path)
    return path


def column(row):
    return pd.DataFrame({"prediction": without(SAID, row)})


SOURCES = {
    "words with None": lambda row, _: without(SAID, row),
    "words with NaN": lambda row, _: without(SAID, row, np.nan),
    "numbers with None": lambda row, _: without(NUMBERS, row),
    "a tuple with NA": lambda row, _: tuple(without(NUMBERS, row, pd.NA)),
    "lists of scores": lambda row, _: without(SCORES, row),
    "a pipeline's output": lambda row, _: without([{"label": w, "score": 0.9} for w in SAID], row),
    "a list of one run": lambda row, _: [without(SAID, row)],
    "an array of numbers": lambda row, _: np.array(without(NUMBERS, row, np.nan)),
    "an array of objects": lambda row, _: np.array(without(SAID, row)),
    "an array of scores": lambda row, _: np.array(without(SCORES, row, [np.nan] * 2)),
    "a series": lambda row, _: pd.Series(without(SAID, row)),
    "a series of whole numbers": lambda row, _: pd.Series(without(NUMBERS, row), dtype="Int64"),
    "a categorical series": lambda row, _: pd.Series(without(SAID, row), dtype="category"),
    "a frame": lambda row, _: column(row),
    "a frame of lists": lambda row, _: pd.DataFrame({"probs": without(SCORES, row)}),
    "a JSON list": lambda row, path: write(path, json.dumps(without(NUMBERS, row))),
    "JSON Lines": lambda row, path: write(path, column(row).to_json(orient="records", lines=True)),
    "pandas' CSV": lambda row, path: write(path, column(row).to_csv(index=False)),
    "Parquet": lambda row, path: saved(path, column(row).to_parquet),
}


@pytest.mark.parametrize("row", long_except([4], [0, 4, 11]))
@pytest.mark.parametrize("source", SOURCES)
def test_a_missing_answer_is_refused_at_its_row_until_blank_says_what_it_means(
    tmp_path, source, row
):
    def bring(out, **keywords):
        given = SOURCES[source](row, tmp_path / "answers")
        flags = {"model": "m", "on": SMS, "labels": LABELS, **keywords}
        return seedwise.import_predictions(tmp_path / out, given, **flags)

    message = refusal(bring, "refused")
    assert f" {row + 1 + ('CSV' in source)}: no prediction" in message and "--blank" in message
    bring("counted", blank="spam")
    assert names(stored(tmp_path / "counted")[0][1]) == without(SAID, row, "spam")
    assert bring("dropped", blank="drop")["accuracy"].item() == pytest.approx(10 / 11)


def test_a_blank_is_not_taken_for_the_unlabelled_row_that_a_file_may_leave_out(tmp_path):
    on = pd.read_csv(SMS).assign(label=lambda rows: rows["label"].mask(rows.index == 8))
    keywords = {"model": "m", "on": on, "blank": "spam"}
    seedwise.import_predictions(tmp_path, without(SAID, 1), **keywords)
    assert names(stored(tmp_path)[0][1]) == without(SAID, 1, "spam")


def test_an_empty_line_is_a_blank_only_where_the_set_has_a_row_for_it(tmp_path):
    def bring(lines):
        path = write(tmp_path / "answers.txt", "\n".join(lines))
        seedwise.import_predictions(tmp_path / "out", path, model="m", on=SMS)

    assert "line 5: no prediction" in refusal(bring, without(SAID, 4, ""))
    assert "too short" in refusal(bring, ["prediction", *SAID[1:], ""])
    bring(["", *SAID[:4], "", *SAID[4:], "", ""])
    assert names(stored(tmp_path / "out")[0][1]) == SAID


def test_a_mark_for_no_answer_is_named_and_can_be_mapped_to_a_class(tmp_path):
    signs = [2 * number - 1 for number in NUMBERS]
    message = refusal(seedwise.import_predictions, tmp_path, signs, model="m", on=SMS)
    assert '"-1"' in message and "--labels WORD=CLASS" in message
    labels = {"-1": "ham", "1": "spam"}
    seedwise.import_predictions(tmp_path, signs, model="m", on=SMS, labels=labels)
    assert names(stored(tmp_path)[0][1]) == SAID
