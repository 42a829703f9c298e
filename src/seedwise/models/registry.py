"""Builds the network that an architecture names."""

from pathlib import Path
from pkgutil import resolve_name

from seedwise.models.encoders.families import family_of, stored_config
from seedwise.models.network import Blueprint, Network
from seedwise.spec.recipe import Recipe


def has_own_network(recipe: Recipe, tokenizer_folder: Path) -> bool:
    """False for the transformers that only the transformers library implements."""
    if not recipe.kind.is_pretrained:
        return True
    return family_of(stored_config(tokenizer_folder)) is not None


def build(blueprint: Blueprint, plain: bool) -> Network:
    if blueprint.is_onnx:
        from seedwise.models.exported.onnx_network import OnnxNetwork  # it loads transformers

        return OnnxNetwork(Path(str(blueprint.weights)))
    kind = blueprint.recipe.kind
    name = kind.plain_network if plain and kind.plain_network else kind.network
    network: Network = resolve_name(name)(blueprint)
    return network
