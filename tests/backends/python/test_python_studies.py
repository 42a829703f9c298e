"""Studies of the kind `python`. A callable runs in this process, which makes them quick."""

import random
import re
import sys
import types

import numpy as np
import pandas as pd
import pytest
from support.own_models import fit_word_counts
from support.small_studies import answers, frames, run, study, written

import seedwise
from seedwise.errors import SpecError
from seedwise.labels import THREE_WAY
from seedwise.report.context import Context
from seedwise.report.references import Citations
from seedwise.report.sections import methods_models
from seedwise.store.folder import Folder

# A module counts only by its name in a callable's hash, so the calls do not change any run's id.
spy = types.ModuleType("spy")
TEXTS = ["premise", "hypothesis"]


@pytest.fixture(autouse=True)
def _no_calls_yet():
    spy.fits, spy.frames, spy.noise = [], [], 0


def watched(train, validation, seed, **params):
    spy.fits.append(
        types.SimpleNamespace(train=train, validation=validation, seed=seed, params=params)
    )
    predict = fit_word_counts(train, validation, seed, params.get("alpha", 1) + spy.noise)

    def watched_predict(rows):
        spy.frames.append(rows.copy())
        return predict(rows)

    return watched_predict


def own(fit=watched, **keys):
    return {"architecture": "python", "fit": fit, **keys}


def mine(fit=watched, model=None, **keys):
    return study({"mine": own(fit, **model or {})}, **{"evaluate": []} | keys)


def with_columns(**extra):
    """Splits with a harmless column, and with several that give the label away."""
    splits = {}
    for name, rows in frames().items():
        rows = rows[[*TEXTS, "label"]].assign(channel=np.resize(list("abcde"), len(rows)))
        spelled = [f"{name}{i}{label[0]}" for i, label in enumerate(rows["label"])]
        splits[name] = rows.assign(id=spelled, key=spelled, outcome=rows["label"], a1=rows["label"])
    splits.pop("challenge")
    return {"pairs": splits | {"votes": ["a1"], "label": "label"} | extra}


def methods_text(result):
    return " ".join(methods_models.paragraphs(Context(Folder(result.path)), Citations()))


def test_stored_probabilities_are_the_functions_own_and_nothing_is_fitted_twice(tmp_path):
    result = run(mine(model={"params": {"alpha": 0.5}}), tmp_path)
    expected = fit_word_counts(frames()["train"], None, 1, alpha=0.5)(frames()["test"])
    stored = result.predictions(on="pairs").query("seed == 1")
    np.testing.assert_allclose(stored[[f"p_{name}" for name in expected]], expected, atol=1e-6)
    assert [(fit.seed, fit.params) for fit in spy.fits] == [(s, {"alpha": 0.5}) for s in (0, 1)]
    assert not list(tmp_path.glob("runs/*/weights")) and not list(tmp_path.glob("runs/*/.*"))
    run(mine(model={"params": {"alpha": 0.5}}, keep_weights="none"), tmp_path)
    assert len(spy.fits) == 2


def test_the_rows_to_predict_have_nothing_that_gives_the_label_away(tmp_path):
    result = run(mine(data=with_columns(), stress=["typos"], seeds=1), tmp_path / "out")
    assert [list(rows) for rows in spy.frames] == [[*TEXTS, "channel"]] * 3
    assert {"label", "channel", "outcome", "human_neutral"} < set(spy.fits[0].train)
    log = Folder(result.path).log().read_text()
    assert re.search("have channel.*\n.*lack human_entailment.*key and outcome", log)
    text = methods_text(result)
    assert "the function watched" in text and "column channel" in text
    assert "given the labelled validation rows" in text


def test_columns_chooses_the_columns_but_never_the_votes(tmp_path, caplog):
    run(mine(model={"columns": ["key"]}, data=with_columns(), seeds=1), tmp_path)
    assert list(spy.frames[0]) == [*TEXTS, "key"] and "gets the column key" in caplog.text
    for name, message in (("human_neutral", "holds the labels"), ("chanel", 'mean "channel"')):
        with pytest.raises(SpecError, match=f"models.mine.columns: .*{message}"):
            run(mine(model={"columns": [name]}, data=with_columns()), tmp_path)


def test_a_changed_column_is_never_answered_from_the_store(tmp_path):
    def by_channel(train, validation, seed):
        return lambda rows: np.where(rows["channel"] == "a", "neutral", "entailment")

    def run_with(split=None):
        data = with_columns()
        if split:
            data["pairs"][split]["channel"] = "a"
        return run(mine(by_channel, data=data, seeds=1), tmp_path).predictions(on="pairs")

    first, second = run_with(), run_with("test")
    assert set(second["prediction"]) == {"neutral"} != set(first["prediction"])
    assert len({run_with(split)["run"].iloc[0] for split in (None, "train", "validation")}) == 3


def test_validation_rows_are_withheld_where_scores_are_reported_and_else_marked(tmp_path):
    splits = {name: frames()[name] for name in ("train", "validation")}
    like_rte = run(mine(data={"pairs": splits}, seeds=1), tmp_path / "rte")
    assert spy.fits[0].validation is None and not like_rte.scores()["used_for_choosing"].any()
    run(mine(data={"pairs": splits | {"holdout": 0.1}}, seeds=1), tmp_path / "rte")
    assert len(spy.fits[1].validation) + len(spy.fits[1].train) == 200

    scores = run(mine(evaluate=["pairs:validation"], seeds=1), tmp_path / "both").scores()
    assert len(spy.fits[2].validation) == 60
    assert list(scores.query("used_for_choosing")["on"]) == ["pairs:validation"]
    assert "`fit` was given the labels of pairs:validation" in " ".join(scores["note"])


def test_a_set_that_is_added_later_never_mixes_two_fits(tmp_path):
    run(mine(seeds=1), tmp_path / "out")
    before = written(tmp_path / "out", "runs/**/*.*")
    run(mine(seeds=1, evaluate=["challenge"]), tmp_path / "out")
    assert before.items() < written(tmp_path / "out", "runs/**/*.*").items() and len(spy.fits) == 2

    spy.noise = 5  # now the same seed gives another model. The study no longer names `challenge`
    result = run(mine(seeds=1, stress=["typos"]), tmp_path / "out")
    run(mine(seeds=1, stress=["typos"], evaluate=["challenge"]), tmp_path / "fresh")
    assert answers(tmp_path / "out") == answers(tmp_path / "fresh")
    assert "replace its stored predictions on 3 sets" in Folder(result.path).log().read_text()


def test_a_run_that_was_killed_between_two_sets_is_completed(tmp_path):
    run(mine(), tmp_path)
    before = answers(tmp_path)
    for predictions in tmp_path.glob("runs/*/predictions"):
        next(predictions.iterdir()).unlink()
    assert not run(mine(), tmp_path).problems and len(spy.fits) == 4
    assert answers(tmp_path) == before and set(seedwise.open(tmp_path).status()["state"]) == {
        "done"
    }


def test_folds_are_fitted_without_their_rows_and_joined_anew_when_they_change(tmp_path):
    rows = frames()["train"].drop_duplicates(TEXTS).head(60)
    keys = {"data": {"pairs": {"file": rows, "folds": 3}}, "seeds": 1}
    result = run(mine(**keys), tmp_path / "out")
    assert len(spy.fits) == 3 and list(result.scores()["examples"]) == [60]
    for fit, predicted in zip(spy.fits, spy.frames, strict=True):
        assert len(fit.train) == 40 and fit.validation is None
        assert fit.train.merge(predicted, on=TEXTS).empty
    spy.noise = 5
    for out in ("out", "fresh"):
        assert not run(mine(stress=["typos"], **keys), tmp_path / out).problems
    assert answers(tmp_path / "out") == answers(tmp_path / "fresh")


def test_a_function_without_a_training_set_is_scored_beside_trained_models(tmp_path):
    def by_rule(train, validation, seed):
        assert train is None and validation is None
        return lambda rows: np.where(rows["hypothesis"].str.len() < 30, "entailment", "neutral")

    models = {"rule": own(by_rule, train=[]), "floor": {"architecture": "majority"}}
    result = run(study(models), tmp_path / "out")
    test = frames()["test"]
    expected = (by_rule(None, None, 0)(test) == test["label"]).mean()
    expected -= (test["label"] == frames()["train"]["label"].mode()[0]).mean()
    assert result.compare("rule", "floor", on="pairs")["difference"][0] == pytest.approx(expected)
    assert result.predictions(model="rule").filter(like="p_").isna().all(axis=None)
    assert "by_rule with no training set and 2 seeds" in methods_text(result)

    alone = study({"rule": own(by_rule)}, train=[])
    assert list(run(alone, tmp_path / "alone").scores()["on"]) == ["challenge:test"]
    with pytest.raises(SpecError, match="nothing to train on or to score"):
        run(alone | {"evaluate": []}, tmp_path / "none")
    with pytest.raises(SpecError, match="train_rows: this needs a training set"):
        run(study({"rule": own(by_rule, train_rows=10)}, train=[]), tmp_path / "none")


@pytest.mark.long
def test_a_search_ranges_over_one_keyword_and_keeps_the_others(tmp_path):
    search = {"space": {"params": {"alpha": [1000, 0.1]}}}
    model = {"params": {"alpha": 7, "name": "x", "api_key": "sk-1"}, "search": search}
    result = run(mine(model=model, seeds=1), tmp_path / "out")
    assert [fit.params["alpha"] for fit in spy.fits[:2]] == [1000, 0.1]
    trials = result.trials()
    assert spy.fits[2].params["alpha"] == trials["params.alpha"][trials["mean"].idxmax()]
    assert {fit.params["name"] for fit in spy.fits} == {"x"}
    assert "chose parameter alpha" in methods_text(result)
    assert "sk-1" not in result.report().read_text(encoding="utf-8")


def test_a_search_by_a_metric_of_probabilities_refuses_labels(tmp_path):
    def fit(train, validation, seed, label):
        return lambda rows: [label] * len(rows)

    search = {"space": {"params.label": ["neutral"]}}
    result = run(mine(fit, {"search": search}, metric="log_loss"), tmp_path)
    assert "needs probabilities" in result.problems[0]


def test_a_callable_is_seeded_and_leaves_the_callers_process_as_it_was(tmp_path, capsys):
    def unruly(train, validation, seed):
        print("noise")
        spy.fits.append((train["label"].count(), random.random(), np.random.rand()))
        train.pop("label")
        if seed == 1:
            sys.exit(3)

        def predict(rows):
            spy.frames.append(len(rows))
            rows.iloc[0, 0] = "changed"
            return pd.DataFrame(1 / 3, rows.index, THREE_WAY)

        return predict

    state = random.getstate()
    result = run(mine(unruly, seeds=3), tmp_path)
    assert spy.fits == [
        (200, random.Random(s).random(), np.random.RandomState(s).rand()) for s in range(3)
    ]
    assert random.getstate() == state and capsys.readouterr().out == ""
    assert list(result.status()["state"]) == ["done", "failed", "done"]
    assert "SystemExit: 3" in result.problems[0]


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda train, validation, seed: None, "returned None. Return a function"),
        (lambda train, validation: None, r"calls fit\(train, validation, seed"),
        (lambda *_: lambda rows: rows["label"], "On pairs:test.*have no `label`"),
        (lambda *_: lambda rows: rows["key"], "lack key.*`columns`"),
        (lambda *_: lambda rows: ["neutral"], "On pairs:test.*returned the wrong shape"),
    ],
)
def test_a_mistake_fails_the_run_and_stores_nothing(fit, message, tmp_path):
    (problem,) = run(mine(fit, data=with_columns(), seeds=1), tmp_path).problems
    assert re.search(message, problem) and not written(tmp_path)


def test_no_other_command_runs_the_function(tmp_path):
    result = run(mine(seeds=1), tmp_path / "out")
    commands = (
        lambda: result.evaluate(frames()["challenge"], progress=False),
        lambda: result.predict(("A dog runs.", "It moves.")),
        lambda: result.export(tmp_path / "shipped"),
    )
    for command in commands:
        with pytest.raises(SpecError, match="under `evaluate` in the study file"):
            command()
    assert len(spy.fits) == 1

    frames()["challenge"][TEXTS].to_csv(tmp_path / "new.csv", index=False)
    result = run(mine(seeds=1, evaluate=[str(tmp_path / "new.csv")]), tmp_path / "out")
    assert len(result.predictions(on="new")) == 50
