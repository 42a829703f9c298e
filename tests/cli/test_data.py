from support.cli import records, seedwise
from support.data import INPUTS, SIX, C, E, N, made_up, write, write_csv

from seedwise.api.data import data_show
from seedwise.data.builtin import BUILT_IN


def test_list_gives_every_sets_splits_slices_licence_and_citation():
    listed = {record["name"]: record for record in records("data", "list")}
    assert list(listed) == list(BUILT_IN)
    assert listed["mnli"]["splits"] == "train, matched, mismatched"
    assert listed["hans"]["slices"] == "heuristic, subcase, template"
    assert all(record["licence"] and record["citation"] for record in listed.values())


def test_show_gives_the_rows_as_read_with_flags_for_columns_and_labels(tmp_path):
    own = {E: "Yes", N: "Unsure", C: "No"}
    rows = [(first, second, own[label], "x") for first, second, label in SIX]
    path = write_csv(tmp_path / "a.csv", rows, ["Source", "Statement", "Rating", "seed"])
    flags = ["--premise-column", "source", "--hypothesis-column", "statement"]
    flags += ["--label-column", "rating", "--label-map", f"yes={E},unsure={N},no={C}"]
    assert records("data", "show", path, *flags) == [
        {"row": i, "id": str(i), "premise": p, "hypothesis": h, "label": label, "by_seed": "x"}
        for i, (p, h, label) in enumerate(SIX)
    ]


def test_the_cure_for_numbered_labels_works_as_printed():
    message = seedwise("data", "show", INPUTS / "numbers.csv", status=2).stderr
    cure = message[message.index("--set-labels") :].partition(", or")[0].split()
    shown = records("data", "show", INPUTS / "numbers.csv", *cure)
    assert [record["label"] for record in shown] == [label for *_, label in SIX]


def test_fetch_without_internet_says_how_to_supply_a_copy():
    assert "[data.sick]" in seedwise("data", "fetch", "sick", status=2).stderr


def test_show_reports_balance_duplicates_and_pairs_seen_in_training(tmp_path):
    rows = made_up(10).assign(label=[E, N] * 4 + [C, "-"])
    rows[:7].to_csv(tmp_path / "train.csv")
    rows.iloc[[5, 6, 7, 8, 8, 9]].to_csv(tmp_path / "test.csv")
    study = write(tmp_path / "study.toml", '[data.mine]\ntrain = "train.csv"\ntest = "test.csv"')
    assert data_show("mine", study=study).attrs["notes"] == [
        "mine:test has 6 pairs: entailment 1 (20.0%), neutral 2 (40.0%) and "
        "contradiction 2 (40.0%).",
        "Pairs with no label, which get predictions but no score: 1.",
        "Pairs that repeat an earlier one: 1.",
        "Pairs that also occur in mine:train: 2.",
    ]
