"""A file that holds rows out in a column which seedwise does not take by itself is refused."""

import tomllib

import pytest
from support.advice import advised
from support.data import made_up, refusal
from support.texts import with_class_label

import seedwise
from seedwise.data.library import Library
from seedwise.spec.data import DataSpec

ROWS = made_up(200)
IDS = list(ROWS["id"])
THREE = {"train": IDS[:150], "validation": IDS[150:170], "test": IDS[170:]}
TWO = {"train": IDS[:170], "test": IDS[170:]}
NO_TEST = {"train": IDS[:170], "validation": IDS[170:]}


def with_column(column, first, second, third):
    return ROWS.assign(**{column: [first] * 150 + [second] * 20 + [third] * 30})


def ids_by_split(**keys):
    library = Library({"own": DataSpec(**keys)})
    return {s: list(library.load(f"own:{s}").rows["id"]) for s in library.find("own")[0].splits}


def advised_keys(message):
    """Each `split = "..."` of a message, as a study file reads it."""
    settings = [
        line.partition(", or ")[2].partition(" in the set")[0] for line in message.splitlines()
    ]
    return [tomllib.loads(setting) for setting in settings if setting.startswith("split =")]


@pytest.mark.parametrize(
    ("column", "values", "splits"),
    [
        ("set", ("train", "eval", "test"), THREE),
        ("partition", ("Training", "Dev", "Test"), THREE),
        ("fold_name", ("train", "train", "test"), TWO),
        ('the "Menge"', ("train", "train", "holdout"), TWO),
        ("is_test", (0, 0, 1), TWO),
        ("is_test", (False, False, True), TWO),
        ("is_test", (0.0, 0.0, 1.0), TWO),
        ("is_test", ("0,00", "0E+00", "1E+00"), TWO),
        ("Is Test?", ("No", "no", "Yes"), TWO),
        ("test", ("", "", "x"), TWO),
        ("in_test_set", ("F", "F", "T"), TWO),
        ("holdout", (0, 0, 1), TWO),
        ("is_train", (1, 1, 0), TWO),
        ("isTraining", ("TRUE", "TRUE", "FALSE"), TWO),
        ("is_valid", (False, False, True), NO_TEST),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_a_plain_marking_is_refused_and_both_cures_work(column, values, splits):
    frame = with_column(column, *values)
    message = refusal(ids_by_split, file=frame)
    assert f'column "{column}"' in message
    use, ignore = (advised(message, "--split-column", occurrence) for occurrence in (0, 1))
    assert advised_keys(message) == [use, ignore]
    assert ids_by_split(file=frame, **use) == splits
    assert ids_by_split(file=frame, **ignore) == ids_by_split(file=ROWS)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("split", (1, 3, 2)),
        ("Split", (False, False, True)),
        ("split", ("train", "train", "unseen")),
        ("splitset_label", (1, 3, 2)),
        ("is_test", ("FALSCH", "FALSCH", "WAHR")),
        ("is_test", ("0", "", "1")),
        ("is_test", ("0", "maybe", "1")),
        ("set", ("", "", "test")),
        ("set", ("unused", "train", "test")),
        ("set", ("learn", "learn", "test")),
        ("data_split", ("learn", "tune", "test")),
        ("purpose", ("", "train", "test")),
    ],
    ids=str,
)
def test_values_that_do_not_give_every_row_a_split_must_be_rewritten(column, values):
    frame = with_column(column, *values)
    message = refusal(ids_by_split, file=frame)
    assert "write train, validation or test in every row" in message
    use, ignore = advised_keys(message)
    assert f'column "{column}"' in refusal(ids_by_split, file=frame, **use)
    assert ids_by_split(file=with_column(column, *THREE), **use) == THREE
    assert ids_by_split(file=frame, **ignore) == ids_by_split(file=ROWS)


def test_no_single_flag_is_advised_where_another_holds_further_rows_out():
    frame = with_column("is_val", 0, 1, 0).assign(is_test=with_column("x", 0, 0, 1)["x"])
    message = refusal(ids_by_split, file=frame)
    assert '"is_val" and "is_test"' in message and advised_keys(message) == [{"split": "none"}]
    assert ids_by_split(file=frame.assign(split=with_column("x", *THREE)["x"])) == THREE


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("topic", ("sport", "test", "music")),
        ("topic", ("test", "sport", "music")),
        ("topic", ("training", "payroll", "development")),
        ("environment", ("dev", "test", "test")),
        ("environment", ("test", "test", "test")),
        ("set", ("dev", "ops", "test")),
        ("set", ("train", "train", "train")),
        ("set", (1, 2, 3)),
        ("fold", (0, 1, 2)),
        ("split_id", (0, 1, 2)),
        ("is_split", (0, 0, 1)),
        ("test_score", (0, 0, 1)),
        ("is_testimony", (0, 0, 1)),
        ("is_trial", (0, 0, 1)),
        ("invalid", (0, 0, 1)),
        ("valid", (0, 0, 1)),
        ("is_valid", (True, False, True)),
        ("is_test", (0, 0, 0)),
        ("is_train", (1, 1, 1)),
        ("test", ("blood", "urine", "urine")),
        ("test", (1, 2, 3)),
    ],
    ids=str,
)
def test_an_ordinary_column_changes_nothing(column, values, caplog):
    assert ids_by_split(file=with_column(column, *values)) == ids_by_split(file=ROWS)
    assert "trained on" not in caplog.text


@pytest.mark.parametrize(
    "frame", [with_column("topic", "training", "payroll", "testing"), ROWS.assign(split=range(200))]
)
def test_a_column_that_is_probably_ordinary_only_draws_a_warning(frame, caplog):
    assert ids_by_split(file=frame) == ids_by_split(file=ROWS)
    assert "any row may be trained on" in caplog.text


def test_a_class_label_names_the_values_of_a_flag():
    table = with_class_label(with_column("is_test", 1, 1, 0), ["yes", "no"], "is_test")
    assert ids_by_split(file=table, **advised_keys(refusal(ids_by_split, file=table))[0]) == TWO


@pytest.mark.parametrize(("column", "values"), [("set", ("train", "test")), ("is_test", (0, 1))])
def test_files_that_each_have_one_mark_are_refused_together(column, values, tmp_path):
    ROWS[:170].assign(**{column: values[0]}).to_csv(tmp_path / "a.csv", index=False)
    ROWS[170:].assign(**{column: values[1]}).to_csv(tmp_path / "b.csv", index=False)
    files = str(tmp_path / "*.csv")
    assert ids_by_split(file=files, **advised_keys(refusal(ids_by_split, file=files))[0]) == TWO
    assert ids_by_split(train=str(tmp_path / "a.csv"), test=str(tmp_path / "b.csv")) == TWO


def test_every_way_to_train_on_the_file_is_refused_and_reading_it_whole_is_not(tmp_path):
    with_column("is_test", 0, 0, 1).to_csv(tmp_path / "x.csv", index=False)
    library = Library({"own": DataSpec(train="x.csv")}, base=tmp_path)
    for load, name in [
        (library.training, "x.csv"),
        (library.training, "x.csv:all"),
        (library.training, "own"),
        (library.extra_training, "x.csv"),
        (library.load, "x.csv:test"),
    ]:
        assert '"is_test"' in refusal(load, name)
    assert len(library.load("x.csv").rows) == len(seedwise.data_show(tmp_path / "x.csv")) == 200


def test_a_table_that_ignores_the_column_gives_the_rows_of_the_plain_path(tmp_path):
    with_column("is_test", 0, 0, 1).to_csv(tmp_path / "x.csv", index=False)
    ROWS.to_csv(tmp_path / "plain.csv", index=False)
    library = Library({"x": DataSpec(file="x.csv", split="none")}, base=tmp_path)
    assert (
        library.training("x").train.fingerprint == library.training("plain.csv").train.fingerprint
    )
    assert list(library.extra_training("x:all").rows["id"]) == IDS
