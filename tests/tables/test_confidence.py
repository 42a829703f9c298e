"""`calibration` and `threshold`, against published figures and scikit-learn."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from scipy.spatial.distance import jensenshannon
from sklearn import metrics
from support import thresholds
from support.cli import records
from support.cli import seedwise as command
from support.report import built
from support.studies import Maker, answers, only, pair_set

import seedwise
from seedwise.labels import THREE_WAY, TWO_WAY

HHEM = ["hhem-2.1-english", "hhem-2.1", "hhemv1"]
BAAN = ["entailment", "contradiction", "neutral"]
RECALL = {"positive": "contradiction", "recall": 0.9}


def drawn(rows, seed, seeds=2, sharpness=2.0):
    """Gold labels, and [seeds, rows, 3] of probabilities whose true temperature is `sharpness`."""
    random = np.random.default_rng(seed)
    logits = 1.5 * random.normal(size=(rows, 3))
    gold = (logits + random.gumbel(size=logits.shape)).argmax(1)
    noisy = logits + 0.05 * random.normal(size=(seeds, rows, 3))
    return gold, special.softmax(sharpness * noisy, axis=2).astype(np.float32)


def just_below(cut, scores):
    """The threshold that passes `cut` with room for rounding, and no lower score."""
    gap = float(cut) - float(scores[scores < cut].max(initial=0))
    return pytest.approx(float(cut) - min(1e-5, gap / 2), abs=1e-12)


def stored(path, model="m", labels=THREE_WAY, **sets):
    """Each of `sets` is a split's gold labels, probabilities and perhaps further columns."""
    maker = Maker(path)
    for split, (gold, chances, *columns) in sets.items():
        pairs = pair_set(f"s:{split}", gold, labels, **(columns[0] if columns else {}))
        maker.runs(model, {pairs: chances.argmax(2)}, probabilities=chances)
    return maker.study


@pytest.fixture(scope="module")
def splits():
    return {"validation": drawn(3000, 0), "test": drawn(900, 1)}


@pytest.fixture(scope="module")
def study(splits, tmp_path_factory):
    return stored(tmp_path_factory.mktemp("confidence"), **splits)


def test_the_temperature_has_the_least_log_loss_on_validation_rows(study, splits):
    (gold, chances), (test_gold, test) = splits.values()
    for row in study.calibration(on="s:test", per_seed=True).itertuples():

        def loss(by, p=chances[row.seed], gold=gold):
            return metrics.log_loss(gold, special.softmax(np.log(p, dtype=float) / by, axis=1))

        best = optimize.brute(loss, [(1, 3)], Ns=20)[0]
        assert row.temperature == pytest.approx(best, abs=1e-3) == pytest.approx(2, abs=0.12)
        assert row.log_loss_scaled == pytest.approx(
            loss(row.temperature, test[row.seed], test_gold)
        )
        assert row.log_loss == pytest.approx(loss(1, test[row.seed], test_gold), abs=1e-6)
        assert row.ece_scaled < 2 * row.ece_floor + 0.02 < row.ece
        assert row.chosen_on == "s:validation"


def test_calibration_has_the_numbers_of_scores(study):
    row = only(study.calibration(on="s:test"))
    for name in ("ece", "brier", "log_loss", "accuracy"):
        assert row[name] == pytest.approx(only(study.scores(on="s:test", metric=name))["mean"])
    assert row["ece_floor"] == only(study.scores(on="s:test", metric="ece"))["ece_floor"]
    assert np.isnan([row["jsd"], row["tvd"]]).all()


@pytest.mark.parametrize("positive", ["contradiction", "non-entailment"])
@pytest.mark.parametrize(("goal", "least"), [("recall", 0.9), ("recall", 1.0), ("precision", 0.85)])
def test_without_confidence_a_threshold_is_scikit_learns_point_on_validation_rows(
    study, splits, positive, goal, least
):
    members = [2] if positive == "contradiction" else [1, 2]
    asked = {"on": "s:test", "positive": positive, goal: least, "confidence": 0}
    each = study.threshold(**asked, per_seed=True)
    for row in each.itertuples():
        (wanted, scores), (truth, new) = (
            (np.isin(gold, members), p[row.seed].astype(float)[:, members].sum(1))
            for gold, p in splits.values()
        )
        precision, recall, cuts = metrics.precision_recall_curve(wanted, scores)
        cut = (
            cuts[recall[:-1] >= least].max()
            if goal == "recall"
            else cuts[precision[:-1] >= least].min()
        )
        assert row.threshold == just_below(cut, scores)
        assert row.recall == pytest.approx(metrics.recall_score(truth, new >= cut))
        assert row.precision == pytest.approx(metrics.precision_score(truth, new >= cut))
        assert row.accuracy == pytest.approx(metrics.accuracy_score(truth, new >= cut))
    whole = only(study.threshold(**asked))
    for name in ("threshold", "recall", "precision"):
        assert whole[name] == pytest.approx(each[name].mean())
        assert whole[f"{name}_sd"] == pytest.approx(each[name].std())


def test_coverage_answers_the_surest_rows_with_wilsons_interval(study, splits):
    from statsmodels.stats.proportion import proportion_confint

    (_, chances), (gold, test) = splits.values()
    row = study.threshold(on="s:test", coverage=0.6, per_seed=True).iloc[0]
    sure = chances[0].max(1).astype(float)
    assert row["threshold"] == just_below(np.sort(sure)[-1800], sure)
    kept = test[0].max(1) >= row["threshold"]
    right = (test[0].argmax(1) == gold)[kept]
    assert (row["coverage"], row["accuracy"]) == (kept.mean(), right.mean())
    ends = proportion_confint(right.sum(), kept.sum(), method="wilson")
    assert (row["accuracy_ci_low"], row["accuracy_ci_high"]) == pytest.approx(ends, abs=3e-4)
    assert np.isnan([row["recall"], row["precision"]]).all()


def test_two_way_coverage_goes_by_the_merged_answers_probability(splits, tmp_path):
    gold, chances = splits["test"]
    two_way = (np.minimum(gold, 1), chances)
    row = stored(tmp_path, labels=TWO_WAY, test=two_way).threshold(coverage=0.5, per_seed=True)
    run = chances[0].astype(float)
    sure = np.where(run.argmax(1) == 0, run[:, 0], run[:, 1] + run[:, 2])
    assert row["threshold"][0] == just_below(np.sort(sure)[-450], sure)


def test_certain_answers_such_as_filled_blanks_sway_no_temperature(study, splits, tmp_path):
    gold, chances = splits["validation"]
    blanks = np.broadcast_to(np.float32([0, 0, 1]), (2, 60, 3))
    more = np.r_[gold, gold[:60]], np.concatenate([chances, blanks], axis=1)
    other = stored(tmp_path, validation=more, test=splits["test"])
    one, two = (only(each.calibration(on="s:test"))["temperature"] for each in (study, other))
    assert one == two


def test_test_labels_change_no_choice(study, splits, tmp_path):
    gold, chances = splits["test"]
    other = stored(tmp_path, validation=splits["validation"], test=((gold + 1) % 3, chances))
    for asked in (RECALL, {"positive": "neutral", "precision": 0.8}, {"coverage": 0.5}):
        one, two = (only(s.threshold(on="s:test", calibrate=True, **asked)) for s in (study, other))
        assert (one["threshold"], one["temperature"]) == (two["threshold"], two["temperature"])
        assert one["accuracy"] > two["accuracy"] + 0.1
    one, two = (only(each.calibration(on="s:test")) for each in (study, other))
    assert one["temperature"] == two["temperature"]


def test_a_slice_is_judged_by_its_whole_sets_threshold(study):
    whole = only(study.threshold(on="s:test", **RECALL))
    rows = study.threshold(on="s:test", by="label", **RECALL).set_index("label")
    assert (rows["threshold"] == whole["threshold"]).all()
    assert rows.loc["contradiction", "recall"] == whole["recall"]
    assert "recall needs a row of contradiction" in rows.loc["neutral", "note"]


def test_folds_keep_groups_whole_and_judge_each_by_the_others(tmp_path):
    """Each document has a level of its own, so that it matters which of them choose."""
    document, gold = np.repeat(np.arange(5), 40), np.tile([0, 1], 100)
    p = 0.1 + 0.15 * document + 0.1 * (gold == 0) + np.linspace(0, 0.01, 200)
    chances = np.stack([p, 1 - p], axis=1)[None].astype(np.float32)
    maker = Maker(tmp_path)
    pairs = pair_set("s:test", gold, TWO_WAY, group="doc", doc=document)
    maker.runs("m", {pairs: chances.argmax(2)}, labels=TWO_WAY, probabilities=chances)
    row = only(
        maker.study.threshold(positive="entailment", recall=1.0, confidence=0, cluster="row")
    )
    assert row["chosen_on"] == "5 folds of s:test"
    assert row["threshold"] == just_below(chances[0, gold == 0, 0].min(), chances[0, :, 0])
    assert row["recall"] == 0.8  # the others know nothing of the lowest document


def test_validation_rows_do_not_judge_themselves(study):
    assert only(study.threshold(on="s:validation", **RECALL))["chosen_on"].startswith("5 folds")
    row = only(study.calibration(on="s:validation"))
    assert row["chosen_on"].startswith("5 folds")
    assert row["temperature"] == only(study.calibration(on="s:test"))["temperature"]


def test_rows_that_are_judged_leave_the_choice(splits, tmp_path):
    gold, chances = splits["validation"]
    texts = {"premise": [f"s:validation premise {n}" for n in range(2000)]}
    found = []
    for shift in (0, 1):
        moved = np.r_[(gold[:2000] + shift) % 3, gold[2000:]]
        sets = {"validation": (moved, chances), "test": (moved[:2000], chances[:, :2000], texts)}
        found.append(only(stored(tmp_path / str(shift), **sets).threshold(on="s:test", **RECALL)))
    assert found[0]["threshold"] == found[1]["threshold"]
    assert "leaves out 2,000 pairs of s:validation" in found[0]["note"]


def test_another_set_goes_by_the_training_sets_validation_rows_unless_told(splits, tmp_path):
    (gold, chances), (other_gold, other) = splits.values()
    maker, validation = Maker(tmp_path), pair_set("own:validation", gold)
    two_way = pair_set("far:test", np.minimum(other_gold, 1), TWO_WAY)
    for pairs, p in ((validation, chances), (two_way, other)):
        maker.runs("m", {pairs: p.argmax(2)}, probabilities=p, validation=validation.fingerprint)
    asked = {"on": "far", "positive": "non-entailment", "recall": 0.9}
    assert only(maker.study.threshold(**asked))["chosen_on"] == "own:validation"
    assert (
        only(maker.study.threshold(**asked, choose_on="folds"))["chosen_on"]
        == "5 folds of far:test"
    )
    with pytest.raises(seedwise.SeedwiseError, match="far:test has no label contradiction"):
        maker.study.threshold(on="far", **RECALL)


@pytest.mark.parametrize(
    ("gold", "reason"),
    [
        ([2] * 60, "every row has the class contradiction"),
        ([0] * 60, "at least 29 rows of contradiction, and there are none"),
        ([2] * 4 + [0, 1] * 28, "at least 29 rows of contradiction, and there are 4"),
    ],
)
def test_too_few_of_a_class_are_refused(gold, reason, tmp_path):
    study = stored(tmp_path, test=(gold, drawn(60, 0)[1]))
    with pytest.raises(seedwise.SeedwiseError, match=reason):
        study.threshold(**RECALL)


def test_what_cannot_be_had_is_null_with_its_reason(tmp_path):
    gold, chances = drawn(60, 0)
    stored(tmp_path, "one class", validation=([0] * 60, chances), test=(gold, chances))
    stored(tmp_path, "no validation", test=(gold, chances))
    hard = np.eye(3)[chances.argmax(2)]
    stored(tmp_path, "hard", holdout=(gold, hard), test=(gold, hard))
    stored(
        tmp_path, "perfect", holdout=(gold, 0.1 + 0.7 * np.eye(3)[[gold] * 2]), test=(gold, chances)
    )
    study = Maker(tmp_path).runs("bare", {pair_set("s:test", gold): answers(gold, 0.8, 2)}).study
    rows = study.calibration(on="s:test").set_index("model")
    assert rows["temperature"].isna().all() and list(rows.index[rows["ece"].isna()]) == ["bare"]
    reasons = ["the same label", "--choose-on", "all 0 or 1", "makes no error", "probabilities"]
    assert all(reason in note for reason, note in zip(reasons, rows["note"], strict=True))
    by_folds = study.calibration(on="s:test", model="no validation", choose_on="folds")
    assert by_folds["temperature"][0] > 1
    rows = study.threshold(on="s:test", **RECALL, confidence=0).set_index("model")
    assert list(rows.index[rows["threshold"].isna()]) == ["one class", "bare"]
    assert "no probabilities on s:test" in rows.loc["bare", "note"]
    with pytest.raises(seedwise.SeedwiseError, match=r"precision there is 0\.\d+ at best"):
        study.threshold(model="hard", positive="neutral", precision=0.999)


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({}, "Give one of --recall"),
        ({"recall": 0.9, "coverage": 0.5}, "Give one of --recall"),
        ({"recall": 0.9}, "Name the class with --positive: entailment, neutral or contradiction"),
        ({"positive": "neutral", "recall": 90}, "--recall is 90. Give a fraction"),
        ({"positive": "netural", "recall": 0.9}, 'Did you mean "neutral"'),
        ({"positive": "neutral", "coverage": 0.9}, "Leave out --positive"),
        ({"positive": "neutral", "accuracy": 0.9}, "Leave out --positive"),
        ({"accuracy": 0.9, "confidence": 95}, "--confidence is 95. Give a fraction"),
        ({"accuracy": 1}, "No number of rows can show.*--confidence 0"),
        ({"coverage": 0.9, "choose_on": "dev"}, 'no evaluated set "dev"'),
    ],
)
def test_wrong_flags_are_refused(study, asked, said):
    with pytest.raises(seedwise.SeedwiseError, match=said):
        study.threshold(**asked)


@pytest.mark.parametrize(
    ("asked", "advised"),
    [
        ({}, {"coverage": 0.9}),
        ({"recall": 0.9, "coverage": 0.5}, {"recall": None}),
        ({"recall": 0.9}, {"positive": "neutral"}),
        ({"positive": "neutral", "recall": 90}, {"recall": 0.9}),
        ({"positive": "neutral", "coverage": 0.9}, {"positive": None}),
    ],
)
def test_the_advised_flags_give_the_threshold(study, asked, advised):
    with pytest.raises(seedwise.SeedwiseError, match=f"--{next(iter(advised))}"):
        study.threshold(**asked)
    (row,) = study.threshold(on="s:test", **asked | advised).to_dict("records")
    assert row[row["goal"]] == pytest.approx(row["required"], abs=0.05)


def test_the_figures_hold_the_curves_of_plain_counting(study, splits):
    gold, chances = splits["test"]
    figures = {figure.name: figure for figure in built(study.path, examples=False).figures}

    def line(name):
        (panel,) = [p for p in figures[name]._panels if p.title.startswith("s:test")]
        points = pd.DataFrame(panel.draw(400)["layer"][-2]["data"]["values"])
        points = points[points["line"] == points["line"].max()]  # not the diagonal
        return points.set_index("x")["y"] / 100

    right, sure = (chances.argmax(2) == gold), chances.max(2)
    assert line("reliability").iloc[-1] == pytest.approx(right[sure > 0.9].mean(), abs=1e-6)
    errors = [1 - run[np.argsort(-own)[:450]].mean() for run, own in zip(right, sure, strict=True)]
    assert line("risk-coverage")[50] == pytest.approx(np.mean(errors), abs=1e-6)
    rarest = np.bincount(gold).argmin()
    curves = [metrics.precision_recall_curve(gold == rarest, run[:, rarest]) for run in chances]
    at_80 = [precision[recall >= 0.8][-1] for precision, recall, _ in curves]
    assert line("precision-recall")[80] == pytest.approx(np.mean(at_80), abs=1e-6)


def test_the_commands_print_their_fields_and_draw(study, tmp_path):
    (row,) = records("calibration", study.path, "--on", "s:test")
    assert {"model", "on", "seeds", "ece", "ece_floor", "brier", "log_loss", "temperature"} <= {
        *row
    }
    assert (row["jsd"], row["tvd"]) == (None, None)
    flags = ["--positive", "neutral", "--recall", 0.9, "--figure", tmp_path / "curve.svg"]
    printed = command("threshold", study.path, "--model", "m", "--on", "s:test", *flags).stdout
    assert "recall of 0.9 for neutral with 95% confidence on s:validation" in " ".join(
        printed.split()
    )
    assert "s:test, neutral" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.long if place in (3, 5) else pytest.mark.slow)
        for place, name in enumerate(thresholds.CASES)
    ],
)
def test_a_thresholds_interval_covers_its_true_recall(name):
    assert thresholds.covered(thresholds.CASES[name], 200)[0] >= 0.92


def baans(real_data, seed):
    """Their dev and test files are the two halves of SNLI's validation split."""
    files = (
        f"predictions/baan2022/SNLI_{half}_roberta-base_{seed}.json.gz" for half in ("dev", "test")
    )
    return pd.concat([pd.read_json(real_data / file, lines=True) for file in files])[
        ["uid", "logits"]
    ]


def test_baan_et_als_figures_on_chaosnli(local_sets, tmp_path):
    with gzip.open(local_sets / "chaosnli/chaosNLI_snli.jsonl.gz") as file:
        rows = pd.DataFrame([{**(row := json.loads(line)), **row["example"]} for line in file])
    counts = np.array(rows["label_count"].tolist())
    theirs = rows[["uid", "premise", "hypothesis"]].assign(
        label=np.array(THREE_WAY)[counts.argmax(1)], e=counts[:, 0], n=counts[:, 1], c=counts[:, 2]
    )
    runs = [baans(local_sets, seed) for seed in range(3)]
    study, asked = seedwise.Study(tmp_path), {"model": "r", "labels": BAAN, "seeds": range(3)}
    votes = {"votes": dict(zip(THREE_WAY, "enc", strict=True))}
    study.import_predictions(runs, on=theirs, options=votes, **asked)
    study.import_predictions(runs, on="chaosnli-snli", **asked)

    found = study.calibration(on="data", per_seed=True)
    assert found["ece"].round(3).tolist() == [0.147, 0.119, 0.141]
    assert found["tvd"].round(3).tolist() == [0.259, 0.249, 0.261]
    row = study.calibration(on="chaosnli-snli", per_seed=True).iloc[0]
    expected = [0.146314, 0.408646, 0.815468, 0.259369, 0.245400]
    assert row[["ece", "brier", "log_loss", "tvd", "jsd"]].tolist() == pytest.approx(
        expected, abs=1e-6
    )


def test_votes_are_merged_for_a_two_way_model_and_rows_without_any_are_left_out(tmp_path):
    rows = pd.DataFrame({"premise": [*"abc"], "hypothesis": "h", "label": THREE_WAY})
    rows = rows.assign(one=["entailment", "neutral", ""], two=["neutral", "contradiction", ""])
    study, scores = seedwise.Study(tmp_path), pd.DataFrame({"score": [0.75, 0.25, 0.5]})
    options = {"votes": ["one", "two"]}
    study.import_predictions(scores, model="m", on=rows, positive="entailment", options=options)
    row = only(study.calibration())
    distances = jensenshannon([[0.75, 0.25], [0.25, 0.75]], [[0.5, 0.5], [0, 1]], axis=1)
    assert (row["tvd"], row["jsd"]) == pytest.approx((0.25, distances.mean()))
    assert "leave out 1 pair without votes" in row["note"]


def test_faithbenchs_detectors(real_data, tmp_path):
    file, study = real_data / "faithbench/with_detectors.csv.gz", seedwise.Study(tmp_path)
    asked = {"columns": HHEM, "positive": "entailment", "fixed": True}
    study.import_predictions(file, on=file, options={"group": "doc"}, **asked)
    ranks = study.rank(metric="auc")
    assert ranks["model"].tolist() == HHEM and (ranks["cluster"] == "doc").all()
    assert ranks["mean"].tolist() == pytest.approx([0.620520, 0.588255, 0.565918], abs=1e-6)
    assert ranks[["rank_low", "rank_high"]].to_numpy().tolist() == [[1, 3]] * 3
    balanced = study.scores(metric="balanced-accuracy")["mean"].tolist()
    assert balanced == pytest.approx([0.535966, 0.541735, 0.514161], abs=1e-6)
