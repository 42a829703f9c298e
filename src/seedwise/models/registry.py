"""Which network serves which architecture."""

import json
from collections.abc import Callable
from pathlib import Path

from seedwise.models.bert_family import is_packable
from seedwise.models.dam import DecomposableAttention
from seedwise.models.esim import Esim
from seedwise.models.majority import Majority
from seedwise.models.network import Blueprint, Network
from seedwise.models.packed import PackedEncoder
from seedwise.spec.recipe import Recipe

_OWN: dict[str, Callable[[Blueprint], Network]] = {
    "transformer": PackedEncoder,
    "dam": DecomposableAttention,
    "esim": Esim,
    "majority": Majority,
}


def has_own_network(recipe: Recipe, kit: Path) -> bool:
    """False for the transformers that only the transformers library implements."""
    if recipe.architecture != "transformer":
        return True
    return is_packable(json.loads((kit / "config.json").read_bytes()))


def build(blueprint: Blueprint, plain: bool) -> Network:
    if plain and blueprint.recipe.architecture == "transformer":
        from seedwise.models.general import GeneralTransformer  # takes seconds to import

        return GeneralTransformer(blueprint)
    return _OWN[blueprint.recipe.architecture](blueprint)
