"""A table as text: JSON and CSV for programs, and Markdown and LaTeX for people.

JSON and CSV hold every field, unrounded. For people, the records' caveats become footnotes.
"""

import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rich.cells import cell_len

from seedwise.render import footnotes
from seedwise.render.latex_layout import LatexColumn
from seedwise.render.latex_table import latex_lines
from seedwise.render.latex_text import latex_text
from seedwise.render.numbers import UNDEFINED
from seedwise.results.caveats import Caveat, legend
from seedwise.results.fields import FORMATTED, NOTE, P_VALUE, SET_COLUMN, SETTING, Field, FieldKind
from seedwise.results.table import Table, plain_values, records
from seedwise.wording import amount, printable

_CHUNK_ROWS = 20_000  # rows turned into text at a time
_BOLD = (
    "Bold: the best mean on a set in its column, including ties. Bold does not imply significance."
)


def as_json(table: Table) -> Iterator[str]:
    """Yield a list of records, with one record on each line."""
    frame = table.flat()
    encode = json.JSONEncoder(allow_nan=False, default=str).encode
    yield "["
    for start in range(0, len(frame), _CHUNK_ROWS):
        lines = map(encode, records(frame.iloc[start : start + _CHUNK_ROWS]))
        yield ("," if start else "") + "\n" + ",\n".join(lines)
    yield "\n]\n" if len(frame) else "]\n"


_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)?([eE][+-]?\d+)?")  # a number, or a lone sign


def _escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def as_csv(table: Table) -> Iterator[str]:
    frame = table.flat()
    yield ",".join(_csv_field(str(name)) for name in frame.columns) + "\n"
    for start in range(0, len(frame), _CHUNK_ROWS):
        chunk = frame.iloc[start : start + _CHUNK_ROWS]
        columns = [map(_csv_field, plain_values(column)) for _, column in chunk.items()]
        yield "".join(",".join(row) + "\n" for row in zip(*columns, strict=True))


# Spreadsheets also split on semicolons and tabs, after which a formula could start. The `csv`
# module cannot be told to quote those.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def _csv_field(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return str(value)
    text = _escape_formula(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


@dataclass
class TextColumn:
    """A field's values as people see them."""

    field: Field
    name: str  # as it is printed
    cells: list[str]
    numeric: bool
    best: Container[int] = ()  # the positions of the cells whose first number is set in bold

    @cached_property
    def width(self) -> int:
        """The width in a terminal, in characters."""
        return max(map(cell_len, [self.name, *self.cells]))

    @cached_property
    def is_prose(self) -> bool:
        return not self.numeric and any(" " in cell for cell in self.cells)


def _format_value(value: Any, kind: FieldKind) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float) or kind in (SETTING, SET_COLUMN):
        return printable(str(value))
    if kind is FieldKind.AMOUNT:
        return amount(value)
    return "<0.0001" if kind is P_VALUE and value < 0.0001 else f"{value:z.4f}"


def text_columns(table: Table) -> list[TextColumn]:
    """Return the fields that people are shown, as text, without the records' notes."""
    frame = table.frame
    columns: list[TextColumn] = []
    for name in frame.columns if table.shown is None else table.shown:
        if name not in frame.columns or (name == NOTE.name and table.noted):
            continue
        field, values = table.field(name), plain_values(frame[name])
        numeric = field.kind is FORMATTED or all(
            type(v) in (int, float, type(None)) for v in values
        )
        cells = [_format_value(value, field.kind) for value in values]
        best = {n for n, label in enumerate(frame.index) if label in table.best.get(name, ())}
        if field.interval_of and columns and columns[-1].field.name == field.low_end:
            # The two ends share a column, as their long names would be wider than the numbers.
            ends = zip(columns.pop().cells, cells, strict=True)
            cells = [UNDEFINED if low == UNDEFINED else f"{low} to {high}" for low, high in ends]
            follows_value = columns and columns[-1].field.name == field.interval_of
            name = "95% interval" if follows_value else f"{field.interval_of} interval"
        columns.append(TextColumn(field, printable(str(name)), cells, numeric, best))
    return columns


def note_column(marks: Sequence[Sequence[str]]) -> list[TextColumn]:
    """Return the column with each row's footnote marks, if any row has one."""
    cells = [",".join(row_marks) for row_marks in marks]
    return [TextColumn(NOTE, NOTE.name, cells, numeric=False)] if any(marks) else []


def layout(
    table: Table, elsewhere: Mapping[Caveat, str] | None = None
) -> tuple[list[TextColumn], list[str]]:
    """Return the columns that people are shown, and all the sentences under them.

    `elsewhere` has the caveats that the reader finds in another place, with the marks for them.
    """
    elsewhere, by_row = elsewhere or {}, footnotes.row_caveats(table)
    numbers = footnotes.numbered(footnotes.footnotes(table, elsewhere))
    in_all_rows = set(by_row[0]).intersection(*by_row) if by_row else set()
    marks = footnotes.marks(numbers, len(by_row))
    for row_marks, caveats in zip(marks, by_row, strict=True):
        cited = (elsewhere.get(caveat) for caveat in caveats if caveat not in in_all_rows)
        row_marks[:0] = dict.fromkeys(filter(None, cited))
    sentences = [note.line(mark) for note, mark in numbers.items()]
    return [*text_columns(table), *note_column(marks)], sentences


def _layout_with_bold(table: Table) -> tuple[list[TextColumn], list[str]]:
    """Return the `layout`, with a sentence that explains any bold type."""
    if any(table.best.values()):
        table = replace(table, caveats=[*table.caveats, legend(_BOLD)])
    return layout(table)


def markdown_text(text: str) -> str:
    """Escape text for Markdown."""
    # An underscore inside a word starts no emphasis, and field names are full of them.
    return re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _markdown_cells(column: TextColumn) -> Iterator[str]:
    for place, cell in enumerate(map(markdown_text, column.cells)):
        first, space, rest = cell.partition(" ")
        yield f"**{first}**{space}{rest}" if place in column.best else cell


def as_markdown(table: Table) -> str:
    columns, sentences = _layout_with_bold(table)
    rows = [
        [markdown_text(column.name) for column in columns],
        ["---:" if column.numeric else ":---" for column in columns],
        *zip(*map(_markdown_cells, columns), strict=True),
    ]
    grid = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return grid + "".join(f"\n{markdown_text(line)}\n" for line in sentences)


def as_latex(table: Table) -> str:
    """Return the table for booktabs, within a paper's text width. The notes follow as comments."""
    columns, sentences = _layout_with_bold(table)
    for_latex = [LatexColumn(c.name, c.cells, c.numeric, c.best) for c in columns]
    return "\n".join([*latex_lines(for_latex), *(f"% {latex_text(s)}" for s in sentences)]) + "\n"
