"""Checks what the user's predicting function returns, and converts it to predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise import labels
from seedwise.backends.python.inputs import FitRequest
from seedwise.errors import ModelError, suggestion
from seedwise.store.records import EvaluationFacts
from seedwise.store.run_folder import Predictions
from seedwise.wording import count, listing

_SUM_TOLERANCE = 0.01  # a softmax in bfloat16 is off by up to 0.004
_NAME_THE_COLUMNS = "pd.DataFrame(probabilities, columns=CLASSES), such as model.classes_"


def as_predictions(output: object, rows: int, request: FitRequest) -> Predictions:
    """Convert the answers for so many rows. An error's message completes "It returned ..."."""
    if isinstance(output, pd.DataFrame):
        _require_rows(output, rows)
        classes, probabilities = _read_probabilities(output, request)
        codes = probabilities.argmax(1).astype(np.int16)
        return Predictions(codes, probabilities, EvaluationFacts(labels=classes))
    answers = _as_series(output)
    _require_rows(answers, rows)
    if answers.isna().any():
        raise ModelError(
            f"NaN or None as the label of {_rows_where(answers.isna().to_numpy())}. Give every row "
            "a class."
        )
    names = [str(answer) for answer in answers.tolist()]
    classes, codes = _match_classes(names, request, "label")
    if request.needs_probabilities:
        raise ModelError(
            f"only labels, but {request.needs_probabilities} needs probabilities. Return "
            f"{_NAME_THE_COLUMNS}."
        )
    return Predictions(codes, None, EvaluationFacts(labels=classes))


def _as_series(output: object) -> pd.Series:
    """Return a sequence of labels as a series, and refuse everything else."""
    if isinstance(output, pd.Series):
        return output
    shape = getattr(output, "shape", None)
    if not (shape or isinstance(output, list | tuple)):
        raise ModelError(
            f"{'None' if output is None else f'a {type(output).__name__}'}. Return a frame with a "
            "column of probabilities for each class, or a sequence of labels."
        )
    if shape is None:
        assert isinstance(output, list | tuple)
        is_table = any(isinstance(item, list | tuple | np.ndarray) for item in output)
    else:
        is_table = len(shape) > 1
    if is_table:
        table = f"an array of shape {tuple(shape)}" if shape else "a list of lists"
        raise ModelError(
            f"{table}, whose columns have no names, so the order of the classes is unknown. "
            f"Return {_NAME_THE_COLUMNS}."
        )
    return pd.Series(output.tolist() if hasattr(output, "tolist") else output, dtype=object)


def _require_rows(output: pd.DataFrame | pd.Series, rows: int) -> None:
    if len(output) != rows:
        raise ModelError(
            f"the wrong shape: {count(len(output), 'row')} of answers for {count(rows, 'row')}. "
            "Answer every row once."
        )
    if not output.index.equals(pd.RangeIndex(rows)):
        is_reordered = set(output.index) == set(range(rows))
        problem = "is in another order than" if is_reordered else "is not"
        advice = "Return it with .sort_index()" if is_reordered else "Keep the rows' index"
        raise ModelError(
            f"a {'frame' if output.ndim == 2 else 'series'} whose index {problem} that of the rows "
            f"that it was given, so answers could be matched to the wrong rows. {advice}."
        )


def _read_probabilities(
    frame: pd.DataFrame, request: FitRequest
) -> tuple[list[str], NDArray[np.float32]]:
    """Return the classes, and the frame's values in their order, as [rows, classes]."""
    classes, codes = _match_classes([str(name) for name in frame.columns], request, "column")
    counts = dict(zip(classes, np.bincount(codes, minlength=len(classes)), strict=True))
    if repeated := [name for name in classes if counts[name] > 1]:
        raise ModelError(f"two columns for {listing(repeated)}. Return one for each class.")
    if missing := [n for n in classes if not counts[n] and n not in request.absent_classes]:
        raise ModelError(
            f"no column for {listing(missing, most=8)}. Return one for each class, with 0 for a "
            "class that the model never gives."
        )
    try:
        values = frame.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise ModelError("a frame with values that are not numbers. Give probabilities.") from None
    if (is_nan := ~np.isfinite(values).all(1)).any():
        raise ModelError(
            f"NaN or infinite probabilities for {_rows_where(is_nan)}. Check whether the training "
            "diverged, or whether something was divided by 0."
        )
    advice = "Return probabilities, and not logits or scores: apply a softmax."
    if (is_negative := (values < 0).any(1)).any():
        raise ModelError(f"negative probabilities for {_rows_where(is_negative)}. {advice}")
    sums = values.sum(1)
    if (is_off := np.abs(sums - 1) > _SUM_TOLERANCE).any():
        raise ModelError(
            f"probabilities that do not sum to 1 for {_rows_where(is_off)}, where the sum is "
            f"{sums[is_off][0]:.4g}. {advice}"
        )
    probabilities = np.zeros((len(values), len(classes)), np.float32)
    probabilities[:, codes] = values / sums[:, None]
    return classes, probabilities


def _match_classes(
    names: Sequence[str], request: FitRequest, role: str
) -> tuple[list[str], NDArray[np.int16]]:
    """Return the list of classes that the names are from, and each name's position in it."""
    known = {*request.classes, *request.other_classes}
    spelled = {name: name if name in known else labels.class_name(name) for name in names}
    for classes in filter(None, (request.classes, request.other_classes)):
        if set(spelled.values()) <= set(classes):
            positions = {name: classes.index(label) for name, label in spelled.items()}
            return classes, np.array([positions[name] for name in names], np.int16)
    wrong = next(name for name, label in spelled.items() if label not in request.classes)
    advice = suggestion(wrong, request.classes)
    if wrong.isdecimal() and not any(map(str.isdecimal, request.classes)):
        advice = " Use the classes' names, and not numbers."
    raise ModelError(
        f'the unknown class "{wrong:.80}" as a {role}.{advice} The classes are '
        f"{listing(request.classes, most=12)}."
    )


def _rows_where(is_wrong: NDArray[np.bool_]) -> str:
    first, number = int(is_wrong.argmax()), int(is_wrong.sum())
    return f"row {first}" if number == 1 else f"{number:,} rows, first row {first}"
