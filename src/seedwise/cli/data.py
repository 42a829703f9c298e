"""`seedwise data list`, `show`, `artefacts` and `fetch`."""

from pathlib import Path
from typing import Annotated

import typer

import seedwise
from seedwise.api.commands import documented, table_of
from seedwise.api.study import Study
from seedwise.cli.options import Command, Format, OutputFormat
from seedwise.cli.output import emit
from seedwise.cli.set_options import Options, reads_a_set

StudyFlag = Annotated[
    Path | None,
    typer.Option(
        "--study", metavar="FILE", help="Also use the `[data.NAME]` tables of this study file."
    ),
]


def list_command(study: StudyFlag = None, format: Format = OutputFormat.table) -> None:
    """Which data sets are available?

    Gives their splits, slice columns, licences and citations.
    """
    emit(table_of(seedwise.data_list)(study=study), format)


@reads_a_set
def show_command(
    options: Options,
    set: Annotated[str, typer.Argument(metavar="SET", help="NAME, NAME:SPLIT or a file.")],
    study: StudyFlag = None,
    format: Format = OutputFormat.table,
) -> None:
    """How does seedwise read my data?

    Gives the rows, the class balance and the number of duplicates.
    """
    emit(table_of(seedwise.data_show)(set, study=study, options=options), format)


@reads_a_set
def artefacts_command(
    options: Options,
    set: Annotated[
        str,
        typer.Argument(metavar="SET", help="NAME for its training split, NAME:SPLIT or a file."),
    ],
    study: StudyFlag = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help=documented(Study)[1].get("cluster")),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Only this many words. Default: 20, but all in JSON, CSV and Python."
        ),
    ] = None,
    format: Format = OutputFormat.table,
) -> None:
    """Which words give a label away?"""
    if top is None and format not in (OutputFormat.json, OutputFormat.csv):
        top = 20
    make_table = table_of(seedwise.data_artefacts)
    emit(make_table(set, study=study, options=options, cluster=cluster, top=top), format)


def fetch_command(
    set: Annotated[
        str, typer.Argument(metavar="SET", help="A built-in set, or vectors such as glove.6B.50d.")
    ],
    format: Format = OutputFormat.table,
) -> None:
    """Download a data set for offline use."""
    emit(table_of(seedwise.data_fetch)(set), format)


COMMANDS: dict[str, Command] = {
    "list": list_command,
    "show": show_command,
    "artefacts": artefacts_command,
    "fetch": fetch_command,
}
