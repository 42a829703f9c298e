"""Goes through a query's results with each run's temperature and threshold applied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from seedwise.analysis.operating_point import Tuning
from seedwise.analysis.temperature import UnfitError
from seedwise.results import choosing, find_caveats, select, slices
from seedwise.results.builder import TableBuilder, factor_fields, factor_names
from seedwise.results.caveats import Caveat
from seedwise.results.choosing import Judged
from seedwise.results.select import Query
from seedwise.results.table import Record
from seedwise.results.view import Result

TunedPart = tuple[slices.Keys, Result, Judged | UnfitError, list[Caveat | str]]


def run_fields(query: Query, per_seed: bool) -> str:
    return f"run seed {factor_names(query.view)}" if per_seed else "seeds"


def run_names(part: Result, per_seed: bool) -> Record:
    """The fields in `run_fields`."""
    if not per_seed:
        return {"seeds": part.seeds}
    (entry,) = part.runs
    return {"run": entry.id, "seed": entry.seed, **factor_fields(entry)}


def sources_of(table: TableBuilder) -> list[str]:
    """The rows that chose for its records."""
    return list(dict.fromkeys(filter(None, (each.get("chosen_on") for each in table.records))))


def tuned_parts(
    table: TableBuilder, tuning: Tuning, choose_on: str | None, per_seed: bool
) -> Iterator[TunedPart]:
    """A slice is judged by the rule of its whole set."""
    if choose_on not in (None, choosing.BY_FOLDS):
        select.editions(table.view, str(choose_on))
    for group, info in table.selected():
        whole = table.view.result(group, info)
        notes = table.caveats_of(whole)
        for runs in [whole.of_runs({e.id}) for e in whole.runs] if per_seed else [whole]:
            found: Judged | UnfitError = UnfitError("there are no labelled predictions")
            try:
                if not runs.empty:
                    found = choosing.judged(runs, tuning, choose_on, table.query.cluster)
            except UnfitError as error:
                found = error
            for keys, part in slices.parts(runs, table.by):
                own: list[Caveat | str] = [*find_caveats.undefined(part), *notes]
                if isinstance(found, UnfitError):
                    yield keys, part, found, own
                elif part.seeds:
                    yield keys, part, _of_part(found, runs, part), [*own, *found.remarks]


def _of_part(found: Judged, whole: Result, part: Result) -> Judged:
    runs = [whole.runs.index(entry) for entry in part.runs]
    rows = np.searchsorted(whole.rows, part.rows)
    return replace(
        found,
        rules=[found.rules[run] for run in runs],
        outputs=[found.outputs[run].take_rows(rows) for run in runs],
        passes=found.passes[runs][:, rows],
    )
