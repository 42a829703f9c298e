"""False verdicts and coverage on real text, with a training sample for each seed and with folds.

The samples, the folds and the intervals are the product's. The models are ridge classifiers on
TF-IDF features, for which a seed also drops a tenth of the training rows. Run the `slow` tests with
`-s` for the rates in docs/contributing/simulations.md.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from seedwise.analysis import intervals, paired
from seedwise.data import folds, samples
from seedwise.data.library import Library
from seedwise.metrics import ACCURACY
from seedwise.metrics.metric import Answers

SEEDS = (3, 5, 10)
MODELS = ("words", "words again", "characters")  # the first two differ only in their dropped rows
POPULATION, TEST_ROWS, PENALTY = 3600, 500, 0.3


@cache
def population(name):
    """Return the rows, their classes as numbers, and each model's kernel."""
    ref, group = {
        "banking77": ("banking77:train", None),
        "sick": ("sick:train", None),
        "snli": ("snli:train", None),
        "snli by premise": ("snli:test", "premise"),
        "counterfactual": ("counterfactual-premise:train", "hypothesis"),
    }[name]
    pairs = Library().load(ref)
    rows = pairs.rows.dropna(subset="label")
    if name == "banking77":
        rows = rows[rows["label"].isin(sorted(pairs.labels)[:20])]
    pairs = replace(pairs.with_rows(rows.head(POPULATION)), group=group)
    texts = pairs.rows["text" if pairs.is_single else "hypothesis"]
    if name in ("sick", "counterfactual"):
        texts = pairs.rows["premise"] + " " + texts
    words = TfidfVectorizer().fit_transform(texts)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(texts)
    words, characters = ((features @ features.T).toarray() + 1 for features in (words, characters))
    return pairs, pd.factorize(pairs.rows["label"])[0], (words, words, characters)


def ridge_is_right(kernel, gold, train, test):
    system = kernel[np.ix_(train, train)] + PENALTY * np.eye(len(train))
    weights = np.linalg.solve(system, np.eye(gold.max() + 1)[gold[train]])
    return (weights.T @ kernel[train])[:, test].argmax(0) == gold[test]


def as_answers(is_right):
    return Answers(is_right.astype(np.int16), np.ones(is_right.shape[1], np.int16), 2)


def judge(outcomes, is_right, clusters, by_folds, other_sample=None):
    """Add one trial's intervals to `outcomes`. `is_right` is [models, seeds, rows]."""
    for seeds in SEEDS:
        words, again, characters = (as_answers(model[:seeds]) for model in is_right)

        def difference(a, b):
            sides = paired.estimates(ACCURACY, a, b, clusters, (), (by_folds, by_folds))
            result = intervals.difference(*sides)
            return result.low, result.high

        score = intervals.estimate(ACCURACY, words, clusters, (), by_folds)
        outcomes["score", seeds].append(intervals.interval(score))
        outcomes["difference", seeds].append(difference(words, characters))
        outcomes["paired null", seeds].append(difference(words, again))
        if other_sample is not None:
            other = intervals.estimate(ACCURACY, as_answers(other_sample[:seeds]), clusters)
            result = intervals.difference(score, other)
            outcomes["unpaired null", seeds].append((result.low, result.high))


def miss_rates(outcomes, truths):
    """The share of intervals that miss the truth. For a null, those are the false verdicts."""
    true = {"score": truths[0], "difference": truths[0] - truths[2]}
    return {
        (kind, seeds): np.mean([not low <= true.get(kind, 0) <= high for low, high in ends])
        for (kind, seeds), ends in outcomes.items()
    }


def rates_with_samples(name, size, trials, runs=1000):
    """Each trial takes some of `runs` seeds, and draws its test groups anew."""
    pairs, gold, kernels = population(name)
    random, groups = np.random.default_rng(0), samples.group_numbers(pairs)
    pool, test = np.flatnonzero(groups % 2 == 0), np.flatnonzero(groups % 2)
    is_right = np.empty((len(MODELS), runs, len(test)), bool)
    for seed in range(runs):
        sample = pool[samples.positions(groups[pool] // 2, size, seed)]
        for model, kernel in enumerate(kernels):
            train = sample[random.random(len(sample)) > 0.1]
            is_right[model, seed] = ridge_is_right(kernel, gold, train, test)
    members = list(pd.Series(np.arange(len(test))).groupby(groups[test]).indices.values())
    outcomes = defaultdict(list)
    for _ in range(trials):
        drawn = random.integers(len(members), size=TEST_ROWS * len(members) // len(test))
        rows = np.concatenate([members[group] for group in drawn])
        clusters = np.repeat(np.arange(len(drawn)), [len(members[group]) for group in drawn])
        own, others = random.choice(runs, (2, max(SEEDS)), replace=False)
        scored, clusters = is_right[:, own][..., rows], clusters if pairs.group else None
        judge(outcomes, scored, clusters, False, is_right[0, others][:, rows])
    return miss_rates(outcomes, is_right.mean((1, 2)))


def rates_with_folds(name, size, trials):
    """Each trial draws a new file. The truth is the score of one fold's model on other rows."""
    pairs, gold, kernels = population(name)
    random, groups = np.random.default_rng(0), samples.group_numbers(pairs)
    outcomes, on_other_rows = defaultdict(list), []
    for trial in range(trials):
        rows = samples.positions(groups, size, trial)
        file, targets = pairs.with_rows(pairs.rows.iloc[rows]), np.eye(gold.max() + 1)[gold[rows]]
        by_seed = [folds.fold_numbers(file, 5, seed) for seed in range(max(SEEDS))]
        is_right = np.empty((len(MODELS), max(SEEDS), len(rows)), bool)
        for model, kernel in enumerate(kernels):
            # One inverse gives ridge regression's predictions for any rows that are left out.
            inverse = np.linalg.inv(kernel[np.ix_(rows, rows)] + PENALTY * np.eye(len(rows)))
            weights = inverse @ targets
            for seed, fold_of_row in enumerate(by_seed):
                for is_held_out in (fold_of_row == fold for fold in range(5)):
                    out = np.flatnonzero(is_held_out | (random.random(len(rows)) < 0.1))
                    outputs = targets[out] - np.linalg.solve(inverse[out][:, out], weights[out])
                    answers = outputs[is_held_out[out]].argmax(1)
                    is_right[model, seed, is_held_out] = answers == gold[rows][is_held_out]
        train = rows[(by_seed[0] != 0) & (random.random(len(rows)) > 0.1)]
        others = np.setdiff1d(np.arange(len(gold)), rows)
        on_other_rows.append([ridge_is_right(k, gold, train, others).mean() for k in kernels])
        judge(outcomes, is_right, samples.group_numbers(file) if file.group else None, True)
    return miss_rates(outcomes, np.mean(on_other_rows, axis=0))


def cases():
    in_ci = {("snli by premise", 100)}
    for name in ("banking77", "sick", "snli", "snli by premise", "counterfactual"):
        for size in (100, 300):
            marks = [pytest.mark.long, *([] if (name, size) in in_ci else [pytest.mark.slow])]
            yield pytest.param(name, size, marks=marks)


@pytest.mark.parametrize(("name", "size"), [*cases()])
@pytest.mark.parametrize(("rates", "trials"), [(rates_with_samples, 1000), (rates_with_folds, 400)])
def test_false_verdicts_are_rare_and_intervals_cover(local_sets, rates, trials, name, size):
    missed = rates(name, size, trials)
    for kind in dict.fromkeys(kind for kind, _ in missed):
        print(rates.__name__, name, size, kind, [f"{missed[kind, seeds]:.1%}" for seeds in SEEDS])
    for (kind, seeds), rate in missed.items():
        assert rate <= (0.065 if "null" in kind else 0.08), (kind, seeds)
