"""Times whole `seedwise run` commands, beside the scripts that people would write instead."""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import PEERS, Task
from measuring import GPU, HERE, USUAL_PEER, compare, measure, row, spread, table, timed, way

import seedwise
from seedwise.data.library import Library
from seedwise.jobs import resources
from seedwise.models.hub import checkpoints
from seedwise.spec.load import read_study

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_SIZES, SMALL_SEEDS = [100, 300, 900], 20


def learning(model: str) -> None:
    """Not a timing: whether a path learns what Trainer does."""
    recipe, rows = {"pretrained": model, "steps": 420 if GPU else 60}, None if GPU else 1500
    study = {"seeds": 3, "train": ["sick"], "evaluate": ["sick:test"], "evaluate_rows": rows}
    with tempfile.TemporaryDirectory() as scratch:
        compute = {"threads": torch.get_num_threads(), "side_by_side": 1}
        given = study | {"models": {"model": recipe}, "compute": compute}
        done = seedwise.run(given, out=f"{scratch}/out", report=False, progress=False)
        scores = done.scores(on="sick:test", per_seed=True)
        ways = {f"seedwise ({done.status()['path'].iloc[0]})": list(scores["accuracy"])}
    task = Task("study", recipe, "sick", ["sick:test"], rows, seeds=3, variant=USUAL_PEER)
    ways[PEERS[USUAL_PEER]] = measure("peers", task)["accuracies"]
    title = f"{Path(model).name}: {recipe['steps']} steps on SICK, {rows or 'all'} test rows"
    table(title, "Way", "Accuracy, % ± sd", "Seeds")
    for name, found in ways.items():
        row(name, spread(found), ", ".join(f"{100 * each:.1f}" for each in found))


def _around_peer(
    task: Task, *commands: Callable[[int], list[str]]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Time our commands before and after the peer's long task, and return their mean times.

    A shared machine's speed drifts. Each command is given its turn, to name a new folder.
    """
    before = [timed(command(0)) for command in commands]
    peer = measure("peers", task)
    after = [timed(command(1)) for command in commands]
    pairs = list(zip(before, after, strict=True))
    turns = "; ".join(f"{a['wall_s']:.1f} and {b['wall_s']:.1f}" for a, b in pairs)
    print(f"\nseedwise's seconds before and after Trainer: {turns}")
    return [a | {"wall_s": (a["wall_s"] + b["wall_s"]) / 2} for a, b in pairs], peer


def quickstart(rounds: int, scratch: str) -> None:
    spec = read_study("quickstart").spec
    recipe = spec.models["tiny"].given
    command = [sys.executable, "-m", "seedwise", "run", "quickstart", "--model=tiny", "--out"]
    task = Task("study", recipe, "sick", spec.evaluate, seeds=5, variant=USUAL_PEER)
    (training, whole), peer = _around_peer(
        task,
        lambda turn: [*command, f"{scratch}/a{turn}", "--on", "sick:validation", "--no-report"],
        lambda turn: [*command, f"{scratch}/b{turn}"],
    )
    study = seedwise.open(f"{scratch}/b0")
    accuracies = study.scores(on="sick", per_seed=True)["accuracy"]

    title = f"Five seeds of {recipe['pretrained']} on SICK"
    table(title, "Way", "Training, s", "Whole study, s", "Peak MB", "SICK test, % ± sd")
    for name, seconds, found, scores in (
        ("seedwise", training["wall_s"], whole, list(accuracies)),
        (PEERS[USUAL_PEER], peer["training_s"], peer, peer["accuracies"]),
    ):
        row(name, f"{seconds:.0f}", f"{found['wall_s']:.0f}", f"{found['mb']:,.0f}", spread(scores))
    ratios = peer["training_s"] / training["wall_s"], peer["wall_s"] / whole["wall_s"]
    row("Trainer ÷ seedwise", *(f"{ratio:.2f}" for ratio in ratios), "", "")
    if not GPU:
        _quickstart_scoring(study.export(f"{scratch}/export"), spec.evaluate, rounds)


def _quickstart_scoring(checkpoint: Path, sets: list[str], rounds: int) -> None:
    task = Task("score", {"pretrained": str(checkpoint)}, evaluate=sets)
    exported = replace(task, work="onnx", variant=f"{checkpoint}.onnx")
    exported.batch_size = 32  # the fastest of 16, 32, 64 and 128
    measure("scorers", replace(exported, work="export"))
    for threads in sorted({1, resources.cores()}):
        ways = {
            "seedwise": way("ours", replace(task, threads=threads)),
            "ONNX Runtime, float32": way("scorers", replace(exported, threads=threads)),
        }
        compare(f"Scoring the quickstart's sets with one model, threads: {threads}", ways, rounds)


def small_runs() -> None:
    """A learning curve of sixty runs, where the fixed cost of each run counts."""
    recipe = read_study("quickstart").spec.models["tiny"].given
    keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in recipe.items())
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "study.toml"
        top = f'seeds = {SMALL_SEEDS}\ntrain = ["sick"]'
        path.write_text(f"{top}\n[models.tiny]\ntrain_rows = {SMALL_SIZES}\n{keys}", "utf-8")
        command = [sys.executable, "-m", "seedwise", "run", str(path), "--out"]
        task = Task("study", recipe, "sick", ["sick:test"], seeds=SMALL_SEEDS, variant=USUAL_PEER)
        (ours,), peer = _around_peer(
            replace(task, sizes=SMALL_SIZES), lambda turn: [*command, f"{scratch}/out{turn}"]
        )
        ours["accuracies"] = list(seedwise.open(f"{scratch}/out0").scores(on="sick")["mean"])
    peer["accuracies"] = np.reshape(peer["accuracies"], (len(SMALL_SIZES), -1)).mean(1)

    title = f"{SMALL_SEEDS} seeds of {recipe['pretrained']} at {SMALL_SIZES} rows of SICK"
    table(title, "Way", "Whole process, s", "÷ seedwise", "Peak MB", "Accuracy by size, %")
    for name, found in (("seedwise", ours), (PEERS[USUAL_PEER], peer)):
        seconds = f"{found['wall_s']:.0f}", f"{found['wall_s'] / ours['wall_s']:.2f}"
        scores = ", ".join(f"{100 * each:.1f}" for each in found["accuracies"])
        row(name, *seconds, f"{found['mb']:,.0f}", scores)


def embeddings(scratch: str, sizes: list[int]) -> None:
    """Whole processes: a curve of ten seeds on Banking77, with the encoder downloaded already."""
    folder = checkpoints.find(ENCODER, None, Path()).folder
    for split in ("train", "test"):
        rows = Library().load(f"banking77:{split}").rows
        rows[["text", "label"]].to_csv(f"{scratch}/{split}.csv", index=False)
    study = _embeddings_study(scratch, "train.csv", 10, f"train_rows = {sizes}")
    script = [sys.executable, str(HERE / "embed_once.py"), scratch, str(folder), *map(str, sizes)]
    ours, peer = timed(study, HF_HUB_OFFLINE="1"), timed(script, HF_HUB_OFFLINE="1")
    ours["accuracies"] = list(seedwise.open(f"{scratch}/train.csv-out").scores()["mean"])
    title = f"{Path(ENCODER).name} on Banking77: ten seeds at {sizes} rows"
    table(title, "Way", "Whole process, s", "÷ script", "Peak MB", "Accuracy by size, %")
    for name, found in (("A script that embeds once, with C = 100", peer), ("seedwise", ours)):
        seconds = f"{found['wall_s']:.0f}", f"{found['wall_s'] / peer['wall_s']:.2f}"
        scores = ", ".join(f"{100 * each:.1f}" for each in found["accuracies"])
        row(name, *seconds, f"{found['mb']:,.0f}", scores)


def embeddings_at_scale(scratch: str, rows: int) -> None:
    """One run on so many rows, and one on ten times as many. A number makes each text new."""
    train, test = (Library().load(f"banking77:{split}").rows for split in ("train", "test"))
    test[["text", "label"]].sample(100, random_state=0).to_csv(f"{scratch}/test.csv", index=False)
    title = f"{Path(ENCODER).name}: one run, by the number of training rows"
    table(title, "Rows", "Whole process, s", "Embedding, s", "Fitting, s", "Peak MB")
    for size in (rows, 10 * rows):
        sample = train.sample(size, replace=size > len(train), random_state=0)
        texts = [f"{text} {number % 997}" for number, text in enumerate(sample["text"])]
        sample[["label"]].assign(text=texts).to_csv(f"{scratch}/{size}.csv", index=False)
        found = timed(_embeddings_study(scratch, f"{size}.csv", 1), HF_HUB_OFFLINE="1")
        (path,) = Path(scratch).glob(f"{size}.csv-out/runs/*/run.json")
        record = json.loads(path.read_bytes())
        seconds = found["wall_s"], record["embedding"]["seconds"], record["seconds"]
        row(f"{size:,}", *(f"{each:.1f}" for each in seconds), f"{found['mb']:,.0f}")


def _embeddings_study(scratch: str, train: str, seeds: int, further_keys: str = "") -> list[str]:
    """Write a study of one `embeddings` model, and return the command that runs it."""
    path = Path(scratch) / "study.toml"
    path.write_text(
        f'seeds = {seeds}\ntrain = ["intents"]\n'
        f'[data.intents]\ntrain = "{train}"\ntest = "test.csv"\n'
        f'[models.vectors]\narchitecture = "embeddings"\npretrained = "{ENCODER}"\n{further_keys}',
        encoding="utf-8",
    )
    command = [sys.executable, "-m", "seedwise", "run", str(path), "--no-report"]
    return [*command, f"--out={scratch}/{train}-out"]
