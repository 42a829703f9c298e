"""Commands for a closer look at a study."""

from typing import Annotated

import typer

from seedwise.cli.options import (
    By,
    Columns,
    Directory,
    Format,
    Metric,
    Model,
    On,
    OutputFormat,
    Train,
)
from seedwise.cli.output import emit, opened

_EXAMPLES_ON_SCREEN = 20


def register(app: typer.Typer) -> None:
    for command in (
        hans,
        classes,
        confusion,
        examples,
        difficulty,
        correlations,
        ensemble,
        best_of,
        variance,
        trials,
    ):
        app.command(rich_help_panel="Closer looks")(command)


def hans(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    level: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="total, cells (default), subcases, templates or words."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show subcases with an example and their meaning.")
    ] = False,
    format: Format = OutputFormat.table,
) -> None:
    """HANS by heuristic, subcase, template or deciding word."""
    level = level or ("subcases" if explain else "cells")
    frame = opened(directory).hans(on=on, model=model, train=train, level=level)
    if explain and "failure" in frame.columns:
        names = [name for name in frame.attrs["shown"] if frame[name].dtype.kind not in "fi"]
        frame.attrs["shown"] = [*(n for n in names if n != "name"), "mean", "example", "failure"]
    emit(frame, format)


def classes(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    format: Format = OutputFormat.table,
) -> None:
    """Precision, recall and F1 of each class."""
    emit(opened(directory).classes(on=on, model=model, train=train, by=by), format)


def confusion(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    format: Format = OutputFormat.table,
) -> None:
    """The confusion matrix, averaged over seeds."""
    emit(opened(directory).confusion(on=on, model=model, train=train, by=by), format)


def examples(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: Columns = None,
    always_wrong: Annotated[
        bool,
        typer.Option("--always-wrong", help="Those that no seed gets right: likely label errors."),
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help=f"So many for each model and set. By default {_EXAMPLES_ON_SCREEN} in a table, "
            "and all in JSON and CSV.",
        ),
    ] = None,
    format: Format = OutputFormat.table,
) -> None:
    """The examples that seeds disagree on most."""
    if top is None and format not in (OutputFormat.json, OutputFormat.csv):
        top = _EXAMPLES_ON_SCREEN
    frame = opened(directory).examples(
        on=on, model=model, train=train, by=by, always_wrong=always_wrong, top=top
    )
    emit(frame, format)


def difficulty(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    vectors: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FILE", help="A spaCy pipeline or GloVe, for similarity."),
    ] = None,
    format: Format = OutputFormat.table,
) -> None:
    """Whether length and similarity explain which examples are hard."""
    study = opened(directory)
    emit(study.difficulty(on=on, model=model, train=train, by=by, vectors=vectors), format)


def correlations(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    metric: Metric = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="SET|held-out", help="Correlate each with this one set's score."),
    ] = None,
    format: Format = OutputFormat.table,
) -> None:
    """Which sets or slices rise and fall together from seed to seed."""
    frame = opened(directory).correlations(
        on=on, model=model, train=train, by=by, metric=metric, against=against
    )
    emit(frame, format)


def ensemble(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    metric: Metric = None,
    format: Format = OutputFormat.table,
) -> None:
    """The score of all seeds voting together."""
    emit(opened(directory).ensemble(on=on, model=model, train=train, by=by, metric=metric), format)


def best_of(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    metric: Metric = None,
    format: Format = OutputFormat.table,
) -> None:
    """The score to expect from the best of n seeds."""
    emit(opened(directory).best_of(on=on, model=model, train=train, metric=metric), format)


def variance(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    metric: Metric = None,
    format: Format = OutputFormat.table,
) -> None:
    """How much of the spread comes from the head's weights, the data order and dropout."""
    emit(opened(directory).variance(on=on, model=model, train=train, by=by, metric=metric), format)


def trials(
    directory: Directory,
    model: Model = None,
    train: Train = None,
    expected_best: Annotated[
        bool, typer.Option("--expected-best", help="The best to expect from n trials, for each n.")
    ] = False,
    format: Format = OutputFormat.table,
) -> None:
    """Every trial of a search, on the validation split."""
    emit(opened(directory).trials(model=model, train=train, expected_best=expected_best), format)
