"""How often a threshold misses its goal on new rows, with real models' scores.

A trial draws validation rows from a population with replacement, a group at a time, and chooses
the threshold on them. The whole population then stands for new rows. Run this file, with
SEEDWISE_DATA set, for the table in docs/contributing/simulations.md.
"""

import gzip
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from seedwise.analysis.temperature import UnfitError
from seedwise.analysis.thresholds import Goal, choose_threshold

ORDER = ["contradiction", "entailment", "neutral"]
SIZES = (300, 1000, 3000)


@dataclass(frozen=True)
class Population:
    scores: np.ndarray
    is_hit: np.ndarray
    goal: Goal
    groups: np.ndarray | None = None

    def share(self, threshold):
        passes = self.scores >= threshold
        if self.goal.measure == "recall":
            return passes[self.is_hit].mean()
        return self.is_hit[passes].mean()


def mnli_populations(data):
    """BERT's probabilities on MNLI matched (Zhou et al. 2020), by goal and by kind of group."""
    rows = pd.read_csv(data / "mnli/multinli_1.0_dev_matched.csv.gz").query("label != '-'")
    with gzip.open(data / "predictions/zhou2020-logits/seed_1/mnli/logits_results.txt.gz") as file:
        p = special.softmax(json.loads(file.readline()), axis=1)
    gold = np.array([ORDER.index(label) for label in rows["label"]])
    plain = {
        "Accuracy 0.95": Population(p.max(1), p.argmax(1) == gold, Goal("accuracy", 0.95)),
        "Recall 0.9": Population(p[:, 0], gold == 0, Goal("recall", 0.9, ORDER[0])),
        "Precision 0.85": Population(p[:, 0], gold == 0, Goal("precision", 0.85, ORDER[0])),
    }
    # Rows with the same label, and with about the same probability of that label, fail together.
    ease = p[np.arange(len(gold)), gold] + np.random.default_rng(0).normal(0, 0.2, len(gold))
    groupings = {
        "none": None,
        "premises": pd.factorize(rows["sentence1"])[0],
        "five alike rows": np.argsort(np.lexsort((ease, gold))) // 5,
    }
    return {
        (name, grouping): replace(population, groups=groups)
        for name, population in plain.items()
        for grouping, groups in groupings.items()
    }


def faithbench_populations(data):
    """A weak detector, whose precision hardly changes with the threshold."""
    rows = pd.read_csv(data / "faithbench/with_detectors.csv.gz")
    goal = Goal("precision", 0.72, "non-entailment")
    plain = Population(
        1 - rows["hhem-2.1"].to_numpy(), (rows["label"] == goal.positive).values, goal
    )
    by_document = replace(plain, groups=pd.factorize(rows["doc"])[0])
    name = "Precision 0.72, FaithBench"
    return {(name, "none"): plain, (name, "documents"): by_document}


def populations(data):
    return mnli_populations(data) | faithbench_populations(data)


def draws(population, size, trials):
    """Yield the positions of about `size` rows, and their groups."""
    random, groups = np.random.default_rng(size), population.groups
    if groups is None:
        for _ in range(trials):
            yield random.integers(len(population.scores), size=size), None
        return
    order, sizes = np.argsort(groups), np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    for _ in range(trials):
        drawn = random.integers(len(sizes), size=round(size / sizes.mean()))
        copy = np.repeat(np.arange(len(drawn)), sizes[drawn])
        yield order[starts[drawn][copy] + np.arange(len(copy)) - np.searchsorted(copy, copy)], copy


def outcomes(population, size, trials, with_groups=True):
    """The shares of trials that miss the goal and that have no threshold, and of rows that pass."""
    found = []
    for rows, groups in draws(population, size, trials):
        sample = population.scores[rows], population.is_hit[rows], groups if with_groups else None
        try:
            threshold = choose_threshold(*sample, population.goal)
        except UnfitError:
            found.append((False, True, 0))
        else:
            is_missed = population.share(threshold) < population.goal.least
            found.append((is_missed, False, (population.scores >= threshold).mean()))
    return np.mean(found, axis=0)


def best_seed_misses(data, accuracy, size, trials=2000, seeds_tried=10):
    """The share of trials that miss the goal, if the same rows first choose among BERT's seeds."""
    rows = pd.read_csv(data / "mnli/multinli_1.0_dev_matched.csv.gz").query("label != '-'")
    files = sorted(data.glob("predictions/zhou2020-logits/seed_*/mnli/logits_results.txt.gz"))
    logits = [json.loads(gzip.decompress(file.read_bytes()).splitlines()[0]) for file in files]
    p = special.softmax(logits, axis=2)  # [seeds, rows, classes]
    is_right = p.argmax(2) == [ORDER.index(label) for label in rows["label"]]
    seeds = [
        Population(*seed, Goal("accuracy", accuracy, seeds_tried=seeds_tried))
        for seed in zip(p.max(2), is_right, strict=True)
    ]
    misses = 0
    for drawn, _ in draws(seeds[0], size, trials):
        best = seeds[is_right[:, drawn].sum(1).argmax()]
        with suppress(UnfitError):
            threshold = choose_threshold(best.scores[drawn], best.is_hit[drawn], None, best.goal)
            misses += best.share(threshold) < accuracy
    return misses / trials


if __name__ == "__main__":
    for key, population in populations(Path(os.environ["SEEDWISE_DATA"])).items():
        cells = ("{:.1%} ({:.0%}; {:.0%})".format(*outcomes(population, n, 1000)) for n in SIZES)
        print("", *key, *cells, "", sep=" | ", flush=True)
