"""Seeded simulations. With `-s` they print the rates that the manual quotes."""

import numpy as np
import pytest
from support import calibration

from seedwise.analysis import intervals, power, stability, variance

pytestmark = pytest.mark.long

METRICS = ["accuracy", pytest.param("macro_f1", marks=pytest.mark.slow), "sd", *stability.ESTIMATES]
TRIALS = 400


@pytest.fixture(scope="module")
def pool():
    return calibration.simulated_pool()


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("metric", METRICS)
def test_intervals_cover_and_a_recipe_is_rarely_called_different_from_itself(pool, metric, seeds):
    trials = 2_000 if metric in ("accuracy", "macro_f1") else TRIALS  # these come near the limits
    alarms = calibration.false_alarms(pool, metric, seeds, 1_000, trials)
    rates = calibration.rates(pool, metric, seeds, 1_000, trials)
    print(f"\n{metric}, {seeds} seeds: false alarms {alarms:.3f}, {rates}")
    assert alarms <= 0.07
    assert rates.difference_covered >= 0.92
    if metric in ("accuracy", "macro_f1"):
        assert rates.score_covered >= 0.92
    if seeds == 10:
        assert rates.found >= 0.6


@pytest.mark.parametrize("examples", [200, 1_000])
def test_macro_f1_intervals_cover_with_a_rare_class(examples):
    rates = calibration.rates(
        calibration.simulated_pool((0.85, 0.12, 0.03)), "macro_f1", 5, examples, TRIALS
    )
    print(f"\nmacro-F1, rare class, {examples} rows: {rates}")
    assert min(rates.difference_covered, rates.score_covered) >= 0.92


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_occasional_collapses_do_not_make_a_recipe_less_stable_than_itself(seeds):
    random = np.random.default_rng(3)
    shape = (TRIALS, 2, seeds)
    scores = np.where(random.random(shape) < 0.1, 0.33, random.normal(0.85, 0.005, shape))
    alarms = np.mean([stability.sd_difference(a, b).p_value < 0.05 for a, b in scores])
    print(f"\nsd with collapses, {seeds} seeds: false alarms {alarms:.3f}")
    assert alarms <= 0.07


def test_only_clustered_intervals_cover_when_rows_come_in_groups():
    random = np.random.default_rng(4)
    covered = []
    for _ in range(TRIALS):
        clusters = np.repeat(np.arange(40), random.integers(5, 25, 40))
        correct = random.random((5, len(clusters))) < random.beta(4, 1, 40)[clusters]
        limits = [intervals.interval(calibration.accuracy(correct, c)) for c in (clusters, None)]
        covered.append([low <= 0.8 <= high for low, high in limits])
    clustered, by_row = np.mean(covered, axis=0)
    print(f"\nclustered {clustered:.3f}, by row {by_row:.3f}")
    assert clustered >= 0.92
    assert by_row < 0.88


def test_a_drop_between_sets_is_covered_and_pairing_narrows_it():
    random = np.random.default_rng(5)
    covered, widths = [], []
    for _ in range(TRIALS):
        skill = random.normal(0, 0.03, (5, 1))
        source, other = (
            calibration.accuracy(
                random.random((5, 800)) < random.uniform(p - 0.1, p + 0.1, 800) + skill
            )
            for p in (0.75, 0.6)
        )
        paired, apart = (intervals.difference_across_sets(source, other, p) for p in (True, False))
        covered.append(paired.low <= 0.15 <= paired.high)
        widths.append((paired.high - paired.low) / (apart.high - apart.low))
    print(f"\ndrop_vs_source covered {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.92
    assert np.mean(widths) < 0.8


def test_the_seeds_needed_give_about_80_percent_power():
    random = np.random.default_rng(6)

    def side(level, seeds):
        chance = level + random.normal(0, 0.02, (seeds, 1))
        return calibration.accuracy(random.random((seeds, 2_000)) < chance)

    needed = power.seeds_needed([side(0.8, 400)], [side(0.8, 400)], 0.03).likeliest
    results = [intervals.difference(side(0.83, needed), side(0.8, needed)) for _ in range(TRIALS)]
    assert 0.75 <= np.mean([result.p_value < 0.05 for result in results]) <= 0.9


@pytest.mark.parametrize("levels", [3, 5])
def test_planted_variance_shares_are_covered(levels):
    random = np.random.default_rng(7)
    planted = np.array([0.5, 0.2, 0.0, 0.3])
    covered = []
    for _ in range(150):
        results = variance.variance_shares(_crossed(random, planted, levels))
        covered.append([s.low <= true <= s.high for s, true in zip(results, planted, strict=True)])
    print(f"\nshares, {levels} levels a stream: covered {np.mean(covered, axis=0).round(3)}")
    assert np.mean(covered, axis=0).min() >= 0.9


def test_planted_variance_shares_are_recovered_from_a_large_cross():
    planted = np.array([0.5, 0.2, 0.0, 0.3])
    results = variance.variance_shares(_crossed(np.random.default_rng(8), planted, 150))
    assert [share.share for share in results] == pytest.approx(planted, abs=0.06)


def _crossed(random, planted, n):
    """The interactions' share is split between head by order and the rest."""
    shapes = [(n, 1, 1), (1, n, 1), (1, 1, n), (n, n, 1), (n, n, n)]
    parts = [*planted[:3], planted[3] / 3, 2 * planted[3] / 3]
    noise = (random.normal(0, part**0.5, shape) for part, shape in zip(parts, shapes, strict=True))
    return 0.8 + 0.01 * sum(noise)
