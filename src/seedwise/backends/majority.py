"""The baseline that gives every row the training set's class shares."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.backends.estimator import Estimator, Weights
from seedwise.spec.recipe import Feature


class Majority(Estimator):
    description = "a baseline that always gives the commonest label"
    is_baseline = True
    # [vary] is allowed: no seed changes the answers, so a variance of zero is correct.
    unsupported = {f: why for f, why in Estimator.unsupported.items() if f is not Feature.VARY}
    non_entailment: ClassVar[Literal["either"]] = "either"  # type: ignore[misc]  # and not a key

    def fit(
        self,
        train: pd.DataFrame,
        validation: pd.DataFrame | None,
        classes: Sequence[str],
        seed: int,
    ) -> Weights:
        counts = train["label"].value_counts().reindex(classes, fill_value=0)
        return {"logits": np.log(counts.to_numpy(np.float32).clip(min=1e-30))}

    def predict(self, weights: Weights, rows: pd.DataFrame) -> NDArray[Any]:
        counts = np.exp(weights["logits"] - weights["logits"].max())
        return np.tile(counts / counts.sum(), (len(rows), 1))
