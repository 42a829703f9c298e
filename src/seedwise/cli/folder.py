"""`seedwise folder rename`, `remove`, `merge`, `clean` and `pack`."""

from pathlib import Path
from typing import Annotated

import typer

import seedwise
from seedwise.api.commands import table_of
from seedwise.cli.options import Command, Directory, Format, OutputFormat
from seedwise.cli.output import emit

Yes = Annotated[
    bool,
    typer.Option("--yes", help="Really delete. Otherwise, only list what would go."),
]


def rename_command(
    directory: Directory,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The model's present name.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    format: Format = OutputFormat.table,
) -> None:
    """Rename a model.

    Nothing is trained again. Change the name in the study file too.
    """
    emit(table_of(seedwise.folder_rename)(directory, old, new), format)


def remove_command(
    directory: Directory,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")],
    yes: Yes = False,
    format: Format = OutputFormat.table,
) -> None:
    """Remove a model's runs, and the sets that no other model uses."""
    emit(table_of(seedwise.folder_remove)(directory, model, yes=yes), format)


def merge_command(
    directory: Directory,
    other: Annotated[
        Path, typer.Argument(metavar="OTHER", help="A study folder or pack. It is not changed.")
    ],
    format: Format = OutputFormat.table,
) -> None:
    """Add the seeds, models and sets of another study folder."""
    emit(table_of(seedwise.folder_merge)(directory, other), format)


def clean_command(
    directory: Directory, yes: Yes = False, format: Format = OutputFormat.table
) -> None:
    """Remove the cache, and the files that no model needs."""
    emit(table_of(seedwise.folder_clean)(directory, yes=yes), format)


def pack_command(
    directory: Directory,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The new folder to write.")],
    text: Annotated[
        bool, typer.Option(help="Include the sets' texts, ids and other columns.")
    ] = True,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="With `--no-text`: keep this column. Can be repeated."),
    ] = None,
    format: Format = OutputFormat.table,
) -> None:
    """Copy the results for sharing, without weights, cache, local paths or addresses."""
    emit(table_of(seedwise.folder_pack)(directory, out, text=text, keep=keep), format)


COMMANDS: dict[str, Command] = {
    "rename": rename_command,
    "remove": remove_command,
    "merge": merge_command,
    "clean": clean_command,
    "pack": pack_command,
}
