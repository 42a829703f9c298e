"""False verdicts and coverage of each method. With `-s` they print the manual's rates."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import calibration, simulation
from support.simulation import LEAST_COVERED, MAX_FALSE, Sample, report

from seedwise.analysis import intervals, power, ranking, sequential_testing
from seedwise.metrics import ACCURACY, BALANCED_ACCURACY, by_key

pytestmark = pytest.mark.long
SLOW = pytest.mark.slow
TRIALS = 2_000
each_size = pytest.mark.parametrize("seeds", [3, *(pytest.param(n, marks=SLOW) for n in (5, 10))])
# By row, accuracy on two classes. In 20 uneven clusters, balanced accuracy on three.
each_sample = pytest.mark.parametrize(
    ("metric", "clusters"),
    [(ACCURACY, None), pytest.param(BALANCED_ACCURACY, 20, marks=SLOW)],
    ids=["rows", "clusters"],
)
SETS = {
    "three classes": ((0.4, 0.35, 0.25), 400, None),
    "two classes, one of 10%": ((0.9, 0.1), 300, None),
    "five classes, one of 5%": ((0.4, 0.25, 0.2, 0.1, 0.05), 400, None),
    "20 uneven clusters": ((0.4, 0.35, 0.25), 600, 20),
}


@each_size
@pytest.mark.parametrize(
    "key", ["balanced_accuracy", "mcc", "f1:x", "auc:x", "auc", "brier", "log_loss", "ece"]
)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[SLOW] if place else []) for place, name in enumerate(SETS)]
)
def test_a_metric(name, key, seeds):
    shares, rows, clusters = SETS[name]
    alarms, covered, score_coverage = simulation.metric_rates(
        by_key(key), shares, seeds, rows, clusters
    )
    report(f"{name}, {key}, {seeds}", false=alarms, difference=covered, score=score_coverage)
    assert alarms <= MAX_FALSE and min(covered, score_coverage) >= LEAST_COVERED


@each_size
@pytest.mark.parametrize("clusters", [10, *(pytest.param(n, marks=SLOW) for n in (3, 5, 40))])
def test_uneven_clusters(clusters, seeds):
    random, outcomes = np.random.default_rng(clusters), []
    for _ in range(5 * TRIALS):  # these come near the limits
        sample = Sample(random, 600, clusters)
        a, b = (sample.estimate(ACCURACY, random.normal(0.8, 0.005, seeds)) for _ in range(2))
        low, high = intervals.interval(a)
        outcomes.append((intervals.difference(a, b).p_value < 0.05, low <= 0.8 <= high))
    alarms, score_coverage = np.mean(outcomes, axis=0)
    report(f"{clusters} uneven clusters, {seeds}", false=alarms, score=score_coverage)
    assert alarms <= MAX_FALSE and score_coverage >= LEAST_COVERED


@each_size
@each_sample
@pytest.mark.parametrize(
    "behind",
    [[0] * 6, pytest.param([0] * 12, marks=SLOW), pytest.param([0, 0, 2, 4, 8, 12], marks=SLOW)],
    ids=["6 equal", "12 equal", "6 apart"],
)
def test_a_ranking(behind, metric, clusters, seeds):
    random, truths, outcomes = np.random.default_rng(11), 0.85 - np.array(behind) / 100, []
    pairs = list(combinations(range(len(truths)), 2))
    for _ in range(TRIALS // 2):
        sample = Sample(random, 400, clusters)
        models = [sample.estimate(metric, random.normal(true, 0.02, seeds)) for true in truths]
        result = [intervals.difference(models[a], models[b]) for a, b in pairs]
        p_values, beats = [item.p_value for item in result], np.zeros((len(truths),) * 2, bool)
        for (a, b), item, p_adjusted in zip(pairs, result, intervals.holm(p_values), strict=True):
            beats[(a, b) if item.value > 0 else (b, a)] = p_adjusted < 0.05
        low, high = np.array(ranking.rank_ranges(beats))
        above, not_below = (
            (op(truths, truths[:, None])).sum(1) for op in (np.greater, np.greater_equal)
        )
        unadjusted = any(
            p < 0.05 for (a, b), p in zip(pairs, p_values, strict=True) if truths[a] == truths[b]
        )
        is_false = (beats & (truths[:, None] <= truths)).any()
        outcomes.append((is_false, ((low <= above + 1) & (high >= not_below)).all(), unadjusted))
    alarms, covered, without = np.mean(outcomes, axis=0)
    report(f"rank {behind}, {clusters}, {seeds}", false=alarms, ranks=covered, unadjusted=without)
    assert alarms <= MAX_FALSE and covered >= LEAST_COVERED
    assert without > 2 * alarms or any(behind)


@each_size
@each_sample
def test_the_mean_over_sets(metric, clusters, seeds):
    """A run's luck correlates 0.8 across four sets."""
    random, outcomes = np.random.default_rng(12), []
    for _ in range(TRIALS):
        samples = [Sample(random, rows, clusters) for rows in (100, 300, 300, 1_000)]

        def side(true, sd, samples=samples):
            luck = 0.8**0.5 * random.normal(0, sd, seeds) + 0.2**0.5 * random.normal(
                0, sd, (4, seeds)
            )
            return [
                item.estimate(metric, true + offset)
                for item, offset in zip(samples, luck, strict=True)
            ]

        a = side(0.8, 0.02)
        result = intervals.mean_difference(a, side(0.78, 0.005))
        alarm = intervals.mean_difference(a, side(0.8, 0.02)).p_value < 0.05
        outcomes.append((alarm, result.low <= 0.02 <= result.high))
    alarms, covered = np.mean(outcomes, axis=0)
    report(f"overall, {clusters}, {seeds}", false=alarms, difference=covered)
    assert alarms <= MAX_FALSE and covered >= LEAST_COVERED


@pytest.mark.parametrize("rows", [100, 1_000])
def test_the_gate_rarely_passes_a_loss_at_its_margin_between_two_checkpoints(rows):
    """By enumeration: B is right wherever A is, and on a share `loss` of further rows."""
    right = calibration.accuracy(np.ones((1, rows), bool))

    def worst(steps):
        lost = [calibration.accuracy(np.arange(rows)[None] >= number) for number in range(40)]
        lows = np.array([intervals.mean_difference([a], [right], steps=steps).low for a in lost])
        losses = np.linspace(0.5, 20, 400) / rows
        return max(stats.binom.pmf(np.arange(40), rows, loss) @ (lows > -loss) for loss in losses)

    report(f"gate, {rows} rows", passes=worst(intervals.GATE_STEPS), by_the_interval=worst(1))
    assert worst(intervals.GATE_STEPS) < 0.05 and worst(1) > 0.13


@each_size
def test_the_range_of_the_seeds_needed_holds_the_true_number(seeds):
    random = np.random.default_rng(13)

    def needed(runs):
        chances = 0.8 + random.normal(0, 0.02, (2, runs, 1))
        a, b = (calibration.accuracy(random.random((runs, 10_000)) < side) for side in chances)
        return power.seeds_needed([a], [b], 0.012)

    truth, result = needed(1_000).likeliest, [needed(seeds) for _ in range(500)]
    covered = np.mean([item.low <= truth <= (item.high or np.inf) for item in result])
    report(f"{truth} seeds needed, from {seeds}", covered=covered)
    assert 0.75 <= covered <= 0.9


def _simulate_analyses(truth, luck_a, luck_b, metric, clusters, random):
    """A, B and a third recipe that is truly A's equal, by number of seeds."""
    sample = Sample(random, 1_000 if clusters is None else 600, clusters)
    means = [(0.85, luck_a), (0.85 - truth, luck_b), (0.85, luck_a)]
    sides = [sample.answers(mean + luck(random, 30)) for mean, luck in means]
    return {
        n: [
            intervals.estimate(metric, replace(side, predicted=side.predicted[:n]), sample.clusters)
            for side in sides
        ]
        for n in sequential_testing.significance_levels(30)
    }


def _run_sequentially(analyses, most, truth, margin=0.02, seeded_sides=2):
    levels = sequential_testing.significance_levels(most, seeded_sides)
    for seeds, level in levels.items():
        a, b, third = analyses[seeds]
        result = intervals.difference(a, b, level)
        if (verdict := sequential_testing.verdict(result, 1, margin)) != "inconclusive":
            break
    untrue = {"better": truth <= 0, "worse": truth >= 0, "equivalent": truth >= margin}
    return {
        "false": untrue.get(verdict, False),
        "covered": result.low <= truth <= result.high,
        "decided": verdict != "inconclusive",
        "seeds": seeds / 100,  # printed as a percentage
        "third": intervals.difference(a, third).p_value < 0.05,
        "unadjusted": any(intervals.difference(*analyses[n][:2]).p_value < 0.05 for n in levels),
    }


def _normal(sd):
    return lambda random, runs: random.normal(0, sd, runs)


def _skewed(random, runs):
    return 0.02 - random.exponential(0.02, runs)


SEQUENTIAL_CASES = {
    "equal, sd 3 and 0.3": (0, _normal(0.03), _normal(0.003)),
    "equal, sd 2": (0, _normal(0.02), _normal(0.02)),
    "equal, sd 0.3": (0, _normal(0.003), _normal(0.003)),
    "equal, one skewed": (0, _skewed, _normal(0.003)),
    "at the margin, sd 0.5": (0.02, _normal(0.005), _normal(0.005)),
    "4 apart, sd 2": (0.04, _normal(0.02), _normal(0.02)),
}


@each_sample
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[SLOW] if n else []) for n, name in enumerate(SEQUENTIAL_CASES)],
)
def test_a_sequential_design(name, metric, clusters):
    random, truth = np.random.default_rng(14), SEQUENTIAL_CASES[name][0]
    outcomes = {most: [] for most in (5, 10, 30)}
    for _ in range(TRIALS if clusters else 4 * TRIALS):  # by row, some come near the limit
        analyses = _simulate_analyses(*SEQUENTIAL_CASES[name], metric, clusters, random)
        for most, values in outcomes.items():
            values.append(_run_sequentially(analyses, most, truth))
    rates = pd.DataFrame({most: pd.DataFrame(values).mean() for most, values in outcomes.items()}).T
    for most, values in rates.iterrows():
        report(f"sequential to {most}, {name}, {clusters}", **values)
    assert rates["false"].max() <= 0.05 and rates["covered"].min() >= LEAST_COVERED
    assert rates["third"].max() <= MAX_FALSE
    assert rates["unadjusted"][30] > 2 * rates["false"][30]


@pytest.mark.parametrize(
    ("fixed_runs", "fixed_sd", "seed_sd"),
    [
        (1, 0, 3),
        *(
            pytest.param(*case, marks=SLOW)
            for case in [(1, 0, 1), (1, 0, 0.3), (5, 3, 3), (5, 3, 0.3), (5, 0.3, 3), (3, 3, 0.3)]
        ),
    ],
)
def test_a_sequential_design_with_a_fixed_side(fixed_runs, fixed_sd, seed_sd):
    """One fixed model, or a few templates, against an equal recipe that adds seeds."""
    random, outcomes = np.random.default_rng(17), {most: [] for most in (5, 10, 30)}
    for _ in range(TRIALS):
        sample = Sample(random, 1_000, None)
        seeded = sample.answers(random.normal(0.85, seed_sd / 100, 30))
        fixed = sample.estimate(ACCURACY, random.normal(0.85, fixed_sd / 100, fixed_runs))
        analyses = {}
        for seeds in sequential_testing.significance_levels(30):
            first = intervals.estimate(
                ACCURACY, replace(seeded, predicted=seeded.predicted[:seeds])
            )
            analyses[seeds] = [first, fixed, fixed]
        for most, values in outcomes.items():
            values.append(_run_sequentially(analyses, most, 0, seeded_sides=1))
    rates = pd.DataFrame({most: pd.DataFrame(values).mean() for most, values in outcomes.items()}).T
    for most, values in rates.iterrows():
        report(f"sequential to {most}, {fixed_runs} fixed, sd {fixed_sd}, {seed_sd}", **values)
    assert rates["false"].max() <= MAX_FALSE and rates["covered"].min() >= LEAST_COVERED


@each_size
@each_sample
@pytest.mark.parametrize(
    "sds",
    [(5, 1, 1), *(pytest.param(item, marks=SLOW) for item in [(3, 3, 2), (0, 0, 3)])],
    ids=str,
)
def test_prompts_crossed_with_draws(sds, metric, clusters, seeds):
    """As many prompts as draws, against a recipe with as many seeds."""
    random, outcomes = np.random.default_rng(15), []
    factors = np.divmod(np.arange(seeds**2), seeds)
    for _ in range(4 * TRIALS if clusters else TRIALS):  # with clusters, some come near the limit
        sample = Sample(random, 400, clusters)
        prompt, draw, both = (random.normal(0, sd / 100, seeds**2) for sd in sds)
        answers = sample.answers(0.75 + prompt[factors[0]] + draw[factors[1]] + both)
        tuned = sample.estimate(metric, random.normal(0.75, 0.01, seeds))
        outcomes.append(_dependent(metric, sample, factors, answers, lambda _, b=tuned: b))
    _check_dependent(f"crossed {sds}, {clusters}, {seeds}", outcomes, sds[0] > 0)


@each_size
@each_sample
@pytest.mark.parametrize("sds", [(3, 2), pytest.param((1, 2), marks=SLOW)], ids=str)
def test_runs_nested_in_pretrainings(sds, metric, clusters, seeds):
    """So many pretrainings a side, each fine-tuned five times."""
    random, outcomes = np.random.default_rng(16), []
    levels = np.arange(5 * seeds) // 5
    for _ in range(TRIALS):
        sample = Sample(random, 400, clusters)
        a, b = (
            sample.answers(
                random.normal(0.75, sds[0] / 100, seeds)[levels]
                + random.normal(0, sds[1] / 100, len(levels))
            )
            for _ in range(2)
        )
        rival = partial(intervals.estimate, metric, b, sample.clusters)
        outcomes.append(_dependent(metric, sample, [levels], a, rival))
    _check_dependent(f"nested {sds}, {clusters}, {seeds}", outcomes, sds[0] > 1)


def _dependent(metric, sample, factors, answers, rival):
    """A false verdict, a covered score, and a false verdict if the runs are taken as seeds."""
    dependent, plain = (
        intervals.estimate(metric, answers, sample.clusters, f) for f in (factors, ())
    )
    low, high = intervals.interval(dependent)
    alarms = [
        intervals.difference(a, rival(f)).p_value < 0.05
        for a, f in [(dependent, factors), (plain, ())]
    ]
    return alarms[0], low <= 0.75 <= high, alarms[1]


def _check_dependent(name, outcomes, it_matters):
    alarms, covered, as_seeds = np.mean(outcomes, axis=0)
    report(name, false=alarms, score=covered, as_seeds=as_seeds)
    assert alarms <= MAX_FALSE and covered >= LEAST_COVERED
    assert as_seeds > alarms or not it_matters
