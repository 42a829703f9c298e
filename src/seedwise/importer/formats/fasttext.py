"""Reads the output of `fasttext predict` and `predict-prob`, such as `__label__spam 0.98`."""

import re

from seedwise.data.formats.text_table import TextTable
from seedwise.errors import DataError
from seedwise.importer.formats.pipeline import table_from_label_scores
from seedwise.importer.labels import LabelDecoder

KIND = "fastText's output"
_PREFIX = "__label__"
_ENTRY = rf"{_PREFIX}([^\s,;]+)(?: (\d+(?:\.\d+)?(?:e-\d+)?))?"
_LINE = re.compile(rf"{_ENTRY}(?: {_ENTRY})*")


def recognises(table: TextTable) -> bool:
    cells = table.row(0)
    # Several columns of labels with no scores could be several runs.
    is_one_run = len(cells) == 1 or not cells[-1].startswith(_PREFIX)
    return not table.has_header and is_one_run and bool(_LINE.fullmatch(" ".join(cells)))


def convert(table: TextTable, decoder: LabelDecoder) -> TextTable:
    def class_name(label: str) -> str:
        """Keep the prefix if the set's classes have it, as those of a CSV file may."""
        return _PREFIX + label if decoder.knows(_PREFIX + label) else label

    rows = []
    for row, cells in enumerate(zip(*map(table.values, table.columns), strict=True)):
        if not _LINE.fullmatch(line := " ".join(cells)):
            raise DataError(f"{table.place(row)}: each answer should start with {_PREFIX}.")
        entries = re.findall(_ENTRY, line)
        entries = entries if entries[0][1] else [(entries[0][0], 1)]  # the likeliest comes first
        rows.append({class_name(name): float(p) for name, p in entries})
    return table_from_label_scores(table, rows)
