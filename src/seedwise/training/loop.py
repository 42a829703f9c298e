"""The training loop that every architecture and every path shares."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seedwise import metrics
from seedwise.store.catalog import Streams
from seedwise.training import streams
from seedwise.training.dynamics import Dynamics
from seedwise.training.inference import ValidationSet, probabilities
from seedwise.training.schedule import Schedule
from seedwise.training.steppers import Stepper


@dataclass
class Position:
    """All of the loop's state that is not a tensor."""

    step: int = 0
    logged_step: int = 0
    loss: float | None = None  # the mean over the steps of the last log entry
    best_score: float | None = None  # negated, where lower is better
    best_step: int | None = None
    validations_since_best: int = 0
    diverged: bool = False
    curve: list[dict[str, Any]] = field(default_factory=list)


class Training:
    """One run's training, which the caller advances step by step, to interleave or stop runs."""

    def __init__(
        self,
        stepper: Stepper,
        schedule: Schedule,
        seeds: Streams,
        labels: list[str],
        validation: ValidationSet | None = None,
        tracked: tuple[ValidationSet, ...] = (),
        metric: str = "accuracy",
    ) -> None:
        self.stepper, self.schedule, self._recipe = stepper, schedule, schedule.recipe
        self._seeds, self._labels, self._metric = seeds, labels, metrics.by_key(metric)
        self._validation, self._tracked = validation, tracked
        self._epoch_batches: dict[int, list[np.ndarray]] = {}  # of the latest epoch only
        self._is_prepared = False
        self.position = Position()
        self.best_weights: dict[str, Tensor] = {}
        self.mean_weights: dict[str, Tensor] = {}  # over the averaged steps so far
        if self._recipe.dynamics:
            stepper.dynamics = Dynamics(schedule, len(labels), stepper.engine.device)
        stepper.network.train()

    @property
    def finished(self) -> bool:
        position, patience = self.position, self._recipe.patience
        out_of_patience = patience is not None and position.validations_since_best >= patience
        return position.step >= self.schedule.steps or position.diverged or out_of_patience

    def prepare(self) -> None:
        """Get the stepper ready for the remaining steps, once. Restore any checkpoint first."""
        if not self._is_prepared:
            remaining = range(self.position.step, self.schedule.steps)
            self.stepper.prepare(map(self._batches_for_step, remaining))
            self._is_prepared = True

    def advance(self) -> None:
        """Take one optimiser step, and then log and validate if they are due."""
        position, schedule = self.position, self.schedule
        self.prepare()
        seed = streams.dropout_seed(self._seeds, position.step)
        batches = self._batches_for_step(position.step)
        self.stepper.step(batches, schedule.rate(position.step), position.step + 1, seed)
        position.step += 1
        self._average_weights()
        interval = self._recipe.validate_every or schedule.steps_per_epoch
        is_validation_due = position.step % interval == 0 or position.step == schedule.steps
        # Reading the loss waits for the device, so it is done rarely.
        if is_validation_due or position.step % min(200, math.ceil(schedule.steps / 100)) == 0:
            self._log_loss()
        if is_validation_due and not position.diverged:
            self._validate()

    def conclude(self) -> None:
        """Put the best weights, or else the last weights, into the network in float32."""
        kept = self.best_weights or self.stepper.weights()
        self.stepper.network.adopt(kept)
        if not all(torch.isfinite(weight).all() for weight in kept.values()):
            self.position.diverged = True

    def _average_weights(self) -> None:
        """Update the mean of the last steps' weights. After the last step it replaces the weights.

        The last validation therefore scores the averaged weights.
        """
        steps_left, stepper = self.schedule.steps - self.position.step, self.stepper
        if (count := self.schedule.averaged_steps - steps_left) < 1:
            return
        weights = stepper.weights()
        if count == 1:
            self.mean_weights = {name: weight.clone() for name, weight in weights.items()}
        means = [self.mean_weights[name] for name in weights]
        torch._foreach_lerp_(means, list(weights.values()), 1 / count)
        if not steps_left:
            stepper.restore(self.mean_weights, stepper.optimizer_state())

    def _batches_for_step(self, step: int) -> list[np.ndarray]:
        epoch, step_in_epoch = divmod(step, self.schedule.steps_per_epoch)
        if epoch not in self._epoch_batches:
            self._epoch_batches = {epoch: self.schedule.batches(self._seeds, epoch)}
        per_step = self._recipe.gradient_accumulation
        return self._epoch_batches[epoch][step_in_epoch * per_step : (step_in_epoch + 1) * per_step]

    def _log_loss(self) -> None:
        position = self.position
        loss = float(self.stepper.loss_sum) / (position.step - position.logged_step)
        self.stepper.loss_sum.zero_()
        position.logged_step, position.diverged = position.step, not math.isfinite(loss)
        if not position.diverged:
            position.loss = loss
            self._add_to_curve("train", {"loss": loss})

    def _validate(self) -> None:
        position, stepper = self.position, self.stepper
        for scored_set in filter(None, (self._validation, *self._tracked)):
            outputs = probabilities(stepper.network, scored_set.data, stepper.engine)
            if not np.isfinite(outputs).all():
                # A set that is only tracked must not affect the run, not even by stopping it.
                position.diverged = position.diverged or scored_set is self._validation
                continue
            measures = scored_set.measures(outputs, self._labels, self._metric)
            self._add_to_curve(scored_set.on, measures)
            if scored_set is self._validation and self._recipe.uses_validation:
                self._keep_if_best(self._metric.sign * measures[self._metric.name])

    def _keep_if_best(self, score: float) -> None:
        position = self.position
        position.validations_since_best += 1
        if position.best_score is None or score > position.best_score:
            position.best_score, position.best_step = score, position.step
            position.validations_since_best = 0
            weights = self.stepper.weights().items()
            self.best_weights = {name: weight.to("cpu", copy=True) for name, weight in weights}

    def _add_to_curve(self, on: str, measures: dict[str, float]) -> None:
        step = self.position.step
        point = {"step": step, "epoch": step / self.schedule.steps_per_epoch, "on": on}
        self.position.curve += [point | {"measure": m, "value": v} for m, v in measures.items()]
