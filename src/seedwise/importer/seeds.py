"""Reads seeds from the names of columns and files. A seed is never taken from the files' order."""

import operator
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from seedwise.data.formats.text_table import TextTable
from seedwise.errors import SpecError

_SEED_AND_NUMBER = r"(?:seed|run|s)[\s_=-]?(\d{1,10})"
SEED_COLUMN = re.compile(
    rf"(?:.*[\s_.-])?{_SEED_AND_NUMBER}|pred(?:iction)?s?[\s_-]?(\d{{1,10}})", re.I
)
_EXPLICIT_SEED = re.compile(r"(?<![a-z])seed[\s_=-]?(\d{1,10})(?!\d)", re.I)
_IN_FILE_NAME = re.compile(rf"(?<![a-z\d]){_SEED_AND_NUMBER}(?![\d-]\d)(?!\d)", re.I)
_SHORT_FOLDER_NAME = re.compile(r"(?:run|s)[_=-]?(\d{1,4})", re.I)
_PARENT_FOLDERS_SEARCHED = 3


class PathSeed(NamedTuple):
    """The seed that a file's path names, if any."""

    seed: int | None
    # The folder that gave the seed, if its name may mean something else, as s3 may.
    doubtful_folder: str | None = None


def validate_seeds(seeds: Any) -> list[int]:
    """Check the argument `seeds` of a command, and return it as a list."""
    seeds = [seeds] if isinstance(seeds, Integral) else seeds
    with suppress(TypeError):
        numbers = [operator.index(seed) for seed in seeds]
        if all(0 <= seed < 2**32 for seed in numbers):
            return numbers
    raise SpecError("seeds must be a list of whole numbers from 0 to 4,294,967,295.")


def seed_of_column(name: str, table: TextTable) -> int | None:
    """Read a seed from a column's name, such as seed_3, or return None."""
    if match := SEED_COLUMN.fullmatch(name):
        return int(match[1] or match[2])
    if not (table.has_header and name.isdecimal()):
        return None
    # 0, 1, 2, ... is what pandas calls columns that have no names.
    numbers = [int(other) for other in table.columns if other.isdecimal()]
    return None if numbers == list(range(len(numbers))) else int(name)


def seeds_of_paths(paths: Sequence[Path]) -> list[PathSeed]:
    """Read a seed from each path. Give the paths as the user typed them, with links unresolved.

    A folder gives no seed if the user did not type it, or if all of several paths share it. The
    working folder, the home folder and those above them are part of almost any absolute path.
    They count only if that gives each of several paths a seed.
    """
    typed = [_typed_names(path) for path in paths]
    absolute = [Path(os.path.normpath(path.expanduser().absolute())) for path in paths]
    if len(set(absolute)) > 1:
        shared = len(Path(os.path.commonpath(absolute)).parts)
        typed = [
            _last(names, len(path.parts) - shared)
            for names, path in zip(typed, absolute, strict=True)
        ]
        seeds = [_seed_in_path(names).seed for names in typed]
        if None not in seeds:
            return [PathSeed(seed) for seed in seeds]
    return [
        _seed_in_path(_last(names, _depth_below_own_folders(path)) if path.is_absolute() else names)
        for names, path in zip(typed, paths, strict=True)
    ]


def _last(names: Sequence[str], number: int) -> Sequence[str]:
    return names[max(0, len(names) - number) :]


def _typed_names(path: Path) -> Sequence[str]:
    """Return the file's name and the nearest folders, as far as the path spells them out."""
    parts = Path(os.path.normpath(path)).parts
    names = [part for part in parts if part not in ("..", path.anchor)]
    return _last(names, 1 + _PARENT_FOLDERS_SEARCHED)


def _depth_below_own_folders(path: Path) -> int:
    """Count an absolute path's names below the folders that hold the working or home folder."""
    home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises if there is none)
    own = [Path.cwd(), Path(home).resolve()]
    folders = [Path(os.path.realpath(folder)) for folder in Path(os.path.normpath(path)).parents]
    holds_own = [any(inner.is_relative_to(folder) for inner in own) for folder in folders]
    return 1 + [*holds_own, True].index(True)


def _seed_in_path(names: Sequence[str]) -> PathSeed:
    """Read the seed from the folders' names and the file's name, which is the last."""
    if not names:
        return PathSeed(None)
    in_file_name = [int(number) for number in _IN_FILE_NAME.findall(names[-1])]
    for name in reversed(names):
        if numbers := _EXPLICIT_SEED.findall(name):
            if len(set(numbers)) > 1:
                return PathSeed(None)
            seed = int(numbers[0])
            is_contradicted = name != names[-1] and in_file_name and seed not in in_file_name
            return PathSeed(seed, name if is_contradicted else None)
    if len(in_file_name) == 1:
        return PathSeed(in_file_name[0])
    for folder in names[-2:-4:-1]:
        if match := _SHORT_FOLDER_NAME.fullmatch(folder):
            return PathSeed(int(match[1]), folder)
    return PathSeed(None)
