"""The page of what is particular to Python, from signatures and docstrings."""

import inspect
from collections import Counter

from support.reference.commands import every_command
from support.reference.markdown import GENERATED, document, link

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
    """The name, linked to its command if it has one, and the arguments."""
    parameters = [p for p in inspect.signature(verb).parameters.values() if p.name != "self"]
    text = f"`{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}`"
    return link(command, "commands.md", text) if (command := command_of(verb)) else text


def _particulars(verb):
    """The text and the arguments of a docstring, without what the command's help says too."""
    prose, arguments = documented(verb)
    if verb is seedwise.Study:  # its arguments are the shared flags
        return prose.rpartition("\n\n")[0], {}
    if command := command_of(verb):
        helps = " ".join(parameter.help for parameter in every_command()[command].params)
        own = {key: text for key, text in arguments.items() if text not in helps}
        return prose.partition("\n\n")[2], own
    return prose, arguments


def _entry(name, verb, shared):
    prose, arguments = _particulars(verb)
    lines = [": ".join(filter(None, [f"- {_signature(name, verb)}", " ".join(prose.split())]))]
    lines += [f"  - `{k}`: {text}" for k, text in arguments.items() if (k, text) not in shared]
    return "\n".join(lines)


def page():
    verbs = public_verbs()
    others = {name: verb for name, verb in verbs.items() if verb.__name__ not in TABLE_COMMANDS}
    uses = Counter(item for verb in others.values() for item in _particulars(verb)[1].items())
    shared = [item for item, times in uses.items() if times > 1]
    entries = {name: _entry(name, verb, shared) for name, verb in others.items()}
    tables = {command_of(verb): name for name, verb in verbs.items() if name not in others}
    return document(
        "# Python",
        GENERATED,
        inspect.getdoc(seedwise).partition("\n\n")[2],
        "An argument means the same as the flag with that name, with `_` for `-`. Each signature "
        "links to its command, and `help(study.scores)` shows an example. These arguments differ:",
        "\n".join(f"- `{key}`: {text}" for key, text in shared),
        "## Functions",
        "\n".join(text for name, text in entries.items() if name.startswith("seedwise.")),
        "## Methods that use models or write files",
        "\n".join(text for name, text in entries.items() if name.startswith("study.")),
        "## Methods that return a table",
        "\n".join(
            f"- {_signature(tables[command], verbs[tables[command]])}"
            for command in every_command()
            if command in tables
        ),
    )
