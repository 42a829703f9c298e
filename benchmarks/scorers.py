"""The usual tools for scoring on a CPU: ONNX Runtime, and sentence-transformers' CrossEncoder."""

from pathlib import Path
from typing import Any

import numpy as np
from common import SCORED_LENGTH, WARMUP_ROWS, Task, now, serve

from seedwise.data.library import Library
from seedwise.data.samples import sampled
from seedwise.jobs import resources


def export(task: Task) -> dict[str, Any]:
    """Writes the file that `variant` names, in a process of its own so that no peak includes it."""
    import torch
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(task.recipe["pretrained"])
    names = ["input_ids", "attention_mask"]
    names += ["token_type_ids"] if getattr(model.config, "type_vocab_size", 0) >= 2 else []
    example = tuple(torch.ones(2, 9, dtype=torch.int64) for _ in names)
    example[1][0, -1] = 0  # some padding, so that the graph keeps the mask
    axes = {name: {0: "pairs", 1: "tokens"} for name in names}
    torch.onnx.export(
        model, example, task.variant, input_names=names, dynamic_axes=axes, dynamo=False
    )
    return {}


def _texts(task: Task) -> list[tuple[str, str]]:
    sets = [sampled(Library().load(name), task.rows).rows for name in task.evaluate]
    return [pair for rows in sets for pair in zip(rows["premise"], rows["hypothesis"], strict=True)]


def onnx(task: Task) -> dict[str, Any]:
    """Float32, with every graph optimisation, on batches sorted by length."""
    import onnxruntime
    from transformers import AutoTokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = task.threads or resources.cores()
    session = onnxruntime.InferenceSession(Path(task.variant), options, ["CPUExecutionProvider"])
    tokenizer = AutoTokenizer.from_pretrained(task.recipe["pretrained"])
    encoded = tokenizer(
        _texts(task),
        truncation=True,
        max_length=SCORED_LENGTH,
        padding=True,
        return_token_type_ids=True,
        return_tensors="np",
    )
    lengths = encoded["attention_mask"].sum(1)
    order = np.argsort(-lengths, kind="stable")
    batches = [
        {each.name: encoded[each.name][rows, : lengths[rows[0]]] for each in session.get_inputs()}
        for rows in np.split(order, range(task.batch_size, len(order), task.batch_size))
    ]
    for batch in batches[: max(1, WARMUP_ROWS // task.batch_size)]:
        session.run(None, batch)
    began = now()
    logits = np.concatenate([session.run(None, batch)[0] for batch in batches])
    return {"ms": 1e3 * (now() - began), "answers": logits[np.argsort(order)].argmax(1).tolist()}


def cross_encoder(task: Task) -> dict[str, Any]:
    """It sorts by length and tokenises within the call, so its time includes both."""
    from sentence_transformers import CrossEncoder

    model, texts = CrossEncoder(task.recipe["pretrained"], max_length=SCORED_LENGTH), _texts(task)
    model.predict(texts[:WARMUP_ROWS], batch_size=task.batch_size)
    began = now()
    logits = model.predict(texts, batch_size=task.batch_size)
    return {"ms": 1e3 * (now() - began), "answers": logits.argmax(1).tolist()}


if __name__ == "__main__":
    serve({"export": export, "onnx": onnx, "cross_encoder": cross_encoder})
