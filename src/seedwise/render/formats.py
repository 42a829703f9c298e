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
from seedwise.render.alignment import Piece, aligned
from seedwise.render.numbers import UNDEFINED
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.table import Table, plain_values, records
from seedwise.wording import printable

_CHUNK = 20_000  # rows turned into text at a time
_P_VALUES = ("p_value", "p_adjusted")
_BOLD = "Bold: the best mean on a set in its column, and any tie. It does not imply significance."


def as_json(table: Table) -> Iterator[str]:
    """A list of records, one to a line."""
    frame = table.flat()
    encode = json.JSONEncoder(allow_nan=False, default=str).encode
    yield "["
    for start in range(0, len(frame), _CHUNK):
        lines = map(encode, records(frame.iloc[start : start + _CHUNK]))
        yield ("," if start else "") + "\n" + ",\n".join(lines)
    yield "\n]\n" if len(frame) else "]\n"


_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)?([eE][+-]?\d+)?")  # a number, or a lone sign


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return "'" + value
    return value


def as_csv(table: Table) -> Iterator[str]:
    frame = table.flat()
    for start in range(0, max(len(frame), 1), _CHUNK):
        chunk = frame.iloc[start : start + _CHUNK]
        columns = [map(_csv_field, plain_values(column)) for _, column in chunk.items()]
        if start == 0:
            yield ",".join(_csv_field(str(name)) for name in frame.columns) + "\n"
        yield "".join(",".join(row) + "\n" for row in zip(*columns, strict=True))


_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # spreadsheets also split on semicolons and tabs


def _csv_field(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return str(value)
    text = _inert(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


@dataclass
class TextColumn:
    name: str
    cells: list[str]
    numeric: bool
    best: Container[int] = ()  # the positions of the cells whose first number is set in bold

    @cached_property
    def width(self) -> int:
        """In a terminal's columns."""
        return max(map(cell_len, [self.name, *self.cells]))

    @cached_property
    def is_prose(self) -> bool:
        return not self.numeric and any(" " in cell for cell in self.cells)


def _cell(value: Any, name: str, verbatim: bool) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and not verbatim:
        if name in _P_VALUES and value < 0.0001:
            return "<0.0001"
        return f"{value:z.4f}"
    return printable(str(value))


def text_columns(table: Table) -> list[TextColumn]:
    """The fields that people are shown, as text."""
    frame = table.frame
    names = frame.columns if table.shown is None else table.shown
    columns: list[TextColumn] = []
    for name in (name for name in names if name in frame.columns):
        if name == "note" and table.noted:
            continue
        values, verbatim = plain_values(frame[name]), name in table.verbatim
        numeric = name in table.numeric or all(type(v) in (int, float, type(None)) for v in values)
        cells = [_cell(value, name, verbatim) for value in values]
        best = {n for n, label in enumerate(frame.index) if label in table.best.get(name, ())}
        if name.endswith("_ci_high") and columns and columns[-1].name == f"{name[:-4]}low":
            # Two such long names would take more room than the numbers under them.
            ends = zip(columns.pop().cells, cells, strict=True)
            cells = [UNDEFINED if a == UNDEFINED else f"{a} to {b}" for a, b in ends]
            owner = name.removesuffix("_ci_high")
            name = "95% interval" if columns and columns[-1].name == owner else f"{owner} interval"
        columns.append(TextColumn(printable(str(name)), cells, numeric, best))
    return columns


def note_column(marks: Sequence[Sequence[str]]) -> list[TextColumn]:
    return [TextColumn("note", [",".join(own) for own in marks], False)] if any(marks) else []


def layout(
    table: Table, said: Mapping[Caveat, str] | None = None
) -> tuple[list[TextColumn], list[str]]:
    """The columns that people are shown, and all the sentences under them.

    `said` has the caveats that the reader gets elsewhere, each with a mark that refers to it.
    """
    said, own = said or {}, footnotes.of_rows(table)
    numbers = footnotes.numbered(footnotes.footnotes(table, said))
    everywhere = {c for c in own[0] if all(c in each for each in own)} if own else set()
    marks = [
        [*dict.fromkeys(said[c] for c in caveats if said.get(c) and c not in everywhere), *numbered]
        for caveats, numbered in zip(own, footnotes.marks(numbers, len(own)), strict=True)
    ]
    under = [note.line(mark) for note, mark in numbers.items()]
    return [*text_columns(table), *note_column(marks)], under


def _for_print(table: Table) -> tuple[list[TextColumn], list[str]]:
    """Its layout where there is bold type."""
    if any(table.best.values()):
        table = replace(table, caveats=[*table.caveats, Kind.LEGEND.about(legend=_BOLD)])
    return layout(table)


def markdown_text(text: str) -> str:
    # An underscore inside a word starts no emphasis, and field names are full of them.
    return re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _markdown_cells(column: TextColumn) -> Iterator[str]:
    for place, cell in enumerate(map(markdown_text, column.cells)):
        first, space, rest = cell.partition(" ")
        yield f"**{first}**{space}{rest}" if place in column.best else cell


def as_markdown(table: Table) -> str:
    columns, under = _for_print(table)
    rows = [
        [markdown_text(column.name) for column in columns],
        ["---:" if column.numeric else ":---" for column in columns],
        *zip(*map(_markdown_cells, columns), strict=True),
    ]
    grid = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return grid + "".join(f"\n{markdown_text(line)}\n" for line in under)


_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # `\\` would take them as its own
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "²": "$^2$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    "–": "--",
    "—": "---",
}
# What pdflatex sets with no further package. Any other character would stop it.
_UNSETTABLE = re.compile("[^ -~¡-ªÀ-ÏÑ-Ýß-ïñ-ýÿ°ĆćČčĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŹźŻżŽž\u2018’“”…€£]")


def latex_text(text: str) -> str:
    return "".join(
        _LATEX.get(character)
        or (f"{{[}}U+{ord(character):04X}{{]}}" if _UNSETTABLE.match(character) else character)
        for character in text
    )


def _latex_cells(column: TextColumn) -> Iterator[str]:
    """Blank room lines the numbers up, so that the table needs no package for that."""
    if not column.numeric:
        yield from map(latex_text, column.cells)
        return
    for place, pieces in enumerate(aligned(column.cells)):
        first, *rest = map(_latex_number, pieces)
        if place in column.best:
            first = rf"\textbf{{{first}}}"
        yield first + "".join(rest)


def _latex_number(piece: Piece) -> str:
    text = latex_text(re.sub(r"(?<!\S)-(?=\d)", "−", piece.text))
    return rf"\phantom{{{text}}}" if piece.is_blank else text


def as_latex(table: Table) -> str:
    """A `tabular` for the booktabs package. The notes follow as comments, for the caption."""
    columns, under = _for_print(table)
    lines = [
        rf"\begin{{tabular}}{{{''.join('r' if column.numeric else 'l' for column in columns)}}}",
        r"\toprule",
        " & ".join(latex_text(column.name) for column in columns) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in zip(*map(_latex_cells, columns), strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
        *(f"% {latex_text(line)}" for line in under),
    ]
    return "\n".join(lines) + "\n"
