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
    loss: float | None = None  # the mean over the last logged stretch
    best_score: float | None = None  # negated, where lower is better
    best_step: int | None = None
    validations_since_best: int = 0
    diverged: bool = False
    curve: list[dict[str, Any]] = field(default_factory=list)


class Training:
    """Advanced one step at a time by its owner, who may interleave it with others or stop it."""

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
        self._order: tuple[int, np.ndarray] | None = None
        self._is_prepared = False
        self.position = Position()
        self.best_weights: dict[str, Tensor] = {}
        self.mean_weights: dict[str, Tensor] = {}  # over the averaged steps so far
        if self._recipe.dynamics:
            stepper.dynamics = Dynamics(schedule, len(labels), stepper.engine.device)
        stepper.network.train()

    @property
    def finished(self) -> bool:
        at, patience = self.position, self._recipe.patience
        out_of_patience = patience is not None and at.validations_since_best >= patience
        return at.step >= self.schedule.steps or at.diverged or out_of_patience

    def advance(self) -> None:
        at, schedule = self.position, self.schedule
        if not self._is_prepared:  # only now, since a checkpoint may have moved the position
            self.stepper.prepare(map(self._batches, range(at.step, schedule.steps)))
            self._is_prepared = True
        seed = streams.dropout_seed(self._seeds, at.step)
        self.stepper.step(self._batches(at.step), schedule.rate(at.step), at.step + 1, seed)
        at.step += 1
        self._average()
        every = self._recipe.validate_every or schedule.steps_per_epoch
        validates = at.step % every == 0 or at.step == schedule.steps
        # Reading the loss waits for the device, so it is done rarely.
        if validates or at.step % min(200, math.ceil(schedule.steps / 100)) == 0:
            self._log_loss()
        if validates and not at.diverged:
            self._validate()

    def conclude(self) -> None:
        """Leave the weights to keep in the network, in float32."""
        kept = self.best_weights or self.stepper.weights()
        self.stepper.network.adopt(kept)
        if not all(torch.isfinite(weight).all() for weight in kept.values()):
            self.position.diverged = True

    def _average(self) -> None:
        """After the last step the mean takes the weights' place, so the curve ends on it."""
        left, stepper = self.schedule.steps - self.position.step, self.stepper
        if (number := self.schedule.averaged_steps - left) < 1:
            return
        weights = stepper.weights()
        if number == 1:
            self.mean_weights = {name: weight.clone() for name, weight in weights.items()}
        means = [self.mean_weights[name] for name in weights]
        torch._foreach_lerp_(means, list(weights.values()), 1 / number)
        if not left:
            stepper.restore(self.mean_weights, stepper.optimizer_state())

    def _batches(self, step: int) -> list[np.ndarray]:
        schedule, size = self.schedule, self._recipe.batch_size
        epoch, within = divmod(step, schedule.steps_per_epoch)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, streams.data_order(self._seeds, epoch, schedule.rows)
        rows = self._order[1][within * schedule.rows_per_step :][: schedule.rows_per_step]
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _log_loss(self) -> None:
        at = self.position
        loss = float(self.stepper.loss_sum) / (at.step - at.logged_step)
        self.stepper.loss_sum.zero_()
        at.logged_step, at.diverged = at.step, not math.isfinite(loss)
        if not at.diverged:
            at.loss = loss
            self._record("train", {"loss": loss})

    def _validate(self) -> None:
        at, stepper = self.position, self.stepper
        for watched in filter(None, (self._validation, *self._tracked)):
            found = probabilities(stepper.network, watched.data, stepper.engine)
            if not np.isfinite(found).all():
                # A set that is only tracked may not decide anything, not even this.
                at.diverged = at.diverged or watched is self._validation
                continue
            measures = watched.measures(found, self._labels, self._metric)
            self._record(watched.on, measures)
            if watched is self._validation and self._recipe.chooses:
                self._consider(self._metric.sign * measures[self._metric.name])

    def _consider(self, score: float) -> None:
        at = self.position
        at.validations_since_best += 1
        if at.best_score is None or score > at.best_score:
            at.best_score, at.best_step, at.validations_since_best = score, at.step, 0
            weights = self.stepper.weights().items()
            self.best_weights = {name: weight.to("cpu", copy=True) for name, weight in weights}

    def _record(self, on: str, measures: dict[str, float]) -> None:
        step = self.position.step
        point = {"step": step, "epoch": step / self.schedule.steps_per_epoch, "on": on}
        self.position.curve += [point | {"measure": m, "value": v} for m, v in measures.items()]
