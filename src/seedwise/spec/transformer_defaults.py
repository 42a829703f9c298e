"""Chooses a transformer's unset learning rate and length of training.

The usual recipe, 2e-5 for three epochs, suits base-size models on large sets. A narrower model
needs a higher rate and more steps, and a small set needs more epochs to give those steps. Many
classes need more steps too, while with few classes further steps only overfit.
docs/contributing/measurements.md has the measurements behind the numbers.
"""

import math
from typing import Any

from seedwise.spec.network_recipes import TransformerRecipe

BASE_WIDTH = 768  # of BERT-base. Wider models get the same values
NARROWEST_WIDTH = 128  # narrower models get the same values

_BASE_RATE, _MAX_RATE = 2e-5, 5e-4
_LORA_RATE_FACTOR = 10
_MIN_EPOCHS, _USUAL_MAX_EPOCHS, _MAX_EPOCHS = 3, 20, 100
_BASE_STEPS = 500
_MIN_STEPS, _MIN_STEPS_PER_CLASS = 200, 15
_MAX_STEPS, _MAX_STEPS_PER_CLASS = 1000, 40
_USUAL_BATCH_SIZE = 32
_MAX_VALIDATIONS = 20


def with_chosen_values(
    recipe: TransformerRecipe, width: int, rows: int, classes: int
) -> TransformerRecipe:
    """Give values to the recipe's `unset_keys`."""
    values = default_values(recipe, width, rows, classes)
    return recipe.model_copy(update={key: values[key] for key in recipe.unset_keys})


def default_values(
    recipe: TransformerRecipe, width: int, rows: int, classes: int
) -> dict[str, Any]:
    """Return the value that each key gets if it is unset. `width` is the model's hidden size."""
    narrowness = BASE_WIDTH / min(max(width, NARROWEST_WIDTH), BASE_WIDTH)
    rate = min(_BASE_RATE * narrowness**2, _MAX_RATE)
    rate *= _LORA_RATE_FACTOR if recipe.lora_rank else 1
    rows_per_step = recipe.batch_size * recipe.gradient_accumulation
    # A small batch takes more steps in an epoch, but learns less from each of them.
    full_steps_per_epoch = math.ceil(rows / max(rows_per_step, _USUAL_BATCH_SIZE))
    epochs = _epoch_count(full_steps_per_epoch, narrowness, classes)
    # After every one of many short epochs, validation would take longer than training, and
    # `patience` would run out during the warm-up.
    interval = math.ceil(epochs / _MAX_VALIDATIONS) * math.ceil(rows / rows_per_step)
    return {
        "learning_rate": float(f"{rate:.2g}"),  # so that a user can write the same value
        "epochs": float(epochs),
        "validate_every": interval if epochs > _MAX_VALIDATIONS else None,
    }


def _epoch_count(steps_per_epoch: int, narrowness: float, classes: int) -> int:
    """Aim at a number of steps within 20 epochs, and take more epochs only if steps are few."""
    most_steps = max(_MAX_STEPS, _MAX_STEPS_PER_CLASS * classes)
    wanted_steps = min(round(_BASE_STEPS * narrowness), most_steps)
    least_steps = min(max(_MIN_STEPS, _MIN_STEPS_PER_CLASS * classes), wanted_steps)
    return max(
        _MIN_EPOCHS,
        min(math.ceil(wanted_steps / steps_per_epoch), _USUAL_MAX_EPOCHS),
        min(math.ceil(least_steps / steps_per_epoch), _MAX_EPOCHS),
    )
