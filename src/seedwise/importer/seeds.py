"""Reads seeds from the names of columns and files. A seed is never taken from the files' order."""

import operator
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from seedwise.data.formats.text_table import TextTable
from seedwise.errors import SpecError

_SEED_AND_NUMBER = r"(?:seed|run|s)[\s_=-]?(\d{1,10})"
SEED_COLUMN = re.compile(
    rf"(?:.*[\s_.-])?{_SEED_AND_NUMBER}|pred(?:iction)?s?[\s_-]?(\d{{1,10}})", re.I
)
_EXPLICIT_SEED = re.compile(r"(?<![a-z])seed[\s_=-]?(\d{1,10})(?!\d)", re.I)
_IN_FILE_NAME = re.compile(rf"(?<![a-z\d]){_SEED_AND_NUMBER}(?![\d-]\d)(?!\d)", re.I)
_PARENT_FOLDERS_SEARCHED = 3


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


def seeds_of_paths(paths: Sequence[Path]) -> list[int | None]:
    """Read a seed from each path, ignoring the folders that all the paths share."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    shared = len(Path(os.path.commonpath(absolute)).parts) if len(set(absolute)) > 1 else 0
    return [
        _seed_in_path(path.parts[shared:][-1 - _PARENT_FOLDERS_SEARCHED :]) for path in absolute
    ]


def _seed_in_path(parts: Sequence[str]) -> int | None:
    for part in reversed(parts):
        if numbers := _EXPLICIT_SEED.findall(part):
            return int(numbers[0]) if len(set(numbers)) == 1 else None
    if len(numbers := _IN_FILE_NAME.findall(parts[-1])) == 1:
        return int(numbers[0])
    folders = (re.fullmatch(r"(?:run|s)[_=-]?(\d{1,4})", part, re.I) for part in parts[-2:-4:-1])
    return next((int(match[1]) for match in folders if match), None)
