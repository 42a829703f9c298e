"""Gives a model's imported runs what distinguishes them: their seeds, and a factor's levels."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seedwise.errors import SpecError
from seedwise.importer.runs import CheckedRun
from seedwise.spec.validate import name_problem
from seedwise.store.catalog import Factor
from seedwise.wording import count

log = logging.getLogger(__name__)

Levels = Mapping[str, Any] | None  # a factor's name, with a level for each run or one for all


def assign_seeds_and_factors(
    runs: list[CheckedRun],
    seeds: Sequence[int] | None,
    fixed: bool,
    nested: Levels,
    crossed: Levels,
) -> list[CheckedRun]:
    """Apply --seeds, --fixed, --nested and --crossed, and refuse two runs with the same name."""
    if fixed:
        if seeds is not None or nested is not None or crossed is not None:
            raise SpecError(
                "A --fixed model is one run. Leave out --seeds, --nested and --crossed."
            )
        if len(runs) > 1:
            raise SpecError(
                f"A --fixed model is one run, but the files hold {len(runs):,}. Import each run as "
                "a separate model, or leave out --fixed."
            )
        return [replace(runs[0], seed=None)]
    if seeds is not None:
        if len(seeds) != len(runs):
            raise SpecError(
                f"--seeds gives {count(len(seeds), 'seed')}, but the files hold "
                f"{count(len(runs), 'run')}. Give one seed for each file or column, in order."
            )
        runs = [replace(run, seed=seed) for run, seed in zip(runs, seeds, strict=True)]
    if nested is not None and crossed is not None:
        raise SpecError("Runs can have one factor besides the seed. Give --nested or --crossed.")
    if (given := crossed if nested is None else nested) is not None:
        factors = _parse_factor(given, len(runs), crossed=nested is None)
        runs = [replace(run, factor=factor) for run, factor in zip(runs, factors, strict=True)]
    by_name: dict[str, CheckedRun] = {}
    for run in runs:
        if run.name and by_name.setdefault(run.name, run) is not run:
            raise SpecError(
                f"{by_name[run.name].source} and {run.source} would both be {run.name}. If they "
                "are different models, import them one model at a time; if not, give --seeds."
            )
    if seeds is None:
        _warn_of_doubtful_seeds(runs)
    return runs


def _warn_of_doubtful_seeds(runs: Sequence[CheckedRun]) -> None:
    """Say which seeds come from a folder whose name may mean something else."""
    for run in runs:
        if run.doubtful_folder and run.seed is not None:
            log.warning(
                f"{run.source}: seed {run.seed} was read from the folder name "
                f'"{run.doubtful_folder}". If that is not the seed of this run, remove the model '
                "with `seedwise folder remove`, and import again with --seeds."
            )


def group_by_column(runs: Sequence[CheckedRun]) -> dict[str, list[CheckedRun]]:
    """Group runs into one model per column. A number in a column's name is then not a seed."""
    models: dict[str, list[CheckedRun]] = {}
    for run in runs:
        if run.column is None:
            raise SpecError(
                f"{run.source}: the columns are one run's scores. Name the model with --model. If "
                "each column is the score of a separate model, give --positive instead."
            )
        if problem := name_problem(run.column):
            raise SpecError(f'Column "{run.column}": {problem}')
        models.setdefault(run.column, []).append(run)
    for column_runs in models.values():
        if len(column_runs) == 1:
            column_runs[0] = replace(column_runs[0], seed=None)
    return models


def _parse_factor(given: Mapping[str, Any], runs: int, crossed: bool) -> list[Factor]:
    """Turn the value of --nested or --crossed into a `Factor` for each run."""
    flag = "--crossed" if crossed else "--nested"
    if not isinstance(given, Mapping) or len(given) != 1:
        raise SpecError(f'{flag} takes one factor with its levels, such as {{"prompt": [0, 1]}}.')
    ((name, value),) = given.items()
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    levels = ["" if level is None else str(level) for level in ([value] if is_one else value)]
    if not all(text.strip() for text in (str(name), *levels)):
        raise SpecError(f"{flag} has an empty name or level. Write it as NAME=LEVEL.")
    if len(levels) not in (1, runs):
        raise SpecError(
            f"{flag} gives {count(len(levels), 'level')}, but the files hold {count(runs, 'run')}. "
            "Give one level for each file or column, in order, or one level for all."
        )
    levels *= runs // len(levels)
    return [Factor(name=str(name), level=level, crossed=crossed) for level in levels]
