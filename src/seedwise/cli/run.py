"""`seedwise init` and `run`."""

import logging
import tomllib
from collections.abc import Container
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import seedwise
from seedwise.api.commands import table_of
from seedwise.api.study import Study
from seedwise.cli.options import ALL_NOTES, Format, OutputFormat, seed_list
from seedwise.cli.output import FAILED, emit, say
from seedwise.errors import SpecError
from seedwise.wording import listing, ranges, size_text

if TYPE_CHECKING:
    from seedwise.results.caveats import Caveat
    from seedwise.results.table import Table

logger = logging.getLogger(__name__)


class Executor(StrEnum):
    local = "local"
    slurm = "slurm"
    ray = "ray"


def _cut_option(*names: str, metavar: str, help: str) -> Any:
    """Declare an option that makes a study smaller. These have a panel in the help."""
    return typer.Option(
        *names, metavar=metavar, help=help, rich_help_panel="Making a study smaller"
    )


def init(
    preset: Annotated[
        str,
        typer.Argument(help="quickstart, remedies, seed-stability, benchmark, transfer or search."),
    ] = "quickstart",
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
        "study.toml"
    ),
) -> None:
    """Write a study file to edit, from a preset."""
    path = seedwise.init(preset, out=out)
    say(f"Wrote {path}. Edit it, then: seedwise run {path}")


def run(
    study: Annotated[
        str, typer.Argument(metavar="STUDY", help="A study file, or a preset such as quickstart.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The study folder. Default: results/NAME for NAME.toml."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only list the runs, with their disk space and requests."),
    ] = False,
    executor: Annotated[
        Executor, typer.Option(metavar="NAME", help=f"Where to train: {listing(Executor, 'or')}.")
    ] = Executor.local,
    wait: Annotated[bool, typer.Option(help="With Slurm: wait until the jobs end.")] = True,
    report: Annotated[bool, typer.Option(help="Write report.html at the end.")] = True,
    format: Format = OutputFormat.table,
    models: Annotated[
        list[str] | None, _cut_option("--model", metavar="NAME,NAME", help="Only these models.")
    ] = None,
    train: Annotated[
        list[str] | None, _cut_option(metavar="SET,SET", help="Only these training sets.")
    ] = None,
    evaluate: Annotated[
        list[str] | None,
        _cut_option(
            "--on", metavar="SET,SET", help="Score on these sets instead of those under `evaluate`."
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        _cut_option(
            metavar="N", help="A count, a list (`3,4`), a range (`3-7`) or one seed (`3,`)."
        ),
    ] = None,
    train_rows: Annotated[
        int | None, _cut_option(metavar="N", help="Train on a sample of N rows.")
    ] = None,
    evaluate_rows: Annotated[
        int | None, _cut_option(metavar="N", help="Score on a fixed sample of N rows of each set.")
    ] = None,
    trials: Annotated[
        int | None, _cut_option(metavar="N", help="The number of trials in each search.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _cut_option(
            "--set",
            metavar="KEY=VALUE",
            help="Set a top-level key, a `[compute]` key, or a key of every model that has it, as "
            "in `epochs=1`. An empty value unsets the key. Can be repeated.",
        ),
    ] = None,
) -> None:
    """Train and score the models of a study file.

    Prints the scores and writes the report. Running it again does only the work that is missing.
    """
    cut: dict[str, Any] = {
        "models": models or None,
        "train": train or None,
        "evaluate": evaluate or None,
        "seeds": None if seeds is None else _parse_seeds(seeds),
        "train_rows": train_rows,
        "evaluate_rows": evaluate_rows,
        "trials": trials,
        "settings": dict(map(_parse_setting, settings)) if settings else None,
    }
    if dry_run:
        runs = table_of(seedwise.dry_run)(study, out, **cut)
        ALL_NOTES.set(True)  # they say what `run` would do, so none may be hidden
        emit(_group_by_condition(runs) if format is OutputFormat.table else runs, format)
        return
    from seedwise.api.run import diagnose, update_folder

    result, _ = update_folder(study, out, executor.value, wait, True, cut)
    states = result.status()["state"]
    if not wait and (states != "done").any():
        return  # the executor has said how to check on the jobs and how to cancel them
    diagnosis = diagnose(result)
    if (states == "done").any():
        scores = table_of(Study.scores)(result)
        emit(_without_repeats(scores, diagnosis.caveats, format), format)
    if report:  # after the scores, so that an error in the report cannot hide them
        logger.info(f"Report: {result.report()}")
    for message in diagnosis.messages:
        logger.warning(message)
    raise typer.Exit(FAILED if result.problems else 0)


def _without_repeats(
    scores: "Table", repeats: Container["Caveat"], format: OutputFormat
) -> "Table":
    """Leave out the warnings that `run` ends with. Records for programs and papers keep theirs."""
    from seedwise.results.caveats import warning

    scores = replace(scores, caveats=[caveat for caveat in scores.caveats if caveat not in repeats])
    if format is not OutputFormat.table:
        return scores
    pointer = warning("Some runs went wrong. The warnings at the end say what to try.")
    notes = [
        tuple(dict.fromkeys(pointer if caveat in repeats else caveat for caveat in caveats))
        for caveats in scores.frame["note"]
    ]
    return replace(scores, frame=scores.frame.assign(note=notes))


def _group_by_condition(runs: "Table") -> "Table":
    sizes = ["train_rows"] if runs.frame["train_rows"].notna().any() else []
    keys = ["model", "train", *sizes, "role", "state"]
    groups = runs.frame.groupby(keys, sort=False, dropna=False)
    frame = groups.agg(
        runs=("state", "size"),
        seeds=("seed", lambda seeds: ranges(seeds.dropna())),
        steps=("steps", "max"),
        disk=("bytes", "sum"),
    ).reset_index()
    if runs.frame["pairs"].notna().any():
        frame.insert(len(frame.columns) - 1, "pairs", groups["pairs"].sum(min_count=1).array)
    return replace(runs, frame=frame.assign(disk=frame["disk"].map(size_text)))


def _parse_seeds(text: str) -> int | list[int]:
    return int(text) if text.isdecimal() else seed_list(text, or_else="a count such as 5, ")


def _parse_setting(text: str) -> tuple[str, Any]:
    """Read KEY=VALUE as in a study file. Text needs no quotes; an empty value unsets the key."""
    key, sign, value = (part.strip() for part in text.partition("="))
    if not sign:
        raise SpecError(f'--set is "{text}". Write it as KEY=VALUE, such as epochs=1.')
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value or None
