"""`run` ends with each model's diagnosis, and following its advice cures the model."""

import re

import pytest
from support import cli
from support.models import generated
from support.small_studies import DAM, run, study, write_study

NETWORK = DAM | {"embedding_size": 32, "hidden_size": 64}
RATES = {"slow": 1e-6, "hot": 3.0, "wild": 1e30}


def spec_of(models):
    splits = {"train": generated()["train"].head(400), "test": generated()["test"].head(300)}
    return study(models, evaluate=[], seeds=1, data={"pairs": splits})


@pytest.mark.long
def test_run_ends_with_advice_that_works(tmp_path, caplog):
    models = {name: NETWORK | {"learning_rate": rate} for name, rate in RATES.items()}
    spec = spec_of(models | {"floor": {"architecture": "majority"}})
    file = write_study(tmp_path, spec)
    run(file, tmp_path / "out")
    messages = caplog.messages[-3:]
    assert [message.partition("@")[0] for message in messages] == list(RATES)
    assert "exploding" in messages[1] and "diverged" in messages[2]

    # Nothing is left to train. The exit status is 1 only because a run diverged.
    done = cli.seedwise("run", file, "--out", tmp_path / "out", "--no-report", status=1)
    assert done.stderr.splitlines()[-3:] == [f"Warning: {message}" for message in messages]
    assert (done.stdout + done.stderr).count("Try ") == 3

    for name, message in zip(RATES, messages, strict=True):
        advised = re.findall(r"(\w+) = (\S+) \(it was", message)
        models[name] |= {key: float(value) for key, value in advised}
    caplog.clear()
    scores = run(spec_of(models), tmp_path / "cured").scores()
    assert "Try " not in caplog.text and (scores["mean"] > scores["majority"] + 0.1).all()
