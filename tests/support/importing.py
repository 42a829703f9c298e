"""`seedwise import` in this process."""

import io
import json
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
