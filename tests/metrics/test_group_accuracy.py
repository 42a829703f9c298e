"""Group accuracy against plain pandas, in every table, in choices, and by simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import small_studies
from support.report import built
from support.simulation import LEAST_COVERED, MAX_FALSE, report
from support.studies import Maker, answers, only, pair_set

import seedwise
from seedwise import SeedwiseError
from seedwise.analysis import intervals, paired
from seedwise.data.samples import sampled
from seedwise.data.stress import stressed
from seedwise.labels import TWO_WAY
from seedwise.metrics import GROUP_ACCURACY
from seedwise.metrics.metric import Answers
from seedwise.planning.validation_scores import rank_on_validation
from seedwise.store.catalog import Streams
from seedwise.store.folder import Folder

ASKED = {"metric": "group-accuracy"}
RANDOM = np.random.default_rng(0)
FAMILY = RANDOM.permutation(np.repeat(np.arange(60), [1, 2, 3, 5, 12] * 12))  # not side by side
GOLD = np.where(FAMILY % 7 == 0, 1, RANDOM.integers(-1, 3, len(FAMILY)))  # -1 has no label
COLUMNS = {
    "family": [f"family {n}" for n in FAMILY],
    "document": FAMILY // 4,
    "kind": RANDOM.choice(["original", "revised"], len(FAMILY)),
}
OWN = pair_set("own:test", GOLD, group="family", **COLUMNS)
BINARY = pair_set("binary:test", GOLD.clip(-1, 1), TWO_WAY, group="family", **COLUMNS)
PLAIN = pair_set("plain:test", GOLD, **COLUMNS)
EDITED = stressed(OWN, "negation")
GIVEN = {"good": answers(GOLD, 0.93, 4), "poor": answers(GOLD, 0.6, 4, seed=1)}
AFTER_EDIT = answers(GOLD, 0.7, 4, seed=2)


def by_pandas(predicted, gold=GOLD, groups=FAMILY, kept=True):
    """Each run's share of groups whose labelled rows are all right."""
    right = pd.DataFrame((predicted == gold).T).assign(group=groups)[(gold >= 0) & kept]
    return right.groupby("group").all().mean().to_numpy()


def made(path, metric="accuracy"):
    maker = Maker(path)
    trained = {"train": "own", "held_out": OWN.fingerprint, "validation": OWN.fingerprint}
    for model, given in GIVEN.items():
        scored = dict.fromkeys([OWN, BINARY, PLAIN], given) | {EDITED: AFTER_EDIT}
        maker.runs(model, scored, **trained)
    streams = [Streams(head=head, order=order, dropout=0) for head in (0, 1) for order in (0, 1)]
    crossed = {"seeds": [None] * 4, "role": "varied", "streams": streams}
    maker.runs("good", {OWN: GIVEN["good"]}, **crossed, **trained)
    with maker.folder.editing() as catalog:
        catalog.metric = metric
    return maker


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return made(tmp_path_factory.mktemp("groups")).study


def test_every_table_gives_the_share_of_groups_whose_labelled_rows_are_all_right(study):
    asked, expected = ASKED | {"on": "own"}, by_pandas(GIVEN["good"])
    per_seed = study.scores(model="good", per_seed=True, **asked)["group_accuracy"]
    assert list(per_seed) == pytest.approx(expected)
    compared = only(study.compare("good", "poor", bootstrap=True, **asked))
    drop = only(study.stress(model="good", **asked))
    values = [
        only(study.scores(model="good", **asked))["mean"],
        compared.value_a,
        drop.base,
        study.rank(**asked).set_index("model")["mean"]["good"],
        study.table(baseline="poor", **asked)["own:test mean"][0],
        only(study.transfer(model="good", **asked))["source"],
        only(study.ensemble(model="good", **asked))["mean"],
        study.best_of(model="good", **asked)["expected_best"][0],
    ]
    assert values == pytest.approx([expected.mean()] * 8)
    assert drop["mean"] == pytest.approx(by_pandas(AFTER_EDIT).mean())
    assert compared.verdict == "better"
    assert study.variance(**asked)["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize("cluster", [None, "row", "document"])
def test_intervals_are_those_of_accuracy_on_one_row_for_each_group(study, tmp_path, cluster):
    rows = pd.DataFrame({"family": FAMILY, "document": COLUMNS["document"]})[GOLD >= 0]
    groups = rows.groupby("family", sort=False).first().reset_index()
    twin = pair_set("own:test", [0] * len(groups), group="family", **groups.to_dict("list"))

    def by_group(given):
        wrong = pd.DataFrame((given != GOLD).T)[GOLD >= 0].groupby(rows["family"], sort=False)
        return wrong.any().to_numpy(dtype=int).T

    maker = Maker(tmp_path)
    for model, given in GIVEN.items():
        maker.runs(model, {twin: by_group(given), stressed(twin, "negation"): by_group(AFTER_EDIT)})

    def ends(results, **asked):
        compared = results.compare("good", "poor", on="own", bootstrap=True, **asked)
        tables = results.scores(on="own", **asked), results.stress(**asked), compared
        return np.concatenate([t.filter(regex="ci_|p_value").to_numpy().ravel() for t in tables])

    expected = ends(maker.study, cluster="document" if cluster == "document" else None)
    assert ends(study, cluster=cluster, **ASKED) == pytest.approx(expected, rel=1e-5)


def test_clusters_that_divide_a_group_are_merged():
    groups, clusters = np.array([0, 0, 1, 2, 2, 3]), np.array([0, 1, 1, 2, 3, 4])
    given = Answers(np.zeros((1, 6), int), np.zeros(6, int), 2, groups=groups)
    assert given.with_whole_groups(clusters).tolist() == [0, 0, 0, 1, 1, 2]


def test_two_way_scoring_merges_the_answers_first(study):
    score = only(study.scores(model="good", on="binary", **ASKED))["mean"]
    assert score == pytest.approx(by_pandas(GIVEN["good"].clip(0, 1), GOLD.clip(-1, 1)).mean())


def test_the_majority_baseline_and_the_vote_are_scored_by_group(study):
    asked = ASKED | {"model": "poor", "on": "own"}
    commonest = np.full((1, len(GOLD)), np.bincount(GOLD[GOLD >= 0]).argmax())
    assert only(study.scores(**asked)).majority == pytest.approx(by_pandas(commonest)[0])
    votes = [max(column, key=column.count) for column in GIVEN["poor"].T.tolist()]
    assert only(study.ensemble(**asked)).vote == pytest.approx(by_pandas(np.array([votes]))[0])


def test_a_slice_judges_a_group_on_its_own_rows_and_says_so_if_it_divides_one(study):
    asked = ASKED | {"on": "own"}
    sliced = study.scores(model="good", by="kind", **asked).set_index("kind")
    for kind, row in sliced.iterrows():
        expected = by_pandas(GIVEN["good"], kept=COLUMNS["kind"] == kind)
        assert row["mean"] == pytest.approx(expected.mean())
    for table in (study.scores, study.rank, study.stress, study.ensemble):
        assert table(by="kind", **asked)["note"].str.contains("split some groups").all()
    assert "split some groups" in study.compare("good", "poor", by="kind", **asked)["note"][0]
    whole = study.scores(model="good", by="document", **asked)["note"]
    assert not any("split some groups" in str(note) for note in whole)


def test_a_sample_that_was_not_drawn_in_whole_groups_gets_a_warning(tmp_path):
    by_row = replace(sampled(PLAIN, 100), group="family")  # as earlier releases drew it
    scored = {pairs: np.zeros((2, len(pairs.rows))) for pairs in (by_row, sampled(OWN, 100))}
    notes = Maker(tmp_path).runs("a", scored).study.scores(**ASKED).set_index("on")["note"]
    assert "incomplete groups" in notes["plain:test"] and "incomplete groups" not in str(
        notes["own:test"]
    )


def test_a_set_without_groups_has_no_value_and_the_advice_works(study):
    row = study.scores(model="good", **ASKED).set_index("on").loc["plain:test"]
    assert np.isnan(row["mean"]) and "group =" in row["note"] and "--group" in row["note"]
    gate = only(study.compare("good", "poor", on=["own", "plain"], require="better", **ASKED)[1:])
    assert not gate["met"] and "no groups" in gate["note"]
    for table in (study.scores, study.rank, study.ensemble, study.best_of, study.transfer):
        with pytest.raises(SeedwiseError, match=r"no groups in plain:test.*--cluster COLUMN"):
            table(on="plain", **ASKED)
    named, grouped = (
        only(study.scores(model="good", on=on, cluster="family", **ASKED))
        for on in ("plain", "own")
    )
    assert list(named[["mean", "ci_low"]]) == list(grouped[["mean", "ci_low"]])


def test_importing_again_with_a_group_gives_the_value(tmp_path):
    PLAIN.rows.drop(columns="row").to_csv(gold := tmp_path / "gold.csv", index=False)
    given = pd.DataFrame({"prediction": np.array(PLAIN.labels)[GIVEN["good"][0]]})
    given.to_csv(file := tmp_path / "answers.csv", index=False)
    folder, arguments = tmp_path / "results", {"model": "theirs", "on": str(gold)}
    seedwise.import_predictions(folder, file, **arguments)
    results = seedwise.open(folder)
    with pytest.raises(SeedwiseError, match="--group"):
        results.scores(**ASKED)
    seedwise.import_predictions(folder, file, options={"group": "family"}, **arguments)
    assert only(results.scores(**ASKED))["mean"] == pytest.approx(by_pandas(GIVEN["good"])[0])


@pytest.mark.parametrize("cluster", [None, "row"])
def test_common_rows_take_their_groups_from_the_set_that_has_them(tmp_path, cluster):
    part = replace(OWN.with_rows(OWN.rows[:150]), name="part", group=None)
    maker = Maker(tmp_path).runs("good", {OWN: GIVEN["good"]})
    results = maker.runs("poor", {part: GIVEN["poor"][:, :150]}).study
    for a, b in (("good", "poor"), ("poor", "good")):
        row = only(results.compare(a, b, common_rows=True, cluster=cluster, **ASKED))
        expected = [by_pandas(GIVEN[m], kept=np.arange(len(GOLD)) < 150).mean() for m in (a, b)]
        assert [row.value_a, row.value_b] == pytest.approx(expected)


def test_a_pack_without_text_keeps_the_groups(tmp_path):
    by_premise = replace(OWN, name="texts", rows=OWN.rows.assign(premise=COLUMNS["family"]))
    scored = dict.fromkeys([OWN, replace(by_premise, group="premise")], GIVEN["good"])
    Maker(tmp_path / "results").runs("good", scored)
    seedwise.folder_pack(tmp_path / "results", tmp_path / "copy", text=False)
    means = seedwise.open(tmp_path / "copy").scores(**ASKED)["mean"]
    assert list(means) == pytest.approx([by_pandas(GIVEN["good"]).mean()] * 2)


def test_the_report_defines_the_metric_and_names_the_set_that_lacks_it(tmp_path):
    made(tmp_path, "group_accuracy")
    methods = str(next(s for s in built(tmp_path).sections if s.name == "methods").blocks)
    assert "Each group counts once" in methods and "plain:test has no groups" in methods


def grouped_study(sizes=(1, 2, 3), **keys):
    """A small study whose splits are in groups of these sizes."""
    splits = small_studies.frames()
    challenge = splits.pop("challenge")
    for name, rows in splits.items():
        numbers = np.repeat(np.arange(len(rows)), np.resize(sizes, len(rows)))[: len(rows)]
        rows["family"] = [f"{name} {number}" for number in numbers]
    data = {"pairs": splits | {"group": "family"}, "challenge": {"test": challenge}}
    return small_studies.study(data=data, metric="group-accuracy", **keys)


@pytest.mark.long
def test_early_stopping_search_export_and_settle_go_by_group_accuracy(tmp_path):
    dam = small_studies.DAM | {"keep_best": True, "epochs": 3}
    search = {"space": {"learning_rate": [0.0001, 0.01]}}
    searched = {k: v for k, v in small_studies.DAM.items() if k != "learning_rate"}
    models = {"stopped": dam, "searched": searched | {"search": search}}
    settle = {"compare": list(models)}
    spec = grouped_study(models=models, seeds=3, track=["challenge"], settle=settle)
    results = small_studies.run(spec, tmp_path / "results")

    rows = results.predictions(on="pairs:validation", model="stopped")
    family = spec["data"]["pairs"]["validation"]["family"].to_numpy()[rows["row"]]
    expected = rows["correct"].groupby([rows["seed"], family]).all().groupby("seed").mean()
    files = (tmp_path / "results").glob("runs/*/curve.parquet")
    curves = pd.concat(pd.read_parquet(file).assign(run=file.parent.name) for file in files)
    watched = curves.query("measure == 'group_accuracy'")
    assert set(watched["on"]) == {"pairs:validation"}  # the tracked set has no groups
    best_of_epochs = watched.groupby("run")["value"].agg(["max", "size"]).query("size == 3")["max"]
    assert sorted(best_of_epochs) == pytest.approx(sorted(expected))

    trials = results.trials()
    assert set(trials["metric"]) == {"group_accuracy"}
    assert trials["winner"][trials["mean"].idxmax()]
    folder = Folder(tmp_path / "results")  # `export` takes the first seed of this ranking
    runs = [run for run in folder.catalog().runs if run.condition.model == "stopped"]
    ranking, _ = rank_on_validation(folder, folder.catalog(), runs)
    assert {run.seed: score for run, score in ranking} == pytest.approx(expected.to_dict())
    planned = results.compare("stopped", "searched").set_index("on")["seeds_saved"]
    assert planned.dropna().index.tolist() == ["pairs:test"]

    # Other groups would choose another epoch, so those runs are other runs.
    regrouped = grouped_study((4,), models={"stopped": dam}, seeds=1)
    ids = [
        set(seedwise.dry_run(study, tmp_path / "results").query("model == 'stopped'")["run"])
        for study in (spec, regrouped)
    ]
    assert ids[0] == {run.id for run in runs} and ids[0].isdisjoint(ids[1])


@pytest.mark.parametrize(
    ("keys", "where"),
    [
        ({}, "pairs:test or challenge:test"),
        ({"models": {"dam": small_studies.DAM | {"keep_best": True}}}, "pairs:validation"),
    ],
)
def test_a_study_without_groups_is_refused_before_it_trains(tmp_path, keys, where):
    with pytest.raises(SeedwiseError, match=f'no groups of rows in {where}.*group = "COLUMN"'):
        small_studies.run(small_studies.study(metric="group-accuracy", **keys), tmp_path)
    assert not list(tmp_path.glob("runs/*"))


def test_settle_refuses_a_named_set_without_groups(tmp_path):
    models = {"a": small_studies.DAM, "b": small_studies.DAM | {"epochs": 1}}
    spec = grouped_study(
        models=models, seeds=3, settle={"compare": ["a", "b"], "on": ["challenge"]}
    )
    with pytest.raises(SeedwiseError, match=r"settle.on.*no groups of rows in challenge:test"):
        small_studies.run(spec, tmp_path)


SIZES, SIZE_SHARES = np.array([1, 2, 3, 5, 12, 40]), np.array([30, 25, 20, 15, 8, 2]) / 100
# The spreads of a group's ease for all models and for one model, and of a run's skill.
SHARED_SD, MODEL_SD, SEED_SD = 0.7, 0.3, 0.1


def true_score(skill):
    """Integrate the chance that all rows are right over ease, and average over group sizes."""
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    ease = np.sqrt(SHARED_SD**2 + MODEL_SD**2 + SEED_SD**2) * points
    return weights / weights.sum() @ special.ndtr(skill + ease)[:, None] ** SIZES @ SIZE_SHARES


def simulated_runs(random, groups, shared_ease, skill, seed_luck):
    """Runs of one model. Most of a row's noise is the same for all of its seeds."""
    ease = (shared_ease + random.normal(0, MODEL_SD, len(shared_ease)))[groups]
    noise = 0.8 * random.standard_normal(len(groups))
    noise = noise + 0.6 * random.standard_normal((len(seed_luck), len(groups)))
    right = skill + seed_luck[:, None] + ease + noise > 0
    return Answers(right, np.ones(len(groups), bool), 2, groups=groups)


@pytest.mark.parametrize(
    ("group_count", "skill", "seeds"),
    [
        pytest.param(
            *case,
            marks=pytest.mark.long if case == (200, 1, 3) else pytest.mark.slow,
        )
        for case in ((g, s, n) for g in (30, 200) for s in (-1, 1, 2.5) for n in (3, 5, 10))
    ],
)
def test_false_verdicts_and_coverage_with_uneven_groups(group_count, skill, seeds):
    random, outcomes = np.random.default_rng(seeds), []
    score, gap = true_score(skill), true_score(skill) - true_score(skill - 0.3)
    for _ in range(1_000):
        groups = np.repeat(np.arange(group_count), random.choice(SIZES, group_count, p=SIZE_SHARES))
        ease, luck = random.normal(0, SHARED_SD, group_count), random.normal(0, SEED_SD, (3, seeds))
        a, twin, worse, worse_paired = (
            simulated_runs(random, groups, ease, skill - loss, luck[n])
            for loss, n in ((0, 0), (0, 1), (0.3, 2), (0.3, 0))
        )
        estimate, *others = (intervals.estimate(GROUP_ACCURACY, runs) for runs in (a, twin, worse))
        same, different = (intervals.difference(estimate, other) for other in others)
        drop = intervals.difference(*paired.estimates(GROUP_ACCURACY, a, worse_paired))
        low, high = intervals.interval(estimate)
        covered = [difference.low <= gap <= difference.high for difference in (different, drop)]
        outcomes.append((same.p_value < 0.05, low <= score <= high, *covered))
    alarms, *coverage = np.mean(outcomes, axis=0)
    rates = dict(zip(("score", "difference", "paired"), coverage, strict=True))
    report(f"{group_count} groups at {score:.2f}, {seeds}", false=alarms, **rates)
    assert alarms <= MAX_FALSE and min(coverage) >= LEAST_COVERED
