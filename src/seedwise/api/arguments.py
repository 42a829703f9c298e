"""Reads the arguments of the public functions. It must load quickly, since `--help` needs it."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike, fspath
from os.path import expanduser, isfile
from pathlib import Path
from typing import TypeVar

from seedwise.data.stress import STRESSES
from seedwise.errors import SpecError, suggestion
from seedwise.keys import SetKey, normalized_name
from seedwise.wording import listing, split_names

File = str | PathLike[str] | None
Names = str | PathLike[str] | Iterable[str | PathLike[str]] | None
Files = str | PathLike[str] | Sequence[str | PathLike[str]] | None
DisplayNames = str | Iterable[str] | Mapping[str, str] | None
Seeds = int | Iterable[int] | None
Word = TypeVar("Word", bound=str)


def names(given: Names, is_known: Callable[[str], bool]) -> tuple[str, ...]:
    """Read one name or several. Text is split at commas, unless all of it is a known name."""
    several = [given] if isinstance(given, str | PathLike) else () if given is None else given
    parts: list[str] = []
    for text in [fspath(name) for name in several]:
        parts += filter(None, split_names(text)) if "," in text and not is_known(text) else [text]
    return tuple(dict.fromkeys(parts))


def is_set(text: str, known: Collection[str], base: Path = Path()) -> bool:
    """Whether `text` names one known set or one file, in any spelling."""

    def exists(name: str) -> bool:
        is_known = name in known or normalized_name(name) in known
        return is_known or isfile(base / expanduser(name))  # noqa: PTH111, PTH113

    key = SetKey.parse(text, exists, STRESSES)
    return exists(key.name) and "," not in (key.split or "")


def choice(option: str, given: str, known: Sequence[Word]) -> Word:
    """Return the known word that `given` spells, in any case and with "-" or "_"."""
    for name in known:
        if normalized_name(name) == normalized_name(given):
            return name
    raise SpecError(
        f'Unknown {option} "{given}".{suggestion(given, known)} '
        f"Give --{option} {listing(known, 'or')}."
    )


def long(given: str | None) -> str | None:
    """Check the value of --long, and return it in its standard spelling."""
    return None if given is None else choice("long", given, ("windows", "truncate"))


def fraction(option: str, given: float, zero: bool) -> float:
    """Check that a number is below 1 and above 0. `zero` allows 0 too."""
    if isinstance(given, Real) and math.isfinite(given) and 0 <= given < 1 and (zero or given):
        return float(given)
    raise SpecError(
        f"--{option} is {given}. Give a fraction {'from' if zero else 'above'} 0 and below 1: "
        "0.005 is half a percentage point."
    )


def overall(given: bool, by: Names) -> bool:
    """Return --overall, or raise if --by is given too."""
    if given and by:
        raise SpecError("--overall is the mean over whole sets. Leave out --by or --overall.")
    return given


def positive(option: str, given: int | None) -> int | None:
    """Return the option's value, or raise if it is below 1."""
    if given is not None and given < 1:
        raise SpecError(f"--{option} is {given}. Give 1 or more.")
    return given
