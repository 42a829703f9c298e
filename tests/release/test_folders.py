"""Study folders as the first release wrote them. They must never be regenerated.

`format-1/results` is finished. `format-1/stopped` was ended by a signal in the middle of two runs.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import folders, small_studies, surface

import seedwise
from seedwise import SeedwiseError
from seedwise.store.folder import Folder

FIXTURE = Path(__file__).with_name("format-1")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "format-1")


def test_every_run_is_found_and_scores_as_the_plain_files_say(copy):
    folder = copy / "results"
    results, catalog = seedwise.open(folder), json.loads((folder / "study.json").read_text())
    status = results.status(old=True)
    assert len(status) == len(catalog["entries"]) == 12
    assert set(status["role"]) == {"main", "trial", "varied", "stage"}
    assert set(status["state"]) == {"done", "diverged"}

    test = next(info for info in catalog["sets"] if info["on"] == "pairs:test")
    gold = pd.read_parquet(folder / f"sets/{test['snapshot']}.parquet")["label"]
    scores = results.scores(on="pairs:test", per_seed=True, old=True)
    assert len(scores) == 6 and set(scores["model"]) == {"bert", "dam", "other"}
    for row in scores.itertuples():
        stored = pd.read_parquet(
            folder / f"runs/{row.run}/predictions/{test['fingerprint']}.parquet"
        )
        assert row.accuracy == pytest.approx((stored["prediction"] == gold).mean())
    assert len(results.trials()) == 2
    assert "bert" in results.report().read_text(encoding="utf-8")


@pytest.mark.long
def test_every_table_is_the_same_when_read_only_and_after_a_write_in_format_3(copy):
    folder = copy / "results"
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")]}
    times = {path: path.stat().st_mtime_ns for path in modes}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        before = folders.tables(folder, surface.ON_FORMAT_1)
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert {path: path.stat().st_mtime_ns for path in modes} == times

    with Folder(folder).editing():
        pass
    assert json.loads((folder / "study.json").read_bytes())["format"] == 3
    assert folders.tables(folder, before) == before


@pytest.mark.parametrize("model", ["bert", "dam"])
def test_its_weights_still_give_its_predictions(model, copy):
    results = seedwise.open(copy / "results")
    found = results.predict(copy / "pairs-test.csv", model=model, seed=0)
    stored = results.predictions(model=model, on="pairs:test", seed=[0])
    assert list(found["p_neutral"]) == pytest.approx(list(stored["p_neutral"]), abs=0.01)


def test_its_study_file_has_nothing_left_to_train(copy):
    assert set(seedwise.dry_run(copy / "study.toml", copy / "results")["state"]) == {"done"}


def test_a_later_format_and_a_damaged_catalog_are_refused_with_the_cure(copy):
    catalog = copy / "results/study.json"
    text = catalog.read_text()
    catalog.write_text(text.replace('"format": 1', '"format": 99'))
    with pytest.raises(SeedwiseError, match="Upgrade seedwise"):
        seedwise.open(catalog.parent)
    for damaged in (text[:200], text.replace('"run": "', '"run": "../../')):
        catalog.write_text(damaged)
        with pytest.raises(SeedwiseError, match=r"study\.json is damaged"):
            seedwise.open(catalog.parent)


def test_a_stopped_study_goes_on_from_its_checkpoints_and_retrains_nothing(copy):
    study, folder = copy / "stopped.toml", copy / "stopped"
    states = seedwise.open(folder).status().set_index("model")["state"].to_dict()
    assert states == {"early": "done", "bert": "interrupted", "dam": "interrupted"}
    finished = small_studies.written(folder)
    assert not small_studies.run(study, folder).problems
    assert (folder / "log.txt").read_text().count("resumed from a checkpoint at step") == 2
    assert finished.items() <= small_studies.written(folder).items()

    # `stopped.csv` is what the release gave without a stop. Other processors round differently.
    found = seedwise.open(folder).predictions(on="pairs:test").set_index(["run", "row"])
    expected = pd.read_csv(copy / "stopped.csv", dtype={"run": str}).set_index(["run", "row"])
    assert len(found) == len(expected)
    assert (found[expected.columns] - expected).abs().to_numpy().max() < 1e-4
