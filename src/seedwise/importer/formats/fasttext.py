"""What `fasttext predict` and `predict-prob` print: `__label__spam 0.98 __label__ham 0.02`."""

import re

from seedwise.data.formats.text_table import TextTable
from seedwise.errors import DataError
from seedwise.importer.formats.pipeline import of_label_scores
from seedwise.importer.labels import LabelDecoder

KIND = "fastText's output"
_PREFIX = "__label__"
_ENTRY = rf"{_PREFIX}([^\s,;]+)(?: (\d+(?:\.\d+)?(?:e-\d+)?))?"
_LINE = re.compile(rf"{_ENTRY}(?: {_ENTRY})*")


def recognises(table: TextTable) -> bool:
    cells = [column[0].as_py() for column in table.columns.values()]
    # Several columns of labels with no scores could be several runs.
    is_one_run = len(cells) == 1 or not cells[-1].startswith(_PREFIX)
    return not table.has_header and is_one_run and bool(_LINE.fullmatch(" ".join(cells)))


def convert(table: TextTable, decoder: LabelDecoder) -> TextTable:
    def answer(label: str) -> str:
        """A set that is a CSV file may have kept the prefix in its classes' names."""
        return _PREFIX + label if decoder.knows(_PREFIX + label) else label

    rows = []
    for row, cells in enumerate(zip(*map(table.values, table.columns), strict=True)):
        if not _LINE.fullmatch(line := " ".join(cells)):
            raise DataError(f"{table.place(row)}: each answer should start with {_PREFIX}.")
        entries = re.findall(_ENTRY, line)
        entries = entries if entries[0][1] else [(entries[0][0], 1)]  # the likeliest comes first
        rows.append((int(table.places[row]), {answer(name): float(p) for name, p in entries}))
    return of_label_scores(table, rows)
