"""Builds the network that an architecture names."""

from pathlib import Path
from pkgutil import resolve_name

from seedwise.models.encoders.families import find_encoder_family, stored_config
from seedwise.models.network import Blueprint, Network
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe


def has_own_network(recipe: NetworkRecipe, tokenizer_folder: Path) -> bool:
    """Whether seedwise implements the network itself, and not only through transformers."""
    if not isinstance(recipe, TransformerRecipe):
        return True
    return find_encoder_family(stored_config(tokenizer_folder)) is not None


def build(blueprint: Blueprint[NetworkRecipe], plain: bool) -> Network:
    """Build the blueprint's network. With `plain`, use the plain path's implementation."""
    if blueprint.is_onnx:
        from seedwise.models.exported.onnx_network import OnnxNetwork  # it loads transformers

        return OnnxNetwork(Path(str(blueprint.weights)))
    recipe = blueprint.recipe
    name = recipe.plain_network if plain and recipe.plain_network else recipe.network
    network: Network = resolve_name(name)(blueprint)
    return network
