"""Loads and changes an exported classifier through transformers."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from seedwise.models.encoders.auto_model import last_layer
from seedwise.models.tokenize.subwords import NO_REMOTE_CODE, quiet_transformers


def load_classifier(folder: Path, **options: Any) -> Any:
    with quiet_transformers():
        return AutoModelForSequenceClassification.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, **NO_REMOTE_CODE, **options
        ).eval()


def remove_weights(folder: Path) -> None:
    """Delete the safetensors weights, including any shards and their index."""
    for path in list(folder.glob("model*.safetensors*")):
        path.unlink()


@torch.no_grad()
def divide_logits(folder: Path, temperature: float) -> None:
    """Divide the last layer by `temperature`, so that any tool gives calibrated probabilities."""
    model = load_classifier(folder)
    for weight in model.parameters():  # they may be views of the files that are deleted below
        weight.data = weight.data.clone()
    for weight in last_layer(model, model.config.num_labels)[1].parameters():
        weight.div_(temperature)
    remove_weights(folder)
    with quiet_transformers():
        model.save_pretrained(folder)
