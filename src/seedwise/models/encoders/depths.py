"""Finds which layer of a transformer a weight belongs to, from its name in transformers."""

import re
from collections.abc import Iterable

from seedwise.errors import ModelError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.spec.network_recipes import TransformerRecipe
from seedwise.wording import count, listing

_LAYER = re.compile(r"(.*?\b(?:layers?|h|blocks?|albert_layer_groups))\.(\d+)\.")
# DeBERTa and MPNet keep part of their embeddings beside the layers.
_EMBEDDINGS = re.compile(r"embed|\bw[tp]e\b|\bshared\b|relative_attention_bias|deberta\.encoder\.")
_KEYS = ("reinit_layers", "freeze_layers", "layer_decay")


def weight_depths(names: Iterable[str]) -> dict[str, int]:
    """Return 0 for embeddings, 1 to n for the layers, and n + 1 for the pooler and the head."""
    matches = {name: _LAYER.match(name) for name in names}
    head_depth = 2 + max((int(match[2]) for match in matches.values() if match), default=0)
    return {
        name: int(match[2]) + 1 if match else 0 if _EMBEDDINGS.search(name) else head_depth
        for name, match in matches.items()
    }


def require_layers(checkpoint: Checkpoint, recipe: TransformerRecipe) -> None:
    """Raise unless the checkpoint has the layers that the per-layer settings need."""
    if not (keys := [f"`{key}`" for key in _KEYS if key in recipe.differences()]):
        return
    layers = {match.groups() for match in map(_LAYER.match, checkpoint.shapes) if match}
    if len({stack for stack, _ in layers}) != 1 or len(layers) != checkpoint.layers:
        raise ModelError(
            f"{checkpoint.name} is not one stack of layers with separate weights: ALBERT "
            f"shares them, and BART has two stacks. Remove {listing(keys)}."
        )
    if recipe.reinit_layers + recipe.freeze_layers > len(layers):
        raise ModelError(
            f"{checkpoint.name} has {count(len(layers), 'layer')}, fewer than the sum of "
            "reinit_layers and freeze_layers. Lower them."
        )
