"""fastText's format: a text on each line, with its label as a word such as `__label__spam`."""

import re
from dataclasses import replace
from itertools import islice

from seedwise.data.formats.layout import lines
from seedwise.data.formats.text_table import ReadOptions, TextTable, from_rows

KIND = "fastText"
_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*(?:,\s+)?")  # fastText's own scripts add a comma
_CSV_CELL = re.compile(r"__label__[^\s,;|]+[,;|]\S")


def looks_like_fasttext(data: bytes, options: ReadOptions) -> bool:
    """Return whether this is fastText's format, and not a table with such words as its labels."""
    start = list(islice(filter(str.strip, lines(data)), 20))
    if not (options.is_set and start) or (options.numbers_columns and "\t" in start[0]):
        return False
    labelled = [bool(_LABEL.search(line)) and not _CSV_CELL.match(line) for line in start]
    could_be_header = any(options.is_header(start[0].split(separator)) for separator in "\t;,|")
    return labelled[0] or (2 * sum(labelled) > len(start) and not could_be_header)


def read_fasttext(data: bytes, source: str) -> TextTable:
    """Read the texts and labels. Several labels on a line become a list, which is refused later."""

    def cells(line: str) -> list[str | list[str]]:
        labels = list(dict.fromkeys(label.rstrip(",") for label in _LABEL.findall(line)))
        return [_LABEL.sub("", line), labels if len(labels) > 1 else "".join(labels)]

    rows = enumerate(map(cells, lines(data)), 1)
    return replace(from_rows(source, ["text", "label"], rows, "line"), kind=KIND)
