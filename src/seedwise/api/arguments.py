"""Reads the arguments of the public verbs. This loads quickly, since `--help` needs it."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike, fspath
from os.path import expanduser, isfile
from pathlib import Path
from typing import TypeVar

from seedwise.errors import SpecError, suggestion
from seedwise.wording import listing, split_names

File = str | PathLike[str] | None
Names = str | PathLike[str] | Iterable[str | PathLike[str]] | None
Files = str | PathLike[str] | Sequence[str | PathLike[str]] | None
DisplayNames = str | Iterable[str] | Mapping[str, str] | None
Seeds = int | Iterable[int] | None
Word = TypeVar("Word", bound=str)


def names(given: Names, is_known: Callable[[str], bool]) -> tuple[str, ...]:
    """A text with commas is several names, unless something is known by the whole of it."""
    several = [given] if isinstance(given, str | PathLike) else () if given is None else given
    found: list[str] = []
    for text in [fspath(name) for name in several]:
        found += filter(None, split_names(text)) if "," in text and not is_known(text) else [text]
    return tuple(dict.fromkeys(found))


def is_set(text: str, known: Collection[str], base: Path = Path()) -> bool:
    """Whether it is a known name or a file, with or without a split."""
    spellings = [text, text.rpartition(":")[0]] if "," not in text.rpartition(":")[2] else [text]
    return any(name in known or isfile(base / expanduser(name)) for name in spellings)  # noqa: PTH111, PTH113


def choice(option: str, given: str, known: Sequence[Word]) -> Word:
    for name in known:
        if name.replace("_", "-") == given.lower().replace("_", "-"):
            return name
    raise SpecError(
        f'Unknown {option} "{given}".{suggestion(given, known)} '
        f"Give --{option} {listing(known, 'or')}."
    )


def long(given: str | None) -> str | None:
    return None if given is None else choice("long", given, ("windows", "truncate"))


def fraction(option: str, given: float, zero: bool) -> float:
    if isinstance(given, Real) and math.isfinite(given) and 0 <= given < 1 and (zero or given):
        return float(given)
    raise SpecError(
        f"--{option} is {given}. Give a fraction {'from' if zero else 'above'} 0 and below 1: "
        "0.005 is half a percentage point."
    )


def overall(given: bool, by: Names) -> bool:
    if given and by:
        raise SpecError("--overall is the mean over whole sets. Leave out --by, or ask twice.")
    return given


def positive(option: str, given: int | None) -> int | None:
    if given is not None and given < 1:
        raise SpecError(f"--{option} is {given}. Give 1 or more.")
    return given
