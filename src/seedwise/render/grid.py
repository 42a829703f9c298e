"""Lays columns out as aligned lines that fit a width. No cell or heading is cut short.

While a table is too wide, these steps are taken in order:

1. A value that all rows share moves to a line above the table.
2. Spare columns are left out.
3. Sentences wrap.
4. A name that many rows share becomes a line over those rows.
5. The table is split into parts, each with the key columns, which tell the rows apart.

`rich.Table` can take only the third step, and after that it folds or cuts names and numbers.
"""

import io
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from seedwise.render.alignment import aligned
from seedwise.render.formats import TextColumn
from seedwise.results.fields import NOTE

Columns = list[TextColumn]
_CONSOLE = Console(file=io.StringIO())  # only to wrap text with
_PROSE_WIDTH = 24  # sentences wrap, but to no less than this
_GAP = 2


def wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [line.plain.rstrip() for line in Text(text).wrap(_CONSOLE, width, overflow="fold")]


def grid(columns: Columns, width: int, facts: Sequence[str] = ()) -> list[str]:
    """Return the table's lines. `facts` go above it, beside the values that all rows share."""
    columns = [_align_numbers(column) for column in columns]
    constant: Columns = []
    headings: Columns = []  # the columns that become headings above their rows
    if not (keys := [column for column in columns if column.field.is_key]):
        constant, rest = _split_off_constant(columns, width)
        if _full_width(rest) > width:
            needed = [column for column in columns if not column.field.is_spare]
            constant, rest = _split_off_constant(needed, width)
        columns, keys = rest, _infer_keys(rest)
        headings = _keys_shared_by_many(columns, keys, width)
    if not headings and _narrowest_width(columns) > width:
        headings = _keys_too_wide(columns, keys, width)
    headings = _in_column_order(headings, columns)
    lines = _wrap_facts([*_named_cells(constant, 0), *facts], width)
    parts = _split_into_parts(_without(columns, headings), _without(keys, headings), width)
    for number, part in enumerate(parts):
        lines += (
            ["", *_draw_part(part, headings, width)]
            if number
            else _draw_part(part, headings, width)
        )
    return lines


def _align_numbers(column: TextColumn) -> TextColumn:
    if not column.numeric:
        return column
    cells = (
        "".join(" " * len(piece.text) if piece.is_blank else piece.text for piece in pieces)
        for pieces in aligned(column.cells)
    )
    return replace(column, cells=list(cells))


def _without(columns: Columns, others: Columns) -> Columns:
    return [column for column in columns if all(column is not other for other in others)]


def _in_column_order(some: Columns, columns: Columns) -> Columns:
    """Sort `some` into the order of `columns`."""
    return _without(columns, _without(columns, some))


def _least_width(column: TextColumn) -> int:
    """Return the least width that a column can take. Sentences wrap, and names do not."""
    if column.is_prose:
        return min(column.width, max(_PROSE_WIDTH, cell_len(column.name)))
    return column.width


def _width_with_gaps(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP


def _full_width(columns: Columns) -> int:
    return _width_with_gaps(column.width for column in columns)


def _narrowest_width(columns: Columns) -> int:
    return _width_with_gaps(map(_least_width, columns))


def _split_off_constant(columns: Columns, width: int) -> tuple[Columns, Columns]:
    """Return the constant columns to move above a wide table, names first, and the others."""
    shared: Columns = []
    for numeric in (False, True):
        constant = [c for c in columns if len(set(c.cells)) == 1 and not c.field.is_answer]
        for column in (column for column in constant if column.numeric == numeric):
            fits = _full_width(columns) <= width
            if len(columns) > 1 and (not fits or (shared and not numeric)):
                shared, columns = [*shared, column], _without(columns, [column])
    return shared, columns


def _infer_keys(columns: Columns) -> Columns:
    """Return the fewest leading columns that tell the rows apart. A result is never a key."""
    keys: Columns = []
    for column in columns[:-1]:
        is_result = column.numeric and any("." in cell for cell in column.cells)
        if is_result or _count_distinct_rows(keys) == len(column.cells):
            break
        keys.append(column)
    return keys


def _cells_by_row(columns: Columns) -> Iterator[tuple[str, ...]]:
    return zip(*(column.cells for column in columns), strict=True)


def _count_distinct_rows(columns: Columns) -> int:
    return len(set(_cells_by_row(columns)))


def _count_headings(columns: Columns) -> int:
    """Count the stretches of consecutive rows that are equal in these columns."""
    return sum(1 for _ in groupby(_cells_by_row(columns)))


def _keys_shared_by_many(columns: Columns, keys: Columns, width: int) -> Columns:
    """Return the keys to print as headings above their rows, if the other columns then fit."""
    headings: Columns = []
    while _narrowest_width(_without(columns, headings)) > width:
        candidates = (
            c
            for c in _without(keys, headings)
            if 2 * _count_headings([*headings, c]) <= len(c.cells)
        )
        if (widest := max(candidates, key=_least_width, default=None)) is None:
            return []
        headings.append(widest)
    return headings


def _keys_too_wide(columns: Columns, keys: Columns, width: int) -> Columns:
    """Return the key columns that are too wide to repeat beside the results in each part."""
    room = width - max(map(_narrowest_width, _result_blocks(columns, keys)), default=0)
    kept = sorted(keys, key=_least_width)
    while kept and _narrowest_width(kept) + _GAP > room:
        kept.pop()
    return _without(keys, kept)


def _result_blocks(columns: Columns, keys: Columns) -> list[Columns]:
    """Group the results into blocks that stay together: a value, its interval and the marks."""
    blocks: list[Columns] = []
    for column in _without(columns, keys):
        if blocks and (column.field.low_end or column.field is NOTE):
            blocks[-1].append(column)
        else:
            blocks.append([column])
    return blocks


def _split_into_parts(columns: Columns, keys: Columns, width: int) -> list[Columns]:
    """Return the fewest parts that fit, as even in width as they can be."""

    def split_at(limit: int) -> list[Columns]:
        parts = [list(keys)]
        for block in _result_blocks(columns, keys):
            if len(parts[-1]) > len(keys) and _narrowest_width([*parts[-1], *block]) > limit:
                parts.append(list(keys))
            parts[-1] += block
        return parts

    fewest = len(split_at(width))
    limit = bisect_left(range(width), True, key=lambda limit: len(split_at(limit)) <= fewest)
    return [_in_column_order(part, columns) for part in split_at(limit)]


def _column_widths(columns: Columns, width: int) -> list[int]:
    """Return widths that fit, narrowing prose first. A name wraps only if it alone is too wide."""
    widths = [min(column.width, width) for column in columns]
    least = [_least_width(column) for column in columns]
    while _width_with_gaps(widths) > width:
        shrinkable = [n for n, current in enumerate(widths) if current > least[n]]
        if not shrinkable:
            break
        widths[max(shrinkable, key=widths.__getitem__)] -= 1
    return widths


def _named_cells(columns: Columns, row: int) -> list[str]:
    """Return a row's cells, each as "column: value"."""
    return [f"{column.name}: {column.cells[row].strip()}" for column in columns]


def _wrap_facts(facts: Sequence[str], width: int) -> list[str]:
    """Put facts on as few lines as possible, and split only a fact that is too long."""
    lines: list[str] = []
    for fact in facts:
        if lines and cell_len(joined := f"{lines[-1]}   {fact}") <= width:
            lines[-1] = joined
        else:
            lines += wrapped(fact, width)
    return lines


def _draw_part(columns: Columns, headings: Columns, width: int) -> Iterator[str]:
    """Yield the lines of one part of a table: the column names, a rule and the rows."""
    widths = _column_widths(columns, width)

    def row_lines(cells: Sequence[str]) -> Iterator[str]:
        stacks = [wrapped(cell, size) for cell, size in zip(cells, widths, strict=True)]
        for line in range(max(map(len, stacks))):
            texts = []
            for stack, size, column in zip(stacks, widths, columns, strict=True):
                text = stack[line] if line < len(stack) else ""
                blank = " " * (size - cell_len(text))
                texts.append(blank + text if column.numeric else text + blank)
            yield (" " * _GAP).join(texts).rstrip()

    yield from row_lines([column.name for column in columns])
    yield from row_lines(["-" * size for size in widths])
    for place, cells in enumerate(_cells_by_row(columns)):
        if headings and (
            place == 0 or _named_cells(headings, place) != _named_cells(headings, place - 1)
        ):
            yield from [""] if place else []
            yield from _wrap_facts(_named_cells(headings, place), width)
        yield from row_lines(cells)
