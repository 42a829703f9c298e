"""The table commands. Each is made from a method of `Study`: its arguments and its docstring."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seedwise.api.commands import documented, table_of
from seedwise.api.study import Study
from seedwise.cli.options import Directory, Format, OutputFormat, flags_of, with_flags
from seedwise.cli.output import NOT_MET, emit

if TYPE_CHECKING:
    from seedwise.results.table import Table

Ask = Callable[..., "Table"]


def command_for(name: str) -> Callable[..., None]:
    method, own_way = getattr(Study, name), _OWN_WAYS.get(name)

    def command(directory: Directory, format: Format = OutputFormat.table, **flags: Any) -> None:
        ask = partial(table_of(method), Study(directory))
        table = own_way(ask, format, **flags) if own_way else ask(**flags)
        emit(table, format)
        if flags.get("require") is not None and not table.frame["met"].all():
            raise typer.Exit(NOT_MET)

    command.__doc__ = documented(method)[0]
    directory, format, _ = inspect.signature(command).parameters.values()
    own = list(inspect.signature(own_way).parameters.values())[2:-1] if own_way else []
    flags = flags_of(method, shared=Study) | {flag.name: flag for flag in own}
    return with_flags(command, [directory, format, *flags.values()])


def _hans(
    ask: Ask,
    format: OutputFormat,
    level: Annotated[
        str | None, typer.Option(metavar="NAME", help=documented(Study.hans)[1].get("level"))
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show subcases with an example and their meaning.")
    ] = False,
    **flags: Any,
) -> "Table":
    table = ask(level=level or ("subcases" if explain else "cells"), **flags)
    if not explain or "failure" not in table.frame.columns:
        return table
    names = [n for n in table.shown or () if table.frame[n].dtype.kind not in "fi" and n != "name"]
    return replace(table, shown=[*names, "mean", "example", "failure"])


def _at_most(rows: int) -> Ask:
    """People get so many rows unless they give --top. Programs get all."""

    def own_way(ask: Ask, format: OutputFormat, **flags: Any) -> "Table":
        if flags["top"] is None and format not in (OutputFormat.json, OutputFormat.csv):
            flags["top"] = rows
        return ask(**flags)

    return own_way


def _status(
    ask: Ask,
    format: OutputFormat,
    runs: Annotated[bool, typer.Option("--runs", help="List every run in the table.")] = False,
    **flags: Any,
) -> "Table":
    from seedwise.tables.status import summarised

    table = ask(**flags)
    return summarised(table) if format is OutputFormat.table and not runs else table


# Commands that do more than call their method. Flags that these declare join the method's own.
_OWN_WAYS: dict[str, Ask] = {
    "hans": _hans,
    "examples": _at_most(20),
    "datamap": _at_most(20),
    "confusion": _at_most(100),
    "status": _status,
}
