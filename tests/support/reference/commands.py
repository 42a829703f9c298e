"""The page of commands and flags, from what `--help` shows."""

from collections import Counter
from enum import Enum
from functools import cache
from typing import NamedTuple

import typer.main
from support.reference.markdown import GENERATED, code, document, link, table

from seedwise.api.commands import Question
from seedwise.cli import app
from seedwise.cli.set_options import PANEL
from seedwise.wording import listing

_MIN_COMMANDS = 4  # that must have a flag for it to be in the table of shared flags
_HEADINGS = ["Flag", "Meaning"]
_INTRODUCTION = """\
`seedwise COMMAND --help` prints the same descriptions, and `seedwise --version` the version.
DIR is a study folder. Flags that select models or sets can be repeated, or given as `A,B`.
[Fields](fields.md) describes what the commands print.

The exit status is 0 for success, 1 if a run or check failed, 2 for bad input, and 3 if
`compare --require` was not met."""


class Flag(NamedTuple):
    """A flag or a positional argument."""

    name: str
    usage: str
    meaning: str


@cache
def every_command():
    """Each command by its name, such as "folder pack", in the order of `seedwise --help`."""
    top, commands = typer.main.get_command(app).commands, {}
    for name in sorted(top, key=lambda name: list(Question).index(top[name].rich_help_panel)):
        inner = getattr(top[name], "commands", {"": top[name]})
        commands |= {f"{name} {word}".strip(): command for word, command in inner.items()}
    return commands


def _is_argument(parameter):
    return parameter.param_type_name == "argument"


def _flag(parameter):
    meaning, default = parameter.help, parameter.default
    if _is_argument(parameter):
        name = usage = parameter.metavar or parameter.name.upper()
    else:
        name, *others = [*parameter.opts, *parameter.secondary_opts]
        usage = "/".join([name, *others])
        if parameter.is_flag:
            default = name if default else None
        elif isinstance(default, Enum):
            meaning += f" Values: {code(type(default), ', ')}."
            usage += " NAME"
        else:
            usage += f" {parameter.metavar}"
    if default is not None:
        meaning += f" Default: `{default}`."
    return Flag(name, usage, meaning.replace(" Can be repeated.", _repeats(name)))


def _repeats(name):
    """The introduction says which flags of the tables can be repeated."""
    return "" if name in ("--on", "--model", "--train") else " Can be repeated."


def _reading_flags(command):
    return [_flag(p) for p in command.params if p.rich_help_panel == PANEL]


def _other_flags(command):
    """Positional arguments come first. The introduction describes DIR."""
    parameters = sorted(command.params, key=lambda parameter: not _is_argument(parameter))
    return [_flag(p) for p in parameters if p.rich_help_panel != PANEL and p.name != "directory"]


def _shared_flags():
    """The flags that many commands have with one meaning. Each name is there only once."""
    uses = Counter(flag for command in every_command().values() for flag in _other_flags(command))
    by_name = {}
    for flag, times in uses.most_common():
        if times >= _MIN_COMMANDS:
            by_name.setdefault(flag.name, flag)
    return list(by_name.values())


def _usage(name, command):
    """The shortest form of the command: its arguments, and the flags that it requires."""
    words = [
        _flag(p).usage if p.required else f"[{_flag(p).usage}]"
        for p in sorted(command.params, key=lambda parameter: not _is_argument(parameter))
        if p.required or _is_argument(p)
    ]
    return " ".join(["seedwise", name, *words])


def _rows(flags):
    return [(f"`{flag.usage}`", flag.meaning) for flag in flags]


def _section(name, command, shared, described_in):
    """Describe a command. `described_in` has the command that first described each flag."""
    flags, rows, repeated = _other_flags(command), [], {}
    for flag in (flag for flag in flags if flag not in shared):
        if flag.name.startswith("--") and described_in.setdefault(flag, name) != name:
            repeated.setdefault(described_in[flag], []).append(flag.name)
        else:
            rows += _rows([flag])
    rows += [(code(names), f"As in {link(other)}.") for other, names in repeated.items()]
    others = [code(flag.name for flag in shared if flag in flags)]
    others += [link(PANEL, text="the flags for data files")] * bool(_reading_flags(command))
    return [
        f"## {name}",
        " ".join(command.help.split()),
        f"```\n{_usage(name, command)}\n```",
        table(_HEADINGS, rows),
        any(others) and f"Shared: {listing(filter(None, others))}.",
    ]


def page():
    commands, shared, described_in = every_command(), _shared_flags(), {}
    return document(
        "# Commands",
        GENERATED,
        _INTRODUCTION,
        "## Shared flags",
        "Each command lists the shared flags that it takes.",
        table(_HEADINGS, _rows(shared)),
        f"## {PANEL}",
        "These flags do the same as [the keys of `[data.NAME]`](study-keys.md#dataname). Only the "
        "`data` commands accept `--labels` for `--set-labels`.",
        table(_HEADINGS, _rows(_reading_flags(commands["data show"]))),
        *(b for name in commands for b in _section(name, commands[name], shared, described_in)),
    )
