"""`rank` says why a model with a lower score is not beaten, and its advice works when followed."""

import re

import numpy as np
import pytest
from scipy import special
from support.report import built, next_step
from support.studies import Maker, answers, pair_set

from seedwise.analysis import intervals
from seedwise.metrics import ACCURACY
from seedwise.metrics.metric import Answers
from seedwise.results.seed_advice import seeds_for_gap

GOLD = np.arange(600) % 3
OWN = pair_set("own:test", GOLD)


def runs(accuracies, seed=0):
    return np.vstack([answers(GOLD, a, 1, seed=100 * seed + n) for n, a in enumerate(accuracies)])


def conclusion(maker):
    return maker.study.rank().attrs["notes"][0]


def test_seeds_that_differ_widely_are_named_and_the_advised_number_decides(tmp_path):
    unsteady = [0.42, 0.63, 0.84]
    maker = Maker(tmp_path / "few").runs("best", {OWN: runs([0.93] * 3)})
    maker.runs("unsteady", {OWN: runs(unsteady, 1)}).runs("poor", {OWN: runs([0.5] * 3, 2)})
    row, text = maker.study.scores(model="unsteady").iloc[0], conclusion(maker)
    assert f"the 3 runs of unsteady range from {row['min']:.4f} to {row['max']:.4f}" in text
    seeds = int(re.search(r"To tell best from unsteady, use about (\d+) seeds of each", text)[1])
    assert f"about {seeds} seeds" in next_step(built(maker.path, examples=False), "comparisons")
    maker = Maker(tmp_path / "more").runs("best", {OWN: runs([0.93] * seeds)})
    maker.runs("unsteady", {OWN: runs(np.resize(unsteady, seeds), 1)})
    assert "best is the only model that no other beats" in conclusion(
        maker.runs("poor", {OWN: runs([0.5] * 3, 2)})
    )


def test_a_gap_that_would_be_significant_alone_is_blamed_on_the_number_of_comparisons(tmp_path):
    maker = Maker(tmp_path)
    for n, accuracy in enumerate([0.85, 0.81, *[0.83] * 8]):
        maker.runs(f"m{n}", {OWN: runs([accuracy] * 5, n)})
    best, *_, worst = maker.study.rank().query("may_be_best")["model"]
    assert maker.study.compare(best, worst)["verdict"][0] == "better"
    assert f"{worst} is 0.0" in conclusion(maker) and "adjusted for 45 comparisons" in conclusion(
        maker
    )


def test_fixed_models_are_told_apart_by_rows_and_not_by_seeds(tmp_path):
    maker = Maker(tmp_path)
    for n, accuracy in enumerate([0.8, 0.79]):
        maker.runs(f"m{n}", {OWN: runs([accuracy], n)}, seeds=[None], origin="checkpoint")
    text = conclusion(maker)
    assert "600 rows are too few" in text and text.endswith("score them on more rows.")


def test_equal_scores_get_no_reason(tmp_path):
    maker = Maker(tmp_path).runs("a", {OWN: runs([0.8] * 3)}).runs("b", {OWN: runs([0.8] * 3)})
    assert conclusion(maker) == "On own:test, no model is significantly better than another."


@pytest.mark.parametrize(
    ("behind", "spread", "comparisons"), [(0.63, 0.15, 3), (0.85, 0.04, 3), (0.88, 0.01, 55)]
)
def test_the_advised_seeds_mostly_decide_a_real_gap(behind, spread, comparisons):
    """Three seeds that gave no verdict are kept, and more are added on the same 600 rows."""
    random, alpha, decided = np.random.default_rng(0), 0.05 / comparisons, []

    def estimates(by_model, seeds):
        given = (
            Answers(np.where(right[:seeds], GOLD, (GOLD + 1) % 3), GOLD, 3) for right in by_model
        )
        return [intervals.estimate(ACCURACY, each) for each in given]

    while len(decided) < 150:
        # Rows differ in difficulty, which both models share in part.
        ease = 0.7 * random.normal(size=600) + 0.4 * random.normal(size=(2, 1, 600))
        means = random.normal([[0.93], [behind]], [[0.005], [spread]], (2, 100)).clip(0.05, 0.995)
        right = (
            ease + 0.35**0.5 * random.normal(size=(2, 100, 600)) < special.ndtri(means)[..., None]
        )
        a, b = estimates(right, 3)
        first = intervals.difference(a, b)
        is_open = first.p_value >= alpha and first.value > 0
        if is_open and (seeds := seeds_for_gap([a], [b], first.value, alpha)):
            decided.append(intervals.difference(*estimates(right, seeds)).p_value < alpha)
    print(f"\nthe advised seeds decided {np.mean(decided):.0%}")
    assert np.mean(decided) > 0.8
