"""The article's figures, each with the study's like results beside it."""

import math

import pandas as pd

from seedwise.tables import caveats, figures, scores
from seedwise.tables import selection as selecting
from seedwise.tables.figures import Figure
from seedwise.tables.reader import Reader, Result
from seedwise.tables.selection import EVERYTHING, Selection
from seedwise.tables.sheet import Sheet


def published(
    reader: Reader, selection: Selection = EVERYTHING, *, every: bool = False
) -> pd.DataFrame:
    """The figures for a training set and set that the study has too; or `every` one."""
    sheet = Sheet("table published_model train on published source model seeds mean ci_low ci_high")
    ours: dict[Figure, list[Result]] = {}
    cells = selecting.cells(reader, selection)
    for group, info in cells:
        result = reader.result(group, info)
        for figure in figures.matching(reader, result):
            ours.setdefault(figure, []).append(result)
    studied = {(group.first.train, info.on) for group, info in cells}
    for figure in figures.FIGURES:
        record = {
            "table": figure.table,
            "published_model": figure.model,
            "train": figure.train,
            "on": figure.on,
            "published": figure.accuracy,
            "source": figure.source,
            **dict.fromkeys(["mean", "ci_low", "ci_high"], math.nan),
        }
        for result in ours.get(figure, ()):
            summary, notes = scores.summary(reader, result, "accuracy", None)
            notes += caveats.of(reader, sheet, result)
            sheet.add({**record, **summary}, notes=[*figure.notes, *notes])
        if figure not in ours and (every or (figure.train, figure.on) in studied):
            sheet.add(record, notes=figure.notes)
    sheet.note(figures.EXPLANATION if sheet.records else "None fit this study. --all lists all.")
    return sheet.frame("table published_model train on published", "model mean ci_low ci_high")
