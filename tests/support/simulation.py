"""Recipes whose true scores are known, for counting false verdicts and misses."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from seedwise.analysis import intervals
from seedwise.metrics.metric import Answers

MAX_FALSE, LEAST_COVERED = 0.065, 0.92
_FAMILIES, _FAMILY_ROWS, _RUNS = 200, 40, 300
_EASE, _NOISE = 2.5, 1.0  # standard deviations; two runs at 85% then differ on a tenth of the rows


def uneven_clusters(rows, clusters):
    """Each row's cluster, with sizes in proportion to 1 / rank."""
    shares = 1 / np.arange(1, clusters + 1)
    return np.repeat(np.arange(clusters), np.rint(rows * shares / shares.sum()).astype(int).clip(1))


@dataclass(frozen=True)
class Population:
    """Probabilities as [runs, rows, classes]. The rows come in families, of which all are alike."""

    gold: np.ndarray
    a: np.ndarray
    twin: np.ndarray  # A with some families swapped: other strengths, and exactly A's scores
    b: np.ndarray  # worse, less steady and overconfident

    def answers(self, probabilities, rows, metric):
        classes = probabilities.shape[2]
        positive = None if metric.positive is None else classes - 1  # the rarest
        return Answers(probabilities.argmax(2), self.gold[rows], classes, probabilities, positive)


@cache
def population(shares):
    random, classes = np.random.default_rng(0), len(shares)
    pattern = np.repeat(np.arange(classes), np.rint(np.array(shares) * _FAMILY_ROWS).astype(int))
    gold = np.tile(pattern, _FAMILIES)
    family = np.arange(len(gold)) // _FAMILY_ROWS
    shared = random.normal(0, 1, (len(gold), classes))
    ease = random.normal(0, 0.6, _FAMILIES)[family]

    def recipe(skill, seed_sd, sharpness):
        lead = skill + ease + random.normal(0, 0.3, _FAMILIES)[family]
        lead = lead + random.normal(0, seed_sd, (_RUNS, 1))
        logits = (
            shared + random.normal(0, 0.3, shared.shape) + lead[..., None] * np.eye(classes)[gold]
        )
        logits += random.normal(0, 0.4, logits.shape) + random.normal(0, 0.2, (_RUNS, 1, classes))
        return special.softmax(logits * sharpness * random.lognormal(0, 0.1, (_RUNS, 1, 1)), axis=2)

    a, order = recipe(2.4, 0.1, 1.7), np.arange(_FAMILIES)
    order[: _FAMILIES // 4] = random.permutation(_FAMILIES // 4)
    swapped = order[family] * _FAMILY_ROWS + np.arange(len(gold)) % _FAMILY_ROWS
    return Population(gold, a, a[:, swapped], recipe(2.1, 0.25, 2.4))


def metric_rates(metric, shares, seeds, rows, clusters=None, trials=1_000):
    """False verdicts, and how often the difference and A's own score are covered."""
    pool, random = population(shares), np.random.default_rng(seeds)
    every = np.arange(len(pool.gold))
    true_a, true_b = (
        metric.run_scores(pool.answers(p, every, metric)).mean() for p in (pool.a, pool.b)
    )
    units = clusters and uneven_clusters(rows, clusters)
    outcomes = []
    while len(outcomes) < trials:
        drawn = random.integers(len(every), size=rows)
        if clusters:
            families = random.integers(_FAMILIES, size=clusters)[units]
            drawn = families * _FAMILY_ROWS + random.integers(_FAMILY_ROWS, size=len(units))
        runs = random.integers(_RUNS, size=(3, seeds, 1))
        a, twin, b = (
            intervals.estimate(metric, pool.answers(side[own, drawn], drawn, metric), units)
            for side, own in zip((pool.a, pool.twin, pool.b), runs, strict=True)
        )
        if a.has_interval:  # or a class has under two rows, and nothing is claimed
            found, (low, high) = intervals.difference(a, b), intervals.interval(a)
            alarm = intervals.difference(a, twin).p_value < 0.05
            outcomes.append(
                (alarm, found.low <= true_a - true_b <= found.high, low <= true_a <= high)
            )
    return np.mean(outcomes, axis=0).tolist()


class Sample:
    """Fresh examples, on which runs of any true accuracy can be tried.

    A run is right if its ability, the example's ease and noise add up to more than 0. With
    `clusters`, a third of the variance of ease is the cluster's, and there are three classes.
    """

    def __init__(self, random, rows, clusters=None):
        self.random, self.clusters = random, clusters and uneven_clusters(rows, clusters)
        self.rows = len(self.clusters) if clusters else rows
        self.classes = 3 if clusters else 2
        self.gold = random.permutation(self.rows) % self.classes
        self._shared = self._ease()

    def _ease(self):
        own = self.random.standard_normal(self.rows)
        if self.clusters is None:
            return own
        of_cluster = self.random.standard_normal(self.clusters[-1] + 1)[self.clusters]
        return (2 / 3) ** 0.5 * own + (1 / 3) ** 0.5 * of_cluster

    def answers(self, accuracies):
        """Of one model, whose ease correlates 0.9 with another's."""
        ease = _EASE * (0.9**0.5 * self._shared + 0.1**0.5 * self._ease())
        ability = special.ndtri(np.clip(accuracies, 0.01, 0.99)) * np.hypot(_EASE, _NOISE)
        noise = self.random.standard_normal((len(ability), self.rows), dtype=np.float32)
        right = ability[:, None] + ease + _NOISE * noise > 0
        return Answers(
            np.where(right, self.gold, (self.gold + 1) % self.classes), self.gold, self.classes
        )

    def estimate(self, metric, accuracies, factors=()):
        return intervals.estimate(metric, self.answers(accuracies), self.clusters, factors)


def report(name, **rates):
    print(f"\n{name}: " + ", ".join(f"{key} {100 * rate:.1f}" for key, rate in rates.items()))
