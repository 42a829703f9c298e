"""Bringing in predictions and checkpoints, and using the study's models."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedwise.api import arguments
from seedwise.api.arguments import Files, Names
from seedwise.api.commands import returns_frame
from seedwise.api.install import require_torch
from seedwise.api.methods.base import StudyBase

if TYPE_CHECKING:
    import pandas as pd

    from seedwise.importer.labels import Labels
    from seedwise.importer.naming import Levels
    from seedwise.results.table import Table

logger = logging.getLogger(__name__)


class ModelMethods(StudyBase):
    problems: Sequence[str] = ()
    """A sentence for each run that failed or diverged in the last `run` or `evaluate`."""

    def import_predictions(
        self, files: Any, *, model: str | None = None, on: Any, train: str | None = None,
        labels: "Labels" = None, seeds: Iterable[int] | None = None,
        columns: Sequence[str] | None = None, replace: bool = False,
        options: Mapping[str, Any] | None = None, positive: str | None = None, fixed: bool = False,
        nested: "Levels" = None, crossed: "Levels" = None, blank: str | None = None,
    ) -> "pd.DataFrame":  # fmt: skip
        """Add other tools' predictions to the study, and return a row for each run.

        `on` can also be a frame or a Hugging Face data set.

        Args:
            files: A path, frame or array, or a list of them.
            model: The model's name. Without it, each column that `--column` names is a model.
            on: The set that was predicted.
            train: The set that the model was trained on. Any name is accepted.
            labels: A list of classes, or a dictionary such as a checkpoint's `id2label`.
            seeds: A list with a seed for each run.
            columns: `--column`, as a list.
            replace: Overwrite these seeds' stored predictions on this set.
            options: How to read the set: the keys of a `[data.NAME]` table.
            positive: If each row has one score: the class whose probability it is.
            fixed: The model has no seed to vary, like a vendor's model. Its one run can then meet
                `compare --require`.
            nested: A dictionary, such as `{"pretraining": [0, 0, 1, 1]}`.
            crossed: A dictionary, such as `{"prompt": "short"}`.
            blank: The label that an empty cell counts as, or `drop` to leave its row unscored for
                all imported models. By default, empty cells are refused.

        >>> study.import_predictions("guesses.txt", model="t5", on="pairs:test", seeds=[1])
        """
        from seedwise.api.import_predictions import import_predictions

        return import_predictions(
            self.path, files, model=model, on=on, train=train, labels=labels, seeds=seeds,
            columns=columns, replace=replace, options=options, positive=positive, fixed=fixed,
            nested=nested, crossed=crossed, blank=blank,
        )  # fmt: skip

    @returns_frame
    def evaluate(
        self, on: Any, *, model: str | None = None, train: str | None = None,
        checkpoint: Files = None, labels: Sequence[str] | None = None,
        max_length: int | None = None, revision: str | None = None,
        options: Mapping[str, Any] | None = None, device: str = "auto", engine: str = "auto",
        progress: bool = True, long: str | None = None, seeds: Iterable[int] | None = None,
        stress: Names = None,
    ) -> "Table":  # fmt: skip
        """Score the study's models, or a published checkpoint, on another set. Return the scores.

        `on` can also be a list of names, a frame or a Hugging Face data set.

        Args:
            model: Only these models. With `--checkpoint`: the name to give it.
            train: Only runs trained on this set. With `--checkpoint`: the set that it was trained
                on.
            checkpoint: A published model: a Hub name or a folder. Several checkpoints count as
                seeds of one model.
            labels: The checkpoint's classes in output order, if it does not name them.
            max_length: The checkpoint's length limit in tokens. Default: an export's limit, or else
                at most 512.
            revision: The checkpoint's Hub branch, tag or commit.
            options: How to read the set: the keys of a `[data.NAME]` table.
            device: auto, cpu, cuda or mps.
            engine: auto, or plain to use transformers' own modules.
            progress: Show progress bars.
            long: `windows` scores a long premise in overlapping windows. For a model of the study,
                the results are stored as NAME-windows.
            seeds: A seed for each checkpoint. Default: the seeds in their paths.
            stress: Also score the set after these edits: overlap, negation, length or typos.

        >>> study.evaluate("challenge", model="bert")
        """
        from seedwise.api import evaluate as given
        from seedwise.operations import published_checkpoint as published
        from seedwise.operations.evaluate import EvaluateOptions, evaluate
        from seedwise.operations.zero_shot_classes import require_no_descriptions
        from seedwise.results.table import stacked
        from seedwise.spec.study import ComputeSpec

        folder, compute = self._folder, ComputeSpec.from_flags(device, engine)
        long = arguments.long(long)
        described = published.CheckpointOptions(model, train, revision, labels, max_length, long)
        checkpoints = given.with_checkpoints(described, checkpoint, seeds)
        edits = given.stress_edits(stress)
        how = EvaluateOptions(compute, progress, edits, None if checkpoints else long)
        with folder.working():
            folder.require_inside(working=True)
            if checkpoints:
                require_torch("evaluate")
                runs = published.checkpoint_runs(folder, checkpoints)
            else:
                runs = given.study_runs(self._query(None, model, train))
                require_no_descriptions(runs, options or {})
            tables: list[Table] = []
            self.problems = []
            for pairs in given.sets_to_score(on, options, folder):
                spelled = published.with_label_case(runs, pairs.labels) if checkpoints else runs
                table, problems = evaluate(folder, spelled, pairs, how)
                tables.append(table)
                self.problems += problems
        self._warn_of_problems()
        return stacked(tables)

    @returns_frame
    def predict(
        self, pairs: Any, *, model: str | None = None, train: str | None = None,
        seed: int | None = None, options: Mapping[str, Any] | None = None, device: str = "auto",
        engine: str = "auto", long: str | None = None, calibrate: bool = False,
        positive: str | None = None, recall: float | None = None, precision: float | None = None,
        accuracy: float | None = None, coverage: float | None = None,
        confidence: float | None = None, choose_on: str | None = None,
    ) -> "Table":  # fmt: skip
        """Label new rows with the mean of all seeds' probabilities, or with one seed.

        For `calibrate` and the goals, see `threshold`.

        Args:
            pairs: A file, a set's name, a frame, a `(premise, hypothesis)` tuple, or a list of such
                tuples or of single texts.
            model: The model, if the study has several.
            train: The model's training set, if it has several.
            seed: Use only this seed.
            options: How to read the set: the keys of a `[data.NAME]` table.
            device: auto, cpu, cuda or mps.
            engine: auto, or plain to use transformers' own modules.
            long: `windows` scores a long premise in overlapping windows, and shows the deciding
                window.
            choose_on: Choose the temperature and threshold on this set. Default: the validation
                split.

        >>> study.predict([("A dog runs.", "An animal moves.")], model="bert")
        """
        from seedwise.api.sets import new_pairs
        from seedwise.api.tuning import read_tuning, require_use
        from seedwise.operations.predict import PredictOptions, predict
        from seedwise.operations.stored_runs import needs_torch, usable
        from seedwise.results.select import one_condition
        from seedwise.spec.study import ComputeSpec

        query, compute = self._query(None, model, train), ComputeSpec.from_flags(device, engine)
        tuning = read_tuning(
            query.view, calibrate, positive, confidence,
            recall=recall, precision=precision, accuracy=accuracy, coverage=coverage,
        )  # fmt: skip
        require_use(tuning, choose_on)
        descriptions = (options or {}).get("descriptions") or {}
        how = PredictOptions(compute, arguments.long(long), tuning, choose_on, descriptions)
        runs = usable(self._folder, one_condition(query, seed))
        if needs_torch(runs[0][1]):
            require_torch("predict")
        return predict(query.view, runs, new_pairs(pairs, options, self._folder), how)

    def export(
        self, out: str | Path, *, model: str | None = None, train: str | None = None,
        seed: int | None = None, as_: str = "transformers", on: Names = None,
        calibrate: bool = False, positive: str | None = None, recall: float | None = None,
        precision: float | None = None, accuracy: float | None = None,
        coverage: float | None = None, confidence: float | None = None,
        choose_on: str | None = None,
    ) -> Path:  # fmt: skip
        """Write one trained model as a folder that `seedwise.load` opens.

        Returns the folder's path. For `calibrate` and the goals, see `threshold`.

        Args:
            out: The new folder to write.
            model: The model, if the study has several.
            train: The model's training set, if it has several.
            seed: The seed to export. Default: the best on validation.
            as_: `transformers` keeps the model's own format. `onnx` and `onnx-int8` run without
                torch. An ONNX file is also scored, added to the study as NAME-onnx or
                NAME-onnx-int8, and compared with the original.
            on: Score the ONNX file only on these sets.
            choose_on: Choose the temperature and threshold on this set. Default: the validation
                split.

        >>> study.export("shipped", model="bert")
        """
        self._export(
            out, model=model, train=train, seed=seed, as_=as_, on=on, calibrate=calibrate,
            positive=positive, recall=recall, precision=precision, accuracy=accuracy,
            coverage=coverage, confidence=confidence, choose_on=choose_on,
        )  # fmt: skip
        return Path(out).expanduser()

    def _export(
        self, out: str | Path, *, model: str | None, train: str | None, seed: int | None, as_: str,
        on: Names, choose_on: str | None, **goal: Any,
    ) -> "Table | None":  # fmt: skip
        """Export a run. For ONNX, return the comparison that the command prints."""
        from seedwise.api.tuning import read_tuning, require_use
        from seedwise.operations.ship import FORMATS, ExportOptions, ship
        from seedwise.operations.stored_runs import needs_torch, usable
        from seedwise.results.select import one_condition
        from seedwise.spec.recipe import Feature

        runs = one_condition(self._query(None, model, train), seed)
        if needs_torch(usable(self._folder, runs, Feature.EXPORT, warn=False)[0][1]):
            require_torch("export")
        with self._folder.working():
            query, kind = self._query(on, model, train), arguments.choice("as", as_, FORMATS)
            require_use(tuning := read_tuning(query.view, **goal), choose_on)
            return ship(query, ExportOptions(Path(out).expanduser(), seed, kind, tuning, choose_on))

    def _warn_of_problems(self) -> None:
        """Warn of the first problem only: each was logged already, and `status` lists them all."""
        if self.problems:
            separator = "\n" if "\n" in self.problems[0] else " "  # a traceback ends its line
            others = f"{separator}`seedwise status {self.path}` lists all problems."
            logger.warning(self.problems[0] + (others if len(self.problems) > 1 else ""))
