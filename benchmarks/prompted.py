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
from seedwise.planning.conditions import Resolver
from seedwise.planning.prompted import PromptedRun, prompted_condition, prompted_pairs
from seedwise.planning.prompted_jobs import PromptedJobs
from seedwise.spec.load import read_study
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

WARMUP_ROWS = 4
ANSWERS = {"entailment": "True", "non-entailment": "False"}
# The second is the harness's own for RTE. The first warms up, and leaves no prefix to reuse.
TEXTS = ["{hypothesis} {premise}", "{premise}\nQuestion: {hypothesis} True or False?\nAnswer:"]


def _runs(task: Task) -> list[PromptedRun]:
    prompts = [{"text": text, "answers": ANSWERS} for text in TEXTS]
    model = task.recipe | {"architecture": "prompted", "chat": False, "prompts": prompts}
    study = {"train": [task.train], "evaluate": task.evaluate, "evaluate_rows": task.rows}
    resolver = Resolver(read_study(study | {"models": {"model": model}}))
    return prompted_condition(resolver, *prompted_pairs(resolver)[0]).runs([0])


def ours(task: Task) -> dict[str, Any]:
    warming, timed = _runs(task)
    pairs = timed.condition.sets[-1]
    with tempfile.TemporaryDirectory() as scratch:
        folder, sets = Folder(scratch), {warming: [sampled(pairs, WARMUP_ROWS)], timed: [pairs]}
        work = work_through(
            folder, PromptedJobs(folder).of_planned(sets), ComputeSpec(), Event(), print
        )
        assert [outcome.state for ended in work for outcome in ended] == ["done", "done"]
        scored = folder.run(timed.entry.id).predictions(pairs.fingerprint)
    found = {"ms": 1e3 * scored.facts.seconds / len(pairs.rows), "answers": scored.codes.tolist()}
    return found | {"path": scored.facts.machine.path}


def harness(task: Task) -> dict[str, Any]:
    """`variant` is its batch size."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    run, is_gpu = _runs(task)[1], torch.cuda.is_available()
    torch.set_num_threads(min(8, resources.cores()))
    checkpoint = run.condition.checkpoint
    is_pair = checkpoint.config.get("is_encoder_decoder")
    kind = AutoModelForSeq2SeqLM if is_pair else AutoModelForCausalLM
    network = kind.from_pretrained(checkpoint.folder, dtype="bfloat16" if is_gpu else "float32")
    network.config.tie_word_embeddings = False  # or the harness overwrites Flan-T5's output layer
    network.to("cuda" if is_gpu else "cpu")
    model = HFLM(network, tokenizer=str(checkpoint.folder), batch_size=int(task.variant))
    rows, form = run.condition.sets[-1].rows, run.prompting.forms[0]
    pairs = zip(rows["premise"], rows["hypothesis"], strict=True)
    texts = [layout.as_text(form, run.prompting.examples, pair) for pair in pairs]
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
