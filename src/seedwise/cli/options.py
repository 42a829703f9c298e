"""Flags, made from the functions' arguments and docstrings so that each is described once."""

import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from enum import StrEnum
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from seedwise.api.arguments import DisplayNames, File, Files, Names, Seeds
from seedwise.api.commands import documented
from seedwise.errors import SpecError
from seedwise.metrics import METRICS
from seedwise.wording import listing, split_names

_MAX_SEEDS = 100_000
# How a verb's argument is given on the command line, where that is not as in Python.
_TYPES: dict[object, object] = {
    Names: list[str] | None,
    Files: list[str] | None,
    DisplayNames: list[str] | None,
    Seeds: list[int] | None,
    File: str | None,
    str | Path | None: Path | None,
    Any: str,
}
_PLACEHOLDERS: dict[object, str] = {  # by an argument's name, or else by its type
    **dict.fromkeys(["on", "train", "against", "choose_on"], "SET"),
    **dict.fromkeys([int, int | None, list[int] | None], "N"),
    **dict.fromkeys([float, float | None], "X"),
    **dict.fromkeys(["figure", Path | None], "PATH"),
    "by": "COLUMN,...",
    "cluster": "COLUMN",
    "name": "OLD=NEW",
    "baseline": "MODEL",
    "positive": "LABEL",
    "confidence": "P",
}
Command = Callable[..., None]


class OutputFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A study folder.")]
Format = Annotated[
    OutputFormat,
    typer.Option(
        "--format",
        metavar="NAME",
        help=f"{listing(OutputFormat, 'or')}. JSON and CSV have every field, unrounded.",
    ),
]
_AllNotes = Annotated[
    bool,
    typer.Option(
        "--all-notes",
        help="Print all notes under the table, not only the five most important lines.",
    ),
]
ALL_NOTES = ContextVar("all_notes", default=False)


def with_all_notes(command: Command) -> Command:
    """Give a command that prints tables the flag `--all-notes`, which `emit` reads."""

    def with_flag(all_notes: _AllNotes = False, **flags: Any) -> None:
        ALL_NOTES.set(all_notes)
        command(**flags)

    with_flag.__doc__ = command.__doc__
    flag = signature(with_flag).parameters["all_notes"]
    return with_flags(with_flag, [*signature(command).parameters.values(), flag])


def make_flags(verb: Callable[..., Any], shared: object = None) -> dict[str, Parameter]:
    """Make a flag for each argument. Its help is in the docstring of `verb` or of `shared`."""
    helps, flags = documented(shared)[1] | documented(verb)[1], {}
    for name, argument in signature(verb).parameters.items():
        if name in ("self", "options", "progress"):
            continue
        help = helps.get(name, "")
        if name == "metric":
            help = f"{listing(METRICS, 'or').replace('_', '-')}. {help}"
        if argument.annotation in (Names, Seeds, Files, DisplayNames):
            help += " Can be repeated."
        kind = _TYPES.get(argument.annotation, argument.annotation)
        placeholder = _PLACEHOLDERS.get(name) or _PLACEHOLDERS.get(kind, "NAME")
        # Without an explicit name, typer would give a switch a --no- form too.
        names = [f"--{name.replace('_', '-')}"] if argument.default is False else []
        names = [f"--{name[:-1]}"] if name.endswith("_") else names  # a keyword of Python
        flag = typer.Option(*names, metavar=placeholder, help=help)
        if argument.default is Parameter.empty and argument.kind is not Parameter.KEYWORD_ONLY:
            flag = typer.Argument(metavar=name.upper(), help=help)
        flags[name] = argument.replace(annotation=Annotated[kind, flag])
    return flags


def passes_to(
    verb: Callable[..., Any], but: Iterable[str] = (), shared: object = None
) -> Callable[[Command], Command]:
    """Give a command the verb's flags as `**flags`, except for `but` and those it declares."""

    def add(command: Command) -> Command:
        *declared, _ = signature(command).parameters.values()
        taken = {*but, *(flag.name for flag in declared)}
        passed = [flag for name, flag in make_flags(verb, shared).items() if name not in taken]
        return with_flags(command, [*declared, *passed])

    return add


def with_flags(command: Command, flags: Iterable[Parameter]) -> Command:
    """Set the signature that typer sees, on a function that takes any keywords."""
    keywords = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flags]
    keywords.sort(key=lambda flag: flag.name in ("format", "all_notes"))
    command.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {flag.name: flag.annotation for flag in keywords}
    return command


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else split_names(text)


def seed_list(text: str, or_else: str = "") -> list[int]:
    """Read numbers and ranges, such as 1,4-6. `or_else` is further advice for the error."""
    seeds: list[int] = []
    for part in [item for item in text.split(",") if item.strip()] or [""]:  # "3," is one seed
        match = re.fullmatch(r"\s*(\d{1,10})(?:\s*(?:-|\.\.)\s*(\d{1,10}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= _MAX_SEEDS:
            raise SpecError(f'--seeds is "{text}". Give {or_else}a list or ranges: 1,2,3 or 0-99.')
        seeds += span
    return seeds
