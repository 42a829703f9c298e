"""Reads and writes the files of one run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seedwise.errors import StoreError
from seedwise.store import files, locks, outside
from seedwise.store.records import EvaluationFacts, Failure, Progress, RunRecord

REDO = "Run the study or the import again to rewrite the file."
RECORD, FAILURE, DYNAMICS = "run.json", "failure.json", "dynamics.parquet"
NO_PREDICTION = -1  # in `Predictions.codes`: an import left the row out, or a reply named no answer


@dataclass(frozen=True)
class Predictions:
    """One run's answers for every row of one set, in order, and never merged to two-way."""

    codes: NDArray[np.int16]  # [rows], positions in `facts.labels`
    probabilities: NDArray[np.float32] | None  # [rows, labels], NaN where there is no prediction
    facts: EvaluationFacts
    answer_mass: NDArray[np.float32] | None = None  # [rows], a local model's total on the answers

    @property
    def answers(self) -> NDArray[np.str_]:
        """Each row's predicted label, or "" where there is none."""
        return np.array([*self.facts.labels, ""])[self.codes]

    def agree_with(self, other: "Predictions") -> bool:
        """Whether the answers are equal, and also the probabilities if both have them."""
        if not np.array_equal(self.answers, other.answers):
            return False
        if self.probabilities is None or other.probabilities is None:
            return True
        if sorted(self.facts.labels) != sorted(other.facts.labels):
            return False
        in_order = other.probabilities[:, list(map(other.facts.labels.index, self.facts.labels))]
        return np.allclose(self.probabilities, in_order, rtol=0, atol=1e-6, equal_nan=True)


@dataclass(frozen=True)
class NewPredictions:
    """Several runs' answers for rows that are not stored."""

    probabilities: NDArray[np.float32]  # [runs, rows, classes]
    truncated: int | None = None  # rows that were cut to the length limit
    unknown_words: float | None = None
    # [rows, 3]: how many windows each row has, and the deciding one's start and end in the premise
    windows: NDArray[np.int64] | None = None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights = path / "weights"
        self.checkpoint = path / "checkpoint.safetensors"
        self.dynamics_file = path / DYNAMICS
        self.replies = path / "replies.jsonl"  # of an endpoint
        self.scored = path / "scored.parquet"  # a prompted run's rows of an unfinished set

    def record(self) -> RunRecord | None:
        """Read `run.json`, or return None if the run has not finished training."""
        return files.read_record(self.path / RECORD, RunRecord, REDO)

    def commit(self, record: RunRecord) -> None:
        """Write `run.json`, which marks the run's training as finished."""
        files.write_record(self.path / RECORD, record)

    def checked_weights(self) -> Path:
        """Return the folder of weights, after checking every file against its checksum."""
        cure = f"Delete {self.path} and run the study again to retrain this run."
        record = self.record()
        if record is None or not self.weights.is_dir():
            raise StoreError(f"{self.weights} was not kept. {cure}")
        checksums = files.checksums(self.weights)
        for name, checksum in record.weights.items():
            if checksums.get(name) != checksum:
                raise files.DamagedFileError(self.weights / name, cure)
        return self.weights

    def evaluated(self) -> set[str]:
        """Return the fingerprints of the sets that the run has predictions for."""
        try:
            paths = list((self.path / "predictions").iterdir())
        except FileNotFoundError:
            return set()
        return {path.stem for path in paths if re.fullmatch(rf"{outside.HASH}\.parquet", path.name)}

    def predictions_file(self, fingerprint: str) -> Path:
        return self.path / "predictions" / f"{fingerprint}.parquet"

    def write_predictions(self, fingerprint: str, predictions: Predictions) -> None:
        labels, codes = predictions.facts.labels, predictions.codes
        columns = {
            "row": pa.array(np.arange(len(codes), dtype=np.int32)),
            "prediction": pa.array(labels).take(pa.array(codes, mask=codes == NO_PREDICTION)),
        }
        if predictions.probabilities is not None:
            for label, column in zip(labels, predictions.probabilities.T, strict=True):
                columns[f"p_{label}"] = pa.array(column, type=pa.float32(), from_pandas=True)
        if predictions.answer_mass is not None:
            columns["answer_mass"] = pa.array(predictions.answer_mass, type=pa.float32())
        facts = predictions.facts.model_dump(mode="json")
        files.write_parquet(self.predictions_file(fingerprint), pa.table(columns), facts)

    def predictions(self, fingerprint: str, probabilities: bool = False) -> Predictions:
        """Read the predictions for a set. Rows that fail their checksum raise an error."""
        path = self.predictions_file(fingerprint)
        wanted = None if probabilities else ["prediction"]
        table, stored = files.read_parquet(path, REDO, wanted, coded=["prediction"])
        try:
            facts = EvaluationFacts.model_validate(stored)
            codes = [_label_codes(chunk, facts.labels) for chunk in table["prediction"].chunks]
            values = None
            if any(name.startswith("p_") for name in table.column_names):
                values = np.stack([table[f"p_{name}"].to_numpy() for name in facts.labels], axis=1)
        except (ValueError, KeyError) as error:
            raise files.DamagedFileError(path, REDO) from error
        mass = table["answer_mass"].to_numpy() if "answer_mass" in table.column_names else None
        return Predictions(np.concatenate(codes), values, facts, mass)

    def write_curve(self, points: Sequence[dict[str, object]]) -> None:
        files.write_parquet(self.path / "curve.parquet", pa.Table.from_pylist(points, _CURVE))

    def curve(self) -> pd.DataFrame:
        """Read the learning curve, which is empty for a run that was not trained."""
        path = self.path / "curve.parquet"
        if not path.exists():
            return _CURVE.empty_table().to_pandas()
        cure = "Delete it; only this run's learning curve is lost."
        return files.read_parquet(path, cure)[0].to_pandas()

    def write_dynamics(self, values: NDArray[np.float32], labels: Sequence[str]) -> None:
        """Store probabilities as [epochs, rows, labels], NaN where an epoch did not reach a row."""
        epochs, rows = np.indices(values.shape[:2], dtype=np.int32).reshape(2, -1)
        columns: dict[str, NDArray[Any]] = {"epoch": epochs, "row": rows}
        columns |= {f"p_{name}": values[..., i].ravel() for i, name in enumerate(labels)}
        files.write_parquet(self.dynamics_file, pa.table(columns))

    def dynamics(self, labels: Sequence[str], rows: int) -> NDArray[np.float32]:
        """Read the training rows' probabilities, as [epochs, rows, labels]."""
        cure = f"Delete {self.path} and run the study again to retrain this run."
        table, _ = files.read_parquet(self.dynamics_file, cure)
        try:
            values = np.stack([table[f"p_{name}"].to_numpy() for name in labels], axis=1)
            return values.reshape(-1, rows, len(labels))
        except (ValueError, KeyError) as error:
            raise files.DamagedFileError(self.dynamics_file, cure) from error

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Try to become the run's only writer. The claim ends if its process dies."""
        with locks.held(self.path / "lock", seconds=0.5) as is_claimed:
            if is_claimed:
                for left_behind in self.path.glob(f"**/.*{files.PARTIAL}"):
                    files.remove(left_behind)
            try:
                yield is_claimed
            finally:
                if is_claimed:
                    with suppress(OSError):  # the file is ignored without the lock anyway
                        files.remove(self.path / "progress.json")

    def report_progress(self, progress: Progress) -> None:
        with suppress(files.WriteError):  # no run may fail for the sake of its progress bar
            files.write_record(self.path / "progress.json", progress, durable=False)

    def progress(self) -> Progress | None:
        """Read the run's progress, or return None unless a live worker has the run."""
        try:
            progress = files.read_record(self.path / "progress.json", Progress, REDO)
        except files.DamagedFileError:
            return None
        return progress if progress and locks.is_held(self.path / "lock") else None

    def failure(self) -> Failure | None:
        try:
            return files.read_record(self.path / FAILURE, Failure, REDO)
        except files.DamagedFileError as error:
            return Failure(message=str(error))

    def set_failure(self, failure: Failure | None) -> None:
        if failure is None:
            files.remove(self.path / FAILURE)
        else:
            files.write_record(self.path / FAILURE, failure)


def _label_codes(column: pa.DictionaryArray, labels: list[str]) -> NDArray[np.int16]:
    positions = [labels.index(name) for name in column.dictionary.to_pylist()]
    lookup = np.array([*positions, NO_PREDICTION], dtype=np.int16)
    return lookup[column.indices.fill_null(len(positions)).to_numpy()]


_CURVE = pa.schema(
    {
        "step": pa.int64(),
        "epoch": pa.float64(),
        "on": pa.string(),  # "train", or a set
        "measure": pa.string(),  # loss, or a metric's name
        "value": pa.float64(),
    }
)
