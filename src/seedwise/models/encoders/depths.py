"""How high in a transformer each weight lies, told from the name that transformers gives it."""

import re
from collections.abc import Iterable

from seedwise.errors import ModelError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.spec.recipe import Recipe
from seedwise.wording import count, listing

_LAYER = re.compile(r"(.*?\b(?:layers?|h|blocks?|albert_layer_groups))\.(\d+)\.")
# DeBERTa and MPNet keep part of their embeddings beside the layers.
_EMBEDDINGS = re.compile(r"embed|\bw[tp]e\b|\bshared\b|relative_attention_bias|deberta\.encoder\.")
_KEYS = ("reinit_layers", "freeze_layers", "layer_decay")


def depths_of(names: Iterable[str]) -> dict[str, int]:
    """0 for the embeddings, 1 to n for the layers, and n + 1 for the pooler and the head."""
    layers = {name: _LAYER.match(name) for name in names}
    head = 2 + max((int(found[2]) for found in layers.values() if found), default=0)
    return {
        name: int(found[2]) + 1 if found else 0 if _EMBEDDINGS.search(name) else head
        for name, found in layers.items()
    }


def require_layers(checkpoint: Checkpoint, recipe: Recipe) -> None:
    """Raises unless the checkpoint has the layers that the recipe counts on."""
    if not (used := [f"`{key}`" for key in _KEYS if key in recipe.differences()]):
        return
    found = {match.groups() for match in map(_LAYER.match, checkpoint.shapes) if match}
    if len({stack for stack, _ in found}) != 1 or len(found) != checkpoint.layers:
        raise ModelError(
            f"{checkpoint.name} is not one stack of layers with weights of their own: ALBERT "
            f"shares them, and BART has two stacks. Remove {listing(used)}."
        )
    if recipe.reinit_layers + recipe.freeze_layers > len(found):
        raise ModelError(
            f"{checkpoint.name} has {count(len(found), 'layer')}, fewer than reinit_layers and "
            "freeze_layers take together. Lower them."
        )
