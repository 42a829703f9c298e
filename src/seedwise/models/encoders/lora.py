"""LoRA (Hu et al. 2022) through peft. Adapters are merged before saving, so no reader needs it."""

from collections.abc import Callable
from typing import Any

from peft import LoraConfig, LoraModel
from torch import nn
from transformers.pytorch_utils import Conv1D

from seedwise.models.encoders.depths import depths_of
from seedwise.spec.recipe import Recipe


def add_adapters(model: Any, recipe: Recipe) -> Callable[[], object] | None:
    """Changes the model in place, and returns what merges the adapters into it.

    The pooler, the head and any layers that were drawn anew have nothing to keep, and are trained
    whole. Every linear map of the other layers gets an adapter, unless its layer is frozen.
    """
    assert recipe.lora_rank is not None
    weights = dict(model.named_parameters())
    depths = depths_of(weights)
    lowest_whole = max(depths.values()) - recipe.reinit_layers
    adapted = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | Conv1D)
        and recipe.freeze_layers < depths.get(f"{name}.weight", 0) < lowest_whole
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
        weight.requires_grad_(depths[name] >= lowest_whole)
    return merge
