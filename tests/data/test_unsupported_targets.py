"""Multi-label and continuous targets are refused in those words, in whatever form they come."""

import pandas as pd
import pytest
from support.advice import advised, following, labels_of
from support.data import refusal, write
from support.texts import SETS, labelled_texts

import seedwise
from seedwise.data.checks import balance
from seedwise.data.library import load_source

MULTI_LABEL = "multi-label sets are not supported"
CONTINUOUS = "continuous targets are not supported"


def test_joined_labels_are_refused_until_they_are_listed_as_classes():
    says = ['3 rows hold several labels joined by "#"', MULTI_LABEL]
    pairs = following("--set-labels", SETS / "C-joined.csv", says=says)
    assert labels_of(pairs) == pd.read_csv(SETS / "C-joined.csv")["label"].tolist()


@pytest.mark.parametrize("joiner", ["|", ";", "; ", ",", ", ", "+"])
def test_every_usual_joiner_is_noticed(joiner):
    labels = ["joy", "fear", f"joy{joiner}fear", "kid's"]
    says = ["1 row holds", MULTI_LABEL]
    assert labels_of(following("--set-labels", labelled_texts(labels), says=says)) == labels


@pytest.mark.parametrize("joiner", ["/", " & ", " "])
def test_a_joiner_that_names_have_too_is_refused_only_where_the_parts_change_places(joiner):
    labels = ["joy", "fear", "awe", f"joy{joiner}fear", f"awe{joiner}joy"]
    says = ["2 rows hold", MULTI_LABEL]
    assert labels_of(following("--set-labels", labelled_texts(labels), says=says)) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["c", "c++", "c/c++"],
        ["home", "garden", "home & garden"],
        ["pop", "folk", "rock", "pop rock", "folk rock"],
        ["billing", "refund", "billing/refund", "billing/card"],
    ],
    ids=str,
)
def test_a_class_may_be_named_after_two_others(labels, caplog):
    assert labels_of(load_source(labelled_texts(labels))) == labels
    assert "was read as one class" in caplog.text
    options = advised(caplog.text, "--set-labels")
    caplog.clear()
    assert labels_of(load_source(labelled_texts(labels), options)) == labels and not caplog.text


@pytest.mark.parametrize(
    "labels",
    [
        ["a|b", "b|c", "c|a"],
        ["joy", "fear", "joy#rare"],
        ["0", "1", "0,1", "2"],
        ["0", "1", "0 1", "2"],
        [["a"], ["a", "b"]],
        [[{"name": "a"}], [{"name": "a"}, {"name": "b"}]],
        [[0, 1, 1], [1, 0, 0]],
        ["['a']", "['a', 'b']"],
        ["['a']", "['a' 'b']"],
        ["('a',)", "('a', 'b')"],
        ["{'a'}", "{'a', 'b'}"],
        ["[a]", "[a, b]"],
        ["[0 1 1]", "[1 0 0]"],
    ],
    ids=str,
)
def test_several_labels_are_refused_with_no_advice_to_keep_the_first(labels):
    frame = labelled_texts(labels).rename(columns={"label": "intents"})
    message = refusal(load_source, frame, {"label": "intents"})
    assert MULTI_LABEL in message and "intents.0" not in message


@pytest.mark.parametrize(
    "labels",
    [
        ["c", "c#", "c++", "f#"],
        ["food#quality", "food#prices", "drinks#quality"],
        ["sci/tech", "sports", "world"],
        ["positive", "very positive", "negative", "very negative"],
        ["yes", "yes, partly", "no"],
        ["(none)", "[other]", "a"],
    ],
    ids=str,
)
def test_a_class_may_have_such_a_character_in_its_name(labels):
    assert labels_of(load_source(labelled_texts(labels))) == labels


def test_several_fasttext_labels_on_a_line_are_refused_by_line(tmp_path):
    path = write(tmp_path / "a.txt", "__label__a One text\n__label__a __label__b Another\n")
    message = refusal(load_source, path)
    assert "line 2" in message and MULTI_LABEL in message


def test_a_list_with_a_single_one_is_called_one_hot():
    assert "One-hot labels are not" in refusal(load_source, labelled_texts([[0, 1], [1, 0]]))


@pytest.mark.parametrize(
    ("rude", "kind"), [([1, 0, 0], MULTI_LABEL), ([0, 1, 0], "one-hot labels, which are not")]
)
def test_a_column_for_each_class_is_named_and_one_of_them_can_be_the_label(rude, kind):
    frame = labelled_texts([1, 0, 1], rude=rude).rename(columns={"label": "toxic"})
    for message in (
        refusal(load_source, frame),
        " ".join(seedwise.data_show(frame).attrs["notes"]),
    ):
        assert kind in message
        options = advised(message, "--label-column toxic --set-labels")
        assert labels_of(load_source(frame, options)) == ["yes", "no", "yes"]


@pytest.mark.parametrize("options", [{}, {"labels": ["low", "high"]}])
@pytest.mark.parametrize(
    "source",
    [
        SETS / "N-continuous.csv",
        labelled_texts([i / 7 for i in range(1500)]),
        labelled_texts(list(range(0, 4500, 3))),
        labelled_texts(["0,5", "1,25", "3"]),
        labelled_texts(["85%", "12%", "3%"]),
        labelled_texts(["1e-05", ".5", "-0.25"]),
        labelled_texts([[0.2, 0.8], [0.6, 0.4]]),
    ],
)
def test_scores_are_refused_with_no_advice_to_list_them(source, options):
    message = refusal(load_source, source, options)
    assert CONTINUOUS in message and "--set-labels" not in message


def test_a_few_repeated_fractions_can_be_listed_as_classes():
    pairs = following("--set-labels", labelled_texts([0, 0.5, 1] * 2), says=[CONTINUOUS])
    assert balance(pairs) == {"0": 2, "0.5": 2, "1": 2}


def test_a_few_repeated_percentages_are_classes():
    labels = ["0%", "50%", "100%"] * 2
    assert labels_of(load_source(labelled_texts(labels))) == labels


def test_whole_amounts_are_called_continuous_and_are_not_listed():
    message = refusal(load_source, labelled_texts([i * i for i in range(60)]))
    assert CONTINUOUS in message and "--set-labels" not in message
