"""LoRA (Hu et al. 2022) through peft. Saving merges the adapters, so loading needs no peft."""

from collections.abc import Callable
from typing import Any

from peft import LoraConfig, LoraModel
from torch import nn
from transformers.pytorch_utils import Conv1D

from seedwise.models.encoders.depths import weight_depths
from seedwise.spec.network_recipes import TransformerRecipe


def add_adapters(model: Any, recipe: TransformerRecipe) -> Callable[[], object] | None:
    """Add adapters to the model in place, and return a function that merges them into it.

    The pooler, the head and any reinitialised layers have no pretrained weights to keep, and are
    trained in full. Every linear map of the other layers gets an adapter, unless its layer is
    frozen.
    """
    assert recipe.lora_rank is not None
    weights = dict(model.named_parameters())
    depths = weight_depths(weights)
    first_fully_trained = max(depths.values()) - recipe.reinit_layers
    adapted = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | Conv1D)
        and recipe.freeze_layers < depths.get(f"{name}.weight", 0) < first_fully_trained
    }
    merge = None
    model.requires_grad_(False)
    if adapted:
        config = LoraConfig(
            r=recipe.lora_rank,
            lora_alpha=recipe.lora_rank,
            target_modules=list(adapted),
            fan_in_fan_out=any(isinstance(module, Conv1D) for module in adapted.values()),
        )
        merge = LoraModel(model, config, "default").merge_and_unload
    for name, weight in weights.items():
        weight.requires_grad_(depths[name] >= first_fully_trained)
    return merge
