"""Measures seedwise beside the usual tools, in one run, and prints Markdown tables.

Each measurement has a process of its own. Run it on an otherwise idle machine.
"""

import argparse
import compileall
import io
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import whole_studies
from common import PEERS, Task
from measuring import GPU, HERE, USUAL_PEER, Way, compare, measure, row, table, timed, way

from seedwise.jobs import resources
from seedwise.spec.load import read_study
from seedwise.training.engine import Engine

RELEASE = "6ed4370"
DEBERTA = "cross-encoder/nli-deberta-v3-xsmall"
SMOL, FLAN = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
MODELS = [
    "distilbert/distilbert-base-uncased",
    DEBERTA,
    "answerdotai/ModernBERT-base",
    "FacebookAI/roberta-base",
]
PARTS = ["study", "small", "score", "start-up", "embeddings", "step", "words", "dynamics", "prompt"]


def dynamics(rounds: int) -> None:
    recipe = read_study("quickstart").spec.models["tiny"].given
    table("The quickstart's 564 steps, with and without `dynamics`", "With, s", "Without, s", "÷")
    for _ in range(rounds):
        found = measure("ours", Task("dynamics", recipe, "sick", steps=564))
        kept, plain = found["with_s"], found["without_s"]
        row(f"{kept:.2f}", f"{plain:.2f}", f"{kept / plain:.3f}")


def scoring(model: str, on: str, rounds: int, scratch: str) -> None:
    task = Task("score", {"pretrained": model}, evaluate=[on], rows=None if GPU else 1024)
    ways = {"seedwise": way("ours", task)}
    if not GPU:
        exported = replace(task, work="onnx", variant=f"{scratch}/model.onnx")
        measure("scorers", replace(exported, work="export"))
        ways["ONNX Runtime, float32"] = way("scorers", exported)
        ways["CrossEncoder"] = way("scorers", replace(task, work="cross_encoder"))
    else:
        ways[PEERS["bf16"]] = way("peers", replace(task, variant="bf16"))
    compare(f"{Path(model).name}: scoring {task.rows or 'all'} rows of {on}", ways, rounds)


def prompting(rounds: int) -> None:
    for model, shots in [(SMOL, 0), (SMOL, 4), (FLAN, 0)]:
        task = Task("ours", {"pretrained": model, "shots": shots}, "rte", rows=None if GPU else 48)
        ways = {"seedwise": way("prompted", task)}
        for batch in ("1", "8"):
            peer = replace(task, work="harness", variant=batch)
            ways[f"lm-evaluation-harness, batch {batch}"] = way("prompted", peer)
        compare(f"{Path(model).name}: a row of RTE, {shots} shots", ways, rounds)


def start_up(model: str, commit: str, rounds: int, scratch: str) -> None:
    """The whole command on two pairs, into a new folder, beside an earlier commit's."""
    pairs, earlier = Path(scratch) / "pairs.csv", Path(scratch) / "earlier"
    rows = ["premise,hypothesis,label", "A dog runs.,It moves.,entailment", "Hi.,It rains.,neutral"]
    pairs.write_text("\n".join(rows), encoding="utf-8")
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=HERE.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(earlier, filter="data")
    compileall.compile_dir(earlier, quiet=1)

    def evaluate(source: Path) -> dict[str, Any]:
        command = [sys.executable, "-m", "seedwise", "evaluate", tempfile.mkdtemp(dir=scratch)]
        found = timed([*command, f"--on={pairs}", f"--checkpoint={model}"], PYTHONPATH=str(source))
        return found | {"ms": 1e3 * found["wall_s"]}

    ways: dict[str, Way] = {
        "seedwise": partial(evaluate, HERE.parent / "src"),
        f"Commit {commit}": partial(evaluate, earlier / "src"),
    }
    compare(f"{Path(model).name}: `evaluate` on two pairs", ways, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "learning"], default=PARTS)
    parser.add_argument("--models", nargs="+", default=MODELS, help="Hub names or folders")
    usual = [USUAL_PEER]
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, help=f"the first model's; then {usual}"
    )
    parser.add_argument("--rounds", type=int, default=1, help="turns that each way takes")
    parser.add_argument("--steps", type=int, default=300 if GPU else 3, help="timed steps")
    parser.add_argument("--learner", default=DEBERTA, help="the model of the part `learning`")
    parser.add_argument("--against", default=RELEASE, help="the commit to set start-up beside")
    sizes = [77, 154, 385, 770, 2000, 10003]
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=sizes, help="of the embeddings' curve"
    )
    parser.add_argument(
        "--rows", type=int, default=1000, help="to embed, and then ten times as many"
    )
    options = parser.parse_args()
    peers = options.peers or ([*usual, "compiled"] if GPU else usual)

    machine = Engine(torch.device("cuda:0" if GPU else "cpu"), "", "").machine()
    versions = (f"{name} {version(name)}" for name in ("torch", "transformers"))
    print(f"{machine.hardware}, {resources.cores()} cores, {', '.join(versions)}")
    with tempfile.TemporaryDirectory() as scratch:
        if "study" in options.parts:
            whole_studies.quickstart(4 * options.rounds, scratch)
        if "small" in options.parts:
            whole_studies.small_runs()
        if "score" in options.parts:
            scoring(DEBERTA, "mnli", options.rounds, scratch)
        if "start-up" in options.parts:
            start_up(DEBERTA, options.against, 2 * options.rounds, scratch)
        if "embeddings" in options.parts:
            whole_studies.embeddings(scratch, options.sizes)
            whole_studies.embeddings_at_scale(scratch, options.rows)
    steps = Task("step", {}, warmup=100 if GPU else 1, steps=options.steps)
    for i, model in enumerate(options.models if "step" in options.parts else ()):
        task = replace(steps, recipe={"pretrained": model})
        ways = {"seedwise, side by side": way("ours", replace(task, seeds=4))} if GPU else {}
        ways["seedwise"] = way("ours", task)
        ways |= {
            PEERS[name]: way("peers", replace(task, variant=name))
            for name in (usual if i else peers)
        }
        compare(f"{Path(model).name}: a step of one run on MNLI", ways, options.rounds)
    for name in ("dam", "esim") if "words" in options.parts else ():
        recipe = {"architecture": name, "train_embeddings": False}
        task = replace(steps, recipe=recipe, train="snli", steps=max(30, options.steps))
        task = replace(task, warmup=max(5, task.warmup))
        ours = "seedwise, side by side" if GPU else "seedwise"
        ways = {
            ours: way("ours", replace(task, seeds=8 if GPU else 1)),
            "Eager loop": way("peers", task),
        }
        compare(f"{name}: a step of one run on SNLI", ways, options.rounds)
    if "dynamics" in options.parts:
        dynamics(options.rounds)
    if "prompt" in options.parts:
        prompting(options.rounds)
    if "learning" in options.parts:
        whole_studies.learning(options.learner)


if __name__ == "__main__":
    main()
