"""The setting to try when runs went wrong, for each kind of recipe.

`advise` dispatches on the recipe's class, so a new kind gets the advice of its base class until it
registers a function here. A rate that is too high and one that is too low both leave the loss
flat. So a network's rate is judged against the usual rate for a network of that size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from statistics import fmean

import numpy as np
from scipy.special import entr

from seedwise.metrics.counts import Codes
from seedwise.results.health import Fault, TrainingLoss
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe
from seedwise.spec.prompted_recipes import PromptedRecipe
from seedwise.spec.python_recipe import PythonRecipe
from seedwise.spec.recipe import Recipe, TrainedRecipe
from seedwise.spec.transformer_defaults import default_values
from seedwise.store.catalog import Condition
from seedwise.store.divergence import fp16_advice
from seedwise.store.records import RunRecord
from seedwise.wording import capital, listing

_LOPSIDED = 0.8  # the commonest label's share, from which class weights are worth a try
_LONGER = 3  # the factor for a training that already had the usual length
_MANY_STEPS = 500
_ADAGRAD_RATE = 0.025  # AdaGrad needs a far higher rate than Adam


@dataclass(frozen=True)
class Symptoms:
    """What is known of a group's runs that have one fault."""

    fault: Fault
    condition: Condition
    records: Sequence[RunRecord]
    losses: Sequence[TrainingLoss]  # of the runs that have a training curve
    gold: Codes | None  # the held-out labels

    @property
    def is_unstable(self) -> bool:
        return self.fault in (Fault.DIVERGED, Fault.EXPLODED)

    @property
    def has_fitted(self) -> bool:
        """Whether the training loss fell far below what the class shares alone would give."""
        if self.gold is None or not self.losses or self.is_unstable:
            return False
        left = fmean(loss.last - loss.floor for loss in self.losses)
        has_fallen = fmean(loss.fall for loss in self.losses) > 0.5
        entropy = entr(np.bincount(self.gold) / len(self.gold)).sum()
        return has_fallen and bool(left < entropy / 2)

    @property
    def is_lopsided(self) -> bool:
        return self.gold is not None and np.bincount(self.gold).max() >= _LOPSIDED * len(self.gold)


@singledispatch
def advise(recipe: Recipe, symptoms: Symptoms) -> str:
    """Say what to try, in a sentence or two."""
    return "Check that the class names describe what the labels mean."


@advise.register
def _advise_prompted(recipe: PromptedRecipe, symptoms: Symptoms) -> str:
    return (
        f"Try other `prompts`, or shots = {max(4, 2 * recipe.shots)}. "
        "`seedwise scores --by prompt` shows which prompts the model does not follow."
    )


@advise.register
def _advise_python(recipe: PythonRecipe, symptoms: Symptoms) -> str:
    return "Check the settings in your `fit`, and that each prediction has the right class name."


@advise.register
def _advise_trained(recipe: TrainedRecipe, symptoms: Symptoms) -> str:
    if symptoms.is_unstable:
        return "The fitted weights are not finite numbers. Check the model's settings."
    return f"{capital(_more_rows(symptoms.condition))}, and check that the labels fit the texts."


@advise.register
def _advise_network(recipe: NetworkRecipe, symptoms: Symptoms) -> str:
    # A run takes no step if its first stage, its bias model or one of its folds diverged.
    is_untrained = all(record.steps == 0 for record in symptoms.records)
    sources = ["first stage"] * bool(recipe.first_stage) + ["bias model"] * bool(recipe.bias_model)
    if is_untrained and sources and not symptoms.condition.folds:
        return f"The {listing(sources, 'or')} diverged, so divide the learning_rate there by 10."
    if overflow := fp16_advice(symptoms.records):
        return overflow[0]
    if symptoms.has_fitted:
        advice = _advise_trained(recipe, symptoms)
        return f"The model fits its training rows, but not new rows. {advice}"
    changes = _network_changes(recipe, symptoms)
    settings = listing(
        f"{key} = {_as_toml(value)} (it was {_as_toml(getattr(recipe, key))})"
        for key, value in changes.items()
    )
    advice = f"Try {settings}."
    if searched := [key for key in changes if key in symptoms.condition.searched]:
        advice += f" Take {listing(searched)} out of the search's `space` first."
    if symptoms.is_unstable and recipe.loss:
        advice += " Also check that your `loss` stays finite and does not grow by design."
    return advice


def _more_rows(condition: Condition) -> str:
    return "try a larger `train_rows`" if condition.train_rows else "add training rows"


def _network_changes(recipe: NetworkRecipe, symptoms: Symptoms) -> dict[str, float | str]:
    """Return the keys to change, with their new values. There is always at least one."""
    record, rate = symptoms.records[0], recipe.learning_rate
    rows = record.examples or recipe.batch_size
    usual_rate, usual_steps = _usual_rate_and_steps(recipe, record, rows)
    steps, changes = recipe.step_count(rows), dict[str, float | str]()
    if rate > 2 * usual_rate or (rate < usual_rate / 2 and not symptoms.is_unstable):
        changes["learning_rate"] = usual_rate
    elif symptoms.is_unstable:
        changes["learning_rate"] = rate / 10
    has_usual_length = steps >= 0.75 * usual_steps
    if not has_usual_length:
        changes |= _length(recipe, rows, usual_steps)
    if recipe.patience and not symptoms.is_unstable and (record.steps or steps) < steps:
        changes["patience"] = _LONGER * recipe.patience
    can_weigh = recipe.class_weights == "none" and recipe.loss is None
    if not changes and symptoms.is_lopsided and can_weigh:
        changes["class_weights"] = "balanced"
    if not changes:
        # If many steps did not prevent a collapse, the rate is the likelier cause.
        if symptoms.fault is Fault.COLLAPSED and steps >= _MANY_STEPS:
            changes["learning_rate"] = rate / 2
        changes |= _length(recipe, rows, _LONGER * steps)
    return changes


def _length(recipe: NetworkRecipe, rows: int, steps: int) -> dict[str, float | str]:
    """Give a number of steps by the key that the recipe uses, as `steps` overrides `epochs`."""
    if recipe.steps:
        return {"steps": steps}
    steps_per_epoch = recipe.model_copy(update={"epochs": 1.0}).step_count(rows)
    return {"epochs": math.ceil(steps / steps_per_epoch)}


def _usual_rate_and_steps(recipe: NetworkRecipe, record: RunRecord, rows: int) -> tuple[float, int]:
    """Return the rate and the number of steps that this network would get with neither key set."""
    rate, epochs = recipe.default_of("learning_rate"), recipe.default_of("epochs")
    if isinstance(recipe, TransformerRecipe):
        width = record.width or _guess_width(record)
        values = default_values(recipe, width, rows, len(record.labels))
        rate, epochs = values["learning_rate"], values["epochs"]
    steps = recipe.model_copy(update={"epochs": epochs, "steps": None}).step_count(rows)
    return _ADAGRAD_RATE if recipe.optimizer == "adagrad" else rate, steps


def _guess_width(record: RunRecord) -> int:
    """Estimate the width that an earlier release did not record, by scaling from BERT-base."""
    layers = (record.parameters or 0) - (record.embedding_parameters or 0)
    return 128 * max(1, round(6 * (layers / 85e6) ** (1 / 3))) if layers > 0 else 768


def _as_toml(value: float | str) -> str:
    """Write a value as it would stand in a study file, such as 5e-4."""
    if isinstance(value, str):
        return f'"{value}"'
    if 0 < value < 0.01:
        return np.format_float_scientific(value, precision=2, trim="-", exp_digits=1)
    return str(value) if isinstance(value, int) else f"{value:g}"
