"""A file's own splits decide, and a row that is marked as held out is never trained on."""

import json
import logging
import re

import pandas as pd
import pytest
from support.advice import advised, following
from support.data import made_up, refusal
from support.texts import SETS, with_class_label

import seedwise
from seedwise.data.library import Library
from seedwise.spec.data import DataSpec

ROWS = made_up(200)
IDS = list(ROWS["id"])
THREE = {"train": IDS[:150], "validation": IDS[150:170], "test": IDS[170:]}
TWO = {"train": IDS[:170], "test": IDS[170:]}


def marked(train="train", validation="dev", test="test", column="split"):
    return ROWS.assign(**{column: [train] * 150 + [validation] * 20 + [test] * 30})


def ids_by_split(**keys):
    library = Library({"own": DataSpec(**keys)})
    return {s: list(library.load(f"own:{s}").rows["id"]) for s in library.find("own")[0].splits}


def as_file(source, options):
    return ids_by_split(file=source, **options)


def test_the_rows_marked_train_are_trained_on_and_the_read_says_so(caplog):
    caplog.set_level(logging.INFO)
    rows = pd.read_csv(SETS / "I-split.csv").groupby("split")["text"].agg(list)
    data = Library(base=SETS).training("I-split.csv")
    assert (list(data.train.rows["text"]), data.validation) == (rows["train"], None)
    assert 'split = "split"' in caplog.text and "24 as train and 12 as test" in caplog.text


@pytest.mark.long
def test_a_study_is_scored_on_the_rows_marked_test(tmp_path):
    scores = seedwise.run(SETS / "I.toml", out=tmp_path / "out").scores()
    assert scores[["on", "examples"]].to_numpy().tolist() == [["I-split:test", 12]]


@pytest.mark.parametrize("key", ["file", "train"])
@pytest.mark.parametrize(
    "names",
    [
        ("train", "dev", "test", "split"),
        ("Training", "Validation", "Testing", "Subset"),
        ("TRAIN", "TRIAL", "TEST", "SPLIT"),
        ("train_set", "val", "test\u200b", "split"),
        ("train", "eval", "test", "split"),
        ("train", "valid", "holdout", "split"),
    ],
    ids=str,
)
def test_the_usual_spellings_are_taken_by_themselves(key, names):
    assert ids_by_split(**{key: marked(*names)}) == THREE


def test_another_column_is_used_once_it_is_named():
    frame = marked(column="data part")
    assert ids_by_split(file=frame, split="data part") == THREE
    assert 'Did you mean "data part"' in refusal(ids_by_split, file=frame, split="data prat")
    nested = ROWS.assign(meta=[{"part": name} for name in marked()["split"]])
    assert ids_by_split(file=nested, split="meta.part") == THREE


@pytest.mark.parametrize("frame", [marked("news", "wiki", "blog"), marked(*["train"] * 3)])
def test_a_column_that_holds_no_rows_out_leaves_the_split_to_the_shares(frame):
    assert ids_by_split(file=frame) == ids_by_split(file=ROWS)


def test_a_column_in_which_train_is_one_word_among_others_is_only_warned_of(caplog):
    assert ids_by_split(file=marked("train", "bus", "device", "subset")) == ids_by_split(file=ROWS)
    assert "was not used to split" in caplog.text
    assert '"test_seen"' in refusal(ids_by_split, file=marked("train", "train", "test_seen"))


@pytest.mark.parametrize(("stray", "said"), [("tset", '"tset"'), ("", "is empty")])
def test_a_row_in_no_known_split_is_refused_before_training_and_only_then(stray, said):
    frame = marked(validation=stray)
    kept = following("--where", frame, says=["row 151", said], load=as_file)
    assert kept == {"train": IDS[:150], "test": IDS[170:]}
    assert following("--split-column", frame, load=as_file) == ids_by_split(file=ROWS)
    assert len(seedwise.data_show(frame)) == 200


def test_a_path_names_a_split_or_all_rows_but_never_trains_on_held_out_ones(tmp_path):
    marked().to_csv(tmp_path / "x.csv", index=False)
    library = Library(base=tmp_path)
    assert list(library.load("x.csv:dev").rows["id"]) == THREE["validation"]
    assert list(seedwise.data_show(f"{tmp_path}/x.csv:test")["id"]) == THREE["test"]
    whole = library.load("x.csv")
    assert len(whole.rows) == 200 and "150 as train, 20 as validation" in whole.notes[0].text
    assert not library.load("x.csv:test").notes
    assert list(library.extra_training("x.csv").rows["id"]) == THREE["train"]
    options = advised(refusal(library.training, "x.csv:all"), "--split-column")
    assert len(library.training("x.csv:all", options=options).train.rows) == 200


def test_each_splits_key_takes_its_own_rows_of_a_marked_file():
    frame, other = marked(), made_up(205)[200:].assign(split="dev")
    assert ids_by_split(train=frame, validation=frame, test=frame) == THREE
    assert ids_by_split(train=frame, test=other) == THREE | {"test": list(other["id"])}
    assert ids_by_split(train=marked(validation="")) == TWO
    library = Library({"snli": DataSpec(train=frame)})
    assert list(library.load("snli:train").rows["id"]) == THREE["train"]


@pytest.mark.parametrize("key", ["file", "train"])
def test_a_file_of_test_rows_is_trained_on_only_if_its_column_is_ignored(key):
    def training(source, options):
        return Library({"own": DataSpec(**{key: source}, **options)}).training("own").train

    trained = following(
        "--split-column", marked(*["test"] * 3), says=["200 as test"], load=training
    )
    assert len(trained.rows) > 140


def test_several_files_must_all_be_marked(tmp_path):
    marked().to_csv(tmp_path / "a.csv", index=False)
    made_up(210)[200:].to_csv(tmp_path / "b.csv", index=False)
    found = following("--split-column", str(tmp_path / "*.csv"), says=["Only some"], load=as_file)
    assert found == ids_by_split(file=made_up(210))


@pytest.mark.parametrize(
    ("keys", "new"), [({"holdout": 0.2}, "holdout"), ({"shares": [0.7, 0.2, 0.1]}, "validation")]
)
def test_a_split_to_choose_on_comes_out_of_the_training_rows_by_group(keys, new):
    frame = marked(validation="train").assign(doc=[f"d{i // 2}" for i in range(200)])
    found = ids_by_split(file=frame, group="doc", **keys)
    assert found.keys() == {"train", "test", new} and found["test"] == TWO["test"]
    assert sorted(found["train"] + found[new]) == sorted(TWO["train"])
    assert 20 < len(found[new]) < 50
    docs = frame.set_index("id")["doc"]
    assert not set(docs[found["train"]]) & set(docs[found[new]])


def test_shares_that_cannot_apply_and_a_group_in_two_splits_are_warned_of(caplog):
    frame = marked().assign(doc=[f"d{i // 4}" for i in range(200)])
    assert ids_by_split(file=frame, group="doc", shares=[0.5, 0.25, 0.25]) == THREE
    assert "`shares` has no effect" in caplog.text
    assert "2 rows of own:validation share their doc" in caplog.text


def test_where_chooses_rows_before_they_are_split():
    frame = marked().assign(language=["en", "de"] * 100)
    found = ids_by_split(file=frame, where={"language": "en"})
    assert found == {split: ids[::2] for split, ids in THREE.items()}
    assert ids_by_split(file=frame, where={"split": "test"}) == {"test": THREE["test"]}


def test_the_list_of_sets_gives_a_marked_files_splits_and_survives_a_missing_file(tmp_path):
    marked(validation="train").to_csv(tmp_path / "x.csv", index=False)
    (tmp_path / "s.toml").write_text('[data.own]\nfile = "x.csv"\n[data.lost]\nfile = "y.csv"')
    splits = seedwise.data_list(study=tmp_path / "s.toml").set_index("name")["splits"]
    assert splits["own"] == "train, test" and pd.isna(splits["lost"])


@pytest.mark.parametrize("topics", [("dev", "ops", "test"), ("training", "payroll", "development")])
def test_a_subset_of_topics_is_no_column_of_splits(topics):
    frame = marked(*topics, column="subset")
    assert ids_by_split(file=frame) == ids_by_split(file=ROWS)
    assert not Library({"own": DataSpec(file=frame)}).load("own:all").notes


def test_a_subset_of_splits_with_a_slip_is_still_refused():
    assert '"dve"' in refusal(ids_by_split, file=marked(validation="dve", column="subset"))


def test_a_class_label_names_the_splits():
    assert ids_by_split(file=with_class_label(marked(0, 1, 2), list(THREE), "split")) == THREE


def test_the_advice_on_a_missing_split_keeps_the_test_rows_out():
    frame = marked(validation="train")
    message = refusal(Library({"own": DataSpec(file=frame)}).load, "own:validation")
    found = ids_by_split(file=frame, shares=json.loads(re.search(r"shares = (.*?])", message)[1]))
    assert found["validation"] and found["test"] == TWO["test"] and "none" not in message
