"""Whether a file's numbers are positions, such as 0 for the first class, or classes themselves.

The question arises only where classes have numbers for names, as star ratings do. All of a
column's numbers are read in the same way.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto

from seedwise.data.label_column import label_key

# As transformers and NumPy write them.
NUMBER = re.compile(r"(?:label_)?(\d{1,4})(?:(?:\.0+)?e\+0+)?")
_SIGNED_OR_DECIMAL = re.compile(r"[-+]?[\d.]+")


class Numbering(Enum):
    UNCONTESTED = auto()  # --labels explains a number, or else it is the class of that name
    POSITIONS = auto()
    CLASSES = auto()
    EITHER = auto()  # both readings fit every number, and they differ
    NEITHER = auto()


def key_of(text: str) -> str:
    """A `label_key` in which LABEL_2 and 2.0e+00 are 2."""
    number = NUMBER.fullmatch(key := label_key(text))
    return str(int(number[1])) if number else key


def numbering_of(
    texts: Iterable[str], classes: Collection[str], given: Mapping[str, str]
) -> Numbering:
    """`classes` are the set's, and `given` has what --labels says each key means."""
    keys = set(map(label_key, texts))
    numbers = {key_of(key) for key in keys if NUMBER.fullmatch(key)}
    is_prefixed = any(key.startswith("label_") and NUMBER.fullmatch(key) for key in keys)
    names = set(map(label_key, given.values() or classes))
    positions = {str(number) for number in range(len(given or classes))}
    if not numbers & names or names == positions or (given and given.keys() != positions):
        return Numbering.UNCONTESTED
    numbers |= {key for key in keys & names if _SIGNED_OR_DECIMAL.fullmatch(key)}
    are_positions = numbers <= positions
    are_classes = numbers <= names and not (is_prefixed and are_positions)
    if not given:
        return Numbering.POSITIONS if are_positions and not are_classes else Numbering.UNCONTESTED
    if all(label_key(given.get(number, number)) == number for number in numbers & names):
        return Numbering.UNCONTESTED
    if are_positions:
        return Numbering.EITHER if are_classes else Numbering.POSITIONS
    return Numbering.CLASSES if are_classes else Numbering.NEITHER
