"""`seedwise data list`, `show`, `artefacts` and `fetch`."""

from pathlib import Path
from typing import Annotated

import typer

import seedwise
from seedwise.api.commands import table_of
from seedwise.cli.options import Command, Format, OutputFormat
from seedwise.cli.output import emit
from seedwise.cli.set_options import Options, reads_a_set

StudyFlag = Annotated[
    Path | None,
    typer.Option("--study", metavar="FILE", help="Also use the data tables of this study file."),
]


def list_command(study: StudyFlag = None, format: Format = OutputFormat.table) -> None:
    """The sets, with their splits, slice columns, licence and citation."""
    emit(table_of(seedwise.data_list)(study=study), format)


@reads_a_set
def show_command(
    options: Options,
    set: Annotated[str, typer.Argument(metavar="SET", help="A name, name:split or a file.")],
    study: StudyFlag = None,
    format: Format = OutputFormat.table,
) -> None:
    """A set's rows as they are read, with its class balance and duplicates."""
    emit(table_of(seedwise.data_show)(set, study=study, options=options), format)


@reads_a_set
def artefacts_command(
    options: Options,
    set: Annotated[
        str,
        typer.Argument(metavar="SET", help="A name for its training split, name:split or a file."),
    ],
    study: StudyFlag = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Rows that count as one draw; `row` for none."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="Only this many. A table has 20 by default.")
    ] = None,
    format: Format = OutputFormat.table,
) -> None:
    """The words that give a label away, strongest first. Nothing is trained."""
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
    """Download a set now and check that it reads, so that later commands need no internet."""
    emit(table_of(seedwise.data_fetch)(set), format)


COMMANDS: dict[str, Command] = {
    "list": list_command,
    "show": show_command,
    "artefacts": artefacts_command,
    "fetch": fetch_command,
}
