"""Numbers as labels: the file's own names for them count, and all advice on them works."""

import pyarrow.parquet as pq
import pytest
from support.advice import advised, following, labels_of
from support.data import NE, C, E, N, refusal
from support.texts import SETS, labelled_texts, with_class_label

from seedwise.data.checks import balance
from seedwise.data.library import Library, load_source
from seedwise.spec.data import DataSpec

SPAM_AND_HAM = ["spam", "ham"] * 6


def test_a_class_label_called_none_is_a_class_and_can_be_mapped():
    assert balance(load_source(SETS / "U-class-none.parquet")) == {E: 2, "none": 2}
    mapped = load_source(SETS / "U-class-none.parquet", {"label_map": {"None": NE}})
    assert balance(mapped) == {E: 2, NE: 2}


@pytest.mark.parametrize(
    "names",
    [
        ["IT", "it", "de"],
        ["-", "+"],
        ["n/a", "?", "null"],
        [E, N, C, "hidden"],
        [E, C, "other"],
        ["payment", "payments"],
        ["a", "b", "a#b"],
        ["1", "2", "3"],
        ["0.5", "1.5"],
    ],
    ids=str,
)
def test_every_name_of_a_class_label_is_a_class_however_rare(names, tmp_path):
    numbers = [*range(len(names) - 1)] * 30 + [len(names) - 1]
    pq.write_table(with_class_label(labelled_texts([*numbers, -1]), names), tmp_path / "a.parquet")
    pairs = load_source(tmp_path / "a.parquet")
    assert labels_of(pairs) == [*(names[number] for number in numbers), None]
    assert sorted(pairs.labels) == sorted(names)


def test_names_that_differ_in_letter_case_stay_apart_where_labels_lists_both():
    for labels in (["it", "IT", "it"], [1, 0, 1]):
        pairs = load_source(labelled_texts(labels), {"labels": ["IT", "it"]})
        assert labels_of(pairs) == ["it", "IT", "it"]


def test_listed_names_that_are_numbers_are_not_taken_for_a_class_labels_positions():
    stars = with_class_label(labelled_texts([1, 2]), ["1", "2", "3"])
    assert labels_of(load_source(stars, {"labels": ["1", "2", "3"]})) == ["2", "3"]


@pytest.mark.parametrize("flag", ["--set-labels", "--label-column"])
@pytest.mark.parametrize("options", [{}, {"labels": ["spam", "ham"]}])
def test_a_column_of_names_settles_what_the_numbers_mean(flag, options):
    pairs = following(flag, SETS / "H-label-text.jsonl", options, says=["label_text", "ham,spam"])
    assert labels_of(pairs) == SPAM_AND_HAM


def test_a_map_or_an_order_against_the_files_names_is_refused():
    frame = labelled_texts([2, 1] * 6, **{"Category name": SPAM_AND_HAM})
    options = {"label_map": {"1": "spam", "2": "ham"}}
    assert labels_of(following("--label-column", frame, options)) == SPAM_AND_HAM
    table = with_class_label(labelled_texts([1, 0] * 6), ["ham", "spam"])
    pairs = following("--set-labels", table, {"labels": ["spam", "ham"]}, says=["ClassLabel"])
    assert labels_of(pairs) == SPAM_AND_HAM


def test_new_names_for_the_numbers_and_a_column_of_predictions_are_no_contradiction():
    renamed = load_source(SETS / "H-label-text.jsonl", {"labels": ["good", "bad"]})
    assert labels_of(renamed)[:2] == ["bad", "good"]
    frame = labelled_texts([0, 1] * 6, predicted_label=SPAM_AND_HAM)
    assert labels_of(load_source(frame, {"labels": ["ham", "spam"]}))[:2] == ["ham", "spam"]


@pytest.mark.parametrize(
    ("numbers", "options", "flag", "labels"),
    [
        ([1, 0], {}, "--set-labels", ["positive", "negative"]),
        ([-1, 1], {}, "--label-map", ["negative", "positive"]),
        ([0, 2, 4], {}, "--label-map", ["negative", N, "positive"]),
        ([-1, 0, 1, 2], {}, "--set-labels", [None, "negative", N, "positive"]),
        ([-2, -1, 0, 1, 2], {}, "--set-labels", ["-2", "-1", "0", "1", "2"]),
        ([5, 4, 3, 2, 1], {}, "--set-labels", list("54321")),
        (range(77), {}, "--set-labels", list(map(str, range(77)))),
        ([0, 0], {}, "--label-map", ["class0"] * 2),
        ([0, 1, 2], {"label_map": {"2": "b"}}, "--label-map", ["class0", "class1", "b"]),
        ([1, 2, 3], {"labels": ["a", "b", "c"]}, "--label-map", ["a", "b", "c"]),
        ([1, 0, -1], {"labels": ["a", "b", "c"]}, "--label-map", ["c", "b", "a"]),
    ],
)
def test_the_advice_on_numbers_works_when_it_is_added(numbers, options, flag, labels):
    assert labels_of(following(flag, labelled_texts(list(numbers)), options)) == labels


def test_the_advice_covers_numbers_that_only_another_split_has():
    files = {"train": labelled_texts([0, 1]), "test": labelled_texts([2])}
    message = refusal(Library({"own": DataSpec(**files)}).load, "own")
    library = Library({"own": DataSpec(**files, **advised(message, "--set-labels"))})
    assert labels_of(library.load("own")) == ["positive"]


@pytest.mark.parametrize(
    ("names", "given"),
    [(["neg", "pos"], ["Negative", "Positive"]), (["negative", "positive"], ["neg", "pos"])],
)
def test_an_order_is_checked_against_abbreviated_names_too(names, given):
    frame = labelled_texts([0, 1])
    for source in (with_class_label(frame, names), frame.assign(label_text=names)):
        assert labels_of(load_source(source, {"labels": given})) == given
        assert labels_of(following("--set-labels", source, {"labels": given[::-1]})) == names


def test_one_name_that_starts_like_another_class_is_no_contradiction():
    frame = labelled_texts([0, 1], label_text=["spam-free", "junk"])
    assert labels_of(load_source(frame, {"labels": ["ham", "spam"]})) == ["ham", "spam"]
