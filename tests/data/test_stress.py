"""The edits, and the sets that they make."""

import subprocess
import sys

import pandas as pd
import pytest
from support.cli import records
from support.data import HEADER, SIX, E, made_up, refusal, write_csv

from seedwise.data.library import load_source
from seedwise.data.pairs import Stress
from seedwise.data.samples import sampled
from seedwise.data.stress import STRESSES, stressed


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("A dog runs.", "A dog runs and true is true."),
        ("A dog runs", "A dog runs and true is true"),
        ("The doctor ran .", "The doctor ran and true is true ."),
        ("Does it run?!", "Does it run and true is true?!"),
        ("It was...", "It was and true is true..."),
        ('He said "never."', 'He said "never" and true is true.'),
        ('He said "never".', 'He said "never" and true is true.'),
        ("It ran (twice )", "It ran (twice ) and true is true"),
        ("He left the U.S.", "He left the U.S. and true is true."),
        ("It costs 3.5.", "It costs 3.5 and true is true."),
        ("", ""),
    ],
)
def test_a_tautology_goes_before_the_last_stop(text, edited):
    assert STRESSES["overlap"].apply(text) == edited


def test_each_edit_changes_its_own_side_and_nothing_else():
    frame = made_up(30).assign(doc=[*range(10)] * 3)
    frame.loc[3, "label"] = "-"
    pairs = sampled(load_source(frame, {"group": "doc"}), 20)
    tails = {
        "overlap": ("hypothesis", " and true is true."),
        "negation": ("hypothesis", " and false is not true."),
        "length": ("premise", " and true is true" * 5 + "."),
    }
    for name, (side, tail) in tails.items():
        made = stressed(pairs, name)
        assert made.rows[side].tolist() == [text[:-1] + tail for text in pairs.rows[side]]
        pd.testing.assert_frame_equal(made.rows.drop(columns=side), pairs.rows.drop(columns=side))
        assert (made.on, made.stress) == (f"data+{name}:all", Stress(name, pairs.fingerprint))
        assert (made.group, made.whole, made.labels) == ("doc", pairs.whole, pairs.labels)
        assert made.fingerprint != pairs.fingerprint


def test_a_typo_is_one_swap_inside_a_word_that_only_the_text_decides():
    pairs = load_source(made_up(200))
    typed = stressed(pairs, "typos").rows["hypothesis"].tolist()
    places = set()
    for before, after in zip(pairs.rows["hypothesis"], typed, strict=True):
        at, then = (n for n, (a, b) in enumerate(zip(before, after, strict=True)) if a != b)
        assert then == at + 1 and after[at : at + 2] == before[then] + before[at]
        assert before[at - 1 : at + 3].isalpha()
        places.add(before[at : at + 2])
    assert places == {"la", "ai", "ol", "lo", "ow"}
    backwards = stressed(pairs.with_rows(pairs.rows[::-1]), "typos")
    assert backwards.rows["hypothesis"].tolist() == typed[::-1]
    assert STRESSES["typos"].apply("Go 42") == "oG 42"


def test_the_edits_stay_as_stored_predictions_know_them():
    pairs = load_source(pd.DataFrame(SIX, columns=HEADER))
    assert {name: stressed(pairs, name).fingerprint for name in STRESSES} == {
        "overlap": "b14a5fce3b9d2183",
        "negation": "a00f9870e8267d7a",
        "length": "f8e735848f7af2d3",
        "typos": "ec047eb4d1bb1dc6",
    }


def test_a_single_text_gets_every_edit():
    pairs = load_source(pd.DataFrame({"text": ["Cancel it.", "Thanks."], "label": ["a", "b"]}))
    assert all(stressed(pairs, name).is_single for name in STRESSES)
    assert stressed(pairs, "negation").rows["text"][1] == "Thanks and false is not true."


def test_rows_with_nothing_to_edit_are_counted_and_a_set_of_them_is_refused():
    def numbers(*hypotheses):
        return load_source(pd.DataFrame([("Sum it.", h, E) for h in hypotheses], columns=HEADER))

    assert "1 of 2 rows had nothing" in stressed(numbers("1 + 1", "seven"), "typos").notes[0].text
    assert "nothing to edit" in refusal(stressed, numbers("1 + 1", "2"), "typos")
    assert 'Did you mean "typos"' in refusal(stressed, numbers("seven"), "typo")
    assert "already" in refusal(stressed, stressed(numbers("seven"), "typos"), "length")


def test_data_show_gives_the_edited_rows_for_another_tool_to_score(tmp_path):
    rows = records("data", "show", f"{write_csv(tmp_path / 'six.csv', SIX)}+negation")
    assert rows[0]["hypothesis"] == "Some bread was sold and false is not true."


def test_the_registry_loads_without_pandas():
    code = "import sys, seedwise.data.stress; print({'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
