"""`seedwise doctor`."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

import seedwise
from seedwise.api import install
from seedwise.api.commands import table_of
from seedwise.cli.options import Format, OutputFormat
from seedwise.cli.output import FAILED, emit

if TYPE_CHECKING:
    from seedwise.results.table import Table

logger = logging.getLogger(__name__)


def doctor(
    network: Annotated[
        bool, typer.Option("--network", help="Also test the Hub and the quickstart's downloads.")
    ] = False,
    format: Format = OutputFormat.table,
) -> None:
    """Is this machine ready to train?

    Checks the packages, devices and disk space. Include the output in a bug report.
    """
    if not install.lacking():
        logger.info("Training small networks on each device, which takes up to a minute.")
    table = table_of(seedwise.doctor)(network=network)
    show(table, format)
    raise typer.Exit(0 if table.frame["ok"].all() else FAILED)


def show(table: "Table", format: OutputFormat = OutputFormat.table) -> None:
    """Print the checks. In a terminal table, `ok` is shown as yes or NO."""
    if format is OutputFormat.table:
        device = table.frame["device"].fillna("")
        ok = table.frame["ok"].map({True: "yes", False: "NO"})
        table = replace(table, frame=table.frame.assign(device=device, ok=ok))
    emit(table, format)
