"""`seedwise demo`, and what it says of its results."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import seedwise
from seedwise.api.commands import table_of
from seedwise.api.study import Study
from seedwise.cli.output import FAILED, emit, say

if TYPE_CHECKING:
    from seedwise.results.table import Table

_Out = Annotated[Path, typer.Option(metavar="DIR", help="The study folder.")]


def demo(out: _Out = Path("results/demo")) -> None:
    """Try seedwise on generated data.

    Trains two small models, compares them and writes a report.
    """
    study = seedwise.demo(out)
    for part in [] if study.problems else _narration(study):
        say(f"\n{part}\n") if isinstance(part, str) else emit(part)
    raise typer.Exit(FAILED if study.problems else 0)


def _narration(study: Study) -> Iterator["str | Table"]:
    """Yield the demo's findings, as sentences and tables in turn. Every number is computed."""
    table = table_of(Study.scores)(study)
    scores = table.frame
    bert = scores[scores["model"] == "bert"].set_index("on")
    home, away = bert.loc["generated:test"], bert.loc["challenge:test"]
    yield (
        f"1. Does the score hold on other data? BERT gets {home['mean']:.1%} on pairs like its "
        f"training data,\nwhere shared words nearly always mean entailment, and {away['mean']:.1%} "
        "on a challenge set where they do not."
    )
    yield replace(table, shown=["model", "on", "mean", "sd", "min", "max", "ci_low", "ci_high"])

    table = table_of(Study.scores)(study, on="challenge", model="bert", by="construction")
    slices = table.frame
    widest = slices.loc[(slices["max"] - slices["min"]).idxmax()]
    weakest = slices.loc[slices["mean"].idxmin()]
    yield (
        f'2. Where does BERT fail, and does the seed matter? It is weakest on "'
        f'{weakest["construction"]}" ({weakest["mean"]:.1%}).\nOn "{widest["construction"]}", '
        f"the seed alone moves its accuracy from {widest['min']:.1%} to {widest['max']:.1%}."
    )
    yield replace(table, shown=["construction", "mean", "sd", "min", "max"])

    yield "3. Is BERT better than DAM?"
    yield table_of(Study.compare)(study, "bert", "dam")
    yield (
        f"Report: {study.path / 'report.html'}\n"
        "These pairs are generated, so the figures say nothing about real text. For real data:\n\n"
        "    seedwise run quickstart"
    )
