"""Real processes are killed, starved of disk and run twice over. No result may change."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from support.cli import COMMAND
from support.cli import seedwise as command
from support.models import tiny_checkpoint
from support.small_studies import DAM, answers, bert, run, study, write_study, written

import seedwise
from seedwise import SeedwiseError
from seedwise.executors.worker_process import started_early
from seedwise.jobs import resources
from seedwise.store.folder import Folder

LONG = {"epochs": 12, "keep_best": True}


@pytest.fixture(scope="module")
def file(tiny_bert, tmp_path_factory):
    models = {"bert": bert(tiny_bert, **LONG), "dam": DAM | LONG}
    spec = study(models, compute={"checkpoint_minutes": 0.002})
    return write_study(tmp_path_factory.mktemp("study"), spec)


@pytest.fixture(scope="module")
def undisturbed(file, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    return run(file, out, settings={"checkpoint_minutes": 10}).path


def as_at_a_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs inherit it ignored


@contextmanager
def started(file, out, *flags, as_fork=True):
    """A fork starts sooner, but would get a catchable signal to its group twice."""
    apart = {"process_group": 0} if as_fork else {"start_new_session": True}
    with (out.parent / f"{out.name}.log").open("a") as log:
        arguments = [*COMMAND, "run", file, "--out", out, "--no-report", *flags]
        process = subprocess.Popen(
            arguments, stdout=log, stderr=log, preexec_fn=as_at_a_terminal, **apart
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(process, condition, pause=0.005):
    """False if the process ends first."""
    deadline = time.monotonic() + 240
    while not condition():
        if process.poll() is not None:
            return False
        assert time.monotonic() < deadline
        time.sleep(pause)
    return True


def appears(out, pattern):
    """A condition: a matching file that was not there when this was called."""

    def found():
        with suppress(FileNotFoundError):
            return {(path, path.stat().st_mtime_ns) for path in out.glob(pattern)}
        return set()

    before = found()
    return lambda: found() - before


def curves(out):
    return {path.parent.name: path.read_bytes() for path in out.glob("runs/*/curve.parquet")}


def assert_finishes_undisturbed(file, out, undisturbed, **options):
    assert not run(file, out, **options).problems
    assert answers(out) == answers(undisturbed)
    assert curves(out) == curves(undisturbed)
    assert not [*out.glob("runs/**/*.partial"), *out.glob("runs/*/checkpoint*")]


MOMENTS = {
    "any time": "runs/*/checkpoint.safetensors",
    "writing a checkpoint": "runs/*/.checkpoint*.partial",
    "writing weights": "runs/*/.weights*.partial",
    "writing predictions": "runs/*/predictions/.*.partial",
}


@pytest.mark.parametrize(
    "kills", [pytest.param(4, marks=pytest.mark.long), pytest.param(20, marks=pytest.mark.slow)]
)
def test_kills_at_any_moment_change_no_bit(kills, file, undisturbed, tmp_path):
    out, draw, seeds = tmp_path / "out", random.Random(0), 2
    if kills > 4:  # enough runs that there is still work to interrupt
        seeds = 10
        undisturbed = run(file, tmp_path / "whole", seeds=seeds).path
    for kill in range(kills):
        moment = list(MOMENTS)[kill % len(MOMENTS)]
        condition = appears(out, MOMENTS[moment])
        model = draw.choice(["bert", "dam"]) if kills > 4 else ["bert", "dam"][kill % 2]
        with started(file, out, "--seeds", str(seeds), "--model", model) as process:
            assert wait_for(process, condition, pause=0.0005), f"the study ended before kill {kill}"
            time.sleep(draw.uniform(0, 0.2) if moment == "any time" else 0)
        assert not {"failed", "diverged"} & set(seedwise.open(out).status()["state"])
    assert_finishes_undisturbed(file, out, undisturbed, seeds=seeds)
    assert "resumed from a checkpoint" in (out / "log.txt").read_text()


@pytest.mark.long
def test_every_family_gives_the_same_bits_alone_beside_others_and_after_a_kill(tmp_path):
    kinds = ["distilbert", "electra", "deberta-v2", "modernbert"]
    models = {kind: bert(tiny_checkpoint(tmp_path / kind, kind), epochs=6) for kind in kinds}
    models["esim"] = DAM | {"architecture": "esim", "epochs": 6}
    file = write_study(tmp_path, study(models, seeds=1, compute={"checkpoint_minutes": 0.002}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONHASHSEED", "1")  # the forks below all share another hash seed
        alone, out = run(file, tmp_path / "alone", settings={"side_by_side": 1}), tmp_path / "out"
    assert "plain" not in set(alone.status()["path"])
    for model in models:
        condition = appears(out, MOMENTS["any time"])
        with started(file, out, "--model", model) as process:
            assert wait_for(process, condition)
    assert_finishes_undisturbed(file, out, alone.path, settings={"side_by_side": 3})
    assert (out / "log.txt").read_text().count("resumed from a checkpoint") == len(models)


@pytest.mark.long
def test_a_run_that_began_on_the_plain_path_ends_there(file, tmp_path):
    """As a DeBERTa does that was begun before it had a path of its own."""
    out, cut = tmp_path / "out", {"models": ["bert"], "seeds": 1}
    plain = run(file, tmp_path / "plain", settings={"engine": "plain"}, **cut)
    with started(file, out, "--model", "bert", "--seeds", "1", "--set", "engine=plain") as process:
        assert wait_for(process, appears(out, MOMENTS["any time"]))
    assert_finishes_undisturbed(file, out, plain.path, **cut)
    assert "resumed from a checkpoint" in (out / "log.txt").read_text()


@pytest.mark.long
@pytest.mark.parametrize(("seeds", "at_once"), [(3, 3), (4, 2)])
def test_a_run_that_would_train_last_and_alone_takes_turns(seeds, at_once, tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 2)
    most, processes = [], []

    def refresh(_, jobs):
        most.append(len(jobs))
        processes.append(len(set(psutil.Process().children()) - before))

    before = set(psutil.Process().children())
    monkeypatch.setattr("seedwise.executors.progress.Monitor.refresh", refresh)
    assert not run(study(seeds=seeds, compute={"device": "cpu"}), tmp_path).problems
    assert max(most) == max(processes) == at_once


@pytest.mark.parametrize(("cores", "jobs", "workers"), [(2, 6, 2), (2, 5, 3), (1, 5, 1), (8, 2, 2)])
def test_only_workers_that_will_get_a_job_start_early(cores, jobs, workers, monkeypatch):
    monkeypatch.setattr("seedwise.jobs.resources.cores", lambda: cores)
    with started_early(jobs) as early:
        assert len(early) == workers


def test_a_worker_that_was_started_early_ends_with_a_refused_command(tmp_path):
    start = tiny_checkpoint(tmp_path / "nli", labels=["entailment", "neutral", "contradiction"])
    pairs, before = study()["data"]["pairs"]["test"], psutil.Process().children()
    with pytest.raises(SeedwiseError, match="no room for both"):
        seedwise.Study(tmp_path / "out").evaluate(pairs, checkpoint=start, max_length=4)
    assert psutil.Process().children() == before


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_leaves_a_checkpoint_to_go_on_from(number, file, undisturbed, tmp_path):
    out = tmp_path / "out"

    def is_training():
        steps = [Folder(out).run(path.name).progress() for path in out.glob("runs/*")]
        time.sleep(0.02)
        return any(progress and progress.doing == "training" for progress in steps)

    with started(file, out, "--set", "checkpoint_minutes=10", as_fork=False) as process:
        assert wait_for(process, is_training)
        # A terminal signals the whole group; `kill` only the command itself.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert process.wait(60) == 128 + number
    assert "Traceback" not in (tmp_path / "out.log").read_text()
    assert "interrupted" in set(seedwise.open(out).status()["state"])

    if number == signal.SIGTERM:  # and a checkpoint with one wrong bit is not trusted
        checkpoint = next(out.glob("runs/*/checkpoint.safetensors"))
        flip(checkpoint, -100)
    assert_finishes_undisturbed(file, out, undisturbed)
    said = "resumed from" if number == signal.SIGINT else f"{checkpoint} is damaged"
    assert said in (out / "log.txt").read_text()


@pytest.mark.long
def test_a_dead_workers_run_is_taken_up_by_the_same_command(file, undisturbed, tmp_path):
    out = tmp_path / "out"
    with started(file, out, as_fork=False) as process:
        assert wait_for(process, appears(out, MOMENTS["any time"]))
        progress = seedwise.open(out).status()
        for worker in psutil.Process(process.pid).children():
            worker.kill()
        assert process.wait(240) == 0
    assert "running" in set(progress["state"])
    assert answers(out) == answers(undisturbed)


@pytest.mark.long
def test_two_commands_on_one_folder_train_each_run_once(file, undisturbed, tmp_path):
    (tmp_path / "counted.py").write_text(
        "import os, torch\n"
        "def loss(logits, labels, columns):\n"
        f"    with open({str(tmp_path / 'steps')!r}, 'a') as file: file.write('.')\n"
        "    return torch.nn.functional.cross_entropy(logits, labels)\n"
    )
    out, flags = tmp_path / "out", ["--set", f"loss={tmp_path / 'counted.py'}:loss"]
    with started(file, out, *flags) as one, started(file, out, *flags) as other:
        assert (one.wait(240), other.wait(240)) == (0, 0), (tmp_path / "out.log").read_text()
    status = seedwise.open(out).status()
    assert list(status["state"]) == ["done"] * 4
    assert len((tmp_path / "steps").read_text()) == status["steps"].sum()
    if set(status["path"]) == set(seedwise.open(undisturbed).status()["path"]):
        assert answers(out) == answers(undisturbed)


@pytest.mark.long
def test_running_out_of_memory_lowers_the_number_at_a_time_and_not_the_recipe(tmp_path):
    (tmp_path / "greedy.py").write_text(
        "import fcntl, time, torch\n"
        f"room = open({str(tmp_path / 'room')!r}, 'w')\n"
        "steps = []\n"
        "def loss(logits, labels, columns):\n"
        "    try:\n"
        "        fcntl.flock(room, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "    except OSError:\n"
        "        torch.empty(2**50)\n"
        "    steps.append(time.sleep(0.1))\n"
        "    if len(steps) == 26: room.close()\n"
        "    return torch.nn.functional.cross_entropy(logits, labels)\n"
        "def hopeless(logits, labels, columns):\n"
        "    torch.empty(2**50)\n"
    )
    models = {name: DAM | {"loss": f"greedy.py:{name}"} for name in ("loss", "hopeless")}
    file = write_study(tmp_path, study(models, compute={"side_by_side": 2, "device": "cpu"}))
    result = run(file, tmp_path / "out")
    assert list(result.status()["state"]) == ["done", "done", "failed", "failed"]
    assert "now go 1 at a time" in (tmp_path / "out/log.txt").read_text()
    assert "double gradient_accumulation" in result.problems[0]


@pytest.mark.long
def test_a_full_disk_is_named_and_loses_nothing(file, undisturbed, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=700k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        done = command("run", file, "--out", disk / "out", "--no-report", status=1)
        assert f"Cannot write {disk}" in done.stderr and "the disk is full" in done.stderr
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        assert_finishes_undisturbed(file, disk / "out", undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 0x10
    path.write_bytes(content)


@pytest.mark.long
def test_damaged_files_are_named_and_redone(file, undisturbed, tmp_path, caplog):
    out = shutil.copytree(undisturbed, tmp_path / "out")
    store = Folder(out)
    entries = store.catalog().runs
    cut, flipped = (store.run(e.id).predictions_file(e.condition.held_out) for e in entries[:2])
    cut.write_bytes(cut.read_bytes()[:300])
    flip(flipped, 900)
    (store.run(entries[2].id).path / "run.json").write_text('{"state": "do')
    for cached in out.glob("cache/*.npz"):
        flip(cached, 200)
    with pytest.raises(SeedwiseError, match=f"{cut} is damaged"):
        seedwise.open(out).predictions(model="bert")
    before = written(out)
    assert_finishes_undisturbed(file, out, undisturbed)
    assert all(str(path) in caplog.text for path in (cut, flipped))
    assert len(before.items() - written(out).items()) == 1  # the others needed only scoring

    weights = store.run(entries[0].id).weights / "model.safetensors"
    flip(weights, -100)
    with pytest.raises(SeedwiseError, match=f"{weights} is damaged"):
        seedwise.open(out).predict(("a", "b"), model="bert")
