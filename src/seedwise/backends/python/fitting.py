"""Calls the user's `fit`, and then the function that it returns. Only this module runs them."""

import importlib
import os
import random
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seedwise.backends.python.inputs import FitReport, FitRequest, SetToPredict
from seedwise.backends.python.outputs import as_predictions
from seedwise.errors import ModelError, SeedwiseError, gist
from seedwise.jobs import user_code
from seedwise.store import files
from seedwise.store.run_folder import RunFolder

_PACKAGE = Path(__file__).parents[2]


def fit_and_predict(
    request: FitRequest, target: RunFolder, function: Callable[..., Any] | None = None
) -> FitReport:
    """Fit once, and write each set's predictions into `target`. A failure is in the report.

    `function` is the callable, if the request names no file.
    """
    try:
        if request.uses_torch:  # now, so that torch is seeded even if `fit` imports it itself
            with _user_errors(request.name):
                importlib.import_module("torch")
        had_torch = "torch" in sys.modules
        with _restoring_global_state():
            report = _fit_and_predict(request, target, function)
    except SeedwiseError as error:
        return FitReport(error=str(error))
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        report.gpu = torch.cuda.get_device_name()
    # Only a new process frees a GPU's memory, or undoes settings that could not be saved.
    report.is_reusable = report.gpu is None and had_torch == bool(torch)
    return report


def _fit_and_predict(
    request: FitRequest, target: RunFolder, function: Callable[..., Any] | None
) -> FitReport:
    if request.file:
        os.chdir(request.folder)
        _seed_generators(request.seed)
        with _user_errors(f"Loading {request.name}"):
            function = user_code.load(request.file)
    assert function is not None
    train, validation = (path and _read(path) for path in (request.train, request.validation))
    _seed_generators(request.seed)
    began = time.monotonic()
    with _user_errors(request.name, _hints_for_fit(request)):
        predict = function(train, validation, request.seed, **request.params)
    report = FitReport(seconds=time.monotonic() - began, versions=_package_versions(request))
    if not callable(predict):
        returned = "None" if predict is None else f"a {type(predict).__name__}"
        raise ModelError(
            f"{request.name} returned {returned}. Return a function that takes a frame of rows, "
            "and returns their probabilities or labels."
        )
    for rows in request.sets:
        report.seconds_by_set[rows.fingerprint] = _predict_set(predict, rows, request, target)
    return report


def _predict_set(
    predict: Callable[..., Any], rows: SetToPredict, request: FitRequest, target: RunFolder
) -> float:
    """Write one set's predictions, and return the seconds that the user's function took."""
    subject, frame = f"On {rows.on}, the function from {request.name}", _read(rows.path)
    _seed_generators(request.seed)  # so that a set's answers do not depend on the other sets
    row_count, began = len(frame), time.perf_counter()
    with _user_errors(subject, _hints_for_predict(rows)):
        output = predict(frame)
    seconds = time.perf_counter() - began
    try:
        predictions = as_predictions(output, row_count, request)
    except ModelError as error:
        raise ModelError(f"{subject} returned {error}") from None
    facts = predictions.facts
    facts.columns, facts.columns_hash = rows.columns, rows.columns_hash
    target.write_predictions(rows.fingerprint, predictions)
    return seconds


def _read(path: Path) -> pd.DataFrame:
    """Read a new frame for each call, which the user's code is free to change."""
    frame: pd.DataFrame = files.read_parquet(path, "Repeat the command.")[0].to_pandas()
    return frame.copy()  # Arrow's buffers are read-only


def _hints_for_fit(request: FitRequest) -> dict[str, str]:
    hints = {
        "unexpected keyword|positional argument": (
            "seedwise calls fit(train, validation, seed, **params), with the model's `params`."
        )
    }
    if request.train is None:
        hints["NoneType"] = "`train` is None, since the study gives this model no training set."
    elif request.validation is None:
        hints["NoneType"] = (
            "`validation` is None, since this run has no validation rows that are separate from "
            "the reported rows."
        )
    return hints


def _hints_for_predict(rows: SetToPredict) -> dict[str, str]:
    hints = {r"'(label|id)'": "The rows to predict have no `label` and no `id`."}
    for name in rows.withheld:
        hints[f"'{re.escape(name)}'"] = (
            f"The rows to predict lack {name}. If it does not give the label away, name it in "
            "the model's `columns`, with the other columns that you need."
        )
    return hints


@contextmanager
def _user_errors(subject: str, hints: dict[str, str] | None = None) -> Iterator[None]:
    """Turn an error into a ModelError with the user's traceback. `hints` are by its text."""
    try:
        yield
    except (Exception, SystemExit) as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [f for f in trace.stack if not Path(f.filename).is_relative_to(_PACKAGE)]
        if isinstance(error, SeedwiseError) and not trace.stack:
            raise
        matching = (hint for text, hint in (hints or {}).items() if re.search(text, str(error)))
        summary = " ".join([f"{subject} raised {gist(error)}.", *matching])
        lines = trace.format() if trace.stack else ()
        raise ModelError(f"{summary}\n{''.join(lines)}".rstrip()) from None


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@contextmanager
def _restoring_global_state() -> Iterator[None]:
    """Send prints to standard error, and undo what the code changes for later runs."""
    with ExitStack() as undo, redirect_stdout(sys.stderr), redirect_stderr(sys.stderr):
        undo.callback(os.chdir, Path.cwd())
        undo.callback(_set_environment, dict(os.environ))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
        yield


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _package_versions(request: FitRequest) -> dict[str, str]:
    names = set(request.file.packages if request.file else ()) - sys.stdlib_module_names
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(names)}
    return {name: str(version) for name, version in versions.items() if version}
