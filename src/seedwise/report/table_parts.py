"""Fits a table to a narrow screen or to paper, so that each row keeps its name."""

from collections.abc import Sequence
from typing import NamedTuple

from seedwise.render.formats import TextColumn
from seedwise.report.text_width import pixels

LONG = 28  # characters. A longer cell is prose, and wraps
_MAX_KEYS, _MAX_KEY_LENGTH = 4, 60
# In pixels, as the print rules of page.css have them. The page is A4 less its margins.
_PAGE, _FONT, _PADDING, _LONG_CELL = 680, 10, 8, 130


class PrintedPart(NamedTuple):
    """The columns of a wide table that are printed together."""

    columns: list[int]
    is_tight: bool = False  # the part is still too wide, so its words must break


def key_count(columns: Sequence[TextColumn]) -> int:
    """Return how many of the first columns are needed to tell the rows apart."""
    most = min(_MAX_KEYS, len(columns) - 1)
    for number in range(1, most + 1):
        if number > 1 and any(len(cell) > _MAX_KEY_LENGTH for cell in columns[number - 1].cells):
            return number - 1
        names = list(zip(*(column.cells for column in columns[:number]), strict=True))
        if len(set(names)) == len(names):
            return number
    return 1


def split_for_print(columns: Sequence[TextColumn]) -> list[PrintedPart]:
    """Split a table into parts that fit the page, each with the key columns.

    Return no parts if the whole table fits.
    """
    widths = list(map(_least_width, columns))
    if sum(widths) <= _PAGE:
        return []
    first = list(range(key_count(columns)))
    parts = [first.copy()]
    for place in range(len(first), len(columns)):
        if parts[-1] != first and sum(widths[n] for n in [*parts[-1], place]) > _PAGE:
            parts.append(first.copy())
        parts[-1].append(place)
    return [PrintedPart(part, sum(widths[n] for n in part) > _PAGE) for part in parts]


def _least_width(column: TextColumn) -> float:
    widths = [pixels(word, _FONT, bold=True) for word in column.name.split()]
    for cell in set(column.cells):
        if column.numeric:
            widths.append(pixels(cell, _FONT))
        elif len(cell) > LONG:
            widths.append(_LONG_CELL)
        else:
            widths += [pixels(word, _FONT) for word in cell.split()]
    return max(widths, default=0) + _PADDING
