"""`seedwise evaluate`, `predict` and `export`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from seedwise.api import arguments
from seedwise.api.commands import documented, table_of
from seedwise.api.study import Study
from seedwise.cli.options import Directory, Format, OutputFormat, comma_list, passes_to, seed_list
from seedwise.cli.output import FAILED, emit
from seedwise.cli.set_options import Options, reads_a_set
from seedwise.errors import SpecError

_HELP = documented(Study.evaluate)[1]


@reads_a_set
@passes_to(Study.evaluate)
def evaluate(
    options: Options,
    directory: Directory,
    on: Annotated[list[str], typer.Option(metavar="SET", help="A set or file. Can be repeated.")],
    labels: Annotated[str | None, typer.Option(metavar="A,B,C", help=_HELP.get("labels"))] = None,
    seeds: Annotated[str | None, typer.Option(metavar="N,N", help=_HELP.get("seeds"))] = None,
    format: Format = OutputFormat.table,
    **flags: Any,
) -> None:
    """Score the study's models, or a published checkpoint, on another set."""
    from seedwise.results.table import stacked

    study, tables, failed = Study(directory), [], False
    flags |= {"labels": comma_list(labels), "options": options}
    flags["seeds"] = None if seeds is None else seed_list(seeds)
    for name in arguments.names(on, partial(arguments.is_set, known=study._set_names())):
        tables.append(table_of(Study.evaluate)(study, name, **flags))
        failed |= bool(study.problems)
    emit(stacked(tables), format)
    raise typer.Exit(FAILED if failed else 0)


@reads_a_set
@passes_to(Study.predict, but=["pairs"], shared=Study.threshold)
def predict(
    options: Options,
    directory: Directory,
    file: Annotated[str | None, typer.Argument(help="A file or set to label.")] = None,
    premise: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The first text of a pair to label.")
    ] = None,
    hypothesis: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The pair's second text.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A single text to label.")
    ] = None,
    format: Format = OutputFormat.table,
    **flags: Any,
) -> None:
    """Label new texts with a trained model.

    Averages the seeds' probabilities, and shows how much the seeds disagree.
    """
    pair = tuple(side for side in (premise, hypothesis) if side is not None)
    given = [source for source in (file, pair, None if text is None else [text]) if source]
    if len(given) != 1 or len(pair) == 1:
        raise SpecError("Give either a FILE, or both --premise and --hypothesis, or --text.")
    emit(table_of(Study.predict)(Study(directory), given[0], options=options, **flags), format)


@passes_to(Study.export, shared=Study.threshold)
def export(
    directory: Directory,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The new folder to write.")],
    format: Format = OutputFormat.table,
    **flags: Any,
) -> None:
    """Export one trained model for serving.

    `seedwise.load` opens the folder, and applies any temperature and threshold.
    """
    if comparison := Study(directory)._export(out, **flags):
        emit(comparison, format)
