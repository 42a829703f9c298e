"""Turns functions that make a `Table` into public functions, and into commands."""

import inspect
import logging
import re
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

if TYPE_CHECKING:
    import pandas as pd

    from seedwise.results.table import Table

logger = logging.getLogger(__name__)
P = ParamSpec("P")


class Question(StrEnum):
    """The kinds of question that commands answer. Each is a heading in `seedwise --help`."""

    START = "Run a study"
    SEEDS = "Measure scores and the effect of the seed"
    BETTER = "Compare models"
    OTHER_DATA = "Test on other data"
    SENTENCES = "Look at single rows"
    MORE = "See what more seeds or trials gain"
    CONFIDENCE = "Check probabilities and choose thresholds"
    PAPER = "Write a report or a paper"
    MODELS = "Import, use and export models"
    FILES = "Manage data sets and study folders"


TABLE_COMMANDS: dict[str, Question] = {}  # by the name of a method of `Study`


def returns_frame(make: Callable[P, "Table"]) -> Callable[P, "pd.DataFrame"]:
    """Make a function return a frame, with the caveats as sentences in `note` and `attrs`."""

    @wraps(make)
    def verb(*arguments: P.args, **keywords: P.kwargs) -> "pd.DataFrame":
        table = make(*arguments, **keywords)
        frame = table.flat()
        frame.attrs = {"notes": table.notes, "warnings": table.warnings}
        for warning in frame.attrs["warnings"]:
            logger.warning(warning)
        return frame

    verb.__annotations__ = make.__annotations__ | {"return": "pandas.DataFrame"}
    signature = inspect.signature(make).replace(return_annotation="pandas.DataFrame")
    verb.__signature__ = signature  # type: ignore[attr-defined]
    return verb


def table_of(verb: Callable[P, "pd.DataFrame"]) -> Callable[P, "Table"]:
    """Undo `returns_frame`, so that the command line gets the function's `Table`."""
    make: Callable[P, Table] = inspect.unwrap(verb)
    return make


def command(question: Question) -> Callable[[Callable[P, "Table"]], Callable[P, "pd.DataFrame"]]:
    """Make a method of `Study` a table command too. Its arguments become the flags."""

    def register(make: Callable[P, "Table"]) -> Callable[P, "pd.DataFrame"]:
        TABLE_COMMANDS[make.__name__] = question
        return returns_frame(make)

    return register


def documented(owner: Any) -> tuple[str, dict[str, str]]:
    """Return a docstring's text before `Args:` or an example, and each argument's description."""
    text = inspect.getdoc(owner) or ""
    section = text.partition("Args:\n")[2].partition("\n\n")[0]
    arguments = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    prose = re.split(r"\n\n(?:Args:|>>>)", text)[0]
    return prose, {name: " ".join(meaning.split()) for name, meaning in arguments}
