"""Human votes: how many people gave each row each label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seedwise.data import columns, further_columns
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TEXT, TextTable, cell_text, excerpt
from seedwise.data.label_column import Labeller
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

_HOW = (
    "Name columns of annotators' labels as --votes A,B, and of counts as --votes CLASS=COLUMN,..."
)


def find_vote_columns(table: TextTable, spec: DataSpec) -> list[str]:
    """Return the file's vote columns. Some files, such as a training split's, have none."""
    if not any(columns.match_column(table, name) for name in spec.vote_columns):
        return []
    names = [columns.require_column(table, name, " for the votes") for name in spec.vote_columns]
    if len(set(names)) < len(names):
        raise DataError(f"{table.source}: a column of votes is named twice. Name each once.")
    return names


def count_votes(
    table: TextTable, names: list[str], spec: DataSpec, labeller: Labeller
) -> dict[str, NDArray[np.float64]]:
    """Return each class's votes for each row. A row that nobody voted on has zeros."""
    counts = {label: np.zeros(len(table)) for label in labeller.classes}
    if not isinstance(spec.votes, dict):  # the columns hold annotators' labels, and not counts
        for column in names:
            rows, labels = _read_annotations(table, column, labeller)
            for label, total in counts.items():
                total += np.bincount(rows[labels == label], minlength=len(table))
        return counts
    counted = [labeller.class_of(name) for name in spec.votes]
    if set(counted) != set(counts):
        raise DataError(
            f"{table.source}: the votes are for {listing(spec.votes)}, but the set has "
            f"{listing(labeller.classes)}. Name a column for each of those."
        )
    for name, column in zip(counted, names, strict=True):
        counts[str(name)] += _read_counts(table, column)
    return counts


def _read_annotations(
    table: TextTable, column: str, labeller: Labeller
) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Return each vote's row and class. A cell holds one label, a list of labels, or nothing."""
    cells = [nested.parse_cell(cell) for cell in table.values(column)]
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    rows = np.repeat(np.arange(len(table)), [len(votes) for votes in lists])
    texts = pa.chunked_array([[cell_text(vote) for votes in lists for vote in votes]], TEXT)
    try:
        labels = labeller.names(replace(table.take(rows), columns={column: texts}), column)
    except DataError as error:
        raise DataError(f'{error}\n  That value is in the votes of "{column}". {_HOW}') from None
    return rows, np.array(labels.to_pylist(), dtype=object)


def _read_counts(table: TextTable, column: str) -> NDArray[np.float64]:
    """Read a column of vote counts or shares. An empty cell counts as 0."""
    texts = pd.Series(further_columns.number_texts(table.columns[column]).to_pylist())
    numbers = pd.to_numeric(texts.replace("", "0"), errors="coerce").to_numpy(np.float64)
    if (wrong := ~np.isfinite(numbers) | (numbers < 0)).any():
        row = int(wrong.argmax())
        raise DataError(
            f'{table.place(row)}: {excerpt(texts[row])} in "{column}" is not a number of votes. '
            + _HOW
        )
    return numbers
