"""Detects the separator and the header of a CSV or TSV file from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from seedwise.data.formats import limits
from seedwise.data.formats.text_table import FitRow, ReadOptions, column_key
from seedwise.labels import nli_name

SEPARATORS = "\t;,|"
NO_SEPARATOR = "\0"  # for a file of one column; a file that holds this character is refused
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)
Sample = Sequence[tuple[int, str]]  # the first lines that are not blank, with their numbers


@dataclass(frozen=True)
class Layout:
    """How a delimited file is laid out: its separator, header and number of columns."""

    separator: str
    header: list[str] | None
    skip: int  # lines before the first row
    width: int
    padded: bool = False  # spaces follow each separator
    fit: FitRow | None = None
    titles: int = 0  # lines with text above the header


def lines(data: bytes, skip: int = 0) -> Iterator[str]:
    """Iterate over the decoded lines, with their line ends, after the first `skip`."""
    return islice(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline=""), skip, None)


def find_layout(data: bytes, options: ReadOptions) -> Layout:
    numbered = enumerate((line.rstrip("\r\n") for line in lines(data)), 1)
    sample = list(islice(((n, s) for n, s in numbered if s.strip(SEPARATORS + ' "')), _SAMPLE_ROWS))
    separators, skip = SEPARATORS, 0
    if sample and (hint := re.fullmatch(r'"?sep=(.)"?', sample[0][1])):  # Excel's own convention
        separators, skip, sample = hint[1], sample[0][0], sample[1:]
    if not sample:
        return Layout(NO_SEPARATOR, None, len(data), 1)
    layout = _one_column_layout(data, *sample[0], options)
    layout = layout or _layout_with_known_header(data, skip, sample, separators, options)
    has_gap = len(sample) > 1 and sample[1][0] > sample[0][0] + 1
    if has_gap and (layout is None or layout.titles):  # perhaps a title, a blank line and `text`
        below_title = _one_column_layout(data, *sample[1], options)
        layout = replace(below_title, titles=1) if below_title else layout
    layout = layout or _layout_below_comments(data, sample, separators, options)
    return replace(layout, fit=options.fit)


def _one_column_layout(data: bytes, number: int, line: str, options: ReadOptions) -> Layout | None:
    """Return the layout if this line is a lone column name such as `text`.

    Commas below it are then text: a spreadsheet that separates with ; does not quote them.
    """
    is_whole_row = not set(line) & set(SEPARATORS) and line.count('"') % 2 == 0
    if not is_whole_row or column_key(line) not in options.text_names:
        return None
    name = line.strip(' "')
    if line.startswith('"') and _has_row_names(data, number, ",", [name]):
        return Layout(",", ["", name], number, 2)
    if options.is_header([name]):
        return Layout(NO_SEPARATOR, [name], number, 1)
    return Layout(NO_SEPARATOR, None, number - 1, 1)


def _layout_with_known_header(
    data: bytes, skip: int, sample: Sample, separators: str, options: ReadOptions
) -> Layout | None:
    """Return the layout if an early row has column names that the caller knows."""
    if any(re.fullmatch(r'"[^"]*"( "[^"]*")+', line) for _, line in sample[: limits.HEADER_WITHIN]):
        separators += " "  # R's write.table
    candidates = filter(None, (_find_header(data, skip, mark, options) for mark in separators))
    layout = min(candidates, key=lambda option: (option.skip, -option.width), default=None)
    if layout is None or layout.header is None:
        return None
    separator = "," if layout.width == 1 and len(separators) > 1 else layout.separator
    if _has_row_names(data, layout.skip, separator, layout.header):
        layout = replace(layout, header=["", *layout.header], width=layout.width + 1)
    return replace(layout, separator=separator)


def _find_header(data: bytes, skip: int, separator: str, options: ReadOptions) -> Layout | None:
    """Find a header row. Parsing as CSV keeps a line inside a quoted text from being chosen."""
    head = list(islice(lines(data, skip), 10 * _SAMPLE_ROWS))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=separator != "\t")
    filled = (cells for cells in reader if "".join(cells).strip(SEPARATORS + ' "'))
    with suppress(csv.Error):
        for titles, cells in enumerate(islice(filled, limits.HEADER_WITHIN + 1)):
            line = head[reader.line_num - 1]
            if (separator != " " or line.startswith('"')) and options.is_header(cells):
                padded = separator != "\t" and f"{separator} " in line
                header = [cell.strip() for cell in cells]
                end = skip + reader.line_num
                return Layout(separator, header, end, len(header), padded, titles=titles)
    return None


def _layout_below_comments(
    data: bytes, sample: Sample, separators: str, options: ReadOptions
) -> Layout:
    """Find the layout below any "# " heading lines, such as numpy.savetxt writes.

    In a set, such a line counts as a row if it has as many fields as the other rows.
    """
    comments = 0
    while comments < len(sample) - 1 and sample[comments][1].startswith("# "):
        comments += 1
    layout = _layout_from_widths(data, sample[comments:], separators)
    if not options.is_set:
        return layout
    while comments and layout.header is None:
        number, line = sample[comments - 1]
        if len(_split_line(line, layout.separator)) != layout.width:
            break
        layout, comments = replace(layout, skip=number - 1), comments - 1
    return replace(layout, titles=comments)


def _layout_from_widths(data: bytes, sample: Sample, separators: str) -> Layout:
    """Choose the separator that gives the most rows the same width."""
    skip = sample[0][0] - 1
    if all(len(line.split()) > 1 for _, line in sample) and _is_space_separated(sample):
        return Layout(" ", None, skip, len(sample[0][1].split()), padded=True)
    best, largest_share = Layout(NO_SEPARATOR, None, skip, 1), 0.5
    for separator in separators:
        rows = _first_rows(data, skip, separator)
        rows = rows or [_split_line(line, separator) for _, line in sample]
        width, count = Counter(map(len, rows)).most_common(1)[0]
        if width > 1 and (share := count / len(rows)) > largest_share:
            padded = separator != "\t" and all(f"{separator} " in line for _, line in sample)
            best, largest_share = Layout(separator, None, skip, width, padded), share
            if separator == "\t" and len(rows[0]) >= width:
                break
    if names := _longer_header(sample[0][1], best):
        return replace(best, header=names, skip=sample[0][0], width=len(names))
    return best


def has_equal_rows(data: bytes, skip: int, separator: str) -> bool:
    """Return whether this separator gives each of the first rows the same number of fields."""
    widths = set(map(len, _first_rows(data, skip, separator)))
    return len(widths) == 1 and widths != {1}


def _split_line(line: str, separator: str) -> list[str]:
    if separator != "\t":
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _longer_header(line: str, layout: Layout) -> list[str] | None:
    """Return the first line's column names if there are more of them than the rows have fields."""
    cells = _split_line(line, layout.separator)
    is_names = all(re.fullmatch(r"[^\W\d][\w.]*\w", cell) for cell in cells)
    return cells if is_names and len(set(cells)) == len(cells) > layout.width > 2 else None


def _first_rows(data: bytes, skip: int, separator: str) -> list[list[str]]:
    """Return the first rows as CSV reads them, or none if they are not valid CSV."""
    reader = csv.reader(
        lines(data, skip), delimiter=separator, skipinitialspace=separator != "\t", strict=True
    )
    try:
        return list(islice(filter(any, reader), _SAMPLE_ROWS))
    except csv.Error:
        return []


def _has_row_names(data: bytes, skip: int, separator: str, header: Sequence[str]) -> bool:
    """Return whether each row starts with a row name that the header lacks, as in R's files."""
    rows = _first_rows(data, skip, separator)
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1].strip() for row in rows):
        return False
    names = {row[0] for row in rows}
    name_pattern = r"\S+" if next(lines(data, skip)).startswith('"') else r"\d+"
    if len(names) < len(rows) or not all(re.fullmatch(name_pattern, name) for name in names):
        return False
    # The extra field may instead come from an unquoted separator in a text that follows an id.
    has_ids = column_key(header[0]).endswith(("id", "idx", "index", "row"))
    return not (has_ids and any(" " in row[1].strip() for row in rows))


def _is_space_separated(sample: Sample) -> bool:
    """Return whether these are rows of numbers or NLI labels with spaces between them."""
    if any(separator in line for _, line in sample for separator in SEPARATORS):
        return False
    ends = [line.split()[-1] for _, line in sample[-20:][len(sample) > 1 :] if not nli_name(line)]
    return bool(ends) and all(_NUMBER.fullmatch(word) or nli_name(word) for word in ends)
