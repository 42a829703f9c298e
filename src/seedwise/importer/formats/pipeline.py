"""Reads the output of transformers' text-classification pipeline with `top_k`."""

import json

from seedwise.data.formats.text_table import TextTable, from_rows
from seedwise.errors import DataError
from seedwise.importer.labels import LabelDecoder

KIND = "a text-classification pipeline's output"


def recognises(table: TextTable) -> bool:
    first = (column[0].as_py() for column in table.columns.values())
    return not table.has_header and all(
        cell.startswith("{") and '"label"' in cell and '"score"' in cell for cell in first
    )


def convert(table: TextTable, decoder: LabelDecoder) -> TextTable:
    rows = []
    for row, cells in enumerate(zip(*map(table.values, table.columns), strict=True)):
        try:
            scores = {str(item["label"]): float(item["score"]) for item in map(json.loads, cells)}
        except (ValueError, KeyError, TypeError):
            raise DataError(f"{table.place(row)}: each entry needs a label and a score.") from None
        rows.append((int(table.places[row]), scores))
    return table_from_label_scores(table, rows)


def table_from_label_scores(
    table: TextTable, rows: list[tuple[int, dict[str, float]]]
) -> TextTable:
    """Build a table from each row's place and scores.

    If any row lacks a score for some class, only the top labels are kept.
    """
    classes = sorted({name for _, scores in rows for name in scores})
    if len(classes) > 1 and all(len(scores) == len(classes) for _, scores in rows):
        return from_rows(table.source, ["scores"], [(at, [row]) for at, row in rows], table.unit)
    best = [(place, [max(scores, key=scores.__getitem__)]) for place, scores in rows]
    return from_rows(table.source, ["prediction"], best, table.unit)
