"""rank, and verdicts for the mean over sets."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats import multitest
from support import costs, surface
from support.report import built
from support.studies import Maker, answers, only, pair_set

from seedwise import SeedwiseError
from seedwise.labels import TWO_WAY
from seedwise.wording import listing

GOLD = np.arange(600) % 3
X, Y = pair_set("x:test", GOLD, part=np.arange(600) % 2), pair_set("y:test", GOLD[:150])
LEVELS = {"weak": 0.6, "good": 0.85, "close": 0.845, "middling": 0.81, "fair": 0.79}
RUNS = {
    model: {
        pairs: answers(GOLD[: len(pairs.rows)], level, 5, seed=9 * n + k)
        for k, pairs in enumerate([X, Y])
    }
    for n, (model, level) in enumerate(LEVELS.items())
}


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path / "study")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    maker = Maker(tmp_path_factory.mktemp("ranked"))
    for model, scored in RUNS.items():
        maker.runs(model, scored)
    return maker.study


def plain_ranges(rows):
    """From `compare`'s records for all pairs, with Holm's method over them all."""
    shown = multitest.multipletests([row["p_value"] for row in rows], method="holm")[0]
    ranges = {(row["on"], row[side]): [1, len(LEVELS)] for row in rows for side in "ab"}
    for row in (row for row, is_shown in zip(rows, shown, strict=True) if is_shown):
        winner, loser = (row[side] for side in ("ab" if row["difference"] > 0 else "ba"))
        ranges[row["on"], winner][1] -= 1
        ranges[row["on"], loser][0] += 1
    return ranges


def test_ranks_follow_from_compares_p_under_one_adjustment(study):
    pairs = combinations(LEVELS, 2)
    rows = [row for a, b in pairs for row in study.compare(a, b, overall=True).to_dict("records")]
    expected = {}
    for is_mean in (False, True):
        expected |= plain_ranges([row for row in rows if (row["on"] == "overall") == is_mean])
    found = study.rank(overall=True)
    assert {(r.on, r.model): [r.rank_low, r.rank_high] for r in found.itertuples()} == expected
    assert list(found.may_be_best) == list(found.rank_low == 1)
    assert found.groupby("on")["mean"].is_monotonic_decreasing.all()
    best = found.query("on == 'x:test' and may_be_best")["model"]
    assert set(best) == {"good", "close", "middling"}
    assert f"On x:test, any of {listing(best)} may be the best." in found.attrs["notes"][0]


def test_the_reports_verdicts_and_ranks_are_those_of_rank(study):
    tables = {table.name: table.table.frame for table in built(study.path, examples=False).tables}
    fields = ["model", "on", "rank_low", "rank_high"]
    assert tables["ranks"][fields].equals(study.rank()[fields])
    pairs = tables["comparisons"]
    assert len(pairs) == 20
    expected = multitest.multipletests(pairs.p_value, method="holm")[1]
    assert list(pairs.p_adjusted) == pytest.approx(expected)


def test_slices_are_ranked_apart_and_a_two_way_model_sets_the_scale(make):
    make.runs("three", RUNS["middling"]).runs("lost", {X: RUNS["good"][X][:0]}, fates=["diverged"])
    make.runs("two", {X: answers(GOLD.clip(0, 1), 0.83, 5, 2)}, labels=TWO_WAY)
    found = make.study.rank(by="part", on="x")
    assert set(found.scoring) == {"two-way"}
    assert list(found.model) == ["three", "two", "lost"] * 2
    assert list(found.rank_low.isna()) == [False, False, True] * 2 and found.rank_high.max() == 2
    assert "lost" not in set(found[found.may_be_best].model)
    printed = surface.printed("rank", make.path, "--on", "x")
    assert printed["may_be_best"][0] is True and printed["may_be_best"][-1] is None
    assert (
        "Not ranked, because only one model has predictions there: y:test."
        in make.study.rank().attrs["notes"]
    )
    with pytest.raises(SeedwiseError, match="needs two models"):
        make.study.rank(model="two")


def test_the_mean_over_sets_follows_its_definition_and_leaves_the_other_rows_alone(study):
    sides = [[runs == GOLD[: runs.shape[1]] for runs in RUNS[m].values()] for m in ("good", "fair")]

    def residual(c):
        squares = ((c - c.mean(1, keepdims=True) - c.mean(0) + c.mean()) ** 2).sum()
        return squares / (4 * (c.shape[1] - 1)) / c.size

    values = [sum(c.mean(1) for c in side) / 2 for side in sides]
    terms = [
        (max(sum(map(residual, side)) / 4, v.var(ddof=1) / 5), 4)
        for side, v in zip(sides, values, strict=True)
    ]
    for a, b in zip(*sides, strict=True):
        rows = a.shape[1]
        own = max(0, (a.mean(0) - b.mean(0)).var(ddof=1) / rows - residual(a) - residual(b))
        terms.append(((own + rows**-2) / 4, rows - 1))
    total = sum(variance for variance, _ in terms)
    freedom = total**2 / sum(variance**2 / each for variance, each in terms)
    law = stats.t(freedom, values[0].mean() - values[1].mean(), total**0.5)

    frame = study.compare("good", "fair", overall=True)
    mean = frame.iloc[-1]
    assert (mean["on"], mean.examples, mean.verdict) == ("overall", 750, "better")
    assert [mean.ci_low, mean.ci_high, mean.p_adjusted] == pytest.approx(
        [*law.interval(0.95), 2 * law.cdf(0)]
    )
    assert list(frame.p_adjusted[:2]) == list(study.compare("good", "fair").p_adjusted)


def test_the_mean_is_over_the_runs_that_have_every_set(make):
    make.runs("a", {X: RUNS["good"][X]}).runs("a", {Y: RUNS["good"][Y][:3]}).runs("b", RUNS["fair"])
    mean = make.study.compare("a", "b", overall=True).iloc[-1]
    expected = [(runs[:3] == GOLD[: runs.shape[1]]).mean() for runs in RUNS["good"].values()]
    assert (mean.seeds_a, mean.value_a) == (3, pytest.approx(np.mean(expected)))
    assert "leaves out 2 runs of a" in mean.note


def test_a_mean_over_sets_that_would_mislead_is_refused(make):
    part = pair_set("part:test", GOLD[:60], premise=list(X.rows["premise"][:60]))
    for model in ("good", "fair"):
        make.runs(model, RUNS[model] | {part: RUNS[model][X][:, :60]})
    for pairs in (X, Y):
        make.runs("unlinked", {pairs: RUNS["weak"][pairs]}, seeds=[None] * 5, origin="imported")
    study = make.study
    for options, message in [
        ({"b": "fair"}, "x:test has 60 pairs of part:test"),
        ({"b": "unlinked"}, "unlinked has no such run"),
        ({"b": "fair", "on": "x,y", "by": "label"}, "Leave out --by"),
        ({"b": "fair", "on": "x,y", "metric": "sd"}, "not for sd"),
    ]:
        with pytest.raises(SeedwiseError, match=message):
            study.compare("good", overall=True, **options)
    assert list(study.compare("good", "fair", overall=True, on="x,y")["on"])[-1] == "overall"
    for pairs in (X, Y):
        make.runs("linked", {pairs: RUNS["weak"][pairs]}, origin="imported")
    assert list(study.compare("good", "linked", overall=True)["verdict"]) == ["better"] * 3
    with pytest.raises(SeedwiseError, match="some lack part:test"):
        study.rank(overall=True, on="y,part")
    assert list(study.rank(overall=True, on="y,part", model="good,fair")["on"])[-1] == "overall"
    assert only(study.rank(overall=True, on="x,y", model="good,fair").tail(1)).rank_low == 2


@pytest.mark.long
def test_forty_models_are_ranked_in_little_memory_without_torch(make):
    gold = np.arange(30_000) % 3
    pairs = pair_set("large:test", gold)
    for n in range(40):
        make.runs(f"model-{n}", {pairs: answers(gold, 0.7 + n / 500, 5, seed=n)})
    seconds, megabytes = costs.measured("rank", make.path)
    print(f"\nrank: {seconds:.1f} processor seconds, {megabytes:.0f} MB")
    assert megabytes < 1_000
