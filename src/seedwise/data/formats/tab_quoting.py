"""Whether the quotation marks in a tab-separated file are CSV quoting or part of the text.

No standard says. Benchmarks write quoted speech as it is, while pandas and Excel quote as in CSV.
csv.Sniffer, CleverCSV and DuckDB all strip the marks from a benchmark's speech, so we decide here.
"""

import re
from collections.abc import Iterator
from itertools import islice

from seedwise.data.formats.layout import Layout, lines
from seedwise.labels import nli_name

# A quotation mark that opens a field. If the field is closed as in CSV, its content is group 1.
_OPENING = r'"(?<![^{0}\r\n]")(?:([^"]*+(?:""[^"]*+)*+)"(?![^{0}\r\n]))?'
_LINE_END = re.compile(r"\r\n|\r|\n")
_SAMPLE_ROWS = 200


def opens_a_field(data: bytes, layout: Layout) -> bool:
    """Return whether any field starts with a quotation mark. Only then does quoting matter."""
    return re.search(_OPENING.format(layout.separator).encode(), data) is not None


def is_csv_quoting(data: bytes, layout: Layout) -> bool:
    """Return whether the file's quotation marks are CSV quoting, and not part of its texts."""
    header = next(lines(data, layout.skip - 1)).rstrip() if layout.header else ""
    if header.startswith('"') and header.endswith('"'):  # only a program quotes columns' names
        return True
    text, opening = data.decode(), re.compile(_OPENING.format(layout.separator))
    start = sum(map(len, islice(lines(data), layout.skip)))
    spanning = []  # multi-line quoted fields whose first and last lines could each be a row
    has_tabs = False  # in a quoted field, on a line that could be a row without quoting
    in_every_field = {",", ";"}  # the characters that every quoted field has
    for field in opening.finditer(text, start):
        content = field[1]
        if content is None:
            return False
        has_line_break = "\n" in content or "\r" in content
        if has_line_break or "\t" in content:
            rows = _lines_around(text, field)
            if not (_could_be_row(rows[0], layout) and _could_be_row(rows[-1], layout)):
                return True
            spanning += [rows] if has_line_break else []
            has_tabs |= not has_line_break
        elif '""' in content:
            return True
        if in_every_field:
            in_every_field = {character for character in in_every_field if character in content}
    unquoted = opening.sub("", text[start:])
    if spanning:
        # A program quotes every field that holds a quotation mark, and doubles that mark.
        if '"' in unquoted:
            return False
        if any('""' in field[1] for field in opening.finditer(text, start)):
            return True
        return not _quotes_enclose_rows(spanning, unquoted, layout)
    if has_tabs:
        return False
    # Excel also quotes the fields that hold a comma, or in some countries a semicolon.
    if '"' not in unquoted and any(character not in unquoted for character in in_every_field):
        return True
    return _quotes_a_whole_column(data, layout)


def _lines_around(text: str, field: re.Match[str]) -> list[list[str]]:
    """Return the cells of each line that the field touches, with quotation marks as plain text."""
    start = field.start()
    while start and text[start - 1] not in "\r\n":
        start -= 1
    end = _LINE_END.search(text, field.end())
    touched = _LINE_END.split(text[start : end.start() if end else len(text)])
    return [line.split("\t") for line in touched]


def _could_be_row(cells: list[str], layout: Layout) -> bool:
    if len(cells) < layout.width and layout.header and layout.fit:
        return layout.fit(layout.header, cells) is not None
    return len(cells) == layout.width


def _quotes_enclose_rows(spanning: list[list[list[str]]], unquoted: str, layout: Layout) -> bool:
    """Return whether two stray quotation marks enclose rows, and not one text of several lines.

    They do if they enclose further whole lines and nothing else, or if the first and the last line
    both have a label or an id in the same column.
    """
    if layout.width == 1:
        return False
    others = [line.split("\t") for line in _LINE_END.split(unquoted, _SAMPLE_ROWS)[:_SAMPLE_ROWS]]
    seen = {cell for cells in others for cell in cells if cell}

    def is_label_or_id(cell: str) -> bool:
        return cell in seen or cell.isdecimal() or nli_name(cell) is not None

    for first, *between, last in spanning:
        if len(first) != len(last):
            continue
        if between and all(len(cells) == layout.width for cells in between):
            return True
        if any(is_label_or_id(a) and is_label_or_id(b) for a, b in zip(first, last, strict=True)):
            return True
    return False


def _quotes_a_whole_column(data: bytes, layout: Layout) -> bool:
    def rows() -> Iterator[list[str]]:
        return (line.rstrip("\r\n").split(layout.separator) for line in lines(data, layout.skip))

    first = next((cells for cells in rows() if any(cell[:1] == '"' for cell in cells)), None)
    if first is None:  # only the header is quoted
        return True
    return any(
        all(len(cells) <= column or cells[column][:1] in '"' for cells in rows())
        for column, cell in enumerate(first)
        if cell.startswith('"')
    )
