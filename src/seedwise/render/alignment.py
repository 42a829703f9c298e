"""Lines up cells such as "86.5 ± 0.4 ↑" and "−1.2 to 10.4" in a column that is flush right."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NUMBER = r"[+\-−]?\d+\.\d+"
_CELL = re.compile(rf"({_NUMBER})(?: (±|to) ({_NUMBER}))?((?: [↑↓])?)((?: \*)?)((?: †)?)")
_SIGNS = "+-−"


class Piece(NamedTuple):
    text: str
    is_blank: bool = False  # it takes the room of its text, and shows nothing


def aligned(cells: Sequence[str]) -> list[list[Piece]]:
    """Each cell as its first number and what follows. What follows is equally wide in all."""
    found = [_CELL.fullmatch(cell) for cell in cells]
    parts = [match.groups("") for match in found if match]
    joint = next((part[1] for part in parts if part[1]), "")
    widest = max((part[2] for part in parts), key=_digits, default="")
    sign = "−" if any(part[2].startswith(tuple(_SIGNS)) for part in parts) else ""
    marks = [max(slot) for slot in zip(*(part[3:] for part in parts), strict=True)]

    def pieces(match: re.Match[str]) -> list[Piece]:
        first, own_joint, second, *own_marks = match.groups("")
        if second:
            room = ("" if second[0] in _SIGNS else sign) + "0" * (_digits(widest) - _digits(second))
            rest = [Piece(f" {own_joint} "), Piece(room, True), Piece(second)]
        else:
            rest = [Piece(f" {joint} {sign}{widest.lstrip(_SIGNS)}" if joint else "", True)]
        rest += [Piece(own or mark, not own) for own, mark in zip(own_marks, marks, strict=True)]
        return [Piece(first), *(piece for piece in rest if piece.text)]

    return [pieces(m) if m else [Piece(cell)] for m, cell in zip(found, cells, strict=True)]


def _digits(number: str) -> int:
    return len(number.lstrip(_SIGNS))
