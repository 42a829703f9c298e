"""A `[models.NAME.search]` table, and the trials that it stands for."""

import itertools
import math
import random
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from seedwise.spec.base import TomlTable
from seedwise.spec.nested_keys import flatten_space


class Range(TomlTable):
    """Values for a random search to draw from. Two whole numbers give whole numbers."""

    low: int | float
    high: int | float
    log: bool = False

    def draw(self, share: float) -> int | float:
        """Return the value that lies this share of the way from `low` to `high`."""
        is_integer = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + is_integer
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        # Rounded, so that the last bits of a machine's `pow` cannot change a run's identity.
        return math.floor(value) if is_integer else float(f"{value:.4g}")

    @model_validator(mode="after")
    def _require_valid_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 where `log` is true")
        return self


class SearchSpec(TomlTable):
    method: Literal["grid", "random"] = "grid"
    """`grid` tries every combination, and `random` draws some."""
    trials: int | None = Field(default=None, gt=0)
    """The number of combinations to try. Default: all for `grid`, and 10 for `random`."""
    seeds: int = Field(default=1, gt=0)
    """The number of seeds for each trial. They differ from the study's seeds."""
    space: dict[str, list[Any] | Range] = Field(min_length=1)
    """For each key to search: a list of values, or for `random` a range such as `{ low = 1e-5, high
    = 1e-3, log = true }`."""

    @field_validator("space", mode="before")
    @classmethod
    def _flatten_params(cls, space: object) -> object:
        return flatten_space(space) if isinstance(space, dict) else space

    @model_validator(mode="after")
    def _require_values(self) -> Self:
        for key, values in self.space.items():
            if values == []:
                raise ValueError(f"`{key}` has no values. List some")
            if self.method == "grid" and isinstance(values, Range):
                raise ValueError(f'a grid needs a list for `{key}`; or set method = "random"')
        return self

    def draws(self) -> list[dict[str, Any]]:
        """Return each trial's values. Asking for more trials does not change the earlier ones."""
        lists = [values for values in self.space.values() if isinstance(values, list)]
        if self.method == "grid":
            grid = itertools.islice(itertools.product(*lists), self.trials)
            return [dict(zip(self.space, values, strict=True)) for values in grid]
        wanted = self.trials or 10
        distinct: dict[str, dict[str, Any]] = {}
        for attempt in range(100 * wanted):  # a small space runs out before `wanted`
            values = {key: self._draw(key, attempt) for key in self.space}
            distinct.setdefault(repr(values), values)
            if len(distinct) == wanted:
                break
        return list(distinct.values())

    def _draw(self, key: str, attempt: int) -> Any:
        share = random.Random(f"{key}:{attempt}").random()  # Python keeps this stream stable
        values = self.space[key]
        return values.draw(share) if isinstance(values, Range) else values[int(share * len(values))]
