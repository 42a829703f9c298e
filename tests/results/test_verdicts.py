"""What a verdict claims: gates, exact tests, clusters, the seeds needed, and their caveats."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from support.report import hans_like
from support.studies import Maker, answers, only, pair_set

from seedwise.store.catalog import Streams

GOLD = np.arange(600) % 3
X = pair_set("x:test", GOLD, part=np.arange(600) % 4)
FIXED = {"origin": "checkpoint", "seeds": [None]}


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path / "study")


def wrong_on(rows):
    return np.where(np.isin(np.arange(600), rows), (GOLD + 1) % 3, GOLD)[None]


def notes(frame):
    return " ".join([*frame.attrs["notes"], *frame["note"].dropna()])


@pytest.mark.parametrize(("gains", "losses"), [(5, 0), (6, 0), (30, 14), (3, 3)])
def test_two_fixed_models_get_mcnemars_exact_test(make, gains, losses):
    make.runs("a", {X: wrong_on(range(losses))}, **FIXED)
    make.runs("b", {X: wrong_on(range(100, 100 + gains))}, **FIXED)
    found = only(make.study.compare("a", "b"))
    assert found.p_value == pytest.approx(mcnemar([[0, gains], [losses, 0]]).pvalue)
    assert (found.verdict == "better") == (found.p_value < 0.05) == (found.ci_low > 0)


def test_five_rows_give_no_verdict_by_any_metric_of_the_answers(make):
    study = make.runs("a", {X: [GOLD]}, **FIXED).runs("b", {X: wrong_on(range(5))}, **FIXED).study
    for metric in ("macro-f1", "balanced-accuracy", "mcc"):
        assert only(study.compare("a", "b", metric=metric)).p_value >= 0.0625


def test_agreeing_on_every_row_does_not_rule_out_a_loss_of_two_rows(make):
    study = make.runs("a", {X: [GOLD]}, **FIXED).runs("b", {X: [GOLD]}, **FIXED).study
    found = only(study.compare("a", "b", require="no-worse", margin=2 / 600))
    assert found.ci_low > -2 / 600 and not found.met and "wider interval" in found.note
    assert f"a could be up to {-found.least_gain:.4f} worse" in found.note
    assert found.least_gain == pytest.approx(-stats.t.ppf(0.975, 599) * 2 / 600)
    met = study.compare("a", "b", require="no-worse", margin=4 / 600)
    assert only(met).met and "failure" not in notes(met)


@pytest.mark.parametrize(("seeds", "share"), [(2, 78), (3, 63), (5, 45), (10, 26)])
def test_a_requirement_that_is_met_says_what_so_few_runs_can_hide(make, seeds, share):
    make.runs("a", {X: answers(GOLD, 0.9, seeds)}).runs("b", {X: answers(GOLD, 0.6, 4)})
    said = notes(make.study.compare("a", "b", require="no-worse"))
    assert f"a: up to {share}% of new runs could fail in a way that these {seeds}" in said


def test_uneven_clusters_follow_their_definition_and_two_give_no_interval(make):
    group = np.repeat(np.arange(5), [300, 150, 75, 50, 25])
    pairs = pair_set("x:test", GOLD, group="doc", doc=group, half=np.arange(600) % 2)
    a, b = answers(GOLD, 0.9 - group / 10, 1), answers(GOLD, 0.7, 1, seed=1)
    study = make.runs("a", {pairs: a}, **FIXED).runs("b", {pairs: b}, **FIXED).study
    gaps, shares = (a[0] == GOLD) * 1.0 - (b[0] == GOLD), np.bincount(group) / 600
    influence_values = np.bincount(group, gaps - gaps.mean()) / 600
    error = np.sqrt(np.sum(influence_values**2 / (1 - shares)) + 600**-2)
    expected = stats.t(1 / np.sum(shares**2) - 1, gaps.mean(), error).interval(0.95)
    found = only(study.compare("a", "b"))
    assert (found.ci_low, found.ci_high) == pytest.approx(expected)
    two = only(study.compare("a", "b", cluster="half"))
    assert two.verdict == "inconclusive" and "fewer than 3 clusters" in two.note


@pytest.mark.parametrize(("metric", "most"), [("accuracy", 1), ("macro-f1", 1), ("mcc", 2)])
def test_an_interval_holds_only_differences_that_can_be(make, metric, most):
    make.runs("a", {X: [GOLD, (GOLD + 1) % 3]}).runs("b", {X: answers(GOLD, 0.6, 2)})
    found = only(make.study.compare("a", "b", metric=metric))
    assert (found.ci_low, found.ci_high) == (-most, most)


def test_the_seeds_needed_allow_for_the_number_of_rows_and_come_with_a_range(make):
    sets = [pair_set(f"set{n}:test", GOLD) for n in range(4)]
    for model, seed in (("a", 1), ("b", 2)):
        runs = answers(GOLD, np.linspace(0.8, 0.9, 4)[:, None], 4, seed=seed)
        make.runs(model, dict.fromkeys(sets, runs))
    alone = only(make.study.compare("a", "b", on="set0", difference=0.05))
    among = make.study.compare("a", "b", difference=0.05)
    assert alone.seeds_needed_low < alone.seeds_needed < alone.seeds_needed_high
    assert (among.seeds_needed > 1.3 * alone.seeds_needed).all()
    assert f"(likely {among.seeds_needed_low[0]} to {among.seeds_needed_high[0]})" in notes(among)


def test_no_seeds_are_asked_for_a_constant_answer_or_under_a_verdict(make):
    make.runs("same", {X: [0 * GOLD] * 3}).runs("chance", {X: answers(GOLD, 1 / 3, 3)})
    study = make.runs("good", {X: answers(GOLD, 0.9, 3)}).study
    constant = only(study.compare("chance", "same", difference=0.3))
    assert constant.seeds_needed is None and "gives the same answer to every row" in constant.note
    assert "No number of seeds" not in notes(study.compare("good", "chance"))


def test_ties_are_not_called_wins(make):
    make.runs("a", {X: [GOLD] * 4 + [wrong_on([0])[0]]}).runs("b", {X: [GOLD] * 5})
    frame = make.study.compare("a", "b")
    assert frame[["wins", "ties", "losses", "win_probability"]].iloc[0].tolist() == [0, 20, 5, 0.4]
    assert "25 combinations of their runs, the first model wins 0, ties 20 and loses 5." in notes(
        frame
    )


def test_better_among_models_below_the_baseline_says_so(make):
    for model, accuracy in (("a", 0.25), ("b", 0.1), ("c", 0.5)):
        make.runs(model, {X: answers(GOLD, accuracy, 4)})
    weak = only(make.study.compare("a", "b"))
    assert (
        weak.verdict == "better" and "beats the majority baseline, which scores 0.3333" in weak.note
    )
    assert "majority" in notes(make.study.rank(model="a,b"))
    assert "majority" not in notes(make.study.compare("a", "c"))
    assert "majority" not in notes(make.study.compare("a", "b", by="label"))


def test_intervals_by_row_on_hans_say_that_they_hold_for_its_templates(make):
    hans, gold = hans_like(each=4)
    study = (
        make.runs("a", {hans: answers(gold, 0.9, 3, 2)})
        .runs("b", {hans: answers(gold, 0.6, 3, 2)})
        .study
    )
    for ask in (study.scores, study.transfer, study.rank, lambda **c: study.compare("a", "b", **c)):
        assert "other sentence templates" in notes(ask())
        assert "other sentence templates" not in notes(ask(cluster="template"))


def test_a_correlation_that_is_built_in_or_rests_on_one_run_says_so(make):
    y, luck = pair_set("y:test", GOLD), np.array([0.85] * 9 + [0.5])[:, None]
    scored = {X: answers(GOLD, luck, 10), y: answers(GOLD, luck, 10, seed=5)}
    study = make.runs("a", scored, train="x", held_out=X.fingerprint).study
    found = only(study.correlations())
    rest = np.corrcoef([(runs[:9] == GOLD).mean(1) for runs in scored.values()])[0, 1]
    assert (
        found.r > 0.9 and f"depends on seed 9: among the other runs, r is {rest:.2f}" in found.note
    )
    sliced = study.correlations(against="held-out", by="label").set_index("on_b")
    assert sliced["p_value"]["x:test"].isna().all() and sliced["p_value"]["y:test"].notna().all()
    assert sliced["note"]["x:test"].str.contains("by construction").all()


def test_one_streams_share_says_what_its_interval_assumes(make):
    streams = [Streams(head=head, order=0, dropout=0) for head in range(4)]
    make.runs("a", {X: answers(GOLD, 0.8, 4)})
    make.runs(
        "a", {X: answers(GOLD, 0.8, 4, seed=1)}, seeds=[None] * 4, role="varied", streams=streams
    )
    assert "normally distributed scores" in only(make.study.variance()).note
