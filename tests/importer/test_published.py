"""Published predictions give their published scores."""

import tarfile

import numpy as np
import pytest
from support.data import NE, C, E, N, names, refusal, stored

from seedwise.api.import_predictions import import_predictions
from seedwise.data.library import Library

LONG = pytest.mark.long


@pytest.fixture
def published(local_sets):
    return local_sets / "predictions"


@pytest.mark.parametrize(
    ("on", "labels", "seeds", "mean"),
    [("hans", [E, NE], range(1, 31), 0.6835), ("mnli", [E, N, C], range(2, 31), 0.8651)],
)
@pytest.mark.long
def test_dienders_untidy_originals_equal_their_tidy_table(
    published, tmp_path, on, labels, seeds, mean
):
    study, keywords = tmp_path / "study", {"model": "roberta", "on": on, "labels": labels}
    frame = import_predictions(study, published / f"diender2023/{on}_by_seed.csv.gz", **keywords)
    assert frame["seed"].tolist() == list(seeds)
    assert frame["accuracy"].mean() == pytest.approx(mean, abs=5e-5)
    with tarfile.open(published / "diender2023/results.tar.xz") as archive:
        for member in archive:
            if member.isfile() and f"/{on}_" in member.name:
                content = archive.extractfile(member).read()
                (tmp_path / member.name.rpartition("/")[2]).write_bytes(content)
    again = import_predictions(study, list(tmp_path.glob("*.csv")), **keywords)
    assert again["status"].tolist() == ["unchanged"] * len(seeds)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        pytest.param("decomp_attn_heur_preds", [0.99, 1.00, 0.97, 0.01, 0.02, 0.03], marks=LONG),
        pytest.param("esim_heur_preds", [0.98, 1.00, 0.99, 0.01, 0.02, 0.01], marks=LONG),
        pytest.param("spinn_preds_heur", [0.96, 0.96, 0.93, 0.02, 0.06, 0.11], marks=LONG),
        ("bert_preds", [0.95, 0.99, 0.98, 0.16, 0.04, 0.16]),
    ],
)
def test_mccoys_four_models_give_their_six_cells(published, tmp_path, name, cells):
    import_predictions(tmp_path, published / f"mccoy2019/{name}.txt.gz", model="m", on="hans")
    ((_, predictions),) = stored(tmp_path)
    assert predictions.facts.labels == [E, N, C]
    rows = Library().load("hans").rows
    right = (rows["label"] == E) == (np.array(names(predictions)) == E)
    means = right.groupby([rows["label"], rows["heuristic"]]).mean()
    heuristics = ("lexical_overlap", "subsequence", "constituent")
    assert [means[label, h] for label in (E, NE) for h in heuristics] == pytest.approx(
        cells, abs=0.0051
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("folder", "on", "low", "high"),
    [
        ("mnli", "mnli", 0.8422, 0.8502),
        ("hans", "hans", 0.6052, 0.6395),
        ("snli", "snli:validation", 0.9108, 0.9145),
        ("break", "breaking-nli", 0.9506, 0.9607),
    ],
)
def test_zhous_ten_seeds_give_their_range(published, tmp_path, caplog, folder, on, low, high):
    files = list(published.glob(f"zhou2020/*/{folder}/*"))
    message = refusal(import_predictions, tmp_path, files[:1], model="m", on=on)
    assert f"--labels {C},{E},{N}" in message
    frame = import_predictions(tmp_path, files, model="m", on=on, labels=[C, E, N])
    assert sorted(frame["seed"]) == list(range(1, 11)) and not caplog.records
    assert frame["accuracy"].agg(["min", "max"]).tolist() == pytest.approx([low, high], abs=5e-5)


def test_files_of_totals_are_not_taken_for_predictions(published, tmp_path):
    for path in (published / "mccoy2020").iterdir():
        assert "--column" in refusal(import_predictions, tmp_path, path, model="m", on="mnli")
