"""A language model on the same prompts: through seedwise's worker, and lm-evaluation-harness."""

import tempfile
from threading import Event
from typing import Any

import numpy as np
import torch
from common import Task, now, serve

from seedwise.data.samples import sampled
from seedwise.executors.in_process import work_through
from seedwise.jobs import resources
from seedwise.models.prompted import layout
from seedwise.planning.conditions import Need
from seedwise.planning.make_jobs import make_jobs
from seedwise.planning.plan import Planner
from seedwise.planning.resolver import Resolver
from seedwise.spec.load import read_study
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

WARMUP_ROWS = 4
ANSWERS = {"entailment": "True", "non-entailment": "False"}
# The second is the harness's own for RTE. The first warms up, and leaves no prefix to reuse.
TEXTS = ["{hypothesis} {premise}", "{premise}\nQuestion: {hypothesis} True or False?\nAnswer:"]


def _resolver(task: Task, folder: Folder) -> Resolver:
    prompts = [{"text": text, "answers": ANSWERS} for text in TEXTS]
    model = task.recipe | {"architecture": "prompted", "chat": False, "prompts": prompts}
    study = {"train": [task.train], "evaluate": task.evaluate, "evaluate_rows": task.rows}
    study["seeds"] = 1
    return Resolver(read_study(study | {"models": {"model": model}}), folder)


def ours(task: Task) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        resolver = _resolver(task, folder := Folder(scratch))
        warming, timed = Planner(resolver).plan().runs
        pairs = timed.condition.evaluate[-1]
        sets = {warming: sampled(pairs, WARMUP_ROWS), timed: pairs}
        needs = [Need(run, False, {rows.fingerprint: rows}) for run, rows in sets.items()]
        work = work_through(folder, make_jobs(resolver, needs), ComputeSpec(), Event(), print)
        assert [outcome.state for ended in work for outcome in ended] == ["done", "done"]
        scored = folder.run(timed.run.id).predictions(pairs.fingerprint)
    ms = 1e3 * scored.facts.timing.seconds / len(pairs.rows)
    return {"ms": ms, "answers": scored.codes.tolist(), "path": scored.facts.machine.path}


def harness(task: Task) -> dict[str, Any]:
    """`variant` is its batch size."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    run, is_gpu = (
        Planner(_resolver(task, Folder("nowhere"))).plan().runs[1],
        torch.cuda.is_available(),
    )
    torch.set_num_threads(min(8, resources.cores()))
    checkpoint = run.condition.checkpoint
    is_pair = checkpoint.config.get("is_encoder_decoder")
    kind = AutoModelForSeq2SeqLM if is_pair else AutoModelForCausalLM
    network = kind.from_pretrained(checkpoint.folder, dtype="bfloat16" if is_gpu else "float32")
    network.config.tie_word_embeddings = False  # or the harness overwrites Flan-T5's output layer
    network.to("cuda" if is_gpu else "cpu")
    model = HFLM(network, tokenizer=str(checkpoint.folder), batch_size=int(task.variant))
    prompting = run.condition.record(run.run).prompting
    rows, form = run.condition.evaluate[-1].rows, prompting.forms[0]
    pairs = zip(rows["premise"], rows["hypothesis"], strict=True)
    texts = [layout.as_text(form, prompting.examples, pair) for pair in pairs]
    requests = [
        Instance("loglikelihood", {}, (text, f" {answer}"), 0)
        for text in texts
        for answer in ANSWERS.values()
    ]
    model.loglikelihood(requests[: 2 * WARMUP_ROWS], disable_tqdm=True)
    began = now()
    scores = [score for score, _ in model.loglikelihood(requests, disable_tqdm=True)]
    answers = np.reshape(scores, (len(texts), -1)).argmax(1).tolist()
    return {"ms": 1e3 * (now() - began) / len(texts), "answers": answers}


if __name__ == "__main__":
    serve({"ours": ours, "harness": harness})
