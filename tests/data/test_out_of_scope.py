"""Reading rows that are out of scope, from a set's own files and from a separate file."""

import json

import numpy as np
import pandas as pd
import pytest
from support.advice import options_of
from support.data import refusal, write
from support.texts import labelled_texts, with_class_label

import seedwise
from seedwise.data import folds
from seedwise.data.library import Library, load_source
from seedwise.data.local_copies import data_spec
from seedwise.data.pairs import other_columns
from seedwise.data.samples import sampled
from seedwise.planning.training_rows import labelled

OTHER = {"out_of_scope": "other"}
CLASSES = ("billing", "login")


def library(base=None, **tables):
    return Library({name: data_spec(table, name) for name, table in tables.items()}, base)


def tickets(rows, labels=CLASSES, prefix="ticket", **columns):
    texts = [f"{prefix} number {number}" for number in range(rows)]
    return pd.DataFrame({"text": texts, "label": np.resize(labels, rows), **columns})


def marked_texts(pairs):
    return pairs.rows["text"][pairs.is_out_of_scope].tolist()


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["billing", "login", " Other", "OTHER."], {"out_of_scope": " oTher "}),
        (["billing", "login", "other", "other"], OTHER | {"labels": ["billing", "login"]}),
        (["billing", "login", "spam", "other"], OTHER | {"label_map": {"spam": "Other"}}),
        (["billing", "login", "n/a", "N/A"], {"out_of_scope": "n/a"}),
        ([0, 2, 1, 1], OTHER | {"labels": ["billing", "other", "login"]}),
        ([0, 1, -1, -1], {"out_of_scope": -1, "labels": ["billing", "login"]}),
        ([0.0, 1.0, 99.0, 99.0], {"out_of_scope": "99", "labels": ["billing", "login"]}),
    ],
)
def test_the_label_marks_its_rows_and_is_no_class(cells, options):
    pairs = load_source(labelled_texts([*cells, None]), options)
    assert pairs.labels == CLASSES
    assert pairs.rows["label"].fillna("").tolist() == [*CLASSES, "", "", ""]
    assert pairs.is_out_of_scope.tolist() == [False, False, True, True, False]
    assert (pairs.labelled, pairs.judged, other_columns(pairs.rows)) == (2, 4, [])


def test_a_class_label_a_workbook_and_the_flag_give_the_same_set(tmp_path):
    frame = tickets(6, [*CLASSES, "other"])
    frame.to_excel(tmp_path / "tickets.xlsx", index=False)
    numbered = with_class_label(frame.assign(label=[0, 2, 1] * 2), ["billing", "Other", "login"])
    sets = [
        load_source(frame, OTHER),
        load_source(numbered, OTHER),
        load_source(tmp_path / "tickets.xlsx", options_of("--out-of-scope", "other")),
    ]
    assert len({pairs.fingerprint for pairs in sets}) == 1


def test_an_nli_set_stays_one_and_cannot_lose_a_class():
    labels = ["entailment", "neutral", "contradiction", "unclear"]
    frame = tickets(8, labels, hypothesis="it is so").rename(columns={"text": "premise"})
    assert load_source(frame, {"out_of_scope": "unclear"}).labels == tuple(labels[:3])
    assert "NLI's classes" in refusal(load_source, frame[:3], {"out_of_scope": "neutral"})


def test_only_marked_rows_change_the_fingerprint():
    frame = tickets(9, [*CLASSES, "other"])
    unlabelled = load_source(frame, {"label_map": {"other": "-"}})
    marked = load_source(frame, OTHER)
    partly = load_source(frame.assign(label=frame["label"].mask(frame.index == 2)), OTHER)
    assert len({pairs.fingerprint for pairs in (unlabelled, marked, partly)}) == 3
    assert labelled(marked).fingerprint == labelled(unlabelled).fingerprint


def test_a_label_in_no_split_is_refused_with_the_near_ones():
    splits = {"train": tickets(4), "test": tickets(6, [*CLASSES, "others"], "test")}
    message = refusal(library(t=splits | OTHER).training, "t")
    assert 'no row has the label "other"' in message and '"others"?' in message
    assert library(t=splits | {"out_of_scope": "others"}).load("t:train").labelled == 4


def test_a_rare_misspelling_of_the_label_does_not_become_a_class():
    frame = labelled_texts([*CLASSES * 10, *["off_topic"] * 9, "off_topik"])
    message = refusal(load_source, frame, {"out_of_scope": "off_topic"})
    assert "--label-map off_topik=off_topic" in message


def test_one_file_is_split_as_if_the_label_were_a_class():
    table = {"file": tickets(300, [*CLASSES, "other"], user=np.arange(300) // 4), "group": "user"}
    sets = library(marked=table | OTHER, plain=table)
    for split in ("train", "validation", "test"):
        marked, plain = sets.load(f"marked:{split}"), sets.load(f"plain:{split}").rows
        assert marked_texts(marked) == plain["text"][plain["label"] == "other"].tolist() != []
    assert sampled(marked, 12).out_of_scope_rows == sampled(marked, 12).rows["label"].isna().sum()


def test_a_file_takes_the_label_from_the_tables_and_a_borrowed_class_can_be_marked(tmp_path):
    frame = tickets(9, [*CLASSES, "other"])
    frame.to_csv(tmp_path / "next.csv", index=False)
    sets = library(tmp_path, plain={"test": frame}, marked={"test": "plain:test"} | OTHER)
    assert sets.load("plain").out_of_scope_rows == 0
    assert sets.load("next.csv").fingerprint == sets.load("marked").fingerprint
    assert sets.load("next.csv").labels == CLASSES
    assert "other" in sets.load("next.csv", options={"out_of_scope": "-"}).labels


def test_data_show_gives_the_label_back_and_does_not_call_the_rows_unlabelled():
    shown = seedwise.data_show(tickets(9, [*CLASSES, "other"]), options=OTHER)
    assert list(shown.columns) == ["row", "id", "text", "label"]
    assert shown["label"].tolist() == [*CLASSES, "other"] * 3
    notes = " ".join(shown.attrs["notes"])
    assert "3 out of scope" in notes and "no label" not in notes


def test_a_fold_keeps_its_labelled_rows_and_gets_the_out_of_scope_rows_of_their_groups():
    frame = tickets(120, [*CLASSES, "other"], user=[*np.arange(90) // 3, *range(100, 130)])
    scored = library(t={"file": frame, "group": "user", "folds": 3} | OTHER).load("t")
    labelled_folds = folds.fold_numbers(labelled(scored), 3, seed=1)
    fold_of_row = folds.with_out_of_scope(scored, labelled_folds, 3, seed=1)
    assert fold_of_row[~scored.is_out_of_scope].tolist() == labelled_folds.tolist()
    assert (pd.Series(fold_of_row).groupby(scored.rows["user"]).nunique() == 1).all()
    assert set(fold_of_row[90:][scored.is_out_of_scope[90:]]) == {0, 1, 2}


SPLITS = {
    "train": tickets(50, prefix="train"),
    "validation": tickets(20, prefix="validation"),
    "test": tickets(60, prefix="test"),
}
CHAT = tickets(40, ["other"], "chat")


def with_file(source, base=None, **keys):
    return library(base, t=SPLITS | OTHER | {"out_of_scope_file": source} | keys).training("t")


def test_a_separate_file_is_shared_in_proportion_and_no_row_is_in_two_splits():
    data = with_file(CHAT)
    assert [p.out_of_scope_rows for p in (data.train, data.validation, data.held_out)] == [
        0,
        10,
        30,
    ]
    assert sorted(marked_texts(data.validation) + marked_texts(data.held_out)) == sorted(
        CHAT["text"]
    )
    assert data.held_out.rows["id"].tolist() == [str(row) for row in range(90)]
    assert labelled(data.held_out).fingerprint == library(t=SPLITS).load("t").fingerprint


def test_the_separate_file_gives_the_same_splits_in_any_form_and_order(tmp_path):
    rows = CHAT.to_numpy().tolist()
    lists = {"oos_val": rows[:9], "train": [["set a timer", "timer"]] * 3, "oos_test": rows[9:]}
    write(tmp_path / "lists.json", json.dumps(lists))
    write(tmp_path / "lines.txt", "\n".join(["text", *CHAT["text"]]))
    CHAT[::-1].set_axis(["utterance", "intent"], axis=1).to_csv(tmp_path / "a.csv", index=False)
    CHAT[["text"]].to_excel(tmp_path / "b.xlsx", index=False)
    for name in ("lists.json", "lines.txt", "a.csv", "b.xlsx"):
        data = with_file(name, tmp_path, text="text", label="label")
        assert data.held_out.fingerprint == with_file(CHAT).held_out.fingerprint, name


def test_rows_of_the_separate_file_stay_with_their_groups_and_repeat_no_text(caplog):
    splits = {name: rows.assign(user=name, year=2020) for name, rows in SPLITS.items()}
    users = ["train", "validation", "validation", *(f"guest {n // 4}" for n in range(36)), None]
    chat = CHAT.assign(user=users, year=2024, unused="x")
    chat.loc[39, "text"] = "TEST number 3"
    data = with_file(chat.fillna("guest"), group="user", **splits)
    validation, test = (p.rows[p.is_out_of_scope] for p in (data.validation, data.held_out))
    assert (len(validation), len(test)) == (2 + 8, 28)
    assert not set(validation["user"]) & set(test["user"]) and "validation" in set(
        validation["user"]
    )
    assert other_columns(test) == ["user", "year"] and set(test["year"]) == {2024}
    assert "leaves out 1 text" in caplog.text and "user is in the training split" in caplog.text


def test_the_separate_file_works_with_folds_one_file_and_borrowed_splits():
    keys = OTHER | {"out_of_scope_file": CHAT}
    sets = library(
        plain=SPLITS,
        folded={"file": SPLITS["test"], "folds": 2} | keys,
        borrowed={"train": "plain", "validation": "plain", "test": SPLITS["test"]} | keys,
    )
    assert sets.load("folded").out_of_scope_rows == sets.load("folded:all").out_of_scope_rows == 40
    assert sets.load("borrowed").fingerprint == with_file(CHAT).held_out.fingerprint


def test_a_separate_file_that_cannot_be_used_is_refused():
    assert '"others"?' in refusal(with_file, CHAT.assign(label="others"))
    assert "use the same column names" in refusal(
        with_file, CHAT.rename(columns={"text": "question"})
    )
    assert "has pairs" in refusal(with_file, CHAT.assign(hypothesis="it is so"))
    assert "holdout = 0.1" in refusal(with_file, CHAT, validation=None, test=None)
    assert "out_of_scope =" in refusal(with_file, CHAT, out_of_scope=None)


def test_banking77_gets_the_same_share_of_clinc_rows_in_both_splits(real_data, local_sets):
    table = {"holdout": 0.1, "out_of_scope": "oos"}
    table["out_of_scope_file"] = "intents/clinc150_out_of_scope.csv.gz"
    data = library(real_data, banking77=table).training("banking77")
    sizes = [(p.out_of_scope_rows, len(p.rows)) for p in (data.validation, data.held_out)]
    assert sizes == [(306, 1360), (894, 3974)]  # as the manual says
    withheld = library(banking77={"out_of_scope": "card_arrival"}).load("banking77")
    assert (len(withheld.labels), withheld.out_of_scope_rows, withheld.notes) == (76, 40, ())
