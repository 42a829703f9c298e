"""Arguments that several commands share, each described once."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class OutputFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A study folder.")]
Format = Annotated[
    OutputFormat,
    typer.Option("--format", help="JSON and CSV hold every field, unrounded."),
]
On = Annotated[
    list[str] | None,
    typer.Option("--on", metavar="SET", help="Only this evaluated set. May be repeated."),
]
Model = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME", help="Only this model. May be repeated."),
]
Train = Annotated[
    list[str] | None,
    typer.Option("--train", metavar="SET", help="Only runs trained on this set. May be repeated."),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        "--by",
        metavar="COLUMN[,COLUMN]",
        help="One row for each value: a column of the set, `label`, or one of word_overlap, "
        "subsequence, negation, length, deciding_word (HANS) and hardware.",
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="COLUMN",
        help="Treat rows that share a value as one draw. By default the set's group column; "
        "`row` for none.",
    ),
]
Metric = Annotated[
    str | None,
    typer.Option("--metric", metavar="NAME", help="accuracy or macro-f1."),
]
Old = Annotated[
    bool, typer.Option("--old", help="Also list earlier recipes of edited models, each apart.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="COLUMN[,COLUMN]", help="Add these columns of the set."),
]
