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
        typer.Argument(metavar="FILE...", help="Predictions: a file or a column for each run."),
    ],
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C",
            help="The classes that 0, 1, 2 or the score columns mean, or pairs such as "
            "yes=entailment.",
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="N,N",
            help="A seed for each run, such as 1,2,3 or 0-99. Default: the seeds in the names of "
            "files or columns.",
        ),
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,NAME",
            help="The columns of predictions or scores, if their names are not recognised.",
        ),
    ] = None,
    nested: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=A,A,B",
            help="A factor that groups of runs share, as in pretraining=0,0,1,1. Give a level for "
            "each run, or one for all.",
        ),
    ] = None,
    crossed: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=A,A,B",
            help="Like `--nested`, but every level has the same seeds, as in prompt=short.",
        ),
    ] = None,
    format: Format = OutputFormat.table,
    **flags: Any,
) -> None:
    """Add predictions from other tools to a study folder.

    The folder is created if needed.
    """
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
