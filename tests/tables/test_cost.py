"""The conclusion of `cost`, on folders whose scores and times are given."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.given_costs import GOLD, OWN, ROWS, CostMaker, with_errors
from support.studies import pair_set
from typer.testing import CliRunner

import seedwise
from seedwise.cli import app
from seedwise.spec.endpoint import Price

BEST, CLOSE, CLOSER, WORSE = (with_errors(*a) for a in [(200,), (212, 80), (206, 80), (500,)])
COSTS = ["train_seconds", "ms_per_row", "size_mb", "price_per_1000"]


def conclusion(table):
    return " ".join(note for note in table.attrs["notes"] if note.startswith("On "))


def chosen(table):
    return dict(table.dropna(subset="cheapest_by")[["model", "cheapest_by"]].to_numpy())


@pytest.fixture
def make(tmp_path):
    return CostMaker(tmp_path / "study")


def test_the_cheapest_that_may_be_best_comes_with_the_loss_that_compare_gives(make):
    study = make.model("big", BEST, 40).model("small", CLOSE, 2).model("poor", WORSE, 0.1).study
    table, compared = study.cost(), study.compare("big", "small").iloc[0]
    shared = ["model", "mean", "may_be_best"]
    assert table[shared].equals(study.rank()[shared])
    assert table["ci_low"].tolist() == study.scores()["ci_low"].tolist()
    assert chosen(table) == {"small": "ms_per_row"}
    small = table.iloc[1]
    assert small[COSTS[:3]].tolist() == [4, 2, 2.5] and small["hardware"] == "abacus, 1 thread"
    assert small["loss"] == pytest.approx(12 / ROWS)
    assert (small["loss_ci_low"], small["loss_ci_high"]) == (compared.ci_low, compared.ci_high)
    text = conclusion(table)
    assert "is small@own: 2.00 ms per row on abacus, against 40.0 for big@own" in text
    assert f"may lose up to {compared.ci_high:.4f}" in text and "too weak" not in text


def test_a_far_lower_model_that_may_be_the_best_gets_the_reason(make):
    erratic = np.stack([BEST[0], with_errors(1200)[0]])
    make.model("big", BEST, 2).runs("erratic", {OWN: erratic}, train="own")
    row = make.study.cost().iloc[1]
    assert row["may_be_best"] and "because the 2 runs of erratic@own range" in row["note"]


def test_a_loss_is_positive_where_a_lower_score_is_better(make):
    for name, answers in [("small", CLOSE), ("big", BEST)]:
        make.runs(name, {OWN: answers}, train="own", probabilities=np.eye(3)[answers] * 0.7 + 0.1)
    table = make.study.cost(metric="brier")
    assert table["model"].tolist() == ["big", "small"]
    assert table["loss"][1] == pytest.approx(table["mean"][1] - table["mean"][0])
    assert table["loss_ci_low"][1] < table["loss"][1] < table["loss_ci_high"][1]


def test_a_clear_winner_is_named_with_what_the_best_cheaper_model_loses(make):
    text = conclusion(make.model("big", BEST, 40).model("poor", WORSE, 0.1).study.cost())
    assert "big@own has the best score" in text and "poor@own (0.100 ms per row)" in text
    assert "loses 0.1500" in text


@pytest.mark.parametrize(
    ("big", "small"),
    [
        ({"ms": 2.8}, {"ms": 2}),
        ({"ms": 0.009}, {"ms": 0.001}),  # all rows together take a moment
        ({"ms": [1, 9, 9]}, {"ms": [2, 2, 9]}),
        ({"ms": 8, "threads": 1}, {"ms": 2, "threads": 8}),
    ],
)
def test_a_time_within_noise_does_not_make_a_model_cheaper(make, big, small):
    table = make.model("big", BEST, **big).model("small", CLOSE, **small).study.cost()
    assert chosen(table) == {"big": "ms_per_row"}
    assert "No other model that may be the best is clearly cheaper" in conclusion(table)


def test_a_choice_is_clearly_cheaper_than_the_best_and_its_equals_are_named(make):
    make.model("big", BEST, 1.6).model("middle", CLOSER, 1.4).model("small", CLOSE, 1)
    table = make.study.cost()
    assert chosen(table) == {"small": "ms_per_row"}
    assert "do not show that small@own is cheaper than middle@own." in conclusion(table)


def test_one_model_is_never_cheaper_at_another_training_size(make):
    make.model("m", BEST, 9, train_rows=1000).model("m", CLOSE, 3, train_rows=100, recipe="1" * 8)
    assert make.study.cost().dropna(subset="cheapest_by")["train_rows"].tolist() == [1000]


def test_unlike_hardware_and_money_each_get_their_own_choice(make):
    make.model("card", BEST, 0.1, "GPU A").model("slow", CLOSER, 50).model("quick", CLOSE, 5)
    make.model("torch", CLOSER, 60, "abacus (AVX2)").model("free", CLOSER, 0.001, tokens=9)
    for name, dollars in [("dear", 3.0), ("cheap", 1.0)]:
        make.model(name, CLOSE, 0.01 / dollars, tokens=100, price=Price(input=dollars, output=10))
    table = make.study.cost()
    assert chosen(table) == {"card": "ms_per_row", "quick": "ms_per_row", "cheap": "price_per_1000"}
    prices = table.dropna(subset="price_per_1000").set_index("model")["price_per_1000"]
    assert prices.to_dict() == pytest.approx({"cheap": 0.11, "dear": 0.31})
    text = conclusion(table)
    assert "against" not in text and "no comparable cost is known for free@own" in text.lower()
    assert "does not compare a price with a time or times on different hardware" in text


def test_processors_of_one_name_with_other_instruction_sets_are_unlike(make):
    make.model("big", BEST, 40, "Xeon (AVX2)").model("small", CLOSE, 2, "Xeon (AVX512)")
    assert chosen(make.study.cost()).keys() == {"big", "small"}


def test_seeds_on_unlike_hardware_are_not_averaged(make):
    row = make.model("m", BEST, [0.1, 4, 6], ["GPU A", "abacus", "abacus"]).study.cost().iloc[0]
    assert (row["ms_per_row"], row["hardware"]) == (5, "abacus, 1 thread")
    assert "different hardware" in row["note"]


def test_a_model_that_is_in_the_set_for_its_wide_interval_is_called_unsafe(make):
    unsteady = np.concatenate([with_errors(errors, seeds=1) for errors in (220, 400, 800)])
    make.model("big", BEST, 40).model("small", CLOSE, 8).model("unsteady", unsteady, 1)
    table = make.study.cost()
    text = conclusion(table)
    assert "unsteady@own is not a safe choice" in text and "safer choice is small@own" in text
    assert "too weak" in table.set_index("model")["note"]["unsteady"]


def test_a_failed_model_is_not_chosen_although_it_may_be_best(make):
    collapsed = np.stack([BEST[0], GOLD * 0, GOLD * 0])
    table = make.model("big", BEST, 40).model("stuck", collapsed, 1).study.cost()
    assert table["may_be_best"].all() and chosen(table) == {"big": "ms_per_row"}
    assert "failed to learn: stuck@own" in conclusion(table)


def test_a_model_without_a_held_out_split_must_beat_the_majority_baseline(make):
    for name, ms in [("a", 9), ("b", 1)]:
        make.model(name, np.stack([GOLD * 0] * 3), ms, train=None, held_out=None)
    table = make.study.cost()
    assert not chosen(table) and "not beating the majority baseline: b and a" in conclusion(table)


def test_each_set_has_its_conclusion_and_one_model_has_none(make):
    sets = [OWN, pair_set("other:test", GOLD)]
    study = make.model("big", BEST, 40, sets=sets).model("small", CLOSE, 2, sets=sets).study
    assert all(f"On {pairs.on}," in conclusion(study.cost()) for pairs in sets)
    alone = study.cost(model="big", on="other")
    assert alone["ms_per_row"].tolist() == [40] and not conclusion(alone) and not chosen(alone)


def test_a_terminal_keeps_the_conclusion_and_the_hardware_among_many_warnings(make):
    make.model("big", BEST, 40).model("small", CLOSE, 0.0123, threads=2)
    for number in range(6):
        make.model(f"m{number}", WORSE, fates=["failed"] * (number + 1))

    def printed(*flags):
        return CliRunner().invoke(app, ["cost", str(make.path), *flags]).stdout

    text = " ".join(printed().split())
    assert "more notes" in text and "may lose up to" in text and "abacus, 2 threads: small" in text
    assert all("0.0123" in printed("--format", name) for name in ("markdown", "latex", "csv"))
    assert json.loads(printed("--format", "json"))[-1]["ms_per_row"] is None


def test_imports_and_earlier_releases_have_no_times_and_say_why(tmp_path):
    released = Path(__file__).parents[1] / "release/format-2"
    for name in ("pairs", "texts"):
        study = seedwise.open(shutil.copytree(released / name / "results", tmp_path / name))
        table = study.cost().dropna(subset="mean")
        assert table[COSTS].isna().all(axis=None) and not chosen(table)
        assert table["note"].str.contains("earlier release|Imported").all()
