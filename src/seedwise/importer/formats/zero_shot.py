"""Reads the output of transformers' zero-shot pipeline: labels and scores, the highest first."""

from dataclasses import replace

from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable
from seedwise.errors import DataError
from seedwise.importer import scores
from seedwise.importer.labels import LabelDecoder

KIND = "a zero-shot pipeline's output"


def recognises(table: TextTable) -> bool:
    if not {"labels", "scores"} <= table.columns.keys():
        return False
    labels = nested.parse_cell(table.cell("labels", 0))
    is_named = isinstance(labels, list) and all(isinstance(label, str) for label in labels)
    return is_named and scores.has_lists(table, "scores")


def convert(table: TextTable, decoder: LabelDecoder) -> TextTable:
    by_label = []
    ranked = scores.read_lists(table, "scores").values.tolist()
    for row, labels in enumerate(map(nested.parse_cell, table.values("labels"))):
        if not isinstance(labels, list) or len(labels) != len(ranked[row]):
            raise DataError(f"{table.place(row)}: each label needs one score.")
        by_label.append(dict(zip(labels, ranked[row], strict=True)))
    kept = {name: column for name, column in table.columns.items() if name != "labels"}
    return nested.with_values(replace(table, columns=kept), "scores", by_label)
