"""How often the interval for a paired drop holds the true one."""

from functools import cache

import numpy as np
import pytest
from scipy import special
from support.simulation import LEAST_COVERED, population, report, uneven_clusters

from seedwise.analysis import intervals, paired
from seedwise.metrics import METRICS

SHARES, FAMILY_ROWS = (0.5, 0.3, 0.2), 40


@cache
def edited(harm):
    """The edit harms each run, each family of rows and each row by an amount of its own."""
    pool, random = population(SHARES), np.random.default_rng(1)
    runs, rows, _ = pool.a.shape
    cost = random.normal(1, 0.4, (runs, 1)) + random.normal(0, 1, rows)
    cost += random.normal(0, 1, rows // FAMILY_ROWS).repeat(FAMILY_ROWS)
    cost += random.normal(0, 0.5, cost.shape)
    return special.softmax(np.log(pool.a) - harm * cost[..., None] * np.eye(3)[pool.gold], axis=2)


def coverage(name, seeds, rows, clusters=None, harm=0.5, trials=2_000):
    metric, pool, random = METRICS[name], population(SHARES), np.random.default_rng(seeds)
    versions, every = (pool.a, edited(harm)), np.arange(len(pool.gold))
    before, after = (metric.run_scores(pool.answers(p, every, metric)) for p in versions)
    true, units = (before - after).mean(), clusters and uneven_clusters(rows, clusters)
    covered = []
    for _ in range(trials):
        drawn = random.integers(len(every), size=len(units) if clusters else rows)
        if clusters:
            families = random.integers(len(every) // FAMILY_ROWS, size=clusters)[units]
            drawn = families * FAMILY_ROWS + drawn % FAMILY_ROWS
        runs = random.integers(len(pool.a), size=(seeds, 1))
        sides = [pool.answers(p[runs, drawn], drawn, metric) for p in versions]
        difference = intervals.difference(*paired.estimates(metric, *sides, units))
        covered.append(difference.low <= true <= difference.high)
    case = f"{name}, {seeds} seeds, {rows} rows, {clusters} clusters, harm {harm}"
    report(case, covered=np.mean(covered))
    return np.mean(covered)


@pytest.mark.long
def test_a_drop_in_accuracy_is_covered_and_not_by_an_interval_that_is_too_wide():
    assert LEAST_COVERED <= coverage("accuracy", 10, 1_000, trials=600) <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "log_loss"])
@pytest.mark.parametrize(
    ("seeds", "rows", "clusters", "harm", "least"),
    [
        (10, 1_000, None, 0.5, LEAST_COVERED),
        (5, 1_000, None, 0.05, LEAST_COVERED),
        # Student's t falls short with so few seeds or clusters, as the manual says.
        (3, 2_000, None, 0.5, 0.9),
        (10, 600, 30, 0.5, 0.9),
    ],
)
def test_a_drop_is_covered_for_each_kind_of_metric(name, seeds, rows, clusters, harm, least):
    assert coverage(name, seeds, rows, clusters, harm) >= least
