"""How many steps a recipe takes, and the learning rate at each."""

import math
from dataclasses import dataclass

from seedwise.spec.network_recipes import NetworkRecipe


@dataclass(frozen=True)
class Schedule:
    recipe: NetworkRecipe
    rows: int

    @property
    def rows_per_step(self) -> int:
        return self.recipe.batch_size * self.recipe.gradient_accumulation

    @property
    def steps_per_epoch(self) -> int:
        """The steps in one pass over the rows. The last, short batch is kept."""
        return math.ceil(self.rows / self.rows_per_step)

    @property
    def steps(self) -> int:
        return self.recipe.step_count(self.rows)

    @property
    def averaged_steps(self) -> int:
        """How many of the last steps' weights are averaged."""
        return math.ceil(round(self.recipe.average_weights * self.steps, 6))

    def rate(self, step: int) -> float:
        """Return the learning rate after `step` steps, as transformers' schedulers compute it."""
        recipe, warmup = self.recipe, self.recipe.warmup_steps
        if warmup is None:
            warmup = math.ceil(recipe.warmup * self.steps)
        if step < warmup:
            return recipe.learning_rate * step / warmup
        if recipe.schedule == "constant":
            return recipe.learning_rate
        return recipe.learning_rate * (self.steps - step) / (self.steps - warmup)
