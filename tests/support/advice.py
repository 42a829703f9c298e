"""Follows a message's advice: the flag is taken from its text, and read as the command reads it."""

import re
import shlex

import typer
from support.data import refusal

from seedwise.cli.set_options import reads_a_set
from seedwise.data.library import load_source

_given = {}
_app = typer.Typer(add_completion=False)
_app.command()(reads_a_set(lambda options: _given.update(options)))
_command = typer.main.get_command(_app)


def advised_words(message, flag, occurrence=0):
    """The flag and its value, as a shell would pass them on. WORD=CLASS is only a pattern."""
    found = re.findall(rf"{flag}[ =](?!WORD=)(?:(?:'[^']*'|\"'\")+|\S*[^\s.,])", message)
    assert len(found) > max(occurrence, 0), f"{flag} is not advised in: {message}"
    return shlex.split(found[occurrence])


def options_of(*words):
    _given.clear()
    _command.main(list(words), standalone_mode=False)
    return dict(_given)


def advised(message, flag, occurrence=0):
    """The keys of a [data] table that the advised flag sets."""
    return options_of(*advised_words(message, flag, occurrence))


def following(flag, source, options=None, says=(), occurrence=0, load=load_source):
    """The set as it is read once the flag that its refusal advises has been added."""
    message = refusal(load, source, options or {})
    assert [part for part in says if part not in message] == [], message
    return load(source, (options or {}) | advised(message, flag, occurrence))


def labels_of(pairs):
    return [label if isinstance(label, str) else None for label in pairs.rows["label"]]
