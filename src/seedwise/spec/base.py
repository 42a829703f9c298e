"""What every table of the study file shares."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from seedwise.metrics import METRICS

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]


class TomlTable(BaseModel):
    """A TOML table: unknown keys are errors, and a field's docstring is its one description."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
