import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn
from support.data import refusal
from support.studies import Maker, answers, only, pair_set

import seedwise
from seedwise import SeedwiseError
from seedwise.api.commands import table_of
from seedwise.data.notes import Note
from seedwise.labels import THREE_WAY, TWO_WAY
from seedwise.store.set_info import TrainingInfo

GOLD = np.arange(90) % 3
TEST = pair_set("own:test", GOLD, genre=["b10", "b2", None] * 30, model=["x", "y"] * 45)
OWN = {"train": "own", "held_out": TEST.fingerprint}


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path / "study")


def test_scores_are_scikit_learns_over_the_labelled_rows(make):
    gold = np.where(np.arange(90) % 10 == 0, -1, GOLD)
    runs, kept = answers(gold, 0.7, 4), gold >= 0
    study = make.runs("a", {pair_set("own:test", gold): runs}).study
    each = [sklearn.accuracy_score(gold[kept], run[kept]) for run in runs]
    f1 = np.mean([sklearn.f1_score(gold[kept], run[kept], average="macro") for run in runs])
    found = only(study.scores())
    expected = [np.mean(each), np.std(each, ddof=1), min(each), max(each), f1, 1 / 3, 81, 4]
    fields = ["mean", "sd", "min", "max", "macro_f1", "majority", "examples", "seeds"]
    assert found[fields].tolist() == pytest.approx(expected)
    assert found.collapsed is None
    assert only(study.scores(metric="macro-f1"))["mean"] == pytest.approx(f1)
    assert study.scores(per_seed=True).accuracy.tolist() == pytest.approx(each)

    by_class = [sklearn.precision_recall_fscore_support(gold[kept], run[kept]) for run in runs]
    found = study.classes()[["precision", "recall", "f1", "examples"]].to_numpy().T
    assert found == pytest.approx(np.mean(by_class, axis=0))
    counts = np.mean([sklearn.confusion_matrix(gold[kept], run[kept]) for run in runs], axis=0)
    assert study.confusion()["count"].tolist() == pytest.approx(counts.ravel())


def test_answers_are_matched_by_name_and_merged_after_the_choice(make):
    challenge = pair_set("challenge:test", [0, 1, 1, 1], TWO_WAY)
    order = ["contradiction", "entailment", "neutral"]
    study = make.runs("a", {challenge: [[1, 0, 2, 1], [1, 2, 0, 1]]}, labels=order).study
    assert only(study.scores())[["scoring", "mean"]].tolist() == ["two-way", 0.75]
    assert only(study.agreement()).raw_agreement == 1
    stored = study.predictions(seed=0)
    assert stored.prediction.tolist() == ["entailment", "contradiction", "neutral", "entailment"]
    assert stored.correct.tolist() == [True, True, True, False]


def test_a_two_way_model_is_scored_two_way_but_sliced_by_the_sets_own_labels(make):
    study = make.runs("a", {TEST: [np.minimum(GOLD, 1)]}, labels=TWO_WAY).study
    found = study.scores(by="label")
    assert found.label.tolist() == list(THREE_WAY)
    assert found["mean"].tolist() == [1, 1, 1]
    assert only(study.scores()).majority == pytest.approx(2 / 3)


def test_slices_use_their_own_rows_in_natural_order_and_never_overwrite_a_field(make):
    runs = answers(GOLD, 0.7, 3)
    study = make.runs("a", {TEST: runs}).study
    found = study.scores(by="genre")
    assert found.genre.fillna("none").tolist() == ["b2", "b10", "none"]
    assert found["mean"].tolist() == pytest.approx(
        [(runs == GOLD)[:, n::3].mean() for n in (1, 0, 2)]
    )
    both = study.agreement(by="model, genre")
    assert (set(both.model), set(both.by_model), len(both)) == ({"a"}, {"x", "y"}, 6)


@pytest.mark.parametrize("name", ["verdict", "by_verdict"])
def test_a_column_that_was_renamed_on_reading_answers_to_both_names(make, name):
    pairs = pair_set("own:test", GOLD, by_verdict=["x", "y"] * 45)
    found = make.runs("a", {pairs: [GOLD]}).study.scores(by=name, cluster=name)
    assert found.by_verdict.tolist() == ["x", "y"]


def test_a_set_without_the_column_is_left_out_unless_it_was_asked_for(make):
    other = pair_set("other:test", GOLD)
    study = make.runs("a", {TEST: [GOLD], other: [GOLD]}).study
    found = study.scores(by="genre")
    assert set(found["on"]) == {"own:test"}
    assert "other:test" in found.attrs["notes"][0]
    with pytest.raises(SeedwiseError, match='no column "genre" in other:test'):
        study.scores(by="genre", on=["own", "other"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "genra"}, 'Did you mean "genre"'),
        ({"cluster": "genra"}, 'Did you mean "genre"'),
        ({"on": "own:tset"}, 'Did you mean "own:test"'),
        ({"model": "b"}, 'no model "b". It has a'),
        ({"train": "mnli"}, 'no training set "mnli"'),
        ({"metric": "recall"}, "Give --metric accuracy, macro_f1, balanced_accuracy"),
        ({"metric": "f1"}, "--positive: entailment, neutral or contradiction"),
        ({"metric": "f1", "positive": "nuetral"}, 'Did you mean "neutral"'),
    ],
)
def test_a_wrong_name_is_an_error_that_offers_the_right_ones(make, options, message):
    with pytest.raises(SeedwiseError, match=message):
        make.runs("a", {TEST: [GOLD]}, **OWN).study.scores(**options)


def test_each_metric_and_class_that_a_refusal_offers_works(make):
    chances = 0.1 + 0.7 * np.eye(3)[GOLD]
    grouped = replace(TEST, group="genre")  # for group accuracy
    study = make.runs("a", {grouped: [GOLD]}, probabilities=[chances], **OWN).study

    def offered(start, **options):
        return re.split(", | or ", refusal(study.scores, **options).split(start)[1].rstrip("."))

    for positive in offered("--positive: ", metric="f1"):
        assert only(study.scores(metric="f1", positive=positive))["mean"] == 1
    for metric in set(offered("Give --metric ", metric="recall")) - {"f1"}:
        assert np.isfinite(only(study.scores(metric=metric))["mean"])


def test_a_set_is_found_by_its_bare_name_and_by_its_files_path(make):
    validation = make.set(pair_set("own:validation", GOLD), listed=False)
    study = make.runs("a", {validation: [GOLD], TEST: [GOLD]}, **OWN).study
    for on in (None, "own", "elsewhere/own.csv.gz"):
        assert only(study.scores(on=on))["on"] == "own:test"
    assert only(study.scores(on="own:validation"))["on"] == "own:validation"


def test_undefined_values_come_with_their_reasons(make):
    pairs = pair_set("own:test", [0, 0, 0, 1, -1], part=["sure", "sure", "sure", "lone", "empty"])
    study = make.runs("a", {pairs: [[0, 0, 0, 1, 2]] * 2}).runs("one", {pairs: [[0] * 5]}).study
    empty, lone, sure = (row for _, row in study.scores(model="a", by="part").iterrows())
    assert (empty.examples, np.isnan(empty["mean"])) == (0, True)
    assert "no labelled rows" in empty.note
    assert np.isnan(lone.ci_low)
    assert "one example" in lone.note
    assert sure.ci_low < 0.5 < sure.ci_high == 1

    sure = study.agreement(model="a", by="part").iloc[2]
    assert sure.raw_agreement == 1
    assert sure[["kappa_labels", "kappa_correct", "error_overlap"]].isna().all()
    assert "same class" in sure.note
    assert "No run makes an error" in sure.note
    assert "needs two runs" in only(study.agreement(model="one")).note
    one = only(study.scores(model="one"))
    assert np.isnan(one.sd)
    assert "not its recipe" in one.note


def test_collapsed_runs_stay_in_the_mean_and_are_counted_on_every_set(make, caplog):
    other = pair_set("other:test", GOLD)
    scored = {TEST: [GOLD, GOLD, GOLD * 0, (GOLD + 1) % 3], other: [GOLD] * 4}
    own, elsewhere = make.runs("a", scored, **OWN).study.scores().itertuples()
    assert (own.collapsed, own.below_majority, elsewhere.collapsed) == (1, 2, 1)
    assert (own.mean, own.mean_uncollapsed) == pytest.approx((7 / 12, 2 / 3))
    assert "1 of 4 runs that collapsed" in caplog.text


def test_a_collapsed_run_counts_among_those_below_the_majority_baseline(make, caplog):
    make.runs("a", {TEST: [GOLD * 0, (GOLD + 1) % 3, (GOLD + 2) % 3]}, **OWN).study.scores()
    assert "3 of 3 runs did not beat" in caplog.text and "1 of 3 runs that collapsed" in caplog.text


def test_a_good_run_on_a_lopsided_set_has_not_collapsed(make):
    gold = (np.arange(100) < 3) * 1
    pairs = pair_set("own:test", gold)
    make.runs("a", {pairs: [gold, gold * 0]}, train="own", held_out=pairs.fingerprint)
    assert make.study.scores(per_seed=True).collapsed.tolist() == [False, True]


def test_one_answer_for_a_whole_challenge_set_is_warned_of(make, caplog):
    make.runs("a", {pair_set("challenge:test", GOLD % 2, TWO_WAY): [GOLD * 0]}).study.scores()
    assert "the same answer to every row of challenge:test" in caplog.text


def test_runs_without_predictions_are_counted_by_reason(make, caplog):
    fates = ["diverged", "failed", "failed", "pending"]
    make.runs("a", {TEST: answers(GOLD, 0.8, 2)}, fates=fates)
    some, none = make.runs("b", {TEST: []}, fates=["diverged"]).study.scores().itertuples()
    assert (some.seeds, some.diverged, some.failed, some.pending) == (2, 1, 2, 1)
    assert (none.seeds, none.diverged, np.isnan(none.mean)) == (0, 1, True)
    assert "study is in progress" in caplog.text
    assert "a: 1 of 6 runs diverged" in caplog.text


def test_only_current_ordinary_seeds_enter_a_score(make):
    wrong = [(GOLD + 1) % 3]
    make.runs("a", {TEST: [GOLD, GOLD]})
    make.runs("a", {TEST: wrong}, recipe="0" * 8, current=False)
    make.runs("a", {TEST: wrong}, seeds=[7], role="trial", trial=0)
    make.runs("a", {TEST: wrong}, seeds=[None], role="varied")
    assert only(make.study.scores())[["seeds", "mean"]].tolist() == [2, 1]
    listed = make.study.scores(old=True)
    assert listed["mean"].tolist() == [1, 0]
    assert "recipe" in table_of(type(make.study).scores)(make.study, old=True).shown


def test_editions_of_a_set_are_never_pooled(make):
    make.runs("a", {TEST: [GOLD]}).runs("b", {TEST: [GOLD]})
    edited = pair_set("own:test", GOLD[:60])
    found = make.runs("b", {edited: [GOLD[:60]]}).study.scores()
    earlier = f"own:test@{TEST.fingerprint[:8]}"
    assert found[["model", "on", "examples"]].to_numpy().tolist() == [
        ["a", earlier, 90],
        ["b", "own:test", 60],
    ]
    assert only(make.study.compare("a", "b"))["on"] == earlier


def test_mixed_hardware_is_warned_of_and_can_be_told_apart(make, caplog):
    runs = [GOLD, (GOLD + 1) % 3, GOLD]
    found = make.runs("a", {TEST: runs}, hardware=["T4", "H100", "T4"]).study.scores(by="hardware")
    assert found[["hardware", "seeds", "mean"]].to_numpy().tolist() == [
        ["H100", 1, 0],
        ["T4", 2, 1],
    ]
    assert "different hardware (2 on T4 and 1 on H100)" in caplog.text


def test_seeds_that_mix_paths_or_precisions_on_one_card_are_warned_of(make, caplog):
    study = make.runs("a", {TEST: [GOLD] * 3}, hardware=["H100"] * 3).study
    study.scores()
    assert "mix" not in caplog.text
    run = make.folder.run(study.status()["run"][2])
    record = run.record()
    record.machines[0].precision = "bf16"
    run.commit(record)
    make.study.scores()
    assert "different code paths (2 on plain in float32 and 1 on plain in bf16)" in caplog.text


def test_partial_data_and_choosing_on_the_reported_set_are_said(make):
    pairs = pair_set("own:test", GOLD, official_rows=1_000)
    make.runs("a", {pairs: [GOLD] * 2}, train="own", chosen=True, validation=pairs.fingerprint)
    with make.folder.editing() as catalog:
        catalog.training["own"] = TrainingInfo(
            fingerprint="0" * 8, rows=33_063, official_rows=549_367, overlap={pairs.fingerprint: 4}
        )
    found = only(make.study.scores())
    assert found.used_for_choosing
    for fact in (
        "33,063 of 549,367 rows",
        "90 of 1,000 rows",
        "included 4 of the 90 pairs",
        "own:test was used for early stopping",
    ):
        assert fact in found.note


def test_intervals_cluster_on_the_group_column_unless_told_not_to(make):
    pairs = pair_set("own:test", GOLD, group="document", document=np.arange(90) // 9, same="x")
    study = make.runs("a", {pairs: [np.where(np.arange(90) < 27, (GOLD + 1) % 3, GOLD)]}).study
    grouped, by_row = only(study.scores()), only(study.scores(cluster="row"))
    assert (grouped.cluster, by_row.cluster) == ("document", None)
    assert grouped.ci_high - grouped.ci_low > 2 * (by_row.ci_high - by_row.ci_low)
    assert "fewer than 3 clusters" in only(study.scores(cluster="same")).note


def test_a_damaged_prediction_file_is_named_and_not_trusted(make):
    make.runs("a", {TEST: [GOLD]})
    (file,) = make.path.glob("runs/*/predictions/*.parquet")
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(SeedwiseError, match=f"{file.name} is damaged"):
        make.study.scores()


@pytest.mark.parametrize(
    ("settings", "train", "on", "figure"),
    [
        ({"pretrained": "FacebookAI/roberta-base"}, "sick", "sick:test", 0.8959),
        ({"pretrained": "bert-base-uncased"}, "mnli", "breaking-nli:test", 0.9089),
        ({"pretrained": "google/bert_uncased_L-2_H-128_A-2"}, "sick", "sick:test", None),
        ({"pretrained": "roberta-base", "hypothesis_only": True}, "sick", "sick:test", None),
        ({"pretrained": "roberta-base"}, "mnli", "sick:test", None),
        ({"architecture": "dam", "intra_attention": True}, "snli", "snli:test", 0.8513),
        ({"architecture": "dam"}, "snli", "snli:test", None),
        ({"architecture": "esim", "hidden_size": 16}, "snli", "snli:test", None),
    ],
)
def test_published_figures_go_by_settings_not_names(make, settings, train, on, figure):
    make.runs("roberta-large", {pair_set(on, GOLD): [GOLD]}, train=train, settings=settings)
    found, beside = only(make.study.scores()), make.study.published().dropna(subset="model")
    if figure is None:
        assert np.isnan(found.published)
        assert beside.empty
    else:
        assert found.published == only(beside).published == figure
        assert found.published_source.startswith("Eleftheriadis et al. 2023, Table")


def test_the_note_on_clusters_names_its_sets_when_others_go_by_row(make):
    grouped = pair_set("grouped:test", GOLD, group="doc", doc=np.arange(90) // 5)
    for seed, model in enumerate("ab"):
        make.runs(model, dict.fromkeys([TEST, grouped], answers(GOLD, 0.7, 3, seed=seed)))
    rest = "that share a value of doc count as one cluster in the intervals."
    for table in (make.study.scores, lambda **on: make.study.compare("a", "b", **on)):
        assert f"In grouped:test, rows {rest}" in table().attrs["notes"]
        assert f"Rows {rest}" in table(on="grouped").attrs["notes"]


def test_macro_f1_says_when_a_slice_lacks_classes(make):
    study = make.runs("a", {TEST: answers(GOLD, 0.7, 3)}).study
    assert study.scores(by="label", metric="macro-f1")["note"].str.contains("1 of 3 classes").all()
    assert only(study.scores(metric="macro-f1")).note is None


@pytest.mark.parametrize("on", ["anli:test", "anli:test_r1"])
def test_a_partial_copy_is_said_once_even_of_a_part_with_no_published_size(
    on, tmp_path, monkeypatch
):
    rows = pair_set("own:test", GOLD).rows[["premise", "hypothesis", "label"]]
    rows.assign(round="r1").to_csv(tmp_path / "anli.csv", index=False)
    (tmp_path / "data.toml").write_text('[data.anli]\ntest = "anli.csv"\n')
    monkeypatch.setenv("SEEDWISE_DATA", str(tmp_path))
    seedwise.import_predictions(tmp_path / "study", list(rows["label"]), model="a", on=on)
    scores = seedwise.open(tmp_path / "study").scores()
    said = " ".join([only(scores).note, *scores.attrs["notes"]])
    assert said.count("90 of 3,200 rows") == 1


def test_a_note_on_a_sets_training_and_test_rows_alike_is_said_once(make):
    own = replace(
        pair_set("own:test", GOLD), notes=(Note("Another edition."), Note("Rows were dropped."))
    )
    scored = {own: answers(GOLD, 0.8, 2), pair_set("other:test", GOLD): answers(GOLD, 0.7, 2)}
    with make.runs("m", scored, train="own").folder.editing() as catalog:
        notes = [Note("Another edition."), Note("A sample.")]
        catalog.training["own"] = TrainingInfo(fingerprint="0" * 16, rows=9, notes=notes)
    assert make.study.scores().attrs["notes"][:3] == [
        "own: Another edition.",
        "own:test: Rows were dropped.",
        "Training on own: A sample.",
    ]
    assert "own: Another edition." in make.study.scores(on="other").attrs["notes"]


def test_choosing_a_training_set_keeps_the_order_of_the_models(make):
    for model, train in [("a", "one"), ("b", "two"), ("a", "two")]:
        make.runs(model, {TEST: answers(GOLD, 0.7, 2)}, train=train)
    assert make.study.scores(train="two")["model"].tolist() == ["a", "b"]
