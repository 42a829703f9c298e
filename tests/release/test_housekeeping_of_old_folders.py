"""`seedwise folder` on folders of formats 1 and 2, and kills during the first write in format 3."""

import json
import os
import shutil
from contextlib import suppress
from itertools import count

import pytest
from support.folders import keeping, tables, tree
from support.killing import killer
from support.surface import FORMAT_1

import seedwise
from seedwise import SeedwiseError
from seedwise.store.folder import Folder

SCORES = "scores --per-seed --old"
# For each folder: a model with derived models or a [settle], and tables that depend on it.
CASES = {
    "format-1/results": ("dam", [SCORES, "trials", "variance"]),
    "format-2/pairs/results": ("bert", [SCORES, "compare bert bert-windows"]),
    "format-2/texts/results": ("dam", [SCORES, "compare dam majority"]),
    "format-2/prompted/results": ("served-shots", [SCORES]),
}


def copy_of(name, target):
    return shutil.copytree(FORMAT_1.parent / name, target)


def stored_format(folder):
    return json.loads((folder / "study.json").read_bytes())["format"]


def models(folder):
    return {condition.model for condition in Folder(folder).catalog().conditions}


def sorted_rows(by_command):
    return {
        c: sorted(map(repr, zip(*table.values(), strict=True))) for c, table in by_command.items()
    }


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    folder = copy_of(request.param, tmp_path_factory.mktemp("old") / "results")
    model, commands = CASES[request.param]
    return folder, model, tables(folder, commands)


def test_renaming_changes_only_the_names_in_the_catalog(case, tmp_path):
    old, model, before = case
    folder = shutil.copytree(old, tmp_path / "results")
    renamed = seedwise.folder_rename(folder, model, "renamed")
    assert set(renamed["old"]) == {name for name in models(old) if name.startswith(model)}
    names = dict(zip(renamed["old"], renamed["new"], strict=True))
    assert tables(folder, before, names) == before
    assert {name for name, _ in tree(folder).items() ^ tree(old).items()} == {"study.json"}
    seedwise.folder_rename(folder, "renamed", model)
    assert Folder(folder).catalog().to_json() == Folder(old).catalog().to_json()


def test_a_removed_model_comes_back_by_merging_the_old_folder(case, tmp_path):
    old, model, before = case
    folder, untouched = shutil.copytree(old, tmp_path / "results"), tree(old, times=True)
    seedwise.folder_remove(folder, model, yes=True)
    assert models(folder) == models(old) - {model, f"{model}-windows"}
    assert not Folder(folder).catalog().designs and tree(folder).keys() < untouched.keys()
    assert stored_format(folder) == 3
    seedwise.folder_merge(folder, old)
    assert sorted_rows(tables(folder, before)) == sorted_rows(before)
    assert tree(folder).keys() == untouched.keys() and tree(old, times=True) == untouched


def test_a_new_folder_merges_into_an_old_one(case, tmp_path):
    old, model, before = case
    folder, new = (shutil.copytree(old, tmp_path / name) for name in ("results", "new"))
    keeping(new, lambda run: run.condition.model.startswith(model))
    study = json.loads((folder / "study.json").read_bytes())
    study["entries"] = [e for e in study["entries"] if not e["model"].startswith(model)]
    (folder / "study.json").write_text(json.dumps(study))
    for run_id in {run.id for run in Folder(new).catalog().runs}:
        shutil.rmtree(folder / "runs" / run_id)
    untouched = tree(new, times=True)
    seedwise.folder_merge(folder, new)
    assert sorted_rows(tables(folder, before)) == sorted_rows(before)
    assert tree(new, times=True) == untouched and stored_format(folder) == 3


def test_a_pack_has_the_same_tables_and_derived_models(case, tmp_path):
    old, _, before = case
    untouched = tree(old, times=True)
    seedwise.folder_pack(old, pack := tmp_path / "pack")
    assert tables(pack, before) == before and tree(old, times=True) == untouched
    assert Folder(pack).catalog().conditions == Folder(old).catalog().conditions


@pytest.fixture(scope="module")
def kill():
    with killer() as kill:
        yield kill


def run_files(folder):
    return {name: content for name, content in tree(folder).items() if name.startswith("runs/")}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("name", "verb"),
    [
        ("format-1", "folder_rename"),
        ("format-2/pairs", "folder_rename"),
        pytest.param("format-1", "folder_merge", marks=pytest.mark.long),
        pytest.param("format-1", "import_predictions", marks=pytest.mark.long),
        pytest.param("format-2/pairs", "folder_remove", marks=pytest.mark.slow),
        pytest.param("format-2/texts", "run", marks=pytest.mark.slow),
    ],
)
def test_a_kill_at_any_step_of_the_first_write_loses_nothing(name, verb, kill, tmp_path):
    home = copy_of(name, tmp_path / "home")
    old, work, other = home / "results", tmp_path / "work", tmp_path / "other"
    rows = FORMAT_1 / "pairs-test.csv"
    (answers := tmp_path / "answers.txt").write_text(
        "neutral\n" * (rows.read_text().count("\n") - 1)
    )
    options = {"model": "new", "on": str(rows), "seeds": [1]}
    if verb == "folder_merge":
        seedwise.import_predictions(other, answers, **options)
    arguments, keywords = {
        "folder_rename": ([work, "bert", "renamed"], {}),
        "folder_remove": ([work, "bert"], {"yes": True}),
        "folder_merge": ([work, other], {}),
        "import_predictions": ([work, answers], options),
        "run": ([home / "study.toml", work], {"progress": False, "report": False}),
    }[verb]

    def start_again():
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(old, work)

    start_again()
    getattr(seedwise, verb)(*arguments, **keywords)
    before, after = (Folder(folder).catalog().to_json() for folder in (old, work))
    every, remaining = run_files(old), run_files(work)
    kept = {name: content for name, content in every.items() if name in remaining}
    formats = set()
    for step in count():
        start_again()
        if not kill(step, verb, *arguments, **keywords):
            break
        formats.add(stored_format(work))
        catalog = Folder(work).catalog().to_json()
        assert catalog in (before, after), step
        assert (every if catalog == before else kept).items() <= run_files(work).items(), step
        with suppress(*[SeedwiseError] if catalog == after else []):  # the model may be gone
            getattr(seedwise, verb)(*arguments, **keywords)
        assert Folder(work).catalog().to_json() == after, step
    assert step > 5 and stored_format(old) in formats and stored_format(work) == 3
