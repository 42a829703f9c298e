"""The command line: arguments in, tables out."""

import atexit
import gc
import inspect
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import seedwise
from seedwise.api.commands import TABLE_COMMANDS, Question
from seedwise.cli import data, demo, doctor, folder, import_predictions, models, report, run, tables
from seedwise.cli.options import Command, with_all_notes
from seedwise.cli.output import BAD_INPUT, say
from seedwise.errors import SeedwiseError
from seedwise.wording import printable


class _BareSwitches:
    """Hides the "<bool>" that typer's help shows after a switch, which takes no value."""

    def get_params(self, ctx: Any) -> list[Any]:
        flags: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for flag in flags:
            if getattr(flag, "is_flag", False):
                flag.metavar = ""
        return flags


class _Command(_BareSwitches, TyperCommand):
    pass


class _CommandGroup(_BareSwitches, TyperGroup):
    pass


app = typer.Typer(
    cls=_CommandGroup,
    help="Train text classifiers over many seeds, and learn which differences are real.\n\n"
    "To start, try `seedwise demo`. For a command's flags, run `seedwise COMMAND --help`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[Question, dict[str, Command]] = {  # besides the table commands
    Question.START: {"demo": demo.demo, "init": run.init, "run": run.run, "doctor": doctor.doctor},
    Question.PAPER: {"report": report.report},
    Question.MODELS: {
        "import": import_predictions.import_command,
        **{"evaluate": models.evaluate, "predict": models.predict, "export": models.export},
    },
}


def _register_commands(
    group: typer.Typer, commands: dict[str, Command], panel: str | None = None
) -> None:
    for name, command in commands.items():
        # The demo prints tables too, but has no --format.
        if name == "demo" or "format" in inspect.signature(command).parameters:
            command = with_all_notes(command)
        group.command(name.replace("_", "-"), cls=_Command, rich_help_panel=panel)(command)


for _question in Question:
    _tables = {n: tables.command_for(n) for n, q in TABLE_COMMANDS.items() if q is _question}
    _register_commands(app, _COMMANDS.get(_question, {}) | _tables, _question)
for _name, _commands, _help in [
    ("data", data.COMMANDS, "List, inspect and download data sets."),
    ("folder", folder.COMMANDS, "Rename or remove a model; clean, merge or pack a study folder."),
]:
    _group = typer.Typer(cls=_CommandGroup, help=_help, no_args_is_help=True)
    _register_commands(_group, _commands)
    app.add_typer(_group, name=_name, rich_help_panel=Question.FILES)


def _show_version(requested: bool) -> None:
    if requested:
        say(f"seedwise {seedwise.__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


class _ToStandardError(logging.Handler):
    """Logs to the current `sys.stderr`, which progress bars replace while they are shown."""

    def emit(self, record: logging.LogRecord) -> None:
        lead = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "")
        # Messages quote users' files, whose control characters must not reach the terminal.
        print(lead + printable(record.getMessage(), lines=True), file=sys.stderr)


def _skip_last_collection() -> None:
    """Skip the garbage collection at exit, which would walk all of torch.

    With Triton it is kept, since Triton lists uncollected objects on standard error.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(50_000)  # at the default, collections take a tenth of a short command
    atexit.register(_skip_last_collection)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logger = logging.getLogger("seedwise")
    logger.handlers, logger.propagate = [_ToStandardError()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="seedwise")
    except SeedwiseError as error:
        logger.error(error)
        sys.exit(BAD_INPUT)
