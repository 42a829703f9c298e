"""Recipes that treat a transformer's layers differently: drawn anew, frozen or slowed down."""

import zlib
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from seedwise.models.encoders.depths import depths_of
from seedwise.models.network import Blueprint, Network
from seedwise.spec.recipe import Recipe


class LayeredNetwork(Network):
    @abstractmethod
    def under_their_names(self, ours: dict[str, Tensor]) -> dict[str, Tensor]:
        """Tensors named like our parameters, split and renamed as transformers has them."""

    def depths(self) -> dict[str, int]:
        """Of each of our parameters."""
        theirs = {
            name: next(iter(self.under_their_names({name: weight})))
            for name, weight in self.named_parameters()
        }
        found = depths_of(theirs.values())
        return {name: found[stored] for name, stored in theirs.items()}

    def arrange_layers(self, blueprint: Blueprint, spread: float) -> None:
        """`spread` is the standard deviation of a new matrix's entries."""
        if blueprint.training is None:
            return
        recipe, depths = blueprint.recipe, self.depths()
        for name, weight in self.named_parameters():
            if recipe.freeze_layers and depths[name] <= recipe.freeze_layers:
                weight.requires_grad_(False)
            if recipe.reinit_layers and depths[name] >= max(depths.values()) - recipe.reinit_layers:
                for stored, part in self.under_their_names({name: weight.data}).items():
                    _draw(stored, part, blueprint.seed, spread)

    def rate_shares(self, recipe: Recipe) -> dict[str, float]:
        depths = self.depths()
        head = max(depths.values())
        return {name: recipe.layer_decay ** (head - depths[name]) for name in self.trainable()}


def _draw(name: str, weight: Tensor, seed: int, spread: float) -> None:
    """Each matrix has a stream of its own, so every path draws the same."""
    if weight.ndim == 1:
        weight.fill_(1 if name.endswith("weight") else 0)
        return
    own = np.random.SeedSequence([seed, zlib.crc32(name.encode())]).generate_state(1)
    weight.normal_(0, spread, generator=torch.Generator().manual_seed(int(own[0])))
