"""A study folder from anyone touches nothing outside itself."""

import json
import os
import shutil

import pytest
from support.data import contents, refusal, write
from support.models import tiny_checkpoint
from support.small_studies import DAM, bert, frames, run, study

import seedwise
from seedwise.labels import THREE_WAY
from seedwise.store import files
from seedwise.store.folder import Folder

PAIR = ("The poet knows the judge.", "The judge knows the poet.")
NEW = frames()["train"].head(9)


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny_bert):
    home = tmp_path_factory.mktemp("outside")
    vectors = write(home / "vectors.txt", "the 0.1 0.2\npoet 0.3 -0.4\n")
    models = {
        "bert": bert(tiny_bert, epochs=1),
        "dam": DAM | {"vectors": str(vectors), "epochs": 1},
    }
    run(spec := study(models, seeds=1), home / "out")
    return home, spec


@pytest.fixture
def results(home, tmp_path):
    return seedwise.open(shutil.copytree(home[0] / "out", tmp_path / "out"))


def run_of(results, model):
    folder = Folder(results.path)
    return folder.run(next(e.id for e in folder.catalog().runs if e.condition.model == model))


def moved_out(path, elsewhere):
    elsewhere.mkdir(exist_ok=True)
    target = shutil.move(path, elsewhere / path.name)
    path.symlink_to(target)
    return target


@pytest.mark.parametrize(
    "linked",
    [
        *["log.txt", "cache", "cache/checked", "study.json", "sets", "training", "runs", "RUN"],
        *["RUN/predictions", "RUN/run.json", "RUN/weights", "RUN/weights/config.json"],
    ],
)
def test_no_command_that_writes_follows_a_link_out(linked, results, home, tmp_path):
    path = results.path / linked.replace("RUN", f"runs/{run_of(results, 'bert').path.name}")
    target = moved_out(path, tmp_path / "elsewhere")
    if target.is_dir():
        write(target / "0123456789abcdef.parquet", "someone's own table")
    before = contents(tmp_path / "elsewhere")
    for message in (refusal(results.evaluate, NEW), refusal(run, home[1], results.path)):
        assert f"{path} is a link to {target}" in message and "SEEDWISE_ALLOW_PATHS" in message
    assert contents(tmp_path / "elsewhere") == before


def test_a_link_among_the_weights_is_not_shipped_and_tables_still_open(results, tmp_path):
    secret = write(tmp_path / "secret.txt", "a password")
    (run_of(results, "bert").weights / "notes.txt").symlink_to(secret)
    assert "is a link to" in refusal(results.export, tmp_path / "shipped", model="bert")
    assert "is a link to" in refusal(results.predict, PAIR, model="bert")
    assert not (tmp_path / "shipped").exists() and len(results.scores()) == 4


def test_tables_and_imports_do_not_go_through_a_link_either(results, tmp_path):
    moved_out(run_of(results, "dam").path / "predictions", tmp_path / "elsewhere")
    assert "is a link to" in refusal(results.scores)
    answers = ["neutral"] * 9
    assert "is a link to" in refusal(results.import_predictions, answers, model="m", on=NEW)


def test_a_link_behind_a_link_that_stays_inside_is_found(results, tmp_path):
    inner = moved_out(results.path / "cache", results.path / "mine")
    (inner / "slurm").symlink_to(tmp_path)
    (inner / "loop").symlink_to(inner)
    assert "slurm is a link to" in refusal(results.evaluate, NEW)


def test_a_folder_that_is_itself_a_link_or_holds_other_tools_links_opens(results, tmp_path):
    (tmp_path / "latest").symlink_to(results.path)
    (results.path / "runs" / "tensorboard").symlink_to(tmp_path)
    assert len(seedwise.open(tmp_path / "latest").scores()) == 4


def test_weights_and_cache_on_another_disk_work_once_allowed(results, tmp_path, monkeypatch):
    weights = moved_out(run_of(results, "bert").weights, tmp_path / "disk")
    moved_out(results.path / "cache", tmp_path / "disk")
    monkeypatch.setenv("SEEDWISE_ALLOW_PATHS", os.pathsep.join(["nowhere", str(tmp_path / "disk")]))
    assert len(results.evaluate(NEW, progress=False)) == 2
    shipped = results.export(tmp_path / "shipped", model="bert") / "model.safetensors"
    assert not shipped.is_symlink()
    assert shipped.read_bytes() == (weights / "model.safetensors").read_bytes()
    files.remove(run_of(results, "bert").weights)
    assert (weights / "model.safetensors").is_file()


def test_a_stored_path_is_followed_only_if_the_user_named_it(results, home, tmp_path, monkeypatch):
    expected = results.predict(PAIR, model="dam")
    monkeypatch.setenv("SEEDWISE_CACHE", str(tmp_path / "someone-else"))
    assert f"names {home[0] / 'vectors.txt'}, outside" in refusal(
        results.predict, PAIR, model="dam"
    )
    with monkeypatch.context() as patch:
        patch.setenv("SEEDWISE_ALLOW_PATHS", str(home[0]))
        assert results.predict(PAIR, model="dam").equals(expected)
    with monkeypatch.context() as patch:
        patch.chdir(home[0])
        assert results.predict(PAIR, model="dam").equals(expected)
    run(home[1], results.path)
    assert results.predict(PAIR, model="dam").equals(expected)


def test_vectors_that_name_a_pipe_are_refused_and_not_waited_for(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    dam = run_of(results, "dam")
    path = dam.weights / "vocabulary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"vectors": str(tmp_path / "pipe")}))
    dam.commit(dam.record().model_copy(update={"weights": files.checksums(dam.weights)}))
    assert "not a file or folder" in refusal(results.predict, PAIR, model="dam")


def test_someone_elses_folder_cannot_ship_a_checkpoint_of_ours(tmp_path, monkeypatch):
    private = tiny_checkpoint(tmp_path / "private", labels=THREE_WAY)
    theirs = seedwise.Study(tmp_path / "theirs")
    theirs.evaluate(NEW, checkpoint=private, progress=False)
    monkeypatch.setenv("SEEDWISE_CACHE", str(tmp_path / "never-named-it"))
    assert f"names {private}, outside" in refusal(theirs.export, tmp_path / "shipped")
    assert not (tmp_path / "shipped").exists()


def test_a_users_own_table_among_the_predictions_is_left_alone(results):
    own = write(run_of(results, "dam").path / "predictions" / "notes.parquet", "mine")
    results.evaluate(NEW, model="dam", progress=False)
    assert own.read_text() == "mine"
