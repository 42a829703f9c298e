"""Lines up cells such as "86.5 ± 0.4 ↑" and "−1.2 to 10.4" in a column that is flush right."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NUMBER = r"[+\-−]?\d+\.\d+"
_CELL = re.compile(rf"({_NUMBER})(?: (±|to) ({_NUMBER}))?((?: [↑↓])?)((?: \*)?)((?: †)?)")
_SIGNS = "+-−"


class Piece(NamedTuple):
    """A part of a cell's text, or padding that lines the cell up with the others."""

    text: str
    is_blank: bool = False  # a blank piece is as wide as its text, and shows nothing


def aligned(cells: Sequence[str]) -> list[list[Piece]]:
    """Split each cell into its first number and the rest, and pad the rest to one width."""
    matches = [_CELL.fullmatch(cell) for cell in cells]
    parts = [match.groups("") for match in matches if match]
    joiner = next((part[1] for part in parts if part[1]), "")
    widest = max((part[2] for part in parts), key=_unsigned_length, default="")
    sign = "−" if any(part[2].startswith(tuple(_SIGNS)) for part in parts) else ""
    marks = [max(slot) for slot in zip(*(part[3:] for part in parts), strict=True)]

    def split_cell(match: re.Match[str]) -> list[Piece]:
        first, cell_joiner, second, *cell_marks = match.groups("")
        if second:
            padding = "" if second[0] in _SIGNS else sign
            padding += "0" * (_unsigned_length(widest) - _unsigned_length(second))
            rest = [Piece(f" {cell_joiner} "), Piece(padding, True), Piece(second)]
        else:
            rest = [Piece(f" {joiner} {sign}{widest.lstrip(_SIGNS)}" if joiner else "", True)]
        for cell_mark, mark in zip(cell_marks, marks, strict=True):
            rest.append(Piece(cell_mark or mark, is_blank=not cell_mark))
        return [Piece(first), *(piece for piece in rest if piece.text)]

    return [split_cell(m) if m else [Piece(cell)] for m, cell in zip(matches, cells, strict=True)]


def _unsigned_length(number: str) -> int:
    return len(number.lstrip(_SIGNS))
