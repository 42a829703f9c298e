"""How many steps a recipe takes, the rows of each batch, and the learning rate at each step."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.store.catalog import Streams
from seedwise.training import streams
from seedwise.training.group_batches import GroupBatches


@dataclass(frozen=True, eq=False)
class Schedule:
    recipe: NetworkRecipe
    rows: int
    groups: NDArray[np.int64] | None = None  # [rows], which `batch_groups` needs

    @cached_property
    def _group_batches(self) -> GroupBatches | None:
        if not self.recipe.batch_groups:
            return None
        assert self.groups is not None
        return GroupBatches(self.groups, self.recipe.batch_size)

    @cached_property
    def batches_per_epoch(self) -> int:
        """The batches in one pass over the rows. The last, short batch is kept."""
        grouped = self._group_batches
        return grouped.count if grouped else math.ceil(self.rows / self.recipe.batch_size)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.batches_per_epoch / self.recipe.gradient_accumulation)

    @cached_property
    def steps(self) -> int:
        """The steps in all. Whole groups may leave batches short, and so take more steps."""
        return self.recipe.step_count(self.batches_per_epoch * self.recipe.batch_size)

    @property
    def averaged_steps(self) -> int:
        """How many of the last steps' weights are averaged."""
        return math.ceil(round(self.recipe.average_weights * self.steps, 6))

    def batches(self, seeds: Streams, epoch: int) -> list[NDArray[np.int64]]:
        """Return the row numbers of each batch of this epoch."""
        if self._group_batches:
            return self._group_batches.draw(streams.order_generator(seeds, epoch))
        order, size = streams.data_order(seeds, epoch, self.rows), self.recipe.batch_size
        return [order[start : start + size] for start in range(0, self.rows, size)]

    def rate(self, step: int) -> float:
        """Return the learning rate after `step` steps, as transformers' schedulers compute it."""
        recipe, warmup = self.recipe, self.recipe.warmup_steps
        if warmup is None:
            warmup = math.ceil(recipe.warmup * self.steps)
        if step < warmup:
            return recipe.learning_rate * step / warmup
        if recipe.schedule == "constant":
            return recipe.learning_rate
        if recipe.schedule == "cosine":
            progress = (step - warmup) / (self.steps - warmup)
            return recipe.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        return recipe.learning_rate * (self.steps - step) / (self.steps - warmup)
