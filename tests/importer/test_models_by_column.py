"""One table with a column for each detector, and what its blank cells mean."""

import pandas as pd
import pytest
from support.cli import records
from support.small_studies import written

import seedwise

E, NE = "entailment", "non-entailment"


@pytest.fixture(params=["", "NA"])
def table(tmp_path, request):
    rows = {"premise": [*"abcd"], "hypothesis": "h", "label": [E, NE, E, NE]}
    rows |= {"s1": [0.9, 0.2, 0.4, 0.1], "judge-4": [1, None, 1, 0], "words": [E, NE, None, E]}
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False, na_rep=request.param)
    return tmp_path / "t.csv"


def imported(table, columns=("s1", "judge-4", "words"), **flags):
    flags = {"positive": E, "fixed": True} | flags
    return seedwise.import_predictions(
        table.parent / "out", table, on=table, columns=columns, **flags
    )


@pytest.mark.long
def test_each_column_is_a_model_and_a_blank_counts_as_the_label_given(table):
    flags = ["--column", "s1,judge-4,words", "--positive", E, "--fixed", "--blank", E]
    result = records("import", table.parent / "out", table, "--on", table, *flags)
    assert [(r["model"], r["seed"], r["accuracy"]) for r in result] == [
        ("s1", None, 0.75),
        ("judge-4", None, 0.75),
        ("words", None, 0.75),
    ]
    study = seedwise.open(table.parent / "out")
    assert study.predictions(model="judge-4")["p_entailment"].tolist() == [1, 1, 1, 0]
    noted = study.scores()["note"].str.contains("1 blank cell counted as the answer entailment")
    assert noted.tolist() == [False, True, True]
    assert (imported(table, blank=E)["status"] == "unchanged").all()


def test_dropping_blanks_scores_every_model_on_the_same_rows(table):
    assert imported(table, blank="drop")["accuracy"].tolist() == [1, 1, 0.5]
    scores = seedwise.open(table.parent / "out").scores()
    assert scores[["examples", "mean"]].to_numpy().tolist() == [[2, 1], [2, 1], [2, 0.5]]
    assert "t:all leaves out 2 pairs for which a prediction was blank." in scores.attrs["notes"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, 'line 3: no prediction in column "judge-4". Say what a blank means: --blank'),
        ({"blank": "zero"}, '--blank: "zero" is not a label of t:all'),
        ({"blank": "neutral"}, "so a blank cannot count as neutral"),
        ({"columns": None}, "Name the model with --model. If each column"),
        ({"columns": ["s1", "judge-4"], "positive": None}, "add --positive"),
    ],
)
def test_what_is_not_said_is_refused(table, flags, message):
    with pytest.raises(seedwise.SeedwiseError, match=message):
        imported(table, **flags)
    assert not (table.parent / "out").exists()


def test_one_refused_column_keeps_all_of_them_out(table):
    imported(table, ["words"], blank=E)
    before = written(table.parent / "out", "**/*.parquet")
    with pytest.raises(seedwise.SeedwiseError, match="Add --replace"):
        imported(table, blank=NE)
    assert written(table.parent / "out", "**/*.parquet") == before
    assert seedwise.open(table.parent / "out").scores()["model"].tolist() == ["words"]
