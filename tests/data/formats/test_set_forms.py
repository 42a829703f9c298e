"""fastText's lines, JSON files with several lists, and texts that are kept apart from labels."""

import json

import pytest
from support.advice import following, labels_of
from support.data import refusal, write
from support.texts import SETS

from seedwise.data.checks import balance
from seedwise.data.library import Library, load_source
from seedwise.spec.data import DataSpec

TEXTS = ['"Win, now" or never', "See you at lunch", "Claim it; today", "The bus is late"]
LABELS = ["spam", "ham", "spam", "ham"]
ROWS = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
COLUMNS = {"text": TEXTS, "label": LABELS}


def texts_and_labels(pairs):
    return list(pairs.rows["text"]), labels_of(pairs)


@pytest.mark.parametrize("options", [{}, {"text": "1"}, {"text": "2", "label": "1"}])
def test_fasttext_labels_leave_the_text(options):
    pairs = load_source(SETS / "J-fasttext.txt", options)
    assert balance(pairs) == {"ham": 6, "spam": 6}
    assert pairs.rows["text"][0] == "Win a free cruise now"


@pytest.mark.parametrize(
    "line",
    [
        "__label__{label} {text}\r\n\r\n",
        "__label__{label}\t{text}\n",
        "{text} __label__{label}\n",
        "__label__{label} __label__{label} {text}\n",
        "__label__{label} , {text}\n",
    ],
)
def test_a_fasttext_label_may_stand_anywhere_on_its_line(tmp_path, line):
    path = write(tmp_path / "a.train", "".join(line.format(**row) for row in ROWS))
    assert texts_and_labels(load_source(path)) == (TEXTS, LABELS)


def test_a_line_without_a_label_has_none_and_a_table_with_a_header_stays_a_table(tmp_path):
    path = write(tmp_path / "a.txt", "Who is it\n__label__a One two\n__label__b Three\n")
    assert labels_of(load_source(path)) == [None, "a", "b"]
    path = write(tmp_path / "a.tsv", "label\ttext\n__label__a\tOne two\n__label__b\tThree\n")
    assert list(load_source(path).rows["text"]) == ["One two", "Three"]


def test_one_of_several_lists_is_chosen_with_records():
    pairs = following("--records", SETS / "K-splits.json", says=["train and test"])
    assert balance(pairs) == {"ham": 4, "spam": 4}
    assert len(load_source(SETS / "K-splits.json", {"records": "test"}).rows) == 4
    assert "--records train" in refusal(load_source, SETS / "K-splits.json", {"text": "train.0"})
    assert 'mean "test"' in refusal(load_source, SETS / "K-splits.json", {"records": "tset"})


@pytest.mark.parametrize(
    "content",
    [
        {"test": ROWS[:1], "train": ROWS},
        {"new rows": ROWS, "old rows": ROWS[:1], "version": 2},
        {"train": COLUMNS, "dev": {"text": ["a b"], "label": ["ham"]}},
        {"data": {"train": ROWS, "test": ROWS[:1]}},
        {"train": [[label, text] for label, text in zip(LABELS, TEXTS, strict=True)], "b": [[1]]},
    ],
)
def test_lists_of_any_shape_are_chosen_by_the_advised_key(tmp_path, content):
    pairs = following("--records", write(tmp_path / "a.json", json.dumps(content)))
    assert texts_and_labels(pairs) == (TEXTS, LABELS)


@pytest.mark.parametrize("content", [json.dumps(ROWS), "text,label\na b,ham\n"])
def test_records_is_refused_where_it_cannot_apply(tmp_path, content):
    path = write(tmp_path / "a", content)
    assert "Leave out --records" in refusal(load_source, path, {"records": "train"})


def test_an_unknown_header_above_texts_and_classes_is_never_a_row(tmp_path):
    lines = "".join(f"{text[1:]}\t{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    path = write(tmp_path / "a.tsv", f"Nachricht\tArt\n{lines}")
    assert "Its columns are Nachricht" in refusal(load_source, path)
    for options in ({"text": "1", "label": "2"}, {"text": "Nachricht", "label": "Art"}):
        assert labels_of(load_source(path, options)) == LABELS
    assert labels_of(load_source(write(path, lines))) == LABELS


@pytest.mark.parametrize("labelled", [True, False])
def test_labels_in_a_file_of_their_own_are_refused(labelled):
    options = {"text": "1", "label": "M-labels.txt"}
    message = refusal(load_source, SETS / "M-text.txt", options, labelled=labelled)
    assert "labels must be in one file" in message


@pytest.mark.parametrize("ref", ["reviews", "reviews/", "reviews:test", "own"])
def test_a_folder_for_each_class_is_refused(tmp_path, ref):
    for name in ("pos/1.txt", "neg/2.txt"):
        write(tmp_path / "reviews" / name, "A film.")
    library = Library({"own": DataSpec(train="reviews")}, tmp_path)
    assert "texts and labels must be in one file" in refusal(library.load, ref)


@pytest.mark.parametrize("wrap", [dict, lambda lists: {"data": lists}])
def test_each_split_takes_its_own_list_and_never_the_same_one(tmp_path, wrap):
    path = write(tmp_path / "a.json", json.dumps(wrap({"train": ROWS[:3], "dev": ROWS[3:]})))
    files = {"train": str(path), "validation": str(path)}
    library = Library({"own": DataSpec(**files)})
    assert [list(library.load(f"own:{s}").rows["text"]) for s in files] == [TEXTS[:3], TEXTS[3:]]
    key = "train" if wrap is dict else "data.train"
    assert "same rows" in refusal(Library({"own": DataSpec(**files, records=key)}).load, "own")


@pytest.mark.parametrize(
    ("content", "texts", "note"),
    [
        ("# of items is wrong,a\nNo refund,b\n", ["# of items is wrong", "No refund"], ""),
        ("# of items is wrong\nNo refund\n", ["# of items is wrong", "No refund"], ""),
        ("# exported today\nToo late,a\nNo refund,b\n", ["Too late", "No refund"], "1 line above"),
        ('"Review\nmy order",a\nNo refund,b\n', ["Review\nmy order", "No refund"], ""),
    ],
)
def test_a_first_text_may_start_like_a_comment_or_a_header(content, texts, note, tmp_path, caplog):
    caplog.set_level("INFO")
    pairs = load_source(write(tmp_path / "a.csv", content), {"text": "1"}, labelled=False)
    assert list(pairs.rows["text"]) == texts and note in caplog.text


def test_a_class_called_label_needs_no_header_and_the_refusal_says_so(tmp_path):
    path = write(tmp_path / "a.csv", "Too dear,price\nIt peels off,label\nToo cheap,price\n")
    options = {"text": "1", "label": "2"}
    assert "--no-header" in refusal(load_source, path, options)
    assert labels_of(load_source(path, options | {"header": False})) == ["price", "label", "price"]
