"""Columns as aligned lines that fit a width. Nothing is cut short, and a heading stays whole.

While a table is too wide it gives way in this order: what all rows share goes above it; spare
columns go; sentences wrap; a name that many rows share becomes a line over them; and last the
columns come in parts, each with those that tell the rows apart.
"""

import io
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from seedwise.render.alignment import aligned
from seedwise.render.formats import TextColumn

Columns = list[TextColumn]
_CONSOLE = Console(file=io.StringIO())  # only to wrap text with
_PROSE_WIDTH = 24  # sentences wrap, but to no less than this
_ANSWERS = ("verdict", "met", "mean", "difference", "ci_low", "ci_high", "note")  # stay columns
_ATTACHED = (" interval", "_high", "note")
_GAP = 2


def wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [line.plain.rstrip() for line in Text(text).wrap(_CONSOLE, width, overflow="fold")]


def grid(
    columns: Columns,
    width: int,
    spare: Container[str] = (),
    keys: Sequence[str] = (),
    facts: Sequence[str] = (),
) -> list[str]:
    """`keys` stay columns if they can. `facts` join the line of what all rows share."""
    columns = [_padded(column) for column in columns]
    shared: Columns = []
    if not keys:
        shared, rest = _constant(columns, width)
        if _total(map(_span, rest)) > width:
            shared, rest = _constant([c for c in columns if c.name not in spare], width)
        columns = rest
    leading = [column for column in columns if column.name in keys] or _identifying(columns)
    over = [] if keys else _shared_names(columns, leading, width)
    if not over and _total(map(_least, columns)) > width:
        over = _long_names(columns, leading, width)
    over = _among(columns, over)
    lines = _packed([*_facts(shared, 0), *facts], width)
    for number, part in enumerate(_parts(_but(columns, over), _but(leading, over), width)):
        lines += ["", *_lines(part, over, width)] if number else _lines(part, over, width)
    return lines


def _padded(column: TextColumn) -> TextColumn:
    if not column.numeric:
        return column
    cells = (
        "".join(" " * len(piece.text) if piece.is_blank else piece.text for piece in pieces)
        for pieces in aligned(column.cells)
    )
    return replace(column, cells=list(cells))


def _but(columns: Columns, others: Columns) -> Columns:
    return [column for column in columns if all(column is not other for other in others)]


def _among(columns: Columns, some: Columns) -> Columns:
    """`some`, in the order of `columns`."""
    return _but(columns, _but(columns, some))


def _span(column: TextColumn) -> int:
    return column.width


def _least(column: TextColumn) -> int:
    """Sentences wrap between words, and one of their words may be folded. Names do not wrap."""
    if column.is_prose:
        return min(column.width, max(_PROSE_WIDTH, cell_len(column.name)))
    return column.width


def _total(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP


def _constant(columns: Columns, width: int) -> tuple[Columns, Columns]:
    """When space is short, what is the same in every row is said once: names, then numbers."""
    shared: Columns = []
    for numeric in (False, True):
        constant = [c for c in columns if len(set(c.cells)) == 1 and c.name not in _ANSWERS]
        for column in (column for column in constant if column.numeric == numeric):
            fits = _total(map(_span, columns)) <= width
            if len(columns) > 1 and (not fits or (shared and not numeric)):
                shared, columns = [*shared, column], _but(columns, [column])
    return shared, columns


def _identifying(columns: Columns) -> Columns:
    """The first columns, as many as it takes to tell the rows apart, but no result."""
    found: Columns = []
    for column in columns[:-1]:
        is_result = column.numeric and any("." in cell for cell in column.cells)
        if is_result or _distinct(found) == len(column.cells):
            break
        found.append(column)
    return found


def _rows(columns: Columns) -> Iterator[tuple[str, ...]]:
    return zip(*(column.cells for column in columns), strict=True)


def _distinct(columns: Columns) -> int:
    return len(set(_rows(columns)))


def _sections(columns: Columns) -> int:
    return sum(1 for _ in groupby(_rows(columns)))


def _shared_names(columns: Columns, leading: Columns, width: int) -> Columns:
    """Those of `leading` that many rows share, if the rest then fit beside each other."""
    over: Columns = []
    while _total(map(_least, _but(columns, over))) > width:
        left = (c for c in _but(leading, over) if 2 * _sections([*over, c]) <= len(c.cells))
        if (widest := max(left, key=_least, default=None)) is None:
            return []
        over.append(widest)
    return over


def _long_names(columns: Columns, leading: Columns, width: int) -> Columns:
    """Those of `leading` that would leave a part no room for its results."""
    room = width - max((_total(map(_least, unit)) for unit in _units(columns, leading)), default=0)
    kept = sorted(leading, key=_least)
    while kept and _total(map(_least, kept)) + _GAP > room:
        kept.pop()
    return _but(leading, kept)


def _units(columns: Columns, leading: Columns) -> list[Columns]:
    """The results, with an interval and the marks beside what they are of."""
    units: list[Columns] = []
    for column in _but(columns, leading):
        if units and column.name.endswith(_ATTACHED):
            units[-1].append(column)
        else:
            units.append([column])
    return units


def _parts(columns: Columns, leading: Columns, width: int) -> list[Columns]:
    """As few as fit, and as even in width as they can be."""

    def within(room: int) -> list[Columns]:
        parts = [list(leading)]
        for unit in _units(columns, leading):
            if len(parts[-1]) > len(leading) and _total(map(_least, [*parts[-1], *unit])) > room:
                parts.append(list(leading))
            parts[-1] += unit
        return parts

    fewest = len(within(width))
    room = bisect_left(range(width), True, key=lambda room: len(within(room)) <= fewest)
    return [_among(columns, part) for part in within(room)]


def _widths(columns: Columns, width: int) -> list[int]:
    """The widest sentences give way first. Only a name that is wider than all is folded."""
    widths = [min(_span(column), width) for column in columns]
    least = [_least(column) for column in columns]
    while _total(widths) > width:
        loose = [n for n, each in enumerate(widths) if each > least[n]]
        if not loose:
            break
        widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _facts(columns: Columns, row: int) -> list[str]:
    return [f"{column.name}: {column.cells[row].strip()}" for column in columns]


def _packed(facts: Sequence[str], width: int) -> list[str]:
    """On as few lines as keep each fact together."""
    lines: list[str] = []
    for fact in facts:
        if lines and cell_len(joined := f"{lines[-1]}   {fact}") <= width:
            lines[-1] = joined
        else:
            lines += wrapped(fact, width)
    return lines


def _lines(columns: Columns, over: Columns, width: int) -> Iterator[str]:
    widths = _widths(columns, width)

    def row(cells: Sequence[str]) -> Iterator[str]:
        stacks = [wrapped(cell, room) for cell, room in zip(cells, widths, strict=True)]
        for depth in range(max(map(len, stacks))):
            texts = []
            for stack, room, column in zip(stacks, widths, columns, strict=True):
                text = stack[depth] if depth < len(stack) else ""
                blank = " " * (room - cell_len(text))
                texts.append(blank + text if column.numeric else text + blank)
            yield (" " * _GAP).join(texts).rstrip()

    yield from row([column.name for column in columns])
    yield from row(["-" * room for room in widths])
    for place, cells in enumerate(_rows(columns)):
        if over and (place == 0 or _facts(over, place) != _facts(over, place - 1)):
            yield from [""] if place else []
            yield from _packed(_facts(over, place), width)
        yield from row(cells)
