"""The page of what is particular to Python, from signatures and docstrings."""

import inspect

from support.reference.commands import every_command
from support.reference.markdown import GENERATED, document, link, table

import seedwise
from seedwise.api.commands import TABLE_COMMANDS, documented

_COMMANDS_WITH_OTHER_NAMES = {"import_predictions": "import", "dry_run": "run"}


def public_verbs():
    functions = [name for name in seedwise.__all__ if name not in ("SeedwiseError", "Study")]
    methods = [item for base in seedwise.Study.__mro__ for item in vars(base).items()]
    return {
        **{f"seedwise.{name}": getattr(seedwise, name) for name in [*functions, "Study"]},
        **{f"study.{name}": f for name, f in methods if callable(f) and not name.startswith("_")},
    }


def command_of(verb):
    """The name of the command that does the same, or None."""
    name = _COMMANDS_WITH_OTHER_NAMES.get(verb.__name__, verb.__name__)
    spellings = (name.replace("_", "-"), name.replace("_", " "))
    return next((spelling for spelling in spellings if spelling in every_command()), None)


def _signature(name, verb):
    """Only the names, since the defaults are those of the command."""
    parameters = [p for p in inspect.signature(verb).parameters.values() if p.name != "self"]
    bare = [p.replace(annotation=p.empty, default=p.empty) for p in parameters]
    return f"`{name}{inspect.Signature(bare)}`"


def _entry(name, verb):
    """The signature, and whatever the docstring says that the command's help does not."""
    prose, arguments = documented(verb)
    command, heading = command_of(verb), _signature(name, verb)
    if command:
        heading += f" is {link(command, 'commands.md')}."
        prose = prose.partition("\n\n")[2]
        helps = " ".join(parameter.help for parameter in every_command()[command].params)
        arguments = {key: text for key, text in arguments.items() if text not in helps}
    if verb is seedwise.Study:  # the others are the shared flags
        arguments = {"path": arguments["path"]}
    lines = [f"- {heading}{'' if command else ':'} {' '.join(prose.split())}".rstrip()]
    return "\n".join([*lines, *(f"  - `{key}`: {text}" for key, text in arguments.items())])


def page():
    verbs = public_verbs()
    methods = {name: verb for name, verb in verbs.items() if name.startswith("study.")}
    tables = {name: verb for name, verb in methods.items() if verb.__name__ in TABLE_COMMANDS}
    order = list(every_command())
    rows = [
        (_signature(name, verb), link(command_of(verb), "commands.md"))
        for name, verb in sorted(tables.items(), key=lambda item: order.index(command_of(item[1])))
    ]
    return document(
        "# Python",
        GENERATED,
        inspect.getdoc(seedwise).partition("\n\n")[2],
        "A keyword has the meaning and the default of [the flag](commands.md) with that name, with "
        "`_` for `-`. This page gives only the differences. `help(study.scores)` shows a method's "
        "full description, with an example.",
        "## Functions",
        "\n".join(_entry(name, verb) for name, verb in verbs.items() if name not in methods),
        "## Methods that use models or write files",
        "\n".join(_entry(name, verb) for name, verb in methods.items() if name not in tables),
        "## Methods that return a table",
        table(["Method", "Command"], rows),
    )
