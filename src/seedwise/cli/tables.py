"""The table commands. Each is made from a method of `Study`: its arguments and its docstring."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seedwise.api.commands import documented, table_of
from seedwise.api.study import Study
from seedwise.cli.options import Directory, Format, OutputFormat, make_flags, with_flags
from seedwise.cli.output import NOT_MET, emit

if TYPE_CHECKING:
    from seedwise.results.table import Table

MakeTable = Callable[..., "Table"]


def command_for(name: str) -> Callable[..., None]:
    """Make the command for the method of `Study` with this name."""
    method, wrapper = getattr(Study, name), _WRAPPERS.get(name)

    def command(directory: Directory, format: Format = OutputFormat.table, **flags: Any) -> None:
        make_table = partial(table_of(method), Study(directory))
        table = wrapper(make_table, format, **flags) if wrapper else make_table(**flags)
        emit(table, format)
        if flags.get("require") is not None and not table.frame["met"].all():
            raise typer.Exit(NOT_MET)

    command.__doc__ = documented(method)[0]
    directory, format, _ = inspect.signature(command).parameters.values()
    declared = list(inspect.signature(wrapper).parameters.values())[2:-1] if wrapper else []
    flags = make_flags(method, shared=Study) | {flag.name: flag for flag in declared}
    return with_flags(command, [directory, format, *flags.values()])


def _hans_table(
    make_table: MakeTable,
    format: OutputFormat,
    level: Annotated[
        str | None, typer.Option(metavar="NAME", help=documented(Study.hans)[1].get("level"))
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each subcase with an example and its meaning.")
    ] = False,
    **flags: Any,
) -> "Table":
    table = make_table(level=level or ("subcases" if explain else "cells"), **flags)
    if not explain or "failure" not in table.frame.columns:
        return table
    names = [n for n in table.shown or () if table.frame[n].dtype.kind not in "fi" and n != "name"]
    return replace(table, shown=[*names, "mean", "example", "failure"])


def _with_default_top(rows: int) -> MakeTable:
    """Make a wrapper whose default for --top is `rows`. JSON and CSV still get all rows."""

    def wrapper(make_table: MakeTable, format: OutputFormat, **flags: Any) -> "Table":
        lists_rows = flags.get("examples", True) and not flags.get("per_class")
        is_for_people = format not in (OutputFormat.json, OutputFormat.csv)
        if flags["top"] is None and lists_rows and is_for_people:
            flags["top"] = rows
        return make_table(**flags)

    return wrapper


def _status_table(
    make_table: MakeTable,
    format: OutputFormat,
    runs: Annotated[
        bool, typer.Option("--runs", help="List every run, as JSON and CSV do.")
    ] = False,
    **flags: Any,
) -> "Table":
    from seedwise.tables.status import summarise_states

    table = make_table(**flags)
    return summarise_states(table) if format is OutputFormat.table and not runs else table


def _confusion_table(make_table: MakeTable, format: OutputFormat, **flags: Any) -> "Table":
    from seedwise.tables.confusion import shorten_large_matrices

    table = make_table(**flags)
    is_whole = flags["top"] or format in (OutputFormat.json, OutputFormat.csv)
    return table if is_whole else shorten_large_matrices(table)


def _curves_table(
    make_table: MakeTable,
    format: OutputFormat,
    per_seed: Annotated[
        bool, typer.Option("--per-seed", help="List every point of every run, as JSON and CSV do.")
    ] = False,
    **flags: Any,
) -> "Table":
    from seedwise.tables.curves import mean_curves

    table = make_table(**flags)
    is_for_programs = format in (OutputFormat.json, OutputFormat.csv)
    return table if per_seed or is_for_programs else mean_curves(table)


# Commands that do more than call their method. A wrapper may declare further flags.
_WRAPPERS: dict[str, MakeTable] = {
    "hans": _hans_table,
    "examples": _with_default_top(20),
    "stress": _with_default_top(20),
    "changes": _with_default_top(10),
    "datamap": _with_default_top(20),
    "confusion": _confusion_table,
    "curves": _curves_table,
    "status": _status_table,
}
