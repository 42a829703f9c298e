import numpy as np
import pandas as pd
import pytest
from support.cli import records, seedwise
from support.data import C, E, N, answers, made_up, names, stored, write

from seedwise.api.import_predictions import import_predictions

ORDER = [C, E, N]
SET = made_up(50).assign(id=[f"={i}" for i in range(50)])
RUNS = [answers(SET["label"], seed) for seed in range(3)]


@pytest.fixture
def pairs(tmp_path):
    SET.assign(label=SET["label"].where(SET.index != 3)).to_csv(tmp_path / "pairs.csv", index=False)
    return tmp_path / "pairs.csv"


def test_import_refuses_numbers_then_takes_the_order_and_prints_the_seeds(tmp_path, pairs):
    numbers = pd.DataFrame(RUNS).T.map(ORDER.index).to_csv(header=False, index=False)
    command = ["import", tmp_path / "study", write(tmp_path / "all.txt", numbers)]
    command += ["--model", "m", "--on", pairs]
    assert f"--labels {C},{E},{N}" in seedwise(*command, status=2).stderr
    assert not (tmp_path / "study").exists()
    printed = records(*command, "--labels", ",".join(ORDER), "--seeds", "7,10-11")
    assert [record["seed"] for record in printed] == [7, 10, 11]
    expected = [(SET["label"] == run).drop(3).mean() for run in RUNS]
    assert [record["accuracy"] for record in printed] == pytest.approx(expected)


@pytest.mark.parametrize("format", ["csv", "json"])
def test_our_own_predictions_import_as_they_were(tmp_path, pairs, format):
    logits = [np.random.default_rng(seed).normal(size=(50, 3)) for seed in range(2)]
    keywords = {"model": "m", "on": pairs, "train": "mnli"}
    import_predictions(tmp_path / "a", logits, labels=ORDER, seeds=[4, 9], **keywords)
    import_predictions(tmp_path / "a", [np.array(run) for run in RUNS[:2]], **keywords)
    exported = seedwise("predictions", tmp_path / "a", "--format", format).stdout
    import_predictions(tmp_path / "b", write(tmp_path / "out", exported), model="m", on=pairs)
    before, after = ({e.id: (e, p) for e, p in stored(tmp_path / side)} for side in "ab")
    assert before.keys() == after.keys() and len(after) == 4
    for run, (entry, predictions) in before.items():
        assert after[run][0] == entry and names(after[run][1]) == names(predictions)
        if entry.seed is not None:
            assert np.allclose(after[run][1].probabilities, predictions.probabilities)
