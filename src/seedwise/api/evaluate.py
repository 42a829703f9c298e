"""Reads the arguments of `Study.evaluate`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import Any

from seedwise.api import arguments
from seedwise.api.arguments import Names
from seedwise.api.install import require_torch
from seedwise.api.sets import is_list_of_sets, set_for
from seedwise.data.pairs import PairSet
from seedwise.data.stress import STRESSES
from seedwise.errors import SpecError
from seedwise.importer.seeds import validate_seeds
from seedwise.operations.published_checkpoint import CheckpointOptions
from seedwise.operations.stored_runs import RecordedRun, needs_torch, usable
from seedwise.results import select
from seedwise.results.select import Query
from seedwise.store.folder import Folder


def stress_edits(stress: Names) -> list[str]:
    names = arguments.names(stress, STRESSES.__contains__)
    return list(dict.fromkeys(arguments.choice("stress", name, [*STRESSES]) for name in names))


def with_checkpoints(
    options: CheckpointOptions, checkpoint: Any, seeds: Iterable[int] | None
) -> CheckpointOptions | None:
    """Complete the options. Without a checkpoint, refuse those that only describe one."""
    if checkpoint is not None:
        several = [checkpoint] if isinstance(checkpoint, str | PathLike) else checkpoint
        if not (names := [fspath(name) for name in several]):
            raise SpecError("`checkpoint` is empty. Give one or more, or leave it out.")
        return replace(options, names=names, seeds=None if seeds is None else validate_seeds(seeds))
    if options.labels is not None or options.max_length is not None:
        raise SpecError(
            "--labels and --max-length describe a --checkpoint. For a set whose labels are "
            "numbers, use --set-labels."
        )
    if options.revision is not None:
        raise SpecError("--revision applies only to a --checkpoint. Add one, or leave it out.")
    if seeds is not None:
        raise SpecError("--seeds applies only to a --checkpoint. Add one, or leave it out.")
    return None


def study_runs(query: Query) -> list[RecordedRun]:
    """Return the selected runs that can be scored on further sets."""
    runs = usable(query.view.folder, select.runs(query, ("main", "varied")))
    if any(needs_torch(record) for _, record in runs):
        require_torch("evaluate")
    return runs


def sets_to_score(on: Any, options: Mapping[str, Any] | None, folder: Folder) -> Iterator[PairSet]:
    """Load each set only when the one before it has been stored, since that can take its name."""
    sources = on if is_list_of_sets(on, folder) else [on]
    if isinstance(on, str):
        known = {info.name for info in folder.catalog_or_empty().sets}
        sources = arguments.names(on, partial(arguments.is_set, known=known)) or [on]
    return (set_for(source, options, folder, maps_answers=False) for source in sources)
