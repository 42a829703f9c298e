"""`seedwise data list`, `show` and `fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from seedwise.cli import set_options as reading
from seedwise.cli.options import Format, OutputFormat
from seedwise.cli.output import emit

StudyFile = Annotated[
    Path | None,
    typer.Option("--study", metavar="FILE", help="Also use the data tables of this study file."),
]


def register(app: typer.Typer) -> None:
    data = typer.Typer(help="The sets at hand, and how they are read.", no_args_is_help=True)
    data.command("list")(list_command)
    data.command("show")(show_command)
    data.command("fetch")(fetch_command)
    app.add_typer(data, name="data")


def list_command(study: StudyFile = None, format: Format = OutputFormat.table) -> None:
    """The sets, with their splits, slice columns, licence and citation."""
    from seedwise.api.data import data_list

    emit(data_list(study=study), format)


def show_command(
    set: Annotated[str, typer.Argument(metavar="SET", help="A name, name:split or a file.")],
    study: StudyFile = None,
    format: Format = OutputFormat.table,
    premise_column: reading.PremiseColumn = None,
    hypothesis_column: reading.HypothesisColumn = None,
    label_column: reading.LabelColumn = None,
    id_column: reading.IdColumn = None,
    group: reading.Group = None,
    set_labels: reading.SetLabelsOrLabels = None,
    label_map: reading.LabelMap = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
) -> None:
    """A set's rows as they are read, with its class balance and duplicates."""
    from seedwise.api.data import data_show

    options = reading.set_options(
        premise_column, hypothesis_column, label_column, id_column, group, set_labels, label_map,
        encoding, sheet,
    )  # fmt: skip
    emit(data_show(set, study=study, options=options), format)


def fetch_command(
    set: Annotated[
        str, typer.Argument(metavar="SET", help="A built-in set, or vectors such as glove.6B.50d.")
    ],
    format: Format = OutputFormat.table,
) -> None:
    """Download a set now and check that it reads, so that later commands need no internet."""
    from seedwise.api.data import data_fetch

    emit(data_fetch(set), format)
