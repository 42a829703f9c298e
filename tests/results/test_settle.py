"""What the tables and the report make of the runs of a sequential design."""

import numpy as np
import pytest
from scipy import optimize, stats
from support.report import built, said
from support.studies import Maker, answers, only, pair_set

from seedwise.analysis import sequential_testing
from seedwise.store.designs import Arm, PlannedComparison, SequentialDesign

GOLD = np.arange(3_000) % 3
X, Y = pair_set("x:test", GOLD, part=np.arange(3_000) % 2), pair_set("y:test", GOLD[:300])


def runs(accuracy, seeds, seed):
    return {p: answers(GOLD[: len(p.rows)], accuracy, seeds, seed=seed) for p in (X, Y)}


@pytest.fixture
def make(tmp_path):
    """Two models' runs; and a study with the same runs that had no design."""

    def study(a, b, on=(X,), margin=0.0, most=30, fates=()):
        makers = [Maker(tmp_path / name) for name in ("designed", "plain")]
        for maker in makers:
            maker.runs("a", a, train="t", fates=fates).runs("b", b, train="t")
        one, other = (Arm(model=name, train="t", seeds=list(range(most))) for name in "ab")
        rows = [PlannedComparison(a=one, b=other, on=p.on, fingerprint=p.fingerprint) for p in on]
        with makers[0].folder.editing() as catalog:
            catalog.designs = [SequentialDesign(rows=rows, metric="accuracy", margin=margin)]
        return [maker.study for maker in makers]

    return study


def at_level(row, alpha, most_freedom):
    """The interval at another level, with the degrees of freedom that fit its p and its 95% one."""
    reach = (row.ci_high - row.ci_low) / 2

    def gap(freedom):
        t = abs(row.difference) / reach * stats.t.ppf(0.975, freedom)
        return np.log(2 * stats.t.sf(t, freedom) / row.p_value)

    freedom = optimize.brentq(gap, 1, 1e5)
    error = reach / stats.t.ppf(0.975, freedom)
    wider = error * stats.t.ppf(1 - alpha / 2, min(freedom, most_freedom))
    return pytest.approx((row.difference - wider, row.difference + wider))


def notes(frame):
    return " ".join(frame.attrs["notes"] + frame.attrs["warnings"])


@pytest.mark.parametrize(
    ("most", "levels"),
    [
        (3, {3: 0.05}),
        (4, {3: 0.02, 4: 0.03}),
        (10, {3: 0.01, 5: 0.01, 10: 0.03}),
        (30, {3: 0.005, 5: 0.005, 10: 0.005, 20: 0.005, 30: 0.03}),
    ],
)
def test_the_analyses_share_five_percent(most, levels):
    assert {
        n: each.alpha for n, each in sequential_testing.significance_levels(most).items()
    } == pytest.approx(levels)


def test_a_named_row_has_the_interim_interval_and_says_what_was_saved(make):
    study, plain = make(runs(0.87, 3, 0) | {Y: runs(0.8, 3, 0)[Y]}, runs(0.8, 3, 1), on=(X, Y))
    found, usual = (only(each.compare("a", "b", on="x")) for each in (study, plain))
    assert (found.ci_low, found.ci_high) == at_level(usual, 0.005 / 2, 4)
    assert found.p_adjusted == pytest.approx(20 * found.p_value)
    assert (found.verdict, found.confidence) == ("better", 0.9975)
    assert "99.75% interval" in found.summary
    assert only(study.compare("b", "a", on="x")).verdict == "worse"
    # The smaller set is still open, so nothing is saved yet.
    assert found.seeds_saved is None and "Run the study again" in notes(study.compare("a", "b"))


def test_what_an_ordinary_test_would_call_better_waits_for_a_later_analysis(make):
    study, plain = make(runs(0.82, 3, 0), runs(0.8, 3, 1))
    assert only(plain.compare("a", "b", on="x")).verdict == "better"
    assert only(plain.compare("a", "b", on="x", require="no-worse")).met
    found = only(study.compare("a", "b", on="x", require="no-worse"))
    assert (found.verdict, found.met) == ("inconclusive", False)
    for metric in ("accuracy", "mcc"):
        assert list(study.rank(on="x", metric=metric).rank_low) == [1, 1]
        assert list(plain.rank(on="x", metric=metric).rank_low) == [1, 2]
    assert "↑" not in study.table(baseline="b", on="x")["x:test"][0]


def test_only_a_named_row_can_be_equivalent(make):
    study, plain = make(runs(0.8, 5, 0), runs(0.8, 5, 1), margin=0.05)
    frame = study.compare("a", "b", overall=True)
    assert list(frame.verdict) == ["equivalent", "inconclusive", "inconclusive"]
    assert list(frame.confidence) == [0.995] * 3 and frame.seeds_saved[0] == 25
    assert (frame.ci_low[1], frame.ci_high[1]) == at_level(
        plain.compare("a", "b").iloc[1], 0.005, 8
    )
    assert "settled at 5 of at most 30 seeds a side, which saved 25 seeds" in notes(frame)
    assert "up to 45% of new runs could fail in a way that these 5" in notes(frame)
    for other in ({"metric": "mcc"}, {"by": "part"}, {"cluster": "label"}, {"metric": "sd"}):
        assert set(study.compare("a", "b", on="x", **other).verdict) == {"inconclusive"}

    report = built(study.path, examples=False)
    table = next(each for each in report.tables if each.name == "comparisons")
    fields = ["ci_low", "ci_high", "verdict"]
    assert table.table.frame[fields].equals(frame[fields][:2])
    assert list(table.shown().frame["Level"]) == ["99.5%"] * 2
    text = said(report, "comparisons")
    assert "saved 25 seeds" in text and "equivalent to within 5.0 points" in text
    assert "95% interval" not in text
    methods = next(s for s in report.sections if s.name == "methods").blocks[1].values
    assert "planned at 3, 5, 10, 20 and 30 seeds a side" in " ".join(methods["paragraphs"])


def fixed_against_seeds(path, fixed_runs, seeds, **entry):
    """A design whose arm "a" has a fixed set of runs, and whose arm "b" adds up to 30 seeds."""
    maker, a = Maker(path), runs(0.9, fixed_runs, 0)
    maker.runs("a", a, seeds=[None] * fixed_runs, **entry)
    maker.runs("b", runs(0.8, seeds, 1), train="t")
    one = Arm(model="a", train=entry.get("train"), seeds=[])
    other = Arm(model="b", train="t", seeds=list(range(30)))
    row = PlannedComparison(a=one, b=other, on=X.on, fingerprint=X.fingerprint)
    plain = maker.study.compare("a", "b", on="x")
    with maker.folder.editing() as catalog:
        catalog.designs = [SequentialDesign(rows=[row], metric="accuracy", margin=0)]
    return maker.study, only(plain)


def test_a_fixed_arm_enters_whole_and_adds_no_degrees_of_freedom(tmp_path):
    study, usual = fixed_against_seeds(tmp_path / "five", 1, 5, train="t", fixed=True)
    frame = study.compare("a", "b", on="x")
    found = only(frame)
    assert (found.verdict, found.seeds_a, found.seeds_b, found.seeds_saved) == ("better", 1, 5, 25)
    assert (found.ci_low, found.ci_high) == at_level(usual, 0.005, 4)
    assert "settled at 5 of at most 30 seeds of b, which saved 25 seeds of b" in notes(frame)
    assert "a@t" not in notes(frame)  # no caveat on seeds that it lacks
    early, _ = fixed_against_seeds(tmp_path / "two", 1, 2, train="t", fixed=True)
    assert only(early.compare("a", "b", on="x")).verdict == "inconclusive"


def test_paired_seeds_have_the_degrees_of_freedom_of_one_side(tmp_path):
    maker = Maker(tmp_path)
    for name, accuracy in {"a": 0.9, "b": 0.8}.items():
        maker.runs(name, runs(accuracy, 3, ord(name)), train="t")
    with maker.folder.editing() as catalog:
        for run in catalog.runs:
            run.sample = f"{run.seed:016x}"
    usual = only(maker.study.compare("a", "b", on="x"))
    a, b = (Arm(model=name, train="t", seeds=list(range(30))) for name in "ab")
    row = PlannedComparison(a=a, b=b, on=X.on, fingerprint=X.fingerprint)
    with maker.folder.editing() as catalog:
        catalog.designs = [SequentialDesign(rows=[row], metric="accuracy", margin=0)]
    found = only(maker.study.compare("a", "b", on="x"))
    assert (found.ci_low, found.ci_high) == at_level(usual, 0.005, 2)


def test_an_analysis_takes_the_first_seeds_whichever_others_have_finished(make):
    a, b = runs(0.9, 4, 0), runs(0.8, 5, 1)
    study, _ = make(a, b, fates=["pending"])
    found = only(study.compare("a", "b", on="x"))
    expected = (a[X][:3] == GOLD).mean() - (b[X][:3] == GOLD).mean()
    assert (found.seeds_a, found.seeds_b, found.difference) == (3, 3, pytest.approx(expected))
    assert "b@t: the settled verdict leaves out 2 other seeds" in notes(study.compare("a", "b"))


@pytest.mark.parametrize(("done", "fates"), [(2, ["failed"]), (1, ["diverged", "diverged"])])
def test_there_is_no_verdict_before_the_first_analysis_or_from_one_surviving_run(make, done, fates):
    study, _ = make(runs(0.95, done, 0), runs(0.5, 3, 1), fates=fates)
    frame = study.compare("a", "b", on="x")
    assert only(frame).verdict == "inconclusive" and "still needs more seeds" in notes(frame)


def test_the_final_analysis_has_most_of_the_level_and_may_end_inconclusive(make):
    study, plain = make(runs(0.8, 4, 0), runs(0.8, 4, 1), most=4)
    frame = study.compare("a", "b", on="x")
    found = only(frame)
    assert (found.verdict, found.seeds_saved, found.confidence) == ("inconclusive", 0, 0.97)
    assert "without being settled at 4" in notes(frame) and "Run the study" not in notes(frame)
    assert "confidence" not in plain.compare("a", "b")
