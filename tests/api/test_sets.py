"""The set that a name or a file means, in a study whose data changes."""

import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from support.cli import records
from support.data import refusal
from support.small_studies import DAM, run
from support.studies import only

import seedwise
from seedwise import labels
from seedwise.api.sets import new_pairs, set_for
from seedwise.data.library import load_source
from seedwise.store.folder import Folder

CLASSES = {"billing": "invoice", "login": "password", "Shipping": "parcel"}
TABLE = {
    "text": "body",
    "label": "queue",
    "group": "customer",
    "label_map": {"shipping": "Shipping"},
    "where": {"desk": "private-desk"},
    "shares": [0.92, 0.04, 0.04],
}


def write_tickets(path, rows=900, classes=CLASSES):
    names = [[*classes][n % len(classes)] for n in range(rows)]
    frame = pd.DataFrame(
        {
            "subject": "Help",
            "body": [f"about the {classes[name]} number {n}" for n, name in enumerate(names)],
            "queue": names,
            "customer": np.arange(rows) // 2,
            "desk": np.where(np.arange(rows) % 7, "private-desk", "other"),
        }
    )
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def study_of(file, table=TABLE):
    models = {"guess": {"architecture": "majority"}}
    data = {"tickets": {"file": str(file), **table}}
    return {"seeds": 1, "train": ["tickets"], "data": data, "models": models}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("tickets")
    return run(study_of(write_tickets(home / "tickets.csv")), home / "out").path


@pytest.fixture
def folder(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tickets(tmp_path / "tickets.csv")
    return Folder(shutil.copytree(finished, tmp_path / "out"))


def as_the_study_reads(file, split="test"):
    return load_source(f"{file}:{split}", TABLE)


@pytest.mark.parametrize(("name", "rows"), [("tickets", 900), ("tickets", 1500), ("copy", 1500)])
def test_a_file_is_read_and_split_as_the_study_did(name, rows, folder, tmp_path):
    expected = as_the_study_reads(write_tickets(tmp_path / f"{name}.csv", rows))
    for found in (
        set_for(f"{name}.csv:test", None, folder),
        new_pairs(f"{name}.csv:test", None, folder),
    ):
        assert (found.on, found.fingerprint) == (f"{name}:test", expected.fingerprint)
    answers = [list(expected.rows["label"])]
    imported = seedwise.import_predictions(folder.path, answers, model="m", on=f"{name}.csv:test")
    assert only(imported).accuracy == 1


def test_a_whole_file_gets_the_studys_columns_and_keeps_all_rows(folder):
    found = set_for("tickets.csv", None, folder)
    assert (len(found.rows), found.group, "Shipping" in found.labels) == (900, "customer", True)


def test_another_file_of_the_same_name_is_read_by_itself(folder, tmp_path):
    (tmp_path / "other").mkdir()
    rows = pd.DataFrame({"text": [f"note {n}" for n in range(100)], "label": ["a", "b"] * 50})
    rows.to_csv(tmp_path / "other/tickets.csv", index=False)
    found = set_for("other/tickets.csv:test", None, folder)
    assert (found.on, found.labels) == ("other-tickets:test", ("a", "b"))


def test_a_flag_cannot_move_training_or_validation_rows_into_the_test_set(folder):
    assert "would move" in refusal(set_for, "tickets.csv:test", {"shares": [0.92, 0, 0.08]}, folder)
    wider = {"shares": [0.5, 0.25, 0.25]}
    assert "were trained on" in refusal(set_for, "tickets.csv:test", wider, folder)


@pytest.mark.parametrize("has_hashes", [True, False])
def test_a_folder_without_the_record_never_takes_training_rows_as_test_rows(has_hashes, folder):
    (folder.path / "sets/reading-options.json").unlink()
    if not has_hashes:  # as the first release left it
        shutil.rmtree(folder.path / "training")
    flags = {key: value for key, value in TABLE.items() if key != "shares"}
    message = refusal(set_for, "tickets.csv:test", flags, folder)
    assert "trained on" in message and "give the name tickets:test" in message
    stored = set_for("tickets:test", None, folder).fingerprint
    assert stored == set_for("tickets.csv:test", TABLE, folder).fingerprint

    assert "run the study file again" in message
    run(study_of("tickets.csv"), folder.path)
    assert set_for("tickets.csv:test", flags, folder).fingerprint == stored


def test_a_grown_file_is_accepted_without_the_record_if_no_row_moves(folder, tmp_path):
    (folder.path / "sets/reading-options.json").unlink()
    expected = as_the_study_reads(write_tickets(tmp_path / "tickets.csv", 1500))
    assert set_for("tickets.csv:test", TABLE, folder).fingerprint == expected.fingerprint


def test_the_record_holds_no_path_and_stays_out_of_packs(folder, finished, tmp_path):
    record = (folder.path / "sets/reading-options.json").read_text()
    assert json.loads(record)["tickets"]["options"] == TABLE and finished.parent.name not in record
    seedwise.folder_pack(folder.path, out=tmp_path / "pack")
    assert not any("private-desk" in path.read_text() for path in tmp_path.glob("pack/**/*.json"))


@pytest.mark.parametrize("options", [{"label_map": {"login": "account"}}, {"group": "desk"}])
def test_a_reading_flag_is_refused_for_a_stored_set_and_applies_to_its_file(options, folder):
    study = seedwise.open(folder.path)
    for verb in (study.evaluate, study.predict):
        message = refusal(verb, "tickets:test", options=options)
        assert next(iter(options)) in message and "give the set's file" in message
    found = set_for("tickets.csv", options, folder, maps_answers=False)
    assert "account" in found.labels or found.group == "desk"


def test_a_sets_name_works_in_predict_and_in_a_list(folder):
    study, test = seedwise.open(folder.path), set_for("tickets:test", None, folder)
    for name in ("tickets", "tickets:test"):
        assert list(study.predict(name)["text"]) == list(test.rows["text"])
    assert list(study.predict("tickets+typos")["text"]) != list(test.rows["text"])
    assert "the set's file" in refusal(study.predict, "tickets:train")
    assert len(study.predict("tickets.csv:train")) == len(
        as_the_study_reads("tickets.csv", "train").rows
    )

    names = ["tickets:validation", "tickets:test"]
    for on in (names, ",".join(names)):
        assert list(study.evaluate(on, progress=False)["on"]) == names
    answers = [list(test.rows["label"])]
    assert (
        only(study.import_predictions(answers, model="m", on=["tickets"]))["on"] == "tickets:test"
    )


@pytest.mark.long
def test_the_command_that_compare_advises_scores_an_earlier_recipe(folder, tmp_path):
    study, earlier = seedwise.open(folder.path), only(seedwise.open(folder.path).scores()).recipe
    write_tickets(tmp_path / "tickets.csv", 1200, CLASSES | {"fraud": "theft"})
    run(study_of("tickets.csv") | {"models": {"guess": DAM}}, folder.path)
    advice = refusal(study.compare, "guess", f"guess@{earlier}")
    (scored,) = records(*shlex.split(re.search("`seedwise (.*)`", advice)[1]))
    assert scored["recipe"] == earlier and "has no output for fraud" in scored["note"]
    assert only(study.compare("guess", f"guess@{earlier}"))["on"] == "tickets:test"


@pytest.mark.parametrize(
    ("model", "classes", "is_same"),
    [
        ("ham spam", "ham spam fraud", True),
        ("a b c", "a b renamed", True),
        ("entailment neutral contradiction", "entailment neutral contradiction disputed", True),
        ("entailment neutral contradiction", "positive neutral negative", False),
        ("entailment neutral contradiction x", "entailment non-entailment x", False),
        ("a b card_arrival", "a b Card-Arrival", False),
        ("a b c d e", "a b x y z", False),
        ("ham spam", "ham junk", False),
    ],
)
def test_which_models_can_be_scored_on_a_set(model, classes, is_same):
    assert labels.is_same_task(model.split(), classes.split()) == is_same
