"""The flags that say how to read a SET, shared by every command that takes one."""

import inspect
from inspect import Parameter
from typing import Annotated, Any

import typer

from seedwise.cli.options import Command, comma_list, with_flags
from seedwise.errors import SpecError

PANEL = "Reading a data file"  # the heading of these flags in the help
FLAGS = {  # by the key of a `[data.NAME]` table that each sets
    "premise": ("--premise-column", "COLUMN", "The column of the first text."),
    "hypothesis": ("--hypothesis-column", "COLUMN", "The column of the second text."),
    "text": ("--text-column", "COLUMN", "The text column, in a set of single texts."),
    "label": ("--label-column", "COLUMN", "The column of the gold label."),
    "id": ("--id-column", "COLUMN", "The column of the row ids."),
    "split": ("--split-column", "COLUMN", "The column that names each row's split, or `none`."),
    "group": ("--group", "COLUMN", "The column that groups related rows."),
    "votes": (
        "--votes",
        "COLUMN,...",
        "Columns of annotators' labels, or CLASS=COLUMN for counts.",
    ),
    "tags": (
        "--tags",
        "COLUMN=SEPARATOR",
        "A column of tags, with any separator. Can be repeated.",
    ),
    "labels": ("--set-labels", "A,B,C", "The classes that 0, 1, 2 mean in the set."),
    "label_map": ("--label-map", "A=B,C=D", "Rename labels, as in supports=entailment."),
    "out_of_scope": ("--out-of-scope", "LABEL", "The label of rows that no model should answer."),
    "encoding": ("--encoding", "NAME", "The text encoding, such as cp1250."),
    "sheet": ("--sheet", "NAME", "The sheet of an Excel file."),
    "records": ("--records", "KEY", "The list to read, if a JSON file has several."),
    "where": ("--where", "COLUMN=VALUE,...", "Keep only the rows with these values."),
    "header": ("--header/--no-header", "", "Whether the first row names the columns."),
}
_TYPES = {"header": bool | None, "tags": list[str] | None}
Options = dict[str, Any]


def reads_a_set(command: Command) -> Command:
    """Give a command the flags above. It receives them as its argument `options`."""

    def with_options(**given: Any) -> None:
        options = {key: given.pop(f"set_{key}") for key in FLAGS}
        options["labels"] = comma_list(options["labels"])
        options["label_map"] = _parse_mapping(options["label_map"], "--label-map")
        options["votes"] = list_or_mapping(options["votes"], "--votes")
        options["tags"] = _parse_tags(options["tags"])
        options["where"] = _parse_where(options["where"])
        command(options={key: v for key, v in options.items() if v is not None}, **given)

    flags = dict(inspect.signature(command).parameters)
    del flags["options"]
    for key, (name, metavar, help) in FLAGS.items():
        # Where the set is all that a command is about, --labels can only mean the set's.
        names = [name, "--labels"] if key == "labels" and "set" in flags else [name]
        flag = typer.Option(*names, metavar=metavar, help=help, rich_help_panel=PANEL)
        kind = Annotated[_TYPES.get(key, str | None), flag]  # type: ignore[valid-type]
        flags[name] = Parameter(f"set_{key}", Parameter.KEYWORD_ONLY, default=None, annotation=kind)
    with_options.__doc__ = command.__doc__
    return with_flags(with_options, flags.values())


def _parse_assignments(text: str | None, flag: str, example: str) -> list[tuple[str, str]]:
    pairs = [part.partition("=") for part in comma_list(text) or []]
    if not all(sign for _, sign, _ in pairs):
        raise SpecError(f'{flag} is "{text}". Write it as {example}.')
    return [(left.strip(), right.strip()) for left, _, right in pairs]


def _parse_mapping(text: str | None, flag: str) -> dict[str, str] | None:
    return dict(_parse_assignments(text, flag, "supports=entailment,refutes=contradiction")) or None


def list_or_mapping(text: str | None, flag: str) -> list[str] | dict[str, str] | None:
    return _parse_mapping(text, flag) if "=" in (text or "") else comma_list(text)


def _parse_tags(given: list[str] | None) -> dict[str, str] | None:
    """Read --tags. It is repeated for several columns, since a comma may be the separator."""
    parts = (text.partition("=") for text in given or ())
    return {column.strip(): separator for column, _, separator in parts} or None


def _parse_where(text: str | None) -> dict[str, list[str]] | None:
    """Read --where. A column that is named twice may have either value."""
    pairs = _parse_assignments(text, "--where", "answer=accept")
    values = {column: [value for name, value in pairs if name == column] for column, _ in pairs}
    return values or None
