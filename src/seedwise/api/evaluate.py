"""`Study.evaluate`."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Any

from seedwise.api import arguments
from seedwise.api.arguments import Names
from seedwise.api.commands import table_of
from seedwise.api.sets import is_list_of_sets, set_for
from seedwise.api.study import Study
from seedwise.data.pairs import PairSet
from seedwise.data.stress import STRESSES, stressed
from seedwise.errors import SpecError
from seedwise.importer.seeds import given_seeds
from seedwise.operations import evaluate as operation
from seedwise.operations import published_checkpoint, scoring_jobs, windowed_variant
from seedwise.results import scoring_checks, select
from seedwise.results.select import Query
from seedwise.results.table import Table, stacked
from seedwise.spec.study import ComputeSpec
from seedwise.store.catalog import Run

logger = logging.getLogger(__name__)


def evaluate(
    study: Study, on: Any, *, model: str | None, train: str | None, checkpoint: Any,
    labels: Sequence[str] | None, max_length: int | None, revision: str | None,
    options: Mapping[str, Any] | None, device: str, engine: str, progress: bool, long: str | None,
    seeds: Iterable[int] | None, stress: Names,
) -> Table:  # fmt: skip
    folder, compute = study._folder, ComputeSpec.of_flags(device, engine)
    folder.require_inside(working=True)
    long = arguments.long(long)
    edits = arguments.names(stress, STRESSES.__contains__)
    edits = tuple(dict.fromkeys(arguments.choice("stress", name, [*STRESSES]) for name in edits))
    if checkpoint is not None:
        several = [checkpoint] if isinstance(checkpoint, str | PathLike) else checkpoint
        if not (names := [fspath(name) for name in several]):
            raise SpecError("`checkpoint` is empty. Give one or more, or leave it out.")
        numbers = None if seeds is None else given_seeds(seeds)
        described = revision, model, train, labels, max_length, long
        runs = published_checkpoint.as_runs(folder, names, numbers, *described)
    elif labels is not None or max_length is not None:
        raise SpecError(
            "--labels and --max-length describe a --checkpoint. For a set whose labels "
            "are numbers, use --set-labels."
        )
    elif revision is not None:
        raise SpecError("--revision names a revision of a --checkpoint. Give both.")
    elif seeds is not None:
        raise SpecError("--seeds gives each --checkpoint its seed. The study's runs have theirs.")
    else:
        runs = scoring_jobs.usable(folder, _entries(study._query(None, model, train)))
    several = on if is_list_of_sets(on, folder) else [on]
    if isinstance(on, str):
        several = arguments.names(on, partial(arguments.is_set, known=study._set_names())) or [on]
    tables, problems = [], list[str]()
    for source in several:
        pairs = set_for(source, options, folder, maps_answers=False)
        own = runs if checkpoint is None else published_checkpoint.spelled_for(runs, pairs.labels)
        variant = long if checkpoint is None else None
        tables.append(_on_set(study, own, pairs, edits, variant, compute, progress))
        problems += study.problems
    study.problems = problems
    return tables[0] if len(tables) == 1 else stacked(tables)


def _entries(query: Query) -> list[Run]:
    """The selected runs. MODEL@HASH names an earlier recipe, as in `compare`."""
    if len(query.model) == 1 and (
        groups := select.by_recipe(query.view, query.model[0], query.train)
    ):
        return [entry for group in groups for entry in group.runs]
    return select.entries(query, ("main", "varied"))


def _on_set(
    study: Study, runs: operation.Runs, pairs: PairSet, edits: Sequence[str], long: str | None,
    compute: ComputeSpec, progress: bool,
) -> Table:  # fmt: skip
    folder, edited = study._folder, [stressed(pairs, name) for name in edits]
    able = operation.able_to_answer(runs, pairs)
    if long:
        able = windowed_variant.as_models(folder, able, long)
        operation.require_kind(able, pairs)
    study.problems = operation.evaluate(folder, able, [pairs, *edited], compute, progress)
    study._warn_of_problems()
    done = [e for e, _ in able if pairs.fingerprint in folder.run(e.id).evaluated()]
    scored = [entry.condition.sized_model for entry in done]
    if scored and not pairs.labelled:
        logger.info(f"{pairs.on} has no labels to score. See `seedwise predictions`.")
    if not scored or not pairs.labelled:
        return Table()
    names, is_old = [each.on for each in (pairs, *edited)], not done[0].condition.current
    table = table_of(Study.scores)(study, on=names, model=scored, old=is_old)
    if is_old:  # without the other recipes, and the earlier versions of the sets
        table.frame = table.frame[table.frame["on"].isin(names)]
        table = table.where("recipe", done[0].condition.recipe)
    if edited or pairs.stress:
        table.caveats.append("`seedwise stress` gives each drop, with an interval that is paired.")
    table.caveats += scoring_checks.of_evaluated(study._query(pairs.on, scored, None, old=is_old))
    return table
