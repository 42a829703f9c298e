"""The rows that `predict` is given."""

import numpy as np
import pandas as pd
import pytest

from seedwise.data.library import load_source
from seedwise.data.new_rows import read_new_rows
from seedwise.errors import SeedwiseError

TEXTS = [" A dog runs. ", "cafe\u0301\r\nau lait", "12", "[1, 2]"]


@pytest.mark.parametrize("columns", [["text"], ["premise", "hypothesis"]])
def test_plain_texts_are_read_as_a_set_is(columns):
    frame = pd.DataFrame({name: np.roll(TEXTS, n).tolist() for n, name in enumerate(columns)})
    expected, records = load_source(frame, labelled=False), frame.to_dict("records")
    plain = [frame["text"], TEXTS] if columns == ["text"] else [frame.to_numpy().tolist()]
    for rows in (frame, records, *plain):
        found = read_new_rows(rows)
        pd.testing.assert_frame_equal(found.rows, expected.rows)
        assert (found.on, found.fingerprint) == (expected.on, expected.fingerprint)


@pytest.mark.parametrize(
    "rows",
    [
        ["a", "", None],
        pd.Series(["a", " ", np.nan]),
        pd.DataFrame({"text": ["a", "", None]}),
        [{"text": "a"}, {"text": ""}, {}],
        [("premise", "hypothesis"), ("", ""), ("total", None)],
    ],
)
def test_every_plain_row_is_kept_in_its_place(rows, caplog):
    assert read_new_rows(rows).rows["row"].tolist() == [0, 1, 2]
    assert "row 2: a text is empty, and also in 1 more row." in caplog.text


def test_a_table_that_loses_a_blank_row_says_so(caplog):
    found = read_new_rows(pd.DataFrame({"id": [5, 6, 7], "text": ["a", "", "b"]}))
    assert found.rows["id"].tolist() == ["5", "7"] and "1 row without a text" in caplog.text


@pytest.mark.parametrize(
    ("rows", "said"),
    [([], "no rows"), (("a", "b", "c"), "two texts"), (["a", "\ud800"], "row 2: .*broken")],
)
def test_rows_that_cannot_be_read_are_refused(rows, said):
    with pytest.raises(SeedwiseError, match=said):
        read_new_rows(rows)
