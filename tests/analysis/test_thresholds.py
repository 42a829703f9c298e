"""Thresholds against statsmodels' Clopper–Pearson bound, and against new rows."""

import re

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint
from support import goal_misses

from seedwise.analysis import share_bounds
from seedwise.analysis.thresholds import Goal, UnsupportedGoalError, choose_threshold


def lower_bound(hits, rows, confidence=0.95):
    return proportion_confint(hits, rows, alpha=2 * (1 - confidence), method="beta")[0]


def calibrated(rows, seed=0):
    random = np.random.default_rng(seed)
    scores = random.beta(4, 1, rows)
    return scores, random.random(rows) < scores


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.99])
def test_a_recall_gets_the_highest_threshold_whose_bound_meets_the_goal(confidence):
    scores, is_hit = calibrated(600)
    threshold = choose_threshold(scores, is_hit, None, Goal("recall", 0.9, "a", confidence))
    flagged, positives = (scores[is_hit] >= threshold).sum(), is_hit.sum()
    bounds = [lower_bound(n, positives, confidence) for n in (flagged - 1, flagged)]
    assert bounds[0] < 0.9 <= bounds[1]


@pytest.mark.parametrize("seed", range(5))
def test_an_accuracy_gets_a_threshold_below_which_the_bound_fails(seed):
    scores, is_hit = calibrated(2000, seed)
    answered = (scores >= choose_threshold(scores, is_hit, None, Goal("accuracy", 0.9))).sum()
    hits = np.cumsum(is_hit[np.argsort(-scores)])
    bounds = lower_bound(hits, np.arange(1, 2001))
    assert bounds[answered] < 0.9 <= bounds[answered - 1]
    assert answered > 0.9 * (np.flatnonzero(bounds >= 0.9)[-1] + 1)


def test_a_confidence_of_one_half_is_close_to_just_meeting_the_goal():
    scores, is_hit = calibrated(2000)
    for measure, positive in [("accuracy", None), ("precision", "a"), ("recall", "a")]:
        half, none = (
            (
                scores >= choose_threshold(scores, is_hit, None, Goal(measure, 0.9, positive, p))
            ).mean()
            for p in (0.5, None)
        )
        assert half == pytest.approx(none, abs=0.02)


def test_rows_with_the_same_score_pass_together():
    scores, is_hit = np.repeat([0.9, 0.6], 200), np.arange(400) < 260
    assert 0.6 < choose_threshold(scores, is_hit, None, Goal("accuracy", 0.9)) < 0.9


def test_copies_of_a_row_in_one_group_count_as_one_row():
    scores, is_hit = calibrated(400)
    copies = np.repeat(scores, 5), np.repeat(is_hit, 5)
    goal, groups = Goal("recall", 0.9, "a"), np.repeat(np.arange(400), 5)
    alone = choose_threshold(scores, is_hit, None, goal)
    assert choose_threshold(*copies, groups, goal) == alone < choose_threshold(*copies, None, goal)


def test_groups_of_one_row_change_nothing():
    scores, is_hit = calibrated(900)
    for goal in (Goal("accuracy", 0.9), Goal("recall", 0.9, "a")):
        thresholds = {choose_threshold(scores, is_hit, g, goal) for g in (None, np.arange(900))}
        assert len(thresholds) == 1


def test_the_intraclass_correlation_is_the_groups_share_of_the_variance():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(2000), 4)
    values = random.normal(0, 1, 2000)[groups] + random.normal(0, 2, 8000)
    assert share_bounds.intraclass_correlation(values, groups) == pytest.approx(0.2, abs=0.03)


def test_a_recall_takes_exactly_the_advised_number_of_positive_rows():
    def choose(positives):
        is_hit = np.arange(100) < positives
        return choose_threshold(np.linspace(1, 0.1, 100), is_hit, None, Goal("recall", 0.9, "a"))

    with pytest.raises(UnsupportedGoalError, match="about 150 such rows, with 29 of a"):
        choose(20)
    with pytest.raises(UnsupportedGoalError):
        choose(28)
    assert choose(29) and lower_bound(28, 28) < 0.9 <= lower_bound(29, 29)


@pytest.fixture(scope="module")
def populations(real_data):
    return goal_misses.populations(real_data)


def test_the_advised_number_of_rows_usually_gives_a_threshold(populations):
    population, random, enough = populations["Accuracy 0.95", "none"], np.random.default_rng(0), []

    def choose(size):
        rows = random.integers(len(population.scores), size=size)
        choose_threshold(population.scores[rows], population.is_hit[rows], None, population.goal)

    for _ in range(200):
        try:
            choose(300)
        except UnsupportedGoalError as error:
            if advised := re.search(r"about ([\d,]+) such rows", str(error)):
                enough.append(
                    goal_misses.outcomes(population, int(advised[1].replace(",", "")), 5)[1]
                )
    assert len(enough) > 50 and np.mean(enough) < 0.2


@pytest.mark.long
@pytest.mark.parametrize("size", goal_misses.SIZES)
def test_new_rows_miss_each_goal_in_few_trials(populations, size):
    for name, population in populations.items():
        missed, refused, _ = goal_misses.outcomes(population, size, 1000)
        assert missed <= 0.065, name
        assert size < 3000 or refused < 0.01, name


def test_ignoring_groups_would_miss_the_goal_often(populations):
    population = populations["Recall 0.9", "five alike rows"]
    assert goal_misses.outcomes(population, 1000, 200, with_groups=False)[0] > 0.12


@pytest.mark.long
def test_the_best_of_ten_seeds_meets_the_goal_only_if_that_choice_is_allowed_for(real_data):
    allowed, ignored = (
        goal_misses.best_seed_misses(real_data, 0.85, 1000, 2000, n) for n in (10, 1)
    )
    assert allowed <= 0.05 and ignored > 0.065


def test_the_best_of_twenty_candidates_meets_the_goal_only_if_that_choice_is_allowed_for():
    """The candidates are equally good and calibrated, with confidences uniform from 0.6 to 1."""
    random, thresholds = np.random.default_rng(0), {1: [], 20: []}
    for _ in range(500):
        scores = random.uniform(0.6, 1, 1000)
        is_right = random.random((20, len(scores))) < scores
        best = is_right[is_right.sum(1).argmax()]
        for candidates, found in thresholds.items():
            goal = Goal("accuracy", 0.85, candidates_per_seed=candidates)
            found.append(choose_threshold(scores, best, None, goal))
    # Above a threshold t, the true accuracy is (1 + t) / 2 and the coverage is (1 - t) / 0.4.
    misses = {n: np.mean((1 + np.array(found)) / 2 < 0.85) for n, found in thresholds.items()}
    coverage = {n: (1 - np.mean(found)) / 0.4 for n, found in thresholds.items()}
    print(f"\nmisses: {misses}, coverage: {coverage}")
    assert misses[20] <= 0.05 and misses[1] > 0.15
    assert coverage[20] > coverage[1] - 0.2
