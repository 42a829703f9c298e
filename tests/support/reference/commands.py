"""The page of commands and flags, from what `--help` shows."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import typer.main
from support.reference.markdown import GENERATED, SHORT_MEANING, code, document, link, table

from seedwise.api.commands import Question
from seedwise.cli import app
from seedwise.cli.set_options import FLAGS, PANEL
from seedwise.metrics import METRICS
from seedwise.wording import listing

_MIN_COMMANDS = 4  # that must have a flag for it to be in the table of shared flags
_HEADINGS = ["Flag", "Meaning"]
_INTRODUCTION = """\
Unless a section shows another form, run a command as `seedwise COMMAND DIR`, where DIR is a study
folder. `--help` prints these descriptions, and [Fields](fields.md) describes the output.

The exit status is 0 for success, 1 if a run or check failed, 2 for bad input, 3 if
`compare --require` was not met, and 128 + n after signal n."""
_OUTPUT_FLAGS = ("--format", "--all-notes")  # nearly every command has these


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
        else:
            usage += f" {parameter.metavar}"
    if default is not None:
        meaning += f" Default: `{default}`."
    return Flag(name, usage, meaning)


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


def _without_metrics(meaning):
    """The table of shared flags has the list of metrics."""
    return meaning.replace(listing(METRICS, "or").replace("_", "-"), "Any metric")


def _section(name, command, shared, described_in):
    """Describe a command. `described_in` has the command that first described each flag."""
    flags, rows, repeated = _other_flags(command), [], {}
    for flag in (flag for flag in flags if flag not in shared):
        is_long = flag.name.startswith("--") and len(flag.meaning.split()) > SHORT_MEANING
        if is_long and described_in.setdefault(flag, name) != name:
            repeated.setdefault(described_in[flag], []).append(flag.name)
        else:
            rows += _rows([flag._replace(meaning=_without_metrics(flag.meaning))])
    rows += [(code(names), f"As in {link(other)}.") for other, names in repeated.items()]
    others = [code(f.name for f in shared if f in flags and f.name not in _OUTPUT_FLAGS)]
    others += [link(PANEL, text="the data file flags")] * bool(_reading_flags(command))
    usage = _usage(name, command)
    return [
        f"## {name}",
        " ".join(command.help.split()),
        usage != f"seedwise {name} DIR" and f"```\n{usage}\n```",
        table(_HEADINGS, rows),
        any(others) and f"Shared: {listing(filter(None, others))}.",
    ]


def _who_takes(flag):
    commands = every_command().items()
    lacking = [f"`{name}`" for name, c in commands if flag not in (p.opts[0] for p in c.params)]
    return f"All commands except {listing(lacking)} take `{flag}`."


def page():
    commands, shared, described_in = every_command(), _shared_flags(), {}
    reading = zip(FLAGS, _reading_flags(commands["data show"]), strict=True)
    return document(
        "# Commands",
        GENERATED,
        _INTRODUCTION,
        "## Shared flags",
        " ".join([*map(_who_takes, _OUTPUT_FLAGS), "Each command lists its other shared flags."]),
        table(_HEADINGS, _rows(shared)),
        "To give several names, you can also write `A,B`.",
        f"## {PANEL}",
        "Each flag sets [a key of `[data.NAME]`](study-keys.md#dataname). Write a list as `A,B` "
        "and a table as `A=B,C=D`, but repeat `--tags`. Only the `data` commands also accept "
        "`--labels` for `--set-labels`.",
        table(["Flag", "Key"], [(code([flag.usage]), code([key])) for key, flag in reading]),
        *(b for name in commands for b in _section(name, commands[name], shared, described_in)),
    )
