"""The flags that say how to read a SET, shared by every command that takes one."""

from typing import Annotated, Any

import typer

from seedwise.errors import SpecError


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Reading a SET")


def _column(flag: str, holds: str) -> Any:
    return _option(flag, metavar="COLUMN", help=f"The column that holds {holds}.")


_LABELS_HELP = "The set's classes in order; where it holds numbers, what 0, 1, 2 mean."

PremiseColumn = Annotated[str | None, _column("--premise-column", "the first text")]
HypothesisColumn = Annotated[str | None, _column("--hypothesis-column", "the second text")]
LabelColumn = Annotated[str | None, _column("--label-column", "the gold label")]
IdColumn = Annotated[str | None, _column("--id-column", "each pair's id")]
Group = Annotated[str | None, _column("--group", "each pair's group; intervals cluster on it")]
SetLabels = Annotated[str | None, _option("--set-labels", metavar="A,B,C", help=_LABELS_HELP)]
# For commands in which `--labels` has no other meaning.
SetLabelsOrLabels = Annotated[
    str | None, _option("--set-labels", "--labels", metavar="A,B,C", help=_LABELS_HELP)
]
LabelMap = Annotated[
    str | None,
    _option("--label-map", metavar="A=B,C=D", help="New names for labels: supports=entailment."),
]
Encoding = Annotated[
    str | None, _option("--encoding", metavar="NAME", help="The text encoding, such as cp1250.")
]
Sheet = Annotated[str | None, _option("--sheet", metavar="NAME", help="The workbook's sheet.")]


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]


def mapping(text: str | None, flag: str) -> dict[str, str] | None:
    pairs = [part.partition("=") for part in comma_list(text) or []]
    if not all(sign for _, sign, _ in pairs):
        raise SpecError(
            f'{flag} is "{text}". Write it as supports=entailment,refutes=contradiction.'
        )
    return {old.strip(): new.strip() for old, _, new in pairs} or None


def set_options(
    premise_column: str | None,
    hypothesis_column: str | None,
    label_column: str | None,
    id_column: str | None,
    group: str | None,
    set_labels: str | None,
    label_map: str | None,
    encoding: str | None,
    sheet: str | None,
) -> dict[str, Any]:
    """The flags as the keys of a `[data.NAME]` table: the Python verbs' `options`."""
    options = {
        "premise": premise_column,
        "hypothesis": hypothesis_column,
        "label": label_column,
        "id": id_column,
        "group": group,
        "labels": comma_list(set_labels),
        "label_map": mapping(label_map, "--label-map"),
        "encoding": encoding,
        "sheet": sheet,
    }
    return {key: value for key, value in options.items() if value is not None}
