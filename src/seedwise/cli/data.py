"""`seedwise data list`, `show` and `fetch`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import seedwise
from seedwise.api.commands import table_of
from seedwise.cli.options import Format, OutputFormat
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


def fetch_command(
    set: Annotated[
        str, typer.Argument(metavar="SET", help="A built-in set, or vectors such as glove.6B.50d.")
    ],
    format: Format = OutputFormat.table,
) -> None:
    """Download a set now and check that it reads, so that later commands need no internet."""
    emit(table_of(seedwise.data_fetch)(set), format)


COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_command,
    "show": show_command,
    "fetch": fetch_command,
}
