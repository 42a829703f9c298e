"""Earlier formats are converted without loss, and a damaged catalog of any format harms nothing."""

import json
import shutil
from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest
from support.folders import tree
from support.surface import FORMAT_1

import seedwise
from seedwise import SeedwiseError
from seedwise.store.folder import Folder

RELEASE = FORMAT_1.parent
OLD_FOLDERS = sorted(p.parent.relative_to(RELEASE).as_posix() for p in RELEASE.rglob("study.json"))
EXPORT = "runs/dcd45570bf41b663/run.json"  # of bert-onnx, in format-2/pairs/results


def read(path):
    return json.loads(path.read_bytes())


def converted(source, target):
    """A copy of an old folder, after a write that changes nothing but the format."""
    with Folder(shutil.copytree(source, target)).editing():
        return target


def flat_entries(study):
    """The changelog's recipe for programs that read the entries of formats 1 and 2."""
    entries = [study["conditions"][entry["condition"]] | entry for entry in study["entries"]]
    return [entry | {"model": study["names"][entry["model"]]} for entry in entries]


@pytest.mark.parametrize("name", OLD_FOLDERS)
def test_every_field_of_an_old_catalog_is_in_the_new_one(name, tmp_path):
    old, folder = read(RELEASE / name / "study.json"), converted(RELEASE / name, tmp_path / "new")
    new = read(folder / "study.json")
    assert old.pop("format") < new["format"] == 3
    assert {file for file, _ in tree(folder).items() ^ tree(RELEASE / name).items()} == {
        "study.json"
    }
    assert Folder(folder).catalog().to_json() == new

    for before, after in zip(old.pop("entries"), flat_entries(new), strict=True):
        source = after.pop("derived_from") or {}
        after["cell"] = after["hash"]
        after["twin_of"] = source["condition"] if source.get("kind") == "long" else None
        assert not after["streams"] or after["streams"].pop("sample") is None
        assert {field: after[field] for field in before} == before
        assert new["names"].get(source.get("model")) == (
            "bert" if before["model"] in ("bert-windows", "bert-onnx") else None
        )
    for design in new["ladders"]:
        for arm in (row[side] for row in design["rows"] for side in "ab"):
            arm["model"] = new["names"][arm["model"]]
    old_sets, new_sets = ([*s["sets"], *s["training"].values()] for s in (old, new))
    for before, after in zip(old_sets, new_sets, strict=True):
        after["notes"] = [note["text"] for note in after["notes"]]
        assert bool(before.pop("citation")) == bool(after["citation"])
        assert {field: after[field] for field in before} == before
    assert list(old.pop("training")) == list(new["training"])
    assert {field: new[field] for field in old if field != "sets"} == {
        field: value for field, value in old.items() if field != "sets"
    }


def test_a_field_that_only_some_imported_seeds_had_is_kept(tmp_path):
    path = shutil.copytree(FORMAT_1 / "results", tmp_path / "old") / "study.json"
    study = read(path)
    study["entries"][-1]["train_file"] = "0123456789abcdef"
    path.write_text(json.dumps(study))
    assert Folder(path.parent).catalog().conditions[-1].train_file == "0123456789abcdef"


@pytest.mark.parametrize("model", ["bert-onnx", "fast"])
@pytest.mark.parametrize(
    "sentence",
    [
        *["/home/private/bert on pairs, seed 0", "a/private/bert, seed 0", r"C:\private\bert"],
        *["the run in /home/private", "bert on /home/private/pairs.csv, seed 0"],
    ],
)
def test_an_old_exports_sentence_carries_no_path_into_a_pack(model, sentence, tmp_path):
    source, folder = RELEASE / "format-2/pairs/results", tmp_path / "old"
    study, record = read(source / "study.json"), read(source / EXPORT)
    study["entries"], study["sets"] = [study["entries"][-1] | {"model": model}], []
    record["source"], record["export"]["source"] = f"the export of {sentence}", sentence
    (folder / EXPORT).parent.mkdir(parents=True)
    (folder / EXPORT).write_text(json.dumps(record))
    (folder / "study.json").write_text(json.dumps(study))
    seedwise.folder_pack(folder, tmp_path / "pack")
    packed = tree(tmp_path / "pack")
    assert EXPORT in packed and not any(b"private" in content for content, _ in packed.values())


@pytest.fixture(params=[1, 2, 3], ids="format {}".format)
def folder(request, tmp_path):
    if request.param == 1:
        return shutil.copytree(FORMAT_1 / "results", tmp_path / "study")
    copy = shutil.copytree if request.param == 2 else converted
    return copy(RELEASE / "format-2/texts/results", tmp_path / "study")


def changed(study, path, value):
    study = deepcopy(study)
    reduce(getitem, path[:-1], study)[path[-1]] = value
    return study


def damaged_texts(study):
    changes = [
        *[(["format"], value) for value in (0, 2.5, "3", None, 1 if study["format"] == 3 else 3)],
        *[([field], value) for field in ("entries", "sets") for value in ({}, "", None, [5])],
        *[(["entries", 0, "run"], value) for value in ("../..", "/", "0123456789abcdef/..", 7, "")],
        (["entries", 0, "seed"], "one"),
        (["entries", 0, "expected"], ["../../study"]),
        (["sets", 0, "snapshot"], "../study"),
        (["training"], []),
        (["ladders"], [{"rows": []}]),
    ]
    if study["format"] == 3:
        changes += [(["names"], value) for value in (None, {}, ["m0"])]
        changes += [(["names", "m0"], value) for value in (None, 5)]
        changes += [(["conditions"], []), (["conditions", "c0", "model"], "m99")]
        changes += [(["entries", 0, "condition"], value) for value in ("c99", None, {})]
        changes += [(["ladders", 0, "rows", 0, "a", "model"], "m99")]
    else:
        changes += [(["entries", 0, "model"], value) for value in (None, 5, ["a"])]
        changes += [(["entries", 0, "recipe"], "../x"), (["entries", 0, "twin_of"], 5)]
    yield from (json.dumps(changed(study, path, value)) for path, value in changes)
    for missing in ("format", "entries", "sets", "training"):
        yield json.dumps({field: study[field] for field in study if field != missing})
    yield from ("", "[]", "null", json.dumps(study)[:-9], "[" * 100_000)


def test_a_damaged_catalog_is_named_and_nothing_is_deleted(folder, tmp_path):
    path, healthy = folder / "study.json", shutil.copytree(folder, tmp_path / "healthy")
    before = tree(folder)
    for text in damaged_texts(read(path)):
        path.write_text(text)
        for command in [
            lambda: seedwise.open(folder),
            lambda: seedwise.folder_clean(folder, yes=True),
            lambda: seedwise.folder_remove(folder, "dam", yes=True),
            lambda: seedwise.folder_rename(folder, "dam", "new"),
            lambda: seedwise.folder_merge(folder, healthy),
            lambda: seedwise.folder_merge(healthy, folder),
            lambda: seedwise.folder_pack(folder, tmp_path / "pack"),
        ]:
            with pytest.raises(
                SeedwiseError, match=r"study.study\.json is damaged\. Restore the file"
            ):
                command()
        assert path.read_text() == text
    assert tree(folder) | {"study.json": before["study.json"]} == tree(healthy) == before


def positions(value, path=()):
    """The path of every value. Of a list, only the last item is visited."""
    keys = (
        list(value)
        if isinstance(value, dict)
        else [-1]
        if isinstance(value, list) and value
        else []
    )
    for key in keys[-1:] if path == ("conditions",) else keys:
        yield (*path, key)
        yield from positions(value[key], (*path, key))


def test_a_wrong_type_anywhere_is_refused_or_loses_no_run(folder):
    study = read(folder / "study.json")
    run_ids = [entry["run"] for entry in study["entries"]]
    for path in positions(study):
        for value in (None, -1, "../x", [[]], {"x": 1}):
            (folder / "study.json").write_text(json.dumps(changed(study, path, value)))
            try:
                catalog = Folder(folder).catalog()
            except SeedwiseError as error:
                assert "study.json" in str(error), (path, value)
            else:
                assert [run["run"] for run in catalog.to_json()["entries"]] == run_ids, path


def test_a_prompted_runs_level_must_be_a_number(tmp_path):
    folder = shutil.copytree(RELEASE / "format-2/prompted/results", tmp_path / "study")
    study = changed(read(folder / "study.json"), ["entries", 0, "factor", "level"], "first")
    (folder / "study.json").write_text(json.dumps(study))
    with pytest.raises(SeedwiseError, match="is damaged"):
        seedwise.open(folder)
