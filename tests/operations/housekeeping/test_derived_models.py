"""Only a model that was made from another follows it, and a name never means two models."""

import json
import re
import shlex
import shutil

import pytest
from support import folders
from support.folders import GOLD, imported, own_set, tree
from support.small_studies import DAM, run, study
from support.studies import Maker, answers

import seedwise
from seedwise import SeedwiseError
from seedwise.store.folder import Folder

OWN, SAID = own_set(), answers(GOLD, 0.7, 2)


def add(folder, model, cell, train="own", origin="trained", **fields):
    """Write runs in format 2, as the earlier releases did that let two models have one name."""
    scratch = Maker(folder.with_name(f"{folder.name}-{cell}"))
    scratch.runs(model, {OWN: SAID}, train=train, recipe=cell * 8, origin=origin)
    shutil.copytree(scratch.path, folder, dirs_exist_ok=True, ignore=lambda *_: ["study.json"])
    path, added = folder / "study.json", json.loads((scratch.path / "study.json").read_bytes())
    fields |= {"model": model, "train": train, "cell": cell, "recipe": cell * 8, "origin": origin}
    entries = [{"run": run["run"], "seed": run["seed"], **fields} for run in added["entries"]]
    earlier = json.loads(path.read_bytes())["entries"] if path.exists() else []
    stored = {"format": 2, "entries": earlier + entries, "sets": added["sets"], "training": {}}
    path.write_text(json.dumps(stored))
    return [entry["run"] for entry in entries]


def add_export(folder, model, cell, source, **fields):
    for run_id in add(folder, model, cell, origin="checkpoint", **fields):
        path = folder / "runs" / run_id / "run.json"
        export = {"source": f"{source} on own, seed 0", "precision": "float32"}
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"export": export}))


def models(folder):
    return {(c.model, c.hash) for c in Folder(folder).catalog().conditions}


def rename_as_advised(error, new):
    *_, folder, old = shlex.split(re.search(r"seedwise folder rename .*(?= NEW)", str(error))[0])
    seedwise.folder_rename(folder, old, new)


@pytest.fixture(params=[{}, {"derived_from": "m"}], ids=["source in name", "source stored"])
def derived(request):
    return request.param


@pytest.fixture
def ambiguous(derived, tmp_path):
    """m-windows is both m's windowed variant and a trained model, each with its own variant."""
    add(folder := tmp_path / "study", "m", "a")
    add(folder, "m-windows", "b", twin_of="a", **derived)
    add(folder, "m-windows", "c")
    add(folder, "m-windows-truncate", "d", twin_of="c")
    catalog = Folder(folder).catalog()
    catalog.designs = [folders.ladder(OWN, names=["m-windows", "other"])]
    Folder(folder).commit(catalog)
    return folder


def test_removing_a_model_leaves_a_trained_namesake_of_its_variant(ambiguous):
    seedwise.folder_remove(ambiguous, "m", yes=True)
    assert models(ambiguous) == {("m-windows", "c"), ("m-windows-truncate", "d")}
    assert len(list(ambiguous.glob("runs/*"))) == 4 and Folder(ambiguous).catalog().designs


def test_renaming_a_model_leaves_a_trained_namesake_of_its_variant(ambiguous):
    seedwise.folder_rename(ambiguous, "m", "n")
    kept = {("m-windows", "c"), ("m-windows-truncate", "d")}
    assert models(ambiguous) == {("n", "a"), ("n-windows", "b"), *kept}
    assert Folder(ambiguous).catalog().designs[0].rows[0].a.model == "m-windows"
    seedwise.folder_remove(ambiguous, "n", yes=True)
    assert models(ambiguous) == kept


def test_a_name_with_two_meanings_is_removed_only_after_the_advised_rename(ambiguous):
    with pytest.raises(SeedwiseError, match="means two models") as refusal:
        seedwise.folder_remove(ambiguous, "m-windows", yes=True)
    rename_as_advised(refusal.value, "long")
    seedwise.folder_remove(ambiguous, "m-windows", yes=True)
    assert models(ambiguous) == {("m", "a"), ("long", "c"), ("long-truncate", "d")}


def test_only_an_export_of_the_model_follows_its_name(derived, tmp_path):
    add(folder := tmp_path / "study", "m", "a")
    add_export(folder, "m-onnx-int8", "b", "m", **derived)
    add(folder, "m-onnx", "c", origin="checkpoint")
    seedwise.folder_rename(folder, "m", "n")
    assert models(folder) == {("n", "a"), ("n-onnx-int8", "b"), ("m-onnx", "c")}
    seedwise.folder_rename(folder, "n-onnx-int8", "fast")
    seedwise.folder_rename(folder, "n", "m")
    (kept,) = [n for n in seedwise.folder_remove(folder, "m").attrs["notes"] if "Kept" in n]
    assert "fast" in kept and "m-onnx" not in kept


@pytest.mark.parametrize("name", ["m-windows", "m-onnx"])
@pytest.mark.parametrize("way", ["run", "import"])
def test_a_new_model_cannot_take_a_derived_models_name(name, way, derived, tmp_path):
    add(folder := tmp_path / "study", "m", "a")
    add(folder, "m-windows", "b", twin_of="a", **derived)
    add_export(folder, "m-onnx", "c", "m", **derived)
    before = models(folder)
    with pytest.raises(SeedwiseError, match=f'"{name}" would mean two models'):
        if way == "run":
            run(study({name: DAM}), folder)
        else:
            imported(folder, name, SAID)
    assert models(folder) == before


@pytest.mark.parametrize("name", ["m-windows", "m-onnx"])
@pytest.mark.parametrize("ours_is_derived", [True, False])
def test_a_merge_gives_no_name_two_meanings(name, ours_is_derived, derived, tmp_path):
    add(one := tmp_path / "one", "m", "a")
    add(one, "m-windows", "b", twin_of="a", **derived)
    add_export(one, "m-onnx", "c", "m", **derived)
    add(other := tmp_path / "other", name, "d", train="another")
    ours, theirs = (one, other) if ours_is_derived else (other, one)
    before = tree(ours)
    with pytest.raises(SeedwiseError, match='derived from "m"') as refusal:
        seedwise.folder_merge(ours, theirs)
    assert tree(ours) == before
    rename_as_advised(refusal.value, "n")
    seedwise.folder_merge(ours, theirs)
    assert len({model for model, _ in models(ours)}) == 4
