"""The recipe of a model that the user's own `fit` function makes."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import JsonValue, field_validator, model_validator

from seedwise.spec.recipe import Feature, TrainedRecipe

_ONLY_FROM_A_STUDY = (
    "only a study file can run your code, and the fitted model is not stored. Put the set under "
    "`evaluate` in the study file, run the study again, and see `seedwise predictions`."
)


class PythonRecipe(TrainedRecipe):
    description = "a model defined in Python"
    backend = "seedwise.backends.python.backend:PythonBackend"
    runner = "seedwise.backends.python.runner:PythonRunner"
    unsupported = {
        Feature.VARY: "it has no separate seeds for new weights, data order and dropout.",
        Feature.NEW_ROWS: _ONLY_FROM_A_STUDY,
        Feature.WINDOWS: "your function gets every text whole, and decides how to read it.",
        Feature.EXPORT: _ONLY_FROM_A_STUDY,
    }
    unhashed = {"extra_train", "fit", "params"}
    stores_weights = False
    may_lack_training_set = True

    fit: str | Callable[..., Any] | None = None
    """Your function `fit(train, validation, seed)`, as `"file.py:function"`, or from Python a
    callable."""
    params: dict[str, JsonValue] = {}
    """Extra keyword arguments for `fit`. In a search or `--set`, write `params.NAME`."""
    columns: list[str] | None = None
    """The columns, besides the texts, that your model gets when it predicts. Default: those that do
    not reveal the label."""

    @field_validator("params", mode="before")
    @classmethod
    def _require_plain_keywords(cls, params: object) -> object:
        for name, value in params.items() if isinstance(params, dict) else ():
            if name in ("train", "validation", "seed"):
                raise ValueError(f"seedwise itself passes `{name}` to `fit`. Use another name")
            if not isinstance(value, str | int | float | list | dict | None):
                raise ValueError(
                    f"`{name}` is a {type(value).__name__}, which cannot be recorded. Give text, a "
                    "number, a list or a table, and make the object inside `fit`"
                )
        return params

    @model_validator(mode="after")
    def _require_function(self) -> Self:
        if not self.fit:
            raise ValueError('the model needs your function, as in fit = "mine.py:fit"')
        return self

    @property
    def function_name(self) -> str:
        """The function as the study file spells it, or a callable's name."""
        if isinstance(self.fit, str):
            return self.fit
        function = getattr(self.fit, "func", self.fit)  # of a `functools.partial`
        return getattr(function, "__name__", type(function).__name__)

    def settings(self) -> dict[str, Any]:
        return dict(self) | {"fit": self.function_name}
