"""What `seedwise.load` returns."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from threading import Lock
from typing import Any, Protocol

import numpy as np
import pandas as pd

from seedwise.analysis.operating_point import Rule
from seedwise.data.new_rows import read_new_rows
from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import DataError, ModelError, SeedwiseError, SpecError, gist
from seedwise.models.exported.config_files import require_no_outside_link
from seedwise.store.manifest import MANIFEST, ExportManifest, read_manifest
from seedwise.store.run_folder import NewPredictions
from seedwise.tables.predict import answer_frame
from seedwise.wording import count

logger = logging.getLogger(__name__)
# By architecture. Only the one that is needed is imported.
SCORERS = {
    "transformer": "seedwise.serving.transformer:TransformerScorer",
    "tfidf": "seedwise.serving.linear:TfidfScorer",
    "embeddings": "seedwise.serving.linear:EmbeddingsScorer",
}
_LOADING = Lock()  # transformers changes global settings while it loads a model


class ExportScorer(Protocol):
    """One architecture's exported model. It is made from the folder and its manifest."""

    labels: list[str]

    def score(self, pairs: PairSet) -> NewPredictions:
        """Return the probabilities as those of one run. Several threads may call this at once."""


class ExportedModel:
    """An exported model, with the temperature and the threshold that it was exported with."""

    def __init__(self, folder: Path) -> None:
        self.path, self._manifest = folder, _require_manifest(folder)
        warm_up = ["A text."] if self._manifest.single else [("A text.", "A text.")]
        try:
            with _LOADING:
                scorer = resolve_name(SCORERS[self._manifest.architecture])
                self._scorer: ExportScorer = scorer(folder, self._manifest)
            self._answer(read_new_rows(warm_up))  # files that do not fit together fail here
        except (SeedwiseError, MemoryError):
            raise
        except Exception as error:  # the libraries share no error class
            raise ModelError(
                f"The export in {folder} cannot be loaded ({gist(error)}). Copy the whole folder "
                "again, or export the model again."
            ) from error

    def __repr__(self) -> str:
        return f"seedwise.load({str(self.path)!r})"

    @property
    def labels(self) -> list[str]:
        """The classes that the model can answer."""
        return list(self._scorer.labels)

    def predict(self, rows: Any, *, options: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Label new rows, and return the fields of `Study.predict`.

        `rows` is a list of texts, a `(premise, hypothesis)` tuple or a list of them, a frame, or
        a file. `options` says how to read a frame or a file, with the keys of a `[data.NAME]`
        table. Several threads may call this method at once.
        """
        try:
            pairs = read_new_rows(rows, options)
        except DataError as error:
            if isinstance(rows, str) and not os.path.lexists(rows):
                raise DataError(f"{error} To label one text, give it in a list.") from None
            raise
        if pairs.is_single != self._manifest.single:
            raise SpecError(
                f"The model in {self.path} reads {kind_of(self._manifest.single)}, but these are "
                f"{kind_of(pairs.is_single)}. Give a list of "
                f"{'texts' if self._manifest.single else '(premise, hypothesis) tuples'}."
            )
        frame, truncated = self._answer(pairs)
        if truncated:
            logger.warning(
                f"The text of {count(truncated, 'row')} was cut to max_length "
                f"{self._manifest.max_length}."
            )
        return frame

    def _answer(self, pairs: PairSet) -> tuple[pd.DataFrame, int]:
        """Return the answers, and the number of rows that were truncated."""
        predicted, manifest = self._scorer.score(pairs), self._manifest
        if predicted.probabilities.shape[2] != len(self.labels):
            raise ValueError("the model does not have one output for each label")
        if not np.isfinite(predicted.probabilities).all():
            raise ModelError(f"The outputs of the model in {self.path} are not finite numbers.")
        rule = Rule(None, manifest.threshold, bool(manifest.two_way), manifest.out_of_scope)
        frame = answer_frame(self.labels, pairs, predicted, manifest.positive, rule)
        return frame, predicted.truncated or 0


def _require_manifest(folder: Path) -> ExportManifest:
    if not folder.is_dir():
        raise ModelError(f"There is no folder {folder}. Give the folder that `export` wrote.")
    if not (folder / MANIFEST).exists():
        advice = (
            "Give the folder that `export` wrote. If the first release of seedwise wrote it, "
            "export the model again"
        )
        if (folder / "study.json").exists():
            advice = "It is a study folder: open it with `seedwise.open`, or export a model from it"
        raise ModelError(f"{folder} has no {MANIFEST}, which says how to use a model. {advice}.")
    require_no_outside_link(folder, folder.glob("[!.]*"))
    manifest = read_manifest(folder)
    assert manifest is not None
    if manifest.architecture not in SCORERS:
        raise ModelError(f"{folder} holds a kind of model from a later release. Upgrade seedwise.")
    return manifest
