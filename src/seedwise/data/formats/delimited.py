"""CSV and its relatives, read by Python's `csv` module as RFC 4180 describes them.

Only in a file with tabs, or a plain list of lines, can quotation marks be text: see tab_quoting.py.
"""

import csv
import logging
from collections.abc import Iterator

from seedwise.data.formats import limits, tab_quoting
from seedwise.data.formats.layout import (
    NO_SEPARATOR,
    SEPARATORS,
    Layout,
    find_layout,
    has_equal_rows,
    lines,
)
from seedwise.data.formats.text_table import (
    TOO_LONG,
    ReadOptions,
    TextTable,
    from_rows,
    record_title_lines,
)
from seedwise.errors import DataError
from seedwise.wording import count

log = logging.getLogger(__name__)


class _LineError(DataError):
    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}")


def read_delimited(data: bytes, source: str, options: ReadOptions, ending: str = "") -> TextTable:
    """Read CSV or TSV. The file name's `ending` decides only where the content is ambiguous."""
    old_limit = csv.field_size_limit(limits.FIELD_CHARACTERS)
    try:
        layout = find_layout(data, options)
        if options.is_set and ending.lower() == ".csv":
            _require_clear_separator(data, source, layout)
        is_lines = layout.separator == NO_SEPARATOR and ending.lower() != ".csv"
        quoted = True
        if (layout.separator == "\t" or is_lines) and tab_quoting.opens_a_field(data, layout):
            quoted = tab_quoting.is_csv_quoting(data, layout)
            if quoted:
                log.info("%s: quotation marks around fields were read as CSV quoting.", source)
            elif not options.is_benchmark:
                log.info("%s: quotation marks were read as plain text, not as CSV quoting.", source)
        try:
            rows = _read_rows(data, source, layout, quoted)
            table = from_rows(source, layout.header, rows, "line")
        except _LineError:
            if (salvaged := _salvage_damaged_lines(data, source, layout, options)) is None:
                raise
            table = salvaged
        return record_title_lines(table, layout.titles)
    finally:
        csv.field_size_limit(old_limit)


def _require_clear_separator(data: bytes, source: str, layout: Layout) -> None:
    """Refuse a headerless CSV file in which tabs inside the texts could be the separator."""
    if layout.separator != "\t" or layout.header is not None:
        return
    for separator in ",;":
        if has_equal_rows(data, layout.skip, separator):
            raise DataError(
                f"{source}: the columns could be separated by tabs or by {separator!r}. Add a "
                f"first line that names them, such as text{separator}label. If tabs separate "
                "them, you can rename the file to end in .tsv instead."
            )


def _read_rows(
    data: bytes, source: str, layout: Layout, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        lines(data, layout.skip),
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=layout.padded,
        strict=True,
    )
    line = layout.skip + 1
    try:
        for cells in reader:
            if len(cells) == layout.width:
                yield line, cells
            elif any(map(str.strip, cells)):
                yield line, _fit_row(cells, layout, source, line)
            line = layout.skip + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise _LineError(source, line, TOO_LONG) from None
        problem = (
            "a quotation mark opens a field and does not close it properly. "
            'Inside a quoted field, write each " twice.'
        )
        raise _LineError(source, line, problem) from None


def _fit_row(cells: list[str], layout: Layout, source: str, line: int) -> list[str]:
    """Cut or pad a row to the table's width, or raise if that would lose or invent data."""
    width, header = layout.width, layout.header or []
    missing = width - len(cells)
    if missing < 0 and not any(map(str.strip, cells[width:])):
        return cells[:width]
    if missing > 0 and header and not any(header[len(cells) :]):
        return cells + [""] * missing
    if header and layout.fit and (fitted := layout.fit(header, cells)):
        return fitted
    others = "the header has" if header else "the other lines have"
    advice = (
        "Complete or delete the line."
        if missing > 0
        else f"Put text that holds {layout.separator!r} in quotation marks."
    )
    fields = count(len(cells), "field")
    raise _LineError(source, line, f"{fields}, where {others} {width:,}. {advice}")


def _salvage_damaged_lines(
    data: bytes, source: str, layout: Layout, options: ReadOptions
) -> TextTable | None:
    """Read each line with `options.salvage`. Return None if the first line cannot be read."""
    if options.salvage is None or layout.header is None:
        return None
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines(data, layout.skip), layout.skip + 1):
        if line.strip(SEPARATORS + " \r\n"):
            cells = options.salvage(layout.header, layout.separator, line.rstrip("\r\n"))
            if cells is None:
                if not rows:
                    return None
                raise _LineError(
                    source,
                    number,
                    "the line is damaged: its fields cannot be told apart. Correct or delete the "
                    "line.",
                )
            rows.append((number, cells))
    log.info(
        "%s: separators inside the text are not quoted, so the other fields were found by "
        "counting from both ends of each line.",
        source,
    )
    return from_rows(source, layout.header, rows, "line")
