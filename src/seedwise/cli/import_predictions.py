"""`seedwise import`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seedwise
from seedwise.api.commands import table_of
from seedwise.api.study import Study
from seedwise.cli.options import Directory, Format, OutputFormat, passes_to, seed_list
from seedwise.cli.output import emit
from seedwise.cli.set_options import Options, list_or_mapping, reads_a_set
from seedwise.errors import SpecError
from seedwise.wording import split_names


@reads_a_set
@passes_to(Study.import_predictions, but=["columns"])
def import_command(
    options: Options,
    directory: Directory,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="One run in each, or one in each seed's column."),
    ],
    labels: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="What 0, 1, 2 mean; or pairs such as yes=entailment."),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(metavar="N,N", help="One for each file or column, such as 1,2,3 or 0-99."),
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,NAME",
            help="The columns of predictions or scores. Without --model, a model each.",
        ),
    ] = None,
    nested: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=A,A,B",
            help="What groups of runs share, such as pretraining=0,0,1,1: each run's level, or "
            "one for all.",
        ),
    ] = None,
    crossed: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=A,A,B",
            help="The same, where a seed means the same at every level, such as prompt=short.",
        ),
    ] = None,
    format: Format = OutputFormat.table,
    **flags: Any,
) -> None:
    """Add other tools' predictions to a study folder, which is made if there is none."""
    flags["labels"] = list_or_mapping(labels, "--labels")
    flags |= {"seeds": None if seeds is None else seed_list(seeds), "columns": column}
    flags["nested"] = _parse_levels(nested, "--nested")
    flags["crossed"] = _parse_levels(crossed, "--crossed")
    emit(table_of(seedwise.import_predictions)(directory, files, options=options, **flags), format)


def _parse_levels(text: str | None, flag: str) -> dict[str, list[str]] | None:
    if text is None:
        return None
    name, sign, levels = text.partition("=")
    if not sign:
        raise SpecError(f'{flag} is "{text}". Write it as NAME=LEVEL, or NAME=A,A,B for each run.')
    return {name.strip(): split_names(levels)}
