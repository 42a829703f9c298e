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
    """The headings under which `seedwise --help` groups the commands."""

    START = "How do I run a study?"
    SEEDS = "How good is it, and how much of that is the seed?"
    BETTER = "Is A better than B?"
    OTHER_DATA = "Does it hold on other data?"
    SENTENCES = "Which sentences break it?"
    MORE = "What do more seeds or trials buy?"
    CONFIDENCE = "Can I trust its confidence?"
    PAPER = "What goes in the paper?"
    MODELS = "How do I bring in models, or use mine?"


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
    """Return a docstring's first paragraph, and the text of each argument under `Args:`."""
    text = inspect.getdoc(owner) or ""
    section = text.partition("Args:\n")[2].partition("\n\n")[0]
    arguments = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return text.partition("\n\n")[0], {
        name: " ".join(meaning.split()) for name, meaning in arguments
    }
