"""Settings that treat a transformer's layers differently: reinitialising, freezing, layer decay."""

import zlib
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from seedwise.models.encoders.depths import weight_depths
from seedwise.models.network import Blueprint, Network
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe


class LayeredNetwork(Network):
    """A transformer whose layers can be frozen, reinitialised or given lower learning rates."""

    @abstractmethod
    def with_transformers_names(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Split and rename tensors, keyed by parameter name, as transformers stores them."""

    def depths(self) -> dict[str, int]:
        """Return the depth of each parameter, as `weight_depths` counts it."""
        stored_names = {
            name: next(iter(self.with_transformers_names({name: weight})))
            for name, weight in self.named_parameters()
        }
        stored_depths = weight_depths(stored_names.values())
        return {name: stored_depths[stored] for name, stored in stored_names.items()}

    def freeze_and_reinitialize(self, blueprint: Blueprint[TransformerRecipe], std: float) -> None:
        """Apply `freeze_layers` and `reinit_layers`. New matrices have standard deviation `std`."""
        if blueprint.training is None:
            return
        recipe, depths = blueprint.recipe, self.depths()
        for name, weight in self.named_parameters():
            if recipe.freeze_layers and depths[name] <= recipe.freeze_layers:
                weight.requires_grad_(False)
            if recipe.reinit_layers and depths[name] >= max(depths.values()) - recipe.reinit_layers:
                for stored, part in self.with_transformers_names({name: weight.data}).items():
                    _reinitialize(stored, part, blueprint.seed, std)

    def learning_rate_factors(self, recipe: NetworkRecipe) -> dict[str, float]:
        assert isinstance(recipe, TransformerRecipe)
        depths = self.depths()
        top = max(depths.values())
        return {name: recipe.layer_decay ** (top - depths[name]) for name in self.trainable()}


def _reinitialize(name: str, weight: Tensor, seed: int, std: float) -> None:
    """Initialise one weight. Its seed depends on its name, so that all training paths agree."""
    if weight.ndim == 1:
        weight.fill_(1 if name.endswith("weight") else 0)
        return
    weight_seed = np.random.SeedSequence([seed, zlib.crc32(name.encode())]).generate_state(1)
    weight.normal_(0, std, generator=torch.Generator().manual_seed(int(weight_seed[0])))
