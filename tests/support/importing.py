"""`seedwise import` in this process, and the flags that its messages suggest."""

import io
import json
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import typer

from seedwise.cli import app

INPUTS = Path(__file__).parents[1] / "importer" / "inputs"
_COMMAND = typer.main.get_command(app)


def imported(*arguments):
    """The command's records. A refusal is raised."""
    with redirect_stdout(io.StringIO()) as printed:
        arguments = ["import", *map(str, arguments), "--format", "json"]
        _COMMAND.main(arguments, "seedwise", standalone_mode=False)
    return json.loads(printed.getvalue())


def suggested(message, flag):
    """The flag and its value where the message last gives one, as a shell would split them."""
    word = r"(?:'[^']*'|\"'\"|[^\s'])+"
    values = re.findall(rf"(?:[Gg]ive|with|is|or|in) {flag} ({word})", message)
    values = [value for value in values if not value.startswith("WORD=")]
    assert values, message
    return [flag, *shlex.split(values[-1].rstrip(".,"))]
