"""compare, the wide table and transfer."""

import numpy as np
import pytest
from support import calibration
from support.studies import Maker, answers, only, pair_set

from seedwise import SeedwiseError
from seedwise.analysis import intervals
from seedwise.labels import TWO_WAY

GOLD = np.arange(600) % 3
X, Y = pair_set("x:test", GOLD, part=np.arange(600) % 4), pair_set("y:test", GOLD)
GOOD, POOR = answers(GOLD, 0.9, 5, seed=1), answers(GOLD, 0.6, 4, seed=2)
ALSO_GOOD = answers(GOLD, 0.9, 5, seed=3)


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path / "study")


def accuracy(runs):
    return (runs == GOLD).mean()


def test_the_verdict_is_said_of_a_and_swapping_sides_mirrors_it(make):
    study = make.runs("good", {X: GOOD}).runs("poor", {X: POOR}).study
    ahead, behind = only(study.compare("good", "poor")), only(study.compare("poor", "good"))
    assert (ahead.verdict, behind.verdict) == ("better", "worse")
    assert (ahead.seeds_a, ahead.seeds_b, ahead.win_probability) == (5, 4, 1)
    assert ahead.difference == pytest.approx(accuracy(GOOD) - accuracy(POOR))
    assert (ahead.ci_low, ahead.p_value) == pytest.approx((-behind.ci_high, behind.p_value))
    assert ahead.summary.startswith("On x:test, good is better than poor")


def test_the_verdict_follows_holm_and_not_the_raw_p(make):
    a, b = np.tile(GOLD, (3, 1)), np.tile(GOLD, (3, 1))
    b[:, :24:4] = (b[:, :24:4] + 1) % 3
    first = make.runs("a", {X: a}).runs("b", {X: b}).study.compare("a", "b", by="part").iloc[0]
    assert first.p_value < 0.05 < first.p_adjusted == pytest.approx(4 * first.p_value)
    assert first.verdict == "inconclusive"


def test_if_one_side_is_two_way_both_are_scored_so(make):
    muddled = np.where(GOLD == 0, 0, 3 - GOLD)  # neutral and contradiction swapped
    make.runs("three", {X: [muddled] * 2}).runs(
        "two", {X: [np.minimum(GOLD, 1)] * 2}, labels=TWO_WAY
    )
    found = only(make.study.compare("three", "two"))
    assert (found.scoring, found.difference) == ("two-way", 0)
    assert make.study.table()["x:test mean"].tolist() == [1, 1]


def test_models_meet_on_the_same_training_set_unless_it_is_named(make):
    for model in ("a", "b"):
        make.runs(model, {X: GOOD}, train="x").runs(model, {X: POOR}, train="y")
    study = make.runs("fixed", {X: GOOD[:1]}, origin="checkpoint", seeds=[None]).study

    def trains(*sides, **options):
        return study.compare(*sides, **options)[["train_a", "train_b"]].to_numpy().tolist()

    assert trains("a", "b") == [["x", "x"], ["y", "y"]]
    assert trains("a", "b", train="y") == trains("a@y", "b") == [["y", "y"]]
    assert trains("a@x", "a@y") == [["x", "y"]]
    assert trains("a", "fixed", train="x") == [["x", None]]
    with pytest.raises(SeedwiseError, match="the same runs"):
        study.compare("a@x", "a@x")


def test_comparing_on_a_set_that_one_side_lacks_is_an_error(make):
    study = make.runs("a", {X: GOOD, Y: GOOD}).runs("b", {X: POOR}).study
    assert only(study.compare("a", "b"))["on"] == "x:test"
    with pytest.raises(SeedwiseError, match="do not both have predictions") as refused:
        study.compare("a", "b", on=["x", "y"], require="better")
    assert "--common-rows" not in str(refused.value)  # it would find no rows
    study = make.runs("b", {Y: POOR}).study
    assert study.compare("a", "b", on=["x", "y"], require="better")["met"].all()


def test_the_studys_metric_is_the_default(make):
    make.runs("a", {X: GOOD}).runs("b", {X: POOR})
    with make.folder.editing() as catalog:
        catalog.metric = "macro_f1"
    found, f1 = only(make.study.compare("a", "b", bootstrap=True)), make.study.scores().macro_f1
    assert (found.metric, found.difference) == ("macro_f1", pytest.approx(f1[0] - f1[1]))
    assert found.bootstrap_ci_low < found.difference < found.bootstrap_ci_high


def test_no_worse_holds_exactly_when_the_least_gain_clears_the_margin(make):
    study = make.runs("a", {X: GOOD}).runs("b", {X: ALSO_GOOD}).study
    found = only(study.compare("a", "b", require="no-worse"))
    loss = -found.least_gain
    assert -found.ci_low < loss < -found.ci_low + 2 / 600
    assert only(study.compare("a", "b", require="no-worse", margin=loss * 1.01)).met
    assert not only(study.compare("a", "b", require="no-worse", margin=loss * 0.99)).met
    assert not only(study.compare("a", "b", require="better")).met
    warnings = study.compare("a", "b", require="no-worse").attrs["warnings"]
    assert any(f"could be up to {loss:.4f} worse" in warning for warning in warnings)
    of_stability = study.compare("a", "b", metric="kappa_correct", require="better", margin=0.5)
    (warning,) = [text for text in of_stability.attrs["warnings"] if "could be" in text]
    assert "wider" not in warning  # only a score's requirement uses a wider interval


@pytest.mark.parametrize(
    ("runs", "options", "met"),
    [
        (GOOD, {}, True),
        (GOOD[:1], {"origin": "checkpoint", "seeds": [None]}, True),
        (GOOD[:1], {}, False),
        (GOOD, {"fates": ["pending"]}, False),
        (GOOD, {"fates": ["failed"]}, False),
        (GOOD, {"fates": ["diverged"]}, False),
    ],
)
def test_a_requirement_is_not_met_by_one_run_or_by_the_survivors(make, runs, options, met):
    make.runs("a", {X: runs}, **options).runs("b", {X: POOR})
    found = only(make.study.compare("a", "b", require="better"))
    assert (found.verdict, found.met) == ("better", met)
    assert met or "Not met" in found.note


@pytest.mark.parametrize(
    "options",
    [
        {"margin": -0.1},
        {"margin": float("nan")},
        {"margin": 5},
        {"difference": 0},
        {"require": "equal"},
        {"metric": "sd", "bootstrap": True},
    ],
)
def test_senseless_options_are_refused(make, options):
    study = make.runs("a", {X: GOOD}).runs("b", {X: POOR}).study
    with pytest.raises(SeedwiseError, match=f"--{list(options)[-1]}"):
        study.compare("a", "b", **options)
    advised = {"margin": 0.005, "difference": 0.005, "require": "better", "bootstrap": False}
    options = {key: advised.get(key, value) for key, value in options.items()}
    assert only(study.compare("a", "b", **options))["on"] == "x:test"


def test_seeds_needed_falls_with_the_difference_and_is_null_below_the_example_noise(make):
    study = make.runs("a", {X: GOOD}).runs("b", {X: ALSO_GOOD}).study
    large, small, tiny = (only(study.compare("a", "b", difference=d)) for d in (0.1, 0.03, 0.001))
    assert 2 <= large.seeds_needed < small.seeds_needed
    assert tiny.seeds_needed is None
    assert "Score more examples" in tiny.note


@pytest.mark.parametrize("metric", ["sd", "kappa_correct", "error_overlap"])
def test_the_steadier_model_is_the_better_one(make, metric):
    steady = np.tile(GOOD[0], (12, 1))
    steady[:, :12] = answers(GOLD[:12], 0.5, 12)
    erratic = answers(GOLD, np.linspace(0.6, 0.95, 12)[:, None], 12)
    study = make.runs("a", {X: steady}).runs("b", {X: erratic}).runs("few", {X: POOR[:2]}).study
    found = only(study.compare("a", "b", metric=metric, require="better"))
    assert (found.verdict, found.met) == ("better", True)
    assert "a is more stable than b" in found.summary
    few = only(study.compare("a", "few", metric=metric))
    assert few.verdict == "inconclusive"
    assert "needs 3 seeds" in few.note


def test_the_wide_table_marks_what_compare_finds(make):
    make.runs("base", {X: GOOD[:4], Y: POOR}).runs(
        "new", {X: ALSO_GOOD[:4], Y: GOOD[:4]}, fates=["failed"]
    )
    make.runs("weak", {X: POOR})
    found = make.study.table(baseline="base").set_index("model")
    each = (POOR == GOLD).mean(1) * 100
    assert found.loc["weak", "x:test"] == f"{each.mean():.1f} ± {each.std(ddof=1):.1f} ↓"
    assert found["x:test verdict"].tolist()[1:] == ["inconclusive", "worse"]
    assert found.loc["new", "y:test"].endswith("↑ †")
    assert found["y:test mean"].isna().tolist() == [False, False, True]


@pytest.fixture
def matrix(make):
    two = pair_set("two:test", np.minimum(GOLD, 1), TWO_WAY)
    for model, away in (("a", POOR), ("b", ALSO_GOOD[:4])):
        scored = {X: GOOD[:4], Y: away, two: away}
        make.runs(model, scored, train="x", held_out=X.fingerprint)
    return make.runs("a", {X: POOR, Y: ALSO_GOOD[:4]}, train="y", held_out=Y.fingerprint).study


def test_both_drops_follow_their_definitions(matrix):
    found = matrix.transfer(model="a", train="x").set_index("on")
    source, away, target = (
        calibration.accuracy(r == GOLD) for r in (GOOD[:4], POOR, ALSO_GOOD[:4])
    )
    seed_term = max(source.residual + away.residual, np.var(source.runs - away.runs, ddof=1) / 4)
    terms = [
        (max(0, (runs == GOLD).mean(0).var(ddof=1) / 600 - side.residual) + 600**-2, 599)
        for runs, side in ((GOOD[:4], source), (POOR, away))
    ]
    expected = {
        "drop_vs_source": intervals.t_test(source.value - away.value, [(seed_term, 3), *terms]),
        "drop_vs_target": intervals.difference(target, away),
    }
    for name, drop in expected.items():
        values = found.loc["y:test", [name, f"{name}_ci_low", f"{name}_ci_high"]].tolist()
        assert values == pytest.approx([drop.value, drop.low, drop.high])
        assert found.loc["x:test", name] == 0


def test_a_drop_onto_a_two_way_set_scores_the_source_two_way_too(matrix):
    found = only(matrix.transfer(model="a", on="two"))
    source, away = (((runs == 0) == (GOLD == 0)).mean() for runs in (GOOD[:4], POOR))
    assert (found.scoring, found.drop_vs_source) == ("two-way", pytest.approx(source - away))
    assert np.isnan(found.drop_vs_target)
    assert "No drop from the target" in found.note


def test_extremes_name_the_models_that_drop_most_and_least(matrix):
    found = matrix.transfer(train="x", on="y", extremes=True).set_index("drop")
    source = found.loc["drop_vs_source"]
    assert (source.largest_model, source.smallest_model, source.models) == ("a", "b", 2)
    assert source.largest == pytest.approx(accuracy(GOOD[:4]) - accuracy(POOR))


def test_the_wide_table_can_run_across_training_sets(matrix):
    across = matrix.table(on="y", across="train").iloc[0]
    assert [across["x mean"], across["y mean"]] == pytest.approx(
        [accuracy(POOR), accuracy(ALSO_GOOD[:4])]
    )
    own = matrix.table(across="held-out").iloc[0]
    assert own["x:test mean"] == pytest.approx(accuracy(GOOD[:4]))


def test_imports_without_seeds_are_not_paired_across_sets(make):
    unseeded = {"train": "x", "origin": "imported", "seeds": [None] * 4, "expected": []}
    study = make.runs("a", {X: GOOD[:4]}, **unseeded).runs("a", {Y: POOR}, **unseeded).study
    found = only(study.transfer(on="y"))
    assert found.drop_vs_source == pytest.approx(accuracy(GOOD[:4]) - accuracy(POOR))
    assert "unpaired" in found.note
    assert "no run has scores on both sets" in only(study.correlations()).note
