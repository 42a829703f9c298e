"""The main table commands."""

from typing import Annotated

import typer

from seedwise.cli import diagnoses
from seedwise.cli.options import (
    By,
    Cluster,
    Columns,
    Directory,
    Format,
    Metric,
    Model,
    Old,
    On,
    OutputFormat,
    Train,
)
from seedwise.cli.output import emit, opened

NOT_MET = 3


def register(app: typer.Typer) -> None:
    for command in (scores, agreement, compare, transfer, predictions, table, published):
        app.command()(command)
    diagnoses.register(app)


def scores(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    metric: Metric = None,
    cluster: Cluster = None,
    per_seed: Annotated[bool, typer.Option("--per-seed", help="One row for each run.")] = False,
    old: Old = False,
    format: Format = OutputFormat.table,
) -> None:
    """Accuracy over seeds, with an interval that allows for seeds and examples."""
    frame = opened(directory).scores(
        on=on,
        model=model,
        train=train,
        by=by,
        metric=metric,
        cluster=cluster,
        per_seed=per_seed,
        old=old,
    )
    emit(frame, format)


def agreement(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    per_pair: Annotated[
        bool, typer.Option("--per-pair", help="One row for each pair of runs.")
    ] = False,
    old: Old = False,
    format: Format = OutputFormat.table,
) -> None:
    """How far seeds agree, example by example."""
    study = opened(directory)
    emit(
        study.agreement(on=on, model=model, train=train, by=by, per_pair=per_pair, old=old), format
    )


def compare(
    directory: Directory,
    a: Annotated[str, typer.Argument(metavar="A", help="MODEL or MODEL@TRAIN.")],
    b: Annotated[str, typer.Argument(metavar="B", help="What A is compared with.")],
    on: On = None,
    train: Train = None,
    by: By = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="accuracy or macro-f1, the study's by default. For which is more stable: "
            "sd, kappa_correct or error_overlap.",
        ),
    ] = None,
    cluster: Cluster = None,
    require: Annotated[
        str | None,
        typer.Option(metavar="better|no-worse", help="Exit with 3 unless every row shows this."),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="The loss that no-worse allows, or the gain that better needs, such as 0.005.",
        ),
    ] = None,
    difference: Annotated[
        float, typer.Option(metavar="X", help="The true difference that seeds_needed is for.")
    ] = 0.01,
    bootstrap: Annotated[
        bool, typer.Option("--bootstrap", help="Add the Multi-Bootstrap's interval and p.")
    ] = False,
    format: Format = OutputFormat.table,
) -> None:
    """Is A better than B?"""
    frame = opened(directory).compare(
        a,
        b,
        on=on,
        train=train,
        by=by,
        metric=metric,
        cluster=cluster,
        margin=margin,
        require=require,
        difference=difference,
        bootstrap=bootstrap,
    )
    emit(frame, format)
    if require is not None and not frame["met"].all():
        raise typer.Exit(NOT_MET)


def transfer(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    metric: Metric = None,
    cluster: Cluster = None,
    extremes: Annotated[
        bool,
        typer.Option("--extremes", help="The largest and smallest drop for each pair of sets."),
    ] = False,
    format: Format = OutputFormat.table,
) -> None:
    """Every training set against every test set, with how far accuracy drops."""
    frame = opened(directory).transfer(
        on=on, model=model, train=train, by=by, metric=metric, cluster=cluster, extremes=extremes
    )
    emit(frame, format)


def predictions(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: Columns = None,
    seed: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Only this seed. May be repeated.")
    ] = None,
    old: Old = False,
    format: Format = OutputFormat.table,
) -> None:
    """Every run's answer for every row."""
    study = opened(directory)
    emit(study.predictions(on=on, model=model, train=train, by=by, seed=seed, old=old), format)


def table(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    by: By = None,
    metric: Metric = None,
    cluster: Cluster = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="MODEL[@TRAIN]", help="Mark what is better or worse than this."),
    ] = None,
    across: Annotated[
        str,
        typer.Option(
            metavar="on|train|held-out",
            help="The columns: evaluated sets, training sets, or each training set's own split.",
        ),
    ] = "on",
    format: Format = OutputFormat.table,
) -> None:
    """Models by sets as mean ± sd, for a paper."""
    frame = opened(directory).table(
        on=on,
        model=model,
        train=train,
        by=by,
        metric=metric,
        cluster=cluster,
        baseline=baseline,
        across=across,
    )
    emit(frame, format)


def published(
    directory: Directory,
    on: On = None,
    model: Model = None,
    train: Train = None,
    all: Annotated[bool, typer.Option("--all", help="Also for sets that the study lacks.")] = False,
    format: Format = OutputFormat.table,
) -> None:
    """Published accuracies beside this study's."""
    emit(opened(directory).published(on=on, model=model, train=train, all=all), format)
