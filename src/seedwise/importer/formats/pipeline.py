"""Reads the output of transformers' text-classification pipeline with `top_k`."""

import json

from seedwise.data.formats.text_table import TextTable, from_rows
from seedwise.errors import DataError
from seedwise.importer.labels import LabelDecoder

KIND = "a text-classification pipeline's output"


def recognises(table: TextTable) -> bool:
    return not table.has_header and all(
        cell.startswith("{") and '"label"' in cell and '"score"' in cell for cell in table.row(0)
    )


def convert(table: TextTable, decoder: LabelDecoder) -> TextTable:
    rows = []
    for row, cells in enumerate(zip(*map(table.values, table.columns), strict=True)):
        try:
            entries = map(json.loads, cells)
            rows.append({str(entry["label"]): float(entry["score"]) for entry in entries})
        except (ValueError, KeyError, TypeError):
            raise DataError(f"{table.place(row)}: each entry needs a label and a score.") from None
    return table_from_label_scores(table, rows)


def table_from_label_scores(table: TextTable, rows: list[dict[str, float]]) -> TextTable:
    """Build a table of each row's scores, or of its top label if any row lacks a class's score."""
    classes = {name for scores in rows for name in scores}
    has_all = len(classes) > 1 and all(len(scores) == len(classes) for scores in rows)
    cells = ([scores if has_all else max(scores, key=scores.__getitem__)] for scores in rows)
    header = ["scores" if has_all else "prediction"]
    return from_rows(table.source, header, zip(table.places, cells, strict=True), table.unit)
