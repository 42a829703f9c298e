"""A local run stores the total probability that the model gave the answers."""

from threading import Event

import numpy as np
import pytest
from support.language_models import prompted, summed_scores, tiny_language_model
from support.planning import planned_jobs
from support.small_studies import frames, study

from seedwise.backends.prompted import local_runner
from seedwise.executors.in_process import work_through
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

ANSWERS = {"entailment": "Yes", "neutral": "Hm", "contradiction": "No"}


def test_each_rows_total_is_stored_with_the_median_and_the_low_rows(tmp_path, monkeypatch):
    model, rows = tiny_language_model(tmp_path / "model"), frames()["challenge"].head(6)
    chats = [
        f"<turn>user\n{premise} {hypothesis}</s>\n<turn>assistant\n"
        for premise, hypothesis in zip(rows["premise"], rows["hypothesis"], strict=True)
    ]
    answers = np.exp(summed_scores(model, chats, ANSWERS.values()))
    totals = answers.sum(1)
    monkeypatch.setattr(local_runner, "LOW_ANSWER_MASS", np.sort(totals)[1:3].mean())

    prompts = [{"text": "{premise} {hypothesis}", "answers": ANSWERS}]
    spec = study(
        {"lm": prompted(model, prompts=prompts)}, train=[], data={"challenge": {"test": rows}}
    )
    folder = Folder(tmp_path / "out")
    (job,) = planned_jobs(spec, folder.path)
    list(work_through(folder, [job], ComputeSpec(device="cpu"), Event(), print))
    stored = folder.run(job.run).predictions(job.evaluate[0].fingerprint, probabilities=True)
    assert stored.answer_mass == pytest.approx(totals, rel=1e-3)
    assert stored.probabilities == pytest.approx(answers / totals[:, None], abs=1e-4)
    assert stored.facts.answer_mass.median == pytest.approx(np.median(totals), rel=1e-3)
    assert stored.facts.answer_mass.low_rows == 2
