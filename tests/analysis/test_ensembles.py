"""An ensemble's gain. With `-s`, the simulations print the manual's rates."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import ensembles as simulated
from support import simulation
from support.simulation import LEAST_COVERED, MAX_FALSE, report

from seedwise.analysis import agreement, ensembles
from seedwise.metrics import ACCURACY, by_key
from seedwise.metrics.metric import Answers

SLOW = pytest.mark.slow
THREE_CLASSES = (0.4, 0.35, 0.25)
OF_ANSWERS = ["accuracy", "macro_f1", "balanced_accuracy", "mcc", "f1:x"]


@pytest.mark.parametrize("seeds", [2, 3, 4, 7])
def test_leaving_runs_out_gives_the_ensemble_of_the_others(seeds):
    random = np.random.default_rng(seeds)
    probabilities = random.dirichlet([1, 1, 1, 1], (seeds, 300))
    runs = Answers(probabilities.argmax(2), np.zeros(300, int), 4, probabilities)
    left_out = random.random((20, seeds)) < 0.4
    left_out = left_out[~left_out.all(1)]
    votes = ensembles.Vote(runs).without(left_out)
    means = ensembles.MeanProbability(runs, probabilities, np.arange(4)).without(left_out)
    for n, is_out in enumerate(left_out):
        assert (votes.predicted[n] == agreement.plurality(runs.predicted[~is_out], 4)).all()
        np.testing.assert_allclose(means.probabilities[n], probabilities[~is_out].mean(0))
        assert (means.predicted[n] == probabilities[~is_out].mean(0).argmax(1)).all()


def test_a_run_that_is_put_first_breaks_the_ties():
    predicted = np.random.default_rng(0).integers(3, size=(4, 200))
    found = ensembles.Vote(Answers(predicted, np.zeros(200, int), 3)).with_first_runs(np.arange(4))
    for first, answers in enumerate(found.predicted):
        order = [first, *np.delete(np.arange(4), first)]
        assert (answers == agreement.plurality(predicted[order], 3)).all()


def test_the_interval_is_that_of_a_plain_jackknife():
    seeds, rows, random = 6, 400, np.random.default_rng(0)
    lead = random.normal(1, 1.5, rows) + random.normal(0, 1, (seeds, 1))
    right = special.expit(lead + random.normal(0, 1, (seeds, rows)))

    def gains(kept):
        return (kept.mean(0) > 0.5) - (kept > 0.5).mean(0)

    without = np.array([gains(np.delete(right, seed, axis=0)) for seed in range(seeds)])
    without *= (seeds - 1) ** 2 / (seeds * (seeds - 2))
    jackknife = (seeds - 1) * without.mean(1).var()
    noise = without - without.mean(0) - without.mean(1, keepdims=True) + without.mean()
    residual = (seeds - 1) * np.square(noise).sum() / (seeds * rows * (rows - 1))
    seed_term = 2 * (jackknife - residual) + residual
    example_term = max(0, gains(right).var(ddof=1) / rows - residual) + 1 / rows**2
    assert jackknife > residual

    probabilities = np.stack([right, 1 - right], axis=2)
    gain, _ = simulated.judged(ACCURACY, "mean", probabilities, np.zeros(rows, int))
    expected = stats.t.interval(
        0.95, seeds - 1, gains(right).mean(), (seed_term + example_term) ** 0.5
    )
    assert (gain.low, gain.high) == pytest.approx(expected)


def check(name, rates, is_null=False):
    report(name, gain=rates.gain_covered, score=rates.score_covered, verdicts=rates.verdicts)
    assert min(rates.gain_covered, rates.score_covered) >= LEAST_COVERED
    assert not is_null or rates.verdicts <= MAX_FALSE


def cases(all_cases, fast):
    """Mark all but the `fast` cases as slow."""
    return [
        pytest.param(*case, marks=pytest.mark.long if case in fast else SLOW) for case in all_cases
    ]


NULLS = [
    *[("accuracy", how, sd, None) for how in ("mean", "vote") for sd in (0.6, 1.5)],
    *[("accuracy", how, 0.6, 20) for how in ("mean", "vote")],
    *[(key, "mean", 0.6, None) for key in ["macro_f1", "auc"]],
]


@pytest.mark.parametrize(
    ("seeds", "key", "how", "seed_sd", "clusters"),
    cases(
        [(seeds, *case) for case in NULLS for seeds in (3, 5, 10)],
        fast=[(10, "accuracy", "vote", 1.5, None)],
    ),
)
def test_an_ensemble_that_gains_nothing(seeds, key, how, seed_sd, clusters):
    trials = 1_000 if key == "accuracy" else 600
    rates = simulated.two_class_rates(
        by_key(key), how, [np.arange(seeds)], 0, seed_sd, 600, trials, clusters
    )
    check(f"no gain, {key}, {how}, sd {seed_sd}, {clusters} clusters, {seeds}", rates, is_null=True)


@pytest.mark.parametrize(
    ("levels", "design", "skill"),
    cases(
        [
            (n, design, skill)
            for design in ("nested", "crossed")
            for skill in (0, 1.5)
            for n in (3, 5, 10)
        ],
        fast=[],
    ),
)
def test_runs_that_share_a_factor(levels, design, skill):
    factors = [np.repeat(np.arange(levels), 3), np.tile(np.arange(3), levels)]
    factors = factors[:1] if design == "nested" else factors
    rates = simulated.two_class_rates(ACCURACY, "mean", factors, skill, 0.6, 600, 500)
    check(f"{design}, skill {skill}, {levels}", rates, is_null=not skill)


@pytest.mark.parametrize(
    ("seeds", "key", "how"),
    cases(
        [
            (seeds, key, "vote" if by_vote else "mean")
            for key, by_vote in [
                ("accuracy", True),
                *((key, False) for key in [*OF_ANSWERS, "auc:x", "brier", "log_loss", "ece"]),
            ]
            for seeds in (3, 5, 10)
        ],
        fast=[(5, "log_loss", "mean")],
    ),
)
def test_an_ensemble_with_a_real_gain(seeds, key, how):
    metric, population = by_key(key), simulation.population(THREE_CLASSES)
    pool, gold = population.b, population.gold  # the unsteady recipe
    truth = simulated.pool_truth(metric, how, pool, gold, seeds)
    for rows, clusters in [(2_000, None), (600, 20)]:
        rates = simulated.pool_rates(metric, how, pool, gold, seeds, rows, truth, 400, clusters)
        check(f"gain {truth[0]:.4f}, {key}, {how}, {clusters} clusters, {seeds}", rates)


@SLOW
@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("key", ["accuracy", "log_loss"])
def test_ensembles_of_real_bert_seeds(key, seeds, real_data):
    files = sorted(real_data.glob("predictions/zhou2020-logits/seed_*/mnli/*"))
    logits = np.array([json.loads(gzip.decompress(file.read_bytes())) for file in files])
    labels = pd.read_csv(real_data / "predictions/diender2023/mnli_by_seed.csv.gz")["label"]
    pool, gold = special.softmax(logits[..., [1, 2, 0]], axis=2), labels.to_numpy()
    truth = simulated.pool_truth(by_key(key), "mean", pool, gold, seeds, draws=300)
    rates = simulated.pool_rates(by_key(key), "mean", pool, gold, seeds, 3_000, truth, 500)
    check(f"BERT on MNLI, gain {truth[0]:.4f}, score {truth[1]:.4f}, {key}, {seeds}", rates)
