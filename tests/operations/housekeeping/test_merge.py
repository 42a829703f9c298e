import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import folders
from support.folders import GOLD, imported, keeping, ladder, own_set, tree
from support.studies import Maker, answers, only

import seedwise
from seedwise import SeedwiseError
from seedwise.store.catalog import Derivation, Streams
from seedwise.store.folder import Folder
from seedwise.store.set_info import TrainingInfo

SAID, OWN = answers(GOLD, 0.7, 2), own_set()
CHANCES = pd.DataFrame(np.eye(3)[GOLD] * 0.7 + 0.1, columns=[f"p_{n}" for n in OWN.labels])
RUN = "098a1c8a747e12fe"  # of bert, in the released folder


def edited(path, **fields):
    with Folder(path).editing() as catalog:
        for name, value in fields.items():
            setattr(catalog, name, value)


def trained(path, model="a", pairs=OWN, **entry):
    Maker(path).runs(model, {pairs: SAID}, **{"train": "own", "expected": []} | entry)


def run_ids(path):
    return {run.id for run in Folder(path).catalog().runs}


def both_models(path, margin):
    for model in "ab":
        trained(path, model)
    edited(path, designs=[] if margin is None else [ladder(OWN, margin)])


def with_file(path, n):
    (file := path.with_name(f"{path.name}-data") / "train.csv").parent.mkdir()
    OWN.rows.head(9 + n).to_csv(file, index=False)
    imported(path, f"m{n}", SAID, train=str(file))


def with_chances(path, n):
    rows = OWN.rows[["premise", "hypothesis", "label"]]
    chances = CHANCES if n else (CHANCES + 0.1) / 1.3
    seedwise.import_predictions(path, chances, model="a", on=rows, seeds=[1])


# Each fills the folder 0 or 1, and is known by what the refusal says.
CONFLICTS = {
    r"differ in epochs \(0 and 1\).*folder rename \S+ a NEW": lambda path, n: trained(
        path, recipe=f"0000000{n}", settings={"epochs": n}
    ),
    "different training or validation rows": lambda path, n: trained(path, hash=str(n)),
    "own:test has different rows or labels.*: 60 in .*, and 60": lambda path, n: trained(
        path, f"m{n}", own_set(hypothesis=folders.sentences(60, n))
    ),
    'training set "own" has different rows': lambda path, n: (
        trained(path, f"m{n}"),
        edited(path, training={"own": TrainingInfo(fingerprint=f"0000000{n}", rows=n)}),
    ),
    'training set "train" is a different file': with_file,
    "different predictions for seed 1 on data:all": lambda path, n: imported(
        path, "a", SAID[n : n + 1], seeds=[1]
    ),
    "different predictions for seed 1": with_chances,
    "metric is accuracy in .*, and mcc": lambda path, n: (
        trained(path),
        edited(path, metric=["accuracy", "mcc"][n]),
    ),
    r"a different \[settle\] in each": lambda path, n: both_models(path, n / 100),
    r"a \[settle\] in \S+1, and none": lambda path, n: both_models(path, 0.0 if n else None),
    r"a \[settle\] in \S+0, and none": lambda path, n: both_models(path, None if n else 0.0),
    "is a study file's model in .*, and imported in": lambda path, n: (
        imported(path, "a", SAID, train="own") if n else trained(path)
    ),
    "is a study file's model in .*, and a checkpoint in": lambda path, n: (
        trained(path, origin="checkpoint", train=None) if n else trained(path)
    ),
    "and imported with --fixed": lambda path, n: imported(path, "a", SAID[:1], fixed=bool(n)),
    "one run as seed 0 in .*, and as seed 1": lambda path, n: (
        trained(path, origin="checkpoint"),
        edited(path, runs=[Folder(path).catalog().runs[0].model_copy(update={"seed": n})]),
    ),
    "a different run as seed 0": lambda path, n: (
        trained(path),
        edited(path, runs=[Folder(path).catalog().runs[n].model_copy(update={"seed": 0})]),
    ),
    "has a search in only one": lambda path, n: trained(path, trial=n or None),
    r"a different \[vary\]": lambda path, n: trained(
        path, role="varied", streams=[Streams(head=h, order=n, dropout=0) for h in (0, 1)]
    ),
    'the group "document" in one folder and none': lambda path, n: trained(
        path, f"m{n}", replace(OWN, group=None) if n else OWN
    ),
    'column "genre" of own:test has different values': lambda path, n: trained(
        path, f"m{n}", own_set(genre=["x", "y", "z"][n:] * (20 + 10 * n))
    ),
}


@pytest.mark.parametrize("said", CONFLICTS)
def test_a_name_with_two_meanings_is_refused_and_nothing_changes(said, tmp_path):
    paths = [tmp_path / "0", tmp_path / "1"]
    for n, path in enumerate(paths):
        CONFLICTS[said](path, n)
    imported(paths[1], "harmless", SAID)
    before = tree(paths[0]), tree(paths[1], times=True)
    with pytest.raises(SeedwiseError, match=f"(?s)Nothing was merged.*{said}"):
        seedwise.folder_merge(*paths)
    assert (tree(paths[0]), tree(paths[1], times=True)) == before


def test_the_cure_for_two_recipes_works_and_keeps_both(tmp_path):
    ours, theirs = folders.released(tmp_path), folders.released(tmp_path, "stopped")
    with pytest.raises(SeedwiseError, match=r'(?s)"bert" has one recipe.*"dam" has one recipe'):
        seedwise.folder_merge(ours, theirs)
    seedwise.folder_rename(ours, "bert", "mine")
    seedwise.folder_remove(ours, "dam", yes=True)
    before = tree(theirs, times=True)
    seedwise.folder_merge(ours, theirs)
    states = seedwise.open(ours).status().groupby("model")["state"].first().to_dict()
    assert [states[name] for name in ("mine", "early", "bert")] == ["done", "done", "waiting"]
    assert tree(theirs, times=True) == before


@pytest.mark.parametrize("seeds", [(None, None), ([1, 2], None), (None, [1, 2])])
def test_runs_without_seeds_never_count_twice(seeds, tmp_path):
    for name, own in zip(("ours", "theirs"), seeds, strict=True):
        imported(tmp_path / name, name, SAID, seeds=own)
        seedwise.folder_rename(tmp_path / name, name, "a")
    imported(tmp_path / "theirs", "a", answers(GOLD, 0.5, 1, seed=5))
    assert only(seedwise.folder_merge(tmp_path / "ours", tmp_path / "theirs"))["added"] == 1
    runs = seedwise.open(tmp_path / "ours").scores(per_seed=True)
    assert len(runs) == 3 and runs["seed"].count() == (2 if any(seeds) else 0)


@pytest.mark.parametrize(
    "kind", [{"seeds": [1, 2]}, {"nested": {"start": [0, 1]}, "seeds": [1, 1]}, {}]
)
def test_imported_runs_are_matched_by_name_and_never_by_id(kind, tmp_path):
    """The same ids mean "b" in our folder and "a" in theirs."""
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    imported(ours, "a", (SAID + 1) % 3 if kind else SAID, **kind)  # a seedless id hashes answers
    seedwise.folder_rename(ours, "a", "b")
    imported(theirs, "a", SAID, **kind)
    assert run_ids(ours) == run_ids(theirs)
    before = seedwise.open(ours).scores(per_seed=True)

    assert only(seedwise.folder_merge(ours, theirs))["added"] == 2
    assert len(run_ids(ours)) == 4
    assert seedwise.open(ours).scores(model="b", per_seed=True).equals(before)
    merged, wanted = (seedwise.open(f).scores(model="a", per_seed=True) for f in (ours, theirs))
    assert list(merged["accuracy"]) == list(wanted["accuracy"])

    assert only(seedwise.folder_merge(ours, theirs))["added"] == 0
    assert list(seedwise.folder_merge(theirs, ours)["added"]) == [2, 0]
    assert set(imported(ours, "a", SAID, **kind)["status"]) == {"unchanged"}


def test_seeds_that_were_imported_under_two_names_become_one_model(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    imported(ours, "a", SAID, seeds=[1, 2])
    imported(theirs, "typo", SAID[::-1], seeds=[2, 3])
    imported(theirs, "typo", SAID[:1], on=OWN.rows.assign(premise="New."), seeds=[2])
    seedwise.folder_rename(theirs, "typo", "a")
    assert only(seedwise.folder_merge(ours, theirs))["added"] == 1
    assert list(seedwise.open(ours).scores()["seeds"]) == [3, 1]
    folder = Folder(ours)
    assert [len(folder.run(run.id).evaluated()) for run in folder.catalog().runs] == [1, 2, 1]

    imported(theirs, "a", SAID[1:], seeds=[1])
    with pytest.raises(SeedwiseError, match="different predictions for seed 1"):
        seedwise.folder_merge(ours, theirs)


def test_a_merged_import_keeps_the_hash_of_its_training_file(tmp_path):
    with_file(ours := tmp_path / "ours", 0)
    imported(theirs := tmp_path / "theirs", "m0", (SAID + 1) % 3, train="train")
    (before,) = Folder(ours).catalog().conditions
    seedwise.folder_merge(ours, theirs)
    imported(ours, "m0", (SAID + 2) % 3, train="train")
    assert Folder(ours).catalog().conditions == [before] and before.train_file


@pytest.mark.parametrize("weights_are_the_same", [True, False])
def test_a_run_from_two_machines_counts_once_and_is_never_mixed(weights_are_the_same, tmp_path):
    ours, theirs = (folders.released(tmp_path / name) for name in ("ours", "theirs"))
    (lacking := Folder(ours).run(RUN).predictions_file("5fc5fb8b14af69a9")).unlink()
    record = (run := Folder(theirs).run(RUN)).record()
    record.machines[0].hardware = "Another"
    record.weights |= {} if weights_are_the_same else {"model.safetensors": "00000000"}
    run.commit(record)
    with Folder(theirs).editing() as catalog:
        source = next(entry for entry in catalog.runs if entry.id == RUN)
        derivation = Derivation(kind="long", model="bert", condition=source.condition.hash)
        variant = source.condition.replace(
            model="bert-windows", hash="2" * 16, derived_from=derivation
        )
        catalog.runs.append(source.model_copy(update={"id": "1" * 16, "condition": variant}))
        shutil.copytree(run.path, theirs / "runs" / ("1" * 16))
    before = tree(ours)
    said = " ".join(seedwise.folder_merge(ours, theirs).attrs["warnings"])
    assert {
        name: tree(ours)[name] for name in before if name != "study.json"
    }.items() <= before.items()
    models = set(seedwise.open(ours).status()["model"])
    assert lacking.exists() == ("bert-windows" in models) == weights_are_the_same
    assert ("1 run had different results" in said) != weights_are_the_same
    assert ("runs of bert@pairs have predictions on challenge" in said) != weights_are_the_same


def test_a_recipe_is_current_in_all_its_runs_or_in_none(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    trained(ours, seeds=[0, 1], recipe="00000001")
    trained(ours, "b", seeds=[0, 1], current=False)
    trained(theirs, seeds=[2, 3], recipe="00000001", current=False)
    trained(theirs, seeds=[2, 3], recipe="00000002", current=False)
    trained(theirs, "b", seeds=[2, 3])
    seedwise.folder_merge(ours, theirs)
    assert list(seedwise.open(ours).scores()["seeds"]) == [4, 4]
    assert list(seedwise.open(ours).scores(old=True)["seeds"]) == [4, 2, 4]


def test_each_folder_adds_what_it_knows(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for path, seen in [(ours, "00000001"), (theirs, "00000002")]:
        trained(path, path.name, own_set(**{f"of_{path.name}": GOLD}), hash="same")
        edited(path, designs=[ladder(OWN).model_copy(update={"seen": [seen]})], metric="mcc")
    said = seedwise.folder_merge(ours, theirs).attrs["warnings"]
    assert '"theirs" has the same recipe and data as "ours"' in said[0]
    assert len(seedwise.open(ours).scores(by="of_ours,of_theirs")) == 6
    assert [each.seen for each in Folder(ours).catalog().designs] == [["00000001", "00000002"]]
    trained(theirs, "ours", train="more", recipe="00000003", hash="other")
    said = seedwise.folder_merge(ours, theirs).attrs["warnings"]
    assert len(said) == 1 and '"ours" has a different recipe on more than' in said[0]
    imported(tmp_path / "imports", "t5", SAID)  # which have chosen no metric
    seedwise.folder_merge(ours, tmp_path / "imports")
    assert set(seedwise.open(ours).scores()["metric"]) == {"mcc"}


@pytest.fixture
def without_bert(tmp_path):
    ours = keeping(folders.released(tmp_path / "ours"), lambda run: run.condition.model != "bert")
    return ours, folders.released(tmp_path / "theirs")


@pytest.mark.parametrize("name", [f"runs/{RUN}/run.json", f"runs/{RUN}", "sets", "training/text"])
def test_no_link_leads_out_of_the_other_folder(name, without_bert, tmp_path, monkeypatch):
    (ours, theirs), before = without_bert, tree(without_bert[0])
    (theirs / "training/text").mkdir(parents=True)
    (theirs / name).rename(tmp_path / "outside")
    (theirs / name).symlink_to(tmp_path / "outside")
    monkeypatch.setenv("SEEDWISE_ALLOW_PATHS", str(tmp_path))
    with pytest.raises(SeedwiseError, match="outside the study folder"):
        seedwise.folder_merge(ours, theirs)
    assert tree(ours) == before


def test_weights_come_unless_they_are_linked_or_damaged(without_bert, tmp_path):
    ours, theirs = without_bert
    weights = sorted({Folder(theirs).run(r.id).weights for r in Folder(theirs).catalog().runs[:3]})
    weights[0].rename(tmp_path / "outside")
    weights[0].symlink_to(tmp_path / "outside")
    (weights[1] / "config.json").write_text("{}")
    (weights[2] / "modeling.py").write_text("raise SystemExit")
    before = tree(theirs, times=True)
    assert (
        "weights of 2 runs were left out"
        in seedwise.folder_merge(ours, theirs).attrs["warnings"][0]
    )
    arrived = [ours / path.relative_to(theirs) for path in weights]
    assert [path.exists() for path in arrived] == [False, False, True]
    assert len(list(arrived[2].iterdir())) == 4 and tree(theirs, times=True) == before


@pytest.mark.parametrize("fault", ["predictions", "record", "other rows", "too few predictions"])
def test_damage_stays_in_the_other_folder(fault, without_bert):
    ours, theirs = without_bert
    run, sets = Folder(theirs).run(RUN), sorted(theirs.glob("sets/*"))
    test, challenge = map(run.predictions_file, ["c168bc0d55d4c1e1", "5fc5fb8b14af69a9"])
    if fault == "other rows":
        shutil.copy(sets[1], sets[0])
    elif fault == "too few predictions":
        shutil.copy(challenge, test)
    else:
        (test if fault == "predictions" else run.path / "run.json").write_text("{")
    before = tree(ours), tree(theirs, times=True)
    with pytest.raises(SeedwiseError, match=r"theirs.* is damaged"):
        seedwise.folder_merge(ours, theirs)
    assert (tree(ours), tree(theirs, times=True)) == before


def test_a_folder_is_not_merged_into_itself(tmp_path):
    (tmp_path / "link").symlink_to(folders.released(tmp_path))
    with pytest.raises(SeedwiseError, match="are the same folder"):
        seedwise.folder_merge(tmp_path / "results", tmp_path / "link")
