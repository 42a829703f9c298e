"""The usual tools for scoring on a CPU: ONNX Runtime, and sentence-transformers' CrossEncoder."""

from pathlib import Path
from typing import Any

import numpy as np
from common import SCORED_LENGTH, WARMUP_ROWS, Task, now, serve

from seedwise.data.library import Library
from seedwise.data.samples import sampled
from seedwise.jobs import resources

BATCH = 8  # the fastest of 4, 8, 16 and 32 for ONNX Runtime
INPUTS = ["input_ids", "attention_mask"]


def export(task: Task) -> dict[str, Any]:
    """Writes the file that `variant` names, in a process of its own so that no peak includes it."""
    import torch
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(task.recipe["pretrained"])
    if getattr(model.config, "type_vocab_size", 0) >= 2:
        raise SystemExit("Score a model without segment ids, such as DeBERTa-v3 or RoBERTa.")
    example = torch.ones(2, 9, dtype=torch.int64), torch.ones(2, 9, dtype=torch.int64)
    axes = {name: {0: "pairs", 1: "tokens"} for name in INPUTS}
    torch.onnx.export(
        model, example, task.variant, input_names=INPUTS, dynamic_axes=axes, dynamo=False
    )
    return {}


def _texts(task: Task) -> list[tuple[str, str]]:
    rows = sampled(Library().load(task.evaluate[0]), task.rows).rows
    return list(zip(rows["premise"], rows["hypothesis"], strict=True))


def onnx(task: Task) -> dict[str, Any]:
    """Float32, with every graph optimisation, on batches sorted by length."""
    import onnxruntime
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(task.recipe["pretrained"])
    ids = tokenizer(_texts(task), truncation=True, max_length=SCORED_LENGTH)["input_ids"]
    order = np.argsort([-len(pair) for pair in ids], kind="stable")
    batches = [
        tokenizer.pad({"input_ids": [ids[i] for i in order[at : at + BATCH]]}, return_tensors="np")
        for at in range(0, len(ids), BATCH)
    ]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = resources.cores()
    session = onnxruntime.InferenceSession(Path(task.variant), options, ["CPUExecutionProvider"])
    for batch in batches[: WARMUP_ROWS // BATCH]:
        session.run(None, dict(batch))
    began = now()
    logits = np.concatenate([session.run(None, dict(batch))[0] for batch in batches])
    return {"ms": 1e3 * (now() - began), "answers": logits[np.argsort(order)].argmax(1).tolist()}


def cross_encoder(task: Task) -> dict[str, Any]:
    """It sorts by length and tokenises within the call, so its time includes both."""
    from sentence_transformers import CrossEncoder

    model, texts = CrossEncoder(task.recipe["pretrained"], max_length=SCORED_LENGTH), _texts(task)
    model.predict(texts[:WARMUP_ROWS], batch_size=BATCH)
    began = now()
    logits = model.predict(texts, batch_size=BATCH)
    return {"ms": 1e3 * (now() - began), "answers": logits.argmax(1).tolist()}


if __name__ == "__main__":
    serve({"export": export, "onnx": onnx, "cross_encoder": cross_encoder})
