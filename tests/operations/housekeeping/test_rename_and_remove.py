import shutil

import pytest
from support import folders
from support.cli import records
from support.cli import seedwise as command
from support.folders import GOLD, imported, own_set, tree
from support.studies import Maker, answers

import seedwise
from seedwise import SeedwiseError
from seedwise.store.folder import Folder

SAID = answers(GOLD, 0.7, 3)
OTHER_ROWS = own_set().rows[["premise", "hypothesis", "label"]].assign(premise="Another one.")


def seeds(folder):
    frame = seedwise.open(folder).scores(per_seed=True)
    return {key: len(rows) for key, rows in frame.groupby(["model", "on", "recipe"])}


@pytest.mark.parametrize(
    "kind", [{"seeds": [1, 2, 3]}, {"nested": {"start": [0, 0, 1]}, "seeds": [1, 2, 1]}, {}]
)
def test_later_imports_join_the_new_name_and_leave_it_alone_under_the_old(kind, tmp_path):
    for name, model in [("renamed", "typo"), ("direct", "t5")]:
        imported(tmp_path / name, model, SAID, **kind)
    assert not seedwise.folder_rename(tmp_path / "renamed", "typo", "t5").attrs["warnings"]
    for folder in (tmp_path / "renamed", tmp_path / "direct"):
        assert set(imported(folder, "t5", SAID, **kind)["status"]) == {"unchanged"}
        imported(folder, "t5", SAID[::-1], on=OTHER_ROWS, **kind)
        imported(folder, "typo", (SAID + 1) % 3, **kind)
    found, wanted = (
        folders.tables(tmp_path / name, ["scores", "correlations"])
        for name in ("renamed", "direct")
    )
    assert len(set(found["scores"]["recipe"])) == 2
    for table in (*found.values(), *wanted.values()):
        del table["recipe"]  # it hashes the name that the model was first imported under
    assert found == wanted and len(seeds(tmp_path / "renamed")) == 3


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("brt", "x", 'no model "brt". Did you mean "bert"'),
        ("bert", "a@b", "cannot be empty or contain @"),
        ("bert", "dam", 'already has a model called "dam"'),
    ],
)
def test_a_refused_name_changes_nothing(old, new, said, tmp_path):
    before = tree(folder := folders.released(tmp_path))
    with pytest.raises(SeedwiseError, match=said):
        seedwise.folder_rename(folder, old, new)
    assert tree(folder) == before


def test_a_renamed_model_is_done_once_the_study_file_has_its_name(tmp_path):
    copy = shutil.copytree(folders.surface.FORMAT_1, tmp_path / "copy")
    (warning,) = seedwise.folder_rename(copy / "results", "dam", "words").attrs["warnings"]
    assert 'Change "dam" to "words" in the study file' in warning
    study = copy / "study.toml"
    study.write_text(study.read_text().replace('"dam" = {', '"words" = {'))
    runs = seedwise.dry_run(study, copy / "results")
    assert set(runs["state"]) == {"done"} and set(runs["model"]) == {"bert", "words", "wild"}


def test_removing_lists_first_and_then_leaves_the_others_as_they_were(tmp_path):
    before = tree(folder := folders.rich(tmp_path / "study"))
    others = folders.tables(folder, ["scores --model a,hub"])
    (listed,) = records("folder", "remove", folder, "b")
    assert (listed["name"], listed["detail"]) == ("b@own", "5 runs") and tree(folder) == before
    said = command("folder", "remove", folder, "b", "--yes")
    assert "The comparison of a with b is removed" in said.stdout and "study file" in said.stderr
    gone = before.keys() - tree(folder).keys()
    assert sum(len(before[name][0]) for name in gone) == listed["bytes"]
    assert not Folder(folder).catalog().designs

    assert "data:all, which no model uses" in set(
        seedwise.folder_remove(folder, "t5", yes=True)["detail"]
    )
    assert [info.on for info in Folder(folder).catalog().sets] == ["own:test", "hans:test"]
    assert folders.tables(folder, others) == others
    assert seedwise.folder_clean(folder).empty


@pytest.mark.parametrize("stage_has_a_name", [True, False])
def test_a_run_stays_while_another_model_needs_it(stage_has_a_name, tmp_path):
    before = tree(folder := folders.released(tmp_path))
    with Folder(folder).editing() as catalog:
        needed = [r for r in catalog.runs if r.condition.model == "dam" and r.seed == 0]
        for run in needed:
            if stage_has_a_name or run.condition.role == "main":
                same = run.condition.replace(model="same")
                catalog.runs.append(run.model_copy(update={"condition": same}))
    assert "stay for other models" in seedwise.folder_remove(folder, "dam", yes=True)["detail"][0]
    seedwise.folder_clean(folder, yes=True)
    assert {run.condition.role for run in needed} == {"stage", "main"}
    kept = tuple(f"runs/{run.id}/" for run in needed)
    assert {name for name in before if name.startswith(kept)} <= tree(folder).keys()
    assert len(list(folder.glob("runs/*"))) == 11 - 3


def test_cleaning_takes_only_what_is_ours_and_unused(tmp_path):
    folder, rows, unused = folders.released(tmp_path), "fcbe5ee1ded264a3", "0" * 16
    shutil.copytree(folders.surface.FORMAT_1 / "stopped/runs", folder / "runs", dirs_exist_ok=True)
    with Folder(folder).editing() as catalog:
        done = catalog.runs[1]
        catalog.runs.append(done.model_copy(update={"seed": 9, "id": "c3663306c54be6ae"}))
    Maker(folder).set(own_set())
    run = f"runs/{done.id}"
    spare = [f"cache/{unused}-{rows}.npz", f"cache/{unused}/tokenizer.json", "cache/slurm/1/0.json"]
    spare += [f"cache/{unused}-windows-{rows}.npz"]
    spare += [f"{run}/checkpoint.safetensors", f"{run}/.run.json.0a1b2c3d.partial"]
    spare += [f"training/{unused}.parquet", f"training/text/{unused}.parquet"]
    needed = [
        f"{run}/dynamics.parquet",
        f"training/text/{rows}.parquet",
        f"training/{rows}.parquet",
    ]
    needed += [f"{run}/predictions/{unused}.parquet"]  # as a bias model has
    needed += ["cache/mine.bin", "runs/20240101/lock", f"runs/{unused}/events", "sets/mine.parquet"]
    for name in (*spare, *needed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    before, scores = tree(folder), folders.tables(folder, ["scores --old", "status --old"])
    listed = seedwise.folder_clean(folder)
    assert tree(folder) == before and "Add --yes" in listed.attrs["notes"][0]
    assert seedwise.folder_clean(folder, yes=True).equals(listed)

    gone = before.keys() - tree(folder).keys()
    orphans = ("runs/b7065686a92e25af/", "runs/900ac2e1fd74097d/")
    snapshot = next(name for name in gone if name.startswith("sets/"))
    assert gone == {*spare, snapshot, *(name for name in before if name.startswith(orphans))}
    assert listed["bytes"].sum() == sum(len(before[name][0]) for name in gone)
    assert folders.tables(folder, scores) == scores
    (folder / run / "dynamics.parquet").unlink()
    assert list(seedwise.folder_clean(folder)["name"]) == [f"training/text/{rows}.parquet"]


def test_nothing_is_deleted_through_a_link(tmp_path, monkeypatch):
    folder, elsewhere = folders.released(tmp_path), tmp_path / "elsewhere"
    weights = folder / "runs/098a1c8a747e12fe/weights"
    weights.rename(elsewhere)
    weights.symlink_to(elsewhere)
    before = tree(elsewhere)
    with pytest.raises(SeedwiseError, match="outside the study folder"):
        seedwise.folder_clean(folder, yes=True)
    seedwise.folder_remove(folder, "bert", yes=True)
    assert tree(elsewhere) == before and not weights.parent.exists()

    (folder / "runs").rename(tmp_path / "shared")
    (folder / "runs").symlink_to(tmp_path / "shared")
    monkeypatch.setenv("SEEDWISE_ALLOW_PATHS", str(tmp_path))
    shutil.copytree(folder / "runs/955715bcfff18f20", folder / "runs" / ("0" * 16))
    assert seedwise.folder_clean(folder).empty  # that run may be another folder's


@pytest.mark.parametrize("verb", ["rename a b", "remove a", "clean", "merge released", "pack out"])
def test_a_place_that_is_no_study_is_not_made_one(verb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders.released(tmp_path).rename("released")
    name, *arguments = verb.split()
    with pytest.raises(SeedwiseError, match="absent is not a study folder"):
        getattr(seedwise, f"folder_{name}")("absent", *arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["released"]
