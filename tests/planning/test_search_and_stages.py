"""Early stopping, search and intermediate training."""

import shutil

import pytest
import torch
from safetensors.torch import load_file
from support.small_studies import DAM, answers, bert, frames, run, study, written

from seedwise import SeedwiseError, dry_run
from seedwise.models.tokenize.words import Vocabulary
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
STOPPING = DAM | {"epochs": 30, "validate_every": 10, "patience": 3}
SEARCHING = DAM | {
    "epochs": 6,
    "search": {"seeds": 2, "space": {"learning_rate": [1e-6, 0.01, 1e30]}},
}


def choices(folder):
    store = Folder(folder)
    return [
        (e.condition.model, e.id, e.condition.searched, store.run(e.id).record().kept_step)
        for e in store.catalog().runs
    ]


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    spec = study({"stopping": STOPPING, "searching": SEARCHING}, track=["pairs:test"])
    return run(spec, tmp_path_factory.mktemp("chosen"))


def test_early_stopping_keeps_the_best_weights(chosen):
    for name, rows in chosen.predictions(model="stopping", on="pairs:validation").groupby("run"):
        stored = Folder(chosen.path).run(name)
        curve = stored.curve().query("on == 'pairs:validation' and measure == 'accuracy'")
        best, record = curve.loc[curve["value"].idxmax()], stored.record()
        assert record.kept_step == best["step"]
        assert record.steps == best["step"] + 3 * 10 < 30 * 13
        assert rows["correct"].mean() == pytest.approx(best["value"])


def test_the_winner_of_a_search_is_trained_on_fresh_seeds(chosen):
    entries = [e for e in Folder(chosen.path).catalog().runs if e.condition.model == "searching"]
    trials, mains = ([e for e in entries if e.condition.role == role] for role in ("trial", "main"))
    assert len(trials) == 6 and {e.seed for e in trials}.isdisjoint(e.seed for e in mains)
    assert [e.condition.searched for e in mains] == [{"learning_rate": 0.01}] * 2
    for trial in trials:
        stored = Folder(chosen.path).run(trial.id)
        assert stored.evaluated() <= {trial.condition.validation} and not stored.weights.exists()
    assert set(chosen.scores()["seeds"]) == {2}
    assert list(chosen.trials()["winner"]) == [False, True, False]
    assert not chosen.problems  # a trial may diverge


@pytest.mark.long
def test_changing_the_test_labels_changes_nothing_that_was_chosen(chosen, tmp_path):
    parts = frames()
    del parts["challenge"]
    rotated = {"entailment": "neutral", "neutral": "contradiction", "contradiction": "entailment"}
    parts["test"]["label"] = parts["test"]["label"].map(rotated)
    models = {"stopping": STOPPING, "searching": SEARCHING}
    other = run(study(models, track=["pairs:test"], data={"pairs": parts}), tmp_path)
    assert choices(tmp_path) == choices(chosen.path)
    assert answers(tmp_path) == answers(chosen.path)
    assert (other.scores(on="pairs")["mean"] < chosen.scores(on="pairs")["mean"]).all()


@pytest.mark.parametrize(
    ("keys", "best"),
    [
        ({"metric": "log-loss"}, "idxmin"),
        pytest.param({"metric": "auc", "positive": "Neutral"}, "idxmax", marks=pytest.mark.long),
    ],
)
def test_a_metric_of_probabilities_drives_stopping_and_search_its_own_way(keys, best, tmp_path):
    search = {"seeds": 1, "space": {"learning_rate": [1e-6, 0.01]}}
    model = STOPPING | {"epochs": 4, "search": search}
    results = run(study({"dam": model}, seeds=1, **keys), tmp_path)
    trials, score = results.trials(), results.scores(on="pairs:validation").iloc[0]
    assert trials["winner"][getattr(trials["mean"], best)()] and trials["mean"].is_unique
    best_of_two = results.trials(expected_best=True)["expected_best"][1]
    assert best_of_two == trials["mean"][trials["winner"]].item()
    stored = Folder(tmp_path).run(results.status().query("role == 'main'")["run"].iloc[0])
    curve = stored.curve().query("measure == @score.metric").set_index("step")["value"]
    assert stored.record().kept_step == getattr(curve, best)()
    assert score["mean"] == pytest.approx(curve[stored.record().kept_step], rel=1e-5)
    assert "learning-curves" in results.figures()


def test_a_class_that_choices_cannot_go_by_is_refused_before_training(tmp_path):
    with pytest.raises(SeedwiseError, match='positive: This study has no label "nuetral"'):
        run(study(metric="f1", positive="nuetral"), tmp_path)
    with pytest.raises(SeedwiseError, match="lack a class that this metric needs"):
        run(study({"dam": STOPPING | {"validation_rows": 1}}, metric="mcc"), tmp_path)
    assert not list(tmp_path.glob("runs/*"))


def test_the_class_of_the_metric_is_part_of_what_early_stopping_made(tmp_path):
    specs = (study({"dam": STOPPING}, metric="f1", positive=p) for p in ("neutral", "entailment"))
    one, other = (set(dry_run(spec, tmp_path)["run"]) for spec in specs)
    assert one.isdisjoint(other)


def test_the_studys_metric_and_a_fixed_sample_drive_early_stopping(tmp_path):
    spec = study({"dam": STOPPING | {"validation_rows": 20}}, metric="macro-f1", seeds=1)
    stored = Folder(tmp_path).run(run(spec, tmp_path).status()["run"][0])
    curve = stored.curve().query("on == 'pairs:validation'").set_index("step")
    assert stored.record().kept_step == curve.query("measure == 'macro_f1'")["value"].idxmax()
    right = curve.query("measure == 'accuracy'")["value"] * 20
    assert list(right) == pytest.approx(list(right.round()))


@pytest.mark.parametrize("architecture", ["dam", "bert"])
def test_each_seed_goes_on_from_its_own_first_stage(architecture, tiny_bert, tmp_path):
    model = DAM if architecture == "dam" else bert(tiny_bert)
    second = {"train": frames()["challenge"], "test": frames()["test"]}  # two-way training data
    second["test"]["label"] = second["test"]["label"].where(
        lambda x: x == "entailment", "non-entailment"
    )
    data = {"two": second, "three": {"train": frames()["validation"]}}
    run(study({"m": model}, data=data), tmp_path)
    before = written(tmp_path)

    still = {"after": "pairs", "steps": 1, "learning_rate": 1e-9}
    later = model | {"per_set": {"two": still, "three": still}}
    result = run(study({"m": later}, data=data, train=["pairs", "two", "three"]), tmp_path)
    assert before.items() < written(tmp_path).items() and len(written(tmp_path)) == 6
    weights = {
        (row.train, row.seed): load_file(tmp_path / "runs" / row.run / "weights/model.safetensors")
        for row in result.status().itertuples()
    }
    head = "head.weight" if architecture == "dam" else "classifier.weight"
    body = "project.weight" if architecture == "dam" else "bert.pooler.dense.weight"
    for seed in (0, 1):
        first = weights["pairs", seed]
        torch.testing.assert_close(weights["three", seed][head], first[head])
        torch.testing.assert_close(weights["two", seed][body], first[body])
        assert not torch.allclose(weights["two", seed][body], weights["pairs", 1 - seed][body])
        assert len(weights["two", seed][head]) == 2
        assert not torch.allclose(weights["two", seed][head], first[head][:2])


def test_a_first_stage_that_the_study_does_not_list_stays_out_of_the_tables(tmp_path):
    data = {"first": {"train": frames()["validation"], "test": frames()["test"]}}
    result = run(study({"m": DAM | {"after": "first"}}, data=data, keep_weights="none"), tmp_path)
    assert list(result.status()["role"]) == ["stage", "stage", "main", "main"]
    assert set(result.status()["state"]) == {"done"}
    assert set(result.scores()["train"]) == {"pairs"}


def test_word_vectors_follow_their_words_into_a_stage_that_reads_differently(tmp_path):
    model = DAM | {"steps": 1, "learning_rate": 1e-9, "after": "first"}
    model["per_set"] = {"first": {"hypothesis_only": True}}
    data = {"first": {"train": frames()["validation"]}}
    tables = []
    for name in run(study({"m": model}, data=data, seeds=1), tmp_path).status()["run"]:
        weights = tmp_path / "runs" / name / "weights"
        table = load_file(weights / "model.safetensors")["words"]
        tables.append({word: table[i] for word, i in Vocabulary.read(weights).ids().items()})
    first, second = tables
    assert list(first) != list(second)[: len(first)]
    torch.testing.assert_close(first, {word: second[word] for word in first})


@pytest.mark.long
@pytest.mark.parametrize("keep", ["none", "best"])
def test_a_first_stage_keeps_its_weights_for_runs_that_are_not_planned_yet(keep, tmp_path):
    later = {"after": "pairs", "search": {"space": {"steps": [1, 2]}}}
    data = {"second": {"train": frames()["test"], "validation": frames()["validation"]}}
    models = {"m": DAM | {"per_set": {"second": later}}}
    spec = study(models, data=data, train=["pairs", "second"], keep_weights=keep)
    run(spec, tmp_path, train=["pairs"])
    assert not run(spec, tmp_path).problems


def test_keeping_the_best_never_deletes_the_last_weights(tmp_path):
    scores = run(study(seeds=3), tmp_path).scores(on="pairs:validation", per_seed=True)
    best, second, _ = scores.sort_values("accuracy", ascending=False, kind="stable")["run"]
    shutil.rmtree(tmp_path / "runs" / best / "weights")
    run(study(seeds=3, keep_weights="best"), tmp_path)
    assert [path.parent.name for path in tmp_path.glob("runs/*/weights")] == [second]
