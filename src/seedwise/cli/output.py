"""Prints tables to standard output, and defines the exit statuses."""

import io
import logging
import os
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from seedwise.cli.options import ALL_NOTES, OutputFormat
from seedwise.errors import SeedwiseError
from seedwise.wording import printable

if TYPE_CHECKING:
    from seedwise.results.table import Table

logger = logging.getLogger(__name__)
FAILED, BAD_INPUT, NOT_MET = 1, 2, 3


def emit(table: "Table", format: OutputFormat = OutputFormat.table) -> None:
    """Print a table. Its warnings go to standard error too."""
    from seedwise.render import formats

    if format is not OutputFormat.table or not _stdout_is_stderr():
        for warning in table.warnings:
            logger.warning(warning)
    if format is OutputFormat.table:
        from seedwise.render.terminal import as_terminal

        width = shutil.get_terminal_size((100, 24)).columns
        _write([as_terminal(table, width, ALL_NOTES.get())], None)
    elif format is OutputFormat.markdown:
        _write([formats.as_markdown(table)], "utf-8")
    elif format is OutputFormat.latex:
        _write([formats.as_latex(table)], "utf-8")
    else:
        _write((formats.as_json if format is OutputFormat.json else formats.as_csv)(table), "utf-8")
        for note in table.notes:
            logger.info(printable(note))


def say(line: str) -> None:
    """Print a line to standard output."""
    _write([line + "\n"], None)


def _stdout_is_stderr() -> bool:
    """Whether the table's reader sees standard error too, and so would get a warning twice."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:
        return False


def _write(pieces: Iterable[str], encoding: str | None) -> None:
    """Write to standard output. With no `encoding`, what the locale cannot show is escaped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.stdout.isatty():  # CSV holds users' text as it is
        pieces = (printable(piece, lines=True) for piece in pieces)
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or it fails again on exit
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has all it wants
            raise SeedwiseError(
                f"The output is incomplete: {error.strerror}. Fix that, and run the command again."
            ) from error
