"""Each metric against scikit-learn, against plain restatements, and on published logits."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sklearn
from support.studies import Maker, only, pair_set

import seedwise
from seedwise.analysis import intervals
from seedwise.labels import CONTRADICTION, ENTAILMENT, NEUTRAL
from seedwise.metrics import by_key
from seedwise.metrics.metric import Answers

KEYS = [
    *["accuracy", "balanced_accuracy", "mcc", "f1:contradiction", "auc:contradiction", "auc"],
    *["brier", "log_loss", "ece"],
]
JACKKNIVES = KEYS[1:6]


def plain_ece(gold, probabilities):
    top, right = probabilities.max(1), probabilities.argmax(1) == gold
    bins = [(top > n / 10) & (top <= (n + 1) / 10) for n in range(10)]
    return sum(abs((right - top)[rows].sum()) for rows in bins) / len(gold)


def reference(key, gold, probabilities, positive=0):
    given = probabilities.argmax(1)
    return {
        "accuracy": lambda: sklearn.accuracy_score(gold, given),
        "balanced_accuracy": lambda: sklearn.balanced_accuracy_score(gold, given),
        "mcc": lambda: sklearn.matthews_corrcoef(gold, given),
        "f1:contradiction": lambda: sklearn.f1_score(gold == positive, given == positive),
        "auc:contradiction": lambda: sklearn.roc_auc_score(
            gold == positive, probabilities[:, positive]
        ),
        "auc": lambda: sklearn.roc_auc_score(gold, probabilities, multi_class="ovr"),
        "brier": lambda: sklearn.brier_score_loss(gold, probabilities, scale_by_half=False),
        "log_loss": lambda: sklearn.log_loss(gold, probabilities),
        "ece": lambda: plain_ece(gold, probabilities),
    }[key]()


def given(key, gold, probabilities):
    return Answers(
        probabilities.argmax(2),
        gold,
        probabilities.shape[2],
        probabilities,
        0 if ":" in key else None,
    )


@pytest.fixture(scope="module")
def small():
    """Gold labels of four uneven classes, and two runs' probabilities with many ties."""
    random = np.random.default_rng(0)
    gold = random.choice(4, 70, p=[0.2, 0.4, 0.3, 0.1])
    return gold, special.softmax(random.integers(3, size=(2, 70, 4)) + np.eye(4)[gold] * 1.25, 2)


@pytest.mark.parametrize("key", KEYS)
def test_a_value_is_scikit_learns(key, small):
    gold, probabilities = small
    expected = [reference(key, gold, run) for run in probabilities]
    assert by_key(key).run_scores(given(key, gold, probabilities)) == pytest.approx(expected)


@pytest.mark.parametrize("key", JACKKNIVES)
def test_influence_values_are_the_jackknifes(key, small):
    (gold, probabilities), metric = small, by_key(key)
    rest = [np.delete(np.arange(70), row) for row in range(70)]
    without = np.array(
        [metric.run_scores(given(key, gold[rows], probabilities[:, rows])) for rows in rest]
    )
    expected = 69 * (metric.run_scores(given(key, gold, probabilities)) - without).T
    assert np.array(
        list(metric.influence_values(given(key, gold, probabilities)))
    ) == pytest.approx(expected)


@pytest.mark.parametrize("key", KEYS)
def test_a_weight_counts_as_repeating_the_row(key, small):
    (gold, probabilities), metric = small, by_key(key)
    weights = np.random.default_rng(1).integers(3, size=(3, 70))
    repeated = [np.repeat(np.arange(70), counts) for counts in weights]
    expected = np.array(
        [metric.run_scores(given(key, gold[r], probabilities[:, r])) for r in repeated]
    )
    drawn = metric.resampled_scores(given(key, gold, probabilities), weights.astype(np.float32))
    assert drawn == pytest.approx(expected, rel=1e-5)


def test_a_stored_confidence_at_the_top_of_a_bin_stays_in_it():
    probabilities = np.float32([[[0.8, 0.2], [0.75, 0.25]]]).astype(float)
    value = by_key("ece").run_scores(given("ece", np.array([0, 1]), probabilities))
    assert value == pytest.approx([abs(0.2 - 0.75) / 2])


def test_one_answer_to_every_row_has_an_mcc_of_0_and_one_gold_class_has_none():
    mcc, constant = by_key("mcc"), np.zeros((1, 6), int)
    assert mcc.run_scores(Answers(constant, np.arange(6) % 3, 3)) == [0]
    assert np.isnan(mcc.run_scores(Answers(constant, constant[0], 3))).all()


@pytest.mark.parametrize("key", JACKKNIVES)
def test_a_class_of_one_row_gives_a_value_and_no_interval(key, small):
    gold, probabilities = small
    rows = np.r_[np.flatnonzero(gold == 0)[:1], np.flatnonzero(gold)]
    estimate = intervals.estimate(by_key(key), given(key, gold[rows], probabilities[:, rows]))
    assert estimate.value == pytest.approx(
        np.mean([reference(key, gold[rows], r[rows]) for r in probabilities])
    )
    assert np.isnan(
        [*intervals.interval(estimate), intervals.difference(estimate, estimate).low]
    ).all()


# By scikit-learn 1.9.1 on the float64 softmax, in the order of KEYS.
PUBLISHED = {
    "A": "0.848497 0.848282 0.772992 0.865055 0.965711 0.957252 0.227539 0.420931 0.050557",
    "B": "0.847203 0.847149 0.771208 0.863587 0.965094 0.956802 0.229626 0.425946 0.052782",
    "C": "0.914550 0.914370 0.871823 0.934063 0.989858 0.981462 0.133468 0.252148 0.021999",
    "D": "0.796521 0.793793 0.694701 0.809442 0.937834 0.923239 0.302552 0.573062 0.057510",
    "E": "0.916074 0.915984 0.874134 0.938838 0.989966 0.979796 0.134129 0.265658 0.029140",
    "F": "0.546208 0.551089 0.302671 0.487342 0.789129 0.737114 0.656446 1.204696 0.244267",
    "G": "0.739102 0.747928 0.585053 0.678457 0.899904 0.885665 0.408646 0.815468 0.146314",
}
# Of case B: the roots of the seed term and of the whole variance, and the interval.
INTERVALS = {
    "balanced_accuracy": (0.000745, 0.003264, 0.839883, 0.854143),
    "mcc": (0.001126, 0.004885, 0.758291, 0.783520),
    "f1:contradiction": (0.000927, 0.004086, 0.854973, 0.871765),
    "auc:contradiction": (0.000454, 0.001745, 0.960318, 0.969314),
    "brier": (0.000822, 0.004809, 0.220389, 0.239251),
    "log_loss": (0.001655, 0.009404, 0.407904, 0.444786),
    "ece": (0.000582, 0.002778, 0.042020, 0.058230),
}
ORDER = [CONTRADICTION, ENTAILMENT, NEUTRAL]


def lines(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def zhou(data, name, seeds):
    """Gold labels, and logits as [seeds, rows, classes], both in `ORDER`."""
    file = {"mnli": "mnli/multinli_1.0_dev_matched.csv.gz", "snli": "snli/snli_1.0_dev.csv.gz"}[
        name
    ]
    gold = pd.read_csv(data / file, usecols=["label"])["label"]
    files = (f"predictions/zhou2020-logits/seed_{n}/{name}/logits_results.txt.gz" for n in seeds)
    return [ORDER.index(label) for label in gold[gold != "-"]], [lines(data / f)[0] for f in files]


def baan(data, name, votes=None):
    """The same. With `votes`, the rows are ChaosNLI's, with the label that most people gave."""
    splits = ("dev", "test") if votes else ("dev",)
    files = (f"predictions/baan2022/{name}_{split}_roberta-base_0.json.gz" for split in splits)
    rows = [row for file in files for row in lines(data / file)]
    gold = [(1, 0, 2)[row["true"]] for row in rows]
    if votes:
        voted = {row["uid"]: row["majority_label"] for row in lines(data / "chaosnli" / votes)}
        rows = [row for row in rows if row["uid"] in voted]
        gold = ["cen".index(voted[row["uid"]]) for row in rows]
    return gold, np.array([[row["logits"] for row in rows]])[..., [1, 0, 2]]


CASES = {
    "A": lambda data: zhou(data, "mnli", [1]),
    "B": lambda data: zhou(data, "mnli", range(1, 11)),
    "C": lambda data: zhou(data, "snli", [1]),
    "D": lambda data: baan(data, "MNLI"),
    "E": lambda data: baan(data, "SNLI"),
    "F": lambda data: baan(data, "MNLI", "chaosNLI_mnli_m.jsonl.gz"),
    "G": lambda data: baan(data, "SNLI", "chaosNLI_snli.jsonl.gz"),
}


def score(study, key):
    name, _, positive = key.partition(":")
    return only(study.scores(metric=name, positive=positive or None))


@pytest.mark.parametrize("case", CASES)
def test_stored_logits_give_scikit_learns_values(case, real_data, tmp_path):
    gold, logits = map(np.array, CASES[case](real_data))
    probabilities = special.softmax(logits, axis=2)
    scored = {pair_set("real:test", gold, ORDER): probabilities.argmax(2)}
    study = Maker(tmp_path).runs("m", scored, labels=ORDER, probabilities=probabilities).study
    means = [score(study, key)["mean"] for key in KEYS]
    assert means == pytest.approx([*map(float, PUBLISHED[case].split())], abs=1e-6)
    if len(probabilities) == 1:
        assert means == pytest.approx(
            [reference(key, gold, probabilities[0]) for key in KEYS], abs=1e-6
        )


def test_ten_imported_berts_have_the_reference_intervals(local_sets, tmp_path):
    gold, logits = map(np.array, CASES["B"](local_sets))
    seedwise.import_predictions(tmp_path, logits, model="bert", on="mnli", labels=ORDER)
    study = seedwise.open(tmp_path)
    for key, (seed_error, error, *ends) in INTERVALS.items():
        actual = score(study, key)
        assert [actual["ci_low"], actual["ci_high"]] == pytest.approx(ends, abs=1e-6), key
        estimate = intervals.estimate(by_key(key), given(key, gold, special.softmax(logits, 2)))
        seeds = estimate.seed_terms[0].variance
        whole = seeds + np.var(estimate.influence, ddof=1) * len(gold) - estimate.residual
        assert np.sqrt([seeds, whole]) == pytest.approx([seed_error, error], abs=1e-6), key
    assert actual["ece_floor"] == pytest.approx(0.005315, abs=1e-6)
