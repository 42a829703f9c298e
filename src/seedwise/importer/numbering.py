"""Decides whether a file's numbers are positions (0 for the first class) or names of classes.

The question arises only if classes have numbers as names, as star ratings do. All of a column's
numbers are read in the same way.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto

from seedwise.data.label_column import label_key

# A class number, also as transformers (label_2) and NumPy (2.0e+00) write it.
NUMBER = re.compile(r"(?:label_)?(\d{1,4})(?:(?:\.0+)?e\+0+)?")
_SIGNED_OR_DECIMAL = re.compile(r"[-+]?[\d.]+")


class Numbering(Enum):
    """What a file's numbers stand for: positions among the classes, or the classes' names."""

    UNAMBIGUOUS = auto()  # --labels explains a number, or else it is the class of that name
    POSITIONS = auto()
    CLASSES = auto()
    EITHER = auto()  # both readings fit every number, and they differ
    NEITHER = auto()


def answer_key(text: str) -> str:
    """Return the `label_key` of an answer, reading LABEL_2 and 2.0e+00 as 2."""
    number = NUMBER.fullmatch(key := label_key(text))
    return str(int(number[1])) if number else key


def detect_numbering(
    texts: Iterable[str], classes: Collection[str], given: Mapping[str, str]
) -> Numbering:
    """Decide how to read the numbers in `texts`, from the set's classes and --labels (`given`)."""
    keys = set(map(label_key, texts))
    numbers = {answer_key(key) for key in keys if NUMBER.fullmatch(key)}
    is_prefixed = any(key.startswith("label_") and NUMBER.fullmatch(key) for key in keys)
    names = set(map(label_key, given.values() or classes))
    positions = {str(number) for number in range(len(given or classes))}
    if not numbers & names or names == positions or (given and given.keys() != positions):
        return Numbering.UNAMBIGUOUS
    numbers |= {key for key in keys & names if _SIGNED_OR_DECIMAL.fullmatch(key)}
    are_positions = numbers <= positions
    are_classes = numbers <= names and not (is_prefixed and are_positions)
    if not given:
        return Numbering.POSITIONS if are_positions and not are_classes else Numbering.UNAMBIGUOUS
    if all(label_key(given.get(number, number)) == number for number in numbers & names):
        return Numbering.UNAMBIGUOUS
    if are_positions:
        return Numbering.EITHER if are_classes else Numbering.POSITIONS
    return Numbering.CLASSES if are_classes else Numbering.NEITHER
