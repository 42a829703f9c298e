"""What an `Estimator` gets, and what happens when it returns the wrong thing."""

import re
from pathlib import Path
from threading import Event
from typing import ClassVar

import numpy as np
import pytest
from support.planning import planned_jobs
from support.small_studies import DAM, frames, study

import seedwise
from seedwise.backends.estimator import Estimator
from seedwise.executors.in_process import work_through
from seedwise.jobs.job import Job
from seedwise.spec import recipe
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

OUTPUTS = {
    "even": lambda rows: np.full((rows, 3), 1 / 3),
    "narrow": lambda rows: np.full((rows, 2), 0.5),
    "logits": lambda rows: np.full((rows, 3), 2.0),
    "nan": lambda rows: np.full((rows, 3), np.nan),
}
BAD_WEIGHTS = {"text": np.array(["a"]), "overflow": np.array([np.nan])}


class Spy(Estimator):
    description = "a spy"
    calls: ClassVar[list] = []

    output: str = "even"
    optimizer: str = "saga"  # a network's key too, with other values
    ngrams: tuple[int, int] = (1, 2)
    validates: bool = False

    @property
    def uses_validation(self):
        return self.validates

    def fit(self, train, validation, classes, seed):
        self.calls.append((train, validation, seed))
        return {"matrix": BAD_WEIGHTS.get(self.output, np.arange(6).reshape(2, 3).T)}

    def predict(self, weights, rows):
        assert list(rows) == ["premise", "hypothesis"]
        assert weights["matrix"].tolist() == [[0, 3], [1, 4], [2, 5]]
        return OUTPUTS[self.output](len(rows))


@pytest.fixture
def outcome_of(monkeypatch, tmp_path):
    """Does one run of `Spy` in this process, where it stands in for the majority baseline."""
    registered = recipe._registered
    monkeypatch.setattr(recipe, "_registered", lambda n: Spy if n == "majority" else registered(n))
    monkeypatch.setattr(Spy, "calls", [])
    monkeypatch.setattr("seedwise.worker.scheduler._PACKAGE", Path(__file__).parents[2])

    def outcome(data=None, **keys):
        spec = study({"spy": {"architecture": "majority", **keys}}, seeds=[7], data=data or {})
        jobs = [Job.model_validate_json(j.model_dump_json()) for j in planned_jobs(spec, tmp_path)]
        work = work_through(Folder(tmp_path), jobs, ComputeSpec(), Event(), print)
        (ended,) = [outcome for outcomes in work for outcome in outcomes]
        return ended

    return outcome


@pytest.mark.parametrize("validates", [False, True])
def test_fit_gets_the_labelled_rows_and_predict_no_labels(outcome_of, validates):
    outcome = outcome_of(validates=validates, per_set={"pairs": {"optimizer": "sag"}})
    assert outcome.state == "done", outcome.message
    ((train, validation, seed),) = Spy.calls
    expected = {name: rows[["premise", "hypothesis", "label"]] for name, rows in frames().items()}
    assert seed == 7 and train.to_numpy().tolist() == expected["train"].to_numpy().tolist()
    if validates:
        assert validation.to_numpy().tolist() == expected["validation"].to_numpy().tolist()
    else:
        assert validation is None


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("narrow", r"shape \(80, 2\), and not \(80, 3\)"),
        ("logits", "not probabilities"),
        ("nan", "not probabilities"),
        ("text", "Spy.fit returned matrix with values that are not numbers"),
        ("absent", r"test_estimator.py, line \d+.*KeyError"),
    ],
)
def test_a_wrong_result_fails_the_run_and_stores_no_predictions(
    outcome_of, output, message, tmp_path
):
    outcome = outcome_of(output=output)
    assert outcome.state == "failed" and re.search(message, outcome.message)
    assert not Folder(tmp_path).run(outcome.run).evaluated()


def test_weights_that_are_not_numbers_count_as_divergence(outcome_of):
    assert outcome_of(output="overflow").state == "diverged"


def test_rows_with_two_right_classes_are_refused(outcome_of):
    data = {
        "more": {"train": frames()["train"].head(2).assign(label=["non-entailment", "entailment"])}
    }
    with pytest.raises(seedwise.SeedwiseError, match="Set non_entailment to"):
        outcome_of(data, extra_train=["more"])
    assert outcome_of(data, extra_train=["more"], non_entailment="drop").state == "done"


def test_a_key_for_other_models_leaves_the_majority_baselines_ids():
    spec = study({"dam": DAM, "guess": {"architecture": "majority"}})
    usual, changed = (
        seedwise.dry_run(spec, "nowhere", settings=settings).set_index("model")["run"]
        for settings in ({}, {"non_entailment": "drop"})
    )
    assert list(usual["guess"]) == list(changed["guess"]) and not {*usual["dam"]} & {
        *changed["dam"]
    }


def test_a_search_cannot_try_a_model_that_is_not_trained():
    search = {"space": {"architecture": ["transformer", "prompted"]}}
    with pytest.raises(seedwise.SeedwiseError, match=r"needs a separate \[models.NAME\] table"):
        seedwise.dry_run(study({"m": {"pretrained": "a/b", "search": search}}), "nowhere")
