"""Beside other commands, and after kills."""

import os
import shutil
import signal
import threading
from contextlib import nullcontext, suppress
from itertools import count

import pytest
from support import folders
from support.clusters import TinyStudy, until
from support.folders import GOLD, imported, keeping, tree
from support.killing import killer
from support.models import tiny_checkpoint
from support.small_studies import DAM, bert, run, study, written
from support.studies import answers

import seedwise
from seedwise import SeedwiseError
from seedwise.operations.housekeeping import result_files
from seedwise.operations.housekeeping.change import exclusive_access
from seedwise.store import usage
from seedwise.store.folder import Folder


def assert_refused(folder, other, said):
    before = (folder / "study.json").read_bytes()
    for ask in [
        lambda: seedwise.folder_rename(folder, "dam", "x"),
        lambda: seedwise.folder_remove(folder, "dam", yes=True),
        lambda: seedwise.folder_merge(folder, other),
        lambda: seedwise.folder_clean(folder, yes=True),
    ]:
        with pytest.raises(SeedwiseError, match=f"Nothing was changed, since {said}"):
            ask()
    assert (folder / "study.json").read_bytes() == before


@pytest.mark.parametrize("holder", ["a command", "a new folder's command", "a worker"])
def test_whatever_works_in_a_folder_keeps_it_from_being_changed(holder, tmp_path):
    other, folder = folders.released(tmp_path), Folder(tmp_path / "ours")
    if holder != "a new folder's command":
        shutil.copytree(other, folder.path)
    with folder.run("098a1c8a747e12fe").claimed() if holder == "a worker" else folder.working():
        with folder.editing():
            pass
        assert_refused(folder.path, other, "a study is running")
    seedwise.folder_merge(folder.path, other)
    assert not list(folder.path.glob(".*"))


def test_a_command_that_starts_meanwhile_waits(tmp_path):
    path, started = folders.released(tmp_path), threading.Event()

    def work():
        with Folder(path).working():
            started.set()

    with exclusive_access(Folder(path)):
        (thread := threading.Thread(target=work)).start()
        assert not started.wait(0.3)
    thread.join()
    assert started.is_set()


@pytest.mark.parametrize("verb", ["pack", "merge"])
def test_a_folder_that_loses_runs_while_it_is_read_is_not_copied(verb, tmp_path, monkeypatch):
    source, target = folders.released(tmp_path), tmp_path / "target"
    if verb == "merge":
        keeping(shutil.copytree(source, target), lambda run: run.condition.model == "wild")
    before, run_files = tree(target), result_files.run_files

    def meanwhile(run):
        monkeypatch.undo()
        seedwise.folder_remove(source, "other", yes=True)
        return run_files(run)

    monkeypatch.setattr(result_files, "run_files", meanwhile)
    with pytest.raises(SeedwiseError, match="removed while this command"):
        seedwise.folder_merge(target, source) if before else seedwise.folder_pack(source, target)
    assert tree(target) == before and target.exists() == bool(before)


def test_the_next_import_meets_nothing_of_a_removal_that_was_cut_short(tmp_path, monkeypatch):
    imported(tmp_path, "t5", answers(GOLD, 0.7, 1), seeds=[1])
    with monkeypatch.context() as patch:
        patch.setattr(usage, "apply_journal", lambda *_: None)
        seedwise.folder_remove(tmp_path, "t5", yes=True)
    assert list(tmp_path.glob("runs/*"))
    assert imported(tmp_path, "x", answers(GOLD, 0.2, 1))["status"][0] == "added"
    imported(
        tmp_path,
        "t5",
        [[0] * 30],
        on=folders.own_set().rows.head(30).assign(premise="New."),
        seeds=[1],
    )
    assert list(seedwise.open(tmp_path).scores(model="t5")["examples"]) == [30]


@pytest.fixture(scope="module")
def kill():
    with killer() as kill:
        yield kill


def scores(folder):
    if not (folder / "study.json").exists():
        return None
    frame = seedwise.open(folder).scores(per_seed=True)
    return frame.reindex(columns=["model", "on", "seed", "accuracy"]).to_json()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("verb", ["rename", "remove", "merge", "clean", "pack"])
@pytest.mark.parametrize(
    "stride", [pytest.param(4, marks=pytest.mark.long), pytest.param(1, marks=pytest.mark.slow)]
)
def test_after_a_kill_at_any_point_it_is_done_or_not_and_can_be_repeated(
    verb, stride, kill, tmp_path
):
    source = folders.released(tmp_path)
    keeping(source, lambda run: run.condition.model == "other" or run.id == "098a1c8a747e12fe")
    start, work = shutil.copytree(source, tmp_path / "start"), tmp_path / "work"
    if verb in ("merge", "clean"):
        with Folder(start).editing() as catalog:
            catalog.runs = catalog.runs[-1:]
    if verb == "merge":
        seedwise.folder_clean(start, yes=True)
    arguments, keywords = {
        "rename": ([work, "other", "t5"], {}),
        "remove": ([work, "bert"], {"yes": True}),
        "merge": ([work, source], {}),
        "clean": ([work], {"yes": True}),
        "pack": ([source, work], {"text": False}),
    }[verb]

    def afresh():
        shutil.rmtree(work, ignore_errors=True)
        return work if verb == "pack" else shutil.copytree(start, work)

    def perform():
        getattr(seedwise, f"folder_{verb}")(*arguments, **keywords)

    before = scores(afresh())
    perform()
    after, wanted = scores(work), tree(work)
    for point in count(0, 1 if verb == "rename" else stride):  # a rename writes only one file
        afresh()
        if not kill(point, f"folder_{verb}", *arguments, **keywords):
            break
        found = scores(work)
        assert found in (before, after), point
        is_over = found == after and (verb == "pack" or tree(work) == wanted)  # and so refused
        with suppress(SeedwiseError) if is_over else nullcontext():
            perform()
        assert wanted.items() <= tree(work).items(), point
        if tree(work) != wanted:
            assert list(seedwise.folder_clean(work, yes=True)["name"]) == ["scratch files"]
        assert tree(work) == wanted, point
    assert point > (5 if verb == "rename" else 10) and tree(work) == wanted


@pytest.mark.long
def test_beside_a_real_study_only_packing_works_and_a_killed_one_is_no_obstacle(tmp_path):
    tiny = TinyStudy(tmp_path / "study", seeds=1)
    tiny.hold()
    try:
        command = tiny.start("local")
        (worker,) = tiny.training(1)
        assert (
            "in progress" in seedwise.folder_pack(tiny.out, tmp_path / "pack").attrs["warnings"][0]
        )
        assert_refused(tiny.out, tmp_path / "pack", "a study is running")
        os.kill(command.process.pid, signal.SIGSTOP)
        os.kill(worker, signal.SIGKILL)  # which leaves the command alone
        until(lambda: tiny.states() == ["waiting"])
        assert_refused(tiny.out, tmp_path / "pack", "a study is running")
    finally:
        tiny.close()
    assert "cache" in set(seedwise.folder_clean(tiny.out, yes=True)["name"])
    assert not list(tiny.out.glob(".*")) and not list(tiny.out.glob("cache/*"))


@pytest.mark.long
def test_two_authors_train_seeds_of_one_study_and_go_on_with_them(tmp_path):
    model = bert(tiny_checkpoint(tmp_path / "start"), epochs=1)
    spec = study({"m": model, "dam": DAM | {"epochs": 1}}, seeds=1)
    ours, theirs = (
        run(spec, tmp_path / "ours", models="m"),
        run(spec, tmp_path / "theirs", seeds=[1]),
    )
    theirs.evaluate("challenge", model="m", long="windows", progress=False)
    theirs.export(tmp_path / "shipped", model="m", as_="onnx", on="challenge")
    seedwise.folder_merge(ours.path, theirs.path)
    before = folders.tables(ours.path, ["scores --per-seed", "compare m m-windows"])

    renamed = seedwise.folder_rename(ours.path, "m", "mini")
    assert list(renamed["new"]) == ["mini", "mini-windows", "mini-onnx"]
    with pytest.raises(SeedwiseError, match="named after that model"):
        seedwise.folder_rename(ours.path, "mini-windows", "x")
    (export,) = [c for c in Folder(ours.path).catalog().conditions if c.model == "mini-onnx"]
    assert export.source_run_name == "mini on pairs, seed 1"
    seedwise.folder_clean(ours.path, yes=True)
    records = written(ours.path)
    run(spec | {"models": {"mini": model}}, ours.path)
    assert written(ours.path) == records
    assert folders.tables(ours.path, before, {"m-windows": "mini-windows", "m": "mini"}) == before
    new = [("A dog runs.", "An animal moves.")]
    assert ours.predict(new, model="mini", seed=1).equals(theirs.predict(new, model="m", seed=1))

    assert "mini-onnx" in seedwise.folder_remove(ours.path, "mini", yes=True).attrs["notes"][1]
    assert set(ours.status(old=True)["model"]) == {"dam", "mini-onnx"}
