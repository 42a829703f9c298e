"""A threshold allows for the epoch, the settings and the seed that the same rows chose."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import small_studies
from support.encoders import work_in_this_process
from support.sections import next_step, section_of
from support.studies import Maker, only, pair_set

import seedwise
from seedwise.report.sections import thresholds
from seedwise.results.validation_choices import Choices, choices_made_on
from seedwise.results.view import StudyView
from seedwise.store.catalog import Derivation
from seedwise.store.folder import Folder
from seedwise.store.records import Export

STOPPING = {"patience": 2, "epochs": 4, "batch_size": 10}  # 10 steps in each epoch


def drawn(split, seed, rows=1500):
    random = np.random.default_rng(seed)
    logits = 3 * random.normal(size=(rows, 3))
    gold = (logits + random.gumbel(size=logits.shape)).argmax(1)
    return pair_set(f"s:{split}", gold), special.softmax(np.array([logits] * 2), axis=2)


SETS = {split: drawn(split, seed) for seed, split in enumerate(["validation", "test", "extra"])}
VALIDATION = SETS["validation"][0].fingerprint


def add(path, model="m", settings=STOPPING, trials=(), record=None, **condition):
    """Store two runs with these settings, and the numbered trials of their search."""
    maker, facts = Maker(path), {"train": "s", "validation": VALIDATION, "chosen": True} | condition
    for pairs, probabilities in SETS.values():
        scored = {pairs: probabilities.argmax(2)}
        maker.runs(model, scored, probabilities=probabilities, settings=settings, **facts)
    for trial in trials:
        scored = {SETS["validation"][0]: SETS["validation"][1].argmax(2)}
        maker.runs(model, scored, **facts | {"role": "trial", "trial": trial, "seeds": [98, 99]})
    for run in maker.folder.catalog().runs:
        if run.condition.model == model:
            stored = maker.folder.run(run.id)
            stored.commit(stored.record().model_copy(update={"examples": 100} | (record or {})))
    return maker.study


def choices(path, model="m", on="s:validation"):
    view = StudyView(Folder(path))
    (group,) = (group for group in view.groups() if group.model == model)
    return choices_made_on(view.result(group, next(i for i in view.catalog.sets if i.on == on)))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({}, Choices(4)),
        ({"record": {"steps": 30, "kept_step": 10}}, Choices(4)),  # stopping early changes nothing
        ({"settings": STOPPING | {"validate_every": 3}}, Choices(14)),
        ({"settings": STOPPING | {"steps": 95, "gradient_accumulation": 2}}, Choices(19)),
        ({"trials": range(3), "trial": 1}, Choices(4, 3)),
        ({"trials": range(3), "trial": 1, "settings": {}}, Choices(1, 3)),
        ({"trial": 1}, Choices(4, has_uncounted=True)),
        ({"trials": [0, 2], "trial": 0}, Choices(4, has_uncounted=True)),
        ({"settings": STOPPING | {"batch_groups": True}}, Choices(has_uncounted=True)),  # no curve
        ({"settings": {}}, Choices(has_uncounted=True)),
        ({"settings": {}, "chosen": False}, Choices()),
    ],
)
def test_the_candidates_are_counted_where_the_records_tell(stored, expected, tmp_path):
    add(tmp_path, **stored)
    assert choices(tmp_path) == expected
    assert choices(tmp_path, on="s:test") == Choices()


def test_a_users_fit_keeps_the_note_beside_the_allowance_for_its_search(tmp_path):
    given = {"identity": {"data": {"given_validation": VALIDATION}}}
    study = add(tmp_path, settings={}, trials=range(3), trial=0, record=given)
    note = only(study.threshold(on="s:test", accuracy=0.9))["note"]
    assert "3 trials" in note and "unknown number" in note and "--choose-on" in note


@pytest.mark.parametrize(("key", "role"), [("after", "stage"), ("bias", "bias")])
def test_a_choice_for_a_first_stage_or_a_bias_model_is_not_counted_but_noted(key, role, tmp_path):
    add(tmp_path, settings={key: "first"}, chosen=False)
    assert choices(tmp_path) == Choices()
    add(tmp_path, "m" if role == "stage" else "first", role=role, train="first")
    assert choices(tmp_path) == Choices(has_uncounted=True)


def test_an_exported_file_has_the_choices_of_its_source(tmp_path):
    source = Derivation(kind="onnx", model="m", condition="abc", seed=0)
    add(tmp_path, "m-onnx", settings={}, origin="checkpoint", derived_from=source)
    assert choices(tmp_path, "m-onnx") == Choices(has_uncounted=True)
    add(tmp_path, trials=range(3), trial=1, hash="abc")
    assert choices(tmp_path, "m-onnx") == Choices(4, 3)


@pytest.mark.parametrize(("stored", "seeds"), [(1, 1), (5, 5), (None, 2)])
def test_an_exported_file_counts_the_seeds_that_it_was_chosen_from(stored, seeds, tmp_path):
    """Where an earlier release stored no number, both runs of the source count."""
    add(tmp_path, settings={}, chosen=False, hash="abc")
    source = Derivation(kind="onnx", model="m", condition="abc", seed=0)
    record = {"export": Export(precision="float32", seeds_tried=stored)}
    add(tmp_path, "m-onnx", {}, (), record, origin="checkpoint", derived_from=source, chosen=False)
    assert choices(tmp_path, "m-onnx") == Choices(seeds=seeds)
    assert choices(tmp_path, "m-onnx", on="s:extra") == Choices()


def test_the_threshold_is_that_of_a_confidence_divided_among_the_candidates(tmp_path):
    chosen = add(tmp_path / "chosen", trials=range(5), trial=1)
    plain = add(tmp_path / "plain", settings={}, chosen=False)

    def row(study, on="s:test", **asked):
        return only(study.threshold(on=on, accuracy=0.9, **asked))

    allowed, strict = row(chosen), row(plain, confidence=1 - 0.05 / 20)
    assert allowed["threshold"] == strict["threshold"] > row(plain)["threshold"]
    assert allowed["confidence"] == 0.95
    for record in (allowed, row(chosen, on="s:validation")):  # the second is tested by folds
        assert record["threshold"] == strict["threshold"]
        assert all(part in record["note"] for part in ("4 validations", "5 trials", "allows for"))
        assert "unknown number" not in record["note"]
    for asked in ({"choose_on": "s:extra"}, {"choose_on": "folds"}, {"confidence": 0}):
        assert row(chosen, **asked)["threshold"] == row(plain, **asked)["threshold"]
        assert "allows for" not in str(row(chosen, **asked)["note"])
    with pytest.raises(seedwise.SeedwiseError, match="also chose among 20 models"):
        chosen.threshold(on="s:test", positive="neutral", recall=0.99)
    assert len(plain.threshold(on="s:test", positive="neutral", recall=0.99)) == 1


@pytest.mark.long
def test_real_runs_are_counted_and_every_command_allows_for_them(tmp_path, monkeypatch):
    work_in_this_process(monkeypatch)
    stopping = small_studies.DAM | {"keep_best": True, "validate_every": 4}
    models = {
        "plain": stopping | {"search": {"space": {"dropout": [0.0, 0.1]}}},
        "grouped": stopping | {"batch_groups": True},
    }
    spec = small_studies.study(models, evaluate=[])
    splits = spec["data"]["pairs"]
    for split, rows in splits.items():  # two groups do not fit into one batch
        splits[split] = rows.assign(topic=[f"{split} {n // 9}" for n in range(len(rows))])
    splits["validation"]["topic"] = range(len(splits["validation"]))
    splits["group"] = "topic"
    study = small_studies.run(spec, tmp_path / "study")
    curves = study.curves(on="pairs:validation").query("on == 'pairs:validation'")
    steps = curves.groupby("model", observed=True)["step"].nunique()
    assert steps["grouped"] > steps["plain"]
    for model, trials in (("plain", 2), ("grouped", 1)):
        assert choices(tmp_path / "study", model, "pairs:validation") == Choices(
            steps[model], trials
        )

    goal = {"model": "plain", "coverage": 0.5, "confidence": 0.8}
    row = study.threshold(on="pairs:test", per_seed=True, **goal).set_index("seed").loc[1]
    pair = ("A baker sold bread.", "Bread was sold.")
    said = str(study.predict(pair, seed=1, **goal).attrs)
    assert f"{row['threshold']:.6g}" in said and "2 trials" in said and "approximate" not in said
    assert "approximate" in str(study.predict(pair, **goal).attrs)


@pytest.mark.long
@pytest.mark.parametrize(("positives", "needs_seed"), [(30, True), (60, False)])
def test_the_report_advises_an_export_that_is_not_refused(
    positives, needs_seed, tmp_path, monkeypatch
):
    """A recall of 0.9 takes 29 rows of the class, and 39 for the best of three seeds."""
    work_in_this_process(monkeypatch)

    def rows(split, urgent):
        labels = ["urgent"] * urgent + ["calm"] * 60
        texts = [f"an {label} message, {split} {n}" for n, label in enumerate(labels)]
        return pd.DataFrame({"text": texts, "label": labels})

    sizes = {"train": 60, "validation": positives, "test": 60}
    spec = {
        "seeds": 3,
        "train": ["t"],
        "metric": "f1",
        "positive": "urgent",
        "data": {"t": {split: rows(split, urgent) for split, urgent in sizes.items()}},
        "models": {"m": {"architecture": "tfidf", "inverse_regularization": 10, "train_rows": 80}},
    }
    study = small_studies.run(spec, tmp_path / "study")
    (command,) = re.findall(
        r"`seedwise export ([^`]*)`", next_step(section_of(thresholds, tmp_path / "study"))
    )
    words = shlex.split(command)
    assert ("--seed" in words) == needs_seed and "--recall 0.9" in command
    seed = int(words[words.index("--seed") + 1]) if needs_seed else None
    out = study.export(tmp_path / "out", positive="urgent", recall=0.9, seed=seed)
    assert json.loads((out / "seedwise.json").read_text())["required"] == 0.9
    assert ("the seed (best of 3)" in (out / "README.md").read_text()) != needs_seed
    if needs_seed:
        with pytest.raises(seedwise.SeedwiseError, match="--seed"):
            study.export(tmp_path / "refused", positive="urgent", recall=0.9)
