"""A column of tags: a row is in several slices."""

import json

import numpy as np
import pandas as pd
import pytest
from support.cli import records
from support.data import answers, made_up, refusal, write

import seedwise
from seedwise.data.library import load_source
from seedwise.report.context import Context
from seedwise.report.sections import slices
from seedwise.store.folder import Folder

TAGS = [["a", "b"], ["b"], [], ["c", "a", "a"], ["b", "c"]] * 12
ROWS = made_up(60).assign(kinds=["; ".join(each) for each in TAGS], half=[0, 1] * 30)
ROWS.loc[0, "label"] = "-"
GUESSES = {m: [answers(ROWS["label"], n + s) for s in range(3)] for m, n in (("m", 0), ("n", 5))}


def imported(path, rows, **options):
    for model, runs in GUESSES.items():
        seedwise.import_predictions(
            path, runs, model=model, on=rows, seeds=[0, 1, 2], options=options
        )
    return seedwise.open(path)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("tags"), ROWS, tags={"kinds": ";"})


def having(tag):
    return np.array([tag in each if tag else not each for each in TAGS]) & (ROWS["label"] != "-")


def test_each_tags_slice_is_the_rows_that_have_it(study):
    right = np.array(GUESSES["m"]) == ROWS["label"].to_numpy()
    frame = study.scores(model="m", by="kinds,half")
    assert frame["kinds"].fillna("").tolist() == [*"aabbcc", "", ""]
    for row in frame.fillna({"kinds": ""}).itertuples():
        own = having(row.kinds) & (ROWS["half"] == row.half)
        assert (row.examples, row.mean) == (own.sum(), pytest.approx(right[:, own].mean()))
    assert any("slices overlap" in note for note in frame.attrs["notes"])


def test_a_tags_interval_is_that_of_its_rows_as_a_set_of_their_own(study, tmp_path):
    own = having("b").to_numpy()
    for model, runs in GUESSES.items():
        cut = [np.array(run)[own].tolist() for run in runs]
        seedwise.import_predictions(tmp_path, cut, model=model, on=ROWS[own], seeds=[0, 1, 2])
    fields = ["difference", "ci_low", "ci_high"]
    sliced = study.compare("m", "n", by="kinds").set_index("kinds").loc["b", fields]
    assert sliced.tolist() == pytest.approx(
        seedwise.open(tmp_path).compare("m", "n")[fields].iloc[0]
    )


@pytest.mark.parametrize(
    "verb", ["rank", "agreement", "confusion", "classes", "ensemble", "transfer"]
)
def test_other_tables_slice_by_tag(study, verb):
    assert set(getattr(study, verb)(by="kinds")["kinds"].dropna()) == {"a", "b", "c"}


def test_a_table_of_rows_lists_each_once_with_its_whole_cell(study):
    listed = study.examples(model="m", by="kinds").sort_values("row")
    assert listed["kinds"].fillna("").tolist() == ROWS["kinds"][1:].tolist()
    assert len(study.predictions(model="m", seed=0, by="kinds")) == 60


def test_tags_are_never_guessed_and_are_kept_when_the_set_comes_again_without_the_flag(tmp_path):
    rows = ROWS.assign(kinds=["1,2", "2,3"] * 30)

    def kinds(**options):
        return imported(tmp_path, rows, **options).scores(model="m", by="kinds")["kinds"].tolist()

    assert len(kinds()) == 2
    assert kinds(tags={"kinds": ","}) == kinds() == ["1", "2", "3"]


def test_lists_and_a_column_named_like_a_field_are_tags_by_flag(tmp_path):
    lines = (
        row | {"model": tags}
        for row, tags in zip(made_up(60).to_dict("records"), TAGS, strict=True)
    )
    path = write(tmp_path / "set.jsonl", "\n".join(map(json.dumps, lines)))
    guesses = write(tmp_path / "guesses.txt", "\n".join(GUESSES["m"][0]))
    records("import", tmp_path / "out", guesses, "--model", "m", "--on", path, "--tags", "model")
    frame = seedwise.open(tmp_path / "out").scores(by="model")
    assert frame["examples"].tolist() == [24, 36, 24, 12]
    assert "without a separator" in refusal(load_source, path, {"tags": {"model": ","}})


def test_a_column_that_cannot_hold_tags_is_refused():
    assert "Give the separator" in refusal(load_source, ROWS, {"tags": ["kinds"]})
    assert load_source(ROWS, {"tags": {"kinds": ";"}}).tags == {"kinds": ";"}
    assert 'Did you mean "kinds"' in refusal(load_source, ROWS, {"tags": {"kind": ";"}})
    assert "premise cannot hold tags" in refusal(load_source, ROWS, {"tags": {"premise": " "}})


def test_med_is_sliced_by_each_tag_in_tables_and_in_the_report(local_sets, tmp_path):
    raw = pd.read_csv(local_sets / "med/MED.tsv.gz", sep="\t")
    guesses = np.where(raw.index % 3, "entailment", "neutral")
    seedwise.import_predictions(tmp_path, guesses.tolist(), model="m", on="med")
    right = (raw["gold_label"] == guesses).to_numpy()
    expected = {
        tag: (has.sum(), pytest.approx(right[has == 1].mean()))
        for tag, has in raw["genre"].str.get_dummies(":").items()
    }
    frame = seedwise.open(tmp_path).scores(by="genre")
    assert {row.genre: (row.examples, row.mean) for row in frame.itertuples()} == expected
    assert expected["downward_monotone"][0] == 3_272
    shown = slices.section(Context(Folder(tmp_path))).blocks[2].rows
    assert {row["slice"]: (row["examples"], row["mean"]) for row in shown} == expected
