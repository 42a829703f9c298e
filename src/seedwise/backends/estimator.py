"""The base class for a model that is fitted to rows in one call, in the manner of scikit-learn."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from seedwise.spec.recipe import Feature, TrainedRecipe

Weights = dict[str, NDArray[Any]]  # arrays of numbers. They are stored as safetensors


class Estimator(TrainedRecipe):
    """A model with `fit` and `predict`. A subclass's fields are its keys in a study file.

    A subclass needs no torch, and no backend or runner of its own.
    """

    backend = "seedwise.backends.estimator_backend:EstimatorBackend"
    runner = "seedwise.backends.estimator_runner:EstimatorRunner"
    unsupported = {
        Feature.VARY: (
            "it uses a single seed, and has no separate seeds for new weights, data order and "
            "dropout."
        ),
        Feature.WINDOWS: "it has no length limit, and reads every text whole.",
        Feature.EXPORT: (
            "`seedwise.load` cannot read this kind of model. Label rows with `seedwise predict`."
        ),
    }

    @abstractmethod
    def fit(
        self,
        train: pd.DataFrame,
        validation: pd.DataFrame | None,
        classes: Sequence[str],
        seed: int,
    ) -> Weights:
        """Learn from rows that have `label`, and either `text` or `premise` and `hypothesis`.

        `validation` is None unless `uses_validation` is true. A class may have no training row.
        """

    @abstractmethod
    def predict(self, weights: Weights, rows: pd.DataFrame) -> NDArray[Any]:
        """The probabilities of `fit`'s classes, as [rows, classes]. The rows have only texts."""
