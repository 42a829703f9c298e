"""What transformers' text-classification pipeline gives with `top_k`: labels with their scores."""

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
            scores = {str(each["label"]): float(each["score"]) for each in map(json.loads, cells)}
        except (ValueError, KeyError, TypeError):
            raise DataError(f"{table.place(row)}: each entry needs a label and a score.") from None
        rows.append((int(table.places[row]), scores))
    return of_label_scores(table, rows)


def of_label_scores(table: TextTable, rows: list[tuple[int, dict[str, float]]]) -> TextTable:
    """From each row's place and scores. If a row lacks a class, only the answers are kept."""
    classes = sorted({name for _, scores in rows for name in scores})
    if len(classes) > 1 and all(len(scores) == len(classes) for _, scores in rows):
        return from_rows(table.source, ["scores"], [(at, [s]) for at, s in rows], table.unit)
    best = [(at, [max(scores, key=scores.__getitem__)]) for at, scores in rows]
    return from_rows(table.source, ["prediction"], best, table.unit)
